//! Content in a format or coding of its own: JSON, XML, BER, protobuf, base64, hex, zlib and gzip.

use super::number::{Span, holds, is_printable, overlaps, runs};
use super::sketch::{Inner, Sketch};
use crate::Format;
use crate::codec::transform;
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::format::Coding;
use midfuzz_core::{Bytes, Side};
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;

const MOST_DECODED: usize = 1 << 20;
/// How many places of one message are tried for each format.
const TRIES: usize = 16;

/// The types that were needed so far, each as a format of its own.
#[derive(Default)]
pub(super) struct Types(RefCell<HashMap<&'static str, Option<Format>>>);

impl Types {
    /// How many bytes the type takes from the front, and how many fields it finds there.
    fn parse(&self, spec: &'static str, bytes: &[u8]) -> Option<(usize, usize)> {
        let format = self.0.borrow_mut().entry(spec).or_insert_with(|| Format::load(spec, "".as_ref()).ok()).clone()?;
        let input = Bytes::copy_from_slice(&bytes[..bytes.len().min(MOST_DECODED)]);
        let Parsed::Message { message, used } =
            format.parse(&mut format.start(Framing::Datagram), Side::Client, &input, true)
        else {
            return None;
        };
        Some((used, message.tree.children().len()))
    }
}

/// Compressed data, and words in base64 or hex, each with what it decodes to.
pub(super) fn coded(sketch: &Sketch) -> Vec<(Span, Coding, Vec<u8>)> {
    let (bytes, mut found) = (&sketch.bytes[..sketch.body_end()], Vec::<(Span, Coding, Vec<u8>)>::new());
    let packed = (0..bytes.len()).filter_map(|at| match bytes[at..] {
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Some((at, Coding::Zlib)),
        [0x1f, 0x8b, 8, ..] => Some((at, Coding::Gzip)),
        _ => None,
    });
    for (start, coding) in packed.take(TRIES) {
        let (mut rest, mut content) = (&bytes[start..], Vec::new());
        let read = match coding {
            Coding::Zlib => {
                flate2::bufread::ZlibDecoder::new(&mut rest).take(MOST_DECODED as u64).read_to_end(&mut content)
            }
            _ => flate2::bufread::GzDecoder::new(&mut rest).take(MOST_DECODED as u64).read_to_end(&mut content),
        };
        if read.is_ok_and(|size| (1..MOST_DECODED).contains(&size)) {
            found.push((start..bytes.len() - rest.len(), coding, content));
        }
    }
    let in_word = |at: usize| bytes[at].is_ascii_alphanumeric() || b"+/".contains(&bytes[at]);
    for mut word in runs(0..bytes.len(), in_word).into_iter().filter(|word| word.len() >= 6).take(4 * TRIES) {
        word.end += bytes[word.end..].iter().take(2).take_while(|&&byte| byte == b'=').count();
        // In binary, a length before the word may be a letter, as may the byte after it.
        let trims = [(0, 0), (1, 0), (0, 1)].into_iter().take(if sketch.is_text { 1 } else { 3 });
        let decoded = trims.map(|(start, end)| word.start + start..word.end - end).find_map(|span| {
            [Coding::Hex, Coding::UpperHex, Coding::Base64].into_iter().find_map(|coding| {
                let text = &bytes[span.clone()];
                let content = transform::decode(coding, b"", text, MOST_DECODED).ok()?;
                let has = |test: fn(&u8) -> bool| text.iter().any(test);
                let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && text.len() >= 12;
                let is_mixed = is_mixed
                    && (coding != Coding::Base64 || (has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase)));
                let is_plain = content.iter().filter(|&&byte| is_printable(byte) || byte < 8).count() == content.len();
                let is_telling = text.ends_with(b"=")
                    || is_mixed
                    || (is_plain && text.len() >= 8 && !text.iter().all(u8::is_ascii_digit))
                    || (content.len() >= 4 && content.iter().all(u8::is_ascii_alphanumeric));
                (is_telling && transform::encode(coding, b"", &content) == text)
                    .then(|| (span.clone(), coding, content))
            })
        });
        found.extend(decoded);
    }
    let mut kept: Vec<(Span, Coding, Vec<u8>)> = Vec::new();
    for (span, coding, content) in found {
        if !sketch.taken().chain(kept.iter().map(|(span, ..)| span)).any(|taken| overlaps(taken, &span)) {
            kept.push((span, coding, content));
        }
    }
    kept
}

/// JSON and XML, which show where they end.
pub(super) fn documents(sketch: &Sketch, types: &Types) -> Vec<(Span, Inner)> {
    let (bytes, mut found) = (&sketch.bytes[..sketch.body_end()], Vec::<(Span, Inner)>::new());
    let starts = (0..bytes.len()).filter_map(|at| match bytes[at..] {
        [b'{', b'"' | b' ' | b'\n', ..] | [b'[', b'"' | b'{' | b'0'..=b'9', ..] => {
            Some((at, "json#json_value", "json", "json_value"))
        }
        [b'<', next, ..] if next.is_ascii_alphabetic() => Some((at, "xml#xml_element", "xml", "xml_element")),
        _ => None,
    });
    for (start, spec, format, name) in starts.take(4 * TRIES) {
        let is_new = found.last().is_none_or(|(span, _)| span.end <= start);
        if let Some((size @ 5.., _)) = is_new.then(|| types.parse(spec, &bytes[start..])).flatten() {
            found.push((start..start + size, Inner::Type { format, name, ends_itself: true }));
        }
    }
    found
}

/// BER and protobuf, which much else resembles, so each must fill one of the `parts` and have some depth.
pub(super) fn encodings(sketch: &Sketch, parts: &[Span], types: &Types) -> Vec<(Span, Inner)> {
    let mut found: Vec<(Span, Inner)> = Vec::new();
    for part in parts.iter().filter(|part| part.len() >= 6).take(TRIES) {
        let bytes = &sketch.bytes[part.clone()];
        let fills =
            |spec, least| types.parse(spec, bytes).is_some_and(|(size, fields)| size == bytes.len() && fields >= least);
        let inner = match bytes {
            _ if found.iter().any(|(span, _)| holds(span, part))
                || super::frame::is_text(bytes) && bytes[0] > b'\n' =>
            {
                continue;
            }
            [0x30 | 0x31 | 0x60..=0x7e | 0xa0..=0xbe, ..] if fills("ber#ANY", 1) => ("ber", "ANY"),
            [0x08 | 0x09 | 0x0a | 0x0d | 0x10 | 0x12, ..] if fills("protobuf#message", 2) => ("protobuf", "message"),
            _ => continue,
        };
        found.push((part.clone(), Inner::Type { format: inner.0, name: inner.1, ends_itself: false }));
    }
    found
}
