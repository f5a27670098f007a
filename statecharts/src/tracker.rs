//! Following a chart on one channel. A step allocates nothing.

use midfuzz_core::Name;
use midfuzz_core::chart::{Guard, Literal, Model, Tracker, Transition, Trigger};
use midfuzz_core::field::Shape;
use midfuzz_core::tree::{Message, Node, Value};

pub(crate) struct Position<'a> {
    pub(crate) model: &'a Model,
    pub(crate) exits: &'a [Vec<usize>],
    pub(crate) state: usize,
}

impl Tracker for Position<'_> {
    fn follow(&mut self, message: &Message) -> bool {
        let mut exits = self.exits[self.state].iter().map(|&at| &self.model.transitions[at]);
        let Some(taken) = exits.find(|transition| is_enabled(transition, message)) else { return false };
        self.state = taken.target.unwrap_or(self.state);
        true
    }

    fn active(&self) -> Vec<Name> {
        vec![self.model.states[self.state].name.clone()]
    }
}

fn is_enabled(transition: &Transition, message: &Message) -> bool {
    let Trigger::Message { name, by } = &transition.trigger else { return false };
    by.is_none_or(|by| by == message.from)
        && name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&message.name))
        && transition.guard.as_ref().is_none_or(|guard| holds(guard, &message.tree))
}

fn holds(guard: &Guard, tree: &Node) -> bool {
    match guard {
        Guard::Field { path, values } => anywhere(tree, path, values),
        Guard::Not(guard) => !holds(guard, tree),
        Guard::All(guards) => guards.iter().all(|guard| holds(guard, tree)),
        _ => false,
    }
}

fn anywhere(node: &Node, path: &[(Name, Option<u32>)], values: &[Literal]) -> bool {
    below(node, path, values) || node.children().iter().any(|child| anywhere(child, path, values))
}

fn below(node: &Node, path: &[(Name, Option<u32>)], values: &[Literal]) -> bool {
    let Some(((name, index), rest)) = path.split_first() else { return values.iter().any(|value| is(node, value)) };
    let named = node.children().iter().filter(|child| child.name().eq_ignore_ascii_case(name));
    named.zip(0..).any(|(child, nth)| index.is_none_or(|index| index == nth) && below(child, rest, values))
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
        // A struct around one value, such as a string with its length, stands for that value.
        _ => {
            let mut content = node.children().iter().filter(|child| !child.field.role.is_derived());
            content.next().is_some_and(|only| content.next().is_none() && is(only, literal))
        }
    }
}
