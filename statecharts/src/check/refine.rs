//! Trace refinement: whether a specification can take every sequence of messages that a chart can. Timeouts are unseen.
//! The search pairs each node of the chart with the set of all nodes where the specification may then be.

use super::graph::{Edge, Graph, Numbered};
use super::space::{Space, answers};
use super::temporal::Search;
use super::unknown::{Test, ways};
use super::{Ending, Trace};
use crate::machine::{Event, MAX_WAYS, Machine};
use midfuzz_core::Side;
use std::collections::{BTreeSet, HashMap, HashSet};

/// The events of each machine. Both lists start with the same messages: all that either tells apart.
pub(super) fn alphabets(machines: [&Machine; 2]) -> [Vec<Event>; 2] {
    let own = machines.map(Machine::events);
    let named = own.iter().flatten().filter_map(|event| match event {
        Event::Message { name, by } => Some((name, *by)),
        _ => None,
    });
    let has_sides = named.clone().any(|(_, by)| by.is_some());
    let sides = if has_sides { &[Some(Side::Client), Some(Side::Server)][..] } else { &[None] };
    let minds_case = machines.iter().any(|machine| machine.model.case_sensitive);
    let mut seen = HashSet::new();
    let names = named
        .map(|(name, _)| name)
        .filter(|name| seen.insert(if minds_case { name.to_string() } else { name.to_lowercase() }));
    let messages: Vec<Event> =
        names.flat_map(|name| sides.iter().map(|&by| Event::Message { name: name.clone(), by })).collect();
    own.map(|own| {
        messages.iter().cloned().chain(own.into_iter().filter(|it| !matches!(it, Event::Message { .. }))).collect()
    })
}

/// Answers to the specification's conditions on fields, by their index in its atoms.
type Answers = Vec<(usize, bool)>;

struct Pairs<'a> {
    chart: &'a Space<'a>,
    spec: &'a Space<'a>,
    sets: Numbered<Vec<u32>>,
    /// For a label of the chart and some of the specification's atoms, each way that one message can answer them.
    splits: HashMap<(u32, BTreeSet<usize>), Vec<Answers>>,
    /// Some way was not followed.
    is_cut: bool,
}

/// Both were explored with the [`alphabets`]. The trace ends with the message that the specification cannot take.
pub(super) fn excess(chart: &Space, spec: &Space, limit: u32) -> Search<Trace> {
    let mut all =
        Pairs { chart, spec, sets: Numbered::default(), splits: HashMap::new(), is_cut: !chart.graph.is_whole() };
    let Some(first) = all.closure(vec![0]) else { return Search::Cut };
    let (mut graph, mut pairs, mut labels) = (Graph::new(), Numbered::from_iter([(0, first)]), Numbered::default());
    let mut held = 0;
    while let Some(&(node, set)) = pairs.get_index(graph.expanded() as usize) {
        if graph.is_past(limit.saturating_add(1)) || held > 32 * limit as usize {
            return Search::Cut;
        }
        for &edge in chart.graph.edges(node) {
            let known = all.sets.len();
            for (more, next) in all.follow(set, edge) {
                let (label, to) = (labels.insert_full((edge.label, more)).0, pairs.insert_full((edge.to, next)).0);
                graph.add(Edge { label: label as u32, to: to as u32 });
                if all.sets[next].is_empty() {
                    let step = |edge: Edge| {
                        let (label, more): &(u32, Answers) = &labels[edge.label as usize];
                        let more: Vec<_> = more.iter().map(|&(atom, answer)| (&spec.tests[atom], answer)).collect();
                        chart.describe(Edge { label: *label, to: pairs[edge.to as usize].0 }, &more)
                    };
                    let steps = graph.path_to(to as u32).into_iter().map(step).collect();
                    return Search::Found(Trace { steps, ending: Ending::Open });
                }
            }
            held += all.sets[known..].iter().map(Vec::len).sum::<usize>();
        }
        graph.close();
    }
    if all.is_cut { Search::Cut } else { Search::None }
}

impl Pairs<'_> {
    /// The set of these nodes and all that follow them with no message; `None` if that is not all known.
    fn closure(&mut self, mut open: Vec<u32>) -> Option<usize> {
        let (spec, mut set) = (self.spec, BTreeSet::new());
        while let Some(node) = open.pop() {
            if node >= spec.graph.expanded() {
                self.is_cut = true;
                return None;
            }
            if set.insert(node) {
                open.extend(spec.graph.edges(node).iter().filter(|&&edge| !spec.is_message(edge)).map(|edge| edge.to));
            }
        }
        Some(self.sets.insert_full(set.into_iter().collect()).0)
    }

    /// Where the specification may be after the chart's step, for each kind of message that the step stands for.
    fn follow(&mut self, set: usize, step: Edge) -> Vec<(Answers, usize)> {
        let (chart, spec) = (self.chart, self.spec);
        if !chart.is_message(step) {
            return vec![(Vec::new(), set)];
        }
        let edges = self.sets[set].iter().flat_map(|&node| spec.graph.edges(node)).copied();
        let edges: Vec<Edge> = edges.filter(|&edge| spec.label(edge).event == chart.label(step).event).collect();
        // What cannot be evaluated is the specification's own choice, and no part of the message.
        let atoms = edges.iter().flat_map(|&edge| &spec.label(edge).assumed).map(|(atom, _)| *atom);
        let atoms: BTreeSet<usize> = atoms.filter(|&atom| !matches!(spec.tests[atom], Test::Opaque(_))).collect();
        let splits = self.splits.entry((step.label, atoms)).or_insert_with_key(|(_, atoms)| {
            let tests: Vec<&Test> = atoms.iter().map(|&atom| &spec.tests[atom]).collect();
            let ways = ways(&answers(&chart.tests, chart.label(step)), &tests, MAX_WAYS);
            self.is_cut |= ways.is_none();
            ways.into_iter().flatten().map(|way| atoms.iter().copied().zip(way).collect()).collect()
        });
        let mut follows = Vec::new();
        for split in splits.clone() {
            let agrees = |edge: &&Edge| {
                spec.label(**edge).assumed.iter().all(|&(atom, answer)| !split.contains(&(atom, !answer)))
            };
            let next = self.closure(edges.iter().filter(agrees).map(|edge| edge.to).collect());
            follows.extend(next.map(|next| (split, next)));
        }
        follows
    }
}
