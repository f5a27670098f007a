//! One TLS connection over a link that never blocks.

use super::{Arrival, Failure, trouble};
use crate::Link;
use midfuzz_core::Side;
use midfuzz_core::recording::Handshake;
use rustls::Connection;
use std::io::{self, ErrorKind, Read, Write};

pub(crate) struct Session {
    connection: Connection,
    /// The end of the handshake is to be reported.
    pub(super) awaited: bool,
    /// The other end has sent something since the handshake began.
    heard: bool,
    failed: bool,
}

struct Outlet<'a>(&'a mut dyn Link);

impl Write for Outlet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    /// A flight of records goes in one write, so that the other end wakes once.
    fn write_vectored(&mut self, records: &[io::IoSlice]) -> io::Result<usize> {
        self.0.write(&records.iter().map(|record| &**record).collect::<Vec<&[u8]>>().concat())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Session {
    pub(super) fn new(connection: impl Into<Connection>, awaited: bool) -> Box<Session> {
        Box::new(Session { connection: connection.into(), awaited, heard: false, failed: false })
    }

    /// Who is at the other end.
    fn side(&self) -> Side {
        if matches!(self.connection, Connection::Client(_)) { Side::Server } else { Side::Client }
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.failed && self.connection.wants_write()
    }

    /// Takes all of `records`, and gives what they held.
    pub(super) fn receive(&mut self, mut records: &[u8], arrivals: &mut Vec<Arrival>) -> Result<(), Failure> {
        let first = (!std::mem::replace(&mut self.heard, true)).then_some(records);
        let (mut plain, mut ended, mut outcome) = (Vec::new(), false, Ok(()));
        while !records.is_empty() && !ended && outcome.is_ok() {
            let read =
                self.connection.read_tls(&mut records).map_err(|error| rustls::Error::General(error.to_string()));
            outcome = read.and_then(|_| self.connection.process_new_packets()).map(drop);
            // Only a close_notify lets this succeed. What it reads before an error is kept.
            ended = self.connection.reader().read_to_end(&mut plain).is_ok();
        }
        arrivals.extend(self.take_answer().map(Arrival::Handshake));
        arrivals.extend((!plain.is_empty()).then(|| Arrival::Data(plain.into())));
        arrivals.extend(ended.then_some(Arrival::End));
        outcome.map_err(|error| Failure::Tls(trouble::of_error(self.side(), &error, self.is_handshaking(), first)))
    }

    /// What the server chose, once, when the handshake is done.
    pub(super) fn take_answer(&mut self) -> Option<Handshake> {
        (!self.is_handshaking() && std::mem::take(&mut self.awaited)).then(|| {
            let chosen = self.connection.alpn_protocol().map(|name| String::from_utf8_lossy(name).into_owned());
            Handshake { name: None, protocols: chosen.into_iter().collect() }
        })
    }

    /// Why the handshake cannot end, now that the other end has gone.
    pub(super) fn cut_short(&self) -> Option<Failure> {
        self.is_handshaking().then(|| Failure::Tls(trouble::of_close(self.side())))
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.side() == Side::Server && !self.heard && !self.connection.wants_write()
    }

    /// `WouldBlock` while records are left.
    pub(super) fn flush(&mut self, link: &mut dyn Link) -> io::Result<()> {
        while self.has_unsent() {
            if let Err(error) = self.connection.write_tls(&mut Outlet(link)) {
                self.failed = !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
                return Err(error);
            }
        }
        Ok(())
    }

    pub(super) fn write(&mut self, link: &mut dyn Link, bytes: &[u8]) -> io::Result<usize> {
        self.flush(link)?;
        if self.failed {
            return Err(ErrorKind::BrokenPipe.into());
        }
        if self.is_handshaking() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let size = self.connection.writer().write(bytes)?;
        match self.flush(link) {
            Err(error) if self.failed => Err(error),
            _ => Ok(size),
        }
    }

    /// The close_notify is followed by the link's own half-close, since some programs wait for that one.
    pub(super) fn shutdown(&mut self, link: &mut dyn Link) -> io::Result<()> {
        if !self.is_handshaking() {
            self.connection.send_close_notify();
            self.flush(link)?;
        }
        link.shutdown()
    }
}
