//! An outcome as a row, and back.

use super::error::Fault;
use super::intern::{self, Interner};
use super::pack::{deflate, inflate, pack, unpack};
use super::passes::{Folded, Passes};
use midfuzz_core::case::{Case, CaseId, Series};
use midfuzz_core::finding::Symptom;
use midfuzz_core::focus::Focus;
use midfuzz_core::fold::{unfold_differences, unfold_edits};
use midfuzz_core::outcome::{Outcome, Transcript, Verdict};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use std::collections::hash_map::{Entry, HashMap};
use std::ops::{ControlFlow, RangeInclusive};

/// A verdict without its symptom or reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerdictKind {
    Pass = 0,
    Fail = 1,
    Inconclusive = 2,
    NotRun = 3,
}

/// Which outcomes to visit. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter {
    pub verdict: Option<VerdictKind>,
    pub series: Option<Series>,
    pub finding: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Details<S, T> {
    symptom: Option<S>,
    transcript: Option<T>,
}

const NUMBER_BITS: u32 = 56;
pub(super) const MAX_NUMBER: u64 = (1 << NUMBER_BITS) - 1;
/// A series is stored as the place of its letter here, which keeps the order of ids, or else as the letter itself.
const LETTERS: [&str; 6] = ["", "R", "T", "P", "S", "B"];

fn keys(series: Series) -> RangeInclusive<u64> {
    let letter = series.letter();
    let place = LETTERS.iter().position(|known| *known == letter);
    let first = place.map_or_else(|| letter.bytes().next().unwrap_or(0).into(), |place| place as u64) << NUMBER_BITS;
    first..=first | MAX_NUMBER
}

pub(super) fn key(id: CaseId) -> Option<u64> {
    (id.number <= MAX_NUMBER).then(|| keys(id.series).start() | id.number)
}

pub(super) fn case_id(key: u64) -> Result<CaseId, Fault> {
    let code = (key >> NUMBER_BITS) as u8;
    let letter = LETTERS.get(usize::from(code)).map_or_else(|| char::from(code).to_string(), |known| known.to_string());
    format!("{letter}{}", key & MAX_NUMBER).parse().map_err(Fault::Damaged)
}

impl VerdictKind {
    pub(super) fn from_code(code: u8) -> Result<VerdictKind, Fault> {
        let all = [VerdictKind::Pass, VerdictKind::Fail, VerdictKind::Inconclusive, VerdictKind::NotRun];
        all.get(usize::from(code)).copied().ok_or_else(|| Fault::Damaged(format!("there is no verdict {code}")))
    }
}

pub(super) fn put(
    db: &Connection,
    interner: &mut Interner,
    passes: &[Passes],
    outcomes: &[(Outcome, Option<u32>)],
) -> Result<(), Fault> {
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let (mut edits, mut differences) = (Vec::new(), Vec::new());
    let mut add = |row: Folded, verdict: VerdictKind, reason: Option<&String>, finding: Option<u32>| {
        let key = row.key.ok_or_else(|| Fault::Refused(format!("case numbers end at {MAX_NUMBER}")))?;
        pack(db, interner, row.edits, &mut edits)?;
        pack(db, interner, row.differences, &mut differences)?;
        insert.execute(params![
            key,
            interner.id(db, row.focus)?,
            verdict as u8,
            reason.map(|reason| interner.id(db, reason.as_bytes())).transpose()?,
            interner.id(db, row.answer)?,
            finding,
            row.micros.cast_signed(),
            edits,
            differences,
        ])?;
        Ok::<_, Fault>(key)
    };
    for row in passes.iter().flat_map(Passes::rows) {
        add(row, VerdictKind::Pass, None, None)?;
    }
    let mut keep_details = db.prepare_cached("INSERT OR REPLACE INTO details VALUES (?, ?)")?;
    let mut drop_details = db.prepare_cached("DELETE FROM details WHERE id = ?")?;
    let mut has_details: bool = db.query_row("SELECT EXISTS (SELECT 1 FROM details)", [], |row| row.get(0))?;
    for (outcome, finding) in outcomes {
        let (verdict, reason) = match &outcome.verdict {
            Verdict::Pass => (VerdictKind::Pass, None),
            Verdict::Fail(_) => (VerdictKind::Fail, None),
            Verdict::Inconclusive(reason) => (VerdictKind::Inconclusive, Some(reason)),
            Verdict::NotRun(reason) => (VerdictKind::NotRun, Some(reason)),
        };
        for row in Passes::of(std::slice::from_ref(outcome)).rows() {
            let key = add(row, verdict, reason, *finding)?;
            has_details |= outcome.transcript.is_some() || outcome.verdict.symptom().is_some();
            match (outcome.verdict.symptom(), outcome.transcript.as_ref()) {
                _ if !has_details => 0,
                (None, None) => drop_details.execute([key])?,
                (symptom, transcript) => {
                    keep_details.execute(params![key, deflate(&Details { symptom, transcript })?])?
                }
            };
        }
    }
    Ok(())
}

const SELECT: &str = "SELECT id, aim, verdict, reason, answer, finding, micros, edits, differences, json
                      FROM cases LEFT JOIN details USING (id)";

pub(super) fn get(db: &Connection, id: CaseId) -> Result<Option<(Outcome, Option<u32>)>, Fault> {
    let mut select = db.prepare_cached(&format!("{SELECT} WHERE id = ?"))?;
    let mut rows = select.query([key(id)])?;
    rows.next()?.map(|row| read(db, row)).transpose()
}

/// `wanted` is asked once for each focus and reason, and only what it wants is unpacked.
pub(super) fn each(
    db: &Connection,
    filter: Filter,
    after: Option<CaseId>,
    mut wanted: impl FnMut(&Focus, Option<&str>) -> bool,
    mut visit: impl FnMut(Outcome, Option<u32>) -> ControlFlow<()>,
) -> Result<(), Fault> {
    let keys = filter.series.map_or(0..=i64::MAX as u64, keys);
    let keys = after.and_then(key).map_or(*keys.start(), |after| (after + 1).max(*keys.start()))..=*keys.end();
    let mut known = HashMap::<(u64, Option<u64>), bool>::new();
    let verdict = filter.verdict.map(|verdict| format!("AND verdict = {}", verdict as u8)).unwrap_or_default();
    let finding = filter.finding.map(|number| format!("AND finding = {number}")).unwrap_or_default();
    let mut select = db.prepare(&format!("{SELECT} WHERE id BETWEEN ? AND ? {verdict} {finding} ORDER BY id"))?;
    let mut rows = select.query([keys.start(), keys.end()])?;
    while let Some(row) = rows.next()? {
        let is_wanted = match known.entry((row.get(1)?, row.get(3)?)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let (focus, reason) = *entry.key();
                let reason = reason.map(|id| intern::text(db, id)).transpose()?;
                *entry.insert(wanted(&intern::json(db, focus)?, reason.as_deref()))
            }
        };
        if !is_wanted {
            continue;
        }
        let (outcome, finding) = read(db, row)?;
        if visit(outcome, finding).is_break() {
            break;
        }
    }
    Ok(())
}

pub(super) fn done(db: &Connection, series: Series) -> Result<Vec<RangeInclusive<u64>>, Fault> {
    let (keys, mut ranges) = (keys(series), Vec::<RangeInclusive<u64>>::new());
    let mut select = db.prepare("SELECT id FROM cases WHERE id BETWEEN ? AND ? ORDER BY id")?;
    for key in select.query_map([keys.start(), keys.end()], |row| row.get::<_, u64>(0))? {
        let number = key? & MAX_NUMBER;
        match ranges.last_mut() {
            Some(last) if last.end() + 1 == number => *last = *last.start()..=number,
            _ => ranges.push(number..=number),
        }
    }
    Ok(ranges)
}

fn read(db: &Connection, row: &Row) -> Result<(Outcome, Option<u32>), Fault> {
    let id = case_id(row.get(0)?)?;
    let Focus { conversation, algorithm, .. } = intern::json(db, row.get(1)?)?;
    let Details::<Symptom, Transcript> { symptom, transcript } = match row.get::<_, Option<Vec<u8>>>(9)? {
        Some(deflated) => inflate(&deflated)?,
        None => Details { symptom: None, transcript: None },
    };
    let verdict = match (VerdictKind::from_code(row.get(2)?)?, symptom) {
        (VerdictKind::Pass, _) => Verdict::Pass,
        (VerdictKind::Fail, Some(symptom)) => Verdict::Fail(symptom.into()),
        (VerdictKind::Fail, None) => return Err(Fault::Damaged(format!("case {id} has lost its symptom"))),
        (VerdictKind::Inconclusive, _) => Verdict::Inconclusive(intern::text(db, row.get(3)?)?),
        (VerdictKind::NotRun, _) => Verdict::NotRun(intern::text(db, row.get(3)?)?),
    };
    let outcome = Outcome {
        case: Case { id, conversation, algorithm, edits: unpack(db, &row.get::<_, Vec<u8>>(7)?, unfold_edits)? },
        verdict,
        answer: intern::json(db, row.get(4)?)?,
        micros: row.get::<_, i64>(6)?.cast_unsigned(),
        differences: unpack(db, &row.get::<_, Vec<u8>>(8)?, unfold_differences)?,
        transcript,
    };
    Ok((outcome, row.get(5)?))
}
