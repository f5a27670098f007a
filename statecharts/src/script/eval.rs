//! Running a guard or a script, within bounds of time and size.

use super::{Expr, FieldPath, Owner, Value, library};
use std::sync::Arc;

/// Parts and letters in one value.
const MAX_SIZE: usize = 1 << 16;
const MAX_DEPTH: usize = 32;

/// What ECMAScript would throw, or a bound that was passed. It ends the script, and raises `error.execution`.
#[derive(Debug)]
pub(crate) struct Fault;

/// The machine, as a script sees it.
pub(crate) trait Host {
    fn variables(&mut self) -> &mut [Value];

    fn is_active(&self, state: usize) -> bool;

    fn event_name(&self) -> Value;

    fn field(&self, path: &FieldPath, of: Owner) -> Result<Value, Fault>;

    /// Whether the message's field holds `value`, which may be the name of an enum value.
    fn field_is(&self, path: &FieldPath, of: Owner, value: &Value) -> bool;

    /// Settles an `if` on what is unknown.
    fn guess(&mut self) -> bool;

    /// `raise`, `send`, `cancel` or `done`.
    fn act(&mut self, name: &str, arguments: Vec<Value>) -> Result<(), Fault>;

    /// Takes so much from what one step may compute.
    fn spend(&mut self, work: usize) -> Result<(), Fault>;
}

pub(crate) struct Interpreter<'a, H>(pub(crate) &'a mut H);

impl<H: Host> Interpreter<'_, H> {
    pub(crate) fn eval(&mut self, expr: &Expr) -> Result<Value, Fault> {
        self.0.spend(1)?;
        let value = match expr {
            Expr::Constant(value) => return Ok(value.clone()),
            Expr::Variable(at) => return Ok(self.0.variables()[*at].clone()),
            Expr::Field { path, of } => return self.0.field(path, *of),
            Expr::EventName => self.0.event_name(),
            Expr::In(state) => Value::Bool(self.0.is_active(*state)),
            Expr::Array(items) => Value::Array(Arc::new(self.each(items)?)),
            Expr::Object(members) => {
                let members = members.iter().map(|(name, value)| Ok((name.clone(), self.eval(value)?)));
                Value::Object(Arc::new(members.collect::<Result<_, _>>()?))
            }
            Expr::Member(whole, key) => match (self.eval(whole)?, self.eval(key)?) {
                (_, Value::Unknown) => Value::Unknown,
                (whole, key) => whole.member(&key.to_string()).ok_or(Fault)?,
            },
            Expr::Unary(operator, value) => library::unary(operator, &self.eval(value)?),
            Expr::Binary(operator, left, right) => self.binary(operator, left, right)?,
            Expr::If(condition, then, otherwise) => {
                let holds = self.eval(condition)?.truth().unwrap_or_else(|| self.0.guess());
                return self.eval(if holds { then } else { otherwise });
            }
            Expr::Assign(place, value) => {
                let value = self.eval(value)?;
                self.store(place, value.clone())?;
                return Ok(value);
            }
            Expr::Call(name @ ("raise" | "send" | "cancel" | "done"), arguments) => {
                let arguments = self.each(arguments)?;
                self.0.act(name, arguments).map(|()| Value::Undefined)?
            }
            Expr::Call(name, arguments) => library::function(name, &self.each(arguments)?).ok_or(Fault)?,
            Expr::Method(place, name, arguments) => {
                let (mut whole, arguments) = (self.eval(place)?, self.each(arguments)?);
                self.weigh(&whole)?;
                let result = library::method(&mut whole, name, &arguments).ok_or(Fault)?;
                if ["push", "pop", "shift"].contains(name) && matches!(**place, Expr::Variable(_) | Expr::Member(..)) {
                    self.store(place, whole)?;
                }
                result
            }
            Expr::Block(block) => self.each(block).map(|_| Value::Undefined)?,
            Expr::While(condition, body) => {
                while self.eval(condition)?.truth() == Some(true) {
                    self.eval(body)?;
                }
                Value::Undefined
            }
            Expr::Each { item, index, array, body } => {
                let items = match self.eval(array)? {
                    Value::Array(items) => items,
                    Value::Unknown => Arc::new(vec![Value::Unknown]),
                    _ => return Err(Fault),
                };
                for (at, value) in items.iter().enumerate() {
                    self.0.variables()[*item] = value.clone();
                    index.iter().for_each(|index| self.0.variables()[*index] = (at as f64).into());
                    self.eval(body)?;
                }
                Value::Undefined
            }
            Expr::Foreign(changed) => {
                changed.iter().for_each(|at| self.0.variables()[*at] = Value::Unknown);
                Value::Unknown
            }
        };
        self.weigh(&value).map(|()| value)
    }

    fn weigh(&mut self, value: &Value) -> Result<(), Fault> {
        let mut room = MAX_SIZE;
        if value.fits(&mut room, MAX_DEPTH) { self.0.spend((MAX_SIZE - room) / 16) } else { Err(Fault) }
    }

    fn each(&mut self, exprs: &[Expr]) -> Result<Vec<Value>, Fault> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    fn binary(&mut self, operator: &str, left: &Expr, right: &Expr) -> Result<Value, Fault> {
        let first = self.eval(left)?;
        match (operator, first.truth()) {
            ("&&", Some(false)) | ("||", Some(true)) => return Ok(first),
            ("??", _) if !matches!(first, Value::Null | Value::Undefined) => return Ok(first),
            ("&&" | "||" | "??", Some(_)) => return self.eval(right),
            ("&&" | "||", None) => {
                let decisive = operator == "||";
                let decides = self.eval(right)?.truth() == Some(decisive);
                return Ok(if decides { Value::Bool(decisive) } else { Value::Unknown });
            }
            _ => {}
        }
        let second = self.eval(right)?;
        if matches!(operator, "==" | "===" | "!=" | "!==") {
            for pair in [(left, &second), (right, &first)] {
                if let (Expr::Field { path, of }, value @ Value::Text(_)) = pair
                    && self.0.field_is(path, *of, value)
                {
                    return Ok(Value::Bool(operator.starts_with('=')));
                }
            }
        }
        Ok(library::binary(operator, &first, &second))
    }

    fn store(&mut self, place: &Expr, value: Value) -> Result<(), Fault> {
        match place {
            Expr::Variable(at) => {
                self.weigh(&value)?;
                self.0.variables()[*at] = value;
                Ok(())
            }
            Expr::Member(outer, key) => {
                let (mut whole, key) = (self.eval(outer)?, self.eval(key)?);
                if whole == Value::Unknown || key == Value::Unknown {
                    return self.store(outer, Value::Unknown);
                }
                *whole.member_mut(&key.to_string()).ok_or(Fault)? = value;
                self.store(outer, whole)
            }
            _ => Err(Fault),
        }
    }
}
