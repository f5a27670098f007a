//! A worker's part: measures the valid conversations, shows each case to its guide, and asks it for guided ones.

use super::{Feedback, Orders};
use crate::rig::{Halt, Result, Rig};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::coverage::Hit;
use midfuzz_core::outcome::{Outcome, Verdict};
use midfuzz_testlogic::{Guide, Plan};
use std::time::{Duration, Instant};

/// Each valid conversation is run so often to see which edges vary, or the least if that takes too long.
const RUNS: usize = 8;
const LEAST_RUNS: usize = 2;
const RUNS_TIME: Duration = Duration::from_secs(2);

const NOT_INSTRUMENTED: &str = "`feedback` is `edges`, but the target wrote no coverage. Build it with `afl-cc`, or with \
    `-fsanitize-coverage` and midfuzz's runtime (see docs/coverage.md), and let it keep its environment; or use `--feedback replies`";

pub(crate) struct Guidance {
    pub(crate) by: Feedback,
    pub(crate) guide: Guide,
}

impl Guidance {
    /// `None` if nothing guides the run.
    pub(crate) fn begin(rig: &mut Rig, plan: &Plan, orders: &Orders) -> Result<Option<Guidance>> {
        let is_first = orders.worker == 0;
        let by = if is_first { settle(rig)? } else { orders.by };
        if by == Feedback::Edges {
            rig.gauge.on = true
        } else {
            rig.gauge.give_up()
        }
        if by == Feedback::None {
            return Ok(None);
        }
        let scripts = rig.parts.iter().map(|part| part.script.clone()).collect();
        let mut guide = Guide::new(plan, scripts, orders.seed, by == Feedback::Edges).map_err(Halt::Broken)?;
        let time = RUNS_TIME / rig.parts.len().max(1) as u32;
        for conversation in 0..rig.parts.len() {
            let runs = match by {
                _ if !is_first => Vec::new(),
                Feedback::Edges => measure(rig, conversation, time)?,
                _ => vec![guide.recorded_replies(conversation)],
            };
            guide.begin(conversation, &runs, conversation % orders.workers == orders.worker);
        }
        if is_first && by == Feedback::Edges {
            rig.fresh()?;
        }
        Ok(Some(Guidance { by, guide }))
    }

    /// Runs a case and learns from it.
    pub(crate) fn attempt(&mut self, rig: &mut Rig, plan: &Plan, case: Case) -> Result<Outcome> {
        rig.gauge.noting = self.guide.wants_comparisons(case.id);
        let outcome = rig.attempt(case);
        rig.gauge.noting = false;
        let outcome = outcome?;
        if self.by == Feedback::Replies && matches!(outcome.verdict, Verdict::Pass | Verdict::Fail(_)) {
            rig.gauge.hits = self.guide.replies(&outcome, rig.gauge.status);
        }
        self.guide.observe(plan, &outcome, &rig.gauge.hits, &rig.gauge.comparisons);
        Ok(outcome)
    }
}

fn settle(rig: &mut Rig) -> Result<Feedback> {
    let campaign = rig.campaign.clone();
    if matches!(campaign.feedback, Feedback::Replies | Feedback::None) {
        return Ok(campaign.feedback);
    }
    // In a resumed run, a target that is started for each case has not run yet.
    if rig.style.starts_for_each_case() && !rig.gauge.is_instrumented() && !rig.parts.is_empty() {
        run_valid(rig, 0)?;
    }
    match campaign.feedback {
        _ if rig.gauge.is_instrumented() => Ok(Feedback::Edges),
        Feedback::Edges => Err(Halt::Broken(NOT_INSTRUMENTED.into())),
        _ if campaign.cases.is_some() || campaign.time.is_some() => Ok(Feedback::Replies),
        _ => Ok(Feedback::None),
    }
}

/// Whether it passed.
fn run_valid(rig: &mut Rig, conversation: usize) -> Result<bool> {
    let case = Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: Vec::new() };
    let passed = rig.attempt(case)?.verdict == Verdict::Pass;
    if !passed {
        rig.retire();
    }
    Ok(passed)
}

fn measure(rig: &mut Rig, conversation: usize, time: Duration) -> Result<Vec<Vec<Hit>>> {
    let (start, mut runs) = (Instant::now(), Vec::new());
    for _ in (0..RUNS).take_while(|done| *done < LEAST_RUNS || start.elapsed() < time) {
        if run_valid(rig, conversation)? {
            runs.push(rig.gauge.hits.clone());
        }
    }
    Ok(runs)
}
