//! Random cases: a few edits at once, chosen so that none takes away the field of another.

use super::sieve::{growth, is_destructive};
use super::{MOST_IN_DATAGRAM, Plan, Planned};
use crate::algorithms::random;
use crate::seed::{mix, noise};
use arbitrary::{Result, Unstructured};
use midfuzz_core::Name;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::codec::Framing;

const TRIES: usize = 24;
/// The most that a stack adds to its messages, so that random cases stay quick.
const MOST_GROWTH: usize = 1 << 16;
/// Each level and each copy is encoded, which for thousands takes as long as many cases. The plan has tried those alone.
const DEEPEST: usize = 17;
const MOST_COPIES: usize = 256;

impl Plan {
    pub(super) fn stack(&self, index: u64) -> Option<(usize, Name, Vec<Edit>)> {
        let noise = noise::<512>(mix(self.options.seed, index));
        let (first, mut edits) = self.draw(&mut Unstructured::new(&noise)).ok()?;
        if edits.is_empty() {
            return self.systematic(index % self.len());
        }
        // Paths name the recorded tree, so the one edit that reshapes a message comes after the others.
        edits.sort_by_key(|(reshapes, edit)| (edit.step, *reshapes));
        let edits = first.edits(edits.into_iter().map(|(_, edit)| edit).collect());
        Some((first.conversation, random::ALGORITHM.name.into(), edits))
    }

    /// The message that is chiefly changed, and the edits, each marked if it is part of a reshaping.
    fn draw(&self, noise: &mut Unstructured) -> Result<(&Planned, Vec<(bool, Edit)>)> {
        let is_generated = !self.generated.messages.is_empty() && noise.ratio(1, 3)?;
        let first = noise.choose(if is_generated { &self.generated.messages } else { &self.messages })?;
        let start = self.messages.partition_point(|other| other.conversation < first.conversation);
        let end = self.messages.partition_point(|other| other.conversation <= first.conversation);
        let mut wanted = *noise.choose(&[2, 2, 2, 2, 3, 3, 4, 6])?;
        let (mut stack, mut grown) = (Vec::new(), 0);
        for _ in 0..TRIES {
            // Mostly one message: a target that refuses an edit never sees those after it.
            let planned =
                if !is_generated && noise.ratio(1, 6)? { noise.choose(&self.messages[start..end])? } else { first };
            let (edits, growth) = self.draw_edits(planned, noise)?;
            let reshaping = edits.iter().any(|edit| reshapes(&edit.change));
            let clashes = |edit: &Edit| {
                let mut others = stack.iter().filter(|(_, other): &&(bool, Edit)| other.step == edit.step);
                others.any(|(reshaped, other)| (reshaping && *reshaped) || overlap(edit, other))
            };
            let room = match planned.framing {
                Framing::Stream => MOST_GROWTH,
                Framing::Datagram => MOST_IN_DATAGRAM.saturating_sub(planned.bytes.len()),
            };
            if edits.is_empty() || growth > room.saturating_sub(grown) || edits.iter().any(clashes) {
                continue;
            }
            stack.extend(edits.into_iter().map(|edit| (reshaping, edit)));
            (grown, wanted) = (grown + growth, wanted - 1);
            if wanted == 0 {
                break;
            }
        }
        Ok((first, stack))
    }

    fn draw_edits(&self, planned: &Planned, noise: &mut Unstructured) -> Result<(Vec<Edit>, usize)> {
        // Half by field and half by case, so that neither flags nor long strings take all the turns.
        let by_case = planned.turns.find(u64::from(noise.arbitrary::<u32>()?) % planned.turns.len());
        let field = match by_case {
            Some((field, _)) if noise.arbitrary()? => &planned.fields[field],
            _ => noise.choose(&planned.fields)?,
        };
        let fresh = field.lanes.iter().find(|(at, _)| *self.algorithms[*at].0 == *random::ALGORITHM.name);
        let (algorithm, kept) = match fresh {
            Some(lane) if noise.ratio(1, 3)? => lane,
            _ => noise.choose(&field.lanes)?,
        };
        let index = kept.nth(noise.int_in_range(0..=kept.len() - 1)?).unwrap_or_default();
        let site = Site { seed: noise.arbitrary()?, ..self.site(planned, &field.place) };
        let mut edits = self.algorithms[*algorithm].1.edits(&site, index);
        if edits
            .iter()
            .any(|edit| matches!(edit.change, Change::Unmade(_)) || is_destructive(&field.place, &edit.change))
        {
            edits.clear();
        }
        for edit in &mut edits {
            match &mut edit.change {
                Change::Nest { depth, .. } => *depth = DEEPEST.min(*depth),
                Change::Repeat(copies) => *copies = MOST_COPIES.min(*copies),
                _ => {}
            }
        }
        let growth = growth(&field.place, &edits);
        Ok((edits, growth))
    }
}

fn reshapes(change: &Change) -> bool {
    matches!(
        change,
        Change::Remove | Change::Repeat(_) | Change::Swap | Change::Nest { .. } | Change::Build(_) | Change::Cut
    )
}

/// Whether one edit would undo or hide the other.
fn overlap(one: &Edit, other: &Edit) -> bool {
    match (&one.change, &other.change) {
        (Change::Wire { .. }, Change::Wire { .. }) => true,
        (Change::Wire { .. }, _) | (_, Change::Wire { .. }) => false,
        (Change::Splice { .. }, Change::Splice { .. }) => one == other,
        _ => one.path.starts_with(&other.path) || other.path.starts_with(&one.path),
    }
}
