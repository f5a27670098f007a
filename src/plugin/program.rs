//! One life of a plugin's process: a line of JSON in and a line out, each within a deadline.

use midfuzz_core::text::{inert, quote};
use midfuzz_targets::{Launch, Watch};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

/// The longest answer.
const MAX_LINE: usize = 16 << 20;
/// How much of the end of its standard error is kept.
const KEPT: usize = 2048;

pub(super) struct Program {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    errors: Option<ChildStderr>,
    heard: Vec<u8>,
    printed: Vec<u8>,
    asked: u64,
}

/// Why a program gave no answer. It is of no further use.
pub(super) struct Lapse {
    /// Worded alike for like lapses: `ended`.
    pub(super) what: String,
    pub(super) detail: String,
}

impl Lapse {
    pub(super) fn nonsense(detail: impl Into<String>) -> Lapse {
        Lapse { what: "gave an answer that does not fit the protocol".into(), detail: detail.into() }
    }

    fn of(what: impl Into<String>) -> Lapse {
        Lapse { what: what.into(), detail: String::new() }
    }
}

impl Program {
    pub(super) fn start(argv: &[String], folder: &Path) -> Result<Program, Lapse> {
        let unstarted = |detail: String| Lapse { what: "cannot be started".into(), detail };
        let file = Launch::new(argv.to_vec(), folder, Watch::Helper).program();
        let mut command = Command::new(file.ok_or_else(|| unstarted(format!("there is no program `{}`", argv[0])))?);
        command.arg0(&argv[0]).args(&argv[1..]).current_dir(folder).process_group(0).env("PYTHONUNBUFFERED", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Program::spawn(command).map_err(|error| unstarted(error.to_string()))
    }

    fn spawn(mut command: Command) -> io::Result<Program> {
        // The supervisor blocks SIGCHLD, which a child would inherit. One that is lost meanwhile is sent again.
        let mask = SigSet::from(Signal::SIGCHLD).thread_swap_mask(SigmaskHow::SIG_UNBLOCK)?;
        let child = command.spawn();
        mask.thread_set_mask()?;
        kill(Pid::this(), Signal::SIGCHLD)?;
        let mut child = child?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.ok_or(ErrorKind::BrokenPipe)?;
        for pipe in [input.as_fd(), output.as_fd(), errors.as_fd()] {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        Ok(Program { child, input, output, errors: Some(errors), heard: Vec::new(), printed: Vec::new(), asked: 0 })
    }

    /// Gives the request an `id`, and gives the answer that has it, without it.
    pub(super) fn ask(&mut self, mut request: Value, limit: Duration) -> Result<Value, Lapse> {
        self.asked += 1;
        request["id"] = self.asked.into();
        let line = self.exchange(format!("{request}\n").as_bytes(), limit)?;
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
        let unfit = |why: &str| Lapse::nonsense(format!("{why}: {}", quote(text.trim_ascii_end(), 200)));
        let mut answer: Value = serde_json::from_slice(text).map_err(|_| unfit("this line is not JSON"))?;
        match answer.as_object_mut().and_then(|keys| keys.remove("id")) {
            Some(id) if id == self.asked => Ok(answer),
            _ => Err(unfit(&format!("this line is not an object with the request's \"id\", {}", self.asked))),
        }
    }

    /// Writes and reads at once, so that neither end waits on a full pipe.
    fn exchange(&mut self, mut unsent: &[u8], limit: Duration) -> Result<Vec<u8>, Lapse> {
        let (deadline, mut buffer, mut searched) = (Instant::now() + limit, [0; 1 << 14], 0);
        let goes_on = |error: &io::Error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
        loop {
            match self.input.write(unsent) {
                Ok(size) => unsent = &unsent[size..],
                Err(error) if goes_on(&error) => {}
                // What it has said, or its end, tells more.
                Err(_) => unsent = &[],
            }
            while let Some(end) = self.heard[searched..].iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.heard.drain(..=searched + end).collect();
                searched = 0;
                if line.trim_ascii().is_empty() {
                    continue;
                }
                return if unsent.is_empty() {
                    Ok(line)
                } else {
                    Err(Lapse::nonsense("it answered before it was asked"))
                };
            }
            searched = self.heard.len();
            if searched > MAX_LINE {
                return Err(Lapse::nonsense(format!("a line is over the limit of {} MB", MAX_LINE >> 20)));
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(Lapse::of(format!("gave no answer in {}", humantime::format_duration(limit))));
            };
            let mut pipes = vec![PollFd::new(self.output.as_fd(), PollFlags::POLLIN)];
            pipes.extend(self.errors.as_ref().map(|errors| PollFd::new(errors.as_fd(), PollFlags::POLLIN)));
            pipes.extend((!unsent.is_empty()).then(|| PollFd::new(self.input.as_fd(), PollFlags::POLLOUT)));
            _ = ppoll(&mut pipes, Some(left.into()), None);
            self.read_errors(&mut buffer);
            match self.output.read(&mut buffer) {
                Ok(size @ 1..) => self.heard.extend_from_slice(&buffer[..size]),
                Err(error) if goes_on(&error) => {}
                _ => return Err(Lapse::of("ended")),
            }
        }
    }

    fn read_errors(&mut self, buffer: &mut [u8]) {
        match self.errors.as_mut().map(|errors| errors.read(buffer)) {
            Some(Ok(0)) => self.errors = None,
            Some(Ok(size)) => {
                self.printed.extend_from_slice(&buffer[..size]);
                self.printed.drain(..self.printed.len().saturating_sub(KEPT));
            }
            _ => {}
        }
    }

    /// The end of its standard error, indented and safe to show.
    pub(super) fn last_words(mut self) -> String {
        self.read_errors(&mut vec![0; 1 << 16]);
        inert(String::from_utf8_lossy(&self.printed).trim()).lines().map(|line| format!("\n    {line}")).collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // The supervisor reaps every child, after which its id may be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
