//! Finding the exact size or value at which a failure begins.

use crate::measure::{Scale, bisect};
use midfuzz_core::case::{Case, Edit};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::finding::Threshold;

/// How many edits are searched. Those that matter come first in a case, and last cases are searched first.
const MOST_EDITS: usize = 4;

/// The edge between the recording and `cases`, which fail, and the cases at its failing side.
///
/// `fails` says whether a list of cases still fails in the same way, or gives `None` once the budget is spent.
/// There is no threshold if no edit has a measure, if the budget runs out, or if one value fails and both of its
/// neighbours pass.
pub fn threshold(
    conversations: &[&Conversation],
    cases: &[Case],
    fails: &mut dyn FnMut(&[Case]) -> Option<bool>,
) -> Option<(Threshold, Vec<Case>)> {
    let edits = (0..cases.len()).rev().flat_map(|case| (0..cases[case].edits.len()).map(move |edit| (case, edit)));
    let measured = edits.filter_map(|(case, edit)| {
        let conversation = conversations.get(cases[case].conversation)?;
        let scale = Scale::of(conversation, &cases[case].edits[edit])?;
        (scale.edited != scale.recorded && stands_alone(&cases[case].edits, edit)).then_some((
            case,
            edit,
            conversation,
            scale,
        ))
    });
    for (case, edit, conversation, scale) in measured.take(MOST_EDITS) {
        // Shrinking leaves edits that only make the case plainer. Their edges say nothing of the fault.
        if cases[case].edits.len() > 1 || cases.len() > 1 {
            let mut without = cases.to_vec();
            without[case].edits.remove(edit);
            if fails(&without)? {
                continue;
            }
        }
        let at = |point: i128| {
            let mut cases = cases.to_vec();
            if point != scale.edited {
                cases[case].edits[edit].change = scale.at(point)?;
            }
            Some(cases)
        };
        let mut spent = false;
        let edge = bisect(scale.recorded, scale.edited, &mut |point| {
            let answer = fails(&at(point)?);
            spent = answer.is_none();
            answer
        });
        if spent {
            return None;
        }
        let Some(passes) = edge.passes else { continue };
        let beyond = edge.fails.checked_add(edge.fails - passes).and_then(at);
        if let Some(beyond) = beyond.filter(|_| edge.fails == scale.edited)
            && !fails(&beyond)?
        {
            continue;
        }
        let field = conversation.label(&cases[case].edits[edit]);
        return Some((Threshold { field, measure: scale.measure.into(), passes, fails: edge.fails }, at(edge.fails)?));
    }
    None
}

/// Whether no other edit changes what this one measures.
fn stands_alone(edits: &[Edit], at: usize) -> bool {
    let edit = &edits[at];
    edits.iter().filter(|other| other.step == edit.step && other.path.starts_with(&edit.path)).count() == 1
}
