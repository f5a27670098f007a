//! The link to one side of one channel, with what waits to go out on it.

use crate::tls::{Arrival, Failure, Layer, Tls};
use crate::{Link, Notice, Trouble};
use midfuzz_core::exchange::Event;
use midfuzz_core::recording::Handshake;
use midfuzz_core::{Bytes, Side};
use nix::poll::{PollFd, PollFlags};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

/// What all the wires of a switchboard share.
#[derive(Default)]
pub(crate) struct Outlets {
    pub(crate) notices: VecDeque<Notice>,
    pub(crate) tls: Option<Rc<Tls>>,
    pub(crate) trouble: Option<Trouble>,
}

pub(crate) struct Wire {
    pub(crate) channel: usize,
    pub(crate) side: Side,
    pub(crate) link: Box<dyn Link>,
    layer: Layer,
    outbox: VecDeque<Parcel>,
    connecting: bool,
    reading: bool,
    /// Not read for now, as the other side has too much to take.
    pub(crate) throttled: bool,
    /// Half-close once the outbox is empty.
    closing: bool,
}

enum Parcel {
    Bytes(Bytes),
    Upgrade(Handshake),
}

impl Outlets {
    pub(crate) fn tell(&mut self, event: Event) {
        self.notices.push_back(Notice::Event(event));
    }
}

impl Wire {
    pub(crate) fn new(channel: usize, side: Side, link: Box<dyn Link>, dialled: bool, tls: Option<&Tls>) -> Wire {
        let (layer, outbox) = (Layer::new(tls, side, dialled, &*link), VecDeque::new());
        Wire {
            channel,
            side,
            link,
            layer,
            outbox,
            connecting: dialled,
            reading: true,
            throttled: false,
            closing: false,
        }
    }

    pub(crate) fn send(&mut self, bytes: Bytes, out: &mut Outlets) {
        match self.link.limit() {
            Some(limit) if bytes.len() > limit => out.tell(Event::TooLarge { channel: self.channel, limit }),
            None if bytes.is_empty() => {}
            _ => self.outbox.push_back(Parcel::Bytes(bytes)),
        }
        self.wake(out);
    }

    pub(crate) fn upgrade(&mut self, handshake: Handshake) {
        self.outbox.push_back(Parcel::Upgrade(handshake));
    }

    pub(crate) fn close(&mut self) {
        self.closing = true;
        if self.dormant_for().is_some() && self.outbox.is_empty() {
            self.layer = Layer::Plain;
        }
    }

    /// How long a server that expects TLS has been waiting for its handshake.
    pub(crate) fn dormant_for(&self) -> Option<Duration> {
        self.layer.dormant_for().filter(|_| self.reading)
    }

    /// Starts that handshake, with nothing from the client.
    pub(crate) fn wake(&mut self, out: &mut Outlets) {
        if let Some(tls) = out.tls.clone().filter(|_| self.dormant_for().is_some()) {
            let woken = self.layer.wake(&tls);
            self.report(vec![], woken, out);
            self.flush(out);
        }
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.layer.is_secure()
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.reading && (!self.outbox.is_empty() || self.layer.has_unsent())
    }

    fn listens(&self) -> bool {
        self.reading && !self.throttled
    }

    /// Whether bytes or a half-close wait to go out.
    pub(crate) fn owes(&self) -> bool {
        self.closing || !self.outbox.is_empty() || self.layer.has_unsent()
    }

    /// How many bytes wait to go out.
    pub(crate) fn backlog(&self) -> usize {
        self.outbox.iter().map(|parcel| if let Parcel::Bytes(bytes) = parcel { bytes.len() } else { 0 }).sum()
    }

    pub(crate) fn has_buffered(&self) -> bool {
        self.listens() && self.link.has_buffered()
    }

    pub(crate) fn trouble(&self) -> Option<Trouble> {
        self.layer.trouble().or_else(|| self.link.trouble())
    }

    pub(crate) fn before_waiting(&mut self, out: &mut Outlets) {
        self.link.before_waiting();
        if self.link.take_progress() {
            out.tell(Event::Stirred { by: self.side.other() });
        }
    }

    pub(crate) fn interest(&self) -> Option<PollFd<'_>> {
        let mut flags = PollFlags::empty();
        let wants_out = if self.outbox.is_empty() { self.closing } else { !self.layer.is_handshaking() };
        flags.set(PollFlags::POLLIN, self.listens());
        flags.set(PollFlags::POLLOUT, wants_out || self.layer.has_unsent());
        self.link.fd().filter(|_| !flags.is_empty()).map(|fd| PollFd::new(fd, flags))
    }

    /// Does what a poll has shown to be possible.
    pub(crate) fn serve(&mut self, flags: PollFlags, beside_tls: bool, buffer: &mut [u8], out: &mut Outlets) {
        self.connecting &= flags.is_empty();
        if self.listens() && (!(flags - PollFlags::POLLOUT).is_empty() || self.link.has_buffered()) {
            let mut arrivals = Vec::new();
            let read = self.layer.read(out.tls.as_deref(), beside_tls, &mut *self.link, buffer, &mut arrivals);
            if read.is_ok() && arrivals.is_empty() {
                out.tell(Event::Stirred { by: self.side });
            }
            self.report(arrivals, read, out);
        }
        self.flush(out);
    }

    fn report(&mut self, arrivals: Vec<Arrival>, outcome: Result<(), Failure>, out: &mut Outlets) {
        let (channel, by) = (self.channel, self.side);
        for arrival in arrivals {
            self.reading &= !matches!(arrival, Arrival::End);
            out.tell(match arrival {
                Arrival::Data(bytes) => Event::Received { channel, from: by, bytes },
                Arrival::Handshake(handshake) => Event::Upgraded { channel, by, handshake },
                Arrival::End => Event::Closed { channel, by },
            });
        }
        let event = match outcome {
            Ok(()) => return,
            Err(Failure::Io(error)) if is_temporary(&error) => return,
            Err(Failure::Io(error)) => failure(channel, by, &error),
            Err(Failure::Tls(trouble)) => {
                self.outbox.clear();
                Event::Failed { channel, by, reason: out.trouble.insert(trouble).cause.clone() }
            }
        };
        self.reading = false;
        out.tell(event);
    }

    pub(crate) fn flush(&mut self, out: &mut Outlets) {
        match self.write(out) {
            Ok(()) => {}
            Err(error) if is_temporary(&error) => return,
            Err(error) => {
                // What the other end said before it went is still to be read, and the read then shows the end.
                self.outbox.clear();
                self.connecting = false;
                if is_refusal(&error) || !self.reading {
                    self.reading = false;
                    out.tell(failure(self.channel, self.side, &error));
                }
            }
        }
        if self.closing && !self.connecting {
            self.closing = self.layer.shutdown(&mut *self.link).is_err_and(|error| is_temporary(&error));
        }
    }

    fn write(&mut self, out: &mut Outlets) -> io::Result<()> {
        while let Some(parcel) = self.outbox.front_mut() {
            match (parcel, out.tls.clone()) {
                (Parcel::Bytes(bytes), _) => {
                    let size = self.layer.write(&mut *self.link, bytes)?;
                    self.connecting = false;
                    if size < bytes.len() {
                        _ = bytes.split_to(size);
                        continue;
                    }
                }
                (Parcel::Upgrade(handshake), Some(tls)) => {
                    let mut arrivals = Vec::new();
                    let upgraded = self.layer.upgrade(&tls, self.side, handshake, &mut *self.link, &mut arrivals);
                    self.report(arrivals, upgraded, out);
                }
                (Parcel::Upgrade(_), None) => {}
            }
            self.outbox.pop_front();
        }
        self.layer.flush(&mut *self.link)
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

pub(crate) fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, NotFound, TimedOut};
    matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | NotFound | TimedOut)
}

pub(crate) fn failure(channel: usize, by: Side, error: &io::Error) -> Event {
    let reason = || match error.kind() {
        ErrorKind::NotFound => "nothing is at its path".into(),
        kind => kind.to_string(),
    };
    let refused = || Event::Refused { channel, by, reason: reason() };
    if is_refusal(error) { refused() } else { Event::Reset { channel, by } }
}
