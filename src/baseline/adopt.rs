//! Making a capture or a sample the target's own. Its replies came from another program, or are missing, so its other
//! side is played once to this target, and what passes then is the recording.

use super::{explain, record};
use crate::rig::{Halt, Played, Purpose, Result, Rig, Turn};
use midfuzz_core::outcome::Happened;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::script::{Expected, Script};
use std::time::Duration;

/// How long a target that seems idle is given for a reply that the capture has.
const QUIET: Duration = Duration::from_millis(200);

pub(crate) fn adopt(rig: &mut Rig, script: &Script) -> Result<(Recording, Played)> {
    let conversation = &script.conversation;
    let lenient = Script { expected: vec![Expected::Optional; script.expected.len()], ..script.clone() };
    rig.reset()?;
    let mut pace = record::cautious(rig);
    pace.quiet = pace.quiet.max(QUIET);
    let played =
        rig.play(Turn { script: &lenient, edits: &[], client: None, pace: &pace, purpose: Purpose::Baseline })?;
    if let Some(symptom) = rig.symptom() {
        return Err(Halt::Broken(explain::fails_unmutated(&conversation.name, &symptom)));
    }
    let events = played.ending.transcript.entries.iter().map(|entry| {
        let what = match &entry.what {
            Happened::Opened { endpoint, framing } => Traffic::Open { endpoint: *endpoint, framing: *framing },
            Happened::Said { bytes, .. } => Traffic::Data(bytes.clone()),
            Happened::Closed => Traffic::Close,
            Happened::Reset => Traffic::Reset,
            Happened::Upgraded(handshake) => Traffic::Upgrade(handshake.clone()),
        };
        Captured { micros: entry.micros, channel: entry.channel, by: entry.by, what }
    });
    let recording =
        Recording { name: conversation.name.clone(), target: conversation.target, events: events.collect() };
    let spoke =
        recording.events.iter().any(|event| event.by != recording.target && matches!(event.what, Traffic::Data(_)));
    match &played.ending.shortfall {
        Some(shortfall) if played.refused || !spoke => {
            Err(explain::replay_fails(rig, script, &explain::shortfall(script, shortfall), &played))
        }
        _ => Ok((recording, played)),
    }
}
