//! Measurements in payloads: a plain value, the members of a JSON object, or IPSO resources as SenML (RFC 8428).

use crate::campaign::{Measurement, Quantity, Report, Sensor};
use midfuzz_core::Bytes;
use serde_json::{Value, json};

/// Keys that say when or from whom a report is, and not what was measured.
const BOOKKEEPING: &[&str] =
    &["time", "timestamp", "ts", "seq", "id", "unit", "bn", "bt", "bu", "bver", "n", "t", "u", "ut"];

/// One value in a payload.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Gauge {
    /// Its key, or for SenML its resource. Empty for a plain value.
    pub(super) name: String,
    /// A JSON pointer. Empty for a plain value.
    pointer: String,
}

/// `/3303/0/`: the object, and which instance of it this measurement is.
fn instance(sensor: &Sensor, at: usize) -> String {
    let Measurement { object, resource, .. } = sensor.measurements[at];
    let earlier = sensor.measurements[..at].iter().filter(|it| (it.object, it.resource) == (object, resource));
    format!("/{object}/{}/", earlier.count())
}

/// A report with a value for each of the sensor's measurements.
pub(super) fn spell(sensor: &Sensor, values: impl Iterator<Item = Value>) -> Bytes {
    let mut all = sensor.measurements.iter().zip(values);
    let record = |(at, (measurement, value)): (usize, (&Measurement, Value))| {
        let key = match measurement.kind {
            Quantity::Boolean => "vb",
            Quantity::Enum => "vs",
            Quantity::Integer | Quantity::Float => "v",
        };
        json!({"bn": instance(sensor, at), "n": measurement.resource.to_string(), key: value})
    };
    match sensor.report {
        Report::Plain => all.next().map(|(_, value)| plain(&value)).unwrap_or_default(),
        Report::Json => Value::from_iter(all.map(|(it, value)| (it.name.clone(), value))).to_string().into(),
        Report::Ipso => Value::from_iter(all.enumerate().map(record)).to_string().into(),
    }
}

fn plain(value: &Value) -> Bytes {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned).into()
}

/// Text as the JSON value that it spells, or else as a string.
pub(super) fn value_of(text: &str) -> Value {
    text.parse().unwrap_or_else(|_| text.into())
}

/// The values in a payload, those that are likeliest to be measured first. The count is of those.
pub(super) fn gauges(payload: &[u8]) -> (Vec<Gauge>, usize) {
    fn find(json: &Value, pointer: &str, name: &str, all: &mut Vec<(bool, Gauge)>) {
        match json {
            Value::Object(members) => {
                let label = |key| members.get(key).and_then(Value::as_str).unwrap_or_default();
                let resource = [label("bn"), label("n")].concat();
                for (key, value) in members {
                    let name =
                        if matches!(&**key, "v" | "vb" | "vs") && !resource.is_empty() { &resource } else { key };
                    find(value, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), name, all);
                }
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(at, item)| find(item, &format!("{pointer}/{at}"), name, all))
            }
            _ => {
                let is_kept = BOOKKEEPING.iter().any(|word| word.eq_ignore_ascii_case(name));
                all.push((is_kept, Gauge { name: name.into(), pointer: pointer.into() }))
            }
        }
    }
    let mut all = Vec::new();
    find(&serde_json::from_slice(payload).unwrap_or_default(), "", "", &mut all);
    all.sort_by_key(|(is_kept, _)| *is_kept);
    let measured = all.iter().filter(|(is_kept, _)| !is_kept).count();
    (all.into_iter().map(|(_, gauge)| gauge).collect(), if measured == 0 { usize::MAX } else { measured })
}

impl Gauge {
    /// What the campaign says of it.
    pub(super) fn described<'a>(&self, sensor: &'a Sensor) -> Option<&'a Measurement> {
        let is_it = |(at, it): &(usize, &Measurement)| {
            self.pointer.is_empty()
                || it.name == self.name
                || format!("{}{}", instance(sensor, *at), it.resource) == self.name
        };
        sensor.measurements.iter().enumerate().find(is_it).map(|(_, measurement)| measurement)
    }

    /// `None` if this payload lacks it, or is not text.
    pub(super) fn read(&self, payload: &[u8]) -> Option<Value> {
        value_of(str::from_utf8(payload).ok()?).pointer(&self.pointer).cloned()
    }

    pub(super) fn write(&self, payload: &[u8], value: &Value) -> Option<Bytes> {
        if self.pointer.is_empty() {
            return Some(plain(value));
        }
        let mut json: Value = serde_json::from_slice(payload).ok()?;
        *json.pointer_mut(&self.pointer)? = value.clone();
        Some(json.to_string().into())
    }
}
