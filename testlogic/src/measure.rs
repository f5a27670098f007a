//! Edits that have a size, and the same edit at another size: what thresholds, shrinking and probing move along.

use crate::algorithms::ints::Int;
use crate::algorithms::strings::{END, Text};
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::MAX_MESSAGE;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::edit::{MAX_NEST, MAX_REPEAT};
use midfuzz_core::field::Shape;
use midfuzz_core::tree::Node;

#[derive(Clone)]
pub(crate) struct Scale {
    /// `length`, `value`, `count`, `depth` or `error`.
    pub(crate) measure: &'static str,
    /// Where the recording stands, or the nearest that the edit can come to it.
    pub(crate) recorded: i128,
    /// Where the edit stands.
    pub(crate) edited: i128,
    /// Where it is smallest or plainest.
    pub(crate) least: i128,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Value(Node),
    /// A decimal number in a string.
    Digits(Change),
    Error(Node),
    Count {
        items: i128,
    },
    Nest(Change),
    /// The change's blob, with the runs at these two indexes standing equally often.
    Brackets(Change, usize, usize),
    /// The change's blob as `before`, a run of `unit`, and `after`. `fixed` is the length with no run.
    Run {
        change: Change,
        before: Blob,
        unit: Bytes,
        after: Blob,
        fixed: i128,
    },
    /// The recorded bytes, cut short.
    Prefix {
        wire: bool,
    },
}

pub(crate) fn blob(change: &Change) -> Option<&Blob> {
    match change {
        Change::Bytes(blob) | Change::Raw(blob) => Some(blob),
        Change::Splice { insert, .. } | Change::Wire { insert, .. } => Some(insert),
        _ => None,
    }
}

pub(crate) fn with_blob(change: &Change, new: Blob) -> Change {
    match *change {
        Change::Splice { at, remove, .. } => Change::Splice { at, remove, insert: new },
        Change::Wire { at, remove, .. } => Change::Wire { at, remove, insert: new },
        Change::Raw(_) => Change::Raw(new),
        _ => Change::Bytes(new),
    }
}

/// Only a number in its plain spelling, since any other would not come back the same.
fn number(text: &[u8], radix: u32) -> Option<i128> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let plain = text == b"0" || digits.first().is_some_and(|first| !b"0+".contains(first));
    i128::from_str_radix(str::from_utf8(text).ok().filter(|_| plain)?, radix).ok()
}

impl Scale {
    pub(crate) fn of(conversation: &Conversation, edit: &Edit) -> Option<Scale> {
        let said = conversation.said(edit.step)?;
        let node = said.message.tree.get(&edit.path)?;
        let scale = |measure, recorded, edited, form| Some(Scale { measure, recorded, edited, least: recorded, form });
        let change = &edit.change;
        match change {
            Change::Int(value) => scale("value", Int::of(node)?.value, *value, Form::Value(node.clone())),
            Change::Skew(by) => scale("error", 0, *by, Form::Error(node.clone())),
            Change::Nest { depth, .. } => scale("depth", 0, *depth as i128, Form::Nest(change.clone())),
            Change::Repeat(more) => {
                let parent = said.message.tree.get(&edit.path.parent()?)?;
                let items = if parent.field.shape == Shape::Repeat { parent.children().len() as i128 } else { 1 };
                scale("count", items, items + *more as i128, Form::Count { items })
            }
            Change::Wire { .. } => Scale::of_bytes(change, &said.bytes),
            Change::Raw(raw) => {
                let spelled = Int::of(node).and_then(|int| {
                    let text = raw.prefix(64).to_bytes();
                    Some((int.value, number(text.strip_suffix(&int.ending()[..])?, int.radix()?)?))
                });
                match spelled {
                    Some((recorded, edited)) => scale("value", recorded, edited, Form::Value(node.clone())),
                    None => Scale::of_bytes(change, &node.source.as_ref()?.bytes),
                }
            }
            _ => Scale::of_bytes(change, Text::any(node).filter(|text| text.shape.size.is_none())?.value),
        }
    }

    fn of_bytes(change: &Change, old: &Bytes) -> Option<Scale> {
        let (new, size) = (blob(change).filter(|new| new.len() <= MAX_MESSAGE)?, old.len());
        let replaced = match *change {
            Change::Splice { at, remove, .. } | Change::Wire { at, remove, .. } => {
                at.min(size)..at.saturating_add(remove).min(size)
            }
            _ => 0..size,
        };
        let (recorded, edited) = (size as i128, (size - replaced.len() + new.len()) as i128);
        let (is_wire, is_raw) = (matches!(change, Change::Wire { .. }), matches!(change, Change::Raw(_)));
        let numbers = number(&old[replaced.clone()], 10).zip(number(&new.prefix(64).to_bytes(), 10));
        if let Some((recorded, edited)) = numbers {
            let form = Form::Digits(change.clone());
            return Some(Scale { measure: "value", recorded, edited, least: recorded, form });
        }
        let runs: Vec<usize> = (0..new.0.len()).filter(|&at| new.0[at].times > 1).collect();
        if let [open, close] = runs[..]
            && new.0[open].times == new.0[close].times
        {
            let (edited, form) = (new.0[open].times as i128, Form::Brackets(change.clone(), open, close));
            return Some(Scale { measure: "depth", recorded: 0, edited, least: 0, form });
        }
        let Some(&run) = runs.iter().max_by_key(|&&at| new.0[at].bytes.len() * new.0[at].times) else {
            // Other bytes of another length differ in more than length.
            let is_prefix = replaced.end == size && old[replaced].starts_with(&new.to_bytes());
            let form = Form::Prefix { wire: is_wire };
            let scale = Scale { measure: "length", recorded, edited, least: edited, form };
            return (is_prefix && !is_raw).then_some(scale);
        };
        let unit = Some(new.0[run].bytes.clone()).filter(|unit| !unit.is_empty())?;
        let (before, mut after) = (Blob(new.0[..run].to_vec()), Blob(new.0[run + 1..].to_vec()));
        if after.len() < unit.len() && unit.starts_with(&after.to_bytes()) {
            after = Blob::default();
        }
        let fixed = (size - replaced.len() + before.len() + after.len()) as i128;
        let form = Form::Run { change: change.clone(), before, unit, after, fixed };
        Some(Scale { measure: "length", recorded: recorded.max(fixed), edited, least: fixed, form })
    }

    /// The edit's change at another point, if there is such a change.
    pub(crate) fn at(&self, point: i128) -> Option<Change> {
        let size =
            |from: i128, most: usize| usize::try_from(point.checked_sub(from)?).ok().filter(|size| *size <= most);
        match &self.form {
            Form::Value(node) => Int::of(node)?.exactly(point),
            Form::Digits(change) => Some(with_blob(change, Blob::of(point.to_string()))),
            Form::Error(node) => Int::of(node)?.skew(point),
            Form::Count { items } => Some(Change::Repeat(size(*items, MAX_REPEAT)?)),
            Form::Nest(Change::Nest { inner, .. }) => {
                Some(Change::Nest { inner: inner.clone(), depth: size(0, MAX_NEST)? })
            }
            Form::Nest(_) => None,
            Form::Brackets(change, open, close) => {
                let depth = size(0, MAX_MESSAGE)?;
                let pieces = blob(change)?.0.iter().enumerate();
                let nested = pieces.fold(Blob::default(), |nested, (at, piece)| {
                    nested.then(piece.bytes.clone(), if at == *open || at == *close { depth } else { piece.times })
                });
                Some(with_blob(change, nested))
            }
            Form::Run { change, before, unit, after, fixed } => {
                let size = size(*fixed, MAX_MESSAGE)?;
                let mut new =
                    before.clone().then(unit.clone(), size / unit.len()).then(unit.slice(..size % unit.len()), 1);
                new.0.extend(after.0.iter().cloned());
                Some(with_blob(change, new))
            }
            Form::Prefix { wire } => {
                let (at, remove, insert) = (size(0, self.recorded as usize)?, END, Blob::default());
                Some(if *wire { Change::Wire { at, remove, insert } } else { Change::Splice { at, remove, insert } })
            }
        }
    }

    /// Whether the edit at `recorded` is the recording itself.
    pub(crate) fn meets_recording(&self) -> bool {
        !matches!(self.form, Form::Run { .. } | Form::Brackets(..))
    }
}

/// The next point to try between `near` and `far`, which lie on one side of `origin`; `None` if they are neighbours.
/// While they differ in magnitude it halves that, since edges lie near the recording far more often than not.
pub(crate) fn between(origin: i128, near: i128, far: i128) -> Option<i128> {
    if near.abs_diff(far) < 2 {
        return None;
    }
    let bits = |point: i128| 128 - point.abs_diff(origin).leading_zeros();
    if bits(far) < bits(near) + 3 {
        return Some(near.midpoint(far));
    }
    let distance = 1 << (bits(near) + bits(far)).div_ceil(2).saturating_sub(1);
    Some(if far > origin { origin + distance } else { origin - distance })
}

/// Where a search from a failing point towards another ended.
pub(crate) struct Edge {
    pub(crate) fails: i128,
    /// Its neighbour, if that was seen to pass.
    pub(crate) passes: Option<i128>,
}

/// Moves from `failing` towards `goal` for as long as the case fails. `fails` gives `None` to stop.
pub(crate) fn bisect(goal: i128, failing: i128, fails: &mut dyn FnMut(i128) -> Option<bool>) -> Edge {
    let mut edge = Edge { fails: failing, passes: None };
    let mut passing = None;
    loop {
        // The neighbour first: algorithms often hit an edge exactly.
        let next = match passing {
            None if edge.fails == goal => return edge,
            None if edge.fails == failing => Some(failing + goal.cmp(&failing) as i128),
            None => Some(goal),
            Some(passing) => between(goal, passing, edge.fails),
        };
        let Some(point) = next else { return Edge { passes: passing, ..edge } };
        match fails(point) {
            Some(true) => edge.fails = point,
            Some(false) => passing = Some(point),
            None => return edge,
        }
    }
}
