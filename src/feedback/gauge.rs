//! The rig's view of the coverage map: cleared before each case, and read after it.

use super::Feedback;
use crate::campaign::Campaign;
use crate::rig::{Halt, Result};
use midfuzz_core::coverage::{Comparison, Hit};
use midfuzz_targets::Exit;
use midfuzz_targets::coverage::Map;

#[derive(Default)]
pub(crate) struct Gauge {
    /// Made before the first target starts, and given up if that leaves it untouched.
    map: Option<Map>,
    /// Cases are measured.
    pub(super) on: bool,
    /// The next case's comparisons are wanted.
    pub(super) noting: bool,
    /// Of the last case.
    pub(super) hits: Vec<Hit>,
    pub(super) comparisons: Vec<Comparison>,
    /// How a target that lives for one case ended.
    pub(crate) status: i32,
}

impl Gauge {
    pub(crate) fn new(campaign: &Campaign) -> Result<Gauge> {
        let map = match campaign.feedback {
            _ if campaign.target.is_none() => None,
            Feedback::Auto => Map::new().ok(),
            Feedback::Edges => Some(Map::new().map_err(|error| {
                Halt::Broken(format!("cannot make the shared memory for coverage: {error}; try `--feedback replies`"))
            })?),
            Feedback::Replies | Feedback::None => None,
        };
        Ok(Gauge { map, ..Gauge::default() })
    }

    /// For the target alone.
    pub(crate) fn environment(&self) -> impl Iterator<Item = (String, String)> {
        self.map.iter().flat_map(Map::environment)
    }

    pub(super) fn is_instrumented(&mut self) -> bool {
        self.map.as_mut().is_some_and(Map::is_used)
    }

    pub(super) fn give_up(&mut self) {
        *self = Gauge::default();
    }

    pub(crate) fn before_case(&mut self) {
        if let Some(map) = self.map.as_mut().filter(|_| self.on) {
            map.clear(self.noting);
        }
    }

    pub(crate) fn after_case(&mut self, exit: Option<Exit>) {
        self.status = if let Some(Exit::Code(code)) = exit { code } else { 0 };
        if let Some(map) = self.map.as_mut().filter(|_| self.on) {
            map.read(&mut self.hits);
            self.comparisons = if self.noting { map.comparisons() } else { Vec::new() };
        }
    }
}
