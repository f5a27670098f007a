//! A chart made ready to run, by SCXML's algorithm with UML's pseudostates added. A [`Machine`] never changes; a step
//! takes a [`Configuration`] and gives the next. `explore` steps with no message at hand, and the tracker with one.

mod compile;
mod configuration;
mod enter;
pub(crate) mod explore;
mod run;
mod select;

pub(crate) use configuration::Configuration;
pub(crate) use explore::{Event, MAX_WAYS};
pub(crate) use run::Step;

use crate::script::Expr;
use midfuzz_core::Name;
use midfuzz_core::chart::{Guard, Model, StateKind};
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) model: Model,
    /// One for each of the model's states, and last one for the top.
    pub(crate) vertices: Vec<Vertex>,
    /// One for each of the model's transitions.
    pub(crate) edges: Vec<Edge>,
    /// Those declared, and then those that scripts only assign to, which start unknown.
    pub(crate) variables: Vec<Name>,
    /// The distinct conditions that guards are made of.
    pub(crate) atoms: Vec<Atom>,
    /// The guard of each of the model's aliases.
    aliases: Vec<Option<Condition>>,
    /// The texts that cannot be evaluated from the chart alone.
    pub(crate) doubts: Vec<Doubt>,
    bits: usize,
    has_eventless: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Vertex {
    /// The states that it holds, at any depth.
    pub(crate) inside: Range<usize>,
    /// Those that it holds directly, but for pseudostates.
    pub(crate) children: Vec<usize>,
    /// Its transitions, in the order to try them.
    pub(crate) exits: Vec<usize>,
    /// Where it is entered by default, and the initial pseudostate's transition if that says so.
    pub(crate) initial: (Vec<usize>, Option<usize>),
    pub(crate) entry: Vec<Expr>,
    pub(crate) exit: Vec<Expr>,
    histories: Vec<usize>,
    /// For a history, its bits in a configuration.
    memory: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub(crate) guard: Option<Condition>,
    pub(crate) effects: Vec<Expr>,
    /// The other transitions out of its fork or into its join.
    pub(crate) along: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    /// By its index in `Machine::atoms`.
    Atom(usize),
    Not(Box<Condition>),
    All(Vec<Condition>),
}

#[derive(Clone, Debug)]
pub(crate) struct Atom {
    /// A `Field` or an `Expression`.
    pub(crate) guard: Guard,
    /// The tree of an `Expression`.
    pub(crate) expr: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Doubt {
    pub(crate) text: String,
    pub(crate) is_guard: bool,
    pub(crate) why: String,
}

impl Machine {
    /// The index in `vertices` of the top, which holds every state.
    pub(crate) fn top(&self) -> usize {
        self.model.states.len()
    }

    /// The state around this one, or the top.
    pub(crate) fn parent(&self, state: usize) -> usize {
        self.model.states[state].parent.unwrap_or(self.top())
    }

    pub(crate) fn kind(&self, vertex: usize) -> StateKind {
        self.model.states.get(vertex).map_or(StateKind::Simple, |state| state.kind)
    }

    /// Every active state, in document order.
    pub(crate) fn active(&self, at: &Configuration) -> impl Iterator<Item = usize> {
        at.ones(0..self.top())
    }

    /// The active states that hold no active state. Regions do not count.
    pub(crate) fn atomic(&self, at: &Configuration) -> impl Iterator<Item = usize> {
        let is_state = |state: &usize| !self.model.states[*state].region;
        let is_atomic = move |state: &usize| !at.ones(self.vertices[*state].inside.clone()).any(|at| is_state(&at));
        self.active(at).filter(is_state).filter(is_atomic)
    }

    pub(crate) fn names(&self, states: impl Iterator<Item = usize>) -> Vec<Name> {
        states.map(|state| self.model.states[state].name.clone()).collect()
    }

    /// Whether the machine is in a final state at its top, or has been terminated. It then takes nothing more.
    pub(crate) fn has_ended(&self, at: &Configuration) -> bool {
        let is_terminated = self.active(at).any(|state| self.kind(state) == StateKind::Terminate);
        is_terminated || self.active(at).take(1).any(|outermost| self.is_last(at, outermost))
    }

    /// Whether each region of an active state is in a final state.
    fn is_complete(&self, at: &Configuration, state: usize) -> bool {
        let children = &self.vertices[state].children;
        match self.kind(state) {
            _ if children.is_empty() => self.model.states[state].region,
            StateKind::Parallel => children.iter().all(|&child| self.is_complete(at, child)),
            _ => children.iter().any(|&child| at.is_active(child) && self.is_last(at, child)),
        }
    }

    /// Whether an active state completes the one around it.
    fn is_last(&self, at: &Configuration, state: usize) -> bool {
        self.kind(state) == StateKind::Final || self.model.states[state].region && self.is_complete(at, state)
    }

    /// Whether the event `name` is one that `descriptor` stands for.
    pub(crate) fn describes(&self, descriptor: &str, name: &str) -> bool {
        let Some((start, rest)) = name.split_at_checked(descriptor.len()) else { return descriptor == "*" };
        let same = start == descriptor || !self.model.case_sensitive && start.eq_ignore_ascii_case(descriptor);
        descriptor == "*" || same && (rest.is_empty() || rest.starts_with('.'))
    }
}
