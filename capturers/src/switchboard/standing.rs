//! What a standing proxy needs beyond one case: its channels come and go one by one, and may carry any amount.

use super::{Post, Switchboard};
use crate::Listener;
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::exchange::Command;
use socket2::SockRef;
use std::collections::HashSet;
use std::io;

impl Switchboard {
    /// One that hears a listener which is open already, on behalf of the first endpoint.
    pub fn standing(framing: Framing, listener: Box<dyn Listener>) -> Switchboard {
        Switchboard { posts: vec![Post { endpoint: 0, framing, listener }], ..Switchboard::default() }
    }

    /// Ends TLS as `other` does.
    pub fn end_tls_as(&mut self, other: &Switchboard) {
        self.out.tls.clone_from(&other.out.tls);
    }

    /// As `run`, with the routes of `other`.
    pub fn run_by(&mut self, other: &mut Switchboard, command: Command) -> io::Result<()> {
        std::mem::swap(&mut self.routes, &mut other.routes);
        let result = self.run(command);
        std::mem::swap(&mut self.routes, &mut other.routes);
        result
    }

    /// Back-pressure: until the next call, a side is not read if more than `most` bytes wait for the other.
    pub fn throttle(&mut self, most: usize) {
        let full = self.wires.iter().filter(|wire| wire.backlog() > most);
        let senders: HashSet<_> = full.map(|wire| (wire.channel, wire.side.other())).collect();
        self.wires.iter_mut().for_each(|wire| wire.throttled = senders.contains(&(wire.channel, wire.side)));
    }

    /// Whether bytes or a half-close still wait to go to this side.
    pub fn owes(&self, channel: usize, side: Side) -> bool {
        let mut wires = self.wires.iter().filter(|wire| (wire.channel, wire.side) == (channel, side));
        wires.any(|wire| wire.owes())
    }

    /// Closes a channel's links with no reset, so that what the kernel still holds for them is delivered.
    pub fn release(&mut self, channel: usize) {
        for wire in self.wires.extract_if(.., |wire| wire.channel == channel) {
            wire.link.fd().iter().for_each(|fd| _ = SockRef::from(fd).set_linger(None));
        }
    }
}
