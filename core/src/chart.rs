//! Statecharts: the model that every kind of chart file becomes, and what the exchange needs to follow one.

use crate::tree::Message;
use crate::{Bytes, Name, Side};

pub trait Chart: Send + Sync {
    /// A tracker in the initial state.
    fn track(&self) -> Box<dyn Tracker + '_>;

    fn states(&self) -> Vec<Name>;
}

pub trait Tracker {
    /// Takes the transition that `message` triggers. False if the chart has none here; the state then stays.
    fn follow(&mut self, message: &Message) -> bool;

    /// The active states.
    fn active(&self) -> Vec<Name>;
}

/// States refer to each other by their index in `states`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    pub states: Vec<State>,
    pub initial: usize,
    /// Of those that a message triggers, a state's own come before those from any state, and then the first is taken.
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct State {
    pub name: Name,
    pub kind: StateKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateKind {
    Simple,
    /// No transition leaves it.
    Final,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transition {
    /// `None` for any state that is not final.
    pub source: Option<usize>,
    pub trigger: Trigger,
    pub guard: Option<Guard>,
    /// `None` to stay.
    pub target: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Trigger {
    /// With no name, any message; with no side, from either. Letter case is ignored.
    Message { name: Option<Name>, by: Option<Side> },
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
}

/// A value as a chart spells it. The field that it meets decides how it is read.
#[derive(Clone, Debug, PartialEq)]
pub struct Literal {
    /// A string's content, or the name of an enum value or branch.
    pub bytes: Bytes,
    pub number: Option<i128>,
}

impl Model {
    pub fn new(states: Vec<State>, initial: usize, transitions: Vec<Transition>) -> Model {
        Model { states, initial, transitions }
    }
}

impl State {
    pub fn new(name: Name, kind: StateKind) -> State {
        State { name, kind }
    }
}

impl Transition {
    pub fn new(source: Option<usize>, trigger: Trigger, guard: Option<Guard>, target: Option<usize>) -> Transition {
        Transition { source, trigger, guard, target }
    }
}
