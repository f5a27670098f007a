//! Whether a tree has work in hand, from the system call that each of its threads is in.

use super::tree::{Task, Watched};
use super::{Supervisor, Tree};
use crate::procfs;
use nix::unistd::Pid;
use std::fs;
use std::io::Read;
use std::time::{Duration, Instant};

/// If giving way takes longer than this, it is left out for as many naps as would have cost the rest.
const PROMPT: Duration = Duration::from_micros(600);
const NAP_COST: Duration = Duration::from_micros(25);
const MOST_STUBBORN: u128 = 400;

/// The most active of a tree's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// No process is left.
    Gone,
    /// Every thread waits for input or for another thread.
    Idle,
    /// A thread waits only for time to pass, and none runs.
    Sleeping,
    Busy,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runtime {
    Go,
    Python,
    Other,
}

impl Supervisor {
    pub fn activity(&mut self, tree: Tree) -> Activity {
        // A thread in a ptrace stop looks as if it waited, so a scan counts only if no event was pending.
        for _ in 0..3 {
            let events = self.events;
            let shares_core = self.shares_core;
            let activity = self.members(tree).map_or(Activity::Gone, |tree| tree.scan(shares_core));
            let threads = |all: &mut Supervisor| all.search_again(tree).map(|tree| tree.tasks.len());
            let scanned = self.trees.get(&tree.0).map(|tree| tree.tasks.len());
            self.pump();
            if self.events == events && (activity == Activity::Busy || threads(self) == scanned) {
                return activity;
            }
        }
        Activity::Busy
    }

    /// Lets what was started run until it waits, which is far cheaper than a nap: that sets a timer, and outlasts the
    /// work. False if it did not. Beside another program's work it costs a whole time slice, and is then done seldom.
    pub fn give_way(&mut self) -> bool {
        if !self.shares_core || self.stubborn > 0 {
            self.stubborn = self.stubborn.saturating_sub(1);
            return false;
        }
        let start = Instant::now();
        std::thread::yield_now();
        self.stubborn = (start.elapsed().saturating_sub(PROMPT).as_micros() / NAP_COST.as_micros()).min(MOST_STUBBORN);
        true
    }

    /// The processor time that the tree has used. Without ptrace, only that of the processes still there.
    pub fn cpu_time(&mut self, tree: Tree) -> Duration {
        let Some(tree) = self.members(tree) else { return Duration::ZERO };
        let counted = |process: &Pid| !(tree.traced && tree.tasks[process].exiting);
        tree.spent + tree.processes().into_iter().filter(counted).map(procfs::cpu_time).sum::<Duration>()
    }
}

impl Watched {
    fn scan(&mut self, shares_core: bool) -> Activity {
        if self.tasks.len() <= 1 {
            let Some((&thread, task)) = self.tasks.iter_mut().next() else { return Activity::Gone };
            return if task.exiting { Activity::Busy } else { task.activity(thread, shares_core) };
        }
        // One thread may wake another that was looked at before it. So see that none ran meanwhile.
        let processes = self.processes();
        let spent = || processes.iter().copied().map(procfs::cpu_time).sum::<Duration>();
        let (before, mut most) = (spent(), Activity::Idle);
        for (&thread, task) in &mut self.tasks {
            most = most.max(task.activity(thread, shares_core));
            if most == Activity::Busy {
                return most;
            }
        }
        if spent() == before { most } else { Activity::Busy }
    }

    pub(super) fn runtime(&mut self) -> Runtime {
        let of = |process: Pid| {
            let (program, mut start) = (format!("/proc/{process}/exe"), [0; 4096]);
            _ = fs::File::open(&program).and_then(|mut file| file.read(&mut start));
            // The note that holds Go's build id.
            if memchr::memmem::find(&start, b"\x04\0\0\0Go\0\0").is_some() {
                return Some(Runtime::Go);
            }
            fs::read_link(program).ok()?.file_name()?.to_str()?.starts_with("python").then_some(Runtime::Python)
        };
        let runtime =
            self.runtime.unwrap_or_else(|| self.processes().into_iter().find_map(of).unwrap_or(Runtime::Other));
        *self.runtime.insert(runtime)
    }
}

impl Task {
    pub(super) fn activity(&mut self, thread: Pid, shares_core: bool) -> Activity {
        let activity = self.by_call(thread);
        // A thread that another core is waking still shows the call that it waited in. And a read may be waiting for a disk.
        let is_sure = shares_core && !matches!(self.last_call.0, libc::SYS_read | libc::SYS_readv);
        let works = |stat: procfs::Stat| matches!(stat.state, b'R' | b'D');
        if activity == Activity::Idle && !is_sure && self.stat().is_some_and(works) { Activity::Busy } else { activity }
    }

    fn by_call(&mut self, thread: Pid) -> Activity {
        let mut line = [0; 256];
        let Some(line) = self.syscall.read(&mut line).and_then(|line| str::from_utf8(line).ok()) else {
            // The file needs the right to trace.
            return self.by_state(thread);
        };
        let mut words = line.split_ascii_whitespace();
        let Some(call) = words.next().and_then(|number| number.parse::<libc::c_long>().ok()) else {
            return Activity::Busy;
        };
        // A wait that was interrupted, as by a look at the stack, goes on under another number with the same arguments.
        let arguments = line.split_once(' ').map_or("", |(_, arguments)| arguments);
        if call != libc::SYS_restart_syscall || self.last_call.1 != arguments {
            self.last_call.0 = call;
            arguments.clone_into(&mut self.last_call.1);
        }
        let mut waits_on_nothing = |argument| words.nth(argument) == Some("0x0");
        let call = self.last_call.0;
        match call {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Activity::Sleeping,
            libc::SYS_ppoll if waits_on_nothing(1) => Activity::Sleeping,
            libc::SYS_pselect6 if waits_on_nothing(0) => Activity::Sleeping,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll if waits_on_nothing(1) => Activity::Sleeping,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select if waits_on_nothing(0) => Activity::Sleeping,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll | libc::SYS_select | libc::SYS_epoll_wait | libc::SYS_pause => Activity::Idle,
            libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Activity::Idle,
            libc::SYS_accept | libc::SYS_accept4 | libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg => {
                Activity::Idle
            }
            libc::SYS_futex | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_io_uring_enter => Activity::Idle,
            libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait | libc::SYS_io_getevents => Activity::Idle,
            libc::SYS_msgrcv | libc::SYS_semop | libc::SYS_semtimedop | libc::SYS_mq_timedreceive => Activity::Idle,
            // Workers take turns to accept by a file lock.
            libc::SYS_flock | libc::SYS_fcntl => Activity::Idle,
            libc::SYS_read | libc::SYS_readv => Activity::Idle,
            libc::SYS_restart_syscall | ..0 => self.by_state(thread),
            _ if self.stat().is_none_or(|stat| stat.state == b'Z') => Activity::Idle,
            _ => Activity::Busy,
        }
    }

    fn by_state(&mut self, thread: Pid) -> Activity {
        match self.stat().map(|stat| stat.state) {
            Some(b'S') if procfs::read(thread, "wchan").contains("nanosleep") => Activity::Sleeping,
            Some(b'S' | b'Z' | b'X' | b'T' | b'I') | None => Activity::Idle,
            Some(_) => Activity::Busy,
        }
    }
}
