//! A loaded chart: where it came from, and its model, indexed for tracking.

use crate::tracker::Position;
use crate::yaml::{self, Source};
use midfuzz_core::Name;
use midfuzz_core::chart::{Chart, Model, StateKind, Tracker};
use midfuzz_core::text::{SourceError, suggest};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

const BUILTIN: [(&str, &str); 10] = [
    ("coap", include_str!("../builtin/coap.yaml")),
    ("dns", include_str!("../builtin/dns.yaml")),
    ("ftp", include_str!("../builtin/ftp.yaml")),
    ("http", include_str!("../builtin/http.yaml")),
    ("modbus", include_str!("../builtin/modbus.yaml")),
    ("mqtt", include_str!("../builtin/mqtt.yaml")),
    ("resp", include_str!("../builtin/resp.yaml")),
    ("smtp", include_str!("../builtin/smtp.yaml")),
    ("tpm2", include_str!("../builtin/tpm2.yaml")),
    ("websocket", include_str!("../builtin/websocket.yaml")),
];

const MAX_FILE: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Statechart {
    source: Source,
    model: Model,
    /// For each state, the transitions that may leave it, in the order to try them.
    exits: Vec<Vec<usize>>,
    /// Each message that a trigger names, with its place in the source.
    mentions: Vec<(Name, Range<usize>)>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("{0}")]
    Other(String),
}

impl Statechart {
    /// `spec` is the name of a built-in chart, or else a file, relative to `base`.
    pub fn load(spec: &str, base: &Path) -> Result<Statechart, LoadError> {
        if let Some(chart) = Statechart::builtin(spec) {
            return Ok(chart);
        }
        let path = base.join(spec);
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&path).and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes));
        let refusal = match read {
            Ok(size) if size <= MAX_FILE => {
                return Ok(Statechart::from_source(spec, &encoding_rs::UTF_8.decode(&bytes).0)?);
            }
            Ok(_) => format!("the statechart {} is over the limit of {} MiB", path.display(), MAX_FILE >> 20),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !spec.contains(['.', '/']) => {
                let help = suggest(spec, BUILTIN.map(|(name, _)| name));
                format!("`{spec}` is neither a built-in statechart nor a file ({help})")
            }
            Err(error) => format!("cannot read the statechart {}: {error}", path.display()),
        };
        Err(LoadError::Other(refusal))
    }

    /// Letter case is ignored.
    pub fn builtin(name: &str) -> Option<Statechart> {
        let (name, text) = BUILTIN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Statechart::from_source(name, text).expect("a built-in chart is valid"))
    }

    /// `file` only names the text in errors.
    pub fn from_source(file: &str, text: &str) -> Result<Statechart, SourceError> {
        let source = Source { file: file.to_owned(), text: text.trim_start_matches('\u{feff}').into() };
        let yaml::Read { model, mentions } = yaml::read(&source)?;
        let (mut exits, mut from_any) = (vec![Vec::new(); model.states.len()], Vec::new());
        for (at, transition) in model.transitions.iter().enumerate() {
            transition.source.map_or(&mut from_any, |state| &mut exits[state]).push(at);
        }
        for (exits, _) in exits.iter_mut().zip(&model.states).filter(|(_, state)| state.kind != StateKind::Final) {
            exits.extend(&from_any);
        }
        Ok(Statechart { source, model, exits, mentions })
    }

    /// The text that [`from_source`](Self::from_source) makes this chart of.
    pub fn source(&self) -> &str {
        &self.source.text
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Finds a trigger that names none of the format's messages. An empty list stands for a format whose messages
    /// are named by their content, and which so allows any name.
    pub fn check_messages(&self, known: &[Name]) -> Result<(), SourceError> {
        let names = || known.iter().map(|name| &**name);
        let is_known = |name: &str| names().chain(["unparsed"]).any(|known| known.eq_ignore_ascii_case(name));
        match self.mentions.iter().find(|(name, _)| !known.is_empty() && !is_known(name)) {
            Some((name, span)) => Err(self.source.error(
                span.clone(),
                format!("the format has no message `{name}`"),
                suggest(name, names()),
            )),
            None => Ok(()),
        }
    }
}

impl Chart for Statechart {
    fn track(&self) -> Box<dyn Tracker + '_> {
        Box::new(Position { model: &self.model, exits: &self.exits, state: self.model.initial })
    }

    fn states(&self) -> Vec<Name> {
        self.model.states.iter().map(|state| state.name.clone()).collect()
    }
}
