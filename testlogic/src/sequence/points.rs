//! The points at which a sequence can leave its conversation: between any two recorded messages, and at the end of a
//! path to each state of the chart that no recording reaches.

use super::alphabet::{Alphabet, endpoint_of};
use midfuzz_core::Name;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::chart::{Chart, Tracker};
use midfuzz_core::codec::{Framing, Wish};
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::insert::parse_whole;
use midfuzz_core::tree::Message;
use midfuzz_core::{Side, edit};
use std::collections::{HashSet, VecDeque};

/// The most of a chart's configurations that are searched, and the most states that get a path.
const MOST_SEARCHED: usize = 400;
const MOST_PATHS: usize = 128;
const LONGEST_PATH: usize = 24;
const MOST_REPLIES: usize = 48;
/// A longer timeout of the chart is not waited for.
const LONGEST_WAIT: u64 = 10_000;

#[derive(Clone)]
pub(super) struct Point {
    pub(super) conversation: usize,
    /// The step that it follows.
    pub(super) step: usize,
    pub(super) endpoint: usize,
    pub(super) is_stream: bool,
    /// The steps of the last message that was sent on its channel, and of the next.
    pub(super) last: Option<usize>,
    pub(super) next: Option<usize>,
    /// What leads on from the recording to the point.
    pub(super) path: Vec<Edit>,
    /// As [`Said::states`](midfuzz_core::conversation::Said::states).
    pub(super) states: Vec<Name>,
    /// The chart allows no letter here.
    pub(super) is_dead: bool,
}

#[derive(Clone, Copy)]
enum Move<'a> {
    Say(&'a Message),
    /// Milliseconds.
    Wait(u64),
}

/// Those of one conversation, in order on each channel.
pub(super) fn recorded(alphabet: &Alphabet, at: usize) -> Vec<Point> {
    let (script, mut points) = (&alphabet.scripts[at], Vec::new());
    let (conversation, steps) = (&script.conversation, &script.conversation.steps);
    for open in steps {
        let (Action::Open { framing, .. }, Some(endpoint)) = (&open.action, endpoint_of(conversation, open.channel))
        else {
            continue;
        };
        let own: Vec<usize> = (0..steps.len()).filter(|&step| steps[step].channel == open.channel).collect();
        let (mut tracker, mut last) = (script.chart.as_deref().map(Chart::track), None);
        for (nth, &step) in
            own.iter().enumerate().take_while(|(_, step)| !matches!(steps[**step].action, Action::Close))
        {
            if let Some(said) = steps[step].said() {
                tracker.iter_mut().for_each(|tracker| _ = tracker.follow(&said.message));
                last = (steps[step].by != conversation.target).then_some(step).or(last);
            }
            let next = match own.get(nth + 1).map(|&next| (next, &steps[next])) {
                Some((_, next)) if next.by == conversation.target || matches!(next.action, Action::Upgrade(_)) => {
                    continue;
                }
                next => next.filter(|(_, next)| next.said().is_some()).map(|(next, _)| next),
            };
            let states = tracker.as_ref().map_or_else(|| vec![place(conversation, last)], |tracker| tracker.within());
            let is_stream = *framing == Framing::Stream;
            points.push(Point {
                conversation: at,
                step,
                endpoint,
                is_stream,
                last,
                next,
                path: vec![],
                states,
                is_dead: false,
            });
        }
    }
    points
}

fn place(conversation: &Conversation, last: Option<usize>) -> Name {
    last.and_then(|step| conversation.said(step))
        .map_or("start".into(), |said| format!("after {}", said.message.name).into())
}

/// The chart's timeouts that are worth waiting for, in milliseconds, with a margin.
pub(super) fn waits(chart: &dyn Chart) -> Vec<u64> {
    let millis =
        chart.timeouts().into_iter().map(|micros| micros.div_ceil(1000)).filter(|millis| *millis <= LONGEST_WAIT);
    millis.map(|millis| millis + millis / 10 + 20).take(4).collect()
}

struct Search<'a> {
    alphabet: &'a Alphabet,
    chart: &'a dyn Chart,
    /// What the target might say.
    replies: &'a [Message],
    found: Vec<Point>,
    states: HashSet<Vec<Name>>,
}

/// Marks the dead ones of `known`, and gives a point for each other state that letters and waits lead to from them.
pub(super) fn charted(alphabet: &Alphabet, chart: &dyn Chart, known: &mut [Point]) -> Vec<Point> {
    let (replies, states) = (replies(alphabet, chart), known.iter().map(|point| point.states.clone()).collect());
    let mut search = Search { alphabet, chart, replies: &replies, found: Vec::new(), states };
    for point in known.iter_mut() {
        point.is_dead = search.is_dead(point, &search.history(point));
    }
    // Paths on which each recorded message gets its recorded replies are the likelier to be taken by the target.
    search.spread(known, false);
    search.spread(known, true);
    search.found
}

/// One of each recorded kind, those that the chart names, and those that meet its guards.
fn replies(alphabet: &Alphabet, chart: &dyn Chart) -> Vec<Message> {
    let Some(script) = alphabet.scripts.first() else { return Vec::new() };
    let (codec, target, mut kinds) = (&*script.codec, script.conversation.target, HashSet::new());
    let recorded = alphabet.scripts.iter().flat_map(|script| script.conversation.replies());
    let mut all: Vec<Message> =
        recorded.map(|(_, said)| &said.message).filter(|it| kinds.insert(it.kind())).cloned().collect();
    let variables = all.last().map(|reply| reply.variables.clone()).unwrap_or_default();
    let missing = chart.messages(target).into_iter().filter(|name| !alphabet.is_reply(name));
    all.extend(
        missing
            .filter_map(|name| codec.generate(&variables, target, &Wish { name: Some(&name), ..Wish::default() }).ok()),
    );
    all.truncate(MOST_REPLIES);
    let mut names = HashSet::new();
    let variants = all.iter().filter(|reply| names.insert(&reply.name)).flat_map(|reply| {
        let vary = move |edits: Vec<Edit>| {
            let bytes = edit::apply(codec, reply, &Vec::from_iter(&edits)).ok()?.1.bytes;
            Some(parse_whole(codec, &mut reply.variables.clone(), target, &bytes))
        };
        chart.variants(reply).into_iter().filter_map(vary)
    });
    let variants: Vec<Message> = variants.take(MOST_REPLIES).collect();
    [all, variants].concat()
}

impl<'a> Search<'a> {
    fn history(&self, point: &Point) -> Vec<Move<'a>> {
        let steps = &self.alphabet.scripts[point.conversation].conversation.steps[..=point.step];
        let own = steps.iter().filter(|step| step.channel == steps[point.step].channel);
        own.filter_map(|step| step.said()).map(|said| Move::Say(&said.message)).collect()
    }

    /// The tracker after `history` and `more`, if the chart allows the first of `more`.
    fn track(&self, history: &[Move], more: &[Move]) -> Option<Box<dyn Tracker + 'a>> {
        let (mut tracker, mut micros) = (self.chart.track(), 0);
        tracker.clock(0);
        for (nth, step) in history.iter().chain(more).enumerate() {
            match step {
                Move::Say(message) if !tracker.follow(message) && nth == history.len() => return None,
                Move::Say(_) => {}
                Move::Wait(millis) => {
                    micros += millis * 1000;
                    tracker.clock(micros);
                }
            }
        }
        Some(tracker)
    }

    fn is_dead(&self, point: &Point, history: &[Move]) -> bool {
        let is_refused =
            |letter: usize| self.track(history, &[Move::Say(&self.alphabet.letters[letter].message)]).is_none();
        self.alphabet.at(point.endpoint).into_iter().all(is_refused)
    }

    /// Breadth first. With `any_reply`, a recorded message may get other replies than it did.
    fn spread(&mut self, known: &[Point], any_reply: bool) {
        let (alphabet, mut seen, mut paths) = (self.alphabet, HashSet::new(), HashSet::new());
        let mut queue: VecDeque<(Point, Vec<Move>)> =
            known.iter().map(|point| (point.clone(), self.history(point))).collect();
        queue.retain(|(_, history)| self.track(history, &[]).is_some_and(|tracker| seen.insert(tracker.key())));
        paths.extend(self.found.iter().map(|point| (point.conversation, point.path.clone())));
        while let Some((point, history)) = queue.pop_front().filter(|_| self.found.len() < MOST_PATHS) {
            let mut ways: Vec<(Option<usize>, Vec<Move>)> = Vec::new();
            for at in alphabet.at(point.endpoint) {
                let (letter, said) = (&alphabet.letters[at], Move::Say(&alphabet.letters[at].message));
                if self.track(&history, &[said]).is_none() {
                    continue;
                }
                if any_reply || letter.recorded.is_empty() {
                    ways.extend(self.replies.iter().map(|reply| (Some(at), vec![said, Move::Say(reply)])));
                }
                ways.push((Some(at), std::iter::once(said).chain(letter.replies.iter().map(Move::Say)).collect()));
            }
            ways.extend(waits(self.chart).into_iter().map(|millis| (None, vec![Move::Wait(millis)])));
            for (letter, moves) in ways.into_iter().filter(|_| point.path.len() < LONGEST_PATH) {
                let Some(tracker) = self.track(&history, &moves) else { continue };
                if seen.len() >= MOST_SEARCHED || !seen.insert(tracker.key()) {
                    continue;
                }
                let (mut next, history) =
                    (Point { states: tracker.within(), next: None, ..point.clone() }, [&history[..], &moves].concat());
                next.path.extend(letter.map(|letter| alphabet.insert(letter, point.conversation).after(point.step)));
                if let [Move::Wait(millis)] = moves[..] {
                    next.path.push(Edit::at(point.step, Change::Delay(millis)));
                }
                if !self.states.contains(&next.states) && paths.insert((next.conversation, next.path.clone())) {
                    next.is_dead = self.is_dead(&next, &history);
                    self.states.insert(next.states.clone());
                    self.found.push(next.clone());
                }
                queue.push_back((next, history));
            }
        }
    }
}

/// The side that sends the letters.
pub(super) fn peer(alphabet: &Alphabet) -> Side {
    alphabet.scripts.first().map_or(Side::Client, |script| script.conversation.target.other())
}
