//! The documents of an evaluation: the test plan, the report in its two editions, and the pages of the live view.
//!
//! Each is a model, gathered once, and each kind of file is one way to write a model down. `model` is the confidential
//! report and `public` its public edition, which has a model of its own. `overview` is the part that they share.
//!
//! To add to the report, add a field to `model::Report` or to `finding::Detail`, and a part to the templates, in
//! `html/` and `markdown/`. The public model has neither, so nothing added there can be published.

mod assess;
mod cells;
mod compare;
mod context;
mod curve;
mod finding;
mod html;
mod json;
mod junit;
pub mod live;
mod markdown;
mod model;
mod overview;
mod plan;
mod precursors;
mod public;
mod requirement;
mod sarif;
mod suite;
mod template;
mod tested;
mod weakness;

pub use cells::{Counts, Cover};
pub use context::{About, Context, Drawing};
pub use json::to_ascii;
pub use plan::{Estimate, render_plan};
pub use requirement::{Control, Property, Requirement};
pub use suite::{SuiteStep, render_suite};

use crate::store::{Store, StoreError};
use midfuzz_core::text::suggest;
use model::Report;
use public::Public;

type Written = Result<String, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    Html,
    Json,
    Markdown,
    Junit,
    Sarif,
}

/// Which report of a run to make. The default is the confidential one. Build it with `..Default::default()`.
#[derive(Default)]
pub struct Edition<'a> {
    /// For the public edition: the numbers of the findings that are released.
    pub public: Option<Vec<u32>>,
    /// An earlier run to compare it with.
    pub earlier: Option<(&'a Store, &'a Context)>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Document<'a> {
    Confidential(&'a Report),
    Public(&'a Public),
}

struct Writer {
    name: &'static str,
    extension: &'static str,
    write: fn(&Document) -> Written,
}

impl Kind {
    pub const ALL: &[Kind] = &[Kind::Html, Kind::Json, Kind::Markdown, Kind::Junit, Kind::Sarif];

    fn writer(self) -> Writer {
        match self {
            Kind::Html => Writer { name: "html", extension: "html", write: html::write },
            Kind::Json => Writer { name: "json", extension: "json", write: json::write },
            Kind::Markdown => Writer { name: "markdown", extension: "md", write: markdown::write },
            Kind::Junit => Writer { name: "junit", extension: "xml", write: junit::write },
            Kind::Sarif => Writer { name: "sarif", extension: "sarif", write: sarif::write },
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

impl Document<'_> {
    /// The name of its template, less the ending.
    fn template(&self) -> &'static str {
        match self {
            Document::Confidential(_) => "report",
            Document::Public(_) => "public",
        }
    }
}

pub fn render(store: &Store, context: &Context, kind: Kind, edition: &Edition) -> Result<String, StoreError> {
    let (report, write) = (store.at_one_moment(|| Report::gather(store, context, edition))?, kind.writer().write);
    let written = match &edition.public {
        Some(released) => write(&Document::Public(&Public::of(report, released))),
        None => write(&Document::Confidential(&report)),
    };
    written.map_err(|error| unmade(store, error))
}

fn unmade(store: &Store, error: Box<dyn std::error::Error>) -> StoreError {
    StoreError::Io { path: store.dir().into(), message: format!("its report could not be made: {error}") }
}
