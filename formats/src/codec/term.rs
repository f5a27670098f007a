//! Expressions whose names are resolved: their values, and solving a size for the length field in it.

use midfuzz_core::Bytes;
use midfuzz_core::format::{Expr, Operator};
use midfuzz_core::tree::Value;

/// A field is an index into the references of the element that holds the term.
pub(crate) type Term = Expr<usize>;

/// Why a term has no value.
#[derive(Debug)]
pub(crate) enum Stop {
    Absent(usize),
    /// An index or a name after it finds nothing.
    NoPart,
    /// It depends on input up to here.
    More(usize),
    Bad(&'static str),
}

const OVERFLOW: Stop = Stop::Bad("an expression overflows or divides by zero");

pub(crate) trait Facts {
    /// The value of a term that asks about the message or the channel.
    fn fact(&self, term: &Term) -> Result<Value, Stop>;

    fn value(&self, term: &Term) -> Result<Value, Stop> {
        match term {
            Expr::Int(value) => Ok(Value::Int(*value)),
            Expr::Bytes(bytes) => Ok(Value::Bytes(bytes.clone())),
            Expr::Lower(inner) => Ok(Value::Bytes(self.bytes(inner)?.to_ascii_lowercase().into())),
            Expr::Upper(inner) => Ok(Value::Bytes(self.bytes(inner)?.to_ascii_uppercase().into())),
            Expr::If(parts) => self.value(&parts[if self.holds(&parts[0])? { 1 } else { 2 }]),
            Expr::Call(function, arguments) if !super::function::is_fact(*function) => super::function::call(
                *function,
                &arguments.iter().map(|it| self.value(it)).collect::<Result<Vec<_>, _>>()?,
            ),
            Expr::Binary(operator, sides) => {
                let [left, right] = &**sides;
                Ok(Value::Int(match operator {
                    Operator::Otherwise => {
                        return match self.value(left) {
                            Err(Stop::Absent(_) | Stop::NoPart) => self.value(right),
                            found => found,
                        };
                    }
                    Operator::Add => match self.value(left)? {
                        Value::Bytes(left) => return Ok(Value::Bytes([left, self.bytes(right)?].concat().into())),
                        Value::Int(left) => left.checked_add(self.int(right)?).ok_or(OVERFLOW)?,
                        _ => return Err(Stop::Bad("only integers and strings can be added")),
                    },
                    Operator::And => (self.holds(left)? && self.holds(right)?).into(),
                    Operator::Or => (self.holds(left)? || self.holds(right)?).into(),
                    Operator::Equal => (self.value(left)? == self.value(right)?).into(),
                    Operator::NotEqual => (self.value(left)? != self.value(right)?).into(),
                    Operator::Contains => {
                        memchr::memmem::find(&self.bytes(left)?, &self.bytes(right)?).is_some().into()
                    }
                    _ => arithmetic(*operator, self.int(left)?, self.int(right)?).ok_or(OVERFLOW)?,
                }))
            }
            _ => self.fact(term),
        }
    }

    fn int(&self, term: &Term) -> Result<i128, Stop> {
        match self.value(term)? {
            Value::Int(value) => Ok(value),
            _ => Err(Stop::Bad("an expression needs an integer, and has something else")),
        }
    }

    fn bytes(&self, term: &Term) -> Result<Bytes, Stop> {
        match self.value(term)? {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(Stop::Bad("an expression needs a string, and has something else")),
        }
    }

    fn holds(&self, term: &Term) -> Result<bool, Stop> {
        Ok(self.int(term)? != 0)
    }

    /// The value of the field `unknown` that makes `term` equal `wanted`, and whether it does so exactly.
    fn solve(&self, term: &Term, unknown: usize, wanted: i128) -> Option<(i128, bool)> {
        let Expr::Binary(operator, sides) = term else { return Some((wanted, true)) };
        let on_left = any(&sides[0], &mut |part| *part == Expr::Field(unknown));
        let (inner, other) = if on_left { (&sides[0], &sides[1]) } else { (&sides[1], &sides[0]) };
        if *operator == Operator::Otherwise {
            return self.solve(inner, unknown, wanted);
        }
        let other = self.int(other).ok()?;
        let factor = match operator {
            Operator::Add => return self.solve(inner, unknown, wanted.checked_sub(other)?),
            Operator::Subtract if on_left => return self.solve(inner, unknown, wanted.checked_add(other)?),
            Operator::Subtract => return self.solve(inner, unknown, other.checked_sub(wanted)?),
            Operator::ShiftLeft => arithmetic(Operator::ShiftLeft, 1, other)?,
            _ => other,
        };
        let whole = wanted.checked_rem_euclid(factor)? == 0;
        let (value, exact) = self.solve(inner, unknown, wanted.checked_div_euclid(factor)? + i128::from(!whole))?;
        Some((value, exact && whole))
    }
}

fn arithmetic(operator: Operator, left: i128, right: i128) -> Option<i128> {
    let shift = || u32::try_from(right).ok().filter(|&by| by < 127);
    match operator {
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        Operator::Divide => left.checked_div(right),
        Operator::Remainder => left.checked_rem_euclid(right),
        Operator::ShiftLeft => left.checked_mul(1 << shift()?),
        Operator::ShiftRight => Some(left >> shift()?),
        Operator::BitAnd => Some(left & right),
        Operator::BitOr => Some(left | right),
        Operator::BitXor => Some(left ^ right),
        Operator::Less => Some((left < right).into()),
        Operator::LessOrEqual => Some((left <= right).into()),
        Operator::Greater => Some((left > right).into()),
        Operator::GreaterOrEqual => Some((left >= right).into()),
        Operator::Min => Some(left.min(right)),
        Operator::Max => Some(left.max(right)),
        _ => None,
    }
}

/// Knows the value of one field at most.
pub(crate) struct Given(pub(crate) Option<(usize, i128)>);

impl Facts for Given {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        match (term, self.0) {
            (Expr::Field(field), Some((known, value))) if *field == known => Ok(Value::Int(value)),
            _ => Err(Stop::Bad("it is not a constant")),
        }
    }
}

pub(crate) fn constant(term: &Term) -> Option<i128> {
    Given(None).int(term).ok()
}

/// Whether `test` holds for the term or a part of it.
pub(crate) fn any<F>(term: &Expr<F>, test: &mut dyn FnMut(&Expr<F>) -> bool) -> bool {
    test(term)
        || match term {
            Expr::Peek(inner) | Expr::Find(inner) | Expr::Lower(inner) | Expr::Upper(inner) => any(inner, test),
            Expr::Binary(_, parts) => parts.iter().any(|part| any(part, test)),
            Expr::If(parts) => parts.iter().any(|part| any(part, test)),
            Expr::Call(_, parts) => parts.iter().any(|part| any(part, test)),
            _ => false,
        }
}

pub(crate) fn visit(term: &Term, see: &mut dyn FnMut(&Term)) {
    any(term, &mut |part| {
        see(part);
        false
    });
}

/// Whether only a parser can know the term's value.
pub(crate) fn looks_ahead<F>(term: &Expr<F>) -> bool {
    any(term, &mut |part| matches!(part, Expr::Remaining | Expr::Peek(_) | Expr::Sees(_) | Expr::Find(_)))
}

/// The first field that `term` can be solved for, of those that are `free`.
pub(crate) fn unknown(term: &Term, free: &dyn Fn(usize) -> bool) -> Option<usize> {
    let Expr::Binary(operator, sides) = term else {
        return if let Expr::Field(field) = term { free(*field).then_some(*field) } else { None };
    };
    let [left, right] = &**sides;
    let beside = |inner: &Term, other: &Term| {
        let fits = match operator {
            Operator::Add | Operator::Subtract => !looks_ahead(other),
            _ => constant(other).is_some_and(|factor| factor > 0),
        };
        unknown(inner, free).filter(|field| fits && !any(other, &mut |part| *part == Expr::Field(*field)))
    };
    match operator {
        Operator::Otherwise => unknown(left, free),
        Operator::ShiftLeft => beside(left, right),
        Operator::Add | Operator::Subtract | Operator::Multiply => beside(left, right).or_else(|| beside(right, left)),
        _ => None,
    }
}
