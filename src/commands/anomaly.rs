//! `midfuzz anomaly`: trains, scores and evaluates on event traces from files.

use super::{print, print_json};
use crate::failure::Failure;
use crate::precursors::traces::{self, Trace};
use crate::run::{say, write};
use crate::table::{self, unreadable};
use midfuzz_core::text::{inert, suggest};
use midfuzz_testlogic::anomaly::{Anomaly, Detector, Event, EventKind, Normal, Scenario, Settings, View, evaluate};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const VERSION: u32 = 1;
/// Of one scenario, for a person.
const SHOWN: usize = 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Learn normal behaviour from the scenarios that do not fail
    Train {
        #[command(flatten)]
        learning: Learning,
        /// Where the model goes
        #[arg(short, long, value_name = "MODEL")]
        output: PathBuf,
    },
    /// List the anomalies in each scenario; exit 1 if there is any
    Score {
        model: PathBuf,
        /// CSV or JSON with a row for each event, a log, a folder of those, or a run folder
        #[arg(value_name = "TRACES", required = true)]
        traces: Vec<PathBuf>,
        /// Print one JSON document and nothing else
        #[arg(long)]
        json: bool,
    },
    /// Measure how well each detector tells failing scenarios from the others
    Evaluate {
        #[command(flatten)]
        learning: Learning,
        /// Traces whose scenarios all fail
        #[arg(long, value_name = "TRACES", num_args = 1..)]
        failing: Vec<PathBuf>,
        /// The baselines, as percentages of the scenarios that do not fail
        #[arg(long, value_name = "N", value_delimiter = ',', default_value = "50,75,95,99,100", value_parser = share)]
        shares: Vec<f64>,
        /// How often each baseline is drawn
        #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u32).range(1..=1000))]
        rounds: u32,
        /// The seed of the draws
        #[arg(long, value_name = "N", default_value = "0")]
        seed: u64,
        /// Print one JSON document and nothing else
        #[arg(long)]
        json: bool,
    },
    /// Print traces as midfuzz reads them, one JSON object for each event
    Traces {
        #[arg(value_name = "TRACES", required = true)]
        traces: Vec<PathBuf>,
    },
}

#[derive(Debug, clap::Args)]
struct Learning {
    /// CSV or JSON with a row for each event, a log, a folder of those, or a run folder
    #[arg(value_name = "TRACES", required = true)]
    traces: Vec<PathBuf>,
    /// Kinds of event, each alone or joined: calls,logs+replies,joined [default: each that the traces have]
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    events: Vec<View>,
    /// binary, frequency or sequence [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = detector)]
    detectors: Vec<Detector>,
    /// How many events a window of the frequency detector has [default: 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(Settings::WINDOWS))]
    window: Option<u64>,
    /// The longest run of events that the sequence detector knows [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(Settings::GRAMS))]
    gram: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    midfuzz_anomaly_model: u32,
    normal: T,
}

fn share(text: &str) -> Result<f64, String> {
    let share = text.trim().trim_end_matches('%').parse().ok();
    share.filter(|share| (1.0..=100.0).contains(share)).ok_or("write a percentage from 1 to 100".into())
}

fn detector(text: &str) -> Result<Detector, String> {
    Detector::ALL
        .into_iter()
        .find(|it| it.name().eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| suggest(text, Detector::NAMES))
}

fn kinds(traces: &[Trace]) -> Vec<EventKind> {
    let has = |kind: &EventKind| traces.iter().flat_map(|trace| &trace.events).any(|(it, _)| it == kind);
    EventKind::ALL.into_iter().filter(has).collect()
}

fn events(normal: &mut Normal, trace: &Trace) -> Vec<Event> {
    trace.events.iter().map(|(kind, name)| normal.event(*kind, name)).collect()
}

fn warn_if_full(normal: &Normal) {
    if normal.is_full() {
        say(
            "warning: there are too many different events or sequences to tell all apart; do the events hold ids or times?",
        );
    }
}

impl Learning {
    /// A model that knows the templates of the normal log lines, and nothing else yet.
    fn begin(&self, traces: &[Trace], also_joined: bool) -> Result<Normal, Failure> {
        let (kinds, mut settings, mut named) = (kinds(traces), Settings::default(), HashSet::new());
        let names = kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
        if kinds.is_empty() {
            return Err(Failure::Usage("the traces have no events".into()));
        } else if let Some(absent) = self.events.iter().find(|view| !kinds.iter().any(|kind| view.has(*kind))) {
            return Err(Failure::Usage(format!("--events: the traces have no {absent}; they have {names}")));
        } else if traces.iter().all(|trace| trace.fails == Some(true)) {
            return Err(Failure::Usage("every scenario fails, so there is nothing normal to learn from".into()));
        }
        settings.events = self.events.iter().copied().filter(|view| named.insert(*view)).collect();
        if settings.events.is_empty() {
            let joined = (also_joined && kinds.len() > 1).then_some(View::JOINED);
            settings.events = kinds.iter().map(|kind| View::of([*kind])).chain(joined).collect();
        }
        settings.detectors.retain(|detector| self.detectors.is_empty() || self.detectors.contains(detector));
        settings.window = self.window.map_or(settings.window, |window| window as usize);
        settings.gram = self.gram.map_or(settings.gram, |gram| gram as usize);
        let mut normal = Normal::new(settings);
        let lines = traces.iter().filter(|trace| trace.fails != Some(true)).flat_map(|trace| &trace.events);
        let lines: std::collections::BTreeSet<_> =
            lines.filter(|(kind, _)| *kind == EventKind::Logs).map(|(_, it)| it).collect();
        lines.into_iter().for_each(|line| normal.study_template(line));
        Ok(normal)
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.action {
        Action::Train { learning, output } => train(&learning, &output)?,
        Action::Score { model, traces, json } => return score(load(&model)?, &traces::read(&traces)?, json),
        Action::Evaluate { learning, failing, shares, rounds, seed, json } => {
            let mut traces = traces::read(&learning.traces)?;
            traces.extend(traces::read(&failing)?.into_iter().map(|trace| Trace { fails: Some(true), ..trace }));
            let mut normal = learning.begin(&traces, true)?;
            let scenario = |trace| Scenario { trace: events(&mut normal, trace), fails: trace.fails == Some(true) };
            let scenarios: Vec<Scenario> = traces.iter().map(scenario).collect();
            warn_if_full(&normal);
            tabulate(&scenarios, normal.settings(), &shares, rounds, seed, json)?;
        }
        Action::Traces { traces } => {
            for Trace { scenario, fails, events } in traces::read(&traces)? {
                let outcome = fails.map(|fails| if fails { "fail" } else { "pass" });
                let row = |kind: &str, event: &str| json!({"scenario": scenario, "outcome": outcome, "kind": kind, "event": event});
                let rows = events
                    .iter()
                    .map(|(kind, event)| row(kind.name(), event))
                    .chain(events.is_empty().then(|| row("", "")));
                print(&rows.map(|row| super::json_line(&row)).collect::<String>())?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn train(learning: &Learning, output: &Path) -> Result<(), Failure> {
    if output.metadata().is_ok_and(|file| file.len() > 0) && load(output).is_err() {
        return Err(Failure::Usage(format!(
            "{} is not a model, and is never overwritten; name another file",
            output.display()
        )));
    }
    let traces = traces::read(&learning.traces)?;
    let mut normal = learning.begin(&traces, false)?;
    for trace in traces.iter().filter(|trace| trace.fails != Some(true)) {
        let trace = events(&mut normal, trace);
        normal.learn(&trace);
    }
    warn_if_full(&normal);
    write(output, &format!("{}\n", json!(Stored { midfuzz_anomaly_model: VERSION, normal: &normal })))?;
    let views = normal.settings().events.iter().map(View::to_string).collect::<Vec<_>>().join(", ");
    print(&format!("Learned {views} from {} of {} scenarios.\n", normal.traces(), traces.len()))
}

fn load(path: &Path) -> Result<Normal, Failure> {
    let file = table::open(path, false).map_err(|error| unreadable(path.display(), error))?;
    let unfit =
        |why: String| Failure::Usage(format!("{} is not a model from `midfuzz anomaly train`: {why}", path.display()));
    let stored: Stored<serde_json::Value> = serde_json::from_reader(file).map_err(|error| unfit(error.to_string()))?;
    match stored.midfuzz_anomaly_model {
        VERSION => serde_json::from_value(stored.normal).map_err(|error| unfit(error.to_string())),
        other => Err(Failure::Usage(format!("{} has format version {other}. Use a newer midfuzz", path.display()))),
    }
}

fn score(mut normal: Normal, traces: &[Trace], as_json: bool) -> Result<ExitCode, Failure> {
    let (seen, unseen): (Vec<_>, Vec<_>) =
        kinds(traces).into_iter().partition(|kind| normal.settings().looks_at(*kind));
    let unseen = unseen.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
    if seen.is_empty() {
        let views = normal.settings().events.iter().map(View::to_string).collect::<Vec<_>>().join(", ");
        return Err(Failure::Usage(format!("the model looks at {views}, and the traces have none of that")));
    } else if !unseen.is_empty() {
        say(&format!("warning: the model does not look at {unseen}"));
    }
    let (mut text, mut documents, mut anomalous) = (String::new(), Vec::new(), 0);
    for trace in traces {
        let events = events(&mut normal, trace);
        let anomalies = normal.judge(&events);
        anomalous += usize::from(!anomalies.is_empty());
        let document = |it: &Anomaly| {
            let names: Vec<&str> = it.events.iter().map(|event| normal.name(*event)).collect();
            let (count, bound) = it.count.unzip();
            json!({"detector": it.detector, "events": it.view, "at": it.at + 1, "names": names, "count": count, "bound": bound,
                   "text": normal.describe(it)})
        };
        let all: Vec<_> = anomalies.iter().filter(|_| as_json).map(document).collect();
        documents.push(json!({"scenario": trace.scenario, "events": events.len(), "anomalies": all}));
        for anomaly in anomalies.iter().take(SHOWN) {
            _ = writeln!(
                text,
                "{}, event {}: {}",
                trace.scenario,
                anomaly.at + 1,
                normal.describe(anomaly).replace('\n', "\\n")
            );
        }
        if anomalies.len() > SHOWN {
            _ = writeln!(text, "{}: {} more; --json lists all", trace.scenario, anomalies.len() - SHOWN);
        }
    }
    if as_json {
        print_json(&json!({"anomalous": anomalous, "scenarios": documents}))?;
    } else {
        print(&inert(&format!("{text}{anomalous} of {} scenarios have an anomaly.\n", traces.len())))?;
    }
    Ok(ExitCode::from(u8::from(anomalous > 0)))
}

fn tabulate(
    scenarios: &[Scenario],
    settings: &Settings,
    shares: &[f64],
    rounds: u32,
    seed: u64,
    as_json: bool,
) -> Result<(), Failure> {
    let failing = scenarios.iter().filter(|scenario| scenario.fails).count();
    if failing == 0 {
        return Err(Failure::Usage(
            "no scenario fails; give an `outcome` column of `pass` and `fail`, or `--failing FILE`".into(),
        ));
    }
    let (rows, others) = (evaluate(scenarios, settings, shares, rounds, seed), scenarios.len() - failing);
    let Settings { window, gram, .. } = settings;
    if as_json {
        return print_json(
            &json!({"failing": failing, "non_failing": others, "window": window, "gram": gram, "rounds": rounds,
                                  "seed": seed, "results": rows}),
        );
    }
    let width = rows.iter().map(|row| row.events.to_string().len()).max().unwrap_or(0).max(6);
    let mut text = format!(
        "{failing} failing and {others} non-failing scenarios; window {window}, gram {gram}, mean of {rounds} rounds\n\n"
    );
    _ = writeln!(text, "{:width$}  detector   baseline  failing  non-failing  held-out  accuracy   kappa", "events");
    for row in &rows {
        let held_out = row.held_out.map_or("-".into(), |share| format!("{share:.3}"));
        _ = write!(text, "{:width$}  {:9}  {:>7}%  {:7.3}", row.events, row.detector.name(), row.share, row.failing);
        _ = writeln!(text, "  {:11.3}  {held_out:>8}  {:8.3}  {:6.3}", row.non_failing, row.accuracy, row.kappa);
    }
    print(&text)
}
