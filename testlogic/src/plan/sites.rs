//! The places in a message that are tested, and how fully.

use super::aim::Aims;
use crate::seed::digest;
use midfuzz_core::conversation::Said;
use midfuzz_core::field::{Branch, Role, Shape};
use midfuzz_core::path::{Path, Segment};
use midfuzz_core::tree::Node;
use std::collections::HashMap;
use std::sync::Arc;

/// Of the nodes whose paths differ only in their indexes, so many are tested in full, and so is the last.
const IN_FULL: usize = 16;
/// So many are tested at all, and so is the last.
const AT_ALL: usize = 10_000;

pub(super) struct Place {
    /// Its rank among the message's nodes, parents first.
    pub(super) number: usize,
    pub(super) path: Path,
    pub(super) node: Node,
    pub(super) parent: Option<Arc<Node>>,
    pub(super) position: usize,
    /// The number of the transform that it lies in.
    pub(super) transform: Option<usize>,
    /// Only the most telling cases are planned.
    pub(super) brief: bool,
    /// It is, or lies in, a container whose fields must stay in their places.
    pub(super) rigid: bool,
    /// For a selector that could pick a destructive branch which is not allowed: the branches of that choice.
    pub(super) selects: Vec<Branch>,
    /// The same for all nodes whose paths differ only in their indexes.
    likeness: u64,
}

struct Walk<'a> {
    said: &'a Said,
    aims: &'a Aims,
    destructive: bool,
    places: Vec<Place>,
    /// By likeness: how many were met, and the latest if it was not kept.
    met: HashMap<u64, (usize, Option<Place>)>,
    nodes: usize,
}

/// The aimed places, parents first.
pub(super) fn places(said: &Said, aims: &Aims, destructive: bool) -> Vec<Place> {
    let mut walk = Walk { said, aims, destructive, places: Vec::new(), met: HashMap::new(), nodes: 0 };
    walk.visit(Place {
        number: 0,
        path: Path::default(),
        node: said.message.tree.clone(),
        parent: None,
        position: 0,
        transform: None,
        brief: false,
        rigid: false,
        selects: Vec::new(),
        likeness: 0,
    });
    let Walk { mut places, mut met, .. } = walk;
    places.extend(met.values_mut().filter_map(|(_, latest)| latest.take()));
    places.sort_by_key(|place| place.number);
    for place in places.iter_mut().rev() {
        place.brief &= met.remove(&place.likeness).is_none();
    }
    places
}

impl Walk<'_> {
    fn visit(&mut self, mut place: Place) {
        if place.node.field.role == Role::Kept {
            return;
        }
        place.rigid |= place.node.field.role == Role::Rigid;
        let rigid = place.rigid;
        let parent = (!place.node.children().is_empty()).then(|| (Arc::new(place.node.clone()), place.path.clone()));
        let is_transform = matches!(place.node.field.shape, Shape::Transform(_));
        let (transform, likeness) = (is_transform.then_some(place.number).or(place.transform), place.likeness);
        self.guard_selectors(&place);
        if !self.aims.at(self.said, &place.path).is_empty() {
            let (count, latest) = self.met.entry(likeness).or_default();
            *count += 1;
            place.brief = *count > IN_FULL;
            if *count <= AT_ALL { self.places.push(place) } else { *latest = Some(place) }
        }
        let Some((parent, path)) = parent else { return };
        let mut seen: HashMap<&str, u32> = HashMap::new();
        for (position, child) in parent.children().iter().enumerate() {
            let nth = seen.entry(child.name()).and_modify(|nth| *nth += 1).or_default();
            self.nodes += 1;
            self.visit(Place {
                number: self.nodes,
                path: path.join(&Path(vec![Segment { name: child.name().clone(), nth: *nth }])),
                node: child.clone(),
                parent: Some(parent.clone()),
                position,
                transform,
                brief: false,
                rigid,
                selects: Vec::new(),
                likeness: digest(&(likeness, child.name())),
            });
        }
    }

    /// A tree does not say which selector decides a choice, so each of the last few before it is taken to.
    fn guard_selectors(&mut self, choice: &Place) {
        let Shape::Choice(branches) = &choice.node.field.shape else { return };
        if self.destructive || branches.iter().all(|branch| !branch.destructive) {
            return;
        }
        for place in self.places.iter_mut().rev().take(256).filter(|place| place.node.field.role == Role::Selector) {
            if !branches.iter().all(|branch| place.selects.contains(branch)) {
                place.selects.extend(branches.iter().cloned());
            }
        }
    }
}
