//! Root cause by similarity: which known incident a new one is most like.
//!
//! [`Model::train`] scales the attributes of the known [`Incidents`], selects those that tell causes apart, and picks a
//! [`Measure`] and a threshold. An [`Index`] then ranks the known incidents for a new one.

mod forest;
mod index;
mod logistic;
mod measure;
mod scale;
mod select;
#[cfg(test)]
mod tests;
mod tune;

pub use index::{Evidence, Index, Match, Ranking, value_of};
pub use measure::Measure;
pub use select::{Method, Scores};
pub use tune::Trial;

use scale::Scale;
use serde::{Deserialize, Serialize};

/// The cause that marks a normal state.
pub const NORMAL: &str = "normal";

/// An attribute whose name starts with one of these counts something, so where it is absent it is 0 and not a gap.
const COUNTS: [&str; 5] = ["log: ", "reply: ", "sent: ", "symptom: ", "frame: "];

fn is_count(name: &str) -> bool {
    COUNTS.iter().any(|start| name.starts_with(start))
}

/// Known incidents and normal states, as a table.
pub struct Incidents {
    names: Vec<String>,
    /// Row by row, with NaN for a gap.
    values: Vec<f64>,
    /// For each row, the number of its cause. 0 is [`NORMAL`].
    causes: Vec<usize>,
}

impl Incidents {
    /// `values` has a row of `names.len()` for each cause, with NaN where a value is absent.
    pub fn new<'a>(names: Vec<String>, mut values: Vec<f64>, causes: impl IntoIterator<Item = &'a str>) -> Incidents {
        let mut numbers = std::collections::HashMap::from([(NORMAL, 0)]);
        let number = |cause| {
            let next = numbers.len();
            *numbers.entry(cause).or_insert(next)
        };
        let causes: Vec<usize> = causes.into_iter().map(number).collect();
        values.resize(causes.len() * names.len(), f64::NAN);
        for (column, _) in names.iter().enumerate().filter(|(_, name)| is_count(name)) {
            let cells = values.iter_mut().skip(column).step_by(names.len());
            cells.filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        }
        Incidents { names, values, causes }
    }

    fn column(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().skip(column).step_by(self.names.len()).copied()
    }

    /// The scaled rows of these attributes. A gap gets the mean of its cause, or else what is usual.
    fn table(&self, attributes: &[&Attribute]) -> Table {
        let place = |attribute: &&Attribute| self.names.iter().position(|name| *name == attribute.name);
        let width = attributes.len();
        let columns: Vec<_> =
            attributes.iter().map(|it| (place(it).unwrap_or(usize::MAX), it.scale.function())).collect();
        let (mut values, mut has_gap) = (Vec::with_capacity(self.causes.len() * width), vec![false; width]);
        for row in self.values.chunks(self.names.len().max(1)) {
            let start = values.len();
            values.extend(columns.iter().map(|(place, scale)| row.get(*place).map_or(f64::NAN, |value| scale(*value))));
            has_gap.iter_mut().zip(&values[start..]).for_each(|(has_gap, value)| *has_gap |= value.is_nan());
        }
        let mut table = Table { width, values, causes: self.causes.clone() };
        for column in (0..width).filter(|column| has_gap[*column]) {
            let means = table.sums(column);
            for (value, cause) in table.values.iter_mut().skip(column).step_by(width).zip(&self.causes) {
                if value.is_nan() {
                    let (count, sum) = means[*cause];
                    *value =
                        if count > 0.0 { sum / count } else { attributes[column].scaled(attributes[column].usual) };
                }
            }
        }
        table
    }
}

/// Scaled values with no gaps.
#[derive(Clone)]
struct Table {
    width: usize,
    values: Vec<f64>,
    causes: Vec<usize>,
}

impl Table {
    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    fn column(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().skip(column).step_by(self.width).copied()
    }

    /// One more than the greatest number of a cause.
    fn classes(&self) -> usize {
        self.causes.iter().max().map_or(0, |most| most + 1)
    }

    /// For each cause, how many values the column has, and their sum.
    fn sums(&self, column: usize) -> Vec<(f64, f64)> {
        let mut sums = vec![(0.0, 0.0); self.classes()];
        for (value, cause) in self.column(column).zip(&self.causes).filter(|(value, _)| !value.is_nan()) {
            sums[*cause] = (sums[*cause].0 + 1.0, sums[*cause].1 + value);
        }
        sums
    }

    /// For each cause, its rows.
    fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.classes()];
        self.causes.iter().enumerate().for_each(|(row, cause)| members[*cause].push(row));
        members
    }

    fn means(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.width];
        for row in self.values.chunks(self.width.max(1)) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        sums.into_iter().map(|sum| sum / self.causes.len() as f64).collect()
    }

    fn part(&self, rows: &[usize], columns: &[usize]) -> Table {
        let values = rows.iter().flat_map(|row| columns.iter().map(|column| self.row(*row)[*column])).collect();
        Table { width: columns.len(), values, causes: rows.iter().map(|row| self.causes[*row]).collect() }
    }
}

/// What the user has settled. Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Training {
    /// Attributes are ranked by the mean of their ranks under these.
    pub select: Vec<Method>,
    /// How many attributes to keep. `None` keeps the best of those that the F-test finds to differ between causes.
    pub keep: Option<usize>,
    pub measure: Option<Measure>,
    /// Of the Minkowski distance.
    pub power: f64,
    pub threshold: Option<f64>,
    /// No attribute is put on a logarithmic scale.
    pub linear: bool,
}

impl Default for Training {
    fn default() -> Training {
        Training { select: Method::ALL.to_vec(), keep: None, measure: None, power: 3.0, threshold: None, linear: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attribute {
    pub name: String,
    /// The median in normal states; with none, in all incidents.
    pub usual: f64,
    pub kept: bool,
    pub scores: Scores,
    scale: Scale,
}

impl Attribute {
    /// From 0 to 1.
    pub fn scaled(&self, value: f64) -> f64 {
        self.scale.function()(value)
    }

    pub fn is_logarithmic(&self) -> bool {
        self.scale.unit.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Model {
    /// Those that vary, the most telling first.
    pub attributes: Vec<Attribute>,
    pub measure: Measure,
    pub power: f64,
    /// Below this similarity an incident is unknown.
    pub threshold: f64,
    /// How each measure did, the best first.
    pub trials: Vec<Trial>,
}

impl Model {
    /// The same incidents in the same order give the same model.
    pub fn train(incidents: &Incidents, training: &Training) -> Result<Model, String> {
        if incidents.causes.iter().all(|cause| *cause == 0) {
            return Err("there is no incident to learn from".into());
        }
        let attribute = |(column, name): (usize, &String)| {
            let known = incidents.column(column).zip(&incidents.causes).filter(|(value, _)| !value.is_nan());
            let all: Vec<f64> = known.clone().map(|(value, _)| value).collect();
            let normal = known.filter(|(_, cause)| **cause == 0).map(|(value, _)| value).collect();
            let scale = Scale::fit(&all, training.linear)?;
            let usual = quantile(normal, 0.5).or_else(|| quantile(all, 0.5))?;
            Some(Attribute { name: name.clone(), usual, kept: false, scores: Scores::default(), scale })
        };
        let mut attributes: Vec<Attribute> = incidents.names.iter().enumerate().filter_map(attribute).collect();
        if attributes.is_empty() {
            return Err("no attribute differs between the incidents; add some normal states".into());
        }
        // So that the order of a file's columns decides nothing.
        attributes.sort_by(|a, b| a.name.cmp(&b.name));
        let table = incidents.table(&attributes.iter().collect::<Vec<_>>());
        let attributes = select::select(attributes, &table, training);
        let kept: Vec<&Attribute> = attributes.iter().filter(|attribute| attribute.kept).collect();
        let usual: Vec<f64> = kept.iter().map(|attribute| attribute.scaled(attribute.usual)).collect();
        let trials = tune::trials(&incidents.table(&kept), &usual, training.power);
        let chosen = trials.iter().find(|trial| Some(trial.measure) == training.measure).unwrap_or(&trials[0]);
        let (measure, threshold) = (chosen.measure, training.threshold.unwrap_or(chosen.threshold));
        Ok(Model { attributes, measure, power: training.power, threshold, trials })
    }
}

/// The value nearest to that share of the way from the least to the greatest.
fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    let at = (values.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*values.select_nth_unstable_by(at, f64::total_cmp).1)
}
