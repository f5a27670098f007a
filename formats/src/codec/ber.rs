//! The values of X.690 (BER and DER): a tag, a length and content, and the arcs of an object identifier.

use super::number::{BadVarint, get_varint, put_varint};
use super::parse::{Halt, Parser};
use super::program::{Op, Program};
use super::resume::STRIDE;
use super::scope::Mark;
use super::write::Writer;
use midfuzz_core::Bytes;
use midfuzz_core::format::{Extent, Kind, Tlv, Varint, Wire};
use midfuzz_core::tree::{Node, Value};
use std::ops::Range;

/// The bit of a tag's first byte which says that the content is more values.
pub(crate) const CONSTRUCTED: u8 = 0x20;
pub(crate) const MAX_TAG_BYTES: u32 = 6;
pub(crate) const MAX_LENGTH_BYTES: u32 = 16;
const INDEFINITE: u8 = 0x80;
/// Packing an arc takes time in the square of its digits.
const MAX_ARC_DIGITS: usize = 1100;

/// The tag that a `tag` field must hold, as its first byte and the whole.
fn wanted(tag: &Op) -> Option<(u8, i128)> {
    let (Some(Value::Int(whole)), Some(Wire::Fixed { bits, .. })) = (&tag.element.constant, tag.wire()) else {
        return None;
    };
    Some(((whole >> (bits - 8)) as u8, *whole))
}

/// Whether a value can start with this byte. A field that takes any tag has a range, which gives the form.
fn can_start(tag: &Op, tlv: Tlv, byte: u8) -> bool {
    let free = if tlv == Tlv::Segmented { CONSTRUCTED } else { 0 };
    match (wanted(tag), &tag.element.kind) {
        (Some((first, _)), _) => byte == first || byte == first | free,
        (_, Kind::Int { range: Some((low, _)), .. }) => byte != 0 && (byte ^ *low as u8) & CONSTRUCTED & !free == 0,
        _ => false,
    }
}

impl Program {
    /// Whether it is a choice among values of any tag, which stands for what a format does not know.
    pub(super) fn is_unknown(&self, op: &Op) -> bool {
        let takes_any = |branch: &Op| {
            matches!(branch.element.extent, Extent::Tlv(_)) && self.children(branch).next().and_then(wanted).is_none()
        };
        matches!(op.element.kind, Kind::Choice { .. }) && self.children(op).all(takes_any)
    }

    pub(super) fn tlv_starts(&self, op: &Op) -> Option<Box<[bool; 256]>> {
        let (Extent::Tlv(tlv), Some(tag)) = (&op.element.extent, self.children(op).next()) else { return None };
        Some(Box::new(std::array::from_fn(|byte| can_start(tag, *tlv, byte as u8))))
    }
}

impl<'p> Parser<'p> {
    pub(super) fn tlv(&mut self, op: &'p Op, tlv: Tlv, mark: Mark) -> Result<(), Halt> {
        let program = self.scope.program;
        let ids = op.element.kind.group().map_or(&[][..], |group| &program.groups[group]);
        let [tag, length, content @ .., end] = ids else { return Err(self.unfit("it has no tag and length")) };
        let constructed = self.tag(&program.ops[*tag], tlv)?;
        let indefinite = constructed && self.sees(&[INDEFINITE])?;
        let (size, width) = if indefinite {
            (self.indefinite_size(op)? as i128, 1)
        } else {
            self.header(0, Varint::Ber, MAX_LENGTH_BYTES)?
        };
        self.push_header(&program.ops[*length], size, width);
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        self.need(size)?;

        let content = match (tlv, content) {
            (Tlv::Segmented, [.., other]) if constructed => std::slice::from_ref(other),
            (Tlv::Wide { max_bytes }, [.., other]) if !(1..=max_bytes as usize).contains(&size) => {
                std::slice::from_ref(other)
            }
            _ => content,
        };
        let (fields, outer) = (content.iter().map(|&id| &program.ops[id]), (self.end, self.open));
        (self.end, self.open) = (self.at / 8 + size, false);
        let outcome = match (tlv, content) {
            (Tlv::Unordered, _) => self.unordered(fields.collect(), mark),
            (Tlv::Segmented | Tlv::Wide { .. }, [other]) => self.child(&program.ops[*other], mark),
            _ => self.run(fields, mark),
        };
        let outcome = outcome.and_then(|()| match self.rest().len() {
            0 => Ok(()),
            left => Err(self.unfit(format!("{left} bytes are left over, with the tag {:#04x}", self.rest()[0]))),
        });
        let outcome = outcome.map_err(|halt| self.blame_optional(mark, halt));
        (self.end, self.open) = outer;
        outcome.and_then(|()| if indefinite { self.child(&program.ops[*end], mark) } else { Ok(()) })
    }

    /// A tag or a length that lies `ahead`, and its size.
    fn header(&self, ahead: usize, scheme: Varint, max_bytes: u32) -> Result<(i128, usize), Halt> {
        get_varint(&self.rest()[ahead..], scheme, max_bytes).map_err(|bad| match bad {
            BadVarint::Short(size) if self.open => Halt::Short(self.at / 8 + ahead + size),
            BadVarint::Short(0..=1) if scheme == Varint::BerTag => self.unfit("the value is missing"),
            BadVarint::Short(_) => self.unfit("a tag or length is cut short"),
            BadVarint::Invalid(why) => self.unfit(why),
        })
    }

    fn push_header(&mut self, op: &Op, value: i128, size: usize) {
        let start = self.at / 8;
        self.at += 8 * size;
        let bytes = self.input.slice(start..start + size);
        self.scope.push(Node::parsed(op.field.clone(), Value::Int(value), start, bytes));
    }

    /// The answer says whether the value is constructed.
    fn tag(&mut self, op: &Op, tlv: Tlv) -> Result<bool, Halt> {
        self.byte()?;
        let (found, size) = self.header(0, Varint::BerTag, MAX_TAG_BYTES)?;
        let (first, form) = (self.rest()[0], i128::from(CONSTRUCTED) << (8 * (size - 1)));
        match (can_start(op, tlv, first), wanted(op)) {
            (true, None) => {}
            (true, Some((_, wanted))) if found | form == wanted | form => {}
            (_, None) => return Err(self.unfit(format!("the tag {found:#04x} cannot stand here"))),
            (_, Some((_, wanted))) => {
                return Err(self.unfit(format!("expected the tag {wanted:#04x}, found {found:#04x}")));
            }
        }
        self.push_header(op, found, size);
        Ok(first & CONSTRUCTED != 0)
    }

    /// The bytes between the indefinite length that comes next and the two zeros that answer it.
    fn indefinite_size(&mut self, op: &Op) -> Result<usize, Halt> {
        let [mut ahead, mut unended, _] = self.recall(op, self.at).unwrap_or([1, 1, 0]);
        let mut noted = ahead;
        loop {
            self.need(ahead.saturating_add(2))?;
            self.spend(1, ahead)?;
            if ahead - noted >= STRIDE {
                noted = ahead;
                self.note(op, self.at, [ahead, unended, 0]);
            }
            if self.rest()[ahead..].starts_with(&[0, 0]) {
                if unended == 1 {
                    return Ok(ahead - 1);
                }
                (ahead, unended) = (ahead + 2, unended - 1);
                continue;
            }
            ahead += self.header(ahead, Varint::BerTag, MAX_TAG_BYTES)?.1;
            if self.rest().get(ahead) == Some(&INDEFINITE) {
                (ahead, unended) = (ahead + 1, unended + 1);
            } else {
                let (size, width) = self.header(ahead, Varint::Ber, MAX_LENGTH_BYTES)?;
                ahead = (ahead + width).saturating_add(usize::try_from(size).unwrap_or(usize::MAX));
            }
        }
    }

    /// Each field once, and a repeat as often as it takes something. Those that never came follow, if they can be empty.
    fn unordered(&mut self, fields: Vec<&'p Op>, mark: Mark) -> Result<(), Halt> {
        let mut seen = vec![false; fields.len()];
        'values: while !self.rest().is_empty() {
            let start = self.at;
            for (&field, seen) in fields.iter().zip(&mut seen) {
                let done = *seen && !matches!(field.element.kind, Kind::Repeat(_));
                if done || self.rules_out(field) {
                    continue;
                }
                let before = self.scope.mark();
                match self.trial(false, |parser| parser.run(std::iter::once(field), mark))? {
                    Some(failure) if failure.offset > start / 8 => return Err(Halt::Unfit(failure)),
                    None if self.at > start => {
                        *seen = true;
                        continue 'values;
                    }
                    _ => _ = self.scope.close(before),
                }
            }
            break;
        }
        self.run(fields.iter().zip(&seen).filter(|(_, seen)| !**seen).map(|(field, _)| *field), mark)
    }

    /// An optional with a fault inside counts as absent, and then its bytes fit nothing. The fault is the better report.
    fn blame_optional(&mut self, mark: Mark, halt: Halt) -> Halt {
        let Halt::Unfit(failure) = &halt else { return halt };
        if self.trials > 0 || failure.fatal || failure.path.len() > 1 {
            return halt;
        }
        let (program, offset) = (self.scope.program, failure.offset);
        let here = |node: &&Node| node.source.as_ref().is_some_and(|it| it.offset == offset && it.bytes.is_empty());
        let absent: Vec<&Op> =
            self.scope.nodes[mark.nodes..].iter().filter(here).flat_map(|it| program.of(it)).collect();
        for optional in absent.into_iter().filter(|op| matches!(op.element.kind, Kind::Optional { .. })) {
            self.at = 8 * offset;
            let inner = self.scope.mark();
            if let Err(Halt::Unfit(failure)) = self.run(program.children(optional), inner)
                && failure.offset > offset
            {
                return self.inside(optional, inner, Halt::Unfit(failure));
            }
        }
        halt
    }
}

impl Writer<'_> {
    /// The length fields of a tagged value, each with what it should say. An indefinite length stays as it is.
    pub(super) fn tlv_lengths(&self, index: usize) -> impl Iterator<Item = (Range<usize>, Value)> {
        let slot = &self.slots[index];
        let (children, end) = match (&slot.op.element.extent, slot.op.element.kind.group()) {
            (Extent::Tlv(_), Some(group)) => (slot.children.clone(), self.program.groups[group].len() - 1),
            _ => (0..0, 0),
        };
        let content = self.slots[children.clone()].iter().filter(|it| (2..end).contains(&it.op.rank));
        let size = content.map(|it| it.bits.len()).sum::<usize>().div_ceil(8);
        let definite = |node: &Node| node.source.as_ref().is_none_or(|source| *source.bytes != [INDEFINITE]);
        children
            .filter(move |&at| self.slots[at].op.rank == 1 && definite(self.slots[at].node))
            .map(move |at| (at..at + 1, Value::Int(size as i128)))
    }
}

/// An object identifier as dotted numbers. Content that no such text packs to is its own value.
pub(super) fn unpack_arcs(packed: Bytes) -> Bytes {
    let arc = |bytes: &[u8]| {
        let add = |arc: u128, byte: &u8| Some(arc.checked_mul(128)? | u128::from(byte & 0x7f));
        bytes.iter().try_fold(0, add).filter(|_| bytes[0] != 0x80 && bytes[bytes.len() - 1] < 0x80)
    };
    let arcs: Option<Vec<u128>> = packed.split_inclusive(|byte| *byte < 0x80).map(arc).collect();
    let Some([first, rest @ ..]) = arcs.as_deref() else { return packed };
    let top = (first / 40).min(2);
    let arcs: Vec<String> = [top, first - 40 * top].iter().chain(rest).map(u128::to_string).collect();
    arcs.join(".").into()
}

/// `None` unless `text` is two or more numbers joined by dots.
pub(super) fn pack_arcs(text: &[u8]) -> Option<Vec<u8>> {
    let is_number = |arc: &str| (1..=MAX_ARC_DIGITS).contains(&arc.len()) && arc.bytes().all(|it| it.is_ascii_digit());
    let mut arcs = str::from_utf8(text).ok().filter(|text| text.split('.').all(is_number))?.split('.');
    let [top, second] = [arcs.next()?, arcs.next()?].map(|arc| arc.parse::<i128>().ok());
    let mut packed = Vec::new();
    put_varint(&mut packed, Varint::Vlq, top?.checked_mul(40)?.checked_add(second?)?);
    for arc in arcs {
        // Groups of seven bits, the lowest first.
        let mut groups = vec![0u8];
        for digit in arc.bytes() {
            let carry = groups.iter_mut().fold(u32::from(digit - b'0'), |carry, group| {
                let sum = u32::from(*group) * 10 + carry;
                *group = sum as u8 & 0x7f;
                sum >> 7
            });
            groups.extend((carry > 0).then_some(carry as u8));
        }
        packed.extend(groups.iter().enumerate().rev().map(|(nth, group)| group | u8::from(nth > 0) << 7));
    }
    Some(packed)
}
