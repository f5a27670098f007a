//! The parent's part of a standing proxy: stores what its one worker reports, and tells it when to stop.

use super::ledger::Ledger;
use super::progress::{Progress, say};
use super::steer::End;
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::proxy::{Kept, Orders};
use crate::setup::Setup;
use crate::worker::{Crew, Reply, Request};
use midfuzz_core::case::Series;
use midfuzz_core::script::Drive;
use midfuzz_reports::{RunInfo, Store};
use midfuzz_testlogic::{Options, Plan};
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// After Ctrl-C, how long the worker gets to close its books, beyond the wait for late failures.
const PARTING: Duration = Duration::from_secs(10);
const AUTHORITY: &str = "ca.pem";

/// Of what decides how a stored connection is read. A proxy has no plan, and its recordings grow.
pub(super) fn fingerprint(setup: &Setup) -> Result<String, Failure> {
    let plan = Plan::new(&[], &Options::default()).map_err(Failure::Start)?;
    Ok(Setup { recordings: Vec::new(), ..setup.clone() }.fingerprint(&plan))
}

/// Runs the proxy into `store`, which may hold the start of the run.
pub(super) fn carry_out(
    setup: &Setup,
    crew: Crew,
    store: Store,
    info: RunInfo,
    json: bool,
) -> Result<ExitCode, Failure> {
    let campaign = &setup.campaign;
    let percent = (campaign.share() * 1e8).round() / 1e6;
    let drive_reason = format!("a standing proxy changed {percent}% of the messages that passed");
    let info = RunInfo { jobs: 1, drive: Drive::Live.to_string(), drive_reason, ..info };
    crew.log_keys_in(store.dir());
    let mut ledger = Ledger::open(store, info, campaign)?;
    let orders = Orders {
        record: false,
        room: campaign.cases.map(|bound| bound.saturating_sub(ledger.cases)),
        number: ledger.store.done(Series::Passing)?.last().map_or(0, |done| *done.end()),
        findings: ledger.findings().to_vec(),
    };
    let (mut progress, mut setup) = (Progress::new(campaign, &ledger), setup.clone());
    let end = attend(&crew, campaign, orders, |reply| {
        match reply {
            Some(Reply::Listening(at, authority)) => {
                ledger.started = Instant::now();
                announce(at, authority, ledger.store.dir(), &format!("changing {percent}% of the messages"))?;
            }
            Some(Reply::Kept(kept)) => setup.add(*kept, &mut ledger.store)?,
            Some(Reply::Results(results)) => {
                ledger.enter(results).iter().for_each(|finding| progress.announce(finding))
            }
            Some(Reply::Proved(finding)) => ledger.replace(*finding),
            Some(Reply::Note(note)) if !ledger.info.notes.contains(&note) => ledger.info.notes.push(note),
            _ => {}
        }
        progress.show(&ledger);
        ledger.commit_if_due()
    })?;
    drop((crew, progress));
    super::conclude(ledger, end, &setup, &setup.scripts(), json)
}

/// Saves each connection in `dir`, and gives their names.
pub(crate) fn record(setup: &Setup, crew: &Crew, dir: &Path) -> Result<Vec<String>, Failure> {
    let (campaign, mut names) = (&setup.campaign, Vec::new());
    let orders = Orders { record: true, room: campaign.cases, ..Orders::default() };
    let end = attend(crew, campaign, orders, |reply| {
        match reply {
            Some(Reply::Listening(at, authority)) => {
                midfuzz_reports::write_recordings(dir, &[])?;
                announce(at, authority, dir, "recording")?;
            }
            Some(Reply::Kept(kept)) => {
                let Kept { recording, .. } = *kept;
                midfuzz_reports::add_recording(dir, names.len(), &recording)?;
                say(&format!("saved {}", recording.name));
                names.push(recording.name);
            }
            _ => {}
        }
        Ok(())
    })?;
    if names.is_empty() {
        // So that the same command can be given again. Only what is empty goes.
        _ = std::fs::remove_file(dir.join(AUTHORITY));
        _ = std::fs::remove_dir(dir.join("recordings")).and_then(|()| std::fs::remove_dir(dir));
    }
    match end {
        End::Stopped(why) => Err(Failure::Start(why)),
        _ if names.is_empty() => Err(Failure::Start("no conversation passed, so nothing was recorded".into())),
        _ => Ok(names),
    }
}

/// Says where the proxy listens, once the certificate that its clients must trust is in `dir`.
fn announce(at: SocketAddr, authority: Option<String>, dir: &Path, doing: &str) -> Result<(), Failure> {
    if let Some(authority) = authority {
        let path = dir.join(AUTHORITY);
        // A folder made elsewhere may hold a link by that name.
        _ = std::fs::remove_file(&path);
        super::write(&path, &authority)?;
        say(&format!("TLS clients must trust {}", path.display()));
    }
    if !at.ip().to_canonical().is_loopback() {
        say("warning: whoever can reach this address can reach the server behind it");
    }
    say(&format!("listening on {at}, {doing}; Ctrl-C ends it"));
    Ok(())
}

/// Gives `take` each reply, and `None` now and then, until the proxy has ended.
fn attend(
    crew: &Crew,
    campaign: &Campaign,
    orders: Orders,
    mut take: impl FnMut(Option<Reply>) -> Result<(), Failure>,
) -> Result<End, Failure> {
    crew.tell(0, &Request::Stand(orders));
    let (mut started, mut end, mut interrupted) = (None::<Instant>, None, None);
    loop {
        if started.is_none() && crew.is_interrupted() {
            return Ok(End::Interrupted);
        }
        let is_late = started.zip(campaign.time).is_some_and(|(started, time)| started.elapsed() >= time);
        if end.is_none() && (is_late || crew.is_interrupted()) {
            crew.tell(0, &Request::Stop);
            end = Some(match (campaign.time, campaign.cases) {
                _ if is_late => End::Finished("the time was up"),
                // With no bound, this is the only end that a proxy has.
                (None, None) => End::Finished("the proxy was stopped"),
                _ => End::Interrupted,
            });
        }
        if crew.is_interrupted()
            && interrupted.get_or_insert_with(Instant::now).elapsed() > PARTING + campaign.timeouts.settle
        {
            return Ok(End::Interrupted);
        }
        let reply = crew.poll().map(|(_, reply)| reply);
        match &reply {
            Some(Reply::Done) => return Ok(end.unwrap_or(End::Finished("the number of cases was reached"))),
            Some(Reply::Broken(why) | Reply::TargetLost(why)) if started.is_none() => {
                return Err(Failure::Start(why.clone()));
            }
            Some(Reply::Broken(why) | Reply::TargetLost(why)) => return Ok(End::Stopped(why.clone())),
            Some(Reply::Note(note)) => say(&format!("warning: {note}")),
            Some(Reply::Listening(..)) => started = Some(Instant::now()),
            _ => {}
        }
        take(reply)?;
    }
}
