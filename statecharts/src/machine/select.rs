//! Which transitions an event enables, and which of those are taken together.

use super::Condition;
use super::configuration::Cause;
use super::run::Run;
use crate::fields;
use midfuzz_core::Side;
use midfuzz_core::chart::{StateKind, Trigger};

/// Junctions in a row that are looked through beforehand. Any further one acts as a choice.
const MAX_JUNCTIONS: usize = 64;

/// A transition with those that go along with it.
pub(super) struct Move {
    pub(super) transitions: Vec<usize>,
    source: usize,
    pub(super) targets: Vec<usize>,
    /// The vertex whose states are left and entered; `None` with no targets.
    pub(super) domain: Option<usize>,
}

impl Run<'_> {
    /// Takes what `cause` enables, or with none the transitions that have no trigger. False if there is nothing.
    pub(super) fn fire(&mut self, cause: Option<&Cause>) -> bool {
        let (machine, mut enabled) = (self.machine, Vec::new());
        let at = &self.step.configuration;
        let is_leaf = |state: &usize| at.ones(machine.vertices[*state].inside.clone()).next().is_none();
        for leaf in machine.active(at).filter(is_leaf).collect::<Vec<_>>() {
            let outwards = machine.model.lineage(leaf).chain([machine.top()]);
            let mut exits = outwards.flat_map(|state| &machine.vertices[state].exits).copied();
            let first =
                exits.find(|exit| enabled.contains(exit) || self.is_triggered(*exit, cause) && self.is_open(*exit));
            enabled.extend(first.filter(|exit| !enabled.contains(exit)));
        }
        self.take_together(enabled)
    }

    /// Goes on from the pseudostates that are active. False if none has a way on.
    pub(super) fn pass(&mut self) -> bool {
        let (machine, mut enabled) = (self.machine, Vec::new());
        let points = machine.active(&self.step.configuration).filter(|&state| machine.kind(state).is_pseudo());
        for point in points.collect::<Vec<_>>() {
            let exits = &machine.vertices[point].exits;
            let chosen = self.route.iter().rposition(|exit| exits.contains(exit)).map(|at| self.route.remove(at));
            let mut exits = exits.iter().copied();
            enabled.extend(chosen.or_else(|| exits.find(|&exit| self.is_triggered(exit, None) && self.is_open(exit))));
        }
        self.take_together(enabled)
    }

    fn is_triggered(&mut self, transition: usize, cause: Option<&Cause>) -> bool {
        let machine = self.machine;
        let own = &machine.model.transitions[transition];
        let Some(cause) = cause else { return own.triggers.is_empty() };
        own.triggers.iter().any(|trigger| match (trigger, cause) {
            (Trigger::Message { name, by }, Cause::Message(sent, from)) => {
                agree(*by, *from) && name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(sent))
            }
            (Trigger::Event(event), Cause::Raised(name, _)) => machine.describes(event, name),
            (Trigger::Event(event), Cause::Message(name, from)) => self.stands_for(event, name, *from),
            (Trigger::After(_), Cause::Timeout(due)) => *due == transition,
            (Trigger::Done, Cause::Done(state)) => own.source == Some(*state),
            _ => false,
        })
    }

    /// An alias that names the message says all there is to say; without one, the event's own name counts.
    fn stands_for(&mut self, event: &str, message: &str, from: Option<Side>) -> bool {
        let (machine, mut is_aliased) = (self.machine, false);
        for (alias, guard) in machine.model.aliases.iter().zip(&machine.aliases) {
            let names = &alias.pattern.names;
            let is_named = names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case(message));
            if is_named && event != "*" && machine.describes(event, &alias.event) {
                is_aliased = true;
                if agree(alias.pattern.by, from) && guard.as_ref().is_none_or(|guard| self.holds(guard)) {
                    return true;
                }
            }
        }
        !is_aliased && machine.describes(event, message)
    }

    fn is_open(&mut self, transition: usize) -> bool {
        self.is_open_from(transition, &mut Vec::new())
    }

    /// Whether its guard holds, and the join or the junction that it leads to lets it through.
    fn is_open_from(&mut self, transition: usize, seen: &mut Vec<usize>) -> bool {
        let machine = self.machine;
        if !self.allows(transition) {
            return false;
        }
        let [target] = machine.model.transitions[transition].targets[..] else { return true };
        match machine.kind(target) {
            StateKind::Join => machine.edges[transition].along.iter().all(|&other| self.has_come(other)),
            StateKind::Junction if seen.contains(&target) => false,
            StateKind::Junction if seen.len() < MAX_JUNCTIONS => {
                seen.push(target);
                let exits = &machine.vertices[target].exits;
                let way = exits.iter().find(|&&exit| self.is_triggered(exit, None) && self.is_open_from(exit, seen));
                self.route.extend(way);
                // A junction that waits for a trigger, or has no way on at all, is a place to stay.
                way.is_some() || exits.is_empty() || exits.iter().any(|&exit| !self.is_triggered(exit, None))
            }
            _ => true,
        }
    }

    /// Whether one of the transitions into a join is ready.
    fn has_come(&mut self, transition: usize) -> bool {
        let (machine, at) = (self.machine, &self.step.configuration);
        let own = &machine.model.transitions[transition];
        let is_ready = own.source.is_none_or(|source| {
            let must_complete = own.triggers == [Trigger::Done] && !machine.vertices[source].children.is_empty();
            at.is_active(source) && (!must_complete || machine.is_complete(at, source))
        });
        is_ready && self.allows(transition)
    }

    fn allows(&mut self, transition: usize) -> bool {
        self.machine.edges[transition].guard.as_ref().is_none_or(|guard| self.holds(guard))
    }

    fn holds(&mut self, condition: &Condition) -> bool {
        match condition {
            Condition::Not(condition) => !self.holds(condition),
            Condition::All(conditions) => conditions.iter().all(|condition| self.holds(condition)),
            Condition::Atom(at) => {
                let atom = &self.machine.atoms[*at];
                let known = match &atom.expr {
                    Some(expr) => self.evaluate(expr).truth(),
                    None => self.fields.map(|tree| fields::holds(&atom.guard, tree)),
                };
                known.unwrap_or_else(|| self.assume(Some(*at)))
            }
        }
    }

    /// Of two that would leave the same state, the one from further in wins, and else the earlier.
    fn take_together(&mut self, enabled: Vec<usize>) -> bool {
        let (vertices, mut moves) = (&self.machine.vertices, Vec::<Move>::new());
        let holds = |outer: usize, inner: usize| vertices[outer].inside.contains(&inner);
        for transition in enabled {
            let new = self.plan(transition);
            let clashes =
                |old: &Move| old.domain.zip(new.domain).is_some_and(|(a, b)| a == b || holds(a, b) || holds(b, a));
            if moves.iter().all(|old| !clashes(old) || holds(old.source, new.source)) {
                moves.retain(|old| !clashes(old));
                moves.push(new);
            }
        }
        if !moves.is_empty() {
            self.make(&moves);
        }
        !moves.is_empty()
    }

    fn plan(&mut self, transition: usize) -> Move {
        let (machine, mut transitions) = (self.machine, vec![transition]);
        let own = &machine.model.transitions[transition];
        transitions.extend(machine.edges[transition].along.iter().filter(|&&other| self.allows(other)));
        let all = || transitions.iter().map(|&at| &machine.model.transitions[at]);
        let targets: Vec<usize> = all().flat_map(|it| &it.targets).copied().collect();
        let (source, mut ends) = (own.source.unwrap_or(machine.top()), Vec::new());
        targets.iter().for_each(|&target| self.resolve(target, &mut ends));
        ends.extend(all().skip(1).filter_map(|it| it.source));
        let holds_all = |outer: &usize| {
            machine.kind(*outer) == StateKind::Simple
                && ends.iter().all(|end| machine.vertices[*outer].inside.contains(end))
        };
        let outwards = own.source.into_iter().flat_map(|source| machine.model.lineage(source));
        let domain = || outwards.skip(usize::from(!own.internal)).find(holds_all).unwrap_or(machine.top());
        Move { domain: (!targets.is_empty()).then(domain), transitions, source, targets }
    }
}

fn agree(wanted: Option<Side>, from: Option<Side>) -> bool {
    wanted.zip(from).is_none_or(|(wanted, from)| wanted == from)
}
