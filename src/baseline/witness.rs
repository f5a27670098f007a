//! Inference at the bench: more runs of each client, and the running target to test guesses on.

use super::{Pace, Timing, record};
use crate::campaign::Style;
use crate::rig::{Purpose, Result, Rig, Turn, client_of};
use crate::setup::Setup;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::recording::{Recording, Traffic};
use midfuzz_core::script::{Binding, Script};
use midfuzz_formats::infer::{self, Fate, Meddler, Question, Witness};
use midfuzz_targets::Exit;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// How often each client runs again. A slow one stops after the least, once the time is up.
const REPEATS: usize = 6;
const LEAST_REPEATS: usize = 2;
const REPEAT_TIME: Duration = Duration::from_secs(4);
/// The target is asked for this long at most.
const ASKING_TIME: Duration = Duration::from_secs(20);
/// A guess that hangs the target is not worth the wait that a finding is.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(crate) struct Drafted {
    pub(crate) mfdl: String,
    pub(crate) summary: String,
    pub(crate) has_checks: bool,
    pub(crate) failures: Vec<Vec<u8>>,
    /// For each conversation.
    pub(crate) bindings: Vec<Vec<Binding>>,
}

struct Bench<'a> {
    rig: &'a mut Rig,
    scripts: Vec<Script>,
    timing: Timing,
    pace: Option<Pace>,
    /// When the first question came.
    start: Option<Instant>,
}

/// `setup` has the raw format. The inner error says why no draft serves.
pub(crate) fn infer(rig: &mut Rig, setup: &Setup) -> Result<std::result::Result<Drafted, String>> {
    let mut timing = Timing::default();
    let runs =
        setup.recordings.iter().map(|first| repeat(rig, setup, first, &mut timing)).collect::<Result<Vec<_>>>()?;
    let usual = rig.patience;
    rig.patience = usual.min(PATIENCE.max(timing.reply * super::MARGIN));
    // A target that midfuzz did not start is sent nothing that a run does not account for.
    let is_ours = setup.campaign.target.is_some();
    let mut bench = Bench { rig, scripts: setup.scripts(), timing, pace: None, start: None };
    let inferred = infer::infer(&runs, is_ours.then_some(&mut bench as &mut dyn Witness));
    rig.patience = usual;
    if is_ours {
        rig.retire();
    }
    Ok(inferred.map_err(|why| why.to_string()).map(|inferred| {
        let bindings = runs.iter().map(|runs| {
            let all: Vec<_> = runs.iter().map(|run| Conversation::frame(run, &inferred.format, None)).collect();
            infer::find_bindings(&all[0], &all[1..].iter().collect::<Vec<_>>())
        });
        let (bindings, mfdl) = (bindings.collect(), inferred.format.bundle().files.swap_remove(0).1);
        Drafted {
            mfdl,
            summary: inferred.summary,
            has_checks: inferred.has_checks,
            failures: inferred.failures,
            bindings,
        }
    }))
}

/// The recording, and further runs of its client. One is on a fresh target, which may hand out other values; all are,
/// if the client gets less far on a used one.
fn repeat(rig: &mut Rig, setup: &Setup, first: &Recording, timing: &mut Timing) -> Result<Vec<Recording>> {
    let Some(client) = client_of(&setup.campaign, &first.name) else { return Ok(vec![first.clone()]) };
    let sent = |run: &Recording| {
        let size =
            |event: &midfuzz_core::recording::Captured| if let Traffic::Data(it) = &event.what { it.len() } else { 0 };
        run.events.iter().filter(|event| event.by != run.target).map(size).sum::<usize>()
    };
    let (mut runs, mut restarts, start) = (vec![first.clone()], false, Instant::now());
    timing.note_gaps(first);
    for nth in (0..REPEATS).take_while(|nth| *nth < LEAST_REPEATS || start.elapsed() < REPEAT_TIME) {
        if setup.campaign.target.is_some() && (restarts || nth == 1) { rig.fresh() } else { rig.ready() }?;
        match record::once(rig, setup, client, timing.patience(first)) {
            Ok((run, played)) if 4 * sent(&run) >= 3 * sent(first) => {
                timing.note(&played);
                runs.push(run);
            }
            // The baseline explains a client that does not work twice.
            _ if restarts || setup.campaign.target.is_none() => break,
            _ => restarts = true,
        }
    }
    Ok(runs)
}

impl Bench<'_> {
    fn ask(&mut self, question: Question, meddler: &mut dyn Meddler) -> Result<Fate> {
        let (rig, script) = (&mut *self.rig, &self.scripts[question.conversation]);
        if rig.symptom().is_some() {
            rig.retire();
        }
        if question.fresh { rig.fresh() } else { rig.ready() }?;
        rig.reset()?;
        let campaign = rig.campaign.clone();
        let client = client_of(&campaign, &script.conversation.name);
        let edit = |step, remove, insert| Edit {
            step,
            path: Default::default(),
            change: Change::Wire { at: 0, remove, insert },
        };
        let mut sent = script.conversation.sent();
        let edits: Vec<Edit> = match rig.style {
            Style::Reader => {
                sent.map(|(step, it)| edit(step, usize::MAX, Blob::of(meddler.sending(&it.bytes)))).collect()
            }
            // An edit that changes nothing says where replies stop being owed. Those of a capture never are.
            _ => {
                let changed = question.changed.and_then(|nth| sent.nth(if client.is_some() { nth } else { 0 }));
                changed.map(|(step, _)| edit(step, 0, Blob::default())).into_iter().collect()
            }
        };
        let (pace, purpose) =
            self.pace.map_or_else(|| (record::cautious(rig), Purpose::Baseline), |pace| (pace, Purpose::Case));
        let turn = Turn { script, edits: &edits, client: client.filter(|_| question.live), pace: &pace, purpose };
        let played = rig.play_through(turn, Some(meddler))?;
        if self.pace.is_none() {
            self.timing.note(&played);
            self.pace = Some(self.timing.pace(pace.rest, campaign.timeouts.reply));
        }
        if let Some(rate) = campaign.rate {
            std::thread::sleep(Duration::from_secs_f64(1.0 / rate));
        }
        if played.stuck.is_some() || rig.symptom().is_some() {
            rig.retire();
            return Ok(Fate::Failed);
        }
        let exit =
            played.study.exit.map(|exit| if exit == Exit::Code(0) { "done\n".into() } else { format!("{exit}\n") });
        let output = if rig.style == Style::Reader { rig.output() } else { String::new() };
        Ok(Fate::Served((exit.unwrap_or_default() + &output).into()))
    }
}

impl Witness for Bench<'_> {
    fn has_client(&self, conversation: usize) -> bool {
        let name = &self.scripts[conversation].conversation.name;
        self.rig.style != Style::Reader && client_of(&self.rig.campaign, name).is_some()
    }

    /// What stops the rig here stops the baseline too, which explains it.
    fn play(&mut self, question: Question, meddler: &mut dyn Meddler) -> Option<Fate> {
        (self.start.get_or_insert_with(Instant::now).elapsed() < ASKING_TIME)
            .then(|| self.ask(question, meddler).ok())
            .flatten()
    }
}
