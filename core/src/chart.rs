//! Statecharts: the model that every kind of chart file becomes, and what the exchange needs to follow one.

mod model;

pub use model::{
    Acceptance, Alias, Guard, Literal, Mark, Model, Pattern, Property, State, StateKind, Transition, Trigger, Variable,
};

use crate::Name;
use crate::tree::Message;

pub trait Chart: Send + Sync {
    /// A tracker in the initial state.
    fn track(&self) -> Box<dyn Tracker + '_>;

    /// The same, with its clock set going at `micros`.
    fn track_from(&self, micros: u64) -> Box<dyn Tracker + '_> {
        let mut tracker = self.track();
        tracker.clock(micros);
        tracker
    }

    fn states(&self) -> Vec<Name>;
}

pub trait Tracker {
    /// Tells the time, and takes the timeouts that are due by then. The first call sets the chart's clock going.
    fn clock(&mut self, micros: u64);

    /// Takes the transitions that `message` triggers. False if the chart has none here; the state then stays.
    fn follow(&mut self, message: &Message) -> bool;

    /// The active atomic states.
    fn active(&self) -> Vec<Name>;

    /// The active states, with those that hold them, outermost first.
    fn within(&self) -> Vec<Name>;
}
