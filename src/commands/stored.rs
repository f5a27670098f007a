//! What `replay` and `regress` share: opening a run folder, and running its cases again on a fresh target.

use crate::campaign::{Campaign, Flags};
use crate::failure::Failure;
use crate::run::{say, trust};
use crate::setup::Setup;
use crate::worker::{Crew, Reply, Request, Tried, out_of_turn};
use midfuzz_core::case::Case;
use midfuzz_core::finding::{Finding, Symptom};
use midfuzz_core::outcome::Verdict;
use midfuzz_reports::Store;
use std::path::PathBuf;
use std::time::Duration;

/// For a finding that did not show on every try.
const TRIES_IF_FLAKY: u32 = 25;

#[derive(Debug, clap::Args)]
pub(crate) struct Again {
    /// The run folder
    #[arg(value_name = "RUN")]
    pub(super) run: PathBuf,
    /// Another build to try in place of the run's target
    #[arg(long, value_name = "CMD")]
    target: Option<String>,
    /// Another address; with no --target, attach to it
    #[arg(long, value_name = "URL")]
    connect: Option<String>,
    /// A host beyond loopback that you own or may test
    #[arg(long, value_name = "HOST")]
    allow_remote: Vec<String>,
    /// Run the commands of a run folder that was made elsewhere
    #[arg(long)]
    trust: bool,
    /// Print one JSON document and nothing else
    #[arg(long)]
    pub(super) json: bool,
}

/// How a finding or a case fared this time.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Fixed,
    StillFailing,
    FailingDifferently,
    /// Its edit did not reach the target.
    Inconclusive,
}

impl Again {
    pub(super) fn open(&self) -> Result<(Store, Setup), Failure> {
        let store = Store::open(&self.run)?;
        let mut setup = Setup::from_store(&store)?;
        let (target, connect, allow_remote) = (self.target.clone(), self.connect.clone(), self.allow_remote.clone());
        let given = Campaign::partial(&Flags { target, connect, allow_remote, ..Flags::default() })?;
        trust::admit(&setup.campaign, &store.info()?.origin, self.trust, &given.allow_remote)?;
        if self.connect.is_some() {
            given.check_remote(&given.allow_remote)?;
            setup.campaign.connect.clone_from(&given.connect);
            setup.campaign.target = None;
        }
        setup.campaign.redirect(given);
        // Stored connections are played again with no listener.
        let campaign = &mut setup.campaign;
        if campaign.listen.take().is_some() && campaign.side() == midfuzz_core::Side::Client {
            if campaign.target.is_none() {
                let why = "this run tested a client that midfuzz did not start; give its command with `--target`";
                return Err(Failure::Usage(why.into()));
            }
            crate::proxy::launch_client(&mut setup);
        }
        setup.campaign.check_target()?;
        crate::hooked::check_types(&mut setup, self.target.is_some())?;
        Ok((store, setup))
    }
}

pub(super) fn crew(setup: &Setup, debugger: Option<Vec<String>>) -> Result<Crew, Failure> {
    let crew = Crew::start(setup, 1, debugger)?;
    crew.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    Ok(crew)
}

pub(super) fn try_finding(crew: &Crew, finding: &Finding) -> Result<Tried, Failure> {
    let tries = if finding.reproduced < finding.tries { TRIES_IF_FLAKY } else { 1 };
    let (like, delay) = (Some(finding.symptom.clone()), Duration::from_millis(finding.delay_millis));
    try_cases(crew, finding.reproducer.clone(), like, delay, tries)
}

pub(super) fn try_cases(
    crew: &Crew,
    cases: Vec<Case>,
    like: Option<Symptom>,
    delay: Duration,
    tries: u32,
) -> Result<Tried, Failure> {
    match crew.ask(0, &Request::Try { cases, like: like.map(Box::new), delay, tries })? {
        Reply::Tried(tried) => Ok(*tried),
        _ => Err(out_of_turn()),
    }
}

impl Status {
    pub(super) fn of(tried: &Tried, before: Option<&Symptom>) -> Status {
        match (&tried.symptom, before) {
            (Some(now), Some(before)) if !now.is_same_fault(before) => Status::FailingDifferently,
            (Some(_), _) => Status::StillFailing,
            (None, _) if tried.outcomes.iter().all(|outcome| outcome.verdict == Verdict::Pass) => Status::Fixed,
            (None, _) => Status::Inconclusive,
        }
    }

    pub(super) fn fails(self) -> bool {
        matches!(self, Status::StillFailing | Status::FailingDifferently)
    }
}

/// 1 if anything fails, else 3 if anything could not be told.
pub(super) fn exit_code(statuses: &[Status]) -> std::process::ExitCode {
    let undecided = if statuses.contains(&Status::Inconclusive) { 3 } else { 0 };
    std::process::ExitCode::from(if statuses.iter().any(|status| status.fails()) { 1 } else { undecided })
}
