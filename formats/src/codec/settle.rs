//! Giving each byte of a parsed message one owner. A field at an offset takes its bytes out of the rest in which it
//! lies, and leaves an anchor there. One whose bytes have an owner already is dropped from the tree.

use super::MAX_DEPTH;
use super::program::Program;
use midfuzz_core::Bytes;
use midfuzz_core::field::Shape;
use midfuzz_core::format::{Kind, Stance};
use midfuzz_core::tree::{Node, Source, Value};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// Bytes of a rest that no field has taken.
#[derive(Clone, Copy)]
struct Free {
    end: usize,
    rest: *const Node,
    /// How deep writing is when it comes to them.
    depth: usize,
}

struct Settler<'p> {
    program: &'p Program,
    /// By their start, in the message or the transform in hand.
    free: BTreeMap<usize, Free>,
    taken: HashMap<*const Node, Vec<Range<usize>>>,
    dropped: HashSet<*const Node>,
}

pub(super) fn settle(program: &Program, tree: Node) -> Node {
    let mut settler = Settler { program, free: BTreeMap::new(), taken: HashMap::new(), dropped: HashSet::new() };
    settler.share_out(&tree, 0);
    settler.rebuild(&tree).unwrap_or(tree)
}

/// Whether a field at an offset is mere bytes. Where fields overlap, those that have a structure are served first.
pub(super) fn is_opaque(node: &Node) -> bool {
    match (&node.field.shape, node.children()) {
        (Shape::Choice(_), [branch]) => is_opaque(branch),
        _ => matches!(node.value, Value::Bytes(_)),
    }
}

fn span(node: &Node) -> Range<usize> {
    node.source.as_ref().map_or(0..0, |source| source.offset..source.offset + source.bytes.len())
}

impl Settler<'_> {
    fn is(&self, node: &Node, stance: Stance) -> bool {
        self.program.of(node).is_some_and(|op| op.element.stance == stance)
    }

    fn is_transform(&self, node: &Node) -> bool {
        self.program.of(node).is_some_and(|op| matches!(op.element.kind, Kind::Transform { .. }))
    }

    /// Frees each rest that is written with `node`.
    fn offer(&mut self, node: &Node, depth: usize) {
        if self.is(node, Stance::Rest) {
            self.free.insert(span(node).start, Free { end: span(node).end, rest: node, depth });
        } else if !self.is_transform(node) {
            self.offer_inside(node, depth);
        }
    }

    fn offer_inside(&mut self, node: &Node, depth: usize) {
        for child in node.children() {
            if !self.is(child, Stance::Placed) {
                self.offer(child, depth + 1);
            }
        }
    }

    /// Settles a message, or the content of a transform.
    fn share_out(&mut self, whole: &Node, depth: usize) {
        let (outer, mut opaque) = (std::mem::take(&mut self.free), Vec::new());
        self.offer_inside(whole, depth);
        self.claim_inside(whole, depth, &mut opaque);
        for node in opaque {
            if self.take(span(node)).is_none() {
                self.dropped.insert(node);
            }
        }
        self.free = outer;
    }

    /// Gives the fields at an offset in `node` their bytes, in the order of the tree.
    fn claim_inside<'n>(&mut self, node: &'n Node, depth: usize, opaque: &mut Vec<&'n Node>) {
        for child in node.children() {
            let mut depth = depth + 1;
            if self.is(child, Stance::Placed) {
                if is_opaque(child) {
                    opaque.push(child);
                    continue;
                }
                let Some(anchor) = self.take(span(child)) else {
                    self.dropped.insert(child);
                    continue;
                };
                depth = anchor + 1;
                self.offer(child, depth);
            }
            if self.is_transform(child) {
                self.share_out(child, depth);
            } else {
                self.claim_inside(child, depth, opaque);
            }
        }
    }

    /// The depth of the rest, if one has all of `wanted` free.
    fn take(&mut self, wanted: Range<usize>) -> Option<usize> {
        let (&start, &free) = self.free.range(..=wanted.start).next_back()?;
        if wanted.is_empty() || wanted.end > free.end || free.depth > MAX_DEPTH {
            return None;
        }
        self.free.insert(start, Free { end: wanted.start, ..free });
        if wanted.end < free.end {
            self.free.insert(wanted.end, free);
        }
        self.taken.entry(free.rest).or_default().push(wanted);
        Some(free.depth)
    }

    /// `None` if nothing in the node changes.
    fn rebuild(&mut self, node: &Node) -> Option<Node> {
        let mut changed: Option<Vec<Node>> = None;
        for (nth, child) in node.children().iter().enumerate() {
            let new = match self.taken.remove(&std::ptr::from_ref(child)) {
                _ if self.dropped.contains(&std::ptr::from_ref(child)) => Some(Vec::new()),
                Some(taken) => self.pieces(child, taken),
                None => self.rebuild(child).map(|child| vec![child]),
            };
            match (new, &mut changed) {
                (Some(new), changed) => changed.get_or_insert_with(|| node.children()[..nth].to_vec()).extend(new),
                (None, Some(changed)) => changed.push(child.clone()),
                (None, None) => {}
            }
        }
        Some(Node { value: Value::Children(Arc::new(changed?)), ..node.clone() })
    }

    /// What is left of a rest, with an anchor for each range that was taken.
    fn pieces(&self, rest: &Node, mut taken: Vec<Range<usize>>) -> Option<Vec<Node>> {
        let Source { offset, bytes } = rest.source.as_ref()?;
        let anchor = &self.program.ops[rest.field.element as usize + 1].field;
        let piece = |range: Range<usize>| {
            let bytes = bytes.slice(range.start - offset..range.end - offset);
            (!bytes.is_empty())
                .then(|| Node::parsed(rest.field.clone(), Value::Bytes(bytes.clone()), range.start, bytes))
        };
        taken.sort_by_key(|range| range.start);
        let (mut nodes, mut at) = (Vec::new(), *offset);
        for range in taken {
            nodes.extend(piece(at..range.start));
            nodes.push(Node::parsed(anchor.clone(), Value::Int(range.start as i128), range.start, Bytes::new()));
            at = range.end;
        }
        nodes.extend(piece(at..span(rest).end));
        Some(nodes)
    }
}
