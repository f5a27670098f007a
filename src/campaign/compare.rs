//! The campaign's `reference` and `compare`: what the target's outputs are held against, and what counts as the same.

use super::setting::{Entry, Keys, Result, Setting, Value};
use super::{Address, Campaign, Device};
use crate::failure::Failure;
use midfuzz_testlogic::compare::{Order, Rules, Tolerance};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub(super) const KEYS: &[&str] = &["against", "ignore", "ignore_varying", "tolerance", "timing", "order", "unordered"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Compare {
    /// `None` is `Recording` for a system, and otherwise `Nothing`.
    pub(crate) against: Option<Against>,
    pub(crate) ignore_varying: bool,
    pub(crate) rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Against {
    Nothing,
    /// The outputs in the campaign's own recordings, captures or datasets.
    Recording,
    /// A folder of recordings, or for a system a dataset.
    Expected(PathBuf),
}

impl Default for Compare {
    fn default() -> Compare {
        Compare { against: None, ignore_varying: true, rules: Rules::default() }
    }
}

impl Compare {
    pub(super) fn read(keys: &Keys, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Compare> {
        let against = |setting: &Setting| match &*setting.name()?.to_lowercase() {
            "none" => Ok(Against::Nothing),
            "recording" => Ok(Against::Recording),
            _ => path(setting).map(Against::Expected),
        };
        let order = keys.one("order", |order| order.choice(&["channel", "strict", "any"]))?;
        let tolerances = keys.get("tolerance").map_or(Ok(&[][..]), Setting::entries)?;
        let rules = Rules {
            ignore: keys.each("ignore", Setting::name)?,
            tolerance: tolerances.iter().map(tolerance).collect::<Result<_>>()?,
            order: [Order::Channel, Order::Strict, Order::Any][order.unwrap_or(0)],
            timing: keys.one("timing", Setting::time)?,
            unordered: keys.each("unordered", Setting::name)?,
        };
        let ignore_varying = keys.one("ignore_varying", Setting::switch)?.unwrap_or(true);
        Ok(Compare { against: keys.one("against", against)?, ignore_varying, rules })
    }
}

fn tolerance(Entry { key, setting, .. }: &Entry) -> Result<(String, Tolerance)> {
    let text = if let Value::Text(text) = &setting.value { text.trim() } else { "" };
    let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    let read = match text.strip_suffix('%') {
        Some(percent) => number(percent).map(|percent| Tolerance::Share(percent / 100.0)),
        None => number(text).map(Tolerance::Absolute),
    };
    let unfit = || setting.problem(format!("the tolerance of `{key}` is not a distance"), "write it as `0.5` or `2%`");
    Ok((key.trim().to_owned(), read.ok_or_else(unfit)?))
}

impl Campaign {
    /// What unchanged conversations are held against.
    pub(crate) fn against(&self) -> Against {
        self.compare.against.clone().unwrap_or(if self.is_system() { Against::Recording } else { Against::Nothing })
    }

    /// Whether outputs are judged, and so each conversation is also a case as it stands.
    pub(crate) fn compares(&self) -> bool {
        self.reference.is_some() || self.against() != Against::Nothing || self.is_system()
    }

    /// The campaign with the reference as its target, if there is one.
    pub(crate) fn of_reference(&self) -> Option<Campaign> {
        let mut other = Campaign { reference: None, feedback: crate::feedback::Feedback::None, ..self.clone() };
        other.target = Some(self.reference.clone()?);
        other.compare.against = Some(Against::Nothing);
        if self.target.is_none() {
            let is_told = other.target.as_ref().is_some_and(|it| it.is_told_an_address()) || !other.files.is_empty();
            let (own, given) = (Address::default(), &self.connect[0]);
            let port = if is_told && given.path.is_empty() { own.port } else { given.port.clone() };
            (other.connect, other.device) =
                (vec![Address { host: own.host, port, ..given.clone() }], Device::default());
        }
        Some(other)
    }

    pub(super) fn check_comparison(&self) -> std::result::Result<(), Failure> {
        let key = if self.reference.is_some() { "reference" } else { "compare" };
        let has_outputs = self.recording.is_some() || !self.captures.is_empty() || self.is_system();
        let (message, help) = match self.against() {
            _ if !self.compares() && self.compare.rules != Rules::default() => {
                ("there is nothing to compare with", "give `reference: CMD`, or `against: recording`")
            }
            _ if !self.compares() => return Ok(()),
            _ if self.compare.rules.timing.is_some() && !self.is_system() => {
                ("only a dataset has a clock", "leave out `timing`")
            }
            _ if self.listen.is_some() => {
                ("a standing proxy cannot compare", "save its conversations with `midfuzz record`, and run those")
            }
            _ if self.uses_hooks() => ("a run with hooks cannot compare", "give `--hooks off`"),
            _ if self.reference.is_some() && !self.writable.is_empty() => {
                ("both builds would change the same `writable` files", "let them write in `{dir}`")
            }
            Against::Recording if !has_outputs => (
                "there is no recording to compare with",
                "save one with `midfuzz record`, and give `--recording DIR` or `--compare DIR`",
            ),
            _ => return Ok(()),
        };
        Err(self.fault(key, 0, message, help))
    }
}
