//! Paths that climb out of a folder. Each ends in a file that no write can harm, and never in a folder.

use super::offer::{Builtin, Offer};
use super::strings::{END, Literal, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "traversal",
    version: 1,
    summary: "Paths out of the served folder, to a harmless file, in several spellings",
    cwes: &[22, 23, 36],
    offer,
};

/// It cannot be written or removed, holds no secret, and starts `Linux version`, which a pattern can look for.
pub(crate) const FILE: Literal = b"proc/version";
#[rustfmt::skip]
const CLIMBS: [Literal; 12] = [
    b"../", b"..\\", b"%2e%2e%2f", b"..%2f", b"....//", b"%2e%2e/", b"%252e%252e%252f", b"..%c0%af", b"\xc0\xae\xc0\xae/",
    b"..;/", b".././", b"\xef\xbc\x8e\xef\xbc\x8e/",
];
const OTHERS: [Literal; 6] = [
    b"/proc/version",
    b"//proc/version",
    b"file:///proc/version",
    b"/dev/null",
    b"../midfuzz-absent",
    b"../../../../../../../../proc/version\0.txt",
];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let text = Text::string(site.node)?;
    let path = |start: &'static str, climb: Literal, levels| Blob::of(start).then(climb, levels).then(FILE, 1);
    offer.grid(&CLIMBS, &[0, 1, 2], |climb, form| match form {
        0 => text.set(path("", climb, 12)),
        1 => text.set(path("/", climb, 12)),
        _ => text.put(END..END, path("/", climb, 12)),
    })?;
    offer.list(&OTHERS, |&other| text.set(Blob::of(other)))?;
    offer.list(&[1, 2, 3, 4, 6, 100, 1400], |&levels| text.set(path("", CLIMBS[0], levels)))?;
    // In place of a word, and of all from there to the next space or the end.
    offer.grid(&[true, false], &text.parts(), |&whole, part| {
        let rest = text.value[part.start..].iter().take(512).take_while(|byte| byte.is_ascii_graphic()).count();
        text.put(if whole { part.start..part.start + rest } else { part.clone() }, path("", CLIMBS[0], 12))
    })
}
