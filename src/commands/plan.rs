//! `midfuzz plan`: the test plan of a campaign. It runs the valid conversations alone.

use super::report::Output;
use crate::campaign::{Campaign, Flags};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::{Crew, Reply, Request, out_of_turn};
use crate::{documents, run};
use midfuzz_core::case::{Case, Series};
use midfuzz_reports::{Census, Estimate, Kind, RunInfo};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Each conversation is timed so often, or for so long.
const TIMINGS: usize = 15;
const TIMING: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
#[command(mut_arg("resume", |arg| arg.hide(true)), mut_arg("out", |arg| arg.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Args { output, flags }: Args) -> Result<ExitCode, Failure> {
    let kind = if flags.json { Kind::Json } else { output.kind().unwrap_or(Kind::Markdown) };
    if matches!(kind, Kind::Junit | Kind::Sarif) {
        return Err(Failure::Usage("a plan has no results yet; write it `--as` html, markdown or json".into()));
    }
    let mut setup = Setup::load(Campaign::resolve(&flags)?)?;
    if setup.campaign.listen.is_some() {
        let help = "save some with `midfuzz record --listen`, and plan those with `--recording`";
        return Err(setup.campaign.fault("listen", 0, "a standing proxy has no conversation to plan yet", help));
    }
    let crew = Crew::start(&setup, 1, None)?;
    let mut notes = run::warn(&setup, &crew);
    notes.extend(run::baseline(&mut setup, &crew)?);
    let context = documents::context(&setup, setup.scripts());
    let (plan, campaign) = (setup.plan(&context.scripts)?, &setup.campaign);
    let (census, warnings) = documents::census(&plan, &context);
    notes.extend(warnings);
    let (planned, jobs, files) = (plan.len(), run::jobs(campaign), documents::tested_files(campaign));
    let info = RunInfo { started: documents::now(), planned, jobs, files, notes, ..run::describe(&setup) };
    let by_rate = campaign.rate.map_or(0.0, |rate| planned as f64 / rate);
    let estimate = Estimate {
        seconds: (work(&setup, &crew, &census)? / jobs as f64).max(by_rate),
        most_cases: campaign.cases,
        most_seconds: campaign.time.map(|time| time.as_secs_f64()),
    };
    output.write(&midfuzz_reports::render_plan(&info, &census, &estimate, &context, kind).map_err(Failure::Start)?)?;
    Ok(ExitCode::SUCCESS)
}

/// The seconds that one worker would need, if each case took as long as its conversation does unchanged.
fn work(setup: &Setup, crew: &Crew, census: &Census) -> Result<f64, Failure> {
    crew.ask(0, &Request::Load(setup.pack(), Vec::new()))?;
    let mut seconds = 0.0;
    for conversation in 0..setup.recordings.len() {
        let cases: u64 = census.cases.iter().filter(|it| it.0.conversation == conversation).map(|it| it.1).sum();
        let case = Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: Vec::new() };
        let (start, mut times) = (Instant::now(), Vec::new());
        while cases > 0 && times.len() < TIMINGS && (times.len() < 2 || start.elapsed() < TIMING) {
            let asked = Instant::now();
            let Reply::Asked(outcome) = crew.ask(0, &Request::Ask { case: case.clone(), fresh: false })? else {
                return Err(out_of_turn());
            };
            let restarts = setup.baselines[conversation].restarts;
            times.push(if restarts { asked.elapsed() } else { Duration::from_micros(outcome.micros) });
        }
        times.sort();
        seconds += times.get(times.len().saturating_sub(1) / 2).map_or(0.0, |it| it.as_secs_f64() * cases as f64);
    }
    Ok(seconds)
}
