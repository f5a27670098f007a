//! More items than a table has room for.

use super::offer::{Builtin, Offer};
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Change;
use midfuzz_core::field::Shape;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "repeat",
    version: 1,
    summary: "Items repeated to every small count, to powers of two and to round counts",
    cwes: &[770, 787, 129],
    offer,
};

const EDGES: [usize; 18] = [256, 1024, 64, 32, 128, 100, 50, 200, 500, 512, 1000, 40, 48, 2048, 4096, 10_000, 20, 16];
const MOST_BYTES: usize = 1 << 20;

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let items = site.parent.filter(|parent| parent.field.shape == Shape::Repeat)?.children().len();
    let size = site.node.source.as_ref().map_or(1, |source| source.bytes.len());
    let to = |count: usize, most_bytes: usize| {
        count.checked_sub(items).filter(|more| more.saturating_mul(size) <= most_bytes).map(Change::Repeat)
    };
    if site.position + 1 < items {
        return offer.list(&[257, 1025, 17, 65, items + 2], |&count| to(count, 1 << 16));
    }
    offer.grid(&[1, 0, -1], &EDGES, |by, edge| to(edge.saturating_add_signed(*by), 1 << 16))?;
    offer.each(32, |more| to(items + 2 + more, MOST_BYTES))?;
    offer.list(&[65_537, 65_536, 32_769, 1025, 257], |&count| to(count, MOST_BYTES))
}
