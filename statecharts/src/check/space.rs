//! The configurations that a chart can reach, and the steps between them, found breadth first.

use super::graph::{Edge, Graph, Numbered};
use super::temporal::{Run, Tail};
use super::unknown::{Test, witness};
use super::{Ending, Move, Trace};
use crate::duration;
use crate::machine::{Configuration, Event, MAX_WAYS, Machine, Step};
use indexmap::IndexMap;
use midfuzz_core::chart::Trigger;
use std::hash::RandomState;

/// Steps that never settle after which the search stops, since each is dear.
const MAX_RUNAWAYS: usize = 200;
/// Parts and letters of values, and words of active states, for each configuration that the limit allows.
const ROOM_EACH: usize = 32;

/// What is known of a step beside its ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Label {
    /// An index into the events; `None` for the start.
    pub event: Option<usize>,
    /// The answers to conditions that could go either way, by their index in `Machine::atoms`.
    pub assumed: Vec<(usize, bool)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    /// Node 0. Its edges are the ways to start.
    Before,
    /// Within a step that never settles.
    Runaway,
    At(Configuration),
}

pub(super) struct Space<'a> {
    pub machine: &'a Machine,
    pub events: Vec<Event>,
    /// One for each of the machine's atoms.
    pub tests: Vec<Test>,
    pub graph: Graph,
    places: Numbered<Place>,
    /// Each with whether its answers can hold together.
    labels: IndexMap<Label, bool, RandomState>,
    /// For each state, the first step that enters it, and the node before that.
    pub entered: Vec<Option<(u32, Edge)>>,
    /// Why the search stopped early.
    pub cut: Option<String>,
    room: usize,
    /// Of the events that scripts have sent, in microseconds.
    longest_delay: u64,
}

impl<'a> Space<'a> {
    pub(super) fn explore(machine: &'a Machine, events: Vec<Event>, limit: u32) -> Space<'a> {
        let mut space = Space {
            machine,
            events,
            tests: machine.atoms.iter().map(Test::of).collect(),
            graph: Graph::new(),
            places: Numbered::from_iter([Place::Before]),
            labels: IndexMap::default(),
            entered: vec![None; machine.top()],
            cut: None,
            longest_delay: 0,
            room: (limit as usize).max(1 << 16) * ROOM_EACH,
        };
        space.cut = space.search(limit).err();
        space
    }

    fn search(&mut self, limit: u32) -> Result<(), String> {
        let (mut steps, mut runaways) = (Vec::new(), 0);
        while let Some(place) = self.places.get_index(self.graph.expanded() as usize) {
            if self.graph.is_past(limit.saturating_add(1)) || self.room == 0 {
                return Err(format!(
                    "the search reached the limit of {limit} configurations, or the room that goes with it"
                ));
            } else if runaways > MAX_RUNAWAYS {
                return Err(format!("the search stopped after {MAX_RUNAWAYS} steps that never settle"));
            }
            match place {
                Place::Before => steps.push((None, self.machine.starts())),
                Place::At(at) if !self.machine.has_ended(at) => {
                    let each = self.events.iter().map(|event| self.machine.successors(at, event));
                    steps.extend((0..).map(Some).zip(each).filter(|(_, ways)| !ways.is_empty()));
                }
                _ => {}
            }
            if steps.iter().any(|(_, ways)| ways.len() >= MAX_WAYS) {
                return Err(format!("one step can go more than {MAX_WAYS} ways"));
            }
            for (event, ways) in steps.drain(..) {
                runaways += ways.iter().filter(|step| !step.settled).count();
                ways.into_iter().for_each(|step| self.add(event, step));
            }
            self.graph.close();
        }
        Ok(())
    }

    fn add(&mut self, event: Option<usize>, step: Step) {
        let assumed = step.assumed.iter().filter_map(|&(atom, answer)| Some((atom?, answer))).collect();
        let entry = self.labels.entry(Label { event, assumed });
        let label = entry.index() as u32;
        if !*entry.or_insert_with_key(|label| witness(&answers(&self.tests, label)).is_some()) {
            return;
        }
        let (to, is_new) =
            self.places.insert_full(if step.settled { Place::At(step.configuration) } else { Place::Runaway });
        if let (true, Place::At(at)) = (is_new, &self.places[to]) {
            self.longest_delay = self.longest_delay.max(at.longest_delay());
            let fits = at.values.iter().all(|value| value.fits(&mut self.room, usize::MAX));
            self.room = if fits { self.room.saturating_sub(self.machine.top() / 128) } else { 0 };
        }
        let edge = Edge { label, to: to as u32 };
        self.graph.add(edge);
        step.entered.iter().for_each(|&state| _ = self.entered[state].get_or_insert((self.graph.expanded(), edge)));
    }

    /// `None` before the start, and in a step that never settles.
    pub(super) fn configuration(&self, node: u32) -> Option<&Configuration> {
        if let Place::At(at) = &self.places[node as usize] { Some(at) } else { None }
    }

    pub(super) fn runaway(&self) -> Option<u32> {
        self.places.get_index_of(&Place::Runaway).map(|node| node as u32)
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = &Label> {
        self.labels.keys()
    }

    pub(super) fn label(&self, edge: Edge) -> &Label {
        self.labels.get_index(edge.label as usize).expect("an edge has a label").0
    }

    pub(super) fn is_message(&self, edge: Edge) -> bool {
        self.label(edge).event.is_some_and(|event| matches!(self.events[event], Event::Message { .. }))
    }

    pub(super) fn trace(&self, run: &Run) -> Trace {
        let moves = |edges: &[Edge]| edges.iter().map(|&edge| self.describe(edge, &[])).collect();
        let is_runaway = run.stem.last().is_some_and(|edge| Some(edge.to) == self.runaway());
        let ending = match &run.tail {
            _ if is_runaway => Ending::Runaway,
            Tail::Any => Ending::Open,
            Tail::Stop => Ending::Stop,
            Tail::Cycle(cycle) => Ending::Cycle(moves(cycle)),
        };
        Trace { steps: moves(&run.stem), ending }
    }

    /// `more` are answers that another chart adds.
    pub(super) fn describe(&self, edge: Edge, more: &[(&Test, bool)]) -> Move {
        let (machine, label) = (self.machine, self.label(edge));
        let assumed = witness(&[&answers(&self.tests, label)[..], more].concat()).unwrap_or_default();
        let mut step = Move { assumed, ..Move::default() };
        match label.event.map(|event| &self.events[event]) {
            Some(Event::Message { name, by }) => (step.message, step.by) = (Some(name.clone()), *by),
            Some(Event::Timeout(transition)) => {
                let triggers = machine.model.transitions[*transition].triggers.iter();
                let delays = triggers.filter_map(|it| if let Trigger::After(delay) = it { Some(*delay) } else { None });
                step.after = delays.min().map(duration::write);
            }
            Some(Event::Delayed) => step.after = Some(duration::write(self.longest_delay)),
            None => {}
        }
        if let Some(at) = self.configuration(edge.to) {
            step.states = machine.names(machine.atomic(at));
            step.variables = machine.variables.iter().cloned().zip(at.values.iter().map(|it| it.to_string())).collect();
        }
        step
    }
}

pub(super) fn answers<'a>(tests: &'a [Test], label: &Label) -> Vec<(&'a Test, bool)> {
    label.assumed.iter().map(|&(atom, answer)| (&tests[atom], answer)).collect()
}
