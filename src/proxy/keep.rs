//! What a connection needs in order to be played again: a baseline, which is read off the connection itself.

use crate::baseline::{Baseline, Pace, Probe, Rest};
use crate::campaign::{Address, Campaign};
use crate::rig::Part;
use crate::setup::Setup;
use midfuzz_core::Side;
use midfuzz_core::case::Edit;
use midfuzz_core::recording::{Recording, Traffic};
use midfuzz_core::script::{Drive, Expected, Script};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The first replies of a connection show that it was let in, so they must come again. Later ones may be the doing of
/// other connections.
const OWED_REPLIES: usize = 2;
/// A message that comes later than this after the last one is not taken for its reply.
const SLOWEST_REPLY: Duration = Duration::from_millis(250);
const QUIET_FLOOR: Duration = Duration::from_millis(5);
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

/// A recording for the parent to store, as the next of the folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) recording: Recording,
    /// `None` for `midfuzz record`.
    pub(crate) baseline: Option<Baseline>,
}

pub(super) struct Keeper<'a> {
    setup: &'a Setup,
    rest: Rest,
    /// The campaign with one of its bindings each, since a connection may have use for only some.
    bindings: Vec<Campaign>,
}

impl<'a> Keeper<'a> {
    pub(super) fn new(setup: &'a Setup, rest: Rest) -> Keeper<'a> {
        let with_only = |binding: &crate::campaign::Binding| {
            let mut campaign = setup.campaign.clone();
            campaign.bindings = vec![binding.clone()];
            campaign
        };
        Keeper { setup, rest, bindings: setup.campaign.bindings.iter().map(with_only).collect() }
    }

    pub(super) fn part(&self, recording: &Recording, edits: &[Edit], probe: Probe) -> Part {
        let script = self.setup.script(recording);
        let (conversation, first_edit) = (&script.conversation, edits.first().map_or(usize::MAX, |edit| edit.step));
        let (mut expected, mut owed, mut slowest) = (script.expected.clone(), 0, Duration::ZERO);
        for (at, _) in conversation.replies() {
            let (before, step) = (&conversation.steps[at - 1], &conversation.steps[at]);
            let wait = Duration::from_micros(step.micros.saturating_sub(before.micros));
            let is_reply = wait <= SLOWEST_REPLY && (before.by != step.by || before.said().is_none());
            slowest = slowest.max(if is_reply { wait } else { Duration::ZERO });
            if probe == Probe::Replay {
                expected[at] = Expected::Anything;
            } else if is_reply && at < first_edit && owed < OWED_REPLIES {
                owed += 1;
            } else {
                expected[at] = Expected::Optional;
            }
        }
        let resolve = |campaign| crate::bindings::resolve(campaign, &[conversation]).unwrap_or_default().concat();
        let bindings: Vec<_> = self.bindings.iter().flat_map(resolve).collect();
        for binding in bindings.iter().filter(|binding| binding.from_step < first_edit) {
            expected[binding.from_step] = script.expected[binding.from_step].clone();
        }
        let quiet = if self.rest == Rest::Idle { Duration::ZERO } else { slowest * 2 + QUIET_FLOOR };
        let reply = self.setup.campaign.timeouts.reply.unwrap_or(REPLY_TIMEOUT.max(slowest * 10));
        let baseline = Baseline {
            drive: Drive::Replay,
            reason: "it passed through the standing proxy".into(),
            expected: expected.clone(),
            bindings: bindings.clone(),
            pace: Pace { reply, quiet: quiet.min(reply), rest: self.rest, closes: false, pause: None },
            probe,
            restarts: false,
            refusal: None,
        };
        Part::new(Script { expected, bindings, ..script }, baseline)
    }
}

/// Fits a run that tested a client through the proxy to a client that midfuzz starts, against the recorded server.
pub(crate) fn launch_client(setup: &mut Setup) {
    let campaign = &mut setup.campaign;
    (campaign.role, campaign.server, campaign.device) = (Some(Side::Client), None, Default::default());
    campaign.connect = vec![Address { scheme: campaign.connect[0].scheme, ..Address::default() }];
    for baseline in &mut setup.baselines {
        (baseline.probe, baseline.restarts, baseline.pace.rest) = (Probe::None, true, Rest::Brief);
    }
}

/// The start of a connection as a health probe, and whether the target answered it.
pub(super) fn probe_from(recording: &Recording) -> Option<(Recording, bool)> {
    let has_bytes = |at: &usize| matches!(&recording.events[*at].what, Traffic::Data(bytes) if !bytes.is_empty());
    let mut reads = (0..recording.events.len()).filter(has_bytes);
    let reply = reads.clone().find(|&at| recording.events[at].by == recording.target);
    let events = recording.events[..=reply.or_else(|| reads.next_back())?].to_vec();
    Some((Recording { name: "probe".into(), target: recording.target, events }, reply.is_some()))
}

/// The bytes that a recording takes, near enough.
pub(super) fn weight(recording: &Recording) -> usize {
    const EVENT: usize = 128;
    let size = |what: &Traffic| if let Traffic::Data(bytes) = what { bytes.len() } else { 0 };
    recording.events.iter().map(|event| EVENT + size(&event.what)).sum()
}
