//! Messages that end early: with lengths that admit it, and with lengths that promise more.

use super::offer::{Builtin, Offer};
use super::strings::END;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::Shape;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "truncation",
    version: 1,
    summary: "The message ended before each field with lengths repaired, and at each byte with nothing repaired",
    cwes: &[125, 130, 240],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let cut = |at: usize| Some(Change::Wire { at, remove: END, insert: Blob::default() });
    if site.parent.is_none() {
        let size = site.bytes.len();
        offer.list(&[size.saturating_sub(1), 1, size / 2, 0], |&at| cut(at))?;
        return offer.each(size.min(256), cut);
    }
    offer.one(|| Some(Change::Cut))?;
    let source = site.node.source.as_ref()?;
    // Inside a transform, offsets count in the decoded content.
    let mut above = &site.message.tree;
    offer.list(&[0, 1, source.bytes.len().saturating_sub(1)], |&into| {
        for segment in &site.path.0[..site.path.0.len() - 1] {
            above = &above.children()[above.position(segment)?];
            if matches!(above.field.shape, Shape::Transform(_)) {
                return None;
            }
        }
        (into < source.bytes.len()).then(|| cut(source.offset + into))?
    })?;
    // Half of an integer, with the lengths around it repaired.
    let width =
        if matches!(site.node.field.shape, Shape::Int(_) | Shape::Float { .. }) { source.bytes.len() } else { 0 };
    offer.stacks(width.clamp(1, 8) - 1, |at| {
        Some(vec![site.edit(Change::Cut), site.edit(Change::Raw(Blob::of(source.bytes.slice(..=at))))])
    })
}
