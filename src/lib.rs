//! The command line, and the wiring of a run: workers, baseline, triage. This is the only crate that knows all the
//! others, and it holds none of their algorithms.
//!
//! As a library it is that same command line with plugins of your own: start at [`Builder`].

mod baseline;
mod bindings;
mod campaign;
mod capture;
mod cli;
mod commands;
mod demo;
mod documents;
mod drafting;
mod failure;
mod feedback;
mod given;
mod hooked;
mod instrument;
mod library;
mod memo;
mod plugin;
mod precursors;
mod proxy;
mod rig;
mod run;
mod setup;
mod sources;
mod system;
mod table;
mod triage;
mod view;
mod worker;

pub use library::{Builder, Endpoint};
pub use midfuzz_capturers::{Link, Listener, Transport};
pub use midfuzz_core::algorithm::{Algorithm, Site};
pub use midfuzz_core::case::{Blob, Case, Change, Edit};
pub use midfuzz_core::codec::Framing;
pub use midfuzz_core::finding::{Kind, Symptom};
pub use midfuzz_core::oracle::{Observation, Oracle, Spoken};
pub use midfuzz_core::outcome::Answer;
pub use midfuzz_core::path::Path;
pub use midfuzz_core::repair::{Draft, Repair};
pub use midfuzz_core::tree::{Message, Node, Value};
pub use midfuzz_core::{Bytes, Side};
