//! Simulated devices: who they are, which connection each has, and what they report when.

use super::dataset::{Dataset, Event, What};
use super::packet::{self, Publication};
use super::{payload, topic};
use crate::campaign::{Campaign, Course, Feed, Measurement, Quantity, Sensor};
use crate::failure::Failure;
use midfuzz_core::Bytes;
use midfuzz_core::dice::{Dice, mix};
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// Topics that no sensor describes get a connection each, and share them once there are this many.
const MOST_UNDESCRIBED: usize = 64;
/// The clones of a sensor that repeats a dataset are spread over this many microseconds.
const SPREAD: u64 = 1_000_000;

pub(crate) struct Fleet<'a> {
    campaign: &'a Campaign,
    pub(super) devices: Vec<Device<'a>>,
    by_topic: HashMap<String, usize>,
    /// Each connection's CONNECT. The first is on channel 1.
    pub(super) connects: Vec<Bytes>,
    channels: HashMap<String, usize>,
    undescribed: HashMap<String, usize>,
}

/// A sensor, or one of its clones.
pub(super) struct Device<'a> {
    pub(super) sensor: &'a Sensor,
    /// From 1.
    pub(super) number: usize,
    pub(super) name: String,
    pub(super) topic: String,
}

/// The reports of all devices in order of time. Those of a generator never end.
pub(crate) struct Reports<'a> {
    devices: &'a [Device<'a>],
    /// By sensor's name, what it repeats.
    repeated: HashMap<&'a str, Vec<(u64, Bytes)>>,
    states: Vec<State>,
    due: BinaryHeap<Reverse<(u64, usize)>>,
}

struct State {
    dice: Dice,
    offset: u64,
    sent: usize,
    /// For each measurement, its value and whether it is rising.
    values: Vec<(f64, bool)>,
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(campaign: &'a Campaign) -> Fleet<'a> {
        let clones = campaign.system.sensors.iter().flat_map(|sensor| {
            (1..=sensor.clones).map(move |number| {
                let name = if sensor.clones > 1 { format!("{}-{number}", sensor.name) } else { sensor.name.clone() };
                Device { sensor, number, name, topic: sensor.expand(&sensor.topic, number) }
            })
        });
        let devices: Vec<Device> = clones.collect();
        let by_topic = devices.iter().enumerate().map(|(at, device)| (device.topic.clone(), at)).collect();
        let (channels, undescribed) = Default::default();
        Fleet { campaign, devices, by_topic, connects: Vec::new(), channels, undescribed }
    }

    pub(super) fn device(&self, topic: &str) -> Option<&Device<'a>> {
        self.by_topic.get(topic).map(|at| &self.devices[*at])
    }

    /// The channel on which a topic is reported. One that is new is added to `connects`.
    pub(super) fn channel(&mut self, topic: &str) -> usize {
        let (name, will) = match self.device(topic) {
            Some(device @ Device { sensor, number, name, .. }) => {
                let will = sensor.will.as_ref().map(|(a, b)| (sensor.expand(a, *number), sensor.expand(b, *number)));
                (device.gateway().unwrap_or_else(|| name.clone()), will)
            }
            None => {
                let next = self.undescribed.len() % MOST_UNDESCRIBED + 1;
                (format!("device.{}", self.undescribed.entry(topic.into()).or_insert(next)), None)
            }
        };
        *self.channels.entry(name).or_insert_with_key(|name| {
            self.connects.push(packet::connect(name, will.as_ref()));
            self.connects.len()
        })
    }

    /// Whether some sensor reports for as long as it is left to.
    pub(crate) fn is_endless(&self) -> bool {
        self.campaign.system.sensors.iter().any(|sensor| !matches!(sensor.feed, Feed::Dataset(_)))
    }

    /// The reports of `system.duration`, which must be given if they have no end of their own, and then that end.
    pub(crate) fn events(&self) -> Result<impl Iterator<Item = Event>, Failure> {
        let end = self.campaign.system.duration.map(|duration| duration.as_micros() as u64);
        if end.is_none() && self.is_endless() {
            let help = "add `duration: 10m` to `system`";
            return Err(self.campaign.fault("system.sensors", 0, "these sensors would report for ever", help));
        }
        let reports = self.reports()?.take_while(move |event| end.is_none_or(|end| event.micros < end));
        Ok(reports.chain(end.map(|micros| Event { micros, what: What::End })))
    }

    pub(super) fn reports(&self) -> Result<Reports<'_>, Failure> {
        let (campaign, mut repeated) = (self.campaign, HashMap::new());
        for (at, sensor) in campaign.system.sensors.iter().enumerate() {
            let fault = |message: String, help| Err(campaign.fault("system.sensors", at, message, help));
            match &sensor.feed {
                Feed::Generator if sensor.measurements.is_empty() => {
                    let help = "give it `measurements`, a `dataset`, or `live: true`";
                    return fault(format!("`{}` has nothing to report", sensor.name), help);
                }
                Feed::Dataset(file) => {
                    let filter = followed(sensor);
                    let own = |event: Event| match event.what {
                        What::Sensor(it) if topic::matches(&filter, &it.topic) => Some((event.micros, it.payload)),
                        _ => None,
                    };
                    let own: Vec<_> = Dataset::read(file)?.events.into_iter().filter_map(own).collect();
                    if own.is_empty() {
                        let help = "name the topic that it repeats with `from`";
                        return fault(format!("{} has no sensor data on `{filter}`", file.display()), help);
                    }
                    repeated.insert(&*sensor.name, own);
                }
                _ => {}
            }
        }
        let mut reports = Reports { devices: &self.devices, repeated, states: Vec::new(), due: BinaryHeap::new() };
        let (seed, sensors) = (campaign.seed.unwrap_or_default(), &campaign.system.sensors);
        let places: HashMap<&str, usize> = sensors.iter().enumerate().map(|(at, it)| (&*it.name, at)).collect();
        for (at, Device { sensor, number, name, .. }) in self.devices.iter().enumerate() {
            // Devices take turns within their period, as real ones that were switched on at different times do.
            let (period, turn) = match sensor.feed {
                Feed::Generator => {
                    (sensor.every.as_micros() as u64, places[&*sensor.name] as f64 / places.len() as f64)
                }
                _ => (SPREAD, 0.0),
            };
            reports.states.push(State {
                dice: Dice(name.bytes().fold(seed, |seed, byte| mix(seed, byte.into()))),
                offset: (period as f64 * ((number - 1) as f64 + turn) / sensor.clones as f64).round() as u64,
                sent: 0,
                values: sensor.measurements.iter().map(|measurement| (measurement.start, true)).collect(),
            });
            reports.schedule(at);
        }
        Ok(reports)
    }
}

/// The filter of the reports that a sensor repeats.
pub(super) fn followed(sensor: &Sensor) -> String {
    sensor.from.clone().unwrap_or_else(|| sensor.expand(&sensor.topic, 1))
}

impl Device<'_> {
    pub(super) fn gateway(&self) -> Option<String> {
        self.sensor.gateway.as_ref().map(|name| self.sensor.expand(name, self.number))
    }

    pub(super) fn report(&self, payload: Bytes) -> Publication {
        Publication { topic: self.topic.clone(), payload, qos: self.sensor.qos, retain: self.sensor.retain }
    }
}

impl Reports<'_> {
    fn schedule(&mut self, at: usize) {
        let (sensor, state) = (self.devices[at].sensor, &self.states[at]);
        let time = match sensor.feed {
            Feed::Generator => (sensor.every.as_micros() as u64).checked_mul(state.sent as u64),
            _ => self.repeated.get(&*sensor.name).and_then(|all| Some(all.get(state.sent)?.0)),
        };
        self.due.extend(time.map(|time| Reverse((time.saturating_add(state.offset), at))));
    }
}

impl Iterator for Reports<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let Reverse((micros, at)) = self.due.pop()?;
        let (device, State { dice, sent, values, .. }) = (&self.devices[at], &mut self.states[at]);
        let payload = match self.repeated.get(&*device.sensor.name) {
            Some(all) => all[*sent].1.clone(),
            None => {
                let all = device.sensor.measurements.iter().zip(values);
                payload::spell(device.sensor, all.map(|(measurement, state)| measure(measurement, state, dice)))
            }
        };
        *sent += 1;
        self.schedule(at);
        Some(Event { micros, what: What::Sensor(device.report(payload)) })
    }
}

/// Gives the present value, and moves on.
fn measure(measurement: &Measurement, (value, rising): &mut (f64, bool), dice: &mut Dice) -> Value {
    let Measurement { min, max, step, values, .. } = measurement;
    let (now, chance) = (*value, (dice.roll() >> 11) as f64 / (1u64 << 53) as f64);
    let is_whole = measurement.kind == Quantity::Integer || !values.is_empty();
    *rising = now <= *min || (*rising && now < *max);
    *value = match measurement.pattern {
        Course::Random if is_whole => (min + chance * (max - min + 1.0)).floor(),
        Course::Random => min + chance * (max - min),
        Course::Walk => now + step * (2.0 * chance - 1.0),
        Course::Cycle if !values.is_empty() => (now + 1.0) % (max + 1.0),
        Course::Cycle => now + if *rising { *step } else { -step },
    }
    .clamp(*min, *max);
    let scale = 10f64.powi(measurement.decimals.into());
    match values.get(now.round() as usize) {
        Some(listed) => listed.clone(),
        None if is_whole => (now.round() as i64).into(),
        None => ((now * scale).round() / scale).clamp(*min, *max).into(),
    }
}
