//! Coverage over time, and the gains from which a resumed run takes up its kept cases.

use super::error::Fault;
use super::pack::{deflate, inflate};
use super::{Store, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MOST_POINTS: usize = 200;

/// What a run has reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Coverage {
    /// What is counted: `edges`, or `replies` for kinds of reply and transitions.
    pub by: String,
    /// By the valid conversations.
    pub baseline: u64,
    /// Of those, the ones that vary by themselves.
    pub unsteady: u64,
    pub reached: u64,
    /// The cases that were kept to build on.
    pub kept: u64,
    /// From the baseline to the latest rise.
    pub history: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Point {
    pub seconds: f64,
    pub cases: u64,
    pub reached: u64,
}

impl Coverage {
    pub fn new(by: &str, baseline: u64, unsteady: u64) -> Coverage {
        let history = vec![Point { reached: baseline, ..Point::default() }];
        Coverage { by: by.into(), baseline, unsteady, reached: baseline, kept: 0, history }
    }

    /// Notes where the run stands. Of too many points, the one goes whose loss changes the curve least.
    pub fn advance(&mut self, seconds: f64, cases: u64, reached: u64, kept: u64) {
        self.kept = kept;
        if reached > self.reached {
            self.reached = reached;
            self.history.push(Point { seconds: (seconds * 1000.0).round() / 1000.0, cases, reached });
        }
        if self.history.len() > MOST_POINTS {
            let points = &self.history;
            let loss = |at: usize| {
                (points[at + 1].seconds - points[at].seconds)
                    * points[at].reached.saturating_sub(points[at - 1].reached) as f64
            };
            let least = (1..points.len() - 1).min_by(|&a, &b| loss(a).total_cmp(&loss(b)));
            self.history.remove(least.unwrap_or(1));
        }
    }
}

/// A run has this table once it has gained anything. A row is a list, as gains that come together are alike.
const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS gains (id INTEGER PRIMARY KEY, feedback TEXT NOT NULL, json BLOB NOT NULL)";

impl Store {
    /// Keeps them without reading them, under the name of a kind of feedback.
    pub fn add_gains(&mut self, by: &str, gains: &[impl Serialize]) -> Result<(), StoreError> {
        self.write(|db, _| {
            db.execute(TABLE, [])?;
            Ok(db.execute("INSERT INTO gains (feedback, json) VALUES (?, ?)", (by, deflate(&gains)?)).map(drop)?)
        })
    }

    /// Visits them one at a time, in the order that they were added.
    pub fn each_gain<T: DeserializeOwned>(&self, by: &str, mut visit: impl FnMut(T)) -> Result<(), StoreError> {
        self.read(|db| {
            if !db.table_exists(None, "gains")? {
                return Ok(());
            }
            let mut select = db.prepare("SELECT json FROM gains WHERE feedback = ? ORDER BY id")?;
            for json in select.query_map([by], |row| row.get::<_, Vec<u8>>(0))? {
                inflate::<Vec<T>>(&json?)?.into_iter().for_each(&mut visit);
            }
            Ok::<_, Fault>(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_stays_short_and_keeps_its_ends_and_its_leaps() {
        let mut coverage = Coverage::new("edges", 10, 0);
        (1..5000).for_each(|n| coverage.advance(n as f64, n, 10 + n + if n >= 777 { 9000 } else { 0 }, n));
        let cases: Vec<u64> = coverage.history.iter().map(|point| point.cases).collect();
        assert!(cases.len() == MOST_POINTS && cases.is_sorted() && [0, 777, 4999].iter().all(|at| cases.contains(at)));
    }
}
