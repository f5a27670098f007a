//! The cases that come first in a run that compares: each conversation as it stands, and a system's disturbances.

use crate::campaign::{Campaign, Upset};
use crate::failure::Failure;
use crate::system;
use midfuzz_core::conversation::Conversation;
use midfuzz_testlogic::{Aim, Options};

/// The algorithm of a case with no edit.
pub(crate) const UNCHANGED: &str = "unchanged";
/// As an algorithm, it names every kind.
const DISTURBANCES: &str = "disturbances";

/// Each one's algorithm, and a line on what it tries.
pub(crate) fn summaries() -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_system = Upset::ALL.into_iter().map(|(_, name, summary, _)| (name, summary));
    std::iter::once((UNCHANGED, "A conversation as it stands, for its outputs to be compared")).chain(of_system)
}

pub(crate) fn is_given(campaign: &Campaign, algorithm: &str) -> bool {
    let of_system = Upset::ALL.iter().map(|(_, name, ..)| *name).chain([DISTURBANCES]).filter(|_| campaign.is_system());
    campaign.compares() && of_system.chain([UNCHANGED]).any(|name| name.eq_ignore_ascii_case(algorithm))
}

fn names_only_given(campaign: &Campaign, aim: &Aim) -> bool {
    !aim.algorithms.is_empty() && aim.algorithms.iter().all(|name| is_given(campaign, name))
}

/// Whether the campaign's tests ask for these cases and no others.
pub(crate) fn is_all(campaign: &Campaign) -> bool {
    !campaign.tests.is_empty() && campaign.tests.iter().all(|aim| names_only_given(campaign, aim))
}

/// Adds them to the options, and keeps the other test logic of a system to its payloads.
pub(crate) fn add(options: &mut Options, campaign: &Campaign, conversations: &[&Conversation]) -> Result<(), Failure> {
    if !campaign.compares() {
        return Ok(());
    }
    options.given.extend((0..conversations.len()).map(|at| (at, UNCHANGED.into(), Vec::new())));
    let is_asked = |kind: Upset| {
        let is_named = |name: &String| [kind.name(), DISTURBANCES].iter().any(|it| it.eq_ignore_ascii_case(name));
        let fits =
            |aim: &Aim| aim.algorithms.iter().any(is_named) || (aim.algorithms.is_empty() && aim.field.is_none());
        campaign.tests.is_empty() || campaign.tests.iter().any(fits)
    };
    let disturbed = system::disturb(campaign, conversations)?.into_iter().filter(|it| is_asked(it.kind));
    options.given.extend(disturbed.map(|it| (it.conversation, it.kind.name().into(), it.edits)));
    options.aims.retain(|aim| !names_only_given(campaign, aim));
    options.aims.iter_mut().for_each(|aim| aim.algorithms.retain(|name| !is_given(campaign, name)));
    if is_all(campaign) {
        options.steps = Some(Vec::new());
    } else if campaign.is_system() {
        options.steps = Some(system::tested_steps(campaign, conversations));
        options.aims.extend(options.aims.is_empty().then(Aim::default));
        options.aims.iter_mut().for_each(|aim| _ = aim.field.get_or_insert("payload".into()));
    }
    Ok(())
}
