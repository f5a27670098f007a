//! Anomalies and root causes, wired up.
//!
//! In a run, each worker's `lookout` judges the cases' events. At its end the parent has `explain` rank each finding
//! among the incidents of a `library`, by the `attributes` that a worker measures. For the commands, `traces` and
//! `incidents` read users' files, and the `sampler` measures a process that runs.

mod attributes;
mod explain;
pub(crate) mod incidents;
mod library;
mod lookout;
pub(crate) mod sampler;
pub(crate) mod traces;

pub(crate) use attributes::{Subject, measure};
pub(crate) use explain::{explain, open_knowledge, tell};
pub(crate) use library::{Library, incident};
pub(crate) use lookout::Lookout;

use crate::rig::Rig;
use midfuzz_core::case::{Case, Series};
use midfuzz_core::outcome::Outcome;
use midfuzz_testlogic::anomaly::{Occurrence, events_of};

/// What describes an incident, by names in lower case.
pub(crate) type Attributes = std::collections::BTreeMap<String, f64>;

fn valid(conversation: usize) -> Case {
    Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: Vec::new() }
}

/// Of the case that ran last.
fn occurrences(rig: &Rig, outcome: &Outcome) -> Vec<Occurrence> {
    let (script, reading) = (&rig.parts[outcome.case.conversation].script, &rig.tap.last);
    events_of(script, outcome.transcript.as_ref().unwrap_or(&Default::default()), &reading.calls, &reading.log)
}
