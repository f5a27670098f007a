//! The socket that a program's hooks call, with a line for each of its processes.
//!
//! It has a name and is not inherited, so it is found behind scripts, and by daemons that close every descriptor.
//! While it is closed, hooks change nothing and do not wait.

use super::frame::{self, Call, Foresight, Layout, Mode, Read};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read as _, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

// What epoll reports; any other value is a caller.
const OTHER: u64 = u64::MAX;
const LISTENER: u64 = u64::MAX - 1;

/// One process of the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caller(u64);

pub struct Board {
    name: String,
    epoll: Epoll,
    listener: Option<UnixListener>,
    setup: Vec<u8>,
    lines: BTreeMap<u64, Line>,
    callers: u64,
    calls: VecDeque<(Caller, Call, usize)>,
    buffer: Vec<u8>,
}

struct Line {
    socket: UnixStream,
    process: i32,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    /// How much of the outbox has gone.
    sent: usize,
    awaits_room: bool,
}

impl Board {
    /// Closed at first. Each wait also ends when `other` is readable.
    pub fn new(layouts: &[Layout], other: BorrowedFd) -> io::Result<Board> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(other, EpollEvent::new(EpollFlags::EPOLLIN, OTHER))?;
        Ok(Board {
            name: format!("midfuzz-hooks-{:016x}", RandomState::new().hash_one(0)),
            epoll,
            listener: None,
            setup: frame::setup(layouts),
            lines: BTreeMap::new(),
            callers: 0,
            calls: VecDeque::new(),
            buffer: vec![0; 256 << 10],
        })
    }

    /// For the program's environment.
    pub fn variable(&self) -> (String, String) {
        // A program that holds this name as it is counts as having the shim, and midfuzz is its own demo's target.
        ("midfuzz_hooks".to_uppercase(), self.name.clone())
    }

    /// With a `mode`, processes are asked to say when they are [ready](Call::Ready), until one has.
    pub fn open(&mut self, mode: Option<Mode>) -> io::Result<()> {
        self.close();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&self.name)?)?;
        listener.set_nonblocking(true)?;
        self.epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
        (self.listener, self.setup[0]) = (Some(listener), frame::letter_of(mode));
        Ok(())
    }

    pub fn close(&mut self) {
        self.listener = None;
        self.lines.clear();
        self.calls.clear();
    }

    /// Waits until there is news or the time is up, to the millisecond. True if the other descriptor is readable.
    pub fn poll(&mut self, timeout: Duration) -> io::Result<bool> {
        let mut ready = [EpollEvent::empty(); 16];
        let timeout = if self.has_calls() { Duration::ZERO } else { timeout };
        let count = match self.epoll.wait(&mut ready, EpollTimeout::try_from(timeout).unwrap_or(EpollTimeout::MAX)) {
            Err(Errno::EINTR) => 0,
            count => count?,
        };
        for event in &ready[..count] {
            match event.data() {
                OTHER => {}
                LISTENER => self.accept()?,
                caller => {
                    self.flush(caller);
                    self.receive(caller);
                }
            }
        }
        Ok(ready[..count].iter().any(|event| event.data() == OTHER))
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// With the number of hooks that had gone as foreseen in this case before it.
    pub fn next_call(&mut self) -> Option<(Caller, Call, usize)> {
        self.calls.pop_front()
    }

    /// The id of a caller that has not hung up.
    pub fn process(&self, caller: Caller) -> Option<i32> {
        Some(self.lines.get(&caller.0)?.process)
    }

    /// `None` lets the caller go on as it was.
    pub fn answer(&mut self, caller: Caller, vector: Option<&[u8]>) {
        let (letter, vector) = frame::answer(vector);
        self.send(caller.0, letter, vector);
    }

    /// Starts a case.
    pub fn go(&mut self, caller: Caller, foresight: &Foresight) {
        self.send(caller.0, b'G', &foresight.0);
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some(Ok((socket, _))) = self.listener.as_ref().map(UnixListener::accept) else { return Ok(()) };
        // On the host's network, other users can reach the name. Only root's target can become one of them.
        let peer = getsockopt(&socket, PeerCredentials)?;
        if peer.uid() != geteuid().as_raw() && !geteuid().is_root() {
            return Ok(());
        }
        socket.set_nonblocking(true)?;
        self.callers += 1;
        self.epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, self.callers))?;
        let mut outbox = Vec::new();
        frame::put_frame(&mut outbox, b'S', &self.setup);
        let line = Line { socket, process: peer.pid(), inbox: Vec::new(), outbox, sent: 0, awaits_room: false };
        self.lines.insert(self.callers, line);
        self.flush(self.callers);
        self.calls.push_back((Caller(self.callers), Call::Joined, 0));
        Ok(())
    }

    fn send(&mut self, caller: u64, letter: u8, content: &[u8]) {
        if let Some(line) = self.lines.get_mut(&caller) {
            frame::put_frame(&mut line.outbox, letter, content);
            self.flush(caller);
        }
    }

    /// Never blocks: a traced process may be standing still until the supervisor is heard.
    fn flush(&mut self, caller: u64) {
        let Some(line) = self.lines.get_mut(&caller).filter(|line| !line.outbox.is_empty()) else { return };
        match line.socket.write(&line.outbox[line.sent..]) {
            Ok(size) => line.sent += size,
            Err(error) if is_temporary(&error) => {}
            Err(_) => line.sent = line.outbox.len(),
        }
        let is_full = line.sent < line.outbox.len();
        if !is_full {
            line.outbox.clear();
            line.sent = 0;
        }
        if std::mem::replace(&mut line.awaits_room, is_full) != is_full {
            let flags = if is_full { EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
            _ = self.epoll.modify(&line.socket, &mut EpollEvent::new(flags, caller));
        }
    }

    fn receive(&mut self, caller: u64) {
        let Some(line) = self.lines.get_mut(&caller) else { return };
        match line.socket.read(&mut self.buffer) {
            Ok(size @ 1..) => line.inbox.extend_from_slice(&self.buffer[..size]),
            Err(error) if is_temporary(&error) => return,
            _ => return drop(self.lines.remove(&caller)),
        }
        let mut used = 0;
        loop {
            match frame::read(&line.inbox[used..]) {
                Read::Whole(call, foreseen, size) => {
                    if matches!(call, Call::Ready { .. }) {
                        self.setup[0] = frame::letter_of(None);
                    }
                    self.calls.push_back((Caller(caller), call, foreseen));
                    used += size;
                }
                Read::Partial => return drop(line.inbox.drain(..used)),
                Read::Garbled => return drop(self.lines.remove(&caller)),
            }
        }
    }
}

impl AsFd for Board {
    /// Readable when [`Board::poll`] would not wait.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
