//! A chart as it is drawn: nodes within nodes, and one arrow for all the transitions from one node to another.

pub(super) use super::label::Line;
use super::label::{self, plain, wrapped};
use super::{Decoration, Part};
use midfuzz_core::chart::{Mark, Model, State, StateKind};
use std::collections::BTreeMap;

/// The node that holds all others, and is not drawn.
pub(super) const ROOT: usize = 0;

pub(super) struct Figure {
    /// Each comes after the one that holds it.
    pub nodes: Vec<Node>,
    pub arrows: Vec<Arrow>,
}

#[derive(Default)]
pub(super) struct Node {
    name: String,
    pub shape: Shape,
    pub parent: usize,
    pub children: Vec<usize>,
    pub mark: Option<&'static str>,
    /// Its caption, its scripts, and the transitions that stay in it.
    pub lines: Vec<Line>,
    pub classes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    State,
    Final,
    Parallel,
    Region,
    /// The source of the transitions that leave any state.
    Any,
    Initial,
    History,
    DeepHistory,
    Choice,
    Junction,
    /// A fork or a join.
    Bar,
    Entry,
    Exit,
    Terminate,
}

pub(super) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub lines: Vec<Line>,
    pub classes: Vec<String>,
}

impl Figure {
    pub(super) fn new(model: &Model, decorate: &dyn Fn(Part) -> Decoration) -> Figure {
        let mut figure = Figure { nodes: vec![Node::default()], arrows: Vec::new() };
        let nodes = figure.add_states(model, decorate);
        let any = model.transitions.iter().any(|transition| transition.source.is_none());
        let any = any.then(|| figure.add(Node { name: "any state".into(), shape: Shape::Any, ..Node::default() }));

        // With no target, a transition is listed in its source.
        let mut bundles: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, transition) in model.transitions.iter().enumerate() {
            let from = transition.source.map(|state| nodes[state]).or(any).unwrap_or(ROOT);
            let targets = transition.targets.iter().map(|&state| Some(nodes[state]));
            for to in targets.chain(transition.targets.is_empty().then_some(None)) {
                bundles.entry((from, to)).or_default().push((transition, decorate(Part::Transition(at))));
            }
        }
        for ((from, to), bundle) in bundles {
            let lines = label::transitions(&bundle);
            let mut classes: Vec<String> = bundle.iter().map(|(_, it)| plain(&it.class)).collect();
            classes.retain(|class| !class.is_empty());
            classes.sort();
            classes.dedup();
            match to {
                Some(to) => figure.arrows.push(Arrow { from, to, lines, classes }),
                None => figure.nodes[from].lines.extend(lines),
            }
        }

        figure.add_start(ROOT, &model.initial, &nodes);
        for (at, state) in model.states.iter().enumerate().rev() {
            figure.add_start(nodes[at], &state.initial, &nodes);
        }
        figure
    }

    fn add(&mut self, node: Node) -> usize {
        let at = self.nodes.len();
        self.nodes[node.parent].children.push(at);
        self.nodes.push(node);
        at
    }

    /// Gives the node of each state. A region that is alone in its state shares that state's node.
    fn add_states(&mut self, model: &Model, decorate: &dyn Fn(Part) -> Decoration) -> Vec<usize> {
        let top = model.states.len();
        let mut held = vec![0; top + 1];
        model.states.iter().filter(|it| !it.kind.is_pseudo()).for_each(|it| held[it.parent.unwrap_or(top)] += 1);
        let mut nodes = Vec::new();
        for (at, state) in model.states.iter().enumerate() {
            let parent = state.parent.map_or(ROOT, |parent| nodes[parent]);
            if state.region && state.kind == StateKind::Simple && held[state.parent.unwrap_or(top)] == 1 {
                nodes.push(parent);
                continue;
            }
            let is_beside = self.nodes[parent].shape == Shape::Parallel && held[at] > 0;
            let shape = Shape::of(state, is_beside);
            let mark = match state.mark.or(Some(model.mark(at)).filter(|_| shape.is_boxed())) {
                Some(Mark::Protected) => Some("protected"),
                Some(Mark::Dangerous) => Some("dangerous"),
                _ => None,
            };
            let Decoration { class, caption } = decorate(Part::State(at));
            let mut lines = wrapped(&plain(&caption), "caption");
            lines.extend(
                mark.filter(|_| state.mark.is_some()).map_or(Vec::new(), |mark| wrapped(&format!("«{mark}»"), "")),
            );
            let deferred: Vec<String> = state.defer.iter().map(|event| event.to_string()).collect();
            for (word, texts) in [("entry", &state.entry), ("exit", &state.exit), ("defer", &deferred)] {
                if !texts.is_empty() {
                    lines.extend(wrapped(&format!("{word} / {}", plain(&texts.join("; "))), ""));
                }
            }
            let classes = mark.map(String::from).into_iter().chain(Some(plain(&class)).filter(|it| !it.is_empty()));
            let (name, classes) = (plain(&state.name), classes.collect());
            nodes.push(self.add(Node { name, shape, parent, children: Vec::new(), mark, lines, classes }));
        }
        nodes
    }

    /// Adds the dot where a node is entered, unless it has one.
    fn add_start(&mut self, holder: usize, named: &[usize], nodes: &[usize]) {
        let own = &self.nodes[holder];
        let mut targets: Vec<usize> = named.iter().map(|&state| nodes[state]).filter(|&node| node != holder).collect();
        let children = || own.children.iter().map(|&child| (child, self.nodes[child].shape));
        if children().any(|(_, shape)| shape == Shape::Initial) || (targets.is_empty() && own.shape == Shape::Parallel)
        {
            return;
        }
        let first = children().find(|(_, shape)| shape.is_boxed() && *shape != Shape::Any);
        targets.extend(first.filter(|_| targets.is_empty()).map(|(child, _)| child));
        if !targets.is_empty() {
            let from = self.add(Node { shape: Shape::Initial, parent: holder, ..Node::default() });
            self.arrows.extend(targets.into_iter().map(|to| Arrow {
                from,
                to,
                lines: Vec::new(),
                classes: Vec::new(),
            }));
        }
    }

    /// From the root down to the node.
    pub(super) fn path(&self, node: usize) -> Vec<usize> {
        let outwards = std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.nodes[node].parent));
        let mut path: Vec<usize> = outwards.collect();
        path.reverse();
        path
    }
}

impl Node {
    pub(super) fn title(&self) -> String {
        if self.shape == Shape::Parallel { format!("{} ∥", self.name) } else { self.name.clone() }
    }

    /// What stands beside a node that has no box.
    pub(super) fn side_lines(&self) -> Vec<Line> {
        match self.shape {
            Shape::Initial => self.lines.clone(),
            shape if shape.is_boxed() => Vec::new(),
            _ => [wrapped(&self.name, "caption"), self.lines.clone()].concat(),
        }
    }
}

impl Shape {
    fn of(state: &State, is_beside_others: bool) -> Shape {
        match state.kind {
            StateKind::Parallel => Shape::Parallel,
            StateKind::Final => Shape::Final,
            StateKind::Initial => Shape::Initial,
            StateKind::History => Shape::History,
            StateKind::DeepHistory => Shape::DeepHistory,
            StateKind::Choice => Shape::Choice,
            StateKind::Junction => Shape::Junction,
            StateKind::Fork | StateKind::Join => Shape::Bar,
            StateKind::EntryPoint => Shape::Entry,
            StateKind::ExitPoint => Shape::Exit,
            StateKind::Terminate => Shape::Terminate,
            _ if state.region || is_beside_others => Shape::Region,
            _ => Shape::State,
        }
    }

    pub(super) fn is_boxed(self) -> bool {
        matches!(self, Shape::State | Shape::Final | Shape::Parallel | Shape::Region | Shape::Any)
    }

    pub(super) fn class(self) -> &'static str {
        match self {
            Shape::State => "state",
            Shape::Final => "state final",
            Shape::Parallel => "state parallel",
            Shape::Region => "region",
            Shape::Any => "any",
            Shape::Entry => "entry",
            Shape::Exit => "exit",
            Shape::Terminate => "terminate",
            _ => "pseudostate",
        }
    }
}
