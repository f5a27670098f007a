//! Text in a broken or surprising encoding, and broken compressed or spelled-out content.

use super::offer::{Builtin, Offer};
use super::strings::{Literal, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::Shape;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "encoding",
    version: 1,
    summary: "Overlong and broken UTF-8, odd code points, bad escapes, and corrupt zlib, base64 and hex",
    cwes: &[176, 172, 177],
    offer,
};

#[rustfmt::skip]
const BROKEN: [Literal; 42] = [
    // Cut short, stray, and never valid.
    b"\xf0", b"\xff", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x98", b"\x80", b"\xc3\x28", b"\xfe\xff", b"\xff\xfeA\0",
    // Overlong NUL, slash and dot.
    b"\xc0\x80", b"\xc0\xaf", b"\xe0\x80\xaf", b"\xf0\x80\x80\xae",
    // Surrogates, past U+10FFFF, and the old five- and six-byte forms.
    b"\xed\xa0\x80", b"\xed\xbf\xbf", b"\xed\xa0\xbd\xed\xb8\x80", b"\xf4\x90\x80\x80", b"\xf8\x88\x80\x80\x80",
    b"\xfd\xbf\xbf\xbf\xbf\xbf",
    // Valid: wide, last, not a character, a byte-order mark, controls, a lone accent, and longer in the other case.
    b"\xc3\xa9", b"\xf0\x9f\x98\x80", b"\xf4\x8f\xbf\xbf", b"\xef\xbf\xbf", b"\xef\xbb\xbf", b"\xc2\x85", b"\xe2\x80\xae",
    b"\xcc\x81", b"\xc4\xb0", b"\xc8\xba",
    // Escapes of URLs, JSON, C, XML, MIME and host names.
    b"%0", b"%zz", b"%00", b"%u0000", b"\\u12", b"\\ud800", b"\\u0000", b"\\x", b"&#0;", b"&#x110000;", b"&a", b"=?x?B?", b"xn--",
];
/// Each is longer once it is repaired, normalised or put in another letter case.
const GROWING: [Literal; 6] = [b"\x80", b"\xef\xb7\xba", b"\xc8\xba", b"\xf0\x9f\x98\x80", b"\xcc\x81", b"%41"];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if let (Shape::Transform(_), Some(source)) = (&site.node.field.shape, &site.node.source) {
        let (bytes, size) = (&source.bytes, source.bytes.len());
        // The case holds a copy of what it keeps.
        let places = [size.checked_sub(1).filter(|_| size <= 1 << 16)?, 0, 1, 2, size / 2, size.saturating_sub(5)];
        return offer.grid(&[0, 1, 2, 3, 4, 5], &places, |form, &at| {
            let (before, byte) = (Blob::of(bytes.slice(..at.min(size))), *bytes.get(at)?);
            let after = bytes.slice(at + 1..);
            Some(Change::Raw(match form {
                0 => before,
                1 => before.then(after, 1),
                _ => before.then(vec![[byte ^ 1, 0xff, b'=', 0][form - 2]], 1).then(after, 1),
            }))
        });
    }
    let text = Text::string(site.node)?;
    text.offer_around(offer, &BROKEN)?;
    offer.grid(&[20, 80, 1000], &GROWING, |&times, unit| text.fill(unit, times))?;
    // A wide character across the place where a string is likely to be cut.
    offer.list(&[255, 63, 127, 31, 15, 1023, 99, 79], |&at| text.set(Blob::repeated("A", at).then("\u{1f600}", 1)))?;
    offer.grid(&BROKEN[..3], &text.parts(), |&broken, part| text.put(part.end..part.end, Blob::of(broken)))
}
