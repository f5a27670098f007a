//! The baseline of a dataset. Its outputs are for the comparison to judge, so this only sees that it can be played.

use super::{Baseline, Probe, explain, record};
use crate::rig::{Halt, Purpose, Result, Rig, Turn};
use midfuzz_core::exchange::Shortfall;
use midfuzz_core::script::{Drive, Expected, Script};

pub(super) fn study(rig: &mut Rig, script: &Script) -> Result<Baseline> {
    rig.fresh()?;
    rig.reset()?;
    let (name, pace) = (&script.conversation.name, record::cautious(rig));
    let played = rig.play(Turn { script, edits: &[], client: None, pace: &pace, purpose: Purpose::Baseline })?;
    if let Some(symptom) = rig.symptom() {
        return Err(Halt::Broken(explain::fails_unmutated(name, &symptom)));
    } else if let Some(Shortfall::Astray { reason, .. } | Shortfall::Unsendable(reason)) = played.ending.shortfall {
        return Err(Halt::Broken(format!("`{name}` cannot be played: {reason}")));
    }
    Ok(Baseline {
        drive: Drive::Replay,
        reason: "simulated devices play the dataset".into(),
        expected: vec![Expected::Optional; script.expected.len()],
        bindings: Vec::new(),
        pace,
        probe: Probe::None,
        restarts: rig.can_restart(),
        refusal: None,
    })
}
