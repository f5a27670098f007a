//! Conditions on the fields of a message, and their values as a script sees them.

use crate::script;
use midfuzz_core::Name;
use midfuzz_core::chart::{Guard, Literal, Pattern};
use midfuzz_core::field::Shape;
use midfuzz_core::tree::{Message, Node, Value};

type Path = [(Name, Option<u32>)];

pub(crate) fn fits(pattern: &Pattern, message: &Message) -> bool {
    pattern.by.is_none_or(|by| by == message.from)
        && (pattern.names.is_empty() || pattern.names.iter().any(|name| name.eq_ignore_ascii_case(&message.name)))
        && pattern.guard.as_ref().is_none_or(|guard| holds(guard, &message.tree))
}

/// For a guard on fields alone.
pub(crate) fn holds(guard: &Guard, tree: &Node) -> bool {
    match guard {
        Guard::Field { path, values } => has(tree, path, values),
        Guard::Not(guard) => !holds(guard, tree),
        Guard::All(guards) => guards.iter().all(|guard| holds(guard, tree)),
        _ => false,
    }
}

pub(crate) fn has(tree: &Node, path: &Path, values: &[Literal]) -> bool {
    anywhere(tree, path, &|node| values.iter().any(|value| is(node, value))).is_some()
}

/// The value of the first field whose path ends in `path`, or its `length`.
pub(crate) fn value(tree: &Node, path: &Path) -> Option<script::Value> {
    let found = anywhere(tree, path, &|_| true).map(plain);
    found.or_else(|| {
        let (_, whole) = path.split_last().filter(|((last, _), whole)| **last == *"length" && !whole.is_empty())?;
        let node = anywhere(tree, whole, &|_| true)?;
        let length = match &content(node).value {
            Value::Bytes(bytes) if node.field.shape != Shape::Repeat => bytes.len(),
            _ => node.children().len(),
        };
        Some((length as f64).into())
    })
}

/// A word as a value to compare fields with.
pub(crate) fn literal(word: &str) -> Result<Literal, String> {
    let number = match word.to_ascii_lowercase().as_str() {
        "true" => Some(1),
        "false" => Some(0),
        word => word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| i128::from_str_radix(hex, 16)).ok(),
    };
    Ok(Literal { bytes: midfuzz_core::text::unescape(word)?.into(), number })
}

fn plain(node: &Node) -> script::Value {
    match &content(node).value {
        Value::Int(value) if value.unsigned_abs() > 1 << f64::MANTISSA_DIGITS => {
            script::Value::Text(value.to_string().into())
        }
        Value::Int(value) => (*value as f64).into(),
        Value::Float(value) => (*value).into(),
        Value::Bytes(bytes) => script::Value::Text(match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => encoding_rs::mem::decode_latin1(bytes).into(),
        }),
        Value::Children(_) => script::Value::Object(Default::default()),
    }
}

fn content(node: &Node) -> &Node {
    only(node).map_or(node, content)
}

/// A struct around one value, such as a string with its length, stands for that value.
fn only(node: &Node) -> Option<&Node> {
    let mut content = node.children().iter().filter(|child| !child.field.role.is_derived());
    content.next().filter(|_| content.next().is_none())
}

fn anywhere<'a>(node: &'a Node, path: &Path, wanted: &impl Fn(&Node) -> bool) -> Option<&'a Node> {
    below(node, path, wanted).or_else(|| node.children().iter().find_map(|child| anywhere(child, path, wanted)))
}

fn below<'a>(node: &'a Node, path: &Path, wanted: &impl Fn(&Node) -> bool) -> Option<&'a Node> {
    let Some(((name, index), rest)) = path.split_first() else { return wanted(node).then_some(node) };
    let named = node.children().iter().filter(|child| child.name().eq_ignore_ascii_case(name));
    let mut indexed = named.zip(0..).filter(|(_, nth)| index.is_none_or(|index| index == *nth));
    indexed.find_map(|(child, _)| below(child, rest, wanted))
}

fn is(node: &Node, literal: &Literal) -> bool {
    let is_named = |name: &Name| name.as_bytes().eq_ignore_ascii_case(&literal.bytes);
    match (&node.value, &node.field.shape) {
        (Value::Int(value), Shape::Int(int)) => {
            literal.number == Some(*value) || int.named.iter().any(|(name, named)| named == value && is_named(name))
        }
        (Value::Float(value), _) => str::from_utf8(&literal.bytes).is_ok_and(|text| text.parse() == Ok(*value)),
        (Value::Bytes(bytes), _) => *bytes == literal.bytes,
        (_, Shape::Choice(_)) => node.children().iter().any(|branch| is_named(branch.name()) || is(branch, literal)),
        _ => only(node).is_some_and(|only| is(only, literal)),
    }
}
