//! Conversations of hand-built trees, whose bytes are their leaves in a row.

use midfuzz_core::codec::{Codec, EditError, Encoded, Framing, Layout, Parsed, Variables};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::field::{BytesShape, Field, IntForm, IntShape, Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::tree::{Hold, Message, Node, Value};
use midfuzz_core::{Bytes, Side};
use std::sync::Arc;

pub(crate) fn node(name: &str, shape: Shape, role: Role, value: Value) -> Node {
    Node::built(Arc::new(Field { name: name.into(), element: 0, type_name: None, shape, role, facets: None }), value)
}

pub(crate) fn int(name: &str, bits: u32, role: Role, value: i128) -> Node {
    let shape = IntShape { form: IntForm::Fixed { bits }, min: 0, max: (1 << bits) - 1, range: None, named: vec![] };
    node(name, Shape::Int(shape), role, Value::Int(value))
}

pub(crate) fn text(name: &str, value: &str, capacity: Option<u64>) -> Node {
    let shape = Shape::Bytes(BytesShape { text: true, capacity, ..BytesShape::default() });
    node(name, shape, Role::Data, Value::Bytes(value.to_owned().into()))
}

pub(crate) fn group(name: &str, shape: Shape, children: Vec<Node>) -> Node {
    node(name, shape, Role::Data, Value::Children(Arc::new(children)))
}

fn flatten(node: &Node) -> Vec<u8> {
    match (&node.hold, &node.value, &node.field.shape) {
        (Hold::Raw(bytes), ..) | (_, Value::Bytes(bytes), _) => bytes.to_vec(),
        (_, Value::Int(value), Shape::Int(IntShape { form: IntForm::Fixed { bits }, .. })) => {
            value.to_be_bytes()[16 - *bits as usize / 8..].to_vec()
        }
        (_, Value::Int(value), _) => value.to_string().into(),
        (_, Value::Float(value), _) => value.to_be_bytes().into(),
        (_, Value::Children(children), _) => children.iter().map(flatten).collect::<Vec<_>>().concat(),
    }
}

fn place(node: &Node, mut at: usize) -> Node {
    let (offset, bytes) = (at, flatten(node).into());
    let placed = node.children().iter().map(|child| {
        let child = place(child, at);
        at += child.source.as_ref().unwrap().bytes.len();
        child
    });
    let value =
        if node.children().is_empty() { node.value.clone() } else { Value::Children(Arc::new(placed.collect())) };
    Node::parsed(node.field.clone(), value, offset, bytes)
}

/// Parses only the trees that it holds, and repairs nothing.
pub(crate) struct Canned(pub(crate) Vec<Node>);

impl Codec for Canned {
    fn start(&self, _: Framing) -> Variables {
        Variables::default()
    }

    fn parse(&self, _: &mut Variables, from: Side, input: &Bytes, _: bool) -> Parsed {
        let tree = place(self.0.iter().find(|tree| flatten(tree) == *input).unwrap(), 0);
        let message =
            Message { name: tree.name().clone(), from, tree, variables: Variables::default(), destructive: false };
        Parsed::Message { message, used: input.len() }
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        Ok(Encoded { bytes: flatten(&message.tree).into(), wrapped: false })
    }

    fn lay_out(&self, _: &Message) -> Result<Layout, EditError> {
        Err(EditError("canned trees have no layout".into()))
    }

    fn build(&self, _: &mut Message, _: &Path, _: Option<&str>) -> Result<(), EditError> {
        Err(EditError("canned trees have no format".into()))
    }
}

/// Each channel is opened and then sends its messages, so the first message is step 1.
pub(crate) fn conversation(framing: Framing, channels: &[&[Node]]) -> Conversation {
    let mut events = Vec::new();
    for (channel, trees) in channels.iter().enumerate() {
        let said = trees.iter().map(|tree| Traffic::Data(flatten(tree).into()));
        let all = [Traffic::Open { endpoint: 0, framing }].into_iter().chain(said);
        events.extend(all.map(|what| Captured { micros: 0, channel, by: Side::Client, what }));
    }
    let recording = Recording { name: "canned".into(), target: Side::Server, events };
    Conversation::frame(&recording, &Canned(channels.concat()), None)
}

pub(crate) fn login() -> Node {
    let fields = vec![
        int("size", 16, Role::Length, 12),
        text("user", "ab/cd", Some(65_535)),
        int("level", 8, Role::Data, 3),
        int("quota", 32, Role::Data, 1000),
        text("note", "hi", None),
    ];
    group("LOGIN", Shape::Struct, fields)
}

pub(crate) fn list(items: &[&str]) -> Node {
    let items = items.iter().map(|item| text("item", item, Some(255))).collect();
    group("LIST", Shape::Struct, vec![int("count", 8, Role::Count, 9), group("items", Shape::Repeat, items)])
}
