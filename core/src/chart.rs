//! Statecharts: the model that every kind of chart file becomes, and what the exchange needs to follow one.

mod model;

pub use model::{
    Acceptance, Alias, Guard, Literal, Mark, Model, Pattern, Property, State, StateKind, Transition, Trigger, Variable,
};

use crate::case::Edit;
use crate::tree::Message;
use crate::{Name, Side};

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

    /// Whether a target can break it: it says which replies accept a request, or has a dangerous state.
    fn judges(&self) -> bool;

    /// Whether it says that `reply` accepts a request of this name.
    fn is_acceptance(&self, request: &str, reply: &Message) -> bool;

    /// The names of the messages that it may have this side send.
    fn messages(&self, side: Side) -> Vec<Name>;

    /// Sets of edits, each of which makes the message meet a condition that it does not, or fail one that it meets.
    fn variants(&self, message: &Message) -> Vec<Vec<Edit>>;

    /// Its distinct timeouts in microseconds, shortest first.
    fn timeouts(&self) -> Vec<u64>;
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

    /// The gravest mark of an active state, with that state. `None` if all are normal.
    fn marked(&self) -> Option<(Mark, Name)>;

    /// A digest of all that decides what the tracker does from here on.
    fn key(&self) -> u64;
}
