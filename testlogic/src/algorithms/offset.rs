//! Offsets that point at themselves, ahead, into the middle of a field, or out of the message.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::tree::Node;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "offset",
    version: 1,
    summary: "Offsets to themselves, to every byte of the message and past its end",
    cwes: &[823, 835, 125],
    offer,
};

/// An offset may count from after a length prefix or short header, and its field may start inside its pointer.
const NEAR: [i128; 7] = [0, -2, -1, 1, 2, -4, 4];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let start = |node: &Node| node.source.as_ref().map_or(0, |source| source.offset as i128);
    let (here, end) = (start(site.node), site.bytes.len() as i128);
    let places = [here, site.parent.map_or(0, start), end];
    if let Shape::Choice(branches) = &site.node.field.shape {
        // A pointer where there was none, if any recording shows a branch that holds one.
        let taken = site.node.children().first().map(Node::name);
        for pointer in site.examples.iter().flat_map(Node::children).filter(|node| Some(node.name()) != taken) {
            let allowed = branches.iter().any(|branch| branch.name == *pointer.name() && !branch.destructive);
            let Some((path, int)) = offset_in(pointer, site.path).filter(|_| allowed) else { continue };
            offer.stacks(NEAR.len() * places.len(), |at| {
                let change = int.exactly(places[at % places.len()] + NEAR[at / places.len()])?;
                let build = site.edit(Change::Build(Some(pointer.name().clone())));
                Some(vec![build, Edit { step: site.step, path, change }])
            })?;
        }
    }
    let int = Int::of(site.node).filter(|_| site.node.field.role == Role::Offset)?;
    offer.grid(&NEAR, &places, |by, place| int.exactly(place + by))?;
    int.offer_extremes(offer)?;
    offer.list(&[1, -1, 2, -2, 4, -4, 8, -8], |&by| int.skew(by))?;
    offer.each(site.bytes.len().min(512), |at| int.exactly(at as i128))?;
    int.offer_malformed_varints(offer)?;
    int.offer_boundaries(offer)
}

/// An offset that every instance of `node` has, and its path when `node` stands under `parent`.
fn offset_in<'a>(node: &'a Node, parent: &Path) -> Option<(Path, Int<'a>)> {
    let path = parent.child(node.name().clone(), 0);
    match node.field.shape {
        Shape::Struct => node.children().iter().take(8).find_map(|child| offset_in(child, &path)),
        _ => Some((path, Int::of(node).filter(|_| node.field.role == Role::Offset)?)),
    }
}
