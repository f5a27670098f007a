//! The model checker. It explores the configurations of a chart breadth first, with the machine that tracks it in a
//! run, and answers questions on the graph that results. It can also write the chart in Promela, for spin.

mod answer;
mod automaton;
mod graph;
mod ltl;
mod progress;
mod promela;
mod property;
mod refine;
mod space;
mod temporal;
mod unknown;

pub use answer::{Answer, Checked, Ending, Move, Trace, Verdict};
pub use promela::Export;

use crate::{LoadError, Statechart};
use midfuzz_core::Name;
use midfuzz_core::text::{SourceError, suggest};
use property::Property;
use space::Space;
use temporal::Search;

/// Configurations.
pub const DEFAULT_LIMIT: u32 = 2_000_000;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Question<'a> {
    Deadlock,
    Livelock,
    Unreachable,
    /// The name of a state.
    Reach(&'a str),
    /// The name of one of the chart's properties, or else a formula.
    Property(&'a str),
    /// The specification.
    Refines(&'a Statechart),
}

impl<'a> Question<'a> {
    /// Deadlock, livelock, unreachable states, and the chart's own properties.
    pub fn usual(chart: &'a Statechart) -> Vec<Question<'a>> {
        let own = chart.model().properties.iter().map(|property| Question::Property(&property.name));
        [Question::Deadlock, Question::Livelock, Question::Unreachable].into_iter().chain(own).collect()
    }
}

/// A question with its names looked up.
enum Asked<'a> {
    Deadlock,
    Livelock,
    Unreachable,
    Reach(usize),
    Property(Property),
    Refines(&'a Statechart),
}

/// What is still open after `limit` configurations is undecided.
pub fn check(chart: &Statechart, questions: &[Question], limit: u32) -> Result<Checked, LoadError> {
    let asked = look_up(chart, questions)?;
    let mut checked = Checked { is_complete: true, notes: doubts(chart).collect(), ..Checked::default() };
    let mut own = None;
    for question in &asked {
        let answer = if let Asked::Refines(spec) = question {
            let [events, spec_events] = refine::alphabets([&chart.machine, &spec.machine]);
            let spaces =
                [(chart, events), (spec, spec_events)].map(|(it, events)| Space::explore(&it.machine, events, limit));
            spaces.iter().for_each(|space| checked.count(space));
            checked.notes.extend(doubts(spec));
            let answer = Answer::new("refines", Some(spec.source.file.as_str().into()));
            let (found, cut) =
                (refine::excess(&spaces[0], &spaces[1], limit), spaces.iter().find_map(|it| it.cut.as_deref()));
            answer.refuted(found, "it takes all that the chart takes", "it cannot take the last of these messages", cut)
        } else {
            let events = || property::events(&chart.machine, &asked);
            answer(own.get_or_insert_with(|| Space::explore(&chart.machine, events(), limit)), question, limit)
        };
        checked.answers.push(answer);
    }
    own.iter().for_each(|space| checked.count(space));
    Ok(checked)
}

/// The chart's own rules in Promela, with a claim for each question that LTL can put.
pub fn promela(chart: &Statechart, questions: &[Question]) -> Result<Export, LoadError> {
    let export = promela::export(&chart.machine, &look_up(chart, questions)?);
    export.map_err(|why| LoadError::Other(format!("the chart cannot be written in Promela: {why}")))
}

fn doubts(chart: &Statechart) -> impl Iterator<Item = String> {
    let guards = chart.machine.doubts.iter().filter(|doubt| doubt.is_guard);
    guards.map(|doubt| format!("the guard `{}` may go either way: {}", doubt.text, doubt.why))
}

fn answer(space: &Space, question: &Asked, limit: u32) -> Answer {
    let (machine, cut) = (space.machine, space.cut.as_deref());
    let traced = |search: Search<temporal::Run>| search.map(|run| space.trace(&run));
    match question {
        Asked::Deadlock => {
            let found = traced(space.deadlock());
            Answer::new("deadlock", None).refuted(found, "there is none", "the chart can be stuck before its end", cut)
        }
        Asked::Livelock => {
            let fault = match space.runaway() {
                Some(_) => "transitions can follow each other for ever, with no message",
                None => "the chart can be caught in a cycle that it cannot leave",
            };
            Answer::new("livelock", None).refuted(traced(space.livelock()), "there is none", fault, cut)
        }
        Asked::Reach(state) => {
            let answer = Answer::new("reach", Some(machine.model.states[*state].name.clone()));
            answer.shown(traced(space.reach(*state)), "this is a shortest way", "no sequence leads there", cut)
        }
        Asked::Property(property) => {
            let answer = Answer::new("property", Some(property.name.clone()));
            let formula = if *property.name == property.text { "it" } else { &format!("`{}`", property.text) };
            let (holds, fails) = (format!("every run meets {formula}"), format!("this run breaks {formula}"));
            match property.refute(space, limit) {
                Ok(found) => answer.refuted(traced(found), &holds, &fails, cut),
                Err(why) => answer.refuted(Search::Cut, &holds, &fails, Some(&why)),
            }
        }
        _ => Answer::unreachable(machine.names(space.unreached().into_iter()), cut),
    }
}

fn look_up<'a>(chart: &Statechart, questions: &[Question<'a>]) -> Result<Vec<Asked<'a>>, LoadError> {
    let one = |question: &Question<'a>| {
        Ok(match *question {
            Question::Deadlock => Asked::Deadlock,
            Question::Livelock => Asked::Livelock,
            Question::Unreachable => Asked::Unreachable,
            Question::Reach(name) => {
                let names = || chart.model().states.iter().map(|state| &*state.name);
                let unknown =
                    || LoadError::Other(format!("the chart has no state `{name}` ({})", suggest(name, names())));
                Asked::Reach(position(names, name).ok_or_else(unknown)?)
            }
            Question::Property(text) => Asked::Property(read_property(chart, text)?),
            Question::Refines(spec) => Asked::Refines(spec),
        })
    };
    questions.iter().map(one).collect()
}

/// The same spelling comes before another letter case.
fn position<'a, I: Iterator<Item = &'a str>>(names: impl Fn() -> I, wanted: &str) -> Option<usize> {
    names()
        .position(|name| name == wanted)
        .or_else(|| names().position(|name| name.to_lowercase() == wanted.to_lowercase()))
}

fn read_property(chart: &Statechart, text: &str) -> Result<Property, SourceError> {
    let all = &chart.model().properties;
    let Some(own) = position(|| all.iter().map(|it| &*it.name), text).map(|at| &all[at]) else {
        let refusal = |ltl::Fault { span, message }| SourceError {
            file: "formula".into(),
            text: text.into(),
            span,
            message,
            help: None,
        };
        return Property::new(&chart.machine, Name::from(text), text).map_err(refusal);
    };
    Property::new(&chart.machine, own.name.clone(), &own.formula).map_err(|ltl::Fault { span, message }| {
        // Where YAML has folded or unescaped the formula, the place within it is lost.
        let start = chart.source.text.get(own.span.clone()).and_then(|written| written.find(&own.formula));
        let span =
            start.map(|start| own.span.start + start).map_or(own.span.clone(), |at| at + span.start..at + span.end);
        chart.source.error(span, message, "a formula reads like `G (asked -> F (member || guest))`")
    })
}
