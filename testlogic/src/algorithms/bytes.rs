//! Opaque bytes, whose fields no format names: each offset is treated as the start of an integer.

use super::offer::{Builtin, Offer};
use super::strings::{Literal, Text, is_printable};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::Role;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "bytes",
    version: 1,
    summary: "In opaque bytes: integers of each width and byte order, bit flips, insertions and deletions at each offset",
    cwes: &[20, 190, 130],
    offer,
};

/// Big-endian; each is also written the other way round.
#[rustfmt::skip]
const INTEGERS: [Literal; 24] = [
    b"\xff", b"\0", b"\xff\xff", b"\xff\xff\xff\xff", b"\x80", b"\x7f", b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\0\0",
    b"\x7f\xff", b"\x80\0", b"\0\0\0\0", b"\x01", b"\x40", b"\x01\0", b"\x04\x01", b"\0\x01\0\0", b"\x40\0\0\x01",
    b"\xff\xff\xff\xf8", b"\xff\xff\xff", b"\xff\xff\xff\xff\xff\xff\xff\xff", b"\x7f\xff\xff\xff\xff\xff\xff\xff",
    b"\x80\0\0\0\0\0\0\0", b"\0\0\0\0\0\0\0\0",
];
/// A larger value is edited at its head, at its tail, and at even steps between.
const HEAD: usize = 128;
const TAIL: usize = 16;
const BETWEEN: usize = 48;

fn integer(form: usize) -> Vec<u8> {
    let mut bytes = INTEGERS[form / 2].to_vec();
    if form % 2 == 1 {
        bytes.reverse();
    }
    bytes
}

/// Integers across the guessed bounds of a struct's fields.
fn overlay(value: &[u8], offer: &mut Offer) -> Option<()> {
    let places = value.len().min(HEAD);
    offer.each(2 * INTEGERS.len() * places, |index| {
        let (bytes, at) = (integer(index / places), index % places);
        let after = value.get(at + bytes.len()..).filter(|_| bytes.len() > 1)?;
        Some(Change::Raw(Blob::of([&value[..at], &bytes, after].concat())))
    })
}

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if site.node.field.role == Role::Guessed {
        return overlay(&site.node.source.as_ref()?.bytes, offer);
    }
    let text = Text::data(site.node).filter(|text| !text.shape.text)?;
    let (value, size) = (text.value, text.value.len());
    let places = size.min(HEAD + TAIL + BETWEEN);
    let offset = |place: usize| match place {
        _ if places == size || place < HEAD => place,
        _ if place < HEAD + TAIL => size - 1 - (place - HEAD),
        _ => HEAD + (size - HEAD - TAIL) / BETWEEN * (place - HEAD - TAIL),
    };
    let over = |at: usize, bytes: Vec<u8>| {
        (at + bytes.len() <= size).then(|| text.put(at..at + bytes.len(), Blob::of(bytes)))?
    };
    let mut everywhere = |forms: usize, make: &dyn Fn(usize, usize) -> Option<_>| {
        offer.each(forms * places, |index| make(index / places, offset(index % places)))
    };
    let integer = |form: usize, at: usize| over(at, integer(form));
    everywhere(16, &integer)?;
    everywhere(2, &|form, at| over(at, vec![value[at].wrapping_add([1, 0xff][form])]))?;
    everywhere(3, &|form, at| text.put(at..at, Blob::repeated("A", [300, 1, 5000][form])))?;
    everywhere(1, &|_, at| text.put(at..at + 1, Blob::default()))?;
    // A length of one or two bytes, with as many bytes after it as it states.
    everywhere(3, &|form, at| {
        let (length, stated): (Literal, _) = [(&b"\xff"[..], 255), (b"\x04\x01", 0x401), (b"\x01\x04", 0x401)][form];
        text.put(at..size.min(at + length.len()), Blob::of(length).then("A", stated))
    })?;
    everywhere(2 * INTEGERS.len() - 16, &|form, at| integer(form + 16, at))?;
    everywhere(8, &|bit, at| over(at, vec![value[at] ^ (1 << bit)]))?;
    // The first bytes are likely to say what the rest is.
    let leading = size.min(if is_printable(value) { 1 } else { 4 });
    offer.each(leading * 256, |index| over(index % leading, vec![(index / leading) as u8]))
}
