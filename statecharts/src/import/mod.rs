//! Charts that other tools saved: SCXML, UML's XMI, and Umbrello's diagrams. Each becomes the machines that the file
//! has, state for state and transition for transition, with notes on what could not be brought over.

mod content;
mod label;
mod scxml;
mod umbrello;
mod xmi;
mod xml;

pub(crate) use xml::decode;

use crate::link::arrange;
use crate::source::Source;
use crate::yaml::MAX_DEPTH;
use midfuzz_core::Name;
use midfuzz_core::chart::{Model, State, StateKind};
use midfuzz_core::text::SourceError;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use xml::{Document, Tag};

/// Letters in a name; the rest is cut off.
const MAX_NAME: usize = 120;

pub(crate) struct Import<'a> {
    source: &'a Source,
    pub(crate) machines: Vec<Model>,
    pub(crate) notes: Vec<SourceError>,
    /// Where each guard and script was first seen, by its text.
    pub(crate) places: HashMap<String, Range<usize>>,
    /// The names given, in lower case: of each machine's states, and under `None` of the machines.
    taken: HashSet<(Option<usize>, String)>,
    /// The last number that was put after a name.
    numbers: HashMap<(Option<usize>, String), usize>,
}

/// `folder` is where the file lies, for the scripts that it names.
pub(crate) fn import<'a>(source: &'a Source, folder: &Path) -> Result<Import<'a>, SourceError> {
    let document = Document::parse(source)?;
    let (machines, notes, places, taken, numbers) = Default::default();
    let (mut import, root) = (Import { source, machines, notes, places, taken, numbers }, document.root());
    if root.name() == "scxml" {
        scxml::read(&mut import, root, folder)?;
    } else {
        xmi::read(&mut import, &document)?;
        umbrello::read(&mut import, &document)?;
    }
    if import.machines.iter().all(|machine| machine.states.is_empty()) {
        let help = "a chart is SCXML, YAML, or the XMI export of a UML model with a state machine";
        return Err(import.error(root, format!("this <{}> holds no states", root.name()), help));
    }
    import.machines.iter_mut().for_each(arrange);
    Ok(import)
}

impl Import<'_> {
    fn error(&self, tag: Tag, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        self.source.error(tag.span(), message, help)
    }

    fn note(&mut self, tag: Tag, message: impl Into<String>, help: impl Into<String>) {
        self.notes.push(self.error(tag, message, help));
    }

    /// Remembers where a guard or script comes from.
    fn placed(&mut self, tag: Tag, text: String) -> String {
        self.places.entry(text.clone()).or_insert(tag.span());
        text
    }

    /// `wanted` on one line, with a number after it if it is taken.
    fn unique(&mut self, among: Option<usize>, wanted: &str) -> Name {
        let wanted: String = label::tidy(wanted).chars().take(MAX_NAME).collect();
        let mut name = wanted.clone();
        while !self.taken.insert((among, name.to_lowercase())) {
            let number = self.numbers.entry((among, wanted.to_lowercase())).or_insert(1);
            *number += 1;
            name = format!("{wanted}_{number}");
        }
        name.into()
    }

    fn add_machine(&mut self, name: Option<&str>) -> usize {
        let mut model = Model::default();
        model.name = Some(self.unique(None, name.unwrap_or("machine")));
        self.machines.push(model);
        self.machines.len() - 1
    }

    /// Adds a state that has no name yet.
    fn add_state(
        &mut self,
        tag: Tag,
        machine: usize,
        parent: Option<usize>,
        kind: StateKind,
    ) -> Result<usize, SourceError> {
        if parent.is_some_and(|parent| self.machines[machine].lineage(parent).count() >= MAX_DEPTH) {
            return Err(self.error(tag, format!("states and regions nest over {MAX_DEPTH} deep"), "flatten the chart"));
        }
        let (mut state, states) = (State::new("".into(), kind), &mut self.machines[machine].states);
        state.parent = parent;
        states.push(state);
        Ok(states.len() - 1)
    }

    /// Makes each name unique. States come before pseudostates, and those with a name before those with none, which are
    /// called by their kind. A name that is taken gets that of the state around it in front.
    fn name_states(&mut self, machine: usize) {
        let states = &self.machines[machine].states;
        let mut order: Vec<usize> = (0..states.len()).collect();
        order.sort_by_key(|&at| (states[at].name.is_empty(), states[at].region || states[at].kind.is_pseudo()));
        for at in order {
            let (model, state) = (&self.machines[machine], &self.machines[machine].states[at]);
            let kind = if state.region { "region" } else { crate::yaml::spelling(&crate::yaml::KINDS, state.kind) };
            let own = label::tidy(if state.name.is_empty() { kind } else { &state.name });
            let outer = state.parent.map(|parent| &model.states[parent].name).filter(|name| !name.is_empty());
            let is_vague = state.name.is_empty() || self.taken.contains(&(Some(machine), own.to_lowercase()));
            let wanted = outer.filter(|_| is_vague).map_or(own.clone(), |outer| format!("{outer}.{own}"));
            self.machines[machine].states[at].name = self.unique(Some(machine), &wanted);
        }
    }
}
