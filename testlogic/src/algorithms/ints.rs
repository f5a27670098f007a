//! What the algorithms for integer fields share: the values at which arithmetic goes wrong, and how to write one.

use super::offer::Offer;
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::{IntForm, IntShape, Shape};
use midfuzz_core::tree::{Node, Value};
use std::collections::HashSet;
use std::sync::LazyLock;

/// Sizes that people choose for buffers and limits, other than powers of two.
pub(crate) const ROUND: [usize; 36] = [
    100, 1000, 200, 500, 10, 20, 50, 80, 250, 300, 384, 400, 600, 750, 768, 800, 1200, 1280, 1400, 1500, 1536, 2000,
    2500, 3000, 3072, 4000, 5000, 6000, 8000, 9000, 10_000, 16_000, 20_000, 32_000, 50_000, 65_000,
];

/// The most telling first. A field takes those that it can hold.
static BOUNDARIES: LazyLock<Vec<i128>> = LazyLock::new(|| {
    let around = |edge: i128| [edge, edge - 1, edge + 1];
    let limits = [31, 32, 16, 15, 8, 7, 63, 64, 24];
    let mut values: Vec<i128> = limits.iter().flat_map(|bits| around(1 << bits)).collect();
    values.extend(limits.iter().flat_map(|bits| around(-(1 << bits))));
    values.extend((1..=64).flat_map(|bits| around(1 << bits)));
    // A product with an item's size wraps to nothing, or nearly.
    for size in [2, 4, 8, 16, 3, 12, 24, 32, 5, 6, 10, 20, 40, 48, 64, 100, 1000] {
        values.extend([32, 31, 16, 64, 63].iter().flat_map(|bits| [(1 << bits) / size, (1 << bits) / size + 1]));
    }
    // So does a square, and a sum with a header's size.
    values.extend([182, 46_341, 3_037_000_500]);
    for header in (2..=16).chain([20, 24, 32, 64]) {
        values.push(-header);
        values.extend([32, 31, 16, 15, 64, 63].map(|bits| (1 << bits) - header));
    }
    values.extend(ROUND.iter().flat_map(|&size| around(size as i128)));
    values.extend((5..=19).flat_map(|zeros| around(10_i128.pow(zeros))));
    values.extend([3600, 86_400].into_iter().flat_map(around));
    values.extend((1..=64).map(|bits| -(1 << bits)));
    values.extend(0..=260);
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(*value));
    values
});

#[derive(Clone, Copy)]
pub(crate) struct Int<'a> {
    pub(crate) value: i128,
    pub(crate) shape: &'a IntShape,
    node: &'a Node,
}

impl<'a> Int<'a> {
    pub(crate) fn of(node: &'a Node) -> Option<Int<'a>> {
        match (&node.value, &node.field.shape) {
            (Value::Int(value), Shape::Int(shape)) => Some(Int { value: *value, shape, node }),
            _ => None,
        }
    }

    pub(crate) fn radix(&self) -> Option<u32> {
        match self.shape.form {
            IntForm::Text { radix } => Some(radix),
            _ => None,
        }
    }

    pub(crate) fn holds(&self, value: i128) -> bool {
        (self.shape.min..=self.shape.max).contains(&value)
    }

    /// How many values the wire form has.
    pub(crate) fn span(&self) -> i128 {
        self.shape.max.saturating_sub(self.shape.min).saturating_add(1)
    }

    /// Exactly this value, if the field can be made to say it.
    pub(crate) fn exactly(&self, value: i128) -> Option<Change> {
        let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
        match self.radix() {
            _ if self.holds(value) => Some(Change::Int(value)),
            Some(10) => Some(self.spelled(Blob::of(value.to_string()))),
            Some(16) => Some(self.spelled(Blob::of(format!("{sign}{size:x}")))),
            Some(8) => Some(self.spelled(Blob::of(format!("{sign}{size:o}")))),
            _ => None,
        }
    }

    /// This value, or the bits that a target which mistakes the field's sign reads as it.
    pub(crate) fn set(&self, value: i128) -> Option<Change> {
        self.exactly(value).or_else(|| match self.span() {
            span if (-span / 2..0).contains(&value) => self.exactly(value + span),
            span if (0..span).contains(&value) => self.exactly(value - span),
            _ => None,
        })
    }

    /// The right value plus `by`, unless that would wrap.
    pub(crate) fn skew(&self, by: i128) -> Option<Change> {
        self.holds(self.value.checked_add(by)?).then_some(Change::Skew(by))
    }

    /// For a text number: what follows its digits in the node.
    pub(crate) fn ending(&self) -> Bytes {
        let Some(source) = &self.node.source else { return Bytes::new() };
        source.bytes.slice(source.bytes.iter().rposition(u8::is_ascii_alphanumeric).map_or(0, |last| last + 1)..)
    }

    /// For a text number: this text in place of its digits.
    pub(crate) fn spelled(&self, text: Blob) -> Change {
        Change::Raw(text.then(self.ending(), 1))
    }

    /// The ends of the field, its sign bit, and the edges of what the protocol allows.
    pub(crate) fn offer_extremes(&self, offer: &mut Offer) -> Option<()> {
        let IntShape { min, max, range, .. } = *self.shape;
        offer.list(&[max, 0, max / 2 + 1, max / 2, -1, min, 1], |&value| self.set(value))?;
        if let Some((least, most)) = range {
            offer.grid(&[1, 0, -1], &[(most, 1), (least, -1)], |by, (edge, way)| {
                self.set(edge.checked_add(by * way)?)
            })?;
        }
        offer.list(&[max.saturating_sub(1), min.saturating_add(1)], |&value| self.set(value))
    }

    /// Every value of a small field, and the boundaries of a wider one.
    pub(crate) fn offer_boundaries(&self, offer: &mut Offer) -> Option<()> {
        if self.span() <= 256 && self.radix().is_none() {
            offer.grid(&[0, -1, 1], &[128, 64, 32, 16, 8, 4, 2, 100, 10, 200], |by, edge| self.set(edge + by))?;
            return offer.each(self.span() as usize, |at| self.exactly(self.shape.min + at as i128));
        }
        offer.list(&BOUNDARIES, |&value| self.set(value))?;
        offer.each(64, |bit| Some(self.value ^ (1 << bit)).filter(|&value| self.holds(value)).map(Change::Int))
    }

    /// For a varint, of whichever family: forms that are padded, too long, or never end.
    pub(crate) fn offer_malformed_varints(&self, offer: &mut Offer) -> Option<()> {
        let Some(source) = self.node.source.as_ref().filter(|_| self.shape.form == IntForm::Varint) else {
            return Some(());
        };
        offer.grid(&[4, 9, 1, 3, 5, 10, 20, 300], &[0, 1, 2, 3, 4], |&more, form| {
            let continued: Vec<u8> = source.bytes.iter().map(|byte| byte | 0x80).collect();
            Some(Change::Raw(match form {
                // A short one is only a large value, which the boundaries have.
                0 if more < 4 => return None,
                0 => Blob::repeated(&b"\xff"[..], more).then(&b"\x7f"[..], 1),
                1 => Blob::of(continued).then(&b"\x80"[..], more - 1).then(&b"\0"[..], 1),
                2 => Blob::repeated(&b"\x80"[..], more).then(source.bytes.clone(), 1),
                3 => Blob::repeated(&b"\xff"[..], more + 1),
                // A first byte that counts the others, as in BER.
                _ => Blob::of(vec![0x80 | (more - 1).min(126) as u8]).then(&b"\xff"[..], (more - 1).min(126)),
            }))
        })
    }
}
