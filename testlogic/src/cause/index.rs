//! Ranks the known incidents for a new one, and says which attributes are behind each score.

use super::measure::Sums;
use super::{Attribute, Incidents, Model, Table, is_count};
use std::collections::{BTreeMap, HashSet};

const SHOWN: usize = 4;
/// A smaller part of an attribute's scale is not worth showing.
const NOTABLE: f64 = 0.15;

pub struct Index {
    model: Model,
    /// Of all attributes.
    names: HashSet<String>,
    /// The attributes that are kept, and their values.
    kept: Vec<Attribute>,
    table: Table,
    means: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranking {
    /// The nearest incident of each cause, the nearest first.
    pub matches: Vec<Match>,
    /// The first match is the answer: it reaches the threshold, no normal state is as near, and the new incident has at
    /// least half of the attributes.
    pub known: bool,
    /// The score of the nearest normal state.
    pub normal: Option<f64>,
    /// The attributes that the new incident lacks.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Match {
    /// Its place among the known incidents.
    pub row: usize,
    pub score: f64,
    /// Where both depart most from normal in the same way, and where they are furthest apart.
    pub alike: Vec<Evidence>,
    pub unlike: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    pub attribute: String,
    pub value: f64,
    pub usual: f64,
}

/// An attribute's value among those of an incident. `None` for a gap.
pub fn value_of(name: &str, values: &BTreeMap<String, f64>) -> Option<f64> {
    values.get(name).copied().or(is_count(name).then_some(0.0))
}

impl Index {
    pub fn new(model: Model, incidents: Incidents) -> Index {
        let table = incidents.table(&model.attributes.iter().filter(|attribute| attribute.kept).collect::<Vec<_>>());
        Index::of(model, incidents.names, table)
    }

    /// From what [`Index::scaled`] gave. `None` if that does not fit the model.
    pub fn restore(model: Model, names: Vec<String>, causes: Vec<usize>, values: Vec<f64>) -> Option<Index> {
        let width = model.attributes.iter().filter(|attribute| attribute.kept).count();
        let fits = values.len() == causes.len() * width && causes.iter().all(|cause| *cause <= causes.len());
        fits.then(|| Index::of(model, names, Table { width, values, causes }))
    }

    fn of(model: Model, names: Vec<String>, table: Table) -> Index {
        let kept = model.attributes.iter().filter(|attribute| attribute.kept).cloned().collect();
        Index { means: table.means(), model, names: names.into_iter().collect(), kept, table }
    }

    /// For each incident, the number of its cause and its scaled values.
    pub fn scaled(&self) -> (&[usize], &[f64]) {
        (&self.table.causes, &self.table.values)
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Gives up to `most` matches.
    pub fn rank(&self, values: &BTreeMap<String, f64>, most: usize) -> Ranking {
        let raw: Vec<f64> = self.kept.iter().map(|it| value_of(&it.name, values).unwrap_or(f64::NAN)).collect();
        let new: Vec<f64> = self.kept.iter().zip(&raw).map(|(attribute, value)| attribute.scaled(*value)).collect();
        // Log lines, replies and the like that no known incident has count together as one more attribute.
        let unheard =
            values.iter().filter(|(name, count)| is_count(name) && **count > 0.0 && !self.names.contains(*name));
        let is_unheard = unheard.clone().next().is_some();

        let mut nearest: Vec<Option<(f64, usize)>> = vec![None; self.table.classes().max(1)];
        for (row, cause) in self.table.causes.iter().enumerate() {
            let mut sums = Sums::of(&new, self.table.row(row), &self.means, self.model.power);
            if is_unheard {
                sums.add(1.0, 0.0, 0.0);
            }
            let score = sums.similarities()[self.model.measure as usize];
            if nearest[*cause].is_none_or(|(best, _)| score > best) {
                nearest[*cause] = Some((score, row));
            }
        }
        let normal = nearest[0].map(|(score, _)| score);
        let mut nearest: Vec<(f64, usize)> = nearest[1..].iter().flatten().copied().collect();
        nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let gaps = self.kept.iter().zip(&raw).filter(|(_, value)| value.is_nan());
        let gaps: Vec<String> = gaps.map(|(attribute, _)| attribute.name.clone()).collect();
        let is_near = |(score, _): &(f64, usize)| *score >= self.model.threshold && Some(*score) > normal;
        let known = nearest.first().is_some_and(is_near) && gaps.len() * 2 <= self.kept.len();
        let explain = |(score, row)| {
            let alike =
                self.evidence(row, &raw, |new, known| if new * known > 0.0 { new.abs().min(known.abs()) } else { 0.0 });
            let never =
                |(name, value): (&String, &f64)| Evidence { attribute: name.clone(), value: *value, usual: 0.0 };
            let apart = self.evidence(row, &raw, |new, known| (new - known).abs());
            Match {
                row,
                score,
                alike,
                unlike: unheard.clone().map(never).take(SHOWN / 2).chain(apart).take(SHOWN).collect(),
            }
        };
        Ranking { matches: nearest.into_iter().take(most).map(explain).collect(), known, normal, gaps }
    }

    /// The attributes that weigh most. `weigh` gets the departures from normal of the new incident and the known one.
    fn evidence(&self, row: usize, raw: &[f64], weigh: impl Fn(f64, f64) -> f64) -> Vec<Evidence> {
        let weighed = self.kept.iter().zip(raw).zip(self.table.row(row)).map(|((attribute, value), known)| {
            let usual = attribute.scaled(attribute.usual);
            (weigh(attribute.scaled(*value) - usual, known - usual), attribute, *value)
        });
        let mut weighed: Vec<_> = weighed.filter(|(weight, ..)| *weight >= NOTABLE).collect();
        weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
        let evidence = |(_, attribute, value): (f64, &Attribute, f64)| Evidence {
            attribute: attribute.name.clone(),
            value,
            usual: attribute.usual,
        };
        weighed.into_iter().take(SHOWN).map(evidence).collect()
    }
}
