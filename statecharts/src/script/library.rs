//! The operators, functions and methods that only compute.

use super::Value;
use std::cmp::Ordering;
use std::sync::Arc;

/// Those up to `done` act on the machine.
#[rustfmt::skip]
pub(super) const FUNCTIONS: [&str; 22] = [
    "raise", "send", "cancel", "done", "error", "log", "console.log", "empty", "size", "String", "Number", "Boolean", "isNaN",
    "Array.isArray", "Object.keys", "Math.abs", "Math.floor", "Math.ceil", "Math.round", "Math.min", "Math.max", "Math.pow",
];

#[rustfmt::skip]
pub(super) const METHODS: [&str; 15] = [
    "push", "pop", "shift", "concat", "slice", "substring", "join", "indexOf", "includes", "startsWith", "endsWith",
    "toLowerCase", "toUpperCase", "trim", "toString",
];

pub(super) fn unary(operator: &str, value: &Value) -> Value {
    match (operator, value.truth()) {
        (_, None) => Value::Unknown,
        ("!", Some(truth)) => Value::Bool(!truth),
        ("-", _) => (-value.number()).into(),
        ("+", _) => value.number().into(),
        ("~", _) => f64::from(!bits(value)).into(),
        _ => Value::Text(value.type_name().into()),
    }
}

pub(super) fn binary(operator: &str, left: &Value, right: &Value) -> Value {
    if *left == Value::Unknown || *right == Value::Unknown {
        return Value::Unknown;
    }
    let is_wordy = |value: &Value| matches!(value, Value::Text(_) | Value::Array(_) | Value::Object(_));
    let (a, b) = (left.number(), right.number());
    let order = |wanted: fn(Ordering) -> bool| match (left, right) {
        (Value::Text(left), Value::Text(right)) => Value::Bool(wanted(left.cmp(right))),
        _ => Value::Bool(a.partial_cmp(&b).is_some_and(wanted)),
    };
    let shift = || bits(right) as u32 % 32;
    match operator {
        "+" if is_wordy(left) || is_wordy(right) => Value::Text(format!("{left}{right}").into()),
        "+" => (a + b).into(),
        "-" => (a - b).into(),
        "*" => (a * b).into(),
        "/" => (a / b).into(),
        "%" => (a % b).into(),
        "**" => a.powf(b).into(),
        "&" => f64::from(bits(left) & bits(right)).into(),
        "|" => f64::from(bits(left) | bits(right)).into(),
        "^" => f64::from(bits(left) ^ bits(right)).into(),
        "<<" => f64::from(bits(left) << shift()).into(),
        ">>" => f64::from(bits(left) >> shift()).into(),
        ">>>" => f64::from(bits(left) as u32 >> shift()).into(),
        "<" => order(Ordering::is_lt),
        "<=" => order(Ordering::is_le),
        ">" => order(Ordering::is_gt),
        ">=" => order(Ordering::is_ge),
        "in" => Value::Bool(match right {
            Value::Object(members) => members.iter().any(|(name, _)| **name == left.to_string()),
            _ => right.member(&left.to_string()).is_some_and(|member| member != Value::Undefined),
        }),
        _ => Value::Bool(equal(left, right, operator.len() == 3) == operator.starts_with('=')),
    }
}

fn equal(left: &Value, right: &Value, strictly: bool) -> bool {
    let is_nothing = |value: &Value| matches!(value, Value::Null | Value::Undefined);
    match (left, right) {
        (Value::Number(_), Value::Number(_)) => left.number() == right.number(),
        _ if strictly || std::mem::discriminant(left) == std::mem::discriminant(right) => left == right,
        _ if is_nothing(left) || is_nothing(right) => is_nothing(left) && is_nothing(right),
        _ => left.number() == right.number(),
    }
}

fn bits(value: &Value) -> i32 {
    value.number() as i128 as i32
}

/// `None` where ECMAScript throws.
pub(super) fn function(name: &str, arguments: &[Value]) -> Option<Value> {
    let (first, numbers) = (arguments.first().unwrap_or(&Value::Undefined), arguments.iter().map(Value::number));
    Some(match (name, first) {
        ("error", _) => return None,
        ("log" | "console.log", _) => Value::Undefined,
        _ if arguments.contains(&Value::Unknown) => Value::Unknown,
        ("empty", _) => Value::Bool(first.member("length").is_none_or(|length| length == 0.0.into())),
        ("size", _) => first.member("length")?,
        ("String", _) => Value::Text(first.to_string().into()),
        ("Number", _) => first.number().into(),
        ("Boolean", _) => Value::Bool(first.truth()?),
        ("isNaN", _) => Value::Bool(first.number().is_nan()),
        ("Array.isArray", _) => Value::Bool(matches!(first, Value::Array(_))),
        ("Object.keys", Value::Object(members)) => array(members.iter().map(|(name, _)| Value::Text(name.clone()))),
        ("Math.abs", _) => first.number().abs().into(),
        ("Math.floor", _) => first.number().floor().into(),
        ("Math.ceil", _) => first.number().ceil().into(),
        ("Math.round", _) => (first.number() + 0.5).floor().into(),
        ("Math.min", _) => numbers.fold(f64::INFINITY, f64::min).into(),
        ("Math.max", _) => numbers.fold(f64::NEG_INFINITY, f64::max).into(),
        ("Math.pow", _) => binary("**", first, arguments.get(1)?),
        _ => return None,
    })
}

/// Calls a method, which may change `whole`. `None` where ECMAScript throws.
pub(super) fn method(whole: &mut Value, name: &str, arguments: &[Value]) -> Option<Value> {
    let first = arguments.first().unwrap_or(&Value::Undefined);
    let position = |at: Option<usize>| Value::from(at.map_or(-1.0, |at| at as f64));
    let part = |length: usize| {
        let bound = |at: f64| (if at < 0.0 { at + length as f64 } else { at } as usize).min(length);
        let start = bound(first.number());
        start..arguments.get(1).map_or(length, |end| bound(end.number())).max(start)
    };
    let text = |text: &str| Value::Text(text.into());
    Some(match (name, whole) {
        ("push", Value::Array(items)) => {
            Arc::make_mut(items).extend_from_slice(arguments);
            (items.len() as f64).into()
        }
        (_, whole) if *whole == Value::Unknown || arguments.contains(&Value::Unknown) => Value::Unknown,
        ("pop", Value::Array(items)) => Arc::make_mut(items).pop().unwrap_or_default(),
        ("shift", Value::Array(items)) if items.is_empty() => Value::Undefined,
        ("shift", Value::Array(items)) => Arc::make_mut(items).remove(0),
        ("concat", Value::Array(items)) => {
            let more = arguments.iter().flat_map(|more| match more {
                Value::Array(more) => &more[..],
                one => std::slice::from_ref(one),
            });
            array(items.iter().chain(more).cloned())
        }
        ("slice", Value::Array(items)) => array(items[part(items.len())].iter().cloned()),
        ("join", Value::Array(items)) => {
            let between = arguments.first().map_or(",".into(), Value::to_string);
            text(&items.iter().map(Value::to_string).collect::<Vec<_>>().join(between.get(..between.len().min(256))?))
        }
        ("indexOf" | "includes", Value::Array(items)) if items.contains(&Value::Unknown) => Value::Unknown,
        ("indexOf", Value::Array(items)) => position(items.iter().position(|item| item == first)),
        ("includes", Value::Array(items)) => Value::Bool(items.contains(first)),
        ("slice" | "substring", Value::Text(own)) => {
            let letters: Vec<char> = own.chars().collect();
            text(&String::from_iter(&letters[part(letters.len())]))
        }
        ("indexOf", Value::Text(own)) => position(own.find(&first.to_string()).map(|at| own[..at].chars().count())),
        ("includes", Value::Text(own)) => Value::Bool(own.contains(&first.to_string())),
        ("startsWith", Value::Text(own)) => Value::Bool(own.starts_with(&first.to_string())),
        ("endsWith", Value::Text(own)) => Value::Bool(own.ends_with(&first.to_string())),
        ("toLowerCase", Value::Text(own)) => text(&own.to_lowercase()),
        ("toUpperCase", Value::Text(own)) => text(&own.to_uppercase()),
        ("trim", Value::Text(own)) => text(own.trim()),
        ("toString", whole) => text(&whole.to_string()),
        _ => return None,
    })
}

fn array(items: impl Iterator<Item = Value>) -> Value {
    Value::Array(Arc::new(items.collect()))
}
