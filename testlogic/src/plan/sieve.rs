//! Leaving out the cases that are not worth running: those that change nothing, repeat another, cannot be sent, or
//! would select a destructive branch. There is no codec here, so it reasons from values and recorded spans.

use super::print::{Print, Prints};
use super::sites::Place;
use super::{MOST_IN_DATAGRAM, Planned};
use crate::algorithms::ints::Int;
use crate::algorithms::strings::Text;
use crate::seed::digest;
use midfuzz_core::Bytes;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::codec::Framing;
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::tree::{Node, Value};
use std::collections::HashSet;
use std::ops::Range;

/// What an edit comes to. Equal effects give equal messages.
#[derive(PartialEq, Eq, Hash)]
enum Effect {
    Number(i128),
    /// The node's bytes, with its delimiter.
    Content(Print),
    /// The message's bytes.
    Wire(Print),
    /// These recorded bytes stand so many times, and derived fields follow.
    Span {
        transform: Option<usize>,
        span: Range<usize>,
        times: usize,
        counted: bool,
    },
    Other(u64),
}

pub(super) struct Sieve<'a> {
    planned: &'a Planned,
    wire: Prints,
    /// With no derived field, an edit to a node is no more than an edit to the message's bytes.
    plain: bool,
    has_counts: bool,
    in_message: HashSet<Effect>,
    value: Prints,
    at_site: HashSet<Effect>,
    /// One datagram that is too large is planned, so that the run says what it could not send.
    oversize_planned: bool,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(planned: &'a Planned) -> Sieve<'a> {
        let (mut plain, mut has_counts) = (true, false);
        planned.message.tree.walk(&mut |_, node| {
            plain &= !node.field.role.is_derived() && !matches!(node.field.shape, Shape::Transform(_));
            has_counts |= node.field.role == Role::Count;
        });
        let wire = Prints::new(planned.bytes.clone());
        let in_message = worthless(planned, &wire);
        let (value, at_site) = (Prints::new(Bytes::new()), HashSet::new());
        Sieve { planned, wire, plain, has_counts, in_message, value, at_site, oversize_planned: false }
    }

    pub(super) fn enter(&mut self, place: &Place) {
        self.value = Prints::new(Text::any(&place.node).map(|text| text.value.clone()).unwrap_or_default());
        self.at_site.clear();
        self.at_site.extend(
            place
                .node
                .source
                .as_ref()
                .map(|source| Effect::Content(Print::of(&source.bytes)))
                .filter(|_| place.node.children().is_empty()),
        );
        self.at_site.insert(match &place.node.value {
            Value::Int(value) => Effect::Number(*value),
            Value::Float(value) => Effect::Number(value.to_bits().into()),
            _ => Effect::Content(self.value.whole.then(delimiter(&place.node))),
        });
        // In a message of very many fields, memory matters more than the rare duplicate between distant ones.
        if self.in_message.len() > 1 << 16 {
            self.in_message = worthless(self.planned, &self.wire);
        }
    }

    /// Whether to plan a case of the site last entered.
    pub(super) fn admits(&mut self, place: &Place, edits: &[Edit]) -> bool {
        if let [Edit { change: Change::Unmade(_), .. }] = edits {
            return true;
        }
        if edits.is_empty() || edits.iter().any(|edit| is_destructive(place, &edit.change)) {
            return false;
        }
        if place.rigid && !edits.iter().all(|edit| keeps_layout(place, &edit.change)) {
            return false;
        }
        let new = match edits {
            [edit] if edit.path == place.path => self.is_new(place, &edit.change),
            _ => self.at_site.insert(Effect::Other(digest(&edits))),
        };
        let oversize = self.planned.framing == Framing::Datagram
            && self.planned.bytes.len().saturating_add(growth(place, edits)) > MOST_IN_DATAGRAM;
        new && !(oversize && std::mem::replace(&mut self.oversize_planned, true))
    }

    fn is_new(&mut self, place: &Place, change: &Change) -> bool {
        let node = &place.node;
        let span = node.source.as_ref().map(|source| source.offset..source.offset + source.bytes.len());
        let (content, span, times) = match change {
            Change::Int(value) => return self.at_site.insert(Effect::Number(*value)),
            Change::Float(bits) => return self.at_site.insert(Effect::Number((*bits).into())),
            Change::Skew(by) => {
                return Int::of(node)
                    .is_some_and(|int| self.at_site.insert(Effect::Number(int.value.wrapping_add(*by))));
            }
            Change::Wire { at, remove, insert } => {
                return self.in_message.insert(Effect::Wire(self.wire.spliced(*at, *remove, Print::of_blob(insert))));
            }
            Change::Bytes(blob) => (Some(Print::of_blob(blob).then(delimiter(node))), span, None),
            Change::Splice { at, remove, insert } => {
                (Some(self.value.spliced(*at, *remove, Print::of_blob(insert)).then(delimiter(node))), span, None)
            }
            Change::Raw(blob) => (Some(Print::of_blob(blob)), span, None),
            Change::Remove => (None, span, Some(0)),
            Change::Repeat(more) => (None, span, Some(more + 1)),
            Change::Cut if place.transform.is_none() => {
                (None, span.map(|span| span.start..self.wire.whole.len), Some(0))
            }
            _ => return self.at_site.insert(Effect::Other(digest(change))),
        };
        if content.is_some_and(|content| !self.at_site.insert(Effect::Content(content))) {
            return false;
        }
        let Some(span) = span else { return content.is_some() || self.at_site.insert(Effect::Other(digest(change))) };
        if self.plain {
            let content = content.unwrap_or_else(|| self.wire.part(span.clone()).times(times.unwrap_or(1)));
            return self.in_message.insert(Effect::Wire(self.wire.spliced(span.start, span.len(), content)));
        }
        let Some(times) = times.or(content.filter(|content| content.len == 0).map(|_| 0)) else { return true };
        let is_item = place.parent.as_ref().is_some_and(|parent| parent.field.shape == Shape::Repeat);
        let counted = self.has_counts && is_item && matches!(change, Change::Remove | Change::Repeat(_));
        if times > 1 && !counted && Text::any(node).is_some() {
            let content = self.value.whole.then(delimiter(node)).times(times);
            if !self.at_site.insert(Effect::Content(content)) {
                return false;
            }
        }
        !span.is_empty() && self.in_message.insert(Effect::Span { transform: place.transform, span, times, counted })
    }
}

/// The message as it is; and on a stream no bytes at all, which are no message.
fn worthless(planned: &Planned, wire: &Prints) -> HashSet<Effect> {
    let mut effects = HashSet::from([Effect::Wire(wire.whole)]);
    if planned.framing == Framing::Stream {
        let removed = Effect::Span { transform: None, span: 0..planned.bytes.len(), times: 0, counted: false };
        effects.extend([removed, Effect::Wire(Print::EMPTY)]);
    }
    effects
}

/// Whether a change leaves every field of a rigid container where the format has it.
fn keeps_layout(place: &Place, change: &Change) -> bool {
    let size = Text::any(&place.node).and_then(|text| text.shape.size);
    let is_open = |node: &Node| node.field.role != Role::Rigid;
    match change {
        Change::Int(_) | Change::Float(_) | Change::Skew(_) => true,
        Change::Bytes(blob) => size.is_none_or(|size| size == blob.len()),
        Change::Splice { at, remove, insert } => {
            size.is_none_or(|size| insert.len() == (*remove).min(size.saturating_sub(*at)))
        }
        Change::Build(_) => is_open(&place.node),
        Change::Remove | Change::Repeat(_) | Change::Swap => {
            place.parent.as_ref().is_some_and(|parent| parent.field.shape == Shape::Repeat && is_open(parent))
        }
        _ => false,
    }
}

fn delimiter(node: &Node) -> Print {
    Text::any(node).and_then(|text| text.shape.delimiter.as_deref()).map_or(Print::EMPTY, Print::of)
}

/// About how many bytes the edits add to the message, at most.
pub(super) fn growth(place: &Place, edits: &[Edit]) -> usize {
    let size = place.node.source.as_ref().map_or(1, |source| source.bytes.len());
    let of = |edit: &Edit| match &edit.change {
        Change::Bytes(blob) | Change::Raw(blob) => blob.len().saturating_sub(size),
        Change::Splice { remove, insert, .. } | Change::Wire { remove, insert, .. } => {
            insert.len().saturating_sub(*remove)
        }
        Change::Repeat(times) | Change::Nest { depth: times, .. } => size.saturating_mul(*times),
        _ => 0,
    };
    edits.iter().map(of).fold(0, usize::saturating_add)
}

/// Whether a change to a selector may pick a branch that is not allowed. A number is safe only if its name is
/// that of a harmless branch, and a word unless it names a destructive one.
pub(super) fn is_destructive(place: &Place, change: &Change) -> bool {
    if place.selects.is_empty() || matches!(change, Change::Cut | Change::Repeat(_) | Change::Wire { .. }) {
        return false;
    }
    let names = |word: &[u8], destructive: bool| {
        let mut branches = place.selects.iter().filter(|branch| branch.destructive == destructive);
        branches.any(|branch| branch.name.as_bytes().eq_ignore_ascii_case(word))
    };
    let Some(text) = Text::any(&place.node) else {
        let (Some(int), Change::Int(value)) = (Int::of(&place.node), change) else { return true };
        return !int.shape.named.iter().any(|(name, named)| named == value && names(name.as_bytes(), false));
    };
    let word = match change {
        Change::Bytes(blob) | Change::Raw(blob) => blob.prefix(256).to_bytes(),
        Change::Splice { at, remove, insert } => {
            let (start, end) = ((*at).min(text.value.len()), at.saturating_add(*remove).min(text.value.len()));
            [&text.value[..start], &insert.prefix(256).to_bytes(), &text.value[end..]].concat().into()
        }
        _ => return false,
    };
    names(&word, true) || word.split(|byte| !byte.is_ascii_alphanumeric()).any(|part| names(part, true))
}
