//! Handing a process that has faulted or hung to a debugger.

use super::{Supervisor, Tree};
use crate::trace;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

impl Supervisor {
    /// Runs a debugger on the caller's terminal, attached to the process that `hold_on_fault` kept, or else to the
    /// tree's oldest. `{pid}` in the command is replaced; without it, `-p PID` is added. Stop the tree afterwards.
    pub fn debug(&mut self, tree: Tree, debugger_argv: &[impl AsRef<str>]) -> io::Result<ExitStatus> {
        let gone = || io::Error::other("the target has already ended, so there is no process to debug");
        let watched = self.members(tree).ok_or_else(gone)?;
        let alive = watched.tasks.values().find(|task| !task.exiting).map(|task| task.process);
        let process = watched.held.or(alive).ok_or_else(gone)?;
        let mut argv: Vec<String> = debugger_argv.iter().map(|word| word.as_ref().to_owned()).collect();
        if argv.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the debugger's command is empty; try `gdb`"));
        }
        if !argv.iter().any(|word| word.contains("{pid}")) {
            argv.extend(["-p".into(), "{pid}".into()]);
        }

        // A process has one tracer at a time. SIGSTOP keeps it where it is between ours and the debugger.
        let threads = watched.threads_of(process);
        threads.iter().for_each(|&thread| _ = self.pause(tree, thread));
        kill(process, Signal::SIGSTOP)?;
        threads.into_iter().for_each(trace::detach);
        if let Some(watched) = self.trees.get_mut(&tree.0) {
            (watched.traced, watched.held) = (false, Some(process));
        }
        for _ in 0..1000 {
            if crate::procfs::Stat::of(process).is_none_or(|stat| stat.state == b'T') {
                break;
            }
            self.wait_for(Duration::from_millis(1));
        }

        // Ctrl-C is for the debugger now.
        let interrupt = SigSet::from(Signal::SIGINT);
        let mask = interrupt.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let mut command = Command::new(&argv[0]);
        command.args(argv[1..].iter().map(|word| word.replace("{pid}", &process.to_string())));
        // SAFETY: setting the signal mask is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        let status = command.status();
        _ = SignalFd::with_flags(&interrupt, SfdFlags::SFD_NONBLOCK).and_then(|pending| pending.read_signal());
        mask.thread_set_mask()?;
        status.map_err(|error| io::Error::new(error.kind(), format!("cannot run `{}`: {error}", argv[0])))
    }
}
