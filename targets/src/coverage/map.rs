//! The shared memory that an instrumented target writes: AFL's map of counters, and after it the runtime's control
//! block. The target may write anything there at any time, so all is copied out, and every size in it is clamped.

use midfuzz_core::coverage::{CELLS, Comparison, EDGES, Hit, Operands};
use nix::errno::Errno;
use std::{io, ptr};

// As `struct control` in runtime.c has them.
const LAYOUT: u32 = 0x4d46_4331;
const CONTROL: usize = EDGES as usize;
const USED: usize = CONTROL + 4;
const NOTING: usize = CONTROL + 8;
const NOTED: usize = CONTROL + 12;
const MATCHES: usize = CONTROL + 16 + 256 * 8;
const FILTERS: usize = MATCHES + (CELLS - EDGES) as usize;
const NOTES: usize = FILTERS + (1 << 14) + (1 << 16);
const MOST_NOTES: usize = 8192;
const OPERAND: usize = 32;
const NOTE: usize = 6 + 2 * OPERAND;
const SIZE: usize = NOTES + MOST_NOTES * NOTE;

/// Counters are looked at in blocks, as nearly all are zero.
const BLOCK: usize = 64;
/// An AFL build does not say how many counters it has, so the map is surveyed once in so many cases.
const SURVEY_EVERY: u32 = 64;

/// A page takes memory only once it is written, and a case costs only the counters that the target has.
#[derive(Debug)]
pub struct Map {
    id: i32,
    base: *mut u8,
    /// The counters in use, in whole blocks.
    extent: usize,
    cases: u32,
    copy: Vec<u8>,
}

/// A new segment's id, and where it is mapped. It is marked for removal at once, so it ends with its last user however
/// that ends. Linux still lets others attach to it.
pub(crate) fn shared_memory(size: usize) -> io::Result<(i32, *mut u8)> {
    // SAFETY: these calls take no pointer but null, and the mapping is new.
    unsafe {
        let id = Errno::result(libc::shmget(libc::IPC_PRIVATE, size, libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600))?;
        let base = Errno::result(libc::shmat(id, ptr::null(), 0));
        libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
        Ok((id, base?.cast()))
    }
}

impl Map {
    pub fn new() -> io::Result<Map> {
        let (id, base) = shared_memory(SIZE)?;
        let map = Map { id, base, extent: 0, cases: 0, copy: Vec::new() };
        map.set(CONTROL, LAYOUT);
        Ok(map)
    }

    /// What tells a target where the map is.
    pub fn environment(&self) -> [(String, String); 3] {
        [("__AFL_SHM_ID", self.id), ("MIDFUZZ_COVERAGE", self.id), ("AFL_MAP_SIZE", EDGES as i32)]
            .map(|(name, value)| (name.to_owned(), value.to_string()))
    }

    /// Whether any program has written to it.
    pub fn is_used(&mut self) -> bool {
        self.survey();
        self.extent > 0
    }

    /// Before a case. With `noting`, the runtime keeps the case's comparisons, which slows it.
    pub fn clear(&mut self, noting: bool) {
        self.cases = self.cases.wrapping_add(1);
        if self.cases < SURVEY_EVERY || self.cases.is_multiple_of(SURVEY_EVERY) {
            self.survey();
        }
        self.zero(0, self.extent);
        if self.has_runtime() {
            self.zero(MATCHES, if noting { NOTES } else { FILTERS } - MATCHES);
        }
        self.set(CONTROL, LAYOUT);
        self.set(NOTED, 0);
        self.set(NOTING, noting.into());
    }

    /// After a case: the cells that it came to, in order.
    pub fn read(&mut self, hits: &mut Vec<Hit>) {
        self.set(NOTING, 0);
        self.reach(self.get(USED) as usize);
        hits.clear();
        let matches = if self.has_runtime() { FILTERS - MATCHES } else { 0 };
        for (from, size, first) in [(0, self.extent, 0), (MATCHES, matches, EDGES)] {
            let blocks = self.fetch(from, size).as_chunks::<BLOCK>().0.iter().zip((first..).step_by(BLOCK));
            for (block, first) in blocks.filter(|(block, _)| block.iter().fold(0, |any, count| any | count) != 0) {
                hits.extend((first..).zip(*block).filter(|(_, count)| *count > 0));
            }
        }
    }

    /// Those of the last case, in the order that they were made.
    pub fn comparisons(&mut self) -> Vec<Comparison> {
        let count = (self.get(NOTED) as usize).min(MOST_NOTES);
        self.fetch(NOTES, count * NOTE).as_chunks::<NOTE>().0.iter().filter_map(decode).collect()
    }

    /// Finds the last counter that has been written, without touching a page that has not.
    fn survey(&mut self) {
        // SAFETY: takes no pointer.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut resident = vec![0u8; CONTROL / page];
        // SAFETY: the range lies in the mapping, and `resident` has a byte for each of its pages.
        unsafe { libc::mincore(self.base.cast(), CONTROL, resident.as_mut_ptr()) };
        let mut end = resident.len();
        while let Some(at) = memchr::memrchr(1, &resident[..end]).filter(|at| (at + 1) * page > self.extent) {
            if self.fetch(at * page, page).iter().any(|count| *count > 0) {
                self.reach((at + 1) * page);
            }
            end = at;
        }
        self.reach(self.get(USED) as usize);
    }

    /// An AFL build writes nothing but its counters.
    fn has_runtime(&self) -> bool {
        self.get(USED) > 0
    }

    fn reach(&mut self, counters: usize) {
        self.extent = self.extent.max(counters.min(CONTROL).next_multiple_of(BLOCK));
    }

    fn fetch(&mut self, from: usize, size: usize) -> &[u8] {
        assert!(from + size <= SIZE);
        self.copy.resize(self.copy.len().max(size), 0);
        // SAFETY: both ranges are in bounds. A byte that another process writes meanwhile is still a byte.
        unsafe { ptr::copy_nonoverlapping(self.base.add(from), self.copy.as_mut_ptr(), size) };
        &self.copy[..size]
    }

    fn zero(&self, from: usize, size: usize) {
        assert!(from + size <= SIZE);
        // SAFETY: the range is in the mapping, to which no reference exists.
        unsafe { self.base.add(from).write_bytes(0, size) };
    }

    fn get(&self, word: usize) -> u32 {
        // SAFETY: callers name aligned words of the control block.
        unsafe { self.base.add(word).cast::<u32>().read_volatile() }
    }

    fn set(&self, word: usize, value: u32) {
        // SAFETY: as for `get`.
        unsafe { self.base.add(word).cast::<u32>().write_volatile(value) };
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::shmdt(self.base.cast()) };
    }
}

fn decode(note: &[u8; NOTE]) -> Option<Comparison> {
    let operand = |side: usize| &note[6 + side * OPERAND..][..usize::from(note[2 + side]).min(OPERAND)];
    let integer = |side| operand(side).iter().take(note[0].into()).rfold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let operands = match note[0] {
        0 => Operands::Bytes([0, 1].map(|side| operand(side).to_vec())),
        width @ (1 | 2 | 4 | 8) => Operands::Integers { width, constant: note[1] != 0, values: [0, 1].map(integer) },
        _ => return None,
    };
    Some(Comparison { site: u16::from_le_bytes([note[4], note[5]]), operands })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_counters_in_use_are_scanned() {
        let (mut map, mut hits) = (Map::new().unwrap(), Vec::new());
        assert!(!map.is_used());
        map.set(70_000, 1);
        assert!(map.is_used() && (70_000..140_000).contains(&map.extent));
        map.clear(false);
        map.set(8, u32::from_ne_bytes([0, 3, 0, 0]));
        map.read(&mut hits);
        assert_eq!(hits, [(9, 3)]);
    }

    #[test]
    fn a_target_that_scribbles_on_the_control_block_is_read_within_bounds() {
        let (mut map, mut hits) = (Map::new().unwrap(), Vec::new());
        (CONTROL..SIZE).step_by(4).for_each(|word| map.set(word, if word < NOTES { !0 } else { 0xff00_ff00 }));
        map.read(&mut hits);
        assert!(!hits.is_empty() && hits.iter().all(|(cell, _)| *cell < CELLS));
        assert_eq!(map.comparisons().len(), MOST_NOTES);
    }

    #[test]
    fn the_segment_is_marked_for_removal_from_the_start() {
        const SHM_DEST: u32 = 0o1000;
        let map = Map::new().unwrap();
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row[1] == map.id.to_string()).unwrap();
        assert_eq!(u32::from_str_radix(row[2], 8).unwrap(), SHM_DEST | 0o600);
    }
}
