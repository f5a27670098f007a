//! What the exchange needs of a statechart: to follow it on one channel.

use crate::Name;
use crate::tree::Message;

pub trait Chart: Send + Sync {
    /// A tracker in the initial state.
    fn track(&self) -> Box<dyn Tracker + '_>;

    fn states(&self) -> Vec<Name>;
}

pub trait Tracker {
    /// Takes the transition that `message` triggers. False if the chart has none here; the state then stays.
    fn follow(&mut self, message: &Message) -> bool;

    /// The active states.
    fn active(&self) -> Vec<Name>;
}
