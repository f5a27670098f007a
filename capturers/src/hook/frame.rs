//! What midfuzz and the shim say to each other.

use midfuzz_core::Bytes;
use std::ops::Range;

/// A letter, a count and a size.
pub(super) const HEAD: usize = 9;
/// The most content in a hook's message, and room for its name. The shim has the same limit.
pub(super) const MOST: usize = (16 << 20) + 512;

/// How a program that is its own client gets from one case to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The fastest that suits the program as it stands at its first hook or loop.
    Auto,
    Restart,
    Fork,
    Persistent,
}

/// Where an object's pointers are.
#[derive(Clone, Debug)]
pub struct Layout {
    pub name: String,
    pub size: usize,
    /// Bytes that no vector changes. They cover every pointer, followed or not.
    pub keep: Vec<Range<usize>>,
    /// For each pointer that is followed: its offset, its length's offset and size, the size of an element, and 1 if
    /// the elements stand at that offset itself, as in a flexible array member.
    pub follow: Vec<[usize; 5]>,
}

#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum Call {
    /// A process has connected, and has more to say.
    Joined,
    /// The program stands at its first hook or loop, and waits for [`go`](super::Board::go). If it `forks`, a process
    /// of its own stays behind to tell of the end of each case.
    Ready {
        mode: Mode,
        forks: bool,
    },
    /// A hook's message. It waits for an answer.
    Offer(Bytes),
    /// An object with no layout of its name and size. It waits for an answer, and takes no vector.
    Unknown(String),
    Refused(Bytes),
    /// A turn of the loop is over, and the next waits for `go`.
    Turned,
    /// The fork server's child has ended with this status, and the next waits for `go`.
    Exited(i32),
}

/// The messages that a case is expected to offer, each with its answer. While they come, the shim need not ask.
#[derive(Default)]
pub struct Foresight(pub(super) Vec<u8>);

impl Foresight {
    pub fn add(&mut self, offer: &[u8], vector: Option<&[u8]>) {
        put_bytes(&mut self.0, offer);
        let (letter, vector) = answer(vector);
        put_number(&mut self.0, 1 + vector.len());
        self.0.push(letter);
        self.0.extend_from_slice(vector);
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

const MODES: [(Mode, u8); 4] =
    [(Mode::Auto, b'a'), (Mode::Restart, b'r'), (Mode::Fork, b'f'), (Mode::Persistent, b'p')];

pub(super) fn letter_of(mode: Option<Mode>) -> u8 {
    MODES.iter().find(|(known, _)| Some(*known) == mode).map_or(b'-', |(_, letter)| *letter)
}

/// No hook has room for what is cut off.
pub(super) fn answer(vector: Option<&[u8]>) -> (u8, &[u8]) {
    vector.map_or((b'U', &[]), |vector| (b'V', &vector[..vector.len().min(MOST)]))
}

fn put_number(out: &mut Vec<u8>, number: usize) {
    out.extend(u32::try_from(number).unwrap_or(u32::MAX).to_le_bytes());
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len());
    out.extend_from_slice(bytes);
}

pub(super) fn put_frame(out: &mut Vec<u8>, letter: u8, content: &[u8]) {
    out.push(letter);
    put_number(out, 0);
    put_bytes(out, content);
}

/// The content of the first frame to each process. Its first byte is left for the mode.
pub(super) fn setup(layouts: &[Layout]) -> Vec<u8> {
    let mut out = vec![0];
    for Layout { name, size, keep, follow } in layouts {
        put_bytes(&mut out, name.as_bytes());
        let keep = [keep.len()].into_iter().chain(keep.iter().flat_map(|range| [range.start, range.end]));
        let follow = [follow.len()].into_iter().chain(follow.iter().flatten().copied());
        [*size].into_iter().chain(keep).chain(follow).for_each(|number| put_number(&mut out, number));
    }
    out
}

pub(super) enum Read {
    /// With the count of foreseen hooks, and the frame's size.
    Whole(Call, usize, usize),
    Partial,
    /// A program that has damaged its memory can send anything.
    Garbled,
}

pub(super) fn read(input: &[u8]) -> Read {
    let Some((&[letter, a, b, c, d, size @ ..], rest)) = input.split_first_chunk::<HEAD>() else {
        return Read::Partial;
    };
    let (foreseen, size) = (u32::from_le_bytes([a, b, c, d]) as usize, u32::from_le_bytes(size) as usize);
    let Some(content) = rest.get(..size) else { return if size > MOST { Read::Garbled } else { Read::Partial } };
    let call = match (letter, content) {
        (b'R', &[mode, forks]) if let Some(&(mode, _)) = MODES.iter().find(|(_, letter)| *letter == mode) => {
            Call::Ready { mode, forks: forks != 0 }
        }
        (b'O', _) => Call::Offer(Bytes::copy_from_slice(content)),
        (b'?', _) => Call::Unknown(String::from_utf8_lossy(content).into_owned()),
        (b'N', _) => Call::Refused(Bytes::copy_from_slice(content)),
        (b'T', []) => Call::Turned,
        (b'X', &[status, ..]) => Call::Exited(status.into()),
        _ => return Read::Garbled,
    };
    Read::Whole(call, foreseen, HEAD + size)
}
