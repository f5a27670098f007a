//! Choosing among the leaks of one report. Its first is merely the largest, and is often one that every start has.

use super::Rig;
use midfuzz_core::finding::Symptom;

#[derive(Default)]
pub(crate) struct Leaks {
    /// The signatures of what valid conversations leak, which is not the doing of any case.
    pub(crate) usual: Vec<String>,
    /// The one to prefer.
    pub(crate) sought: Option<String>,
    /// The signatures in the last report, but for the usual ones.
    pub(crate) seen: Vec<String>,
}

impl Rig {
    /// The leak that stands for the report that the target has just given, unless it has only the usual ones.
    pub(crate) fn pick_leak(&mut self) -> Option<Symptom> {
        let mut found = self.supervisor.take_leaks();
        found.retain(|leak| !self.leaks.usual.contains(&leak.signature));
        self.leaks.seen = found.iter().map(|leak| leak.signature.clone()).collect();
        let sought = found.iter().position(|leak| Some(&leak.signature) == self.leaks.sought.as_ref());
        found.into_iter().nth(sought.unwrap_or(0))
    }
}
