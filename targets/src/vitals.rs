//! What a process that midfuzz did not start, and its descendants, use. It only reads /proc.

use crate::procfs::{self, Stat};
use crate::supervisor::limits::{descriptors, memory};
use nix::unistd::Pid;
use std::time::Duration;

const MOST_PROCESSES: usize = 4096;

/// Sums over the processes. Processor time and traffic count from each one's start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Vitals {
    pub cpu: Duration,
    /// Resident and swapped bytes that no file backs.
    pub memory: u64,
    pub threads: u64,
    pub processes: u64,
    /// This and `traffic` are `None` for another user's process.
    pub descriptors: Option<u64>,
    /// Bytes read, bytes written, reads and writes. The kernel leaves out `send`, `recv` and their kin.
    pub traffic: Option<[u64; 4]>,
}

impl Vitals {
    /// `None` if the process has ended.
    pub fn of(process: i32) -> Option<Vitals> {
        let mut family = vec![Pid::from_raw(process)];
        Stat::of(family[0]).filter(|stat| !stat.exiting)?;
        let mut sum = Vitals::default();
        while let Some(process) = family.pop().filter(|_| sum.processes < MOST_PROCESSES as u64) {
            family.extend(procfs::children(process));
            sum.cpu += procfs::cpu_time(process);
            sum.memory += memory(process);
            sum.threads += procfs::threads(process).len() as u64;
            sum.processes += 1;
            if std::fs::read_dir(format!("/proc/{process}/fd")).is_ok() {
                *sum.descriptors.get_or_insert(0) += descriptors(process);
            }
            for (key, count) in procfs::read(process, "io").lines().filter_map(|line| line.split_once(": ")) {
                if let Some(at) = ["rchar", "wchar", "syscr", "syscw"].iter().position(|wanted| *wanted == key) {
                    sum.traffic.get_or_insert([0; 4])[at] += count.parse().unwrap_or(0);
                }
            }
        }
        Some(sum)
    }
}
