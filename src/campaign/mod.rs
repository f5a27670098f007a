//! The campaign: what to test and how, from a YAML file and the flags that override it.
//!
//! The file (`yaml`) and the flags (`flags`) both become one tree of settings (`setting`) in which each value knows
//! where it was written. `read` turns that tree into a [`Campaign`], and `rules` refuses one that contradicts itself.

mod address;
mod anomalies;
mod command;
mod compare;
mod dictionary;
mod evaluation;
mod flags;
mod fresh;
mod hooks;
mod paths;
mod places;
mod plugins;
mod read;
mod rules;
mod sensors;
mod setting;
mod shard;
mod style;
mod suite;
mod system;
#[cfg(test)]
mod tests;
mod tls;
mod write;
mod yaml;

pub(crate) use address::{Address, Port, Scheme};
pub(crate) use anomalies::Anomalies;
pub(crate) use command::Command;
pub(crate) use compare::Against;
pub(crate) use flags::Flags;
pub(crate) use fresh::Fresh;
pub(crate) use hooks::HookMode;
pub(crate) use places::Places;
pub(crate) use plugins::Plugin;
pub(crate) use sensors::{Course, Feed, Measurement, Quantity, Report, Sensor};
pub(crate) use shard::Shard;
pub(crate) use style::Style;
pub(crate) use suite::Suite;
pub(crate) use system::{Broker, Disturbance, Expectation, Upset};
pub(crate) use tls::{Pair, TlsVersion};
pub(crate) use write::{Found, compose};

use crate::failure::Failure;
use crate::feedback::Feedback;
use midfuzz_core::Bytes;
use midfuzz_core::script::{Drive, Pattern};
use midfuzz_testlogic::Aim;
use serde::{Deserialize, Serialize};
use setting::{Origin, Problem, Setting, Source};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The JSON Schema of a campaign file.
pub(crate) const SCHEMA: &str = include_str!("schema.json");

/// Run folders keep this as JSON, so a field may be added but never renamed. All paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Campaign {
    /// Where commands run: the campaign file's folder, else the current one.
    pub(crate) folder: PathBuf,
    /// `None` attaches to what already listens at `connect`.
    pub(crate) target: Option<Command>,
    /// For the target. The values are templates.
    pub(crate) env: BTreeMap<String, String>,
    /// Never empty.
    pub(crate) connect: Vec<Address>,
    pub(crate) tls: tls::Tls,
    pub(crate) clients: Vec<Client>,
    pub(crate) recording: Option<PathBuf>,
    /// Files, or folders of them.
    pub(crate) samples: Vec<PathBuf>,
    pub(crate) captures: Vec<PathBuf>,
    /// The server's port in the captures.
    pub(crate) capture_port: Option<u16>,
    /// The real server, for a target that is a client.
    pub(crate) server: Option<Command>,
    /// Where a standing proxy listens, and the share of the messages that it changes. See `share`.
    pub(crate) listen: Option<std::net::SocketAddr>,
    pub(crate) share: Option<f64>,
    /// Which side the target is. See `side`.
    pub(crate) role: Option<midfuzz_core::Side>,
    /// A built-in name, or `FILE[#ROOT]`.
    pub(crate) format: Option<String>,
    pub(crate) hooks: hooks::Hooks,
    /// A built-in name, a file, or `none`.
    pub(crate) statechart: Option<String>,
    /// Templates, by their names inside `{dir}`.
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) allow_remote: Vec<String>,
    /// `None` is `auto`.
    pub(crate) drive: Option<Drive>,
    pub(crate) cases: Option<u64>,
    pub(crate) time: Option<Duration>,
    pub(crate) seed: Option<u64>,
    pub(crate) jobs: Option<usize>,
    pub(crate) fresh: Fresh,
    pub(crate) shard: Option<Shard>,
    pub(crate) out: Option<PathBuf>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) tests: Vec<Aim>,
    /// Each names the messages of one case.
    pub(crate) sequences: Vec<String>,
    #[serde(with = "dictionary")]
    pub(crate) dictionary: Vec<Bytes>,
    pub(crate) plugins: Vec<Plugin>,
    pub(crate) fail_on: FailOn,
    /// Another build, which is given the same cases.
    pub(crate) reference: Option<Command>,
    pub(crate) compare: compare::Compare,
    pub(crate) system: system::System,
    pub(crate) destructive: bool,
    pub(crate) pack: usize,
    pub(crate) feedback: Feedback,
    pub(crate) anomalies: Option<Anomalies>,
    /// The knowledge base that explains the findings, and learns them.
    pub(crate) knowledge: Option<PathBuf>,
    pub(crate) skip_known_faults: bool,
    pub(crate) leaks: bool,
    pub(crate) known: Vec<Known>,
    pub(crate) device: Device,
    /// Cases a second, at most.
    pub(crate) rate: Option<f64>,
    pub(crate) timeouts: Timeouts,
    pub(crate) limits: Limits,
    pub(crate) report: midfuzz_reports::About,
    pub(crate) requirements: Vec<midfuzz_reports::Requirement>,
    #[serde(skip)]
    written: Written,
}

/// The commands of one conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Client {
    /// Unique in the campaign.
    pub(crate) name: String,
    /// Started first, and stopped when `run` is done.
    pub(crate) background: Vec<Command>,
    /// One after another. Never empty.
    pub(crate) run: Vec<Command>,
}

/// A binding as the user declared it, by names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Binding {
    /// `MESSAGE.field` or `MESSAGE`.
    pub(crate) from: String,
    pub(crate) pattern: Option<Pattern>,
    pub(crate) recode: Vec<midfuzz_core::recode::Recode>,
    /// Each `MESSAGE.field`. Empty for wherever the recording carries the value.
    pub(crate) to: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FailOn {
    pub(crate) replies: Vec<Pattern>,
    pub(crate) logs: Vec<Pattern>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Known {
    pub(crate) signature: String,
    pub(crate) note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Device {
    pub(crate) health: Option<Command>,
    pub(crate) restart: Option<Command>,
    pub(crate) reset: Option<Command>,
    pub(crate) log: Option<Command>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timeouts {
    pub(crate) start: Duration,
    /// `None` derives it from the baseline.
    pub(crate) reply: Option<Duration>,
    pub(crate) hang: Duration,
    pub(crate) settle: Duration,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Limits {
    /// In bytes.
    pub(crate) memory: Option<u64>,
    pub(crate) descriptors: Option<u64>,
    pub(crate) processes: Option<u64>,
}

/// Where the settings came from. A stored campaign has forgotten it.
#[derive(Clone, Debug, Default)]
struct Written {
    source: Option<Source>,
    /// The file with the flags laid over it, each path as from the campaign's folder.
    settings: Option<Setting>,
    /// For each key, the place of its value or of each item in it.
    origins: BTreeMap<String, Vec<Origin>>,
}

impl Default for Timeouts {
    fn default() -> Timeouts {
        let seconds = Duration::from_secs;
        Timeouts { start: seconds(30), reply: None, hang: seconds(3), settle: seconds(1) }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { memory: Some(2 << 30), descriptors: Some(1000), processes: Some(256) }
    }
}

impl Default for Campaign {
    fn default() -> Campaign {
        Campaign {
            folder: PathBuf::new(),
            target: None,
            env: BTreeMap::new(),
            connect: vec![Address::default()],
            tls: tls::Tls::default(),
            clients: Vec::new(),
            recording: None,
            samples: Vec::new(),
            captures: Vec::new(),
            capture_port: None,
            server: None,
            listen: None,
            share: None,
            role: None,
            format: None,
            hooks: hooks::Hooks::default(),
            statechart: None,
            files: BTreeMap::new(),
            writable: Vec::new(),
            allow_remote: Vec::new(),
            drive: None,
            cases: None,
            time: None,
            seed: None,
            jobs: None,
            fresh: Fresh::Auto,
            shard: None,
            out: None,
            bindings: Vec::new(),
            tests: Vec::new(),
            sequences: Vec::new(),
            dictionary: Vec::new(),
            plugins: Vec::new(),
            fail_on: FailOn::default(),
            reference: None,
            compare: Default::default(),
            system: Default::default(),
            destructive: false,
            pack: 1,
            feedback: Feedback::Auto,
            anomalies: None,
            knowledge: None,
            skip_known_faults: true,
            leaks: true,
            known: Vec::new(),
            device: Device::default(),
            rate: None,
            timeouts: Timeouts::default(),
            limits: Limits::default(),
            report: Default::default(),
            requirements: Vec::new(),
            written: Written::default(),
        }
    }
}

impl Campaign {
    /// Reads the campaign file, if the flags name one, and lays the flags over it. Opens no socket.
    pub(crate) fn resolve(flags: &Flags) -> Result<Campaign, Failure> {
        Campaign::of_devices(flags)?.settled()
    }

    /// The same for a command that needs only the devices, and so no target.
    pub(crate) fn of_devices(flags: &Flags) -> Result<Campaign, Failure> {
        let (file, overrides) = flags.settings();
        let source = file.as_deref().map(Source::read).transpose()?;
        let current = current_folder()?;
        let folder = file.map_or(Ok(current.clone()), |file| folder_of(&file))?;
        Campaign::gather(source, overrides, folder, &current)
    }

    /// What the flags alone say, to lay over a stored campaign. It need not be whole.
    pub(crate) fn partial(flags: &Flags) -> Result<Campaign, Failure> {
        let current = current_folder()?;
        read::campaign(&flags.settings().1, current.clone(), &current).map_err(|problem| problem.into_failure(None))
    }

    /// Points a stored campaign at the target of `given`, if that has one, and at a folder that exists.
    pub(crate) fn redirect(&mut self, given: Campaign) {
        if !self.folder.is_dir() {
            self.folder.clone_from(&given.folder);
        }
        let Some(mut target) = given.target else { return };
        // The user typed the program's path where they stand now.
        let program = given.folder.join(&target.words[0]);
        if target.words[0].contains('/') && program.exists() {
            target.words[0] = program.display().to_string();
        }
        (self.target, self.device.restart) = (Some(target), None);
    }

    fn assemble(source: Option<Source>, flags: Setting, folder: PathBuf, current: &Path) -> Result<Campaign, Failure> {
        Campaign::gather(source, flags, folder, current)?.settled()
    }

    fn gather(source: Option<Source>, flags: Setting, folder: PathBuf, current: &Path) -> Result<Campaign, Failure> {
        let located = |problem: Problem| problem.into_failure(source.as_ref());
        let mut settings = match &source {
            Some(source) => yaml::parse(&source.text).map_err(located)?,
            None => Setting::empty(),
        };
        let folder = match settings.entries().unwrap_or_default().iter().find(|entry| entry.key == "folder") {
            Some(entry) => folder_at(&folder.join(entry.setting.text().map_err(located)?))?,
            None => folder,
        };
        let mut whole = settings.clone();
        whole.overlay(write::rebased(flags.clone(), current, &folder));
        settings.overlay(flags);
        let mut campaign = read::campaign(&settings, folder, current).map_err(located)?;
        (campaign.written.source, campaign.written.settings) = (source, Some(whole));
        Ok(campaign)
    }

    fn settled(mut self) -> Result<Campaign, Failure> {
        self.settle_paths();
        self.settle_hooks()?;
        self.check_precursors()?;
        self.check().map(|()| self)
    }

    /// An error about item `index` of `key` (0 if the key has one value), shown at its line or with its flag.
    pub(crate) fn fault(
        &self,
        key: &str,
        index: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Failure {
        let origin = self.written.origins.get(key).and_then(|origins| origins.get(index).or(origins.first()));
        origin.unwrap_or(&Origin::Nowhere).problem(message, help).into_failure(self.written.source.as_ref())
    }

    /// The greatest N of any `{port+N}`, and each NAME of a `{port:NAME}`.
    pub(crate) fn port_needs(&self) -> (u16, Vec<String>) {
        let Device { health, restart, reset, log } = &self.device;
        let own = [&self.target, &self.server, &self.reference, &self.system.broker, health, restart, reset, log]
            .into_iter()
            .flatten();
        let commands = own.chain(self.clients.iter().flat_map(Client::commands));
        let ports = self.connect.iter().filter_map(|address| match &address.port {
            Port::Template(template) => Some(template),
            Port::Fixed(_) => None,
        });
        let texts = commands.flat_map(|command| &command.words).chain(self.env.values()).chain(self.files.values());
        places::port_needs(texts.chain(ports))
    }
}

impl Client {
    /// In the order that they start.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.background.iter().chain(&self.run)
    }
}

fn current_folder() -> Result<PathBuf, Failure> {
    folder_at(Path::new("."))
}

fn folder_of(file: &Path) -> Result<PathBuf, Failure> {
    folder_at(file.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))
}

fn folder_at(path: &Path) -> Result<PathBuf, Failure> {
    let unusable = |why: String| Failure::Usage(format!("cannot use the folder {}: {why}", path.display()));
    let folder = path.canonicalize().map_err(|error| unusable(error.to_string()))?;
    if folder.to_str().is_none() {
        return Err(unusable("its full name is not UTF-8".into()));
    }
    Ok(folder)
}
