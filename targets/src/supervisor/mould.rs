//! A daemon that is held still as it waits for its first client, and made to fork a copy of itself for each case.
//!
//! It is stopped inside a system call, so the instruction for one lies just behind it. Each copy is made by running that
//! instruction as `clone`, and then goes on by making the daemon's own call anew.

use super::lifecycle::Event;
use super::tree::Watched;
use super::{Activity, Supervisor, Tree};
use crate::trace::{self, cpu};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// A copy is the supervisor's child, since the mould never reaps.
const CLONE_FLAGS: i32 = libc::CLONE_PARENT | libc::SIGCHLD;
/// A signal that comes at the wrong moment makes `clone` fail.
const TRIES: usize = 8;

/// It is a member of no tree, and is killed when dropped.
pub(super) struct Mould {
    process: Pid,
    /// As they are just before the call in which it waited.
    registers: libc::user_regs_struct,
}

impl Supervisor {
    /// Ends the tree's processes, and puts a new copy of the daemon in their place. The daemon is what the tree was at the
    /// first call, which waits until `deadline` for it to rest. The error says why it cannot be copied.
    pub fn renew(&mut self, tree: Tree, deadline: Instant) -> Result<(), String> {
        let mould = match self.trees.get_mut(&tree.0).and_then(|watched| watched.mould.take()) {
            Some(mould) => mould,
            None => self.hold_still(tree, deadline)?,
        };
        self.kill_members(tree);
        self.drain(tree);
        let copy = (0..TRIES).find_map(|_| mould.fork()).ok_or("it could not fork")?;
        let old = self.trees.remove(&tree.0).ok_or("it has ended")?;
        let mut new = Watched::new(old.number, old.name, old.watch, old.traced, copy, old.pipe);
        (new.mould, new.runtime) = (Some(mould), old.runtime);
        new.life.handle(&Event::Listening);
        self.trees.insert(tree.0, new);
        Ok(())
    }

    fn hold_still(&mut self, tree: Tree, deadline: Instant) -> Result<Mould, String> {
        if cfg!(not(target_arch = "x86_64")) {
            return Err("that works only on x86-64".into());
        }
        while Instant::now() < deadline {
            let activity = self.activity(tree);
            let watched = self.trees.get_mut(&tree.0).filter(|_| activity != Activity::Gone).ok_or("it has ended")?;
            match (watched.processes().len(), watched.tasks.len()) {
                _ if !watched.traced => return Err("that needs ptrace, which is not allowed here".into()),
                _ if activity == Activity::Busy => {}
                (1, 1) => {
                    let process = watched.processes()[0];
                    trace::interrupt(process);
                    let (_, status) = trace::wait(Some(process), 0).ok_or("it has ended")?;
                    let is_held = status >> 16 == libc::PTRACE_EVENT_STOP;
                    match trace::raw_registers(process).filter(|_| is_held).and_then(cpu::before_wait) {
                        Some(registers) => {
                            watched.tasks.clear();
                            watched.first_exit = Some(crate::Exit::Code(0));
                            return Ok(Mould { process, registers });
                        }
                        None => self.take_event(process, status),
                    }
                }
                (1, threads) => return Err(format!("it has {threads} threads, and a fork would have one")),
                (processes, _) => return Err(format!("it is {processes} processes, and a fork would be one")),
            }
            self.wait_for(Duration::from_micros(200));
        }
        Err("it never waits for input".into())
    }
}

impl Mould {
    /// The copy is running, and traced.
    fn fork(&self) -> Option<Pid> {
        trace::set_registers(self.process, cpu::cloning(self.registers, CLONE_FLAGS as u64))?;
        let (mut copy, mut edges) = (None, 0);
        // It stops as it enters the call and as it leaves. A signal for it is dropped.
        while edges < 2 {
            trace::resume_to_call(self.process);
            let (_, status) = trace::wait(Some(self.process), 0).filter(|(_, status)| libc::WIFSTOPPED(*status))?;
            match status >> 16 {
                libc::PTRACE_EVENT_FORK => copy = trace::event_message(self.process).map(Pid::from_raw),
                0 if libc::WSTOPSIG(status) == libc::SIGTRAP => edges += 1,
                _ => {}
            }
        }
        let (copy, _) = trace::wait(Some(copy?), 0)?;
        trace::set_registers(copy, self.registers)?;
        trace::resume(copy, 0);
        Some(copy)
    }
}

impl Drop for Mould {
    fn drop(&mut self) {
        if trace::is_awaited(self.process) {
            _ = kill(self.process, Signal::SIGKILL);
            trace::resume(self.process, 0);
            while trace::wait(Some(self.process), 0).is_some_and(|(_, status)| libc::WIFSTOPPED(status)) {
                trace::resume(self.process, 0);
            }
        }
    }
}
