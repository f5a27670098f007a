//! What the checker gives back.

use super::space::Space;
use super::temporal::Search;
use midfuzz_core::{Name, Side};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Checked {
    /// One for each question.
    pub answers: Vec<Answer>,
    pub configurations: usize,
    pub steps: usize,
    /// Nothing that can be reached was left unexplored.
    pub is_complete: bool,
    /// The guards that could not be evaluated.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// `deadlock`, `livelock`, `unreachable`, `reach`, `property` or `refines`.
    pub kind: &'static str,
    /// Of the state, the property or the other chart.
    pub name: Option<Name>,
    pub verdict: Verdict,
    pub summary: String,
    /// Those that were not reached.
    pub states: Vec<Name>,
    /// The counterexample, or the way to a state.
    pub trace: Option<Trace>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Holds,
    Undecided,
    Fails,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trace {
    /// The first is the start.
    pub steps: Vec<Move>,
    pub ending: Ending,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// What follows does not matter.
    Open,
    /// Nothing can follow.
    Stop,
    /// The last step never settles.
    Runaway,
    /// These steps follow, over and over.
    Cycle(Vec<Move>),
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Move {
    /// `*` is any that the chart does not name.
    pub message: Option<Name>,
    pub by: Option<Side>,
    /// The time that passed, where there was no message.
    pub after: Option<String>,
    /// What was assumed of the message's fields, and of guards that cannot be evaluated.
    pub assumed: Vec<String>,
    /// The active atomic states afterwards, and the variables.
    pub states: Vec<Name>,
    pub variables: Vec<(Name, String)>,
}

impl Checked {
    pub fn verdict(&self) -> Verdict {
        self.answers.iter().map(|answer| answer.verdict).max().unwrap_or(Verdict::Holds)
    }

    pub(super) fn count(&mut self, space: &Space) {
        self.configurations += space.graph.len() as usize - 1 - usize::from(space.runaway().is_some());
        self.steps += space.graph.edge_count() - space.graph.edges(0).len();
        self.is_complete &= space.cut.is_none();
    }
}

impl Answer {
    pub(super) fn new(kind: &'static str, name: Option<Name>) -> Answer {
        Answer { kind, name, verdict: Verdict::Undecided, summary: String::new(), states: Vec::new(), trace: None }
    }

    /// For a search for a counterexample. `cut` is why the exploration stopped, if it did.
    pub(super) fn refuted(self, search: Search<Trace>, holds: &str, fails: &str, cut: Option<&str>) -> Answer {
        self.settled(search, [(Verdict::Fails, fails), (Verdict::Holds, holds)], cut)
    }

    /// For a search for an example.
    pub(super) fn shown(self, search: Search<Trace>, holds: &str, fails: &str, cut: Option<&str>) -> Answer {
        self.settled(search, [(Verdict::Holds, holds), (Verdict::Fails, fails)], cut)
    }

    fn settled(self, search: Search<Trace>, [found, none]: [(Verdict, &str); 2], cut: Option<&str>) -> Answer {
        let ((verdict, summary), trace) = match search {
            Search::Found(trace) => (found, Some(trace)),
            Search::None => (none, None),
            Search::Cut => ((Verdict::Undecided, cut.unwrap_or("the search for a run went past the limit")), None),
        };
        Answer { verdict, summary: summary.into(), trace, ..self }
    }

    pub(super) fn unreachable(states: Vec<Name>, cut: Option<&str>) -> Answer {
        let (verdict, summary) = match cut {
            _ if states.is_empty() => (Verdict::Holds, "every state can be reached".into()),
            Some(cut) => (Verdict::Undecided, format!("{cut}; not yet reached: {}", states.join(", "))),
            None => (Verdict::Fails, format!("no sequence leads to {}", states.join(", "))),
        };
        Answer { verdict, summary, states, ..Answer::new("unreachable", None) }
    }
}

impl Trace {
    /// Empty if it ends in another way.
    pub fn repeated(&self) -> &[Move] {
        if let Ending::Cycle(cycle) = &self.ending { cycle } else { &[] }
    }

    /// The words of a sequence case that plays the trace, with any cycle once. A `*` is for the user to fill in.
    pub fn sequence(&self) -> Vec<String> {
        let word = |step: &Move| match (&step.message, step.by) {
            (Some(name), Some(Side::Server)) => (&**name != "*").then(|| format!("server:{name}")),
            (Some(name), _) => Some(name.to_string()),
            (None, _) => step.after.as_ref().map(|delay| format!("wait:{delay}")),
        };
        self.steps.iter().chain(self.repeated()).filter_map(word).collect()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Verdict::Holds => "holds",
            Verdict::Undecided => "undecided",
            Verdict::Fails => "fails",
        })
    }
}
