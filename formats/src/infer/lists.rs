//! Seeing lists in the lengths of a message, and the fields that count their items.

use super::number::{self, FIXED, Span, holds, is_little, overlaps};
use super::sketch::{Length, List, Measure, Sketch, Sure};
use midfuzz_core::format::Wire;

/// The most bytes between one item's value and the next one's length.
const BETWEEN: usize = 8;

/// Lists of one item are among them, as guesses that only the target can confirm.
pub(super) fn find(sketch: &Sketch) -> Vec<List> {
    let is_near = |it: &&Length| it.measure == Measure::Bytes && it.covers.start - it.at.end <= 4;
    let around = |length: &Length| {
        let outer = sketch.lengths.iter().filter(|it| holds(&it.covers, &length.at)).map(|it| it.covers.clone());
        outer.min_by_key(Span::len).unwrap_or(sketch.magic..sketch.body_end())
    };
    let mut rows: Vec<(Span, Vec<&Length>)> = Vec::new();
    for length in sketch.lengths.iter().filter(is_near).filter(|_| !sketch.is_text) {
        let parent = around(length);
        let step =
            |before: &Length, after: &Length| after.at.start.checked_sub(before.end()).filter(|it| *it <= BETWEEN);
        let form = |it: &Length| (it.wire, it.covers.start - it.at.end, it.bias);
        let goes_on = |row: &[&Length]| {
            let (last, next) = (row[row.len() - 1], step(row[row.len() - 1], length));
            form(last) == form(length) && next.is_some() && row.get(1).is_none_or(|second| step(row[0], second) == next)
        };
        match rows.iter_mut().rfind(|(around, _)| *around == parent).filter(|(_, row)| goes_on(row)) {
            Some((_, row)) => row.push(length),
            None => rows.push((parent, vec![length])),
        }
    }
    rows.iter().filter_map(|(parent, row)| list(sketch, parent, row)).collect()
}

fn list(sketch: &Sketch, parent: &Span, row: &[&Length]) -> Option<List> {
    let (first, last) = (row[0], row[row.len() - 1]);
    let between = row.get(1).map(|second| second.at.start - first.end());
    // What lies between two items is a tag, unless the last item has it too.
    let closing =
        sketch.sums.iter().find(|sum| sum.at.start == first.end() && sum.at.end <= parent.end.max(last.end() + 4));
    let trailer = closing
        .map(|sum| sum.at.len())
        .or(parent.end.checked_sub(last.end()).filter(|it| Some(*it) == between && first.at.start < parent.start + it));
    let trailer = trailer.filter(|it| Some(*it) <= between).unwrap_or(0);
    let tags = between.map_or(vec![0, 1], |between| vec![between - trailer]);
    tags.into_iter().find_map(|tag| {
        let start = first.at.start.checked_sub(tag).filter(|start| *start >= parent.start)?;
        let items: Vec<Span> = row.iter().map(|it| it.at.start - tag..it.end() + trailer).collect();
        let all = start..last.end() + trailer;
        let is_own =
            |span: &Span| !overlaps(span, &all) || holds(span, &all) || items.iter().any(|item| holds(item, span));
        let lengths = sketch.lengths.iter().map(|it| {
            if overlaps(&it.at, &all) || holds(&all, &it.covers) && it.covers != all {
                it.at.start..it.end()
            } else {
                it.covers.clone()
            }
        });
        let sums = sketch.sums.iter().flat_map(|sum| {
            sum.covers.iter().map(|covers| {
                if holds(covers, &all) {
                    covers.clone()
                } else if overlaps(covers, &all) {
                    covers.start.min(sum.at.start)..covers.end.max(sum.at.end)
                } else {
                    sum.at.clone()
                }
            })
        });
        let named = sketch.kind.iter().chain(&sketch.counter).any(|it| overlaps(it, &all));
        if all.end > sketch.bytes.len()
            || named
            || !lengths.chain(sums).chain(sketch.taken().cloned()).all(|it| is_own(&it))
        {
            return None;
        }
        let counted = [1, 2].into_iter().filter(|each| items.len().is_multiple_of(*each)).find_map(|each| {
            let count = count(sketch, parent.start..start, items.len() / each)?;
            Some((items.chunks(each).map(|it| it[0].start..it[each - 1].end).collect::<Vec<_>>(), Some(count)))
        });
        let has_tags = tag + first.covers.start - first.at.end > 0;
        let is_list = items.len() > 2 || (items.len() == 2 && has_tags && all.end >= parent.end);
        let (items, count) =
            counted.filter(|(items, _)| items.len() > 1 || !is_list).or(is_list.then_some((items, None)))?;
        Some(List { sure: if items.len() > 1 { Sure::Likely } else { Sure::Guessed }, items, count })
    })
}

/// The widest integer with this value that ends where the items start, or shortly before.
fn count(sketch: &Sketch, before: Span, value: usize) -> Option<(Span, Wire)> {
    let gaps = 0..if value > 2 { 5 } else { 1 };
    gaps.flat_map(|gap| FIXED[..5].iter().map(move |wire| (gap, *wire))).find_map(|(gap, wire)| {
        let start =
            before.end.checked_sub(gap + number::write(wire, 0).len()).filter(|start| *start >= before.start)?;
        let (read, at) = number::read(wire, &sketch.bytes, start)?;
        let is_named = sketch.kind.iter().chain(&sketch.counter).any(|it| overlaps(it, &at));
        let is_inside = sketch.lengths.iter().any(|it| overlaps(&it.covers, &at) && it.covers.end <= before.end);
        let is_usual = is_little(wire).zip(sketch.little).is_none_or(|(own, usual)| own == usual);
        (read == value as u64 && sketch.is_plain(&at) && is_usual && !is_named && !is_inside).then_some((at, wire))
    })
}
