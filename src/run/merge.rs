//! Joining the shards of one run into one folder. It runs nothing.

use super::ledger::Ledger;
use super::progress::say;
use super::steer::End;
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::{Judged, Results};
use midfuzz_core::case::Series;
use midfuzz_core::finding::Finding;
use midfuzz_reports::{Coverage, Filter, Notice, RunInfo, Shards, Store};
use midfuzz_testlogic::{Gain, Reach};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const NOTICES_AT_ONCE: usize = 1000;

struct Part {
    dir: PathBuf,
    info: RunInfo,
    shards: Shards,
}

pub(crate) fn merge(runs: &[PathBuf], out: &Path, json: bool) -> Result<ExitCode, Failure> {
    let parts = read(runs)?;
    let first = parts.first().ok_or_else(|| Failure::Usage("none of these folders holds a run".into()))?;
    let mut setup = Setup::from_store(&Store::open(&first.dir)?)?;
    if setup.campaign.listen.is_some() {
        return Err(Failure::Usage(format!("{} is a standing proxy's run, which has no shards", first.dir.display())));
    }
    (setup.campaign.shard, setup.campaign.out) = (None, None);
    let (info, shards) = joined(&parts)?;
    let mut findings = Vec::new();
    for part in &parts {
        findings.extend(Store::open(&part.dir)?.findings()?);
    }
    let mut inputs = Store::open(&first.dir)?.inputs()?;
    inputs.documents.extend(setup.inputs().documents);
    // They go by the numbers of findings, which change.
    inputs.documents.remove("assessments");
    let mut ledger = Ledger::open(Store::create(out, &info, &inputs)?, info, &setup.campaign)?;
    // Of equally small reproducers, the ledger keeps the first.
    findings.sort_by_key(|finding| (!finding.proved, finding.reproduced < finding.tries));
    ledger.enter(Results { findings, ..Results::default() });
    for finding in ledger.findings().to_vec() {
        ledger.replace(renumbered(finding));
    }
    let mut reached = (Reach::default(), 0);
    for part in &parts {
        let from = Store::open(&part.dir)?;
        copy(&from, &mut ledger, &mut reached)?;
        copy_notices(&from, &mut ledger)?;
    }
    let (cases, seconds) = (ledger.cases, parts.iter().map(|part| part.info.seconds).fold(0.0, f64::max));
    ledger.info.coverage.iter_mut().for_each(|it| it.advance(seconds, cases, reached.0.count(), reached.1));
    let lacks = [(shards.missing(), "missing"), (shards.unfinished.clone(), "unfinished")];
    let lacks: Vec<String> = lacks.iter().filter_map(|(indexes, how)| lack(indexes, shards.count, how)).collect();
    ledger.info.messages = parts.iter().map(|part| part.info.messages).sum();
    // What was noted while copying says nothing of when the cases ran.
    ledger.info.timeline.clear();
    ledger.info.notes.extend(lacks.iter().cloned());
    (ledger.info.shards, ledger.started) = (Some(shards), std::time::Instant::now());
    let end = if lacks.is_empty() { End::Finished("every shard was done") } else { End::Stopped(lacks.join("; ")) };
    super::conclude(ledger, end, &setup, &setup.scripts(), json)
}

/// In the order of their shards. A run that was never split is shard 1 of 1.
fn read(runs: &[PathBuf]) -> Result<Vec<Part>, Failure> {
    let mut parts = Vec::new();
    for dir in runs {
        if dir.is_dir() && Store::is_vacant(dir) {
            say(&format!("warning: {} holds no run, so it is left out", dir.display()));
            continue;
        }
        let info = Store::open(dir)?.info()?;
        let unfinished = if info.unreached > 0 || info.ended.is_none() { vec![1] } else { Vec::new() };
        let whole = Shards { count: 1, held: vec![1], unfinished, planned: info.planned };
        parts.push(Part { dir: dir.clone(), shards: info.shards.clone().unwrap_or(whole), info });
    }
    parts.sort_by(|one, other| one.shards.held.cmp(&other.shards.held));
    Ok(parts)
}

/// Refuses parts whose case numbers mean other cases, and parts that overlap.
fn joined(parts: &[Part]) -> Result<(RunInfo, Shards), Failure> {
    let first = &parts[0];
    let mut shards = Shards { held: Vec::new(), unfinished: Vec::new(), ..first.shards.clone() };
    let mut info = RunInfo { jobs: 0, planned: shards.planned, ended: None, shards: None, ..first.info.clone() };
    info.resumed_after.clear();
    info.coverage = info.coverage.map(|it| Coverage::new(&it.by, it.baseline, it.unsteady));
    for (at, Part { dir, info: its, shards: held }) in parts.iter().enumerate() {
        let refusal = |other: &Part, why: String| {
            Err(Failure::Usage(format!("{} and {} cannot be merged: {why}", other.dir.display(), dir.display())))
        };
        if its.seed != info.seed {
            return refusal(first, format!("their seeds are {} and {}", info.seed, its.seed));
        } else if its.fingerprint != info.fingerprint || held.planned != shards.planned {
            let why = "they differ in their recording, format, statechart, dictionary, tests, plugins or version of the algorithms";
            return refusal(first, why.into());
        } else if held.count != shards.count {
            return refusal(
                first,
                format!("one is of a run in {} shards, and one of a run in {}", shards.count, held.count),
            );
        }
        if let Some(twice) = held.held.iter().find(|index| shards.held.contains(index))
            && let Some(other) = parts[..at].iter().find(|other| other.shards.held.contains(twice))
        {
            return refusal(other, format!("both hold shard {twice} of {}", shards.count));
        }
        if its.target != info.target {
            let target = its.target.as_deref().unwrap_or("one that already ran");
            info.notes.push(format!("{} had another target: {target}", dir.display()));
        }
        shards.held.extend(&held.held);
        shards.unfinished.extend(&held.unfinished);
        info.notes.extend(its.notes.iter().filter(|note| !info.notes.contains(note)).cloned().collect::<Vec<_>>());
        (info.jobs, info.seconds) = (info.jobs + its.jobs, info.seconds.max(its.seconds));
        info.started = info.started.min(its.started.clone());
    }
    info.notes.retain(|note| !note.starts_with(LACK));
    shards.held.sort();
    shards.unfinished.sort();
    Ok((info, shards))
}

/// A shrunk case is numbered after its finding, which has a new number.
fn renumbered(mut finding: Finding) -> Finding {
    for (at, case) in finding.reproducer.iter_mut().enumerate().filter(|(_, case)| case.id.series == Series::Shrunk) {
        case.id = crate::triage::shrunk_id(finding.number, at);
    }
    finding
}

/// `reached` is what all parts so far have reached, and with how many kept cases.
fn copy(from: &Store, ledger: &mut Ledger, reached: &mut (Reach, u64)) -> Result<(), Failure> {
    let mut stored = Ok(());
    from.each_outcome(Filter::default(), |outcome, _| {
        ledger.enter(Results { outcomes: vec![Judged { outcome, revised: false }], ..Results::default() });
        stored = ledger.commit_if_due();
        if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    stored?;
    if let Some(by) = ledger.info.coverage.as_ref().map(|coverage| coverage.by.clone()) {
        let mut gains = Vec::new();
        from.each_gain(&by, |gain: Gain| gains.extend(reached.0.add(&gain).then_some(gain)))?;
        reached.1 += gains.iter().filter(|gain| gain.has_case()).count() as u64;
        ledger.store.add_gains(&by, &gains)?;
    }
    Ok(())
}

fn copy_notices(from: &Store, ledger: &mut Ledger) -> Result<(), Failure> {
    let mut noticed = from.precursors()?;
    let mut notices: Vec<Notice> = noticed.review.into_iter().map(Notice::Review).collect();
    notices.extend(noticed.lead_ups.into_iter().map(|(signature, cases)| Notice::LeadUp(signature, cases)));
    for old in from.findings()? {
        let new = ledger.findings().iter().find(|new| new.symptom.signature == old.symptom.signature);
        notices.extend(new.zip(noticed.nearest.remove(&old.number)).map(|(new, it)| Notice::Nearest(new.number, it)));
    }
    let mut stored = Ok(());
    from.each_trace(|case, _, events| {
        notices.push(Notice::Trace(case, events));
        if notices.len() >= NOTICES_AT_ONCE && stored.is_ok() {
            stored = ledger.store.add_notices(&std::mem::take(&mut notices));
        }
    })?;
    Ok(stored.and_then(|()| ledger.store.add_notices(&notices))?)
}

/// The start of a note on what a merged run lacks.
pub(super) const LACK: &str = "of its shards, ";

fn lack(indexes: &[u32], count: u32, how: &str) -> Option<String> {
    let runs = indexes.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, _, .., last] => format!("{first} to {last} of {count}"),
        _ => run.iter().map(|index| format!("{index}/{count}")).collect::<Vec<_>>().join(", "),
    });
    let verb = if indexes.len() == 1 { "is" } else { "are" };
    (!indexes.is_empty()).then(|| format!("{LACK}{} {verb} {how}", runs.collect::<Vec<_>>().join(", ")))
}
