//! The conditions that go either way when no message is at hand, and which answers to them can hold together.
//! `code` cannot be both 220 and 421, and `size` is either above 5 or not.

use crate::machine::Atom;
use crate::script::{Expr, Value};
use midfuzz_core::chart::Guard;
use midfuzz_core::text::escape;
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// Values tried for one set of answers. Past it, they are taken to be possible.
const EFFORT: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Test {
    /// A field, by its path in lower case, stands in one of these relations to a value.
    Compare(String, &'static [Ordering], Sample),
    /// A text that tells nothing about any other.
    Opaque(String),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sample {
    Number(f64),
    Word(String),
    /// None of those that are named.
    Other,
}

const EQUAL: &[Ordering] = &[Ordering::Equal];

impl Test {
    pub(super) fn of(atom: &Atom) -> Test {
        match (&atom.guard, &atom.expr) {
            (Guard::Field { path, values }, _) => {
                let field = crate::yaml::field(path).to_lowercase();
                let samples = values.iter().map(|it| match it.number {
                    Some(number) => Sample::Number(number as f64),
                    None => Sample::Word(escape(&it.bytes)),
                });
                Test::Any(samples.map(|sample| Test::Compare(field.clone(), EQUAL, sample)).collect())
            }
            (Guard::Expression(text), Some(expr)) => on_fields(expr).unwrap_or_else(|| Test::Opaque(text.clone())),
            (guard, _) => Test::Opaque(format!("{guard:?}")),
        }
    }

    /// Adds the values that are worth trying for each field.
    fn samples<'a>(&'a self, all: &mut BTreeMap<&'a str, Vec<Sample>>) {
        match self {
            Test::Compare(field, relations, sample) => {
                let (own, mut new) = (all.entry(field).or_default(), vec![sample.clone()]);
                if let (Sample::Number(number), false) = (sample, *relations == EQUAL) {
                    new.extend([1.0, -1.0, 0.5, -0.5].map(|step| Sample::Number(number + step)));
                }
                new.retain(|sample| !own.contains(sample));
                own.extend(new);
            }
            Test::Opaque(_) => {}
            Test::Not(test) => test.samples(all),
            Test::All(tests) | Test::Any(tests) => tests.iter().for_each(|test| test.samples(all)),
        }
    }

    /// `None` while it rests on a field that has no value yet.
    fn holds(&self, chosen: &[(&str, Sample)]) -> Option<bool> {
        match self {
            Test::Compare(field, relations, sample) => {
                let relation = match (&chosen.iter().find(|(name, _)| name == field)?.1, sample) {
                    (Sample::Number(own), Sample::Number(other)) => own.partial_cmp(other),
                    (own, other) => (own == other).then_some(Ordering::Equal),
                };
                Some(relation.is_some_and(|relation| relations.contains(&relation)))
            }
            Test::Opaque(_) => None,
            Test::Not(test) => test.holds(chosen).map(|holds| !holds),
            Test::All(tests) | Test::Any(tests) => {
                let decisive = matches!(self, Test::Any(_));
                let answers: Vec<_> = tests.iter().map(|test| test.holds(chosen)).collect();
                if answers.contains(&Some(decisive)) {
                    Some(decisive)
                } else {
                    (!answers.contains(&None)).then_some(!decisive)
                }
            }
        }
    }
}

/// If the expression only compares fields with constants.
fn on_fields(expr: &Expr) -> Option<Test> {
    use Ordering::{Equal, Greater, Less};
    let field = |path| crate::yaml::field(path).to_lowercase();
    Some(match expr {
        Expr::Field { path, .. } => Test::Not(Test::Compare(field(path), EQUAL, Sample::Number(0.0)).into()),
        Expr::Unary("!", inner) => Test::Not(on_fields(inner)?.into()),
        Expr::Binary("&&", left, right) => Test::All(vec![on_fields(left)?, on_fields(right)?]),
        Expr::Binary("||", left, right) => Test::Any(vec![on_fields(left)?, on_fields(right)?]),
        Expr::Binary(sign, left, right) => {
            let (path, other, turned) = match (&**left, &**right) {
                (Expr::Field { path, .. }, other) => (path, other, false),
                (other, Expr::Field { path, .. }) => (path, other, true),
                _ => return None,
            };
            let sample = constant(other)?;
            let relations: &[Ordering] = match (*sign, turned) {
                ("==" | "===" | "!=" | "!==", _) => EQUAL,
                _ if !matches!(sample, Sample::Number(_)) => return None,
                ("<", false) | (">", true) => &[Less],
                ("<=", false) | (">=", true) => &[Less, Equal],
                (">", false) | ("<", true) => &[Greater],
                (">=", false) | ("<=", true) => &[Greater, Equal],
                _ => return None,
            };
            let test = Test::Compare(field(path), relations, sample);
            if sign.starts_with('!') { Test::Not(test.into()) } else { test }
        }
        _ => return None,
    })
}

fn constant(expr: &Expr) -> Option<Sample> {
    match expr {
        Expr::Constant(Value::Text(text)) => Some(Sample::Word(escape(text.as_bytes()))),
        Expr::Constant(value @ (Value::Number(_) | Value::Bool(_))) => Some(Sample::Number(value.number())),
        Expr::Unary("-", inner) => match constant(inner)? {
            Sample::Number(number) => Some(Sample::Number(-number)),
            _ => None,
        },
        _ => None,
    }
}

/// Values of fields that give these answers, in words, with the opaque texts; `None` if there are none.
pub(super) fn witness(answers: &[(&Test, bool)]) -> Option<Vec<String>> {
    let mut samples = BTreeMap::new();
    answers.iter().for_each(|(test, _)| test.samples(&mut samples));
    let fields: Vec<(&str, Vec<Sample>)> = samples.into_iter().collect();
    let (mut chosen, mut effort) = (Vec::new(), EFFORT);
    if !choose(answers, &fields, &mut chosen, &mut effort) {
        return None;
    }
    let show = |sample: &Sample| match sample {
        Sample::Number(number) => number.to_string(),
        Sample::Word(word) => word.clone(),
        Sample::Other => String::new(),
    };
    let values = chosen.iter().zip(&fields).map(|((field, sample), (_, named))| match sample {
        Sample::Other => format!("{field} is not {}", named.iter().map(show).collect::<Vec<_>>().join(" or ")),
        _ => format!("{field} = {}", show(sample)),
    });
    let opaque = answers.iter().filter_map(|(test, answer)| match test {
        Test::Opaque(text) => Some(format!("`{text}` is {answer}")),
        _ => None,
    });
    Some(values.chain(opaque).collect())
}

fn choose<'a>(
    answers: &[(&Test, bool)],
    fields: &[(&'a str, Vec<Sample>)],
    chosen: &mut Vec<(&'a str, Sample)>,
    effort: &mut usize,
) -> bool {
    if answers.iter().any(|(test, answer)| test.holds(chosen) == Some(!answer)) {
        return false;
    }
    let Some((field, samples)) = fields.get(chosen.len()).filter(|_| *effort > 0 && chosen.len() < 256) else {
        return true;
    };
    // A field that is only compared for equality can hold anything else. One that is compared for order is a number.
    let is_ordered = samples.iter().any(|sample| matches!(sample, Sample::Number(number) if number.fract() != 0.0));
    for sample in (!is_ordered).then_some(&Sample::Other).into_iter().chain(samples) {
        *effort = effort.saturating_sub(1);
        chosen.push((field, sample.clone()));
        if choose(answers, fields, chosen, effort) {
            return true;
        }
        chosen.pop();
    }
    false
}

/// Each way to answer `tests` that can hold beside the answers `given`; `None` if there are more than `most`.
pub(super) fn ways(given: &[(&Test, bool)], tests: &[&Test], most: usize) -> Option<Vec<Vec<bool>>> {
    let mut ways = vec![Vec::new()];
    for _ in tests {
        ways = ways.iter().flat_map(|way| [true, false].map(|answer| [way, &[answer][..]].concat())).collect();
        ways.retain(|way| {
            let new = tests.iter().copied().zip(way.iter().copied());
            witness(&given.iter().copied().chain(new).collect::<Vec<_>>()).is_some()
        });
        if ways.len() > most {
            return None;
        }
    }
    Some(ways)
}
