//! The messages that a case inserts, each with how its channel stands before it.

use midfuzz_core::case::{Change, Edit};
use midfuzz_core::codec::Variables;
use midfuzz_core::conversation::Step;
use midfuzz_core::insert::Insert;
use midfuzz_core::script::Script;
use midfuzz_core::tree::Message;

pub(super) struct Inserted<'a> {
    /// Its place among the case's edits.
    pub(super) at: usize,
    pub(super) insert: &'a Insert,
    /// Before its own edits.
    pub(super) message: Message,
    pub(super) variables: Variables,
    pub(super) after: Variables,
    /// Nothing has been sent on the channel yet.
    pub(super) is_opening: bool,
}

/// The variables of a step's channel once that step has passed, and whether nothing has been sent on it.
fn as_recorded(script: &Script, step: usize) -> (Variables, bool) {
    let steps = &script.conversation.steps;
    let channel = steps[step].channel;
    let before = || steps[..=step].iter().filter(|it| it.channel == channel).filter_map(Step::said);
    let next = || steps[step..].iter().filter(|it| it.channel == channel).find_map(Step::said);
    let variables = before().next_back().map(|said| &said.variables_after).or_else(|| Some(&next()?.message.variables));
    (variables.cloned().unwrap_or_default(), before().all(|said| said.message.from == script.conversation.target))
}

/// In the order of the edits. Each step starts from the recording, whatever was inserted before it.
pub(super) fn inserted<'a>(script: &Script, edits: &'a [Edit]) -> Vec<Inserted<'a>> {
    let mut all: Vec<Inserted> = Vec::new();
    for (at, edit) in edits.iter().enumerate().filter(|(_, edit)| edit.step < script.conversation.steps.len()) {
        let Change::Insert(insert) = &edit.change else { continue };
        let last = all.last().filter(|last| edits[last.at].step == edit.step);
        let (variables, is_opening) =
            last.map_or_else(|| as_recorded(script, edit.step), |last| (last.after.clone(), false));
        let mut after = variables.clone();
        if let Ok((message, _)) = insert.original(script, &mut after) {
            all.push(Inserted { at, insert, message, variables, after, is_opening });
        }
    }
    all
}

/// As `as_recorded`, once these edits have been made too.
pub(super) fn standing(script: &Script, edits: &[Edit], step: usize) -> (Variables, bool) {
    let last = inserted(script, edits).pop().filter(|last| edits[last.at].step == step);
    last.map_or_else(|| as_recorded(script, step), |last| (last.after, false))
}
