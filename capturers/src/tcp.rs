//! TCP over IPv4 and IPv6.

use crate::{Link, Listener, Transport};
use midfuzz_core::codec::Framing;
use socket2::{Domain, Socket, Type};
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

pub struct Tcp(pub SocketAddr);

impl Transport for Tcp {
    fn framing(&self) -> Framing {
        Framing::Stream
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        let link = TcpLink::new(Socket::new(Domain::for_address(self.0), Type::STREAM.nonblocking(), None)?)?;
        match link.socket.connect(&self.0.into()) {
            Err(error) if error.raw_os_error() != Some(nix::libc::EINPROGRESS) => Err(error),
            _ => Ok(Box::new(link)),
        }
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        let socket = Socket::new(Domain::for_address(self.0), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&self.0.into())?;
        socket.listen(1024)?;
        Ok(Box::new(TcpListener(socket)))
    }
}

struct TcpListener(Socket);

impl Listener for TcpListener {
    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        let (socket, _) = self.0.accept4(nix::libc::SOCK_NONBLOCK | nix::libc::SOCK_CLOEXEC)?;
        Ok(Box::new(TcpLink::new(socket)?))
    }
}

struct TcpLink {
    socket: Socket,
    /// Something was read, and no write has carried its acknowledgement yet.
    owes_ack: bool,
}

impl TcpLink {
    fn new(socket: Socket) -> io::Result<TcpLink> {
        socket.set_tcp_nodelay(true)?;
        // Closing with a reset leaves no port in TIME_WAIT.
        socket.set_linger(Some(Duration::ZERO))?;
        Ok(TcpLink { socket, owes_ack: false })
    }
}

impl Link for TcpLink {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let size = self.socket.read(buffer)?;
        self.owes_ack = size > 0;
        Ok((size > 0).then_some(size))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = self.socket.send_with_flags(bytes, nix::libc::MSG_NOSIGNAL)?;
        self.owes_ack &= size == 0;
        Ok(size)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.owes_ack = false;
        self.socket.shutdown(Shutdown::Write)
    }

    /// Under Nagle's rule the other end holds a second small message until the first is acknowledged, and a delayed
    /// acknowledgement takes 40 ms.
    fn before_waiting(&mut self) {
        if std::mem::take(&mut self.owes_ack) {
            _ = self.socket.set_tcp_quickack(true);
        }
    }
}
