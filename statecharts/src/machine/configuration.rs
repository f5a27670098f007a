//! All that a machine remembers between two steps, as a small value that can be cloned, compared and hashed.

use crate::script::Value;
use midfuzz_core::Name;
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Configuration {
    /// A bit for each state, set if it is active; then, for each history, one for each state that its parent holds.
    pub(super) bits: Box<[u64]>,
    /// In the order of `Machine::variables`.
    pub(crate) values: Box<[Value]>,
    /// Deferred events as they came, and then timers by their time.
    pub(super) waiting: Vec<Waiting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Waiting {
    /// In microseconds; `None` if it is deferred. An explorer has no clock, so there it is the delay.
    pub(super) due: Option<u64>,
    pub(super) cause: Cause,
    /// What `cancel` calls it.
    pub(super) id: Option<Name>,
}

/// What makes the machine look for transitions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    Message(Name, Option<midfuzz_core::Side>),
    /// By a script, or by the machine itself; with its data.
    Raised(Name, Value),
    /// This state is complete.
    Done(usize),
    /// The time of this transition is up.
    Timeout(usize),
}

impl Configuration {
    pub(crate) fn is_active(&self, state: usize) -> bool {
        self.bits[state / 64] >> (state % 64) & 1 == 1
    }

    /// When the last event that a script has sent is due.
    pub(crate) fn longest_delay(&self) -> u64 {
        let sent = self.waiting.iter().filter(|it| matches!(it.cause, Cause::Raised(..)));
        sent.filter_map(|it| it.due).max().unwrap_or(0)
    }

    pub(super) fn set(&mut self, bit: usize, on: bool) {
        self.bits[bit / 64] = self.bits[bit / 64] & !(1 << (bit % 64)) | u64::from(on) << (bit % 64);
    }

    /// The bits that are set in `range`, in order.
    pub(super) fn ones(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            while next < range.end {
                let rest = self.bits[next / 64] >> (next % 64);
                if rest != 0 {
                    next += rest.trailing_zeros() as usize + 1;
                    return (next <= range.end).then(|| next - 1);
                }
                next = (next / 64 + 1) * 64;
            }
            None
        })
    }
}
