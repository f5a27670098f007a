//! The fork server that `afl-cc` builds into a program. It talks in words of four bytes over two pipes: for each word
//! from us it forks, and gives the child's id and then its wait status.

use super::{Child, is_readable};
use crate::Exit;
use crate::spawn::Spawn;
use memchr::memmem;
use nix::fcntl::OFlag;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, pipe2};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

/// The server reads this descriptor, and writes the next.
const ORDERS: i32 = 198;
const MARK: &[u8] = b"__AFL_SHM_ID";
/// In a program that starts its server late, with `__AFL_INIT`.
const DEFERRED: &[u8] = b"##SIG_AFL_DEFER_FORKSRV##";
/// Since AFL++ 4.20 the first word is this with a version in its last byte.
const VERSIONED: u32 = 0x4146_4c00;
/// Before that, a first word with all of these bits reports an error.
const FAILED: u32 = 0xf800_008f;
/// A larger program is not searched for the marks, and a longer greeting is not read.
const LARGEST: u64 = 1 << 29;
const LONGEST_GREETING: usize = 1 << 24;

pub(super) struct Server {
    process: Child,
    orders: File,
    news: File,
    patience: Duration,
}

impl Server {
    /// `None` if the program has no server, or that does not come up.
    pub(super) fn start(spawn: Spawn, patience: Duration) -> Option<Server> {
        let is_small = spawn.program.metadata().ok()?.len() <= LARGEST;
        let program = is_small.then(|| std::fs::read(spawn.program).ok())??;
        let has = |mark| memmem::find(&program, mark).is_some();
        if !has(MARK) {
            return None;
        }
        let ((heard, orders), (news, told)) = (pipe2(OFlag::O_CLOEXEC).ok()?, pipe2(OFlag::O_CLOEXEC).ok()?);
        let mut spawn = Spawn { more: vec![(heard.as_fd(), ORDERS), (told.as_fd(), ORDERS + 1)], ..spawn };
        // Otherwise each child would look up the same symbols again.
        spawn.env.entry("LD_BIND_NOW".into()).or_insert("1".into());
        spawn.env.extend(has(DEFERRED).then(|| ("__AFL_DEFER_FORKSRV".into(), "1".into())));
        let process = Child::of(spawn.start().ok()?).ok()?;
        drop(spawn);
        drop((heard, told));
        let mut server = Server { process, orders: orders.into(), news: news.into(), patience };
        server.greet().ok().map(|()| server)
    }

    /// Takes none of the options that the server offers.
    fn greet(&mut self) -> io::Result<()> {
        let first = self.word()?;
        if first & !0xff != VERSIONED {
            return if first & FAILED == FAILED { Err(ErrorKind::Other.into()) } else { Ok(()) };
        }
        self.orders.write_all(&(!first).to_ne_bytes())?;
        // The options and their values end with the first word again.
        let (mut greeting, mut piece) = (Vec::new(), [0; 4096]);
        while !greeting.ends_with(&first.to_ne_bytes()) {
            let is_coming = greeting.len() < LONGEST_GREETING && is_readable(self.news.as_fd(), self.patience);
            match if is_coming { self.news.read(&mut piece)? } else { 0 } {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                size => greeting.extend(&piece[..size]),
            }
        }
        Ok(())
    }

    fn word(&mut self) -> io::Result<u32> {
        let mut word = [0; 4];
        if !is_readable(self.news.as_fd(), self.patience) || self.news.read(&mut word)? != word.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(u32::from_ne_bytes(word))
    }

    /// How a new child ended, if it did so in time.
    pub(super) fn fork(&mut self, within: Duration) -> io::Result<Option<Exit>> {
        self.orders.write_all(&[0; 4])?;
        let child = Pid::from_raw(self.word()? as i32);
        let is_prompt = is_readable(self.news.as_fd(), within);
        // The id is the target's word, so it must be shown to be its child.
        if !is_prompt && crate::procfs::children(self.process.id).contains(&child) {
            _ = kill(child, Signal::SIGKILL);
        }
        let status = self.word()? as i32;
        Ok(is_prompt.then(|| Exit::from_wait_status(status)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // One that has ended may have been reaped by the supervisor, and its id may be another's.
        if !is_readable(self.process.end.as_fd(), Duration::ZERO) {
            self.process.reap();
        }
    }
}
