//! All the links of one case: runs the exchange's commands on them, and polls them for its events.

use crate::{Link, Listener, Transport};
use midfuzz_core::codec::Framing;
use midfuzz_core::exchange::{Command, Event};
use midfuzz_core::{Bytes, Side};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// More than any datagram.
const READ_SIZE: usize = 128 << 10;

pub enum Notice {
    /// A real program has connected. Give the link its channel with [`Switchboard::attach`].
    Accepted {
        endpoint: usize,
        framing: Framing,
        link: Box<dyn Link>,
    },
    Event(Event),
}

#[derive(Default)]
pub struct Switchboard {
    /// By endpoint.
    routes: Vec<Box<dyn Transport>>,
    posts: Vec<Post>,
    wires: Vec<Wire>,
    notices: VecDeque<Notice>,
    buffer: Vec<u8>,
}

struct Post {
    endpoint: usize,
    framing: Framing,
    listener: Box<dyn Listener>,
}

/// The link to one side of one channel.
struct Wire {
    channel: usize,
    side: Side,
    link: Box<dyn Link>,
    outbox: VecDeque<Bytes>,
    connecting: bool,
    reading: bool,
    /// Half-close once the outbox is empty.
    closing: bool,
}

impl Switchboard {
    /// Where `Command::Connect` leads, by endpoint.
    pub fn route(&mut self, routes: Vec<Box<dyn Transport>>) {
        self.routes = routes;
    }

    /// Stands at an address on behalf of an endpoint.
    pub fn listen(&mut self, endpoint: usize, at: &dyn Transport) -> io::Result<()> {
        self.posts.push(Post { endpoint, framing: at.framing(), listener: at.listen()? });
        Ok(())
    }

    pub fn attach(&mut self, channel: usize, side: Side, link: Box<dyn Link>) {
        let outbox = VecDeque::new();
        self.wires.push(Wire { channel, side, link, outbox, connecting: false, reading: true, closing: false });
    }

    /// An error means that this host is out of ports or descriptors. What the other end does is never one.
    pub fn run(&mut self, command: Command) -> io::Result<()> {
        match command {
            Command::Connect { channel, to, endpoint } => {
                let unknown =
                    || io::Error::other(format!("the conversation uses address {}, which is not given", endpoint + 1));
                let link = self.routes.get(endpoint).ok_or_else(unknown)?.connect();
                self.await_link(channel, to, link)?;
            }
            Command::Write { channel, to, bytes } => {
                self.with_wire(channel, to, |wire, notices| match wire.link.limit() {
                    Some(limit) if bytes.len() > limit => {
                        notices.push_back(Notice::Event(Event::TooLarge { channel, limit }))
                    }
                    None if bytes.is_empty() => {}
                    _ => wire.outbox.push_back(bytes),
                })
            }
            Command::Shutdown { channel, to } => self.with_wire(channel, to, |wire, _| wire.closing = true),
            Command::Abort { channel, to } => self.wires.retain(|wire| (wire.channel, wire.side) != (channel, to)),
        }
        Ok(())
    }

    /// As `Command::Connect`, to an address that has no route.
    pub fn dial(&mut self, channel: usize, to: Side, at: &dyn Transport) -> io::Result<()> {
        self.await_link(channel, to, at.connect())
    }

    fn await_link(&mut self, channel: usize, to: Side, link: io::Result<Box<dyn Link>>) -> io::Result<()> {
        match link {
            Ok(link) => {
                self.attach(channel, to, link);
                self.wires.last_mut().into_iter().for_each(|wire| wire.connecting = true);
            }
            Err(error) if is_refusal(&error) => self.notices.push_back(failure(channel, to, &error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn with_wire(&mut self, channel: usize, side: Side, change: impl FnOnce(&mut Wire, &mut VecDeque<Notice>)) {
        if let Some(wire) = self.wires.iter_mut().find(|wire| (wire.channel, wire.side) == (channel, side)) {
            change(wire, &mut self.notices);
            wire.flush(&mut self.notices);
        }
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    /// Whether this side has yet to take some bytes, and has not closed on them.
    pub fn has_unsent(&self, side: Side) -> bool {
        self.wires.iter().any(|wire| wire.side == side && wire.reading && !wire.outbox.is_empty())
    }

    /// Waits until a link has news, `other` is readable or the time is up. True if `other` is readable.
    /// Listeners are heard only with `accept`.
    pub fn poll(&mut self, other: BorrowedFd, timeout: Duration, accept: bool) -> io::Result<bool> {
        self.wires.iter_mut().for_each(|wire| wire.link.before_waiting());
        let posts = if accept { self.posts.len() } else { 0 };
        let mut fds = vec![PollFd::new(other, PollFlags::POLLIN)];
        fds.extend(self.posts[..posts].iter().map(|post| PollFd::new(post.listener.fd(), PollFlags::POLLIN)));
        fds.extend(self.wires.iter().filter_map(Wire::interest));
        let at_once = self.has_notices() || self.wires.iter().any(|wire| wire.reading && wire.link.has_buffered());
        match ppoll(&mut fds, Some(if at_once { Duration::ZERO } else { timeout }.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<PollFlags> = fds.iter().map(|fd| fd.revents().unwrap_or(PollFlags::empty())).collect();
        self.buffer.resize(READ_SIZE, 0);
        let mut wire_flags = ready[1 + posts..].iter().copied();
        for (post, _) in self.posts.iter_mut().zip(&ready[1..1 + posts]).filter(|(_, flags)| !flags.is_empty()) {
            if let Ok(link) = post.listener.accept() {
                self.notices.push_back(Notice::Accepted { endpoint: post.endpoint, framing: post.framing, link });
            }
        }
        for wire in &mut self.wires {
            let flags = wire.interest().and_then(|_| wire_flags.next()).unwrap_or(PollFlags::empty());
            wire.connecting &= flags.is_empty();
            if wire.reading && (!(flags - PollFlags::POLLOUT).is_empty() || wire.link.has_buffered()) {
                wire.read(&mut self.buffer, &mut self.notices);
            }
            wire.flush(&mut self.notices);
        }
        Ok(!ready[0].is_empty())
    }

    /// Resets every link.
    pub fn hang_up(&mut self) {
        self.wires.clear();
        self.notices.clear();
    }

    /// Drops what earlier clients left at the listeners.
    pub fn forget_clients(&mut self) {
        self.posts.iter_mut().for_each(|post| post.listener.forget());
    }
}

impl Wire {
    fn interest(&self) -> Option<PollFd<'_>> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::POLLIN, self.reading);
        flags.set(PollFlags::POLLOUT, !self.outbox.is_empty() || self.closing);
        self.link.fd().filter(|_| !flags.is_empty()).map(|fd| PollFd::new(fd, flags))
    }

    fn read(&mut self, buffer: &mut [u8], notices: &mut VecDeque<Notice>) {
        let (channel, side) = (self.channel, self.side);
        notices.push_back(match self.link.read(buffer) {
            Ok(Some(size)) => {
                Notice::Event(Event::Received { channel, from: side, bytes: Bytes::copy_from_slice(&buffer[..size]) })
            }
            Ok(None) => {
                self.reading = false;
                Notice::Event(Event::Closed { channel, by: side })
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
            Err(error) => {
                self.reading = false;
                failure(channel, side, &error)
            }
        });
    }

    fn flush(&mut self, notices: &mut VecDeque<Notice>) {
        while let Some(bytes) = self.outbox.front_mut() {
            match self.link.write(bytes) {
                Ok(size) if size < bytes.len() => _ = bytes.split_to(size),
                Ok(_) => _ = self.outbox.pop_front(),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
                Err(error) => {
                    // What the other end said before it went is still to be read, and the read then shows the end.
                    self.outbox.clear();
                    if is_refusal(&error) {
                        self.reading = false;
                        notices.push_back(failure(self.channel, self.side, &error));
                    }
                }
            }
            self.connecting = false;
        }
        if self.closing && !self.connecting {
            self.closing = self.link.shutdown().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        }
    }
}

fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, NotFound, TimedOut};
    matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | NotFound | TimedOut)
}

fn failure(channel: usize, by: Side, error: &io::Error) -> Notice {
    let refused = || Event::Refused { channel, by, reason: error.kind().to_string() };
    Notice::Event(if is_refusal(error) { refused() } else { Event::Reset { channel, by } })
}
