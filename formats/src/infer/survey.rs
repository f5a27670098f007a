//! The passive part: from the samples alone, to a sketch of each.

use super::crc::{self, Known};
use super::embedded::{self, Types};
use super::frame::{Frame, is_text};
use super::number::{Span, crosses, holds, overlaps};
use super::sketch::{Inner, Length, Measure, Sketch, Sum, Sure, Token};
use super::sums::{self, Rule};
use super::tokens::{self, Spoken};
use super::traffic::{Sample, Traffic};
use super::{header, lengths, lists};
use midfuzz_core::format::Wire;
use std::collections::{HashMap, HashSet};

/// A type of message is described for this many of its sizes, and a voice for this many in all.
const SIZES_OF_A_TYPE: usize = 4;
const SHAPES_OF_A_VOICE: usize = 48;
/// Codings are undone to this depth.
const DEEPEST: usize = 3;
/// The weight of the length that frames every message.
const FRAME: i32 = 15;

pub(super) struct Survey {
    pub(super) traffic: Traffic,
    /// By voice, the checksums that its messages may have.
    pub(super) rules: Vec<Vec<Rule>>,
    /// The samples that stand for the rest, each with the lengths that it may have.
    pub(super) shapes: Vec<(usize, Vec<Length>)>,
    pub(super) known: Vec<Known>,
    types: Types,
}

impl Survey {
    /// Finds tokens and checksums, which is all that playing a conversation needs.
    pub(super) fn new(mut traffic: Traffic) -> Survey {
        let known = crc::known();
        mark_tokens(&mut traffic);
        for sample in &mut traffic.samples {
            sample.sketch.lengths.extend(frame_length(&traffic.voices[sample.voice].frame, &sample.sketch));
        }
        let rules = (0..traffic.voices.len()).map(|voice| {
            let (own, others): (Vec<&Sample>, Vec<&Sample>) = traffic.samples.iter().partition(|it| it.voice == voice);
            let others: Vec<&[u8]> = others.iter().map(|it| &it.sketch.bytes[..]).collect();
            sums::find(&own.iter().map(|it| (&it.sketch, it.runs().collect())).collect::<Vec<_>>(), &others, &known)
        });
        let rules: Vec<Vec<Rule>> = rules.collect();
        for sample in &mut traffic.samples {
            for rule in rules[sample.voice].iter().take_while(|rule| rule.evidence >= sums::LIKELY).take(64) {
                let sketch = &mut sample.sketch;
                let is_free = |it: &Sum| {
                    sketch.sums.iter().all(|old| old.agrees_with(it)) && !sketch.taken().any(|at| overlaps(at, &it.at))
                };
                let sum = rule.apply(&sketch.bytes).filter(is_free);
                sketch.sums.extend(sum);
            }
        }
        Survey { traffic, rules, shapes: Vec::new(), known, types: Types::default() }
    }

    /// Finds the rest, given the checksums as they now stand.
    pub(super) fn measure(&mut self) {
        for voice in 0..self.traffic.voices.len() {
            header::mark_trailer(&mut self.traffic, voice);
            for at in self.traffic.of(voice) {
                let sketch = &mut self.traffic.samples[at].sketch;
                sketch.lengths.clear();
                sketch.lengths.extend(frame_length(&self.traffic.voices[voice].frame, sketch));
            }
            header::mark(&mut self.traffic, voice);
        }
        self.shapes.clear();
        let shapes = self.pick_shapes();
        let is_needed = |at: &usize| shapes.contains(at) || !self.traffic.samples[*at].sketch.tokens.is_empty();
        for at in (0..self.traffic.samples.len()).filter(is_needed).collect::<Vec<_>>() {
            let sample = &self.traffic.samples[at];
            let (mut sketch, mut sizes) = (sample.sketch.clone(), HashSet::from([sample.sketch.bytes.len()]));
            let alike = self.traffic.samples.iter().filter(|other| kind(other) == kind(sample)).flat_map(Sample::runs);
            let siblings: Vec<&[u8]> = alike.filter(|other| sizes.insert(other.len())).take(8).collect();
            let candidates = self.examine(&mut sketch, &siblings, 0);
            self.traffic.samples[at].sketch = sketch;
            self.shapes.extend(shapes.contains(&at).then_some((at, candidates)));
        }
    }

    /// The first sample of each type and size. The commonest sizes of a type are taken first.
    fn pick_shapes(&self) -> HashSet<usize> {
        let mut groups = HashMap::new();
        for (at, sample) in self.traffic.samples.iter().enumerate().filter(|(_, it)| !it.sketch.bytes.is_empty()) {
            groups.entry((kind(sample), sample.sketch.bytes.len())).or_insert((at, 0)).1 += 1;
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, (first, count))| (std::cmp::Reverse(*count), *first));
        let (mut of_kind, mut of_voice, mut ranked) = (HashMap::new(), HashMap::new(), Vec::new());
        for ((kind, _), (first, _)) in groups {
            let rank = *of_kind.entry(kind).and_modify(|rank| *rank += 1).or_insert(0);
            let most = if kind.1.is_some() { SIZES_OF_A_TYPE } else { 4 * SIZES_OF_A_TYPE };
            ranked.extend((rank < most).then_some((rank, first, kind.0)));
        }
        ranked.sort_unstable();
        ranked.retain(|(.., voice)| {
            *of_voice.entry(*voice).and_modify(|rank| *rank += 1).or_insert(0) < SHAPES_OF_A_VOICE
        });
        ranked.into_iter().map(|(_, first, _)| first).collect()
    }

    /// Marks what is embedded, and the likeliest lengths. Gives all that it may have.
    fn examine(&self, sketch: &mut Sketch, siblings: &[&[u8]], depth: usize) -> Vec<Length> {
        sketch.inner.clear();
        for (span, coding, bytes) in if depth < DEEPEST { embedded::coded(sketch) } else { Vec::new() } {
            let mut content = Sketch { is_text: is_text(&bytes), bytes, little: sketch.little, ..Sketch::default() };
            let rules = sums::find(&[(&content, vec![&content.bytes[..]])], &[], &self.known);
            content
                .sums
                .extend(rules.first().filter(|it| it.evidence >= sums::LIKELY).and_then(|it| it.apply(&content.bytes)));
            self.examine(&mut content, &[], depth + 1);
            sketch.inner.push((span, Inner::Coded(coding, Box::new(content))));
        }
        let mut candidates = std::mem::take(&mut sketch.lengths);
        candidates.extend(lengths::candidates(sketch, siblings));
        // A document that holds a length, a checksum or coded words is better taken as text, which can repair them.
        let is_whole = |(span, _): &(Span, Inner)| {
            let is_spelled = |it: &&Length| matches!(it.wire, Wire::Text { .. }) && it.weight > 2 * lengths::KEPT;
            let fields = candidates.iter().filter(is_spelled).map(|it| &it.at);
            let fields = fields.chain(sketch.sums.iter().map(|it| &it.at)).chain(sketch.inner.iter().map(|(at, _)| at));
            fields.into_iter().all(|at| !overlaps(span, at))
        };
        let documents: Vec<_> = embedded::documents(sketch, &self.types).into_iter().filter(is_whole).collect();
        sketch.inner.extend(documents);
        fit_inner(&mut candidates, sketch);
        for length in candidates.iter_mut().filter(|it| sketch.inner.iter().any(|(span, _)| *span == it.covers)) {
            length.weight += 8;
        }
        let whole = (depth > 0).then_some(0..sketch.body_end());
        let parts: Vec<Span> =
            whole.into_iter().chain(lengths::choose(&candidates).into_iter().map(|it| it.covers)).collect();
        let is_free = |(span, _): &(Span, Inner)| {
            !sketch
                .inner
                .iter()
                .map(|(at, _)| at)
                .chain(sketch.sums.iter().map(|it| &it.at))
                .any(|at| overlaps(at, span))
        };
        let encodings: Vec<_> = embedded::encodings(sketch, &parts, &self.types).into_iter().filter(is_free).collect();
        sketch.inner.extend(encodings);
        fit_inner(&mut candidates, sketch);
        let likely = sums::find_in_parts(sketch, &lengths::choose(&candidates), &self.known).into_iter();
        likely.filter(|sum| sum.sure >= Sure::Likely).for_each(|sum| add_sum(sketch, &mut candidates, sum));
        settle(sketch, &candidates);
        candidates
    }
}

/// The voice of a sample, and its type.
pub(super) fn kind(sample: &Sample) -> (usize, Option<&[u8]>) {
    (sample.voice, sample.sketch.kind.clone().map(|kind| &sample.sketch.bytes[kind]))
}

/// Drops the lengths that would lie in, or cut into, what is embedded.
pub(super) fn fit_inner(candidates: &mut Vec<Length>, sketch: &Sketch) {
    for (span, _) in &sketch.inner {
        candidates.retain(|it| !overlaps(&it.at, span) && (!overlaps(&it.covers, span) || holds(&it.covers, span)));
        candidates.retain(|it| it.measure != Measure::Items || !overlaps(&it.covers, span));
    }
}

/// Takes the heaviest lengths, and the lists that they make.
pub(super) fn settle(sketch: &mut Sketch, candidates: &[Length]) {
    sketch.lengths = lengths::choose(candidates);
    sketch.lists = lists::find(sketch);
}

/// Adds the checksum of a part, unless it is at odds with one that is known.
pub(super) fn add_sum(sketch: &mut Sketch, candidates: &mut Vec<Length>, sum: Sum) {
    if sketch.sums.iter().all(|old| old.agrees_with(&sum))
        && !sketch.inner.iter().any(|(span, _)| overlaps(span, &sum.at))
    {
        candidates.retain(|it| !overlaps(&it.at, &sum.at) && !crosses(&it.covers, &sum.at));
        sketch.sums.push(sum);
    }
}

/// It covers the body, and so leaves out a checksum at the end.
fn frame_length(frame: &Frame, sketch: &Sketch) -> Option<Length> {
    let Frame::Length(rule) = frame else { return None };
    let (_, at) = rule.measure(&sketch.bytes).filter(|(size, _)| *size == sketch.bytes.len())?;
    let covers = at.end..sketch.body_end().max(at.end);
    let bias = (sketch.bytes.len() - covers.end) as isize - rule.extra;
    let (wire, unit, measure) = (rule.wire, rule.unit, Measure::Frame);
    Some(Length { at, wire, covers, unit, bias, measure, align: 1, weight: FRAME, sure: Sure::Likely })
}

fn mark_tokens(traffic: &mut Traffic) {
    let mut start = 0;
    for samples in traffic.samples.chunk_by_mut(|one, other| one.conversation == other.conversation) {
        let spoken = samples.iter().map(|sample| Spoken {
            by_target: sample.write.is_none(),
            is_number: false,
            first: &sample.sketch.bytes,
            others: sample.others.iter().map(Option::as_deref).collect(),
        });
        for echo in tokens::echoes(&spoken.collect::<Vec<_>>()) {
            let gives = &mut samples[echo.source].sketch.gives;
            if !gives.iter().any(|given| overlaps(given, &echo.given)) {
                gives.push(echo.given);
            }
            let token = Token { at: echo.carried, from: start + echo.source, binding: echo.binding };
            samples[echo.sink].sketch.tokens.push(token);
        }
        start += samples.len();
    }
}
