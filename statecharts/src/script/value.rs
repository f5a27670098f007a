//! The values of variables, and ECMAScript's conversions between them.

use midfuzz_core::Name;
use std::fmt;
use std::sync::Arc;

/// Arrays and objects are copied on assignment, so that configurations can be compared and hashed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Value {
    #[default]
    Undefined,
    /// It came from a message that is not at hand, or from text in another language.
    Unknown,
    Null,
    Bool(bool),
    /// The bits of an `f64`; see [`Value::from`].
    Number(u64),
    Text(Name),
    Array(Arc<Vec<Value>>),
    Object(Arc<Vec<(Name, Value)>>),
}

impl From<f64> for Value {
    /// Each NaN becomes the same one, and -0 becomes 0.
    fn from(number: f64) -> Value {
        Value::Number(if number.is_nan() { f64::NAN } else { number + 0.0 }.to_bits())
    }
}

impl Value {
    /// `None` if it is unknown.
    pub(crate) fn truth(&self) -> Option<bool> {
        Some(match self {
            Value::Unknown => return None,
            Value::Undefined | Value::Null => false,
            Value::Bool(truth) => *truth,
            Value::Number(_) => self.number().abs() > 0.0,
            Value::Text(text) => !text.is_empty(),
            Value::Array(_) | Value::Object(_) => true,
        })
    }

    pub(crate) fn number(&self) -> f64 {
        match self {
            Value::Null => 0.0,
            Value::Bool(truth) => f64::from(*truth),
            Value::Number(bits) => f64::from_bits(*bits),
            Value::Text(text) if text.trim().is_empty() => 0.0,
            Value::Text(text) => text.trim().parse().unwrap_or(f64::NAN),
            _ => f64::NAN,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Value::Undefined | Value::Unknown => "undefined",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::Text(_) => "string",
            Value::Null | Value::Array(_) | Value::Object(_) => "object",
        }
    }

    /// `None` where ECMAScript throws.
    pub(crate) fn member(&self, key: &str) -> Option<Value> {
        let index = key.parse::<usize>().ok();
        let found = match self {
            Value::Undefined | Value::Null => return None,
            Value::Unknown => Some(Value::Unknown),
            Value::Array(items) if key == "length" => Some((items.len() as f64).into()),
            Value::Text(text) if key == "length" => Some((text.chars().count() as f64).into()),
            Value::Array(items) => index.and_then(|at| items.get(at).cloned()),
            Value::Text(text) => index.and_then(|at| text.chars().nth(at)).map(|c| Value::Text(c.to_string().into())),
            Value::Object(members) => members.iter().find(|(name, _)| **name == *key).map(|(_, value)| value.clone()),
            Value::Bool(_) | Value::Number(_) => None,
        };
        Some(found.unwrap_or_default())
    }

    /// The member to write to, which is added if it is new. An array grows by one at a time.
    pub(crate) fn member_mut(&mut self, key: &str) -> Option<&mut Value> {
        match self {
            Value::Array(items) => {
                let (items, at) = (Arc::make_mut(items), key.parse::<usize>().ok()?);
                items.extend((at == items.len()).then_some(Value::Undefined));
                items.get_mut(at)
            }
            Value::Object(members) => {
                let members = Arc::make_mut(members);
                let at = members.iter().position(|(name, _)| **name == *key).unwrap_or(members.len());
                members.extend((at == members.len()).then(|| (key.into(), Value::Undefined)));
                Some(&mut members[at].1)
            }
            _ => None,
        }
    }

    /// Whether it has at most `room` parts and letters, and nests at most `depth` deep. It uses up `room`.
    pub(crate) fn fits(&self, room: &mut usize, depth: usize) -> bool {
        let size = if let Value::Text(text) = self { text.len() + 1 } else { 1 };
        let Some(left) = room.checked_sub(size).filter(|_| depth > 0) else { return false };
        *room = left;
        match self {
            Value::Array(items) => items.iter().all(|item| item.fits(room, depth - 1)),
            Value::Object(members) => members.iter().all(|(_, value)| value.fits(room, depth - 1)),
            _ => true,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Undefined => f.write_str("undefined"),
            Value::Unknown => f.write_str("unknown"),
            Value::Null => f.write_str("null"),
            Value::Bool(truth) => write!(f, "{truth}"),
            Value::Number(_) => write!(f, "{}", self.number()),
            Value::Text(text) => f.write_str(text),
            Value::Array(items) => f.write_str(&items.iter().map(Value::to_string).collect::<Vec<_>>().join(",")),
            Value::Object(_) => f.write_str("[object Object]"),
        }
    }
}
