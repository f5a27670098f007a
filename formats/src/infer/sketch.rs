//! One message with what is believed about it. A sketch can be changed and repaired, which is how a belief is tested.

use super::number::{self, Span, crosses, holds, overlaps};
use crate::codec::checksum::Summer;
use crate::codec::transform;
use midfuzz_core::format::{Coding, Wire};
use midfuzz_core::script::Binding;
use midfuzz_core::tree::Value;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Sure {
    Guessed,
    Likely,
    /// The target confirmed it.
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    /// It ends the message, in the same way for all that its sender says.
    Frame,
    Bytes,
    /// Items of one size, which is the unit.
    Items,
}

/// A field whose value, times `unit`, is the size of `covers` plus `bias`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Length {
    pub(super) at: Span,
    pub(super) wire: Wire,
    /// Always after the field.
    pub(super) covers: Span,
    pub(super) unit: usize,
    pub(super) bias: isize,
    pub(super) measure: Measure,
    /// What it covers is followed by zeros, up to a multiple of this.
    pub(super) align: usize,
    /// The evidence for it, in about bits.
    pub(super) weight: i32,
    pub(super) sure: Sure,
}

#[derive(Clone)]
pub(super) struct Sum {
    pub(super) at: Span,
    pub(super) wire: Wire,
    pub(super) summer: Rc<Summer>,
    /// Where these include the field, it counts as zeros.
    pub(super) covers: Vec<Span>,
    pub(super) sure: Sure,
}

/// Items that each have a length of their own.
#[derive(Clone, Debug)]
pub(super) struct List {
    pub(super) items: Vec<Span>,
    pub(super) count: Option<(Span, Wire)>,
    pub(super) sure: Sure,
}

/// A value that the message repeats from a reply.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) at: Span,
    /// Which of the samples is the reply.
    pub(super) from: usize,
    pub(super) binding: Binding,
}

#[derive(Clone)]
pub(super) enum Inner {
    /// A type of a built-in format.
    Type {
        format: &'static str,
        name: &'static str,
        ends_itself: bool,
    },
    Coded(Coding, Box<Sketch>),
}

#[derive(Clone, Default)]
pub(super) struct Sketch {
    pub(super) bytes: Vec<u8>,
    pub(super) is_text: bool,
    /// What differs from run to run, each with its start in the message as recorded.
    pub(super) varying: Vec<(Span, usize)>,
    pub(super) lengths: Vec<Length>,
    pub(super) sums: Vec<Sum>,
    pub(super) lists: Vec<List>,
    pub(super) tokens: Vec<Token>,
    /// Values that later messages repeat.
    pub(super) gives: Vec<Span>,
    pub(super) inner: Vec<(Span, Inner)>,
    /// The sizes of the constants at either end.
    pub(super) magic: usize,
    pub(super) trailer: usize,
    /// What tells this type of message from others.
    pub(super) kind: Option<Span>,
    pub(super) counter: Option<Span>,
    pub(super) little: Option<bool>,
}

impl Sure {
    pub(super) fn word(self) -> &'static str {
        match self {
            Sure::Guessed => "guessed",
            Sure::Likely => "likely",
            Sure::Confirmed => "confirmed by the target",
        }
    }
}

impl Length {
    /// Of what it covers, with any padding.
    pub(super) fn end(&self) -> usize {
        self.covers.start + self.covers.len().next_multiple_of(self.align)
    }

    pub(super) fn value(&self) -> u64 {
        (self.covers.len().saturating_add_signed(self.bias) / self.unit) as u64
    }

    /// Whether both can be true of one message, and be written as nested fields.
    pub(super) fn agrees_with(&self, other: &Length) -> bool {
        let sees = |one: &Length, other: &Length| {
            let (covers, padding) = (other.covers.start..other.end(), other.covers.end..other.end());
            let inside = overlaps(&covers, &one.at);
            !overlaps(&padding, &one.at)
                && (!inside || (other.measure != Measure::Items && holds(&other.covers, &(one.at.start..one.end()))))
                && (other.measure != Measure::Items || !holds(&other.covers, &one.covers) || one.covers == other.covers)
        };
        !overlaps(&self.at, &other.at)
            && !crosses(&self.covers, &other.covers)
            && sees(self, other)
            && sees(other, self)
    }

    /// The same length, read from a field of another width.
    pub(super) fn reread(&self, wire: Wire, at: Span) -> Length {
        let start = if self.covers.start == self.at.end { at.end } else { self.covers.start.max(at.end) };
        let bias = self.bias + start as isize - self.covers.start as isize;
        Length { at, wire, covers: start..self.covers.end, bias, ..self.clone() }
    }
}

impl Sum {
    /// The bytes that belong in the field.
    pub(super) fn right(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        Some(match (self.summer.sum(&covered(bytes, &self.covers, &self.at))?, self.wire) {
            (Value::Int(sum), wire) => number::write(wire, sum as u64),
            (Value::Bytes(digest), Wire::Text { upper, .. }) => transform::hex(&digest, upper),
            (Value::Bytes(digest), _) => digest.into(),
            _ => return None,
        })
    }

    pub(super) fn reaches(&self, span: &Span) -> bool {
        self.covers.iter().any(|covers| overlaps(covers, span))
    }

    /// Two checksums that cover each other cannot both be repaired, and one follows from the other.
    pub(super) fn agrees_with(&self, other: &Sum) -> bool {
        !(overlaps(&self.at, &other.at) || self.reaches(&other.at) && other.reaches(&self.at))
    }
}

/// What a checksum at `own` is computed over.
pub(super) fn covered(bytes: &[u8], covers: &[Span], own: &Span) -> Vec<u8> {
    let mut all = Vec::new();
    for span in covers {
        let start = all.len();
        all.extend_from_slice(&bytes[span.clone()]);
        if holds(span, own) {
            all[start + own.start - span.start..][..own.len()].fill(0);
        }
    }
    all
}

impl Sketch {
    /// Where the content ends, and the checksums and constants that close the message begin.
    pub(super) fn body_end(&self) -> usize {
        let mut end = self.bytes.len() - self.trailer;
        while let Some(sum) = self.sums.iter().find(|sum| sum.at.end == end) {
            end = sum.at.start;
        }
        end
    }

    pub(super) fn varies(&self, span: &Span) -> bool {
        self.varying.iter().any(|(varying, _)| overlaps(varying, span))
    }

    /// The fields that are known to hold something else than a length.
    pub(super) fn taken(&self) -> impl Iterator<Item = &Span> {
        let sums = self.sums.iter().map(|sum| &sum.at);
        sums.chain(self.tokens.iter().map(|token| &token.at)).chain(&self.gives)
    }

    /// Whether these bytes can be changed and all that is known still be repaired.
    pub(super) fn is_plain(&self, span: &Span) -> bool {
        let lengths = self.lengths.iter().map(|length| &length.at);
        !self.varies(span) && !self.taken().chain(lengths).any(|taken| overlaps(taken, span))
    }

    /// Puts `new` in place of `old`, which is not empty. What holds it grows, and what lies in it is forgotten.
    pub(super) fn replace(&mut self, old: Span, new: &[u8]) {
        self.bytes.splice(old.clone(), new.iter().copied());
        let shift = |at: &mut usize| *at = if *at >= old.end { *at + new.len() - old.len() } else { *at };
        let follow = |span: &mut Span| {
            let kept = !overlaps(span, &old) || holds(span, &old);
            [&mut span.start, &mut span.end].into_iter().for_each(shift);
            kept
        };
        self.lengths.retain_mut(|length| follow(&mut length.at) && follow(&mut length.covers));
        self.sums.retain_mut(|sum| follow(&mut sum.at) && sum.covers.iter_mut().all(follow));
        self.tokens.retain_mut(|token| follow(&mut token.at));
        self.varying.retain_mut(|(span, _)| follow(span));
    }

    /// Puts the lengths and then the checksums right.
    pub(super) fn repair(&mut self) {
        // A field that changes its width changes what is around it.
        for _ in 0..4 * (self.lengths.len() + self.sums.len()) {
            let wrong = |at: &Span, right: Vec<u8>| (self.bytes[at.clone()] != right).then(|| (at.clone(), right));
            let length = self.lengths.iter().rev().find_map(|it| wrong(&it.at, number::write(it.wire, it.value())));
            let is_inner = |sum: &&Sum| !self.sums.iter().any(|other| other.at != sum.at && sum.reaches(&other.at));
            let mut sums = self.sums.iter().filter(is_inner).chain(&self.sums);
            let Some((at, right)) = length.or_else(|| sums.find_map(|it| wrong(&it.at, it.right(&self.bytes)?))) else {
                return;
            };
            self.replace(at, &right);
        }
    }
}
