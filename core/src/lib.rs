//! The data of midfuzz (trees, formats, charts, conversations, cases, verdicts), the traits that the other crates
//! implement, and the exchange that steps one case. It does no I/O and reads no clock: time and seeds are arguments.

pub mod algorithm;
pub mod case;
pub mod chart;
pub mod codec;
pub mod conformance;
pub mod conversation;
pub mod coverage;
pub mod dice;
pub mod edit;
pub mod exchange;
pub mod field;
pub mod finding;
pub mod focus;
pub mod fold;
pub mod format;
mod framer;
pub mod insert;
pub mod markup;
pub mod oracle;
pub mod outcome;
pub mod path;
pub mod recode;
pub mod recording;
pub mod repair;
pub mod script;
pub mod text;
pub mod tree;

pub use bytes::Bytes;

/// A name from a format, chart or algorithm. Cheap to clone.
pub type Name = std::sync::Arc<str>;

/// One of the two ends of a channel. The target is usually the server, but may be either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Client,
    Server,
}

impl Side {
    pub fn other(self) -> Side {
        match self {
            Side::Client => Side::Server,
            Side::Server => Side::Client,
        }
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Side::Client => "client",
            Side::Server => "server",
        })
    }
}
