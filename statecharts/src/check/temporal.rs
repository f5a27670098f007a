//! Looks for a run of a graph that an automaton accepts, in the product of the two.

use super::automaton::Automaton;
use super::graph::{Edge, Graph};
use std::collections::HashMap;

/// Edges from node 0.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Run {
    pub stem: Vec<Edge>,
    pub tail: Tail,
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum Tail {
    /// What follows does not matter.
    #[default]
    Any,
    /// Nothing can follow.
    Stop,
    /// These edges follow, over and over.
    Cycle(Vec<Edge>),
}

pub(super) enum Search<T> {
    Found(T),
    None,
    /// Nothing was found within the limit.
    Cut,
}

impl<T> Search<T> {
    pub(super) fn map<U>(self, change: impl FnOnce(T) -> U) -> Search<U> {
        match self {
            Search::Found(found) => Search::Found(change(found)),
            Search::None => Search::None,
            Search::Cut => Search::Cut,
        }
    }
}

/// An edge of the product: the label in the graph, if a step was taken, and what the automaton put off.
type Label = (Option<u32>, u64);

struct Product {
    graph: Graph,
    /// For each node, the node of the graph and the state of the automaton.
    pairs: Vec<(u32, u32)>,
    labels: Vec<Label>,
}

/// `letter` gives the atoms that are true at a node that was reached by an edge with some label. There is no label
/// where a run has ended and stays for ever. Node 0 comes before the first letter.
pub(super) fn accepted(
    graph: &Graph,
    automaton: &Automaton,
    letter: impl Fn(u32, Option<u32>) -> u64,
    limit: u32,
) -> Search<Run> {
    let mut product = Product { graph: Graph::new(), pairs: vec![(0, 0)], labels: Vec::new() };
    let (mut nodes, mut labels, mut steps) = (HashMap::new(), HashMap::new(), Vec::new());
    while let Some(&(node, state)) = product.pairs.get(product.graph.expanded() as usize) {
        if product.graph.is_past(limit) {
            break;
        }
        steps.clear();
        if node < graph.expanded() && graph.edges(node).is_empty() {
            steps.push((node, None));
        } else {
            steps.extend(graph.edges(node).iter().map(|edge| (edge.to, Some(edge.label))));
        }
        for &(next, label) in &steps {
            let letter = letter(next, label);
            for step in automaton.moves[state as usize].iter().filter(|step| step.reads(letter)) {
                let to = *nodes.entry((next, step.to as u32)).or_insert_with_key(|&pair| {
                    product.pairs.push(pair);
                    product.pairs.len() as u32 - 1
                });
                let label = *labels.entry((label, step.owed)).or_insert_with_key(|&label| {
                    product.labels.push(label);
                    product.labels.len() as u32 - 1
                });
                product.graph.add(Edge { label, to });
                if automaton.settled == Some(step.to) {
                    return Search::Found(product.finite(to));
                }
            }
        }
        product.graph.close();
    }
    match product.lasso() {
        Some(run) => Search::Found(run),
        None if graph.is_whole() && product.graph.is_whole() => Search::None,
        None => Search::Cut,
    }
}

impl Product {
    fn project(&self, path: &[Edge]) -> Vec<Edge> {
        let step =
            |edge: &Edge| Some(Edge { label: self.labels[edge.label as usize].0?, to: self.pairs[edge.to as usize].0 });
        path.iter().filter_map(step).collect()
    }

    fn finite(&self, end: u32) -> Run {
        let path = self.graph.path_to(end);
        let stem = self.project(&path);
        Run { tail: if stem.len() < path.len() { Tail::Stop } else { Tail::Any }, stem }
    }

    /// The nearest component in which no `until` is put off by every edge, and a short cycle in it that shows so.
    fn lasso(&self) -> Option<Run> {
        let owed = |edge: Edge| self.labels[edge.label as usize].1;
        let (component, count) = self.graph.components();
        let of = |node: u32| component[node as usize] as usize;
        let mut always_owed = vec![u64::MAX; count];
        for node in 0..self.graph.len() {
            let inner = self.graph.edges(node).iter().filter(|edge| of(edge.to) == of(node));
            inner.for_each(|&edge| always_owed[of(node)] &= owed(edge));
        }
        let start = (0..self.graph.len()).find(|&node| always_owed[of(node)] == 0)?;
        let inside = |edge: Edge| of(edge.to) == of(start);
        let (mut cycle, mut at, mut left) = (Vec::new(), start, u64::MAX);
        while left != 0 || at != start {
            let goal = |edge: Edge| if left == 0 { edge.to == start } else { left & !owed(edge) != 0 };
            // A way home that pays all is better than the nearest payment.
            let home = self.graph.path(at, inside, |edge| edge.to == start);
            let home = home.filter(|path| path.iter().fold(left, |left, &edge| left & owed(edge)) == 0);
            for edge in home.or_else(|| self.graph.path(at, inside, goal))? {
                (at, left) = (edge.to, left & owed(edge));
                cycle.push(edge);
            }
        }
        Some(Run::lasso(self.project(&self.graph.path_to(start)), self.project(&cycle)))
    }
}

impl Run {
    /// The shortest way to write the run that follows `stem` and then repeats `cycle`.
    pub(super) fn lasso(mut stem: Vec<Edge>, mut cycle: Vec<Edge>) -> Run {
        let repeats =
            |&period: &usize| cycle.len().is_multiple_of(period) && cycle[period..] == cycle[..cycle.len() - period];
        let Some(period) = (1..=cycle.len()).find(repeats) else { return Run { stem, tail: Tail::Stop } };
        cycle.truncate(period);
        let before_last = |stem: &[Edge]| stem.len().checked_sub(2).map_or(0, |at| stem[at].to);
        while stem.last() == cycle.last() && before_last(&stem) == cycle[(2 * period - 2) % period].to {
            stem.pop();
            cycle.rotate_right(1);
        }
        Run { stem, tail: Tail::Cycle(cycle) }
    }
}
