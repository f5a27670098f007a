//! Values that no table holds, drawn from the seed. Random stacks draw on it too, with a new seed each time.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::Text;
use crate::seed::{mix, noise};
use arbitrary::{Result, Unstructured};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::{Role, Shape};

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "random",
    version: 1,
    summary: "Seeded random values, sizes and splices; and, in cases R1, R2 and so on, stacks of all the algorithms",
    cwes: &[20],
    offer,
};

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let applies = match site.node.field.shape {
        Shape::Int(_) => site.node.field.role != Role::Checksum,
        Shape::Float { .. } => true,
        _ => Text::data(site.node).is_some(),
    };
    offer.each(if applies { 24 } else { 0 }, |index| {
        draw(site, &mut Unstructured::new(&noise::<96>(mix(site.seed, index as u64)))).ok()?
    })
}

/// As likely to have few bits as many.
fn magnitude(noise: &mut Unstructured, most_bits: u32) -> Result<u64> {
    let bits = noise.int_in_range(1..=most_bits.clamp(1, 64))?;
    Ok(noise.arbitrary::<u64>()? >> (64 - bits))
}

fn draw(site: &Site, noise: &mut Unstructured) -> Result<Option<Change>> {
    if let Some(int) = Int::of(site.node) {
        let size = i128::from(magnitude(noise, 128 - (int.span() - 1).leading_zeros())?);
        return Ok(int.set(*noise.choose(&[size, size, -size, int.value.saturating_add(size), int.value ^ size])?));
    }
    let Some(text) = Text::data(site.node) else {
        let narrow = site.node.field.shape == Shape::Float { bits: 32 };
        let value = if narrow { noise.arbitrary::<f32>()?.into() } else { noise.arbitrary::<f64>()? };
        return Ok(Some(Change::Float(value.to_bits())));
    };
    let size = text.value.len();
    let at = noise.int_in_range(0..=size)?;
    let part = at..size.min(at + magnitude(noise, 6)? as usize);
    let some = noise.int_in_range(1..=16)?;
    let bytes = noise.bytes(some)?;
    let printable: Vec<u8> = bytes.iter().map(|byte| b' ' + byte % 95).collect();
    Ok(match noise.int_in_range(0..=7)? {
        0 => text.fill(b"A", magnitude(noise, 14)? as usize),
        1 => text.set(Blob::of(printable)),
        2 => text.put(part, Blob::of(printable)),
        3 => text.put(part, Blob::of(bytes.to_vec())),
        4 => text.put(at..size.min(at + 1), Blob::of(vec![bytes[0]])),
        5 => text.put(at..at, Blob::repeated(text.value.slice(part), magnitude(noise, 8)? as usize)),
        6 if !site.words.is_empty() => text.put(part, Blob::of(noise.choose(site.words)?.clone())),
        _ => text.put(at..at, Blob::repeated(vec![bytes[0]], magnitude(noise, 12)? as usize)),
    })
}
