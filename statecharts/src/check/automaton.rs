//! Turns an LTL formula into an automaton that accepts the runs on which it fails: a generalised Büchi automaton,
//! with acceptance on its moves, built by tableau.

use super::ltl::Formula;
use std::collections::{BTreeSet, HashMap};

/// Steps of the tableau after which a formula counts as too large.
const EFFORT: usize = 2_000_000;

/// State 0 is the initial one.
pub(super) struct Automaton {
    pub moves: Vec<Vec<Move>>,
    /// The state that owes nothing more, so that the formula fails however the run goes on.
    pub settled: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Move {
    /// The atoms that must be true, and those that must be false, a bit each.
    holds: u64,
    fails: u64,
    /// The `until`s that this move puts off, a bit each. A run is accepted if it puts none off for ever.
    pub owed: u64,
    pub to: usize,
}

impl Move {
    pub(super) fn reads(&self, letter: u64) -> bool {
        letter & self.holds == self.holds && letter & self.fails == 0
    }
}

/// A formula with negation on its atoms alone. Its parts are indices in [`Terms`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Term {
    Constant(bool),
    Atom(usize, bool),
    And(usize, usize),
    Or(usize, usize),
    Next(usize),
    Until(usize, usize),
    Release(usize, usize),
}

#[derive(Default)]
struct Terms {
    all: Vec<Term>,
    index: HashMap<Term, usize>,
    untils: Vec<usize>,
}

/// One way to meet a state's obligations, part worked out.
#[derive(Clone, Default)]
struct Branch {
    open: Vec<usize>,
    done: BTreeSet<usize>,
    next: BTreeSet<usize>,
    holds: u64,
    fails: u64,
    owed: u64,
}

impl Automaton {
    /// `None` if the formula is too large.
    pub(super) fn refuting(formula: &Formula) -> Option<Automaton> {
        let mut terms = Terms::default();
        let [_, negation] = terms.both_signs(formula);
        let mut states = vec![BTreeSet::from([negation])];
        let mut index = HashMap::from([(states[0].clone(), 0)]);
        let (mut moves, mut effort) = (Vec::new(), EFFORT);
        while let Some(state) = states.get(moves.len()) {
            let mut own = BTreeSet::new();
            for Branch { next, holds, fails, owed, .. } in terms.expand(state, &mut effort)? {
                let to = *index.entry(next).or_insert_with_key(|next| {
                    states.push(next.clone());
                    states.len() - 1
                });
                own.insert(Move { holds, fails, owed, to });
            }
            moves.push(own.into_iter().collect());
        }
        Some(Automaton { moves, settled: index.get(&BTreeSet::new()).copied() })
    }
}

impl Terms {
    fn add(&mut self, term: Term) -> usize {
        *self.index.entry(term).or_insert_with(|| {
            self.all.push(term);
            self.all.len() - 1
        })
    }

    /// The terms for a formula and for its negation.
    fn both_signs(&mut self, formula: &Formula) -> [usize; 2] {
        use super::ltl::{Binary, Unary};
        let (yes, no) = (self.add(Term::Constant(true)), self.add(Term::Constant(false)));
        let terms = match formula {
            Formula::Constant(value) => [Term::Constant(*value), Term::Constant(!value)],
            Formula::Atom(atom) => [Term::Atom(*atom, true), Term::Atom(*atom, false)],
            Formula::Unary(operator, inner) => {
                let [a, not_a] = self.both_signs(inner);
                match operator {
                    Unary::Not => return [not_a, a],
                    Unary::Next => [Term::Next(a), Term::Next(not_a)],
                    Unary::Always => [Term::Release(no, a), Term::Until(yes, not_a)],
                    Unary::Eventually => [Term::Until(yes, a), Term::Release(no, not_a)],
                }
            }
            Formula::Binary(operator, left, right) => {
                let ([a, not_a], [b, not_b]) = (self.both_signs(left), self.both_signs(right));
                match operator {
                    Binary::And => [Term::And(a, b), Term::Or(not_a, not_b)],
                    Binary::Or => [Term::Or(a, b), Term::And(not_a, not_b)],
                    Binary::Implies => [Term::Or(not_a, b), Term::And(a, not_b)],
                    Binary::Equals => [(b, not_b), (not_b, b)].map(|(with, without)| {
                        Term::Or(self.add(Term::And(a, with)), self.add(Term::And(not_a, without)))
                    }),
                    Binary::Until => [Term::Until(a, b), Term::Release(not_a, not_b)],
                    Binary::Release => [Term::Release(a, b), Term::Until(not_a, not_b)],
                    Binary::WeakUntil => {
                        let (either, neither) = (self.add(Term::Or(a, b)), self.add(Term::And(not_a, not_b)));
                        [Term::Release(b, either), Term::Until(not_b, neither)]
                    }
                }
            }
        };
        terms.map(|term| self.add(term))
    }

    fn bit(&mut self, until: usize) -> Option<u64> {
        let known = self.untils.iter().position(|&other| other == until);
        let bit = known.unwrap_or_else(|| {
            self.untils.push(until);
            self.untils.len() - 1
        });
        1u64.checked_shl(bit as u32)
    }

    /// Every way to meet the obligations: what must hold now, and what is left for the next step.
    fn expand(&mut self, state: &BTreeSet<usize>, effort: &mut usize) -> Option<Vec<Branch>> {
        let mut branches = vec![Branch { open: state.iter().copied().collect(), ..Branch::default() }];
        let mut closed = Vec::new();
        'branches: while let Some(mut branch) = branches.pop() {
            while let Some(term) = branch.open.pop() {
                *effort = effort.checked_sub(1)?;
                if !branch.done.insert(term) {
                    continue;
                }
                let mut fork = |now: &[usize]| {
                    let mut other = branch.clone();
                    other.open.extend(now);
                    branches.push(other);
                };
                match self.all[term] {
                    Term::Constant(true) => {}
                    Term::Constant(false) => continue 'branches,
                    Term::Atom(atom, true) => branch.holds |= 1 << atom,
                    Term::Atom(atom, false) => branch.fails |= 1 << atom,
                    Term::And(a, b) => branch.open.extend([a, b]),
                    Term::Next(a) => _ = branch.next.insert(a),
                    Term::Or(a, b) => {
                        fork(&[b]);
                        branch.open.push(a);
                    }
                    Term::Until(a, b) => {
                        fork(&[b]);
                        branch.open.push(a);
                        branch.next.insert(term);
                        branch.owed |= self.bit(term)?;
                    }
                    Term::Release(a, b) => {
                        fork(&[b, a]);
                        branch.open.push(b);
                        branch.next.insert(term);
                    }
                }
                if branch.holds & branch.fails != 0 {
                    continue 'branches;
                }
            }
            closed.push(branch);
        }
        Some(closed)
    }
}
