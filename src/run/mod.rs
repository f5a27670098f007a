//! A run from start to end, in the parent process: baseline, cases, triage, reports.

mod ledger;
mod merge;
mod portion;
mod prepare;
mod progress;
pub(crate) mod proxy;
mod retry;
mod schedule;
mod steer;
mod summary;
pub(crate) mod trust;

pub(crate) use merge::merge;
pub(crate) use prepare::{baseline, record, warn};
pub(crate) use progress::say;
pub(crate) use retry::retry;
pub(crate) use summary::count;

use crate::campaign::{Address, Campaign, Port, Style};
use crate::documents;
use crate::failure::Failure;
use crate::feedback::Pool;
use crate::setup::Setup;
use crate::worker::{Crew, Request, catch_interrupts};
use ledger::Ledger;
use midfuzz_core::script::{Drive, Script};
use midfuzz_reports::{RunInfo, Store};
use portion::Portion;
use progress::Progress;
use schedule::Schedule;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use steer::{End, Steering};

/// A run folder's name when none is given. Later ones get `-2`, `-3` and so on.
const DEFAULT_FOLDER: &str = "midfuzz-run";
const MOST_JOBS: usize = 1024;

/// The default folders, in order.
pub(crate) fn default_folders() -> impl Iterator<Item = PathBuf> {
    (1..).map(|n| if n == 1 { DEFAULT_FOLDER.into() } else { format!("{DEFAULT_FOLDER}-{n}").into() })
}

pub(crate) fn vacant_folder() -> PathBuf {
    default_folders().find(|dir| Store::is_vacant(dir)).unwrap_or_default()
}

pub(crate) fn new_folder(campaign: &Campaign) -> Result<PathBuf, Failure> {
    let dir = campaign.out.clone().unwrap_or_else(vacant_folder);
    if !Store::is_vacant(&dir) {
        let name = dir.display();
        return Err(Failure::Usage(format!(
            "{name} exists, and is never overwritten; choose another `--out`, or add `--resume`"
        )));
    }
    Ok(dir)
}

/// Starts a run in a new folder.
pub(crate) fn start(campaign: Campaign, json: bool) -> Result<ExitCode, Failure> {
    let dir = new_folder(&campaign)?;
    crate::precursors::open_knowledge(&campaign)?;
    catch_interrupts()?;
    let mut setup = Setup::load(campaign)?;
    let crew = Crew::start(&setup, jobs(&setup.campaign), None)?;
    let mut notes = prepare::warn(&setup, &crew);
    if setup.campaign.listen.is_none() {
        notes.extend(baseline(&mut setup, &crew)?);
    }
    let (store, info) = create(&setup, notes, &dir)?;
    carry_out(&setup, crew, store, info, json)
}

/// A whole run of a setup that has its baselines, with no summary. Gives its store.
pub(crate) fn quietly(setup: &Setup, crew: Crew, notes: Vec<String>, dir: &Path) -> Result<Store, Failure> {
    let ((store, info), scripts) = (create(setup, notes, dir)?, setup.scripts());
    let (ledger, end) = run_cases(setup, &scripts, crew, store, info)?;
    let store = ledger.close(end.to_string())?;
    publish(&store, setup, &scripts)?;
    match end {
        End::Finished(_) => Ok(store),
        _ if !store.findings()?.is_empty() => Ok(store),
        _ => Err(Failure::Start(format!("the run stopped early: {end}"))),
    }
}

fn create(setup: &Setup, mut notes: Vec<String>, dir: &Path) -> Result<(Store, RunInfo), Failure> {
    let (campaign, mut inputs) = (setup.campaign.clone(), setup.inputs());
    let files = std::thread::spawn(move || documents::tested_files(&campaign));
    let (planned, fingerprint) = if setup.campaign.listen.is_some() {
        (0, proxy::fingerprint(setup)?)
    } else {
        let context = documents::context(setup, setup.scripts());
        let plan = setup.plan(&context.scripts)?;
        let (census, warnings) = documents::census(&plan, &context);
        census.add_to(&mut inputs);
        notes.extend(warnings);
        (plan.len(), setup.fingerprint(&plan))
    };
    let info = RunInfo {
        started: documents::now(),
        files: files.join().unwrap_or_default(),
        planned,
        fingerprint,
        origin: trust::origin(&setup.campaign),
        notes,
        ..describe(setup)
    };
    let info = RunInfo { shards: shards(&setup.campaign, planned), ..info };
    let store = Store::create(dir, &info, &inputs)?;
    crate::drafting::keep(setup, dir)?;
    Ok((store, info))
}

/// Goes on with the run in `store`. `setup` is the stored one, with the campaign as it is given now.
pub(crate) fn resume(store: Store, setup: &Setup, json: bool) -> Result<ExitCode, Failure> {
    let mut info = store.info()?;
    let fingerprint = match setup.campaign.listen {
        Some(_) => proxy::fingerprint(setup)?,
        None => setup.fingerprint(&setup.plan(&setup.scripts())?),
    };
    if fingerprint != info.fingerprint {
        return Err(Failure::Usage(format!(
            "{} was run with another format, statechart, seed, dictionary, choice of tests or version of the algorithms, \
             so its case numbers would mean other cases; resume it with `midfuzz run --resume --out {0}` alone, or start a new run",
            store.dir().display()
        )));
    }
    catch_interrupts()?;
    let crew = Crew::start(setup, jobs(&setup.campaign), None)?;
    let warnings = prepare::warn(setup, &crew);
    info.notes.extend(warnings.into_iter().filter(|warning| !info.notes.contains(warning)).collect::<Vec<_>>());
    info.ended = None;
    // A merged run that goes on runs what its shards have left, and so is whole.
    info.shards = shards(&setup.campaign, info.shards.map_or(info.planned, |shards| shards.planned));
    info.notes.retain(|note| !note.starts_with(merge::LACK));
    carry_out(setup, crew, store, info, json)
}

/// For a shard that is about to run cases.
fn shards(campaign: &Campaign, planned: u64) -> Option<midfuzz_reports::Shards> {
    let (count, held) = campaign.shard.map(|shard| (shard.count, vec![shard.index]))?;
    Some(midfuzz_reports::Shards { count, unfinished: held.clone(), held, planned })
}

pub(crate) fn jobs(campaign: &Campaign) -> usize {
    match campaign.jobs {
        _ if campaign.target.is_none() || campaign.listen.is_some() => 1,
        Some(jobs) => jobs.clamp(1, MOST_JOBS),
        // Copies of the target would share those files.
        None if !campaign.writable.is_empty() => 1,
        None => midfuzz_targets::sandbox::cores().len().max(1),
    }
}

pub(crate) fn describe(setup: &Setup) -> RunInfo {
    let campaign = &setup.campaign;
    let live = setup.baselines.iter().find(|baseline| baseline.drive == Drive::Live);
    let chart_name = campaign.statechart.as_deref().or(Some(setup.format.name()));
    let telling = live.or(setup.baselines.first());
    RunInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        target: campaign.target.as_ref().map(|command| command.text.clone()),
        clients: campaign
            .clients
            .iter()
            .flat_map(|client| client.commands())
            .map(|command| command.text.clone())
            .collect(),
        connect: campaign
            .connect
            .iter()
            .filter(|_| !matches!(campaign.style(), Style::Reader | Style::Hooked))
            .map(ToString::to_string)
            .collect(),
        format: setup.format_name().into(),
        statechart: setup.chart.as_ref().and(chart_name.map(|name| name.rsplit('/').next().unwrap_or(name).to_owned())),
        drive: telling.map(|baseline| baseline.drive.to_string()).unwrap_or_default(),
        drive_reason: telling.map(|baseline| baseline.reason.clone()).unwrap_or_default(),
        seed: campaign.seed.unwrap_or_default(),
        system: documents::system(),
        ..RunInfo::default()
    }
}

fn carry_out(setup: &Setup, crew: Crew, store: Store, info: RunInfo, json: bool) -> Result<ExitCode, Failure> {
    if setup.campaign.listen.is_some() {
        return proxy::carry_out(setup, crew, store, info, json);
    }
    let scripts = setup.scripts();
    let (ledger, end) = run_cases(setup, &scripts, crew, store, info)?;
    conclude(ledger, end, setup, &scripts, json)
}

fn run_cases(
    setup: &Setup,
    scripts: &[Script],
    mut crew: Crew,
    store: Store,
    mut info: RunInfo,
) -> Result<(Ledger, End), Failure> {
    let (mut campaign, mut portion) = (setup.campaign.clone(), None);
    if let Some(shard) = campaign.shard {
        let own = portion.insert(Portion::new(shard, &setup.plan(scripts)?, scripts));
        (info.planned, campaign.cases) = (own.share_of(own.whole()), campaign.cases.map(|cases| own.share_of(cases)));
        say(&format!("shard {}/{} of a plan of {} cases", shard.index, shard.count, own.whole()));
    }
    let campaign = &campaign;
    crew.log_keys_in(store.dir());
    let fixed_port = campaign.connect.iter().any(|address| matches!(address.port, Port::Fixed(_)));
    info.jobs = if fixed_port && !crew.own_network { 1 } else { jobs(campaign) };
    if info.jobs < campaign.jobs.unwrap_or(1) {
        say("warning: there can be only one target at that address, so there is one worker");
    }
    while crew.len() < info.jobs {
        crew.hire(setup, info.jobs, None)?;
    }
    let mut ledger = Ledger::open(store, info, campaign)?;
    let mut schedule = Schedule::new(&mut ledger, campaign, scripts, portion.as_ref())?;
    crew.ask_all(&Request::Load(setup.pack(), ledger.findings().to_vec()))?;
    let pool = Pool::open(&crew, campaign, &mut ledger.store, &mut ledger.info)?;
    schedule.guide_by(pool.by);
    let guided = pool.describe();
    ledger.pool = Some(pool);
    say(&format!(
        "{} planned cases, {} drive, {}{guided}",
        ledger.info.planned,
        ledger.info.drive,
        summary::count(crew.len() as u64, "worker")
    ));
    let progress = Progress::new(campaign, &ledger);
    let end = Steering::new(&crew, campaign, &mut ledger, schedule, progress).steer()?;
    if campaign.knowledge.is_some() && matches!(end, End::Finished(_)) {
        ledger.commit()?;
        if let Err(failure) = crate::precursors::explain(&crew, campaign, scripts.len(), &mut ledger.store) {
            say(&format!("warning: the findings were not all looked up in the knowledge base: {failure}"));
        }
    }
    Ok((ledger, end))
}

/// Closes the books, writes the report, and gives the exit status.
fn conclude(mut ledger: Ledger, end: End, setup: &Setup, scripts: &[Script], json: bool) -> Result<ExitCode, Failure> {
    if let (Some(shards), End::Finished(_)) = (&mut ledger.info.shards, &end) {
        shards.unfinished.clear();
    }
    let store = ledger.close(end.to_string())?;
    let report = publish(&store, setup, scripts)?;
    let totals = store.summary()?;
    summary::print(&totals, store.dir(), &report, json)?;
    crate::precursors::tell(&store)?;
    if !matches!(end, End::Finished(_)) {
        let dir = shlex::try_quote(&store.dir().to_string_lossy()).unwrap_or_default().into_owned();
        say(&format!("The run stopped early: {end}\nGo on with `midfuzz run --resume --out {dir}`."));
    }
    Ok(match end {
        _ if totals.findings.iter().any(|finding| finding.known.is_none()) => ExitCode::from(1),
        End::Finished(_) if totals.pass + totals.fail > 0 => ExitCode::SUCCESS,
        // A small run may leave a shard nothing to do.
        End::Finished(_) if setup.campaign.shard.is_some() && totals.cases == 0 => ExitCode::SUCCESS,
        End::Finished(_) => return Err(Failure::Start("no case was delivered".into())),
        _ => ExitCode::from(3),
    })
}

/// Writes the reproducers and the report into the run folder, and gives the report's path.
fn publish(store: &Store, setup: &Setup, scripts: &[Script]) -> Result<PathBuf, Failure> {
    // The port of a started target was picked for the run. With the protocol's own, Wireshark knows what it reads.
    let usual = |address: &Address| match (&address.port, setup.format.port()) {
        (Port::Template(template), Some(port)) if template == "{port}" => {
            Address { port: Port::Fixed(port), ..address.clone() }
        }
        _ => address.clone(),
    };
    let addresses: Vec<String> = match setup.campaign.style() {
        Style::Reader => vec![midfuzz_reports::FILE_ADDRESS.into()],
        _ => setup.campaign.connect.iter().map(|address| usual(address).to_string()).collect(),
    };
    for finding in store.findings()? {
        let drive = |case: &midfuzz_core::case::Case| Some(setup.baselines.get(case.conversation)?.drive);
        let live = finding.reproducer.iter().any(|case| drive(case) == Some(Drive::Live));
        midfuzz_reports::export(store.dir(), &finding, scripts, &addresses, live)?;
    }
    documents::refresh(store, &documents::context(setup, scripts.to_vec()))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<(), Failure> {
    std::fs::write(path, text).map_err(|error| Failure::Start(format!("cannot write {}: {error}", path.display())))
}
