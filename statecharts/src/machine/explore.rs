//! Stepping with no message at hand and no clock, for whoever searches a chart: its events, and all that each can lead
//! to. A guard on a message's fields, or in another language, goes either way.

use super::configuration::Cause;
use super::run::Run;
use super::{Configuration, Machine, Step};
use crate::script::quoted;
use midfuzz_core::chart::Trigger;
use midfuzz_core::{Name, Side};
use std::collections::HashSet;

/// Ways that one step can go. Past it, the last is given as not settled.
pub(crate) const MAX_WAYS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Event {
    /// The name `*` stands for any message that the chart does not name.
    Message { name: Name, by: Option<Side> },
    /// The time of this transition is up.
    Timeout(usize),
    /// An event that a script sent with a delay arrives.
    Delayed,
}

impl Machine {
    /// All that can come from outside. A message has a side wherever some trigger tells the sides apart.
    pub(crate) fn events(&self) -> Vec<Event> {
        let (model, mut named, mut timers) = (&self.model, Vec::<(Name, Option<Side>)>::new(), Vec::new());
        for (at, trigger) in
            model.transitions.iter().enumerate().flat_map(|(at, it)| it.triggers.iter().map(move |it| (at, it)))
        {
            match trigger {
                Trigger::Message { name, by } => named.push((name.clone().unwrap_or("*".into()), *by)),
                Trigger::Event(event) if self.is_own(event) || self.is_aliased(event) => {}
                Trigger::Event(event) => named.push((event.clone(), None)),
                Trigger::After(_) => timers.push(Event::Timeout(at)),
                _ => {}
            }
        }
        for pattern in model.aliases.iter().map(|alias| &alias.pattern) {
            named.extend(pattern.names.is_empty().then(|| ("*".into(), pattern.by)));
            named.extend(pattern.names.iter().map(|name| (name.clone(), pattern.by)));
        }
        let key = |name: &Name| if model.case_sensitive { name.to_string() } else { name.to_ascii_lowercase() };
        let sided: HashSet<String> = named.iter().filter(|(_, by)| by.is_some()).map(|(name, _)| key(name)).collect();
        let (mut seen, mut events) = (HashSet::new(), Vec::new());
        for (name, by) in &named {
            let splits = by.is_none() && (sided.contains(&key(name)) || sided.contains("*"));
            let sides = if splits { vec![Some(Side::Client), Some(Side::Server)] } else { vec![*by] };
            let new = sides.into_iter().filter(|by| seen.insert((key(name), *by)));
            events.extend(new.map(|by| Event::Message { name: name.clone(), by }));
        }
        events.extend(timers);
        events.extend(self.scripts().any(|text| text.contains("send(")).then_some(Event::Delayed));
        events
    }

    /// Whether the machine itself raises or sends this event, so that no message is taken to have its name.
    pub(crate) fn is_own(&self, event: &str) -> bool {
        let name = quoted(event);
        let name = &name[1..name.len() - 1];
        let names_it = |rest: &str| {
            let rest = rest.trim_start().strip_prefix(['\'', '"']).and_then(|rest| rest.strip_prefix(name));
            rest.is_some_and(|rest| rest.starts_with(['\'', '"', '.']))
        };
        let calls = |text: &String, call| text.split(call).skip(1).any(names_it);
        ["done.state", "done.invoke", "error.execution", "error.communication"]
            .iter()
            .any(|own| self.describes(own, event))
            || self.scripts().any(|text| calls(text, "raise(") || calls(text, "send("))
    }

    pub(crate) fn is_aliased(&self, event: &str) -> bool {
        event != "*" && self.model.aliases.iter().any(|alias| self.describes(event, &alias.event))
    }

    fn scripts(&self) -> impl Iterator<Item = &String> {
        let of_states = self.model.states.iter().flat_map(|state| state.entry.iter().chain(&state.exit));
        of_states.chain(self.model.transitions.iter().flat_map(|it| &it.effects)).chain(&self.model.entry)
    }

    /// Every way that the machine can start.
    pub(crate) fn starts(&self) -> Vec<Step> {
        every_way(|answers| self.start_with(answers))
    }

    /// Every way that `event` can go at `at`. Empty if the chart cannot take it there. A timeout can pass whenever its
    /// state has no shorter one left, and is a step even where its guard fails.
    pub(crate) fn successors(&self, at: &Configuration, event: &Event) -> Vec<Step> {
        let ring = |timer: usize| every_way(move |answers| self.ring(at, timer, 0, answers));
        match event {
            Event::Message { name, .. } if !self.may_take(at, name) => Vec::new(),
            Event::Message { name, by } => {
                let take = |answers: &[bool]| {
                    Run::new(self, at.clone(), None, 0, answers).take(Cause::Message(name.clone(), *by))
                };
                let mut steps = every_way(take);
                steps.retain(|step| step.charted || !step.settled);
                steps
            }
            Event::Timeout(transition) => {
                let source = |transition: &usize| self.model.transitions[*transition].source;
                let is_sibling =
                    |cause: &Cause| matches!(cause, Cause::Timeout(it) if source(it) == source(transition));
                let first = at.waiting.iter().position(|it| is_sibling(&it.cause));
                first.filter(|&timer| at.waiting[timer].cause == Cause::Timeout(*transition)).map_or(Vec::new(), ring)
            }
            Event::Delayed => {
                let is_sent = |timer: &usize| {
                    at.waiting[*timer].due.is_some() && matches!(at.waiting[*timer].cause, Cause::Raised(..))
                };
                (0..at.waiting.len()).filter(is_sent).flat_map(ring).collect()
            }
        }
    }

    /// A quick look, which allocates nothing: false only if no active state could take or defer the message.
    fn may_take(&self, at: &Configuration, message: &str) -> bool {
        let exits = self.active(at).chain([self.top()]).flat_map(|state| &self.vertices[state].exits);
        exits.flat_map(|&exit| &self.model.transitions[exit].triggers).any(|trigger| match trigger {
            Trigger::Message { name, .. } => name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(message)),
            Trigger::Event(event) => self.describes(event, message) || self.is_aliased(event),
            _ => false,
        }) || self.active(at).any(|state| !self.model.states[state].defer.is_empty())
    }
}

/// Runs a step again for each other set of answers to what it had to assume.
fn every_way(run: impl Fn(&[bool]) -> Step) -> Vec<Step> {
    let (mut steps, mut answers) = (Vec::new(), Vec::new());
    loop {
        let mut step = run(&answers);
        let last = step.assumed.iter().rposition(|(_, answer)| *answer);
        answers = step.assumed[..last.unwrap_or(0)].iter().map(|(_, answer)| *answer).collect();
        step.settled &= last.is_none() || steps.len() + 1 < MAX_WAYS;
        let is_last = last.is_none() || !step.settled && steps.len() + 1 >= MAX_WAYS / 256;
        steps.push(step);
        if is_last {
            return steps;
        }
        answers.push(false);
    }
}
