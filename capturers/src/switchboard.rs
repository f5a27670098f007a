//! All the links of one case: runs the exchange's commands on them, and polls them for its events.

mod standing;

use crate::tls::Tls;
use crate::wire::{Outlets, Wire, failure, is_refusal};
use crate::{Link, Listener, Transport, Trouble};
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::exchange::{Command, Event};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

/// More than any datagram.
const READ_SIZE: usize = 256 << 10;
/// A client that has said nothing for this long is taken to speak plain, and to wait for the server to speak first.
const HELLO_WAIT: Duration = Duration::from_millis(750);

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
    out: Outlets,
    buffer: Vec<u8>,
}

struct Post {
    endpoint: usize,
    framing: Framing,
    listener: Box<dyn Listener>,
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

    /// Leaves every address at which it stands for a client.
    pub fn stop_listening(&mut self) {
        self.posts.retain(|post| post.endpoint >= midfuzz_core::codec::ANNOUNCED);
    }

    /// Takes a line, to which nobody connects, as if a client had.
    pub fn offer(&mut self, endpoint: usize, line: &dyn Transport) -> io::Result<()> {
        self.out.notices.push_back(Notice::Accepted { endpoint, framing: line.framing(), link: line.connect()? });
        Ok(())
    }

    /// From now on TLS is ended on both sides. Without this it passes as bytes.
    pub fn end_tls(&mut self, tls: Rc<Tls>) {
        self.out.tls = Some(tls);
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.out.tls.as_deref()
    }

    /// What last went wrong in a transport, since the first link after a hang-up.
    pub fn trouble(&self) -> Option<&Trouble> {
        self.out.trouble.as_ref()
    }

    pub fn attach(&mut self, channel: usize, side: Side, link: Box<dyn Link>) {
        self.add(Wire::new(channel, side, link, false, self.tls()));
    }

    fn add(&mut self, wire: Wire) {
        if self.wires.is_empty() {
            self.out.trouble = None;
        }
        self.wires.push(wire);
    }

    /// Whether a server that expects TLS is kept waiting, to see if its client starts a handshake.
    pub fn awaits_hello(&self) -> bool {
        self.wires.iter().any(|wire| wire.dormant_for().is_some())
    }

    /// Those clients wait for the server to speak, so they speak plain.
    pub fn expect_no_hello(&mut self) {
        self.wires.iter_mut().for_each(|wire| wire.wake(&mut self.out));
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
            Command::Write { channel, to, bytes } => self.with_wire(channel, to, |wire, out| wire.send(bytes, out)),
            Command::Upgrade { channel, to, handshake } => {
                self.with_wire(channel, to, |wire, _| wire.upgrade(handshake))
            }
            Command::Shutdown { channel, to } => self.with_wire(channel, to, |wire, _| wire.close()),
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
            Ok(link) => self.add(Wire::new(channel, to, link, true, self.tls())),
            Err(error) if is_refusal(&error) => self.out.tell(failure(channel, to, &error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn with_wire(&mut self, channel: usize, side: Side, change: impl FnOnce(&mut Wire, &mut Outlets)) {
        if let Some(wire) = self.wires.iter_mut().find(|wire| (wire.channel, wire.side) == (channel, side)) {
            change(wire, &mut self.out);
            wire.flush(&mut self.out);
        }
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.out.notices.pop_front()
    }

    pub fn has_notices(&self) -> bool {
        !self.out.notices.is_empty()
    }

    /// Whether this side has yet to take some bytes, and has not closed on them.
    pub fn has_unsent(&self, side: Side) -> bool {
        self.wires.iter().any(|wire| wire.side == side && wire.has_unsent())
    }

    /// Waits until a link has news, `other` is readable or the time is up. True if `other` is readable.
    /// Listeners are heard only with `accept`.
    pub fn poll(&mut self, other: BorrowedFd, timeout: Duration, accept: bool) -> io::Result<bool> {
        for at in 0..self.wires.len() {
            let (channel, dormant) = (self.wires[at].channel, self.wires[at].dormant_for());
            let has_client = || self.wires.iter().any(|wire| (wire.channel, wire.side) == (channel, Side::Client));
            if dormant.is_some_and(|time| time >= HELLO_WAIT || !has_client()) {
                self.wires[at].wake(&mut self.out);
            }
            self.wires[at].before_waiting(&mut self.out);
        }
        let timeout = if self.awaits_hello() { timeout.min(HELLO_WAIT) } else { timeout };
        let posts = if accept { self.posts.len() } else { 0 };
        let mut fds = vec![PollFd::new(other, PollFlags::POLLIN)];
        fds.extend(self.posts[..posts].iter().map(|post| PollFd::new(post.listener.fd(), PollFlags::POLLIN)));
        fds.extend(self.wires.iter().filter_map(Wire::interest));
        let at_once = self.has_notices() || self.wires.iter().any(Wire::has_buffered);
        match ppoll(&mut fds, Some(if at_once { Duration::ZERO } else { timeout }.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<PollFlags> = fds.iter().map(|fd| fd.revents().unwrap_or(PollFlags::empty())).collect();
        self.buffer.resize(READ_SIZE, 0);
        let mut wire_flags = ready[1 + posts..].iter().copied();
        for (post, _) in self.posts.iter_mut().zip(&ready[1..1 + posts]).filter(|(_, flags)| !flags.is_empty()) {
            if let Ok(link) = post.listener.accept() {
                self.out.notices.push_back(Notice::Accepted { endpoint: post.endpoint, framing: post.framing, link });
            }
        }
        let beside_tls = self.wires.iter().any(Wire::is_secure);
        for wire in &mut self.wires {
            let flags = wire.interest().and_then(|_| wire_flags.next()).unwrap_or(PollFlags::empty());
            wire.serve(flags, beside_tls, &mut self.buffer, &mut self.out);
        }
        Ok(!ready[0].is_empty())
    }

    /// Resets every link.
    pub fn hang_up(&mut self) {
        self.out.trouble = self.out.trouble.take().or_else(|| self.wires.iter().find_map(Wire::trouble));
        self.wires.clear();
        self.out.notices.clear();
    }

    /// Drops what earlier clients left at the listeners.
    pub fn forget_clients(&mut self) {
        self.posts.iter_mut().for_each(|post| post.listener.forget());
    }
}
