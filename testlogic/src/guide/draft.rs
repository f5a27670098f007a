//! A kept case laid open: its messages as its edits leave them, so that a further edit can name what they built.

use super::corpus::weight;
use super::inserts::{Inserted, inserted};
use crate::algorithms::traversal;
use crate::measure::blob;
use crate::plan::{Opening, Plan, Scope};
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Case, Change, Edit};
use midfuzz_core::conversation::Said;
use midfuzz_core::edit;
use midfuzz_core::insert::Insert;
use midfuzz_core::script::Script;
use midfuzz_core::tree::Message;
use std::sync::Arc;

/// A case that is built on may send this much more than its conversation, and its edits may take as much memory.
pub(super) const MOST_GROWTH: usize = 16 << 10;
/// The step of an inserted message's sheet is this, plus its place among the case's edits.
const INSERTED: usize = 1 << 30;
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
    /// The case's last change to a field, on the step of its sheet; or else its last edit.
    pub(super) fn last_edit(&self) -> Option<Edit> {
        let of_field = self.case.edits.iter().enumerate().rev().find_map(|(at, edit)| match &edit.change {
            Change::Insert(insert) => Some(Edit { step: INSERTED + at, ..insert.edits.last()?.clone() }),
            change => (!change.reorders()).then(|| edit.clone()),
        });
        of_field.or_else(|| self.case.edits.last().cloned())
    }

    /// Opens the messages at `steps`, and those that the case inserts.
    pub(super) fn open(plan: &Plan, scope: &Scope, script: &Script, case: Arc<Case>, steps: &[usize]) -> Draft {
        let open = |step: usize, like: &Said, message: &Message, edits: Vec<&Edit>| {
            let (message, encoded) = edit::apply(&*script.codec, message, &edits).ok()?;
            let mut said = like.clone();
            said.message = message;
            let openings = plan.openings(scope, &said);
            (!openings.is_empty()).then_some(Sheet { step, said, sent: encoded.bytes, openings })
        };
        let channel = |step: usize| script.conversation.steps.get(step).map(|it| it.channel);
        let recorded = |&step: &usize| {
            let ends_it = |edit: &Edit| {
                matches!(edit.change, Change::Close | Change::Reset)
                    && edit.step < step
                    && channel(edit.step) == channel(step)
            };
            let is_sent =
                |said: &&Said| said.message.from != script.conversation.target && !script.drops(&case.edits, step);
            let said =
                script.conversation.said(step).filter(|said| is_sent(said) && !case.edits.iter().any(ends_it))?;
            open(step, said, &said.message, case.edits.iter().filter(|edit| edit.rewrites(step)).collect())
        };
        let added = |Inserted { at, insert, message, .. }: Inserted| {
            let mut like = script.conversation.sent().next()?.1.clone();
            like.bytes = edit::encode(&*script.codec, &message).ok()?.bytes;
            open(INSERTED + at, &like, &message, insert.edits.iter().collect())
        };
        let sheets =
            steps.iter().filter_map(recorded).chain(inserted(script, &case.edits).into_iter().filter_map(added));
        Draft { sheets: sheets.collect(), case }
    }
}

/// A case's edits with more, which name the steps of its sheets. `None` if they cannot be made, or are too much.
/// `is_own` says that they were made for those sheets, and not taken from another case.
pub(super) fn add(script: &Script, edits: &[Edit], more: Vec<Edit>, is_own: bool) -> Option<Vec<Edit>> {
    // The case is small, so such edits leave it so. To make sure of others, their messages are encoded.
    let is_tame = is_own && more.iter().all(|edit| is_tame(&edit.change)) && add_little(&more);
    let (inner, more): (Vec<Edit>, Vec<Edit>) = more.into_iter().partition(|edit| edit.step >= INSERTED);
    let mut all = edits.to_vec();
    for Inserted { at, insert, message, .. } in inserted(script, if inner.is_empty() { &[] } else { edits }) {
        let own = inner.iter().filter(|edit| edit.step == INSERTED + at).map(|edit| Edit { step: 0, ..edit.clone() });
        let own: Vec<Edit> = own.collect();
        if !own.is_empty() {
            let edits = stack(insert.edits.clone(), own)?;
            if !is_tame && !are_modest(script, &message, 0, edits.iter().collect()) {
                return None;
            }
            all[at] = Insert { edits, ..insert.clone() }.after(all[at].step);
        }
    }
    let mut steps: Vec<usize> = more.iter().map(|edit| edit.step).collect();
    steps.dedup();
    let all = stack(all, more).filter(|all| all != edits)?;
    (is_tame || steps.iter().all(|step| fits(script, &all, *step))).then_some(all)
}

fn is_in_place(change: &Change) -> bool {
    sets(change) || matches!(change, Change::Splice { .. } | Change::Skew(_))
}

fn sets(change: &Change) -> bool {
    matches!(change, Change::Int(_) | Change::Float(_) | Change::Bytes(_) | Change::Raw(_))
}

/// Whether it leaves every field where it is, and some bytes in the message.
fn is_tame(change: &Change) -> bool {
    match change {
        Change::Splice { at, insert, .. } | Change::Wire { at, insert, .. } => *at > 0 || !insert.is_empty(),
        _ => is_in_place(change) && blob(change).is_none_or(|blob| !blob.is_empty()),
    }
}

fn add_little(edits: &[Edit]) -> bool {
    edits.iter().filter_map(|edit| blob(&edit.change)).map(Blob::len).fold(0, usize::saturating_add) <= MOST_GROWTH
}

/// `all` and then `more`, less those that a later one undoes. `None` if that is too much.
fn stack(mut all: Vec<Edit>, more: Vec<Edit>) -> Option<Vec<Edit>> {
    for edit in more {
        // Before an edit that reshapes the message, the same path may have named another node.
        let since =
            all.iter().rposition(|old| old.step == edit.step && !is_in_place(&old.change)).map_or(0, |at| at + 1);
        if sets(&edit.change) {
            all.extract_if(since.., |old| old.rewrites(edit.step) && old.path == edit.path).for_each(drop);
        }
        if all.iter().any(|old| old.step == edit.step && old.path.starts_with(&edit.path) && leads_out(old)) {
            return None;
        }
        all.push(edit);
    }
    all.sort_by_key(|edit| edit.step);
    (all.len() <= MOST_EDITS && weight(&all) <= MOST_GROWTH).then_some(all)
}

/// Whether it writes a path that climbs to a harmless file. With a further edit, that might name another.
fn leads_out(edit: &Edit) -> bool {
    let mut pieces = blob(&edit.change).into_iter().flat_map(|blob| &blob.0);
    pieces.any(|piece| memchr::memmem::find(&piece.bytes, traversal::FILE).is_some())
}

/// Whether the edits at `step` can be made, and leave a message of a size that is quick to send.
pub(super) fn fits(script: &Script, edits: &[Edit], step: usize) -> bool {
    let edits = edits.iter().filter(|edit| edit.step == step).collect();
    script.conversation.said(step).is_some_and(|said| are_modest(script, &said.message, said.bytes.len(), edits))
}

/// The same for any message, which had `size` bytes.
pub(super) fn are_modest(script: &Script, message: &Message, size: usize, edits: Vec<&Edit>) -> bool {
    let is_huge = |edit: &&Edit| match &edit.change {
        Change::Repeat(times) | Change::Nest { depth: times, .. } => *times > 300,
        change => blob(change).is_some_and(|blob| blob.len() > MOST_GROWTH),
    };
    !edits.iter().any(is_huge)
        && edit::apply(&*script.codec, message, &edits)
            .is_ok_and(|(_, encoded)| !encoded.bytes.is_empty() && encoded.bytes.len() <= size + MOST_GROWTH)
}
