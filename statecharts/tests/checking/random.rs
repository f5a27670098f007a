//! Seeded random charts and formulas.

use fastrand::Rng;
use midfuzz_core::chart::{Guard, Literal, Model, State, StateKind, Transition, Trigger, Variable};
use midfuzz_statecharts::check::{Move, Trace};
use std::fmt;

const MESSAGES: [&str; 4] = ["ma", "mb", "mc", "md"];

struct Maker<'a> {
    rng: &'a mut Rng,
    model: Model,
}

/// Every step settles: what needs no message burns `fuel`, which only a message refills.
pub(super) fn chart(rng: &mut Rng) -> Model {
    let mut maker = Maker { rng, model: Model::default() };
    maker.model.variables = ["x", "y", "fuel"].map(|name| Variable { name: name.into(), value: "0".into() }).into();
    maker.fill(None, 0);
    for state in 0..maker.model.states.len() {
        maker.connect(state);
    }
    if maker.rng.u8(..4) == 0 {
        let transition = maker.transition(None);
        maker.model.transitions.push(transition);
    }
    maker.model
}

impl Maker<'_> {
    fn add(&mut self, parent: Option<usize>, kind: StateKind) -> usize {
        let mut state = State::new(format!("s{}", self.model.states.len()).into(), kind);
        state.parent = parent;
        if !kind.is_pseudo() {
            (state.entry, state.exit) = (self.scripts(6), self.scripts(6));
        }
        self.model.states.push(state);
        self.model.states.len() - 1
    }

    fn fill(&mut self, parent: Option<usize>, depth: usize) {
        for nth in 0..self.rng.usize(2..4) {
            let nests = depth < 3 && self.model.states.len() < 11 && self.rng.usize(..depth + 2) == 0;
            if !nests && (depth, nth) != (0, 0) {
                self.add(parent, StateKind::Simple);
            } else if self.rng.bool() {
                let state = self.add(parent, StateKind::Simple);
                self.fill(Some(state), depth + 1);
            } else {
                let state = self.add(parent, StateKind::Parallel);
                for _ in 0..2 {
                    let region = self.add(Some(state), StateKind::Simple);
                    self.fill(Some(region), depth + 2);
                }
                if self.rng.u8(..3) == 0 {
                    self.add(Some(state), StateKind::DeepHistory);
                }
            }
        }
        use StateKind::{Choice, DeepHistory, Final, History, Junction};
        for (kind, odds) in [(Final, 3), (History, 3), (DeepHistory, 4), (Choice, 8), (Junction, 8)] {
            if self.rng.u8(..odds) == 0 && (parent.is_some() || !kind.is_history()) {
                self.add(parent, kind);
            }
        }
    }

    fn pick(&mut self, wanted: impl Fn(usize, &State) -> bool) -> usize {
        let all: Vec<usize> = (0..self.model.states.len()).filter(|&at| wanted(at, &self.model.states[at])).collect();
        all[self.rng.usize(..all.len())]
    }

    fn connect(&mut self, state: usize) {
        let State { kind, parent, .. } = self.model.states[state];
        let mut way = Transition::default();
        way.source = Some(state);
        match kind {
            StateKind::Final => {}
            StateKind::History | StateKind::DeepHistory => {
                (way.targets, way.effects) =
                    (vec![self.pick(|_, it| it.parent == parent && !it.kind.is_pseudo())], self.scripts(2));
                self.model.transitions.extend(self.rng.bool().then_some(way));
            }
            StateKind::Choice | StateKind::Junction => {
                for is_last in [false, true] {
                    way.guard = Some(if is_last && self.rng.u8(..4) > 0 { Guard::Else } else { self.guard() });
                    (way.targets, way.effects) = (vec![self.pick(|_, it| !it.kind.is_pseudo())], self.scripts(3));
                    self.model.transitions.push(way.clone());
                }
            }
            _ => {
                for _ in 0..self.rng.usize(..4) {
                    let transition = self.transition(Some(state));
                    self.model.transitions.push(transition);
                }
            }
        }
    }

    fn transition(&mut self, source: Option<usize>) -> Transition {
        let mut new = Transition::default();
        (new.source, new.internal, new.effects) = (source, self.rng.u8(..5) == 0, self.scripts(3));
        let parent = source.and_then(|source| self.model.states[source].parent);
        match self.rng.u8(..10) {
            0 => {}
            1..6 => new.targets.push(self.pick(|_, it| it.parent == parent)),
            _ => new.targets.push(self.pick(|_, _| true)),
        }
        new.guard = (self.rng.u8(..3) == 0).then(|| self.guard());
        new.triggers = match self.rng.u8(..20) {
            0 => Vec::new(),
            1 | 2 if source.is_some() => vec![Trigger::Done],
            3 => vec![Trigger::Event("done.state".into())],
            4 => vec![Trigger::Event("inner".into())],
            5 => vec![Trigger::After(self.rng.u64(1..3) * 1_000_000)],
            _ => vec![Trigger::Message { name: Some(MESSAGES[self.rng.usize(..4)].into()), by: None }],
        };
        if let [Trigger::Message { .. } | Trigger::After(_)] = new.triggers[..] {
            new.effects.extend(
                [("fuel = 2", 3), ("raise('inner')", 6)]
                    .iter()
                    .filter(|it| self.rng.u8(..it.1) == 0)
                    .map(|it| it.0.into()),
            );
        } else {
            new.guard = Some(Guard::Expression("fuel > 0".into()));
            new.effects.push("fuel--".into());
        }
        new
    }

    fn guard(&mut self) -> Guard {
        let number = self.rng.u8(..3);
        Guard::Expression(match self.rng.u8(..7) {
            0 => format!("x == {number}"),
            1 => format!("y != {number} || x > 1"),
            2 => "x <= y".into(),
            3 => format!("In('s{}')", self.pick(|_, it| !it.kind.is_pseudo())),
            4 => format!("message.code > {number}"),
            5 => format!("!(x < {number}) && y < 2"),
            _ => {
                let values = vec![Literal { bytes: number.to_string().into(), number: Some(number.into()) }];
                return Guard::Field { path: vec![("code".into(), None)], values };
            }
        })
    }

    /// Their order matters, so that a wrong order of exits, effects and entries shows.
    fn scripts(&mut self, odds: u8) -> Vec<String> {
        let all =
            ["x = (x + 1) % 3", "x = (2 * x + y) % 3", "y = x", "y = (y + 2) % 3", "if (x == y) x = 0; else y = 1"];
        Vec::from_iter((self.rng.u8(..odds) == 0).then(|| all[self.rng.usize(..all.len())].into()))
    }
}

pub(super) enum Formula {
    /// Its name, and those of the states that it holds.
    State(Vec<String>),
    Message(String),
    Equal(&'static str, u8),
    Unary(&'static str, Box<Formula>),
    Binary(&'static str, Box<Formula>, Box<Formula>),
}

pub(super) fn formula(rng: &mut Rng, model: &Model, size: usize) -> Formula {
    if size == 0 {
        let triggers = model.transitions.iter().flat_map(|it| &it.triggers);
        let named =
            triggers.filter_map(|it| if let Trigger::Message { name, .. } = it { name.as_deref() } else { None });
        let state = rng.usize(..model.states.len());
        let inside = (state..model.states.len()).filter(|&at| model.lineage(at).any(|outer| outer == state));
        return match (rng.u8(..4), rng.choice(named.collect::<Vec<_>>())) {
            (0, Some(name)) => Formula::Message(name.into()),
            (1 | 2, _) if !model.states[state].kind.is_pseudo() => {
                Formula::State(inside.map(|at| model.states[at].name.to_string()).collect())
            }
            _ => Formula::Equal(["x", "y"][rng.usize(..2)], rng.u8(..3)),
        };
    }
    if rng.bool() {
        return Formula::Unary(["!", "G", "G", "F", "F", "X"][rng.usize(..6)], formula(rng, model, size - 1).into());
    }
    let (sign, left) = (["&&", "||", "->", "->", "<->", "U", "W", "R"][rng.usize(..8)], rng.usize(..size));
    Formula::Binary(sign, formula(rng, model, left).into(), formula(rng, model, size - 1 - left).into())
}

impl Formula {
    /// By the definition of each operator, on the run that follows the trace and then repeats its cycle or stays.
    pub(super) fn holds_on(&self, trace: &Trace) -> bool {
        let mut rest = trace.steps[trace.steps.len() - 1].clone();
        rest.message = None;
        let cycle = if trace.repeated().is_empty() { &[rest][..] } else { trace.repeated() };
        self.truths(&[&trace.steps[..], cycle].concat(), trace.steps.len())[0]
    }

    fn truths(&self, run: &[Move], back: usize) -> Vec<bool> {
        let onwards = |from: usize| (from..run.len()).chain(back..run.len());
        let (a, b) = match self {
            Formula::Unary(_, inner) => (inner.truths(run, back), Vec::new()),
            Formula::Binary(_, left, right) => (left.truths(run, back), right.truths(run, back)),
            _ => Default::default(),
        };
        let truth = |at: usize| match self {
            Formula::State(names) => run[at].states.iter().any(|state| names.contains(&state.to_string())),
            Formula::Message(name) => run[at].message.as_deref() == Some(name),
            Formula::Equal(name, value) => run[at].variables.contains(&((*name).into(), value.to_string())),
            Formula::Unary(sign, _) | Formula::Binary(sign, ..) => match *sign {
                "!" => !a[at],
                "X" => onwards(at).skip(1).take(1).all(|next| a[next]),
                "G" => onwards(at).all(|later| a[later]),
                "F" => onwards(at).any(|later| a[later]),
                "&&" => a[at] && b[at],
                "||" => a[at] || b[at],
                "->" => !a[at] || b[at],
                "<->" => a[at] == b[at],
                "R" => onwards(at).find(|&it| a[it] || !b[it]).is_none_or(|it| b[it]),
                _ => onwards(at).find(|&it| b[it] || !a[it]).map_or(*sign == "W", |it| b[it]),
            },
        };
        (0..run.len()).map(truth).collect()
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Formula::State(names) => f.write_str(&names[0]),
            Formula::Message(name) => f.write_str(name),
            Formula::Equal(name, value) => write!(f, "{name} == {value}"),
            Formula::Unary(sign, inner) => write!(f, "{sign} ({inner})"),
            Formula::Binary(sign, left, right) => write!(f, "({left}) {sign} ({right})"),
        }
    }
}
