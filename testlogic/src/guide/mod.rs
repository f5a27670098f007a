//! Guided cases: keeps each case that reaches something new, and builds on it.
//!
//! A kept case is first run again with its comparisons noted, which gives guesses at the values that the target wants.
//! Those take turns with random work: more edits on a kept case, and splices of two. Each worker has a [`Guide`], and
//! they tell each other what they have learned in [`Gain`]s.

mod corpus;
mod draft;
mod improvise;
mod inserts;
mod locate;
mod reach;
pub(crate) mod replies;
mod solve;
mod stock;
mod sweep;
mod vary;

pub use reach::{Gain, Reach};

use crate::plan::{Plan, Scope};
use crate::seed::{Dice, digest};
use corpus::Corpus;
use draft::{Draft, MOST_GROWTH, are_modest, fits};
use improvise::Improviser;
use locate::Index;
use midfuzz_core::case::{Case, CaseId, Edit, Series};
use midfuzz_core::conversation::Action;
use midfuzz_core::coverage::{Comparison, Hit};
use midfuzz_core::outcome::{Answer, Happened, Outcome, Verdict};
use midfuzz_core::script::Script;
use reach::{Mark, UNSTEADY, mark};
use replies::Replies;
use solve::{Guess, Occasion, Solver};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use vary::Dictionary;

/// How many cases are made from a kept one while it is open.
const TURN: u32 = 16;
/// How many of a case's messages are opened for a turn, and to place operands in.
const STEPS_IN_TURN: usize = 4;
const STEPS_SEARCHED: usize = 64;
/// One random case in so many has its comparisons noted.
const SAMPLED: usize = 32;
/// A valid conversation is worth as much as a case with this many new cells.
const VALID_WORTH: usize = 16;
/// One guided case in so many is a new improvisation.
const IMPROVISED: usize = 8;
const MOST_WAITING: usize = 1024;
const TRIES: usize = 64;
/// The most anomalous cases that wait for their turns, and how many turns a striking one gets.
const MOST_LEADS: usize = 256;
const STRIKING_TURNS: u32 = 8;

/// A case, and the marks that it was kept for.
type Kept = (Arc<Case>, Vec<Mark>);

pub struct Guide {
    scripts: Vec<Script>,
    scope: Scope,
    /// For each conversation, the steps that may be edited.
    steps: Vec<Vec<usize>>,
    dice: Dice,
    reach: Reach,
    corpus: Corpus,
    dictionary: Dictionary,
    replies: Replies,
    solver: Solver,
    improviser: Option<Improviser>,
    instrumented: bool,
    /// The target has told what it compares.
    compares: bool,
    /// Kept cases whose comparisons are still to be noted. The next is last.
    unstudied: VecDeque<Kept>,
    /// Guesses still to be run, by the case that they add to. The next is last.
    guesses: VecDeque<(Arc<Case>, VecDeque<Guess>)>,
    /// The cases given out whose comparisons are wanted, each with the kept case that it repeats.
    noting: VecDeque<(CaseId, Option<Kept>)>,
    turn: Option<(Draft, u32)>,
    /// Anomalous cases, each with the turns that it has left, and whether the turn at hand is of one.
    leads: VecDeque<(Arc<Case>, u32)>,
    is_led: bool,
    gains: Vec<Gain>,
    /// How many cases have been observed since one reached something new.
    barren: usize,
}

impl Guide {
    /// `instrumented` says that hits will be edges, and that comparisons may be had.
    pub fn new(plan: &Plan, scripts: Vec<Script>, seed: u64, instrumented: bool) -> Result<Guide, String> {
        let scope = plan.scope(&scripts.iter().map(|script| &script.conversation).collect::<Vec<_>>())?;
        let steps = |script: &Script| {
            let open = script.conversation.sent().filter(|(_, said)| !plan.openings(&scope, said).is_empty());
            open.map(|(step, _)| step).collect()
        };
        let allows = |script: &Script| script.conversation.sent().any(|(_, said)| plan.may_generate(&scope, said));
        Ok(Guide {
            improviser: Improviser::new(&scripts, allows, plan.is_destructive()),
            steps: scripts.iter().map(steps).collect(),
            scripts,
            scope,
            dice: Dice(digest(&seed)),
            reach: Reach::default(),
            corpus: Corpus::default(),
            dictionary: Dictionary::default(),
            replies: Replies::default(),
            solver: Solver::default(),
            instrumented,
            compares: false,
            unstudied: VecDeque::new(),
            guesses: VecDeque::new(),
            noting: VecDeque::new(),
            turn: None,
            leads: VecDeque::new(),
            is_led: false,
            gains: Vec::new(),
            barren: 0,
        })
    }

    /// Starts from a valid conversation, given what several runs of it reached. A cell that differs between them is
    /// ignored from now on. With `study`, this guide is the one that works on its comparisons.
    pub fn begin(&mut self, conversation: usize, runs: &[Vec<Hit>], study: bool) {
        let mut cells = BTreeMap::<u32, (u8, usize)>::new();
        for (cell, range) in runs.iter().flatten().map(mark) {
            let (ranges, count) = cells.entry(cell).or_default();
            (*ranges, *count) = (*ranges | range, *count + 1);
        }
        let is_steady = |ranges: u8, count| ranges.is_power_of_two() && count == runs.len();
        let marks =
            cells.into_iter().map(|(cell, (ranges, n))| (cell, if is_steady(ranges, n) { ranges } else { UNSTEADY }));
        let gain = Gain { marks: marks.collect(), valid: true, ..Gain::default() };
        self.reach.add(&gain);
        if self.steps.get(conversation).is_some_and(|steps| !steps.is_empty()) {
            let case = Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: Vec::new() };
            let case = Arc::new(case);
            self.corpus.add(case.clone(), VALID_WORTH, 0);
            self.unstudied.extend((study && self.instrumented).then_some((case, Vec::new())));
        }
        self.gains.push(gain);
    }

    /// The cells of a conversation as it was recorded, for a target with no instrumentation.
    pub fn recorded_replies(&mut self, conversation: usize) -> Vec<Hit> {
        let Some(script) = self.scripts.get(conversation) else { return Vec::new() };
        let said = script.conversation.steps.iter().enumerate().filter_map(|(at, step)| {
            let Action::Say(said) = &step.action else { return None };
            let (name, bytes, states) = (said.message.name.clone(), said.bytes.clone(), said.states.clone());
            Some((step.by, Happened::Said { name, bytes, step: Some(at), edited: false, states }))
        });
        let (said, ending) = (said.collect::<Vec<_>>(), digest(&(Answer::Usual, 0)));
        self.replies.hits(script, said.iter().map(|(by, what)| (*by, what)), ending, &self.reach.all)
    }

    /// The same for a case, which must have its transcript. `status` is the exit status of a target that ended, or 0.
    pub fn replies(&mut self, outcome: &Outcome, status: i32) -> Vec<Hit> {
        let Some(script) = self.scripts.get(outcome.case.conversation) else { return Vec::new() };
        let entries = outcome.transcript.iter().flat_map(|transcript| &transcript.entries);
        let ending = digest(&(outcome.answer, status));
        self.replies.hits(script, entries.map(|entry| (entry.by, &entry.what)), ending, &self.reach.all)
    }

    /// Takes in what another guide, or an earlier run, has learned.
    pub fn adopt(&mut self, gain: &Gain, study: bool) {
        gain.words.iter().for_each(|word| _ = self.dictionary.add_word(word.prefix(256).to_bytes()));
        gain.numbers.iter().for_each(|number| _ = self.dictionary.add_number(*number));
        let cells = gain.marks.iter().filter(|(cell, _)| self.reach.kept.get(*cell) == 0).count();
        let is_new = self.reach.add(gain);
        let Some(case) = gain.case.as_ref().filter(|case| is_new && case.conversation < self.scripts.len()) else {
            return;
        };
        let case = Arc::new(case.clone());
        self.corpus.add(case.clone(), cells, gain.micros);
        if study && self.instrumented {
            if self.unstudied.len() >= MOST_WAITING {
                self.unstudied.pop_front();
            }
            let waiting = (case, gain.marks.clone());
            if cells > 0 { self.unstudied.push_back(waiting) } else { self.unstudied.push_front(waiting) }
        }
    }

    /// Builds on a passing case in which the target did something anomalous. Such cases get half of the turns.
    pub fn follow(&mut self, outcome: &Outcome, is_striking: bool) {
        if self.scripts.get(outcome.case.conversation).is_some_and(|script| is_small(script, outcome)) {
            let case = Arc::new(outcome.case.clone());
            if is_striking {
                self.leads.push_front((case, STRIKING_TURNS))
            } else {
                self.leads.push_back((case, 1))
            }
            self.leads.truncate(MOST_LEADS);
        }
    }

    /// What this guide has learned since the last call.
    pub fn take_gains(&mut self) -> Vec<Gain> {
        std::mem::take(&mut self.gains)
    }

    /// Whether `observe` wants the comparisons of this case.
    pub fn wants_comparisons(&self, id: CaseId) -> bool {
        self.noting.iter().any(|(wanted, _)| *wanted == id)
    }

    /// Learns from a case of any series. `hits` are in order.
    pub fn observe(&mut self, plan: &Plan, outcome: &Outcome, hits: &[Hit], comparisons: &[Comparison]) {
        // Cases run in the order that they were given out, so any before this one were passed over.
        let at = self.noting.iter().position(|(id, _)| *id == outcome.case.id);
        let noting = at.and_then(|at| self.noting.drain(..=at).next_back());
        let Some(script) = self.scripts.get(outcome.case.conversation) else { return };
        if !matches!(outcome.verdict, Verdict::Pass | Verdict::Fail(_)) {
            return;
        }
        if let Some(improviser) = self.improviser.as_mut().filter(|_| *outcome.case.algorithm == *improvise::ALGORITHM)
        {
            improviser.observe(script, outcome, &mut self.dice);
        }
        self.barren += 1;
        let passed = outcome.verdict == Verdict::Pass;
        let mut marks: Vec<Mark> = hits.iter().map(mark).filter(|mark| self.reach.kept.lacks(*mark)).collect();
        let is_repeat = matches!(noting, Some((_, Some(_))));
        if !marks.is_empty() {
            let keep = passed && !is_repeat && is_small(script, outcome);
            if is_repeat {
                marks.iter_mut().for_each(|(_, ranges)| *ranges = UNSTEADY);
            }
            marks.retain(|mark| keep || is_repeat || self.reach.all.lacks(*mark));
            let gain =
                Gain { case: keep.then(|| outcome.case.clone()), micros: outcome.micros, marks, ..Gain::default() };
            self.share(gain);
        }
        match noting {
            Some((_, Some((case, marks)))) => {
                self.confirm(&case, &marks, hits, outcome.micros);
                self.study(plan, case, comparisons, Occasion::Kept);
            }
            Some(_) if passed => self.study(plan, Arc::new(outcome.case.clone()), comparisons, Occasion::Passing),
            _ => {}
        }
    }

    fn share(&mut self, gain: Gain) {
        if !gain.marks.is_empty() {
            self.barren = 0;
            self.adopt(&gain, true);
            self.gains.push(gain);
        }
    }

    /// A case that does not reach again what it was kept for met a timer, or what others left behind.
    fn confirm(&mut self, case: &Arc<Case>, marks: &[Mark], hits: &[Hit], micros: u64) {
        let again = |wanted: &Mark| {
            hits.binary_search_by_key(&wanted.0, |hit| hit.0).is_ok_and(|at| mark(&hits[at]) == *wanted)
        };
        if let Some(entry) = self.corpus.entry(case) {
            entry.micros = micros.min(entry.micros);
            if !marks.is_empty() && !marks.iter().any(again) {
                entry.worth /= 8.0;
            }
        }
    }

    fn study(&mut self, plan: &Plan, case: Arc<Case>, comparisons: &[Comparison], occasion: Occasion) {
        self.compares |= !comparisons.is_empty();
        let draft = self.open(plan, case.clone(), STEPS_SEARCHED);
        let guesses = if self.compares {
            let mut index = Index::of(&draft, &self.scripts[case.conversation]);
            let gain = self.solver.learn(comparisons, &mut index, &mut self.dictionary);
            self.gains.extend((gain != Gain::default()).then_some(gain));
            self.solver.guess(case.conversation, comparisons, &mut index, occasion, &mut self.dice)
        } else {
            sweep::sweep(&draft)
        };
        if self.guesses.len() >= MOST_WAITING / 16 {
            self.guesses.pop_front();
        }
        self.guesses.extend((!guesses.is_empty()).then(|| (case, guesses.into())));
    }

    /// Opens up to `most` messages, half of them among those that the case edits.
    fn open(&mut self, plan: &Plan, case: Arc<Case>, most: usize) -> Draft {
        let mut steps = self.steps[case.conversation].clone();
        if steps.len() > most {
            let draw = |n: usize| {
                let edited = self.dice.pick(&case.edits).filter(|_| n.is_multiple_of(2)).map(|edit| edit.step);
                edited.or_else(|| self.dice.pick(&steps).copied())
            };
            steps = (0..most).filter_map(draw).collect();
            steps.sort_unstable();
            steps.dedup();
        }
        Draft::open(plan, &self.scope, &self.scripts[case.conversation], case, &steps)
    }

    /// How many cases may be made before any is observed, at little loss. Each step in a chain of comparisons waits for
    /// the last.
    pub fn lead(&self) -> usize {
        if self.instrumented { 1 + self.barren / 16 } else { usize::MAX }
    }

    /// The next guided case. Where nothing can be built, it is a random stack of the plan's.
    pub fn next(&mut self, plan: &Plan, id: CaseId) -> Option<Case> {
        self.noting.drain(..self.noting.len().saturating_sub(MOST_WAITING));
        let made = (0..TRIES).find_map(|_| {
            let is_waiting = !(self.guesses.is_empty() && self.unstudied.is_empty());
            let solving = is_waiting && self.dice.one_in(2);
            if solving { self.solve(id) } else { self.vary(plan, id) }
        });
        match made {
            Some((conversation, algorithm, edits)) => {
                Some(Case { id, conversation, algorithm: algorithm.into(), edits })
            }
            None => plan.case(Series::Random.id(self.dice.roll().max(1))).map(|case| Case { id, ..case }),
        }
    }

    /// Mostly the guesses of the latest case, so that a chain of comparisons is followed to its end.
    fn solve(&mut self, id: CaseId) -> Option<(usize, &'static str, Vec<Edit>)> {
        let has_room = self.guesses.len() < MOST_WAITING / 32;
        if (self.guesses.is_empty() || (has_room && self.dice.one_in(8)))
            && let Some((case, marks)) = self.unstudied.pop_back()
        {
            let made = (case.conversation, "comparison", case.edits.clone());
            self.noting.push_back((id, Some((case, marks))));
            return Some(made);
        }
        let count = self.guesses.len();
        let at = count.checked_sub(1)? - if self.dice.one_in(2) { 0 } else { self.dice.below(count) };
        let (case, guess) = (self.guesses[at].0.clone(), self.guesses[at].1.pop_front());
        if self.guesses[at].1.is_empty() {
            self.guesses.remove(at);
        }
        let Guess { edits, colours } = guess?;
        let edits = self.add(&case, edits, true)?;
        self.noting.extend(colours.then_some((id, None)));
        Some((case.conversation, "comparison", edits))
    }

    fn vary(&mut self, plan: &Plan, id: CaseId) -> Option<(usize, &'static str, Vec<Edit>)> {
        if let Some(improviser) = self.improviser.as_mut().filter(|_| self.dice.one_in(IMPROVISED)) {
            let (conversation, edits) = improviser.begin(&self.scripts, &mut self.dice)?;
            return Some((conversation, improvise::ALGORITHM, edits));
        }
        if self.turn.as_ref().is_none_or(|(draft, left)| *left == 0 || draft.sheets.is_empty()) {
            let lead = self.leads.pop_front_if(|_| self.dice.one_in(2));
            self.is_led = lead.is_some();
            self.leads.extend(lead.clone().filter(|(_, turns)| *turns > 1).map(|(case, turns)| (case, turns - 1)));
            let case = lead.map(|(case, _)| case).or_else(|| self.corpus.turn(&mut self.dice))?;
            self.turn = Some((self.open(plan, case, STEPS_IN_TURN), TURN));
        }
        let (draft, left) = self.turn.as_mut()?;
        *left -= 1;
        let (sheet, case) = (self.dice.pick(&draft.sheets)?, draft.case.clone());
        if let Some(improviser) = self.improviser.as_mut().filter(|_| self.dice.one_in(3))
            && let Some(edits) = improviser.go_on(&self.scripts[case.conversation], &case, &mut self.dice)
        {
            return Some((case.conversation, improvise::ALGORITHM, edits));
        }
        let (algorithm, more) = if self.dice.one_in(5) {
            let donor = self.corpus.any(&mut self.dice)?;
            ("splice", vary::splice(draft, sheet, donor, &self.scripts[donor.conversation], &mut self.dice)?)
        } else {
            ("guided", vary::more_edits(plan, sheet, &self.dictionary, &mut self.dice))
        };
        let edits = self.add(&case, more, algorithm != "splice")?;
        self.noting.extend((self.compares && self.dice.one_in(SAMPLED)).then_some((id, None)));
        Some((case.conversation, if self.is_led { "anomaly" } else { algorithm }, edits))
    }

    fn add(&self, case: &Case, more: Vec<Edit>, is_own: bool) -> Option<Vec<Edit>> {
        draft::add(&self.scripts[case.conversation], &case.edits, more, is_own)
    }
}

fn is_small(script: &Script, outcome: &Outcome) -> bool {
    let edits = &outcome.case.edits;
    let is_message = |edit: &&Edit| script.conversation.said(edit.step).is_some();
    let is_modest = |it: &inserts::Inserted| {
        it.insert.times <= 16 && are_modest(script, &it.message, 0, it.insert.edits.iter().collect())
    };
    corpus::weight(edits) <= MOST_GROWTH
        && inserts::inserted(script, edits).iter().all(is_modest)
        && edits.iter().filter(is_message).all(|edit| fits(script, edits, edit.step))
}
