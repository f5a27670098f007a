//! What a UML machine does: its transitions with their triggers, guards and effects, and what its states run.

use super::elements::{class, role, text};
use super::{Reader, is_machine, kind};
use crate::import::content::remark;
use crate::import::label;
use crate::import::xml::Tag;
use midfuzz_core::chart::{Guard, StateKind, Transition, Trigger, Variable};
use midfuzz_core::text::SourceError;
use std::collections::{HashMap, HashSet};

impl<'a> Reader<'a, '_> {
    pub(super) fn connect(&mut self, vertices: &[Tag<'a>], transitions: &[Tag<'a>]) -> Result<(), SourceError> {
        let elements = self.elements;
        let listed = |property: &'static str| -> HashMap<usize, Tag> {
            let of = |vertex: &Tag<'a>| {
                let vertex = *vertex;
                elements.linked(vertex, property).into_iter().map(move |it| (it.index, vertex))
            };
            vertices.iter().flat_map(of).collect()
        };
        let (outgoing, incoming) = (listed("outgoing"), listed("incoming"));
        let (mut found, mut triggered) = (Vec::new(), HashSet::new());
        for &tag in transitions {
            let is_inner = tag.parent().is_some_and(|parent| role(parent) == "internalTransition");
            let owner = tag.ancestors().find(|outer| kind(*outer).is_some()).filter(|_| is_inner);
            let source = elements.first(tag, "source").or(outgoing.get(&tag.index).copied()).or(owner);
            let target = elements.first(tag, "target").or(incoming.get(&tag.index).copied());
            let ends = [source, target].into_iter().flatten().filter(|end| !is_machine(*end));
            let home = ends.chain(tag.ancestors()).chain(source).find_map(|it| self.places.get(&it.index));
            let Some(machine) = home.map(|(machine, _)| *machine).or((!self.import.machines.is_empty()).then_some(0))
            else {
                continue;
            };
            triggered.extend((!elements.linked(tag, "trigger").is_empty()).then_some(machine));
            found.push((tag, machine, source.filter(|it| kind(*it) != Some(StateKind::Final)), target, is_inner));
        }
        for (tag, machine, source, target, is_inner) in found {
            let (mut transition, way) = (Transition::default(), text(tag, "kind").unwrap_or_default().to_lowercase());
            let is_loop = source.zip(target).is_none_or(|(source, target)| source.index == target.index);
            transition.source = self.end(tag, machine, source)?;
            let from = transition.source.map_or(StateKind::Simple, |at| self.import.machines[machine].states[at].kind);
            if from.is_pseudo() || !(is_inner || way == "internal" && is_loop) {
                transition.targets.extend(self.end(tag, machine, target)?);
            }
            let model = &self.import.machines[machine];
            let is_inward =
                transition.targets.iter().any(|&to| model.lineage(to).skip(1).any(|it| Some(it) == transition.source));
            transition.internal = is_inward && (way == "local" || way == "internal");
            self.label(tag, from, triggered.contains(&machine), &mut transition);
            self.import.machines[machine].transitions.push(transition);
        }
        self.import.machines.iter_mut().for_each(find_joins);
        Ok(())
    }

    /// In a machine that has no triggers at all, people have written them as the names of the transitions.
    fn label(&mut self, tag: Tag<'a>, from: StateKind, has_triggers: bool, transition: &mut Transition) {
        let (elements, mut changes) = (self.elements, Vec::new());
        for trigger in [elements.linked(tag, "trigger"), elements.linked(tag, "referred")].concat() {
            let event = elements.first(trigger, "event").unwrap_or(trigger);
            match elements.body(event).filter(|_| class(event).starts_with("Change")) {
                Some(condition) => changes.extend(label::guard(condition)),
                None => {
                    let new = self.trigger(trigger).filter(|new| !transition.triggers.contains(new));
                    transition.triggers.extend(new);
                }
            }
        }
        let constraint = elements.first(tag, "guard").or(elements.first(tag, "preCondition"));
        transition.guard = constraint.and_then(|it| elements.body(it).or(text(it, "name"))).and_then(label::guard);
        transition.effects = self.behaviours(tag, &["effect"]);
        let is_given =
            |name: &&str| !name.trim_end_matches(|c: char| !c.is_alphabetic()).eq_ignore_ascii_case("transition");
        if let Some(name) = text(tag, "name").filter(|_| !has_triggers).filter(is_given) {
            label::apply(name, from, transition);
        }
        for guard in changes.iter().chain(&transition.guard) {
            if let Guard::Expression(text) = guard {
                self.import.placed(constraint.unwrap_or(tag), text.clone());
            }
        }
        match changes.into_iter().next().filter(|_| transition.triggers.is_empty()) {
            // A change that cannot be watched for is an event like any other, and one that can is a guard.
            Some(Guard::Expression(text)) if !text.contains(['=', '<', '>']) => {
                transition.triggers.extend(label::trigger(&text))
            }
            Some(change) => {
                transition.guard = Some(Guard::All([change].into_iter().chain(transition.guard.take()).collect()))
            }
            None => label::complete(from, transition),
        }
    }

    fn trigger(&mut self, trigger: Tag<'a>) -> Option<Trigger> {
        let elements = self.elements;
        let event = elements.first(trigger, "event").unwrap_or(trigger);
        let cause = elements.first(event, "signal").or(elements.first(event, "operation"));
        let name = [cause, Some(event), Some(trigger)].into_iter().flatten().find_map(|it| text(it, "name"));
        if class(event).starts_with("Time") {
            let when = elements.body(event).or(name).unwrap_or("timeout");
            return Some(label::time(when).map(Trigger::After).unwrap_or_else(|| {
                self.import.note(
                    event,
                    format!("`{when}` is not a length of time"),
                    "it is read as the name of an event",
                );
                Trigger::Event(label::tidy(when).into())
            }));
        }
        let found =
            name.and_then(label::trigger).or((class(event) == "AnyReceiveEvent").then(|| Trigger::Event("*".into())));
        found.or_else(|| {
            self.import.note(trigger, "this trigger names no event", "it is called `unnamed`");
            Some(Trigger::Event("unnamed".into()))
        })
    }

    /// Each as its text or, if it has only a name, as a remark.
    fn behaviours(&mut self, tag: Tag<'a>, properties: &[&str]) -> Vec<String> {
        let elements = self.elements;
        let all = properties.iter().flat_map(|property| elements.linked(tag, property));
        let steps =
            all.flat_map(|it| if class(it) == "ActionSequence" { elements.linked(it, "action") } else { vec![it] });
        let script = |it: Tag<'a>| Some((it, elements.body(it).map(String::from).or(text(it, "name").map(remark))?));
        steps.filter_map(script).map(|(it, script)| self.import.placed(it, script)).collect()
    }

    /// What a vertex runs, defers and refers to. States have their names by now.
    pub(super) fn describe(&mut self, tag: Tag<'a>) {
        let (elements, Some(&(machine, Some(at)))) = (self.elements, self.places.get(&tag.index)) else { return };
        if super::is_point(tag) {
            let point =
                elements.first(tag, "entry").or(elements.first(tag, "exit")).and_then(|it| self.places.get(&it.index));
            let name = point.and_then(|(machine, at)| Some(self.import.machines[*machine].states[(*at)?].name.clone()));
            self.import.machines[machine].states[at].point = name;
        }
        if !matches!(kind(tag), Some(StateKind::Simple | StateKind::Parallel)) {
            return;
        }
        let (entry, exit) = (self.behaviours(tag, &["entry", "doActivity"]), self.behaviours(tag, &["exit"]));
        let deferred = [elements.linked(tag, "deferrableTrigger"), elements.linked(tag, "deferrableEvent")].concat();
        let deferred = deferred.into_iter().filter_map(|trigger| self.trigger(trigger));
        let defer = deferred.filter_map(|it| if let Trigger::Event(name) = it { Some(name) } else { None }).collect();
        let referred = elements.first(tag, "submachine");
        // Visual Paradigm wraps the machine in another.
        let candidates = referred.into_iter().flat_map(|outer| [outer].into_iter().chain(outer.children()));
        let candidates: Vec<_> =
            candidates.filter_map(|it| Some(&self.import.machines[*self.machines.get(&it.index)?])).collect();
        let inner =
            candidates.iter().find(|it| !it.states.is_empty()).or(candidates.first()).and_then(|it| it.name.clone());
        if inner.is_none() && (referred.is_some() || tag.attribute("submachine").is_some()) {
            self.import.note(tag, "this state's submachine is not in the file", "export the whole model to follow it");
        }
        let state = &mut self.import.machines[machine].states[at];
        (state.entry, state.exit, state.defer, state.machine) = (entry, exit, defer, inner);
    }

    /// The attributes of the machine or its class that have a first value, and that its own scripts work on. Any other
    /// is changed by code that is not here, and so is unknown.
    pub(super) fn variables(&mut self, tag: Tag<'a>) {
        let (elements, model) = (self.elements, &mut self.import.machines[self.machines[&tag.index]]);
        let mut scope = crate::script::Scope::default();
        let of_states = model.states.iter().flat_map(|state| state.entry.iter().chain(&state.exit));
        of_states.chain(model.transitions.iter().flat_map(|it| &it.effects)).for_each(|text| _ = scope.script(text));
        for attribute in
            [tag].into_iter().chain(tag.parent()).flat_map(|owner| elements.linked(owner, "ownedAttribute"))
        {
            let name = text(attribute, "name").and_then(|name| scope.variables.iter().position(|it| **it == *name));
            if let Some((at, value)) = name.zip(elements.body(attribute)) {
                model.variables.push(Variable { name: scope.variables.remove(at), value: value.to_owned() });
            }
        }
    }
}

/// Enterprise Architect has one bar for both, and calls it a fork.
fn find_joins(model: &mut midfuzz_core::chart::Model) {
    let mut ways = vec![(0, 0); model.states.len()];
    for transition in &model.transitions {
        transition.targets.iter().for_each(|&target| ways[target].0 += 1);
        transition.source.iter().for_each(|&source| ways[source].1 += 1);
    }
    for (state, (ways_in, ways_out)) in model.states.iter_mut().zip(ways) {
        if state.kind == StateKind::Fork && ways_in > 1 && ways_out == 1 {
            state.kind = StateKind::Join;
        }
    }
}
