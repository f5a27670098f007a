//! The state machines of a UML 1 or UML 2 model: which machine each state belongs to, and how they nest.

mod behaviour;
mod elements;

use super::Import;
use super::xml::{Document, Tag};
use elements::{Elements, class, id, role, text};
use midfuzz_core::chart::StateKind;
use midfuzz_core::text::SourceError;
use std::collections::{HashMap, HashSet};

struct Reader<'a, 'b> {
    import: &'a mut Import<'b>,
    elements: &'a Elements<'a>,
    /// These maps go by the index of an element.
    machines: HashMap<usize, usize>,
    /// For a vertex, a region or a machine: its machine, and the state that it is or whose content it stands for.
    places: HashMap<usize, (usize, Option<usize>)>,
    /// The states that a machine has been given for transitions to end at: one for each other machine that is drawn in
    /// it, and under `None` one for ends that are missing.
    stand_ins: HashMap<(usize, Option<usize>), usize>,
}

pub(super) fn read<'a>(import: &'a mut Import, document: &'a Document) -> Result<(), SourceError> {
    let elements = &Elements::new(document);
    let of = |wanted: fn(Tag) -> bool| elements.all.iter().copied().filter(|tag| wanted(*tag)).collect::<Vec<_>>();
    let (machines, mut vertices, mut transitions) = (of(is_machine), of(|tag| kind(tag).is_some()), of(is_transition));
    if document.root().attribute("xmi.version").is_some() && !machines.is_empty() {
        // UML 1 draws activities with states and transitions too.
        vertices.retain(|tag| tag.ancestors().any(is_machine));
        transitions.retain(|tag| tag.ancestors().any(is_machine));
    }
    let mut reader =
        Reader { import, elements, machines: HashMap::new(), places: HashMap::new(), stand_ins: HashMap::new() };
    for &tag in &machines {
        let machine = reader.import.add_machine(text(tag, "name"));
        reader.machines.insert(tag.index, machine);
        reader.places.insert(tag.index, (machine, None));
    }
    reader.adopt(&vertices, &transitions);
    reader.nest(&machines, &vertices)?;
    reader.connect(&vertices, &transitions)?;
    (0..reader.import.machines.len()).for_each(|machine| reader.import.name_states(machine));
    vertices.iter().for_each(|vertex| reader.describe(*vertex));
    machines.iter().for_each(|machine| reader.variables(*machine));
    Ok(())
}

fn is_machine(tag: Tag) -> bool {
    matches!(class(tag), "StateMachine" | "ProtocolStateMachine")
        && (id(tag).is_some() || tag.children().next().is_some())
}

fn is_transition(tag: Tag) -> bool {
    matches!(class(tag), "Transition" | "ProtocolTransition")
        && (id(tag).is_some() || tag.attribute("source").is_some())
}

fn kind(tag: Tag) -> Option<StateKind> {
    id(tag)?;
    Some(match class(tag) {
        "State" | "SimpleState" | "CompositeState" | "SubmachineState" => match text(tag, "isConcurrent") {
            Some("true") => StateKind::Parallel,
            _ => StateKind::Simple,
        },
        "FinalState" => StateKind::Final,
        "SynchState" => StateKind::Junction,
        "ConnectionPointReference" | "StubState" => {
            let has = |property| tag.attribute(property).is_some() || tag.children().any(|it| role(it) == property);
            if has("exit") || has("outgoing") { StateKind::ExitPoint } else { StateKind::EntryPoint }
        }
        "Pseudostate" | "PseudoState" => match &*text(tag, "kind").unwrap_or("initial").to_lowercase() {
            "initial" => StateKind::Initial,
            "shallowhistory" | "history" => StateKind::History,
            "deephistory" => StateKind::DeepHistory,
            "choice" | "branch" => StateKind::Choice,
            "fork" => StateKind::Fork,
            "join" => StateKind::Join,
            "entrypoint" => StateKind::EntryPoint,
            "exitpoint" => StateKind::ExitPoint,
            "terminate" => StateKind::Terminate,
            "final" => StateKind::Final,
            _ => StateKind::Junction,
        },
        _ => return None,
    })
}

/// UML 1 wraps a machine's states in one more.
fn is_top(tag: Tag) -> bool {
    tag.parent().is_some_and(|parent| role(parent) == "top")
}

fn is_point(tag: Tag) -> bool {
    matches!(kind(tag), Some(StateKind::EntryPoint | StateKind::ExitPoint))
}

/// The package of a vertex that is in no machine.
fn package(vertex: Tag) -> Option<Tag> {
    let outside =
        vertex.ancestors().find(|tag| kind(*tag).is_none() && class(*tag) != "Region" && !tag.name().contains('.'));
    outside.filter(|_| !vertex.ancestors().any(is_machine))
}

impl<'a> Reader<'a, '_> {
    /// Finds a machine for the vertices that stand in a package, as Visual Paradigm has them: the one that holds their
    /// transitions, or else a loose one.
    fn adopt(&mut self, vertices: &[Tag<'a>], transitions: &[Tag<'a>]) {
        let ends = |tag: &Tag<'a>| {
            ["source", "target"].map(|end| self.elements.first(*tag, end).filter(|it| kind(*it).is_some()))
        };
        let homes = transitions.iter().flat_map(|tag| {
            let machine = tag.ancestors().find_map(|outer| self.machines.get(&outer.index).copied());
            ends(tag).into_iter().flatten().filter_map(package).map(move |package| (package, machine))
        });
        let mut homes: Vec<(Tag, Option<usize>)> = homes.collect();
        let states = vertices.iter().filter(|vertex| kind(**vertex) == Some(StateKind::Simple));
        homes.extend(states.filter_map(|state| package(*state)).map(|package| (package, None)));
        homes.sort_by_key(|(_, machine)| machine.is_none());
        for (package, machine) in homes {
            if !self.places.contains_key(&package.index) {
                let home = machine.unwrap_or_else(|| self.import.add_machine(text(package, "name")));
                self.import.machines[home].loose = machine.is_none();
                self.places.insert(package.index, (home, None));
            }
        }
    }

    /// Adds the vertices. A lone region is its state's content; several make the state parallel, and become states.
    fn nest(&mut self, machines: &[Tag<'a>], vertices: &[Tag<'a>]) -> Result<(), SourceError> {
        let parents = vertices.iter().filter(|vertex| !is_point(**vertex)).filter_map(|vertex| vertex.parent());
        let filled: HashSet<usize> = parents.filter(|tag| class(*tag) == "Region").map(|tag| tag.index).collect();
        let mut owners = [machines, vertices].concat();
        owners.sort_by_key(|tag| tag.index);
        for tag in owners {
            let regions: Vec<Tag> = tag.children().filter(|child| filled.contains(&child.index)).collect();
            let kind = match kind(tag) {
                None | Some(StateKind::Simple) if regions.len() > 1 => StateKind::Parallel,
                kind => kind.unwrap_or_default(),
            };
            let mut around = [tag].into_iter().chain(tag.ancestors());
            let Some(&(machine, mut parent)) = around.find_map(|outer| self.places.get(&outer.index)) else { continue };
            let model = &self.import.machines[machine];
            // Only a state holds others, and a machine's own points are outside its regions.
            parent = parent.and_then(|inner| {
                let can_hold = |at: &usize| matches!(model.states[*at].kind, StateKind::Simple | StateKind::Parallel);
                model.lineage(inner).filter(can_hold).find(|&at| !is_point(tag) || !model.states[at].region)
            });
            let is_frame = is_machine(tag) || is_top(tag);
            if !is_frame || kind == StateKind::Parallel {
                parent = Some(self.add(tag, (machine, parent), kind, is_frame)?);
            }
            self.places.insert(tag.index, (machine, parent));
            for &region in regions.iter().filter(|_| kind == StateKind::Parallel) {
                let at = self.add(region, (machine, parent), StateKind::Simple, true)?;
                self.places.insert(region.index, (machine, Some(at)));
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        tag: Tag,
        place: (usize, Option<usize>),
        kind: StateKind,
        region: bool,
    ) -> Result<usize, SourceError> {
        let at = self.import.add_state(tag, place.0, place.1, kind)?;
        let state = &mut self.import.machines[place.0].states[at];
        (state.name, state.region) =
            (text(tag, "name").filter(|it| *it != "<anonymous>").unwrap_or_default().into(), region);
        Ok(at)
    }

    /// The state at which a transition of `machine` starts or ends.
    fn end(&mut self, transition: Tag, machine: usize, end: Option<Tag>) -> Result<Option<usize>, SourceError> {
        let other = end.and_then(|end| self.machines.get(&end.index)).copied().filter(|other| *other != machine);
        match end.and_then(|end| self.places.get(&end.index)) {
            Some(&(own, state)) if own == machine => return Ok(state),
            _ if other.is_some() => {}
            _ => {
                let message = "this transition does not lead from one state of its machine to another";
                self.import.note(transition, message, "its loose end is put at a junction called `nowhere`");
            }
        }
        if let Some(&known) = self.stand_ins.get(&(machine, other)) {
            return Ok(Some(known));
        }
        // Enterprise Architect draws a submachine itself, with no state around it.
        let name = other.and_then(|other| self.import.machines[other].name.clone());
        let kind = if other.is_some() { StateKind::Simple } else { StateKind::Junction };
        let at = self.import.add_state(transition, machine, None, kind)?;
        let state = &mut self.import.machines[machine].states[at];
        (state.name, state.region, state.machine) = (name.clone().unwrap_or("nowhere".into()), other.is_some(), name);
        self.stand_ins.insert((machine, other), at);
        Ok(Some(at))
    }
}
