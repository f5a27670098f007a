//! What a target put out in one case, in the form that a comparison takes.

use super::{Result, Rig};
use crate::campaign::Style;
use crate::system;
use midfuzz_core::Bytes;
use midfuzz_core::case::Case;
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::oracle::Observation;
use midfuzz_core::outcome::{Entry, Happened, Outcome, Transcript};
use midfuzz_core::script::Script;
use midfuzz_testlogic::compare::Output;
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) outcome: Outcome,
    /// For a reader of files, which has no replies: how it ended, and what it printed.
    ending: Option<(String, String)>,
}

/// An output and when it came: for a system by the dataset's clock, and otherwise by the count of messages sent.
pub(super) type Timed = (u64, Output);

impl Seen {
    /// A conversation as if a case had gone just as it was recorded.
    pub(super) fn recorded(conversation: &Conversation, like: &Seen) -> Seen {
        let entries = conversation.steps.iter().enumerate().filter_map(|(at, step)| {
            let what = match &step.action {
                Action::Open { endpoint, framing } => Happened::Opened { endpoint: *endpoint, framing: *framing },
                Action::Say(said) => {
                    let (name, bytes) = (said.message.name.clone(), said.bytes.clone());
                    Happened::Said { name, bytes, step: Some(at), edited: false, states: Vec::new() }
                }
                _ => return None,
            };
            Some(Entry { micros: step.micros, channel: step.channel, by: step.by, what })
        });
        let transcript = Some(Transcript { entries: entries.collect() });
        Seen { outcome: Outcome { transcript, ..like.outcome.clone() }, ending: like.ending.clone() }
    }

    /// Whether both had the same bytes from the target, on the same channels in the same order.
    pub(super) fn is_identical(&self, other: &Seen, script: &Script) -> bool {
        fn heard<'a>(seen: &'a Seen, script: &'a Script) -> impl Iterator<Item = (usize, &'a u8)> {
            let entries = seen.outcome.transcript.iter().flat_map(|transcript| &transcript.entries);
            entries.filter(|entry| entry.by == script.conversation.target).flat_map(|entry| {
                let bytes = if let Happened::Said { bytes, .. } = &entry.what { &bytes[..] } else { &[] };
                bytes.iter().map(|byte| (entry.channel, byte))
            })
        }
        self.ending == other.ending && heard(self, script).eq(heard(other, script))
    }
}

impl Rig {
    /// As a reference, which judges no outputs: runs the cases, and gives what came of the last.
    pub(crate) fn show(&mut self, cases: Vec<Case>, fresh: bool) -> Result<Seen> {
        self.comparer = None;
        if fresh {
            self.fresh()?;
        }
        let mut last = Err(super::Halt::Broken("a reference was given no case".into()));
        for case in cases {
            let seen = self.watch(case)?;
            if seen.outcome.verdict.symptom().is_some() {
                self.retire();
            }
            last = Ok(seen);
        }
        last
    }

    /// Runs a case, and keeps all that it put out.
    pub(super) fn watch(&mut self, case: Case) -> Result<Seen> {
        let outcome = self.attempt(case)?;
        if self.style != Style::Reader {
            return Ok(Seen { outcome, ending: None });
        }
        // Builds differ in where they lie and where they work, and programs print both.
        let mut printed = String::from_utf8_lossy(&self.take_log()?).into_owned();
        printed = printed.replace(&*self.target_places.dir.to_string_lossy(), "{dir}");
        if let Some(program) = self.campaign.target.as_ref().map(|target| &target.words()[0]) {
            for name in [program, program.rsplit('/').next().unwrap_or(program)] {
                printed = printed.replace(&format!("{name}:"), "{program}:");
            }
        }
        let status = self.gauge.status.to_string();
        Ok(Seen { outcome, ending: Some((status, printed)) })
    }

    pub(super) fn outputs(&self, seen: &Seen) -> Vec<Timed> {
        let (Outcome { case, answer, transcript, .. }, mut all) = (&seen.outcome, Vec::new());
        let (script, Some(transcript)) = (&self.parts[case.conversation].script, transcript) else { return all };
        if self.campaign.is_system() {
            let told = system::told(script, transcript).into_iter();
            return told
                .map(|(micros, told)| {
                    (micros, Output::named(&told.topic, "payload", told.payload).at(Duration::from_micros(micros)))
                })
                .collect();
        }
        let (mut requests, mut sent, built) = (HashMap::new(), 0, LazyCell::new(|| script.codec.names()));
        let recorded = self.parts.iter().flat_map(|it| it.script.conversation.sent()).map(|it| &it.1.message.name);
        let recorded: HashSet<_> = recorded.collect();
        for spoken in Observation::new(script, case, *answer, transcript).messages() {
            let message = &spoken.message;
            if message.from == script.conversation.target {
                let request = requests.get(&spoken.channel).map(|name: &midfuzz_core::Name| &**name);
                all.push((sent, Output::reply(spoken.channel, request, message, spoken.bytes.clone())));
            } else {
                // A changed message can have any name, and each name would be a finding.
                let name = Some(&message.name).filter(|name| recorded.contains(name) || built.contains(name));
                requests.insert(spoken.channel, name.cloned().unwrap_or_else(|| "an unknown message".into()));
                sent += 1;
            }
        }
        if let Some((status, printed)) = &seen.ending {
            all.push((sent, Output::named("the exit status", "status", Bytes::from(status.clone()))));
            let line = |line: &str| (sent, Output::named("the printed output", "line", line.to_owned().into()));
            all.extend(printed.lines().map(line));
        }
        all
    }

    pub(super) fn untimed(&self, seen: &Seen) -> Vec<Output> {
        self.outputs(seen).into_iter().map(|(_, output)| output).collect()
    }
}
