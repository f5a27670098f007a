//! `midfuzz run`: a new run, or with `--resume` the rest of an old one.

use crate::campaign::{Campaign, Flags, Fresh, Shard};
use crate::failure::Failure;
use crate::run::{self, trust};
use crate::setup::Setup;
use midfuzz_reports::Store;
use std::process::ExitCode;
use std::sync::Arc;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
    /// With --resume: run the commands of a run folder that was made elsewhere
    #[arg(long, requires = "resume")]
    trust: bool,
    /// Show the run in the browser while it goes on, at this port of 127.0.0.1 or at any free one
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "0", help_heading = "Run")]
    view: Option<u16>,
    /// Run one part of the cases, or go on with it; `auto` is the index of Slurm or Kubernetes, and --out may hold {shard}
    #[arg(long, value_name = "I/N|auto/N", help_heading = "Run")]
    shard: Option<Shard>,
}

pub(crate) fn run(Args { flags, trust, view, shard }: Args) -> Result<ExitCode, Failure> {
    if !flags.resume && shard.is_none() {
        return start(Campaign::resolve(&flags)?, view, flags.json);
    }
    let whole = flags.name_conversations();
    let given = match shard {
        Some(shard) => super::shard::campaign(&flags, shard),
        None if whole => Campaign::resolve(&flags),
        None => Campaign::partial(&flags),
    }?;
    let last = || run::default_folders().take_while(|dir| !Store::is_vacant(dir)).last();
    let dir = match given.out.clone().or_else(last).filter(|dir| !Store::is_vacant(dir)) {
        Some(dir) => dir,
        // The run was killed before it had stored anything.
        None if whole => return start(given, view, flags.json),
        None => return Err(Failure::Usage("there is no run to resume; name its folder with `--out`".into())),
    };
    let store = Store::resume(&dir)?;
    let stored = Setup::from_store(&store)?;
    if shard.is_some_and(|shard| stored.campaign.shard != Some(shard)) {
        let help = "give each shard a folder of its own, as with `--out 'runs/{shard}'`";
        return Err(Failure::Usage(format!("{} holds another run or shard\nhelp: {help}", dir.display())));
    }
    let setup = if whole { with_campaign(stored, given)? } else { with_flags(stored, given, &store, trust)? };
    show(&dir, view)?;
    run::resume(store, &setup, flags.json)
}

fn start(mut campaign: Campaign, view: Option<u16>, json: bool) -> Result<ExitCode, Failure> {
    if view.is_some() {
        let dir = run::new_folder(&campaign)?;
        show(campaign.out.insert(dir), view)?;
    }
    run::start(campaign, json)
}

/// Serves the live view for as long as this process lives.
fn show(dir: &std::path::Path, port: Option<u16>) -> Result<(), Failure> {
    if let Some(view) = port.map(|port| crate::view::View::open(dir.into(), port)).transpose()? {
        run::say(&format!("The live view is at {}", view.url()));
        std::thread::spawn(move || view.serve());
    }
    Ok(())
}

/// The campaign as it is now, with the stored recordings and baselines.
fn with_campaign(stored: Setup, mut given: Campaign) -> Result<Setup, Failure> {
    let words = |campaign: &Campaign| -> Vec<Vec<String>> {
        campaign.clients.iter().flat_map(|client| client.commands()).map(|command| command.words().to_vec()).collect()
    };
    let recordings = given.recording.as_deref().map(midfuzz_reports::read_recordings).transpose()?;
    if words(&given) != words(&stored.campaign) || recordings.is_some_and(|recordings| recordings != stored.recordings)
    {
        return Err(Failure::Usage(
            "that run has other clients or recordings, and the two cannot be mixed; start a new run".into(),
        ));
    }
    (given.seed, given.shard) = (given.seed.or(stored.campaign.seed), stored.campaign.shard);
    let mut setup = Setup {
        recordings: stored.recordings,
        baselines: stored.baselines,
        expected: stored.expected,
        plugins: stored.plugins,
        ..Setup::load(given)?
    };
    if crate::drafting::is_wanted(&setup.campaign) {
        setup.use_format(Arc::unwrap_or_clone(stored.format), None)?;
        if setup.campaign.statechart.is_none() {
            setup.chart = stored.chart;
        }
    }
    Ok(setup)
}

/// The stored campaign, with any new target, bounds and number of workers.
fn with_flags(mut stored: Setup, given: Campaign, store: &Store, trusted: bool) -> Result<Setup, Failure> {
    trust::admit(&stored.campaign, &store.info()?.origin, trusted, &given.allow_remote)?;
    let campaign = &mut stored.campaign;
    if given.cases.is_some() || given.time.is_some() {
        (campaign.cases, campaign.time) = (given.cases, given.time);
    }
    (campaign.jobs, campaign.seed) = (given.jobs.or(campaign.jobs), given.seed.or(campaign.seed));
    if campaign.listen.is_some() {
        (campaign.listen, campaign.share) = (given.listen.or(campaign.listen), given.share.or(campaign.share));
    }
    campaign.skip_known_faults &= given.skip_known_faults;
    if given.feedback != crate::feedback::Feedback::Auto {
        campaign.feedback = given.feedback;
    }
    campaign.anomalies = given.anomalies.clone().or(campaign.anomalies.take());
    campaign.knowledge = given.knowledge.clone().or(campaign.knowledge.take());
    if given.fresh != Fresh::Auto {
        campaign.fresh = given.fresh;
        campaign.check_fresh()?;
    }
    let is_another = given.target.is_some();
    campaign.redirect(given);
    crate::hooked::check_types(&mut stored, is_another)?;
    Ok(stored)
}
