//! Statecharts: reading them from YAML, the built-in ones, and following one on a channel. A chart sees messages as
//! trees, and knows nothing of formats or transports.

mod statechart;
mod tracker;
mod yaml;

pub use statechart::{LoadError, Statechart};
