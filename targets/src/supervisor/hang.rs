//! Where a tree is stuck: the loop that it spins in, or the call that it waits in.

use super::lifecycle::Event;
use super::tree::Pause;
use super::{Activity, Supervisor, Tree};
use crate::fault::{Blame, Fault};
use crate::stack::{Site, Stack};
use crate::trace::{self, Breakpoint};
use midfuzz_core::finding::{Kind, Symptom};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

const SAMPLES: usize = 12;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(1);
/// A function that runs this long without returning holds the loop.
const NO_RETURN: Duration = Duration::from_millis(40);
const PAUSE_PATIENCE: Duration = Duration::from_secs(1);

impl Supervisor {
    /// Describes a tree that the caller has found not to answer, and makes that its fault, unless it has one already.
    pub fn hang(&mut self, tree: Tree) -> Symptom {
        if let Some(earlier) = self.symptom(tree) {
            return earlier;
        }
        let (thread, symptom) = self.look_at_hang(tree);
        if let Some(watched) = self.trees.get_mut(&tree.0) {
            watched.life.handle(&Event::Proved(Box::new(symptom.clone())));
        }
        thread.map(|thread| self.hold(tree, thread));
        symptom
    }

    /// What `hang` would say, with the tree left running and free of fault.
    pub fn glance(&mut self, tree: Tree) -> Symptom {
        self.look_at_hang(tree).1
    }

    fn look_at_hang(&mut self, tree: Tree) -> (Option<nix::unistd::Pid>, Symptom) {
        let name = self.trees.get(&tree.0).map_or("the target".into(), |tree| tree.name.clone());
        let (thread, fault) = match self.spinning_thread(tree) {
            Some(thread) => {
                let sites = self.find_loop(tree, thread).unwrap_or_default();
                let fault =
                    Fault::new(Kind::Hang, "busy loop", format!("{name} keeps running and does not answer"), sites);
                (Some(thread), Fault { cwe: Some(835), blame: Blame::Function, ..fault })
            }
            None => {
                let (thread, sites) = self.blocked_thread(tree).unzip();
                let sites = sites.unwrap_or_default();
                let cwe = waits_in(&sites, &LOCKS).then_some(833);
                (
                    thread,
                    Fault {
                        cwe,
                        ..Fault::new(Kind::Hang, "blocked", format!("{name} waits and does not answer"), sites)
                    },
                )
            }
        };
        (thread, self.describe(tree, fault))
    }

    /// Keeps a thread's process stopped for a debugger, if that was asked for.
    pub(super) fn hold(&mut self, tree: Tree, thread: Pid) -> Option<()> {
        let watched = self.trees.get_mut(&tree.0).filter(|_| self.options.hold_on_fault)?;
        watched.held = Some(watched.tasks.get(&thread)?.process);
        self.pause(tree, thread)
    }

    /// The thread that is running most often, if that is most of the time.
    pub(super) fn spinning_thread(&mut self, tree: Tree) -> Option<Pid> {
        let mut seen = std::collections::BTreeMap::<Pid, usize>::new();
        for _ in 0..SAMPLES {
            for (&thread, task) in &mut self.members(tree)?.tasks {
                *seen.entry(thread).or_default() +=
                    usize::from(task.stat().is_some_and(|stat| b"Rt".contains(&stat.state)));
            }
            self.let_run(BETWEEN_SAMPLES);
        }
        // A loop that prints spends much of its time waiting for us to read.
        let tasks = &mut self.trees.get_mut(&tree.0)?.tasks;
        let mut is_busy =
            |thread| tasks.get_mut(&thread).is_some_and(|task| task.activity(thread, false) == Activity::Busy);
        let (thread, count) = seen.into_iter().max_by_key(|&(_, count)| count)?;
        (count * 4 >= SAMPLES * 3 || count * 3 >= SAMPLES && is_busy(thread)).then_some(thread)
    }

    /// The stack from the innermost function that never returns. Samples rule out most frames, and a breakpoint at
    /// the return address settles each of the rest.
    pub(super) fn find_loop(&mut self, tree: Tree, thread: Pid) -> Option<Vec<Site>> {
        let mut stacks = Vec::new();
        for _ in 0..SAMPLES {
            stacks.push(self.sample(tree, thread)?);
            self.let_run(BETWEEN_SAMPLES);
        }
        // Samples that could not be unwound to the same root as most are left out.
        let root = |stack: &Stack| stack.calls.last().map(|call| call.pc);
        let usual =
            stacks.iter().map(root).max_by_key(|&it| stacks.iter().filter(|other| root(other) == it).count())?;
        stacks.retain(|stack| root(stack) == usual);
        let calls = &stacks.last()?.calls;
        let same_callers =
            |other: &Stack| other.calls.iter().rev().zip(calls.iter().rev()).take_while(|(a, b)| a.pc == b.pc).count();
        let mut depth = calls.len().saturating_sub(stacks.iter().map(same_callers).min()? + 1);
        let is_own = |depth: usize| calls[depth].sites().last().is_some_and(Site::is_own);
        while depth + 1 < calls.len()
            && (!is_own(depth) || self.reaches(tree, thread, calls[depth + 1].pc) == Some(true))
        {
            depth += 1;
        }
        // Functions that were inlined into the loop come and go too.
        let mut sites = Vec::from_iter(calls.get(depth)?.sites().pop());
        sites.extend(calls[depth + 1..].iter().flat_map(|call| call.sites()));
        Some(sites)
    }

    /// Whether the thread comes to `address` soon. Its fellow threads stand still meanwhile, so that none hits
    /// the trap.
    fn reaches(&mut self, tree: Tree, thread: Pid, address: u64) -> Option<bool> {
        let watched = self.trees.get(&tree.0)?;
        let process = watched.tasks.get(&thread)?.process;
        let threads = watched.threads_of(process);
        threads.iter().for_each(|&thread| _ = self.pause(tree, thread));
        let reached = Breakpoint::set(thread, address).map(|breakpoint| {
            let (began, used) = (Instant::now(), crate::procfs::cpu_time(process));
            self.set_pause(tree, thread, Pause::Wanted);
            trace::resume(thread, 0);
            while self.pause_of(tree, thread) == Some(Pause::Wanted)
                && crate::procfs::cpu_time(process) < used + NO_RETURN
                && began.elapsed() < 10 * NO_RETURN
            {
                self.wait_for(BETWEEN_SAMPLES);
            }
            self.pause(tree, thread);
            breakpoint.remove()
        });
        threads.into_iter().for_each(|thread| self.release(tree, thread));
        reached
    }

    /// Of threads that all wait, the one whose wait is least like an idle server's; of those, the newest.
    fn blocked_thread(&mut self, tree: Tree) -> Option<(Pid, Vec<Site>)> {
        const MOST: usize = 64;
        let threads: Vec<Pid> = self.members(tree)?.tasks.keys().rev().take(MOST).copied().collect();
        let stacks = threads.into_iter().filter_map(|thread| Some((thread, self.sample(tree, thread)?.sites())));
        let rank = |sites: &[Site]| match () {
            () if !sites.iter().any(Site::is_own) => 4,
            () if waits_in(sites, &LOCKS) => 0,
            () if waits_in(
                sites,
                &["accept", "poll", "select", "wait4", "waitpid", "sigsuspend", "sigwait", "join"],
            ) =>
            {
                3
            }
            () if waits_in(sites, &["cond_"]) => 2,
            () => 1,
        };
        // Either side of a deadlock may be the newer.
        let lock_site = |sites: &[Site]| sites.iter().find(|site| site.is_own() && rank(sites) == 0).map(Site::point);
        stacks.min_by_key(|(_, sites)| (rank(sites), lock_site(sites)))
    }

    /// The stack of a running thread.
    pub(super) fn sample(&mut self, tree: Tree, thread: Pid) -> Option<Stack> {
        let stack = self.pause(tree, thread).map(|()| Stack::of(thread, &mut self.modules));
        self.release(tree, thread);
        stack
    }

    /// Brings a traced thread to a stop, in which it stays until released.
    pub(super) fn pause(&mut self, tree: Tree, thread: Pid) -> Option<()> {
        self.trees
            .get(&tree.0)
            .filter(|tree| tree.traced && tree.tasks.get(&thread).is_some_and(|task| !task.exiting))?;
        let deadline = Instant::now() + PAUSE_PATIENCE;
        let mut asked_at = None;
        while self.pause_of(tree, thread)? != Pause::Stopped {
            // Any other stop uses up the request.
            if asked_at.replace(self.events) != Some(self.events) {
                self.set_pause(tree, thread, Pause::Wanted);
                trace::interrupt(thread);
            }
            if Instant::now() > deadline {
                return None;
            }
            self.wait(deadline);
        }
        Some(())
    }

    pub(super) fn release(&mut self, tree: Tree, thread: Pid) {
        let is_held = |tree: &super::Watched| tree.tasks.get(&thread).map(|task| task.process) == tree.held;
        if !self.trees.get(&tree.0).is_some_and(is_held) {
            if self.pause_of(tree, thread) == Some(Pause::Stopped) {
                trace::resume(thread, 0);
            }
            self.set_pause(tree, thread, Pause::No);
        }
    }

    fn pause_of(&self, tree: Tree, thread: Pid) -> Option<Pause> {
        Some(self.trees.get(&tree.0)?.tasks.get(&thread)?.pause)
    }

    fn set_pause(&mut self, tree: Tree, thread: Pid, pause: Pause) {
        if let Some(task) = self.trees.get_mut(&tree.0).and_then(|tree| tree.tasks.get_mut(&thread)) {
            task.pause = pause;
        }
    }

    fn let_run(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.wait(until);
        }
    }
}

const LOCKS: [&str; 4] = ["mutex_lock", "rwlock_", "lock_wait", "sem_wait"];

/// Whether the library frames at the top of a stack have one of these in their names.
fn waits_in(sites: &[Site], calls: &[&str]) -> bool {
    let mut names = sites.iter().take_while(|site| !site.is_own()).filter_map(|site| site.frame.function.as_deref());
    names.any(|name| calls.iter().any(|call| name.contains(call)))
}
