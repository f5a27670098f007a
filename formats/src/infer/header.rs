//! What all the messages of a voice share: constants at either end, a counter, and the field that tells their type.

use super::frame::Frame;
use super::number::{Span, is_little, is_printable, overlaps, words};
use super::traffic::{Sample, Traffic};
use std::collections::{HashMap, HashSet};

/// The type is looked for in so many bytes, or words of text.
const BYTES: usize = 16;
const WORDS: usize = 4;

/// A byte, or a word, of each message.
struct Column<'a> {
    spans: Vec<Option<Span>>,
    values: Vec<Option<&'a [u8]>>,
}

/// The samples of a voice that are laid out alike: in text, or not, as most of them are.
fn members(traffic: &Traffic, voice: usize) -> Vec<usize> {
    let is_alike = |at: &usize| traffic.samples[*at].sketch.is_text == traffic.voices[voice].is_text;
    traffic.of(voice).into_iter().filter(is_alike).filter(|at| !traffic.samples[*at].sketch.bytes.is_empty()).collect()
}

/// Marks the constant that closes each message.
pub(super) fn mark_trailer(traffic: &mut Traffic, voice: usize) {
    let members = members(traffic, voice);
    let all: HashSet<&[u8]> = members.iter().flat_map(|&at| traffic.samples[at].runs()).collect();
    let sizes: HashSet<usize> = all.iter().map(|it| it.len()).collect();
    let ending = |size: usize| {
        let ends: HashSet<_> =
            all.iter().map(|it| it.get(it.len().checked_sub(size).filter(|at| *at > 1)?..)).collect();
        ends.iter().next().copied().flatten().filter(|_| ends.len() == 1 && sizes.len() > 1)
    };
    let is_mark = |end: &[u8]| !end.contains(&0) && !end[0].is_ascii_alphanumeric() && !b"}]>\")".contains(&end[0]);
    let shared = [2, 1].into_iter().find(|&size| ending(size).is_some_and(is_mark)).unwrap_or(0);
    let terminator = if let Frame::Terminator(end) = traffic.voices[voice].frame { end } else { b"" };
    for at in traffic.of(voice) {
        let sketch = &mut traffic.samples[at].sketch;
        let line_end =
            [terminator, b"\r\n", b"\n"].into_iter().find(|end| !end.is_empty() && sketch.bytes.ends_with(end));
        let line_end = line_end.filter(|_| sketch.is_text).map(<[u8]>::len);
        let own = line_end.unwrap_or(if members.contains(&at) && !sketch.is_text { shared } else { 0 });
        let closes = |sum: &super::sketch::Sum| sum.at.end > sketch.bytes.len() - own;
        let is_framed_out = sketch.lengths.iter().any(|length| length.at.end > sketch.bytes.len() - own);
        sketch.trailer = if sketch.sums.iter().any(closes) || is_framed_out { 0 } else { own };
    }
}

/// Marks the magic, the type, the counter and the byte order.
pub(super) fn mark(traffic: &mut Traffic, voice: usize) {
    let (members, is_text) = (members(traffic, voice), traffic.voices[voice].is_text);
    let samples: Vec<&Sample> = members.iter().map(|&at| &traffic.samples[at]).collect();
    let column = |nth: usize| {
        let span = |sample: &&Sample| {
            let sketch = &sample.sketch;
            let end = sketch.body_end();
            let span =
                if is_text { words(&sketch.bytes[..end.min(256)]).into_iter().nth(nth) } else { Some(nth..nth + 1) };
            let after = |span: Span| {
                sketch.lengths.iter().find(|it| it.at.start == span.start && is_text).map_or(span.start, |it| it.at.end)
                    ..span.end
            };
            let is_letters =
                |from: usize| sketch.bytes.get(from..from + 4).is_some_and(|it| it.iter().all(|&it| is_printable(it)));
            // In binary, a type may be a letter, but not one of a string that starts after the magic.
            let is_worded = !is_text
                && (nth.saturating_sub(3)..=nth).any(|from| {
                    from > 0 && is_letters(from) && !sketch.bytes[..from].iter().all(|&it| is_printable(it))
                });
            span.map(after).filter(|span| !span.is_empty() && span.end <= end && sketch.is_plain(span) && !is_worded)
        };
        let spans: Vec<_> = samples.iter().map(span).collect();
        let values = spans.iter().zip(&samples).map(|(span, it)| Some(&it.sketch.bytes[span.clone()?])).collect();
        Column { spans, values }
    };
    let columns: Vec<Column> = (0..if is_text { WORDS } else { BYTES }).map(column).collect();
    let is_varied = samples.iter().any(|it| it.sketch.bytes != samples[0].sketch.bytes);
    let usable = || columns.iter().filter(|it| 4 * it.values.iter().flatten().count() >= 3 * samples.len());
    let kinds = usable().filter(|it| it.distinct() > 1 && it.distinct() <= 12.max(samples.len() / 4));
    let kinds: Vec<&Column> = kinds.filter(|it| !it.is_data(&samples, is_text)).collect();
    let counter = usable().rfind(|it| it.counts(&samples, is_text));
    let is_name = |it: &&Column| it.values.iter().flatten().all(|word| word[0].is_ascii_alphabetic() && word.len() > 1);
    let other = |it: &&Column| counter.is_none_or(|counter| !std::ptr::eq(*it, counter));
    let kind = match is_text {
        true => {
            let is_keyword =
                |it: &&Column| it.values.iter().flatten().all(|word| !word.iter().any(u8::is_ascii_lowercase));
            let first = usable().find(other);
            let is_label = first.is_some_and(|it| it.distinct() == 1);
            let is_command = |it: &&Column| is_keyword(it) || samples[0].write.is_some();
            kinds
                .iter()
                .copied()
                .filter(is_name)
                .find(is_command)
                .filter(|_| is_label || !first.is_some_and(|it| is_name(&it) || samples[0].write.is_none()))
                .or(first)
        }
        // Types are often numbered in the order of their use.
        false => kinds.iter().copied().find(|it| {
            other(it)
                || samples[0].write.is_some()
                    && it.is_first_of(&kinds)
                    && kinds.get(1).is_none_or(|next| !it.is_next_to(next))
        }),
    };
    let counter = counter.filter(|it| kind.is_none_or(|kind| !std::ptr::eq(*it, kind)));
    let is_constant =
        |it: &&Column| it.distinct() == 1 && it.values.iter().all(|value| value.is_some_and(|it| it != [0]));
    let constant = columns.iter().take_while(is_constant).count();
    let is_word = samples.first().is_some_and(|it| {
        it.sketch.bytes[..constant.min(it.sketch.bytes.len())].iter().all(|&byte| is_printable(byte))
    });
    let magic = if is_text || !is_varied { 0 } else { constant.min(if is_word { 8 } else { 4 }) };
    let spans = |column: Option<&Column>| column.map_or(vec![None; members.len()], |it| it.spans.clone());
    let (kinds, counters) = (spans(kind), spans(counter));
    for ((&at, kind), counter) in members.iter().zip(kinds).zip(counters) {
        let sketch = &mut traffic.samples[at].sketch;
        let wires = sketch.lengths.iter().map(|it| it.wire).chain(sketch.sums.iter().map(|it| it.wire));
        sketch.little = wires.filter_map(is_little).next();
        let is_first = |it: &Span| overlaps(it, &(0..magic));
        (sketch.magic, sketch.kind, sketch.counter) =
            (if kind.as_ref().is_some_and(is_first) { 0 } else { magic }, kind, counter);
    }
}

impl Column<'_> {
    fn distinct(&self) -> usize {
        self.values.iter().flatten().collect::<HashSet<_>>().len()
    }

    /// Whether it follows the size of the message, or in text is a word that never recurs among others that always do.
    fn is_data(&self, samples: &[&Sample], is_text: bool) -> bool {
        let beside = |(sample, span): (&&Sample, &Option<Span>)| {
            let (sketch, span) = (&sample.sketch, span.clone()?);
            Some(match is_text {
                true => words(&sketch.bytes).len() * usize::from(sketch.bytes[span].iter().any(u8::is_ascii_lowercase)),
                false => sketch.bytes.len().wrapping_sub(sketch.bytes[span.start].into()),
            })
        };
        let all: HashSet<usize> = samples.iter().zip(&self.spans).filter_map(beside).collect();
        let least = if is_text { samples.len().max(5) } else { 3 };
        all.len() == 1 && !all.contains(&0) && self.distinct() >= least
    }

    fn is_first_of(&self, all: &[&Column]) -> bool {
        std::ptr::eq(self, all[0])
    }

    fn is_next_to(&self, other: &Column) -> bool {
        self.spans
            .iter()
            .zip(&other.spans)
            .any(|pair| matches!(pair, (Some(own), Some(its)) if its.start - own.end <= 1))
    }

    /// Whether it goes up by one from each message to the next on a channel.
    fn counts(&self, samples: &[&Sample], is_text: bool) -> bool {
        let number = |value: &[u8]| match is_text {
            true => str::from_utf8(value).ok()?.trim_start_matches(|it: char| !it.is_ascii_digit()).parse().ok(),
            false => Some(u64::from(value[0])),
        };
        let (mut last, mut steps) = (HashMap::new(), Vec::new());
        for (sample, value) in samples.iter().zip(&self.values) {
            let now = value.and_then(number);
            let before = last.insert((sample.conversation, sample.channel), now);
            steps.extend(
                before.map(|before| before.zip(now).is_some_and(|(before, now)| before.checked_add(1) == Some(now))),
            );
        }
        // Of two messages, the second may just be a byte longer.
        let is_size = samples.len() == 2 && samples[0].sketch.bytes.len() + 1 == samples[1].sketch.bytes.len();
        !steps.is_empty() && !is_size && 4 * steps.iter().filter(|is_one| **is_one).count() > 3 * steps.len()
    }
}
