//! Learning a target's state machine, from recordings or by asking it, and holding that machine to a chart.

mod active;
mod chart;
mod danger;
mod mealy;
mod memory;
mod passive;

pub use active::{Effort, Learned, Limit, Unlearned, learn};
pub use danger::{Danger, dangerous_words};
pub use mealy::{Input, Mealy, Output};
pub use memory::{Teacher, Unsteady};
pub use passive::from_recordings;

use midfuzz_core::conversation::Conversation;

/// A first chart for these conversations, as YAML to edit.
pub fn draft(conversations: &[&Conversation]) -> String {
    from_recordings(conversations).yaml()
}
