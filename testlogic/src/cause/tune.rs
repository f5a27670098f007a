//! Picks the measure and the threshold, by ranking known rows as if they were new.
//!
//! A repeat is an incident ranked without itself. A cause that was seen only once has stand-ins: its incident, with each
//! departure from normal made weaker or stronger, and the variation of a normal state added.

use super::measure::Sums;
use super::{Measure, Table, quantile};
use crate::seed::{Dice, shuffle};
use serde::{Deserialize, Serialize};

/// The most repeats that are ranked, and the most normal states.
const TRIED: usize = 128;
const STAND_INS: usize = 8;
/// A stand-in's departures are up to this share weaker or stronger.
const VARIATION: f64 = 0.4;
/// This share of the scores at either end may be strays.
const STRAYS: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    pub measure: Measure,
    /// The share of the repeats that are ranked under their own cause.
    pub first: f64,
    /// The share of the pairs of a repeat and a normal state in which the repeat scores higher.
    pub parted: f64,
    /// From the high scores of normal states up to the low ones of repeats.
    pub gap: f64,
    pub threshold: f64,
}

/// By each measure, the best score of a row among the incidents of its own cause, and among those of others.
type Best = [[Option<f64>; 7]; 2];

/// The best first.
pub(super) fn trials(table: &Table, usual: &[f64], power: f64) -> Vec<Trial> {
    let (members, means, mut dice) = (table.members(), table.means(), Dice(1));
    let best = |values: &[f64], cause: usize, itself: Option<usize>| {
        let mut best: Best = [[None; 7]; 2];
        for (row, other) in table.causes.iter().enumerate().filter(|(row, it)| **it != 0 && Some(*row) != itself) {
            let scores = Sums::of(values, table.row(row), &means, power).similarities();
            for (best, score) in best[usize::from(*other != cause)].iter_mut().zip(scores) {
                *best = Some(best.map_or(score, |best| score.max(best)));
            }
        }
        best
    };
    let copies = |rows: &Vec<usize>| rows.repeat(if rows.len() == 1 { STAND_INS } else { 1 });
    let mut tried = [members[1..].iter().flat_map(copies).collect(), members[0].clone()];
    for rows in &mut tried {
        shuffle(rows, &mut dice);
        rows.truncate(TRIED);
    }
    let repeat = |&row: &usize| {
        let cause = table.causes[row];
        if members[cause].len() > 1 {
            return best(table.row(row), cause, Some(row));
        }
        let normal = dice.pick(&members[0]).map_or(usual, |normal| table.row(*normal));
        let vary = |((value, usual), normal): ((&f64, &f64), &f64)| {
            let strength = 1.0 + VARIATION * (dice.below(201) as f64 / 100.0 - 1.0);
            (normal + strength * (value - usual)).clamp(0.0, 1.0)
        };
        best(&table.row(row).iter().zip(usual).zip(normal).map(vary).collect::<Vec<_>>(), cause, None)
    };
    let repeats: Vec<Best> = tried[0].iter().map(repeat).collect();
    let normals: Vec<Best> = tried[1].iter().map(|row| best(table.row(*row), 0, None)).collect();
    // What a repeat scores among other causes is what a fault that was never seen would score. Where there is no other
    // cause, a fault with half of the signs stands in for it.
    let is_alone = members[1..].iter().filter(|rows| !rows.is_empty()).count() == 1;
    let halved = |row: &usize| {
        let either = |(value, usual): (&f64, &f64)| if dice.one_in(2) { *value } else { *usual };
        best(&table.row(*row).iter().zip(usual).map(either).collect::<Vec<_>>(), 0, None)
    };
    let strangers: Vec<Best> = if is_alone { tried[0].iter().map(halved).collect() } else { repeats.clone() };
    let mut trials = Measure::ALL.map(|measure| trial(measure, &repeats, &strangers, &normals)).to_vec();
    // A lead of a few repeats in a hundred is chance, so near that the gap decides.
    let merit = |trial: &Trial| trial.first * trial.parted + trial.gap / 4.0;
    trials.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    trials
}

fn trial(measure: Measure, repeats: &[Best], strangers: &[Best], normals: &[Best]) -> Trial {
    let at = measure as usize;
    let scores = |rows: &[Best], side: usize| rows.iter().filter_map(|best| best[side][at]).collect::<Vec<f64>>();
    let (own, strangers, normal) = (scores(repeats, 0), scores(strangers, 1), scores(normals, 1));
    let first = repeats.iter().filter(|best| best[0][at] > best[1][at]).count() as f64 / repeats.len() as f64;
    let below = |scores: &[f64], cut: f64| {
        if scores.is_empty() { 1.0 } else { scores.iter().filter(|it| **it < cut).count() as f64 / scores.len() as f64 }
    };
    let parted = own.iter().map(|score| below(&normal, *score)).sum::<f64>() / own.len() as f64;
    let low = quantile(own.clone(), STRAYS).unwrap_or(1.0);
    let stranger = quantile(strangers, 0.5).filter(|stranger| *stranger < low);
    let high = quantile(normal.clone(), 1.0 - STRAYS).or(stranger).unwrap_or(low * (1.0 - VARIATION));
    let threshold = if low > high {
        (low + high.max(stranger.unwrap_or(0.0))) / 2.0
    } else {
        let worth = |cut: &f64| below(&normal, *cut) - below(&own, *cut);
        own.iter().copied().max_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap_or(low)
    };
    Trial { measure, first, parted, gap: low - high, threshold }
}
