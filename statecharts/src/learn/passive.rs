//! Learning from recordings alone, by merging the states of their prefix tree.
//!
//! Recordings show only what is allowed, so nothing contradicts a machine of one state. Two states are therefore merged
//! only on evidence: the same exchange leads to both, or the same exchanges leave them. States among which the
//! recordings go round are then made one, so that messages which came in several orders may come in any.

use super::mealy::{Edge, Input, Mealy, Output};
use midfuzz_core::Side;
use midfuzz_core::conversation::{Action, Conversation};
use std::collections::{BTreeMap, BTreeSet};

/// Of a longer connection, only so many exchanges are read.
const LONGEST_TRACE: usize = 1_000;
/// Reading ends once the tree has so many states.
const MOST_STATES: usize = 5_000;

/// An input and an output, by their numbers.
type Exchange = (usize, usize);

#[derive(Clone, Default)]
struct State {
    /// Itself, until it is merged into another.
    into: usize,
    edges: BTreeMap<Exchange, usize>,
    entered_by: BTreeSet<Exchange>,
    has_ended: bool,
}

#[derive(Default)]
struct Tree {
    states: Vec<State>,
    /// States as they were before the merge that is being tried.
    undo: Vec<(usize, State)>,
}

/// The machine of the connections to the target's first address.
pub fn from_recordings(conversations: &[&Conversation]) -> Mealy {
    let target = conversations.first().map_or(Side::Server, |conversation| conversation.target);
    let (mut machine, mut outputs) = (Mealy::new(target, Vec::new(), false), Vec::<Output>::new());
    let mut tree = Tree { states: vec![State::default()], undo: Vec::new() };
    for (greeting, trace) in conversations.iter().flat_map(|conversation| traces(conversation)) {
        greeting.replies.into_iter().for_each(|reply| {
            if machine.greeting.replies.iter().all(|known| known.kind() != reply.kind()) {
                machine.greeting.hear(reply);
            }
        });
        let mut at = 0;
        for (input, output) in trace.into_iter().take(LONGEST_TRACE.min(MOST_STATES.saturating_sub(tree.states.len())))
        {
            let has_ended = output.ends;
            let exchange = (
                number(&mut machine.inputs, input, |one, other| one.label == other.label),
                number(&mut outputs, output, Output::eq),
            );
            let fresh = tree.states.len();
            at = *tree.states[at].edges.entry(exchange).or_insert(fresh);
            if at == fresh {
                tree.states.push(State { into: at, entered_by: [exchange].into(), has_ended, ..State::default() });
            }
        }
    }
    tree.merge_on_evidence();
    tree.merge_cycles();
    let kept = tree.reachable(0);
    for &state in &kept {
        let edge = |(&(input, output), &to): (&Exchange, &usize)| {
            let to = kept.iter().position(|kept| *kept == tree.find(to)).unwrap_or_default();
            Edge { input, output: outputs[output].clone(), to }
        };
        machine.states.push(tree.states[state].edges.iter().map(edge).collect());
    }
    machine
}

fn number<T>(known: &mut Vec<T>, new: T, same: impl Fn(&T, &T) -> bool) -> usize {
    known.iter().position(|known| same(known, &new)).unwrap_or_else(|| {
        known.push(new);
        known.len() - 1
    })
}

/// Each message, with all that the target did before the next.
type Turns = Vec<(Input, Output)>;

/// For each connection: the greeting and the turns.
fn traces(conversation: &Conversation) -> Vec<(Output, Turns)> {
    let mut traces: BTreeMap<usize, (Output, Turns, bool)> = BTreeMap::new();
    for step in &conversation.steps {
        if let Action::Open { endpoint: 0, .. } = step.action {
            traces.insert(step.channel, Default::default());
        }
        let Some((greeting, trace, peer_closed)) = traces.get_mut(&step.channel) else { continue };
        let output = trace.last_mut().map_or(greeting, |(_, output)| output);
        match (&step.action, step.by == conversation.target) {
            (Action::Say(said), true) => output.hear(said.message.clone()),
            (Action::Say(said), false) if !output.ends => {
                trace.push((
                    Input { label: said.message.name.clone(), message: said.message.clone() },
                    Output::default(),
                ));
            }
            (Action::Close, true) if !*peer_closed => output.end(),
            (Action::Close, false) => *peer_closed = true,
            _ => {}
        }
    }
    traces.into_values().map(|(greeting, trace, _)| (greeting, trace)).collect()
}

impl Tree {
    fn find(&self, mut state: usize) -> usize {
        while self.states[state].into != state {
            state = self.states[state].into;
        }
        state
    }

    /// From `state`, which comes first, nearest first.
    fn reachable(&self, state: usize) -> Vec<usize> {
        let (mut all, mut seen, mut next) = (vec![state], BTreeSet::from([state]), 0);
        while let Some(&state) = all.get(next) {
            all.extend(self.states[state].edges.values().map(|to| self.find(*to)).filter(|to| seen.insert(*to)));
            next += 1;
        }
        all
    }

    /// Merges two states, and those that the same exchanges lead to from them. Gives how many exchanges they share, or
    /// `None` if an input draws only other answers in one than in the other. `revert` takes it back.
    fn merge(&mut self, one: usize, other: usize) -> Option<usize> {
        self.undo.clear();
        let (mut pairs, mut shared) = (vec![(one, other)], 0);
        while let Some((one, other)) = pairs.pop() {
            let (one, other) = (self.find(one), self.find(other));
            if one == other {
                continue;
            }
            let (kept, gone) = (one.min(other), one.max(other));
            let (old, new) = (self.states[kept].clone(), self.states[gone].clone());
            let differs = |&(input, _): &Exchange| {
                let mut known = old.edges.range((input, 0)..=(input, usize::MAX)).peekable();
                known.peek().is_some() && known.all(|(exchange, _)| !new.edges.contains_key(exchange))
            };
            if old.has_ended != new.has_ended || new.edges.keys().any(differs) {
                return None;
            }
            self.states[gone].into = kept;
            self.states[kept].entered_by.extend(&new.entered_by);
            for (&exchange, &to) in &new.edges {
                let known = *self.states[kept].edges.entry(exchange).or_insert(to);
                shared += usize::from(old.edges.contains_key(&exchange));
                pairs.push((known, to));
            }
            self.undo.extend([(kept, old), (gone, new)]);
        }
        Some(shared)
    }

    fn revert(&mut self) {
        while let Some((at, state)) = self.undo.pop() {
            self.states[at] = state;
        }
    }

    /// Nearest first, each state goes into the settled one for which there is most evidence, or is settled itself.
    fn merge_on_evidence(&mut self) {
        let mut settled = vec![0];
        while let Some(next) = self.reachable(0).into_iter().find(|state| !settled.contains(state)) {
            let mut best = (0, None);
            for &old in &settled {
                let (one, other) = (&self.states[old], &self.states[next]);
                let alike = usize::from(other.has_ended || !one.entered_by.is_disjoint(&other.entered_by));
                if let Some(evidence) = self.merge(old, next).map(|shared| shared + alike).filter(|it| *it > best.0) {
                    best = (evidence, Some(old));
                }
                self.revert();
            }
            match best.1 {
                Some(old) => _ = self.merge(old, next),
                None => settled.push(next),
            }
            settled = settled.into_iter().map(|state| self.find(state)).collect();
        }
    }

    /// The first state is left out: a way back to it is a log-out, and what lies between is not allowed before.
    fn merge_cycles(&mut self) {
        let Some(first) = self.states.first_mut() else { return };
        let first_edges = std::mem::take(&mut first.edges);
        let starts: Vec<usize> = first_edges.values().flat_map(|to| self.reachable(self.find(*to))).collect();
        for state in BTreeSet::from_iter(starts) {
            for other in self.reachable(self.find(state)) {
                let (state, other) = (self.find(state), self.find(other));
                if state != 0
                    && other != 0
                    && self.reachable(other).contains(&state)
                    && self.merge(state, other).is_none()
                {
                    self.revert();
                }
            }
        }
        self.states[0].edges.extend(first_edges);
    }
}
