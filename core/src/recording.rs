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
    /// One read, or one datagram.
    Data(#[serde(with = "as_text")] Bytes),
    /// The side sends no more. It may still read.
    Close,
    Reset,
}
