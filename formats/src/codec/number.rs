//! Integers to and from their wire forms: bits, varints and digits.

use midfuzz_core::format::{Varint, Wire};

/// The least and greatest values of a wire form. Text of any length is said to hold 64 bits, and writes more.
pub(crate) fn limits(wire: Wire) -> (i128, i128) {
    let of_bits =
        |bits: u32, signed| if signed { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) };
    match wire {
        Wire::Fixed { bits, signed, .. } => of_bits(bits, signed),
        Wire::Escaped { wider, .. } => of_bits(8 * u32::from(wider.into_iter().fold(1, u8::max)), false),
        Wire::Varint { scheme: Varint::Quic, .. } => of_bits(62, false),
        Wire::Varint { scheme: Varint::Plain, max_bytes } => of_bits((8 * max_bytes).min(64), false),
        Wire::Varint { scheme: Varint::Signed, max_bytes } => of_bits(8 * max_bytes.min(15), true),
        Wire::Varint { scheme: Varint::BerTag, max_bytes } => of_bits(8 * max_bytes.min(8), false),
        Wire::Varint { scheme: Varint::Ber, max_bytes } => of_bits((8 * (max_bytes - 1)).clamp(7, 64), false),
        Wire::Varint { scheme, max_bytes } => {
            of_bits((7 * max_bytes).min(64), matches!(scheme, Varint::Zigzag | Varint::SignedLeb128))
        }
        Wire::Text { radix, digits: Some(digits), signed, .. } => {
            let most = |digits| i128::from(radix).saturating_pow(digits).min(1 << 120) - 1;
            (if signed { -most(digits - 1) } else { 0 }, most(digits))
        }
        Wire::Text { signed, .. } => (if signed { i64::MIN.into() } else { 0 }, u64::MAX.into()),
    }
}

/// The value that the wire form makes of `value`.
pub(crate) fn wrap(wire: Wire, value: i128) -> i128 {
    let (min, max) = limits(wire);
    if (min..=max).contains(&value) || matches!(wire, Wire::Text { digits: None, .. }) {
        return value;
    }
    value.wrapping_sub(min).rem_euclid(max - min + 1) + min
}

fn swap_bytes(value: u128, bits: u32, swap: bool) -> u128 {
    if swap && bits.is_multiple_of(8) { value.swap_bytes() >> (128 - bits) } else { value }
}

/// The runs, one for each byte, of `bits` bits from bit `at`: the byte, the shift in it, the shift in the value, a mask.
fn runs(at: usize, bits: u32, lsb_first: bool) -> impl Iterator<Item = (usize, u32, u32, u8)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let here = at + done as usize;
        let used = (here % 8) as u32;
        let take = (8 - used).min(bits - done);
        let (in_byte, in_value) = if lsb_first { (used, done) } else { (8 - used - take, bits - done - take) };
        done += take;
        (take > 0).then(|| (here / 8, in_byte, in_value, 0xff >> (8 - take)))
    })
}

/// Reads the fixed-width integer at bit `at`, which `bytes` must hold whole.
pub(crate) fn get_bits(bytes: &[u8], at: usize, bits: u32, signed: bool, little: bool, lsb_first: bool) -> i128 {
    let raw = runs(at, bits, lsb_first)
        .fold(0, |raw, (byte, in_byte, in_value, mask)| raw | u128::from(bytes[byte] >> in_byte & mask) << in_value);
    let value = swap_bytes(raw, bits, little != lsb_first) as i128;
    if signed { value << (128 - bits) >> (128 - bits) } else { value }
}

/// Writes the low bits of `value` over those at bit `at`.
pub(crate) fn put_bits(bytes: &mut [u8], at: usize, bits: u32, little: bool, lsb_first: bool, value: i128) {
    let raw = swap_bytes(value as u128, bits, little != lsb_first);
    for (byte, in_byte, in_value, mask) in runs(at, bits, lsb_first) {
        bytes[byte] = bytes[byte] & !(mask << in_byte) | ((raw >> in_value) as u8 & mask) << in_byte;
    }
}

/// For an integer with an escape: the value of its first bits, and how many bytes follow them. It keeps the `usual`
/// number of bytes if they can hold it, and else takes the fewest.
pub(crate) fn escaped_form(value: i128, escape: u8, wider: [u8; 4], usual: Option<usize>) -> (i128, usize) {
    let widened =
        (escape.into()..).zip(wider.map(usize::from)).filter(|(_, size)| *size > 0 && value >> (8 * size) == 0);
    let forms = (value < escape.into()).then_some((value, 0)).into_iter().chain(widened);
    forms.min_by_key(|(_, size)| Some(*size) != usual).unwrap_or_default()
}

pub(crate) enum BadVarint {
    /// It takes at least this many bytes.
    Short(usize),
    Invalid(&'static str),
}

/// The varint at the front of `bytes`, and its size.
pub(crate) fn get_varint(bytes: &[u8], scheme: Varint, max_bytes: u32) -> Result<(i128, usize), BadVarint> {
    const LONG: BadVarint = BadVarint::Invalid("the varint has more bytes than it may");
    if scheme == Varint::Plain {
        let value = bytes.iter().fold(0, |value: i128, &byte| value << 8 | i128::from(byte));
        return if bytes.len() <= max_bytes.min(8) as usize { Ok((value, bytes.len())) } else { Err(LONG) };
    }
    let (&first, max_bytes) = (bytes.first().ok_or(BadVarint::Short(1))?, max_bytes as usize);
    let big_endian = |high: u8, size: usize| {
        let rest = bytes.get(1..size).ok_or(BadVarint::Short(size))?;
        Ok((rest.iter().fold(i128::from(high), |value, &byte| value << 8 | i128::from(byte)), size))
    };
    let (value, size) = match scheme {
        Varint::Signed if bytes.len() > max_bytes.min(15) => return Err(LONG),
        Varint::Signed => (get_bits(bytes, 0, 8 * bytes.len() as u32, true, false, false), bytes.len()),
        Varint::BerTag if first & 0x1f != 0x1f => (first.into(), 1),
        Varint::BerTag => match bytes[1..].iter().take(max_bytes.min(8) - 1).position(|byte| byte & 0x80 == 0) {
            Some(last) => big_endian(first, last + 2)?,
            None if bytes.len() < max_bytes.min(8) => return Err(BadVarint::Short(bytes.len() + 1)),
            None => return Err(BadVarint::Invalid("the tag has more bytes than it may")),
        },
        Varint::Quic => big_endian(first & 0x3f, 1 << (first >> 6))?,
        Varint::Ber if first < 0x80 => (first.into(), 1),
        Varint::Ber if first == 0x80 => return Err(BadVarint::Invalid("the length is indefinite")),
        Varint::Ber if usize::from(first & 0x7f) >= max_bytes => return Err(LONG),
        Varint::Ber => big_endian(0, 1 + usize::from(first & 0x7f))?,
        _ => {
            let Some(last) = bytes.iter().take(max_bytes).position(|byte| byte & 0x80 == 0) else {
                return Err(if bytes.len() < max_bytes { BadVarint::Short(bytes.len() + 1) } else { LONG });
            };
            let (groups, add) = (bytes[..=last].iter(), |value, byte: &u8| value << 7 | i128::from(byte & 0x7f));
            let raw: i128 = if scheme == Varint::Vlq { groups.fold(0, add) } else { groups.rev().fold(0, add) };
            let spare = 128 - 7 * (last + 1);
            match scheme {
                Varint::Zigzag => (raw >> 1 ^ -(raw & 1), last + 1),
                Varint::SignedLeb128 => (raw << spare >> spare, last + 1),
                _ => (raw, last + 1),
            }
        }
    };
    let held = wrap(Wire::Varint { scheme, max_bytes: max_bytes as u32 }, value) == value;
    if held { Ok((value, size)) } else { Err(BadVarint::Invalid("the varint is wider than 64 bits")) }
}

/// Writes a value that is within the scheme's limits, in the fewest bytes.
pub(crate) fn put_varint(out: &mut Vec<u8>, scheme: Varint, value: i128) {
    let value = if scheme == Varint::Zigzag { value << 1 ^ value >> 127 } else { value };
    let bits = 128 - (value ^ value >> 127).leading_zeros() + u32::from(scheme == Varint::SignedLeb128);
    let low = |size: u32| value.to_be_bytes().into_iter().skip(16 - size as usize);
    match scheme {
        Varint::Quic => {
            let (start, size) = (out.len(), (bits + 2).div_ceil(8).next_power_of_two());
            out.extend(low(size));
            out[start] |= (size.ilog2() as u8) << 6;
        }
        Varint::Plain => out.extend(low(bits.div_ceil(8))),
        Varint::Signed => out.extend(low(bits / 8 + 1)),
        Varint::BerTag => out.extend(low(bits.div_ceil(8).max(1))),
        Varint::Ber if bits < 8 => out.push(value as u8),
        Varint::Ber => out.extend([0x80 | bits.div_ceil(8) as u8].into_iter().chain(low(bits.div_ceil(8)))),
        _ => {
            let last = bits.max(1).div_ceil(7) - 1;
            out.extend((0..=last).map(|nth| {
                let group = if scheme == Varint::Vlq { last - nth } else { nth };
                (value >> (7 * group)) as u8 & 0x7f | u8::from(nth < last) << 7
            }));
        }
    }
}

/// The number that `text` spells. Spaces may pad it.
pub(crate) fn get_digits(text: &[u8], radix: u32, signed: bool) -> Option<i128> {
    let text = std::str::from_utf8(text).ok()?.trim_matches(' ');
    let marked = text.starts_with('+') || (!signed && text.starts_with('-'));
    i128::from_str_radix(text, radix).ok().filter(|_| !marked)
}

pub(crate) fn put_digits(out: &mut Vec<u8>, value: i128, radix: u32, digits: Option<u32>, upper: bool) {
    let width = digits.unwrap_or(1).saturating_sub(u32::from(value < 0)).max(1) as usize;
    out.extend((value < 0).then_some(b'-'));
    let (start, mut rest, radix) = (out.len(), value.unsigned_abs(), u128::from(radix));
    while rest > 0 || out.len() - start < width {
        let digit = b"0123456789abcdefghijklmnopqrstuvwxyz"[(rest % radix) as usize];
        out.push(if upper { digit.to_ascii_uppercase() } else { digit });
        rest /= radix;
    }
    out[start..].reverse();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_match_the_examples_in_their_specifications() {
        let examples: [(Varint, i128, &[u8]); 12] = [
            (Varint::Leb128, 0, &[0]),
            (Varint::Leb128, 624_485, &[0xe5, 0x8e, 0x26]),
            (Varint::SignedLeb128, -123_456, &[0xc0, 0xbb, 0x78]),
            (Varint::SignedLeb128, 127, &[0xff, 0]),
            (Varint::Zigzag, -2, &[3]),
            (Varint::Zigzag, 0x7fff_ffff, &[0xfe, 0xff, 0xff, 0xff, 0x0f]),
            (Varint::Vlq, 0x4000, &[0x81, 0x80, 0]),
            (Varint::Quic, 37, &[0x25]),
            (Varint::Quic, 15_293, &[0x7b, 0xbd]),
            (Varint::Quic, 494_878_333, &[0x9d, 0x7f, 0x3e, 0x7d]),
            (Varint::Ber, 127, &[0x7f]),
            (Varint::Ber, 201, &[0x81, 0xc9]),
        ];
        for (scheme, value, bytes) in examples {
            let mut out = Vec::new();
            put_varint(&mut out, scheme, value);
            assert_eq!(out, bytes, "{scheme:?} {value}");
            assert_eq!(get_varint(bytes, scheme, 10).ok(), Some((value, bytes.len())));
        }
    }

    #[test]
    fn bit_fields_fill_a_byte_from_either_end() {
        assert_eq!(get_bits(&[0xab, 0xcd], 4, 12, false, false, false), 0xbcd);
        assert_eq!(get_bits(&[0xab, 0xcd], 4, 12, false, true, true), 0xcda);
        assert_eq!(get_bits(&[0xfe, 0xff, 0xff], 0, 24, true, true, false), -2);
        let mut bytes = [0xff; 2];
        put_bits(&mut bytes, 3, 7, false, false, 0);
        assert_eq!(bytes, [0xe0, 0x3f]);
    }
}
