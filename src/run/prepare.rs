//! What comes before case 1: the recordings, the check that the format fits them, and the baseline.

use super::progress::say;
use crate::baseline::check_fit;
use crate::campaign::Against;
use crate::drafting;
use crate::failure::Failure;
use crate::setup::{Setup, conversations};
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::recording::Recording;
use midfuzz_core::script::{Binding, Drive};
use midfuzz_core::text::suggest;
use midfuzz_formats::infer::find_bindings;

/// Says what the host's limits cost, and gives it back as notes for the run.
pub(crate) fn warn(setup: &Setup, crew: &Crew) -> Vec<String> {
    let mut notes = crew.warnings.clone();
    let is_raw = setup.campaign.format.is_none() && !drafting::is_wanted(&setup.campaign);
    if is_raw && !setup.campaign.is_system() && setup.campaign.style() != crate::campaign::Style::Hooked {
        notes.push("no format is given, so messages are mutated as raw bytes; see `midfuzz format list`".into());
    }
    notes.iter().for_each(|note| say(&format!("warning: {note}")));
    notes
}

/// Takes the campaign's recordings, or else makes them from its clients, samples and captures, and finds the format
/// if none is given. Gives warnings.
pub(crate) fn record(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    gather(setup, crew, &mut Vec::new())
}

/// Adds to `notes` what it has shown.
fn gather(setup: &mut Setup, crew: &Crew, notes: &mut Vec<String>) -> Result<Vec<String>, Failure> {
    if setup.campaign.is_system() {
        let loaded = crate::system::recordings(&setup.campaign)?;
        (setup.recordings, setup.expected) = (loaded.recordings, loaded.expected);
        return Ok(loaded.warnings);
    }
    let mut draft = |setup: &mut Setup| {
        notes.extend(drafting::draft(setup, crew)?.into_iter().inspect(|note| say(&format!("note: {note}"))));
        Ok::<_, Failure>(())
    };
    let is_drafted = drafting::is_wanted(&setup.campaign);
    let recorded = |request| match crew.ask(0, &request)? {
        Reply::Recorded(recordings) => Ok(recordings),
        _ => Err(out_of_turn()),
    };
    if let Some(dir) = &setup.campaign.recording.clone() {
        setup.recordings = midfuzz_reports::read_recordings(dir)?;
        let side = setup.campaign.side();
        let Some(other) = setup.recordings.iter().find(|recording| recording.target != side) else {
            let warning = crate::sources::keep_carried(&setup.campaign, &mut setup.recordings)?;
            if is_drafted {
                draft(setup)?;
            }
            setup.found.extend(drafting::stored_bindings(dir, &setup.format)?);
            // Replies of another kind are then the comparison's to report, and not the baseline's to refuse.
            if setup.campaign.against() == Against::Recording {
                setup.expected.clone_from(&setup.recordings);
                adopt(setup, crew)?;
            }
            return Ok(warning.into_iter().collect());
        };
        let message = format!("`{}` was recorded to test a {}, and the target is a {side}", other.name, other.target);
        return Err(setup.campaign.fault("recording", 0, message, format!("give `--role {}`", other.target)));
    }
    let mut of_clients = None;
    if is_drafted {
        let (from_files, own) = (crate::sources::load(setup)?.0, recorded(Request::Record)?);
        setup.recordings = [own.clone(), from_files].concat();
        draft(setup)?;
        // A format that names ports must be in the middle to record all of a conversation.
        of_clients = Some(own).filter(|_| !setup.format.announces_ports());
    }
    let (from_files, mut warnings) = crate::sources::load(setup)?;
    setup.recordings = from_files;
    if setup.campaign.adopts() {
        if setup.campaign.against() == Against::Recording {
            let has_replies = |it: &&Recording| it.events.iter().any(|event| event.by == it.target);
            setup.expected = setup.recordings.iter().filter(has_replies).cloned().collect();
        }
        warnings.extend(adopt(setup, crew)?);
    }
    setup.recordings.splice(..0, of_clients.map_or_else(|| recorded(Request::Record), Ok)?);
    Ok(warnings)
}

/// Gives the recordings this target's own replies. Gives warnings.
fn adopt(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    let given = setup.scripts();
    check_fit(setup, &given)?;
    // A binding may be meant for a client's conversation alone, so one that fits none of these is no error yet.
    let bindings = crate::bindings::resolve(&setup.campaign, &conversations(&given));
    let mut bindings = bindings.unwrap_or_else(|_| vec![Vec::new(); given.len()]);
    for (bindings, script) in bindings.iter_mut().zip(&given) {
        crate::bindings::add(bindings, setup.found.get(&script.conversation.name).cloned().unwrap_or_default());
        crate::bindings::add(bindings, find_bindings(&script.conversation, &[]));
    }
    let Reply::Recorded(adopted) = crew.ask(0, &Request::Adopt(setup.pack(), bindings))? else {
        return Err(out_of_turn());
    };
    setup.recordings = adopted;
    let departures = given.iter().zip(setup.scripts());
    Ok(few(departures.filter_map(|(given, now)| departure(&given.conversation, &now.conversation))))
}

/// Takes the expected outputs from the folder that the campaign names, if it names one.
fn expect(setup: &mut Setup) -> Result<(), Failure> {
    let (Against::Expected(dir), false) = (setup.campaign.against(), setup.campaign.is_system()) else { return Ok(()) };
    setup.expected = midfuzz_reports::read_recordings(&dir)?;
    let is_missing = |own: &&Recording| setup.expected.iter().all(|expected| expected.name != own.name);
    setup.recordings.iter().find(is_missing).map_or(Ok(()), |Recording { name, .. }| {
        let help = suggest(name, setup.expected.iter().map(|expected| &*expected.name));
        Err(setup.campaign.fault("compare.against", 0, format!("{} has no conversation `{name}`", dir.display()), help))
    })
}

/// The first few of many like warnings, and the number of the rest.
fn few(warnings: impl IntoIterator<Item = String>) -> Vec<String> {
    const SHOWN: usize = 3;
    let mut warnings = warnings.into_iter();
    let mut shown: Vec<String> = warnings.by_ref().take(SHOWN).collect();
    shown.extend(
        Some(warnings.count()).filter(|rest| *rest > 0).map(|rest| format!("and so on, in {rest} more conversations")),
    );
    shown
}

/// Where the target does not go along with a capture, if anywhere.
fn departure(given: &Conversation, now: &Conversation) -> Option<String> {
    let (name, sent, all) = (&given.name, now.sent().count(), given.sent().count());
    if sent < all {
        return Some(format!("the target hangs up on `{name}` after {sent} of its {all} messages"));
    }
    let kinds =
        |conversation: &Conversation| conversation.replies().map(|(_, said)| said.message.kind()).collect::<Vec<_>>();
    let (then, now) = kinds(given).into_iter().zip(kinds(now)).find(|(then, now)| then != now)?;
    Some(format!("in `{name}` the target answers {now} where the capture has {then}"))
}

fn describe(conversation: &Conversation, binding: &Binding) -> String {
    let label = |step, path: &midfuzz_core::path::Path| {
        path.label(conversation.said(step).map_or("", |said| &said.message.name))
    };
    let mut to: Vec<String> = binding.to.iter().map(|(step, path)| label(*step, path)).collect();
    to.dedup();
    to.truncate(4);
    let steps: Vec<&str> = binding.recode.iter().map(|step| step.name()).collect();
    let steps = if steps.is_empty() { String::new() } else { format!(" ({})", steps.join(", ")) };
    format!(
        "found a binding in `{}`: {} comes back in {}{steps}",
        conversation.name,
        label(binding.from_step, &binding.from),
        to.join(", ")
    )
}

/// Fills in the recordings and their baselines. Gives notes for the run, which have been shown.
pub(crate) fn baseline(setup: &mut Setup, crew: &Crew) -> Result<Vec<String>, Failure> {
    let mut shown = Vec::new();
    let mut notes = gather(setup, crew, &mut shown)?;
    expect(setup)?;
    let scripts = setup.scripts();
    notes.extend(few(check_fit(setup, &scripts)?));
    notes.extend(crate::hooked::unreached(setup, &conversations(&scripts)));
    for conversation in conversations(&scripts) {
        let breaches = setup.chart.iter().flat_map(|chart| midfuzz_core::conformance::breaches(&**chart, conversation));
        notes.extend(few(breaches.map(|breach| {
            format!(
                "`{}` breaks the statechart as recorded, so no case fails for it: {}",
                conversation.name, breach.cause
            )
        })));
        // The chart that comes with a format knows nothing of hooks.
        let mut uncharted = conversation.sent().filter(|(_, said)| !said.charted && !said.message.is_unparsed());
        if let Some((at, said)) =
            uncharted.find(|(at, _)| setup.campaign.statechart.is_some() || conversation.hook_at(*at).is_none())
        {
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
    notes.splice(..0, shown);
    let mut bindings = crate::bindings::resolve(&setup.campaign, &conversations(&scripts))?;
    let declared = bindings.clone();
    for (bindings, recording) in bindings.iter_mut().zip(&setup.recordings) {
        crate::bindings::add(bindings, setup.found.remove(&recording.name).unwrap_or_default());
    }
    let has_plugins = crate::plugin::are_used(&setup.campaign);
    // A mistake in these is told now, as the baseline takes its time. So does a plan.
    let aims_tests = !setup.campaign.tests.is_empty() || !setup.campaign.sequences.is_empty();
    if aims_tests && !has_plugins {
        setup.plan(&scripts)?;
    }
    let Reply::Studied(baselines) = crew.ask(0, &Request::Study(setup.pack(), bindings))? else {
        return Err(out_of_turn());
    };
    for (((recording, baseline), script), declared) in
        setup.recordings.iter().zip(&baselines).zip(&scripts).zip(declared)
    {
        let found = baseline.bindings.iter().skip(declared.len()).filter(|_| baseline.drive == Drive::Replay);
        let found = found.take(4).map(|binding| describe(&script.conversation, binding));
        let live = (baseline.drive == Drive::Live && setup.campaign.drive.is_none())
            .then(|| format!("`{}` runs in the live drive: {}", recording.name, baseline.reason));
        let restarts =
            (baseline.restarts && !setup.campaign.style().starts_for_each_case() && !setup.campaign.is_system())
                .then(|| format!("`{}` works only on a fresh target, so each case gets one", recording.name));
        let refusal = baseline
            .refusal
            .as_ref()
            .map(|exit| format!("the target ends with {exit} on `{}` even unchanged", recording.name));
        for note in found.chain(live).chain(restarts).chain(refusal) {
            say(&format!("note: {note}"));
            notes.push(note);
        }
    }
    setup.baselines = baselines;
    if has_plugins {
        let Reply::Enlisted(roster) = crew.ask(0, &Request::Enlist(setup.pack()))? else { return Err(out_of_turn()) };
        setup.plugins = *roster;
    }
    Ok(notes)
}
