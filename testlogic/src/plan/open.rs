//! The sites of a message that has already been edited, for cases that build on another.

use super::Plan;
use super::aim::Aims;
use super::sieve::is_destructive;
use super::sites::{Place, places};
use crate::seed::Dice;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Node};

/// What the campaign's tests allow.
pub(crate) struct Scope(Aims);

/// A node that may be edited.
pub(crate) struct Opening {
    place: Place,
    algorithms: Vec<usize>,
    /// Values from elsewhere may be put here, as the algorithm `dictionary` may put its words.
    pub(crate) takes_words: bool,
}

impl Opening {
    pub(crate) fn path(&self) -> &Path {
        &self.place.path
    }

    pub(crate) fn node(&self) -> &Node {
        &self.place.node
    }

    pub(crate) fn allows(&self, change: &Change) -> bool {
        !matches!(change, Change::Unmade(_)) && !is_destructive(&self.place, change)
    }
}

impl Plan {
    pub(crate) fn scope(&self, conversations: &[&Conversation]) -> Result<Scope, String> {
        let algorithms: Vec<_> = self.algorithms.iter().map(|(_, algorithm)| algorithm.clone()).collect();
        let fitted = self.sequences.as_ref().map_or(&[][..], |sequences| &sequences.fitted);
        Aims::new(&self.options.aims, conversations, &algorithms, fitted).map(Scope)
    }

    /// Whether messages may be generated to stand beside this one.
    pub(crate) fn may_generate(&self, Scope(aims): &Scope, said: &Said) -> bool {
        let name = crate::algorithms::generation::ALGORITHM.name;
        self.codec.is_some() && aims.allow(&aims.at(said, &Path::default()), name)
    }

    pub(crate) fn is_destructive(&self) -> bool {
        self.options.destructive
    }

    /// Parents first. What lies inside a node that is written as given bytes is left out.
    pub(crate) fn openings(&self, Scope(aims): &Scope, said: &Said) -> Vec<Opening> {
        let mut held = Vec::new();
        said.message.tree.walk(&mut |path, node| {
            held.extend((matches!(node.hold, Hold::Raw(_)) && !node.children().is_empty()).then(|| path.clone()))
        });
        let is_hidden = |place: &Place| held.iter().any(|held| place.path != *held && place.path.starts_with(held));
        let open = |place: Place| {
            let aimed = aims.at(said, &place.path);
            let algorithms = (0..self.algorithms.len()).filter(|&at| aims.allow(&aimed, &self.algorithms[at].0));
            Opening { algorithms: algorithms.collect(), takes_words: aims.allow(&aimed, "dictionary"), place }
        };
        places(said, aims, self.options.destructive).into_iter().filter(|place| !is_hidden(place)).map(open).collect()
    }

    /// One case of some algorithm there, the telling ones more often. `said` has the edited tree and the recorded bytes.
    pub(crate) fn draw_at(&self, step: usize, said: &Said, opening: &Opening, dice: &mut Dice) -> Option<Vec<Edit>> {
        let place = &opening.place;
        let site = Site {
            step,
            message: &said.message,
            bytes: &said.bytes,
            path: &place.path,
            node: &place.node,
            parent: place.parent.as_deref(),
            position: place.position,
            examples: self.harvest.examples(&place.node),
            words: &self.harvest.words,
            codec: self.codec.as_deref(),
            destructive: self.options.destructive,
            seed: dice.roll(),
        };
        let mut drawn = (0..opening.algorithms.len()).filter_map(|_| {
            let algorithm = &self.algorithms[*dice.pick(&opening.algorithms)?].1;
            let count = Some(algorithm.count(&site) as usize).filter(|count| *count > 0)?;
            let index = if dice.one_in(2) { dice.below(count) } else { dice.small(count) };
            Some(algorithm.edits(&site, index as u64))
        });
        drawn.find(|edits| !edits.is_empty() && edits.iter().all(|edit| opening.allows(&edit.change)))
    }
}
