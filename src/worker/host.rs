//! The user's commands for an attached target. They act on the real machine, and what they start is the user's to keep,
//! so the parent runs them on a worker's behalf, outside its sandbox.

use super::protocol::{receive, send};
use crate::campaign::{Campaign, Command};
use midfuzz_core::text::inert;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

/// Of a command's output, this much of the end is kept.
const MAX_OUTPUT: u64 = 4 << 20;

/// The worker's end.
pub(crate) struct Host {
    socket: UnixStream,
    /// The host's `/`, for a target whose socket or device the sandbox hides.
    pub(crate) root: Option<Rc<OwnedFd>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ran {
    /// `None` if it ran out of time.
    pub(crate) status: Option<i32>,
    pub(crate) output: Vec<u8>,
}

type Order = (Vec<String>, PathBuf, Duration);

impl Ran {
    /// Says what went wrong, unless the command exited 0.
    pub(crate) fn check(&self, role: &str, command: &Command) -> Result<(), String> {
        let how = match self.status {
            Some(0) => return Ok(()),
            Some(status) => format!("exited {status}"),
            None => "did not end in time".into(),
        };
        let said = inert(String::from_utf8_lossy(&self.output[self.output.len().saturating_sub(400)..]).trim());
        Err(format!("the {role} command `{}` {how}{}{said}", command.text, if said.is_empty() { "" } else { ": " }))
    }
}

impl Host {
    /// From standard input, before the sandbox is entered.
    pub(super) fn new(campaign: &Campaign) -> io::Result<Host> {
        let at_a_path = campaign.connect.iter().any(|address| !address.path.is_empty());
        let root = at_a_path.then(|| std::fs::File::open("/")).transpose()?.map(|root| Rc::new(root.into()));
        Ok(Host { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), root })
    }

    /// The inner error says why the command could not start.
    pub(crate) fn run(
        &mut self,
        argv: Vec<String>,
        folder: PathBuf,
        limit: Duration,
    ) -> io::Result<Result<Ran, String>> {
        send(&self.socket, &(argv, folder, limit))?;
        receive(&self.socket)
    }
}

/// The parent's end: serves one worker until it goes.
pub(super) fn serve(socket: &UnixStream) {
    while let Ok(order) = receive::<Order>(socket) {
        let ran = run(&order).map_err(|error| format!("cannot run `{}`: {error}", order.0.join(" ")));
        if send(socket, &ran).is_err() {
            return;
        }
    }
}

fn run((argv, folder, limit): &Order) -> io::Result<Ran> {
    // A file and not a pipe, because a daemon that the command starts keeps it open.
    let mut file = tempfile::tempfile()?;
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = std::process::Command::new(program);
    command.args(arguments).current_dir(folder).process_group(0).stdin(Stdio::null());
    let mut child = command.stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
    let (group, (ended, end)) = (Pid::from_raw(child.id() as i32), std::sync::mpsc::channel());
    std::thread::spawn(move || ended.send(child.wait()));
    let status = match end.recv_timeout(*limit) {
        Ok(status) => status.map(|status| status.code().or(status.signal().map(|signal| 128 + signal)))?,
        Err(_) => {
            _ = killpg(group, Signal::SIGKILL);
            None
        }
    };
    let mut output = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
    file.take(MAX_OUTPUT).read_to_end(&mut output)?;
    Ok(Ran { status, output })
}
