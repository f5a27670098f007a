//! From the machines of a file to the one model that runs: each submachine state gets a copy of its machine's states,
//! and each entry or exit point comes to stand beside its state, so that passing it enters or leaves that state.

use crate::yaml::MAX_DEPTH;
use midfuzz_core::chart::{Model, StateKind, Transition};
use std::collections::HashSet;

const MAX_STATES: usize = 1_000_000;

pub(crate) fn link(machines: &[Model]) -> Result<Model, String> {
    let mut model = machines[0].clone();
    let mut names: HashSet<String> = model.states.iter().map(|state| state.name.to_lowercase()).collect();
    let mut at = 0;
    while let Some(state) = model.states.get(at) {
        let wanted = state.machine.as_ref();
        let inner = machines.iter().skip(1).find(|machine| wanted.is_some() && machine.name.as_ref() == wanted);
        // A machine that holds itself is unfolded no further.
        let is_new = |_: &&Model| model.lineage(at).skip(1).all(|outer| model.states[outer].machine.as_ref() != wanted);
        if let Some(inner) = inner.filter(is_new) {
            if model.states.len() + inner.states.len() > MAX_STATES || model.lineage(at).count() > 2 * MAX_DEPTH {
                let depth = 2 * MAX_DEPTH;
                return Err(format!("with its submachines, the chart is over {MAX_STATES} states or {depth} deep"));
            }
            unfold(&mut model, at, inner, &mut names);
        }
        at += 1;
    }
    // A machine that is drawn as a state is not counted as one, but runs as one.
    model.states.iter_mut().for_each(|state| state.region &= state.machine.is_none());
    move_points(&mut model);
    arrange(&mut model);
    Ok(model)
}

fn unfold(model: &mut Model, host: usize, inner: &Model, names: &mut HashSet<String>) {
    let mut places = Vec::new();
    for state in &inner.states {
        let stands_for_it =
            |own: &midfuzz_core::chart::State| own.parent == Some(host) && own.point.as_ref() == Some(&state.name);
        let is_point = matches!(state.kind, StateKind::EntryPoint | StateKind::ExitPoint);
        if let Some(own) = is_point.then(|| model.states.iter().position(stands_for_it)).flatten() {
            places.push(own);
            continue;
        }
        let mut copy = state.clone();
        while !names.insert(copy.name.to_lowercase()) {
            copy.name = format!("{}.{}", model.states[host].name, copy.name).into();
        }
        copy.parent = Some(state.parent.map_or(host, |parent| places[parent]));
        places.push(model.states.len());
        model.states.push(copy);
    }
    let placed = |states: &[usize]| states.iter().map(|&state| places[state]).collect::<Vec<_>>();
    for (state, &place) in inner.states.iter().zip(&places) {
        model.states[place].initial = placed(&state.initial);
    }
    if model.states[host].initial.is_empty() {
        model.states[host].initial = placed(&inner.initial);
    }
    model.states[host].entry.extend(inner.entry.iter().cloned());
    for transition in &inner.transitions {
        let mut copy = transition.clone();
        (copy.source, copy.targets) = (Some(copy.source.map_or(host, |source| places[source])), placed(&copy.targets));
        copy.internal |= transition.source.is_none();
        model.transitions.push(copy);
    }
    for variable in &inner.variables {
        let is_new = model.variables.iter().all(|known| known.name != variable.name);
        model.variables.extend(is_new.then(|| variable.clone()));
    }
    for alias in &inner.aliases {
        let is_new = !model.aliases.contains(alias);
        model.aliases.extend(is_new.then(|| alias.clone()));
    }
}

fn move_points(model: &mut Model) {
    for at in 0..model.states.len() {
        let (kind, parent) = (model.states[at].kind, model.states[at].parent);
        let owner = parent.and_then(|parent| model.lineage(parent).find(|&outer| !model.states[outer].region));
        let (StateKind::EntryPoint | StateKind::ExitPoint, Some(owner)) = (kind, owner) else { continue };
        let exits: Vec<&Transition> = model.transitions.iter().filter(|it| it.source == Some(at)).collect();
        if kind == StateKind::EntryPoint && exits.is_empty() {
            let mut default = Transition::default();
            (default.source, default.targets) = (Some(at), vec![owner]);
            model.transitions.push(default);
        } else if kind == StateKind::EntryPoint
            && model.states[owner].kind == StateKind::Parallel
            && exits.iter().all(|exit| exit.guard.is_none())
        {
            model.states[at].kind = StateKind::Fork;
        }
        model.states[at].parent = model.states[owner].parent;
    }
}

/// Whether two states can be active at once: one holds the other, or they are in different regions.
pub(crate) fn can_coexist(model: &Model, one: usize, other: usize) -> bool {
    let shared = model.lineage(one).find(|outer| model.lineage(other).any(|it| it == *outer));
    shared.is_some_and(|it| it == one || it == other || model.states[it].kind == StateKind::Parallel)
}

/// Puts the states in document order: each before those that it holds, and siblings as they were.
pub(crate) fn arrange(model: &mut Model) {
    let top = model.states.len();
    let mut children = vec![Vec::new(); top + 1];
    model.states.iter().enumerate().rev().for_each(|(at, state)| children[state.parent.unwrap_or(top)].push(at));
    let (mut open, mut places, mut states) = (std::mem::take(&mut children[top]), vec![0; top], Vec::new());
    while let Some(at) = open.pop() {
        places[at] = states.len();
        states.push(std::mem::take(&mut model.states[at]));
        open.append(&mut children[at]);
    }
    let of_states = states.iter_mut().flat_map(|state| state.parent.iter_mut().chain(&mut state.initial));
    let of_transitions = model.transitions.iter_mut().flat_map(|it| it.source.iter_mut().chain(&mut it.targets));
    of_states.chain(of_transitions).chain(&mut model.initial).for_each(|state| *state = places[*state]);
    model.states = states;
}
