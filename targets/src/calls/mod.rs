//! The functions that a target built with `-finstrument-functions` enters: the shared memory in which its runtime
//! notes them, and their names. The target may write anything there, so all is copied out and every number is clamped.

use crate::coverage::shared_memory;
use crate::stack::Modules;
use midfuzz_core::Name;
use nix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

/// One C file, to be compiled without instrumentation and linked in.
pub const RUNTIME: &str = include_str!("calls.c");
pub const COMPILE_FLAG: &str = "-finstrument-functions";

// As `struct journal` in calls.c has them.
const LAYOUT: u32 = 0x4d46_4631;
const OPEN: usize = 4;
const COUNT: usize = 8;
const MOST_FILES: usize = 64;
const FILE: usize = 512;
const CALLS: usize = 16 + MOST_FILES * FILE;
const MOST_CALLS: usize = 1 << 16;
const CALL: usize = 16;
const SIZE: usize = CALLS + MOST_CALLS * CALL;

const MOST_NAMES: usize = 1 << 18;

pub struct Journal {
    id: i32,
    base: *mut u8,
    modules: Modules,
    /// By file and address.
    names: HashMap<(u16, u32), Name>,
}

impl Journal {
    pub fn new() -> io::Result<Journal> {
        let (id, base) = shared_memory(SIZE)?;
        let journal = Journal { id, base, modules: Modules::default(), names: HashMap::new() };
        journal.set(0, LAYOUT);
        Ok(journal)
    }

    /// What tells a target where the journal is.
    pub fn variable(&self) -> (String, String) {
        ("MIDFUZZ_CALLS".into(), self.id.to_string())
    }

    /// Before a case.
    pub fn open(&mut self) {
        [(0, LAYOUT), (COUNT, 0), (OPEN, 1)].into_iter().for_each(|(word, value)| self.set(word, value));
    }

    /// After a case: its last 65,536 calls in order, each with its time since `start`, its thread and its function.
    pub fn close(&mut self, start: Instant) -> Vec<(Duration, u16, Name)> {
        self.set(OPEN, 0);
        let start = clock_gettime(ClockId::CLOCK_MONOTONIC)
            .map_or(Duration::ZERO, Duration::from)
            .saturating_sub(start.elapsed());
        let count = self.copy(COUNT, 4).try_into().map_or(0, u32::from_ne_bytes) as usize;
        let mut ring = self.copy(CALLS, count.min(MOST_CALLS) * CALL);
        ring.rotate_left(if count > MOST_CALLS { count % MOST_CALLS * CALL } else { 0 });
        let call = |&[time @ .., a, b, c, d, e, f, g, h]: &[u8; CALL]| {
            let name = self.name(u16::from_ne_bytes([e, f]), u32::from_ne_bytes([a, b, c, d]));
            (Duration::from_nanos(u64::from_ne_bytes(time)).saturating_sub(start), u16::from_ne_bytes([g, h]), name)
        };
        ring.as_chunks().0.iter().map(call).collect()
    }

    fn name(&mut self, file: u16, address: u32) -> Name {
        if let Some(name) = self.names.get(&(file, address)) {
            return name.clone();
        } else if self.names.len() >= MOST_NAMES || usize::from(file) >= MOST_FILES {
            return "(unknown)".into();
        }
        let path = self.copy(16 + usize::from(file) * FILE + 8, FILE - 8);
        let path = String::from_utf8_lossy(path.split(|byte| *byte == 0).next().unwrap_or_default());
        // Others may be inlined at its first instruction, and come before it.
        let frame = self.modules.sites(&path, address.into()).pop().unwrap_or_default().frame;
        let name = frame.function.clone().unwrap_or_else(|| frame.to_string());
        self.names.entry((file, address)).or_insert(name.into()).clone()
    }

    fn copy(&self, from: usize, size: usize) -> Vec<u8> {
        assert!(from + size <= SIZE);
        let mut copy = vec![0; size];
        // SAFETY: both ranges are in bounds, and a byte that changes meanwhile is still a byte.
        unsafe { self.base.add(from).copy_to_nonoverlapping(copy.as_mut_ptr(), size) };
        copy
    }

    fn set(&self, word: usize, value: u32) {
        // SAFETY: callers name the aligned words at the journal's start.
        unsafe { self.base.add(word).cast::<u32>().write_volatile(value) };
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // SAFETY: only copies of the mapping were handed out.
        unsafe { libc::shmdt(self.base.cast()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_scribbles_on_the_journal_is_read_within_bounds() {
        let mut journal = Journal::new().unwrap();
        (0..SIZE).step_by(4).for_each(|word| journal.set(word, if word % 64 == 8 { !0 } else { 0x3f }));
        assert_eq!(journal.close(Instant::now()).len(), MOST_CALLS);
        journal.open();
        assert!(journal.close(Instant::now()).is_empty());
    }
}
