//! Running a client through the capturer with nothing changed, and refusing a conversation that did not work.

use super::{Pace, explain};
use crate::campaign::{Client, HookMode, Style};
use crate::rig::{Halt, Played, Purpose, Result, Rig, Turn};
use crate::setup::Setup;
use midfuzz_core::exchange::Shortfall;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_targets::Exit;
use std::time::Duration;

/// One recording for each client, each from a fresh target where midfuzz starts it.
pub(crate) fn record(rig: &mut Rig, setup: &Setup) -> Result<Vec<Recording>> {
    let record = |client| {
        if setup.campaign.target.is_some() { rig.fresh() } else { rig.ready() }?;
        once(rig, setup, client, None).map(|(recording, _)| recording)
    };
    setup.campaign.peers().iter().map(record).collect()
}

/// The pace for a target of which nothing is known yet.
pub(super) fn cautious(rig: &mut Rig) -> Pace {
    let (rest, timeouts) = (rig.find_rest(), rig.campaign.timeouts);
    let quiet = Duration::from_millis(if rest.is_sharp() { 20 } else { 100 });
    Pace {
        reply: timeouts.reply.unwrap_or(timeouts.hang.max(Duration::from_secs(3))),
        quiet,
        rest,
        closes: false,
        pause: None,
    }
}

/// `patience` shortens the wait in silence, for a client whose habits are known.
pub(super) fn once(
    rig: &mut Rig,
    setup: &Setup,
    client: &Client,
    patience: Option<Duration>,
) -> Result<(Recording, Played)> {
    rig.reset()?;
    let mut recording = Recording { name: client.name.clone(), target: setup.campaign.side(), events: Vec::new() };
    let (script, mut pace) = (setup.script(&recording), cautious(rig));
    if let (Some(patience), None) = (patience, setup.campaign.timeouts.reply) {
        pace.reply = pace.reply.min(patience);
    }
    let mut played =
        rig.play(Turn { script: &script, edits: &[], client: Some(client), pace: &pace, purpose: Purpose::Baseline })?;
    recording.events = std::mem::take(&mut played.study.traffic);
    if let Some(symptom) = rig.symptom() {
        return Err(Halt::Broken(explain::fails_unmutated(&client.name, &symptom)));
    }
    let unanswered = rig.trouble().filter(|trouble| trouble.loses_replies && played.timed_out);
    let unanswered = unanswered.map(|trouble| (trouble.cause.clone(), trouble.advice));
    let complaint = if rig.style == Style::Hooked {
        complaint_of_hooks(rig.campaign.hooks.mode, &recording, &played)
    } else {
        // The hooks' channel is the first, and shows nothing of whether the client works.
        let events = recording.events.iter().filter(|event| setup.hooks.is_none() || event.channel > 0);
        complaint(
            rig.style,
            &Recording { name: String::new(), events: events.cloned().collect(), ..recording },
            &played,
        )
    };
    match complaint.or(unanswered) {
        Some((what, advice)) => Err(explain::client_fails(rig, &setup.script(&recording), &played, &what, advice)),
        None => Ok((recording, played)),
    }
}

fn complaint_of_hooks(mode: HookMode, recording: &Recording, played: &Played) -> Option<(String, &'static str)> {
    let offers = |event: &Captured| event.by != recording.target && matches!(event.what, Traffic::Data(_));
    if played.stuck.is_some() {
        let advice = "give it an input that ends, a MIDFUZZ_LOOP, or for a daemon `--client`; or raise `timeouts.hang`";
        return Some(("the program does not end".into(), advice));
    } else if recording.events.iter().any(offers) {
        return None;
    }
    let end = played.study.exit.map_or("is still running".into(), |exit| format!("ended with {exit}"));
    let (place, advice) = match mode {
        HookMode::Persistent => {
            (" inside a MIDFUZZ_LOOP", "put the loop around the hooks, or choose another `hook_mode`")
        }
        _ => ("", "give it the arguments or input that lead to a hook; for a daemon, give `--client`"),
    };
    Some((format!("no hook was reached{place}, so the test is inconclusive; the program {end}"), advice))
}

/// What went wrong, and what to try.
fn complaint(style: Style, recording: &Recording, played: &Played) -> Option<(String, &'static str)> {
    let data = || recording.events.iter().filter(|event| matches!(event.what, Traffic::Data(_)));
    let failed =
        played.study.cast.iter().find_map(|each| Some((each, each.exit.filter(|exit| *exit != Exit::Code(0))?)));
    let waiting = played.study.cast.iter().any(|each| each.exit.is_none() && !each.background);
    const BY_HAND: &str = "run the client against the target by hand, and mend the command until it works there";
    Some(match (&played.ending.shortfall, failed) {
        (Some(Shortfall::Astray { reason, .. }), _) => {
            (reason.clone(), "check `--connect`: the scheme, and the host and port or the path")
        }
        (_, None) if style == Style::Reader && recording.events.is_empty() => {
            ("the producer wrote nothing".into(), "it must write to `{file}`, or else to its standard output")
        }
        _ if style == Style::Client && played.study.exit.is_some_and(|exit| exit != Exit::Code(0)) => (
            format!("the target ended with {}", played.study.exit?),
            "run it against the server by hand, and mend the commands until they work there",
        ),
        _ if recording.events.is_empty() && style != Style::Reader => (
            "the client never connected to midfuzz".into(),
            "the client must connect to 127.0.0.1 or ::1 at `{port}`, and over the transport of `--connect` \
             (for UDP, give `--connect udp://127.0.0.1:{port}`)",
        ),
        (_, Some((program, exit))) => (format!("`{}` ended with {exit}", program.command), BY_HAND),
        _ if played.stuck.is_some() => ("the target never finished with the client's message".into(), BY_HAND),
        _ if waiting && played.study.endless => (
            "the client and the target never stop talking".into(),
            "give the client an end, such as a count of messages; if it is only long, raise `timeouts.start`",
        ),
        _ if waiting && data().next_back().is_none_or(|last| last.by != recording.target) => (
            "the client still waits for the target, which says nothing".into(),
            "check that both speak the same protocol; if the target is only slow, raise `timeouts.reply`",
        ),
        _ if data().all(|event| event.by == recording.target) => (
            format!("the {} sent nothing, so there is nothing to change", recording.target.other()),
            "use a conversation in which it speaks",
        ),
        _ => return None,
    })
}
