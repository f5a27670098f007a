//! Bytes that end or divide something, where they do not belong and missing where they do.

use super::offer::{Builtin, Offer};
use super::strings::{END, Literal, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "delimiter",
    version: 1,
    summary: "NULs, line endings, quotes, wildcards and separators put in, doubled and left out",
    cwes: &[140, 158, 170, 93],
    offer,
};

#[rustfmt::skip]
const DELIMITERS: [Literal; 42] = [
    b"\0", b"\r\n", b"\n", b"\\", b"\"", b"/", b" ", b"'", b"\r", b"\t", b".", b",", b":", b";", b"=", b"&", b"#", b"+",
    b"*", b"?", b"$", b"@", b"|", b"-", b"_", b"~", b"!", b"^", b"`", b"<", b">", b"(", b")", b"[", b"]", b"{", b"}",
    b"\r\n\r\n", b"//", b"\x1b", b"\x7f", b"\x01",
];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let text = Text::string(site.node)?;
    let size = text.value.len();
    if let Some(own) = &text.shape.delimiter {
        let value = || Blob::of(text.value.clone());
        let endings = [(own.len(), 0), (own.len() - own.len().min(1), 1), (own.len(), 2), (own.len(), 300)];
        offer.list(&endings, |&(kept, times)| Some(Change::Raw(value().then(own.slice(..kept), times))))?;
        offer.list(&[0, size / 2], |&at| text.put(at..at, Blob::of(own.clone())))?;
        // A line that never ends.
        offer.list(&[1100, 70_000], |&more| Some(Change::Raw(value().then("A", more))))?;
    }
    text.offer_around(offer, &DELIMITERS)?;
    // A length that disagrees with the terminator.
    offer.list(&[300, 5000], |&more| text.put(END..END, Blob::of("\0").then("A", more)))?;
    offer.grid(&[300, 5000], &DELIMITERS[..21], |&times, unit| text.fill(unit, times))?;
    let parts = text.parts();
    let separators: Vec<usize> = parts.iter().map(|part| part.end).filter(|&at| at < size).collect();
    offer.grid(&[0, 2, 300], &separators, |&times, &at| {
        text.put(at..at + 1, Blob::repeated(text.value.slice(at..at + 1), times))
    })?;
    offer.grid(&DELIMITERS[..21], &parts, |&delimiter, part| text.put(part.clone(), Blob::of(delimiter)))
}
