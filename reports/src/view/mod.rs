//! A case as people read it, for the terminal and for reports alike: the exchange, and the bytes that changed.

mod changes;
mod exchange;
mod terminal;

pub(crate) use changes::{Changed, changed};
pub(crate) use exchange::{Line, lines};
pub use terminal::{show_case, show_transcript};

/// At most `limit` characters, and a mark if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
