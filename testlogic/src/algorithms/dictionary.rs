//! Words that mean something to the target: the user's, and those seen in the recordings.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::{END, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "dictionary",
    version: 1,
    summary: "Words from the user's dictionary and from the recordings, as a value and as a part of one",
    cwes: &[20],
    offer,
};

/// How many words are also tried inside a value.
const INSIDE: usize = 48;

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if let Some(int) = Int::of(site.node).filter(|_| !site.node.field.role.is_derived()) {
        return offer.list(site.words, |word| {
            let text = str::from_utf8(word).ok()?;
            match text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i128::from_str_radix(hex, 16)) {
                Ok(value) => int.exactly(value),
                Err(_) => int.radix().map(|_| int.spelled(Blob::of(word.clone()))),
            }
        });
    }
    let text = Text::data(site.node)?;
    offer.list(site.words, |word| text.set(Blob::of(word.clone())))?;
    let mut places = text.parts();
    places.extend([END..END, 0..0]);
    offer.grid(&site.words[..site.words.len().min(INSIDE)], &places, |word, place| {
        text.put(place.clone(), Blob::of(word.clone()))
    })
}
