//! Starting one process without copying the caller's memory, traced from its first instruction if asked.

use crate::{procfs, trace};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{Pid, pipe2};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, ptr};

/// Every process of a tree carries the tree's number, plus this, as its limit on file locks. Linux does not enforce
/// that limit, and unlike a session, a parent or an environment it survives all that a daemon does to detach itself.
const MARK: u64 = 1 << 40;

/// How late Linux may fire a timer, in nanoseconds. A supervisor asks for less, and its children would inherit that.
const USUAL_SLACK: libc::c_ulong = 50_000;

pub(crate) struct Spawn<'a> {
    pub(crate) program: &'a Path,
    pub(crate) argv: &'a [String],
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) cwd: &'a Path,
    pub(crate) stdio: [BorrowedFd<'a>; 3],
    /// Further descriptors, each with the number that it gets, which must be above those that we have.
    pub(crate) more: Vec<(BorrowedFd<'a>, RawFd)>,
    pub(crate) tree: u64,
    /// The soft limit on open files.
    pub(crate) descriptors: u64,
    pub(crate) traced: bool,
}

/// All that the child needs, made beforehand, since it shares our memory and must not allocate.
struct Orders {
    program: CString,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    cwd: CString,
    stdio: [RawFd; 3],
    more: Vec<(RawFd, RawFd)>,
    limits: [(Resource, libc::rlimit); 3],
    /// Read and write ends of a pipe that closes once the child is traced.
    gate: Option<[RawFd; 2]>,
    error: AtomicI32,
}

/// A program that can be started any number of times, for as long as its descriptors are open.
pub(crate) struct Prepared {
    orders: Orders,
    traced: bool,
    stack: Vec<u128>,
    /// What the orders point to.
    _words: [Vec<CString>; 2],
}

impl Spawn<'_> {
    pub(crate) fn start(&self) -> io::Result<Pid> {
        self.prepare()?.start()
    }

    pub(crate) fn prepare(&self) -> io::Result<Prepared> {
        let text = |text: &OsStr| CString::new(text.as_bytes());
        let argv = self.argv.iter().map(|word| text(word.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let env = self.env.iter().map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')));
        let env = env.collect::<Result<Vec<_>, _>>()?;
        let pointers = |all: &[CString]| all.iter().map(|one| one.as_ptr()).chain([ptr::null()]).collect();
        let limit = |resource, soft: u64| {
            let hard = getrlimit(resource).map_or(soft, |(_, hard)| hard);
            (resource, libc::rlimit { rlim_cur: soft.min(hard), rlim_max: hard })
        };
        let orders = Orders {
            program: text(self.program.as_ref())?,
            argv: pointers(&argv),
            env: pointers(&env),
            cwd: text(self.cwd.as_ref())?,
            stdio: self.stdio.map(|fd| fd.as_raw_fd()),
            more: self.more.iter().map(|(fd, number)| (fd.as_raw_fd(), *number)).collect(),
            limits: [
                limit(Resource::RLIMIT_LOCKS, MARK + self.tree),
                limit(Resource::RLIMIT_NOFILE, self.descriptors),
                // Too small for a core file, and the one value that also stops a piped core dump.
                limit(Resource::RLIMIT_CORE, 1),
            ],
            gate: None,
            error: AtomicI32::new(0),
        };
        Ok(Prepared { orders, traced: self.traced, stack: Vec::with_capacity(4096), _words: [argv, env] })
    }
}

impl Prepared {
    /// Returns once the program is running, in a session of its own.
    pub(crate) fn start(&mut self) -> io::Result<Pid> {
        let gate = self.traced.then(|| pipe2(OFlag::O_CLOEXEC)).transpose()?;
        self.orders.gate = gate.as_ref().map(|(read, write)| [read.as_raw_fd(), write.as_raw_fd()]);
        let (orders, top) = (&self.orders, self.stack.spare_capacity_mut().as_mut_ptr_range().end);
        let flags = libc::CLONE_VM | libc::SIGCHLD | if self.traced { 0 } else { libc::CLONE_VFORK };
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child runs `become_program` on its own stack and only reads `orders`, but for one atomic. Both
        // outlive its use of them: CLONE_VFORK, or else `follow_to_exec`, waits until it has called exec or ended.
        let child = unsafe { libc::clone(become_program, top.cast(), flags, ptr::from_ref(orders).cast_mut().cast()) };
        let child = Errno::result(child).map(Pid::from_raw).and_then(|child| match gate {
            Some(gate) => follow_to_exec(child, gate).map(|()| child),
            None => Ok(child),
        });
        mask.thread_set_mask()?;
        match orders.error.swap(0, Ordering::SeqCst) {
            0 => Ok(child?),
            error => {
                _ = child.map(|child| trace::wait(Some(child), 0));
                Err(io::Error::from_raw_os_error(error))
            }
        }
    }
}

fn follow_to_exec<T>(child: Pid, gate: T) -> Result<(), Errno> {
    if let Err(error) = trace::seize(child) {
        _ = nix::sys::signal::kill(child, nix::sys::signal::SIGKILL);
        trace::wait(Some(child), 0);
        return Err(error);
    }
    drop(gate);
    while let Some((_, status)) = trace::wait(Some(child), 0).filter(|(_, status)| libc::WIFSTOPPED(*status)) {
        trace::resume(child, 0);
        if status >> 16 == libc::PTRACE_EVENT_EXEC {
            return Ok(());
        }
    }
    Err(Errno::ECHILD)
}

extern "C" fn become_program(orders: *mut c_void) -> c_int {
    use libc::{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
    // SAFETY: `start` keeps the orders, and the strings that they point to, alive. Each call is a bare system call
    // with valid pointers, and signals are blocked until no handler of the parent's can be reached.
    unsafe {
        let orders = &*orders.cast::<Orders>();
        libc::setsid();
        libc::prctl(libc::PR_SET_TIMERSLACK, USUAL_SLACK);
        // Ignoring a signal first discards one that the terminal sent while we were still in its group.
        for signal in [SIGINT, SIGQUIT, SIGTSTP, SIGWINCH, SIGHUP, SIGTERM, SIGPIPE] {
            libc::signal(signal, libc::SIG_IGN);
            libc::signal(signal, libc::SIG_DFL);
        }
        if let Some([read, write]) = orders.gate {
            libc::close(write);
            libc::read(read, [0u8].as_mut_ptr().cast(), 1);
            // Under Yama, a debugger that is not an ancestor needs this.
            libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0);
        }
        // By way of copies, in case one of them is already 0, 1 or 2.
        let copies = orders.stdio.map(|fd| libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3));
        let ready = (0..).zip(copies).all(|(to, from)| libc::dup2(from, to) == to);
        for (resource, limit) in &orders.limits {
            libc::setrlimit(*resource as _, limit);
        }
        if ready && libc::chdir(orders.cwd.as_ptr()) == 0 {
            // Descriptors that midfuzz inherited lead out of the sandbox.
            libc::syscall(libc::SYS_close_range, 3, c_int::MAX, libc::CLOSE_RANGE_CLOEXEC);
            orders.more.iter().for_each(|&(from, to)| _ = libc::dup2(from, to));
            libc::sigprocmask(libc::SIG_SETMASK, SigSet::empty().as_ref(), ptr::null_mut());
            libc::execve(orders.program.as_ptr(), orders.argv.as_ptr(), orders.env.as_ptr());
        }
        orders.error.store(Errno::last_raw(), Ordering::SeqCst);
        libc::_exit(127)
    }
}

/// The number of the tree that a process descends from. It can be read until the process is reaped.
pub(crate) fn tree_of(pid: Pid) -> Option<u64> {
    let limits = procfs::read(pid, "limits");
    let soft = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?.split_whitespace().next()?;
    soft.parse::<u64>().ok()?.checked_sub(MARK)
}

/// Whether this process may trace its children.
pub(crate) fn probe_tracing() -> Result<(), Errno> {
    // SAFETY: the child makes only calls that are safe after a fork, and never returns.
    let child = unsafe {
        let parent = libc::getpid();
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            while libc::getppid() == parent {
                libc::pause();
            }
            libc::_exit(0);
        }
        Pid::from_raw(Errno::result(child)?)
    };
    let seized = trace::seize(child);
    _ = nix::sys::signal::kill(child, nix::sys::signal::SIGKILL);
    while trace::wait(Some(child), 0).is_some_and(|(_, status)| libc::WIFSTOPPED(status)) {
        trace::resume(child, 0);
    }
    seized
}

pub(crate) fn default_action(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
