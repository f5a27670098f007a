//! Integers that are data: their ends, their sign, and the values at which sums and products wrap.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::field::Role;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "integer",
    version: 1,
    summary: "Boundaries, sign and overflow; every value of a field of up to 8 bits",
    cwes: &[190, 191, 195, 129, 369],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let int = Int::of(site.node).filter(|_| matches!(site.node.field.role, Role::Data | Role::Selector))?;
    int.offer_extremes(offer)?;
    offer.list(&[1, -1, 2, -2], |by| int.set(int.value.checked_add(*by)?))?;
    offer.list(&[-1, 2, 10, 256], |by| int.set(int.value.checked_mul(*by)?))?;
    // Equal to the recorded value once a narrower variable holds it.
    offer.list(&[8, 16, 32, 64], |bits| int.exactly(int.value.checked_add(1 << bits)?))?;
    int.offer_malformed_varints(offer)?;
    int.offer_boundaries(offer)
}
