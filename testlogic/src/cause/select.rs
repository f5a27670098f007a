//! Which attributes tell causes apart: three scores of each attribute alone, and two rankings by recursive elimination.

use super::{Attribute, Table, Training, forest, logistic};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor};
use std::collections::BTreeMap;

/// Mutual information is taken over so many equal parts of 0..1.
const BINS: usize = 10;
/// The chance of keeping any attribute that is mere noise. Scaled to 0..1, one such weighs as much as a true sign.
const SIGNIFICANT: f64 = 0.01;
/// Or two for each cause, if that is more.
const USUALLY_KEPT: usize = 32;
/// Stands for an infinite F, which JSON cannot hold.
const GREATEST_F: f64 = 1e15;
/// Elimination fits a model many times, so it sees only the most frequent causes, and a sample of their incidents.
const FITTED_CAUSES: usize = 16;
const FITTED_ROWS: usize = 600;
/// While more attributes are left than this, a fifth go at a time.
const ONE_BY_ONE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    ChiSquare,
    FTest,
    MutualInformation,
    /// Recursive elimination with logistic regression.
    Logistic,
    /// Recursive elimination with a random forest.
    Forest,
}

impl Method {
    pub const ALL: [Method; 5] =
        [Method::ChiSquare, Method::FTest, Method::MutualInformation, Method::Logistic, Method::Forest];

    pub fn name(self) -> &'static str {
        ["chi_square", "f_test", "mutual_information", "logistic", "forest"][self as usize]
    }
}

/// Of one attribute's scaled values against the causes. `None` where a figure was not asked for, or is not defined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scores {
    pub chi_square: Option<f64>,
    pub chi_square_p: Option<f64>,
    pub f_test: Option<f64>,
    pub f_test_p: Option<f64>,
    /// In nats.
    pub mutual_information: f64,
    /// 1 for the attribute that is eliminated last.
    pub logistic_rank: Option<usize>,
    pub forest_rank: Option<usize>,
}

impl Scores {
    fn of(table: &Table, column: usize) -> Scores {
        let by_cause = table.sums(column);
        let groups = by_cause.iter().filter(|(count, _)| *count > 0.0);
        let (rows, causes) = (table.causes.len() as f64, groups.clone().count() as f64);
        let mean = groups.clone().map(|(_, sum)| sum).sum::<f64>() / rows;
        let between: f64 = groups.map(|(count, sum)| (sum - count * mean).powi(2) / count).sum();
        let cells = table.column(column).zip(&table.causes);
        let within: f64 = cells.clone().map(|(value, &it)| (value - by_cause[it].1 / by_cause[it].0).powi(2)).sum();
        let chi = ChiSquared::new(causes - 1.0).ok().map(|law| (between / mean, law));
        let f = FisherSnedecor::new(causes - 1.0, rows - causes).ok();
        let f = f.map(|law| ((between / (causes - 1.0) / (within / (rows - causes))).min(GREATEST_F), law));

        let (mut pairs, mut bins) = (BTreeMap::<(usize, usize), f64>::new(), [0.0; BINS]);
        for (value, cause) in cells {
            let bin = ((value * BINS as f64) as usize).min(BINS - 1);
            *pairs.entry((bin, *cause)).or_default() += 1.0;
            bins[bin] += 1.0;
        }
        let term = |((bin, cause), count): ((usize, usize), f64)| {
            count / rows * (count * rows / (bins[bin] * by_cause[cause].0)).ln()
        };
        Scores {
            chi_square: chi.map(|(chi, _)| chi),
            chi_square_p: chi.map(|(chi, law)| law.sf(chi)),
            f_test: f.map(|(f, _)| f),
            f_test_p: f.map(|(f, law)| law.sf(f)),
            mutual_information: pairs.into_iter().map(term).sum::<f64>().max(0.0),
            ..Scores::default()
        }
    }

    /// The greater, the more telling.
    fn merit(&self, method: Method) -> f64 {
        let of_rank = |rank: Option<usize>| rank.map(|rank| -(rank as f64));
        match method {
            Method::ChiSquare => self.chi_square,
            Method::FTest => self.f_test,
            Method::MutualInformation => Some(self.mutual_information),
            Method::Logistic => of_rank(self.logistic_rank),
            Method::Forest => of_rank(self.forest_rank),
        }
        .unwrap_or(0.0)
    }
}

/// Scores the attributes, which are the table's columns, marks those to keep, and puts the most telling first.
pub(super) fn select(mut attributes: Vec<Attribute>, table: &Table, training: &Training) -> Vec<Attribute> {
    let sample = sample(table);
    let ranks = |method, weigh| training.select.contains(&method).then(|| eliminate(&sample, weigh));
    let (logistic, forest) = (ranks(Method::Logistic, logistic::weigh), ranks(Method::Forest, forest::weigh));
    for (column, attribute) in attributes.iter_mut().enumerate() {
        let [logistic_rank, forest_rank] = [&logistic, &forest].map(|ranks| ranks.as_ref().map(|ranks| ranks[column]));
        attribute.scores = Scores { logistic_rank, forest_rank, ..Scores::of(table, column) };
    }
    let mut order: Vec<usize> = (0..table.width).collect();
    order.sort_by_cached_key(|&column| {
        let ahead = |method: &Method| {
            let own = attributes[column].scores.merit(*method);
            attributes.iter().filter(|other| other.scores.merit(*method) > own).count()
        };
        training.select.iter().map(ahead).sum::<usize>()
    });
    // With few incidents the other methods take noise for a sign, so the F-test has a veto unless the user gives a number.
    let differs = |column: &&usize| {
        training.keep.is_some()
            || attributes[**column].scores.f_test_p.is_none_or(|p| p * (table.width as f64) < SIGNIFICANT)
    };
    let count = training.keep.unwrap_or(USUALLY_KEPT.max(2 * table.classes()));
    let kept: Vec<usize> = order.iter().filter(differs).take(count).copied().collect();
    kept.iter().chain(order.first().filter(|_| kept.is_empty())).for_each(|column| attributes[*column].kept = true);
    if training.keep.is_none() {
        marks(&attributes, table).into_iter().for_each(|column| attributes[column].kept = true);
    }
    order.into_iter().map(|column| attributes[column].clone()).collect()
}

/// For each cause, the attribute in which it stands out most. Without it a rare cause could look normal.
fn marks(attributes: &[Attribute], table: &Table) -> Vec<usize> {
    let mut best = vec![(0.0, None); table.classes()];
    for (column, attribute) in attributes.iter().enumerate() {
        let usual = attribute.scaled(attribute.usual);
        let normal = table.column(column).zip(&table.causes).filter(|(_, cause)| **cause == 0);
        let noise = normal.map(|(value, _)| (value - usual).abs()).fold(0.0, f64::max);
        for (best, (count, sum)) in best.iter_mut().zip(table.sums(column)).skip(1) {
            let clear = (sum / count - usual).abs() - noise;
            if clear > best.0 {
                *best = (clear, Some(column));
            }
        }
    }
    best.into_iter().filter_map(|(_, column)| column).collect()
}

/// With the causes numbered anew from 0.
fn sample(table: &Table) -> Table {
    let mut members = table.members();
    members.retain(|rows| !rows.is_empty());
    members.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    members.truncate(FITTED_CAUSES);
    let step = members.iter().map(Vec::len).sum::<usize>().div_ceil(FITTED_ROWS).max(1);
    let numbered =
        members.iter().enumerate().flat_map(|(cause, rows)| rows.iter().step_by(step).map(move |row| (*row, cause)));
    let (rows, causes): (Vec<usize>, Vec<usize>) = numbered.unzip();
    Table { causes, ..table.part(&rows, &(0..table.width).collect::<Vec<_>>()) }
}

/// Fits a model, drops the attribute that it leans on least, and goes on with the rest. Gives each column's rank.
fn eliminate(table: &Table, weigh: fn(&Table) -> Vec<f64>) -> Vec<usize> {
    let rows: Vec<usize> = (0..table.causes.len()).collect();
    let (mut left, mut ranks): (Vec<usize>, _) = ((0..table.width).collect(), vec![1; table.width]);
    while left.len() > 1 {
        let mut weighed: Vec<(f64, usize)> = weigh(&table.part(&rows, &left)).into_iter().zip(left).collect();
        weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
        left = weighed.into_iter().map(|(_, column)| column).collect();
        left.iter().enumerate().for_each(|(at, column)| ranks[*column] = at + 1);
        left.truncate(left.len() - if left.len() > ONE_BY_ONE { left.len() / 5 } else { 1 });
    }
    ranks
}
