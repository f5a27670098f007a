//! Where in a case's messages an operand of a comparison came from, and the edit that puts the other one there.

use super::draft::{Draft, Sheet};
use super::vary::{content, replace};
use crate::plan::Opening;
use crate::seed::Dice;
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::edit;
use midfuzz_core::field::{IntForm, IntShape, Role, Shape};
use midfuzz_core::script::Script;
use midfuzz_core::tree::Value;
use std::collections::HashMap;
use std::ops::Range;

/// How many bytes of a case are searched.
const SEARCHED: usize = 128 << 10;
/// A value with more places than this is not followed to the rest.
const MOST_PLACES: usize = 512;
/// The longest that a field is made because its length was compared.
const LONGEST: u64 = 4096;

/// A place that holds an operand, with what to put there.
#[derive(Clone)]
pub(super) enum Spot {
    Number { field: usize, new: i128 },
    Part { hay: usize, at: usize, size: usize, new: Vec<u8> },
}

/// Bytes to search: those of one field, or a whole message, where a value may lie across fields.
struct Hay<'a> {
    sheet: &'a Sheet,
    bytes: Bytes,
    source: Source<'a>,
}

enum Source<'a> {
    Field(&'a Opening),
    /// With the leaves in order. With none, the message has been edited as bytes, and so it is again.
    Message(Vec<(&'a Opening, Range<usize>)>),
}

#[derive(Default)]
pub(super) struct Index<'a> {
    numbers: Vec<(&'a Sheet, &'a Opening, &'a IntShape)>,
    /// The numbers, by what a program may have read: the value, and whether its bytes were turned round.
    by_value: HashMap<i128, Vec<(usize, bool)>>,
    hays: Vec<Hay<'a>>,
    /// Each place in the hays, by its byte in lower case.
    by_byte: Vec<Vec<(u32, u32)>>,
    /// Places looked at so far.
    pub(super) effort: usize,
}

fn size_of(shape: &IntShape) -> Option<u32> {
    match shape.form {
        IntForm::Fixed { bits } if bits % 8 == 0 && (8..=64).contains(&bits) => Some(bits / 8),
        _ => None,
    }
}

fn signed(value: u64, size: u32) -> i128 {
    i128::from((value << (64 - 8 * size)) as i64 >> (64 - 8 * size))
}

fn low(value: u64, size: u32) -> u64 {
    value & u64::MAX >> (64 - 8 * size)
}

fn turned(value: u64, size: u32) -> u64 {
    value.swap_bytes() >> (64 - 8 * size)
}

impl<'a> Index<'a> {
    pub(super) fn of(draft: &'a Draft, script: &Script) -> Index<'a> {
        let mut index = Index { by_byte: vec![Vec::new(); 256], ..Index::default() };
        for sheet in &draft.sheets {
            for opening in sheet.openings.iter().filter(|opening| opening.takes_words) {
                let node = opening.node();
                if let Some(bytes) = content(node) {
                    index.hays.push(Hay { sheet, bytes: bytes.clone(), source: Source::Field(opening) });
                } else if let (Shape::Int(shape), Value::Int(value)) = (&node.field.shape, &node.value)
                    && node.field.role != Role::Checksum
                {
                    index.add_number(sheet, opening, shape, *value);
                }
            }
        }
        index.hays.extend(draft.sheets.iter().filter_map(|sheet| whole(draft, sheet, script)));
        let places = index.hays.iter().zip(0..).flat_map(|(hay, n)| hay.bytes.iter().zip(0..).map(move |at| (n, at)));
        for (hay, (byte, at)) in places.take(SEARCHED) {
            index.by_byte[usize::from(byte.to_ascii_lowercase())].push((hay, at));
        }
        index
    }

    fn add_number(&mut self, sheet: &'a Sheet, opening: &'a Opening, shape: &'a IntShape, value: i128) {
        let mut readings = vec![(value, false)];
        if let Some(size) = size_of(shape) {
            for (bits, is_turned) in [(low(value as u64, size), false), (turned(value as u64, size), true)] {
                let both = [(i128::from(bits), is_turned), (signed(bits, size), is_turned)];
                readings.extend(both.into_iter().filter(|_| size > 1 || !is_turned));
            }
        }
        readings.sort();
        readings.dedup();
        for (reading, is_turned) in readings {
            self.by_value.entry(reading).or_default().push((self.numbers.len(), is_turned));
        }
        self.numbers.push((sheet, opening, shape));
    }

    /// The places of an integer of `width` bytes: as a field, as bytes in any width and order, as text, and, if the
    /// other operand is a constant, as a field's length.
    pub(super) fn integer(&mut self, present: u64, wanted: u64, width: u32, constant: bool) -> Vec<Spot> {
        let mut spots = Vec::new();
        let mut readings =
            vec![(i128::from(present), i128::from(wanted)), (signed(present, width), signed(wanted, width))];
        readings.dedup();
        for &(present, wanted) in &readings {
            for &(field, is_turned) in self.by_value.get(&present).into_iter().flatten().take(MOST_PLACES) {
                let (_, opening, shape) = self.numbers[field];
                let new = match size_of(shape) {
                    Some(size) if ![low(wanted as u64, size).into(), signed(wanted as u64, size)].contains(&wanted) => {
                        continue;
                    }
                    Some(size) => {
                        let bits = if is_turned { turned(wanted as u64, size) } else { low(wanted as u64, size) };
                        if shape.min < 0 { signed(bits, size) } else { bits.into() }
                    }
                    None => wanted,
                };
                if (shape.min..=shape.max).contains(&new) && (constant || !opening.node().field.role.is_derived()) {
                    spots.push(Spot::Number { field, new });
                }
            }
        }
        let holds = |size, value| low(value, size) == value || signed(value, size) == signed(value, width);
        for size in
            [8, 4, 3, 2, 1].into_iter().filter(|&size| size <= width && holds(size, present) && holds(size, wanted))
        {
            let mut orders = vec![[present, wanted], [turned(present, size), turned(wanted, size)]];
            orders.truncate(size as usize);
            for [old, new] in orders {
                self.search(
                    &old.to_le_bytes()[..size as usize],
                    &new.to_le_bytes()[..size as usize],
                    Match::Exact,
                    &mut spots,
                );
            }
        }
        for (old, new) in readings {
            self.search(old.to_string().as_bytes(), new.to_string().as_bytes(), Match::Number, &mut spots);
        }
        if present > 9 {
            self.search(format!("{present:x}").as_bytes(), format!("{wanted:x}").as_bytes(), Match::Number, &mut spots);
        }
        if constant && wanted <= LONGEST && present > 1 {
            let alike = self.fields().filter(|(_, bytes)| bytes.len() as u64 == present);
            let (at, new) = (present.min(wanted) as usize, vec![b'A'; wanted.saturating_sub(present) as usize]);
            spots.extend(alike.map(|(hay, bytes)| Spot::Part { hay, at, size: bytes.len() - at, new: new.clone() }));
        }
        spots
    }

    /// The places of a string. The program may have read past the end of a short field, or found an empty one.
    pub(super) fn string(&mut self, present: &[u8], wanted: &[u8]) -> Vec<Spot> {
        let mut spots = Vec::new();
        self.search(present, wanted, Match::AnyCase, &mut spots);
        if spots.is_empty() {
            let starts =
                self.fields().filter(|(_, bytes)| present.starts_with(bytes) && bytes.is_empty() == present.is_empty());
            spots.extend(starts.map(|(hay, bytes)| Spot::Part { hay, at: 0, size: bytes.len(), new: wanted.to_vec() }));
        }
        spots
    }

    fn fields(&self) -> impl Iterator<Item = (usize, &Bytes)> {
        let fields = self.hays.iter().enumerate().filter(|(_, hay)| matches!(hay.source, Source::Field(_)));
        fields.map(|(at, hay)| (at, &hay.bytes)).take(MOST_PLACES)
    }

    fn search(&mut self, old: &[u8], new: &[u8], how: Match, spots: &mut Vec<Spot>) {
        let Some(first) = old.first() else { return };
        for &(hay, at) in &self.by_byte[usize::from(first.to_ascii_lowercase())] {
            let (hay, at, end) = (hay as usize, at as usize, at as usize + old.len());
            let Hay { bytes, source, .. } = &self.hays[hay];
            let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
            let found = bytes.get(at..end).is_some_and(|found| match how {
                Match::Exact => found == old,
                Match::AnyCase => found.eq_ignore_ascii_case(old),
                Match::Number => found.eq_ignore_ascii_case(old) && !is_digit(end) && !is_digit(at.wrapping_sub(1)),
            });
            self.effort += 1;
            if found && source.adds(at..end, how) {
                spots.push(Spot::Part { hay, at, size: old.len(), new: new.to_vec() });
            }
            if spots.len() >= MOST_PLACES {
                break;
            }
        }
    }

    pub(super) fn edits(&self, spot: &Spot) -> Option<Vec<Edit>> {
        let (Hay { sheet, bytes, source }, at, size, new) = match spot {
            Spot::Number { field, new } => {
                return self.numbers[*field].0.edit(self.numbers[*field].1, Change::Int(*new));
            }
            Spot::Part { hay, at, size, new } => (&self.hays[*hay], *at, *size, new),
        };
        let leaves = match source {
            Source::Field(opening) => return sheet.edit(opening, replace(opening.node(), at, size, new)?),
            Source::Message(leaves) => touched(leaves, at..at + size),
        };
        // Field by field where that can be, since checksums are then repaired.
        let tiled = leaves.windows(2).all(|pair| pair[0].1.end == pair[1].1.start);
        if leaves.is_empty() || !tiled || new.len() != size {
            let change = Change::Wire { at, remove: size, insert: Blob::of(new.clone()) };
            return sheet.edit(sheet.openings.first().filter(|root| root.path().0.is_empty())?, change);
        }
        let changed = [&bytes[..at], new, &bytes[at + size..]].concat();
        let edit = |(opening, span): &(&Opening, Range<usize>)| {
            sheet.edit(opening, Change::Raw(Blob::of(changed.get(span.clone())?.to_vec())))
        };
        leaves.iter().map(edit).collect::<Option<Vec<_>>>().map(|edits| edits.concat())
    }

    /// Gives each of these places a value of its own, so that the next comparison shows which one was read.
    pub(super) fn colour(&self, spots: &[Spot], dice: &mut Dice) -> Vec<Edit> {
        let (mut edits, mut parts) = (Vec::new(), Vec::new());
        for spot in spots {
            match *spot {
                Spot::Number { field, .. } if self.numbers[field].1.node().field.role == Role::Data => {
                    let new = i128::from(dice.roll()) & self.numbers[field].2.max;
                    edits.extend(self.edits(&Spot::Number { field, new }).into_iter().flatten());
                }
                Spot::Part { hay, at, size, .. } if matches!(self.hays[hay].source, Source::Field(_)) => {
                    parts.push((hay, at, at + size))
                }
                _ => {}
            }
        }
        parts.sort();
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let (hay, start) = (parts[0].0, parts[0].1);
            let end = parts.iter().map(|part| part.2).max().unwrap_or(start).min(start + LONGEST as usize);
            let mut new = self.hays[hay].bytes[start..end].to_vec();
            for at in parts.iter().flat_map(|part| part.1..part.2.min(end)) {
                new[at - start] = match new[at - start] {
                    b'0'..=b'9' => b'1' + dice.below(9) as u8,
                    byte if byte.is_ascii_alphabetic() => (byte & 0xe0) + 1 + dice.below(26) as u8,
                    _ => dice.roll() as u8,
                };
            }
            edits.extend(self.edits(&Spot::Part { hay, at: start, size: end - start, new }).into_iter().flatten());
        }
        edits.truncate(32);
        edits
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Match {
    Exact,
    AnyCase,
    /// With no digit on either side.
    Number,
}

impl Source<'_> {
    /// Whether a match here is one that no single field gives.
    fn adds(&self, part: Range<usize>, how: Match) -> bool {
        let Source::Message(leaves) = self else { return true };
        match touched(leaves, part.clone()) {
            [] => leaves.is_empty(),
            [(leaf, span)] => {
                content(leaf.node()).is_none()
                    && !leaf.node().field.role.is_derived()
                    && (*span != part || how == Match::AnyCase)
            }
            several => how != Match::Number && several.iter().all(|(leaf, _)| !leaf.node().field.role.is_derived()),
        }
    }
}

fn touched<T>(leaves: &[(T, Range<usize>)], part: Range<usize>) -> &[(T, Range<usize>)] {
    let rest = &leaves[leaves.partition_point(|(_, span)| span.end <= part.start)..];
    &rest[..rest.partition_point(|(_, span)| span.start < part.end)]
}

fn whole<'a>(draft: &Draft, sheet: &'a Sheet, script: &Script) -> Option<Hay<'a>> {
    sheet.openings.first().filter(|root| root.path().0.is_empty() && root.takes_words)?;
    let on_wire = |edit: &Edit| edit.step == sheet.step && matches!(edit.change, Change::Wire { .. });
    let mut leaves = Vec::new();
    if !draft.case.edits.iter().any(on_wire) {
        let spans: HashMap<_, _> = edit::lay_out(&*script.codec, &sheet.said.message).ok()?.spans.into_iter().collect();
        let ends = sheet.openings.iter().filter(|at| at.node().children().is_empty() || content(at.node()).is_some());
        leaves.extend(ends.filter_map(|at| Some((at, spans.get(at.path()).filter(|span| !span.is_empty())?.clone()))));
        leaves.sort_by_key(|(_, span)| span.start);
    }
    Some(Hay { sheet, bytes: sheet.sent.clone(), source: Source::Message(leaves) })
}
