//! What lies between a link and the exchange: nothing, a watch for a handshake, or a TLS session.

use super::session::Session;
use super::{Tls, trouble};
use crate::{Link, Trouble};
use midfuzz_core::recording::Handshake;
use midfuzz_core::{Bytes, Side};
use rustls::server::{Accepted, Acceptor};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// The most that a client may send while its hello waits for an answer.
const MAX_EARLY: usize = 1 << 20;

pub(crate) enum Layer {
    Plain,
    /// To a client, which may yet start a handshake.
    Watching {
        /// Bytes have passed, so the stream is past its start.
        spoken: bool,
    },
    /// To a client that began with a handshake, on an address that is not marked for TLS.
    Passing,
    /// The client's hello is arriving.
    Hearing(Box<Acceptor>),
    /// The client's hello waits for the server's choice.
    Heard(Box<Hello>),
    /// To a server that expects TLS, while it is not known what the client will ask of it.
    Dormant(Instant),
    Secure(Box<Session>),
}

pub(crate) struct Hello {
    accepted: Accepted,
    offered: Handshake,
    /// What came after it.
    early: Vec<u8>,
}

pub(crate) enum Arrival {
    Data(Bytes),
    /// A client's offer, or a server's choice.
    Handshake(Handshake),
    End,
}

pub(crate) enum Failure {
    Io(io::Error),
    Tls(Trouble),
}

/// A handshake record that begins with a ClientHello. In mid-stream every byte that can be checked must fit.
fn is_hello(bytes: &[u8], expected: bool) -> bool {
    match bytes {
        [0x16, 3, 0..=4, 0..=0x40, _, 1, 0, _, _, 3, 0..=4, ..] => true,
        [0x16] | [0x16, 3, ..] => expected,
        _ => false,
    }
}

impl Layer {
    /// For a link that midfuzz has `dialled`, or else accepted.
    pub(crate) fn new(tls: Option<&Tls>, side: Side, dialled: bool, link: &dyn Link) -> Layer {
        match tls.filter(|_| link.limit().is_none()).map(|tls| &tls.settings) {
            Some(settings) if side == Side::Server && dialled && settings.from_the_start => {
                Layer::Dormant(Instant::now())
            }
            Some(_) if side == Side::Client => Layer::Watching { spoken: false },
            _ => Layer::Plain,
        }
    }

    pub(crate) fn is_secure(&self) -> bool {
        matches!(self, Layer::Secure(_))
    }

    pub(crate) fn dormant_for(&self) -> Option<Duration> {
        if let Layer::Dormant(since) = self { Some(since.elapsed()) } else { None }
    }

    /// Whether bytes must wait for the other end's part of the handshake.
    pub(crate) fn is_handshaking(&self) -> bool {
        matches!(self, Layer::Secure(session) if session.is_handshaking())
    }

    pub(crate) fn has_unsent(&self) -> bool {
        matches!(self, Layer::Secure(session) if session.has_unsent())
    }

    /// Reads once. `beside_tls` says that another channel has been upgraded, so this one may be from its first byte.
    pub(crate) fn read(
        &mut self,
        tls: Option<&Tls>,
        beside_tls: bool,
        link: &mut dyn Link,
        buffer: &mut [u8],
        arrivals: &mut Vec<Arrival>,
    ) -> Result<(), Failure> {
        let bytes = match link.read(buffer) {
            Ok(Some(size)) => &buffer[..size],
            Err(error) if error.kind() != ErrorKind::ConnectionReset => return Err(Failure::Io(error)),
            _ if let Layer::Secure(session) = self
                && let Some(failure) = session.cut_short() =>
            {
                return Err(failure);
            }
            Err(error) => return Err(Failure::Io(error)),
            Ok(None) => {
                arrivals.push(Arrival::End);
                return Ok(());
            }
        };
        if let (Layer::Watching { spoken }, Some(Tls { settings, .. })) = (&*self, tls) {
            let expected = !spoken && settings.from_the_start;
            *self = match is_hello(bytes, expected) {
                false => Layer::Watching { spoken: true },
                true if expected || (!settings.no_upgrades && (*spoken || beside_tls)) => {
                    Layer::Hearing(Box::default())
                }
                true if *spoken => Layer::Plain,
                true => Layer::Passing,
            };
        }
        match self {
            Layer::Plain | Layer::Watching { .. } | Layer::Passing => {
                arrivals.push(Arrival::Data(Bytes::copy_from_slice(bytes)));
            }
            Layer::Hearing(acceptor) => {
                if let Some(hello) = hear(acceptor, bytes, link)? {
                    arrivals.push(Arrival::Handshake(hello.offered.clone()));
                    *self = Layer::Heard(Box::new(hello));
                }
            }
            Layer::Heard(hello) if hello.early.len() < MAX_EARLY => hello.early.extend_from_slice(bytes),
            Layer::Heard(_) => return Err(Failure::Io(ErrorKind::ConnectionReset.into())),
            Layer::Dormant(_) => return Err(Failure::Tls(trouble::of_plain_text(bytes))),
            // An alert that says why goes out even after a failure.
            Layer::Secure(session) => session.receive(bytes, arrivals).inspect_err(|_| _ = session.flush(link))?,
        }
        Ok(())
    }

    /// To a server, starts the handshake with this offer. To a client, answers its hello with this choice.
    pub(crate) fn upgrade(
        &mut self,
        tls: &Tls,
        to: Side,
        handshake: &Handshake,
        link: &mut dyn Link,
        arrivals: &mut Vec<Arrival>,
    ) -> Result<(), Failure> {
        match std::mem::replace(self, Layer::Plain) {
            Layer::Plain | Layer::Dormant(_) if to == Side::Server => *self = call(tls, handshake, true)?,
            // It was begun when the client seemed to speak plain.
            Layer::Secure(mut session) if to == Side::Server => {
                session.awaited = true;
                arrivals.extend(session.take_answer().map(Arrival::Handshake));
                *self = Layer::Secure(session);
            }
            Layer::Heard(hello) => {
                let Hello { accepted, offered, early } = *hello;
                let connection = accepted.into_connection(tls.answer(&offered, handshake));
                let mut session = Session::new(connection.map_err(|refusal| refuse(refusal, link))?, false);
                session.receive(&early, arrivals)?;
                *self = Layer::Secure(session);
            }
            other => *self = other,
        }
        Ok(())
    }

    /// Starts the handshake of a dormant link, for a client that speaks plain.
    pub(crate) fn wake(&mut self, tls: &Tls) -> Result<(), Failure> {
        if let Layer::Dormant(_) = self {
            *self = call(tls, &Handshake::default(), false)?;
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, link: &mut dyn Link) -> io::Result<()> {
        if let Layer::Secure(session) = self { session.flush(link) } else { Ok(()) }
    }

    pub(crate) fn write(&mut self, link: &mut dyn Link, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Layer::Secure(session) => return session.write(link, bytes),
            Layer::Dormant(_) => return Err(ErrorKind::WouldBlock.into()),
            Layer::Watching { spoken } => *spoken = true,
            _ => {}
        }
        link.write(bytes)
    }

    pub(crate) fn shutdown(&mut self, link: &mut dyn Link) -> io::Result<()> {
        if let Layer::Secure(session) = self { session.shutdown(link) } else { link.shutdown() }
    }

    /// What would explain it, if the conversation has not worked.
    pub(crate) fn trouble(&self) -> Option<Trouble> {
        match self {
            Layer::Passing => Some(trouble::of_passing()),
            Layer::Secure(session) if session.is_unanswered() => Some(trouble::of_silence()),
            _ => None,
        }
    }
}

fn call(tls: &Tls, asked: &Handshake, awaited: bool) -> Result<Layer, Failure> {
    let connection = tls.call(asked).map_err(|error| Failure::Tls(trouble::of_error(Side::Server, &error, true, None)));
    Ok(Layer::Secure(Session::new(connection?, awaited)))
}

fn hear(acceptor: &mut Acceptor, mut bytes: &[u8], link: &mut dyn Link) -> Result<Option<Hello>, Failure> {
    while !bytes.is_empty() {
        acceptor.read_tls(&mut bytes).map_err(Failure::Io)?;
        if let Some(accepted) = acceptor.accept().map_err(|refusal| refuse(refusal, link))? {
            let hello = accepted.client_hello();
            // The only names that are not text are placeholders, which no server chooses.
            let protocols = hello.alpn().into_iter().flatten().filter_map(|name| String::from_utf8(name.to_vec()).ok());
            let offered = Handshake { name: hello.server_name().map(String::from), protocols: protocols.collect() };
            return Ok(Some(Hello { accepted, offered, early: bytes.to_vec() }));
        }
    }
    Ok(None)
}

fn refuse((error, mut alert): (rustls::Error, rustls::server::AcceptedAlert), link: &mut dyn Link) -> Failure {
    let mut record = Vec::new();
    _ = alert.write_all(&mut record).and_then(|()| link.write(&record));
    Failure::Tls(trouble::of_error(Side::Client, &error, true, None))
}
