//! How well each detector tells failing scenarios from the others, for baselines of several sizes.

use super::seen::{Profile, Seen};
use super::{Detector, Event, Settings, View};
use crate::seed::{Dice, mix, shuffle};
use serde::Serialize;
use std::collections::HashMap;

pub struct Scenario {
    pub trace: Vec<Event>,
    pub fails: bool,
}

/// Each figure is the mean over the rounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    pub events: View,
    pub detector: Detector,
    /// The baseline is this percentage of the scenarios that do not fail.
    pub share: f64,
    /// The share of the failing scenarios that have an anomaly.
    pub failing: f64,
    /// The same of all the others, those in the baseline too.
    pub non_failing: f64,
    /// The same of those outside the baseline, if there are any.
    pub held_out: Option<f64>,
    /// `failing` less `non_failing`.
    pub accuracy: f64,
    pub kappa: f64,
}

/// Cohen's kappa, from the counts `[a][b]` of the items to which one judge said `a` and the other `b`. 0 if both always
/// say the same one thing.
pub fn kappa(table: [[f64; 2]; 2]) -> f64 {
    let [[neither, second], [first, both]] = table;
    let room = (both + first) * (first + neither) + (both + second) * (second + neither);
    if room == 0.0 { 0.0 } else { 2.0 * (both * neither - first * second) / room }
}

/// In each round the baselines are drawn anew, the same for every view and detector. There must be scenarios that fail,
/// and some that do not.
pub fn evaluate(
    scenarios: &[Scenario],
    settings: &Settings,
    shares: &[f64],
    rounds: u32,
    seed: u64,
) -> Vec<Evaluation> {
    let mut shares = shares.to_vec();
    shares.sort_by(f64::total_cmp);
    shares.dedup();
    let of_view = |view: &View| evaluate_view(scenarios, settings, *view, &shares, rounds.max(1), seed);
    settings.events.iter().flat_map(of_view).collect()
}

fn evaluate_view(
    all: &[Scenario],
    settings: &Settings,
    view: View,
    shares: &[f64],
    rounds: u32,
    seed: u64,
) -> Vec<Evaluation> {
    // Many scenarios look alike in one view. Each different one has its counts of those that pass and fail.
    let (mut numbers, mut different, mut passing) = (HashMap::new(), Vec::<(Profile, [f64; 2])>::new(), Vec::new());
    for Scenario { trace, fails } in all {
        let events: Vec<Event> = trace.iter().copied().filter(|event| view.has(event.kind())).collect();
        let number = *numbers.entry(events).or_insert_with_key(|events| {
            different.push((Profile::of(events, view, settings), [0.0; 2]));
            different.len() - 1
        });
        different[number].1[usize::from(*fails)] += 1.0;
        passing.extend((!fails).then_some(number));
    }
    let (passed, failed) = (passing.len() as f64, (all.len() - passing.len()) as f64);
    let blank = |&detector| {
        let row = move |&share| {
            let (failing, non_failing, accuracy, kappa) = Default::default();
            Evaluation { events: view, detector, share, failing, non_failing, held_out: None, accuracy, kappa }
        };
        shares.iter().map(row)
    };
    let mut rows: Vec<Evaluation> = settings.detectors.iter().flat_map(blank).collect();
    for round in 0..rounds {
        shuffle(&mut passing, &mut Dice(mix(seed, round.into())));
        let (mut seen, mut learned, mut taken) = (Seen::default(), vec![false; different.len()], 0);
        for &share in shares {
            let size = (passed * share / 100.0).round().max(1.0).min(passed) as usize;
            for &number in &passing[std::mem::replace(&mut taken, size)..size] {
                if !std::mem::replace(&mut learned[number], true) {
                    seen.add(&different[number].0);
                }
            }
            for row in rows.iter_mut().filter(|row| row.share == share) {
                let mut flagged = [0.0; 2];
                for ((profile, counts), _) in different.iter().zip(&learned).filter(|(_, learned)| !**learned) {
                    if seen.departures(profile, row.detector).next().is_some() {
                        flagged = [flagged[0] + counts[0], flagged[1] + counts[1]];
                    }
                }
                row.failing += flagged[1] / failed;
                row.non_failing += flagged[0] / passed;
                row.kappa += kappa([[passed - flagged[0], flagged[0]], [failed - flagged[1], flagged[1]]]);
                if size < passing.len() {
                    *row.held_out.get_or_insert(0.0) += flagged[0] / (passed - size as f64);
                }
            }
        }
    }
    for row in &mut rows {
        let sums = [&mut row.failing, &mut row.non_failing, &mut row.kappa].into_iter().chain(&mut row.held_out);
        sums.for_each(|sum| *sum /= f64::from(rounds));
        row.accuracy = row.failing - row.non_failing;
    }
    rows
}
