//! What the confidential report says of anomalies and known incidents.

use crate::store::{Glimpse, Nearest, Precursors};
use midfuzz_core::finding::Finding;
use serde::Serialize;

/// Over the whole report, so many captured cases keep their events. Later ones keep their anomalies.
const LEAD_UPS_IN_FULL: usize = 120;
const REVIEWS_IN_FULL: usize = 20;

/// Of one finding.
#[derive(Default, Serialize)]
pub(super) struct Explained {
    lead_up: Vec<Glimpse>,
    nearest: Option<Nearest>,
    /// For each of its matches, the attributes that are alike and those that are not, in words.
    nearest_clues: Vec<[Vec<String>; 2]>,
}

pub(super) struct Explainer {
    precursors: Precursors,
    room: usize,
}

impl Explainer {
    pub(super) fn new(precursors: Precursors) -> Explainer {
        Explainer { precursors, room: LEAD_UPS_IN_FULL }
    }

    pub(super) fn explain(&mut self, finding: &Finding) -> Explained {
        let mut lead_up = self.precursors.lead_ups.remove(&finding.symptom.signature).unwrap_or_default();
        lead_up.iter_mut().rev().skip(self.room).for_each(|case| case.events.clear());
        self.room = self.room.saturating_sub(lead_up.len());
        let nearest = self.precursors.nearest.remove(&finding.number);
        let matches = nearest.iter().flat_map(|nearest| &nearest.matches);
        let clues =
            matches.map(|it| [&it.alike, &it.unlike].map(|clues| clues.iter().map(ToString::to_string).collect()));
        Explained { lead_up, nearest_clues: clues.collect(), nearest }
    }

    pub(super) fn review(self) -> Vec<Glimpse> {
        let mut review = self.precursors.review;
        review.iter_mut().skip(REVIEWS_IN_FULL).for_each(|case| case.events.clear());
        review
    }
}
