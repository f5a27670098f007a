//! Running a reader of files again and again, untraced, at the cost of a bare spawn or of an AFL fork.
//!
//! This can only tell that nothing went wrong. Whatever is not a prompt, plain exit is for a [`Supervisor`] to run again.

mod server;

use crate::fault::Death;
use crate::output::Output;
use crate::spawn::{Prepared, Spawn};
use crate::{Exit, Launch, Supervisor, trace};
use midfuzz_core::finding::Symptom;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, pipe2};
use server::Server;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// Less than the time between a supervisor's checks of limits, so a program that passes one gets no further here.
const PROMPT: Duration = Duration::from_millis(40);
/// The output is read once the program has ended. One that prints more than fits does not end.
const OUTPUT_ROOM: i32 = 1 << 20;

pub enum Lap {
    Exited(i32),
    /// By a signal. The symptom has no stack.
    Killed(Box<Symptom>),
    /// It was slow, or began a report, or could not be started.
    Unclear,
}

pub struct Sprinter {
    name: String,
    way: Way,
    /// The program's standard input, as we write it and as it reads it.
    input: Option<(File, File)>,
    printed: File,
    output: Output,
    buffer: Vec<u8>,
    /// What `way` has the numbers of.
    _lent: [OwnedFd; 2],
}

enum Way {
    Spawn(Box<Prepared>),
    Fork(Server),
}

/// A child that is the leader of its session.
struct Child {
    id: Pid,
    /// Readable once it has ended.
    end: OwnedFd,
}

impl Sprinter {
    /// With `has_input`, each lap gives the program its standard input. A fork server gets `patience` to come up.
    pub fn new(
        supervisor: &mut Supervisor,
        launch: &Launch,
        has_input: bool,
        patience: Duration,
    ) -> io::Result<Sprinter> {
        let program = launch.program().ok_or(io::ErrorKind::NotFound)?;
        let (printed, prints) = pipe2(OFlag::O_CLOEXEC)?;
        fcntl(&printed, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        _ = fcntl(&printed, FcntlArg::F_SETPIPE_SZ(OUTPUT_ROOM));
        let written = has_input.then(|| memfd_create("input", MFdFlags::MFD_CLOEXEC)).transpose()?;
        let stdin =
            File::open(written.as_ref().map_or("/dev/null".into(), |fd| format!("/proc/self/fd/{}", fd.as_raw_fd())))?;
        let (tree, descriptors) = supervisor.next_tree();
        let spawn = || Spawn {
            program: &program,
            argv: &launch.argv,
            // Every report then ends in a signal, even from a program that has closed its standard error.
            env: launch.environment(&program, None, true),
            cwd: &launch.cwd,
            stdio: [stdin.as_fd(), prints.as_fd(), prints.as_fd()],
            more: Vec::new(),
            tree,
            descriptors,
            traced: false,
        };
        let way = match Server::start(spawn(), patience) {
            Some(server) => Way::Fork(server),
            None => Way::Spawn(Box::new(spawn().prepare()?)),
        };
        Ok(Sprinter {
            name: crate::stack::file_name(&midfuzz_core::text::inert(&launch.argv[0])).to_owned(),
            way,
            input: written.map(|written| stdin.try_clone().map(|read| (written.into(), read))).transpose()?,
            printed: printed.into(),
            output: Output::default(),
            buffer: vec![0; 64 << 10],
            _lent: [stdin.into(), prints],
        })
    }

    /// Runs the program once. After an error this sprinter is of no more use.
    pub fn lap(&mut self, input: &[u8]) -> io::Result<Lap> {
        if let Some((written, read)) = &mut self.input {
            written.write_all_at(input, 0)?;
            written.set_len(input.len() as u64)?;
            read.rewind()?;
        }
        let exit = match &mut self.way {
            Way::Fork(server) => server.fork(PROMPT)?,
            Way::Spawn(prepared) => {
                let child = Child::of(prepared.start()?)?;
                let is_prompt = is_readable(child.end.as_fd(), PROMPT);
                child.reap().filter(|_| is_prompt)
            }
        };
        self.output = Output::default();
        while let Ok(size @ 1..) = self.printed.read(&mut self.buffer) {
            self.output.push(&self.buffer[..size], true);
            if size < self.buffer.len() {
                break;
            }
        }
        Ok(match exit {
            Some(Exit::Code(code)) if self.output.report.is_none() => Lap::Exited(code),
            Some(exit @ Exit::Signal(signal)) if signal != libc::SIGPIPE && self.output.report.is_none() => {
                let output = self.output.tail();
                Lap::Killed(Box::new(Death::unseen(exit, self.name.clone()).explain(&output).into_symptom(output)))
            }
            _ => Lap::Unclear,
        })
    }

    /// What the last lap printed.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.output.take()
    }
}

impl Child {
    fn of(id: Pid) -> io::Result<Child> {
        // SAFETY: takes no pointer, and gives a new descriptor that nothing else owns.
        let end = unsafe {
            Errno::result(libc::syscall(libc::SYS_pidfd_open, id.as_raw(), 0)).map(|fd| OwnedFd::from_raw_fd(fd as i32))
        };
        Ok(Child { id, end: end.inspect_err(|_| _ = reap(id))? })
    }

    fn reap(&self) -> Option<Exit> {
        reap(self.id)
    }
}

/// Ends a child that has not been reaped, and its group.
fn reap(child: Pid) -> Option<Exit> {
    _ = killpg(child, Signal::SIGKILL);
    trace::wait(Some(child), 0).map(|(_, status)| Exit::from_wait_status(status))
}

fn is_readable(fd: BorrowedFd, within: Duration) -> bool {
    let start = Instant::now();
    loop {
        let left = within.saturating_sub(start.elapsed());
        match ppoll(&mut [PollFd::new(fd, PollFlags::POLLIN)], Some(left.into()), None) {
            Err(Errno::EINTR) => {}
            ready => return ready == Ok(1),
        }
    }
}
