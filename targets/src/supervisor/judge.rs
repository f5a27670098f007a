//! Deciding whether a tree has failed: waiting for a fault that is under way, then reading the evidence.

use super::activity::{Activity, Runtime};
use super::lifecycle::Event;
use super::{Supervisor, Tree};
use crate::fault::{self, Fault};
use crate::stack::End;
use crate::{Exit, Watch, output, procfs};
use midfuzz_core::finding::Symptom;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// The longest wait for a signal handler or a report to finish.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a tree that is not idle is given to print more, or to leave a handler, before it is looked at.
const LULL: Duration = Duration::from_millis(25);
const STEP: Duration = Duration::from_micros(200);

impl Supervisor {
    /// The tree's first fault so far. If one is under way, waits a few seconds at most for it to show itself.
    pub fn symptom(&mut self, tree: Tree) -> Option<Symptom> {
        self.pump();
        self.await_unwinding(tree);
        let watched = self.members(tree)?;
        if watched.tasks.values().all(|task| task.exiting) {
            watched.alarm();
        }
        if watched.is_faulting() {
            self.settle(tree);
            self.conclude(tree);
        }
        self.trees.get(&tree.0)?.symptom().cloned()
    }

    /// Each leak in the last report of leaks, of which its symptom names only the first.
    pub fn take_leaks(&mut self) -> Vec<Symptom> {
        let (reports, modules) = (std::mem::take(&mut self.leaks), &mut self.modules);
        let leak = |report: String| {
            Some(fault::from_report(&report, false, modules)?.into_symptom(fault::name_frames(&report, modules)))
        };
        reports.into_iter().filter_map(leak).collect()
    }

    /// Go and Python close a connection while a panic unwinds, and only then print it.
    fn await_unwinding(&mut self, tree: Tree) -> Option<()> {
        let runtime = self.trees.get_mut(&tree.0).filter(|tree| tree.is_on_trial())?.runtime();
        let began = Instant::now();
        while runtime != Runtime::Other && began.elapsed() < 2 * LULL {
            match self.activity(tree) {
                Activity::Busy => {}
                // Go sleeps for a few milliseconds while it stops its other threads.
                Activity::Sleeping if runtime == Runtime::Go => {}
                _ => break,
            }
            self.wait_for(STEP / 4);
        }
        Some(())
    }

    fn settle(&mut self, tree: Tree) -> Option<()> {
        let (began, hold) = (Instant::now(), self.options.hold_on_fault);
        let mut looked = began;
        while began.elapsed() < PATIENCE {
            let activity = self.activity(tree);
            let watched = self.drain(tree)?;
            if watched.death.is_some() || watched.breach.is_some() || activity == Activity::Gone {
                break;
            }
            let report = watched.output.report.as_deref().map(String::from_utf8_lossy);
            if !hold && report.as_deref().is_some_and(fault::is_whole) {
                break;
            }
            let lull = watched.last_output.max(began).elapsed();
            let is_printing = report.is_some()
                && match activity {
                    Activity::Busy => lull < PATIENCE / 2,
                    Activity::Sleeping => lull < LULL,
                    _ => false,
                };
            let is_ending = watched.tasks.values().all(|task| task.exiting);
            let suspects = watched.tasks.iter().filter(|(_, task)| task.suspect.is_some());
            let suspects: Vec<Pid> = suspects.map(|(&thread, _)| thread).collect();
            if suspects.is_empty() && !is_printing && !is_ending {
                break;
            }
            if activity == Activity::Idle || looked.elapsed() > LULL {
                let is_final = activity == Activity::Idle || began.elapsed() > PATIENCE - 4 * LULL;
                suspects.into_iter().for_each(|thread| _ = self.question(tree, thread, is_final));
                looked = Instant::now();
            }
            self.wait_for(STEP);
        }
        Some(())
    }

    /// Clears a thread that has left its handler. One that is still there at the last has not survived the signal.
    fn question(&mut self, tree: Tree, thread: Pid, is_final: bool) -> Option<()> {
        let in_handler = self.sample(tree, thread)?.end == End::Handler;
        let watched = self.trees.get_mut(&tree.0)?;
        let suspect = watched.tasks.get_mut(&thread)?.suspect.take_if(|suspect| match in_handler {
            true => is_final,
            false => is_final || suspect.repeats == 0,
        })?;
        if in_handler {
            watched.death.get_or_insert(suspect.death);
        }
        Some(())
    }

    pub(super) fn conclude(&mut self, tree: Tree) -> Option<()> {
        self.drain(tree);
        let event = match self.evidence(tree) {
            Some(fault) => Event::Proved(Box::new(self.describe(tree, fault))),
            None if self.trees.get(&tree.0)?.tasks.is_empty() => Event::Ended,
            None => Event::Cleared,
        };
        let watched = self.trees.get_mut(&tree.0)?;
        watched.life.handle(&event);
        watched.output.dismiss_report();
        watched.died_reporting = false;
        Some(())
    }

    pub(super) fn describe(&mut self, tree: Tree, fault: Fault) -> Symptom {
        let printed = self.drain(tree).map(|tree| tree.output.evidence()).unwrap_or_default();
        fault.into_symptom(fault::name_frames(&printed, &mut self.modules))
    }

    /// A printed report says more than the signal or exit that follows it.
    fn evidence(&mut self, tree: Tree) -> Option<Fault> {
        let watched = self.trees.get_mut(&tree.0)?;
        if let Some(report) = &watched.output.report {
            if memchr::memmem::find(report, b"ThreadSanitizer").is_some() {
                let mappings = watched.processes().into_iter().flat_map(procfs::mappings);
                self.modules.learn(mappings.map(|mapping| mapping.path));
            }
            let died = watched.died_reporting || watched.death.is_some();
            let report = output::text(report);
            if let Some(fault) = fault::from_report(&report, died, &mut self.modules) {
                self.leaks = fault::split_leaks(&report);
                return Some(fault);
            }
        }
        if let Some(death) = &watched.death {
            return Some(death.explain(&watched.output.tail()));
        }
        if let Some(breach) = watched.breach.take() {
            return Some(self.explain_breach(tree, breach));
        }
        let (ending, _) = watched.ending.as_ref().filter(|_| watched.tasks.is_empty() && !watched.dismissed)?;
        // A filter whose reader has gone is meant to die of SIGPIPE.
        let was_killed = matches!(watched.first_exit, Some(Exit::Signal(signal)) if signal != libc::SIGPIPE);
        let is_fault = watched.watch == Watch::Daemon || was_killed;
        let output = watched.output.tail();
        is_fault.then(|| fault::node(&output).unwrap_or_else(|| ending.explain(&output)))
    }
}
