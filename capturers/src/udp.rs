//! UDP over IPv4 and IPv6. Each address that sends to the capturer is one channel.

use crate::{Link, Listener, Transport};
use midfuzz_core::codec::Framing;
use socket2::{Domain, Socket, Type};
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

/// The most datagrams that one `accept` sorts, so that a flood cannot hold it.
const BURST: usize = 256;
/// The most datagrams that wait to be read from one sender. Later ones are lost.
const MOST_WAITING: usize = 1024;

pub struct Udp(pub SocketAddr);

impl Udp {
    fn socket(&self) -> io::Result<Socket> {
        Socket::new(Domain::for_address(self.0), Type::DGRAM.nonblocking(), None)
    }
}

fn limit(address: SocketAddr) -> usize {
    if address.is_ipv4() { 65_507 } else { 65_527 }
}

impl Transport for Udp {
    fn framing(&self) -> Framing {
        Framing::Datagram
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        let socket = self.socket()?;
        socket.connect(&self.0.into())?;
        Ok(Box::new(Dialled { socket: socket.into(), limit: limit(self.0) }))
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        let socket = self.socket()?;
        socket.bind(&self.0.into())?;
        Ok(Box::new(UdpListener { socket: Rc::new(socket.into()), senders: HashMap::new(), buffer: vec![0; 1 << 16] }))
    }
}

struct Dialled {
    socket: UdpSocket,
    limit: usize,
}

impl Link for Dialled {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.socket.recv(buffer).map(Some)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.send(bytes)
    }

    fn limit(&self) -> Option<usize> {
        Some(self.limit)
    }
}

type Inbox = Rc<RefCell<VecDeque<Vec<u8>>>>;

struct UdpListener {
    socket: Rc<UdpSocket>,
    senders: HashMap<SocketAddr, Inbox>,
    buffer: Vec<u8>,
}

impl Listener for UdpListener {
    fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Sorts what has come into its senders' inboxes, until a new sender turns up.
    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        for _ in 0..BURST {
            let (size, sender) = self.socket.recv_from(&mut self.buffer)?;
            let is_linked = |inbox: &Inbox| Rc::strong_count(inbox) > 1;
            let known = self.senders.get(&sender).is_some_and(is_linked);
            if !known {
                self.senders.retain(|_, inbox| is_linked(inbox));
            }
            let inbox = self.senders.entry(sender).or_default();
            if inbox.borrow().len() < MOST_WAITING {
                inbox.borrow_mut().push_back(self.buffer[..size].to_vec());
            }
            if !known {
                return Ok(Box::new(Accepted { socket: self.socket.clone(), sender, inbox: inbox.clone() }));
            }
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn forget(&mut self) {
        while self.socket.recv_from(&mut self.buffer).is_ok() {}
        self.senders.clear();
    }
}

struct Accepted {
    socket: Rc<UdpSocket>,
    sender: SocketAddr,
    inbox: Inbox,
}

impl Link for Accepted {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn has_buffered(&self) -> bool {
        !self.inbox.borrow().is_empty()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let datagram = self.inbox.borrow_mut().pop_front().ok_or(io::ErrorKind::WouldBlock)?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Ok(Some(datagram.len()))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.send_to(bytes, self.sender)
    }

    fn limit(&self) -> Option<usize> {
        Some(limit(self.sender))
    }
}
