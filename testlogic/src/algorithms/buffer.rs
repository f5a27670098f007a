//! Values that grow: to each size that a buffer is likely to have, and past what the length field can state.

use super::ints::ROUND;
use super::offer::{Builtin, Offer};
use super::strings::{END, Literal, Text};
use midfuzz_core::Bytes;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Blob, Change};
use std::sync::LazyLock;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "buffer",
    version: 1,
    summary: "Values grown to every small size, to powers of two and round sizes, and past their length field",
    cwes: &[120, 787, 193],
    offer,
};

const A: Literal = b"A";
/// Enough to pass the usual buffers, for the ways of growing that are not tried at every size.
const FEW: [usize; 10] = [300, 1100, 5000, 70, 33, 140, 520, 2100, 20_000, 65_000];
const HUGE: usize = 1 << 20;

/// Powers of two with their neighbours.
static POWERS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let powers = [8, 10, 12, 6, 7, 9, 5, 11, 13, 4, 15, 14, 3, 16];
    [1, 0, -1].iter().flat_map(|by| powers.map(|bits| (1_usize << bits).saturating_add_signed(*by))).collect()
});

/// `size` bytes of `unit`, over and over.
fn run(unit: &Bytes, size: usize) -> Blob {
    Blob::repeated(unit.clone(), size.div_ceil(unit.len())).prefix(size)
}

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let text = Text::data(site.node)?;
    let (size, room) = (text.value.len(), text.room());
    if text.shape.size.is_some() {
        // Full, with no terminator; then too long for its place.
        offer.list(&[A, b"\xff"], |unit| text.fill(unit, room))?;
        offer.list(&[1, 2], |spare| text.set(Blob::repeated(A, room.checked_sub(*spare)?)))?;
        offer.list(&POWERS, |&to| text.set(Blob::repeated(A, to)))?;
        return offer.list(&[1, size, 300, 5000], |more| Some(Change::Raw(Blob::repeated(A, size + more))));
    }
    let filled = |to: usize| text.set(Blob::repeated(A, to));
    let padded = |at: usize, to: usize| text.put(at..at, Blob::repeated(A, to.checked_sub(size)?));
    let own = text.value.slice(..size.min(256));
    let repeated = |to: usize| (size > 0).then(|| text.set(run(&own, to)))?;
    let parts = text.parts();
    let in_part = |to: usize, part: &std::ops::Range<usize>| text.put(part.clone(), Blob::repeated(A, to));

    offer.list(&[room.min(1100), room.min(65_535)], |&to| filled(to))?;
    offer.one(|| padded(END, room.min(5000)))?;
    offer.one(|| repeated(room.min(5000)))?;
    offer.list(&parts, |part| in_part(room.saturating_sub(size).min(1100), part))?;
    offer.list(&POWERS, |&to| filled(to))?;
    if room <= HUGE {
        // Past `room` the length field wraps: to nothing, to one, and to the recorded length.
        let sizes = [room, room + 1, room - room.min(1), room + 2, room + 1 + size, room - room.min(2)];
        offer.list(&sizes, |&to| Some(Change::Bytes(Blob::repeated(A, to))))?;
    }
    if room < 1000 {
        offer.list(&FEW[..3], |&to| Some(Change::Bytes(Blob::repeated(A, to))))?;
    }
    offer.grid(&ROUND, &[1, 0, -1], |to, by| filled(to.saturating_add_signed(*by)))?;
    offer.grid(&POWERS, &[true, false], |&to, &pad| if pad { padded(END, to) } else { repeated(to) })?;
    offer.grid(&ROUND, &[0, 1], |to, by| padded(END, to + by))?;
    offer.list(&FEW, |&to| padded(0, to))?;
    // Bytes that grow when they are escaped or converted, and those that change a string's measured length.
    let units: [Literal; 10] = [b"\xff", b"\0", b"9", b" ", b"\"", b"\\", b"&", b"%", b"\x01", b"\xe2\x82\xac"];
    offer.grid(&FEW[..6], &units, |to, unit| text.fill(unit, to / unit.len()))?;
    offer.grid(&FEW[..9], &parts, |&to, part| in_part(to, part))?;
    offer.grid(&POWERS[..24], &parts, |&to, part| in_part(to.min(8193), part))?;
    // A part with the separator that follows it: many levels, labels or parameters.
    offer.grid(&[300, 17, 33, 65, 129, 1100, 5000], &parts, |&times, part| {
        let level = text.value.get(part.start..part.end + 1).filter(|level| level.len() <= 32)?;
        text.put(part.start..part.start, Blob::repeated(text.value.slice_ref(level), times))
    })?;
    offer.list(&[1, 2, 4, 8, size.min(HUGE)], |more| padded(END, size + more))?;
    offer.each(300, filled)?;
    // A limit is often a power of two less a header or a terminator.
    offer.grid(&[512, 1024, 2048, 4096, 8192], &[2, 3, 4, 5, 6, 7, 8, 12, 16], |to, less| filled(to - less))?;
    offer.list(&[100_001, (1 << 17) + 1, HUGE + 1], |&to| filled(to))?;
    offer.one(|| padded(END, 2 * HUGE + 1))
}
