//! The unmutated runs that come before any case: they record each conversation, learn which of its replies are steady,
//! choose its drive, and derive its timeouts.

mod adopt;
mod compare;
mod explain;
mod record;
mod system;
mod witness;

pub(crate) use adopt::adopt;
pub(crate) use explain::check_fit;
pub(crate) use record::record;
pub(crate) use witness::{Drafted, infer};

use crate::rig::{Halt, Part, Played, Purpose, Result, Rig, Turn, client_of};
use crate::setup::Setup;
use compare::Steadiness;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::exchange::Shortfall;
use midfuzz_core::recording::{Recording, Traffic};
use midfuzz_core::script::{Binding, Drive, Expected, Script};
use midfuzz_formats::infer::{find_bindings, find_computed};
use midfuzz_targets::Exit;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const LIVE_REPEATS: usize = 2;
/// So many more runs tell spellings apart that agree for most values, such as digits with and without padding.
const REPEATS_FOR_BINDINGS: usize = 3;
const REPLAYS: usize = 3;
/// A timeout is only the backstop, so it is generous: this many times the longest wait seen, and at least the floor.
const MARGIN: u32 = 10;
const TIMEOUT_FLOOR: Duration = Duration::from_secs(1);
const QUIET_FLOOR: Duration = Duration::from_millis(1);

/// What was learned of one conversation. Run folders keep it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(crate) drive: Drive,
    /// Why that drive, for the user.
    pub(crate) reason: String,
    pub(crate) expected: Vec<Expected>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) pace: Pace,
    pub(crate) probe: Probe,
    /// The conversation works only on a fresh target.
    pub(crate) restarts: bool,
    /// For a target that is started for each case: how it ends unmutated, if not with status 0.
    pub(crate) refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Pace {
    /// How long to wait for something that is owed.
    pub(crate) reply: Duration,
    /// How long nothing must happen, with the target at rest, before nothing more is expected.
    pub(crate) quiet: Duration,
    pub(crate) rest: Rest,
    /// The target closes a stream once its peer has.
    pub(crate) closes: bool,
    /// How long a live client must sleep before nothing more is expected of it.
    #[serde(default)]
    pub(crate) pause: Option<Duration>,
}

/// What the target's threads do between conversations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rest {
    /// All wait for input.
    Idle,
    /// One sleeps, so a sleep says nothing.
    Sleeping,
    /// It cannot be seen, or is always busy.
    Unknown,
    /// It is started for each case, so whenever it is not running counts.
    Brief,
}

impl Rest {
    /// Whether rest alone shows that no reply is on its way.
    pub(crate) fn is_sharp(self) -> bool {
        matches!(self, Rest::Idle | Rest::Brief)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Probe {
    Replay,
    Live,
    /// That of another conversation.
    Of(usize),
    None,
}

/// The longest waits seen in unmutated runs.
#[derive(Default)]
struct Timing {
    wait: Duration,
    reply: Duration,
    lull: Duration,
    closes: Option<bool>,
    /// Between two events of a conversation, so not counting the client's start.
    gap: Option<Duration>,
}

impl Timing {
    fn note_gaps(&mut self, recording: &Recording) {
        let gaps = recording.events.windows(2).map(|pair| pair[1].micros.saturating_sub(pair[0].micros));
        self.gap = self.gap.max(gaps.max().map(Duration::from_micros));
    }

    /// A client that never ends is waited for in full only once.
    fn patience(&self, first: &Recording) -> Option<Duration> {
        let stays = first.events.iter().all(|event| !matches!(event.what, Traffic::Close | Traffic::Reset));
        self.gap.filter(|_| stays).map(|gap| (gap * MARGIN).max(TIMEOUT_FLOOR))
    }

    fn note(&mut self, played: &Played) {
        self.wait = self.wait.max(played.study.longest_wait);
        self.reply = self.reply.max(played.study.longest_reply);
        self.lull = self.lull.max(played.study.longest_lull);
        let streams = played.ending.transcript.entries.iter().any(explain::is_close);
        self.closes = Some(self.closes.unwrap_or(true) && played.ending.acknowledged && streams);
    }

    fn pace(&self, rest: Rest, reply: Option<Duration>) -> Pace {
        let quiet = if rest.is_sharp() { self.lull * 2 } else { self.reply * 2 + QUIET_FLOOR };
        let reply = reply.unwrap_or((self.wait * MARGIN).max(TIMEOUT_FLOOR));
        let pause = self.gap.map(|gap| gap * 2 + QUIET_FLOOR);
        Pace { reply, quiet: quiet.min(reply), rest, closes: self.closes == Some(true), pause }
    }
}

struct Study<'a> {
    rig: &'a mut Rig,
    setup: &'a Setup,
    recording: &'a Recording,
    /// Its later runs.
    runs: Vec<Conversation>,
    /// The bindings that it was given. Those of `script` are these, and the ones that were found.
    given: Vec<Binding>,
    script: Script,
    steadiness: Steadiness,
    timing: Timing,
    restarts: bool,
    refusal: Option<String>,
}

/// `bindings` are those of the campaign, resolved for this recording.
pub(crate) fn study(rig: &mut Rig, setup: &Setup, recording: &Recording, bindings: Vec<Binding>) -> Result<Baseline> {
    let script = Script { bindings: bindings.clone(), ..setup.script(recording) };
    if setup.campaign.is_system() {
        return system::study(rig, &script);
    }
    let steadiness = Steadiness::new(&script.conversation);
    let brief = rig.style.starts_for_each_case();
    let mut study = Study {
        rig,
        setup,
        recording,
        runs: Vec::new(),
        given: bindings,
        script,
        steadiness,
        timing: Timing::default(),
        restarts: brief,
        refusal: None,
    };
    study.timing.note_gaps(recording);
    study.find_bindings();
    study.repeat_live()?;
    study.find_bindings();
    let (drive, reason) = study.choose_drive()?;
    let Study { rig, script, timing, restarts, refusal, .. } = study;
    let rest = match script.conversation.steps.first().map(|step| &step.action) {
        Some(&Action::Open { endpoint, framing: Framing::Stream }) if setup.hooks.is_none() => {
            rig.find_rest_when_called(endpoint)?
        }
        _ => rig.find_rest(),
    };
    let pace = timing.pace(rest, setup.campaign.timeouts.reply);
    let (expected, bindings) = (script.expected.clone(), script.bindings.clone());
    let mut part =
        Part::new(script, Baseline { drive, reason, expected, bindings, pace, probe: Probe::None, restarts, refusal });
    let has_client = client_of(&setup.campaign, &recording.name).is_some();
    let brief = brief || rig.style == crate::campaign::Style::Hooked;
    for probe in
        [Probe::Replay, Probe::Live].into_iter().filter(|probe| !brief && (*probe == Probe::Replay || has_client))
    {
        part.baseline.probe = probe;
        if rig.passes_probe(&part)? && rig.passes_probe(&part)? {
            return Ok(part.baseline);
        }
    }
    Ok(Baseline { probe: Probe::None, ..part.baseline })
}

impl Study<'_> {
    /// Runs the client again, to see what varies. If it says less to a used target, each case gets a fresh one.
    fn repeat_live(&mut self) -> Result<()> {
        for _ in 0..LIVE_REPEATS {
            let repeated = self.record_again();
            if !matches!(repeated, Ok(true)) && !self.restarts && self.rig.can_restart() && self.rig.symptom().is_none()
            {
                self.restarts = true;
                self.steadiness = Steadiness::new(&self.script.conversation);
                if matches!(self.record_again(), Ok(true)) {
                    continue;
                }
                self.restarts = false;
            }
            repeated.map_err(explain::worked_once)?;
        }
        self.script.expected = self.steadiness.expected();
        Ok(())
    }

    /// False if the client sent fewer messages than in the recording.
    fn record_again(&mut self) -> Result<bool> {
        let campaign = &self.setup.campaign;
        let client = client_of(campaign, &self.script.conversation.name);
        if client.is_none() && !campaign.adopts() {
            return Ok(true);
        }
        if self.restarts { self.rig.fresh() } else { self.rig.ready() }?;
        let patience = self.timing.patience(self.recording);
        let (recording, played) = match client {
            Some(client) => record::once(self.rig, self.setup, client, patience)?,
            None => adopt(self.rig, &self.script)?,
        };
        self.timing.note(&played);
        self.timing.note_gaps(&recording);
        self.runs.push(self.setup.script(&recording).conversation);
        Ok(self.steadiness.compare(&self.script.conversation, &self.runs[self.runs.len() - 1]))
    }

    /// From the runs so far. With no client, later runs only repeat what is bound, so they show nothing.
    fn find_bindings(&mut self) {
        let has_client = client_of(&self.setup.campaign, &self.recording.name).is_some();
        let runs: Vec<&Conversation> = self.runs.iter().filter(|_| has_client).collect();
        self.script.bindings.clone_from(&self.given);
        if self.setup.campaign.drive != Some(Drive::Live) {
            crate::bindings::add(&mut self.script.bindings, find_bindings(&self.script.conversation, &runs));
        }
    }

    /// What the client works out anew in each run, if anything.
    fn computed(&self) -> Option<String> {
        let (conversation, runs) = (&self.script.conversation, self.runs.iter().collect::<Vec<_>>());
        let fields = find_computed(conversation, &runs, &self.script.bindings).into_iter();
        let labels = fields.filter_map(|(step, path)| Some(path.label(&conversation.said(step)?.message.name)));
        let labels: Vec<String> = labels.take(3).collect();
        (!labels.is_empty()).then(|| {
            format!(
                "the client computes {}, which differs in each run and repeats nothing that the target sent",
                labels.join(", ")
            )
        })
    }

    fn choose_drive(&mut self) -> Result<(Drive, String)> {
        let campaign = &self.setup.campaign;
        let has_client = client_of(campaign, &self.script.conversation.name).is_some();
        let conversation = &self.script.conversation;
        if conversation.sent().any(|(step, _)| conversation.hook_at(step).is_some()) {
            self.confirm_live()?;
            let mode = self.rig.hook_mode().map(|mode| format!(", and {mode}")).unwrap_or_default();
            return Ok((Drive::Live, format!("it reaches hooks{mode}")));
        }
        if campaign.drive == Some(Drive::Live) {
            self.confirm_live()?;
            return Ok((Drive::Live, "as asked".into()));
        }
        let forced = campaign.drive == Some(Drive::Replay) || !has_client;
        let mut mismatch = self.replay(!forced)?;
        let is_recoded = self.script.bindings[self.given.len()..].iter().any(|binding| !binding.recode.is_empty());
        if (mismatch.is_some() || is_recoded) && has_client {
            // A reply that holds the time looks steady until the next second comes.
            for _ in 0..if is_recoded { REPEATS_FOR_BINDINGS } else { 1 } {
                self.record_again()?;
            }
            self.script.expected = self.steadiness.expected();
            self.find_bindings();
            mismatch = self.replay(!forced)?;
        }
        if mismatch.is_some() && self.script.bindings.len() > self.given.len() {
            let found = std::mem::replace(&mut self.script.bindings, self.given.clone());
            if self.replay(!forced)?.is_none() {
                mismatch = None;
            } else {
                self.script.bindings = found;
            }
        }
        if let Some((_, played)) = mismatch.as_ref().filter(|_| !has_client)
            && self.allow_for_state(played)?
        {
            mismatch = None;
        }
        match mismatch {
            None if campaign.drive.is_some() => Ok((Drive::Replay, "as asked".into())),
            None if !has_client => Ok((Drive::Replay, "there is no real program to run".into())),
            None => Ok((Drive::Replay, "the recording gets the same replies as the client".into())),
            Some((why, played)) if forced => Err(explain::replay_fails(self.rig, &self.script, &why, &played)),
            Some((why, _)) => {
                self.confirm_live()?;
                let advice = "if the client only repeats a value that the target gave it, a binding allows replay";
                let advice = self.computed().unwrap_or(advice.into());
                Ok((Drive::Live, format!("when the recording is replayed, {why}; {advice}")))
            }
        }
    }

    /// With no client to show what varies: whether the recording went astray only because the target was used. Then
    /// the last reply may be of any kind, and if an earlier one differs, each case gets a fresh target.
    fn allow_for_state(&mut self, astray: &Played) -> Result<bool> {
        if self.restarts || !self.rig.can_restart() {
            return Ok(false);
        }
        self.restarts = true;
        if self.replay(false)?.is_some() {
            self.restarts = false;
            return Ok(false);
        }
        let last_sent = self.script.conversation.sent().map(|(step, _)| step).max();
        if let Some(Shortfall::Astray { step: Some(step), .. }) = astray.ending.shortfall
            && Some(step) > last_sent
        {
            let recorded = std::mem::replace(&mut self.script.expected[step], Expected::Anything);
            self.restarts = false;
            if self.replay(false)?.is_some() {
                (self.script.expected[step], self.restarts) = (recorded, true);
            }
        }
        Ok(true)
    }

    /// Why replaying does not serve, if it does not. With `exact`, a reply that never varied must not vary now.
    fn replay(&mut self, exact: bool) -> Result<Option<(String, Played)>> {
        for _ in 0..REPLAYS {
            let played = self.play(Drive::Replay)?;
            let why = match &played.ending.shortfall {
                Some(shortfall) => Some(explain::shortfall(&self.script, shortfall)),
                None if exact => self.steadiness.deviation(&self.script.conversation, &played.ending.transcript),
                None => None,
            };
            if let Some(why) = why {
                return Ok(Some((why, played)));
            }
            self.timing.note(&played);
        }
        Ok(None)
    }

    fn confirm_live(&mut self) -> Result<()> {
        let played = self.play(Drive::Live)?;
        match &played.ending.shortfall {
            Some(shortfall @ Shortfall::Astray { .. }) => {
                Err(explain::live_fails(self.rig, &self.script, shortfall, &played))
            }
            _ => Ok(()),
        }
    }

    fn play(&mut self, drive: Drive) -> Result<Played> {
        if self.restarts { self.rig.fresh() } else { self.rig.ready() }?;
        self.rig.reset()?;
        let campaign = &self.setup.campaign;
        let client = client_of(campaign, &self.script.conversation.name).filter(|_| drive == Drive::Live);
        let mut pace = record::cautious(self.rig);
        pace.reply = campaign.timeouts.reply.unwrap_or(if self.timing.closes.is_some() {
            self.timing.pace(pace.rest, None).reply
        } else {
            pace.reply
        });
        pace.quiet = pace.quiet.max(self.timing.lull * 2);
        pace.pause = self.timing.pace(pace.rest, None).pause;
        let played = self.rig.play(Turn {
            script: &self.script,
            edits: &[],
            client,
            pace: &pace,
            purpose: Purpose::Baseline,
        })?;
        self.refusal = played.study.exit.filter(|exit| *exit != Exit::Code(0)).map(|exit| exit.to_string());
        let symptom = match self.rig.symptom() {
            None => self.rig.match_patterns(self.script.conversation.target, &played.ending.transcript)?,
            symptom => symptom,
        };
        symptom.map_or(Ok(played), |symptom| {
            Err(Halt::Broken(explain::fails_unmutated(&self.script.conversation.name, &symptom)))
        })
    }
}
