//! The ways in which an integer may be written, and reading and writing each.

use crate::codec::number::{get_varint, put_digits, put_varint};
use crate::draft::Draft;
use midfuzz_core::format::{Varint, Wire};
use std::ops::Range;

pub(super) type Span = Range<usize>;

pub(super) const BYTE: Wire = fixed(1, false);
pub(super) const DECIMAL: Wire = digits(10, None, false);
pub(super) const VARINTS: [Wire; 4] =
    [varint(Varint::Leb128), varint(Varint::Ber), varint(Varint::Vlq), varint(Varint::Quic)];
/// The likelier first.
pub(super) const FIXED: [Wire; 9] = [
    fixed(4, false),
    fixed(4, true),
    fixed(2, false),
    fixed(2, true),
    BYTE,
    fixed(3, false),
    fixed(3, true),
    fixed(8, false),
    fixed(8, true),
];

pub(super) const fn fixed(size: usize, little: bool) -> Wire {
    Wire::Fixed { bits: 8 * size as u32, signed: false, little: little && size > 1, lsb_first: false }
}

pub(super) const fn digits(radix: u32, digits: Option<u32>, upper: bool) -> Wire {
    Wire::Text { radix, digits, signed: false, upper }
}

const fn varint(scheme: Varint) -> Wire {
    Wire::Varint { scheme, max_bytes: 10 }
}

/// `None` for a single byte, and for what is not binary of a fixed width.
pub(super) fn is_little(wire: Wire) -> Option<bool> {
    if let Wire::Fixed { bits: 16.., little, .. } = wire { Some(little) } else { None }
}

/// The integer at `at`, and where it lies.
pub(super) fn read(wire: Wire, bytes: &[u8], at: usize) -> Option<(u64, Span)> {
    let rest = bytes.get(at..)?;
    let (value, size) = match wire {
        Wire::Fixed { bits, little, .. } => {
            let (own, add) = (rest.get(..bits as usize / 8)?.iter(), |sum: u64, &byte| sum << 8 | u64::from(byte));
            (if little { own.rev().fold(0, add) } else { own.fold(0, add) }, bits as usize / 8)
        }
        Wire::Varint { scheme, .. } => {
            get_varint(rest, scheme, 5).ok().and_then(|(value, size)| Some((value.try_into().ok()?, size)))?
        }
        Wire::Text { radix, digits, .. } => {
            let run = rest.iter().take(20).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
            let size = Some(digits.map_or(run, |digits| digits as usize)).filter(|size| *size <= run)?;
            (u64::from_str_radix(str::from_utf8(&rest[..size]).ok()?, radix).ok()?, size)
        }
        _ => return None,
    };
    Some((value, at..at + size))
}

/// A value that is too large keeps its low part.
pub(super) fn write(wire: Wire, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    match wire {
        Wire::Fixed { bits, little, .. } => {
            bytes.extend(&value.to_le_bytes()[..bits as usize / 8]);
            if !little {
                bytes.reverse();
            }
        }
        Wire::Varint { scheme, .. } => put_varint(&mut bytes, scheme, value.into()),
        Wire::Text { radix, digits, upper, .. } => {
            put_digits(&mut bytes, value.into(), radix, digits, upper);
            bytes.drain(..digits.map_or(0, |digits| bytes.len() - digits as usize));
        }
        _ => {}
    }
    bytes
}

/// Every binary integer that may start at `at`. A varint of one byte is that byte.
pub(super) fn readings(bytes: &[u8], at: usize) -> impl Iterator<Item = (Wire, u64, Span)> {
    let one = move |wire| read(wire, bytes, at).map(|(value, span)| (wire, value, span));
    let varints = VARINTS.into_iter().filter_map(one);
    let shortest = varints.filter(|(wire, value, span)| span.len() > 1 && write(*wire, *value).len() == span.len());
    FIXED.into_iter().filter_map(one).chain(shortest)
}

/// How a word of digits is written. Zeros in front show a fixed width.
pub(super) fn spelling(word: &[u8], radix: u32) -> Option<Wire> {
    let width = (word.len() > 1 && word[0] == b'0').then_some(word.len() as u32);
    let is_number = !word.is_empty() && word.iter().all(|&byte| char::from(byte).is_digit(radix));
    is_number.then(|| digits(radix, width, word.iter().any(u8::is_ascii_uppercase)))
}

/// The MFDL element for such an integer.
pub(super) fn element(wire: Wire, name: &str) -> Draft {
    let named = |tag| Draft::new(tag).with("name", name);
    match wire {
        Wire::Fixed { bits, little: true, .. } => named("int").with("bits", bits).with("endian", "little"),
        Wire::Fixed { bits, .. } => named("int").with("bits", bits),
        Wire::Text { radix, digits, upper, .. } => {
            let radix = (radix != 10).then_some(("radix", radix.to_string()));
            let attributes =
                [radix, digits.map(|it| ("digits", it.to_string())), upper.then(|| ("upper", "true".into()))];
            attributes.into_iter().flatten().fold(named("number"), |draft, (name, value)| draft.with(name, value))
        }
        Wire::Varint { scheme: Varint::Ber, .. } => named("varint").with("scheme", "ber"),
        Wire::Varint { scheme: Varint::Vlq, .. } => named("varint").with("scheme", "vlq"),
        Wire::Varint { scheme: Varint::Quic, .. } => named("varint").with("scheme", "quic"),
        _ => named("varint"),
    }
}

pub(super) fn holds(outer: &Span, inner: &Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub(super) fn overlaps(one: &Span, other: &Span) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether each has a part that the other lacks, and they share one.
pub(super) fn crosses(one: &Span, other: &Span) -> bool {
    overlaps(one, other) && !holds(one, other) && !holds(other, one)
}

/// The longest stretches of `within` in which each place passes the test.
pub(super) fn runs(within: Span, test: impl Fn(usize) -> bool) -> Vec<Span> {
    let mut runs: Vec<Span> = Vec::new();
    for at in within.filter(|&at| test(at)) {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}

pub(super) fn is_printable(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte)
}

/// The runs of letters and digits.
pub(super) fn words(bytes: &[u8]) -> Vec<Span> {
    runs(0..bytes.len(), |at| bytes[at].is_ascii_alphanumeric() || bytes[at] == b'_')
}
