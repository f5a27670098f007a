//! A dataset as a conversation with the broker: the actuators subscribe on one channel, and each device has another.

use super::dataset::{Dataset, Event, Origin, What};
use super::devices::Fleet;
use super::packet::{self, Publication};
use super::{ACTUATORS, topic};
use crate::campaign::{Against, Campaign};
use crate::failure::Failure;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::insert::parse_whole;
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_core::path::Path;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::script::Script;
use midfuzz_core::{Bytes, Side};
use std::collections::{BTreeSet, HashMap, HashSet};

/// MQTT in which a payload that is JSON, as a plain number is, has fields.
pub(crate) const FORMAT: &str = r#"<format name="mqtt" root="packet" port="1883">
  <include format="mqtt" replace="mqtt_payload" with="device_payload"/>
  <include format="json"/>
  <choice name="device_payload" size="$remaining">
    <use name="json" type="json_document" size="$remaining"/>
    <bytes name="bytes"/>
  </choice>
</format>
"#;

/// Each worker holds every event as a tree.
const MOST_EVENTS: usize = 20_000;
/// So many sensors are disturbed, and have their payloads tested.
pub(super) const MOST_TESTED: usize = 32;

/// One report of a sensor.
pub(super) struct Report {
    pub(super) step: usize,
    pub(super) micros: u64,
    pub(super) channel: usize,
    pub(super) payload: Bytes,
    /// Of the payload, in its message.
    pub(super) path: Path,
}

pub(crate) struct Loaded {
    pub(crate) recordings: Vec<Recording>,
    /// For those that have outputs to compare with.
    pub(crate) expected: Vec<Recording>,
    pub(crate) warnings: Vec<String>,
}

/// One for each dataset. With none, one of the simulated sensors.
pub(crate) fn recordings(campaign: &Campaign) -> Result<Loaded, Failure> {
    let (system, against) = (&campaign.system, campaign.against());
    let mut datasets: Vec<(String, Dataset)> = Vec::new();
    for (at, file) in system.datasets.iter().enumerate() {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let is_taken = datasets.iter().any(|(name, _)| *name == stem);
        datasets.push((if is_taken { format!("{}-{stem}", at + 1) } else { stem.into() }, Dataset::read(file)?));
    }
    if datasets.is_empty() {
        let events = Fleet::new(campaign).events()?.take(MOST_EVENTS + 1).collect();
        datasets.push(("sensors".into(), Dataset { header: Default::default(), events, warnings: Vec::new() }));
    }
    if let Against::Expected(file) = &against {
        let [(_, dataset)] = &mut datasets[..] else {
            let help = "run one dataset in each step of a suite";
            return Err(campaign.fault("compare.against", 0, "expected outputs are those of one dataset", help));
        };
        let Dataset { header, events, warnings } = Dataset::read(file)?;
        dataset.events.retain(|event| matches!(event.what, What::Sensor(_) | What::End));
        dataset.events.extend(events.into_iter().filter(|event| !matches!(event.what, What::Sensor(_))));
        dataset.events.sort_by_key(|event| event.micros);
        dataset.warnings.extend(warnings);
        dataset.header = header;
    }
    let mut loaded = Loaded { recordings: Vec::new(), expected: Vec::new(), warnings: Vec::new() };
    for (at, (name, Dataset { header, events, warnings })) in datasets.into_iter().enumerate() {
        let key = if system.datasets.is_empty() { "system.sensors" } else { "system.datasets" };
        if events.len() > MOST_EVENTS {
            let message = format!("`{name}` has over {MOST_EVENTS} events, which is the limit for a case");
            return Err(campaign.fault(key, at, message, "use a part of it; `midfuzz simulate` plays any number"));
        } else if !events.iter().any(|event| matches!(event.what, What::Sensor(_))) {
            return Err(campaign.fault(key, at, format!("`{name}` has no sensor data"), "there is nothing to send"));
        }
        let told =
            events.iter().filter_map(|it| if let What::Actuator(it) = &it.what { Some(&it.topic) } else { None });
        let told: Vec<String> = told.cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let listened =
            if header.origin == Origin::Recorded && !header.actuators.is_empty() { &header.actuators } else { &told };
        let filters = [&system.actuators, &header.actuators, &told].into_iter().find(|filters| !filters.is_empty());
        let recording = frame(name, &events, filters.map_or(&[], Vec::as_slice), Fleet::new(campaign));
        let (name, is_compared) = (&recording.name, against != Against::Nothing && !listened.is_empty());
        let gap = events.iter().find(|event| matches!(event.what, What::Gap(_))).filter(|_| is_compared);
        loaded.warnings.extend(warnings);
        loaded.warnings.extend(gap.map(|gap| {
            format!("`{name}` has a gap at {:.3} s, so its outputs are compared up to there", gap.micros as f64 / 1e6)
        }));
        if filters.is_none() {
            loaded
                .warnings
                .push(format!("no actuator listens during `{name}`; name their topics in `system.actuators`"));
        } else if !is_compared && against != Against::Nothing && campaign.reference.is_none() {
            loaded.warnings.push(format!("`{name}` has no outputs to compare with, and there is no `reference`"));
        }
        loaded.expected.extend(is_compared.then(|| recording.clone()));
        loaded.recordings.push(recording);
    }
    Ok(loaded)
}

fn frame(name: String, events: &[Event], filters: &[String], mut fleet: Fleet) -> Recording {
    let data = |micros, channel, by, bytes| Captured { micros, channel, by, what: Traffic::Data(bytes) };
    let mut played = Vec::new();
    for (count, Event { micros, what }) in (0..).zip(events) {
        played.push(match what {
            What::Sensor(it) => data(*micros, fleet.channel(&it.topic), Side::Client, it.encode(count)),
            // One that was retained dates from before the recording.
            What::Actuator(it) if !it.retain && topic::matches_any(filters, &it.topic) => {
                data(*micros, ACTUATORS, Side::Server, Publication { qos: 0, ..it.clone() }.encode(count))
            }
            What::Gap(_) => Captured { micros: *micros, channel: ACTUATORS, by: Side::Server, what: Traffic::Reset },
            _ => continue,
        });
    }
    let mut all = Vec::new();
    for (channel, connect) in [packet::connect("actuators", None)].into_iter().chain(fleet.connects).enumerate() {
        let what = Traffic::Open { endpoint: 0, framing: Framing::Stream };
        all.extend([Captured { micros: 0, channel, by: Side::Client, what }, data(0, channel, Side::Client, connect)]);
        all.push(data(0, channel, Side::Server, packet::CONNACK.into()));
        if channel == ACTUATORS && !filters.is_empty() {
            all.push(data(0, channel, Side::Client, packet::subscribe(filters)));
            all.push(data(0, channel, Side::Server, packet::granted(filters.len())));
        }
    }
    let micros = events.last().map_or(0, |event| event.micros);
    all.extend(played.into_iter().chain([Captured {
        micros,
        channel: ACTUATORS,
        by: Side::Client,
        what: Traffic::Close,
    }]));
    Recording { name, target: Side::Server, events: all }
}

/// When the dataset's first gap begins.
pub(crate) fn gap(conversation: &Conversation) -> Option<u64> {
    let mut steps = conversation.steps.iter();
    steps.find(|step| step.by == Side::Server && matches!(step.action, Action::Close)).map(|step| step.micros)
}

/// The filters to which the actuators subscribe.
pub(super) fn filters(conversation: &Conversation) -> Vec<String> {
    let mut all = Vec::new();
    for (_, said) in conversation.sent().filter(|(_, said)| &*said.message.name == "SUBSCRIBE") {
        said.message.tree.walk(&mut |_, node| match &node.value {
            midfuzz_core::tree::Value::Bytes(text) if &**node.name() == "topic" => {
                all.push(String::from_utf8_lossy(text).into_owned())
            }
            _ => {}
        });
    }
    all
}

/// Each topic with its reports, in the order of their first.
pub(super) fn reports(conversation: &Conversation) -> Vec<(String, Vec<Report>)> {
    let (mut all, mut places) = (Vec::<(String, Vec<Report>)>::new(), HashMap::new());
    for (step, said) in conversation.sent() {
        let Some((it, (path, _))) = Publication::of(&said.message).zip(packet::field(&said.message.tree, "payload"))
        else {
            continue;
        };
        let at = *places.entry(it.topic).or_insert_with_key(|topic| {
            all.push((topic.clone(), Vec::new()));
            all.len() - 1
        });
        let (micros, channel) = (conversation.steps[step].micros, conversation.steps[step].channel);
        all[at].1.push(Report { step, micros, channel, payload: it.payload, path });
    }
    all
}

/// The reports whose payloads get the test logic for fields: one of each sensor, a third of the way through.
pub(crate) fn tested_steps(campaign: &Campaign, conversations: &[&Conversation]) -> Vec<(usize, usize)> {
    let (fleet, mut seen) = (Fleet::new(campaign), HashSet::new());
    let all = conversations.iter().enumerate().flat_map(|(at, it)| reports(it).into_iter().map(move |each| (at, each)));
    let own = all.filter(|(_, (topic, _))| {
        seen.insert(fleet.device(topic).map_or(topic, |device| &device.sensor.topic).clone())
    });
    own.take(MOST_TESTED).map(|(at, (_, reports))| (at, reports[reports.len() / 3].step)).collect()
}

/// What the actuators were told, each with its time. The sensors' own reports do not count, whatever the filters.
pub(crate) fn told(script: &Script, transcript: &Transcript) -> Vec<(u64, Publication)> {
    let own: HashSet<String> = reports(&script.conversation).into_iter().map(|(topic, _)| topic).collect();
    let mut variables = script.codec.start(Framing::Stream);
    let heard = transcript.entries.iter().filter(|entry| entry.by == Side::Server).filter_map(|entry| {
        let Happened::Said { bytes, .. } = &entry.what else { return None };
        Some((entry.micros, Publication::of(&parse_whole(&*script.codec, &mut variables, Side::Server, bytes))?))
    });
    heard.filter(|(_, it)| !it.retain && !own.contains(&it.topic)).collect()
}
