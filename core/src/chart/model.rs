//! One state machine, as data. Expressions and scripts stay text here, so that one in any language can be kept.

use crate::{Bytes, Name, Side};
use std::ops::Range;

/// States refer to each other by their index in `states`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Model {
    pub name: Option<Name>,
    /// It only gathers the states that a file has outside any machine, and is not counted as one.
    pub loose: bool,
    /// In document order: each state is followed by all that it holds.
    pub states: Vec<State>,
    /// Where the machine starts. If empty, at the top's initial pseudostate, or else at its first state.
    pub initial: Vec<usize>,
    /// Of those that are enabled, the innermost state's come first, and of one state's the first is taken.
    pub transitions: Vec<Transition>,
    pub variables: Vec<Variable>,
    /// Scripts that run once, before any state is entered.
    pub entry: Vec<String>,
    pub aliases: Vec<Alias>,
    pub accepted: Vec<Acceptance>,
    pub properties: Vec<Property>,
    /// Letter case tells states apart, and events. It never tells messages apart.
    pub case_sensitive: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct State {
    /// Unique in the machine.
    pub name: Name,
    pub kind: StateKind,
    pub parent: Option<usize>,
    /// As [`Model::initial`], for what this state holds.
    pub initial: Vec<usize>,
    /// It only groups what it holds, as a UML region does, and is neither counted nor shown as active.
    pub region: bool,
    /// Another machine of the same file, whose states this one holds.
    pub machine: Option<Name>,
    /// For an entry or exit point of such a state, the point of that machine which it stands for.
    pub point: Option<Name>,
    /// As written. It holds for the states inside too, unless they have their own.
    pub mark: Option<Mark>,
    /// Scripts. An error in one ends that script alone.
    pub entry: Vec<String>,
    pub exit: Vec<String>,
    /// Events that no transition takes here, and that wait for a later state.
    pub defer: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateKind {
    /// Atomic, or with one of the states that it holds active at a time.
    #[default]
    Simple,
    /// All the states that it holds are active together.
    Parallel,
    /// It completes its parent. At the top it ends the machine.
    Final,
    /// Its transition tells where the parent is entered.
    Initial,
    /// Stands for the parent's last active child; its transition is the default.
    History,
    DeepHistory,
    /// A branch that is chosen after the effects that lead to it.
    Choice,
    /// A branch that is chosen beforehand: a transition to it is enabled only if some way on is.
    Junction,
    /// All its transitions are taken together.
    Fork,
    /// The transitions to it are taken together, once all their sources are active.
    Join,
    EntryPoint,
    ExitPoint,
    /// Ends the machine from any depth.
    Terminate,
}

/// What it means that the target is in a state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Mark {
    #[default]
    Normal,
    /// It has refused something, safely.
    Protected,
    Dangerous,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transition {
    /// `None` for any state, until the machine ends.
    pub source: Option<usize>,
    /// Any one will do. With none, the transition is taken as soon as its guard holds.
    pub triggers: Vec<Trigger>,
    pub guard: Option<Guard>,
    /// None to stay, or several in parallel regions.
    pub targets: Vec<usize>,
    /// The source is not left if it holds the targets.
    pub internal: bool,
    /// Scripts.
    pub effects: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Trigger {
    /// With no name, any message; with no side, from either. Letter case is ignored.
    Message { name: Option<Name>, by: Option<Side> },
    /// A message or a raised event of this name, or whose name goes on after a dot; or a message that an [`Alias`]
    /// gives the name. `*` is any.
    Event(Name),
    /// So many microseconds after the source was entered.
    After(u64),
    /// The source is complete: an atomic one as it is entered, another when each region is in a final state.
    Done,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Guard {
    /// Some field whose path ends in these names, each with its index if one is given, holds one of the values.
    Field {
        path: Vec<(Name, Option<u32>)>,
        values: Vec<Literal>,
    },
    Not(Box<Guard>),
    All(Vec<Guard>),
    /// A condition on variables, states and fields, or one in a language that cannot be evaluated.
    Expression(String),
    /// Holds, but is tried after the source's other transitions.
    Else,
}

/// A value as a chart spells it. The field that it meets decides how it is read.
#[derive(Clone, Debug, PartialEq)]
pub struct Literal {
    /// A string's content, or the name of an enum value or branch.
    pub bytes: Bytes,
    pub number: Option<i128>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: Name,
    /// An expression for its first value.
    pub value: String,
}

/// A kind of message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pattern {
    /// If empty, any.
    pub names: Vec<Name>,
    pub by: Option<Side>,
    /// On fields alone.
    pub guard: Option<Guard>,
}

/// The messages that a trigger stands for, where the names differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub event: Name,
    pub pattern: Pattern,
}

/// A reply which means that the target accepted a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Acceptance {
    /// If empty, any request that has no entry of its own.
    pub requests: Vec<Name>,
    pub reply: Pattern,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub name: Name,
    /// In linear temporal logic.
    pub formula: String,
    /// Where the chart's YAML has the formula, with any quotes.
    pub span: Range<usize>,
}

impl Model {
    pub fn new(states: Vec<State>, initial: usize, transitions: Vec<Transition>) -> Model {
        Model { states, initial: vec![initial], transitions, ..Model::default() }
    }

    /// The state, and then each that holds it.
    pub fn lineage(&self, state: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(state), |&state| self.states[state].parent)
    }

    /// The state's own mark, or that of the nearest state around it that has one.
    pub fn mark(&self, state: usize) -> Mark {
        self.lineage(state).find_map(|state| self.states[state].mark).unwrap_or_default()
    }
}

impl State {
    pub fn new(name: Name, kind: StateKind) -> State {
        State { name, kind, ..State::default() }
    }
}

impl StateKind {
    /// Whether it is a point on the way between states.
    pub fn is_pseudo(self) -> bool {
        !matches!(self, StateKind::Simple | StateKind::Parallel | StateKind::Final)
    }

    pub fn is_history(self) -> bool {
        matches!(self, StateKind::History | StateKind::DeepHistory)
    }
}

impl Transition {
    pub fn new(source: Option<usize>, trigger: Trigger, guard: Option<Guard>, target: Option<usize>) -> Transition {
        Transition { source, triggers: vec![trigger], guard, targets: Vec::from_iter(target), ..Transition::default() }
    }
}
