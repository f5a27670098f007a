//! A loaded chart: where it came from, its machines as written, and the first of them made ready to run.

use crate::link::link;
use crate::machine::{Machine, Step};
use crate::source::Source;
use crate::tracker::Position;
use crate::wishes;
use crate::{fields, yaml};
use midfuzz_core::case::Edit;
use midfuzz_core::chart::{Chart, Mark, Model, Tracker};
use midfuzz_core::text::{SourceError, suggest};
use midfuzz_core::tree::Message;
use midfuzz_core::{Name, Side};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

const BUILTIN: [(&str, &str); 11] = [
    ("coap", include_str!("../builtin/coap.yaml")),
    ("dns", include_str!("../builtin/dns.yaml")),
    ("ftp", include_str!("../builtin/ftp.yaml")),
    ("http", include_str!("../builtin/http.yaml")),
    ("modbus", include_str!("../builtin/modbus.yaml")),
    ("mqtt", include_str!("../builtin/mqtt.yaml")),
    ("resp", include_str!("../builtin/resp.yaml")),
    ("smtp", include_str!("../builtin/smtp.yaml")),
    ("snmp", include_str!("../builtin/snmp.yaml")),
    ("tpm2", include_str!("../builtin/tpm2.yaml")),
    ("websocket", include_str!("../builtin/websocket.yaml")),
];

const MAX_FILE: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Statechart {
    /// The chart's YAML.
    pub(crate) source: Source,
    machines: Vec<Model>,
    pub(crate) machine: Machine,
    pub(crate) start: Step,
    /// Each message that the chart names, with its place in the source.
    mentions: Vec<(Name, Range<usize>)>,
    pub(crate) notes: Vec<SourceError>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("{0}")]
    Other(String),
}

impl Statechart {
    /// `spec` is the name of a built-in chart, or else a file, relative to `base`, with `#MACHINE` after it to choose one.
    pub fn load(spec: &str, base: &Path) -> Result<Statechart, LoadError> {
        if let Some(chart) = Statechart::builtin(spec) {
            return Ok(chart);
        }
        let split = spec.rsplit_once('#').filter(|_| !base.join(spec).exists());
        let (file, machine) = split.map_or((spec, None), |(file, machine)| (file, Some(machine)));
        let path = base.join(file);
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&path).and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes));
        let refusal = match read {
            Ok(size) if size <= MAX_FILE => {
                return Ok(Statechart::from_bytes(file, &bytes, machine, path.parent().unwrap_or(base))?);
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

    /// `text` is YAML; `file` only names it in errors.
    pub fn from_source(file: &str, text: &str) -> Result<Statechart, SourceError> {
        let source = Source { file: file.to_owned(), text: text.trim_start_matches('\u{feff}').into() };
        let yaml::Read { machines, mentions } = yaml::read(&source)?;
        let model = link(&machines).map_err(|why| source.error(0..0, why, "see the `machine` keys of its states"))?;
        let machine = Machine::new(model);
        Ok(Statechart { source, machines, start: machine.start(), machine, mentions, notes: Vec::new() })
    }

    /// The chart whose [`source`](Self::source) is these machines, written as YAML. The first is the one that runs.
    pub fn from_machines(file: &str, machines: &[Model]) -> Result<Statechart, SourceError> {
        Statechart::from_source(file, &yaml::write(machines))
    }

    /// The YAML that [`from_source`](Self::from_source) makes this chart of.
    pub fn source(&self) -> &str {
        &self.source.text
    }

    /// The machine that runs, with the states of its submachines.
    pub fn model(&self) -> &Model {
        &self.machine.model
    }

    /// What the file holds that is left out or cannot be evaluated, for its user to know.
    pub fn notes(&self) -> &[SourceError] {
        &self.notes
    }

    /// Each machine of the file, as written.
    pub fn machines(&self) -> &[Model] {
        &self.machines
    }

    /// Whether `reply` means that the target accepted a request of this name. `None` if the chart does not say.
    pub fn accepts(&self, request: &str, reply: &Message) -> Option<bool> {
        let all = self.model().accepted.iter();
        let own = all.clone().filter(|entry| entry.requests.iter().any(|name| name.eq_ignore_ascii_case(request)));
        let general = all.filter(|entry| entry.requests.is_empty());
        let fits = |entry: &midfuzz_core::chart::Acceptance| fields::fits(&entry.reply, reply);
        own.map(fits).max().or_else(|| general.map(fits).max())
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
        Box::new(Position::new(&self.machine, &self.start))
    }

    fn states(&self) -> Vec<Name> {
        let states = self.model().states.iter().filter(|state| !state.region && !state.kind.is_pseudo());
        states.map(|state| state.name.clone()).collect()
    }

    fn judges(&self) -> bool {
        let model = self.model();
        !model.accepted.is_empty() || model.states.iter().any(|state| state.mark == Some(Mark::Dangerous))
    }

    fn is_acceptance(&self, request: &str, reply: &Message) -> bool {
        self.accepts(request, reply) == Some(true)
    }

    fn messages(&self, side: Side) -> Vec<Name> {
        wishes::messages(self.model(), side)
    }

    fn variants(&self, message: &Message) -> Vec<Vec<Edit>> {
        wishes::variants(self.model(), message)
    }

    fn timeouts(&self) -> Vec<u64> {
        wishes::timeouts(self.model())
    }
}
