//! What passed between client and server, as it was read and before any format is applied.

use crate::codec::Framing;
use crate::text::as_text;
use crate::{Bytes, Side};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub name: String,
    /// The side under test.
    pub target: Side,
    pub events: Vec<Captured>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Captured {
    /// Since the conversation began.
    pub micros: u64,
    /// Channels count from 0, in the order that they were opened.
    pub channel: usize,
    pub by: Side,
    pub what: Traffic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Traffic {
    /// `endpoint` is an index into the target's addresses.
    Open {
        endpoint: usize,
        framing: Framing,
    },
    /// One read, or one datagram. On a stream, an empty one shows that the other side had paused.
    Data(#[serde(with = "as_text")] Bytes),
    /// The side sends no more. It may still read.
    Close,
    Reset,
    /// The side's part of a TLS handshake. What follows is what passed inside TLS.
    Upgrade(Handshake),
}

/// What a client offers in a TLS handshake, or what the server chooses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Handshake {
    /// The server's name, as the client asks for it (SNI).
    pub name: Option<String>,
    /// For ALPN. The server chooses one at most.
    pub protocols: Vec<String>,
}

impl Handshake {
    /// For people: `starts TLS with "a.test" ("h2", "http/1.1")`.
    pub fn describe(&self, by: Side) -> String {
        let quote = |text: &String| crate::text::quote(text.as_bytes(), 60);
        let name = self.name.as_ref().map(|name| format!(" with {}", quote(name))).unwrap_or_default();
        let protocols = self.protocols.iter().take(8).map(quote).collect::<Vec<_>>().join(", ");
        let protocols = if protocols.is_empty() { protocols } else { format!(" ({protocols})") };
        format!("{} TLS{name}{protocols}", if by == Side::Client { "starts" } else { "accepts" })
    }
}
