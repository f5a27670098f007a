//! What a document needs beside the store, and that only the caller can load.

use super::{Cover, Requirement};
use midfuzz_core::script::Script;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Build it with `..Default::default()`, as it will grow.
#[derive(Default)]
pub struct Context {
    /// One for each conversation of the run.
    pub scripts: Vec<Script>,
    pub about: About,
    pub requirements: Vec<Requirement>,
    pub drawing: Option<Box<dyn Drawing>>,
    /// SARIF names a source file inside one of these folders by its path from there.
    pub roots: Vec<PathBuf>,
}

/// For the head of a document. The user writes it for every reader, so the public edition has it too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub title: Option<String>,
    pub product: Option<String>,
    pub version: Option<String>,
    pub client: Option<String>,
    pub evaluator: Option<String>,
}

/// The run's statechart.
pub trait Drawing: Send {
    /// Inline SVG, in which each part has the class and caption of its [`Counts::shade`](super::Counts::shade).
    /// The page takes it as it is, so all text in it must be escaped. `None` if the chart is too large.
    fn svg(&self, scripts: &[Script], cover: &Cover) -> Option<String>;
}
