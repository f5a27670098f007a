//! The questions as spin's `ltl` claims.
//!
//! Spin is usually built without the operator `X`. So each atom's last few values are kept, and a formula that looks
//! so many steps ahead is judged that many steps late.

use super::rules::Rules;
use super::{any, comment, identifier};
use crate::check::Asked;
use crate::check::ltl::{Binary, Formula, Unary};
use crate::check::property::{Fact, Property};
use std::fmt::Write;

#[derive(Default)]
pub(super) struct Claims {
    /// For each kept value, what it becomes after a step. It may read the next one.
    pub facts: Vec<String>,
    /// The most steps that a formula looks ahead.
    pub lag: usize,
    pub text: String,
}

impl Claims {
    pub(super) fn new(rules: &Rules, asked: &[Asked]) -> Result<Claims, String> {
        let (mut claims, mut states, mut count) = (Claims::default(), Vec::new(), 0);
        for question in asked {
            match question {
                Asked::Deadlock => claims.text += "ltl no_deadlock { [] !stuck }\n",
                Asked::Livelock => claims.text += "ltl steps_settle { [] !runaway }\n",
                Asked::Unreachable => states.extend(crate::check::progress::proper_states(rules.machine)),
                Asked::Reach(state) => states.push(*state),
                Asked::Property(property) => {
                    count += 1;
                    claims.add(rules, property, count)?
                }
                Asked::Refines(_) => return Err("refinement is no claim on one chart".into()),
            }
        }
        states.sort_unstable();
        states.dedup();
        for name in states.into_iter().map(|state| &rules.names.states[state]) {
            _ = writeln!(claims.text, "ltl never_{name} {{ [] !entered[{name}] }}");
        }
        Ok(claims)
    }

    fn add(&mut self, rules: &Rules, property: &Property, number: usize) -> Result<(), String> {
        let (lag, first) = (lag(&property.formula), self.facts.len());
        for fact in &property.atoms {
            let now = match fact {
                Fact::Condition(expr) => {
                    let truth = rules.scripts.truth(expr).map(|truth| format!("!runaway && {truth}"));
                    truth.ok_or_else(|| {
                        format!("the property `{}` reads more than whole numbers and truth values", property.name)
                    })?
                }
                Fact::Message(..) => {
                    let events = rules.events.iter().zip(&rules.names.events).filter(|(event, _)| fact.is_about(event));
                    any(events.map(|(_, name)| format!("event == {name}")))
                }
            };
            let oldest = self.facts.len();
            self.facts.extend((1..=lag).map(|later| format!("fact[{}]", oldest + later)).chain([now]));
        }
        self.lag = self.lag.max(lag);
        let formula = write(&property.formula, 0, &|atom, ahead| format!("fact[{}]", first + atom * (lag + 1) + ahead));
        let name =
            if *property.name == property.text { String::new() } else { format!("_{}", identifier(&property.name)) };
        _ = writeln!(self.text, "// {}", comment(&property.text));
        _ = writeln!(self.text, "ltl property_{number}{name} {{ [] ((age == {}) -> {formula}) }}", lag + 1);
        Ok(())
    }
}

fn lag(formula: &Formula) -> usize {
    match formula {
        Formula::Constant(_) | Formula::Atom(_) => 0,
        Formula::Unary(operator, inner) => lag(inner) + usize::from(*operator == Unary::Next),
        Formula::Binary(_, left, right) => lag(left).max(lag(right)),
    }
}

/// `X` can be moved inwards past every other operator, down to the atoms.
fn write(formula: &Formula, ahead: usize, atom: &dyn Fn(usize, usize) -> String) -> String {
    match formula {
        Formula::Constant(value) => value.to_string(),
        Formula::Atom(at) => atom(*at, ahead),
        Formula::Unary(Unary::Next, inner) => write(inner, ahead + 1, atom),
        Formula::Unary(Unary::Not, inner) => format!("(! {})", write(inner, ahead, atom)),
        Formula::Unary(Unary::Always, inner) => format!("([] {})", write(inner, ahead, atom)),
        Formula::Unary(Unary::Eventually, inner) => format!("(<> {})", write(inner, ahead, atom)),
        Formula::Binary(operator, left, right) => {
            let sign = match operator {
                Binary::Equals => "<->",
                Binary::Implies => "->",
                Binary::Or => "||",
                Binary::And => "&&",
                Binary::Until => "U",
                Binary::WeakUntil => "W",
                Binary::Release => "V",
            };
            format!("({} {sign} {})", write(left, ahead, atom), write(right, ahead, atom))
        }
    }
}
