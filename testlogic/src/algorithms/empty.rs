//! Values that are missing or too short, for code that reads the first few bytes unchecked.

use super::offer::{Builtin, Offer};
use super::strings::{END, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "empty",
    version: 1,
    summary: "Empty, blank and shortened values, with lengths repaired",
    cwes: &[230, 476, 125],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let text = Text::data(site.node)?;
    offer.one(|| text.set(Blob::default()))?;
    offer.list(&[1, text.value.len()], |&times| text.fill(b" ", times))?;
    let size = text.value.len();
    let keep = |at: usize| match text.shape.size {
        Some(_) => text.put(at..size, Blob::repeated(&b"\0"[..], size - at)),
        None => Some(Change::Splice { at, remove: END, insert: Blob::default() }),
    };
    offer.list(&[size.saturating_sub(1), size / 2], |&at| keep(at))?;
    offer.each(size.min(64), keep)?;
    offer.list(&[1, size / 2], |&lost| text.put(0..lost.min(size), Blob::default()))?;
    let parts = text.parts();
    offer.list(&parts, |part| text.put(part.clone(), Blob::default()))?;
    offer.grid(&parts, &[0, 1], |part, past| keep((part.end + past).min(size)))
}
