//! Fields for the bytes that no length, checksum or token explains: words and separators, strings, and integers.

use super::fields::{Builder, Part, Size};
use super::number::{self, DECIMAL, Span, fixed, is_printable, runs};
use super::tokens;
use crate::draft::Draft;
use midfuzz_core::text::escape;

/// A longer stretch of binary is left as bytes.
const MOST_INTEGERS: usize = 32;
/// The rest of a longer text is one string.
const MOST_WORDS: usize = 200;
const SEPARATORS: &[u8] = b" \t\r\n,;:=|&*#$@^~!?\"'()[]{}<>";

pub(super) fn fields(builder: &mut Builder, span: Span) -> Vec<Part> {
    // A checksum's range starts and ends at a field.
    let covers = builder.sketch.sums.iter().flat_map(|sum| &sum.covers);
    let mut cuts: Vec<usize> =
        covers.flat_map(|it| [it.start, it.end]).filter(|at| span.contains(at)).chain([span.start, span.end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let pieces = cuts.windows(2).map(|pair| pair[0]..pair[1]);
    pieces
        .flat_map(|piece| if is_line(builder, &piece) { text(builder, piece) } else { binary(builder, piece) })
        .collect()
}

fn is_line(builder: &Builder, span: &Span) -> bool {
    builder.sketch.is_text
        && (span.len() < 3
            || super::frame::is_text(&builder.sketch.bytes[span.clone()])
            || builder.sketch.bytes[span.clone()].iter().all(|&it| it < 0x80 && it != 0))
}

/// Whether a byte parts words: it is punctuation of which each run of the message has as many.
fn separates(builder: &Builder, byte: u8) -> bool {
    let count = |bytes: &[u8]| memchr::memchr_iter(byte, bytes).count();
    (SEPARATORS.contains(&byte) || byte < b' ')
        && builder.others.iter().all(|other| count(other) == count(&builder.sketch.bytes))
}

/// A word that ends at the separator after it. With none there, it keeps its size.
fn word(builder: &mut Builder, span: Span, stem: &'static str) -> Part {
    let next = builder
        .sketch
        .bytes
        .get(span.end)
        .copied()
        .filter(|&next| builder.sketch.is_text && !next.is_ascii_alphanumeric());
    match next.filter(|next| !builder.sketch.bytes[span.clone()].contains(next)) {
        Some(next) => {
            let ends = if b"\r\n".contains(&next) { String::new() } else { tokens::escape(&[next]) };
            let draft = Draft::new("string").with("pattern", format!(r"[^{ends}\r\n]*"));
            Part::new(span, builder.name(stem), draft, Size::Own)
        }
        None => {
            Part::new(span.clone(), builder.name(stem), Draft::new("string").with("size", span.len()), Size::Elastic)
        }
    }
}

fn text(builder: &mut Builder, span: Span) -> Vec<Part> {
    let (sketch, mut parts, mut at) = (builder.sketch, Vec::new(), span.start);
    let is_separator: Vec<bool> = (0..=255).map(|byte| separates(builder, byte)).collect();
    let class = |byte: &u8| is_separator[usize::from(*byte)];
    for run in sketch.bytes[span.clone()].chunk_by(|one, other| class(one) == class(other)) {
        let own = at..at + run.len();
        let is_number = number::spelling(run.strip_prefix(b"-").unwrap_or(run), 10) == Some(DECIMAL) && run.len() < 20;
        let is_followed = sketch.bytes.get(own.end).is_some_and(u8::is_ascii_digit);
        parts.push(if parts.len() == MOST_WORDS {
            parts.push(Part::new(
                at..span.end,
                builder.name("text"),
                Draft::new("string").with("size", span.end - at),
                Size::Elastic,
            ));
            break;
        } else if class(&run[0]) {
            Part::new(own, builder.name("separator"), Draft::new("string").with("const", escape(run)), Size::Fixed)
        } else if is_number && !is_followed && !sketch.varies(&own) {
            Part::new(own, builder.name("number"), Draft::new("number").with("signed", true), Size::Own)
        } else {
            word(builder, own, "word")
        });
        at += run.len();
    }
    parts
}

fn binary(builder: &mut Builder, span: Span) -> Vec<Part> {
    let (sketch, mut parts, mut at) = (builder.sketch, Vec::new(), span.start);
    let same_size: Vec<&[u8]> = builder.others.iter().copied().filter(|it| it.len() == sketch.bytes.len()).collect();
    let is_text = |at: usize| is_printable(sketch.bytes[at]) && same_size.iter().all(|it| is_printable(it[at]));
    for run in runs(span.clone(), is_text) {
        let letters = sketch.bytes[run.clone()].iter().filter(|byte| byte.is_ascii_alphanumeric()).count();
        let zeros = sketch.bytes[run.end..span.end].iter().take_while(|&&byte| byte == 0).count();
        if run.start < at
            || letters < if zeros > 0 || run == span { 2 } else { 3 }
            || (run.len() < 4 && sketch.varies(&run))
        {
            continue;
        }
        parts.extend(numbers(builder, at..run.start));
        let room =
            [64, 32, 24, 20, 16, 12, 8].into_iter().find(|room| (run.len() + 2..=run.len() + zeros).contains(room));
        let (string, name) = (Draft::new("string"), builder.name("text"));
        parts.push(match room.filter(|room| run.len() + zeros - room < 4 && zeros > 3) {
            Some(room) => Part::new(run.start..run.start + room, name, string.with("size", room), Size::Fixed),
            None if zeros > 0 => Part::new(run.start..run.end + 1, name, string.with("until", r"\0"), Size::Own),
            None => Part::new(run.clone(), name, string.with("size", run.len()), Size::Elastic),
        });
        at = parts[parts.len() - 1].span.end;
    }
    parts.extend(numbers(builder, at..span.end));
    parts
}

/// Binary with no text in it.
fn numbers(builder: &mut Builder, span: Span) -> Vec<Part> {
    let (sketch, mut parts, mut at) = (builder.sketch, Vec::new(), span.start);
    while at < span.end {
        let varies = sketch.varies(&(at..at + 1));
        let own = at..(at..span.end).find(|&at| sketch.varies(&(at..at + 1)) != varies).unwrap_or(span.end);
        at = own.end;
        let mut part = if varies && [1, 2, 4, 8].contains(&own.len()) {
            let draft = number::element(fixed(own.len(), sketch.little == Some(true)), "");
            Part::new(own, builder.name("number"), draft, Size::Fixed)
        } else if varies || own.len() > MOST_INTEGERS {
            Part::new(own.clone(), builder.name("data"), Draft::new("bytes").with("size", own.len()), Size::Elastic)
        } else {
            let (mut integers, mut start) = (Vec::new(), own.start);
            while start < own.end {
                let (size, little) = width(&sketch.bytes[start..own.end], sketch.little);
                integers.push(Part::new(
                    start..start + size,
                    builder.name("number"),
                    number::element(fixed(size, little), ""),
                    Size::Fixed,
                ));
                start += size;
            }
            if integers.len() == 1 {
                parts.extend(integers);
                continue;
            }
            let draft = Draft::new("struct")
                .with("edit", "bytes")
                .noting("guessed: so these are also tried at other offsets and widths");
            let mut part = Part::new(own, builder.name("numbers"), draft, Size::Fixed);
            part.parts = integers;
            part
        };
        part.draft.comment = part.draft.comment.or(varies.then(|| "it differs from run to run".into()));
        parts.push(part);
    }
    parts
}

/// The size and byte order of the integer that these bytes seem to start with. High bytes tend to be zero.
fn width(bytes: &[u8], little: Option<bool>) -> (usize, bool) {
    match (bytes, little) {
        ([_, _, 0, 0, ..], Some(true)) | ([1..=255, _, 0, 0], None) => (4, true),
        ([_, 0, ..] | [16..=255, 1..16, ..], Some(true)) | ([1..=255, 0], None) => (2, true),
        (_, Some(true)) => (1, true),
        ([0, 0, _, 1..=255, ..] | [0, 0, 1..=255, _, ..] | [0, 0, 0, 0, ..] | [0x40 | 0x80, 0, 0, _, ..], _) => {
            (4, false)
        }
        ([0, _, ..] | [1..16, 16..=255, ..], _) => (2, false),
        ([_, _] | [16..=255, 16..=255, ..], Some(false)) => (2, false),
        _ => (1, false),
    }
}

/// All that a length covers, as one value.
pub(super) fn value(builder: &mut Builder, span: Span) -> Part {
    let bytes = &builder.sketch.bytes[span.clone()];
    let is_text = bytes.iter().all(|&byte| is_printable(byte) || byte.is_ascii_whitespace())
        && (bytes.len() > 3 || !builder.sketch.varies(&span));
    if let [text @ .., 0] = bytes
        && text.len() > 1
        && text.iter().all(|&byte| is_printable(byte))
    {
        let draft = Draft::new("struct").holding([Draft::new("string").with("name", "value").with("until", r"\0")]);
        return Part::new(span, builder.name("text"), draft, Size::Own);
    }
    let (tag, stem) = if is_text { ("string", "text") } else { ("bytes", "data") };
    Part::new(span, builder.name(stem), Draft::new(tag), Size::Own)
}

/// One of several items of this size.
pub(super) fn item(builder: &Builder, size: usize) -> Draft {
    match size {
        2 | 4 | 8 => number::element(fixed(size, builder.sketch.little == Some(true)), "item"),
        _ => Draft::new("bytes").with("name", "item").with("size", size),
    }
}

pub(super) fn token(builder: &mut Builder, span: Span) -> Part {
    let sketch = builder.sketch;
    let is_text =
        sketch.bytes[span.clone()].iter().all(|&byte| is_printable(byte)) && (span.len() > 5 || sketch.is_text);
    let is_steady = builder.others.iter().all(|other| other.len() == sketch.bytes.len());
    let is_digits = sketch.bytes[span.clone()].iter().all(u8::is_ascii_digit);
    match sketch.bytes.get(span.end) {
        _ if sketch.is_text => word(builder, span, "token"),
        Some(0) if is_text && (is_digits || !is_steady) => {
            Part::new(span, builder.name("token"), Draft::new("string").with("pattern", r"[^\x00]*"), Size::Own)
        }
        _ => {
            let draft = Draft::new(if is_text { "string" } else { "bytes" }).with("size", span.len());
            Part::new(
                span,
                builder.name("token"),
                draft,
                if is_text && (is_digits || !is_steady) { Size::Elastic } else { Size::Fixed },
            )
        }
    }
}

pub(super) fn kind(builder: &mut Builder, span: Span) -> Part {
    let bytes = &builder.sketch.bytes[span.clone()];
    if !builder.sketch.is_text {
        let mut part = Part::new(span, builder.name("type"), number::element(number::BYTE, ""), Size::Fixed);
        part.check = Some(format!("type == {:#04x}", bytes[0]));
        return part;
    }
    let mut part = word(builder, span, "keyword");
    let value = Draft::new("value").with("is", escape(bytes));
    part.draft = part.draft.with("names-message", true).with("strict", true).holding([value]);
    part
}

pub(super) fn counter(builder: &mut Builder, span: Span) -> Part {
    match builder.sketch.is_text {
        true => word(builder, span, "counter"),
        false => Part::new(span, builder.name("counter"), number::element(number::BYTE, ""), Size::Fixed),
    }
}
