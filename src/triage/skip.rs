//! Leaving out cases that would only show a known fault again.
//!
//! The rule is narrow, so that a second fault in the same field is not hidden: a case is left out only when several
//! like it have given one finding and none like it has passed. Alike means the same field, a length or
//! number in the range of those that failed, and the same algorithm unless no value as great has passed.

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
    /// Failures of values that are greater than any that has passed since, whatever their algorithm.
    long: Option<Streak>,
}

struct Streak {
    signature: String,
    title: String,
    cost: u32,
    /// The least and the greatest size that failed, and whether an edit with no size did.
    sizes: Option<(usize, usize)>,
    sizeless: bool,
}

impl Streak {
    fn of(finding: &Finding) -> Streak {
        let (signature, title) = (finding.symptom.signature.clone(), finding.title.clone());
        Streak { signature, title, cost: 0, sizes: None, sizeless: false }
    }

    fn add(&mut self, edit: &Edit, finding: &Finding) {
        if self.signature != finding.symptom.signature {
            *self = Streak::of(finding);
        }
        let slow = matches!(finding.symptom.kind, Kind::Hang | Kind::Resource) || finding.delay_millis > 0;
        self.cost += if slow { SLOW } else { cost(edit) };
        match (size(edit), self.sizes) {
            (None, _) => self.sizeless = true,
            (Some(size), None) => self.sizes = Some((size, size)),
            (Some(size), Some((least, most))) => self.sizes = Some((least.min(size), most.max(size))),
        }
    }

    /// Algorithms try their extremes first, and those say nothing of lesser values. Nor do 0 and 1 of great ones, so
    /// the range ends at the square of the greatest size that failed.
    fn covers(&self, edit: &Edit) -> bool {
        let in_range =
            |size| self.sizes.is_some_and(|(least, most)| (least..=most.saturating_mul(most)).contains(&size));
        self.cost >= BUDGET && size(edit).map_or(self.sizeless, in_range)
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
        if size(edit).is_some() {
            field.long.get_or_insert_with(|| Streak::of(finding)).add(edit, finding);
        }
    }

    pub(super) fn note_pass(&mut self, case: &Case) {
        let [edit] = &case.edits[..] else { return };
        let field = self.fields.get_mut(&(case.conversation, edit.step)).and_then(|paths| paths.get_mut(&edit.path));
        if let Some(field) = field {
            field.streaks.remove(&case.algorithm);
            field.long.take_if(|long| size(edit) >= long.sizes.map(|(least, _)| least));
        }
    }

    /// Why the case need not run, if it need not.
    pub(super) fn reason(&self, case: &Case) -> Option<String> {
        let known = |edit: &Edit| {
            let field = self.fields.get(&(case.conversation, edit.step))?.get(&edit.path)?;
            field.streaks.get(&case.algorithm).into_iter().chain(&field.long).find(|streak| streak.covers(edit))
        };
        case.edits.iter().find_map(known).map(|streak| format!("cases like it give a known fault: {}", streak.title))
    }
}
