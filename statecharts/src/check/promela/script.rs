//! Guards and scripts in Promela. It has whole numbers and truth values; a variable that may hold anything else is left
//! out, and a condition that reads it may go either way.

use super::Names;
use crate::machine::Machine;
use crate::script::{Expr, Value};

pub(super) struct Scripts<'a> {
    names: &'a Names,
    /// For each variable.
    pub is_kept: Vec<bool>,
}

impl<'a> Scripts<'a> {
    pub(super) fn new(machine: &Machine, names: &'a Names) -> Scripts<'a> {
        let is_kept = (0..machine.variables.len()).map(|at| at < machine.model.variables.len()).collect();
        let mut scripts = Scripts { names, is_kept };
        let of_states = machine.vertices.iter().flat_map(|it| it.entry.iter().chain(&it.exit));
        let all: Vec<&Expr> = of_states.chain(machine.edges.iter().flat_map(|it| &it.effects)).collect();
        let guards = || machine.atoms.iter().filter_map(|atom| atom.expr.as_ref());
        loop {
            let mut lost = Vec::new();
            all.iter().for_each(|script| scripts.losses(script, &mut lost));
            guards().for_each(|guard| changed(guard, &mut lost));
            if lost.iter().all(|&variable| !scripts.is_kept[variable]) {
                return scripts;
            }
            lost.into_iter().for_each(|variable| scripts.is_kept[variable] = false);
        }
    }

    /// Adds the variables whose values Promela cannot follow through a statement.
    fn losses(&self, statement: &Expr, lost: &mut Vec<usize>) {
        match plain(statement) {
            Expr::Block(all) => all.iter().for_each(|it| self.losses(it, lost)),
            Expr::If(condition, then, otherwise) if self.truth(condition).is_some() => {
                [then, otherwise].into_iter().for_each(|it| self.losses(it, lost))
            }
            Expr::Assign(place, value) if matches!(**place, Expr::Variable(_)) && self.value(value).is_some() => {}
            other => changed(other, lost),
        }
    }

    fn value(&self, expr: &Expr) -> Option<String> {
        Some(match expr {
            Expr::Constant(value @ (Value::Bool(_) | Value::Number(_))) => {
                Some(value.number()).filter(|it| it.fract() == 0.0 && it.abs() <= f64::from(i32::MAX))?.to_string()
            }
            Expr::Variable(at) if self.is_kept[*at] => self.names.variables[*at].clone(),
            Expr::In(state) => format!("on[{}]", self.names.states[*state]),
            Expr::Unary("!", inner) => format!("(!{})", self.truth(inner)?),
            Expr::Unary(sign @ ("-" | "~"), inner) => format!("({sign}{})", self.value(inner)?),
            Expr::Unary("+", inner) => self.value(inner)?,
            Expr::Binary("&&", left, right) => format!("({} -> {} : 0)", self.value(left)?, self.value(right)?),
            Expr::Binary("||", left, right) => format!("({0} -> {0} : {1})", self.short(left)?, self.value(right)?),
            Expr::Binary(sign, left, right) => {
                let is_divisor = matches!(&**right, Expr::Constant(it) if it.number() != 0.0);
                let sign = match *sign {
                    "===" | "!==" => &sign[..2],
                    "%" if is_divisor => sign,
                    "+" | "-" | "*" | "&" | "|" | "^" | "<<" | ">>" | "<" | "<=" | ">" | ">=" | "==" | "!=" => sign,
                    _ => return None,
                };
                format!("({} {sign} {})", self.value(left)?, self.value(right)?)
            }
            Expr::If(condition, then, otherwise) => {
                format!("({} -> {} : {})", self.truth(condition)?, self.value(then)?, self.value(otherwise)?)
            }
            Expr::Call(name @ ("Math.min" | "Math.max"), both) if both.len() == 2 => {
                let sign = if *name == "Math.min" { '<' } else { '>' };
                format!("({0} {sign} {1} -> {0} : {1})", self.short(&both[0])?, self.short(&both[1])?)
            }
            _ => return None,
        })
    }

    /// A value that is written twice must be short, or nesting would double it again and again.
    fn short(&self, expr: &Expr) -> Option<String> {
        self.value(expr).filter(|text| text.len() < 1000)
    }

    pub(super) fn truth(&self, expr: &Expr) -> Option<String> {
        let [surely, possibly] = self.bounds(expr);
        (surely == possibly).then_some(surely)
    }

    /// When a condition is sure to hold, and when it may.
    pub(super) fn bounds(&self, expr: &Expr) -> [String; 2] {
        let both = |known: Option<String>| known.map_or(["0".into(), "1".into()], |known| [known.clone(), known]);
        match expr {
            Expr::Binary(sign @ ("&&" | "||"), left, right) => {
                let (left, right) = (self.bounds(left), self.bounds(right));
                [0, 1].map(|at| format!("({} {sign} {})", left[at], right[at]))
            }
            Expr::Unary("!", inner) => {
                let [surely, possibly] = self.bounds(inner);
                [possibly, surely].map(|bound| format!("(!{bound})"))
            }
            Expr::In(_) | Expr::Binary("<" | "<=" | ">" | ">=" | "==" | "!=", ..) => both(self.value(expr)),
            _ => both(self.value(expr).map(|value| format!("({value} != 0)"))),
        }
    }

    /// `event` gives the constant for the name of a raised event.
    pub(super) fn statement(
        &self,
        script: &Expr,
        event: &mut dyn FnMut(&str) -> String,
    ) -> Result<Vec<String>, String> {
        let mut block = |script: &Expr| {
            let statements = self.statement(script, event)?;
            Ok::<_, String>(if statements.is_empty() { "skip".into() } else { statements.join("; ") })
        };
        let written = match plain(script) {
            Expr::Block(all) => {
                let each = all.iter().map(|it| self.statement(it, event)).collect::<Result<Vec<_>, _>>()?;
                return Ok(each.concat());
            }
            Expr::If(condition, then, otherwise) => match self.truth(condition) {
                Some(condition) => {
                    Some(format!("if :: {condition} -> {} :: else -> {} fi", block(then)?, block(otherwise)?))
                }
                None => None,
            },
            Expr::Assign(place, value) if matches!(**place, Expr::Variable(_)) => {
                self.value(place).zip(self.value(value)).map(|(place, value)| format!("{place} = {value}"))
            }
            Expr::Call(call @ ("raise" | "send"), arguments) => match &arguments[..] {
                [Expr::Constant(name)] | [Expr::Constant(name), Expr::Constant(Value::Undefined | Value::Null)] => {
                    let queue = if *call == "raise" { "INTERNAL" } else { "EXTERNAL" };
                    Some(format!("post({queue}, {})", event(&name.to_string())))
                }
                _ => None,
            },
            _ => None,
        };
        if written.is_none() && acts(script) {
            return Err(
                "a script raises or sends an event with data, with a delay, in a loop, or on a condition that \
                        cannot be followed"
                    .into(),
            );
        }
        Ok(Vec::from_iter(written))
    }
}

/// `n++` as a statement is its assignment alone.
fn plain(statement: &Expr) -> &Expr {
    match statement {
        Expr::Binary("+" | "-", left, right)
            if matches!((&**left, &**right), (Expr::Assign(..), Expr::Constant(_))) =>
        {
            left
        }
        _ => statement,
    }
}

fn parts(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Array(all) | Expr::Call(_, all) | Expr::Block(all) => all.iter().collect(),
        Expr::Object(members) => members.iter().map(|(_, value)| value).collect(),
        Expr::Unary(_, a) => vec![a],
        Expr::Member(a, b) | Expr::Binary(_, a, b) | Expr::Assign(a, b) | Expr::While(a, b) => vec![a, b],
        Expr::Each { array, body, .. } => vec![array, body],
        Expr::If(a, b, c) => vec![a, b, c],
        Expr::Method(whole, _, arguments) => [&**whole].into_iter().chain(arguments).collect(),
        _ => Vec::new(),
    }
}

/// Adds each variable that the expression may assign to.
fn changed(expr: &Expr, variables: &mut Vec<usize>) {
    match expr {
        Expr::Assign(place, _) => variables.extend(if let Expr::Variable(at) = **place { Some(at) } else { None }),
        Expr::Each { item, index, .. } => variables.extend(index.iter().chain([item])),
        Expr::Foreign(named) => variables.extend(named),
        _ => {}
    }
    parts(expr).into_iter().for_each(|part| changed(part, variables));
}

fn acts(expr: &Expr) -> bool {
    matches!(expr, Expr::Call("raise" | "send", _)) || parts(expr).into_iter().any(acts)
}
