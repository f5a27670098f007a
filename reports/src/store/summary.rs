//! Counts over a whole run. Memory follows the number of groups and not of cases.

use super::cases::{MAX_NUMBER, VerdictKind, case_id};
use super::error::Fault;
use super::{Coverage, RunInfo, intern};
use midfuzz_core::case::CaseId;
use midfuzz_core::finding::{Finding, Kind};
use midfuzz_core::focus::Focus;
use midfuzz_core::outcome::Answer;
use rusqlite::Connection;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// How many cases are named for each reason.
const EXAMPLES: usize = 5;

/// What `midfuzz run --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// `pass` + `fail` + `inconclusive`.
    pub cases: u64,
    pub pass: u64,
    pub fail: u64,
    pub inconclusive: u64,
    /// Left out on purpose, or not reached.
    pub not_run: u64,
    pub seconds: f64,
    pub messages: u64,
    pub drive: String,
    pub findings: Vec<FindingSummary>,
    pub planned: u64,
    /// Of a shard or a merged run: `count`, `held`, `unfinished` and `missing`.
    pub shards: Option<serde_json::Value>,
    pub seed: u64,
    pub ended: Option<String>,
    /// Commonest first.
    pub inconclusive_reasons: Vec<Reason>,
    pub not_run_reasons: Vec<Reason>,
    pub coverage: Option<Coverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FindingSummary {
    pub id: String,
    pub kind: Kind,
    pub title: String,
    /// The failing cases that belong to it.
    pub cases: u64,
    pub reproduced: u32,
    pub tries: u32,
    pub signature: String,
    pub known: Option<String>,
    pub proved: bool,
    pub cwe: Option<u32>,
    /// `length of LOGIN.name: passes at 255, fails at 256`.
    pub threshold: Option<String>,
    pub reproducer: Vec<CaseId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reason {
    pub reason: String,
    pub cases: u64,
    /// The first few of them.
    pub examples: Vec<CaseId>,
}

/// How many cases with one focus came out in one way. Several tallies may be alike in all but their count.
pub(crate) struct Tally {
    pub(crate) focus: Focus,
    pub(crate) is_planned: bool,
    pub(crate) verdict: VerdictKind,
    pub(crate) answer: Answer,
    pub(crate) finding: Option<u32>,
    pub(crate) cases: u64,
}

pub(super) fn tallies(db: &Connection) -> Result<Vec<Tally>, Fault> {
    let mut select = db.prepare("SELECT aim, id <= ?, verdict, answer, finding FROM cases")?;
    let (mut rows, mut groups) =
        (select.query([MAX_NUMBER])?, HashMap::<(u64, bool, u8, u64, Option<u32>), u64>::new());
    while let Some(row) = rows.next()? {
        *groups.entry(row.try_into()?).or_default() += 1;
    }
    let tally = |((focus, is_planned, verdict, answer, finding), cases)| {
        let (focus, answer) = (intern::json(db, focus)?, intern::json(db, answer)?);
        Ok(Tally { focus, is_planned, verdict: VerdictKind::from_code(verdict)?, answer, finding, cases })
    };
    groups.into_iter().map(tally).collect()
}

pub(super) fn summarise(db: &Connection, info: RunInfo, findings: &[Finding]) -> Result<Summary, Fault> {
    let (pass, fail) = db.query_row(
        "SELECT count(*) FILTER (WHERE verdict = 0), count(*) FILTER (WHERE verdict = 1) FROM cases",
        [],
        |row| Ok((row.get::<_, u64>(0)?, row.get::<_, u64>(1)?)),
    )?;
    let [inconclusive_reasons, not_run_reasons] = reasons(db, info.unreached)?;
    let total = |reasons: &[Reason]| reasons.iter().fold(0u64, |sum, reason| sum.saturating_add(reason.cases));
    let inconclusive = total(&inconclusive_reasons);
    Ok(Summary {
        cases: pass + fail + inconclusive,
        pass,
        fail,
        inconclusive,
        not_run: total(&not_run_reasons),
        seconds: info.seconds,
        messages: info.messages,
        drive: info.drive,
        findings: findings.iter().map(|finding| summarise_finding(db, finding)).collect::<Result<_, _>>()?,
        planned: info.planned,
        shards: info.shards.map(|it| {
            serde_json::json!({"count": it.count, "held": it.held, "unfinished": it.unfinished, "missing": it.missing()})
        }),
        seed: info.seed,
        ended: info.ended,
        coverage: info.coverage,
        inconclusive_reasons,
        not_run_reasons,
    })
}

fn summarise_finding(db: &Connection, finding: &Finding) -> Result<FindingSummary, Fault> {
    let mut count = db.prepare_cached("SELECT count(*) FROM cases WHERE finding = ? AND verdict = 1")?;
    Ok(FindingSummary {
        id: finding.id(),
        kind: finding.symptom.kind,
        title: finding.title.clone(),
        cases: count.query_row([finding.number], |row| row.get(0))?,
        reproduced: finding.reproduced,
        tries: finding.tries,
        signature: finding.symptom.signature.clone(),
        known: finding.known.clone(),
        proved: finding.proved,
        cwe: finding.cwe,
        threshold: finding.threshold.as_ref().map(ToString::to_string),
        reproducer: finding.reproducer.iter().map(|case| case.id).collect(),
    })
}

/// For inconclusive cases, and for those not run. This does without `GROUP BY`, whose sorting wants room on the disk:
/// a run that filled the disk must still give its summary.
fn reasons(db: &Connection, unreached: u64) -> Result<[Vec<Reason>; 2], Fault> {
    let mut select = db.prepare("SELECT id, verdict, reason FROM cases WHERE verdict > 1 ORDER BY id")?;
    let mut rows = select.query([])?;
    let mut by_id = BTreeMap::<(bool, u64), Reason>::new();
    while let Some(row) = rows.next()? {
        let not_run = VerdictKind::from_code(row.get(1)?)? == VerdictKind::NotRun;
        let reason = by_id.entry((not_run, row.get(2)?)).or_default();
        reason.cases += 1;
        if reason.examples.len() < EXAMPLES {
            reason.examples.push(case_id(row.get(0)?)?);
        }
    }
    let mut by_text = [BTreeMap::<String, Reason>::new(), BTreeMap::new()];
    for ((not_run, id), part) in by_id {
        let reason = by_text[usize::from(not_run)].entry(intern::text(db, id)?).or_default();
        reason.cases += part.cases;
        reason.examples.extend(part.examples);
        reason.examples.sort();
        reason.examples.truncate(EXAMPLES);
    }
    if unreached > 0 {
        by_text[1].entry("the run ended before its turn".into()).or_default().cases += unreached;
    }
    Ok(by_text.map(|reasons| {
        let mut reasons: Vec<Reason> = reasons.into_iter().map(|(reason, rest)| Reason { reason, ..rest }).collect();
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.cases));
        reasons
    }))
}
