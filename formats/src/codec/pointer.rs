//! Where a parsed byte lies after edits, so that a pointer to it can follow. Edited nodes have forgotten where they
//! were, so their place is told by the unedited leaves around them.

use super::write::Writer;

/// The leaves that are still as they were parsed, as (buffer, old offset, slot), sorted.
pub(super) struct Moves(Vec<(usize, usize, usize)>);

impl Moves {
    pub(super) fn new(writer: &Writer) -> Moves {
        let leaves = writer.slots.iter().enumerate().filter(|(_, slot)| {
            slot.children.is_empty() && !slot.bits.is_empty() && !slot.op.element.stance.is_virtual()
        });
        let mut known: Vec<_> =
            leaves.filter_map(|(index, slot)| Some((slot.buffer, slot.node.source.as_ref()?.offset, index))).collect();
        known.sort_by_key(|&(buffer, offset, index)| (buffer, offset, writer.slots[index].bits.start));
        // Of a leaf that was doubled the first copy counts, and of the bit fields in a byte the first.
        known.dedup_by_key(|&mut (buffer, offset, _)| (buffer, offset));
        Moves(known)
    }

    /// The value that the pointer at `index` needs, to point at what `old` pointed at.
    pub(super) fn follow(&self, writer: &Writer, index: usize, base: Option<usize>, old: i128) -> Option<i128> {
        let buffer = writer.slots[base.unwrap_or(index)].buffer;
        let (old_base, new_base) =
            base.map_or((0, 0), |base| (old_start(writer, base), writer.slots[base].bytes().start));
        let target = old_base.checked_add(old.try_into().ok()?)?;
        let before = self.0[..self.0.partition_point(|&(it, offset, _)| (it, offset) <= (buffer, target))].last();
        let Some(&(_, offset, leaf)) = before.filter(|(it, ..)| *it == buffer) else { return Some(old) };
        let (new, old_size) = (writer.slots[leaf].bytes(), writer.slots[leaf].node.source.as_ref()?.bytes.len());
        let moved = match target - offset {
            inside if inside < old_size => new.start + inside,
            beyond => new.end.checked_add(beyond - old_size)?,
        };
        Some(moved as i128 - new_base as i128)
    }
}

/// Where a node started when it was parsed.
fn old_start(writer: &Writer, index: usize) -> usize {
    let slot = &writer.slots[index];
    let parent = &writer.slots[slot.parent];
    match &slot.node.source {
        Some(source) => source.offset,
        None if index == 0 => 0,
        None if index == parent.children.start && parent.buffer != slot.buffer => 0,
        None if index == parent.children.start => old_start(writer, slot.parent),
        None => match &writer.slots[index - 1].node.source {
            Some(before) => before.offset + before.bytes.len(),
            None => first_kept(writer, index)
                .map_or(slot.bytes().start, |(old, new)| old.saturating_sub(new - slot.bytes().start)),
        },
    }
}

/// The old and new offsets of the first unedited node inside `index`.
fn first_kept(writer: &Writer, index: usize) -> Option<(usize, usize)> {
    let slot = &writer.slots[index];
    let mut children = slot.children.clone().filter(|&child| writer.slots[child].buffer == slot.buffer);
    let own = slot.node.source.as_ref().map(|source| (source.offset, slot.bytes().start));
    own.or_else(|| children.find_map(|child| first_kept(writer, child)))
}
