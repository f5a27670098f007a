//! The checks that every chart gets: deadlock, livelock, and which states can be reached.

use super::graph::Edge;
use super::space::Space;
use super::temporal::{Run, Search, Tail};
use crate::machine::Machine;
use midfuzz_core::chart::StateKind;

/// The final states in which it is right that nothing follows: those at the top, those of a region at the top, and
/// those of the regions of a parallel state at the top. Any other final state waits for its parent to be left.
pub(super) fn is_last(machine: &Machine, state: usize) -> bool {
    let model = &machine.model;
    let is_frame = |outer: usize| {
        let is_parallel = |state| machine.kind(state) == StateKind::Parallel;
        model.states[outer].region || is_parallel(outer) || is_parallel(machine.parent(outer))
    };
    machine.kind(state) == StateKind::Final && model.lineage(state).skip(1).all(is_frame)
}

/// Those that are neither regions nor pseudostates.
pub(super) fn proper_states(machine: &Machine) -> impl Iterator<Item = usize> {
    (0..machine.top()).filter(|&state| !machine.model.states[state].region && !machine.kind(state).is_pseudo())
}

impl Space<'_> {
    fn or_cut(&self, found: Option<Run>) -> Search<Run> {
        found.map_or(if self.graph.is_whole() { Search::None } else { Search::Cut }, Search::Found)
    }

    pub(super) fn deadlock(&self) -> Search<Run> {
        let machine = self.machine;
        let is_stuck = |&node: &u32| {
            let at = self.configuration(node).filter(|_| self.graph.edges(node).is_empty());
            at.is_some_and(|at| !machine.has_ended(at) && !machine.atomic(at).all(|state| is_last(machine, state)))
        };
        let stuck = (0..self.graph.expanded()).find(is_stuck);
        self.or_cut(stuck.map(|node| Run { stem: self.graph.path_to(node), tail: Tail::Stop }))
    }

    /// A step that never settles; or a cycle with no way out, if the chart is meant to end or the cycle takes no message.
    pub(super) fn livelock(&self) -> Search<Run> {
        if let Some(node) = self.runaway() {
            return Search::Found(Run { stem: self.graph.path_to(node), tail: Tail::Stop });
        }
        let (machine, graph) = (self.machine, &self.graph);
        let (component, count) = graph.components();
        let of = |node: u32| component[node as usize] as usize;
        let (mut is_trap, mut talks) = (vec![true; count], vec![false; count]);
        for node in 0..graph.len() {
            let edges = graph.edges(node);
            is_trap[of(node)] &= !edges.is_empty() && edges.iter().all(|edge| of(edge.to) == of(node));
            talks[of(node)] = talks[of(node)] || edges.iter().any(|&edge| self.is_message(edge));
            let has_arrived =
                || self.configuration(node).is_some_and(|at| machine.atomic(at).all(|it| is_last(machine, it)));
            is_trap[of(node)] = is_trap[of(node)] && !has_arrived();
        }
        let should_end =
            can_end(machine, machine.top()) || (0..machine.top()).any(|it| machine.kind(it) == StateKind::Terminate);
        let start = (0..graph.len()).find(|&node| is_trap[of(node)] && (should_end || !talks[of(node)]));
        self.or_cut(start.and_then(|start| {
            let cycle = graph.path(start, |_| true, |edge: Edge| edge.to == start)?;
            Some(Run::lasso(graph.path_to(start), cycle))
        }))
    }

    pub(super) fn reach(&self, state: usize) -> Search<Run> {
        let run = |(from, edge)| Run { stem: [self.graph.path_to(from), vec![edge]].concat(), tail: Tail::Any };
        self.or_cut(self.entered[state].map(run))
    }

    /// The states that no step entered.
    pub(super) fn unreached(&self) -> Vec<usize> {
        proper_states(self.machine).filter(|&state| self.entered[state].is_none()).collect()
    }
}

/// Whether the vertex has last states enough to be wholly in them.
fn can_end(machine: &Machine, vertex: usize) -> bool {
    let mut children = machine.vertices[vertex].children.iter();
    match machine.kind(vertex) {
        StateKind::Final => is_last(machine, vertex),
        StateKind::Parallel => children.len() > 0 && children.all(|&child| can_end(machine, child)),
        _ => children.any(|&child| can_end(machine, child)),
    }
}
