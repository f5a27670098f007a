//! Constants, reserved bits and padding that are not what the format says.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::Text;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::Role;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "constant",
    version: 1,
    summary: "Wrong magic numbers, versions, separators, reserved bits and padding",
    cwes: &[1286, 20],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if !matches!(site.node.field.role, Role::Constant | Role::Padding) {
        return None;
    }
    if let Some(int) = Int::of(site.node) {
        offer.list(&[1, -1], |by| int.set(int.value.checked_add(*by)?))?;
        int.offer_extremes(offer)?;
        offer.each(64, |bit| Some(int.value ^ (1 << bit)).filter(|&value| int.holds(value)).map(Change::Int))?;
        return if int.span() <= 256 { int.offer_boundaries(offer) } else { None };
    }
    let text = Text::any(site.node)?;
    let (value, size) = (text.value, text.value.len());
    let with = |at: usize, byte: u8| text.put(at..at + 1, Blob::of(vec![byte]));
    offer.list(&[b"\xff", b"\0", b"A"], |unit| text.fill(*unit, size))?;
    offer.grid(&[1, 0x20, 0x80], &[0, 1, 2, 3, 4, 5, 6, 7], |flip, &at| with(at, value.get(at)? ^ flip))?;
    offer.one(|| with(size.checked_sub(1)?, value.last()?.wrapping_add(1)))?;
    // Half a line ending, and a long run of separators.
    let raw = |blob: Blob| Some(Change::Raw(blob.then(text.shape.delimiter.clone().unwrap_or_default(), 1)));
    offer.list(&[1..size, 0..size.saturating_sub(1)], |part| {
        (size > 1).then(|| raw(Blob::of(value.slice(part.clone()))))?
    })?;
    offer.list(&[3, 300, 5000], |&times| (1..=8).contains(&size).then(|| raw(Blob::repeated(value.clone(), times)))?)
}
