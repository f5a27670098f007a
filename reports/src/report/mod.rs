//! Reports of a run. One model is gathered from the store, and each kind of report is one way to write it down.

mod curve;
mod finding;
mod html;
mod json;
mod markdown;
mod model;
mod template;
mod tested;
mod weakness;

use crate::store::{Store, StoreError};
use midfuzz_core::script::Script;
use midfuzz_core::text::suggest;
use model::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    Html,
    Json,
    Markdown,
}

struct Writer {
    name: &'static str,
    extension: &'static str,
    write: fn(&Report) -> Result<String, Box<dyn std::error::Error>>,
}

impl Kind {
    pub const ALL: &[Kind] = &[Kind::Html, Kind::Json, Kind::Markdown];

    fn writer(self) -> Writer {
        match self {
            Kind::Html => Writer { name: "html", extension: "html", write: html::write },
            Kind::Json => Writer { name: "json", extension: "json", write: json::write },
            Kind::Markdown => Writer { name: "markdown", extension: "md", write: markdown::write },
        }
    }

    /// As `--as` takes it.
    pub fn name(self) -> &'static str {
        self.writer().name
    }

    pub fn extension(self) -> &'static str {
        self.writer().extension
    }
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(word: &str) -> Result<Kind, String> {
        let names = || Kind::ALL.iter().map(|kind| kind.name());
        let fits = |kind: &Kind| [kind.name(), kind.extension()].iter().any(|name| name.eq_ignore_ascii_case(word));
        let unknown = || format!("`{word}` is not a kind of report ({})", suggest(word, names()));
        Kind::ALL.iter().copied().find(fits).ok_or_else(unknown)
    }
}

/// `scripts` are the run's, one for each conversation.
pub fn render(store: &Store, scripts: &[Script], kind: Kind) -> Result<String, StoreError> {
    let report = store.at_one_moment(|| Report::gather(store, scripts))?;
    (kind.writer().write)(&report).map_err(|error| StoreError::Io {
        path: store.dir().into(),
        message: format!("the {} report could not be made: {error}", kind.name()),
    })
}
