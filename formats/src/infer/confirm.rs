//! Testing guesses on the running target: a byte is changed with and without the repair of a checksum. `grow` does the
//! same for lengths.

use super::answer::{Answer, Taken};
use super::frame::Frame;
use super::number::Span;
use super::sketch::{Inner, Sketch, Sum, Sure};
use super::survey::{self, Survey};
use super::witness::Inquiry;
use super::{grow, lengths, sums};
use crate::codec::transform;
use std::collections::HashMap;

/// How many of a voice's possible checksums are tested, and on how many messages each.
const RULES: usize = 16;
const MESSAGES: usize = 3;
/// So many changes must need the repair. With fewer, a wrong algorithm of 8 bits may agree by chance.
const CHANGES: usize = 3;

pub(super) struct Tester<'a, 'w> {
    pub(super) survey: &'a mut Survey,
    pub(super) inquiry: &'a mut Inquiry<'w>,
    /// By sample, answers to messages that no target should take.
    refusals: HashMap<usize, Vec<Answer>>,
    /// With one, the guesses under test are about the decoded content of that inner part of the message.
    pub(super) focus: Option<usize>,
}

/// With one byte changed, to another of its kind if it is a letter or digit.
fn changed(sketch: &Sketch, at: usize, variant: usize) -> Sketch {
    let mut sketch = sketch.clone();
    let (byte, step) = (sketch.bytes[at], [1, 3, 5, 7][variant % 4]);
    let within = |first: u8, count: u8| first + (byte - first + step) % count;
    sketch.bytes[at] = match byte {
        b'a'..=b'z' => within(b'a', 26),
        b'A'..=b'Z' => within(b'A', 26),
        b'0'..=b'9' => within(b'0', 10),
        _ => byte ^ [1, 3, 2, 7][variant % 4],
    };
    sketch.varying.retain(|(span, _)| !span.contains(&at));
    sketch
}

impl<'a, 'w> Tester<'a, 'w> {
    pub(super) fn run(survey: &'a mut Survey, inquiry: &'a mut Inquiry<'w>) {
        let mut tester = Tester { survey, inquiry, refusals: HashMap::new(), focus: None };
        let sent = |survey: &Survey| {
            let shapes = survey.shapes.iter().enumerate().map(|(shape, (at, _))| (shape, *at));
            shapes.filter(|(_, at)| survey.traffic.samples[*at].write.is_some()).collect::<Vec<_>>()
        };
        for voice in 0..tester.survey.traffic.voices.len() {
            let own = sent(tester.survey).into_iter().map(|(_, at)| at);
            let own: Vec<usize> = own.filter(|&at| tester.survey.traffic.samples[at].voice == voice).collect();
            if tester.checksums(voice, &own) {
                tester.survey.measure();
                tester.inquiry.forget();
                tester.refusals.clear();
            }
            tester.escapes(voice, &own);
            tester.magic(voice, &own);
        }
        for (shape, at) in sent(tester.survey) {
            tester.checksums_of_parts(shape, at);
            let candidates = std::mem::take(&mut tester.survey.shapes[shape].1);
            grow::test(&mut tester, at, candidates);
            for nth in 0..tester.sketch(at).inner.len() {
                if let (_, Inner::Coded(_, content)) = &tester.sketch(at).inner[nth] {
                    let mut candidates = lengths::candidates(content, &[]);
                    survey::fit_inner(&mut candidates, content);
                    tester.focus = Some(nth);
                    grow::test(&mut tester, at, candidates);
                    tester.focus = None;
                }
            }
        }
    }

    pub(super) fn sketch(&self, at: usize) -> &Sketch {
        let whole = &self.survey.traffic.samples[at].sketch;
        match self.focus.map(|nth| &whole.inner[nth].1) {
            Some(Inner::Coded(_, content)) => content,
            _ => whole,
        }
    }

    pub(super) fn sketch_mut(&mut self, at: usize) -> &mut Sketch {
        let whole = &mut self.survey.traffic.samples[at].sketch;
        let Some(nth) = self.focus else { return whole };
        let Inner::Coded(_, content) = &mut whole.inner[nth].1 else { unreachable!("only a coding has the focus") };
        content
    }

    fn ask(&mut self, at: usize, probe: &Sketch) -> Option<Answer> {
        let whole = &self.survey.traffic.samples[at].sketch;
        let Some((span, Inner::Coded(coding, _))) = self.focus.map(|nth| &whole.inner[nth]) else {
            return self.inquiry.ask(&self.survey.traffic, at, probe);
        };
        let (mut whole, mut content) = (whole.clone(), probe.clone());
        content.repair();
        whole.replace(span.clone(), &transform::encode(*coding, b"", &content.bytes));
        self.inquiry.ask(&self.survey.traffic, at, &whole)
    }

    /// How the target takes `probe` in the place of a sample.
    pub(super) fn taken(&mut self, at: usize, probe: &Sketch) -> Option<Taken> {
        if !self.refusals.contains_key(&at) {
            let (spoiled, traffic) = (self.spoiled(at), &self.survey.traffic);
            let refusals = spoiled.iter().filter_map(|probe| self.inquiry.ask(traffic, at, probe)).collect();
            self.refusals.insert(at, refusals);
        }
        let answer = self.ask(at, probe)?;
        Some(self.inquiry.usual(self.survey.traffic.samples[at].conversation)?.judge(&answer, &self.refusals[&at]))
    }

    /// The message with a wrong checksum, a wrong token, an unknown type, and a wrong start.
    fn spoiled(&self, at: usize) -> Vec<Sketch> {
        let sketch = &self.survey.traffic.samples[at].sketch;
        let mut all = Vec::new();
        for place in sketch.sums.iter().map(|sum| sum.at.end).chain(sketch.tokens.iter().map(|it| it.at.end)).take(3) {
            let mut probe = changed(sketch, place - 1, 0);
            probe.sums.retain(|sum| sum.at.end != place);
            probe.tokens.retain(|token| token.at.end != place);
            all.push(probe);
        }
        for place in sketch.kind.iter().map(|kind| kind.start).chain((sketch.magic > 0).then_some(0)) {
            all.push(sketch.clone());
            all.last_mut().into_iter().for_each(|it| it.bytes[place] = if sketch.is_text { b'Q' } else { 0xed });
        }
        all
    }

    /// Places to change, the likeliest to mean nothing first: letters, and the end of the message.
    fn places(sketch: &Sketch, within: &[Span]) -> Vec<usize> {
        let all = within.iter().flat_map(|span| span.clone().rev().take(256));
        let mut places: Vec<usize> = all.filter(|&at| at >= sketch.magic && sketch.is_plain(&(at..at + 1))).collect();
        places.retain(|&at| !sketch.is_text || sketch.bytes[at].is_ascii_alphanumeric());
        places.retain(|at| {
            !sketch.inner.iter().any(|(span, _)| span.contains(at) && !sketch.bytes[*at].is_ascii_alphanumeric())
        });
        places.sort_by_key(|&at| {
            (sketch.kind.as_ref().is_some_and(|it| it.contains(&at)), !sketch.bytes[at].is_ascii_alphanumeric())
        });
        let step = (places.len() / 4).max(1);
        places.into_iter().step_by(step).take(4).collect()
    }

    /// Whether the target gets further with a changed byte when `sum` is repaired than when `rival` is, or none.
    fn needs(&mut self, at: usize, sum: &Sum, rival: Option<&Sum>, place: usize, variant: usize) -> Option<bool> {
        let mut without = changed(self.sketch(at), place, variant);
        without.sums.retain(|other| other.agrees_with(sum));
        let mut with = without.clone();
        with.sums.push(sum.clone());
        without.sums.extend(rival.cloned());
        let (repaired, plain) = (self.taken(at, &with)?, self.taken(at, &without)?);
        let (one, other) = (self.ask(at, &with)?, self.ask(at, &without)?);
        let usual = self.inquiry.usual(self.survey.traffic.samples[at].conversation)?;
        let gets_further = plain == Taken::Refused && (repaired == Taken::Failed || usual.is_nearer(&one, &other));
        Some(gets_further || (repaired.is_accepted() && repaired > plain))
    }

    /// Whether several changes in a row need the repair.
    fn confirms(&mut self, at: usize, sum: &Sum) -> bool {
        let mut sketch = self.sketch(at).clone();
        sketch.sums.push(sum.clone());
        let places = Tester::places(&sketch, &sum.covers);
        let first = places.into_iter().find(|&place| self.needs(at, sum, None, place, 0) == Some(true));
        first.is_some_and(|place| (1..CHANGES).all(|variant| self.needs(at, sum, None, place, variant) == Some(true)))
    }

    /// True if a message now has another checksum.
    fn checksums(&mut self, voice: usize, shapes: &[usize]) -> bool {
        let mut has_changed = false;
        for rule in self.survey.rules[voice].iter().take(RULES).cloned().collect::<Vec<_>>() {
            let apply = |&at: &usize| Some((at, rule.apply(&self.sketch(at).bytes)?));
            // A log-in may refuse every change, so later messages go first.
            let sums: Vec<(usize, Sum)> = shapes.iter().rev().filter_map(apply).take(MESSAGES).collect();
            let is_confirmed = sums.into_iter().any(|(at, sum)| {
                let rival = self.sketch(at).sums.iter().find(|it| it.sure == Sure::Confirmed && !it.agrees_with(&sum));
                let Some(rival) = rival.cloned() else { return self.confirms(at, &sum) };
                let is_disputed =
                    |&place: &usize| sum.reaches(&(place..place + 1)) != rival.reaches(&(place..place + 1));
                let disputed = super::number::runs(0..self.sketch(at).bytes.len(), |place| is_disputed(&place));
                let places = Tester::places(self.sketch(at), &disputed);
                rival.at == sum.at
                    && places.into_iter().any(|place| {
                        (0..2).all(|variant| self.needs(at, &sum, Some(&rival), place, variant) == Some(true))
                    })
            });
            for at in self.survey.traffic.of(voice).into_iter().filter(|_| is_confirmed) {
                let sketch = &mut self.survey.traffic.samples[at].sketch;
                let Some(sum) = rule.apply(&sketch.bytes) else { continue };
                has_changed |= !sketch.sums.iter().any(|old| old.at == sum.at);
                sketch.sums.retain(|old| old.agrees_with(&sum));
                sketch.sums.push(Sum { sure: Sure::Confirmed, ..sum });
            }
        }
        has_changed
    }

    fn checksums_of_parts(&mut self, shape: usize, at: usize) {
        let sketch = self.sketch(at);
        let mut guesses = sums::find_in_parts(sketch, &sketch.lengths, &self.survey.known);
        guesses.sort_by_key(|sum| std::cmp::Reverse(sum.summer.bits));
        for sum in guesses.into_iter().take(RULES / 2) {
            if self.sketch(at).sums.iter().all(|old| old.agrees_with(&sum)) && self.confirms(at, &sum) {
                let (sketch, candidates) =
                    (&mut self.survey.traffic.samples[at].sketch, &mut self.survey.shapes[shape].1);
                survey::add_sum(sketch, candidates, Sum { sure: Sure::Confirmed, ..sum });
                survey::settle(sketch, candidates);
            }
        }
    }

    /// Where no recording shows an escape, the delimiter is put into a message with each usual one.
    fn escapes(&mut self, voice: usize, shapes: &[usize]) {
        let Some(bare) = self.survey.traffic.voices[voice].frame.envelope().cloned() else { return };
        let is_open = bare.key.is_empty() && bare.coding == midfuzz_core::format::Coding::Escape;
        for &at in shapes.iter().rev().take(MESSAGES).filter(|_| is_open) {
            let mut probe = self.sketch(at).clone();
            let Some(&place) = Tester::places(&probe, std::slice::from_ref(&(0..probe.body_end()))).first() else {
                continue;
            };
            probe.bytes[place] = bare.close[0];
            for key in [Vec::new()].into_iter().chain(bare.keys()) {
                let frame = Frame::Envelope(super::frame::Envelope { key, ..bare.clone() });
                self.survey.traffic.voices[voice].frame = frame.clone();
                self.inquiry.forget();
                if self.taken(at, &probe).is_some_and(Taken::is_accepted) {
                    let alike = self.survey.traffic.voices.iter_mut().filter(|it| it.frame.envelope() == Some(&bare));
                    return alike.for_each(|it| it.frame = frame.clone());
                }
            }
            self.survey.traffic.voices[voice].frame = Frame::Envelope(bare.clone());
        }
    }

    /// A constant at the start ends before the first byte that the target lets change.
    fn magic(&mut self, voice: usize, shapes: &[usize]) {
        let Some(&at) = shapes.iter().rfind(|&&at| self.sketch(at).magic > 0) else { return };
        let sketch = self.sketch(at).clone();
        let is_free = |&place: &usize| self.taken(at, &changed(&sketch, place, 0)).is_some_and(Taken::is_accepted);
        let free = (0..sketch.magic).collect::<Vec<_>>().iter().position(is_free);
        for at in self.survey.traffic.of(voice) {
            let magic = &mut self.survey.traffic.samples[at].sketch.magic;
            *magic = free.unwrap_or(*magic).min(*magic);
        }
    }
}
