//! Waiting for a long message in time that grows with its size, and not with its size times its reads. A skim jumps
//! over what earlier reads settled, only to learn whether the message is whole; then it is parsed from its start.

use super::parse::{Parser, parse};
use super::program::{Op, Program};
use midfuzz_core::codec::{Parsed, Progress, Variables};
use midfuzz_core::{Bytes, Side};

/// Less input than this is read again, which costs less than notes do.
const LEAST_INPUT: usize = 2048;
/// The fewest bytes that are worth a note.
pub(super) const STRIDE: usize = 256;

pub(super) struct Skim<'a> {
    progress: &'a mut Progress,
    /// Items were left out, so the tree is of no use.
    pub(super) jumped: bool,
}

pub(super) fn resume(
    program: &Program,
    progress: &mut Progress,
    variables: &mut Variables,
    from: Side,
    input: &Bytes,
    last: bool,
) -> Parsed {
    let worthwhile = !last && input.len() >= LEAST_INPUT;
    if worthwhile && progress.variables != *variables {
        *progress = Progress { variables: variables.clone(), ..Progress::default() };
    }
    let parsed = parse(program, worthwhile.then_some(Skim { progress, jumped: false }), variables, from, input, last);
    if !matches!(parsed, Parsed::More { .. }) {
        (progress.marks, progress.kept) = Default::default();
    }
    parsed
}

impl Parser<'_> {
    /// What was noted of `op` at the bit `start`. Only what may wait for more input has notes.
    pub(super) fn recall(&self, op: &Op, start: usize) -> Option<[usize; 3]> {
        self.skim.as_ref().filter(|_| self.open)?.progress.marks.get(&(op.field.element, start)).copied()
    }

    pub(super) fn note(&mut self, op: &Op, start: usize, mark: [usize; 3]) {
        if let Some(skim) = self.skim.as_mut().filter(|_| self.open) {
            skim.progress.marks.insert((op.field.element, start), mark);
        }
    }

    /// The place for what does not fit in a note.
    pub(super) fn kept(&mut self) -> Option<&mut Option<Box<dyn std::any::Any + Send + Sync>>> {
        self.skim.as_mut().filter(|_| self.open).map(|skim| &mut skim.progress.kept)
    }

    /// Moves past the items of a repeat that earlier reads settled, and gives their number.
    pub(super) fn jump(&mut self, repeat: &Op) -> usize {
        let mark = self.recall(repeat, self.at).filter(|_| repeat.skippable);
        let (Some([at, items, _]), Some(skim)) = (mark, &mut self.skim) else { return 0 };
        (self.at, skim.jumped) = (at, true);
        items
    }
}
