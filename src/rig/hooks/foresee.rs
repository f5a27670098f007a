//! Working out a case before it runs, as if the program will offer what it did when recorded. It mostly does, and then
//! the whole case takes one message each way.

use super::Hooks;
use crate::campaign::Style;
use crate::rig::Rig;
use midfuzz_capturers::hook::Foresight;
use midfuzz_core::case::{Case, Edit};
use midfuzz_core::exchange::{Ending, Exchange};
use midfuzz_core::script::{Drive, Script};

/// The most hooks, and about the most bytes, that are answered ahead.
pub(super) const MOST_FORESEEN: (usize, usize) = (64, 64 << 10);
/// A program whose values differ each time is mostly not answered ahead: after this many surprises, once in as many.
const SURPRISES: u32 = 32;

pub(crate) struct Foreseen {
    pub(super) answers: Foresight,
    /// How many hooks are answered, and how the case ends if the program reaches just those.
    pub(super) hooks: usize,
    pub(super) ending: Ending,
}

impl Foreseen {
    pub(super) fn of(script: &Script, edits: &[Edit]) -> Foreseen {
        let mut exchange = Exchange::new(script, edits, Drive::Live, false);
        let (channel, mut answers, mut hooks) = (exchange.open_hooks(), Foresight::default(), 0);
        for (_, said) in script.conversation.sent().take(MOST_FORESEEN.0) {
            if hooks > 0 && answers.size() + said.bytes.len() > MOST_FORESEEN.1 {
                break;
            }
            answers.add(&said.bytes, exchange.offer(0, channel, said.bytes.clone()).as_deref());
            hooks += 1;
        }
        Foreseen { answers, hooks, ending: exchange.finish() }
    }
}

impl Hooks {
    /// Only a fork server tells how far a case came.
    pub(super) fn has_server(&self) -> bool {
        self.running.is_some_and(|(_, forks)| forks)
    }

    pub(super) fn is_worth_foreseeing(&self) -> bool {
        self.surprises < SURPRISES || self.surprises.is_multiple_of(SURPRISES)
    }
}

impl Rig {
    /// For a case that will run soon. It is quicker for many in a row than for each between two runs of the program.
    pub(crate) fn foresee(&self, case: &Case) -> Option<Foreseen> {
        let is_likely = self.hooks.as_ref().is_some_and(|hooks| hooks.has_server() && hooks.surprises < SURPRISES);
        let is_plain = self.style == Style::Hooked && self.comparer.is_none();
        let script = &self.parts.get(case.conversation).filter(|_| is_likely && is_plain)?.script;
        let foreseen = script.repairs.is_empty().then(|| Foreseen::of(script, &case.edits))?;
        Some(foreseen).filter(|it| it.answers.size() <= 16 * MOST_FORESEEN.1)
    }

    /// Gives the next case what `foresee` made of it.
    pub(crate) fn expect(&mut self, foreseen: Option<Foreseen>) {
        if let Some(hooks) = &mut self.hooks {
            hooks.foreseen = foreseen;
        }
    }
}
