//! Following a chart on one channel, with the messages at hand and a clock.

use crate::machine::{Configuration, Machine, Step};
use midfuzz_core::chart::{Mark, Tracker};
use midfuzz_core::tree::{Message, Node};
use midfuzz_core::{Name, Side};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Timers taken at one reading of the clock. The rest wait for the next.
const MAX_TIMERS: usize = 10_000;

pub(crate) struct Position<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) at: Configuration,
    /// Every step so far has come to an end.
    pub(crate) settled: bool,
    /// The first reading of the clock.
    origin: Option<u64>,
    /// Microseconds since then.
    pub(crate) now: u64,
}

impl<'a> Position<'a> {
    pub(crate) fn new(machine: &'a Machine, start: &Step) -> Position<'a> {
        Position { machine, at: start.configuration.clone(), settled: start.settled, origin: None, now: 0 }
    }

    pub(crate) fn take(&mut self, name: &Name, by: Option<Side>, fields: Option<&Node>) -> bool {
        let step = self.machine.step(std::mem::take(&mut self.at), name, by, fields, self.now);
        (self.at, self.settled) = (step.configuration, self.settled && step.settled);
        step.charted
    }
}

impl Tracker for Position<'_> {
    fn clock(&mut self, micros: u64) {
        self.now = self.now.max(micros.saturating_sub(*self.origin.get_or_insert(micros)));
        for _ in 0..MAX_TIMERS {
            let Some(step) = self.machine.expire(&self.at, self.now) else { return };
            (self.at, self.settled) = (step.configuration, self.settled && step.settled);
            if !step.settled {
                return;
            }
        }
    }

    fn follow(&mut self, message: &Message) -> bool {
        self.take(&message.name, Some(message.from), Some(&message.tree))
    }

    fn active(&self) -> Vec<Name> {
        self.machine.names(self.machine.atomic(&self.at))
    }

    fn within(&self) -> Vec<Name> {
        self.machine.names(self.machine.active(&self.at).filter(|&state| !self.machine.model.states[state].region))
    }

    fn marked(&self) -> Option<(Mark, Name)> {
        let model = &self.machine.model;
        let marks = self.machine.atomic(&self.at).map(|state| (model.mark(state), state));
        let (mark, state) = marks.filter(|(mark, _)| *mark != Mark::Normal).max()?;
        Some((mark, model.states[state].name.clone()))
    }

    fn key(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.at)
    }
}
