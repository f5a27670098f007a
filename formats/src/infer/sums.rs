//! Finding checksums, and what each covers. A rule is found on one message, and weighed by how many others it fits.

use super::crc::{self, Example, Known};
use super::number::{self, Span, digits, fixed, overlaps, words};
use super::sketch::{Length, Sketch, Sum, Sure, covered};
use crate::codec::checksum::Summer;
use midfuzz_core::format::Wire;
use std::collections::HashSet;
use std::rc::Rc;

/// The evidence, in about bits, at which a checksum is kept with no word from the target.
pub(super) const LIKELY: i32 = 9;
/// With less, the target is not asked.
const POSSIBLE: i32 = -7;
const HEADER: usize = 24;
const MOST_MESSAGES: usize = 48;
const SEEDS: usize = 3;
/// The most bytes that are summed in the search on one message.
const WORK: usize = 6 << 20;
/// Parameters are worked out from messages up to this size.
const SHORT: usize = 200;
/// The work for that on one message. An example costs the square of its size.
const FITTING: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// At this offset, of this size.
    Head(usize, usize),
    /// This far from the end, of this size.
    Tail(usize, usize),
    Word(usize),
    LastWord(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Cover {
    /// From `start`, to `gap` before the field.
    Before {
        start: usize,
        gap: usize,
    },
    FromWord {
        word: usize,
        gap: usize,
    },
    /// From `gap` after the field, to `tail` before the end.
    After {
        gap: usize,
        tail: usize,
    },
    Around {
        start: usize,
        tail: usize,
        zeroed: bool,
    },
}

#[derive(Clone)]
pub(super) struct Rule {
    field: Field,
    cover: Cover,
    wire: Wire,
    summer: Rc<Summer>,
    pub(super) evidence: i32,
}

impl Field {
    fn span(self, bytes: &[u8]) -> Option<Span> {
        match self {
            Field::Head(at, size) => Some(at..at + size).filter(|span| span.end < bytes.len()),
            Field::Tail(tail, size) => bytes.len().checked_sub(tail + size).map(|at| at..at + size),
            Field::Word(nth) => words(&bytes[..bytes.len().min(256)]).into_iter().nth(nth),
            Field::LastWord(nth) => words(bytes).into_iter().nth_back(nth),
        }
    }

    /// The ways in which it may be written, each with the width of the checksum.
    fn spellings(self, own: &[u8]) -> Vec<(Wire, u32)> {
        let size = own.len() as u32;
        let hex = |width| [false, true].map(|upper| digits(16, width, upper));
        let mut all = Vec::new();
        if matches!(self, Field::Head(..) | Field::Tail(..)) {
            all.extend(
                if size > 8 { vec![fixed(1, false)] } else { vec![fixed(own.len(), false), fixed(own.len(), true)] }
                    .into_iter()
                    .map(|wire| (wire, 8 * size)),
            );
            all.dedup();
        } else if own.iter().all(u8::is_ascii_hexdigit) {
            let decimal = [number::spelling(own, 10), number::spelling(own, 10).map(|_| digits(10, Some(size), false))];
            let loose = decimal.into_iter().flatten().chain(hex(None));
            all.extend(loose.flat_map(|wire| [8, 16, 32].map(|bits| (wire, bits))));
        }
        if own.iter().all(u8::is_ascii_hexdigit) && size.is_multiple_of(2) {
            all.splice(..0, hex(Some(size)).map(|wire| (wire, 4 * size)));
        }
        all
    }

    fn covers(self, is_text: bool, trailer: usize) -> Vec<Cover> {
        let gaps = || 0..if is_text { 11 } else { 2 };
        let starts = 0..if is_text { 5 } else { HEADER };
        let before = gaps().flat_map(|gap| starts.clone().map(move |start| Cover::Before { start, gap }));
        if matches!(self, Field::Tail(..) | Field::LastWord(_)) {
            let from_word = gaps().flat_map(|gap| (1..4).map(move |word| Cover::FromWord { word, gap }));
            let zeroed = (0..3).map(|start| Cover::Around { start, tail: trailer, zeroed: true });
            return before.chain(from_word.filter(|_| is_text)).chain(zeroed.filter(|_| !is_text)).collect();
        }
        let mut all: Vec<Cover> = (0..5).map(|start| Cover::Before { start, gap: 0 }).collect();
        for tail in [0].into_iter().chain((trailer > 0).then_some(trailer)) {
            all.extend((0..=16).map(|gap| Cover::After { gap, tail }));
            all.extend((0..9).flat_map(|start| [true, false].map(|zeroed| Cover::Around { start, tail, zeroed })));
        }
        all
    }
}

impl Cover {
    fn spans(self, bytes: &[u8], at: &Span) -> Option<Vec<Span>> {
        let (start, end) = match self {
            Cover::Before { start, gap } => (start, at.start.checked_sub(gap)?),
            Cover::FromWord { word, gap } => (Field::Word(word).span(bytes)?.start, at.start.checked_sub(gap)?),
            Cover::After { gap, tail } => (at.end + gap, bytes.len().checked_sub(tail)?),
            Cover::Around { start, tail, zeroed } => {
                let end = bytes.len().checked_sub(tail).filter(|&end| start <= at.start && at.end <= end)?;
                if !zeroed {
                    return (start < at.start && at.end < end).then(|| vec![start..at.start, at.end..end]);
                }
                (start, end)
            }
        };
        (start < end).then(|| std::iter::once(start..end).collect())
    }

    /// How much less likely it is than the plainest, in about bits.
    fn doubt(self) -> i32 {
        match self {
            Cover::Before { start, gap } => start.min(2) as i32 + gap.min(2) as i32,
            Cover::FromWord { .. } => 3,
            Cover::After { gap, .. } => 1 + gap.min(2) as i32,
            Cover::Around { start, zeroed, .. } => start.min(2) as i32 + 2 - i32::from(zeroed),
        }
    }
}

impl Rule {
    /// The checksum, if the message has it right.
    pub(super) fn apply(&self, bytes: &[u8]) -> Option<Sum> {
        let at = self.field.span(bytes)?;
        let covers = self.cover.spans(bytes, &at)?;
        let sure = if self.evidence >= LIKELY { Sure::Likely } else { Sure::Guessed };
        let sum = Sum { at, wire: self.wire, summer: self.summer.clone(), covers, sure };
        (sum.right(bytes)? == bytes[sum.at.clone()]).then_some(sum)
    }

    /// Each value that it explains counts for it, and the search that found it against.
    fn weigh(mut self, messages: &[&[u8]], doubt: i32) -> Rule {
        let (mut values, mut inputs, mut missed) = (HashSet::new(), Vec::new(), 0);
        for message in messages {
            match self.apply(message) {
                Some(sum) => {
                    values.insert(&message[sum.at.clone()]);
                    let input = covered(message, &sum.covers, &sum.at);
                    if !inputs.contains(&input) {
                        inputs.push(input);
                    }
                }
                None => missed += 1,
            }
        }
        // A field that follows one other byte is a copy of it, or a length.
        let differs = |at: &usize| inputs.iter().any(|input| input.get(*at) != inputs[0].get(*at));
        let longest = inputs.iter().map(Vec::len).max().unwrap_or(0);
        let is_copy = longest < 3 || (inputs.len() > 1 && (0..longest).filter(differs).nth(1).is_none());
        let search = if matches!(self.field, Field::Tail(..) | Field::LastWord(_)) { 10 } else { 14 };
        // Any byte is the xor of the others if one is, so a value that recurs by chance must not decide the place.
        let (bits, hits) = (self.summer.bits.min(64) as i32, inputs.len().min(values.len() * 3 / 2) as i32);
        let lacking = (missed * 3).min(bits * hits / 2);
        self.evidence = if is_copy { i32::MIN } else { bits * hits - lacking - search - doubt - self.cover.doubt() };
        self
    }
}

/// The rules that may hold for `own`, the likeliest first. `others` are messages that may share them.
pub(super) fn find(own: &[(&Sketch, Vec<&[u8]>)], others: &[&[u8]], known: &[Known]) -> Vec<Rule> {
    let mut seen = HashSet::new();
    let by_run = (0..8).flat_map(|run| own.iter().filter_map(move |(_, runs)| runs.get(run).copied()));
    let messages: Vec<&[u8]> = by_run.filter(|it| seen.insert(*it)).take(MOST_MESSAGES).collect();
    let pooled: Vec<&[u8]> = others.iter().copied().filter(|it| seen.insert(*it)).take(MOST_MESSAGES / 2).collect();
    let pooled = [&messages[..], &pooled].concat();
    let mut seeds: Vec<&Sketch> = own.iter().map(|(sketch, _)| *sketch).filter(|it| it.bytes.len() > 3).collect();
    // The shortest cost least, but may be too short to show what is covered.
    seeds.sort_by_key(|seed| (seed.bytes.len() < 12, seed.bytes.len()));
    seeds.dedup_by_key(|seed| seed.bytes.len());
    let (mut rules, mut searched): (Vec<Rule>, _) = (Vec::new(), 0);
    for seed in seeds {
        let is_explained = rules.iter().any(|rule| rule.evidence >= LIKELY && rule.apply(&seed.bytes).is_some());
        if is_explained || searched == SEEDS {
            continue;
        }
        searched += 1;
        let weigh = |(rule, doubt): (Rule, i32)| {
            let (alone, shared) = (rule.clone().weigh(&messages, doubt), rule.weigh(&pooled, doubt));
            Some(if shared.evidence > alone.evidence { shared } else { alone }).filter(|rule| rule.evidence >= POSSIBLE)
        };
        let mut found: Vec<Rule> = search(seed, &messages, known).into_iter().filter_map(weigh).collect();
        if found.iter().all(|rule| rule.evidence < LIKELY) && searched < SEEDS {
            let sets = [&messages, &pooled].into_iter().take(if pooled.len() > messages.len() { 2 } else { 1 });
            found.extend(sets.flat_map(|messages| fit(seed, messages)).filter_map(weigh));
        }
        for rule in found {
            let is_same = |old: &Rule| {
                (old.field, old.cover, old.wire, old.summer.algorithm)
                    == (rule.field, rule.cover, rule.wire, rule.summer.algorithm)
            };
            if !rules.iter().any(is_same) {
                rules.push(rule);
            }
        }
    }
    rules.sort_by_key(|rule| -rule.evidence);
    rules
}

/// The fields that could be a checksum: each differs between messages, and is nothing else that is known.
fn fields(seed: &Sketch, messages: &[&[u8]]) -> Vec<(Field, Span)> {
    let sizes = [1, 2, 4, 3, 8];
    let tails = (0..=4).flat_map(|tail| sizes.into_iter().chain([20, 32]).map(move |size| Field::Tail(tail, size)));
    let heads = (0..HEADER).flat_map(|at| sizes.map(|size| Field::Head(at, size)));
    let worded = (0..2).map(Field::LastWord).chain((0..4).map(Field::Word)).filter(|_| seed.is_text);
    let is_free = |(field, at): &(Field, Span)| {
        let own = &seed.bytes[at.clone()];
        let values: HashSet<_> = messages.iter().filter_map(|it| Some(&it[field.span(it)?])).collect();
        let mut known = seed.taken().chain(seed.lengths.iter().map(|length| &length.at));
        let is_word = own.iter().all(|&byte| number::is_printable(byte)) && !own.iter().all(u8::is_ascii_hexdigit);
        (values.len() > 1 || messages.len() == 1)
            && !known.any(|known| overlaps(known, at))
            && !(matches!(field, Field::Head(..)) && (seed.is_text || (is_word && own.len() > 2)))
    };
    worded
        .chain(tails)
        .chain(heads)
        .filter_map(|field| Some((field, field.span(&seed.bytes)?)))
        .filter(is_free)
        .collect()
}

fn trailer(seed: &Sketch, messages: &[&[u8]]) -> usize {
    let is_shared = |size: &usize| messages.iter().all(|it| it.ends_with(&seed.bytes[seed.bytes.len() - size..]));
    (1..=2).take_while(is_shared).last().unwrap_or(0)
}

/// The known algorithms that give a field of the seed, each with its doubt.
fn search(seed: &Sketch, messages: &[&[u8]], known: &[Known]) -> Vec<(Rule, i32)> {
    let (bytes, trailer, mut work, mut found) = (&seed.bytes, trailer(seed, messages), 0, Vec::new());
    for (field, at) in fields(seed, messages) {
        let (own, spellings) = (&bytes[at.clone()], field.spellings(&bytes[at.clone()]));
        let is_small = at.len() > 1 && own.iter().filter(|&&byte| byte == 0).count() * 2 >= at.len();
        let is_usual = |(summer, doubt): &&Known| {
            let is_crc = matches!(summer.algorithm, midfuzz_core::codec::Checksum::Crc { .. });
            spellings.iter().any(|(_, bits)| *bits == summer.bits)
                && (*doubt == 0 || bytes.len() < 512)
                && !(is_small && is_crc)
        };
        let tried: Vec<&Known> = known.iter().filter(is_usual).collect();
        let value_as = |&(wire, bits): &(Wire, u32)| (wire, bits, number::read(wire, own, 0).map(|(value, _)| value));
        let values: Vec<_> = spellings.iter().map(value_as).collect();
        for cover in field.covers(seed.is_text, trailer).into_iter().filter(|it| bytes.len() < 4096 || it.doubt() < 2) {
            let Some(spans) = cover.spans(bytes, &at).filter(|_| work < WORK + 16 * bytes.len()) else { continue };
            let input = covered(bytes, &spans, &at);
            work += input.len() * tried.len();
            for (summer, doubt) in &tried {
                let sum = crc::value(summer, &input);
                let same =
                    values.iter().filter(|(_, bits, value)| *bits == summer.bits && (sum.is_none() || *value == sum));
                let rules = same.map(|&(wire, ..)| Rule { field, cover, wire, summer: summer.clone(), evidence: 0 });
                found.extend(rules.filter(|rule| rule.apply(bytes).is_some()).map(|rule| (rule, *doubt)));
            }
        }
    }
    found
}

/// Algorithms with parameters of their own, for the fields that look as random as a checksum does.
fn fit(seed: &Sketch, messages: &[&[u8]]) -> Vec<(Rule, i32)> {
    let (trailer, mut work, mut found) = (trailer(seed, messages), 0, Vec::new());
    let is_alike = |it: &&[u8]| {
        it.len() <= SHORT && *it != seed.bytes && super::frame::is_text(it) == super::frame::is_text(&seed.bytes)
    };
    let short: Vec<&[u8]> =
        [&seed.bytes[..]].into_iter().chain(messages.iter().copied().filter(is_alike)).take(16).collect();
    for (field, at) in fields(seed, messages).into_iter().filter(|_| seed.bytes.len() <= SHORT) {
        let values: Vec<&[u8]> = short.iter().filter_map(|it| Some(&it[field.span(it)?])).collect();
        let distinct = |part: Span| values.iter().map(|it| it.get(part.clone())).collect::<HashSet<_>>().len();
        let is_scattered =
            |byte: usize| 3 * distinct(byte..byte + 1) >= 2 * values.len().min(if seed.is_text { 4 } else { 16 });
        let is_high = values.iter().any(|it| it.iter().any(|&byte| byte >= 0x80));
        let is_spelled = seed.is_text && values.iter().all(|it| it.iter().all(u8::is_ascii_hexdigit));
        if values.len() < 3 || !(is_high || is_spelled) || !(0..at.len()).any(is_scattered) {
            continue;
        }
        let spellings =
            field.spellings(&seed.bytes[at.clone()]).into_iter().filter(|(_, bits)| [8, 16, 24, 32].contains(bits));
        let mut covers = field.covers(seed.is_text, trailer);
        covers.sort_by_key(|cover| cover.doubt());
        let spellings: Vec<_> = spellings.filter(|(wire, _)| is_high == matches!(wire, Wire::Fixed { .. })).collect();
        for cover in covers {
            for &(wire, bits) in &spellings {
                let example = |message: &&[u8]| {
                    let at = field.span(message)?;
                    let (value, _) = number::read(wire, message, at.start).filter(|(value, _)| value >> bits == 0)?;
                    Some((covered(message, &cover.spans(message, &at)?, &at), value))
                };
                let examples: Vec<Example> = short.iter().filter_map(example).collect();
                // An id or a nonce differs where all that it would cover is the same.
                let clashes = |(bytes, sum): &Example| examples.iter().any(|it| it.1 != *sum && it.0 == *bytes);
                if examples.iter().any(clashes) {
                    continue;
                }
                let is_crc = examples.len() > 2 && work < FITTING && (seed.is_text || (0..at.len()).all(is_scattered));
                work += if is_crc { 2 * (examples[0].0.len() + 32).pow(2) } else { 0 };
                let crcs = if is_crc { crc::fitted(&examples, bits) } else { Vec::new() };
                let all = crc::seeded(&examples, bits).into_iter().chain(crcs);
                found.extend(all.map(|(summer, doubt)| (Rule { field, cover, wire, summer, evidence: 0 }, doubt)));
            }
        }
    }
    found
}

/// Checksums of a part of the message: of what a length covers, in a field next to it. They are only guessed, unless
/// they are wide or several parts have the same.
pub(super) fn find_in_parts(sketch: &Sketch, parts: &[Length], known: &[Known]) -> Vec<Sum> {
    let mut found: Vec<Sum> = Vec::new();
    for part in parts.iter().filter(|part| !sketch.is_text && part.covers.len() > 1).take(64) {
        let (length, covers) = (&part.at, part.covers.start..part.end());
        let leads = [0, 1, 2, 4].into_iter().filter_map(|lead| length.start.checked_sub(lead));
        let mut starts: Vec<usize> = [covers.start, length.end].into_iter().chain(leads).collect();
        starts.dedup();
        for (summer, _) in
            known.iter().filter(|(it, doubt)| it.bits <= 32 && (*doubt == 0 || (it.bits > 8 && covers.len() < 64)))
        {
            let size = summer.bits as usize / 8;
            let places = [Some(covers.end), covers.start.checked_sub(size), length.start.checked_sub(size)];
            let is_free = |at: &Span| {
                at.end <= sketch.bytes.len() && !overlaps(at, length) && !sketch.taken().any(|it| overlaps(it, at))
            };
            let places: Vec<Span> = places.into_iter().flatten().map(|at| at..at + size).filter(is_free).collect();
            for &start in starts.iter().filter(|_| !places.is_empty() && (size == 4 || covers.len() < 4096)) {
                let (span, wires) = (start..covers.end, [fixed(size, false), fixed(size, true)]);
                let right = crc::value(summer, &sketch.bytes[span.clone()]).filter(|sum| *sum > 0);
                for at in places.iter().filter(|at| !overlaps(at, &span)) {
                    let gives = |wire: &Wire| number::read(*wire, &sketch.bytes, at.start).map(|(sum, _)| sum) == right;
                    let covers = std::iter::once(span.clone()).collect();
                    let sum = |wire| Sum { at: at.clone(), wire, summer: summer.clone(), covers, sure: Sure::Guessed };
                    found.extend(wires.into_iter().find(gives).map(sum));
                }
            }
        }
    }
    let alike = |sum: &Sum| {
        found
            .iter()
            .filter(|it| Rc::ptr_eq(&it.summer, &sum.summer))
            .map(|it| it.at.start)
            .collect::<HashSet<_>>()
            .len()
    };
    let sure = |sum: &Sum| if sum.summer.bits as usize * alike(sum) >= 24 { Sure::Likely } else { Sure::Guessed };
    found.iter().map(|sum| Sum { sure: sure(sum), ..sum.clone() }).collect()
}
