//! Ports that messages name, as FTP's do for its data channel.
//!
//! Whoever names a port waits there for the other side. So that the new channel passes through midfuzz too, the message
//! is changed to name one of the caller's relays, on loopback. The host in a message is never used.

use super::Exchange;
use crate::case::{Blob, Change, Edit};
use crate::codec::ANNOUNCED;
use crate::field::Role;
use crate::tree::{Message, Value};
use crate::{Bytes, Side, edit};

impl Exchange<'_> {
    /// The port that a message has named for this endpoint.
    pub fn announced_port(&self, endpoint: usize) -> Option<u16> {
        self.announced.get(endpoint.checked_sub(ANNOUNCED)?).map(|(_, port)| *port)
    }

    /// For a connection to the relay with this index: who has opened it, and the endpoint that it is for.
    pub fn caller_at_relay(&self, relay: usize) -> Option<(Side, usize)> {
        let nth = (0..self.announced.len()).rfind(|nth| nth % self.relays.len() == relay)?;
        Some((self.announced[nth].0.other(), ANNOUNCED + nth))
    }

    /// If the message names a port: takes note of it, and gives the message as it must be passed on.
    pub(super) fn announce(&mut self, message: &Message) -> Option<(Message, Bytes)> {
        let port = (!self.relays.is_empty()).then(|| message.announced_port())??;
        let relay = i128::from(self.relays[self.announced.len() % self.relays.len()]);
        self.announced.push((message.from, port));
        let (mut edits, mut octets) = (Vec::new(), LOOPBACK.into_iter());
        message.tree.walk(&mut |path, node| {
            let change = match (node.field.role, &node.value) {
                (Role::Port, _) => Change::Int(relay),
                (Role::PortHigh, _) => Change::Int(relay >> 8),
                (Role::PortLow, _) => Change::Int(relay & 0xff),
                (Role::Host, Value::Int(_)) => Change::Int(octets.next().unwrap_or(0)),
                (Role::Host, Value::Bytes(host)) => Change::Bytes(Blob::of(loopback_like(host))),
                _ => return,
            };
            edits.push(Edit { step: 0, path: path.clone(), change });
        });
        let (message, encoded) = edit::apply(&*self.script.codec, message, &edits.iter().collect::<Vec<_>>()).ok()?;
        Some((message, encoded.bytes))
    }
}

const LOOPBACK: [i128; 4] = [127, 0, 0, 1];

fn loopback_like(host: &[u8]) -> &'static str {
    if host.contains(&b':') { "::1" } else { "127.0.0.1" }
}

/// Whether the message would send its reader to any host but its own.
pub(super) fn names_another_host(message: &Message) -> bool {
    let (mut octets, mut other) = (LOOPBACK.into_iter(), false);
    message.tree.walk(&mut |_, node| match (node.field.role, &node.value) {
        (Role::Host, Value::Int(octet)) => other |= octets.next() != Some(*octet),
        (Role::Host, Value::Bytes(host)) => other |= host != loopback_like(host),
        _ => {}
    });
    other
}
