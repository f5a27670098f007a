//! Checksums and other computed fields that are wrong.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::Text;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;
use midfuzz_core::field::Role;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "checksum",
    version: 1,
    summary: "Wrong checksums, digests and computed fields",
    cwes: &[354],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let role = Some(site.node.field.role).filter(|role| matches!(role, Role::Checksum | Role::Computed))?;
    if let Some(int) = Int::of(site.node) {
        offer.list(&[1, -1, 256, -256], |&by| int.skew(by))?;
        int.offer_extremes(offer)?;
        // A target only compares a checksum, but may calculate with any other value.
        return if role == Role::Computed { int.offer_boundaries(offer) } else { None };
    }
    let text = Text::any(site.node)?;
    let size = text.value.len();
    offer.list(&[size.checked_sub(1)?, 0, size / 2], |&at| text.put(at..at + 1, Blob::of(vec![text.value[at] ^ 1])))?;
    offer.list(&[b"\0", b"\xff", b"0", b"z"], |unit| text.fill(*unit, size))?;
    offer.list(&[0, size / 2, size - 1], |&kept| text.set(Blob::of(text.value.slice(..kept))))
}
