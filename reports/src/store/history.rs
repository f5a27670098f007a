//! What a run records for its reports alone: the plan's counts, the files that were tested, and its course in time.

use super::{Inputs, RunInfo, Store, StoreError};
use midfuzz_core::Name;
use midfuzz_core::focus::Focus;
use serde::{Deserialize, Serialize};

const CENSUS: &str = "plan";
const MOST_MOMENTS: usize = 120;

/// The systematic plan in numbers, so that a report can say what was never reached and yet run no algorithm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Census {
    /// Each with a line on what it tries, and the weaknesses that it looks for.
    pub algorithms: Vec<(Name, String, Vec<u32>)>,
    pub cases: Vec<(Focus, u64)>,
}

/// A file of the target: its program, or one that its command names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestedFile {
    pub path: String,
    pub sha256: String,
    pub size: u64,
    /// The system's package that holds it, with its version.
    pub package: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Milestone {
    pub seconds: f64,
    pub cases: u64,
    pub findings: u64,
}

impl Census {
    /// Adds it to what a new run is made of.
    pub fn add_to(&self, inputs: &mut Inputs) {
        inputs.documents.extend(serde_json::to_string(self).ok().map(|json| (CENSUS.to_owned(), json)));
    }
}

impl Store {
    /// Empty for a run with no plan, such as a standing proxy's.
    pub(crate) fn census(&self) -> Result<Census, StoreError> {
        self.document(CENSUS).map(Option::unwrap_or_default)
    }
}

impl RunInfo {
    /// Notes where the run stands at `seconds`. Of too many moments, the one in the thickest stretch goes; one with a
    /// new finding goes last.
    pub fn note_moment(&mut self, cases: u64, findings: u64) {
        let moments = &mut self.timeline;
        moments.push(Milestone { seconds: (self.seconds * 1000.0).round() / 1000.0, cases, findings });
        if moments.len() > MOST_MOMENTS {
            let loss = |at: &usize| {
                let span = moments[at + 1].seconds - moments[at - 1].seconds;
                (moments[*at].findings > moments[at - 1].findings, (span * 1000.0) as u64)
            };
            let least = (1..moments.len() - 1).min_by_key(loss);
            moments.remove(least.unwrap_or(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_stays_short_and_even_and_keeps_each_finding() {
        let mut info = RunInfo::default();
        for n in 1..=5000 {
            info.seconds = n as f64;
            info.note_moment(n, u64::from(n >= 777));
        }
        let cases: Vec<u64> = info.timeline.iter().map(|moment| moment.cases).collect();
        assert!(cases.len() == MOST_MOMENTS && [1, 777, 5000].iter().all(|at| cases.contains(at)));
        assert!(cases.windows(2).all(|pair| pair[1] - pair[0] < 150), "{cases:?}");
    }
}
