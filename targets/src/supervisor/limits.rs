//! What a tree may use. Memory is measured, not capped: a cap on address space breaks sanitizers, Go and the JVM, and
//! turns a runaway into a failed allocation that the target may hide.

use super::activity::Runtime;
use super::tree::{Pause, Watched};
use super::{Supervisor, Tree};
use crate::fault::{Blame, Fault};
use crate::{Watch, procfs, trace};
use midfuzz_core::finding::Kind;
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::fs;

const THREADS_FOR_EACH_PROCESS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Bytes, over the whole tree.
    pub memory: u64,
    /// In any one process.
    pub descriptors: u64,
    /// Eight times as many threads are allowed.
    pub processes: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        // Under 1024 descriptors, past which `select` overruns its sets.
        Limits { memory: 2 << 30, descriptors: 1000, processes: 256 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Resident and swapped bytes that no file backs.
    pub memory: u64,
    /// The most that one process has open.
    pub descriptors: u64,
    pub processes: u64,
}

pub(super) struct Breach {
    cause: &'static str,
    cwe: u32,
    detail: String,
    /// The tree was stopped and not killed, so that its stack can be taken.
    frozen: bool,
}

impl Supervisor {
    /// What the tree uses now. Also checks the limits, as a timer does twenty times a second.
    pub fn usage(&mut self, tree: Tree) -> Usage {
        let limits = self.options.limits;
        let Some(tree) = self.members(tree) else { return Usage::default() };
        let processes = tree.processes();
        let mut usage = Usage {
            memory: processes.iter().map(|&process| memory(process)).sum(),
            descriptors: processes.iter().map(|&process| descriptors(process)).max().unwrap_or(0),
            processes: processes.len() as u64,
        };
        if usage.memory > limits.memory && processes.len() > 1 {
            // The quick sum counts pages that forked processes share once for each.
            let share = |&process: &Pid| {
                kilobytes(&procfs::read(process, "smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
            };
            usage.memory = Some(processes.iter().map(share).sum()).filter(|&exact| exact > 0).unwrap_or(usage.memory);
        }

        tree.limit_processes(&limits);
        if usage.memory > limits.memory {
            let detail =
                format!("{} uses {} MiB, over the limit of {}", tree.name, usage.memory >> 20, limits.memory >> 20);
            let frozen = tree.traced && tree.is_on_trial();
            tree.restrain(Breach { cause: "runaway memory", cwe: 770, detail, frozen });
        } else if usage.descriptors > limits.descriptors {
            let detail =
                format!("{} has {} open, over the limit of {}", tree.name, usage.descriptors, limits.descriptors);
            tree.restrain(Breach { cause: "too many descriptors", cwe: 775, detail, frozen: false });
        }
        usage
    }

    /// The tree's threads and open sockets: a thread for each connection adds one of each. `None` for Go, whose threads
    /// have nothing to do with its connections.
    pub fn threads_and_sockets(&mut self, tree: Tree) -> Option<(usize, usize)> {
        let tree = self.members(tree)?;
        let open = tree.processes().into_iter().filter_map(|process| fs::read_dir(format!("/proc/{process}/fd")).ok());
        let names = open.flatten().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let sockets = names.filter(|name| name.to_string_lossy().starts_with("socket:")).count();
        (tree.runtime() != Runtime::Go).then_some((tree.tasks.len(), sockets))
    }

    /// A runaway loop has a place. Memory that was lost a little at a time has none: the stack shows only the
    /// last straw.
    pub(super) fn explain_breach(&mut self, tree: Tree, breach: Breach) -> Fault {
        let mut sites = None;
        if breach.frozen {
            // It runs on for the moment that this takes, so the limit must not stop it again.
            let limit = self.options.limits.memory;
            self.options.limits.memory = limit.saturating_add(limit.max(1 << 30));
            let threads = self.trees.get(&tree.0).map(|tree| Vec::from_iter(tree.tasks.keys().copied()));
            threads.into_iter().flatten().for_each(|thread| self.release(tree, thread));
            let thread = self.spinning_thread(tree);
            sites = thread.and_then(|thread| self.find_loop(tree, thread));
            self.options.limits.memory = limit;
            if thread.and_then(|thread| self.hold(tree, thread)).is_none() {
                self.trees.get_mut(&tree.0).into_iter().for_each(Watched::kill);
            }
        }
        let fault = Fault::new(Kind::Resource, breach.cause, breach.detail, sites.unwrap_or_default());
        Fault { cwe: Some(breach.cwe), blame: Blame::Function, ..fault }
    }
}

impl Watched {
    pub(super) fn limit_processes(&mut self, limits: &Limits) {
        let threads = self.tasks.len() as u64;
        if threads <= limits.processes {
            return;
        }
        let (cause, count, limit) = match self.processes().len() as u64 {
            processes if processes > limits.processes => ("too many processes", processes, limits.processes),
            _ => ("too many threads", threads, limits.processes.saturating_mul(THREADS_FOR_EACH_PROCESS)),
        };
        if count > limit {
            let detail = format!("{} has {count}, over the limit of {limit}", self.name);
            self.restrain(Breach { cause, cwe: 770, detail, frozen: false });
        }
    }

    /// Stops the tree from taking more, at once, whenever the caller may come to ask for its symptom.
    fn restrain(&mut self, breach: Breach) {
        if self.held.is_some() {
            return;
        }
        let frozen = breach.frozen;
        if self.watch == Watch::Helper && !self.doomed {
            self.hear(format!("\nmidfuzz killed it for {}: {}\n", breach.cause, breach.detail).as_bytes());
        } else if self.is_on_trial() {
            self.breach.get_or_insert(breach);
            self.alarm();
        }
        if !frozen {
            return self.kill();
        }
        for (&thread, task) in self.tasks.iter_mut().filter(|(_, task)| task.pause != Pause::Stopped) {
            task.pause = Pause::Wanted;
            trace::interrupt(thread);
        }
    }
}

pub(crate) fn memory(process: Pid) -> u64 {
    match kilobytes(&procfs::read(process, "status"), &["RssAnon:", "RssShmem:", "VmSwap:"]) {
        // Kernels that are emulated may give only the total.
        0 => {
            let pages =
                procfs::read(process, "statm").split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
            pages * sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64
        }
        bytes => bytes,
    }
}

/// The sum of some lines of a /proc file, in bytes.
fn kilobytes(file: &str, keys: &[&str]) -> u64 {
    let values = file.lines().filter_map(|line| keys.iter().find_map(|key| line.strip_prefix(key)));
    values.filter_map(|value| value.trim().strip_suffix(" kB")?.parse::<u64>().ok()).sum::<u64>() << 10
}

pub(crate) fn descriptors(process: Pid) -> u64 {
    // Since Linux 6.2 the folder's size is the count.
    let folder = format!("/proc/{process}/fd");
    let size = fs::metadata(&folder).map_or(0, |about| about.len());
    if size > 0 { size } else { procfs::numbers(folder).len() as u64 }
}
