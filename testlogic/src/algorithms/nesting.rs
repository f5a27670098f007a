//! Depth that exhausts a recursive parser's stack, or a fixed one.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::{Literal, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::edit::MAX_NEST;
use midfuzz_core::field::Role;
use midfuzz_core::path::Path;
use midfuzz_core::tree::Node;
use std::collections::VecDeque;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "nesting",
    version: 1,
    summary: "Recursive types nested in themselves, and brackets nested in text",
    cwes: &[674, 121],
    offer,
};

const DEPTHS: [usize; 12] = [300, 1100, 1, 9, 17, 33, 65, 101, 129, 2, 5000, MAX_NEST];
const BRACKETS: [(Literal, Literal); 6] =
    [(b"[", b"]"), (b"(", b")"), (b"{", b"}"), (b"{\"a\":", b"}"), (b"<a>", b"</a>"), (b"${", b"}")];
/// How many nodes are searched for one of the same type.
const SEARCHED: usize = 200;

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if let Some((inner, node)) = recurrence(site.node) {
        let size = |node: &Node| node.source.as_ref().map_or(0, |source| source.bytes.len());
        let level = size(site.node).saturating_sub(size(node)).max(1);
        let lengths = site.node.children().iter().filter(|child| child.field.role == Role::Length);
        let room = lengths.filter_map(Int::of).map(|int| int.shape.max).max().unwrap_or(i128::MAX);
        // Deeper than its length can state, the message would come out the same each time.
        let deepest = (room / level as i128).clamp(1, MAX_NEST as i128) as usize;
        return offer.list(&DEPTHS, |&depth| Some(Change::Nest { inner, depth: depth.min(deepest) }));
    }
    let text = Text::string(site.node)?;
    let nested = |depth: usize, (open, close): (Literal, Literal), closed: bool| {
        let close = if closed { close } else { b"" };
        let depth = depth.min(text.room().saturating_sub(1) / (open.len() + close.len()));
        Blob::repeated(open, depth).then("1", 1).then(close, depth)
    };
    offer.grid(&[2000, 130, 40], &BRACKETS, |&depth, &pair| text.set(nested(depth, pair, true)))?;
    offer.list(&BRACKETS, |&pair| text.set(nested(60_000 / pair.0.len(), pair, false)))?;
    // The brackets that the value already has are those that the target parses: nest them where they stand.
    offer.grid(&[(2000, true), (130, true), (200_000, false)], &BRACKETS[..5], |&(depth, closed), &pair| {
        let at = text.value.iter().take(512).position(|byte| *byte == pair.0[0])?;
        text.put(at..at, nested(depth / pair.0.len(), pair, closed))
    })
}

/// The nearest descendant of the node's own type.
fn recurrence(node: &Node) -> Option<(Path, &Node)> {
    let own = node.field.type_name.as_ref().filter(|_| !node.children().is_empty())?;
    let mut queue = VecDeque::from([(Path::default(), node)]);
    let mut queued = 0;
    while let Some((path, above)) = queue.pop_front() {
        for (at, child) in above.children().iter().enumerate().take(SEARCHED - queued) {
            let nth = above.children()[..at].iter().filter(|earlier| earlier.name() == child.name()).count();
            let path = path.child(child.name().clone(), nth as u32);
            if child.field.type_name.as_ref() == Some(own) {
                return Some((path, child));
            }
            queue.push_back((path, child));
            queued += 1;
        }
    }
    None
}
