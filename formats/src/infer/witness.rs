//! Putting one changed message to the target, and telling whether the target took it.

use super::answer::{Answer, Usual};
use super::sketch::Sketch;
use super::traffic::{Sample, Traffic};
use std::collections::HashMap;

/// Plays that give the usual answer, and how often it is checked again.
const CONTROLS: usize = 3;
const BETWEEN_CONTROLS: usize = 40;
/// A live client's message may have another size than the recorded one, and is then left alone.
const LIVE_TRIES: usize = 4;

/// The running target, as inference asks it.
pub trait Witness {
    /// Whether the conversation has a real program to run.
    fn has_client(&self, conversation: usize) -> bool;

    /// Plays a conversation as the raw format frames it, with all that passes going through `meddler`.
    /// `None` if no more may be asked.
    fn play(&mut self, question: Question, meddler: &mut dyn Meddler) -> Option<Fate>;
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Question {
    pub conversation: usize,
    /// Run the real client, and not its recording.
    pub live: bool,
    /// On a target that has been sent nothing.
    pub fresh: bool,
    /// Among the writes to the target, the first after which no reply is owed. With none, all is as recorded.
    pub changed: Option<usize>,
}

pub trait Meddler {
    fn heard(&mut self, channel: usize, bytes: &[u8]);

    /// What to write to the target in place of these bytes.
    fn sending(&mut self, bytes: &[u8]) -> Vec<u8>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// With whatever it showed beside its replies, such as an exit status.
    Served(Vec<u8>),
    /// It crashed or hung.
    Failed,
}

/// One play in progress.
struct Rewriter<'a> {
    traffic: &'a Traffic,
    question: Question,
    /// A sample, and what goes in its place.
    probe: Option<(usize, &'a Sketch)>,
    /// After so many writes, on this channel.
    heard: Vec<(usize, usize, Vec<u8>)>,
    writes: usize,
    /// The probe, as it went to the target.
    sent: Option<Vec<u8>>,
}

impl Rewriter<'_> {
    /// What a reply was in this play.
    fn reply(&self, like: &Sample) -> Option<Vec<u8>> {
        let turns = self.heard.iter().filter(|(_, channel, _)| *channel == like.channel);
        let mut replies = turns.flat_map(|(.., bytes)| self.traffic.voices[like.voice].cut(bytes));
        replies.nth(like.nth).map(|(_, content, _)| content)
    }

    fn rewrite(&mut self, at: usize, content: &[u8]) -> Option<Vec<u8>> {
        let sample = &self.traffic.samples[at];
        let probe = self.probe.filter(|(of, _)| *of == at).map(|(_, sketch)| sketch);
        let mut sketch = probe.unwrap_or(&sample.sketch).clone();
        if self.question.live {
            probe.filter(|_| content.len() == sample.sketch.bytes.len())?;
            for (span, origin) in sketch.varying.iter().filter(|(span, origin)| origin + span.len() <= content.len()) {
                sketch.bytes[span.clone()].copy_from_slice(&content[*origin..][..span.len()]);
            }
        }
        while let Some(token) = sketch.tokens.pop_if(|_| !self.question.live) {
            let value = self.reply(&self.traffic.samples[token.from]).and_then(|reply| token.binding.extract(&reply));
            value
                .into_iter()
                .filter(|value| !value.is_empty())
                .for_each(|value| sketch.replace(token.at.clone(), &value));
        }
        sketch.repair();
        let envelope = self.traffic.voices[sample.voice].frame.envelope().filter(|_| sample.is_wrapped);
        let bytes = envelope.map_or_else(|| sketch.bytes.clone(), |envelope| envelope.wrap(&sketch.bytes));
        if probe.is_some() {
            self.sent = Some(bytes.clone());
        }
        Some(bytes)
    }
}

impl Meddler for Rewriter<'_> {
    fn heard(&mut self, channel: usize, bytes: &[u8]) {
        let is_stream = |it: &Sample| !self.traffic.voices[it.voice].is_datagram;
        let of_channel = |it: &&Sample| (it.conversation, it.channel) == (self.question.conversation, channel);
        match self.heard.last_mut() {
            Some((writes, on, all))
                if (*writes, *on) == (self.writes, channel)
                    && self.traffic.samples.iter().find(of_channel).is_none_or(is_stream) =>
            {
                all.extend(bytes)
            }
            _ => self.heard.push((self.writes, channel, bytes.to_vec())),
        }
    }

    fn sending(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (traffic, write) = (self.traffic, self.writes);
        self.writes += 1;
        let is_here = |it: &Sample| {
            it.conversation == self.question.conversation && it.write.is_some_and(|(nth, _)| nth == write)
        };
        let Some(first) = traffic.samples.iter().position(is_here) else { return bytes.to_vec() };
        let messages = traffic.voices[traffic.samples[first].voice].cut(bytes).into_iter().enumerate();
        let rewritten = messages.map(|(place, (span, content, _))| {
            let is_known = traffic.samples.get(first + place).is_some_and(|it| it.write == Some((write, place)));
            is_known.then(|| self.rewrite(first + place, &content)).flatten().unwrap_or_else(|| bytes[span].to_vec())
        });
        rewritten.collect::<Vec<_>>().concat()
    }
}

/// How one conversation is played, and what it gets when nothing is changed.
struct Habit {
    question: Question,
    usual: Usual,
}

pub(super) struct Inquiry<'w> {
    witness: &'w mut dyn Witness,
    /// `None` for a conversation that cannot be played.
    habits: HashMap<usize, Option<Habit>>,
    answers: HashMap<(usize, Vec<u8>, usize, usize), Answer>,
    pub(super) asked: usize,
    pub(super) failures: Vec<Vec<u8>>,
    pub(super) is_spent: bool,
}

impl<'w> Inquiry<'w> {
    pub(super) fn new(witness: &'w mut dyn Witness) -> Inquiry<'w> {
        Inquiry {
            witness,
            habits: HashMap::new(),
            answers: HashMap::new(),
            asked: 0,
            failures: Vec::new(),
            is_spent: false,
        }
    }

    fn play(&mut self, traffic: &Traffic, question: Question, probe: Option<(usize, &Sketch)>) -> Option<Answer> {
        for _ in 0..if question.live { LIVE_TRIES } else { 1 } {
            let mut rewriter = Rewriter { traffic, question, probe, heard: Vec::new(), writes: 0, sent: None };
            let fate = if self.is_spent { None } else { self.witness.play(question, &mut rewriter) };
            self.is_spent = fate.is_none();
            let answer = Answer::new(rewriter.heard.into_iter().map(|(writes, _, bytes)| (writes, bytes)), fate?);
            self.asked += 1;
            self.failures.extend(rewriter.sent.clone().filter(|_| answer.failed));
            if rewriter.sent.is_some() || probe.is_none() {
                return Some(answer);
            }
        }
        None
    }

    fn controls(&mut self, traffic: &Traffic, question: Question) -> Option<Vec<Answer>> {
        (0..CONTROLS).map(|_| self.play(traffic, question, None).filter(|answer| !answer.failed)).collect()
    }

    /// Replays if that gets what the real client gets. A first play that differs from later ones needs a fresh target.
    fn habit(&mut self, traffic: &Traffic, conversation: usize) -> Option<Habit> {
        let live = self.witness.has_client(conversation);
        let mut question = Question { conversation, live, fresh: true, changed: (!live).then_some(0) };
        let first = self.play(traffic, question, None)?;
        let mut controls = self.controls(traffic, Question { fresh: false, ..question })?;
        question.fresh = !Usual::new(&controls).resembles(&first);
        controls = if question.fresh { self.controls(traffic, question)? } else { controls };
        controls.push(first);
        let replay = Question { live: false, changed: Some(0), ..question };
        for _ in 0..if live { 2 } else { 0 } {
            let replayed = self.controls(traffic, replay)?;
            controls.push(self.play(traffic, question, None)?);
            if replayed.iter().any(|answer| Usual::is_among(&controls, answer)) {
                controls.retain(|answer| answer.has_turns_of(&replayed[0]));
                controls.splice(..0, replayed);
                question = replay;
                break;
            }
        }
        Some(Habit { question, usual: Usual::new(&controls) })
    }

    /// Forgets what was learned with repairs that have since changed.
    pub(super) fn forget(&mut self) {
        self.habits.retain(|_, habit| habit.as_ref().is_some_and(|habit| !habit.question.live));
        self.answers.clear();
    }

    pub(super) fn usual(&self, conversation: usize) -> Option<&Usual> {
        Some(&self.habits.get(&conversation)?.as_ref()?.usual)
    }

    /// The answer when `probe`, repaired, goes in the place of a sample.
    pub(super) fn ask(&mut self, traffic: &Traffic, at: usize, probe: &Sketch) -> Option<Answer> {
        let Sample { conversation, write, .. } = traffic.samples[at];
        if !self.habits.contains_key(&conversation) {
            let habit = self.habit(traffic, conversation);
            self.habits.insert(conversation, habit);
        }
        let mut repaired = probe.clone();
        repaired.repair();
        let key = (at, repaired.bytes, probe.sums.len(), probe.tokens.len());
        if let Some(answer) = self.answers.get(&key) {
            return Some(answer.clone());
        }
        let mut question = self.habits[&conversation].as_ref()?.question;
        // A target may remember what it was sent, or shut out a peer that sends too much nonsense.
        if self.asked.is_multiple_of(BETWEEN_CONTROLS) && !question.fresh {
            let control = self.play(traffic, question, None)?;
            let habit = self.habits.get_mut(&conversation)?.as_mut()?;
            habit.question.fresh = !habit.usual.resembles(&control);
            question = habit.question;
        }
        let answer = self.play(traffic, Question { changed: Some(write?.0), ..question }, Some((at, probe)))?;
        self.answers.insert(key, answer.clone());
        Some(answer)
    }
}
