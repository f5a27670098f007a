//! A chart's own rules as Promela expressions: when a transition is ready, and what leaving and entering do.

use super::script::Scripts;
use super::{Names, all, any};
use crate::machine::{Condition, Event, Machine};
use crate::script::Expr;
use midfuzz_core::chart::{Guard, StateKind, Trigger};
use midfuzz_core::{Name, Side};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

/// Ways through junctions that are written out.
const MAX_WAYS: usize = 1_000_000;

pub(super) struct Rules<'a> {
    pub machine: &'a Machine,
    pub names: &'a Names,
    pub scripts: Scripts<'a>,
    pub events: &'a [Event],
    /// The names of the events that the machine raises or sends itself.
    pub raised: Vec<String>,
    /// The atoms that may go either way, of those that have been written since this was last emptied.
    pub open_atoms: RefCell<BTreeSet<usize>>,
    pub ways: Cell<usize>,
}

/// The text for an atom that may go either way.
pub(super) type Answer<'a> = &'a dyn Fn(usize) -> String;

impl Rules<'_> {
    pub(super) fn on(&self, state: usize) -> String {
        if state == self.machine.top() { "1".into() } else { format!("on[{}]", self.names.states[state]) }
    }

    pub(super) fn is_too_branched(&self) -> bool {
        self.ways.get() > MAX_WAYS
    }

    fn condition(&self, condition: &Condition, answer: Answer) -> String {
        match condition {
            Condition::Not(inner) => format!("(!{})", self.condition(inner, answer)),
            Condition::All(parts) => all(parts.iter().map(|part| self.condition(part, answer))),
            Condition::Atom(at) => self.atom(*at, answer),
        }
    }

    fn atom(&self, at: usize, answer: Answer) -> String {
        let bounds = self.machine.atoms[at].expr.as_ref().map(|expr| self.scripts.bounds(expr));
        let [surely, possibly] = bounds.unwrap_or(["0".into(), "1".into()]);
        if surely == possibly {
            return surely;
        }
        self.open_atoms.borrow_mut().insert(at);
        any([surely, all([possibly, answer(at)])])
    }

    pub(super) fn allows(&self, transition: usize, answer: Answer) -> String {
        all(self.machine.edges[transition].guard.iter().map(|guard| self.condition(guard, answer)))
    }

    /// Its guard holds, and the join or junction that it leads to lets it through.
    pub(super) fn is_open(&self, transition: usize, seen: &[usize], answer: Answer) -> String {
        let (machine, model) = (self.machine, &self.machine.model);
        self.ways.set(self.ways.get() + 1);
        let further = match model.transitions[transition].targets[..] {
            [join] if machine.kind(join) == StateKind::Join => {
                all(machine.edges[transition].along.iter().map(|&other| {
                    let (own, mut needs) = (&model.transitions[other], vec![self.allows(other, answer)]);
                    needs.extend(own.source.map(|source| self.on(source)));
                    let must_complete = |source: &usize| {
                        own.triggers == [Trigger::Done] && !machine.vertices[*source].children.is_empty()
                    };
                    needs.extend(own.source.filter(must_complete).map(|source| self.is_complete(source)));
                    all(needs)
                }))
            }
            [junction] if seen.contains(&junction) || seen.len() > 64 || self.is_too_branched() => "0".into(),
            [junction] if machine.kind(junction) == StateKind::Junction => {
                let (exits, seen) = (&machine.vertices[junction].exits, [seen, &[junction]].concat());
                let is_stop =
                    exits.is_empty() || exits.iter().any(|&exit| !model.transitions[exit].triggers.is_empty());
                if is_stop { "1".into() } else { any(exits.iter().map(|&exit| self.is_open(exit, &seen, answer))) }
            }
            _ => "1".into(),
        };
        all([self.allows(transition, answer), further])
    }

    /// The first open transition out of a junction.
    pub(super) fn way(&self, junction: usize, answer: Answer) -> String {
        let exits = self.machine.vertices[junction].exits.iter().rev();
        let exits = exits.filter(|&&exit| self.machine.model.transitions[exit].triggers.is_empty());
        exits.fold("NONE".into(), |rest, &exit| {
            format!("({} -> {exit} : {rest})", self.is_open(exit, &[junction], answer))
        })
    }

    pub(super) fn is_triggered_by(&self, transition: usize, event: &Event, answer: Answer) -> String {
        let Event::Message { name: sent, by: from } = event else { return "0".into() };
        let agrees = |by: Option<Side>| by.zip(*from).is_none_or(|(by, from)| by == from);
        any(self.machine.model.transitions[transition].triggers.iter().map(|trigger| match trigger {
            Trigger::Message { name, by } => {
                u8::from(agrees(*by) && name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(sent))).to_string()
            }
            Trigger::Event(event) => {
                let aliases = self.aliases(event, sent).filter(|_| &**event != "*");
                let each = aliases.map(|pattern| {
                    let guard = pattern.guard.iter().map(|guard| self.field_guard(guard, answer));
                    if agrees(pattern.by) { all(guard) } else { "0".into() }
                });
                let each: Vec<String> = each.collect();
                if each.is_empty() { u8::from(self.machine.describes(event, sent)).to_string() } else { any(each) }
            }
            _ => "0".into(),
        }))
    }

    fn aliases(&self, event: &str, message: &str) -> impl Iterator<Item = &midfuzz_core::chart::Pattern> {
        let is_named = |names: &[Name]| names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case(message));
        let aliases = self.machine.model.aliases.iter().filter(move |it| self.machine.describes(event, &it.event));
        aliases.map(|alias| &alias.pattern).filter(move |pattern| is_named(&pattern.names))
    }

    fn field_guard(&self, guard: &Guard, answer: Answer) -> String {
        match guard {
            Guard::Not(inner) => format!("(!{})", self.field_guard(inner, answer)),
            Guard::All(parts) => all(parts.iter().map(|part| self.field_guard(part, answer))),
            _ => all(self.machine.atoms.iter().position(|atom| atom.guard == *guard).map(|at| self.atom(at, answer))),
        }
    }

    /// The causes from inside the machine that trigger a transition.
    pub(super) fn inner_causes(&self, transition: usize) -> Vec<String> {
        let own = &self.machine.model.transitions[transition];
        let mut causes = Vec::from_iter(own.triggers.is_empty().then(|| "NOTHING".to_owned()));
        for trigger in &own.triggers {
            match (trigger, own.source) {
                (Trigger::Event(event), _) => causes.extend(self.raised_as(event)),
                (Trigger::Done, Some(source)) => causes.push(format!("DONE + {}", self.names.states[source])),
                _ => {}
            }
        }
        causes
    }

    pub(super) fn raised_as(&self, event: &str) -> impl Iterator<Item = String> {
        let described = (0..self.raised.len()).filter(move |&at| self.machine.describes(event, &self.raised[at]));
        described.map(|at| format!("RAISED + {at}"))
    }

    pub(super) fn is_deferred_as(&self, event: &str, message: &str) -> bool {
        self.machine.describes(event, message) || self.aliases(event, message).any(|pattern| !pattern.names.is_empty())
    }

    pub(super) fn is_complete(&self, state: usize) -> String {
        let (machine, children) = (self.machine, &self.machine.vertices[state].children);
        match machine.kind(state) {
            _ if children.is_empty() => u8::from(machine.model.states[state].region).to_string(),
            StateKind::Parallel => all(children.iter().map(|&child| self.is_complete(child))),
            _ => any(children
                .iter()
                .filter(|&&child| machine.kind(child) == StateKind::Final)
                .map(|&child| self.on(child))),
        }
    }

    pub(super) fn has_ended(&self) -> String {
        any(self.machine.model.states.iter().enumerate().map(|(at, state)| match (state.kind, state.parent) {
            (StateKind::Terminate, _) | (StateKind::Final, None) => self.on(at),
            (_, None) if state.region => all([self.on(at), self.is_complete(at)]),
            _ => "0".into(),
        }))
    }

    /// The shortest of a transition's timeouts.
    pub(super) fn delay(&self, transition: usize) -> Option<u64> {
        let triggers = self.machine.model.transitions[transition].triggers.iter();
        triggers.filter_map(|it| if let Trigger::After(delay) = it { Some(*delay) } else { None }).min()
    }

    fn event(raised: &mut Vec<String>, name: &str) -> String {
        let at = raised.iter().position(|known| known == name).unwrap_or(raised.len());
        raised.extend((at == raised.len()).then(|| name.to_owned()));
        format!("RAISED + {at}")
    }

    pub(super) fn statements(&mut self, scripts: &[Expr]) -> Result<Vec<String>, String> {
        let each =
            scripts.iter().map(|it| self.scripts.statement(it, &mut |name| Rules::event(&mut self.raised, name)));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn set_timers(&self, vertex: usize, to: u8) -> Vec<String> {
        let timed = self.machine.vertices[vertex].exits.iter().filter(|&&exit| self.delay(exit).is_some());
        timed.map(|exit| format!("armed[{exit}] = {to}")).collect()
    }

    pub(super) fn leaving(&mut self, state: usize) -> Result<Vec<String>, String> {
        Ok([self.statements(&self.machine.vertices[state].exit)?, self.set_timers(state, 0)].concat())
    }

    pub(super) fn entering(&mut self, vertex: usize) -> Result<Vec<String>, String> {
        let machine = self.machine;
        let mut statements = [self.statements(&machine.vertices[vertex].entry)?, self.set_timers(vertex, 1)].concat();
        if machine.kind(vertex) == StateKind::Final {
            let mut complete = Vec::new();
            for (level, state) in machine.model.lineage(vertex).skip(1).enumerate() {
                if level > 0 && machine.kind(state) != StateKind::Parallel {
                    break;
                }
                complete.extend((level > 0).then(|| self.is_complete(state)));
                let event = Rules::event(&mut self.raised, &format!("done.state.{}", machine.model.states[state].name));
                let posts = [format!("post(INTERNAL, {event})")].into_iter().chain(self.note_complete(state));
                statements.push(format!(
                    "if :: {} -> {} :: else fi",
                    all(complete.clone()),
                    posts.collect::<Vec<_>>().join("; ")
                ));
            }
        } else if vertex != machine.top() && machine.vertices[vertex].children.is_empty() {
            statements.extend(self.note_complete(vertex));
        }
        Ok(statements)
    }

    fn note_complete(&self, state: usize) -> Option<String> {
        let mut exits = self.machine.vertices[state].exits.iter();
        let is_awaited = exits.any(|&exit| self.machine.model.transitions[exit].triggers.contains(&Trigger::Done));
        is_awaited.then(|| format!("post(COMPLETE, DONE + {})", self.names.states[state]))
    }
}
