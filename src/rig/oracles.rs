//! The oracles of a rig. They have the last word on a case that was delivered and that nothing else has failed.

use super::{Part, Played, Result, Rig};
use midfuzz_core::case::Case;
use midfuzz_core::oracle::{Observation, Oracle};
use midfuzz_core::outcome::Verdict;
use midfuzz_targets::Exit;

#[derive(Default)]
pub(super) struct Oracles {
    all: Vec<Box<dyn Oracle>>,
    /// What the campaign's patterns have taken of the log in this case.
    pub(super) log: Vec<u8>,
}

impl Rig {
    /// They are asked in the order that they were added.
    pub(crate) fn add_oracle(&mut self, oracle: Box<dyn Oracle>) {
        self.oracles.all.push(oracle);
    }

    /// The first failure. With none, the first doubt, or else a pass.
    pub(super) fn consult_oracles(&mut self, part: &Part, case: &Case, played: &Played) -> Result<Verdict> {
        let mut verdict = Verdict::Pass;
        if self.oracles.all.is_empty() {
            return Ok(verdict);
        }
        let mut log = std::mem::take(&mut self.oracles.log);
        if self.oracles.all.iter().any(|oracle| oracle.reads_log()) {
            log.extend(self.take_log()?);
        }
        let mut seen = Observation::new(&part.script, case, played.ending.answer, &played.ending.transcript);
        seen.log = &log;
        seen.exit = played.study.exit.and_then(|exit| if let Exit::Code(code) = exit { Some(code) } else { None });
        for at in 0..self.oracles.all.len() {
            match self.oracles.all[at].judge(&seen) {
                Ok(None) => {}
                Ok(symptom) => return Ok(self.with_log(symptom)?.map_or(verdict, |it| Verdict::Fail(Box::new(it)))),
                Err(reason) if verdict == Verdict::Pass => verdict = Verdict::Inconclusive(reason),
                Err(_) => {}
            }
        }
        Ok(verdict)
    }
}
