//! What to do at each event of a child or tracee: forks, signals and exits.

use super::tree::{FAULT_SIGNALS, Pause, Suspect, Task, Watched};
use super::{Supervisor, Tree};
use crate::fault::Death;
use crate::stack::{End, Modules, Stack};
use crate::{Exit, Watch, procfs, spawn, trace};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A handler that returns this many times to a fault that it has not mended never will.
const FUTILE_REPEATS: u32 = 100;
/// So that a storm of events cannot keep `pump` from returning. SIGCHLD or the timer brings it back.
const EVENTS_AT_ONCE: usize = 256;

impl Supervisor {
    pub(super) fn take_events(&mut self) {
        for _ in 0..EVENTS_AT_ONCE {
            // An orphan of an untraced target must be looked at before it is reaped, or its tree cannot be told.
            let mut next = None;
            if self.trees.values().any(|tree| !tree.traced && tree.watch != Watch::Helper) {
                next = trace::peek();
                let Some(pid) = next else { return };
                if self.tree_with(pid).is_none()
                    && let Some(tree) = spawn::tree_of(pid).and_then(|number| self.trees.get_mut(&number))
                    && !tree.traced
                {
                    tree.tasks.insert(pid, Task::new(pid, pid));
                }
            }
            let Some((thread, status)) = trace::wait(next, libc::WNOHANG) else { return };
            self.events += 1;
            self.take_event(thread, status);
        }
        _ = kill(Pid::this(), Signal::SIGCHLD);
    }

    fn tree_with(&self, thread: Pid) -> Option<u64> {
        self.trees.values().find(|tree| tree.tasks.contains_key(&thread)).map(|tree| tree.number)
    }

    pub(super) fn take_event(&mut self, thread: Pid, status: i32) {
        let Some(tree) = self.tree_with(thread).and_then(|number| self.trees.get_mut(&number)) else {
            self.early.remove(&thread);
            if libc::WIFSTOPPED(status) {
                let is_expected = spawn::tree_of(thread).is_none_or(|number| self.trees.contains_key(&number));
                if is_expected && status >> 16 != libc::PTRACE_EVENT_EXIT {
                    self.early.insert(thread, status);
                } else {
                    _ = kill(thread, Signal::SIGKILL);
                    trace::resume(thread, 0);
                }
            }
            return;
        };
        let handle = Tree(tree.number);
        if !libc::WIFSTOPPED(status) {
            tree.reaped(thread, Exit::from_wait_status(status));
            if tree.tasks.is_empty() {
                self.members(handle).into_iter().filter(|tree| tree.tasks.is_empty()).for_each(Watched::alarm);
            }
            return;
        }

        let signal = libc::WSTOPSIG(status);
        let Some(task) = tree.tasks.get_mut(&thread) else { return };
        let process = task.process;
        let is_wanted = task.pause != Pause::No;
        match status >> 16 {
            libc::PTRACE_EVENT_STOP if is_wanted => return task.pause = Pause::Stopped,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => return trace::listen(thread),
            // One of our own breakpoints.
            0 if is_wanted && signal == libc::SIGTRAP => return task.pause = Pause::Stopped,
            0 => {
                if FAULT_SIGNALS.contains(&signal) {
                    let is_fatal = tree.is_on_trial() && tree.signalled(thread, signal, &mut self.modules);
                    if is_fatal && self.options.hold_on_fault {
                        tree.held = Some(process);
                        return tree.tasks.get_mut(&thread).into_iter().for_each(|task| task.pause = Pause::Stopped);
                    }
                }
                return trace::resume(thread, signal);
            }
            event @ (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE) => {
                let Some(new) = trace::event_message(thread).map(Pid::from_raw) else { return };
                let is_thread =
                    event == libc::PTRACE_EVENT_CLONE && procfs::status(new, "Tgid") != Some(new.to_string());
                let owner = if is_thread { process } else { new };
                // It may have been killed and reaped before this event was taken.
                if self.early.contains_key(&new) || trace::is_awaited(new) {
                    tree.tasks.insert(new, Task::new(owner, new));
                }
                if tree.doomed {
                    _ = kill(owner, Signal::SIGKILL);
                }
                tree.habits.forks |= !is_thread;
                tree.note_fork(thread);
                tree.limit_processes(&self.options.limits);
                trace::resume(thread, 0);
                return self.early.remove(&new).into_iter().for_each(|status| self.take_event(new, status));
            }
            libc::PTRACE_EVENT_EXEC => {
                // A thread that calls exec takes over its process's id.
                trace::event_message(thread).and_then(|former| tree.tasks.remove(&Pid::from_raw(former)));
                tree.tasks.insert(thread, Task::new(thread, thread));
                tree.runtime = None;
            }
            libc::PTRACE_EVENT_EXIT => tree.exiting(thread, &mut self.modules),
            _ => {}
        }
        trace::resume(thread, 0);
    }
}

impl Watched {
    /// A thread is about to get a signal that means a fault. Says whether that is the end of it.
    fn signalled(&mut self, thread: Pid, signal: i32, modules: &mut Modules) -> bool {
        let (code, address) = trace::signal_info(thread);
        let from_processor = code > 0;
        let address = (from_processor && code != libc::SI_KERNEL && signal != libc::SIGFPE).then_some(address);
        let now =
            Death { exit: Exit::Signal(signal), who: procfs::name(thread), address, stack: Stack::of(thread, modules) };
        let registers = trace::registers(thread);
        let survivable = ["SigCgt", "SigIgn"].iter().any(|set| procfs::in_signal_set(thread, set, signal));

        // The first signal is the fault if this one comes from its handler, repeats it, or is it sent again.
        let process = self.tasks[&thread].process;
        let earlier = self.tasks.iter_mut().filter(|(_, task)| task.process == process).find_map(|(&other, task)| {
            let suspect = task.suspect.as_mut()?;
            let repeats = other == thread && suspect.registers == registers;
            suspect.repeats = if repeats { suspect.repeats + 1 } else { 0 };
            let sent_again = !from_processor && suspect.death.exit == now.exit;
            (repeats || sent_again || other == thread && now.stack.end == End::Handler).then_some(suspect)
        });
        match earlier {
            Some(earlier) if !survivable || earlier.repeats >= FUTILE_REPEATS => {
                self.death = Some(earlier.death.clone())
            }
            Some(_) => {}
            None if !survivable => self.death = Some(now),
            None => {
                let suspect = Box::new(Suspect { death: now, registers, repeats: 0 });
                self.tasks.entry(thread).and_modify(|task| task.suspect = Some(suspect));
            }
        }
        self.alarm();
        self.death.is_some()
    }

    /// A traced thread is about to end. Its memory can still be read, and its sockets are still open.
    fn exiting(&mut self, thread: Pid, modules: &mut Modules) {
        let Some(task) = self.tasks.get_mut(&thread) else { return };
        (task.exiting, task.pause) = (true, Pause::No);
        let (process, suspect) = (task.process, task.suspect.take());
        if thread == process {
            self.spent += procfs::cpu_time(process);
            let is_reader = self.watch == Watch::Once && process == self.first;
            self.habits.handles_faults |= is_reader && procfs::in_signal_set(process, "SigCgt", libc::SIGSEGV);
        }
        let Some(exit) = trace::event_message(thread).map(Exit::from_wait_status).filter(|_| self.is_on_trial()) else {
            return;
        };
        let is_last = self.tasks.values().all(|task| task.exiting);
        let is_telling = self.watch == Watch::Daemon && (exit != Exit::Code(0) || is_last);
        let stack = match (is_telling || suspect.is_some()) && trace::called_exit(thread) {
            true => Stack::of(thread, modules),
            false if thread == process => Stack::default(),
            false => return,
        };
        match suspect {
            Some(suspect) if stack.end == End::Handler => {
                self.death = Some(suspect.death);
                self.alarm();
            }
            _ => {
                let who = if is_telling { procfs::name(process) } else { self.name.clone() };
                self.note_end(Death { exit, who, address: None, stack });
            }
        }
    }

    fn reaped(&mut self, thread: Pid, exit: Exit) {
        let Some(task) = self.tasks.remove(&thread).filter(|task| task.process == thread) else { return };
        self.tasks.retain(|_, task| task.process != thread);
        self.searched_at = None;
        if thread == self.first && self.first_exit.is_none() {
            self.first_exit = Some(exit);
        }
        // What was seen as it began to end stands, unless its first thread had only ended early.
        if !task.exiting || exit != Exit::Code(0) && self.ending.as_ref().is_none_or(|(seen, _)| seen.exit != exit) {
            self.note_end(Death::unseen(exit, self.name.clone()));
        }
    }
}
