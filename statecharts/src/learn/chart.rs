//! A learned machine as a chart to follow or check, and as a figure to look at.

use super::mealy::{Edge, Mealy};
use midfuzz_core::chart::{Guard, Literal, Model, State, StateKind, Transition, Trigger};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_core::{Name, Side};
use std::collections::HashMap;

/// A longer value is not made a condition.
const LONGEST_VALUE: usize = 64;

struct Builder<'a> {
    machine: &'a Mealy,
    model: Model,
    /// The state in which replies of these kinds are owed, on the way to that state.
    waiting: HashMap<(Vec<String>, usize), usize>,
}

impl Mealy {
    /// A machine that was learned by asking has a state for each reply that is owed, so the chart allows just what the
    /// target does. One from recordings has such a state only where the reply decides what follows.
    pub fn model(&self) -> Model {
        let mut builder = Builder { machine: self, model: self.bare(), waiting: HashMap::new() };
        if self.is_exact {
            builder.model.initial = vec![builder.wait(&self.greeting.replies, 0)];
        } else {
            builder.allow(0, &self.greeting.replies);
        }
        for (state, edges) in self.states.iter().enumerate() {
            for input in 0..self.inputs.len() {
                builder.add(state, &edges.iter().filter(|edge| edge.input == input).collect::<Vec<_>>());
            }
        }
        builder.model
    }

    pub fn yaml(&self) -> String {
        let how = if self.is_exact { "by asking the target" } else { "from recordings" };
        format!("# Learned {how}.\n{}", crate::yaml::write(&[self.model()]))
    }

    /// One transition for each edge, with the caption for each: `/ CONNACK accepted`.
    pub fn figure(&self) -> (Model, Vec<String>) {
        let (mut model, mut captions) = (self.bare(), Vec::new());
        for (state, edge) in
            self.states.iter().enumerate().flat_map(|(state, edges)| edges.iter().map(move |it| (state, it)))
        {
            let trigger = Trigger::Message { name: Some(self.inputs[edge.input].label.clone()), by: None };
            model.transitions.push(Transition::new(Some(state), trigger, None, Some(edge.to)));
            captions.push(format!("/ {}", edge.output));
        }
        (model, captions)
    }

    /// The machine's states, each named for the first edge that leads to it.
    fn bare(&self) -> Model {
        let mut model = Model::new(Vec::new(), 0, Vec::new());
        for state in 0..self.states.len().max(1) {
            match self.states.iter().flatten().find(|edge| edge.to == state && state > 0) {
                None => add_state(&mut model, "start", StateKind::Simple),
                Some(edge) if edge.output.ends => add_state(&mut model, "closed", StateKind::Final),
                Some(edge) => {
                    add_state(&mut model, &format!("after_{}", self.inputs[edge.input].message.name), StateKind::Simple)
                }
            };
        }
        model
    }
}

fn add_state(model: &mut Model, name: &str, kind: StateKind) -> usize {
    let name: String = name.chars().take(48).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let mut names = (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}_{nth}") });
    let name = names.find(|name| model.states.iter().all(|state| !state.name.eq_ignore_ascii_case(name)));
    model.states.push(State::new(name.unwrap_or_default().into(), kind));
    model.states.len() - 1
}

impl Builder<'_> {
    /// `edges` leave `state` with one input.
    fn add(&mut self, state: usize, edges: &[&Edge]) {
        let Some(first) = edges.first() else { return };
        let (machine, message) = (self.machine, &self.machine.inputs[first.input].message);
        let answered: Vec<&&Edge> = edges.iter().filter(|edge| !edge.output.replies.is_empty()).collect();
        let to = if machine.is_exact {
            self.wait(&first.output.replies, first.to)
        } else if answered.len() < edges.len() || edges.iter().all(|edge| edge.to == first.to && !edge.output.ends) {
            edges.iter().for_each(|edge| self.allow(first.to, &edge.output.replies));
            first.to
        } else {
            let asked = add_state(&mut self.model, &format!("asked_{}", message.name), StateKind::Simple);
            for edge in answered {
                self.link(asked, &edge.output.replies[0], self.status(&edge.output.replies[0]), edge.to);
                self.allow(edge.to, &edge.output.replies[1..]);
            }
            asked
        };
        let namesakes =
            machine.inputs.iter().enumerate().filter(|(at, it)| *at != first.input && it.message.name == message.name);
        let namesakes: Vec<&Message> = namesakes.map(|(_, input)| &input.message).collect();
        self.link(state, message, difference(message, &namesakes), to);
    }

    /// The state from which these replies lead to `to`.
    fn wait(&mut self, replies: &[Message], to: usize) -> usize {
        let Some((first, rest)) = replies.split_first() else { return to };
        let key = (replies.iter().map(Message::kind).collect(), to);
        if let Some(known) = self.waiting.get(&key) {
            return *known;
        }
        let (state, next) =
            (add_state(&mut self.model, &format!("owes_{}", first.name), StateKind::Simple), self.wait(rest, to));
        self.link(state, first, self.status(first), next);
        self.waiting.insert(key, state);
        state
    }

    fn allow(&mut self, state: usize, replies: &[Message]) {
        if self.model.states[state].kind != StateKind::Final {
            replies.iter().for_each(|reply| self.link(state, reply, None, state));
        }
    }

    /// Messages that lead the same way with no condition share a transition, and it comes after those that have one.
    fn link(&mut self, from: usize, message: &Message, guard: Option<Guard>, to: usize) {
        let by: Option<Side> = Some(message.from);
        let name: Option<Name> = Some(message.name.clone()).filter(|name| !name.trim().is_empty());
        let new = Transition::new(Some(from), Trigger::Message { name, by }, guard, (to != from).then_some(to));
        let all = &mut self.model.transitions;
        let is_like = |old: &&mut Transition| {
            let same_side = matches!(old.triggers[0], Trigger::Message { by: own, .. } if own == by);
            (old.source, &old.guard, &old.targets) == (new.source, &new.guard, &new.targets) && same_side
        };
        match all.iter_mut().find(is_like) {
            Some(old) if old.triggers.contains(&new.triggers[0]) => {}
            Some(old) => old.triggers.extend(new.triggers),
            None if new.guard.is_some() => {
                let first_plain = all.iter().position(|old| old.source == new.source && old.guard.is_none());
                all.insert(first_plain.unwrap_or(all.len()), new);
            }
            None => all.push(new),
        }
    }

    /// What tells this kind of reply from the others of its name.
    fn status(&self, reply: &Message) -> Option<Guard> {
        let machine = self.machine;
        let all =
            machine.states.iter().flatten().flat_map(|edge| &edge.output.replies).chain(&machine.greeting.replies);
        let kind = reply.kind();
        difference(reply, &all.filter(|other| other.name == reply.name && other.kind() != kind).collect::<Vec<_>>())
    }
}

/// Conditions that `message` meets and none of `others` does, on status codes before numbers, and on those before text.
fn difference(message: &Message, others: &[&Message]) -> Option<Guard> {
    let mut leaves: Vec<(u8, Path, Literal)> = Vec::new();
    message.tree.walk(&mut |path, node| leaves.extend(literal(node).map(|(rank, it)| (rank, path.clone(), it))));
    leaves.sort_by_key(|(rank, ..)| *rank);
    let (mut left, mut guards) = (others.to_vec(), Vec::new());
    for (_, path, value) in leaves {
        let mut names = path.0.iter().map(|segment| (segment.name.clone(), Some(segment.nth))).collect::<Vec<_>>();
        let mut namesakes = 0;
        message.tree.walk(&mut |other, _| {
            namesakes += usize::from(other.0.last().map(|it| &it.name) == path.0.last().map(|it| &it.name))
        });
        if namesakes == 1 {
            names = names.pop().into_iter().map(|(name, _)| (name, None)).collect();
        }
        let (guard, before) = (Guard::Field { path: names, values: vec![value] }, left.len());
        left.retain(|other| crate::fields::holds(&guard, &other.tree));
        guards.extend((left.len() < before).then_some(guard));
    }
    if guards.len() > 1 { Some(Guard::All(guards)) } else { guards.pop() }
}

fn literal(node: &Node) -> Option<(u8, Literal)> {
    match (&node.value, &node.field.shape) {
        _ if node.field.role.is_derived() => None,
        (Value::Int(value), Shape::Int(int)) => {
            let rank = if int.named.is_empty() { 2 } else { u8::from(node.field.role != Role::Data) };
            Some((rank, Literal { bytes: value.to_string().into(), number: Some(*value) }))
        }
        (Value::Bytes(bytes), _) if (1..=LONGEST_VALUE).contains(&bytes.len()) => {
            Some((3, Literal { bytes: bytes.clone(), number: None }))
        }
        _ => None,
    }
}
