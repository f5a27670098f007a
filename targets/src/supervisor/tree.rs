//! All that is known of one process tree, and finding its members where ptrace does not announce them.

use super::activity::Runtime;
use super::lifecycle::{Event, Lifecycle, State};
use super::limits::Breach;
use super::loose::{Habits, Server};
use crate::fault::Death;
use crate::output::Output;
use crate::procfs::{self, Reread, Stat};
use crate::trace::Registers;
use crate::{Exit, Watch, spawn};
use midfuzz_core::finding::Symptom;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use statig::prelude::*;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

/// Signals that mean a fault in whichever process gets them.
pub(super) const FAULT_SIGNALS: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];

pub(super) const PIPE_SIZE: usize = 65536;

pub(super) struct Watched {
    pub(super) number: u64,
    pub(super) name: String,
    pub(super) watch: Watch,
    pub(super) traced: bool,
    pub(super) life: StateMachine<Lifecycle>,
    pub(super) first: Pid,
    pub(super) first_exit: Option<Exit>,
    /// Every thread of every process, by its id.
    pub(super) tasks: BTreeMap<Pid, Task>,
    /// The newest process id on the host when `tasks` was last searched for.
    pub(super) searched_at: Option<u32>,
    /// That search may have missed a child whose id was taken, but whose fork had not finished.
    pub(super) search_in_doubt: bool,
    pub(super) runtime: Option<Runtime>,
    pub(super) server: Option<Server>,
    pub(super) habits: Habits,
    pub(super) mould: Option<super::mould::Mould>,
    /// The processor time of processes that have ended.
    pub(super) spent: Duration,

    pub(super) pipe: Option<File>,
    pub(super) output: Output,
    pub(super) last_output: Instant,

    /// The first death by a signal that means a fault.
    pub(super) death: Option<Death>,
    /// The latest end of a process, and when it was.
    pub(super) ending: Option<(Death, Instant)>,
    /// A process has ended badly since the report in `output` began.
    pub(super) died_reporting: bool,
    pub(super) breach: Option<Breach>,
    /// The process that is kept for a debugger.
    pub(super) held: Option<Pid>,
    /// We have asked it to end.
    pub(super) dismissed: bool,
    /// We are killing it.
    pub(super) doomed: bool,
}

pub(super) struct Task {
    pub(super) process: Pid,
    pub(super) syscall: Reread,
    /// The system call that it was last seen in, with its arguments and place.
    pub(super) last_call: (libc::c_long, String),
    pub(super) stat: Reread,
    pub(super) exiting: bool,
    pub(super) pause: Pause,
    pub(super) suspect: Option<Box<Suspect>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pause {
    No,
    Wanted,
    Stopped,
}

/// A fault signal that went to the program's own handler. It is a fault only if the program does not recover.
pub(super) struct Suspect {
    pub(super) death: Death,
    pub(super) registers: Option<Registers>,
    /// How many times running it has come with the same registers.
    pub(super) repeats: u32,
}

impl Task {
    pub(super) fn new(process: Pid, thread: Pid) -> Task {
        let file = |name| Reread::new(format!("/proc/{process}/task/{thread}/{name}"));
        let (syscall, stat) = (file("syscall"), file("stat"));
        let last_call = Default::default();
        Task { process, syscall, last_call, stat, exiting: false, pause: Pause::No, suspect: None }
    }

    pub(super) fn stat(&mut self) -> Option<Stat> {
        Stat::parse(self.stat.read(&mut [0; 1024])?)
    }
}

impl Watched {
    pub(super) fn new(
        number: u64,
        name: String,
        watch: Watch,
        traced: bool,
        first: Pid,
        pipe: Option<File>,
    ) -> Watched {
        Watched {
            number,
            name,
            watch,
            traced,
            life: Lifecycle::default().state_machine(),
            first,
            first_exit: None,
            tasks: [(first, Task::new(first, first))].into(),
            searched_at: None,
            search_in_doubt: false,
            runtime: None,
            server: None,
            habits: Habits::default(),
            mould: None,
            spent: Duration::ZERO,
            pipe,
            output: Output::default(),
            last_output: Instant::now(),
            death: None,
            ending: None,
            died_reporting: false,
            breach: None,
            held: None,
            dismissed: false,
            doomed: false,
        }
    }

    pub(super) fn symptom(&self) -> Option<&Symptom> {
        match self.life.state() {
            State::Failed { symptom } => Some(symptom),
            _ => None,
        }
    }

    pub(super) fn is_faulting(&self) -> bool {
        matches!(self.life.state(), State::Faulting {})
    }

    /// Whether what happens from now on could still be its first fault.
    pub(super) fn is_on_trial(&self) -> bool {
        self.watch != Watch::Helper && !self.doomed && self.death.is_none() && self.symptom().is_none()
    }

    pub(super) fn alarm(&mut self) {
        if self.watch != Watch::Helper {
            self.life.handle(&Event::Alarmed);
        }
    }

    pub(super) fn processes(&self) -> Vec<Pid> {
        self.tasks.iter().filter(|(thread, task)| **thread == task.process).map(|(&process, _)| process).collect()
    }

    pub(super) fn threads_of(&self, process: Pid) -> Vec<Pid> {
        self.tasks.iter().filter(|(_, task)| task.process == process).map(|(&thread, _)| thread).collect()
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        // An untraced process may have been reaped by its own parent, and its id given to another.
        let is_ours = |&process: &Pid| self.traced || spawn::tree_of(process) == Some(self.number);
        self.processes().into_iter().filter(is_ours).for_each(|process| _ = kill(process, signal));
    }

    pub(super) fn hear(&mut self, bytes: &[u8]) {
        self.last_output = Instant::now();
        self.output.push(bytes, self.watch != Watch::Helper);
        if self.output.report.is_some() {
            self.alarm();
        }
    }

    /// Takes what the pipe holds, but does not keep up with a flood.
    pub(super) fn read_pipe(&mut self, buffer: &mut [u8]) {
        while let Some(pipe) = &mut self.pipe {
            match pipe.read(buffer) {
                Ok(0) => self.pipe = None,
                Ok(length) => return self.hear(&buffer[..length]),
                Err(_) => return,
            }
        }
    }

    /// A process is ending, or has ended, in this way.
    pub(super) fn note_end(&mut self, death: Death) {
        if !self.is_on_trial() {
            return;
        }
        if death.exit != Exit::Code(0) {
            self.read_pipe(&mut [0; PIPE_SIZE]);
            self.died_reporting |= self.output.report.is_some();
        }
        if matches!(death.exit, Exit::Signal(signal) if FAULT_SIGNALS.contains(&signal)) {
            self.death = Some(death);
            return self.alarm();
        }
        // A wrapper, such as a shell, passes on the status of the process that matters.
        let passes_on = |(earlier, at): &(Death, Instant)| {
            let as_code = if let Exit::Signal(signal) = earlier.exit { Exit::Code(128 + signal) } else { earlier.exit };
            death.exit != Exit::Code(0)
                && [earlier.exit, as_code].contains(&death.exit)
                && at.elapsed().as_millis() < 250
        };
        if !self.ending.as_ref().is_some_and(passes_on) {
            self.ending = Some((death, Instant::now()));
        }
    }

    /// Adds the threads and descendants of an untraced process.
    pub(super) fn adopt(&mut self, process: Pid) {
        let mut found = vec![process];
        while let Some(process) = found.pop() {
            for thread in procfs::threads(process) {
                self.tasks.entry(thread).or_insert_with(|| Task::new(process, thread));
            }
            found.extend(procfs::children(process).into_iter().filter(|child| !self.tasks.contains_key(child)));
        }
    }

    /// Without ptrace: sees which processes have begun to end. That comes before their sockets close, whereas they can
    /// be waited for only afterwards.
    pub(super) fn notice_ends(&mut self) {
        let mut ends = Vec::new();
        self.tasks.retain(|&thread, task| {
            let Some(stat) = task.stat() else { return thread == self.first && self.first_exit.is_none() };
            if stat.exiting && !std::mem::replace(&mut task.exiting, true) && thread == task.process {
                ends.push(Death::unseen(Exit::from_wait_status(stat.exit_status), procfs::name(thread)));
            }
            true
        });
        ends.into_iter().for_each(|death| self.note_end(death));
    }
}
