//! The campaign's `system`: an application behind an MQTT broker, its datasets, and what disturbs them.

use super::sensors::{self, Feed, Sensor, filter};
use super::setting::{Keys, Result, Setting, Value};
use super::tls::{self, Tls};
use super::{Address, Campaign, Command, Port, Scheme};
use crate::failure::Failure;
use midfuzz_core::insert::MAX_TIMES;
use midfuzz_core::script::{Drive, Pattern};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

pub(super) const KEYS: &[&str] =
    &["broker", "datasets", "sensors", "actuators", "disturbances", "speed", "duration", "quiet", "warm_up", "source"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct System {
    /// Started before the target. With none, the target is the whole system.
    pub(crate) broker: Option<Command>,
    pub(crate) datasets: Vec<PathBuf>,
    pub(crate) sensors: Vec<Sensor>,
    /// Topic filters.
    pub(crate) actuators: Vec<String>,
    /// `None` is every kind, on each sensor.
    pub(crate) disturbances: Option<Vec<Disturbance>>,
    /// How many times faster than its clock a dataset is played. `None` waits for nothing but the broker.
    pub(crate) speed: Option<f64>,
    /// For how long sensors generate.
    pub(crate) duration: Option<Duration>,
    /// How long the system must be silent and at rest before nothing more is expected of it.
    pub(crate) quiet: Duration,
    pub(crate) warm_up: Duration,
    /// The broker that live sensors repeat.
    pub(crate) source: Option<Broker>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Broker {
    pub(crate) connect: Address,
    pub(crate) tls: Tls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Upset {
    #[default]
    Stuck,
    OutOfRange,
    Invalid,
    LowBattery,
    FlatBattery,
    Flood,
    Late,
    Silent,
    GatewayDown,
    Reordered,
    Dropped,
    Added,
    Changed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Disturbance {
    pub(crate) kind: Upset,
    /// The name of a sensor, a clone or a gateway, or a topic filter.
    pub(crate) sensor: Option<String>,
    pub(crate) measurement: Option<String>,
    pub(crate) at: Option<Duration>,
    pub(crate) lasts: Option<Duration>,
    pub(crate) value: Option<String>,
    pub(crate) count: Option<usize>,
    pub(crate) factor: Option<usize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) expect: Vec<Expectation>,
    pub(crate) never: Vec<Expectation>,
    /// The actuators are to be told what they are with no disturbance.
    pub(crate) as_recorded: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Expectation {
    /// A filter.
    pub(crate) topic: String,
    pub(crate) payload: Option<Pattern>,
    /// From the start of the disturbance, by the dataset's clock.
    pub(crate) within: Option<Duration>,
}

impl Upset {
    /// Each with its name, what it does, and the keys that only some kinds take.
    #[rustfmt::skip]
    pub(crate) const ALL: [(Upset, &str, &str, &[&str]); 13] = [
        (Upset::Stuck, "stuck", "A measurement that keeps one value", &["for", "measurement", "value"]),
        (Upset::OutOfRange, "out-of-range", "A measurement above or below its range", &["for", "measurement", "value"]),
        (Upset::Invalid, "invalid", "A measurement that is no value of its type", &["for", "measurement", "value"]),
        (Upset::LowBattery, "low-battery", "A sensor that reports less often", &["for", "factor"]),
        (Upset::FlatBattery, "flat-battery", "A sensor that reports ever less often, and then stops", &[]),
        (Upset::Flood, "flood", "One report many times, with no pause", &["count"]),
        (Upset::Late, "late", "A report that comes just after a timeout", &["timeout"]),
        (Upset::Silent, "silent", "A sensor that stays connected and says nothing", &["for"]),
        (Upset::GatewayDown, "gateway-down", "All the sensors on one connection are lost", &["for"]),
        (Upset::Reordered, "reordered", "A report that comes after the next", &["for"]),
        (Upset::Dropped, "dropped", "A report that is lost", &["for"]),
        (Upset::Added, "added", "One more report", &["for", "measurement", "value"]),
        (Upset::Changed, "changed", "Another valid value in a report", &["for", "measurement", "value"]),
    ];

    pub(crate) fn name(self) -> &'static str {
        Upset::ALL[self as usize].1
    }
}

impl Default for System {
    fn default() -> System {
        System {
            broker: None,
            datasets: Vec::new(),
            sensors: Vec::new(),
            actuators: Vec::new(),
            disturbances: None,
            speed: Some(1.0),
            duration: None,
            // Nagle's rule can hold a message for 40 ms on each of two hops.
            quiet: Duration::from_millis(100),
            warm_up: Duration::ZERO,
            source: None,
        }
    }
}

impl System {
    pub(super) fn read(keys: &Keys, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<System> {
        let default = System::default();
        let speed = |setting: &Setting| {
            let times = setting.name()?.trim_end_matches('x').parse().ok().filter(|it| (1e-3..=1e9).contains(it));
            let help = "write `1` to keep the timing, `60` for a minute in each second, or `max`";
            times.ok_or_else(|| setting.problem("this is not a speed", help))
        };
        let disturbances = |all: &Setting| match all.text() {
            Ok(word) if word.eq_ignore_ascii_case("none") => Ok(Some(Vec::new())),
            Ok(word) if word.eq_ignore_ascii_case("all") => Ok(None),
            _ => all.items().iter().map(disturbance).collect::<Result<_>>().map(Some),
        };
        let source = |setting: &Setting| {
            if !matches!(setting.value, Value::Map(_)) {
                return Ok(Broker { connect: Address::read(setting)?, ..Broker::default() });
            }
            let keys = setting.keys(&["connect", "tls"])?;
            let connect = keys.one("connect", Address::read)?;
            let connect = connect.ok_or_else(|| setting.problem("this has no address", "add `connect: URL`"))?;
            Ok(Broker { connect, tls: Tls::read(&keys.within("tls", tls::KEYS)?, path)? })
        };
        Ok(System {
            broker: keys.one("broker", Command::read)?,
            datasets: keys.each("datasets", path)?,
            sensors: keys.one("sensors", |all| sensors::read(all, path))?.unwrap_or_default(),
            actuators: keys.each("actuators", filter)?,
            disturbances: keys.one("disturbances", disturbances)?.flatten(),
            speed: keys.one("speed", |it| it.unless("max", speed))?.unwrap_or(default.speed),
            duration: keys.one("duration", Setting::time)?,
            quiet: keys.one("quiet", Setting::time)?.unwrap_or(default.quiet),
            warm_up: keys.one("warm_up", Setting::wait)?.unwrap_or(default.warm_up),
            source: keys.one("source", source)?,
        })
    }
}

fn disturbance(setting: &Setting) -> Result<Disturbance> {
    let names = Upset::ALL.map(|(_, name, ..)| name);
    let Value::Map(entries) = &setting.value else {
        return Ok(Disturbance { kind: Upset::ALL[setting.choice(&names)?].0, ..Disturbance::default() });
    };
    let kind = entries.iter().find(|entry| entry.key == "kind");
    let kind = kind.ok_or_else(|| setting.problem("this disturbance has no kind", "add one, such as `kind: stuck`"))?;
    let (kind, _, _, own) = Upset::ALL[kind.setting.choice(&names)?];
    let keys = setting.keys(&[&["kind", "sensor", "at", "expect", "never"], own].concat())?;
    let is_recording = |it: &Setting| it.text().is_ok_and(|word| word.eq_ignore_ascii_case("recording"));
    let as_recorded = keys.get("expect").is_some_and(is_recording);
    let number = |key, range| Ok(keys.one(key, |it| it.number(range))?.map(|number| number as usize));
    Ok(Disturbance {
        kind,
        sensor: keys.one("sensor", Setting::name)?,
        measurement: keys.one("measurement", Setting::name)?,
        at: keys.one("at", Setting::wait)?,
        lasts: keys.one("for", Setting::time)?,
        value: keys.one("value", |value| value.text().map(str::to_owned))?,
        count: number("count", 1..=MAX_TIMES as u64)?,
        factor: number("factor", 2..=1000)?,
        timeout: keys.one("timeout", Setting::time)?,
        expect: if as_recorded { Vec::new() } else { keys.each("expect", expectation)? },
        never: keys.each("never", expectation)?,
        as_recorded,
    })
}

fn expectation(setting: &Setting) -> Result<Expectation> {
    let keys = setting.keys(&["topic", "payload", "within"])?;
    let missing = || setting.problem("this names no actuator", "add `topic:`");
    Ok(Expectation {
        topic: keys.one("topic", filter)?.ok_or_else(missing)?,
        payload: keys.one("payload", Setting::pattern)?,
        within: keys.one("within", Setting::time)?,
    })
}

impl Broker {
    /// One that already runs at `url`, which `flag` gave.
    pub(crate) fn at(url: &str, flag: &'static str) -> std::result::Result<Broker, Failure> {
        let setting = Setting { origin: super::Origin::Flag(flag), value: Value::Text(url.into()) };
        Ok(Broker { connect: Address::read(&setting).map_err(|it| it.into_failure(None))?, ..Broker::default() })
    }

    /// As a campaign that attaches to it. The rule on remote addresses holds, and no socket is opened.
    pub(crate) fn admit(&self, allowed: &[String]) -> std::result::Result<Campaign, Failure> {
        let Broker { connect, tls } = self.clone();
        if !matches!((connect.scheme, &connect.port), (Scheme::Tcp | Scheme::Tls, Port::Fixed(_))) {
            let help = "write the address of one that runs, as `tcp://127.0.0.1:1883` or `tls://localhost:8883`";
            return Err(Failure::Usage(format!("{connect} is not the address of a broker\nhelp: {help}")));
        }
        let campaign = Campaign { connect: vec![connect], tls, ..Campaign::default() };
        campaign.check_remote(allowed).map(|()| campaign)
    }
}

impl Campaign {
    /// Whether its conversations are datasets and simulated devices.
    pub(crate) fn is_system(&self) -> bool {
        !self.system.datasets.is_empty() || !self.system.sensors.is_empty()
    }

    pub(super) fn check_system(&self) -> std::result::Result<(), Failure> {
        let system = &self.system;
        let lists = [self.clients.len(), self.samples.len(), self.captures.len(), self.sequences.len()];
        let has_others = lists != [0; 4] || self.recording.is_some() || self.listen.is_some();
        let (key, message, help) = match self.connect[0].scheme {
            _ if !self.is_system() && (system.broker.is_some() || !system.actuators.is_empty()) => {
                ("system", "this system has no sensor data", "give `--dataset FILE`, or describe `sensors`")
            }
            _ if !self.is_system() => return Ok(()),
            _ if has_others || self.drive == Some(Drive::Live) || self.style().starts_for_each_case() => (
                "system",
                "a system is driven by its datasets and sensors alone",
                "put clients, recordings, samples, captures and sequences in another campaign, and both in a suite",
            ),
            _ if system.broker.is_some() && self.target.is_none() => {
                ("system.broker", "there is no application behind this broker", "give its command as the target")
            }
            _ if system.datasets.is_empty() && system.sensors.iter().any(|it| it.feed == Feed::Live) => (
                "system.sensors",
                "a case must be the same each time, so it cannot have a live sensor",
                "save its reports with `midfuzz dataset record`, or run it with `midfuzz simulate`",
            ),
            Scheme::Tcp | Scheme::Tls | Scheme::Unix => return Ok(()),
            _ => ("connect", "MQTT needs a stream", "connect with `tcp://`, `tls://` or `unix://`"),
        };
        Err(self.fault(key, 0, message, help))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_broker_needs_its_host_to_be_named() {
        let admit = |url, allowed: &[String]| Broker::at(url, "--connect").unwrap().admit(allowed).map(drop);
        assert!(admit("tcp://192.0.2.1:1883", &[]).unwrap_err().render().contains("--allow-remote 192.0.2.1"));
        assert!(admit("tls://broker.test:8883", &["other.test".into()]).is_err());
        assert_eq!(admit("tls://broker.test:8883", &["broker.test".into()]), Ok(()));
        assert!(admit("udp://127.0.0.1:1883", &[]).is_err() && admit("tcp://127.0.0.1:{port}", &[]).is_err());
    }

    #[test]
    fn each_kind_of_disturbance_is_stored_by_its_name() {
        for (kind, name, ..) in Upset::ALL {
            assert_eq!((serde_json::json!(kind), kind.name()), (name.into(), name));
        }
    }
}
