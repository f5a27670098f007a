//! Every value that an enum names, and values that it does not.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::{END, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "enum",
    version: 1,
    summary: "Every named value, its neighbours, and unknown ones",
    cwes: &[478, 129],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if let Some(int) = Int::of(site.node) {
        let last = int.shape.named.iter().map(|(_, value)| *value).max()?;
        offer.one(|| int.set(last.checked_add(1)?))?;
        return offer.grid(&[0, 1, -1], &int.shape.named, |by, (_, value)| int.set(value.checked_add(*by)?));
    }
    let text = Text::any(site.node).filter(|text| !text.shape.named.is_empty())?;
    offer.one(|| text.set(Blob::of("UNKNOWN").prefix(text.room())))?;
    offer.list(&text.shape.named, |name| text.set(Blob::of(name.clone())))?;
    offer.one(|| text.put(END..END, Blob::of("X")))?;
    offer.grid(&[0, 1, 2], &text.shape.named, |form, name| {
        text.set(match form {
            0 => Blob::of(name.to_ascii_lowercase()),
            1 => Blob::of(name.to_ascii_uppercase()),
            _ => Blob::of(name.slice(..name.len().checked_sub(1)?)),
        })
    })
}
