//! A capturer of its own, `packets://PATH`, for a Unix socket of the type SOCK_SEQPACKET.

use midfuzz::{Endpoint, Framing, Link, Listener, Transport};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

/// The most that goes into one packet. A longer message takes several.
const PACKET: usize = 4096;

struct Address(SockAddr);
struct Packets(Socket);

pub(crate) fn open(endpoint: Endpoint) -> io::Result<Box<dyn Transport>> {
    match endpoint {
        Endpoint::At(path) => Ok(Box::new(Address(SockAddr::unix(path)?))),
        _ => Err(io::Error::other("it needs a path, as in packets://{dir}/socket")),
    }
}

fn socket() -> io::Result<Socket> {
    Socket::new(Domain::UNIX, Type::SEQPACKET.nonblocking(), None)
}

impl Transport for Address {
    fn framing(&self) -> Framing {
        Framing::Stream
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        let socket = socket()?;
        socket.connect(&self.0)?;
        Ok(Box::new(Packets(socket)))
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        let socket = socket()?;
        socket.bind(&self.0)?;
        socket.listen(16)?;
        Ok(Box::new(Packets(socket)))
    }
}

impl Listener for Packets {
    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        let (socket, _) = self.0.accept()?;
        socket.set_nonblocking(true)?;
        Ok(Box::new(Packets(socket)))
    }
}

impl Link for Packets {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.0.read(buffer).map(|size| (size > 0).then_some(size))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(&bytes[..bytes.len().min(PACKET)])
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.0.shutdown(std::net::Shutdown::Write)
    }
}
