//! Strings that a target may take for a format or a template.

use super::offer::{Builtin, Offer};
use super::strings::{END, Literal, Text};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "format-string",
    version: 1,
    summary: "printf conversions and template markers",
    cwes: &[134, 1336],
    offer,
};

const RUNS: [Literal; 5] = [b"%s", b"%n", b"%s%n", b"%x", b"%p"];
#[rustfmt::skip]
const MARKERS: [Literal; 20] = [
    b"%n", b"%s", b"%", b"%99999d", b"%.99999f", b"%999$s", b"%1$n", b"%*s", b"%hhn", b"%ls", b"%2147483648d", b"%%",
    b"%@", b"{}", b"{0}{9}", b"%(x)s", b"${x}", b"{{7*7}}", b"#{7*7}", b"\\9$9",
];

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let text = Text::string(site.node)?;
    // Short runs first: a long one may be refused for its length.
    offer.grid(&[8, 3, 30, 500], &RUNS, |&times, unit| text.fill(unit, times))?;
    let run = |unit: Literal, times| Blob::repeated(unit, times);
    offer.grid(&[8, 3], &RUNS[..3], |&times, unit| text.put(END..END, run(unit, times)))?;
    offer.grid(&RUNS[..3], &text.parts(), |unit, part| text.put(part.clone(), run(unit, 8)))?;
    text.offer_around(offer, &MARKERS)
}
