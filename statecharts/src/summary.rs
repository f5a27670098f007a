//! What a chart file holds, in numbers and names.

use crate::Statechart;
use midfuzz_core::Name;
use midfuzz_core::chart::{Model, StateKind};
use std::fmt;

/// The counts are of the whole file, as it is written: a submachine counts once, however often it is used.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub machines: usize,
    /// With those that hold others, but without final states, pseudostates and regions.
    pub states: usize,
    /// With those of pseudostates.
    pub transitions: usize,
    pub final_states: usize,
    pub pseudostates: usize,
    /// The first is the one that runs; the rest of the summary is of that one.
    pub names: Vec<Name>,
    pub events: Vec<Name>,
    pub variables: Vec<Name>,
    pub unevaluated_guards: Vec<String>,
}

impl Statechart {
    pub fn summary(&self) -> Summary {
        let (machines, doubts) = (self.machines(), self.machine.doubts.iter());
        let count = |wanted: fn(StateKind) -> bool| {
            machines.iter().flat_map(|it| &it.states).filter(|state| !state.region && wanted(state.kind)).count()
        };
        Summary {
            machines: machines.iter().filter(|machine| !machine.loose).count(),
            states: count(|kind| !kind.is_pseudo() && kind != StateKind::Final),
            transitions: machines.iter().map(|machine: &Model| machine.transitions.len()).sum(),
            final_states: count(|kind| kind == StateKind::Final),
            pseudostates: count(StateKind::is_pseudo),
            names: machines.iter().filter_map(|machine| machine.name.clone()).collect(),
            events: self.inputs().into_iter().collect(),
            variables: self.machine.variables.clone(),
            unevaluated_guards: doubts.filter(|doubt| doubt.is_guard).map(|doubt| doubt.text.clone()).collect(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "machines     {}", self.machines)?;
        writeln!(
            f,
            "states       {} (and {} final, {} pseudostates)",
            self.states, self.final_states, self.pseudostates
        )?;
        writeln!(f, "transitions  {}", self.transitions)?;
        let guards = self.unevaluated_guards.iter().map(|guard| format!("[{guard}]")).collect::<Vec<_>>().join(" ");
        let lists = [
            ("names", self.names.join(", ")),
            ("events", self.events.join(", ")),
            ("variables", self.variables.join(", ")),
            ("unevaluated", guards),
        ];
        lists.iter().filter(|(_, list)| !list.is_empty()).try_for_each(|(title, list)| writeln!(f, "{title:12} {list}"))
    }
}
