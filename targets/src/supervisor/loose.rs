//! Letting a fork server's children run untraced. Each stop of a tracee costs a turn of the scheduler, and a short case
//! has four. A child that is slow is taken in again, and one that crashes takes its server with it.

use super::tree::{Task, Watched};
use super::{Supervisor, Tree};
use crate::{procfs, trace};
use nix::unistd::Pid;

/// So many children are traced first. If one of them starts a thread or a process, all the rest are too.
const ON_PROBATION: u32 = 64;

pub(super) struct Server {
    process: Pid,
    children: u32,
}

/// What a traced program has done that could hide a fault from whoever sees only its exit.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Habits {
    pub forks: bool,
    /// It had a handler for SIGSEGV as it ended.
    pub handles_faults: bool,
}

impl Supervisor {
    pub fn habits(&self, tree: Tree) -> Habits {
        self.trees.get(&tree.0).map(|watched| watched.habits).unwrap_or_default()
    }

    /// Says that this process forks a child for each case, and dies of whatever kills one.
    pub fn trust_fork_server(&mut self, tree: Tree, process: i32) {
        if let Some(watched) = self.trees.get_mut(&tree.0).filter(|_| !self.options.hold_on_fault) {
            watched.server = Some(Server { process: Pid::from_raw(process), children: 0 });
        }
    }

    /// Whether a fault would now come with its fork server's stack, and not its own.
    pub fn is_loose(&self, tree: Tree) -> bool {
        self.trees.get(&tree.0).and_then(Watched::loose_server).is_some()
    }

    /// Traces the children that run loose now.
    pub fn gather(&mut self, tree: Tree) {
        let Some(watched) = self.trees.get_mut(&tree.0) else { return };
        let mut found = watched.loose_server().map_or(Vec::new(), procfs::children);
        while let Some(process) = found.pop() {
            for thread in procfs::threads(process) {
                if !watched.tasks.contains_key(&thread) && trace::seize(thread).is_ok() {
                    watched.tasks.insert(thread, Task::new(process, thread));
                }
            }
            found.extend(procfs::children(process));
        }
    }
}

impl Watched {
    fn loose_server(&self) -> Option<Pid> {
        self.server.as_ref().filter(|server| server.children >= ON_PROBATION).map(|server| server.process)
    }

    /// A thread stands still, having started another.
    pub(super) fn note_fork(&mut self, thread: Pid) {
        match &mut self.server {
            Some(server) if server.process == thread => {
                server.children += 1;
                if server.children == ON_PROBATION {
                    trace::leave_children(thread);
                }
            }
            server => _ = server.take_if(|server| server.children < ON_PROBATION),
        }
    }
}
