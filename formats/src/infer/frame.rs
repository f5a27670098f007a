//! Where one message ends and the next begins: by a length, at a delimiter, or where its sender stops.

use super::number::{self, DECIMAL, FIXED, Span, VARINTS, digits, is_printable, words};
use crate::codec::transform;
use midfuzz_core::format::{Coding, Wire};
use std::collections::{BTreeSet, HashSet};

/// A frame's length is looked for this far into a message.
const HEADER: usize = 24;
const MOST_TURNS: usize = 64;
/// The evidence, in about bits, that a length needs to count as the frame.
const ENOUGH: i32 = 7;
/// The longer first.
const TERMINATORS: [&[u8]; 10] = [b"\r\n\r\n", b"\n\n", b"\r\n", b"\n", b"\r", b"\0", b"\x03", b"\x04", b"\x1e", b";"];

/// All that one side says before the other speaks, or one datagram.
#[derive(Clone, PartialEq)]
pub(super) struct Turn<'a> {
    pub(super) bytes: &'a [u8],
    /// Where reads ended, which hints at where messages do.
    pub(super) reads: Vec<usize>,
    pub(super) is_datagram: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Frame {
    /// A turn is a message.
    Turn,
    Length(Rule),
    Terminator(&'static [u8]),
    Envelope(Envelope),
}

/// After the field at `at` come its value times `unit`, plus `extra`, bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rule {
    pub(super) at: usize,
    pub(super) wire: Wire,
    pub(super) unit: usize,
    pub(super) extra: isize,
}

/// Delimiters around content that is coded so that they cannot occur in it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Envelope {
    pub(super) open: Vec<u8>,
    pub(super) close: Vec<u8>,
    pub(super) coding: Coding,
    /// For escapes. Empty while none is known.
    pub(super) key: Vec<u8>,
}

/// Whether it starts with a line of text.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let line = bytes[..bytes.len().min(512)].split(|&byte| byte == b'\n').next().unwrap_or_default();
    let line = line.strip_suffix(b"\r").or(line.strip_suffix(b"\0")).unwrap_or(line);
    let printable = line.iter().filter(|&&byte| is_printable(byte) || byte >= 0x80).count();
    let is_utf8 = str::from_utf8(line).map_or_else(|error| error.error_len().is_none(), |_| true);
    let separates = |&byte: &u8| byte >= b' ' || matches!(byte, 1..=4 | b'\t' | b'\r' | 0x1c..=0x1f);
    is_utf8 && printable > 0 && 3 * printable >= 2 * line.len() && line.iter().all(separates)
}

impl Rule {
    /// The size of the message at the front of `bytes`, and where its length lies.
    pub(super) fn measure(&self, bytes: &[u8]) -> Option<(usize, Span)> {
        let (value, at) = number::read(self.wire, bytes, self.at)?;
        let rest = usize::try_from(value).ok()?.checked_mul(self.unit)?.checked_add_signed(self.extra)?;
        (rest <= bytes.len() - at.end).then(|| (at.end + rest, at))
    }

    fn tile(&self, bytes: &[u8]) -> Option<Vec<Span>> {
        let (mut spans, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            let (size, _) = self.measure(&bytes[at..])?;
            spans.push(at..at + size);
            at += size;
        }
        Some(spans)
    }

    /// Each size that it explains counts for it. A cut that nothing else hints at is easily made by chance.
    fn evidence(&self, turns: &[&Turn]) -> i32 {
        let (mut sizes, mut missed, mut evidence) = (BTreeSet::new(), BTreeSet::new(), 0);
        for turn in turns {
            let Some(spans) = self.tile(turn.bytes).filter(|spans| spans.len() == 1 || !turn.is_datagram) else {
                missed.insert(turn.bytes.len());
                if missed.len() > 2 + turns.len() / 4 {
                    return 0;
                }
                continue;
            };
            let start = |span: &Span| turn.bytes[span.start..].first_chunk::<2>().filter(|start| start[0] != 0);
            let has_magic =
                self.at > 1 && start(&spans[0]).is_some() && spans.iter().all(|it| start(it) == start(&spans[0]));
            if has_magic || spans.iter().all(|span| span.end == turn.bytes.len() || turn.reads.contains(&span.end)) {
                sizes.extend(spans.iter().map(Span::len));
            } else if spans.iter().all(|span| span.len() > 3) {
                evidence += 2;
            }
        }
        let width = number::write(self.wire, 0).len();
        let is_plain = self.extra == 0 || self.extra == -((self.at + width) as isize);
        let oddness = match (is_plain, self.extra) {
            (true, _) => 0,
            (_, 1..=5) => 1,
            _ => 3,
        } + if self.unit > 1 { 3 } else { 0 };
        let width = match (self.wire, width) {
            (Wire::Text { digits: None, .. }, _) => 3,
            (Wire::Text { .. }, _) => 1 + width.min(4) as i32 / 2,
            (_, 4) => 3,
            (_, 2 | 8) => 2,
            _ => 0,
        };
        evidence.min(8) + 6 * sizes.len() as i32 - 7 * missed.len() as i32 + width - oddness - self.at as i32 / 3 - 3
    }
}

/// The length that best explains the sizes of the turns, and the evidence for it.
pub(super) fn find_length(turns: &[&Turn], text: bool) -> Option<(Rule, i32)> {
    let mut seen = HashSet::new();
    let is_new = |turn: &&Turn| seen.insert((turn.bytes.len(), turn.bytes.first().copied()));
    let turns: Vec<&Turn> = turns.iter().copied().filter(is_new).take(MOST_TURNS).collect();
    let spelled = [(10, false), (16, false), (16, true)].into_iter().flat_map(|(radix, upper)| {
        [None, Some(8), Some(6), Some(5), Some(4), Some(3), Some(2)].map(|width| digits(radix, width, upper))
    });
    let mut best: Option<(Rule, i32)> = None;
    for (at, wire) in (0..HEADER).flat_map(|at| {
        FIXED.into_iter().chain(VARINTS).chain(spelled.clone().filter(move |_| at < 12)).map(move |wire| (at, wire))
    }) {
        let is_as_written = |turn: &&Turn| {
            number::read(wire, turn.bytes, at)
                .is_none_or(|(value, span)| number::write(wire, value) == turn.bytes[span])
        };
        if !turns.iter().all(is_as_written) {
            continue;
        }
        let mut rules = BTreeSet::new();
        for turn in turns.iter().take(12) {
            let Some((value, span)) = number::read(wire, turn.bytes, at).filter(|(value, _)| *value < 1 << 30) else {
                continue;
            };
            let header = span.end as isize;
            let ends = [turn.bytes.len()].into_iter().chain(turn.reads.first().copied());
            for (unit, end) in ends.flat_map(|end| [1, 2, 4, 8].map(|unit| (unit, end))) {
                rules.insert((unit, end as isize - header - (value as usize * unit) as isize));
            }
            rules.extend([0, 1, 2, 4, -header].map(|extra| (1, extra)));
            rules.retain(|(_, extra)| (-header..=2 * HEADER as isize).contains(extra));
        }
        // A digit in a word, such as a token, is easily a fixed distance from two sizes.
        let is_in_word = |turn: &&Turn| at > 0 && turn.bytes.get(at - 1).is_some_and(u8::is_ascii_alphanumeric);
        if text && turns.iter().any(is_in_word) {
            rules.retain(|(_, extra)| *extra <= 8);
        }
        for (unit, extra) in rules {
            let rule = Rule { at, wire, unit, extra };
            let doubt = if text && !matches!(wire, Wire::Text { .. }) { 12 } else { 0 };
            let evidence = rule.evidence(&turns) - doubt;
            if evidence >= ENOUGH && best.is_none_or(|(_, best)| evidence > best) {
                best = Some((rule, evidence));
            }
        }
    }
    best
}

/// What ends a message of text.
pub(super) fn find_terminator(turns: &[&Turn]) -> Option<&'static [u8]> {
    let ends_all = |end: &&[u8]| turns.iter().all(|turn| turn.bytes.ends_with(end));
    let ends_lines =
        |end: &&[u8]| 2 * turns.iter().filter(|turn| find(turn.bytes, end).is_some()).count() > turns.len();
    TERMINATORS.into_iter().find(ends_all).or_else(|| TERMINATORS[2..4].iter().copied().find(ends_lines))
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, wanted)
}

/// Up to the terminator, and on over a body whose size a number before it gives.
fn line_size(bytes: &[u8], end: &[u8]) -> usize {
    let Some(line) = find(bytes, end).map(|at| at + end.len()) else { return bytes.len() };
    let blank_line = find(&bytes[..bytes.len().min(4096)], &end.repeat(2)).map(|at| at + 2 * end.len());
    let with_body = |head: usize| {
        words(&bytes[..head]).into_iter().rev().find_map(|word| {
            let (size, _) = number::read(DECIMAL, bytes, word.start).filter(|(size, at)| *size > 0 && *at == word)?;
            let rest = bytes[head..].get(usize::try_from(size).ok()?..)?;
            // A checksum may stand between the body and the last terminator.
            let closing = find(&rest[..rest.len().min(12)], end).map(|at| at + end.len());
            let closing =
                closing.filter(|size| *size == end.len() || (*size == rest.len() && !rest[0].is_ascii_alphabetic()));
            let is_whole = rest.is_empty() || (head > line && closing.is_none());
            closing.or(is_whole.then_some(0)).map(|closing| bytes.len() - rest.len() + closing)
        })
    };
    with_body(line).or_else(|| with_body(blank_line?)).unwrap_or(line)
}

impl Envelope {
    /// The usual ways to escape these delimiters.
    pub(super) fn keys(&self) -> Vec<Vec<u8>> {
        let key = |escape: u8, flip: u8| {
            let special: BTreeSet<u8> = self.open.iter().chain(&self.close).copied().chain([escape]).collect();
            [escape].into_iter().chain(special.into_iter().flat_map(|byte| [byte, byte ^ flip])).collect()
        };
        [0x10, 0x1b, 0x7d, 0x5c]
            .into_iter()
            .flat_map(|escape| [0x20, 0, 0x80, 0x40].map(|flip| key(escape, flip)))
            .collect()
    }

    fn size(&self, bytes: &[u8]) -> Option<usize> {
        let mut at = bytes.starts_with(&self.open).then_some(self.open.len())?;
        while !bytes.get(at..)?.starts_with(&self.close) {
            at += if bytes.get(at) == self.key.first() { 2 } else { 1 };
        }
        Some(at + self.close.len())
    }

    pub(super) fn unwrap(&self, message: &[u8]) -> Option<Vec<u8>> {
        let coded = message.strip_prefix(&self.open[..])?.strip_suffix(&self.close[..])?;
        transform::decode(self.coding, &self.key, coded, coded.len()).ok().filter(|content| !content.is_empty())
    }

    pub(super) fn wrap(&self, content: &[u8]) -> Vec<u8> {
        [&self.open[..], &transform::encode(self.coding, &self.key, content), &self.close].concat()
    }

    /// The content of each message, if all are written in this way. A first turn may be a greeting that is not.
    fn contents(&self, turns: &[&Turn]) -> Option<Vec<(usize, Vec<u8>)>> {
        let frame = Frame::Envelope(self.clone());
        let turns =
            turns.iter().filter(|turn| !(self.is_binary() && turn.bytes.ends_with(b"\n") && is_text(turn.bytes)));
        let messages = turns.flat_map(|turn| frame.cut(turn.bytes).into_iter().map(|span| &turn.bytes[span]));
        let content = |message: &[u8]| {
            let content = self.unwrap(message).filter(|content| self.wrap(content) == message)?;
            Some((message.len() - self.open.len() - self.close.len(), content))
        };
        messages.map(content).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    }

    fn is_binary(&self) -> bool {
        matches!(self.coding, Coding::Escape | Coding::Cobs)
    }
}

/// The envelope that every message has. With `plain`, also delimiters of which no escape was seen.
pub(super) fn find_envelope(turns: &[&Turn], plain: bool) -> Option<Envelope> {
    let last = turns.last()?.bytes;
    let (first, end) = (*last.first()?, *last.last()?);
    let envelope = |open: &[u8], close: &[u8], coding, key: &[u8]| Envelope {
        open: open.into(),
        close: close.into(),
        coding,
        key: key.into(),
    };
    let fits = |envelope: &Envelope| envelope.contents(turns).is_some();
    let shows = |envelope: &Envelope, sign: &dyn Fn(usize, &[u8]) -> bool| {
        envelope.contents(turns).is_some_and(|all| all.iter().any(|(coded, content)| sign(*coded, content)))
    };
    if let Some(close) = find_terminator(turns).filter(|_| is_text(last)) {
        let open = if first.is_ascii_alphanumeric() { &[] } else { &last[..1] };
        let codings = [Coding::Hex, Coding::UpperHex, Coding::Base64].map(|coding| envelope(open, close, coding, b""));
        let is_coded =
            |coded: usize, content: &[u8]| coded >= 8 && (is_text(content) || content.iter().any(|&byte| byte < 8));
        return codings.into_iter().find(|envelope| shows(envelope, &is_coded));
    }
    let (slip, hdlc) = (b"\xdb\xc0\xdc\xdb\xdd", b"\x7d\x7d\x5d\x7e\x5e");
    let known = [
        envelope(b"\xc0", b"\xc0", Coding::Escape, slip),
        envelope(b"", b"\xc0", Coding::Escape, slip),
        envelope(b"\x7e", b"\x7e", Coding::Escape, hdlc),
        envelope(b"", b"\x7e", Coding::Escape, hdlc),
        envelope(b"\x10\x02", b"\x10\x03", Coding::Escape, b"\x10\x10\x10"),
    ];
    let cobs = [b"\0", &b""[..]].map(|open| envelope(open, b"\0", Coding::Cobs, b""));
    let bare = envelope(&[first], &[end], Coding::Escape, b"");
    let escaped = bare.keys().into_iter().map(|key| Envelope { key, ..bare.clone() });
    let delimits = end != 0 && last.len() > 2 && !is_printable(end) && turns.iter().any(|turn| turn.bytes != last);
    (known.into_iter().find(fits))
        .or_else(|| cobs.into_iter().find(|it| shows(it, &|_, content| content.contains(&0))))
        .or_else(|| escaped.filter(|_| delimits).find(|it| shows(it, &|coded, content| coded > content.len())))
        .or_else(|| Some(bare.clone()).filter(|it| plain && delimits && fits(it)))
}

impl Frame {
    /// The messages of a turn. What does not fit the frame is one message.
    pub(super) fn cut(&self, bytes: &[u8]) -> Vec<Span> {
        let (mut spans, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            let rest = &bytes[at..];
            let size = match self {
                Frame::Turn => None,
                Frame::Length(rule) => return rule.tile(bytes).unwrap_or_else(|| Frame::Turn.cut(bytes)),
                Frame::Terminator(end) => Some(line_size(rest, end)),
                Frame::Envelope(envelope) => envelope.size(rest),
            };
            spans.push(at..at + size.unwrap_or(rest.len()));
            at += size.unwrap_or(rest.len());
        }
        spans
    }

    pub(super) fn envelope(&self) -> Option<&Envelope> {
        if let Frame::Envelope(envelope) = self { Some(envelope) } else { None }
    }
}
