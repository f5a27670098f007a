//! The standing proxy, for a client that midfuzz cannot launch. This is the worker's part; `run::proxy` is the parent's.
//!
//! `settings` says where to listen; `traffic` carries the connections; `choose` picks the messages and their edits;
//! `books` turns finished connections into cases, and hands a failure to triage; `stand` is the loop over them all.

mod books;
mod choose;
mod keep;
mod settings;
mod stand;
#[cfg(test)]
mod tests;
mod traffic;

pub(crate) use keep::{Kept, launch_client};
pub(crate) use settings::{Door, address, rig_campaign, share};
pub(crate) use stand::{Orders, stand};
