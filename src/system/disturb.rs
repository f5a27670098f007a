//! Disturbances as test logic: each is a list of edits to the reports of one sensor, or of one connection.

use super::conversation::{self, MOST_TESTED, Report};
use super::devices::{Device, Fleet};
use super::payload::{Gauge, gauges, value_of};
use super::topic;
use crate::campaign::{Campaign, Disturbance, Expectation, Measurement, Upset};
use crate::failure::Failure;
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::insert::Insert;
use midfuzz_core::text::suggest;
use serde_json::Value;
use std::collections::HashSet;

const FLOOD: usize = 1000;
const SLOWER: usize = 3;
/// A flat battery sends these of the reports that are left, and no more.
const LAST_GASPS: [usize; 3] = [0, 2, 6];
/// With no timeout given, those that are tried, in periods of the sensor.
const TIMEOUTS: [f64; 2] = [1.5, 3.0];
/// How far past its timeout a late report is.
const JUST_OVER: f64 = 1.02;
const MOST_MEASUREMENTS: usize = 8;
/// With no range given, how many times the spread of the recorded values lies between them and one out of range.
const FAR: f64 = 100.0;

/// One case.
pub(crate) struct Disturbed {
    pub(crate) conversation: usize,
    pub(crate) kind: Upset,
    /// The sensor's name, or else its topic.
    pub(crate) sensor: String,
    pub(crate) edits: Vec<Edit>,
    /// When it begins.
    pub(crate) micros: u64,
    pub(super) expect: Vec<Expectation>,
    pub(super) never: Vec<Expectation>,
    pub(crate) as_recorded: bool,
}

/// A sensor in one conversation.
struct Subject<'a> {
    disturbance: &'a Disturbance,
    device: Option<&'a Device<'a>>,
    all: &'a [Report],
    /// The place of the first report that is disturbed.
    first: usize,
    /// From that one to the end of the disturbance.
    window: &'a [Report],
    /// Of every sensor.
    others: &'a [(String, Vec<Report>)],
}

/// The cases of the campaign's disturbances. One that the campaign spells out must give some.
pub(crate) fn disturb(campaign: &Campaign, conversations: &[&Conversation]) -> Result<Vec<Disturbed>, Failure> {
    if !campaign.is_system() {
        return Ok(Vec::new());
    }
    let (fleet, mut cases) = (Fleet::new(campaign), Vec::new());
    let reports: Vec<_> = conversations.iter().map(|conversation| conversation::reports(conversation)).collect();
    let every = Upset::ALL.map(|(kind, ..)| Disturbance { kind, ..Disturbance::default() });
    for (nth, disturbance) in campaign.system.disturbances.as_deref().unwrap_or(&every).iter().enumerate() {
        let fault = |message: String, help: String| Err(campaign.fault("system.disturbances", nth, message, help));
        let (before, mut is_named) = (cases.len(), false);
        for (at, others) in reports.iter().enumerate() {
            let filters = conversation::filters(conversations[at]);
            let mut awaited = disturbance.expect.iter().chain(&disturbance.never).map(|it| &it.topic);
            if let Some(topic) = awaited.find(|topic| !topic::matches_any(&filters, topic)) {
                return fault(format!("no actuator listens to `{topic}`"), "add it to `system.actuators`".into());
            }
            let mut seen = HashSet::new();
            let chosen = others.iter().filter(|(topic, reports)| {
                let device = fleet.device(topic);
                let whole = match disturbance.kind {
                    Upset::GatewayDown if device.is_none_or(|it| it.gateway().is_some()) => {
                        reports[0].channel.to_string()
                    }
                    _ => device.map_or(topic, |device| &device.sensor.topic).clone(),
                };
                disturbance.sensor.as_ref().is_none_or(|name| names(name, topic, device)) && seen.insert(whole)
            });
            for (topic, all) in chosen.take(MOST_TESTED) {
                is_named = true;
                let Some(subject) = Subject::new(disturbance, fleet.device(topic), all, others) else { continue };
                let sensor = subject.device.map_or(topic, |device| &device.name);
                let Disturbance { kind, expect, never, as_recorded, .. } = disturbance;
                let mut variants = subject.variants();
                variants.retain(|edits| !edits.is_empty());
                variants.dedup();
                cases.extend(variants.into_iter().map(|edits| Disturbed {
                    conversation: at,
                    kind: *kind,
                    sensor: sensor.clone(),
                    edits,
                    micros: all[subject.first].micros,
                    expect: expect.clone(),
                    never: never.clone(),
                    as_recorded: *as_recorded,
                }));
            }
        }
        match &disturbance.sensor {
            Some(name) if !is_named => {
                let topics = reports.iter().flatten().map(|(topic, _)| &**topic);
                let known = campaign.system.sensors.iter().map(|sensor| &*sensor.name).chain(topics);
                return fault(format!("no sensor `{name}` reports"), suggest(name, known));
            }
            _ if cases.len() == before && campaign.system.disturbances.is_some() => {
                let help = "see that it has reports after `at`, and that they hold the measurement with another value";
                return fault("this disturbance would change nothing".into(), help.into());
            }
            _ => {}
        }
    }
    Ok(cases)
}

fn names(name: &str, topic: &str, device: Option<&Device>) -> bool {
    let own = device.into_iter().flat_map(|it| [Some(it.name.clone()), Some(it.sensor.name.clone()), it.gateway()]);
    topic::matches(name, topic) || own.flatten().any(|own| own.eq_ignore_ascii_case(name))
}

fn dropped<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Vec<Edit> {
    reports.into_iter().map(|report| Edit::at(report.step, Change::Drop)).collect()
}

fn copy(report: &Report) -> Insert {
    Insert::step("PUBLISH".into(), report.step)
}

/// The edit that gives a report this value, unless it has it.
fn set(report: &Report, gauge: &Gauge, value: &Value) -> Option<Edit> {
    let payload =
        gauge.write(&report.payload, value).filter(|_| gauge.read(&report.payload).as_ref() != Some(value))?;
    Some(Edit { step: report.step, path: report.path.clone(), change: Change::Raw(Blob::of(payload)) })
}

impl<'a> Subject<'a> {
    fn new(
        disturbance: &'a Disturbance,
        device: Option<&'a Device<'a>>,
        all: &'a [Report],
        others: &'a [(String, Vec<Report>)],
    ) -> Option<Subject<'a>> {
        let from = |micros: u128| all.partition_point(|report| u128::from(report.micros) < micros);
        let first = disturbance.at.map_or(all.len() / 3, |at| from(at.as_micros()));
        let start = u128::from(all.get(first)?.micros);
        use Upset::{FlatBattery, GatewayDown, LowBattery, Silent, Stuck};
        let end = match disturbance.lasts {
            Some(lasts) => from(start + lasts.as_micros()).max(first + 1),
            None if matches!(disturbance.kind, Stuck | LowBattery | FlatBattery | Silent | GatewayDown) => all.len(),
            None => first + 1,
        };
        Some(Subject { disturbance, device, all, first, window: &all[first..end], others })
    }

    fn variants(&self) -> Vec<Vec<Edit>> {
        let (Subject { disturbance, window, all, first, .. }, head) = (self, &self.window[0]);
        let but = |is_sent: &dyn Fn(usize) -> bool| {
            dropped(window.iter().enumerate().filter(|(at, _)| !is_sent(*at)).map(|(_, report)| report))
        };
        vec![match disturbance.kind {
            Upset::Added if disturbance.value.is_none() => window.iter().map(|it| copy(it).after(it.step)).collect(),
            Upset::Stuck | Upset::OutOfRange | Upset::Invalid | Upset::Changed | Upset::Added => {
                return self.gauges().iter().flat_map(|gauge| self.of_values(gauge)).collect();
            }
            Upset::LowBattery => but(&|at| at % disturbance.factor.unwrap_or(SLOWER) == 0),
            Upset::FlatBattery => but(&|at| LAST_GASPS.contains(&at) && (at == 0 || at + 1 < window.len())),
            Upset::Silent | Upset::Dropped => dropped(*window),
            Upset::Flood => vec![Insert { times: disturbance.count.unwrap_or(FLOOD), ..copy(head) }.after(head.step)],
            Upset::Late => {
                let Some(next) = all.get(first + 1) else { return Vec::new() };
                let period = (next.micros - head.micros) as f64;
                let given = disturbance.timeout.map(|timeout| vec![timeout.as_micros() as f64]);
                let timeouts = given.unwrap_or_else(|| TIMEOUTS.map(|periods| periods * period).into());
                let waits = timeouts.into_iter().map(|timeout| ((timeout * JUST_OVER - period) / 1e3).ceil() as u64);
                return waits.filter(|it| *it > 0).map(|it| vec![Edit::at(head.step, Change::Delay(it))]).collect();
            }
            Upset::GatewayDown => match disturbance.lasts {
                None => vec![Edit::at(head.step, Change::Reset)],
                Some(lasts) => {
                    let outage = head.micros..head.micros + lasts.as_micros() as u64;
                    let behind = self.others.iter().flat_map(|(_, reports)| reports);
                    let mut edits =
                        dropped(behind.filter(|it| it.channel == head.channel && outage.contains(&it.micros)));
                    edits.sort_by_key(|edit| edit.step);
                    edits
                }
            },
            Upset::Reordered => {
                let pairs = all[*first..].chunks_exact(2).take(window.len().div_ceil(2));
                pairs.flat_map(|it| [Edit::at(it[0].step, Change::Drop), copy(&it[0]).after(it[1].step)]).collect()
            }
        }]
    }

    fn described(&self, gauge: &Gauge) -> Option<&Measurement> {
        gauge.described(self.device?.sensor)
    }

    fn gauges(&self) -> Vec<Gauge> {
        let (all, measured) = gauges(&self.window[0].payload);
        let Some(wanted) = &self.disturbance.measurement else {
            return all.into_iter().take(measured.min(MOST_MEASUREMENTS)).collect();
        };
        let is_wanted = |gauge: &Gauge| {
            let described = self.described(gauge).map(|measurement| &measurement.name);
            [&gauge.name].into_iter().chain(described).any(|name| name.eq_ignore_ascii_case(wanted))
        };
        all.into_iter().filter(is_wanted).take(MOST_MEASUREMENTS).collect()
    }

    fn of_values(&self, gauge: &Gauge) -> Vec<Vec<Edit>> {
        let is_text = gauge.read(&self.window[0].payload).is_some_and(|value| value.is_string());
        let given = self.disturbance.value.as_deref().map(|text| if is_text { text.into() } else { value_of(text) });
        let edits = |value: Value| {
            let edits = self.window.iter().filter_map(|report| match self.disturbance.kind {
                Upset::Added => Some(
                    Insert { edits: Vec::from_iter(set(report, gauge, &value)), ..copy(report) }.after(report.step),
                ),
                _ => set(report, gauge, &value),
            });
            edits.collect()
        };
        given.map_or_else(|| self.values(gauge), |value| vec![value]).into_iter().map(edits).collect()
    }

    /// The values to try, where the campaign gives none.
    fn values(&self, gauge: &Gauge) -> Vec<Value> {
        let now = gauge.read(&self.window[0].payload);
        let mut known: Vec<Value> = self.all.iter().filter_map(|report| gauge.read(&report.payload)).collect();
        let described = self.described(gauge);
        known.extend(described.iter().flat_map(|measurement| measurement.values.clone()));
        let numbers = || known.iter().filter_map(Value::as_f64);
        let (least, most, margin) = match described.filter(|measurement| measurement.values.is_empty()) {
            Some(Measurement { min, max, .. }) => (*min, *max, 1.0),
            None => (numbers().fold(f64::MAX, f64::min), numbers().fold(f64::MIN, f64::max), FAR),
        };
        let is_whole = known.iter().all(|value| !value.is_f64());
        let number = |number: f64| if is_whole { Value::from(number as i64) } else { Value::from(number) };
        match (self.disturbance.kind, now) {
            (Upset::Invalid, _) => vec!["NaN".into(), "".into(), Value::Null],
            (_, None) => Vec::new(),
            (Upset::OutOfRange, Some(Value::Number(_))) => {
                let margin = margin * (most - least).max(1.0);
                vec![number((most + margin).ceil()), number((least - margin).floor())]
            }
            (Upset::OutOfRange, Some(Value::Bool(_))) => vec![2.into()],
            (Upset::OutOfRange, _) => vec!["unlisted".into()],
            (Upset::Changed, Some(Value::Number(now))) => {
                vec![number(if now.as_f64() < Some(least.midpoint(most)) { most } else { least })]
            }
            (Upset::Changed, Some(Value::Bool(now))) => vec![(!now).into()],
            (Upset::Changed, Some(now)) => known.iter().find(|other| **other != now).cloned().into_iter().collect(),
            (_, Some(now)) => vec![now],
        }
    }
}
