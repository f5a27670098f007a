//! Lengths and counts that lie about what follows.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::Text;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::field::Role;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "length",
    version: 1,
    summary: "Lengths and counts off by a little, set to boundaries, and at odds with a grown value",
    cwes: &[130, 805, 125, 789],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let int = Int::of(site.node).filter(|_| matches!(site.node.field.role, Role::Length | Role::Count))?;
    offer.list(&[1, -1], |&by| int.skew(by))?;
    int.offer_extremes(offer)?;
    offer.list(&[2, -2, 4, -4, 100, 1000, int.value, -int.value / 2], |&by| int.skew(by))?;
    // Up to the end of the message, and the size of all of it.
    let whole = site.bytes.len();
    let end = site.node.source.as_ref().map_or(0, |source| source.offset + source.bytes.len());
    offer.grid(&[1, 0, -1], &[whole.saturating_sub(end), whole], |by, &size| int.exactly(size as i128 + by))?;
    int.offer_malformed_varints(offer)?;
    // Memory is taken by the stated length and filled by the real one.
    let lies = [(int.value, 1100), (0, 1100), (1, 300), (int.shape.max, 5000), (int.shape.max / 2 + 1, 300)];
    offer.stacks(lies.len(), |at| {
        let (stated, size) = lies[at];
        let next = site.next_sibling().filter(|next| next.name() != site.node.name())?;
        Text::data(next).filter(|text| text.shape.size.is_none())?;
        let earlier = site.parent?.children()[..site.position].iter().filter(|node| node.name() == next.name());
        let path = site.path.parent()?.child(next.name().clone(), earlier.count() as u32);
        let grown = Edit { step: site.step, path, change: Change::Bytes(Blob::repeated("A", size)) };
        (stated != size as i128).then(|| vec![site.edit(Change::Int(stated)), grown])
    })?;
    offer.list(&[8, 16, 32], |bits| int.skew(1 << bits))?;
    offer.each(28, |at| int.skew((3 + at as i128 / 2) * if at % 2 == 0 { 1 } else { -1 }))?;
    int.offer_boundaries(offer)
}
