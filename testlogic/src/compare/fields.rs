//! An output as a list of values, each with a path that people can write. JSON goes by its keys, wherever it stands.

use super::{Output, SHOWN_BYTES};
use midfuzz_core::field::Shape;
use midfuzz_core::path::{Path, Segment};
use midfuzz_core::text::{escape, quote};
use midfuzz_core::tree::{Node, Value};
use midfuzz_core::{Bytes, Name};
use serde_json::Value as Json;
use std::collections::HashMap;

/// The most bytes of a key that go into a path.
const LONGEST_KEY: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Leaf {
    /// A number or another word of JSON, in its one spelling.
    Word(String),
    Bytes(Bytes),
}

impl Leaf {
    pub(super) fn number(&self) -> Option<f64> {
        let text = match self {
            Leaf::Word(word) => word,
            Leaf::Bytes(bytes) => str::from_utf8(bytes).ok()?,
        };
        text.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub(super) fn show(&self) -> String {
        match self {
            Leaf::Word(word) => word.clone(),
            Leaf::Bytes(bytes) => quote(bytes, SHOWN_BYTES),
        }
    }
}

/// A path of these names. One that holds dots gives a segment for each part, as it would when typed.
pub(super) fn plain<'a>(names: impl IntoIterator<Item = &'a str>) -> Path {
    let parts = names.into_iter().flat_map(|name| name.split('.'));
    Path(parts.map(|name| Segment { name: name.into(), nth: 0 }).collect())
}

/// Whether the words of `typed` are in the path, in that order. Letter case is ignored.
pub(super) fn matches(typed: &str, path: &Path) -> bool {
    let mut segments = path.0.iter();
    typed.split('.').all(|word| segments.any(|segment| Path(vec![segment.clone()]).ends_like(word)))
}

struct Walk<'a> {
    unordered: &'a [String],
    leaves: Vec<(Path, Leaf)>,
}

/// Lengths, counts and checksums are left out: they follow from the rest.
pub(super) fn leaves(output: &Output, head: &Path, unordered: &[String]) -> Vec<(Path, Leaf)> {
    let mut walk = Walk { unordered, leaves: Vec::new() };
    match &output.message {
        Some((name, tree)) => walk.node(head, tree, name),
        None => walk.bytes(head, &output.bytes),
    }
    walk.leaves
}

fn json_in(bytes: &[u8]) -> Option<Json> {
    matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')).then(|| serde_json::from_slice(bytes).ok())?
}

impl Walk<'_> {
    fn is_unordered(&self, path: &Path) -> bool {
        self.unordered.iter().any(|name| matches(name, path))
    }

    fn node(&mut self, path: &Path, node: &Node, message: &Name) {
        let source = |node: &Node| node.source.as_ref().map(|source| source.bytes.clone()).unwrap_or_default();
        let word = match &node.value {
            _ if node.field.role.is_derived() => return,
            Value::Int(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            Value::Bytes(bytes) => return self.bytes(path, bytes),
            Value::Children(_) if let Some(json) = json_in(&source(node)) => return self.json(path, &json),
            Value::Children(children) => {
                let mut children: Vec<&Node> = children.iter().collect();
                if node.field.shape == Shape::Repeat && self.is_unordered(path) {
                    children.sort_by_cached_key(|child| source(child));
                }
                let mut seen: HashMap<&Name, u32> = HashMap::new();
                for child in children {
                    let nth = *seen.entry(child.name()).and_modify(|nth| *nth += 1).or_default();
                    // The path has the message's name already.
                    let is_message = child.name() == message && !child.children().is_empty() && nth == 0;
                    let below = if is_message { path.clone() } else { path.child(child.name().clone(), nth) };
                    self.node(&below, child, message);
                }
                return;
            }
        };
        self.leaves.push((path.clone(), Leaf::Word(word)));
    }

    fn bytes(&mut self, path: &Path, bytes: &Bytes) {
        match json_in(bytes) {
            Some(json) => self.json(path, &json),
            None => self.leaves.push((path.clone(), Leaf::Bytes(bytes.clone()))),
        }
    }

    fn json(&mut self, path: &Path, json: &Json) {
        let leaf = match json {
            Json::Object(members) if !members.is_empty() => {
                for (key, value) in members {
                    let key = escape(&key.as_bytes()[..key.len().min(LONGEST_KEY)]);
                    self.json(&path.join(&plain([&*key])), value);
                }
                return;
            }
            Json::Array(items) if !items.is_empty() => {
                let mut items: Vec<&Json> = items.iter().collect();
                if self.is_unordered(path) {
                    items.sort_by_cached_key(|item| item.to_string());
                }
                return items.iter().zip(0..).for_each(|(item, nth)| self.json(&path.child("item".into(), nth), item));
            }
            Json::String(text) => Leaf::Bytes(text.clone().into()),
            Json::Number(number) if let Some(real) = number.as_f64().filter(|_| number.is_f64()) => {
                Leaf::Word(real.to_string())
            }
            other => Leaf::Word(other.to_string()),
        };
        self.leaves.push((path.clone(), leaf));
    }
}
