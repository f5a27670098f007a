//! What a builder with dice decides where the format leaves it open: values, counts, optionals and branches.

use super::build::{Builder, Sight};
use super::program::{self, Op, Program};
use super::term::{self, Facts, Term};
use midfuzz_core::dice::Dice;
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::format::{Expr, Extent, Kind, When};
use midfuzz_core::tree::{Hold, Value};

/// Below this depth nothing is added that need not be.
const DEEPEST: usize = 48;
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";

pub(super) struct Draw<'p> {
    pub(super) dice: Dice,
    /// Once the builder has made this many nodes, it adds only what it must.
    fields: usize,
    destructive: bool,
    /// Plainer tries have failed.
    pub(super) is_bold: bool,
    /// Until it has been met.
    goal: Option<&'p Goal>,
    /// The bytes that are left to fill, in an extent of a fixed size.
    spare: Option<usize>,
}

/// The way to a message of some name.
pub(super) struct Goal {
    /// For each element, how far below it the nearest lies that gives the name.
    pub(super) distances: Vec<Option<usize>>,
    pub(super) name: String,
}

/// What other elements make of one field's value.
#[derive(Clone, Default)]
pub(super) struct Hint {
    /// Each takes a branch of some choice.
    pub(super) cases: Vec<When>,
    /// It says how large something is, in a way that cannot be derived.
    is_amount: bool,
}

impl Program {
    pub(super) fn hint(&self, op: &Op) -> &Hint {
        let all = || {
            let mut hints = vec![Hint::default(); self.ops.len()];
            for op in &self.ops {
                let selectors = if op.cases.is_empty() { Vec::new() } else { program::fields(op, &op.term, None) };
                if let [id, ..] = selectors[..] {
                    let alike =
                        selectors.iter().filter(|&&other| self.ops[other].field.name == self.ops[id].field.name);
                    alike.for_each(|&id| {
                        hints[id].cases.extend(op.cases.iter().flat_map(|cases| first_word(cases)).cloned())
                    });
                }
                let counts = if matches!(op.element.kind, Kind::Repeat(_)) { &op.term } else { &None };
                for id in [&op.size, counts].into_iter().flat_map(|term| program::fields(op, term, None)) {
                    hints[id].is_amount = true;
                }
            }
            hints
        };
        &self.hints.get_or_init(all)[op.field.element as usize]
    }
}

impl<'p> Draw<'p> {
    pub(super) fn new(seed: u64, fields: usize, destructive: bool, goal: Option<&'p Goal>) -> Draw<'p> {
        Draw { dice: Dice(seed), fields, destructive, is_bold: false, goal, spare: None }
    }

    fn distance(&self, op: &Op) -> Option<usize> {
        self.goal?.distances[op.field.element as usize]
    }

    /// As likely to be near 0, or the end that is nearest to it, as to have many bits.
    pub(super) fn int(&mut self, low: i128, high: i128) -> i128 {
        let (middle, wide) = (0.clamp(low, high), u128::from(self.dice.roll()) << 64 | u128::from(self.dice.roll()));
        let downwards = middle == high || (middle > low && self.dice.one_in(4));
        let room = middle.abs_diff(if downwards { low } else { high });
        let bits = self.dice.below((128 - room.leading_zeros()) as usize) + 1;
        let step = (wide >> (128 - bits)) % room.saturating_add(1);
        if downwards { middle.saturating_sub_unsigned(step) } else { middle.saturating_add_unsigned(step) }
    }

    fn case(&mut self, cases: &[When]) -> Option<Value> {
        Some(match self.dice.pick(cases)? {
            When::Range(low, high) => Value::Int(self.int(*low, *high)),
            When::Bytes(bytes) => Value::Bytes(bytes.clone()),
        })
    }
}

impl<'p> Builder<'p> {
    /// Whether there are dice, and room for more than the least.
    pub(super) fn has_room(&self) -> bool {
        self.draw.as_ref().is_some_and(|draw| self.made < draw.fields && self.depth < DEEPEST)
    }

    /// Whether `term` reads a derived field whose value only encoding will tell.
    fn is_unsettled(&self, op: &Op, term: &Option<Term>) -> bool {
        let is_open = |index: usize| {
            self.scope.find(&op.references[index]).is_some_and(|it| {
                let is_passed_on =
                    op.inverts && self.scope.program.of(it).is_some_and(|it| it.element.stance.is_virtual());
                (it.field.role.is_derived() || is_passed_on) && it.hold == Hold::Free
            })
        };
        term.as_ref().is_some_and(|term| term::any(term, &mut |part| matches!(part, Expr::Field(at) if is_open(*at))))
    }

    /// Makes the field that states an amount say this one, so that whatever else it decides follows.
    fn state(&mut self, op: &Op, field: Option<usize>, term: &Option<Term>, amount: usize) -> Option<()> {
        let (value, _) = Sight(&self.scope, op, &[]).solve(term.as_ref()?, field?, amount as i128)?;
        let node = self.scope.find_mut(&op.references[field?])?;
        // It is still derived, but no longer open.
        (node.value, node.hold) = (Value::Int(value), Hold::Skewed(0));
        Some(())
    }

    fn fixed(&self, op: &Op, term: &Option<Term>) -> Option<usize> {
        self.amount(op, term).filter(|_| !self.is_unsettled(op, term))
    }

    /// Is told of each element before it is made.
    pub(super) fn enter(&mut self, op: &Op) {
        if self.draw.is_none() || op.element.kind.group().is_none() {
            return;
        }
        let certain = self.scope.program.children(op).filter(|child| child.condition.is_none());
        let taken: usize = certain.filter(|_| matches!(op.element.kind, Kind::Struct(_))).map(|it| it.least_bits).sum();
        let spare = self.fixed(op, &op.size).map(|size| size.saturating_sub(taken / 8));
        let Some(draw) = &mut self.draw else { return };
        if op.element.extent != Extent::Natural {
            draw.spare = spare;
        }
        draw.goal = draw.goal.filter(|_| draw.distance(op) != Some(0));
    }

    /// Whether a field with this condition, or an optional with this test, has content.
    pub(super) fn is_there(&mut self, op: &Op, test: &Option<Term>) -> bool {
        let (truth, has_room) = (self.truth(op, test), self.has_room());
        let settled = truth.filter(|_| self.draw.is_none() || !self.is_unsettled(op, test));
        match (settled, &mut self.draw) {
            (None, Some(draw)) if op.element.destructive && !draw.destructive => false,
            // What looks ahead mostly tells of something unusual, which the content would then have to agree with.
            (None, Some(draw)) if test.as_ref().is_some_and(|test| term::any(test, &mut is_peek)) => {
                draw.distance(op).is_some() || (draw.is_bold && draw.dice.one_in(3))
            }
            (None, Some(draw)) => {
                draw.distance(op).is_some() || if has_room { draw.dice.one_in(2) } else { truth == Some(true) }
            }
            _ => settled == Some(true),
        }
    }

    pub(super) fn draw_count(&mut self, op: &'p Op, least: usize) -> Option<usize> {
        self.draw.as_ref()?;
        if let Some(count) = self.fixed(op, &op.term) {
            return Some(count);
        }
        let (item, has_room) = (self.scope.program.children(op).next()?, self.has_room());
        let (is_open, draw) = (op.term.is_none() && op.last.is_none() && op.delimiter().is_none(), self.draw.as_mut()?);
        let count = match draw.spare.take_if(|_| is_open && item.least_bits > 0) {
            Some(spare) => spare * 8 / item.least_bits,
            None if has_room => [0, 1, 1, 1, 2, 2, 3, 5][draw.dice.below(8)],
            None => 0,
        };
        let count = count.max(least).max(draw.distance(op).is_some().into());
        self.state(op, op.count_field, &op.term, count);
        Some(count)
    }

    /// The branches of a choice in the order to try them. `None` leaves it to the builder, which takes the least.
    pub(super) fn draw_branches(&mut self, op: &'p Op) -> Option<Vec<&'p Op>> {
        self.draw.as_ref()?;
        let (selector, has_room) =
            (self.value(op, &op.term).filter(|_| !self.is_unsettled(op, &op.term)), self.has_room());
        let mut passed = false;
        // A parser that goes by value would take one of these, and so no field need be changed for it.
        let within_reach = |branch: &&Op| {
            let truth = if branch.condition.is_some() { self.truth(branch, &branch.condition) } else { Some(true) };
            let fits = !passed && truth != Some(false) && selector.as_ref().is_none_or(|it| op.takes(branch.rank, it));
            passed |= fits && selector.is_some() && truth.is_some();
            fits
        };
        let branches = self.scope.program.children(op);
        let reachable: Vec<usize> = branches.clone().filter(within_reach).map(|branch| branch.rank).collect();
        let draw = self.draw.as_mut()?;
        if !has_room && draw.distance(op).is_none() {
            return None;
        }
        let mut ranked: Vec<_> = branches.map(|branch| (draw.dice.roll(), branch)).collect();
        ranked.sort_by_key(|(roll, branch)| {
            let is_barred = branch.element.destructive && !draw.destructive;
            let is_last_resort =
                (branch.takes_anything() || self.scope.program.is_unknown(branch)) && selector.is_none();
            (
                draw.distance(branch).unwrap_or(usize::MAX),
                is_barred,
                !reachable.contains(&branch.rank),
                is_last_resort,
                *roll,
            )
        });
        Some(ranked.into_iter().map(|(_, branch)| branch).collect())
    }

    /// `None` for a leaf that is to have its least value.
    pub(super) fn draw_value(&mut self, op: &'p Op) -> Option<Value> {
        self.draw.as_ref()?;
        let value = self.wished(op).or_else(|| self.random(op))?;
        if let Value::Bytes(bytes) = &value {
            self.state(op, op.length_field, &op.size, bytes.len());
        }
        Some(value)
    }

    /// The value by which a leaf gives its message the name that is wished for.
    fn wished(&mut self, op: &Op) -> Option<Value> {
        let draw = self.draw.as_mut().filter(|draw| draw.distance(op) == Some(0))?;
        super::generate::naming_value(op, &draw.goal.take()?.name)
    }

    fn random(&mut self, op: &'p Op) -> Option<Value> {
        if op.element.constant.is_some() || op.field.role.is_derived() || op.element.stance.is_virtual() {
            return None;
        }
        let (hint, size, least) = (self.scope.program.hint(op), self.fixed(op, &op.size), self.least(op));
        let draw = self.draw.as_mut()?;
        if op.element.markup.is_some() {
            return op.draw_text(&mut draw.dice).filter(|_| draw.fields > 0);
        }
        let is_natural = op.element.extent == Extent::Natural && matches!(op.element.kind, Kind::Bytes { .. });
        let size = size.or(draw.spare.take_if(|_| is_natural));
        let is_listed = match &op.field.shape {
            Shape::Int(shape) => !shape.named.is_empty() || shape.range.is_some(),
            Shape::Bytes(shape) => !shape.named.is_empty(),
            _ => false,
        };
        // A default is the one value that is known to be valid, unless the format lists others.
        let is_bound = op.default.as_ref().is_some_and(|default| {
            term::any(default, &mut |part| matches!(part, Expr::Field(_) | Expr::Variable(_) | Expr::Sender))
                || if hint.cases.is_empty() { !is_listed || draw.dice.one_in(2) } else { draw.dice.one_in(8) }
        });
        if is_bound || (draw.fields == 0 && (size.is_none() || !is_natural)) || op.field.role == Role::Constant {
            return Some(least);
        }
        let same_kind = |value: &Value| std::mem::discriminant(value) == std::mem::discriminant(&least);
        let by_case = !is_listed || hint.cases.len() > 2 && !draw.dice.one_in(4);
        if let Some(value) = draw.case(&hint.cases).filter(|value| by_case && same_kind(value)) {
            // A flag with one case has another branch for its other value.
            if hint.cases.len() > 2 || !draw.dice.one_in(3) {
                return Some(value);
            }
        }
        Some(match &op.field.shape {
            Shape::Int(shape) if let Some((_, value)) = draw.dice.pick(&shape.named) => Value::Int(*value),
            Shape::Int(shape) => {
                let (low, high) = shape.range.unwrap_or((shape.min, shape.max));
                Value::Int(draw.int(low, if hint.is_amount { high.min(low.max(0) + 8) } else { high }))
            }
            Shape::Float { .. } => Value::Float(draw.int(-1 << 20, 1 << 20) as f64 / 16.0),
            Shape::Bytes(shape) if let Some(value) = draw.dice.pick(&shape.named) => Value::Bytes(value.clone()),
            _ if let Some(letters) =
                op.draw_letters(&mut draw.dice).filter(|_| size.is_none() && op.pattern.is_none()) =>
            {
                Value::Bytes(letters)
            }
            Shape::Bytes(shape) => {
                let most = shape.capacity.map_or(usize::MAX, |capacity| capacity as usize);
                let size = size.unwrap_or_else(|| (1 + draw.dice.small(16)).min(most));
                let is_text = shape.text || shape.delimiter.is_some();
                let byte =
                    |dice: &mut Dice| if is_text { LETTERS[dice.below(LETTERS.len())] } else { dice.roll() as u8 };
                Value::Bytes(match &op.pattern {
                    Some(pattern) => pattern.sample(&mut draw.dice, size).into(),
                    None => (0..size).map(|_| byte(&mut draw.dice)).collect(),
                })
            }
            _ => least,
        })
    }
}

/// Of several words for one branch, as of building, only the first is used: a format lists there what is safe to make up.
fn first_word(cases: &[When]) -> &[When] {
    if let [When::Bytes(_), ..] = cases { &cases[..1] } else { cases }
}

fn is_peek(term: &Term) -> bool {
    matches!(term, Expr::Peek(_) | Expr::Sees(_) | Expr::Find(_))
}
