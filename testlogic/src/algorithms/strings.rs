//! What the algorithms for strings and bytes share: writing a value within the field's size, and finding its parts.

use super::offer::Offer;
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::{BytesShape, Role, Shape};
use midfuzz_core::tree::{Node, Value};
use std::ops::Range;

/// The end of a value, whatever its length in the live drive.
pub(crate) const END: usize = usize::MAX;
/// How far into a value its parts are looked for, and how many are kept.
const SCANNED: usize = 512;
const MOST_PARTS: usize = 16;

pub(crate) type Literal = &'static [u8];

#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub(crate) value: &'a Bytes,
    pub(crate) shape: &'a BytesShape,
}

pub(crate) fn is_printable(bytes: &[u8]) -> bool {
    bytes.iter().take(64).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

impl<'a> Text<'a> {
    pub(crate) fn any(node: &'a Node) -> Option<Text<'a>> {
        match (&node.value, &node.field.shape) {
            (Value::Bytes(value), Shape::Bytes(shape)) => Some(Text { value, shape }),
            _ => None,
        }
    }

    /// A field whose content the target has to read: data, or a constant that comes with a length.
    pub(crate) fn data(node: &'a Node) -> Option<Text<'a>> {
        Text::any(node).filter(|text| match node.field.role {
            Role::Constant => text.shape.capacity.is_some(),
            role => !role.is_derived(),
        })
    }

    /// Data that the target may treat as a string: all but short binary fields of a fixed size, such as addresses.
    pub(crate) fn string(node: &'a Node) -> Option<Text<'a>> {
        Text::data(node).filter(|text| text.shape.text || text.shape.size.is_none_or(|size| size > 16))
    }

    /// The longest value that leaves the message well formed.
    pub(crate) fn room(&self) -> usize {
        self.shape.size.or(self.shape.capacity.and_then(|most| most.try_into().ok())).unwrap_or(usize::MAX)
    }

    /// This value if it fits, padded with NULs where the size is fixed.
    pub(crate) fn set(&self, value: Blob) -> Option<Change> {
        let spare = self.room().checked_sub(value.len())?;
        Some(Change::Bytes(if self.shape.size.is_some() { value.then(&b"\0"[..], spare) } else { value }))
    }

    /// `unit`, up to `times` over.
    pub(crate) fn fill(&self, unit: Literal, times: usize) -> Option<Change> {
        self.set(Blob::repeated(unit, times.min(self.room() / unit.len()).max(1)))
    }

    /// `insert` in place of `part` if it fits. Where the size is fixed, it overwrites.
    pub(crate) fn put(&self, part: Range<usize>, insert: Blob) -> Option<Change> {
        if self.shape.size.is_some() {
            let at = part.start.min(self.value.len().checked_sub(insert.len())?);
            return Some(Change::Splice { at, remove: insert.len(), insert });
        }
        let fits = self.value.len() - part.len() + insert.len() <= self.room();
        fits.then_some(Change::Splice { at: part.start, remove: part.len(), insert })
    }

    /// The words inside a value that has an inner form: `a` and `b` in `a/b`.
    pub(crate) fn parts(&self) -> Vec<Range<usize>> {
        let least = if is_printable(self.value) { 1 } else { 3 };
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let (mut parts, mut at) = (Vec::new(), 0);
        for run in self.value[..self.value.len().min(SCANNED)].chunk_by(|a, b| in_word(a) == in_word(b)) {
            if in_word(&run[0]) && (least..self.value.len()).contains(&run.len()) && parts.len() < MOST_PARTS {
                parts.push(at..at + run.len());
            }
            at += run.len();
        }
        parts
    }

    /// Each string as the whole value, after it, before it and in the middle of it.
    pub(crate) fn offer_around(&self, offer: &mut Offer, strings: &[Literal]) -> Option<()> {
        let middle = self.value.len() / 2;
        offer.grid(strings, &[None, Some(END), Some(0), Some(middle)], |&string, place| match *place {
            None => self.set(Blob::of(string)),
            Some(at) => self.put(at..at, Blob::of(string)),
        })
    }
}
