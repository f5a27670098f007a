//! Locker's daemon: one thread that serves every connection, on loopback alone.

use super::session::Session;
use super::wire::Frame;
use crate::failure::Failure;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::ExitCode;

/// Fixed, so that how deep items may nest does not depend on the user's `ulimit`.
pub(super) const STACK: usize = 512 << 10;

struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
    session: Session,
}

/// Serves until it is killed, or until one of its faults ends it.
pub(crate) fn daemon(port: u16, mended: bool) -> Result<ExitCode, Failure> {
    // As with `panic = "abort"`: the process dies where the fault is.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let run = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let server = std::thread::Builder::new().stack_size(STACK).spawn(move || serve(&listener, mended))?;
        server.join().expect("a panic aborts")
    };
    run().map_err(|error| Failure::Start(format!("the demo's daemon cannot serve on port {port}: {error}")))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn serve(listener: &TcpListener, mended: bool) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut connections: Vec<Connection> = Vec::new();
    loop {
        let sockets = connections.iter().map(|connection| connection.stream.as_fd()).chain([listener.as_fd()]);
        let mut waits: Vec<PollFd> = sockets.map(|socket| PollFd::new(socket, PollFlags::POLLIN)).collect();
        match poll(&mut waits, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<bool> = waits.iter().map(|wait| wait.any() == Some(true)).collect();
        let mut ready = ready.into_iter();
        connections.retain_mut(|connection| ready.next() != Some(true) || connection.receive().is_ok());
        if ready.next() == Some(true)
            && let Ok((stream, _)) = listener.accept()
            && stream.set_nodelay(true).and(stream.set_nonblocking(true)).is_ok()
        {
            connections.push(Connection { stream, input: Vec::new(), session: Session::new(mended) });
        }
    }
}

impl Connection {
    /// An error ends the connection. So does a client that reads no replies: its socket fills, and the write fails.
    fn receive(&mut self) -> io::Result<()> {
        let mut chunk = [0; 16 << 10];
        match self.stream.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            size => self.input.extend(&chunk[..size]),
        }
        loop {
            match Frame::take(&mut self.input) {
                Ok(Some(request)) => self.stream.write_all(&self.session.answer(&request).encode())?,
                Ok(None) => return Ok(()),
                Err(refusal) => {
                    self.stream.write_all(&Frame::from(refusal).encode())?;
                    return Err(io::ErrorKind::InvalidData.into());
                }
            }
        }
    }
}
