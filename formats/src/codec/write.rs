//! A tree to bytes, with whatever values its derived fields have so far. `derive` puts those right.

use super::program::{Op, Program};
use super::scope::Bindings;
use super::{number, transform, xml};
use midfuzz_core::codec::{EditError, MAX_MESSAGE, Variables};
use midfuzz_core::field::Role;
use midfuzz_core::format::{Coding, Extent, Kind, Stance, Varint, Wire};
use midfuzz_core::path::{Path, Segment};
use midfuzz_core::tree::{Hold, Message, Node, Value};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

/// Building can add to a tree that was already as deep as parsing allows.
const MAX_LEVELS: usize = 2 * super::MAX_DEPTH;

/// A node and where it was written. The root is slot 0, and siblings are neighbours.
pub(super) struct Slot<'a> {
    pub(super) node: &'a Node,
    pub(super) op: &'a Op,
    pub(super) parent: usize,
    /// Empty if raw bytes stand for the node.
    pub(super) children: Range<usize>,
    /// Where the heads of its references start in `Writer::links`.
    pub(super) links: usize,
    pub(super) buffer: usize,
    pub(super) bits: Range<usize>,
    /// The right value of a derived field, where that is not the node's.
    pub(super) right: Option<Value>,
    pub(super) wrapped: bool,
    /// The size of a plain varint that is derived, once its extent has been worked out.
    pub(super) width: Option<usize>,
    /// The variables as they stand at a formula, where the format has one that names any.
    pub(super) variables: Option<Variables>,
}

impl<'a> Slot<'a> {
    fn new(program: &'a Program, node: &'a Node, parent: usize) -> Result<Slot<'a>, EditError> {
        let op = program.of(node).ok_or_else(|| EditError(format!("`{}` is not of this format", node.name())))?;
        Ok(Slot {
            node,
            op,
            parent,
            children: 0..0,
            links: 0,
            buffer: 0,
            bits: 0..0,
            right: None,
            wrapped: false,
            width: None,
            variables: None,
        })
    }

    pub(super) fn bytes(&self) -> Range<usize> {
        self.bits.start / 8..self.bits.end.div_ceil(8)
    }

    pub(super) fn value(&self) -> &Value {
        self.right.as_ref().unwrap_or(&self.node.value)
    }

    /// The most bytes of a derived plain varint whose extent, and not its value, says how many it has.
    pub(super) fn stated_width(&self) -> Option<usize> {
        let Wire::Varint { scheme: Varint::Plain, max_bytes } = self.op.wire()? else { return None };
        (self.op.element.derive.is_some() && self.op.length_field.is_none()).then_some(max_bytes.min(8) as usize)
    }

    /// Whether an edit has taken the node off the wire.
    pub(super) fn is_blank(&self) -> bool {
        matches!(&self.node.hold, Hold::Raw(bytes) if bytes.is_empty())
    }

    /// Whether what is written follows the right value.
    pub(super) fn follows(&self) -> bool {
        matches!(self.node.hold, Hold::Free | Hold::Skewed(_))
    }

    /// The integer to write, and whether the field is too narrow for what it should hold.
    fn int(&self, wire: Wire) -> Option<(i128, bool)> {
        let Value::Int(value) = *(if self.follows() { self.value() } else { &self.node.value }) else { return None };
        let skew = if let Hold::Skewed(by) = self.node.hold { by } else { 0 };
        Some((number::wrap(wire, value.wrapping_add(skew)), number::wrap(wire, value) != value))
    }

    /// Appends a leaf that takes whole bytes, with its delimiter. The answer says whether it wrapped.
    fn append(&self, out: &mut Vec<u8>) -> Result<bool, EditError> {
        let (node, mut wrapped) = (self.node, false);
        let value = if self.follows() { self.value() } else { &node.value };
        match (&node.source, value, &self.op.element.kind) {
            (_, Value::Int(_), Kind::Int { wire, .. }) if let Some(width) = self.width => {
                let (value, _) = self.int(*wire).unwrap_or_default();
                wrapped = matches!(self.value(), Value::Int(right) if right >> (8 * width) != 0);
                out.extend_from_slice(&value.to_be_bytes()[16 - width..]);
            }
            (Some(source), ..) if self.right.is_none() && node.hold == Hold::Free => {
                out.extend_from_slice(&source.bytes);
                return Ok(false);
            }
            (_, Value::Bytes(text), _) if self.op.element.dotted => {
                out.extend_from_slice(super::ber::pack_arcs(text).as_deref().unwrap_or(text));
            }
            (_, Value::Bytes(bytes), _) if self.op.is_escaped() => xml::escape(bytes, out),
            (_, Value::Bytes(bytes), _) => out.extend_from_slice(bytes),
            (_, Value::Float(value), Kind::Float { bits, little }) => {
                let raw = if *bits == 32 { (*value as f32).to_bits().into() } else { value.to_bits() };
                let start = out.len();
                out.resize(start + *bits as usize / 8, 0);
                number::put_bits(out, 8 * start, *bits, *little, false, raw.into());
            }
            (_, Value::Int(_), Kind::Int { wire, .. }) => {
                let value;
                (value, wrapped) = self.int(*wire).unwrap_or_default();
                match *wire {
                    Wire::Varint { scheme, .. } => number::put_varint(out, scheme, value),
                    Wire::Text { radix, digits, upper, .. } => number::put_digits(out, value, radix, digits, upper),
                    Wire::Fixed { .. } | Wire::Escaped { .. } => unreachable!("these are written as bits"),
                }
            }
            _ => return Err(EditError(format!("`{}` holds another kind of value", node.name()))),
        }
        out.extend_from_slice(self.op.delimiter().map_or(&[], |end| end));
        Ok(wrapped)
    }
}

#[derive(Default)]
pub(super) struct Buffer {
    pub(super) bytes: Vec<u8>,
    /// The bits of the last byte that are still to be written. They stay zero if whole bytes come next.
    spare: usize,
    /// For a transform, the content that it last had and what that came to.
    coded: Option<(Vec<u8>, Vec<u8>)>,
}

impl Buffer {
    fn at(&self) -> usize {
        8 * self.bytes.len() - self.spare
    }

    fn whole(&mut self) -> &mut Vec<u8> {
        self.spare = 0;
        &mut self.bytes
    }
}

pub(super) struct Writer<'a> {
    pub(super) program: &'a Program,
    pub(super) message: &'a Message,
    pub(super) slots: Vec<Slot<'a>>,
    pub(super) links: Vec<Option<usize>>,
    /// The slots that are derived, or whose size or count is stated, children first.
    pub(super) repairs: Vec<usize>,
    /// The message, and the content of each transform.
    pub(super) buffers: Vec<Buffer>,
    /// A value has changed that could not be patched in, so all must be written again.
    pub(super) stale: bool,
    /// As they stand at the node that is being given its slot.
    pub(super) variables: Variables,
    /// The fields that lie at an offset, outer ones first, and those still to be written, by buffer and old offset.
    pub(super) placed: Vec<usize>,
    pub(super) waiting: HashMap<(usize, i128), VecDeque<usize>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(program: &'a Program, message: &'a Message) -> Result<Writer<'a>, EditError> {
        let mut slots = Vec::with_capacity(24);
        slots.push(Slot::new(program, &message.tree, 0)?);
        let buffers = vec![Buffer { bytes: Vec::with_capacity(128), ..Buffer::default() }];
        let (links, repairs) = (Vec::with_capacity(8), Vec::with_capacity(8));
        let variables = message.variables.clone();
        let (placed, waiting) = Default::default();
        let mut writer =
            Writer { program, message, variables, slots, links, repairs, buffers, stale: false, placed, waiting };
        writer.place(0, &mut Bindings::new(program), 0)?;
        writer.write_all()?;
        Ok(writer)
    }

    /// Gives slots to all below `index`, and finds what its names stand for.
    fn place(&mut self, index: usize, bindings: &mut Bindings, depth: usize) -> Result<(), EditError> {
        let Slot { node, op, mut buffer, .. } = self.slots[index];
        bindings.bind(op, Some(index));
        self.placed.extend((op.element.stance == Stance::Placed).then_some(index));
        if op.element.kind.group().is_some() && !matches!(node.hold, Hold::Raw(_)) {
            if depth > MAX_LEVELS {
                return Err(EditError(format!("the tree is more than {MAX_LEVELS} levels deep")));
            }
            if matches!(op.element.kind, Kind::Transform { .. }) {
                buffer = self.buffers.len();
                self.buffers.push(Buffer::default());
            }
            let (mark, children) = (bindings.mark(), self.slots.len()..self.slots.len() + node.children().len());
            for child in node.children() {
                self.slots.push(Slot { buffer, ..Slot::new(self.program, child, index)? });
            }
            for child in children.clone() {
                if self.slots[child].op.element.stance == (Stance::Value { argument: true }) {
                    self.link(child, bindings);
                }
            }
            // Later siblings are in sight too, since a formula may name them and an edit may have swapped them.
            if !matches!(op.element.kind, Kind::Repeat(_) | Kind::Choice { .. }) {
                self.program.children(op).filter(|it| it.condition.is_some()).for_each(|it| bindings.bind(it, None));
                children.clone().rev().for_each(|child| bindings.bind(self.slots[child].op, Some(child)));
            }
            self.slots[index].children = children.clone();
            if op.element.markup.is_some() {
                xml::reopen(&mut self.slots[children.clone()]);
            }
            let (replays, mut rank) = (self.program.replays && !children.is_empty(), 0);
            for child in children {
                if replays {
                    let next = self.slots[child].op.rank.max(rank);
                    self.replay(op, std::mem::replace(&mut rank, next)..next, bindings);
                }
                self.place(child, bindings, depth + 1)?;
            }
            if replays || (self.program.replays && matches!(op.element.kind, Kind::Struct(_))) {
                self.replay(op, rank..usize::MAX, bindings);
            }
            bindings.undo(mark);
        }
        let padded = op.field.role == Role::Padding && op.size.is_some();
        let keyed = matches!(op.element.kind, Kind::Transform { key: Some(_), .. });
        let aside = matches!(op.element.stance, Stance::Value { argument: false } | Stance::Place { .. }) || op.inverts;
        if keyed
            || aside
            || op.element.derive.is_some()
            || op.length_field.is_some()
            || op.count_field.is_some()
            || padded
        {
            self.link(index, bindings);
        } else if matches!(op.element.extent, Extent::Tlv(_)) {
            self.repairs.push(index);
        }
        Ok(())
    }

    fn link(&mut self, index: usize, bindings: &Bindings) {
        self.slots[index].links = self.links.len();
        self.slots[index].variables = self.program.replays.then(|| self.variables.clone());
        let references = &self.slots[index].op.references;
        self.links.extend(references.iter().map(|reference| bindings.head(self.program, reference)));
        self.repairs.push(index);
    }

    pub(super) fn write_all(&mut self) -> Result<(), EditError> {
        self.stale = false;
        self.buffers.iter_mut().for_each(|buffer| buffer.whole().clear());
        self.queue_placed();
        let mut coded = 0;
        self.write(0, 0, &mut coded)?;
        self.write_unanchored(&mut coded)
    }

    /// `coded` counts the content of transforms, which the size of the message does not bound.
    pub(super) fn write(&mut self, index: usize, struct_start: usize, coded: &mut usize) -> Result<(), EditError> {
        let Slot { node, op, buffer, .. } = self.slots[index];
        let (slot, out) = (&mut self.slots[index], &mut self.buffers[buffer]);
        let mut start = 8 * out.bytes.len();
        match (&node.hold, &op.element.kind, &node.value) {
            (Hold::Raw(bytes), ..) if bytes.is_empty() => start = out.at(),
            (_, _, Value::Int(offset)) if op.element.stance == Stance::Anchor => {
                self.write_at(buffer, *offset, coded)?
            }
            _ if op.element.stance.is_virtual() => start = out.at(),
            (Hold::Raw(bytes), ..) => out.whole().extend_from_slice(bytes),
            (_, Kind::Int { wire: Wire::Fixed { bits, .. }, .. }, Value::Int(_)) => {
                // A field that lay on whole bytes stays on them when an edit unsettles the bit fields before it.
                if node.source.as_ref().is_none_or(|source| 8 * source.bytes.len() != *bits as usize) {
                    start = out.at();
                }
                let end = start + *bits as usize;
                out.bytes.resize(end.div_ceil(8), 0);
                out.spare = 8 * out.bytes.len() - end;
                slot.bits = start..end;
                self.overwrite_bits(index);
            }
            (_, &Kind::Int { wire: wire @ Wire::Escaped { bits, escape, wider, little }, .. }, Value::Int(_)) => {
                let value;
                (value, slot.wrapped) = slot.int(wire).unwrap_or_default();
                let usual = node.source.as_ref().filter(|_| slot.right.is_none()).map(|it| it.bytes.len() - 1);
                let (first, size) = number::escaped_form(value, escape, wider, usual);
                // It ends a byte, even when an edit has unsettled the bit fields before it.
                let end = out.bytes.len() + usize::from(out.spare < bits as usize);
                start = 8 * end - bits as usize;
                out.whole().resize(end + size, 0);
                number::put_bits(&mut out.bytes, start, bits, false, false, first);
                number::put_bits(&mut out.bytes, 8 * end, 8 * size as u32, little && size > 0, false, value);
            }
            (_, Kind::Transform { coding, .. }, Value::Children(_)) => self.write_transform(index, *coding, coded)?,
            (_, kind, Value::Children(_)) => {
                if op.element.extent != Extent::Natural {
                    out.whole();
                }
                start = out.at();
                let (children, ragged) = (slot.children.clone(), !start.is_multiple_of(8));
                let struct_start = if matches!(kind, Kind::Struct(_)) { start / 8 } else { struct_start };
                let (separator, mut separate) = match kind {
                    Kind::Repeat(repeat) => (repeat.separator.as_ref(), repeat.leading),
                    _ => (None, false),
                };
                for child in children.clone() {
                    if let Some(separator) = separator.filter(|_| !self.slots[child].is_blank())
                        && std::mem::replace(&mut separate, true)
                    {
                        self.buffers[buffer].whole().extend_from_slice(separator);
                    }
                    if self.slots[child].op.element.stance != Stance::Placed {
                        self.write(child, struct_start, coded)?;
                    }
                }
                if ragged && !children.is_empty() {
                    start = self.slots[children.start].bits.start;
                }
                op.delimiter().into_iter().for_each(|end| self.buffers[buffer].whole().extend_from_slice(end));
            }
            (Hold::Free, Kind::Padding { align: Some(align), from_message, fill }, Value::Bytes(old)) => {
                let used = start / 8 - if *from_message { 0 } else { struct_start };
                let size = used.next_multiple_of(*align) - used;
                slot.right = (size != old.len()).then(|| Value::Bytes(vec![*fill; size].into()));
                slot.append(out.whole())?;
            }
            _ => slot.wrapped = slot.append(out.whole())?,
        }
        let end = self.buffers[buffer].at();
        self.slots[index].bits = start..end;
        if (end / 8).max(*coded) > MAX_MESSAGE {
            return Err(EditError(format!("the message would pass the limit of {} MiB", MAX_MESSAGE >> 20)));
        }
        Ok(())
    }

    fn write_transform(&mut self, index: usize, coding: Coding, total: &mut usize) -> Result<(), EditError> {
        let Slot { node, op, buffer, ref children, .. } = self.slots[index];
        let children = children.clone();
        for child in children.clone() {
            if self.slots[child].op.element.stance != Stance::Placed {
                self.write(child, 0, total)?;
            }
        }
        let (key, keyed) = (self.key(index), op.term.is_some());
        let untouched = children.clone().all(|child| self.is_as_parsed(child));
        if let Some(source) = node.source.as_ref().filter(|_| untouched && !keyed) {
            self.buffers[buffer].whole().extend_from_slice(&source.bytes);
            return Ok(());
        }
        let coded = match children.map(|child| self.slots[child].buffer).next() {
            None => transform::encode(coding, &key, &[]),
            Some(inner) => {
                let Buffer { bytes, coded, .. } = &mut self.buffers[inner];
                *total += bytes.len();
                coded.take_if(|(content, _)| content != bytes || keyed);
                coded.get_or_insert_with(|| (bytes.clone(), transform::encode(coding, &key, bytes))).1.clone()
            }
        };
        let out = self.buffers[buffer].whole();
        out.extend_from_slice(&coded);
        out.extend_from_slice(op.delimiter().map_or(&[], |end| end));
        Ok(())
    }

    pub(super) fn is_as_parsed(&self, index: usize) -> bool {
        let slot = &self.slots[index];
        let written = self.buffers[slot.buffer].bytes.get(slot.bytes());
        slot.node.source.as_ref().is_some_and(|source| Some(&source.bytes[..]) == written)
    }

    /// False if the slot is not an integer of fixed width.
    fn overwrite_bits(&mut self, index: usize) -> bool {
        let slot = &mut self.slots[index];
        let Some(wire @ Wire::Fixed { bits, little, lsb_first, .. }) = slot.op.wire() else { return false };
        let Some((value, wrapped)) = slot.int(wire) else { return false };
        number::put_bits(&mut self.buffers[slot.buffer].bytes, slot.bits.start, bits, little, lsb_first, value);
        slot.wrapped = wrapped;
        true
    }

    /// Gives a derived field its right value, in place if it is as wide as the old one. True if that is news.
    pub(super) fn set(&mut self, index: usize, right: Value) -> Result<bool, EditError> {
        let slot = &mut self.slots[index];
        if *slot.value() == right {
            return Ok(false);
        }
        slot.right = (slot.node.value != right).then_some(right);
        if slot.follows() && !slot.op.element.stance.is_virtual() {
            self.stale |= slot.buffer != 0;
            if matches!(slot.op.wire(), Some(Wire::Escaped { .. })) {
                self.stale = true;
            } else if !self.overwrite_bits(index) {
                let (slot, mut bytes) = (&mut self.slots[index], Vec::new());
                slot.wrapped = slot.append(&mut bytes)?;
                match &mut self.buffers[slot.buffer].bytes[slot.bytes()] {
                    old if old.len() == bytes.len() => old.copy_from_slice(&bytes),
                    _ => self.stale = true,
                }
            }
        }
        Ok(true)
    }

    pub(super) fn path(&self, index: usize) -> Path {
        if index == 0 {
            return Path::default();
        }
        let Slot { node, parent, .. } = self.slots[index];
        let earlier = &self.slots[self.slots[parent].children.start..index];
        self.path(parent)
            .child(node.name().clone(), earlier.iter().filter(|it| it.node.name() == node.name()).count() as u32)
    }

    /// Adds the spans of `index` and of all below it that are outside transforms.
    pub(super) fn spans(&self, index: usize, path: &mut Path, spans: &mut Vec<(Path, Range<usize>)>) {
        let slot = &self.slots[index];
        spans
            .push((path.clone(), if slot.bits.is_empty() { slot.bytes().end..slot.bytes().end } else { slot.bytes() }));
        let mut seen: HashMap<&str, u32> = HashMap::new();
        for child in slot.children.clone().filter(|&child| self.slots[child].buffer == 0) {
            let name = self.slots[child].node.name();
            let nth = if slot.children.len() <= 16 {
                self.slots[slot.children.start..child].iter().filter(|it| it.node.name() == name).count() as u32
            } else {
                *seen.entry(name).and_modify(|nth| *nth += 1).or_default()
            };
            path.0.push(Segment { name: name.clone(), nth });
            self.spans(child, path, spans);
            path.0.pop();
        }
    }
}
