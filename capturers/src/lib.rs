//! Capture and dispatch: the transports that carry a channel's bytes, and the [`Switchboard`] that runs an exchange's
//! commands on them and turns what they read into its events. It knows nothing of formats, cases or processes.

pub mod capture;
pub mod file;
pub mod hook;
mod location;
mod serial;
mod stdio;
mod switchboard;
mod tcp;
pub mod tls;
mod udp;
mod unix;
mod wire;

pub use location::Location;
pub use serial::{Line, LineSettings};
pub use stdio::stdio;
pub use switchboard::{Notice, Switchboard};
pub use tcp::Tcp;
pub use udp::Udp;
pub use unix::Unix;

use midfuzz_core::codec::Framing;
use std::io;
use std::os::fd::BorrowedFd;

/// Why a transport could not carry a conversation, for the user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trouble {
    pub cause: String,
    /// What to try.
    pub advice: &'static str,
    /// A client that waits for a reply cannot get one. Otherwise the conversation may have worked all the same.
    pub loses_replies: bool,
}

/// One address, and the way to reach it or to stand at it.
pub trait Transport {
    fn framing(&self) -> Framing;

    /// Does not block: the link may still be connecting.
    fn connect(&self) -> io::Result<Box<dyn Link>>;

    fn listen(&self) -> io::Result<Box<dyn Listener>>;
}

pub trait Listener {
    fn fd(&self) -> BorrowedFd<'_>;

    /// `WouldBlock` when nobody is waiting.
    fn accept(&mut self) -> io::Result<Box<dyn Link>>;

    /// Drops whoever is waiting or known, so that one case's clients do not turn up in the next.
    fn forget(&mut self) {
        while self.accept().is_ok() {}
    }
}

/// One end of a channel. No call blocks; each gives `WouldBlock` instead. Dropping a link resets it.
pub trait Link {
    /// What to poll. `None` for a link that is fed by its listener.
    fn fd(&self) -> Option<BorrowedFd<'_>>;

    /// Whether `read` has something that polling would not show.
    fn has_buffered(&self) -> bool {
        false
    }

    /// The bytes of one read or datagram. `None` at the end of a stream.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>>;

    /// A datagram is written whole or not at all.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;

    /// The most that one write can carry, where writes keep their bounds.
    fn limit(&self) -> Option<usize> {
        None
    }

    /// Half-close.
    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Called before each wait.
    fn before_waiting(&mut self) {}

    /// Whether it has been busy sending since the last call, in a way that polling would not show.
    fn take_progress(&mut self) -> bool {
        false
    }

    /// What would explain it, if the conversation has not worked.
    fn trouble(&self) -> Option<Trouble> {
        None
    }
}
