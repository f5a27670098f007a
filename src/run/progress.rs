//! What the user sees while a run goes on, on standard error: a bar on a terminal, and plain lines elsewhere.

use super::ledger::Ledger;
use super::summary::{count, reached};
use crate::campaign::Campaign;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use midfuzz_core::finding::Finding;
use midfuzz_core::text::inert;
use std::io::Write;
use std::time::{Duration, Instant};

const LINE_EVERY: Duration = Duration::from_secs(5);
const STEPS: u64 = 1000;

pub(super) struct Progress {
    bar: ProgressBar,
    cases: Option<u64>,
    time: Option<Duration>,
    /// The counts that a resumed run began with: all cases, and planned ones.
    at_start: (u64, u64),
    last_line: Instant,
    in_cases: bool,
}

/// One line for the user. It may hold a target's text.
pub(crate) fn say(line: &str) {
    _ = writeln!(std::io::stderr(), "{}", inert(line));
}

impl Progress {
    pub(super) fn new(campaign: &Campaign, ledger: &Ledger) -> Progress {
        let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::stderr_with_hz(10));
        bar.set_style(ProgressStyle::with_template("{bar:10} {percent:>3}% {wide_msg}").expect("a valid template"));
        let at_start = (ledger.cases, ledger.planned_done);
        Progress {
            bar,
            cases: campaign.cases,
            time: campaign.time,
            at_start,
            last_line: Instant::now(),
            in_cases: true,
        }
    }

    pub(super) fn show(&mut self, ledger: &Ledger) {
        if !self.in_cases || (self.bar.is_hidden() && self.last_line.elapsed() < LINE_EVERY) {
            return;
        }
        let seconds = ledger.started.elapsed().as_secs_f64().max(0.001);
        let share = |done: u64, start: u64, all: u64| {
            done.saturating_sub(start) as f64 / all.saturating_sub(start).max(1) as f64
        };
        let by_cases = self.cases.map(|bound| share(ledger.cases, self.at_start.0, bound));
        let by_time = self.time.map(|time| seconds / time.as_secs_f64());
        let by_plan = || share(ledger.planned_done, self.at_start.1, ledger.info.planned);
        let done = by_cases.into_iter().chain(by_time).reduce(f64::max).unwrap_or_else(by_plan).min(1.0);
        let left = Duration::try_from_secs_f64((seconds / done - seconds).ceil());
        let line = format!(
            "{}, {:.0} a second, {}{}{}",
            count(ledger.cases, "case"),
            ledger.cases.saturating_sub(self.at_start.0) as f64 / seconds,
            count(ledger.findings().len() as u64, "finding"),
            left.map(|left| format!(", {} left", humantime::format_duration(left))).unwrap_or_default(),
            // Last, since a narrow terminal cuts the line.
            ledger.info.coverage.as_ref().map(|coverage| format!(", {}", reached(coverage))).unwrap_or_default(),
        );
        if self.bar.is_hidden() {
            self.last_line = Instant::now();
            say(&line);
        }
        self.bar.set_position((done * STEPS as f64) as u64);
        self.bar.set_message(line);
    }

    pub(super) fn announce(&self, finding: &Finding) {
        self.bar.suspend(|| say(&format!("found {}: {}", finding.id(), finding.title)));
    }

    /// The cases are over, and this is going on.
    pub(super) fn stage(&mut self, name: &'static str) {
        self.in_cases = false;
        self.bar.set_position(STEPS);
        self.bar.set_message(name);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
