//! The fields of one message that may be lengths or counts, each weighed by how well what it would cover fits.

use super::number::{self, BYTE, Span, crosses, holds, is_little, is_printable, overlaps, runs, words};
use super::sketch::{Length, Measure, Sketch, Sure};
use midfuzz_core::format::Wire;
use std::collections::{HashMap, HashSet};

/// The weight at which a length is kept with no word from the target.
pub(super) const KEPT: i32 = 2;
const LIKELY: i32 = 7;
/// With less, the target is not asked.
const POSSIBLE: i32 = -4;
/// Lengths are looked for this far into a message, and beyond that only in lists.
const SCANNED: usize = 1024;
const MOST: usize = 256;

pub(super) struct Search<'a> {
    sketch: &'a Sketch,
    /// Other messages of the same type, with other sizes.
    siblings: &'a [&'a [u8]],
    /// For each offset, how many bytes before it are not text.
    binary_before: Vec<usize>,
    texts: Vec<Span>,
    end: usize,
    found: Vec<Length>,
}

/// The likeliest first.
pub(super) fn candidates(sketch: &Sketch, siblings: &[&[u8]]) -> Vec<Length> {
    let (bytes, end) = (&sketch.bytes, sketch.body_end());
    let is_text = |at: usize| {
        is_printable(bytes[at])
            || (at > 0 && is_printable(bytes[at - 1]) && bytes[at..].starts_with(b"\r\n"))
            || (at > 1 && bytes[at - 1..].starts_with(b"\r\n"))
    };
    let counts = (0..bytes.len()).scan(0, |count, at| {
        *count += usize::from(!is_text(at));
        Some(*count)
    });
    let mut texts = runs(0..end, is_text);
    texts.retain(|text| text.len() > 1);
    let binary_before = [0].into_iter().chain(counts).collect();
    let mut search = Search { sketch, siblings, binary_before, texts, end, found: Vec::new() };
    search.binary();
    if sketch.is_text {
        search.spelled();
    } else {
        search.nest();
        search.tile();
    }
    search.widen();
    search.contradict();
    let mut found = search.found;
    found.retain(|length| length.weight >= POSSIBLE);
    found.sort_by_key(|length| (-length.weight, std::cmp::Reverse(length.at.len())));
    let mut seen = HashSet::new();
    found.retain(|it| seen.insert((it.at.clone(), it.covers.clone(), it.unit)));
    found.truncate(MOST);
    found.iter_mut().for_each(|it| it.sure = if it.weight >= LIKELY { Sure::Likely } else { Sure::Guessed });
    found
}

/// The heaviest that agree with each other, outer ones first.
pub(super) fn choose(candidates: &[Length]) -> Vec<Length> {
    let mut ranked: Vec<&Length> = candidates.iter().filter(|it| it.weight >= KEPT).collect();
    ranked.sort_by_key(|it| -it.weight);
    let mut chosen: Vec<Length> = Vec::new();
    for length in ranked {
        if chosen.iter().all(|other| other.agrees_with(length)) {
            chosen.push(length.clone());
        }
    }
    chosen.sort_by_key(|it| (it.covers.start, std::cmp::Reverse(it.covers.end), it.at.start));
    chosen
}

impl Search<'_> {
    /// Whether it is text, with or without a NUL at its end.
    fn is_text(&self, span: &Span) -> bool {
        let end = span.end - usize::from(span.len() > 2 && self.sketch.bytes[span.end - 1] == 0);
        !span.is_empty() && self.binary_before[end] == self.binary_before[span.start]
    }

    fn splits_word(&self, at: usize) -> bool {
        let is_letter = |at: usize| self.sketch.bytes[at].is_ascii_alphanumeric();
        at > 0 && at < self.end && is_letter(at - 1) && is_letter(at) && !self.sketch.varies(&(at - 1..at + 1))
    }

    /// How much a stretch looks like one value, or `None` if it cannot be one.
    fn fit(&self, covers: &Span) -> Option<i32> {
        let sketch = self.sketch;
        // Few lengths come before a message's type, and those cover much more than it.
        let is_kind = sketch.kind.as_ref().is_some_and(|kind| holds(covers, kind) && covers.end < self.end);
        if covers.end > self.end
            || (is_kind && covers.len() <= 4)
            || sketch.taken().any(|taken| crosses(taken, covers) || (holds(taken, covers) && taken != covers))
        {
            return None;
        }
        let is_value = sketch.taken().chain(sketch.varying.iter().map(|(span, _)| span)).any(|span| span == covers);
        let cuts = i32::from(self.splits_word(covers.start)) + i32::from(self.splits_word(covers.end));
        let is_cut = |at: usize| at < self.end && self.texts.iter().any(|text| text.start < at && at < text.end);
        Some(match covers.len() {
            2.. if is_value => 8,
            size if !self.is_text(covers) => -5 * cuts - i32::from(size <= 2),
            _ if cuts > 0 => 3 - 3 * cuts,
            size => 2 * size.min(3) as i32 - 2 + size.min(8) as i32 / 2 - 2 * i32::from(is_cut(covers.end)),
        })
    }

    /// What the field itself says: zeros in its high bytes, and the byte order of the frame.
    fn form(&self, wire: Wire, at: &Span) -> Option<i32> {
        let sketch = self.sketch;
        let is_known =
            sketch.taken().chain(&sketch.counter).any(|taken| overlaps(taken, at)) || at.start < sketch.magic;
        // Where text is parted by its own punctuation, a quote or a space in it is not a length.
        let is_prose = |text: &Span| {
            let marks = sketch.bytes[text.clone()].iter().filter(|byte| b" \"=:,<>{}".contains(byte)).count();
            text.len() > 12 && marks > 3 && text.start < at.start && at.start < text.end
        };
        let is_worded = self.texts.iter().any(|text| overlaps(text, at) && is_prose(text));
        if is_known || is_worded || sketch.varies(at) || at.end > self.end {
            return None;
        }
        let in_text =
            self.texts.iter().any(|text| overlaps(text, at) && text.start < at.start && at.start - text.start > 1);
        let order = is_little(wire).zip(sketch.little).map_or(0, |(own, usual)| if own == usual { 1 } else { -3 });
        let width = match (wire, at.len()) {
            (Wire::Fixed { .. }, 2) => 1,
            (Wire::Fixed { .. }, 4 | 8) => 2,
            (Wire::Fixed { .. }, 3) => -1,
            (Wire::Fixed { .. }, _) => 0,
            _ => 2,
        };
        let is_kind = sketch.kind.as_ref().is_some_and(|kind| overlaps(kind, at));
        Some(width + order - 4 * i32::from(in_text) - if is_kind { 2 + 2 * (at.len() as i32 - 1) } else { 0 })
    }

    /// Whether the field follows the size of other messages, or stays as it is while they change.
    fn vote(&self, length: &Length) -> i32 {
        let size = self.sketch.bytes.len() as i64;
        let change = |other: &&[u8]| {
            let (value, at) = number::read(length.wire, other, length.at.start)?;
            let grown = other.len() as i64 - size - (at.len() as i64 - length.at.len() as i64);
            Some(((value as i64).wrapping_sub(length.value() as i64).wrapping_mul(length.unit as i64), grown))
        };
        let changes: Vec<_> = self.siblings.iter().filter_map(change).filter(|(_, grown)| *grown != 0).collect();
        let (agreeing, staying) =
            (changes.iter().filter(|(by, grown)| by == grown), changes.iter().filter(|(by, _)| *by == 0));
        match (agreeing.count(), staying.count()) {
            (0, 1..) if length.covers.end == self.end => -3,
            (agreeing, _) if 2 * agreeing >= changes.len() => 3 * agreeing.min(3) as i32,
            _ => 0,
        }
    }

    fn offer(&mut self, like: &Length, covers: Span, bias: isize, weight: i32) {
        let Some(fit) = self.fit(&covers).filter(|_| covers.start >= like.at.end && !covers.is_empty()) else { return };
        let mut length = Length { covers, bias, ..like.clone() };
        let is_last = length.covers.end == self.end;
        let is_small = if length.value() == 1 { 3 } else { i32::from(length.value() == 2) };
        length.weight += weight + fit + if is_last { 5 } else { 0 } - is_small + self.vote(&length);
        self.found.push(length);
    }

    fn blank(at: Span, wire: Wire, weight: i32) -> Length {
        let (covers, measure, sure) = (at.end..at.end, Measure::Bytes, Sure::Guessed);
        Length { at, wire, covers, unit: 1, bias: 0, measure, align: 1, weight, sure }
    }

    fn binary(&mut self) {
        let (bytes, end) = (&self.sketch.bytes, self.end);
        let starts = (0..end.min(SCANNED)).filter(|&at| !self.sketch.is_text || !bytes[at].is_ascii() || bytes[at] < 9);
        for (wire, value, at) in starts.flat_map(|at| number::readings(bytes, at)).collect::<Vec<_>>() {
            let value = value as usize;
            let Some(form) = self.form(wire, &at).filter(|_| (1..=bytes.len()).contains(&value)) else { continue };
            let (like, from) = (Search::blank(at.clone(), wire, form - 3), |start: usize| start..start + value);
            self.offer(&like, from(at.end), 0, 0);
            for gap in [1, 2, 4] {
                self.offer(&like, from(at.end + gap), 0, -3);
            }
            // Lengths may stand together, ahead of the values that they measure.
            let texts: Vec<Span> = self.texts.iter().filter(|text| text.start >= at.end).take(4).cloned().collect();
            for text in texts.iter().filter(|text| value <= text.len() + 1 && text.start - at.end < 32) {
                self.offer(&like, from(text.start), 0, if text.start == at.end { 0 } else { -3 });
                self.offer(
                    &like,
                    text.end.saturating_sub(value).max(text.start + 1)..text.end,
                    0,
                    if value < text.len() { -3 } else { -99 },
                );
            }
            if let Some(text) = texts.first().filter(|text| text.start == at.end && text.len().abs_diff(value) == 1) {
                self.offer(&like, text.clone(), value as isize - text.len() as isize, -6);
            }
            if end > at.end + value && end - value - at.end < 32 {
                self.offer(&like, end - value..end, 0, -3 - i32::from(!self.is_text(&(end - value..end))));
            }
            // It may count itself and a tag, or all of the header, or the trailer.
            for lead in [0, 1, 2, 4].into_iter().filter(|&lead| lead <= at.start && value > lead + at.len()) {
                self.offer(&like, at.end..at.start - lead + value, (lead + at.len()) as isize, -3);
            }
            let is_whole = [bytes.len(), end, bytes.len() - at.end, bytes.len() - at.start].contains(&value);
            if is_whole && at.end < end && value != end - at.end {
                self.offer(
                    &like,
                    at.end..end,
                    value as isize - (end - at.end) as isize,
                    -i32::from(value != bytes.len()),
                );
            }
            self.units(&like, value);
        }
    }

    /// Counts of words, and of items of one size.
    fn units(&mut self, like: &Length, value: usize) {
        let (start, end) = (like.at.end, self.end);
        for unit in (2..=32).filter(|&unit| value * unit <= end) {
            let like = Length { unit, measure: Measure::Items, ..like.clone() };
            let (items, is_usual) = (start..start + value * unit, unit.is_power_of_two() && unit <= 8);
            if items.end == end || is_usual {
                let text = self.is_text(&(start..items.end.min(end)));
                self.offer(&like, items, 0, if text { -8 } else { i32::from(value > 2) - i32::from(!is_usual) - 1 });
            }
            if (1..=4).contains(&(end - value * unit).wrapping_sub(start)) && value > 1 {
                self.offer(&like, end - value * unit..end, 0, -5);
            }
            if is_usual && [end, self.sketch.bytes.len()].contains(&(value * unit)) && start < end {
                let words = Length { measure: Measure::Bytes, ..like };
                self.offer(&words, start..end, (value * unit) as isize - (end - start) as isize, -3);
            }
        }
    }

    /// Numbers in text, which measure from one of the next words or lines.
    fn spelled(&mut self) {
        let (bytes, end) = (&self.sketch.bytes, self.end);
        let all = words(&bytes[..end.min(SCANNED)]);
        let is_bound =
            |at: usize| at >= end || !bytes[at].is_ascii_alphanumeric() || !bytes[at - 1].is_ascii_alphanumeric();
        for (nth, word) in all.iter().enumerate().filter(|(_, word)| !self.sketch.taken().any(|it| overlaps(it, word)))
        {
            let digits =
                word.start..word.start + bytes[word.clone()].iter().take_while(|it| it.is_ascii_digit()).count();
            let hex = number::spelling(&bytes[word.clone()], 16)
                .filter(|_| word.len() > 1)
                .map(|wire| (wire, word.clone(), -2));
            let decimal = number::spelling(&bytes[digits.clone()], 10).map(|wire| (wire, digits, 0));
            let label = all[..nth].last().map(|label| bytes[label.clone()].to_ascii_lowercase()).unwrap_or_default();
            let is_labelled =
                [&b"len"[..], b"size", b"bytes"].iter().any(|it| memchr::memmem::find(&label, it).is_some());
            for (wire, at, weight) in decimal.into_iter().chain(hex) {
                let Some((value, _)) =
                    number::read(wire, bytes, at.start).filter(|(it, _)| (1..=bytes.len() as u64).contains(it))
                else {
                    continue;
                };
                let (value, like) =
                    (value as usize, Search::blank(at.clone(), wire, weight - 4 + 4 * i32::from(is_labelled)));
                let is_start = |&start: &usize| {
                    start == at.end
                        || bytes[start - 1] == b'\n'
                        || (start < at.end + 48 && !bytes[start - 1].is_ascii_alphanumeric())
                };
                let next = all.get(nth + 1).map_or(end, |next| next.start);
                for start in (at.end..end.min(SCANNED)).filter(is_start) {
                    let is_near = start <= next || bytes[start - 1] == b'\n';
                    let on_separator = start < next
                        && bytes[start - 1] != b'\n'
                        && (start == at.end || bytes[start].is_ascii_whitespace());
                    let weight = if is_near { 1 } else { -2 } - 2 * i32::from(on_separator);
                    if start + value <= end && is_bound(start + value) {
                        let ends_line = bytes.get(start + value).is_none_or(|byte| b"\r\n".contains(byte));
                        let splits =
                            !ends_line && bytes[start..start + value].iter().any(|byte| !byte.is_ascii_alphanumeric());
                        self.offer(&like, start..start + value, 0, weight - 3 * i32::from(splits));
                    } else if start + value == bytes.len() {
                        self.offer(&like, start..end, (bytes.len() - end) as isize, weight - 4);
                    }
                }
                if [end, bytes.len()].contains(&value) && at.end < end {
                    self.offer(&like, at.end..end, value as isize - (end - at.end) as isize, -3);
                }
            }
        }
    }

    /// A length gains where it ends with one inside it, or where the next value's length begins.
    fn nest(&mut self) {
        let strong: Vec<Length> = self.found.iter().filter(|it| it.weight > KEPT).take(MOST).cloned().collect();
        for length in self.found.iter_mut().filter(|it| it.weight >= POSSIBLE - 4) {
            let (own, mut others) = (length.clone(), strong.iter());
            let agreeing = others.by_ref().filter(|other| other.agrees_with(&own));
            let bonus = agreeing.map(|other| match other.at.start.checked_sub(own.covers.end) {
                _ if holds(&own.covers, &other.at)
                    && other.covers.end == own.covers.end
                    && own.covers.end < self.end =>
                {
                    6
                }
                _ if holds(&own.covers, &other.at) && other.at.start <= own.covers.start + 2 => 1,
                _ if holds(&other.covers, &own.at)
                    && other.covers.end == own.covers.end
                    && own.covers.end < self.end =>
                {
                    3
                }
                _ if other.covers.start == own.covers.end && other.at.start == own.at.end => 6,
                _ if own.covers.start == other.covers.end && own.at.start == other.at.end => 4,
                Some(0..=2) if other.wire == own.wire => 3,
                _ if other.wire == own.wire && own.at.start.wrapping_sub(other.covers.end) <= 2 => 2,
                _ => 0,
            });
            length.weight += bonus.max().unwrap_or(0);
        }
    }

    /// Zeros between a length and what it covers are its high bytes. So is one before it, unless that ends a string.
    fn widen(&mut self) {
        let key = |it: &Length| {
            let low = if is_little(it.wire) == Some(true) { it.at.start } else { it.at.end - 1 };
            (low, it.covers.clone(), it.unit)
        };
        let mut readings: HashMap<_, Vec<(Span, i32)>> = HashMap::new();
        self.found.iter().for_each(|it| readings.entry(key(it)).or_default().push((it.at.clone(), it.weight)));
        let sized: HashSet<usize> = self.found.iter().filter(|it| it.weight > KEPT).map(|it| it.covers.end).collect();
        let ends_text = |at: usize| !sized.contains(&at) && self.texts.iter().any(|text| text.end == at);
        let is_wide = |it: &&mut Length| {
            let is_usual = is_little(it.wire).is_some_and(|little| self.sketch.little != Some(!little));
            is_usual && [2, 4].contains(&it.at.len()) && it.at.end == it.covers.start
        };
        for wide in self.found.iter_mut().filter(is_wide) {
            for (at, weight) in &readings[&key(wide)] {
                if at.end < wide.at.end {
                    wide.weight = wide.weight.max(weight + 1);
                } else if at.len() == 1 && wide.at.len() == 2 && !ends_text(wide.at.start) {
                    wide.weight = wide.weight.max(*weight);
                }
            }
        }
    }

    /// A field that stays as it is while a length in what it would cover changes is no length.
    fn contradict(&mut self) {
        let is_following = |it: &&Length| it.weight >= LIKELY && self.vote(it) >= 6;
        let following: Vec<Span> = self.found.iter().filter(is_following).map(|it| it.at.clone()).collect();
        let bytes = &self.sketch.bytes;
        let stays = |at: &Span| self.siblings.iter().all(|other| other.get(at.clone()) == bytes.get(at.clone()));
        for length in self.found.iter_mut().filter(|it| stays(&it.at)) {
            if following.iter().any(|at| holds(&length.covers, at)) {
                length.weight = length.weight.min(0);
            }
        }
    }

    /// Lengths gain where they are those of items, all laid out alike, that fill the message or a part of it.
    fn tile(&mut self) {
        let mut parts: Vec<&Length> = self.found.iter().filter(|it| it.weight >= 0 && it.unit == 1).collect();
        parts.retain(|it| it.covers.len() >= 6 && it.covers.end < self.end && !self.is_text(&it.covers));
        parts.sort_by_key(|it| -it.weight);
        let ends: Vec<usize> = parts.iter().take(3).map(|it| it.covers.end).chain([self.end]).collect();
        let mut best: Vec<(i32, Vec<Length>)> = vec![(3, Vec::new()); ends.len()];
        let bytes = &self.sketch.bytes;
        for (wire, value, at) in (0..self.end.min(128)).flat_map(|at| number::readings(bytes, at)) {
            if value == 0 || value > self.end as u64 || self.form(wire, &at).is_none() || [3, 8].contains(&at.len()) {
                continue;
            }
            for layout in LAYOUTS.iter().filter(|layout| layout.tag <= at.start) {
                for (end, best) in ends.iter().zip(&mut best) {
                    let tiled = self.items(layout, wire, at.start - layout.tag..*end);
                    *best = tiled.filter(|(weight, _)| *weight > best.0).unwrap_or_else(|| std::mem::take(best));
                }
            }
        }
        for (weight, items) in best {
            self.found.extend(items.into_iter().map(|it| Length { weight: it.weight.max(0) + weight.min(12), ..it }));
        }
    }

    fn items(&self, layout: &Layout, wire: Wire, all: Span) -> Option<(i32, Vec<Length>)> {
        let (mut next, mut items, mut weight) = (all.start, Vec::new(), -layout.doubt - 3);
        while next < all.end && items.len() < MOST {
            let (value, at) = number::read(wire, &self.sketch.bytes, next + layout.tag)?;
            let start = at.end + layout.gap;
            let bias = if layout.inclusive { start - next } else { 0 };
            let size = usize::try_from(value).ok()?.checked_sub(bias).filter(|size| *size <= all.end)?;
            let like = Search::blank(at, wire, 0);
            let item = Length { covers: start..start + size, bias: bias as isize, align: layout.align, ..like };
            let padding = self.sketch.bytes.get(item.covers.end..item.end())?;
            next = item.end() + layout.trailer;
            if next > all.end || padding.iter().any(|&byte| byte != 0) {
                return None;
            }
            items.push(item);
        }
        if items.len() < 2 {
            return None;
        }
        for item in &mut items {
            item.weight = self.fit(&item.covers)? + self.form(wire, &item.at)?;
            let is_int = [1, 2, 4, 8].contains(&item.covers.len()) && layout.tag + layout.gap > 0;
            weight += if item.covers.is_empty() && wire == BYTE {
                -4
            } else if item.covers.is_empty() {
                -2
            } else {
                item.weight + 3 + i32::from(is_int)
            };
        }
        Some((weight, items))
    }
}

/// How an item lies around its length: a tag before it, a gap between it and the value, and a trailer after that.
struct Layout {
    tag: usize,
    gap: usize,
    trailer: usize,
    /// The length counts the item's header.
    inclusive: bool,
    align: usize,
    doubt: i32,
}

static LAYOUTS: std::sync::LazyLock<Vec<Layout>> = std::sync::LazyLock::new(|| {
    let headers = [(1, 0, 0), (0, 0, 1), (2, 0, 1), (4, 0, 3), (0, 1, 3), (0, 2, 3), (0, 4, 4), (1, 1, 5), (3, 0, 5)];
    let rests = [
        (0, false, 1, 0),
        (0, true, 1, 2),
        (0, false, 4, 3),
        (0, true, 4, 4),
        (1, false, 1, 6),
        (2, false, 1, 5),
        (4, false, 1, 4),
        (2, false, 4, 7),
        (4, false, 4, 6),
    ];
    let all = headers.into_iter().flat_map(|(tag, gap, doubt)| {
        rests.map(|(trailer, inclusive, align, more)| Layout {
            tag,
            gap,
            trailer,
            inclusive,
            align,
            doubt: doubt + more,
        })
    });
    all.collect()
});
