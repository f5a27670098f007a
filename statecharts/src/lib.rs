//! Statecharts: reading and writing them as YAML, the built-in ones, and following one on a channel. A chart sees
//! messages as trees, and knows nothing of formats or transports.

pub mod check;
pub mod draw;
mod duration;
mod fields;
mod import;
pub mod learn;
mod link;
mod load;
mod machine;
mod mapping;
mod passage;
mod script;
mod source;
mod statechart;
mod summary;
mod trace;
mod tracker;
mod wishes;
mod yaml;

pub use statechart::{LoadError, Statechart};
pub use summary::Summary;
pub use trace::{Moment, split_side};
