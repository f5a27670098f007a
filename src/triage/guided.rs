//! The fuzzer's use of feedback and anomalies. A guided case is made shortly before it runs, from all that is known by then.

use super::{Fuzzer, Ticket};
use crate::feedback::{Feedback, Guidance, Orders};
use crate::precursors::Lookout;
use crate::rig::{Result, Rig};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::outcome::Outcome;
use midfuzz_reports::Notice;
use midfuzz_testlogic::Gain;

impl Fuzzer<'_> {
    /// Gives what guides the run, if anything does.
    pub(crate) fn begin_guidance(&mut self, rig: &mut Rig, orders: &Orders) -> Result<Option<Feedback>> {
        self.lookout = Lookout::begin(rig)?;
        self.guidance = Guidance::begin(rig, &self.plan, orders)?;
        Ok(self.guidance.as_ref().map(|guidance| guidance.by))
    }

    pub(crate) fn adopt(&mut self, gains: &[Gain], study: bool) {
        if let Some(guidance) = &mut self.guidance {
            gains.iter().for_each(|gain| guidance.guide.adopt(gain, study));
        }
    }

    pub(crate) fn take_gains(&mut self) -> Vec<Gain> {
        self.guidance.as_mut().map(|guidance| guidance.guide.take_gains()).unwrap_or_default()
    }

    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        self.lookout.as_mut().map(|lookout| std::mem::take(&mut lookout.notices)).unwrap_or_default()
    }

    /// `None` for a ticket of another kind.
    pub(super) fn make_guided(&mut self, ticket: &Ticket) -> Option<(Ticket, Case)> {
        let &Ticket::Planned(id) = ticket else { return None };
        let case = self.guidance.as_mut().filter(|_| id.series == Series::Guided)?.guide.next(&self.plan, id)?;
        Some((Ticket::made(&case), case))
    }

    pub(super) fn attempt_and_learn(&mut self, rig: &mut Rig, case: Case) -> Result<Outcome> {
        let outcome = match &mut self.guidance {
            Some(guidance) => guidance.attempt(rig, &self.plan, case),
            None => rig.attempt(case),
        }?;
        if let Some(is_striking) = self.lookout.as_mut().and_then(|lookout| lookout.observe(rig, &outcome)) {
            self.guidance.iter_mut().for_each(|guidance| guidance.guide.follow(&outcome, is_striking));
        }
        Ok(outcome)
    }
}
