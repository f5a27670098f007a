//! What a person adds to a run afterwards: a judgement of a finding, and of cases that midfuzz could not decide.
//! Neither changes a stored verdict.

use super::cases::{case_id, key};
use super::error::Fault;
use super::{Store, StoreError, intern};
use midfuzz_core::case::CaseId;
use midfuzz_core::focus::Focus;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const ASSESSMENTS: &str = "assessments";
/// A run has this table once anything has been settled.
const SETTLED: &str = "CREATE TABLE IF NOT EXISTS settled (id INTEGER PRIMARY KEY, settlement INTEGER NOT NULL)";

/// Gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// A peer can use it to break the target.
    Vulnerability,
    /// A flaw that is not shown to be of use to a peer.
    Weakness,
    /// It may be a flaw, and a person must judge.
    Concern,
    /// The target gives away what it should keep.
    Exposure,
    /// It was seen, and cannot be explained or repeated.
    Anomaly,
}

/// What is left out stays as midfuzz has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    pub severity: Option<Severity>,
    pub class: Option<Class>,
    pub note: String,
    /// RFC 3339.
    pub date: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Settlement {
    /// The user takes the cases as failed, and otherwise as passed.
    pub fail: bool,
    pub note: String,
    /// RFC 3339.
    pub date: String,
}

/// The inconclusive cases that share a focus, a reason and a settlement.
pub(crate) struct Settled {
    pub(crate) focus: Focus,
    pub(crate) reason: String,
    pub(crate) settlement: Settlement,
    pub(crate) cases: u64,
    pub(crate) first: CaseId,
}

impl Store {
    /// By the number of the finding.
    pub fn assessments(&self) -> Result<BTreeMap<u32, Assessment>, StoreError> {
        self.document(ASSESSMENTS).map(Option::unwrap_or_default)
    }

    /// `None` takes an earlier assessment back.
    pub fn assess(&mut self, finding: u32, assessment: Option<Assessment>) -> Result<(), StoreError> {
        let mut all = self.assessments()?;
        all.remove(&finding);
        all.extend(assessment.map(|assessment| (finding, assessment)));
        self.write(|db, _| {
            let document = (ASSESSMENTS, serde_json::to_string(&all)?);
            Ok(db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", document).map(drop)?)
        })
    }

    /// `None` takes an earlier settlement back. One counts only for as long as its case is inconclusive.
    pub fn settle(&mut self, cases: &[CaseId], settlement: Option<&Settlement>) -> Result<(), StoreError> {
        self.write(|db, interner| {
            db.execute(SETTLED, [])?;
            let settlement = settlement.map(|it| interner.id(db, &serde_json::to_vec(it)?)).transpose()?;
            for id in cases.iter().filter_map(|id| key(*id)) {
                match settlement {
                    Some(it) => {
                        db.prepare_cached("INSERT OR REPLACE INTO settled VALUES (?, ?)")?.execute(params![id, it])
                    }
                    None => db.prepare_cached("DELETE FROM settled WHERE id = ?")?.execute([id]),
                }?;
            }
            Ok(())
        })
    }

    pub(crate) fn settlement(&self, case: CaseId) -> Result<Option<Settlement>, StoreError> {
        self.read(|db| {
            if !db.table_exists(None, "settled")? {
                return Ok(None);
            }
            let mut select = db.prepare_cached("SELECT settlement FROM settled WHERE id = ?")?;
            select.query_and_then([key(case)], |row| intern::json(db, row.get(0)?))?.next().transpose()
        })
    }

    pub(crate) fn settled(&self) -> Result<Vec<Settled>, StoreError> {
        self.read(|db| {
            if !db.table_exists(None, "settled")? {
                return Ok(Vec::new());
            }
            let mut select = db.prepare(
                "SELECT aim, reason, settlement, count(*), min(id) FROM settled JOIN cases USING (id)
                 WHERE verdict = 2 GROUP BY 1, 2, 3 ORDER BY 5",
            )?;
            let group = |row: &rusqlite::Row| {
                Ok::<_, Fault>(Settled {
                    focus: intern::json(db, row.get(0)?)?,
                    reason: intern::text(db, row.get(1)?)?,
                    settlement: intern::json(db, row.get(2)?)?,
                    cases: row.get(3)?,
                    first: case_id(row.get(4)?)?,
                })
            };
            select.query_and_then([], group)?.collect()
        })
    }
}
