//! A case as people read it, for the terminal and for reports alike: the exchange, and the bytes that changed.

mod changes;
mod exchange;
mod terminal;
mod tree;

pub(crate) use changes::{Changed, changed};
pub use exchange::as_sent;
pub(crate) use exchange::{Line, lines};
pub use terminal::{show_case, show_transcript};

use midfuzz_core::case::Case;
use midfuzz_core::script::Script;

/// A case for people, also where its conversation is missing.
pub(crate) fn describe(script: Option<&Script>, case: &Case) -> String {
    let bare =
        || case.edits.iter().map(|edit| format!("{}: {}", edit.path, edit.change)).collect::<Vec<_>>().join("; ");
    script.map_or_else(bare, |script| script.conversation.describe(case))
}

/// At most `limit` characters, and a mark if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
