//! Deciding which of a reader's cases may run untraced.

use super::{Result, Rig};
use crate::campaign::Command;
use midfuzz_core::finding::Symptom;
use midfuzz_targets::{Lap, Sprinter, Watch};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// So many cases are traced first, to see what kind of program it is.
const ON_PROBATION: u32 = 16;
/// The most cases that are traced after one that was slow.
const LONGEST_REST: u32 = 1024;

#[derive(Default)]
pub(super) struct Sprints {
    /// By the name of the file, which follows that of the sample.
    sprinters: HashMap<PathBuf, Sprinter>,
    traced: u32,
    /// Tracing sees faults of this program that its exit would not show.
    barred: bool,
    /// How many more cases are traced, and how many the next slow one will add.
    rest: (u32, u32),
    /// What the last case printed, if it ran untraced.
    pub(super) output: Vec<u8>,
}

pub(super) enum Sprint {
    Exited(i32),
    /// The case has not run, and must run traced.
    Barred,
    /// It must run again, traced. With a symptom, it has crashed.
    Trace(Option<Box<Symptom>>),
}

impl Rig {
    /// `input` has been written to `path`.
    pub(super) fn sprint(&mut self, command: &Command, path: &Path, input: &[u8]) -> Result<Sprint> {
        let sprints = &mut self.sprints;
        let is_resting = sprints.rest.0 > 0;
        sprints.rest.0 -= u32::from(is_resting);
        if sprints.barred || sprints.traced < ON_PROBATION || is_resting || self.leak_check || self.tap.wants_usage {
            return Ok(Sprint::Barred);
        }
        if let Some(earlier) = self.target.tree.take() {
            self.supervisor.stop(earlier);
        }
        if !self.sprints.sprinters.contains_key(path) {
            let launch = self.launch(command, &self.target_places, Watch::Once);
            match Sprinter::new(&mut self.supervisor, &launch, !command.names_path("file"), self.patience) {
                Ok(sprinter) => self.sprints.sprinters.insert(path.to_owned(), sprinter),
                Err(_) => None,
            };
            // A fork server's start is not the case's coverage, and may have gone as far as the file.
            self.gauge.before_case();
            self.write_input(path, input)?;
        }
        let Sprints { sprinters, rest, output, .. } = &mut self.sprints;
        let lap =
            sprinters.get_mut(path).and_then(|sprinter| Some((sprinter.lap(input).ok()?, sprinter.take_output())));
        match lap {
            Some((Lap::Exited(code), printed)) => {
                (rest.1, *output) = (0, printed);
                return Ok(Sprint::Exited(code));
            }
            Some((Lap::Killed(symptom), _)) => return Ok(Sprint::Trace(Some(symptom))),
            Some((Lap::Unclear, _)) => {}
            None => _ = sprinters.remove(path),
        }
        *rest = (rest.1, (rest.1 * 2 + 1).min(LONGEST_REST));
        Ok(Sprint::Trace(None))
    }

    /// After a reader has run traced.
    pub(super) fn note_traced(&mut self, command: &Command) {
        let Some(tree) = self.target.tree else { return };
        self.sprints.traced = self.sprints.traced.saturating_add(1);
        // A sanitizer's handler reports, and then aborts.
        let hides_faults = |rig: &Rig| {
            let program = rig.launch(command, &rig.target_places, Watch::Once).program();
            !program.is_some_and(|program| midfuzz_targets::is_leak_checked(&program.to_string_lossy()))
        };
        let habits = self.supervisor.habits(tree);
        let is_first = self.sprints.traced == 1;
        self.sprints.barred |= habits.forks || (habits.handles_faults && is_first && hides_faults(self));
    }
}
