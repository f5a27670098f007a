//! Running a command with a deadline, and asserting on how it ended.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Only a backstop, so that a fault in midfuzz fails its test and does not hold up the rest.
fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(super::size(400, 1800))
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = deadline();
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub(crate) fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

/// A command in a process group of its own, as a shell starts it. It is killed when dropped.
pub(crate) struct Running {
    child: Child,
    line: String,
    output: [File; 2],
}

pub(crate) struct Ran {
    line: String,
    /// `None` if a signal ended it.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command, input: &str) -> Running {
        let line = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let output = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::piped()).stdout(output[0].try_clone().unwrap()).stderr(output[1].try_clone().unwrap());
        let mut child = command.process_group(0).spawn().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Running { child, line, output }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Standard output and error so far.
    pub(crate) fn printed(&self) -> String {
        let read = |file: &File| std::fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
        String::from_utf8_lossy(&self.output.each_ref().map(read).concat()).into_owned()
    }

    /// SIGKILL for the one process alone, and not for what it has started.
    pub(crate) fn kill(mut self) -> Ran {
        if !self.has_ended() {
            kill(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL).unwrap();
        }
        self.wait()
    }

    /// What a terminal does on Ctrl-C.
    pub(crate) fn interrupt(self) -> Ran {
        killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGINT).unwrap();
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Ran {
        let ended = comes_true(|| self.has_ended());
        _ = self.child.kill();
        let status = self.child.wait().unwrap().code();
        let [stdout, stderr] = self.output.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let ran = Ran { line: self.line.clone(), status, stdout, stderr };
        assert!(ended, "it did not end: {ran}");
        ran
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, Some(status), "{self}");
        self
    }

    /// Asserts that standard error has each of these.
    #[track_caller]
    pub(crate) fn says(self, parts: &[&str]) -> Ran {
        for part in parts {
            assert!(self.stderr.contains(part), "it does not say {part:?}: {self}");
        }
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not one JSON document, {error}: {self}"))
    }

    #[track_caller]
    pub(crate) fn count(&self, key: &str) -> u64 {
        self.json()[key].as_u64().unwrap_or_else(|| panic!("no count {key}: {self}"))
    }

    /// The findings of a run that must have just so many, and no inconclusive case.
    #[track_caller]
    pub(crate) fn finds<const N: usize>(&self) -> [Value; N] {
        assert_eq!(self.status, Some(i32::from(N > 0)), "{self}");
        assert_eq!(self.count("inconclusive"), 0, "{self}");
        assert_eq!(self.count("cases"), self.count("pass") + self.count("fail"), "{self}");
        assert!(self.count("cases") > 0 && (N > 0) == (self.count("fail") > 0), "{self}");
        let findings = self.json()["findings"].as_array().unwrap().clone();
        findings.try_into().unwrap_or_else(|_| panic!("there should be {N} findings: {self}"))
    }

    /// The one finding of a run, which must have shown on every try.
    #[track_caller]
    pub(crate) fn proves(&self, kind: &str, title: &str) -> Value {
        let [finding] = self.finds();
        assert_eq!(finding["kind"], kind, "{self}");
        assert!(finding["title"].as_str().unwrap().contains(title), "the title should have {title:?}: {self}");
        assert!(finding["proved"] == true && finding["tries"].as_u64() >= Some(3), "{self}");
        assert_eq!(finding["reproduced"], finding["tries"], "{self}");
        finding
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stdout = serde_json::from_str::<Value>(&self.stdout).map_or(self.stdout.clone(), |json| json.to_string());
        write!(f, "{}\nstatus: {:?}\nstdout: {stdout:.4000}\nstderr: {:.4000}", self.line, self.status, self.stderr)
    }
}
