//! Cases that passed, ready for the store. A worker makes them so, and nobody has to build their edits again.

use super::cases::key;
use midfuzz_core::fold::{Reader, fold_differences, fold_edits, put_number, put_part};
use midfuzz_core::outcome::Outcome;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Passes {
    count: u64,
    #[serde(with = "serde_bytes")]
    rows: Vec<u8>,
}

/// What a row holds of any outcome, but for its verdict.
pub(super) struct Folded<'a> {
    /// `None` if the case's number is too great.
    pub(super) key: Option<u64>,
    pub(super) micros: u64,
    /// These two are JSON.
    pub(super) focus: &'a [u8],
    pub(super) answer: &'a [u8],
    pub(super) edits: &'a [u8],
    pub(super) differences: &'a [u8],
}

impl Passes {
    /// Their verdicts and transcripts are not looked at.
    pub fn of(outcomes: &[Outcome]) -> Passes {
        let mut rows = Vec::with_capacity(outcomes.len() * 256);
        outcomes.iter().for_each(|outcome| fold(outcome, &mut rows));
        Passes { count: outcomes.len() as u64, rows }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Folded<'_>> {
        let mut rows = Reader(&self.rows);
        std::iter::from_fn(move || {
            Some(Folded {
                key: rows.number::<u64>()?.checked_sub(1),
                micros: rows.number()?,
                focus: rows.part()?,
                answer: rows.part()?,
                edits: rows.part()?,
                differences: rows.part()?,
            })
        })
    }
}

fn fold(outcome: &Outcome, out: &mut Vec<u8>) {
    put_number(out, key(outcome.case.id).map_or(0, |key| key + 1));
    put_number(out, outcome.micros);
    put_part(out, |out| _ = serde_json::to_writer(out, &outcome.case.focus()));
    put_part(out, |out| _ = serde_json::to_writer(out, &outcome.answer));
    put_part(out, |out| fold_edits(&outcome.case.edits, out));
    put_part(out, |out| fold_differences(&outcome.differences, out));
}
