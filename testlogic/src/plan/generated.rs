//! Whole messages that no client sent. Each is generated, put into a conversation, and then tested as a recorded one is.

use super::aim::Aims;
use super::turns::Turns;
use super::{Plan, Planned};
use crate::algorithms::generation::{ALGORITHM, FIELDS};
use crate::seed::{digest, mix};
use midfuzz_core::Name;
use midfuzz_core::case::{Blob, Edit};
use midfuzz_core::codec::{Framing, Wish};
use midfuzz_core::conversation::{Action, Said};
use midfuzz_core::insert::{Insert, Origin, parse_whole};
use midfuzz_core::path::Path;
use midfuzz_core::script::Script;
use midfuzz_core::tree::{Message, Node};
use std::collections::HashSet;

const MOST_GAPS: usize = 4;
/// At each gap, so many names are sent, and so many of those have their fields tested.
const MOST_NAMES: usize = 512;
const MOST_TESTED: usize = 32;

#[derive(Default)]
pub(super) struct Generated {
    /// Each is a case as it stands, with its conversation.
    pub(super) valid: Vec<(usize, Edit)>,
    pub(super) messages: Vec<Planned>,
    turns: Turns,
}

/// The place before the last message of a conversation: as deep as it goes, with the channel sure to be open.
struct Gap<'a> {
    conversation: usize,
    script: &'a Script,
    after: usize,
    next: (usize, &'a Said),
    framing: Framing,
}

impl Generated {
    pub(super) fn len(&self) -> u64 {
        self.valid.len() as u64 + self.turns.len()
    }
}

impl Plan {
    pub(super) fn generate(&self, scripts: &[Script], aims: &mut Aims) -> Generated {
        let mut generated = Generated::default();
        let steps = scripts.iter().flat_map(|script| &script.conversation.steps);
        let recorded: Vec<&Message> = steps.filter_map(|step| Some(&step.said()?.message)).collect();
        for gap in gaps(scripts) {
            let (next, mut tested) = (&gap.next.1.message, 0);
            let aimed = aims.at(gap.next.1, &Path::default());
            let mut names = if aims.allow(&aimed, ALGORITHM.name) { gap.script.codec.names() } else { Vec::new() };
            let is_like_next = |it: &Message| it.from == next.from && it.variables == next.variables;
            names.retain(|name| !recorded.iter().any(|it| it.name == *name && is_like_next(it)));
            names.sort_by_key(|name| mix(self.options.seed, digest(name)));
            for name in names.iter().take(MOST_NAMES) {
                let mut forms: Vec<_> =
                    [FIELDS, 0].iter().filter_map(|&fields| self.make_one(&gap, name, fields)).collect();
                forms.dedup_by(|(one, _), (other, _)| one == other);
                generated
                    .valid
                    .extend(forms.iter().map(|(insert, _)| (gap.conversation, insert.clone().after(gap.after))));
                let Some((insert, said)) = forms.into_iter().next() else { continue };
                aims.fitted(&aimed, ALGORITHM.name);
                // What only the target was seen to send is refused by its name, whatever its fields hold.
                let mut senders = recorded.iter().filter(|it| it.name == *name).map(|it| it.from).peekable();
                let is_reply = senders.peek().is_some() && senders.all(|from| from != next.from);
                if tested < MOST_TESTED && !is_reply {
                    tested += 1;
                    let planned = Planned {
                        insert: Some(insert),
                        ..Planned::new(gap.conversation, gap.after, &said, gap.framing)
                    };
                    generated.messages.extend(self.test(planned, &said, aims));
                }
            }
        }
        generated.turns = Turns::new(generated.messages.iter().map(|planned| planned.turns.len()));
        generated
    }

    /// It takes each binding that the next message carries in a field that it has too.
    fn make_one(&self, gap: &Gap, name: &Name, fields: usize) -> Option<(Insert, Said)> {
        let (codec, (step, next)) = (&*gap.script.codec, gap.next);
        let seed = mix(mix(self.options.seed, digest(name)), gap.conversation as u64);
        let wish = Wish { name: Some(name), seed, fields, destructive: self.options.destructive };
        let mut message = codec.generate(&next.message.variables, next.message.from, &wish).ok()?;
        let mut carries = gap.script.carried_at(step);
        carries.retain(|(_, path)| match (next.message.tree.get(path), message.tree.get_mut(path)) {
            (Some(theirs), Some(ours)) if theirs.field == ours.field => {
                *ours = Node::built(theirs.field.clone(), theirs.value.clone());
                true
            }
            _ => false,
        });
        let mut said = next.clone();
        said.bytes = codec.encode(&message).ok()?.bytes;
        said.message = parse_whole(codec, &mut message.variables, message.from, &said.bytes);
        let origin = Origin::Bytes { bytes: Blob::of(said.bytes.clone()), carries };
        Some((Insert { origin, ..Insert::step(message.name, 0) }, said))
    }

    pub(super) fn generated_case(&self, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let Generated { valid, messages, turns } = &self.generated;
        if let Some((conversation, edit)) = valid.get(usize::try_from(index).ok()?) {
            return Some((*conversation, ALGORITHM.name.into(), vec![edit.clone()]));
        }
        let (message, index) = turns.find(index - valid.len() as u64)?;
        self.case_of(&messages[message], index)
    }
}

/// One for each way in which the format stands at a conversation's end. A file has no reply, and so no gap.
fn gaps(scripts: &[Script]) -> Vec<Gap<'_>> {
    let gap = |(conversation, script): (usize, &'_ Script)| {
        let steps = &script.conversation.steps;
        script.conversation.replies().next()?;
        let channel = steps[script.conversation.sent().next()?.0].channel;
        let (step, _) = script.conversation.sent().filter(|(step, _)| steps[*step].channel == channel).last()?;
        let framing = steps.iter().find_map(|it| match it.action {
            Action::Open { framing, .. } if it.channel == channel => Some(framing),
            _ => None,
        });
        Some((conversation, steps[..step].iter().rposition(|it| it.channel == channel)?, step, framing?))
    };
    let mut gaps = Vec::new();
    for (conversation, after, step, framing) in scripts.iter().enumerate().filter_map(gap) {
        let script = &scripts[conversation];
        let next = script.conversation.said(step).filter(|said| !said.message.is_unparsed());
        gaps.extend(next.map(|said| Gap { conversation, script, after, next: (step, said), framing }));
    }
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.after));
    let mut seen = HashSet::new();
    gaps.retain(|gap| seen.insert(format!("{:?}", gap.next.1.message.variables)));
    gaps.truncate(MOST_GAPS);
    gaps
}
