//! Which part of a run a folder holds.

use serde::{Deserialize, Serialize};

/// Shards count from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shards {
    /// How many the run was split into.
    pub count: u32,
    /// Those that the folder holds, in order.
    pub held: Vec<u32>,
    /// Those of them that have not come to their end.
    pub unfinished: Vec<u32>,
    /// The number of systematic cases in the whole run.
    pub planned: u64,
}

impl Shards {
    pub fn missing(&self) -> Vec<u32> {
        (1..=self.count).filter(|index| self.held.binary_search(index).is_err()).collect()
    }
}
