//! Taking a set of transitions: states are left from the inside out, effects run, and states are entered in document
//! order.

use super::configuration::Cause;
use super::run::Run;
use super::select::Move;
use crate::script::Value;
use midfuzz_core::chart::{StateKind, Trigger};

#[derive(Default)]
struct Entry {
    states: Vec<usize>,
    /// The transitions of initial and history pseudostates, each with the vertex after whose entry it is taken.
    defaults: Vec<(usize, usize)>,
    /// The histories that have been looked at. A default that leads back to one is not followed again.
    histories: Vec<usize>,
}

impl Run<'_> {
    pub(super) fn enter_top(&mut self) {
        let mut entry = Entry::default();
        self.add_initial(self.machine.top(), &mut entry);
        self.arm(self.machine.top());
        self.enter(entry);
    }

    pub(super) fn make(&mut self, moves: &[Move]) {
        let (machine, at) = (self.machine, &self.step.configuration);
        let domains = moves.iter().filter_map(|it| it.domain);
        let mut leaving: Vec<usize> =
            domains.flat_map(|domain| at.ones(machine.vertices[domain].inside.clone())).collect();
        leaving.sort_unstable();
        leaving.iter().for_each(|&state| self.remember(state));
        leaving.iter().rev().for_each(|&state| self.leave(state));
        moves.iter().flat_map(|it| &it.transitions).for_each(|&transition| self.pass_along(transition));
        let mut entry = Entry::default();
        for (targets, domain) in moves.iter().filter_map(|it| Some((&it.targets, it.domain?))) {
            self.add_targets(targets, domain, &mut entry);
        }
        self.enter(entry);
    }

    fn pass_along(&mut self, transition: usize) {
        self.step.taken.push(transition);
        self.execute(&self.machine.edges[transition].effects);
    }

    /// Fills the histories of a state that is about to be left.
    fn remember(&mut self, state: usize) {
        let (machine, at) = (self.machine, &mut self.step.configuration);
        let vertex = &machine.vertices[state];
        // To pass through a pseudostate is not to have been anywhere.
        if vertex.histories.is_empty() || !vertex.children.iter().any(|&child| at.is_active(child)) {
            return;
        }
        for &history in &vertex.histories {
            for (inner, bit) in vertex.inside.clone().zip(machine.vertices[history].memory.clone()) {
                let is_kept = match machine.kind(history) {
                    _ if !at.is_active(inner) || machine.kind(inner).is_pseudo() => false,
                    StateKind::DeepHistory => {
                        !machine.vertices[inner].children.iter().any(|&child| at.is_active(child))
                    }
                    _ => machine.parent(inner) == state,
                };
                at.set(bit, is_kept);
            }
        }
    }

    fn leave(&mut self, state: usize) {
        let machine = self.machine;
        self.execute(&machine.vertices[state].exit);
        self.complete.retain(|complete| *complete != state);
        let is_own =
            |cause: &Cause| matches!(cause, Cause::Timeout(at) if machine.model.transitions[*at].source == Some(state));
        self.step.configuration.waiting.retain(|it| !is_own(&it.cause));
        self.step.configuration.set(state, false);
    }

    /// What a history stands for now, and its transition if that is the default.
    fn recollect(&self, history: usize) -> (Vec<usize>, Option<usize>) {
        let machine = self.machine;
        let (own, parent) = (&machine.vertices[history], &machine.vertices[machine.parent(history)]);
        let kept = self.step.configuration.ones(own.memory.clone());
        let kept: Vec<usize> = kept.map(|bit| bit - own.memory.start + parent.inside.start).collect();
        let default = own.exits.first().map(|&exit| (machine.model.transitions[exit].targets.clone(), Some(exit)));
        let is_sound = |(targets, _): &(Vec<usize>, _)| {
            !targets.is_empty() && targets.iter().all(|target| parent.inside.contains(target) && *target != history)
        };
        match default.filter(is_sound) {
            _ if !kept.is_empty() => (kept, None),
            Some(default) => default,
            None if machine.kind(machine.parent(history)) == StateKind::Parallel => (parent.children.clone(), None),
            None if is_sound(&parent.initial) => parent.initial.clone(),
            None => (parent.children.iter().copied().take(1).collect(), None),
        }
    }

    /// Adds the target to `ends` or, for a history, what it stands for.
    pub(super) fn resolve(&self, target: usize, ends: &mut Vec<usize>) {
        let stands_for = self.machine.kind(target).is_history().then(|| self.recollect(target).0);
        match stands_for.filter(|states| !states.is_empty()) {
            Some(states) => ends.extend(states),
            None => ends.push(target),
        }
    }

    /// Adds the targets, the states between them and `domain`, and all that those enter by default.
    fn add_targets(&self, targets: &[usize], domain: usize, entry: &mut Entry) {
        let (machine, mut ends, mut open) = (self.machine, Vec::new(), targets.to_vec());
        while let Some(target) = open.pop() {
            if !machine.kind(target).is_history() {
                ends.push(target);
            } else if !entry.histories.contains(&target) {
                entry.histories.push(target);
                let (states, default) = self.recollect(target);
                entry.defaults.extend(default.map(|transition| (machine.parent(target), transition)));
                ends.extend(states.is_empty().then(|| machine.parent(target)));
                open.extend(states);
            }
        }
        let first = entry.states.len();
        for end in ends {
            for state in machine.model.lineage(end).take_while(|state| machine.vertices[domain].inside.contains(state))
            {
                // Targets that exclude each other come only from a faulty chart; one of them wins.
                let is_rival = |other: &usize| *other != state && machine.parent(*other) == machine.parent(state);
                if machine.kind(machine.parent(state)) != StateKind::Parallel
                    && entry.states[first..].iter().any(is_rival)
                {
                    let inside = &machine.vertices[state].inside;
                    entry.states.retain(|other| !inside.contains(other));
                    break;
                }
                entry.states.extend(Some(state).filter(|state| !entry.states[first..].contains(state)));
            }
        }
        for at in first..entry.states.len() {
            self.add_inside(entry.states[at], entry);
        }
    }

    /// Adds the default states of each region of `state` that has none yet.
    fn add_inside(&self, state: usize, entry: &mut Entry) {
        let vertex = &self.machine.vertices[state];
        if self.machine.kind(state) == StateKind::Parallel {
            for &child in &vertex.children {
                if !entry.states.contains(&child) {
                    entry.states.push(child);
                    self.add_inside(child, entry);
                }
            }
        } else if !vertex.inside.is_empty() && !entry.states.iter().any(|other| vertex.inside.contains(other)) {
            self.add_initial(state, entry);
        }
    }

    fn add_initial(&self, vertex: usize, entry: &mut Entry) {
        let (targets, transition) = &self.machine.vertices[vertex].initial;
        entry.defaults.extend(transition.map(|transition| (vertex, transition)));
        self.add_targets(targets, vertex, entry);
    }

    fn enter(&mut self, mut entry: Entry) {
        let machine = self.machine;
        entry.states.sort_unstable();
        entry.defaults.dedup();
        let (later, now): (Vec<_>, Vec<_>) = entry.defaults.iter().partition(|(after, _)| entry.states.contains(after));
        now.into_iter().for_each(|(_, transition)| self.pass_along(transition));
        for state in entry.states {
            self.step.configuration.set(state, true);
            self.step.entered.push(state);
            self.execute(&machine.vertices[state].entry);
            later.iter().filter(|(after, _)| *after == state).for_each(|(_, transition)| self.pass_along(*transition));
            self.arm(state);
            if machine.kind(state) == StateKind::Final {
                self.finish(state);
            } else if machine.vertices[state].children.is_empty() {
                self.note_complete(state);
            }
        }
    }

    /// Starts the timers of the vertex's transitions.
    fn arm(&mut self, vertex: usize) {
        let machine = self.machine;
        for &exit in &machine.vertices[vertex].exits {
            for trigger in &machine.model.transitions[exit].triggers {
                if let Trigger::After(delay) = trigger {
                    self.wait(Some(*delay), Cause::Timeout(exit), None);
                }
            }
        }
    }

    fn note_complete(&mut self, state: usize) {
        let mut exits = self.machine.vertices[state].exits.iter();
        if exits.any(|&exit| self.machine.model.transitions[exit].triggers.contains(&Trigger::Done)) {
            self.complete.push_back(state);
        }
    }

    /// Tells the states that a final state completes.
    fn finish(&mut self, last: usize) {
        let machine = self.machine;
        for state in machine.model.lineage(last).skip(1) {
            if !machine.is_complete(&self.step.configuration, state) {
                break;
            }
            let data: Value = std::mem::take(&mut self.result);
            self.internal
                .push_back(Cause::Raised(format!("done.state.{}", machine.model.states[state].name).into(), data));
            self.note_complete(state);
        }
    }
}
