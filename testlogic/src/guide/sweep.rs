//! For a build that tells its edges and not its comparisons. Programs mostly read in order, so where a small edit has
//! opened new code, the bytes just after it are the likeliest to be tested next, and each is given every value.

use super::draft::{Draft, Sheet};
use super::solve::Guess;
use super::vary::{content, replace};
use crate::plan::Opening;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::tree::{Node, Value};

/// How many bytes are swept after an edit, and at the start of a valid conversation.
const AFTER_EDIT: usize = 2;
const AT_START: usize = 8;

pub(super) fn sweep(draft: &Draft) -> Vec<Guess> {
    let fields = draft.sheets.iter().flat_map(|sheet| sheet.openings.iter().map(move |opening| (sheet, opening)));
    let fields = fields.filter(|(_, opening)| opening.takes_words);
    let mut bytes = fields.flat_map(|(sheet, opening)| (0..size(opening.node())).map(move |at| (sheet, opening, at)));
    let count = match draft.last_edit() {
        None => AT_START,
        Some(edit) if bytes.any(|(sheet, opening, at)| ends_at(&edit, sheet, opening, at)) => AFTER_EDIT,
        Some(_) => 0,
    };
    let every_value = |(sheet, opening, at): (&Sheet, &Opening, usize)| {
        let edits = (0..=u8::MAX).filter_map(|byte| sheet.edit(opening, with_byte(opening.node(), at, byte)?));
        edits.map(|edits| Guess { edits, colours: false }).collect::<Vec<_>>()
    };
    bytes.take(count).flat_map(every_value).collect()
}

fn size(node: &Node) -> usize {
    match (content(node), &node.field.shape) {
        (Some(bytes), _) => bytes.len(),
        (_, Shape::Int(shape)) if shape.max < 256 && matches!(node.field.role, Role::Data | Role::Selector) => 1,
        _ => 0,
    }
}

fn ends_at(edit: &Edit, sheet: &Sheet, opening: &Opening, byte: usize) -> bool {
    let is_there = match &edit.change {
        Change::Int(_) => true,
        Change::Splice { at, remove: remove @ 1..=4, insert } => {
            insert.len() == *remove && at.checked_add(*remove) == Some(byte + 1)
        }
        _ => false,
    };
    is_there && edit.step == sheet.step && edit.path == *opening.path()
}

fn with_byte(node: &Node, at: usize, byte: u8) -> Option<Change> {
    match (content(node), &node.field.shape) {
        (Some(old), _) => replace(node, at, 1, &[byte]).filter(|_| old[at] != byte),
        (_, Shape::Int(shape)) => {
            let value = shape.min + i128::from(byte);
            (value <= shape.max && node.value != Value::Int(value)).then_some(Change::Int(value))
        }
        _ => None,
    }
}
