//! Unix sockets, stream and datagram. A path that starts with `@` is an abstract name.

use crate::{Link, Listener, Location, Transport, Trouble};
use midfuzz_core::codec::Framing;
use nix::fcntl::OFlag;
use nix::libc::{EPROTOTYPE, MSG_NOSIGNAL, SOCK_CLOEXEC, SOCK_NONBLOCK};
use socket2::{Domain, SockAddr, Socket, Type};
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::rc::Rc;

/// The most datagrams that one `accept` sorts, so that a flood cannot hold it.
const BURST: usize = 256;
/// What the kernel keeps for itself of a socket's send buffer.
const OVERHEAD: usize = 32;

pub struct Unix {
    pub at: Location,
    pub framing: Framing,
}

/// An address, and what keeps it valid.
struct Found {
    address: SockAddr,
    _file: Option<OwnedFd>,
}

fn socket(framing: Framing) -> io::Result<Socket> {
    let kind = if framing == Framing::Stream { Type::STREAM } else { Type::DGRAM };
    Socket::new(Domain::UNIX, kind.nonblocking(), None)
}

fn abstract_name(at: &Location) -> Option<io::Result<SockAddr>> {
    let name = at.path.as_os_str().as_bytes().strip_prefix(b"@")?;
    Some(SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat())))
}

/// By way of a descriptor, which reaches into another file tree and past the 107 bytes of an address.
fn find(at: &Location) -> io::Result<Found> {
    if let Some(address) = abstract_name(at) {
        return Ok(Found { address: address?, _file: None });
    }
    let file = at.open(OFlag::O_PATH)?;
    Ok(Found { address: SockAddr::unix(format!("/proc/self/fd/{}", file.as_raw_fd()))?, _file: Some(file) })
}

/// Its owner notices nothing: a datagram socket connects without a word, and cannot connect to a stream socket.
fn knock(at: &Location) -> io::Result<()> {
    socket(Framing::Datagram)?.connect(&find(at)?.address)
}

fn limit(socket: &Socket) -> io::Result<usize> {
    Ok(socket.send_buffer_size()?.saturating_sub(OVERHEAD))
}

impl Unix {
    /// Which kind of socket is bound there, if one is seen. An abstract stream socket is not.
    pub fn framing_at(at: &Location) -> Option<Framing> {
        match knock(at) {
            Ok(()) => Some(Framing::Datagram),
            Err(error) => (error.raw_os_error() == Some(EPROTOTYPE)).then_some(Framing::Stream),
        }
    }

    /// Removes a socket file to which nothing is bound any more, since it keeps a new socket from that path.
    pub fn clear(path: &std::path::Path) {
        let is_socket = path.symlink_metadata().is_ok_and(|about| about.file_type().is_socket());
        if is_socket && knock(&Location::here(path)).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            // If it stays, the program that binds there says so.
            _ = std::fs::remove_file(path);
        }
    }

    fn dial(&self) -> io::Result<Box<dyn Link>> {
        let (found, socket) = (find(&self.at)?, socket(self.framing)?);
        if self.framing == Framing::Datagram {
            // With no name the kernel picks an abstract one. The target could not reply to a socket that has none.
            socket.bind(&SockAddr::unix("")?)?;
            socket.connect(&found.address)?;
            return Ok(Box::new(Dialled { limit: limit(&socket)?, socket }));
        }
        let mut link = Stream { socket, queued_for: Some(found) };
        match link.finish_connecting() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(Box::new(link)),
        }
    }
}

impl Transport for Unix {
    fn framing(&self) -> Framing {
        self.framing
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        self.dial().map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => self.at.explain(error, "run midfuzz as a user who may write to that socket"),
            _ if error.raw_os_error() == Some(EPROTOTYPE) => self.at.explain(
                error,
                "`unix://`, which suits a stream or a datagram socket; SOCK_SEQPACKET is not supported",
            ),
            _ => error,
        })
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        let socket = socket(self.framing)?;
        Unix::clear(&self.at.path);
        socket.bind(&abstract_name(&self.at).unwrap_or_else(|| SockAddr::unix(&self.at.path))?)?;
        if self.framing == Framing::Stream {
            socket.listen(1024)?;
            return Ok(Box::new(StreamListener(socket)));
        }
        let limit = limit(&socket)?;
        Ok(Box::new(DatagramListener { socket: Rc::new(socket), senders: HashMap::new(), buffer: vec![0; limit] }))
    }
}

struct StreamListener(Socket);

impl Listener for StreamListener {
    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(Stream { socket: self.0.accept4(SOCK_NONBLOCK | SOCK_CLOEXEC)?.0, queued_for: None }))
    }
}

struct Stream {
    socket: Socket,
    /// The listener's queue was full. Unlike TCP, the kernel does not try again by itself.
    queued_for: Option<Found>,
}

impl Stream {
    fn finish_connecting(&mut self) -> io::Result<()> {
        self.queued_for.as_ref().map_or(Ok(()), |found| self.socket.connect(&found.address))?;
        self.queued_for = None;
        Ok(())
    }
}

impl Link for Stream {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.queued_for.is_none().then(|| self.socket.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.socket.read(buffer).map(|size| (size > 0).then_some(size))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.finish_connecting()?;
        self.socket.send_with_flags(bytes, MSG_NOSIGNAL)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.finish_connecting()?;
        self.socket.shutdown(Shutdown::Write)
    }

    fn before_waiting(&mut self) {
        _ = self.finish_connecting();
    }
}

struct Dialled {
    socket: Socket,
    limit: usize,
}

impl Link for Dialled {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.socket.read(buffer).map(Some)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.send_with_flags(bytes, MSG_NOSIGNAL)
    }

    fn limit(&self) -> Option<usize> {
        Some(self.limit)
    }
}

type Inbox = Rc<RefCell<VecDeque<Vec<u8>>>>;

/// Each name that sends to it is one channel, and all senders with no name are one more.
struct DatagramListener {
    socket: Rc<Socket>,
    senders: HashMap<SockAddr, Inbox>,
    buffer: Vec<u8>,
}

impl Listener for DatagramListener {
    fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Sorts what has come into its senders' inboxes, until a new sender turns up.
    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        for _ in 0..BURST {
            let sender = self.socket.peek_sender()?;
            let size = (&*self.socket).read(&mut self.buffer)?;
            let known = self.senders.contains_key(&sender);
            let inbox = self.senders.entry(sender.clone()).or_default();
            inbox.borrow_mut().push_back(self.buffer[..size].to_vec());
            if !known {
                let (socket, inbox, limit) = (self.socket.clone(), inbox.clone(), self.buffer.len());
                return Ok(Box::new(Accepted { socket, sender, inbox, limit, lost_a_reply: false }));
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    fn forget(&mut self) {
        while (&*self.socket).read(&mut self.buffer).is_ok() {}
        self.senders.clear();
    }
}

struct Accepted {
    socket: Rc<Socket>,
    sender: SockAddr,
    inbox: Inbox,
    limit: usize,
    lost_a_reply: bool,
}

impl Link for Accepted {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn has_buffered(&self) -> bool {
        !self.inbox.borrow().is_empty()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let datagram = self.inbox.borrow_mut().pop_front().ok_or(ErrorKind::WouldBlock)?;
        datagram.as_slice().read(buffer).map(Some)
    }

    /// As over UDP, a reply to a client that has gone is dropped.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.socket.send_to_with_flags(bytes, &self.sender, MSG_NOSIGNAL) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                self.lost_a_reply = true;
                Ok(bytes.len())
            }
            sent => sent,
        }
    }

    fn limit(&self) -> Option<usize> {
        Some(self.limit)
    }

    fn trouble(&self) -> Option<Trouble> {
        (self.lost_a_reply && self.sender.as_pathname().is_none() && self.sender.as_abstract_namespace().is_none())
            .then(|| Trouble {
                cause: "the client's datagram socket has no name, so no reply can reach it".into(),
                advice: "make the client bind its socket before it sends, or let it use `{port}` over UDP",
                loses_replies: true,
            })
    }
}
