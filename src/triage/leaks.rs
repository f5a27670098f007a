//! The search for memory leaks. LeakSanitizer does not work under ptrace, so cases that passed run once more,
//! untraced and many at a time, and the target is then asked to stop and report.

use super::fuzzer::{Fuzzer, Ticket};
use super::trial::{Trial, checking_leaks};
use crate::rig::{Result, Rig};
use midfuzz_core::case::Case;
use std::time::{Duration, Instant};

const BATCH: usize = 500;
/// For finding the case in a batch that leaks.
const SEARCH_TIME: Duration = Duration::from_secs(30);

impl Fuzzer<'_> {
    pub(crate) fn find_leaks(&mut self, rig: &mut Rig, tickets: &[Ticket], within: Duration) -> Result<()> {
        checking_leaks(rig, |rig| {
            let deadline = Instant::now() + within;
            for batch in tickets.chunks(BATCH).take_while(|_| Instant::now() < deadline) {
                let cases: Vec<Case> = batch.iter().filter_map(|ticket| self.case(ticket)).collect();
                rig.leaks.seen.clear();
                Trial::run(rig, &cases, Duration::ZERO)?;
                for signature in std::mem::take(&mut rig.leaks.seen) {
                    if !self.known.contains_key(&signature) {
                        rig.leaks.sought = Some(signature.clone());
                        self.trace_leak(rig, cases.clone(), &signature)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn trace_leak(&mut self, rig: &mut Rig, cases: Vec<Case>, signature: &str) -> Result<()> {
        let start = Instant::now();
        let mut fails = |cases: &[Case]| {
            let trial = (start.elapsed() < SEARCH_TIME).then(|| Trial::run(rig, cases, Duration::ZERO))?;
            trial.ok().map(|trial| trial.shows(signature))
        };
        let needed = midfuzz_testlogic::reduce(cases, &mut fails);
        let trial = Trial::run(rig, &needed, Duration::ZERO)?;
        match (&trial.symptom, trial.outcomes.last()) {
            (Some(symptom), Some(last)) => {
                self.convict_later(rig, last.clone(), trial.finding(symptom.clone(), needed, 1, 1))
            }
            _ => Ok(()),
        }
    }
}
