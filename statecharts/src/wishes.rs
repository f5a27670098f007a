//! What a planner of tests needs to know of a chart: the messages that it names, and the values that it asks for.

use crate::fields;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::chart::{Guard, Literal, Model, Trigger};
use midfuzz_core::field::Shape;
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_core::{Name, Side};

/// Of a condition's values, only so many are tried.
const MOST_VALUES: usize = 4;

pub(crate) fn messages(model: &Model, side: Side) -> Vec<Name> {
    let is_from = |by: &Option<Side>| by.is_none_or(|by| by == side);
    let is_aliased = |event: &Name| model.aliases.iter().any(|alias| alias.event.eq_ignore_ascii_case(event));
    let named =
        model.transitions.iter().flat_map(|transition| &transition.triggers).filter_map(|trigger| match trigger {
            Trigger::Message { name, by } if is_from(by) => name.as_ref(),
            Trigger::Event(event) if !is_aliased(event) && !event.contains(['.', '*']) => Some(event),
            _ => None,
        });
    let aliased =
        model.aliases.iter().filter(|alias| is_from(&alias.pattern.by)).flat_map(|alias| &alias.pattern.names);
    let mut seen = std::collections::HashSet::new();
    named.chain(aliased).filter(|name| seen.insert(name.to_ascii_lowercase())).cloned().collect()
}

pub(crate) fn timeouts(model: &Model) -> Vec<u64> {
    let triggers = model.transitions.iter().flat_map(|transition| &transition.triggers);
    let all = triggers.filter_map(|trigger| if let Trigger::After(micros) = trigger { Some(*micros) } else { None });
    all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// For each condition on the fields of such a message, the edits that turn it: they make it hold, or else fail.
pub(crate) fn variants(model: &Model, message: &Message) -> Vec<Vec<Edit>> {
    let is_named = |name: &Name| name.eq_ignore_ascii_case(&message.name);
    let is_from = |by: &Option<Side>| by.is_none_or(|by| by == message.from);
    let triggers = |trigger: &Trigger| match trigger {
        Trigger::Message { name, by } => name.as_ref().is_some_and(is_named) && is_from(by),
        Trigger::Event(event) => is_named(event),
        _ => false,
    };
    let own = model.transitions.iter().filter(|it| it.triggers.iter().any(triggers)).flat_map(|it| &it.guard);
    let patterns = model.aliases.iter().map(|alias| &alias.pattern);
    let aliased = patterns.filter(|it| is_from(&it.by) && it.names.iter().any(is_named)).flat_map(|it| &it.guard);
    let mut all: Vec<Vec<Edit>> = Vec::new();
    for guard in own.chain(aliased) {
        for nth in 0..MOST_VALUES {
            let edits = turn(guard, &message.tree, !fields::holds(guard, &message.tree), nth);
            all.extend(edits.filter(|edits| !edits.is_empty() && !all.contains(edits)));
        }
    }
    all
}

/// The edits after which `guard` is as `wanted`, with the nth value of each condition that has so many.
fn turn(guard: &Guard, tree: &Node, wanted: bool, nth: usize) -> Option<Vec<Edit>> {
    match guard {
        Guard::Expression(_) | Guard::Else => Some(Vec::new()),
        _ if fields::holds(guard, tree) == wanted => Some(Vec::new()),
        Guard::Not(inner) => turn(inner, tree, !wanted, nth),
        Guard::All(all) if wanted => {
            all.iter().map(|it| turn(it, tree, true, nth)).collect::<Option<Vec<_>>>().map(|it| it.concat())
        }
        Guard::All(all) => turn(all.get(nth)?, tree, false, 0),
        Guard::Field { path, values } => {
            let (path, node) = leaf(tree, path)?;
            let change = if wanted { set(node, values.get(nth).or(values.first())?) } else { unset(node, values) }?;
            Some(vec![Edit { step: 0, path, change }])
        }
        _ => None,
    }
}

/// The first field whose path ends so, or the one value that it holds.
fn leaf<'a>(tree: &'a Node, end: &[(Name, Option<u32>)]) -> Option<(Path, &'a Node)> {
    let (mut named, mut found) = (None::<Path>, None);
    tree.walk(&mut |path, node| {
        let fits = path.0.len() >= end.len()
            && path.0.iter().rev().zip(end.iter().rev()).all(|(segment, (name, nth))| {
                segment.name.eq_ignore_ascii_case(name) && nth.is_none_or(|nth| nth == segment.nth)
            });
        named = named.take().or_else(|| fits.then(|| path.clone()));
        let is_value = node.children().is_empty() && !node.field.role.is_derived();
        if found.is_none() && is_value && named.as_ref().is_some_and(|named| path.starts_with(named)) {
            found = Some(path.clone());
        }
    });
    found.and_then(|path| Some((path.clone(), tree.get(&path)?)))
}

fn set(node: &Node, value: &Literal) -> Option<Change> {
    match (&node.value, &node.field.shape) {
        (Value::Int(_), Shape::Int(int)) => {
            let named = int.named.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(&value.bytes));
            value.number.or(named.map(|(_, number)| *number)).map(Change::Int)
        }
        (Value::Bytes(_), _) => Some(Change::Bytes(Blob::of(value.bytes.clone()))),
        _ => None,
    }
}

/// A value of the same size that is none of these.
fn unset(node: &Node, values: &[Literal]) -> Option<Change> {
    let taken: Vec<Change> = values.iter().filter_map(|value| set(node, value)).collect();
    let other = |nth: u8| match &node.value {
        Value::Int(value) => Some(Change::Int(value ^ i128::from(nth + 1))),
        Value::Bytes(bytes) => Some(Change::Bytes(Blob::repeated(vec![b'z' - nth], bytes.len().max(1)))),
        _ => None,
    };
    let bytes = |change: &Change| {
        if let Change::Bytes(blob) = change { Change::Bytes(Blob::of(blob.to_bytes())) } else { change.clone() }
    };
    (0..26).filter_map(other).find(|change| !taken.contains(&bytes(change)))
}
