//! The supervisor: starts process trees, follows all that happens in them from one descriptor, and ends them.

mod activity;
mod debug;
mod events;
mod hang;
mod judge;
mod lifecycle;
pub(crate) mod limits;
mod loose;
mod mould;
mod start;
mod tree;

pub use activity::Activity;
pub use limits::{Limits, Usage};
pub use loose::Habits;
pub use start::StartError;

use crate::procfs::{self, Reread};
use crate::stack::Modules;
use crate::{Exit, spawn};
use midfuzz_core::finding::Symptom;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::{Pid, geteuid};
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use tree::Watched;

/// How often limits are checked.
const TICK: Duration = Duration::from_millis(50);
/// How long a killed process may take to go. Only one stuck in the kernel takes longer.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

// What epoll reports; any other value is the number of a tree with output.
const CHILDREN: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;
const LOGS: u64 = u64::MAX - 2;

#[derive(Clone, Debug)]
pub struct Options {
    /// Use ptrace where the host allows it.
    pub trace: bool,
    pub limits: Limits,
    /// Keep a process that faults or hangs stopped there, for [`Supervisor::debug`].
    pub hold_on_fault: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { trace: true, limits: Limits::default(), hold_on_fault: false }
    }
}

/// A started program and all that descends from it. Once stopped, it reads as gone, with no output or symptom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tree(u64);

/// A process has one at a time, and one thread. It blocks SIGCHLD and reaps every child, so start others through it or
/// wait for them before calling it again. Dropping it stops every tree.
pub struct Supervisor {
    options: Options,
    lost: Vec<String>,
    epoll: Epoll,
    children: SignalFd,
    timer: TimerFd,
    logs: Option<Logs>,
    null: File,
    /// The soft limit on open files that programs start with.
    descriptors: u64,
    newest_process: Reread,
    trees: BTreeMap<u64, Watched>,
    started: u64,
    /// Wait statuses of new threads that stopped before their parents announced them.
    early: HashMap<Pid, i32>,
    /// How many child events there have been.
    events: u64,
    modules: Modules,
    /// The last report of leaks, in parts.
    leaks: Vec<String>,
    buffer: Vec<u8>,
    /// This process is pinned to one core, and so is all that it starts.
    shares_core: bool,
    /// How many more times it will not give way.
    stubborn: u128,
}

/// The folder in which sanitizers write their reports, as `TREE.PID`.
struct Logs {
    folder: tempfile::TempDir,
    changes: Inotify,
    open: HashMap<std::ffi::OsString, (u64, File)>,
}

impl Logs {
    fn new() -> io::Result<Logs> {
        let folder = tempfile::Builder::new().prefix("reports-").tempdir_in(crate::sandbox::private_dir())?;
        let changes = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        changes.add_watch(folder.path(), AddWatchFlags::IN_MODIFY)?;
        Ok(Logs { folder, changes, open: HashMap::new() })
    }
}

impl Supervisor {
    pub fn new(mut options: Options) -> io::Result<Supervisor> {
        spawn::default_action(libc::SIGCHLD);
        let child_signal = SigSet::from(Signal::SIGCHLD);
        child_signal.thread_block()?;
        nix::sys::prctl::set_child_subreaper(true)?;
        // Linux would make each nap 50 microseconds longer, which is as long as many a case.
        _ = nix::sys::prctl::set_timerslack(1000);

        let refusal = match options.trace {
            false => None,
            true if crate::switched_on("MIDFUZZ_NO_PTRACE") => Some("MIDFUZZ_NO_PTRACE is set".to_owned()),
            true => spawn::probe_tracing().err().map(|error| format!("this host forbids ptrace: {}", error.desc())),
        };
        options.trace &= refusal.is_none();
        let lost = refusal.map(|why| {
            format!(
                "Crashes and hangs have no stack, so different faults may be grouped as one, and the crash of a child \
                 that the target reaps itself can be missed ({why}). A sanitizer build gives both back."
            )
        });

        // Each watched thread keeps up to two /proc files open.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65536).max(soft), hard);

        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let children = SignalFd::with_flags(&child_signal, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        epoll.add(&children, EpollEvent::new(EpollFlags::EPOLLIN, CHILDREN))?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        timer.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?;
        epoll.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, TIMER))?;
        // A daemon started by real root may become a user who cannot write there. Standard error serves then.
        let logs = if geteuid().is_root() { None } else { Logs::new().ok() };
        if let Some(logs) = &logs {
            epoll.add(&logs.changes, EpollEvent::new(EpollFlags::EPOLLIN, LOGS))?;
        }
        Ok(Supervisor {
            // Room to pass the limit, so that a leak is seen and does not just make calls fail.
            descriptors: options.limits.descriptors.saturating_add(24).max(soft.min(1024)),
            options,
            lost: lost.into_iter().collect(),
            epoll,
            children,
            timer,
            logs,
            null: File::open("/dev/null")?,
            newest_process: Reread::new("/proc/loadavg".into()),
            trees: BTreeMap::new(),
            started: 0,
            early: HashMap::new(),
            events: 0,
            modules: Modules::default(),
            leaks: Vec::new(),
            buffer: vec![0; tree::PIPE_SIZE],
            shares_core: crate::sandbox::cores().len() == 1,
            stubborn: 0,
        })
    }

    /// Sentences for the user on what this host does not allow, and what that costs.
    pub fn lost(&self) -> Vec<String> {
        self.lost.clone()
    }

    /// Does the work that is waiting, and never blocks. A traced process stands still at each fork, signal and exit
    /// until this is called, so call it whenever the descriptor is readable.
    pub fn pump(&mut self) {
        let mut ready = [EpollEvent::empty(); 32];
        let count = self.epoll.wait(&mut ready, EpollTimeout::ZERO).unwrap_or(0);
        for event in &ready[..count] {
            match event.data() {
                CHILDREN => {
                    _ = self.children.read_signal();
                    self.take_events();
                }
                TIMER => {
                    _ = nix::unistd::read(&self.timer, &mut [0; 8]);
                    self.take_events();
                    for number in self.trees.keys().copied().collect::<Vec<_>>() {
                        self.gather(Tree(number));
                        self.search_again(Tree(number));
                        self.usage(Tree(number));
                    }
                }
                LOGS => self.read_logs(),
                number => self.trees.get_mut(&number).into_iter().for_each(|tree| tree.read_pipe(&mut self.buffer)),
            }
        }
    }

    /// Blocks until there is work or it is `until`, then pumps.
    pub fn wait(&mut self, until: Instant) {
        let left = until.saturating_duration_since(Instant::now()).min(Duration::from_secs(3600));
        _ = ppoll(&mut [PollFd::new(self.epoll.0.as_fd(), PollFlags::POLLIN)], Some(left.into()), None);
        self.pump();
    }

    fn wait_for(&mut self, time: Duration) {
        self.wait(Instant::now() + time);
    }

    fn read_logs(&mut self) {
        let Some(logs) = &mut self.logs else { return };
        for name in logs.changes.read_events().unwrap_or_default().into_iter().filter_map(|change| change.name) {
            let path = logs.folder.path().join(&name);
            let number = name.to_str().and_then(|name| name.split('.').next()?.parse().ok());
            if let Some(number) = number
                && !logs.open.contains_key(&name)
                && path.is_file()
                && let Ok(file) = File::open(&path)
            {
                logs.open.insert(name.clone(), (number, file));
            }
            if let Some((number, file)) = logs.open.get_mut(&name)
                && let Some(tree) = self.trees.get_mut(number)
            {
                let mut new = Vec::new();
                _ = file.take(1 << 20).read_to_end(&mut new);
                tree.hear(&new);
            }
        }
    }

    /// Reads what a tree has printed up to now.
    fn drain(&mut self, tree: Tree) -> Option<&mut Watched> {
        self.read_logs();
        let watched = self.trees.get_mut(&tree.0)?;
        watched.read_pipe(&mut self.buffer);
        Some(watched)
    }

    /// How the tree's first process ended, once it has. Others may still run.
    pub fn exit(&mut self, tree: Tree) -> Option<Exit> {
        self.pump();
        self.trees.get(&tree.0)?.first_exit
    }

    /// What the tree has printed since the last call; of a flood, at least the last megabyte.
    pub fn take_output(&mut self, tree: Tree) -> Vec<u8> {
        self.pump();
        self.trees.get_mut(&tree.0).map(|tree| tree.output.take()).unwrap_or_default()
    }

    /// The end of what the tree has printed, safe to show.
    pub fn output(&mut self, tree: Tree) -> String {
        self.drain(tree).map(|tree| tree.output.tail()).unwrap_or_default()
    }

    /// Asks the tree to end with SIGTERM, and stops it once it has or at the deadline, or up to ten times as late
    /// while it is busy. Gives its first fault, which may be a leak report or a crash on the way out.
    pub fn finish(&mut self, tree: Tree, deadline: Instant) -> Option<Symptom> {
        let mut symptom = self.symptom(tree);
        if symptom.is_none() {
            let watched = self.members(tree)?;
            watched.dismissed = true;
            watched.signal_all(Signal::SIGTERM);
            // A report of leaks takes its time on a loaded machine.
            let latest = deadline + deadline.saturating_duration_since(Instant::now()) * 9;
            while self.members(tree).is_some_and(|tree| !tree.tasks.is_empty())
                && (Instant::now() < deadline || Instant::now() < latest && self.activity(tree) == Activity::Busy)
            {
                self.wait(deadline.max(Instant::now() + TICK));
            }
            symptom = self.symptom(tree);
        }
        self.stop(tree);
        symptom
    }

    /// Kills and reaps every process of the tree, and forgets it.
    pub fn stop(&mut self, tree: Tree) {
        self.kill_members(tree);
        self.trees.remove(&tree.0);
        // A child whose parent was killed in the act of forking was never announced.
        for &thread in self.early.keys().filter(|&&thread| spawn::tree_of(thread) == Some(tree.0)) {
            _ = kill(thread, Signal::SIGKILL);
        }
        self.take_events();
        if let Some(Logs { folder, open, .. }) = &mut self.logs {
            open.retain(|name, (number, _)| *number != tree.0 || fs::remove_file(folder.path().join(name)).is_err());
        }
    }

    fn kill_members(&mut self, tree: Tree) {
        let deadline = Instant::now() + KILL_PATIENCE;
        self.gather(tree);
        while let Some(watched) = self.members(tree).filter(|tree| !tree.tasks.is_empty() && Instant::now() < deadline)
        {
            watched.kill();
            self.wait_for(Duration::from_millis(5));
        }
    }

    /// As `members`, but makes sure of a search that was made while the tree may have been forking.
    fn search_again(&mut self, tree: Tree) -> Option<&mut Watched> {
        let watched = self.trees.get_mut(&tree.0)?;
        let in_doubt = watched.search_in_doubt;
        if in_doubt {
            watched.searched_at = None;
        }
        let watched = self.members(tree)?;
        watched.search_in_doubt &= !in_doubt;
        Some(watched)
    }

    /// The tree, with its list of threads brought up to date.
    fn members(&mut self, tree: Tree) -> Option<&mut Watched> {
        let watched = self.trees.get_mut(&tree.0)?;
        if !watched.traced {
            let mut line = [0; 128];
            let newest = self.newest_process.read(&mut line).and_then(|line| {
                str::from_utf8(line).ok()?.split_ascii_whitespace().next_back()?.parse().ok().filter(|&pid| pid > 0)
            });
            watched.notice_ends();
            if newest.is_none() || std::mem::replace(&mut watched.searched_at, newest) != newest {
                watched.search_in_doubt = true;
                watched.processes().into_iter().for_each(|process| watched.adopt(process));
                // Orphans come to us. They are looked for last, since a parent may end during the search.
                for child in procfs::children(Pid::this()) {
                    let known = self.trees.values().any(|tree| tree.tasks.contains_key(&child));
                    if !known && spawn::tree_of(child) == Some(tree.0) {
                        self.trees.get_mut(&tree.0)?.adopt(child);
                    }
                }
            }
        }
        self.trees.get_mut(&tree.0)
    }
}

impl Watched {
    fn kill(&mut self) {
        self.doomed = true;
        if self.first_exit.is_none() {
            _ = killpg(self.first, Signal::SIGKILL);
        }
        self.signal_all(Signal::SIGKILL);
        self.searched_at = None;
    }
}

impl AsFd for Supervisor {
    /// Readable when [`Supervisor::pump`] has work.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        while let Some(&number) = self.trees.keys().next() {
            self.stop(Tree(number));
        }
    }
}
