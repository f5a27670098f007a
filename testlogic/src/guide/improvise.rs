//! Conversations that no client had: a recorded start, or none, and then generated messages.
//!
//! Each message is made for the variables that those before it leave, so one that switches the version is followed
//! by messages of that version. Its fields mostly hold recorded values, so messages tend to name the same things.
//! A message that the target took is used again.

use super::inserts::{Inserted, inserted, standing};
use super::stock::Stock;
use crate::algorithms::generation::FIELDS;
use crate::seed::Dice;
use midfuzz_core::Name;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::codec::{Framing, Variables, Wish};
use midfuzz_core::conversation::{Action, Said, Step};
use midfuzz_core::insert::Insert;
use midfuzz_core::outcome::{Happened, Outcome};
use midfuzz_core::script::Script;
use midfuzz_core::tree::Value;

pub(super) const ALGORITHM: &str = "improvisation";
const MOST_MESSAGES: usize = 16;
const MOST_SCENES: usize = 32;
const MOST_NAMES: usize = 512;
/// Of one name in one scene.
const MOST_TAKEN: usize = 24;

pub(super) struct Improviser {
    /// Each conversation that can be continued, with the steps after which.
    cues: Vec<(usize, Vec<usize>)>,
    names: Vec<Name>,
    stock: Stock,
    scenes: Vec<Scene>,
    destructive: bool,
}

/// What is known of the messages that can come next, where a channel stands so.
struct Scene {
    variables: Variables,
    is_opening: bool,
    /// One for each name.
    parts: Vec<Part>,
}

#[derive(Clone, Default)]
struct Part {
    tried: u32,
    accepted: u32,
    taken: Vec<Insert>,
}

impl Part {
    fn promise(&self) -> f64 {
        (f64::from(self.accepted) + 1.0) / (f64::from(self.tried) + 2.0)
    }
}

/// The opening of the first channel, and each of its steps that the peer's next message follows.
fn cues(script: &Script) -> Option<Vec<usize>> {
    let (conversation, steps) = (&script.conversation, &script.conversation.steps);
    conversation.replies().next()?;
    // From a format that knows no fields, a generated message is mere noise.
    let has_fields = |said: &Said| {
        let mut leaves = 0;
        said.message.tree.walk(&mut |_, node| leaves += usize::from(node.children().is_empty()));
        leaves > 1
    };
    let (first, _) = conversation.sent().next().filter(|(_, said)| has_fields(said))?;
    let channel = Some(steps[first].channel).filter(|channel| !conversation.is_hooked(*channel))?;
    let sent = conversation.sent().filter(|(step, _)| steps[*step].channel == channel);
    Some(sent.filter_map(|(step, _)| steps[..step].iter().rposition(|it| it.channel == channel)).collect())
}

impl Improviser {
    /// `allows` says whether the campaign's tests let messages be generated in a conversation.
    pub(super) fn new(scripts: &[Script], allows: impl Fn(&Script) -> bool, destructive: bool) -> Option<Improviser> {
        let allowed = scripts.iter().enumerate().filter(|(_, script)| allows(script));
        let cues: Vec<_> = allowed.filter_map(|(at, script)| Some((at, cues(script)?))).collect();
        let mut names = scripts[cues.first()?.0].codec.names();
        names.truncate(MOST_NAMES);
        (!names.is_empty()).then(|| Improviser {
            cues,
            names,
            stock: Stock::of(scripts),
            scenes: Vec::new(),
            destructive,
        })
    }

    /// A new case: its conversation and edits.
    pub(super) fn begin(&mut self, scripts: &[Script], dice: &mut Dice) -> Option<(usize, Vec<Edit>)> {
        let (conversation, cues) = dice.pick(&self.cues)?;
        let (conversation, cue) = (*conversation, *if dice.one_in(2) { cues.first() } else { dice.pick(cues) }?);
        let mut edits = vec![Edit::at(cue, Change::Close)];
        for _ in 0..*dice.pick(&[1, 2, 2, 3, 3, 4, 5, 6])? {
            let at = edits.len() - 1;
            self.add(&scripts[conversation], &mut edits, at, dice);
        }
        (edits.len() > 1).then_some((conversation, edits))
    }

    /// The edits of a case that inserts messages, with one of those replaced, dropped or repeated, or with more.
    pub(super) fn go_on(&mut self, script: &Script, case: &Case, dice: &mut Dice) -> Option<Vec<Edit>> {
        let is_insert = |at: &usize| matches!(case.edits[*at].change, Change::Insert(_));
        let places: Vec<usize> = (0..case.edits.len()).filter(is_insert).collect();
        let (at, mut edits) = (*dice.pick(&places)?, case.edits.clone());
        match dice.below(8) {
            0 if places.len() > 1 => _ = edits.remove(at),
            _ if places.len() >= MOST_MESSAGES => return None,
            1 => edits.insert(
                at.max(*dice.pick(&places).filter(|to| edits[**to].step == edits[at].step)?),
                edits[at].clone(),
            ),
            2 | 3 => {
                self.add(script, &mut edits, at, dice)?;
                edits.remove(at + 1);
            }
            4 => self.add(script, &mut edits, at, dice)?,
            _ => {
                // The new message goes before a stand-in, which gives it its step.
                let end = places.last()? + 1;
                edits.insert(end, Edit::at(edits[end - 1].step, Change::Close));
                self.add(script, &mut edits, end, dice)?;
                edits.remove(end + 1);
            }
        }
        Some(edits)
    }

    /// Puts a message before the edit at `at`, on its step.
    fn add(&mut self, script: &Script, edits: &mut Vec<Edit>, at: usize, dice: &mut Dice) -> Option<()> {
        let step = edits[at].step;
        let (variables, is_opening) = standing(script, &edits[..at], step);
        let scene = self.scene(&variables, is_opening);
        let insert = (0..4).find_map(|_| {
            let parts = &self.scenes[scene].parts;
            // Squared, so that what is always refused is soon left out.
            let weight = |part: &Part| part.promise().powi(2);
            let mut left = parts.iter().map(weight).sum::<f64>() * (dice.roll() as f64 / u64::MAX as f64);
            let name = parts.iter().position(|part| {
                left -= weight(part);
                left <= 0.0
            })?;
            match dice.pick(&parts[name].taken) {
                Some(taken) if !dice.one_in(3) => Some(taken.clone()),
                _ => self.make(script, scene, name, dice),
            }
        })?;
        edits.insert(at, insert.after(step));
        Some(())
    }

    fn make(&mut self, script: &Script, scene: usize, name: usize, dice: &mut Dice) -> Option<Insert> {
        let Scene { variables, is_opening, parts } = &mut self.scenes[scene];
        // The message that sets a variable is made to agree with it, so another value gives one that sets that.
        let mut supposed = variables.clone();
        if *is_opening && dice.one_in(2) {
            let numbers: Vec<_> = variables.iter().filter(|(_, value)| matches!(value, Value::Int(_))).collect();
            if let Some((variable, Value::Int(value))) = dice.pick(&numbers) {
                supposed.set(variable, Value::Int(value + dice.pick(&[1, 1, -1, 2])?));
            }
        }
        let (seed, fields) = (dice.roll(), *dice.pick(&[FIELDS / 8, FIELDS / 3, FIELDS])?);
        let wish = Wish { name: Some(&self.names[name]), seed, fields, destructive: self.destructive };
        let made = script.codec.generate(&supposed, script.conversation.target.other(), &wish).ok();
        let insert = made.and_then(|made| self.stock.fill(script, &made, variables, self.destructive, dice));
        // A failure costs as much as many messages do.
        parts[name].tried = parts[name].tried.saturating_add(if insert.is_none() { 4 } else { 0 });
        insert
    }

    fn scene(&mut self, variables: &Variables, is_opening: bool) -> usize {
        let known = self.scenes.iter().position(|it| it.is_opening == is_opening && it.variables == *variables);
        known.unwrap_or_else(|| {
            let scene =
                Scene { variables: variables.clone(), is_opening, parts: vec![Part::default(); self.names.len()] };
            // The first scenes are the commonest, so a variable with many values takes turns in the last place.
            self.scenes.truncate(MOST_SCENES - 1);
            self.scenes.push(scene);
            self.scenes.len() - 1
        })
    }

    /// Notes which of a case's messages the target took: on a stream it stayed, and to a datagram it replied.
    pub(super) fn observe(&mut self, script: &Script, outcome: &Outcome, dice: &mut Dice) -> Option<()> {
        let (entries, target) = (&outcome.transcript.as_ref()?.entries, script.conversation.target);
        let is_sent =
            |at: &usize| entries[*at].by != target && matches!(entries[*at].what, Happened::Said { step: None, .. });
        let sent = (0..entries.len()).filter(is_sent);
        for (at, Inserted { insert, variables, is_opening, .. }) in sent.zip(inserted(script, &outcome.case.edits)) {
            let mut replies = entries[at + 1..].iter().take_while(|entry| entry.by == target);
            let is_datagram = |step: &Step| matches!(step.action, Action::Open { framing: Framing::Datagram, .. });
            let is_taken = match script.conversation.steps.first().is_some_and(is_datagram) {
                true => replies.next().is_some(),
                false => !replies.any(|entry| matches!(entry.what, Happened::Closed | Happened::Reset)),
            };
            let (scene, name) =
                (self.scene(&variables, is_opening), self.names.iter().position(|it| *it == insert.name));
            let part = &mut self.scenes[scene].parts[name?];
            (part.tried, part.accepted) = (part.tried.saturating_add(1), part.accepted.saturating_add(is_taken.into()));
            if is_taken && !part.taken.contains(insert) {
                if part.taken.len() == MOST_TAKEN {
                    part.taken.swap_remove(dice.below(MOST_TAKEN));
                }
                part.taken.push(insert.clone());
            }
        }
        Some(())
    }
}
