//! Testing lengths and counts on the running target: a field is grown with and without them, and then past what one
//! byte can state, which shows how they are written.

use super::answer::Taken;
use super::confirm::Tester;
use super::frame::Frame;
use super::number::{self, BYTE, FIXED, Span, VARINTS, holds, is_printable, overlaps};
use super::sketch::{Length, Measure, Sketch, Sure};
use super::survey::settle;
use midfuzz_core::format::{Varint, Wire};

/// How many of a message's possible lengths are tested, and with how many others each.
const TESTED: usize = 20;
const COMPANIONS: usize = 4;
const CONFIRMED: i32 = 30;

/// Bytes that are replaced by more, or fewer.
struct Growth {
    old: Span,
    new: Vec<u8>,
}

fn is_same(one: &Length, other: &Length) -> bool {
    (&one.at, &one.covers, one.unit) == (&other.at, &other.covers, other.unit)
}

impl Growth {
    /// By at least `more` bytes, near the end of what `length` covers, and so that all around it stays aligned.
    fn of(sketch: &Sketch, lengths: &[Length], length: &Length, more: usize) -> Option<Growth> {
        let sketch = Sketch { lengths: lengths.to_vec(), ..sketch.clone() };
        let inner = lengths.iter().rfind(|it| it.measure == Measure::Items && holds(&length.covers, &it.covers));
        if let Some(items) = inner.filter(|it| it.covers.len() >= it.unit) {
            let old = items.covers.end - items.unit..items.covers.end;
            let outer = lengths.iter().filter(|it| holds(&it.covers, &old) && it.measure != Measure::Items);
            let times = more.div_ceil(items.unit).next_multiple_of(outer.map(|it| it.unit).max().unwrap_or(1));
            return Some(Growth { new: sketch.bytes[old.clone()].repeat(1 + times), old });
        }
        let is_free =
            |&at: &usize| sketch.is_plain(&(at..at + 1)) && sketch.kind.as_ref().is_none_or(|it| !it.contains(&at));
        let mut places = length.covers.clone().rev().take(256).filter(is_free);
        let is_sized = |&at: &usize| lengths.iter().any(|it| it.covers.contains(&at) && holds(&length.covers, &it.at));
        let is_letter =
            |&at: &usize| sketch.bytes[at].is_ascii_alphanumeric() && at > 0 && is_printable(sketch.bytes[at - 1]);
        let at = places.clone().find(is_letter).or(places.clone().find(is_sized)).or(places.next())?;
        let step =
            lengths.iter().filter(|it| it.covers.contains(&at)).map(|it| it.unit.max(it.align)).max().unwrap_or(1);
        // Four more characters of base64 or hex are still that.
        let step = if sketch.inner.iter().any(|(span, _)| span.contains(&at)) { step.max(4) } else { step };
        Some(Growth { old: at..at + 1, new: vec![sketch.bytes[at]; 1 + more.next_multiple_of(step)] })
    }

    fn reaches(&self, length: &Length) -> bool {
        holds(&length.covers, &self.old)
    }

    /// The message grown, with these lengths to be repaired.
    fn apply(&self, sketch: &Sketch, lengths: &[Length]) -> Sketch {
        let mut probe = Sketch { lengths: lengths.to_vec(), ..sketch.clone() };
        probe.replace(self.old.clone(), &self.new);
        probe
    }

    /// For a value that may be as long as it is allowed to be.
    fn reversed(&self, sketch: &Sketch, length: &Length) -> Option<Growth> {
        let old = self.old.start.checked_sub(self.new.len() - self.old.len())?..self.old.end;
        (holds(&length.covers, &old) && sketch.is_plain(&old))
            .then(|| Growth { old, new: sketch.bytes[self.old.clone()].to_vec() })
    }
}

/// The message with other bytes in the place of a length, which is not repaired.
fn overwritten(sketch: &Sketch, lengths: &[Length], length: &Length, bytes: &[u8]) -> Sketch {
    let mut probe = Sketch { lengths: without(lengths, length), ..sketch.clone() };
    probe.replace(length.at.clone(), bytes);
    probe
}

fn without(lengths: &[Length], length: &Length) -> Vec<Length> {
    lengths.iter().filter(|it| !is_same(it, length)).cloned().collect()
}

/// `length`, and those of `lengths` that agree with it.
fn with(lengths: &[Length], length: &Length) -> Vec<Length> {
    let mut all: Vec<Length> = lengths.iter().filter(|it| it.agrees_with(length)).chain([length]).cloned().collect();
    all.sort_by_key(|it| (it.covers.start, std::cmp::Reverse(it.covers.end)));
    all
}

pub(super) fn test(tester: &mut Tester, at: usize, mut candidates: Vec<Length>) {
    let chosen = tester.sketch(at).lengths.clone();
    // Inner ones first: growing one of those tests all around it.
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by_key(|&nth| {
        let length = &candidates[nth];
        let is_chosen = chosen.iter().any(|it| is_same(it, length));
        (!is_chosen, if is_chosen { length.covers.len() as i32 } else { -length.weight })
    });
    let mut tested = 0;
    for nth in order {
        let is_open = |length: &Length| candidates.iter().all(|it| it.sure < Sure::Confirmed || it.agrees_with(length));
        if is_open(&candidates[nth]) && tested < TESTED && !tester.inquiry.is_spent {
            tested += 1;
            weigh(tester, at, &mut candidates, nth);
            settle(tester.sketch_mut(at), &candidates);
        }
    }
    for length in tester.sketch(at).lengths.clone().into_iter().take(TESTED / 2) {
        spell_wider(tester, at, &length);
    }
    let all = tester.sketch(at).lengths.clone();
    let innermost =
        all.iter().filter(|it| it.sure == Sure::Confirmed && !all.iter().any(|inner| holds(&it.covers, &inner.at)));
    for length in innermost.take(3) {
        for size in [140, 300] {
            grow_far(tester, at, length, size);
        }
    }
    counts(tester, at);
}

/// Grows what one candidate covers, and weighs anew each length that this needs or must not have.
fn weigh(tester: &mut Tester, at: usize, candidates: &mut [Length], nth: usize) -> Option<()> {
    let (sketch, length) = (tester.sketch(at).clone(), candidates[nth].clone());
    let base = with(&sketch.lengths, &length);
    let growth = Growth::of(&sketch, &base, &length, 1)?;
    let is_certain = |it: &Length| it.sure == Sure::Confirmed || is_same(it, &length);
    let joins = |it: &&Length| growth.reaches(it) && base.iter().all(|old| old.agrees_with(it) || !is_certain(old));
    let more = candidates.iter().filter(joins).filter(|it| !base.iter().any(|old| is_same(old, it)));
    let fewer = base.iter().filter(|it| growth.reaches(it) && !is_certain(it)).map(|it| without(&base, it));
    let others: Vec<Vec<Length>> =
        more.take(COMPANIONS).map(|it| with(&base, it)).chain(fewer.take(COMPANIONS)).collect();
    let mut tries: Vec<(Growth, Vec<Length>)> = Vec::new();
    for lengths in [base.clone()].into_iter().chain(others) {
        tries.extend(Growth::of(&sketch, &lengths, &length, 1).map(|growth| (growth, lengths)));
    }
    tries.extend(growth.reversed(&sketch, &length).map(|growth| (growth, base.clone())));
    let mut adjust = |length: &Length, by: i32| {
        let Some(it) = candidates.iter_mut().find(|it| is_same(it, length)) else { return };
        it.weight += by;
        it.sure = if by == CONFIRMED { Sure::Confirmed } else { it.sure };
    };
    let is_text = |it: &Length| {
        it.covers.len() > 2 && sketch.bytes[it.covers.start..it.covers.end - 1].iter().all(|&it| is_printable(it))
    };
    for (growth, lengths) in tries {
        let right = tester.taken(at, &growth.apply(&sketch, &lengths))?;
        if !right.is_accepted() {
            continue;
        }
        for member in lengths.iter().filter(|it| growth.reaches(it) && it.sure < Sure::Confirmed) {
            let stale = tester.taken(at, &growth.apply(&sketch, &without(&lengths, member)))?;
            let stated = (member.value() as isize
                + (growth.new.len() as isize - growth.old.len() as isize) / member.unit as isize)
                .max(0);
            let empty = tester
                .taken(at, &overwritten(&sketch, &lengths, member, &number::write(member.wire, stated as u64)))?;
            if stale.min(empty) < right {
                adjust(member, CONFIRMED);
            } else if !is_text(member) && is_same(member, &length) && member.measure != Measure::Frame {
                adjust(member, -3);
            }
        }
        // What had to be left out is no length.
        for left in base.iter().filter(|old| growth.reaches(old) && lengths.iter().all(|it| it.agrees_with(old))) {
            adjust(left, if is_text(left) { -4 } else { -CONFIRMED / 2 });
        }
        return Some(());
    }
    if tester.taken(at, &growth.apply(&sketch, &without(&base, &length)))?.is_accepted() {
        adjust(&length, if is_text(&length) { -4 } else { -CONFIRMED / 2 });
    } else if !is_text(&length) && length.measure != Measure::Frame {
        // The value may have one legal size, but more often the field is something else.
        adjust(&length, -3);
    }
    Some(())
}

/// Takes another reading of a length. That of a frame holds for every message in which it lies at the same place.
fn adopt(tester: &mut Tester, at: usize, old: &Length, new: &Length) {
    let reread = |length: &mut Length, bytes: &[u8]| {
        let reads_alike = number::read(new.wire, bytes, new.at.start) == Some((length.value(), new.at.clone()));
        if length.at == old.at && length.wire == old.wire && reads_alike && new.at.end <= length.covers.end {
            *length = length.reread(new.wire, new.at.clone());
        }
    };
    if old.measure != Measure::Frame {
        let Sketch { lengths, bytes, .. } = tester.sketch_mut(at);
        return lengths.iter_mut().for_each(|length| reread(length, bytes));
    }
    let traffic = &mut tester.survey.traffic;
    let frame = traffic.voices[traffic.samples[at].voice].frame.clone();
    for (nth, sample) in traffic.samples.iter_mut().enumerate() {
        let (sketch, candidates) = (&mut sample.sketch, tester.survey.shapes.iter_mut().filter(|(of, _)| *of == nth));
        let is_alike = |it: &&mut Length| it.measure == Measure::Frame && traffic.voices[sample.voice].frame == frame;
        let all = sketch.lengths.iter_mut().chain(candidates.flat_map(|(_, candidates)| candidates));
        all.filter(is_alike).for_each(|length| reread(length, &sketch.bytes));
    }
    for voice in traffic.voices.iter_mut().filter(|it| it.frame == frame) {
        if let Frame::Length(rule) = &mut voice.frame {
            (rule.at, rule.wire, rule.extra) =
                (new.at.start, new.wire, rule.extra + old.at.end as isize - new.at.end as isize);
        }
    }
}

/// A small varint is one plain byte, but most readers also take it padded to two.
fn spell_wider(tester: &mut Tester, at: usize, length: &Length) -> Option<()> {
    let (sketch, value) = (tester.sketch(at).clone(), u8::try_from(length.value()).ok()?);
    let padded = [[value | 0x80, 0], [0x81, value], [0x80, value], [0x40, value]];
    for (wire, padded) in VARINTS.into_iter().zip(padded).filter(|_| length.wire == BYTE && length.bias <= 0) {
        let is_one_byte = number::write(wire, value.into()) == [value];
        if is_one_byte && tester.taken(at, &overwritten(&sketch, &sketch.lengths, length, &padded))? == Taken::AsUsual {
            // A reader that ignores the field takes any spelling.
            let other = overwritten(&sketch, &sketch.lengths, length, &[0xc5, 0x3b]);
            if tester.taken(at, &other)? != Taken::AsUsual {
                adopt(tester, at, length, &length.reread(wire, length.at.clone()));
            }
            break;
        }
    }
    Some(())
}

/// The other ways in which the same bytes give a length its value.
fn other_readings(sketch: &Sketch, length: &Length) -> Vec<Length> {
    let others = Sketch { lengths: without(&sketch.lengths, length), ..sketch.clone() };
    let places =
        (length.at.start.saturating_sub(3)..length.at.end).filter(|_| !matches!(length.wire, Wire::Text { .. }));
    let wires = || VARINTS[..3].iter().chain(&FIXED[..4]).filter(|wire| **wire != length.wire);
    let readings = places
        .flat_map(|start| wires().filter_map(move |&wire| Some((wire, number::read(wire, &sketch.bytes, start)?))));
    let is_free = |span: &Span| others.is_plain(span) && sketch.kind.as_ref().is_none_or(|kind| !overlaps(kind, span));
    let same = readings.filter(|(_, (value, span))| {
        *value == length.value() && overlaps(span, &length.at) && is_free(span) && span.end < length.covers.end
    });
    same.map(|(wire, (_, span))| length.reread(wire, span))
        .filter(|new| others.lengths.iter().all(|it| it.agrees_with(new)))
        .collect()
}

/// Grows a value to `size`. If the target refuses that, the lengths around it are tried in their other readings.
fn grow_far(tester: &mut Tester, at: usize, like: &Length, size: usize) -> Option<()> {
    let sketch = tester.sketch(at).clone();
    let length = sketch.lengths.iter().find(|it| overlaps(&it.at, &like.at))?;
    let growth = Growth::of(&sketch, &sketch.lengths, length, size.checked_sub(length.covers.len())?.max(1))?;
    let chain: Vec<&Length> = sketch.lengths.iter().filter(|it| growth.reaches(it)).collect();
    if size < 256 && chain.iter().all(|it| it.wire != BYTE)
        || tester.taken(at, &growth.apply(&sketch, &sketch.lengths))? != Taken::Refused
    {
        return None;
    }
    let readings: Vec<Vec<Length>> = chain.iter().map(|it| other_readings(&sketch, it)).collect();
    let one = chain.iter().zip(&readings).flat_map(|(old, all)| all.iter().map(|new| vec![(*old, new)]));
    let all_as = |like: &dyn Fn(Wire) -> bool| {
        chain
            .iter()
            .zip(&readings)
            .filter_map(|(old, all)| Some((*old, all.iter().find(|new| like(new.wire))?)))
            .collect::<Vec<_>>()
    };
    let schemes = [Varint::Leb128, Varint::Ber]
        .map(|it| all_as(&|wire| matches!(wire, Wire::Varint { scheme, .. } if scheme == it)));
    let orders = [false, true].map(|little| all_as(&|wire| number::is_little(wire) == Some(little)));
    for changes in one.chain(schemes).chain(orders).filter(|changes| !changes.is_empty()) {
        let lengths = changes.iter().fold(sketch.lengths.clone(), |all, (old, new)| with(&without(&all, old), new));
        let taken = tester.taken(at, &growth.apply(&sketch, &lengths))?;
        // A plain byte that is written as a varint states a wrong length, on which a target may well fail.
        let is_proof = taken.is_accepted()
            || (taken == Taken::Failed && changes.iter().all(|(old, _)| old.wire != BYTE || size < 256));
        if is_proof {
            changes.iter().for_each(|(old, new)| adopt(tester, at, old, new));
            break;
        }
    }
    let sketch = tester.sketch_mut(at);
    sketch.lists = super::lists::find(sketch);
    Some(())
}

/// Doubles the last item of each counted list, with and without its count.
fn counts(tester: &mut Tester, at: usize) -> Option<()> {
    let sketch = tester.sketch(at).clone();
    for (nth, list) in sketch.lists.iter().enumerate() {
        let (Some((field, wire)), Some(last)) = (&list.count, list.items.last()) else { continue };
        let growth = Growth { old: last.clone(), new: sketch.bytes[last.clone()].repeat(2) };
        let raised = |mut probe: Sketch| {
            probe.replace(field.clone(), &number::write(*wire, list.items.len() as u64 + 1));
            probe
        };
        let grown = growth.apply(&sketch, &sketch.lengths);
        let (stale, empty) = (tester.taken(at, &grown)?, tester.taken(at, &raised(sketch.clone()))?);
        let right = tester.taken(at, &raised(grown))?;
        let list = &mut tester.sketch_mut(at).lists[nth];
        if right.is_accepted() && stale.min(empty) < right {
            list.sure = Sure::Confirmed;
        } else if stale.is_accepted() && right == Taken::Refused {
            list.count = None;
        }
    }
    Some(())
}
