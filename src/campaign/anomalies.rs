//! The settings for anomaly detection in a run.

use super::Campaign;
use super::setting::{Keys, Result, Setting, Value};
use crate::failure::Failure;
use midfuzz_testlogic::anomaly::{Detector, Settings, View};
use serde::{Deserialize, Serialize};

pub(super) const KEYS: &[&str] = &["events", "detectors", "window", "gram", "traces"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Anomalies {
    #[serde(flatten)]
    pub(crate) settings: Settings,
    /// The run keeps every case's events.
    pub(crate) traces: bool,
}

impl Anomalies {
    /// A switch or a list stands for `events`.
    pub(super) fn read(keys: &Keys) -> Result<Option<Anomalies>> {
        let Some(setting) = keys.get("anomalies") else { return Ok(None) };
        let keys = if matches!(setting.value, Value::Map(_)) { Some(setting.keys(KEYS)?) } else { None };
        let mut anomalies = Anomalies::default();
        let settings = &mut anomalies.settings;
        match keys.as_ref().map_or(Some(setting), |keys| keys.get("events")).map(Setting::items) {
            Some([only]) if only.switch().is_ok_and(|on| !on) => return Ok(None),
            Some([only]) if only.switch().is_ok() => {}
            Some([]) => {
                return Err(setting.problem("no kind of event is named", "write `on`, or some such as `[calls, logs]`"));
            }
            Some(views) => settings.events = each_once(views, view)?,
            None => {}
        }
        let Some(keys) = keys else { return Ok(Some(anomalies)) };
        if let Some(detectors) = keys.get("detectors").map(Setting::items).filter(|items| !items.is_empty()) {
            settings.detectors = each_once(detectors, |it| Ok(Detector::ALL[it.choice(&Detector::NAMES)?]))?;
        }
        settings.window =
            keys.one("window", |it| it.number(Settings::WINDOWS))?.map_or(settings.window, |it| it as usize);
        settings.gram = keys.one("gram", |it| it.number(Settings::GRAMS))?.map_or(settings.gram, |it| it as usize);
        anomalies.traces = keys.one("traces", Setting::switch)?.unwrap_or(false);
        Ok(Some(anomalies))
    }
}

fn view(setting: &Setting) -> Result<View> {
    let help = "name kinds of event, each alone or joined as in `calls+logs`; or write `on`";
    setting.name()?.parse().map_err(|why: String| setting.problem(why, help))
}

fn each_once<T: PartialEq>(items: &[Setting], read: impl Fn(&Setting) -> Result<T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for item in items {
        let item = read(item)?;
        all.extend((!all.contains(&item)).then_some(item));
    }
    Ok(all)
}

impl Campaign {
    pub(super) fn check_precursors(&self) -> std::result::Result<(), Failure> {
        let asked = [("anomalies", self.anomalies.is_some()), ("knowledge", self.knowledge.is_some())];
        match asked.into_iter().find(|(_, is_asked)| *is_asked && self.listen.is_some()) {
            Some((key, _)) => {
                let help = "record the clients with `midfuzz record --listen`, and run that recording";
                Err(self.fault(key, 0, format!("`{key}` does not work in a standing proxy"), help))
            }
            None => Ok(()),
        }
    }
}
