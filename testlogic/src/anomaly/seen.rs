//! The three detectors: what one trace holds in one view, and the sum of many such.

use super::{Detector, Event, Settings, View};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_SEQUENCES: usize = 1 << 20;

/// A count, and the place in the trace at which it was first reached.
type Reached = (u32, usize);

/// Where it shows, its events, and for a count that count and the bound that it breaks.
pub(super) type Departure = (usize, Vec<Event>, Option<(u32, u32)>);

#[derive(Clone, Copy)]
struct Counts {
    first: usize,
    /// In the window at hand.
    now: u32,
    least: Reached,
    most: Reached,
}

pub(super) struct Profile {
    counts: HashMap<Event, Counts>,
    /// Where the first whole window ends. A shorter trace can have too many of an event, but never too few.
    whole: Option<usize>,
    /// Each with where it first ends.
    sequences: Vec<(Vec<Event>, usize)>,
}

impl Profile {
    pub(super) fn of(trace: &[Event], view: View, settings: &Settings) -> Profile {
        let (places, events): (Vec<usize>, Vec<Event>) =
            trace.iter().copied().enumerate().filter(|(_, event)| view.has(event.kind())).unzip();
        let window = settings.window.max(1);
        let whole = places.get(window - 1).copied();
        let mut counts = HashMap::<Event, Counts>::new();
        for (at, (&event, &place)) in events.iter().zip(&places).enumerate() {
            let left = at.checked_sub(window).map(|at| events[at]);
            if left == Some(event) {
                continue;
            }
            if let Some(it) = left.and_then(|left| counts.get_mut(&left)) {
                it.now -= 1;
                it.least = it.least.min((it.now, place));
            }
            let none = (0, whole.unwrap_or(0));
            let it = counts.entry(event).or_insert(Counts { first: place, now: 0, least: none, most: none });
            it.now += 1;
            if at < window {
                it.least.0 = it.now;
            }
            if it.now > it.most.0 {
                it.most = (it.now, place);
            }
        }
        let longest = if settings.detectors.contains(&Detector::Sequence) { settings.gram } else { 0 };
        let mut sequences = HashMap::<&[Event], usize>::new();
        for length in 2..=longest.min(*Settings::GRAMS.end() as usize) {
            for (at, sequence) in events.windows(length).enumerate() {
                sequences.entry(sequence).or_insert(places[at + length - 1]);
            }
        }
        Profile { counts, whole, sequences: sequences.into_iter().map(|(events, at)| (events.to_vec(), at)).collect() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// Every event, with its greatest count in a window.
    most: BTreeMap<Event, u32>,
    /// The events that every whole window had. `None` until there has been one.
    least: Option<BTreeMap<Event, u32>>,
    sequences: BTreeSet<Vec<Event>>,
    /// For each detector, how many traces had been learned when it last found something.
    pub(super) stirred: [u64; 3],
}

impl Seen {
    pub(super) fn has(&self, event: Event) -> bool {
        self.most.contains_key(&event)
    }

    pub(super) fn is_full(&self) -> bool {
        self.sequences.len() >= MOST_SEQUENCES
    }

    pub(super) fn add(&mut self, profile: &Profile) {
        for (event, counts) in &profile.counts {
            let most = self.most.entry(*event).or_default();
            *most = counts.most.0.max(*most);
        }
        if profile.whole.is_some() {
            let every = || profile.counts.keys().map(|event| (*event, u32::MAX)).collect();
            self.least.get_or_insert_with(every).retain(|event, least| {
                *least = profile.counts.get(event).map_or(0, |counts| counts.least.0).min(*least);
                *least > 0
            });
        }
        for (sequence, _) in &profile.sequences {
            if !self.is_full() && !self.sequences.contains(sequence) {
                self.sequences.insert(sequence.clone());
            }
        }
    }

    pub(super) fn departures<'a>(
        &'a self,
        profile: &'a Profile,
        detector: Detector,
    ) -> Box<dyn Iterator<Item = Departure> + 'a> {
        let counts = profile.counts.iter();
        match detector {
            Detector::Binary => Box::new(
                counts.filter(|(event, _)| !self.has(**event)).map(|(event, it)| (it.first, vec![*event], None)),
            ),
            Detector::Frequency => {
                let above = counts.filter_map(|(event, Counts { most: (count, at), .. })| {
                    let most = self.most.get(event).copied().unwrap_or(0);
                    (*count > most).then(|| (*at, vec![*event], Some((*count, most))))
                });
                let below = self.least.iter().flatten().filter_map(|(event, least)| {
                    let whole = profile.whole?;
                    let (count, at) = profile.counts.get(event).map_or((0, whole), |counts| counts.least);
                    (count < *least).then(|| (at, vec![*event], Some((count, *least))))
                });
                Box::new(above.chain(below))
            }
            Detector::Sequence => {
                let knows = |events: &[Event]| events.len() < 2 || self.sequences.contains(events);
                // A longer one that holds a new one tells nothing more.
                let is_new = move |events: &[Event]| {
                    !self.is_full() && !knows(events) && knows(&events[1..]) && knows(&events[..events.len() - 1])
                };
                let new = profile.sequences.iter().filter(move |(events, _)| is_new(events));
                Box::new(new.map(|(events, at)| (*at, events.clone(), None)))
            }
        }
    }
}
