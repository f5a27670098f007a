//! Plugins that are compiled in, kept from taking their process along when they panic.

use super::{MakeOracle, fault};
use midfuzz_core::algorithm::{Algorithm, Site};
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::finding::Symptom;
use midfuzz_core::oracle::{Observation, Oracle};
use midfuzz_core::path::Path;
use midfuzz_core::repair::{Draft, Repair};
use midfuzz_core::tree::{Message, Value};
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(super) struct SafeAlgorithm(pub(super) Arc<dyn Algorithm>);

pub(super) struct SafeOracle {
    name: String,
    make: MakeOracle,
    /// `None` after a panic.
    oracle: Option<Box<dyn Oracle>>,
}

pub(super) struct SafeRepair {
    name: String,
    repair: Arc<dyn Repair>,
}

fn caught<T>(name: &str, work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| fault(name, "panicked"))
}

fn doubt(name: &str, reason: &str) -> String {
    fault(name, &format!("says: {reason}"))
}

impl Algorithm for SafeAlgorithm {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn version(&self) -> u32 {
        self.0.version()
    }

    fn summary(&self) -> &str {
        self.0.summary()
    }

    fn cwes(&self) -> &[u32] {
        self.0.cwes()
    }

    fn count(&self, site: &Site) -> u64 {
        caught(self.name(), || self.0.count(site)).unwrap_or(1)
    }

    fn edits(&self, site: &Site, index: u64) -> Vec<Edit> {
        // Only the case that stands for a count that panicked can have this index with no count behind it.
        let edits = || if index > 0 || self.0.count(site) > 0 { self.0.edits(site, index) } else { Vec::new() };
        caught(self.name(), edits).unwrap_or_else(|reason| vec![site.edit(Change::Unmade(reason))])
    }
}

impl SafeOracle {
    pub(super) fn new(name: &str, make: MakeOracle) -> SafeOracle {
        SafeOracle { name: name.into(), oracle: caught(name, &*make).ok(), make }
    }
}

impl Oracle for SafeOracle {
    fn judge(&mut self, seen: &Observation) -> Result<Option<Symptom>, String> {
        let mut oracle = self.oracle.take().map_or_else(|| caught(&self.name, &*self.make), Ok)?;
        let judged = caught(&self.name, || oracle.judge(seen));
        self.oracle = if judged.is_ok() { Some(oracle) } else { caught(&self.name, &*self.make).ok() };
        judged?.map_err(|reason| doubt(&self.name, &reason))
    }

    fn reads_log(&self) -> bool {
        self.oracle.as_ref().is_some_and(|oracle| oracle.reads_log())
    }
}

impl SafeRepair {
    pub(super) fn new(name: &str, repair: &Arc<dyn Repair>) -> SafeRepair {
        SafeRepair { name: name.into(), repair: repair.clone() }
    }
}

impl Repair for SafeRepair {
    fn mends(&self, message: &Message, path: &Path) -> bool {
        caught(&self.name, || self.repair.mends(message, path)).unwrap_or(true)
    }

    fn repair(&self, draft: &Draft) -> Result<Option<Value>, String> {
        let repair = || if self.repair.mends(draft.message, draft.path) { self.repair.repair(draft) } else { Ok(None) };
        let value = caught(&self.name, repair)?.map_err(|reason| doubt(&self.name, &reason))?;
        let old = draft.message.tree.get(draft.path).map(|node| discriminant(&node.value));
        match value {
            Some(value) if Some(discriminant(&value)) != old => Err(fault(&self.name, "gave another kind of value")),
            value => Ok(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use midfuzz_core::case::{Case, Series};
    use midfuzz_core::conversation::Conversation;
    use midfuzz_core::finding::Kind;
    use midfuzz_core::outcome::{Answer, Transcript};
    use midfuzz_core::script::Script;
    use midfuzz_core::{Bytes, Side};

    /// Panics at its second case, and says how many it has seen.
    struct Brittle(u32);

    impl Oracle for Brittle {
        fn judge(&mut self, _: &Observation) -> Result<Option<Symptom>, String> {
            self.0 += 1;
            assert!(self.0 < 2);
            Ok(Some(Symptom::new(Kind::Protocol, self.0.to_string(), "")))
        }
    }

    impl Algorithm for Brittle {
        fn name(&self) -> &str {
            "brittle"
        }

        fn version(&self) -> u32 {
            1
        }

        fn summary(&self) -> &str {
            "Panics"
        }

        fn cwes(&self) -> &[u32] {
            &[]
        }

        fn count(&self, _: &Site) -> u64 {
            u64::from(10 / self.0)
        }

        fn edits(&self, site: &Site, index: u64) -> Vec<Edit> {
            vec![site.edit(Change::Repeat([1, 2][index as usize]))]
        }
    }

    #[test]
    fn an_oracle_that_panics_is_made_anew() {
        let conversation = Conversation { name: String::new(), target: Side::Server, steps: Vec::new() };
        let script =
            Script::new(conversation, Arc::new(midfuzz_formats::Format::load("raw", ".".as_ref()).unwrap()), None);
        let case = Case { id: Series::Systematic.id(1), conversation: 0, algorithm: "none".into(), edits: Vec::new() };
        let (transcript, mut oracle) = (Transcript::default(), SafeOracle::new("b", Arc::new(|| Box::new(Brittle(0)))));
        let seen = Observation::new(&script, &case, Answer::Usual, &transcript);
        let causes = [(); 3].map(|()| oracle.judge(&seen).map(|symptom| symptom.unwrap().cause));
        assert_eq!(causes, [Ok("1".into()), Err("the plugin `b` panicked".into()), Ok("1".into())]);
    }

    #[test]
    fn an_algorithm_that_panics_gives_a_case_that_says_so() {
        let (bytes, path) = (Bytes::from("a"), Path::default());
        let message = Message::unparsed(Side::Client, bytes.clone());
        let site = Site {
            step: 0,
            message: &message,
            bytes: &bytes,
            path: &path,
            node: &message.tree,
            parent: None,
            position: 0,
            examples: &[],
            words: &[],
            codec: None,
            destructive: false,
            seed: 0,
        };
        let changes = |divisor| {
            let algorithm = SafeAlgorithm(Arc::new(Brittle(divisor)));
            (0..algorithm.count(&site)).map(|index| algorithm.edits(&site, index)[0].change.clone()).collect::<Vec<_>>()
        };
        let unmade = Change::Unmade("the plugin `brittle` panicked".into());
        assert_eq!(changes(3), [Change::Repeat(1), Change::Repeat(2), unmade.clone()]);
        assert_eq!(changes(0), [unmade]);
    }
}
