//! The life of a tree.
//!
//! ```text
//! starting --Listening--> ready --Alarmed--> faulting --Proved--> failed
//!                           ^------Cleared------'  '--Ended--> gone
//! ```
//!
//! Faulting means that something has happened which may be a fault, and that it has not been judged yet.

use midfuzz_core::finding::Symptom;
use statig::prelude::*;

#[derive(Default)]
pub(super) struct Lifecycle {
    listened: bool,
}

pub(super) enum Event {
    Listening,
    Alarmed,
    Cleared,
    Proved(Box<Symptom>),
    /// Every process has ended, and that is no fault.
    Ended,
}

#[state_machine(initial = "State::starting()")]
impl Lifecycle {
    #[state(superstate = "unjudged")]
    fn starting(&mut self, event: &Event) -> Outcome<State> {
        match event {
            Event::Listening => {
                self.listened = true;
                Transition(State::ready())
            }
            _ => Super,
        }
    }

    #[state(superstate = "unjudged")]
    fn ready() -> Outcome<State> {
        Super
    }

    #[state(superstate = "unjudged")]
    fn faulting(&mut self, event: &Event) -> Outcome<State> {
        self.listened |= matches!(event, Event::Listening);
        match event {
            Event::Cleared if self.listened => Transition(State::ready()),
            Event::Cleared => Transition(State::starting()),
            _ => Super,
        }
    }

    #[superstate]
    fn unjudged(event: &Event) -> Outcome<State> {
        match event {
            Event::Alarmed => Transition(State::faulting()),
            Event::Proved(symptom) => Transition(State::failed(symptom.clone())),
            Event::Ended => Transition(State::gone()),
            Event::Listening | Event::Cleared => Handled,
        }
    }

    /// The first fault stands.
    #[state(local_storage("symptom: Box<Symptom>"))]
    fn failed() -> Outcome<State> {
        Handled
    }

    #[state]
    fn gone() -> Outcome<State> {
        Handled
    }
}
