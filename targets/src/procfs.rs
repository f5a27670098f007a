//! Reading /proc. A process may end at any moment, so a missing file is an empty answer, never an error.

use nix::unistd::Pid;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

pub(crate) fn read(pid: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

/// The entries of a folder whose names are numbers.
pub(crate) fn numbers(folder: impl AsRef<Path>) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn processes() -> impl Iterator<Item = Pid> {
    numbers("/proc").into_iter().map(Pid::from_raw)
}

pub(crate) fn threads(pid: Pid) -> Vec<Pid> {
    numbers(format!("/proc/{pid}/task")).into_iter().map(Pid::from_raw).collect()
}

pub(crate) fn children(pid: Pid) -> Vec<Pid> {
    static LISTED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*LISTED {
        return processes().filter(|&other| Stat::of(other).is_some_and(|stat| stat.parent == pid)).collect();
    }
    let lists: String = threads(pid).iter().map(|thread| read(pid, &format!("task/{thread}/children"))).collect();
    lists.split_ascii_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw).collect()
}

/// One line of the `status` file.
pub(crate) fn status(pid: Pid, key: &str) -> Option<String> {
    read(pid, "status").lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

/// Whether `signal` is in one of the sets of the `status` file, such as `SigCgt`.
pub(crate) fn in_signal_set(pid: Pid, set: &str, signal: i32) -> bool {
    status(pid, set).and_then(|set| u64::from_str_radix(&set, 16).ok()).is_some_and(|set| set >> (signal - 1) & 1 == 1)
}

pub(crate) fn name(pid: Pid) -> String {
    midfuzz_core::text::inert(read(pid, "comm").trim_end())
}

/// A file that is kept open and read again from its start, which is several times as fast as opening it.
pub(crate) struct Reread {
    path: String,
    file: Option<File>,
}

impl Reread {
    pub(crate) fn new(path: String) -> Reread {
        Reread { path, file: None }
    }

    pub(crate) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        if self.file.is_none() {
            self.file = File::open(&self.path).ok();
        }
        let length = self.file.as_ref()?.read_at(buffer, 0).ok()?;
        Some(&buffer[..length])
    }
}

/// The fields of a `stat` file that matter here.
pub(crate) struct Stat {
    pub(crate) state: u8,
    pub(crate) parent: Pid,
    /// It is on its way out, or has ended.
    pub(crate) exiting: bool,
    /// A wait status, once `exiting`.
    pub(crate) exit_status: i32,
}

impl Stat {
    pub(crate) fn of(pid: Pid) -> Option<Stat> {
        Stat::parse(read(pid, "stat").as_bytes())
    }

    pub(crate) fn parse(line: &[u8]) -> Option<Stat> {
        // The name before the last bracket is the process's own choice, and may hold anything.
        let mut fields = str::from_utf8(&line[memchr::memrchr(b')', line)? + 1..]).ok()?.split_ascii_whitespace();
        let state = fields.next()?.as_bytes()[0];
        let parent = Pid::from_raw(fields.next()?.parse().ok()?);
        let exiting = fields.nth(4)?.parse::<u32>().ok()? & libc::PF_EXITING as u32 != 0;
        let exit_status = if exiting { fields.nth(42)?.parse().ok()? } else { 0 };
        Some(Stat { state, parent, exiting, exit_status })
    }
}

/// The processor time of all of a process's threads, living and ended.
pub(crate) fn cpu_time(pid: Pid) -> Duration {
    // As `clock_getcpuclockid` makes it, without that function's system call to see that the process is there.
    nix::time::ClockId::from_raw(!pid.as_raw() << 3 | 2).now().map(Duration::from).unwrap_or_default()
}

/// One line of the `maps` file.
pub(crate) struct Mapping {
    pub(crate) range: std::ops::Range<u64>,
    pub(crate) writable: bool,
    pub(crate) executable: bool,
    pub(crate) offset: u64,
    pub(crate) path: String,
}

pub(crate) fn mappings(pid: Pid) -> Vec<Mapping> {
    let parse = |line: &str| {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let (modes, offset) = (fields.next()?, hex(fields.next()?)?);
        let path = fields.nth(2).unwrap_or_default().trim_start().to_owned();
        let (writable, executable) = (modes.contains('w'), modes.contains('x'));
        Some(Mapping { range: hex(start)?..hex(end)?, writable, executable, offset, path })
    };
    read(pid, "maps").lines().filter_map(parse).collect()
}
