//! Floating-point values that break comparisons, divisions and conversions to integers.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Change;
use midfuzz_core::field::Shape;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "float",
    version: 1,
    summary: "NaN, infinities, zeros, subnormals, and values just outside each integer type",
    cwes: &[681, 369, 682],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let Shape::Float { bits } = site.node.field.shape else { return None };
    let (most, normal, least, epsilon) = match bits {
        32 => (f32::MAX.into(), f32::MIN_POSITIVE.into(), f32::from_bits(1).into(), f32::EPSILON.into()),
        _ => (f64::MAX, f64::MIN_POSITIVE, f64::from_bits(1), f64::EPSILON),
    };
    let signed = |size: &f64, negative: &bool| Some(Change::Float(if *negative { -size } else { *size }.to_bits()));
    let sizes = [f64::NAN, f64::INFINITY, 0.0, most, least, 1.0, normal, 0.5, epsilon, 1.0 + epsilon, most / 2.0];
    offer.grid(&sizes, &[false, true], signed)?;
    offer.grid(&[31, 32, 63, 64, 15, 16, 7, 8, 24, 53, 100], &[false, true], |power, negative| {
        signed(&((1_u128 << power) as f64), negative)
    })?;
    // A NaN with every bit set.
    offer.one(|| Some(Change::Float(u64::MAX)))
}
