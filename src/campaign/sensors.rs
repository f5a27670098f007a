//! The campaign's simulated sensors, and their measurements.

use super::setting::{Entry, Keys, Result, Setting};
use crate::system::topic;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

const MOST_DEVICES: u64 = 50_000;
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
/// Past this an `f64` no longer holds every whole number.
const GREATEST: f64 = 9e15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sensor {
    pub(crate) name: String,
    /// With `{name}`, and `{n}` for the number of a clone.
    pub(crate) topic: String,
    pub(crate) clones: usize,
    /// Sensors with the same gateway share a connection.
    pub(crate) gateway: Option<String>,
    pub(crate) feed: Feed,
    /// For a dataset or a live feed: the filter of the reports that it repeats.
    pub(crate) from: Option<String>,
    pub(crate) every: Duration,
    pub(crate) report: Report,
    pub(crate) measurements: Vec<Measurement>,
    pub(crate) qos: u8,
    pub(crate) retain: bool,
    /// The topic and payload that the broker publishes when the connection is lost.
    pub(crate) will: Option<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Feed {
    #[default]
    Generator,
    Dataset(PathBuf),
    Live,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Plain,
    #[default]
    Json,
    Ipso,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Measurement {
    pub(crate) name: String,
    pub(crate) kind: Quantity,
    pub(crate) pattern: Course,
    /// If there are any, the measurement is one of them, and the next four count places among them.
    pub(crate) values: Vec<serde_json::Value>,
    pub(crate) min: f64,
    pub(crate) max: f64,
    pub(crate) step: f64,
    pub(crate) start: f64,
    pub(crate) decimals: u8,
    /// The IPSO object and resource.
    pub(crate) object: u16,
    pub(crate) resource: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quantity {
    Boolean,
    Integer,
    #[default]
    Float,
    Enum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Course {
    #[default]
    Walk,
    Random,
    Cycle,
}

impl Sensor {
    /// `text` for the clone with this number, from 1.
    pub(crate) fn expand(&self, text: &str, number: usize) -> String {
        text.replace("{n}", &number.to_string()).replace("{name}", &self.name)
    }
}

pub(super) fn filter(setting: &Setting) -> Result<String> {
    topic::filter(&setting.name()?).map_err(|why| setting.problem(why, "write one such as `home/+/valve` or `home/#`"))
}

fn topic_name(setting: &Setting) -> Result<String> {
    topic::name(&setting.name()?).map_err(|why| setting.problem(why, "write one such as `home/{name}/climate`"))
}

pub(super) fn read(all: &Setting, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Vec<Sensor>> {
    let (mut sensors, mut names, mut topics) = (Vec::new(), HashSet::new(), HashSet::new());
    for setting in all.items() {
        let sensor = sensor(setting, path)?;
        if !names.insert(sensor.name.clone()) {
            return Err(setting.problem(format!("two sensors are named `{}`", sensor.name), "rename one"));
        } else if topics.len() + sensor.clones > MOST_DEVICES as usize {
            return Err(setting.problem(format!("the limit is {MOST_DEVICES} devices in all"), "ask for fewer clones"));
        }
        for topic in (1..=sensor.clones).map(|number| sensor.expand(&sensor.topic, number)) {
            topic::name(&topic).map_err(|why| setting.problem(why, "choose another name or topic"))?;
            if let Some(twice) = topics.replace(topic) {
                let help = "give each its own topic; in that of a clone, `{n}` is its number";
                return Err(setting.problem(format!("two devices report on `{twice}`"), help));
            }
        }
        sensors.push(sensor);
    }
    Ok(sensors)
}

fn sensor(setting: &Setting, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Sensor> {
    #[rustfmt::skip]
    let keys = setting.keys(&[
        "name", "topic", "clones", "gateway", "dataset", "live", "from", "every", "report", "measurements", "qos",
        "retain", "will",
    ])?;
    let needs = |key: &str| setting.problem(format!("this sensor has no `{key}`"), "each needs a `name` and a `topic`");
    let feed = match (keys.one("dataset", path)?, keys.one("live", Setting::switch)?) {
        (Some(_), Some(true)) => return Err(setting.problem("both `dataset` and `live`", "keep one")),
        (Some(file), _) => Feed::Dataset(file),
        (None, Some(true)) => Feed::Live,
        (None, _) => Feed::Generator,
    };
    let report = keys.one("report", |report| report.choice(&["json", "plain", "ipso"]))?;
    let report = [Report::Json, Report::Plain, Report::Ipso][report.unwrap_or(0)];
    let given = keys.get("measurements").map_or(Ok(&[][..]), Setting::entries)?;
    if report == Report::Plain && given.len() > 1 {
        let help = "write `report: json`, or a sensor for each";
        return Err(given[1].origin.problem("a plain report holds one measurement", help));
    }
    let every = |setting: &Setting| {
        let period = Some(setting.time()?).filter(|period| *period >= SHORTEST_PERIOD);
        period.ok_or_else(|| setting.problem("a sensor reports at most once a millisecond", "use more clones"))
    };
    let will = |will: &Setting| {
        let keys = will.keys(&["topic", "payload"])?;
        let topic = keys.one("topic", topic_name)?.ok_or_else(|| will.problem("this will has no topic", "add one"))?;
        let payload = keys.one("payload", Setting::text)?.unwrap_or_default();
        if payload.len() > topic::LONGEST {
            return Err(will.problem(format!("a will holds at most {} bytes", topic::LONGEST), "shorten it"));
        }
        Ok((topic, payload.to_owned()))
    };
    Ok(Sensor {
        name: keys.one("name", topic_name)?.ok_or_else(|| needs("name"))?,
        topic: keys.one("topic", topic_name)?.ok_or_else(|| needs("topic"))?,
        clones: keys.one("clones", |clones| clones.number(1..=MOST_DEVICES))?.unwrap_or(1) as usize,
        gateway: keys.one("gateway", topic_name)?,
        feed,
        from: keys.one("from", filter)?,
        every: keys.one("every", every)?.unwrap_or(Duration::from_secs(1)),
        report,
        measurements: given.iter().map(measurement).collect::<Result<_>>()?,
        qos: keys.one("qos", |qos| qos.number(0..=1))?.unwrap_or(0) as u8,
        retain: keys.one("retain", Setting::switch)?.unwrap_or(false),
        will: keys.one("will", will)?,
    })
}

fn real(setting: &Setting) -> Result<f64> {
    let number = setting.name()?.parse().ok().filter(|number: &f64| number.abs() <= GREATEST);
    number.ok_or_else(|| setting.problem("this is not a number", "write it as `21.5` or `-3`, with at most 15 digits"))
}

fn whole(setting: &Setting) -> Result<f64> {
    let number = Some(real(setting)?).filter(|number| number.fract() == 0.0);
    number.ok_or_else(|| setting.problem("this is not a whole number", "write one, or `type: float`"))
}

fn measurement(Entry { key, setting, .. }: &Entry) -> Result<Measurement> {
    let all = ["type", "min", "max", "step", "start", "decimals", "values", "pattern", "object", "resource"];
    let keys = setting.keys(&all)?;
    let kind = keys.one("type", |kind| kind.choice(&["float", "integer", "boolean", "enum"]))?;
    let kind = [Quantity::Float, Quantity::Integer, Quantity::Boolean, Quantity::Enum][kind.unwrap_or(0)];
    let value = |setting: &Setting| -> Result<serde_json::Value> {
        Ok(match kind {
            Quantity::Boolean => setting.switch()?.into(),
            Quantity::Integer => (whole(setting)? as i64).into(),
            Quantity::Float => real(setting)?.into(),
            Quantity::Enum => setting.text()?.into(),
        })
    };
    let mut values = keys.each("values", value)?;
    match kind {
        Quantity::Boolean if values.is_empty() => values = vec![false.into(), true.into()],
        Quantity::Enum if values.is_empty() => return Err(setting.problem("this enum has no values", "add `values`")),
        _ => {}
    }
    let [min, max, step, start] = if values.is_empty() {
        range(setting, &keys, if kind == Quantity::Integer { whole } else { real })?
    } else if let Some(stray) = ["min", "max", "step"].iter().find_map(|key| keys.get(key)) {
        return Err(stray.problem("a measurement has either values or a range", "leave this out"));
    } else {
        let place = |start: &Setting| {
            let (wanted, unlisted) = (value(start)?, || start.problem("this is not one of the values", "choose one"));
            values.iter().position(|value| *value == wanted).ok_or_else(unlisted)
        };
        [0.0, (values.len() - 1) as f64, 1.0, keys.one("start", place)?.unwrap_or(0) as f64]
    };
    let pattern = keys.one("pattern", |pattern| pattern.choice(&["walk", "cycle", "random"]))?;
    let id = |key| Ok(keys.one(key, |id| id.number(0..=65_534))?.map(|id| id as u16));
    // The generic sensor and its value; the digital input and its state; the text display and its text.
    let (object, resource) = match kind {
        Quantity::Float | Quantity::Integer => (3300, 5700),
        Quantity::Boolean => (3200, 5500),
        Quantity::Enum => (3341, 5527),
    };
    Ok(Measurement {
        name: key.clone(),
        kind,
        pattern: [Course::Walk, Course::Cycle, Course::Random][pattern.unwrap_or(usize::from(!values.is_empty()))],
        values,
        min,
        max,
        step,
        start,
        decimals: keys.one("decimals", |decimals| decimals.number(0..=9))?.unwrap_or(2) as u8,
        object: id("object")?.unwrap_or(object),
        resource: id("resource")?.unwrap_or(resource),
    })
}

/// The least and greatest value, the step and the first value.
fn range(setting: &Setting, keys: &Keys, number: fn(&Setting) -> Result<f64>) -> Result<[f64; 4]> {
    let (Some(min), Some(max)) = (keys.one("min", number)?, keys.one("max", number)?) else {
        return Err(setting.problem("this measurement has no range", "add `min` and `max`, or `values`"));
    };
    let step = keys.one("step", number)?.unwrap_or((max - min) / 20.0);
    let start = keys.one("start", number)?.unwrap_or(min.midpoint(max));
    if !(min..=max).contains(&start) || step < 0.0 {
        return Err(setting.problem("this range is impossible", "keep `min` <= `start` <= `max`, and `step` above 0"));
    }
    Ok([min, max, step, start])
}
