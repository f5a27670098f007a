//! Working out cases that will run soon. It is quicker for many in a row than for each between two runs of a program.

use super::Rig;
use super::brief::Written;
use super::hooks::Foreseen;
use crate::campaign::Style;
use midfuzz_core::case::Case;
use midfuzz_core::script::Drive;

/// No larger file is kept until its turn. One from a sample of a quarter of this is not made ahead at all.
const LARGEST_FILE: usize = 64 << 10;

pub(crate) enum Ahead {
    Hooks(Foreseen),
    File(Written),
}

impl Rig {
    pub(crate) fn work_ahead(&self, case: &Case) -> Option<Ahead> {
        let part = self.parts.get(case.conversation).filter(|_| self.comparer.is_none())?;
        let script = Some(&part.script).filter(|script| script.repairs.is_empty())?;
        let is_small =
            || script.conversation.sent().map(|(_, said)| said.bytes.len()).sum::<usize>() <= LARGEST_FILE / 4;
        match self.style {
            Style::Hooked => self.hooks.as_ref()?.foresee(script, &case.edits).map(Ahead::Hooks),
            Style::Reader if part.baseline.drive == Drive::Replay && is_small() => {
                let written = Written::of(script, &case.edits, Drive::Replay, None);
                (written.bytes.len() <= LARGEST_FILE).then_some(Ahead::File(written))
            }
            _ => None,
        }
    }

    /// Gives the next case what `work_ahead` made of it.
    pub(crate) fn expect(&mut self, ahead: Option<Ahead>) {
        self.ahead = ahead;
    }
}
