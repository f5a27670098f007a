//! One parsed message. Children are shared until written, so a copy costs nothing and an edit costs its path.

use crate::codec::Variables;
use crate::field::{BytesShape, Field, Role, Shape};
use crate::path::{Path, Segment};
use crate::{Bytes, Name, Side};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub name: Name,
    pub from: Side,
    pub tree: Node,
    /// The connection's variables as they stood before the message. Encoding needs them.
    pub variables: Variables,
    /// The format says that sending it may destroy data or stop the target.
    pub destructive: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub field: Arc<Field>,
    pub value: Value,
    /// Where the node was parsed from. `None` once it, or something in it, has been edited, and for a node that was built.
    pub source: Option<Source>,
    pub hold: Hold,
}

/// Any value fits any field of its kind; one that the wire form cannot hold is wrapped when encoded.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(i128),
    Float(f64),
    Bytes(Bytes),
    Children(Arc<Vec<Node>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// From the start of the message, or of the decoded content for a node inside a transform.
    pub offset: usize,
    /// With any prefix or delimiter that belongs to the node. For a bit field, the bytes that it touches.
    pub bytes: Bytes,
}

/// How an edit overrides the encoder.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Hold {
    /// Encode the value, and recompute it if it is derived.
    #[default]
    Free,
    /// The field under test: encode the value as it is.
    Pinned,
    /// Encode what `Free` would, plus this much. Integers only.
    Skewed(i128),
    /// Write these bytes in place of the node and of any delimiter of its own.
    Raw(Bytes),
}

static UNPARSED: LazyLock<[Arc<Field>; 2]> = LazyLock::new(|| {
    [("unparsed", Shape::Struct), ("bytes", Shape::Bytes(BytesShape::default()))].map(|(name, shape)| {
        Arc::new(Field { name: name.into(), element: u32::MAX, type_name: None, shape, role: Role::Data, facets: None })
    })
});

impl Message {
    /// Bytes that fit no format: one field, `bytes`. No codec is asked to encode it.
    pub fn unparsed(from: Side, bytes: Bytes) -> Message {
        let [root, leaf] = UNPARSED.clone();
        let leaf = Node::parsed(leaf, Value::Bytes(bytes.clone()), 0, bytes.clone());
        let name = root.name.clone();
        let tree = Node::parsed(root, Value::Children(Arc::new(vec![leaf])), 0, bytes);
        Message { name, from, tree, variables: Variables::default(), destructive: false }
    }

    pub fn is_unparsed(&self) -> bool {
        Arc::ptr_eq(&self.tree.field, &UNPARSED[0])
    }

    /// The port at which the sender says that it waits for another channel.
    pub fn announced_port(&self) -> Option<u16> {
        fn sum(node: &Node) -> Option<i128> {
            match (node.field.role, &node.value) {
                (Role::Port | Role::PortLow, Value::Int(value)) => Some(*value),
                (Role::PortHigh, Value::Int(value)) => Some(value.saturating_mul(256)),
                _ => node.children().iter().filter_map(sum).reduce(i128::saturating_add),
            }
        }
        sum(&self.tree).and_then(|port| u16::try_from(port).ok()).filter(|port| *port > 0)
    }

    /// The kind of reply: the name, and the value of each integer enum that lies outside any repeat and selects
    /// nothing. So a status code tells two replies apart, and an id or a payload does not.
    pub fn kind(&self) -> String {
        fn statuses(node: &Node, kind: &mut String) {
            match (&node.field.shape, &node.value) {
                (Shape::Repeat, _) => {}
                (Shape::Int(int), Value::Int(value)) if !int.named.is_empty() && node.field.role == Role::Data => {
                    kind.push(' ');
                    match int.named.iter().find(|(_, named)| named == value) {
                        Some((name, _)) => kind.push_str(name),
                        None => kind.push_str(&value.to_string()),
                    }
                }
                _ => node.children().iter().for_each(|child| statuses(child, kind)),
            }
        }
        let mut kind = self.name.to_string();
        statuses(&self.tree, &mut kind);
        kind
    }
}

impl Node {
    pub fn parsed(field: Arc<Field>, value: Value, offset: usize, bytes: Bytes) -> Node {
        Node { field, value, source: Some(Source { offset, bytes }), hold: Hold::Free }
    }

    pub fn built(field: Arc<Field>, value: Value) -> Node {
        Node { field, value, source: None, hold: Hold::Free }
    }

    pub fn name(&self) -> &Name {
        &self.field.name
    }

    /// Empty for a leaf.
    pub fn children(&self) -> &[Node] {
        match &self.value {
            Value::Children(children) => children,
            _ => &[],
        }
    }

    /// The children, to be changed. The node forgets its source.
    pub fn children_mut(&mut self) -> Option<&mut Vec<Node>> {
        let Value::Children(children) = &mut self.value else { return None };
        self.source = None;
        Some(Arc::make_mut(children))
    }

    /// The index among the children of the one that `segment` names.
    pub fn position(&self, segment: &Segment) -> Option<usize> {
        let named = self.children().iter().enumerate().filter(|(_, child)| *child.name() == segment.name);
        named.map(|(at, _)| at).nth(segment.nth as usize)
    }

    pub fn get(&self, path: &Path) -> Option<&Node> {
        path.0.iter().try_fold(self, |node, segment| node.children().get(node.position(segment)?))
    }

    /// The node at `path`, to be changed. It and all above it forget their source.
    pub fn get_mut(&mut self, path: &Path) -> Option<&mut Node> {
        self.get(path)?;
        let node = path.0.iter().try_fold(self, |node, segment| {
            let at = node.position(segment)?;
            node.children_mut()?.get_mut(at)
        })?;
        node.source = None;
        Some(node)
    }

    /// Visits this node and all below it, parents first, in wire order.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&Path, &'a Node)) {
        self.walk_from(&mut Path::default(), visit);
    }

    fn walk_from<'a>(&'a self, path: &mut Path, visit: &mut dyn FnMut(&Path, &'a Node)) {
        visit(path, self);
        let mut seen: HashMap<&str, u32> = HashMap::new();
        for child in self.children() {
            let nth = seen.entry(child.name()).or_default();
            path.0.push(Segment { name: child.name().clone(), nth: *nth });
            *nth += 1;
            child.walk_from(path, visit);
            path.0.pop();
        }
    }
}
