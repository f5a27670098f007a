//! A kept case laid open: its messages as its edits leave them, so that a further edit can name what they built.

use super::corpus::weight;
use crate::algorithms::traversal;
use crate::measure::blob;
use crate::plan::{Opening, Plan, Scope};
use midfuzz_core::Bytes;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::conversation::Said;
use midfuzz_core::edit;
use midfuzz_core::script::Script;
use std::sync::Arc;

/// A case that is built on may send this much more than its conversation, and its edits may take as much memory.
pub(super) const MOST_GROWTH: usize = 16 << 10;
const MOST_EDITS: usize = 64;

pub(super) struct Draft {
    pub(super) case: Arc<Case>,
    pub(super) sheets: Vec<Sheet>,
}

/// One message.
pub(super) struct Sheet {
    pub(super) step: usize,
    /// With the edited tree.
    pub(super) said: Said,
    pub(super) sent: Bytes,
    pub(super) openings: Vec<Opening>,
}

impl Draft {
    /// Opens the messages at `steps`.
    pub(super) fn open(plan: &Plan, scope: &Scope, script: &Script, case: Arc<Case>, steps: &[usize]) -> Draft {
        let sheet = |&step: &usize| {
            let is_sent =
                |said: &&Said| said.message.from != script.conversation.target && !script.drops(&case.edits, step);
            let mut said = script.conversation.said(step).filter(is_sent)?.clone();
            let edits: Vec<&Edit> = case.edits.iter().filter(|edit| edit.rewrites(step)).collect();
            let (message, encoded) = edit::apply(&*script.codec, &said.message, &edits).ok()?;
            said.message = message;
            let openings = plan.openings(scope, &said);
            (!openings.is_empty()).then_some(Sheet { step, said, sent: encoded.bytes, openings })
        };
        Draft { sheets: steps.iter().filter_map(sheet).collect(), case }
    }
}

/// `edits` and then `more`, less those that a later one undoes. `None` if that changes nothing, or is too much.
pub(super) fn stack(edits: &[Edit], more: Vec<Edit>) -> Option<Vec<Edit>> {
    let sets =
        |change: &Change| matches!(change, Change::Int(_) | Change::Float(_) | Change::Bytes(_) | Change::Raw(_));
    let in_place = |change: &Change| sets(change) || matches!(change, Change::Splice { .. } | Change::Skew(_));
    let mut all = edits.to_vec();
    for edit in more {
        // Before an edit that reshapes the message, the same path may have named another node.
        let since = all.iter().rposition(|old| old.step == edit.step && !in_place(&old.change)).map_or(0, |at| at + 1);
        if sets(&edit.change) {
            all.extract_if(since.., |old| old.rewrites(edit.step) && old.path == edit.path).for_each(drop);
        }
        if all.iter().any(|old| old.step == edit.step && old.path.starts_with(&edit.path) && leads_out(old)) {
            return None;
        }
        all.push(edit);
    }
    all.sort_by_key(|edit| edit.step);
    (all != edits && all.len() <= MOST_EDITS && weight(&all) <= MOST_GROWTH).then_some(all)
}

/// Whether it writes a path that climbs to a harmless file. With a further edit, that might name another.
fn leads_out(edit: &Edit) -> bool {
    let mut pieces = blob(&edit.change).into_iter().flat_map(|blob| &blob.0);
    pieces.any(|piece| memchr::memmem::find(&piece.bytes, traversal::FILE).is_some())
}

/// Whether the edits at `step` can be made, and leave a message of a size that is quick to send.
pub(super) fn fits(script: &Script, edits: &[Edit], step: usize) -> bool {
    let edits: Vec<&Edit> = edits.iter().filter(|edit| edit.step == step).collect();
    let is_huge = |edit: &&Edit| match &edit.change {
        Change::Repeat(times) | Change::Nest { depth: times, .. } => *times > 300,
        change => blob(change).is_some_and(|blob| blob.len() > MOST_GROWTH),
    };
    let Some(said) = script.conversation.said(step).filter(|_| !edits.iter().any(is_huge)) else { return false };
    edit::apply(&*script.codec, &said.message, &edits)
        .is_ok_and(|(_, encoded)| !encoded.bytes.is_empty() && encoded.bytes.len() <= said.bytes.len() + MOST_GROWTH)
}
