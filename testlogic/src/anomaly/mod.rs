//! Anomalies: where a trace of events departs from the traces that were learned as normal.
//!
//! [`Normal`] learns and judges. It looks at each trace through one or more [`View`]s, each of some kinds of event, with
//! up to three [`Detector`]s. [`events_of`] turns a case into a trace, and [`evaluate`] measures the detectors on traces
//! whose outcomes are known.

mod case;
mod evaluate;
mod event;
mod seen;
mod template;
#[cfg(test)]
mod tests;

pub use case::{Call, Occurrence, events_of};
pub use evaluate::{Evaluation, Scenario, evaluate, kappa};
pub use event::{Event, EventKind, View};
pub use template::template;

use event::Vocabulary;
use seen::{Profile, Seen};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use template::Wildcards;

/// A new transition or count is striking once its view has been without one for so many traces.
const CALM: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Detector {
    /// An event that was never seen.
    Binary,
    /// In a window, an event's count is outside the least and greatest that were seen.
    Frequency,
    /// Events in an order that was never seen.
    Sequence,
}

impl Detector {
    pub const ALL: [Detector; 3] = [Detector::Binary, Detector::Frequency, Detector::Sequence];
    pub const NAMES: [&str; 3] = ["binary", "frequency", "sequence"];

    pub fn name(self) -> &'static str {
        Detector::NAMES[self as usize]
    }
}

/// Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub events: Vec<View>,
    pub detectors: Vec<Detector>,
    /// How many events a window of the frequency detector has.
    pub window: usize,
    /// The longest run of events that the sequence detector knows. 2 is a transition.
    pub gram: usize,
}

impl Settings {
    pub const WINDOWS: RangeInclusive<u64> = 1..=1_000_000;
    pub const GRAMS: RangeInclusive<u64> = 2..=8;

    pub fn looks_at(&self, kind: EventKind) -> bool {
        self.events.iter().any(|view| view.has(kind))
    }
}

impl Default for Settings {
    fn default() -> Settings {
        let events = EventKind::ALL.map(|kind| View::of([kind])).to_vec();
        Settings { events, detectors: Detector::ALL.to_vec(), window: 20, gram: 2 }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Anomaly {
    pub detector: Detector,
    pub view: View,
    /// The place in the trace at which it shows.
    pub at: usize,
    /// The event, or the sequence.
    pub events: Vec<Event>,
    /// For the frequency detector: the count, and the least or greatest that it is beyond.
    pub count: Option<(u32, u32)>,
    /// How many traces have been learned since this detector last found anything in this view.
    pub calm: u64,
}

impl Anomaly {
    /// New transitions and counts abound while little has been learned, so they stand out only after a calm.
    pub fn is_striking(&self) -> bool {
        self.detector == Detector::Binary || self.calm >= CALM
    }
}

/// What normal traces hold.
#[derive(Debug, Serialize, Deserialize)]
pub struct Normal {
    settings: Settings,
    traces: u64,
    vocabulary: Vocabulary,
    wildcards: Wildcards,
    /// One for each view.
    seen: Vec<Seen>,
}

impl Normal {
    pub fn new(settings: Settings) -> Normal {
        let seen = settings.events.iter().map(|_| Seen::default()).collect();
        Normal { settings, traces: 0, vocabulary: Vocabulary::default(), wildcards: Wildcards::default(), seen }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// How many traces have been learned.
    pub fn traces(&self) -> u64 {
        self.traces
    }

    /// Whether there were too many different events or sequences to tell more of them apart.
    pub fn is_full(&self) -> bool {
        self.vocabulary.is_full() || self.seen.iter().any(Seen::is_full)
    }

    /// Learns from a normal log line's [`template`] which of its words vary.
    pub fn study_template(&mut self, template: &str) {
        self.wildcards.study(template);
    }

    /// The name of a log line is its [`template`].
    pub fn event(&mut self, kind: EventKind, name: &str) -> Event {
        let general = (kind == EventKind::Logs).then(|| self.wildcards.apply(name)).flatten();
        self.vocabulary.event(kind, general.as_deref().unwrap_or(name))
    }

    pub fn name(&self, event: Event) -> &str {
        self.vocabulary.name(event)
    }

    /// Gives what was anomalous until now.
    pub fn learn(&mut self, trace: &[Event]) -> Vec<Anomaly> {
        let profiles = self.profiles(trace);
        let anomalies = self.anomalies(&profiles);
        self.traces += 1;
        for ((seen, view), profile) in self.seen.iter_mut().zip(&self.settings.events).zip(&profiles) {
            seen.add(profile);
            for anomaly in anomalies.iter().filter(|anomaly| anomaly.view == *view) {
                seen.stirred[anomaly.detector as usize] = self.traces;
            }
        }
        anomalies
    }

    /// In the order of the trace. What follows from an event's being new is left out.
    pub fn judge(&self, trace: &[Event]) -> Vec<Anomaly> {
        self.anomalies(&self.profiles(trace))
    }

    fn profiles(&self, trace: &[Event]) -> Vec<Profile> {
        self.settings.events.iter().map(|view| Profile::of(trace, *view, &self.settings)).collect()
    }

    fn anomalies(&self, profiles: &[Profile]) -> Vec<Anomaly> {
        let (mut all, detectors) = (Vec::<Anomaly>::new(), &self.settings.detectors);
        for ((seen, &view), profile) in self.seen.iter().zip(&self.settings.events).zip(profiles) {
            for &detector in detectors {
                let calm = self.traces.saturating_sub(seen.stirred[detector as usize]);
                let is_told = |events: &[Event]| {
                    detector != Detector::Binary
                        && detectors.contains(&Detector::Binary)
                        && events.iter().any(|event| !seen.has(*event))
                };
                let found = seen.departures(profile, detector).filter(|(_, events, _)| !is_told(events));
                all.extend(found.map(|(at, events, count)| Anomaly { detector, view, at, events, count, calm }));
            }
        }
        all.sort_by(|a, b| (a.at, a.detector as u8, &a.events).cmp(&(b.at, b.detector as u8, &b.events)));
        all.dedup_by(|a, b| (a.detector, &a.events, a.count) == (b.detector, &b.events, b.count));
        all
    }

    /// `new call: grow_table`. It may hold hostile text.
    pub fn describe(&self, anomaly: &Anomaly) -> String {
        let (names, window) = (anomaly.events.iter().map(|event| self.name(*event)), self.settings.window);
        let (names, noun) = (names.collect::<Vec<_>>().join(", then "), anomaly.events[0].kind().noun());
        match (anomaly.detector, anomaly.count) {
            (Detector::Binary, _) => format!("new {noun}: {names}"),
            (_, Some((count, bound))) => {
                let side = if count > bound { "most" } else { "least" };
                format!("{noun} {names}: {count} in a window of {window}, where the {side} was {bound}")
            }
            _ => format!("new order of {}: {names}", anomaly.view),
        }
    }
}
