//! A tree as text for a terminal, and as JSON.

use midfuzz_core::field::Shape;
use midfuzz_core::text::{escape, inert, quote};
use midfuzz_core::tree::{Message, Node, Value};
use serde_json::{Map, Value as Json};
use std::collections::HashMap;
use std::fmt::Write;

const HEX_BYTES: usize = 8;
const VALUE_BYTES: usize = 48;
const ITEMS: usize = 200;

/// The message's name, and then a line for each field: its offset, its first bytes, its name and its value.
/// `bytes` are those that it was parsed from. Offsets that count within a transform start with `+`.
pub fn text(message: &Message, bytes: &[u8]) -> String {
    let plural = if bytes.len() == 1 { "" } else { "s" };
    let mut out = format!("{} from the {}, {} byte{plural}\n", message.name, message.from, bytes.len());
    children(&mut out, &message.tree, 0, false);
    inert(&out)
}

fn children(out: &mut String, parent: &Node, depth: usize, decoded: bool) {
    let decoded = decoded || matches!(parent.field.shape, Shape::Transform(_));
    let shown = if parent.field.shape == Shape::Repeat { ITEMS } else { usize::MAX };
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let mut rest = &parent.children()[..parent.children().len().min(shown)];
    while let Some(node) = rest.first() {
        // A format may have a place for each of many options, most of which a message leaves empty.
        let empty = rest.iter().take_while(|it| is_empty(it) && shown == usize::MAX).count();
        rest = &rest[if empty > 3 { empty - 1 } else { 0 }..];
        let last = rest.split_off_first().unwrap_or(node);
        if empty > 3 {
            let (first, last) = (node.name(), last.name());
            _ = writeln!(out, "{:indent$}{first} .. {last}  ({empty} fields, all empty)", "", indent = 36 + 2 * depth);
            continue;
        }
        let own_bytes = !matches!(node.value, Value::Children(_)) || matches!(node.field.shape, Shape::Transform(_));
        let (offset, hex) = node.source.as_ref().map_or_else(Default::default, |source| {
            let more = if source.bytes.len() > HEX_BYTES { " .." } else { "" };
            let hex = hex(&source.bytes[..source.bytes.len().min(HEX_BYTES)], " ") + more;
            (
                format!("{}{}", if decoded { "+" } else { "" }, source.offset),
                if own_bytes { hex } else { String::new() },
            )
        });
        let name = match *seen.entry(node.name()).and_modify(|nth| *nth += 1).or_default() {
            0 => node.name().to_string(),
            nth => format!("{}[{nth}]", node.name()),
        };
        let role = node.field.role;
        let role = if role.is_derived() { format!("  ({role:?})").to_lowercase() } else { String::new() };
        _ = writeln!(out, "{offset:>6}  {hex:<26}  {:indent$}{name}{}{role}", "", value(node), indent = 2 * depth);
        children(out, node, depth + 1, decoded);
    }
    if let Some(more @ 1..) = parent.children().len().checked_sub(shown) {
        _ = writeln!(out, "{:indent$}... and {more} more", "", indent = 36 + 2 * depth);
    }
}

fn is_empty(node: &Node) -> bool {
    matches!(node.field.shape, Shape::Repeat | Shape::Optional) && node.children().is_empty()
}

fn value(node: &Node) -> String {
    match (&node.value, &node.field.shape) {
        (Value::Int(value), Shape::Int(shape))
            if let Some((name, _)) = shape.named.iter().find(|it| it.1 == *value) =>
        {
            format!(" = {value} {name}")
        }
        (Value::Int(value), _) => format!(" = {value}"),
        (Value::Float(value), _) => format!(" = {value:?}"),
        (Value::Bytes(bytes), _) => format!(" = {}", quote(bytes, VALUE_BYTES)),
        (_, Shape::Transform(coding)) => format!("  ({coding})"),
        _ if is_empty(node) => "  (none)".into(),
        _ => String::new(),
    }
}

fn hex(bytes: &[u8], between: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(between)
}

/// Structs are objects, repeats are arrays, a choice is an object with its branch as the one key, and an empty
/// optional is null. Text is a string; other bytes are a string with `\xNN` escapes. A number that JSON cannot hold is
/// a string.
pub fn json(node: &Node) -> Json {
    match (&node.value, &node.field.shape) {
        (Value::Int(value), _) => {
            serde_json::Number::from_i128(*value).map_or_else(|| value.to_string().into(), Json::Number)
        }
        (Value::Float(value), _) => {
            serde_json::Number::from_f64(*value).map_or_else(|| value.to_string().into(), Json::Number)
        }
        (Value::Bytes(bytes), Shape::Bytes(shape))
            if shape.text
                && let Ok(text) = str::from_utf8(bytes) =>
        {
            text.into()
        }
        (Value::Bytes(bytes), _) => escape(bytes).into(),
        (Value::Children(items), Shape::Repeat) => items.iter().map(json).collect(),
        (Value::Children(children), Shape::Optional) if children.is_empty() => Json::Null,
        (Value::Children(children), _) => {
            let (mut object, mut seen) = (Map::new(), HashMap::<&str, usize>::new());
            for child in children.iter() {
                match *seen.entry(child.name()).and_modify(|nth| *nth += 1).or_default() {
                    0 => object.insert(child.name().to_string(), json(child)),
                    nth => object.insert(format!("{}[{nth}]", child.name()), json(child)),
                };
            }
            object.into()
        }
    }
}
