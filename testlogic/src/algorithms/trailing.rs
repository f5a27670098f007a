//! Bytes after the end: of the message, and of each part that a length encloses.

use super::offer::{Builtin, Offer};
use super::strings::{END, Literal};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::tree::Node;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "trailing",
    version: 1,
    summary: "Extra bytes after the message, before it, and at the end of each struct that has a length",
    cwes: &[231, 130],
    offer,
};

const EXTRA: [(Literal, usize); 9] = [
    (b"\0", 1),
    (b"A", 1100),
    (b"\xff", 1),
    (b"\xff", 8),
    (b"\0", 300),
    (b"A", 1),
    (b"\r\n", 1),
    (b"\0", 4),
    (b"A", 20_000),
];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    if site.parent.is_none() {
        let put = |at: usize, insert: Blob| Some(Change::Wire { at, remove: 0, insert });
        offer.list(&EXTRA, |&(unit, times)| put(END, Blob::repeated(unit, times)))?;
        // The start of another message, and the same one again in the same write.
        let size = Some(site.bytes.len()).filter(|size| *size <= 4096)?;
        offer.list(&[(size, 1), (1, 1), (size / 2, 1), (size, 12)], |&(kept, times)| {
            put(END, Blob::repeated(site.bytes.slice(..kept.min(size)), times))
        })?;
        return offer.list(&[&b"\0"[..], b"\r\n", b" ", b"\xef\xbb\xbf"], |&extra| put(0, Blob::of(extra)));
    }
    // The node's own bytes are kept as they are, so only the lengths around it grow.
    let source = site.node.source.as_ref().filter(|source| source.bytes.len() <= 4096)?;
    let earlier = &site.parent?.children()[..site.position];
    let is_length = |node: &Node| node.field.role == Role::Length;
    let is_body = site.path.0.len() == 1
        && site.next_sibling().is_none()
        && earlier.iter().any(|header| is_length(header) || header.children().iter().any(is_length));
    if (is_body || earlier.last().is_some_and(is_length)) && !matches!(site.node.field.shape, Shape::Bytes(_)) {
        offer
            .list(&EXTRA[..5], |&(unit, times)| Some(Change::Raw(Blob::of(source.bytes.clone()).then(unit, times))))?;
    }
    None
}
