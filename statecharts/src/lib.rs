//! Statecharts: reading and writing them as YAML, the built-in ones, and following one on a channel. A chart sees
//! messages as trees, and knows nothing of formats or transports.

mod duration;
mod fields;
mod link;
mod machine;
mod script;
mod source;
mod statechart;
mod tracker;
mod yaml;

pub use statechart::{LoadError, Statechart};
