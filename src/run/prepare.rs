//! What comes before case 1: the recordings, the check that the format fits them, and the baseline.

use super::progress::say;
use crate::baseline::check_fit;
use crate::failure::Failure;
use crate::setup::{Setup, conversations};
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_core::script::Drive;

/// Says what the host's limits cost, and gives it back as notes for the run.
pub(crate) fn warn(setup: &Setup, crew: &Crew) -> Vec<String> {
    let mut notes = crew.warnings.clone();
    if setup.campaign.format.is_none() {
        notes.push("no format is given, so messages are mutated as raw bytes; see `midfuzz format list`".into());
    }
    notes.iter().for_each(|note| say(&format!("warning: {note}")));
    notes
}

/// Takes the campaign's recordings, or else makes them with its clients.
pub(crate) fn record(setup: &mut Setup, crew: &Crew) -> Result<(), Failure> {
    setup.recordings = match &setup.campaign.recording {
        Some(dir) => midfuzz_reports::read_recordings(dir)?,
        None => match crew.ask(0, &Request::Record)? {
            Reply::Recorded(recordings) => recordings,
            _ => return Err(out_of_turn()),
        },
    };
    Ok(())
}

/// Fills in the recordings and their baselines. Gives notes for the run, which have been shown.
pub(crate) fn baseline(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    record(setup, crew)?;
    let scripts = setup.scripts();
    let mut notes = check_fit(setup.format.name(), &scripts)?;
    for conversation in conversations(&scripts) {
        if let Some((at, said)) = conversation.sent().find(|(_, said)| !said.charted && !said.message.is_unparsed()) {
            let (name, states) = (&said.message.name, said.states.join(", "));
            notes.push(format!(
                "the statechart has no transition for {name} in {states} (step {} of `{}`)",
                at + 1,
                conversation.name
            ));
        }
        if setup.campaign.drive == Some(Drive::Live)
            && crate::rig::client_of(&setup.campaign, &conversation.name).is_none()
        {
            let message = format!("the live drive needs the client that recorded `{}`", conversation.name);
            return Err(setup.campaign.fault(
                "drive",
                0,
                message,
                "give a client of that name, or use the replay drive",
            ));
        }
    }
    notes.iter().for_each(|note| say(&format!("warning: {note}")));
    let bindings = crate::bindings::resolve(&setup.campaign, &conversations(&scripts))?;
    setup.plan(&scripts)?;
    let Reply::Studied(baselines) = crew.ask(0, &Request::Study(setup.pack(), bindings))? else {
        return Err(out_of_turn());
    };
    for (recording, baseline) in setup.recordings.iter().zip(&baselines) {
        let live = (baseline.drive == Drive::Live && setup.campaign.drive.is_none())
            .then(|| format!("`{}` runs in the live drive: {}", recording.name, baseline.reason));
        let restarts = baseline
            .restarts
            .then(|| format!("`{}` works only on a fresh target, so each case gets one", recording.name));
        for note in live.into_iter().chain(restarts) {
            say(&format!("note: {note}"));
            notes.push(note);
        }
    }
    setup.baselines = baselines;
    Ok(notes)
}
