//! Workers. Each is a midfuzz process of its own, whose sandbox holds the capturer, the live client and the target.
//! The parent gives it requests over a socket, and alone writes the store.

mod crew;
mod host;
mod keys;
mod mirror;
mod protocol;
mod serve;

pub(crate) use crew::{Crew, catch_interrupts, command, is_interrupted, out_of_turn};
pub(crate) use host::{Host, Ran};
pub(crate) use mirror::Mirror;
pub(crate) use protocol::{Judged, Reply, Request, Results, Tried};
pub(crate) use serve::serve;
