//! A scratch folder to run midfuzz in, and ways to read what came of it.

mod process;
mod programs;
mod service;

pub(crate) use process::{Ran, Running, wait_until};
pub(crate) use programs::{PYTHON, client, daemon, daemon_built_with, program};
pub(crate) use service::{Service, free_port};

use midfuzz_core::case::{Case, Change, Series};
use midfuzz_core::finding::Finding;
use midfuzz_core::outcome::Outcome;
use midfuzz_reports::{Filter, Store};
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const MIDFUZZ: &str = env!("CARGO_BIN_EXE_midfuzz");
/// Every process that a bench starts inherits this variable, by which it can be found.
const MARK: &str = "MIDFUZZ_TEST_BENCH";

/// `small`, or `full` with `MIDFUZZ_FULL=1`.
pub(crate) fn size(small: u64, full: u64) -> u64 {
    if std::env::var("MIDFUZZ_FULL").is_ok_and(|value| value == "1") { full } else { small }
}

pub(crate) struct Bench {
    dir: tempfile::TempDir,
    env: Vec<&'static str>,
}

impl Bench {
    /// With a `campaign.yaml` of these keys, and of defaults that keep a run short.
    pub(crate) fn new(keys: Value) -> Bench {
        let bench = Bench { dir: tempfile::tempdir().unwrap(), env: Vec::new() };
        let defaults = json!({"format": "lines", "jobs": 1, "seed": 1, "timeouts": {"settle": "50ms", "hang": "2s"}});
        bench.write("campaign.yaml", defaults.to_string());
        bench.write("journal", "");
        bench.amend(keys);
        bench
    }

    /// A campaign that starts `target`, and tries one algorithm on the words that `client` sends.
    pub(crate) fn aimed(target: Value, client: Value, algorithm: &str) -> Bench {
        Bench::new(json!({"target": target, "clients": [{"run": [client]}], "tests": words(algorithm)}))
    }

    /// Changes the campaign. A null takes a key out.
    pub(crate) fn amend(&self, keys: Value) -> &Bench {
        let mut campaign: Value = serde_json::from_str(&self.read("campaign.yaml")).unwrap();
        merge(&mut campaign, keys);
        self.write("campaign.yaml", format!("{campaign:#}"));
        self
    }

    /// Sets a variable to 1 for each command.
    pub(crate) fn switch_on(&mut self, variable: &'static str) {
        self.env.push(variable);
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// `program` with the words of `line`, in the bench's folder.
    pub(crate) fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(shlex::split(line).unwrap()).current_dir(self.dir()).env(MARK, self.dir());
        command.envs(self.env.iter().map(|variable| (variable, "1")));
        command
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(MIDFUZZ, line), "")
    }

    pub(crate) fn midfuzz(&self, line: &str) -> Ran {
        self.start(line).wait()
    }

    /// Runs the campaign into the folder `run`.
    pub(crate) fn run(&self, flags: &str) -> Ran {
        self.run_into("run", flags)
    }

    pub(crate) fn run_into(&self, folder: &str, flags: &str) -> Ran {
        self.midfuzz(&format!("run campaign.yaml --json --out {folder} {flags}"))
    }

    /// Asserts that a finding of `run` fails again in the same way.
    pub(crate) fn replays(&self, id: &str) -> Ran {
        let ran = self.midfuzz(&format!("replay run {id} --json")).exits(1);
        assert_eq!(ran.json()["status"], "still_failing", "{ran}");
        ran
    }

    pub(crate) fn findings(&self, folder: &str) -> Vec<Finding> {
        Store::open(&self.path(folder)).unwrap().findings().unwrap()
    }

    /// The stored cases, in the order of their ids.
    pub(crate) fn outcomes(&self, folder: &str) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        let keep = |outcome, _| {
            outcomes.push(outcome);
            ControlFlow::Continue(())
        };
        Store::open(&self.path(folder)).unwrap().each_outcome(Filter::default(), keep).unwrap();
        outcomes
    }

    pub(crate) fn failed(&self, folder: &str) -> Vec<Case> {
        let failed = self.outcomes(folder).into_iter().filter(|outcome| outcome.verdict.symptom().is_some());
        failed.map(|outcome| outcome.case).collect()
    }

    /// How many planned cases have a stored verdict, while a run goes on or after it.
    pub(crate) fn judged(&self, folder: &str) -> u64 {
        let done = Store::open(&self.path(folder)).and_then(|store| store.done(Series::Systematic));
        done.unwrap_or_default().iter().map(|range| range.end() - range.start() + 1).sum()
    }

    /// The /proc folders of the living processes that descend from this bench's commands.
    pub(crate) fn processes(&self) -> Vec<PathBuf> {
        let mark = format!("{MARK}={}", self.dir().display());
        let is_marked = |environment: Vec<u8>| environment.split(|&byte| byte == 0).any(|each| each == mark.as_bytes());
        all_processes().filter(|process| std::fs::read(process.join("environ")).is_ok_and(is_marked)).collect()
    }

    pub(crate) fn leaves_no_process(&self) {
        wait_until("every process has ended", || self.processes().is_empty());
    }
}

pub(crate) fn all_processes() -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok()).map(|entry| entry.path())
}

/// The `tests` of a campaign that tries some algorithms on the words of each line.
pub(crate) fn words(algorithms: &str) -> Value {
    json!([{"field": "word", "algorithms": algorithms.split(' ').collect::<Vec<_>>()}])
}

/// The number that a case writes, if that is all that it does.
pub(crate) fn number_in(case: &Case) -> Option<i128> {
    match &case.edits[..] {
        [edit] if let Change::Int(number) = edit.change => Some(number),
        _ => None,
    }
}

fn merge(into: &mut Value, keys: Value) {
    match (into, keys) {
        (Value::Object(into), Value::Object(keys)) => {
            keys.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
            into.retain(|_, value| !value.is_null());
        }
        (into, value) => *into = value,
    }
}
