//! The parts of a format that the recording lacks: other branches, absent optionals, and new items.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Change;
use midfuzz_core::field::{Branch, Shape};
use midfuzz_core::tree::Node;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "branch",
    version: 1,
    summary: "Every branch of each choice, each absent optional, and each kind of item, built to be valid",
    cwes: &[1287, 843, 476],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let build =
        |branch: &Branch| (site.destructive || !branch.destructive).then(|| Change::Build(Some(branch.name.clone())));
    match &site.node.field.shape {
        Shape::Choice(branches) => {
            let taken = site.node.children().first().map(Node::name);
            offer.list(branches, |branch| build(branch).filter(|_| Some(&branch.name) != taken))
        }
        Shape::Optional if site.node.children().is_empty() => offer.one(|| Some(Change::Build(None))),
        Shape::Repeat => {
            let items = site.examples.iter().chain([site.node]).filter_map(|repeat| repeat.children().first());
            let branches = items.filter_map(first_choice).next().unwrap_or_default();
            // Once, and then more often than a protocol may allow.
            let kinds = branches.len().max(1);
            offer.stacks(2 * kinds, |at| {
                let change = branches.get(at % kinds).map_or(Some(Change::Build(None)), build)?;
                Some(vec![site.edit(change); 1 + at / kinds])
            })
        }
        _ => None,
    }
}

fn first_choice(node: &Node) -> Option<&[Branch]> {
    match &node.field.shape {
        Shape::Choice(branches) => Some(branches),
        Shape::Struct => node.children().iter().find_map(first_choice),
        _ => None,
    }
}
