//! Leaving out cases that would only show a known fault again.
//!
//! The rule is narrow, so that a second fault in the same field is not hidden: a case is left out only when several
//! like it have given one finding and none like it has passed. Alike means the same field, and either the same
//! algorithm or a value at least as great.

use midfuzz_core::Name;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::finding::{Finding, Kind};
use midfuzz_core::path::Path;
use std::collections::HashMap;

/// What a kind of case may cost before it is left out.
const BUDGET: u32 = 64;
/// The cost of a hang, a passed limit or a late failure.
const SLOW: u32 = 32;

#[derive(Default)]
pub(super) struct Skipper {
    fields: HashMap<(usize, usize), HashMap<Path, Field>>,
    failures: u64,
}

#[derive(Default)]
struct Field {
    /// Failures in a row, by algorithm.
    streaks: HashMap<Name, Streak>,
    /// Failures of values that are longer than any that has passed since, with the least of their lengths.
    long: Option<(usize, Streak)>,
}

struct Streak {
    signature: String,
    title: String,
    cost: u32,
}

impl Streak {
    fn of(finding: &Finding) -> Streak {
        Streak { signature: finding.symptom.signature.clone(), title: finding.title.clone(), cost: 0 }
    }

    fn add(&mut self, edit: &Edit, finding: &Finding) {
        if self.signature != finding.symptom.signature {
            *self = Streak::of(finding);
        }
        let slow = matches!(finding.symptom.kind, Kind::Hang | Kind::Resource) || finding.delay_millis > 0;
        self.cost += if slow { SLOW } else { cost(edit) };
    }
}

/// The length of the bytes that an edit writes, or the number.
fn size(edit: &Edit) -> Option<usize> {
    match &edit.change {
        Change::Bytes(blob) | Change::Raw(blob) | Change::Splice { insert: blob, .. } => Some(blob.len()),
        Change::Int(number) => usize::try_from(*number).ok(),
        _ => None,
    }
}

/// What one prompt failure costs, out of `BUDGET`. Numbers differ more from each other than long values do.
fn cost(edit: &Edit) -> u32 {
    if matches!(edit.change, Change::Bytes(_) | Change::Raw(_) | Change::Splice { .. }) { 8 } else { 1 }
}

impl Skipper {
    /// How many failures have been laid at a case.
    pub(super) fn failures(&self) -> u64 {
        self.failures
    }

    pub(super) fn note_failure(&mut self, case: &Case, finding: &Finding) {
        self.failures += 1;
        let ([edit], 1, 1..) = (&case.edits[..], finding.reproducer.len(), finding.reproduced) else { return };
        let field =
            self.fields.entry((case.conversation, edit.step)).or_default().entry(edit.path.clone()).or_default();
        field.streaks.entry(case.algorithm.clone()).or_insert_with(|| Streak::of(finding)).add(edit, finding);
        if let Some(length) = size(edit) {
            let (least, streak) = field.long.get_or_insert_with(|| (length, Streak::of(finding)));
            *least =
                if streak.signature == finding.symptom.signature { length.min(*least) } else { length.max(*least) };
            streak.add(edit, finding);
        }
    }

    pub(super) fn note_pass(&mut self, case: &Case) {
        let [edit] = &case.edits[..] else { return };
        let field = self.fields.get_mut(&(case.conversation, edit.step)).and_then(|paths| paths.get_mut(&edit.path));
        if let Some(field) = field {
            field.streaks.remove(&case.algorithm);
            field.long.take_if(|(least, _)| size(edit).is_some_and(|length| length >= *least));
        }
    }

    /// Why the case need not run, if it need not.
    pub(super) fn reason(&self, case: &Case) -> Option<String> {
        let known = |edit: &Edit| {
            let field = self.fields.get(&(case.conversation, edit.step))?.get(&edit.path)?;
            let streak = field.streaks.get(&case.algorithm).filter(|streak| streak.cost >= BUDGET);
            let long =
                field.long.as_ref().filter(|(least, streak)| streak.cost >= BUDGET && size(edit) >= Some(*least));
            streak.or(long.map(|(_, streak)| streak))
        };
        case.edits.iter().find_map(known).map(|streak| format!("cases like it give a known fault: {}", streak.title))
    }
}
