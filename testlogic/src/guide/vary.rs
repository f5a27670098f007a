//! New cases from a kept one: more edits on top of its own, or parts of another kept case.

use super::draft::{Draft, Sheet};
use crate::algorithms::strings::Text;
use crate::plan::{Opening, Plan};
use crate::seed::Dice;
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Case, Change, Edit};
use midfuzz_core::edit;
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::script::Script;
use midfuzz_core::tree::{Hold, Node, Value};

const MOST_WORDS: usize = 1024;

/// What the target has compared its input with.
#[derive(Default)]
pub(super) struct Dictionary {
    words: Vec<Bytes>,
    numbers: Vec<u64>,
}

fn learn<T: PartialEq>(known: &mut Vec<T>, new: T) -> bool {
    let is_new = known.len() < MOST_WORDS && !known.contains(&new);
    known.extend(is_new.then_some(new));
    is_new
}

impl Dictionary {
    pub(super) fn add_word(&mut self, word: Bytes) -> bool {
        learn(&mut self.words, word)
    }

    pub(super) fn add_number(&mut self, number: u64) -> bool {
        learn(&mut self.numbers, number)
    }

    /// A word, or a number in some spelling.
    fn spell(&self, dice: &mut Dice) -> Option<Bytes> {
        let at = dice.below(self.words.len() + self.numbers.len());
        let Some(number) = at.checked_sub(self.words.len()) else { return Some(self.words[at].clone()) };
        let number = *self.numbers.get(number)?;
        let size = (number.max(1).ilog2() as usize / 8 + 1).next_power_of_two();
        Some(match dice.below(3) {
            0 => number.to_le_bytes()[..size].to_vec().into(),
            1 => number.to_be_bytes()[8 - size..].to_vec().into(),
            _ => number.to_string().into(),
        })
    }
}

/// One to four edits to the message, mostly one.
pub(super) fn more_edits(plan: &Plan, sheet: &Sheet, words: &Dictionary, dice: &mut Dice) -> Vec<Edit> {
    let wanted = *dice.pick(&[1, 1, 1, 1, 2, 2, 3, 4]).unwrap_or(&1);
    let draw = |_| {
        let opening = dice.pick(&sheet.openings)?;
        let own = match dice.below(6) {
            0 if opening.takes_words => put_word(opening.node(), words, dice),
            1 | 2 if opening.takes_words => nudge(opening.node(), dice),
            _ => None,
        };
        own.and_then(|change| sheet.edit(opening, change))
            .or_else(|| plan.draw_at(sheet.step, &sheet.said, opening, dice))
    };
    (0..wanted * 4).filter_map(draw).take(wanted).flatten().collect()
}

impl Sheet {
    pub(super) fn edit(&self, opening: &Opening, change: Change) -> Option<Vec<Edit>> {
        opening.allows(&change).then(|| vec![Edit { step: self.step, path: opening.path().clone(), change }])
    }
}

/// The bytes that a node writes as they are, if it has such.
pub(super) fn content(node: &Node) -> Option<&Bytes> {
    match &node.hold {
        Hold::Raw(bytes) => Some(bytes),
        _ => Text::any(node).filter(|_| !node.field.role.is_derived()).map(|text| text.value),
    }
}

/// In the node's `content`, `remove` bytes from `at` give way to `insert`. A field of fixed size keeps its size.
pub(super) fn replace(node: &Node, at: usize, remove: usize, insert: &[u8]) -> Option<Change> {
    let old = content(node)?;
    let part = at.min(old.len())..(at + remove).min(old.len());
    if matches!(node.hold, Hold::Raw(_)) {
        return Some(Change::Raw(Blob::of([&old[..part.start], insert, &old[part.end..]].concat())));
    }
    let text = Text::any(node)?;
    let padding = if text.shape.size.is_some() { part.len().saturating_sub(insert.len()) } else { 0 };
    text.put(part, Blob::of(insert.to_vec()).then(&b"\0"[..], padding))
}

fn put_word(node: &Node, words: &Dictionary, dice: &mut Dice) -> Option<Change> {
    let Some(old) = content(node) else {
        let Shape::Int(shape) = &node.field.shape else { return None };
        let number = i128::from(*dice.pick(&words.numbers)?);
        return (number <= shape.max && node.field.role != Role::Checksum).then_some(Change::Int(number));
    };
    let (word, at) = (words.spell(dice)?, dice.below(old.len() + 1));
    match dice.below(4) {
        0 => replace(node, 0, old.len(), &word),
        1 => replace(node, 0, word.len(), &word),
        2 => replace(node, at, word.len(), &word),
        _ => replace(node, at, 0, &word),
    }
}

/// A small step, which leaves the rest of the value as it was when the case was kept.
fn nudge(node: &Node, dice: &mut Dice) -> Option<Change> {
    if let Some(old) = content(node) {
        let at = dice.below(old.len());
        let byte = old.get(at).copied().unwrap_or(0);
        let any = dice.roll() as u8;
        let new = *dice.pick(&[any, any, any, byte ^ 1 << (any % 8), byte.wrapping_add(any % 17).wrapping_sub(8)])?;
        return replace(node, at, 1, &[new]);
    }
    let (Shape::Int(shape), Value::Int(value)) = (&node.field.shape, &node.value) else { return None };
    let bits = shape.max.max(1).ilog2() as usize + 1;
    let new = match dice.below(4) {
        0 => value ^ 1 << dice.below(bits),
        1 => value.saturating_add(dice.below(33) as i128 - 16),
        _ => value ^ (i128::from(dice.roll() as u8) << (8 * dice.below(bits.div_ceil(8)))) & shape.max,
    };
    ((shape.min..=shape.max).contains(&new) && node.field.role != Role::Checksum).then_some(Change::Int(new))
}

/// Something of `donor`, whose conversation is `script`: some of its edits, one of its nodes, or a whole message.
pub(super) fn splice(
    draft: &Draft,
    sheet: &Sheet,
    donor: &Case,
    script: &Script,
    dice: &mut Dice,
) -> Option<Vec<Edit>> {
    let edited = dice.pick(&donor.edits).map(|edit| edit.step);
    if donor.conversation == draft.case.conversation && dice.one_in(2) {
        let step = edited?;
        let new = donor.edits.iter().filter(|edit| edit.step == step && !draft.case.edits.contains(edit));
        return Some(new.filter(|_| !dice.one_in(4)).cloned().collect());
    }
    let any = script.conversation.sent().nth(dice.below(script.conversation.sent().count())).map(|(step, _)| step);
    let step = edited.filter(|step| script.conversation.said(*step).is_some() && !dice.one_in(3)).or(any)?;
    let edits: Vec<&Edit> = donor.edits.iter().filter(|edit| edit.step == step).collect();
    let (message, encoded) = edit::apply(&*script.codec, &script.conversation.said(step)?.message, &edits).ok()?;
    if dice.one_in(3) {
        let root = sheet.openings.first().filter(|root| root.path().0.is_empty() && root.takes_words)?;
        let at = if dice.one_in(3) { 0 } else { usize::MAX };
        return sheet.edit(root, Change::Wire { at, remove: 0, insert: Blob::of(encoded.bytes) });
    }
    let opening = dice.pick(&sheet.openings).filter(|at| at.takes_words && !at.node().field.role.is_derived())?;
    let (wanted, mut alike) = (&opening.node().field, Vec::new());
    message.tree.walk(&mut |path, node| {
        let same_type = wanted.type_name.is_some() && node.field.type_name == wanted.type_name;
        if (same_type || node.field.name == wanted.name) && node.value != opening.node().value {
            alike.push((path.clone(), node));
        }
    });
    let (path, node) = dice.pick(&alike)?;
    let change = match (&node.value, &opening.node().value) {
        (Value::Int(value), Value::Int(_)) => Change::Int(*value),
        (Value::Bytes(value), Value::Bytes(_)) => Text::any(opening.node())?.set(Blob::of(value.clone()))?,
        _ => {
            let layout = edit::lay_out(&*script.codec, &message).ok()?;
            Change::Raw(Blob::of(layout.encoded.bytes.get(layout.span(path)?)?.to_vec()))
        }
    };
    sheet.edit(opening, change)
}
