//! The three processes around the inner one. Each is a subreaper that kills all below it as it ends, so whichever is
//! killed, another cleans up.

use super::namespaces::{self, Allowed};
use super::{Isolation, Plan, empty_dir};
use crate::procfs;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{self, ForkResult, Pid, getppid, pipe2, read, setpgid, write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::{fs, io};

/// Signals to the keeper that are meant for the inner process.
const PASSED_ON: [Signal; 6] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];

/// The exit status for "the run could not start or finish".
const COULD_NOT_FINISH: i32 = 3;

/// Forks the warden, init and the inner process, and returns in the last.
pub(super) fn descend(plan: &Plan, home: &Path) -> io::Result<Isolation> {
    let starter = getppid();
    let watched: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    let callers_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    crate::spawn::default_action(libc::SIGCHLD);
    let allowed = Allowed::probe();
    // The keeper writes signal numbers to the lifeline, and its end closes it. Init writes the inner wait status.
    let (lifeline, to_lifeline) = pipe2(OFlag::O_CLOEXEC)?;
    let (status, to_status) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    let (unshared, to_unshared) = pipe2(OFlag::O_CLOEXEC)?;
    let ids = namespaces::Ids::own();

    prctl::set_child_subreaper(true)?;
    if let Some(warden) = fork().inspect_err(|_| remove(home))? {
        drop(to_unshared);
        if read(&unshared, &mut [0]) == Ok(1) {
            ids.map(warden);
            _ = write(&to_lifeline, &[0]);
        }
        keep(starter, warden, &watched, &to_lifeline, &status, home);
    }

    drop((to_lifeline, status, unshared));
    prctl::set_child_subreaper(true)?;
    if allowed.user.is_ok() {
        namespaces::unshare_user()?;
        write(&to_unshared, &[0])?;
        read(&lifeline, &mut [0])?;
    }
    drop(to_unshared);
    if allowed.processes.is_ok() {
        namespaces::unshare_processes()?;
    }
    if let Some(init) = fork()? {
        // Out of the caller's group, so that it is left to clean up when that whole group is killed.
        _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        close_all_but(&[lifeline.as_raw_fd()]);
        attend(init, &lifeline, false);
        kill_descendants();
        remove(home);
        exit(0);
    }

    prctl::set_child_subreaper(true)?;
    if allowed.processes.is_ok() {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
    }
    let isolation = namespaces::isolate(plan, home, &allowed, ids);
    let inner = match (isolation, fork()?) {
        (isolation, None) => {
            callers_mask.thread_set_mask()?;
            return isolation;
        }
        (_, Some(inner)) => inner,
    };
    close_all_but(&[lifeline.as_raw_fd(), to_status.as_raw_fd()]);
    if let Some(ended) = attend(inner, &lifeline, true) {
        _ = write(&to_status, &ended.to_ne_bytes());
    }
    // The kernel empties a PID namespace when its init ends.
    if allowed.processes.is_err() {
        kill_descendants();
        remove(home);
    }
    exit(0)
}

/// The keeper's life.
fn keep(starter: Pid, warden: Pid, watched: &SigSet, lifeline: &OwnedFd, status: &OwnedFd, home: &Path) -> ! {
    close_all_but(&[lifeline.as_raw_fd(), status.as_raw_fd()]);
    // Not PR_SET_PDEATHSIG, which fires when the starter's *thread* ends.
    let starter_ended = pidfd(starter);
    if let Ok(signals) = SignalFd::with_flags(watched, SfdFlags::SFD_NONBLOCK) {
        while getppid() == starter && reap(warden).is_none() {
            let fds = [Some(signals.as_fd()), starter_ended.as_ref().map(AsFd::as_fd)];
            let mut fds: Vec<_> = fds.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            _ = poll(&mut fds, if starter_ended.is_some() { None } else { Some(100u16) });
            while let Ok(Some(signal)) = signals.read_signal() {
                if signal.ssi_signo != Signal::SIGCHLD as u32 {
                    _ = write(lifeline, &[signal.ssi_signo as u8]);
                }
            }
        }
    }
    kill_descendants();
    remove(home);
    let mut ended = [0; 4];
    if read(status, &mut ended) != Ok(4) {
        exit(COULD_NOT_FINISH);
    }
    let ended = i32::from_ne_bytes(ended);
    if libc::WIFEXITED(ended) {
        exit(libc::WEXITSTATUS(ended));
    }
    let number = libc::WTERMSIG(ended);
    if let Ok(signal) = Signal::try_from(number) {
        crate::spawn::default_action(number);
        _ = SigSet::from(signal).thread_unblock();
        _ = kill(Pid::this(), signal);
    }
    exit(128 + number)
}

/// Reaps until `child` ends, and gives its wait status; or until the keeper is gone.
fn attend(child: Pid, lifeline: &OwnedFd, pass_on: bool) -> Option<i32> {
    let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK).ok()?;
    loop {
        if let Some(status) = reap(child) {
            return Some(status);
        }
        let wanted = if pass_on { PollFlags::POLLIN } else { PollFlags::empty() };
        let mut fds = [PollFd::new(lifeline.as_fd(), wanted), PollFd::new(children.as_fd(), PollFlags::POLLIN)];
        _ = poll(&mut fds, None::<u16>);
        _ = children.read_signal();
        if fds[0].any() == Some(true) {
            let mut number = [0];
            if !pass_on || read(lifeline, &mut number) != Ok(1) {
                return None;
            }
            // A signal to the whole group, such as a terminal's Ctrl-C, has reached the inner process already.
            if let Some(signal) = Signal::try_from(i32::from(number[0])).ok().filter(|&signal| !take_pending(signal)) {
                _ = kill(child, signal);
            }
        }
    }
}

fn take_pending(signal: Signal) -> bool {
    SignalFd::with_flags(&signal.into(), SfdFlags::SFD_NONBLOCK).is_ok_and(|fd| matches!(fd.read_signal(), Ok(Some(_))))
}

/// Reaps every child that has ended, and gives the wait status of `child` if it is one.
fn reap(child: Pid) -> Option<i32> {
    std::iter::from_fn(|| crate::trace::wait(None, libc::WNOHANG)).find(|&(pid, _)| pid == child).map(|found| found.1)
}

fn kill_descendants() {
    loop {
        // Only children are killed, since their ids cannot be reused before they are reaped. Theirs come next round.
        let children = procfs::children(Pid::this());
        let killed: Vec<Pid> = children.into_iter().filter(|&child| kill(child, Signal::SIGKILL).is_ok()).collect();
        if killed.is_empty() {
            return;
        }
        crate::trace::wait(None, 0);
        while crate::trace::wait(None, libc::WNOHANG).is_some() {}
    }
}

fn remove(home: &Path) {
    _ = empty_dir(home).and_then(|()| fs::remove_dir(home));
}

/// The child's id in the parent, and `None` in the child.
pub(super) fn fork() -> Result<Option<Pid>, Errno> {
    // SAFETY: `enter` has checked that there is one thread, so the child inherits no held lock.
    Ok(match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Ends without flushing buffers that belong to the inner process.
pub(super) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes any value and touches no memory.
    unsafe { libc::_exit(code) }
}

fn pidfd(pid: Pid) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer, and a result that is not negative is a new descriptor that nothing else owns.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) as RawFd;
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    }
}

/// Lets go of the caller's descriptors, so that their peers see the inner process close them.
fn close_all_but(kept: &[RawFd]) {
    for fd in procfs::numbers("/proc/self/fd") {
        if fd != libc::STDERR_FILENO && !kept.contains(&fd) {
            // SAFETY: the processes that call this never return, so the owners of these descriptors never use
            // them again.
            unsafe { libc::close(fd) };
        }
    }
}
