//! Several buffers in one case, so that a plan is covered in fewer.

use crate::algorithms::ints::Int;
use crate::algorithms::strings::Text;
use crate::measure::Scale;
use crate::plan::MOST_IN_DATAGRAM;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::field::Role;
use std::collections::HashMap;

/// How many unfilled groups of a conversation a case is offered to.
const MOST_OPEN: usize = 64;

/// Groups of indexes into `cases`, each index once, in the order of each group's first.
///
/// A group of more than one, and at most `most`, holds cases that grow different fields of one conversation and that
/// leave every length able to state its value. Their edits, put together, make one case.
pub fn pack(conversations: &[&Conversation], cases: &[Case], most: usize) -> Vec<Vec<usize>> {
    let grown: Vec<_> = cases.iter().map(|case| growth(conversations.get(case.conversation)?, case)).collect();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut open: HashMap<usize, Vec<usize>> = HashMap::new();
    let mut rooms = HashMap::new();
    for (at, case) in cases.iter().enumerate() {
        let Some((edit, growth)) = grown[at] else {
            groups.push(vec![at]);
            continue;
        };
        let conversation = conversations[case.conversation];
        let room = *rooms.entry((case.conversation, edit.step)).or_insert_with(|| room(conversation, edit.step));
        let open = open.entry(case.conversation).or_default();
        let fits = |group: &&usize| {
            let mut others =
                groups[**group].iter().filter_map(|&at| grown[at]).filter(|(other, _)| other.step == edit.step);
            // Grown fields are leaves, so two that differ are never nested.
            let total =
                others.try_fold(growth, |total, (other, more)| (other.path != edit.path).then_some(total + more));
            total.is_some_and(|total| total <= room)
        };
        match open.iter().find(fits) {
            Some(&group) => groups[group].push(at),
            None => {
                open.extend((growth <= room).then_some(groups.len()));
                groups.push(vec![at]);
            }
        }
        open.retain(|&group| groups[group].len() < most);
        open.drain(..open.len().saturating_sub(MOST_OPEN));
    }
    groups
}

/// The one edit of a case that only makes a data field longer, within its capacity, and by how much.
fn growth<'a>(conversation: &Conversation, case: &'a Case) -> Option<(&'a Edit, usize)> {
    let [edit @ Edit { change: Change::Bytes(_) | Change::Splice { .. }, .. }] = &case.edits[..] else { return None };
    let node =
        conversation.said(edit.step)?.message.tree.get(&edit.path).filter(|node| node.field.role == Role::Data)?;
    let text = Text::any(node).filter(|_| &*case.algorithm == "buffer")?;
    let size = Scale::of(conversation, edit).filter(|scale| scale.measure == "length")?.edited as usize;
    (size > text.value.len() && size <= text.room()).then(|| (edit, size - text.value.len()))
}

/// How much a message can grow before its widest length field, or its datagram, is full.
fn room(conversation: &Conversation, step: usize) -> usize {
    let Some(said) = conversation.said(step) else { return 0 };
    let mut widest = None;
    said.message.tree.walk(&mut |_, node| {
        let length = Int::of(node).filter(|_| node.field.role == Role::Length);
        widest = widest.max(length.map(|int| int.shape.max.saturating_sub(int.value)));
    });
    let channel = conversation.steps[step].channel;
    let mut opens = conversation.steps.iter().filter(|step| step.channel == channel);
    let is_datagram = opens.any(|step| matches!(step.action, Action::Open { framing: Framing::Datagram, .. }));
    let most = if is_datagram { MOST_IN_DATAGRAM } else { midfuzz_core::codec::MAX_MESSAGE };
    widest.and_then(|room| usize::try_from(room).ok()).unwrap_or(most).min(most.saturating_sub(said.bytes.len()))
}
