//! Deriving the fields behind a size, count or offset that is more than a sum: some bits of a byte, one of several
//! fields as a condition says, digits in a string, an item of a table, or an argument.

use super::derive::Sight;
use super::pointer::Moves;
use super::program::{Op, Program};
use super::term::{self, Facts, Stop, Term};
use super::write::Writer;
use super::{function, number};
use midfuzz_core::field::Role;
use midfuzz_core::format::{ElementId, Expr, Function, Kind, Operator, Stance};
use midfuzz_core::tree::Value;
use std::sync::Arc;

/// How many values with no bytes are followed on the way to a field, in all.
const MAX_HOPS: usize = 32;

/// The terms of `op` that state something which writing knows, and that no single field is solved for already.
fn stated(op: &Op) -> impl Iterator<Item = (&Term, Role)> {
    let kind = &op.element.kind;
    let size = op.size.as_ref().filter(|_| op.length_field.is_none() && !matches!(kind, Kind::Padding { .. }));
    let count = op.term.as_ref().filter(|_| op.count_field.is_none() && matches!(kind, Kind::Repeat(_)));
    let offset = op.default.as_ref().filter(|_| !op.window.is_empty());
    let all =
        [(size.filter(|_| op.element.derive.is_none()), Role::Length), (count, Role::Count), (offset, Role::Offset)];
    all.into_iter().filter_map(|(term, role)| Some((term.filter(|term| !term::looks_ahead(term))?, role)))
}

impl Program {
    pub(super) fn find_inverses(&mut self) {
        for id in 0..self.ops.len() {
            let found: Vec<_> =
                stated(&self.ops[id]).map(|(term, role)| (self.sources(&self.ops[id], term, &mut 0), role)).collect();
            self.ops[id].inverts = found.iter().any(|(sources, _)| !sources.is_empty());
            self.chained |= self.ops[id].inverts || self.ops[id].element.stance.is_virtual();
            for (sources, role) in found {
                for (source, _) in sources.into_iter().filter(|(_, whole)| *whole) {
                    let op = &mut self.ops[source];
                    if matches!(op.field.role, Role::Data | Role::Selector) && op.wire().is_some() {
                        Arc::make_mut(&mut op.field).role = role;
                    }
                }
            }
        }
    }

    /// The elements that a name, with any indexes and names after it, can stand for.
    fn named(&self, op: &Op, term: &Term) -> Vec<ElementId> {
        let (above, name) = match term {
            Expr::Field(reference) => return op.references[*reference].targets.clone(),
            Expr::Call(Function::Item, parts) => (&parts[0], None),
            Expr::Call(Function::Member, parts) if let Expr::Bytes(name) = &parts[1] => (&parts[0], Some(name)),
            _ => return Vec::new(),
        };
        let mut groups: Vec<_> =
            self.named(op, above).iter().filter_map(|&id| self.ops[id].element.kind.group()).collect();
        groups.sort_unstable();
        groups.dedup();
        let children = groups.into_iter().flat_map(|group| self.groups[group].iter().copied());
        children.filter(|&id| name.is_none_or(|name| self.ops[id].field.name.as_bytes() == name)).collect()
    }

    /// The fields that `term` is solved for, and whether each says nothing else.
    fn sources(&self, op: &Op, term: &Term, hops: &mut usize) -> Vec<(ElementId, bool)> {
        match term {
            Expr::If(parts) => {
                let mut found = [self.sources(op, &parts[1], hops), self.sources(op, &parts[2], hops)].concat();
                term::visit(&parts[0], &mut |part| {
                    let tested = self.named(op, part);
                    found.iter_mut().for_each(|(id, whole)| *whole &= !tested.contains(id));
                });
                found
            }
            Expr::Call(Function::Number, parts) => {
                let texts = self.named(op, digits_of(&parts[0])).into_iter();
                texts.filter(|&id| self.ops[id].element.constant.is_none()).map(|id| (id, true)).collect()
            }
            Expr::Binary(operator, sides) => {
                let [left, right] = [0, 1].map(|side| self.sources(op, &sides[side], hops));
                let in_part = |found: Vec<_>| found.into_iter().map(|(id, _)| (id, false)).collect();
                match operator {
                    Operator::BitOr | Operator::Otherwise => [left, right].concat(),
                    Operator::Add | Operator::Subtract if left.is_empty() => right,
                    Operator::Add | Operator::Subtract => left,
                    Operator::Multiply | Operator::ShiftLeft if left.is_empty() => right,
                    Operator::Multiply | Operator::ShiftLeft | Operator::Divide if right.is_empty() => left,
                    Operator::BitAnd | Operator::ShiftRight if right.is_empty() => in_part(left),
                    _ => Vec::new(),
                }
            }
            _ => {
                let mut found = Vec::new();
                for id in self.named(op, term) {
                    let target = &self.ops[id];
                    match (&target.element.stance, &target.default) {
                        (Stance::Value { .. }, Some(value)) if *hops < MAX_HOPS => {
                            *hops += 1;
                            found.extend(self.sources(target, value, hops));
                        }
                        (stance, _) if stance.is_virtual() || target.wire().is_none() => {}
                        _ if target.element.constant.is_some() || target.element.derive.is_some() => {}
                        _ => found.push((id, true)),
                    }
                }
                found
            }
        }
    }
}

/// The string from which padding is cut.
fn digits_of(text: &Term) -> &Term {
    match text {
        Expr::Call(Function::Before | Function::Trim, parts) => digits_of(&parts[0]),
        _ => text,
    }
}

/// Values for fields, by their slots, and whether they give just what was wanted.
#[derive(Default)]
struct Solution {
    values: Vec<(usize, Value)>,
    inexact: bool,
}

impl Solution {
    fn unless(self, exact: bool) -> Solution {
        Solution { inexact: self.inexact || !exact, ..self }
    }
}

/// What a slot would see, were a solution written.
struct Supposed<'w, 'a>(&'w Writer<'a>, usize, &'w Solution);

impl Facts for Supposed<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        let Supposed(writer, from, solution) = *self;
        let slot = writer.locate(from, term);
        let supposed = solution.values.iter().find(|(field, _)| Some(*field) == slot);
        supposed.map_or_else(|| Sight(writer, from).fact(term), |(_, value)| Ok(value.clone()))
    }
}

impl Writer<'_> {
    /// The values that make the size, count or offset of `index` right.
    pub(super) fn inverses(&self, index: usize, moves: &mut Option<Moves>, exact: &mut bool) -> Vec<(usize, Value)> {
        let (slot, mut values) = (&self.slots[index], Vec::new());
        for (term, role) in stated(slot.op) {
            let wanted = match role {
                Role::Length => Some(slot.bits.len().div_ceil(8) as i128),
                Role::Count => Some(self.count(index) as i128),
                _ => self.offset(index, moves),
            };
            if let Some(solution) = wanted.and_then(|wanted| self.invert(index, term, wanted, &mut 0)) {
                *exact &= !solution.inexact || solution.values.iter().any(|(field, _)| !self.slots[*field].follows());
                values.extend(solution.values);
            }
        }
        values
    }

    /// How far into its window the bytes that `place` stands for lie now.
    fn offset(&self, place: usize, moves: &mut Option<Moves>) -> Option<i128> {
        let slot = &self.slots[place];
        let now = match (self.sibling(place, slot.op.rank + 1), &slot.node.value) {
            (Some(placed), _) => self.slots[placed].bytes().start as i128,
            (None, Value::Int(old)) => moves.get_or_insert_with(|| Moves::new(self)).follow(self, place, None, *old)?,
            _ => return None,
        };
        now.checked_sub(Sight(self, place).int(&slot.op.window[0]).ok()?)
    }

    fn invert(&self, from: usize, term: &Term, wanted: i128, hops: &mut usize) -> Option<Solution> {
        match term {
            Expr::If(parts) => {
                let now = Sight(self, from).holds(&parts[0]).ok()?;
                let mut branch = |holds: bool| {
                    let solution = self.invert(from, &parts[if holds { 1 } else { 2 }], wanted, hops)?;
                    let taken = Supposed(self, from, &solution).holds(&parts[0]).is_ok_and(|it| it == holds);
                    Some(solution.unless(taken))
                };
                match branch(now) {
                    Some(solution) if !solution.inexact => Some(solution),
                    poor => branch(!now).filter(|other| !other.inexact).or(poor),
                }
            }
            Expr::Call(Function::Number, parts) => {
                let (field, radix) = (self.locate(from, digits_of(&parts[0]))?, Sight(self, from).int(&parts[1]).ok()?);
                let Value::Bytes(old) = &self.slots[field].node.value else { return None };
                let (text, exact) = respell(old, radix, wanted)?;
                Some(Solution { values: vec![(field, Value::Bytes(text.into()))], inexact: !exact })
            }
            Expr::Binary(operator, sides) => self.invert_binary(from, *operator, sides, wanted, hops),
            Expr::Int(value) => (*value == wanted).then(Solution::default),
            _ => {
                let field = self.locate(from, term)?;
                let op = self.slots[field].op;
                if let (Stance::Value { .. }, Some(value)) = (&op.element.stance, &op.default) {
                    *hops += 1;
                    return if *hops > MAX_HOPS { None } else { self.invert(field, value, wanted, hops) };
                }
                let free = op.element.constant.is_none() && op.element.derive.is_none() && op.wire().is_some();
                (free && !op.element.stance.is_virtual())
                    .then(|| Solution { values: vec![(field, Value::Int(wanted))], inexact: false })
            }
        }
    }

    fn invert_binary(
        &self,
        from: usize,
        operator: Operator,
        sides: &[Term; 2],
        wanted: i128,
        hops: &mut usize,
    ) -> Option<Solution> {
        let now = |side: usize| Sight(self, from).int(&sides[side]).ok();
        if operator == Operator::Otherwise {
            return self.invert(from, &sides[usize::from(now(0).is_none())], wanted, hops);
        }
        let [left, right] =
            [0, 1].map(|side| !self.program.sources(self.slots[from].op, &sides[side], &mut 0).is_empty());
        let [left_bits, right_bits] = [0, 1].map(|side| self.possible_bits(from, &sides[side]));
        if matches!(operator, Operator::BitOr | Operator::Add) && left && right && left_bits & right_bits == 0 {
            let mut solution = self.invert(from, &sides[0], wanted & left_bits, hops)?;
            let other = self.invert(from, &sides[1], wanted & right_bits, hops)?;
            solution.values.extend(other.values);
            return Some(solution.unless(!other.inexact && wanted & !(left_bits | right_bits) == 0));
        }
        let (side, other) = if left { (0, now(1)?) } else { (1, now(0)?) };
        let power = || Some(1i128 << u32::try_from(other).ok().filter(|&by| by < 120)?);
        let divided = |factor: i128| {
            let whole = wanted.checked_rem_euclid(factor)? == 0;
            Some((wanted.checked_div_euclid(factor)?.checked_add((!whole).into())?, whole))
        };
        let multiplied =
            |factor: i128| Some((wanted.checked_mul(factor)?.checked_add(now(0)?.checked_rem(factor)?)?, true));
        let (inner, exact) = match (operator, left, right) {
            (_, false, false) => return None,
            (Operator::Add, ..) => (wanted.checked_sub(other)?, true),
            (Operator::Subtract, true, _) => (wanted.checked_add(other)?, true),
            (Operator::Subtract, ..) => (other.checked_sub(wanted)?, true),
            (_, true, true) => return None,
            (Operator::Multiply, ..) => divided(other)?,
            (Operator::ShiftLeft, true, _) => divided(power()?)?,
            (Operator::ShiftLeft, ..) => {
                let (factor, whole) = divided(other)?;
                (factor.max(1).ilog2().into(), whole && factor.count_ones() == 1)
            }
            (Operator::Divide, true, _) => multiplied(other)?,
            (Operator::ShiftRight, true, _) => multiplied(power()?)?,
            (Operator::BitAnd, true, _) => (now(0)? & !other | wanted & other, wanted & !other == 0),
            (Operator::BitOr, ..) => (wanted & !other | now(side)? & other, wanted & other == other),
            _ => return None,
        };
        Some(self.invert(from, &sides[side], inner, hops)?.unless(exact))
    }

    /// The bits that the value of `term` can have set.
    fn possible_bits(&self, from: usize, term: &Term) -> i128 {
        let Expr::Binary(operator, sides) = term else {
            let wire = self.locate(from, term).and_then(|field| self.slots[field].op.wire());
            return match (term, wire.map(number::limits)) {
                (Expr::Int(value), _) => *value,
                (_, Some((0, max))) if max.count_ones() == max.trailing_ones() => max,
                _ => -1,
            };
        };
        let left = self.possible_bits(from, &sides[0]);
        match (operator, &sides[1]) {
            (Operator::BitAnd, right) => left & self.possible_bits(from, right),
            (Operator::BitOr, right) => left | self.possible_bits(from, right),
            (Operator::Add, right) => {
                Some(self.possible_bits(from, right)).filter(|it| it & left == 0).map_or(-1, |it| it | left)
            }
            (Operator::ShiftLeft, Expr::Int(by @ 0..120)) => left << by,
            (Operator::Multiply, Expr::Int(factor)) if factor.count_ones() == 1 => left << factor.trailing_zeros(),
            _ => -1,
        }
    }
}

/// `old` with its digits changed to spell `wanted`, and whether they have room for it.
fn respell(old: &[u8], radix: i128, wanted: i128) -> Option<(Vec<u8>, bool)> {
    let mut text = old.to_vec();
    if function::number(old, radix)? == wanted {
        return Some((text, true));
    }
    let end = old.iter().rposition(u8::is_ascii_alphanumeric)? + 1;
    // Digits that are padded on the right grow into spaces there; others, into what stands on their left.
    let spaces = old[end..].iter().take_while(|&&byte| byte == b' ').count();
    let needed = wanted.max(1).ilog(radix) as usize + 1;
    let (mut left, lower) = (wanted.max(0), old.iter().any(u8::is_ascii_lowercase));
    for byte in text[..needed.clamp(end, end + spaces)].iter_mut().rev() {
        let digit = char::from_digit((left % radix) as u32, radix as u32)? as u8;
        (*byte, left) = (if lower { digit } else { digit.to_ascii_uppercase() }, left / radix);
    }
    Some((text, left == 0 && wanted >= 0))
}
