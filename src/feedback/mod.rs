//! Coverage feedback, wired up: the rig's gauge reads each case's coverage, a worker's guidance makes guided cases from
//! it, and the parent's pool stores what workers gain and hands it on to the others.

mod gauge;
mod guidance;
mod pool;

pub(crate) use gauge::Gauge;
pub(crate) use guidance::Guidance;
pub(crate) use pool::Pool;

use midfuzz_testlogic::Gain;
use serde::{Deserialize, Serialize};

/// What guides a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Feedback {
    /// Edges if the target is instrumented; else replies, if the run has a bound.
    #[default]
    Auto,
    Edges,
    Replies,
    None,
}

impl Feedback {
    pub(crate) const ALL: [Feedback; 4] = [Feedback::Auto, Feedback::Edges, Feedback::Replies, Feedback::None];
    pub(crate) const NAMES: [&str; 4] = ["auto", "edges", "replies", "none"];

    pub(crate) fn name(self) -> &'static str {
        Feedback::NAMES[self as usize]
    }
}

/// What a worker needs to begin. The first worker settles `by`, and measures the valid conversations for all.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    by: Feedback,
    worker: usize,
    workers: usize,
    seed: u64,
}

/// From a worker that has begun.
pub(crate) type Begun = (Feedback, Vec<Gain>);
