//! Event traces from files: tables with a row for each event, plain logs, and run folders that kept their traces.

use crate::failure::Failure;
use crate::run::say;
use crate::table::{self, Row, unreadable};
use midfuzz_reports::Store;
use midfuzz_testlogic::anomaly::{EventKind, template};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const SCENARIO: &[&str] = &["scenario", "trace", "session"];
const EVENT: &[&str] = &["event", "message"];
const KIND: &[&str] = &["kind"];
const OUTCOME: &[&str] = &["outcome", "verdict"];
const TIME: &[&str] = &["time", "timestamp", "step"];
const TABLES: [&str; 5] = ["csv", "tsv", "json", "jsonl", "ndjson"];

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) scenario: String,
    /// `None` if nothing says.
    pub(crate) fails: Option<bool>,
    /// A log line is there as its template.
    pub(crate) events: Vec<(EventKind, Rc<str>)>,
}

#[derive(Default)]
struct Reader {
    traces: Vec<Trace>,
    /// So that each name is in memory once.
    names: HashSet<Rc<str>>,
}

/// A folder that is not a run's stands for the files in it.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Trace>, Failure> {
    let mut reader = Reader::default();
    for path in paths {
        if path.join("run.db").exists() {
            reader.run(path)?;
        } else if path.is_dir() {
            let entries = std::fs::read_dir(path).map_err(|error| unreadable(path.display(), error))?;
            let visible = entries.flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
            let files: BTreeSet<PathBuf> = visible.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
            if files.is_empty() {
                return Err(Failure::Usage(format!("{} has no files", path.display())));
            }
            files.iter().try_for_each(|file| reader.file(file))?;
        } else {
            reader.file(path)?;
        }
    }
    Ok(reader.traces)
}

impl Reader {
    fn name(&mut self, name: &str) -> Rc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    fn run(&mut self, dir: &Path) -> Result<(), Failure> {
        let before = self.traces.len();
        Store::open(dir)?.each_trace(|case, fails, events| {
            let events =
                events.iter().map(|(kind, name)| (kind.parse().unwrap_or(EventKind::Other), self.name(name))).collect();
            self.traces.push(Trace { scenario: case.to_string(), fails: Some(fails), events });
        })?;
        let none =
            || Failure::Usage(format!("{} kept no traces; run with `anomalies: {{traces: true}}`", dir.display()));
        (self.traces.len() > before).then_some(()).ok_or_else(none)
    }

    fn file(&mut self, path: &Path) -> Result<(), Failure> {
        let extension = path.extension().unwrap_or_default();
        if path == "-" || TABLES.iter().any(|table| extension.eq_ignore_ascii_case(table)) {
            return self.table(path);
        }
        let mut bytes = Vec::new();
        table::open(path, false)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .map_err(|error| unreadable(path.display(), error))?;
        if bytes.iter().take(64).any(|byte| *byte == 0) {
            return Err(Failure::Usage(format!("{} is not text; unpack it, or save it as UTF-8", path.display())));
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let events = lines.map(|line| (EventKind::Logs, self.name(&template(&table::label(line), b"")))).collect();
        self.traces.push(Trace { scenario: path.display().to_string(), fails: None, events });
        Ok(())
    }

    fn table(&mut self, path: &Path) -> Result<(), Failure> {
        let (mut scenarios, mut unused) = (BTreeMap::<String, (Option<bool>, Vec<_>)>::new(), BTreeSet::new());
        let mut timed = None;
        table::each_row(path, |row| {
            let event = row
                .get(EVENT)
                .ok_or_else(|| row.fault("there is no `event` column; the first line must name the columns"))?;
            let scenario = match row.get(SCENARIO).map(table::label) {
                Some(scenario) if scenario.is_empty() => return Err(row.fault("the scenario is empty")),
                scenario => scenario.unwrap_or_else(|| path.display().to_string()),
            };
            let (fails, events) = scenarios.entry(scenario).or_default();
            match (outcome(&row)?, *fails) {
                (Some(now), Some(before)) if now != before => {
                    return Err(row.fault("this scenario both passes and fails"));
                }
                (now, before) => *fails = now.or(before),
            }
            let is_used = |name: &str| [SCENARIO, EVENT, KIND, OUTCOME, TIME].iter().any(|names| names.contains(&name));
            unused.extend(row.cells.iter().map(|(name, _)| name.clone()).filter(|name| !is_used(name)));
            if event.is_empty() {
                return Ok(());
            }
            let time = row
                .get(TIME)
                .filter(|time| !time.is_empty())
                .map(table::time)
                .transpose()
                .map_err(|why| row.fault(why))?;
            if *timed.get_or_insert(time.is_some()) != time.is_some() {
                return Err(row.fault("some events have a time and others have none, so their order is not known"));
            }
            let kind = row.get(KIND).filter(|kind| !kind.is_empty()).map_or(Ok(EventKind::Other), str::parse);
            let (kind, event) = (kind.map_err(|why| row.fault(why))?, table::label(event));
            events.push((time, kind, self.name(&if kind == EventKind::Logs { template(&event, b"") } else { event })));
            Ok(())
        })?;
        if !unused.is_empty() {
            let names = Vec::from_iter(unused).join(", ");
            say(&format!(
                "warning: {}: left out {names}; the columns are scenario, event, kind, outcome and time",
                path.display()
            ));
        }
        for (scenario, (fails, mut events)) in scenarios {
            events.sort_by_key(|(time, ..)| *time);
            self.traces.push(Trace {
                scenario,
                fails,
                events: events.into_iter().map(|(_, kind, name)| (kind, name)).collect(),
            });
        }
        Ok(())
    }
}

/// Whether the row says that its scenario fails.
fn outcome(row: &Row) -> Result<Option<bool>, Failure> {
    match &*row.get(OUTCOME).unwrap_or_default().to_lowercase() {
        "" => Ok(None),
        "pass" | "passed" | "passing" | "ok" | "success" | "normal" => Ok(Some(false)),
        "fail" | "failed" | "failing" | "failure" => Ok(Some(true)),
        other => Err(row.fault(format!("`{other}` is not an outcome; write `pass` or `fail`"))),
    }
}
