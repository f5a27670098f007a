//! The MFDL of the types that have no components: numbers, strings, bits and identifiers.

use super::constraints::{Allowed, Spans, both};
use super::fields::{Writer, word};
use super::scope::{Context, Scope, Text};
use super::tokens::{Read, Tokens, is_name};
use crate::draft::Draft;
use crate::tag::Identifier;
use midfuzz_core::text::escape;
use std::collections::HashSet;

/// The enum of all the object identifiers that the modules define.
pub(super) const IDENTIFIERS: &str = "object_identifiers";
/// What a signed varint holds.
const INTEGERS: (i128, i128) = (-1 << 119, (1 << 119) - 1);
/// Sizes above this are no limit that a message could reach.
const LARGEST: i128 = 1 << 24;
const MOST_LETTERS: usize = 256;
const MOST_NAMED_BITS: i128 = 128;

/// A valid value for each type whose text has a form of its own.
#[rustfmt::skip]
const EXAMPLES: [(u32, &str); 10] = [
    (9, r"\x80\0\x01"), (13, r"\x01"), (14, "2025-01-01T00:00:00"), (23, "250101000000Z"), (24, "20250101000000Z"),
    (31, "20250101"), (32, "000000"), (33, "20250101000000"), (34, "1D"), (35, "/ISO/A"),
];

pub(super) fn value(name: &str, is: impl std::fmt::Display) -> Draft {
    Draft::new("value").with("name", word(name)).with("is", is)
}

/// Gives a string or a repeat the sizes that are allowed.
pub(super) fn sized(draft: Draft, sizes: Option<Spans>) -> Draft {
    let spell = |&(low, high): &(i128, i128)| match high {
        _ if low == high => low.to_string(),
        LARGEST.. => format!("{low}.."),
        _ => format!("{low}..{high}"),
    };
    match both(sizes, Some(vec![(0, LARGEST)])).unwrap_or_default()[..] {
        [] | [(0, LARGEST)] => draft,
        [(0, _), .., (_, LARGEST)] if draft.tag == "repeat" => draft,
        [first, .., last] | [first @ last] if draft.tag == "repeat" => draft.with("occurs", spell(&(first.0, last.1))),
        ref spans => draft.with("sizes", spans.iter().map(spell).collect::<Vec<_>>().join(", ")),
    }
}

fn integer(draft: Draft, mut named: Vec<(&str, i128)>, numbers: Option<Spans>) -> Draft {
    let spans = both(numbers, Some(vec![INTEGERS])).filter(|spans| !spans.is_empty()).unwrap_or(vec![INTEGERS]);
    named.retain(|(_, number)| spans.iter().any(|(low, high)| (low..=high).contains(&number)));
    let mut draft = draft.with("scheme", "signed").holding(named.iter().map(|(name, number)| value(name, number)));
    if spans.len() > 1 && named.is_empty() {
        // A range has no gaps, so their edges are given as values.
        let mut edges: Vec<i128> = spans.iter().flat_map(|&(low, high)| [low, high]).collect();
        edges.dedup();
        draft = draft.holding(edges.iter().map(|edge| value(&format!("is_{edge}").replace('-', "minus_"), edge)));
    }
    match (spans[0].0, spans[spans.len() - 1].1) {
        INTEGERS => draft,
        // With one end open, the range stops where 64 bits do.
        (low, high) if high == INTEGERS.1 => draft.with("range", format!("{low}..{}", low.max(i64::MAX.into()))),
        (low, high) if low == INTEGERS.0 => draft.with("range", format!("{}..{high}", high.min(i64::MIN.into()))),
        (low, high) => draft.with("range", format!("{low}..{high}")),
    }
}

fn string(draft: Draft, allowed: Allowed) -> Draft {
    let texts = allowed.texts.iter().flatten().filter(|text| !text.is_empty());
    let values = texts.map(|text| Draft::new("value").with("is", escape(text.as_bytes())));
    let codes = both(allowed.letters.clone(), allowed.letters.map(|_| vec![(1, 0x7e)])).unwrap_or_default();
    let letters: Vec<u8> = codes.iter().flat_map(|&(low, high)| low as u8..=high as u8).take(MOST_LETTERS).collect();
    let draft = sized(draft, allowed.sizes).holding(values);
    if letters.is_empty() { draft } else { draft.with("alphabet", escape(&letters)) }
}

/// A field for each bit. Trailing bytes with no bit set may be left off, so each byte is optional.
fn named_bits(named: &[(&str, i128)], last: i128) -> Draft {
    let bit = |number: i128| {
        let name = named.iter().find(|(_, known)| *known == number).map(|(name, _)| word(name));
        Draft::new("int").with("name", name.unwrap_or(format!("bit_{number}"))).with("bits", 1)
    };
    (0..=last / 8).rev().fold(Draft::new("bytes").with("name", "more"), |later, byte| {
        let name = if byte == 0 { "value".into() } else { format!("from_bit_{}", 8 * byte) };
        Draft::new("optional").with("name", name).holding((8 * byte..8 * byte + 8).map(bit).chain([later]))
    })
}

/// The count of unused bits, and the bits.
fn bits(named: &[(&str, i128)], sizes: Option<Spans>) -> [Draft; 2] {
    let sizes = both(sizes, Some(vec![(0, 8 * LARGEST)])).unwrap_or_default();
    let mut whole: Spans =
        sizes.iter().map(|(low, high)| ((low + 7) / 8, high / 8)).filter(|(low, high)| low <= high).collect();
    let mut unused = 0;
    if let (true, Some(&(least, _))) = (whole.is_empty(), sizes.first()) {
        (whole, unused) = (vec![(least / 8 + 1, least / 8 + 1)], 8 - least % 8);
    }
    let mut content = sized(Draft::new("bytes").with("name", "value"), Some(whole));
    match named.iter().map(|(_, number)| *number).max() {
        Some(last @ 0..MOST_NAMED_BITS) if content.attributes.len() == 1 => content = named_bits(named, last),
        Some(_) => {
            content = content.noting(named.iter().map(|(name, bit)| format!("{name}({bit}) ")).collect::<String>())
        }
        None => {}
    }
    [Draft::new("int").with("name", "unused_bits").with("bits", 8).with("default", unused), content]
}

impl<'m> Scope<'m> {
    /// An item of an enumeration with no number takes the least that is free; after `...`, one above all before it.
    fn named_numbers(&self, items: &[Tokens], context: Context) -> Read<Vec<(&'m str, i128)>> {
        let mut stated = Vec::new();
        for item in items {
            self.enter(item, 0)?;
            let mut cursor = self.source.cursor(item.clone());
            if !is_name(cursor.peek()) && cursor.peek() != "..." {
                return Err(cursor.expected("a name"));
            }
            let name = self.source.text(cursor.take());
            stated.push((name, cursor.brackets("(")?.map(|number| self.integer((number, context))).transpose()?));
            if !cursor.is_done() && name != "..." {
                return Err(cursor.expected("`,` or `}`"));
            }
        }
        let root = stated.iter().position(|(name, _)| *name == "...").unwrap_or(stated.len());
        let (mut taken, mut next) = (stated[..root].iter().filter_map(|it| it.1).collect::<HashSet<i128>>(), 0);
        let mut numbered = Vec::new();
        for (nth, (name, number)) in stated.into_iter().enumerate().filter(|(_, (name, _))| *name != "...") {
            while taken.contains(&next) && next < i128::MAX {
                next += 1;
            }
            let number = number.unwrap_or(next);
            next = if nth > root { next.max(number) } else { next };
            taken.insert(number);
            numbered.push((name, number));
        }
        Ok(numbered)
    }
}

impl Writer<'_, '_> {
    pub(super) fn simple(
        &mut self,
        tag: Identifier,
        items: &[Tokens],
        context: Context,
        constraints: &[Text],
        depth: usize,
    ) -> Read<Draft> {
        let named = self.scope.named_numbers(items, context)?;
        let mut allowed = self.scope.allowed(constraints, &named);
        let new = |element| Draft::new(element).with("name", tag.word()).with("tag", tag);
        if let (3 | 4, Some(inner)) = (tag.number, allowed.containing.take()) {
            let [unused, _] = bits(&[], None);
            let content = self.content(&inner, depth)?;
            return Ok(new("struct").holding((tag.number == 3).then_some(unused).into_iter().chain([content])));
        }
        Ok(match tag.number {
            1 => new("int").with("bits", 8).holding([value("FALSE", 0), value("TRUE", 255)]),
            2 | 10 => integer(new("varint"), named, allowed.numbers),
            3 => new("struct").holding(bits(&named, allowed.sizes)),
            4 => sized(new("bytes"), allowed.sizes),
            5 => new("struct"),
            6 if allowed.texts.is_none() && self.has_identifiers => new("string").with("enum", IDENTIFIERS),
            6 => string(new("string"), allowed),
            _ if tag.is_constructed() => {
                new("repeat").holding([Draft::new("use").with("name", "item").with("type", "ANY")])
            }
            number if let Some((_, example)) = EXAMPLES.iter().find(|(known, _)| *known == number) => {
                new(if matches!(number, 9 | 13) { "bytes" } else { "string" }).with("default", format!("'{example}'"))
            }
            28 | 30 => string(new("bytes"), Allowed { texts: None, ..allowed }),
            _ => string(new("string"), allowed),
        })
    }
}
