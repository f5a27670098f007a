//! The cases that change the order of messages, and not their bytes.

mod alphabet;
mod points;
mod words;

pub use alphabet::Alphabet;

use crate::plan::{Aim, Options};
use midfuzz_core::Name;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::dice::{Dice, mix};
use midfuzz_core::insert::Insert;
use midfuzz_core::script::Script;
use points::Point;
use std::collections::HashSet;

/// The names of the algorithms, each with the weakness that it chiefly looks for.
pub(crate) const ALGORITHMS: [(&str, u32); 8] = [
    ("drop", 841),
    ("resend", 837),
    ("reorder", 696),
    ("inject", 841),
    ("hang-up", 404),
    ("delay", 613),
    ("graft", 841),
    ("shuffle", 841),
];
/// What each of them tries.
pub(crate) const SUMMARIES: [&str; 8] = [
    "A message left out",
    "A message sent again, once and many times",
    "A message sent earlier or later than its turn",
    "Each kind of message in each state",
    "The connection closed or reset in each state",
    "A wait before a message, also past the statechart's timeouts",
    "One conversation continued with the messages of another",
    "Short runs of messages in any order",
];
/// The algorithm of the sequences that a campaign spells out.
const SPELLED: &str = "sequence";

const MOST_POINTS: usize = 256;
const RESENT: [usize; 4] = [1, 2, 17, 130];
/// How many places a message is moved at most, and how many are grafted.
const REACH: usize = 8;
const DELAY: u64 = 25;
const MOST_GRAFTS: usize = 1_000;
/// The most words of each length; and the same with a chart that the target can break, for which they count most.
const MOST_WORDS: [u64; 2] = [1_500, 20_000];
const LONGEST_RANDOM: usize = 12;

/// A case in a few numbers: at a point, these letters and then these edits.
struct Recipe {
    algorithm: &'static str,
    point: usize,
    word: Vec<usize>,
    edits: Vec<Edit>,
}

pub struct Sequences {
    alphabet: Alphabet,
    points: Vec<Point>,
    spelled: Vec<(usize, Vec<Edit>)>,
    /// The shuffles are many, so they take their turns apart from the others.
    lanes: [Vec<Recipe>; 2],
    aims: Vec<Aim>,
    /// For each of the aims, whether it has a case here.
    pub(crate) fitted: Vec<bool>,
    seed: u64,
}

impl Sequences {
    /// An error is that of one of the named sequences, with its index.
    pub fn new(scripts: &[Script], options: &Options) -> Result<Sequences, (usize, String)> {
        let mut alphabet = Alphabet::new(scripts, options.seed, options.destructive);
        let mut points: Vec<Point> = Vec::new();
        if !options.is_spelled_out() {
            let mut seen = HashSet::new();
            let all = (0..scripts.len()).flat_map(|at| points::recorded(&alphabet, at));
            let name = |point: &Point, step: Option<usize>| alphabet.letter_at(point.conversation, step?);
            let is_new =
                |it: &Point| seen.insert((it.endpoint, it.states.clone(), name(it, it.last), name(it, it.next)));
            points.extend(all.filter(is_new).take(MOST_POINTS));
        }
        if let Some(chart) = scripts.first().and_then(|script| script.chart.as_deref()) {
            let more = points::charted(&alphabet, chart, &mut points);
            points.extend(more);
        }
        let spell = |(nth, text): (usize, &String)| alphabet.spell(text).map_err(|why| (nth, why));
        let spelled = options.sequences.iter().enumerate().map(spell).collect::<Result<_, _>>()?;
        let (aims, fitted, seed) = (options.aims.clone(), vec![false; options.aims.len()], options.seed);
        let mut all = Sequences { alphabet, points, spelled, lanes: Default::default(), aims, fitted, seed };
        let mut groups = Vec::from(ALGORITHMS.map(|_| Vec::new()));
        for point in 0..all.points.len() {
            for (message, recipe) in all.recipes(point) {
                let group = ALGORITHMS.iter().position(|(name, _)| *name == recipe.algorithm).unwrap_or_default();
                let is_full = recipe.algorithm == "graft" && groups[group].len() >= MOST_GRAFTS;
                if !is_full && all.is_aimed(recipe.algorithm, point, message.as_deref()) {
                    groups[group].push(recipe);
                }
            }
        }
        all.lanes = [in_turns(groups), all.shuffles()];
        Ok(all)
    }

    fn is_aimed(&mut self, algorithm: &str, point: usize, message: Option<&str>) -> bool {
        let mut any = self.aims.is_empty();
        for (aim, fitted) in self.aims.iter().zip(&mut self.fitted) {
            let fits = aim.fits_sequence(algorithm, &self.points[point].states, message);
            (*fitted, any) = (*fitted || fits, any || fits);
        }
        any
    }

    /// The cases at one point but for shuffles, each with the name of the message that it is about.
    fn recipes(&self, at: usize) -> Vec<(Option<Name>, Recipe)> {
        let (point, alphabet, mut all) = (&self.points[at], &self.alphabet, Vec::new());
        let script = &alphabet.scripts[point.conversation];
        let conversation = &script.conversation;
        let name = |step: usize| conversation.said(step).map(|said| said.message.name.clone());
        let copy = |step: usize| Insert::step(name(step).unwrap_or_default(), step);
        let (here, dropped) = (|change| Edit::at(point.step, change), |step| Edit::at(step, Change::Drop));
        let mut add = |algorithm, about: Option<Name>, word: Vec<usize>, edits: Vec<Edit>| {
            all.push((about, Recipe { algorithm, point: at, word, edits }));
        };
        let is_recorded = point.path.is_empty();
        let last = point.last.filter(|_| is_recorded);
        for letter in alphabet.at(point.endpoint) {
            if last.and_then(|last| alphabet.letter_at(point.conversation, last)) != Some(letter) {
                add("inject", Some(alphabet.letters[letter].message.name.clone()), vec![letter], vec![]);
            }
        }
        if point.is_stream {
            add("hang-up", None, vec![], vec![here(Change::Reset)]);
        }
        if point.next.is_some() || !is_recorded {
            add("hang-up", None, vec![], vec![here(Change::Close)]);
        }
        if let Some(last) = last {
            for times in RESENT {
                add("resend", name(last), vec![], vec![Insert { times, ..copy(last) }.after(point.step)]);
            }
        }
        let channel = conversation.steps[point.step].channel;
        let sent =
            conversation.sent().map(|(step, _)| step).filter(|step| conversation.steps[*step].channel == channel);
        let (before, after): (Vec<usize>, Vec<usize>) =
            sent.filter(|_| is_recorded).partition(|step| *step <= point.step);
        for &moved in after.iter().skip(1).take(REACH).chain(before.iter().rev().skip(2).take(REACH)) {
            add("reorder", name(moved), vec![], vec![copy(moved).after(point.step), dropped(moved)]);
        }
        let Some(next) = point.next else { return all };
        if after.len() > 1 || conversation.sent().any(|(step, _)| step > next) {
            add("drop", name(next), vec![], vec![dropped(next)]);
        }
        for millis in std::iter::once(DELAY).chain(script.chart.as_deref().map(points::waits).unwrap_or_default()) {
            add("delay", name(next), vec![], vec![here(Change::Delay(millis))]);
        }
        let others =
            self.points.iter().filter(|it| it.conversation != point.conversation && it.endpoint == point.endpoint);
        for other in others.filter(|_| point.last.is_some()) {
            let theirs = &alphabet.scripts[other.conversation];
            let steps = &theirs.conversation.steps;
            let on_channel =
                theirs.conversation.sent().filter(|(step, _)| steps[*step].channel == steps[other.step].channel);
            let rest = on_channel.filter(|(step, _)| other.next.is_some_and(|next| *step >= next)).take(REACH);
            let word: Vec<usize> = rest.filter_map(|(step, _)| alphabet.letter_at(other.conversation, step)).collect();
            if word.len() > 1 {
                add("graft", Some(alphabet.letters[word[0]].message.name.clone()), word, vec![here(Change::Close)]);
            }
        }
        all
    }

    /// From one point of each state, every word of two letters and then of three, or an even sample of them.
    fn shuffles(&mut self) -> Vec<Recipe> {
        let mut seen = HashSet::new();
        let is_start = |at: &usize| {
            let point = &self.points[*at];
            // Whoever has said the last word of a recording may have been hung up on.
            let may_be_over = point.next.is_none() && point.path.is_empty() && !self.is_judged();
            !point.is_dead && !may_be_over && seen.insert((point.endpoint, &point.states))
        };
        let starts: Vec<usize> = (0..self.points.len()).filter(is_start).collect();
        let share = MOST_WORDS[usize::from(self.is_judged())] / starts.len().max(1) as u64;
        let mut all = Vec::new();
        for length in [2, 3] {
            let mut groups = Vec::new();
            for &point in &starts {
                let (letters, mut recipes) = (self.alphabet.at(self.points[point].endpoint), Vec::new());
                let base = letters.len() as u64;
                let (count, first) = (base.pow(length), mix(self.seed, point as u64) >> 32);
                for nth in 0..count.min(share) {
                    // A prime stride meets every word once, and soon has each letter in each place.
                    let number = (first + nth * 1_000_003) % count;
                    let word: Vec<usize> =
                        (0..length).map(|at| letters[(number / base.pow(at) % base) as usize]).collect();
                    let about = word.last().map(|last| self.alphabet.letters[*last].message.name.clone());
                    if self.is_aimed("shuffle", point, about.as_deref()) {
                        let edits = vec![Edit::at(self.points[point].step, Change::Close)];
                        recipes.push(Recipe { algorithm: "shuffle", point, word, edits });
                    }
                }
                groups.push(recipes);
            }
            all.extend(in_turns(groups));
        }
        all
    }

    fn is_judged(&self) -> bool {
        self.alphabet.scripts.iter().take(1).flat_map(|script| &script.chart).any(|chart| chart.judges())
    }

    /// How many cases each lane has.
    pub(crate) fn lengths(&self) -> [u64; 3] {
        [self.spelled.len(), self.lanes[0].len(), self.lanes[1].len()].map(|length| length as u64)
    }

    pub(crate) fn case(&self, lane: usize, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        match lane.checked_sub(1) {
            None => self.spelled.get(index as usize).map(|(at, edits)| (*at, SPELLED.into(), edits.clone())),
            Some(lane) => Some(self.cook(self.lanes.get(lane)?.get(index as usize)?)),
        }
    }

    /// A longer word from some state, which ends as a planned one does, and so keeps within the aims.
    pub(crate) fn random(&self, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let mut dice = Dice(mix(self.seed, index));
        let Recipe { algorithm, point, word: end, edits } = dice.pick(&self.lanes[1])?;
        let letters = self.alphabet.at(self.points[*point].endpoint);
        let mut word: Vec<usize> =
            (0..2 + dice.small(LONGEST_RANDOM - 4)).filter_map(|_| dice.pick(&letters).copied()).collect();
        word.extend(end);
        Some(self.cook(&Recipe { algorithm, point: *point, word, edits: edits.clone() }))
    }

    fn cook(&self, Recipe { algorithm, point, word, edits: more }: &Recipe) -> (usize, Name, Vec<Edit>) {
        let Point { conversation, step, path, .. } = &self.points[*point];
        let mut edits = path.clone();
        edits.extend(word.iter().map(|letter| self.alphabet.insert(*letter, *conversation).after(*step)));
        edits.extend_from_slice(more);
        // The rest of the recording does not belong where a path has led.
        if !path.is_empty() && more.is_empty() {
            edits.push(Edit::at(*step, Change::Close));
        }
        (*conversation, (*algorithm).into(), edits)
    }
}

/// The first of each group, then the second of each, and so on.
fn in_turns<T>(groups: Vec<Vec<T>>) -> Vec<T> {
    let mut ranked: Vec<(usize, T)> = groups.into_iter().flat_map(|group| group.into_iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}
