//! Files as channels: one that is read becomes a recording, and what an exchange sends becomes one to write.

use midfuzz_core::codec::{Framing, MAX_MESSAGE};
use midfuzz_core::exchange::{Command, Event, Exchange, Wait};
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::{Bytes, Side};
use std::io::{self, Read};
use std::path::Path;

/// The whole of a file that is small enough to be a message.
pub fn read(path: &Path) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut bytes)?;
    match bytes.len() {
        0 => Err(io::Error::other("it is empty, so there is nothing to change")),
        size if size > MAX_MESSAGE => {
            Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_MESSAGE >> 20)))
        }
        _ => Ok(bytes.into()),
    }
}

/// A conversation in which the client sends these bytes, and nothing is said back.
pub fn recording(name: String, bytes: Bytes, framing: Framing) -> Recording {
    let traffic = [Traffic::Open { endpoint: 0, framing }, Traffic::Data(bytes)];
    let events = traffic.map(|what| Captured { micros: 0, channel: 0, by: Side::Client, what }).into();
    Recording { name, target: Side::Server, events }
}

/// Runs an exchange to its end with no target to answer, and gives all that it sent.
/// `produced` is what a live producer wrote.
pub fn collect(exchange: &mut Exchange, produced: Option<(Bytes, Framing)>) -> Vec<u8> {
    if let Some((bytes, framing)) = produced {
        let channel = exchange.accept(0, Side::Client, 0, framing);
        exchange.handle(0, Event::Received { channel, from: Side::Client, bytes });
        exchange.handle(0, Event::PeerEnded);
    }
    let mut file = Vec::new();
    loop {
        while let Some(command) = exchange.next_command() {
            if let Command::Write { bytes, .. } = command {
                file.extend_from_slice(&bytes);
            }
        }
        match exchange.waits() {
            Wait::Nothing => return file,
            Wait::Quiet => exchange.handle(0, Event::Quiet),
            Wait::Until(micros) => exchange.handle(micros, Event::Woke),
            Wait::Owed => exchange.handle(0, Event::TimedOut),
        }
    }
}
