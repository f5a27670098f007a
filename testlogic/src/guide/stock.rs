//! The values that recorded fields held, to put into generated messages in place of random ones.

use crate::algorithms::strings::Text;
use crate::seed::Dice;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::Variables;
use midfuzz_core::field::{Field, Role, Shape};
use midfuzz_core::insert::{Insert, Origin, parse_whole};
use midfuzz_core::script::Script;
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_core::{Name, edit};
use std::collections::HashMap;

const MOST_VALUES: usize = 16;
const LARGEST: usize = 256;

pub(super) struct Stock {
    /// By the name of their type, or else their own.
    nodes: HashMap<Name, Vec<Node>>,
}

fn key(field: &Field) -> &Name {
    field.type_name.as_ref().unwrap_or(&field.name)
}

impl Stock {
    pub(super) fn of(scripts: &[Script]) -> Stock {
        let mut nodes = HashMap::<Name, Vec<Node>>::new();
        for said in scripts.iter().flat_map(|script| &script.conversation.steps).filter_map(|step| step.said()) {
            said.message.tree.walk(&mut |path, node| {
                let is_small = node.source.as_ref().is_some_and(|source| source.bytes.len() <= LARGEST);
                if is_small && node.field.role == Role::Data && !path.0.is_empty() {
                    let known = nodes.entry(key(&node.field).clone()).or_default();
                    let is_new = known.len() < MOST_VALUES && known.iter().all(|it| it.value != node.value);
                    known.extend(is_new.then(|| node.clone()));
                }
            });
        }
        Stock { nodes }
    }

    /// `message` with such values, as a channel with these variables would read it. It carries each binding that
    /// the conversation has in a field of its.
    pub(super) fn fill(
        &self,
        script: &Script,
        message: &Message,
        variables: &Variables,
        destructive: bool,
        dice: &mut Dice,
    ) -> Option<Insert> {
        let carried = |(nth, binding): (usize, &'_ midfuzz_core::script::Binding)| {
            let (step, path) = binding.to.first()?;
            Some((nth, script.conversation.said(*step)?.message.tree.get(path)?.clone()))
        };
        let bound: Vec<(usize, Node)> = script.bindings.iter().enumerate().filter_map(carried).collect();
        let (mut edits, mut carries) = (Vec::<Edit>::new(), Vec::new());
        message.tree.walk(&mut |path, node| {
            if edits.last().is_some_and(|last| path.starts_with(&last.path)) {
                return;
            }
            let change = match bound.iter().find(|(_, theirs)| theirs.field == node.field) {
                Some((nth, theirs)) => like(node, theirs).inspect(|_| carries.push((*nth, path.clone()))),
                None if node.field.role == Role::Data && !path.0.is_empty() => self.draw(node, dice),
                None => None,
            };
            edits.extend(change.map(|change| Edit { step: 0, path: path.clone(), change }));
        });
        let bytes = edit::apply(&*script.codec, message, &Vec::from_iter(&edits)).ok()?.1.bytes;
        let read = parse_whole(&*script.codec, &mut variables.clone(), message.from, &bytes);
        let origin = Origin::Bytes { bytes: Blob::of(bytes), carries };
        (!read.is_unparsed() && (destructive || !read.destructive))
            .then(|| Insert { origin, ..Insert::step(read.name, 0) })
    }

    fn draw(&self, node: &Node, dice: &mut Dice) -> Option<Change> {
        let recorded = self.nodes.get(key(&node.field)).and_then(|nodes| dice.pick(nodes));
        match &node.field.shape {
            // A wide number is often an id or a time, and these tell most when they are the same or small.
            Shape::Int(shape) if shape.max >= 0xffff && shape.named.is_empty() && !dice.one_in(4) => {
                let (low, high) = shape.range.unwrap_or((0, shape.max));
                let small = Change::Int((low + dice.below(3) as i128).min(high));
                recorded.filter(|_| !dice.one_in(3)).and_then(|theirs| like(node, theirs)).or(Some(small))
            }
            Shape::Bytes(shape) if !dice.one_in(if shape.named.is_empty() { 4 } else { 2 }) => like(node, recorded?),
            Shape::Struct | Shape::Repeat if node.field.type_name.is_some() && dice.one_in(3) => like(node, recorded?),
            _ => None,
        }
    }
}

/// The change that gives `node` the value of `other`.
fn like(node: &Node, other: &Node) -> Option<Change> {
    match (&node.value, &other.value) {
        (Value::Int(_), Value::Int(value)) => Some(Change::Int(*value)),
        (Value::Bytes(_), Value::Bytes(value)) => Text::any(node)?.set(Blob::of(value.clone())),
        (Value::Children(_), Value::Children(_)) => Some(Change::Raw(Blob::of(other.source.as_ref()?.bytes.clone()))),
        _ => None,
    }
}
