//! The text of a chart file, for errors that point into it.

use midfuzz_core::text::SourceError;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) file: String,
    pub(crate) text: Arc<str>,
}

impl Source {
    pub(crate) fn error(&self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        let span = self.text.floor_char_boundary(span.start)..self.text.floor_char_boundary(span.end);
        let (file, text) = (self.file.clone(), self.text.clone());
        SourceError { file, text, span, message: message.into(), help: Some(help.into()) }
    }
}
