//! The flags that `run`, `check`, `record` and `init` share. Their values are read by the same code as the file's.

use super::setting::{Entry, Origin, Setting, Value};
use std::path::PathBuf;

const TARGET: &str = "Target";
const CONVERSATIONS: &str = "Conversations";
const TESTS: &str = "Tests";
const COMPARISON: &str = "Comparison";
const SYSTEM: &str = "A system behind an MQTT broker";
const RUN: &str = "Run";
const DEVICE: &str = "A target that midfuzz cannot see";

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Flags {
    /// The campaign file. Flags override it, and flags alone are enough
    #[arg(value_name = "CAMPAIGN.yaml")]
    pub(crate) campaign: Option<PathBuf>,

    /// The program under test; {port} is a port picked for it, {dir} a scratch folder
    #[arg(long, value_name = "CMD", help_heading = TARGET)]
    pub(crate) target: Option<String>,
    /// Where the target listens (tcp, udp, tls, unix or serial); with no --target, attach to it [default: tcp://127.0.0.1:{port}]
    #[arg(long, value_name = "URL", help_heading = TARGET)]
    pub(crate) connect: Option<String>,
    /// A path outside {dir} that the target may really change
    #[arg(long, value_name = "PATH", num_args = 1.., help_heading = TARGET)]
    pub(crate) writable: Vec<String>,
    /// A host beyond loopback that you own or may test
    #[arg(long, value_name = "HOST", help_heading = TARGET)]
    pub(crate) allow_remote: Vec<String>,

    /// A client that talks to {port}; each is one conversation
    #[arg(long, value_name = "CMD", num_args = 1.., help_heading = CONVERSATIONS)]
    pub(crate) client: Vec<String>,
    /// Take the conversations of `record` or of an earlier run
    #[arg(long, value_name = "DIR", help_heading = CONVERSATIONS)]
    pub(crate) recording: Option<String>,
    /// A file to change, or a folder of them; the target reads {file}, or else its standard input
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = CONVERSATIONS)]
    pub(crate) sample: Vec<String>,
    /// A pcap or pcapng file; each flow is one conversation
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = CONVERSATIONS)]
    pub(crate) capture: Vec<String>,
    /// The server's port in the captures
    #[arg(long, value_name = "N", help_heading = CONVERSATIONS)]
    pub(crate) port: Option<String>,
    /// Stand here as a proxy for clients that midfuzz cannot launch: PORT on loopback, or HOST:PORT
    #[arg(long, value_name = "ADDR", help_heading = CONVERSATIONS)]
    pub(crate) listen: Option<String>,
    /// With --listen: change this share of the messages that pass [default: 10%]
    #[arg(long, value_name = "SHARE", help_heading = CONVERSATIONS)]
    pub(crate) share: Option<String>,
    /// To test a client: the real server, whose replies are changed
    #[arg(long, value_name = "CMD", help_heading = CONVERSATIONS)]
    pub(crate) server: Option<String>,
    /// Which side the target is [default: client with --server, else server]
    #[arg(long, value_name = "server|client", help_heading = TARGET)]
    pub(crate) role: Option<String>,
    /// The format of the messages; `midfuzz format list` names the built-in ones, and `infer` uses none of them [default: recognised, or else inferred]
    #[arg(long, value_name = "NAME|FILE[#ROOT]", help_heading = CONVERSATIONS)]
    pub(crate) format: Option<String>,
    /// Use the program's hooks; FILE is a format for them, or a program or library that has them [default: if it has any]
    #[arg(long, value_name = "FILE|off", num_args = 0.., default_missing_value = "on", help_heading = CONVERSATIONS)]
    pub(crate) hooks: Vec<String>,
    /// How a program with hooks and no client gets from case to case [default: auto]
    #[arg(long, value_name = "auto|restart|fork|persistent", help_heading = CONVERSATIONS)]
    pub(crate) hook_mode: Option<String>,
    /// The protocol's states
    #[arg(long, value_name = "NAME|FILE|none", help_heading = CONVERSATIONS)]
    pub(crate) statechart: Option<String>,
    /// Run the real client for each case, or play its recorded side [default: auto]
    #[arg(long, value_name = "auto|live|replay", help_heading = CONVERSATIONS)]
    pub(crate) drive: Option<String>,

    /// Test only messages sent in this state
    #[arg(long, value_name = "NAME", help_heading = TESTS)]
    pub(crate) state: Option<String>,
    /// Test only this message
    #[arg(long, value_name = "NAME", help_heading = TESTS)]
    pub(crate) message: Option<String>,
    /// Test only this field
    #[arg(long, value_name = "NAME", help_heading = TESTS)]
    pub(crate) field: Option<String>,
    /// Use only this algorithm; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = TESTS)]
    pub(crate) algorithm: Vec<String>,
    /// Send these messages in order, as one case: 'USER GET PASS'; may be repeated
    #[arg(long, value_name = "NAMES", help_heading = TESTS)]
    pub(crate) sequence: Vec<String>,
    /// Words to try, in AFL's notation or one on each line; may be repeated
    #[arg(long, value_name = "FILE", help_heading = TESTS)]
    pub(crate) dictionary: Vec<String>,
    /// A program that adds an algorithm, an oracle or a repair; may be repeated
    #[arg(long, value_name = "CMD", help_heading = TESTS)]
    pub(crate) plugin: Vec<String>,
    /// Also generate messages that the format marks destructive
    #[arg(long, help_heading = TESTS)]
    pub(crate) destructive: bool,
    /// Grow up to N buffers in one case [default: 1]
    #[arg(long, value_name = "N", help_heading = TESTS)]
    pub(crate) pack: Option<String>,
    /// What guides cases beyond the plan: an instrumented target's edges, or its replies [default: auto]
    #[arg(long, value_name = "auto|edges|replies|none", help_heading = TESTS)]
    pub(crate) feedback: Option<String>,
    /// Watch for behaviour that passing cases never showed, in all kinds of event or in these: calls,logs+replies
    #[arg(long, value_name = "on|off|KINDS", value_delimiter = ',', help_heading = TESTS)]
    pub(crate) anomalies: Vec<String>,
    /// A knowledge base of incidents; each finding is looked up in it, and then added
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub(crate) knowledge: Option<String>,
    /// Keep running cases that are likely to hit a fault already found
    #[arg(long, help_heading = TESTS)]
    pub(crate) no_skip: bool,

    /// Another build, which is given the same cases; where its outputs differ is a finding
    #[arg(long, value_name = "CMD", help_heading = COMPARISON)]
    pub(crate) reference: Option<String>,
    /// Hold the outputs of unchanged conversations against their own recording, or against a folder or dataset
    #[arg(long, value_name = "recording|PATH|none", help_heading = COMPARISON)]
    pub(crate) compare: Option<String>,

    /// Play this dataset of sensor data; may be repeated
    #[arg(long, value_name = "FILE", help_heading = SYSTEM)]
    pub(crate) dataset: Vec<String>,
    /// The broker to start at {port}; the target is the application behind it
    #[arg(long, value_name = "CMD", help_heading = SYSTEM)]
    pub(crate) broker: Option<String>,
    /// How many times faster than its clock a dataset is played [default: 1]
    #[arg(long, value_name = "N|max", help_heading = SYSTEM)]
    pub(crate) speed: Option<String>,
    /// For how long simulated sensors report, by their own clock
    #[arg(long, value_name = "TIME", help_heading = SYSTEM)]
    pub(crate) duration: Option<String>,

    /// End after this many cases
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub(crate) cases: Option<String>,
    /// End after this long: 30s, 5m, 2h
    #[arg(long, value_name = "TIME", help_heading = RUN)]
    pub(crate) time: Option<String>,
    /// The seed of the random cases
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub(crate) seed: Option<String>,
    /// How many workers, each with a target of its own
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub(crate) jobs: Option<String>,
    /// A new target for each case: restart it, as with no value, or fork a daemon that has one thread [default: auto, only where needed]
    #[arg(long, value_name = "auto|restart|fork", num_args = 0..=1, default_missing_value = "restart", help_heading = RUN)]
    pub(crate) fresh: Option<String>,
    /// The run folder; one that exists is never overwritten
    #[arg(long, value_name = "DIR", help_heading = RUN)]
    pub(crate) out: Option<String>,
    /// Go on with the run in --out
    #[arg(long, help_heading = RUN)]
    pub(crate) resume: bool,
    /// Print one JSON document and nothing else
    #[arg(long, help_heading = RUN)]
    pub(crate) json: bool,

    /// Exits 0 while the target is well
    #[arg(long, value_name = "CMD", help_heading = DEVICE)]
    pub(crate) health: Option<String>,
    /// Brings the target back after a failure
    #[arg(long, value_name = "CMD", help_heading = DEVICE)]
    pub(crate) restart: Option<String>,
    /// Puts the target into its first state
    #[arg(long, value_name = "CMD", help_heading = DEVICE)]
    pub(crate) reset: Option<String>,
    /// Prints the target's log
    #[arg(long, value_name = "CMD", help_heading = DEVICE)]
    pub(crate) log: Option<String>,
    /// At most this many cases a second
    #[arg(long, value_name = "N", help_heading = DEVICE)]
    pub(crate) rate: Option<String>,
}

impl Flags {
    /// Whether they name a source of conversations, and so a campaign of their own.
    pub(crate) fn name_conversations(&self) -> bool {
        let lists = [&self.client, &self.sample, &self.capture, &self.dataset];
        self.campaign.is_some()
            || self.recording.is_some()
            || self.server.is_some()
            || (self.listen.is_some() && (self.target.is_some() || self.connect.is_some()))
            || lists.iter().any(|list| !list.is_empty())
    }

    /// The campaign file, and the flags that were given, under the file's keys.
    pub(super) fn settings(&self) -> (Option<PathBuf>, Setting) {
        // A flag that takes several values also takes a campaign file that follows it.
        let mut file = self.campaign.clone();
        let [clients, writable, captures] =
            [&self.client, &self.writable, &self.capture].map(|values| match values.split_last() {
                Some((last, rest)) if file.is_none() && !rest.is_empty() && names_a_campaign(last) => {
                    file = Some(last.into());
                    rest
                }
                _ => values,
            });
        let mut hooks = self.hooks.clone();
        if let Some(last) = hooks.pop_if(|last| file.is_none() && names_a_campaign(last)) {
            file = Some(last.into());
            hooks.extend(hooks.is_empty().then(|| "on".into()));
        }
        let mut fresh = self.fresh.clone();
        if let Some(value) = fresh.as_mut().filter(|value| file.is_none() && names_a_campaign(value)) {
            file = Some(std::mem::replace(value, "restart".into()).into());
        }
        let test = map([
            one("state", "--state", &self.state),
            one("message", "--message", &self.message),
            one("field", "--field", &self.field),
            many("algorithms", "--algorithm", &self.algorithm),
        ]);
        let device = map([
            one("health", "--health", &self.health),
            one("restart", "--restart", &self.restart),
            one("reset", "--reset", &self.reset),
            one("log", "--log", &self.log),
        ]);
        let system = map([
            many("datasets", "--dataset", &self.dataset),
            one("broker", "--broker", &self.broker),
            one("speed", "--speed", &self.speed),
            one("duration", "--duration", &self.duration),
        ]);
        let all = map([
            one("target", "--target", &self.target),
            one("connect", "--connect", &self.connect),
            many("writable", "--writable", writable),
            many("allow_remote", "--allow-remote", &self.allow_remote),
            many("clients", "--client", clients),
            one("recording", "--recording", &self.recording),
            many("samples", "--sample", &self.sample),
            many("captures", "--capture", captures),
            one("capture_port", "--port", &self.port),
            one("server", "--server", &self.server),
            one("listen", "--listen", &self.listen),
            one("share", "--share", &self.share),
            one("role", "--role", &self.role),
            one("format", "--format", &self.format),
            many("hooks", "--hooks", &hooks),
            one("hook_mode", "--hook-mode", &self.hook_mode),
            one("statechart", "--statechart", &self.statechart),
            one("drive", "--drive", &self.drive),
            test.map(|test| entry("tests", Origin::Nowhere, Value::List(vec![test]))),
            many("sequences", "--sequence", &self.sequence),
            many("dictionary_files", "--dictionary", &self.dictionary),
            many("plugins", "--plugin", &self.plugin),
            one("destructive", "--destructive", &self.destructive.then(|| "true".into())),
            one("pack", "--pack", &self.pack),
            one("feedback", "--feedback", &self.feedback),
            map([many("events", "--anomalies", &self.anomalies)])
                .map(|events| entry("anomalies", Origin::Flag("--anomalies"), events.value)),
            one("knowledge", "--knowledge", &self.knowledge),
            one("skip_known_faults", "--no-skip", &self.no_skip.then(|| "false".into())),
            one("reference", "--reference", &self.reference),
            map([one("against", "--compare", &self.compare)]).map(|it| entry("compare", Origin::Nowhere, it.value)),
            system.map(|system| entry("system", Origin::Nowhere, system.value)),
            one("cases", "--cases", &self.cases),
            one("time", "--time", &self.time),
            one("seed", "--seed", &self.seed),
            one("jobs", "--jobs", &self.jobs),
            one("fresh", "--fresh", &fresh),
            one("out", "--out", &self.out),
            device.map(|device| entry("device", Origin::Nowhere, device.value)),
            one("rate", "--rate", &self.rate),
        ]);
        (file, all.unwrap_or_else(Setting::empty))
    }
}

fn names_a_campaign(value: &str) -> bool {
    (value.ends_with(".yaml") || value.ends_with(".yml")) && !value.contains('{')
}

fn entry(key: &str, origin: Origin, value: Value) -> Entry {
    Entry { key: key.into(), origin: origin.clone(), setting: Setting { origin, value } }
}

fn one(key: &str, flag: &'static str, value: &Option<String>) -> Option<Entry> {
    Some(entry(key, Origin::Flag(flag), Value::Text(value.clone()?)))
}

fn many(key: &str, flag: &'static str, values: &[String]) -> Option<Entry> {
    let item = |value: &String| Setting { origin: Origin::Flag(flag), value: Value::Text(value.clone()) };
    (!values.is_empty()).then(|| entry(key, Origin::Flag(flag), Value::List(values.iter().map(item).collect())))
}

fn map(entries: impl IntoIterator<Item = Option<Entry>>) -> Option<Setting> {
    let entries: Vec<Entry> = entries.into_iter().flatten().collect();
    (!entries.is_empty()).then_some(Setting { origin: Origin::Nowhere, value: Value::Map(entries) })
}
