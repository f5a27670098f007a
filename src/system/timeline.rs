//! A case on a dataset as what is done when. Unlike an exchange, it goes by the clock and waits for no reply.

use super::ACTUATORS;
use super::dataset::{Event, What};
use super::expect::silence_from;
use super::packet::{self, Publication};
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Said};
use midfuzz_core::insert::{Insert, MAX_TIMES, Origin, parse_whole};
use midfuzz_core::script::Script;
use midfuzz_core::{Bytes, Side, edit};
use std::collections::{HashMap, HashSet};

/// What one case may add to its dataset.
const MOST_ADDED: usize = 100_000;
const MOST_ADDED_BYTES: usize = 256 << 20;
const NOT_A_REPORT: &str = "only a sensor's reports and their payloads are changed";

#[derive(Default)]
pub(crate) struct Timeline {
    /// Each channel, with the steps that open it.
    pub(crate) openings: Vec<(usize, Vec<(usize, Bytes)>)>,
    /// In order of time. The last is a `Settle`.
    pub(crate) acts: Vec<(u64, Act)>,
}

pub(crate) enum Act {
    /// Waits until the system has dealt with all that came before.
    Settle,
    Send {
        channel: usize,
        step: Option<usize>,
        bytes: Bytes,
        edited: bool,
    },
    /// The connection is lost, so the broker publishes its will.
    Cut {
        channel: usize,
    },
}

fn is_report(said: &Said) -> bool {
    &*said.message.name == "PUBLISH" && said.message.from == Side::Client
}

fn edited<'a>(script: &Script, said: &Said, edits: impl Iterator<Item = &'a Edit>) -> Result<Bytes, String> {
    let edits: Vec<&Edit> = edits.collect();
    if edits.is_empty() {
        return Ok(said.bytes.clone());
    }
    let payload = packet::field(&said.message.tree, "payload").filter(|_| is_report(said)).ok_or(NOT_A_REPORT)?.0;
    let stays_inside = |edit: &&Edit| match edit.change {
        Change::Wire { .. } => false,
        Change::Swap => edit.path.starts_with(&payload) && edit.path != payload,
        _ => edit.path.starts_with(&payload),
    };
    if !edits.iter().all(stays_inside) {
        return Err(NOT_A_REPORT.into());
    }
    let made = edit::apply(&*script.codec, &said.message, &edits);
    made.map(|(_, encoded)| encoded.bytes).map_err(|error| format!("the edit cannot be made: {error}"))
}

impl Timeline {
    /// A delay holds back the rest of its own channel, by the dataset's clock. An error says why the case cannot be sent.
    pub(crate) fn new(script: &Script, edits: &[Edit], marks: &[u64]) -> Result<Timeline, String> {
        let (conversation, mut timeline) = (&script.conversation, Timeline::default());
        let mut by_step: HashMap<usize, Vec<&Edit>> = HashMap::new();
        edits.iter().for_each(|edit| by_step.entry(edit.step).or_default().push(edit));
        let (mut delays, mut ended, mut added) = (HashMap::<usize, u64>::new(), HashSet::new(), (0, 0));
        for (at, step) in conversation.steps.iter().enumerate() {
            let (own, channel) = (by_step.remove(&at).unwrap_or_default(), step.channel);
            let is_dropped = own.iter().any(|edit| edit.change == Change::Drop);
            let said = match &step.action {
                _ if ended.contains(&channel) => continue,
                Action::Open { .. } if is_dropped && channel != ACTUATORS => {
                    ended.insert(channel);
                    continue;
                }
                Action::Say(said) if is_report(said) => said,
                _ if !own.is_empty() => return Err(NOT_A_REPORT.into()),
                Action::Open { .. } => {
                    timeline.openings.push((channel, Vec::new()));
                    continue;
                }
                Action::Say(said) if step.by == Side::Client => {
                    timeline.openings.last_mut().ok_or(NOT_A_REPORT)?.1.push((at, said.bytes.clone()));
                    continue;
                }
                _ => continue,
            };
            let delay = delays.entry(channel).or_default();
            if !is_dropped {
                let bytes = edited(script, said, own.iter().copied().filter(|edit| edit.rewrites(at)))?;
                let act = Act::Send { channel, step: Some(at), edited: bytes != said.bytes, bytes };
                timeline.acts.push((step.micros.saturating_add(*delay), act));
            }
            for change in own.iter().map(|edit| &edit.change) {
                let micros = step.micros.saturating_add(*delay);
                match change {
                    _ if ended.contains(&channel) => {}
                    Change::Delay(millis) => *delay = delay.saturating_add(millis.saturating_mul(1000)),
                    Change::Close | Change::Reset => {
                        ended.insert(channel);
                        timeline.acts.push((micros, Act::Cut { channel }));
                    }
                    Change::Insert(insert) => {
                        let (bytes, times) = (inserted(script, insert)?, insert.times.min(MAX_TIMES));
                        added = (added.0 + times, added.1 + times * bytes.len());
                        if added.0 > MOST_ADDED || added.1 > MOST_ADDED_BYTES {
                            return Err(format!(
                                "a case adds at most {MOST_ADDED} reports and {} MiB",
                                MOST_ADDED_BYTES >> 20
                            ));
                        }
                        let send = || Act::Send { channel, step: None, bytes: bytes.clone(), edited: true };
                        timeline.acts.extend((0..times).map(|_| (micros, send())));
                    }
                    _ => {}
                }
            }
        }
        let times = timeline.acts.iter().map(|(micros, _)| *micros);
        let end = times.chain(conversation.steps.last().map(|step| step.micros)).max().unwrap_or(0);
        let silence = silence_from(conversation, edits).map(|step| conversation.steps[step].micros);
        timeline.acts.extend(marks.iter().copied().chain(silence).filter(|at| *at <= end).map(|at| (at, Act::Settle)));
        timeline.acts.sort_by_key(|(micros, act)| (*micros, !matches!(act, Act::Settle)));
        timeline.acts.push((end, Act::Settle));
        Ok(timeline)
    }

    /// The reports that it sends.
    pub(crate) fn events(&self, script: &Script) -> Vec<Event> {
        let mut variables = script.codec.start(Framing::Stream);
        let event = |(micros, act): &(u64, Act)| {
            let Act::Send { bytes, .. } = act else { return None };
            let message = parse_whole(&*script.codec, &mut variables, Side::Client, bytes);
            Some(Event { micros: *micros, what: What::Sensor(Publication::of(&message)?) })
        };
        self.acts.iter().filter_map(event).collect()
    }
}

fn inserted(script: &Script, insert: &Insert) -> Result<Bytes, String> {
    let said = if let Origin::Step(step) = insert.origin { script.conversation.said(step) } else { None };
    edited(script, said.filter(|said| is_report(said)).ok_or(NOT_A_REPORT)?, insert.edits.iter())
}
