//! A channel that is a program's standard input and output.

use crate::Link;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Our end, and the program's standard input and output. It is a socket, as under inetd, so each way closes alone.
pub fn stdio() -> io::Result<(Box<dyn Link>, [OwnedFd; 2])> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((Box::new(Stdio(ours)), [theirs.try_clone()?.into(), theirs.into()]))
}

struct Stdio(UnixStream);

impl Link for Stdio {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.as_fd())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.0.read(buffer).map(|size| (size > 0).then_some(size))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.0.shutdown(Shutdown::Write)
    }
}
