//! What a run noticed beside its verdicts: anomalies, what led up to each finding, and the incidents nearest to it.

use super::error::Fault;
use super::{Store, StoreError, cases, pack};
use midfuzz_core::case::CaseId;
use midfuzz_core::outcome::Verdict;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A run has this table once it has noticed anything.
const TABLE: &str = "CREATE TABLE IF NOT EXISTS notices (kind TEXT NOT NULL, key TEXT NOT NULL, json BLOB NOT NULL, UNIQUE (kind, key))";

/// Every text in one may be hostile. Build the parts with `..Default::default()` where they have it, as they will grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    Review(Glimpse),
    /// For the finding with this signature: the cases that were captured before it, the oldest first.
    LeadUp(String, Vec<Glimpse>),
    /// For the finding with this number.
    Nearest(u32, Nearest),
    /// Every event of a case, by kind and name.
    Trace(CaseId, Vec<(String, String)>),
}

/// One case in detail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Glimpse {
    pub case: String,
    pub description: String,
    pub failed: bool,
    /// The target answered as it does a valid conversation.
    pub usual_answer: bool,
    /// How many cases the target had had since it started, this one too.
    pub nth: u64,
    /// The striking ones first.
    pub anomalies: Vec<String>,
    pub events: Vec<Moment>,
    /// The target's, after the case.
    pub memory: Option<u64>,
    pub descriptors: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Moment {
    /// Empty where events are left out.
    pub kind: String,
    pub text: String,
    pub anomalous: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nearest {
    /// That of the first match, if it is near enough. Otherwise the cause is unknown.
    pub cause: Option<String>,
    pub measure: String,
    pub threshold: f64,
    /// The score of the nearest normal state.
    pub normal: Option<f64>,
    /// Attributes that the incident lacks.
    pub gaps: Vec<String>,
    pub matches: Vec<Similar>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Similar {
    pub incident: u64,
    pub cause: String,
    pub remedy: Option<String>,
    pub source: String,
    pub score: f64,
    /// Where both depart most from normal in the same way, and where they are furthest apart.
    pub alike: Vec<Clue>,
    pub unlike: Vec<Clue>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clue {
    pub attribute: String,
    /// Here, in the known incident, and in normal states.
    pub value: f64,
    pub known: Option<f64>,
    pub usual: f64,
}

/// `descriptors 9 (then 8, usually 6)`.
impl std::fmt::Display for Clue {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let short = |value: f64| {
            let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
            let text = if value.abs() < 1e15 { format!("{value:.decimals$}") } else { format!("{value:.2e}") };
            if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
        };
        let known = self.known.map_or("not known".into(), short);
        write!(f, "{} = {} (then {known}, usually {})", self.attribute, short(self.value), short(self.usual))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Precursors {
    /// Passing cases with a striking anomaly. Those that the target answered as if they were valid come first.
    pub review: Vec<Glimpse>,
    /// By a finding's signature.
    pub lead_ups: BTreeMap<String, Vec<Glimpse>>,
    /// By a finding's number.
    pub nearest: BTreeMap<u32, Nearest>,
}

impl Store {
    /// Of two that tell the same, as those of two workers may, the first is kept.
    pub fn add_notices(&mut self, notices: &[Notice]) -> Result<(), StoreError> {
        self.write(|db, _| {
            db.execute(TABLE, [])?;
            let mut insert = db.prepare_cached("INSERT OR IGNORE INTO notices VALUES (?, ?, ?)")?;
            for notice in notices {
                let (kind, key) = match notice {
                    Notice::Review(glimpse) => ("review", glimpse.anomalies.first().cloned().unwrap_or_default()),
                    Notice::LeadUp(signature, _) => ("lead_up", signature.clone()),
                    Notice::Nearest(finding, _) => ("nearest", finding.to_string()),
                    Notice::Trace(case, _) => ("trace", case.to_string()),
                };
                insert.execute((kind, key, pack::deflate(notice)?))?;
            }
            Ok(())
        })
    }

    pub fn precursors(&self) -> Result<Precursors, StoreError> {
        let mut all = Precursors::default();
        self.each_notice(false, |db, notice| {
            match notice {
                // A case that passed may since have been blamed for a later failure.
                Notice::Review(glimpse) => {
                    let outcome = glimpse.case.parse().ok().map(|id| cases::get(db, id)).transpose()?.flatten();
                    all.review.extend(outcome.filter(|(outcome, _)| outcome.verdict == Verdict::Pass).map(|_| glimpse));
                }
                Notice::LeadUp(signature, cases) => _ = all.lead_ups.insert(signature, cases),
                Notice::Nearest(finding, nearest) => _ = all.nearest.insert(finding, nearest),
                Notice::Trace(..) => {}
            }
            Ok(())
        })?;
        all.review.sort_by_key(|glimpse| !glimpse.usual_answer);
        Ok(all)
    }

    /// Visits the trace of each case that passed or failed, and says whether it failed.
    pub fn each_trace(&self, mut visit: impl FnMut(CaseId, bool, Vec<(String, String)>)) -> Result<(), StoreError> {
        self.each_notice(true, |db, notice| {
            if let Notice::Trace(case, events) = notice
                && let Some((outcome, _)) = cases::get(db, case)?
                && matches!(outcome.verdict, Verdict::Pass | Verdict::Fail(_))
            {
                visit(case, outcome.verdict != Verdict::Pass, events);
            }
            Ok(())
        })
    }

    fn each_notice(
        &self,
        traces: bool,
        mut visit: impl FnMut(&rusqlite::Connection, Notice) -> Result<(), Fault>,
    ) -> Result<(), StoreError> {
        self.read(|db| {
            if !db.table_exists(None, "notices")? {
                return Ok(());
            }
            let mut select = db.prepare("SELECT json FROM notices WHERE (kind = 'trace') = ? ORDER BY rowid")?;
            select
                .query_map([traces], |row| row.get::<_, Vec<u8>>(0))?
                .try_for_each(|json| visit(db, pack::inflate(&json?)?))
        })
    }
}
