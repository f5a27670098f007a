//! Fields that are missing, doubled or out of order.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Change;
use midfuzz_core::field::{IntForm, IntShape, Shape};
use midfuzz_core::tree::Node;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "structure",
    version: 1,
    summary: "Each field removed, doubled, and swapped with the next",
    cwes: &[228, 476, 415],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    site.parent.filter(|_| is_whole_bytes(site.node))?;
    offer.list(&[Change::Remove, Change::Repeat(1)], |change| Some(change.clone()))?;
    let next = site.next_sibling().filter(|next| is_whole_bytes(next))?;
    // Two runs of bytes read the same in either order only if one is empty or both repeat one unit.
    let alike = site
        .node
        .source
        .as_ref()
        .zip(next.source.as_ref())
        .is_some_and(|(one, other)| one.bytes.iter().chain(&other.bytes).eq(other.bytes.iter().chain(&one.bytes)));
    offer.one(|| (!alike).then_some(Change::Swap))
}

/// Moving a bit field only shifts its neighbours' bits, which their own values cover.
fn is_whole_bytes(node: &Node) -> bool {
    !matches!(node.field.shape, Shape::Int(IntShape { form: IntForm::Fixed { bits }, .. }) if bits % 8 != 0)
}
