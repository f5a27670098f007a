//! From a model to its machine: indexes of the hierarchy, and the trees of its guards and scripts.

use super::{Atom, Condition, Doubt, Edge, Machine, Vertex};
use crate::link::can_coexist;
use crate::script::{Expr, Scope};
use midfuzz_core::chart::{Guard, Model, StateKind};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
struct Compiler {
    scope: Scope,
    atoms: Vec<Atom>,
    /// By the debug text of the guard.
    known: HashMap<String, usize>,
    doubts: Vec<Doubt>,
    doubted: HashSet<String>,
}

impl Machine {
    /// `model` has no submachines left, and its entry and exit points stand beside their states: see `link`.
    pub(crate) fn new(model: Model) -> Machine {
        let scope = Scope::new(model.states.iter().map(|state| &state.name));
        let mut compiler = Compiler { scope, ..Compiler::default() };
        model.variables.iter().for_each(|variable| _ = compiler.scope.declare(&variable.name));
        let of_states = model.states.iter().flat_map(|state| state.entry.iter().chain(&state.exit));
        let of_transitions = model.transitions.iter().flat_map(|transition| &transition.effects);
        of_states.chain(of_transitions).chain(&model.entry).for_each(|text| _ = compiler.scope.script(text));

        let (mut vertices, bits) = hierarchy(&model);
        for (vertex, state) in vertices.iter_mut().zip(&model.states) {
            (vertex.entry, vertex.exit) = (compiler.scripts(&state.entry), compiler.scripts(&state.exit));
        }
        let first_values = model.variables.iter().map(|variable| {
            let place = Expr::Variable(compiler.scope.declare(&variable.name));
            Expr::Assign(place.into(), compiler.text(&variable.value, Scope::expression, false).into())
        });
        let mut start: Vec<Expr> = first_values.collect();
        start.extend(compiler.scripts(&model.entry));
        vertices[model.states.len()].entry = start;

        let edges = model.transitions.iter().zip(companions(&model, &vertices)).map(|(transition, along)| {
            let guard = transition.guard.as_ref().map(|guard| compiler.condition(guard));
            Edge { guard, effects: compiler.scripts(&transition.effects), along }
        });
        let edges = edges.collect();
        let aliases = model.aliases.iter().map(|alias| Some(compiler.condition(alias.pattern.guard.as_ref()?)));
        let aliases = aliases.collect();
        let has_eventless = model.transitions.iter().any(|transition| transition.triggers.is_empty());
        let Compiler { scope, atoms, doubts, .. } = compiler;
        Machine { model, vertices, edges, variables: scope.variables, atoms, aliases, doubts, bits, has_eventless }
    }
}

/// The vertices, without their scripts, and the number of bits in a configuration.
fn hierarchy(model: &Model) -> (Vec<Vertex>, usize) {
    let (states, top) = (&model.states, model.states.len());
    let inside = (0..top).map(|state| state + 1..state + 1).chain(std::iter::once(0..top));
    let mut vertices: Vec<Vertex> = inside.map(|inside| Vertex { inside, ..Vertex::default() }).collect();
    for at in 0..top {
        model.lineage(at).for_each(|outer| vertices[outer].inside.end = at + 1);
    }
    for (at, transition) in model.transitions.iter().enumerate() {
        vertices[transition.source.unwrap_or(top)].exits.push(at);
    }
    let (mut bits, mut starts) = (top, HashMap::new());
    for (at, state) in states.iter().enumerate() {
        let parent = state.parent.unwrap_or(top);
        match state.kind {
            StateKind::Initial if !vertices[at].exits.is_empty() => _ = starts.entry(parent).or_insert(at),
            kind if kind.is_history() => {
                vertices[at].memory = bits..bits + vertices[parent].inside.len();
                bits = vertices[at].memory.end;
                vertices[parent].histories.push(at);
            }
            kind if kind.is_pseudo() => {}
            _ => vertices[parent].children.push(at),
        }
    }
    for (at, vertex) in vertices.iter_mut().enumerate() {
        // Where a way branches, the branch with no guard is the default.
        let is_pseudo = states.get(at).is_some_and(|state| state.kind.is_pseudo());
        vertex
            .exits
            .sort_by_key(|&exit| model.transitions[exit].guard.as_ref().map_or(is_pseudo, |it| *it == Guard::Else));
    }
    for at in 0..=top {
        let named = states.get(at).map_or(&model.initial, |state| &state.initial);
        vertices[at].initial = match starts.get(&at).map(|&start| (start, &vertices[start].exits[..])) {
            _ if !named.is_empty() => (named.clone(), None),
            None => (vertices[at].children.iter().copied().take(1).collect(), None),
            Some((start, exits)) => {
                let only = &model.transitions[exits[0]];
                let stays_inside = only.targets.iter().all(|target| vertices[at].inside.contains(target));
                let is_plain = only.triggers.is_empty() && only.guard.is_none() && !only.targets.is_empty();
                match exits.len() == 1 && is_plain && stays_inside {
                    true => (only.targets.clone(), Some(exits[0])),
                    false => (vec![start], None),
                }
            }
        };
    }
    (vertices, bits)
}

/// For each transition, those that are taken with it.
fn companions(model: &Model, vertices: &[Vertex]) -> Vec<Vec<usize>> {
    let is = |state: usize, kind| model.states[state].kind == kind;
    let mut joined: HashMap<usize, Vec<usize>> = HashMap::new();
    for (at, transition) in model.transitions.iter().enumerate() {
        if let [join] = transition.targets[..]
            && is(join, StateKind::Join)
        {
            joined.entry(join).or_default().push(at);
        }
    }
    let along = |(at, transition): (usize, &midfuzz_core::chart::Transition)| {
        let group = match transition.source {
            Some(source) if is(source, StateKind::Fork) => Some(&vertices[source].exits),
            _ => transition.targets.first().and_then(|target| joined.get(target)),
        };
        // Sources that cannot be active together are ways to merge, whatever the chart calls their bar.
        let goes_along = |other: &usize| {
            let sources = transition.source.zip(model.transitions[*other].source);
            *other != at
                && sources.is_none_or(|(a, b)| if a == b { is(a, StateKind::Fork) } else { can_coexist(model, a, b) })
        };
        group.into_iter().flatten().copied().filter(goes_along).collect()
    };
    model.transitions.iter().enumerate().map(along).collect()
}

impl Compiler {
    fn scripts(&mut self, texts: &[String]) -> Vec<Expr> {
        texts.iter().map(|text| self.text(text, Scope::script, false)).collect()
    }

    fn text(&mut self, text: &str, parse: fn(&mut Scope, &str) -> crate::script::Parsed, is_guard: bool) -> Expr {
        let parsed = parse(&mut self.scope, text);
        let stranger = parsed
            .stranger
            .map(|name| format!("`{name}` is no variable, and is known only where a message has such a field"));
        if let Some(why) = parsed.foreign.or(stranger)
            && self.doubted.insert(text.to_owned())
        {
            self.doubts.push(Doubt { text: text.to_owned(), is_guard, why });
        }
        parsed.expr
    }

    fn condition(&mut self, guard: &Guard) -> Condition {
        let expr = match guard {
            Guard::Not(guard) => return Condition::Not(self.condition(guard).into()),
            Guard::All(guards) => return Condition::All(guards.iter().map(|guard| self.condition(guard)).collect()),
            Guard::Expression(text) => Some(self.text(text, Scope::expression, true)),
            Guard::Field { .. } => None,
            _ => return Condition::All(Vec::new()),
        };
        Condition::Atom(*self.known.entry(format!("{guard:?}")).or_insert_with(|| {
            self.atoms.push(Atom { guard: guard.clone(), expr });
            self.atoms.len() - 1
        }))
    }
}
