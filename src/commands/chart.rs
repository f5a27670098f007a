//! `midfuzz chart`: what is done with a statechart outside a run.

mod check;
mod draw;
mod learn;

use super::{print, print_json};
use crate::failure::{Failure, warn};
use midfuzz_core::Name;
use midfuzz_core::chart::{Alias, Pattern};
use midfuzz_core::text::{inert, suggest};
use midfuzz_statecharts::{LoadError, Moment, Statechart, split_side};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Learn a target's state machine, and find the sequences on which it breaks its chart
    Learn(Box<learn::Args>),
    /// Write an SCXML or UML XMI file as a chart in YAML, to edit
    Import {
        #[arg(value_name = "FILE[#MACHINE]")]
        file: String,
        /// The YAML file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// The message that a trigger stands for, as in `login=client:USER`; several with commas between them
        #[arg(long, value_name = "TRIGGER=MESSAGE")]
        map: Vec<String>,
        /// Match the triggers to this format's messages, and name those that fit none
        #[arg(long, value_name = "NAME|FILE[#ROOT]")]
        format: Option<String>,
    },
    /// Count a chart's machines, states and transitions, and list its events
    Info {
        #[arg(value_name = "NAME|FILE[#MACHINE]")]
        file: String,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Show the active states at the start and after each event
    Trace {
        #[arg(value_name = "NAME|FILE[#MACHINE]")]
        file: String,
        /// A name, as in `QUIT` or `server:REPLY(code=230)`, or time that passes, as in `+30s`
        #[arg(value_name = "EVENT")]
        events: Vec<String>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Look for deadlock, livelock and unreachable states, and check properties or refinement
    Check(check::Args),
    /// Draw a chart as SVG, Mermaid or DOT
    Draw(draw::Args),
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.action {
        Action::Import { file, output, map, format } => import(&file, output.as_deref(), &map, format.as_deref()),
        Action::Info { file, json } => info(&file, json),
        Action::Trace { file, events, json } => trace(&file, &events, json),
        Action::Check(args) => check::run(args),
        Action::Draw(args) => draw::run(args),
        Action::Learn(args) => learn::run(*args),
    }
}

/// A chart named on the command line.
pub(super) fn load(spec: &str) -> Result<Statechart, Failure> {
    read(spec).inspect(|chart| warn(chart.notes()))
}

fn read(spec: &str) -> Result<Statechart, Failure> {
    Statechart::load(spec, Path::new("")).map_err(refusal)
}

fn refusal(error: LoadError) -> Failure {
    match error {
        LoadError::Source(error) => Failure::Source(error),
        LoadError::Other(message) => Failure::Usage(message),
    }
}

/// Writes `text` to the file, or with none to standard output.
pub(super) fn save(text: &str, file: Option<&Path>) -> Result<(), Failure> {
    let Some(file) = file else { return print(text) };
    std::fs::write(file, text).map_err(|error| Failure::Start(format!("cannot write {}: {error}", file.display())))
}

fn import(file: &str, output: Option<&Path>, map: &[String], format: Option<&str>) -> Result<ExitCode, Failure> {
    let chart = read(file)?;
    let triggers = chart.triggers();
    let mut chart = chart.mapped(map.iter().map(|pair| alias(pair, &triggers)).collect::<Result<_, _>>()?)?;
    if let Some(format) = format {
        chart = chart.fitted(&super::format::load(format)?.messages())?;
    }
    warn(chart.notes());
    save(chart.source(), output)?;
    Ok(ExitCode::SUCCESS)
}

fn alias(pair: &str, triggers: &[Name]) -> Result<Alias, Failure> {
    let refuse = |why: String| Failure::Usage(format!("--map {pair}: {why}"));
    let malformed = || refuse("write it as TRIGGER=MESSAGE or TRIGGER=client:MESSAGE".into());
    let (trigger, messages) = pair.rsplit_once('=').ok_or_else(malformed)?;
    let event = triggers.iter().find(|known| known.eq_ignore_ascii_case(trigger.trim())).ok_or_else(|| {
        refuse(format!("the chart has no such trigger ({})", suggest(trigger, triggers.iter().map(|name| &**name))))
    })?;
    let (by, messages) = split_side(messages);
    let names: Vec<Name> = messages.split(',').map(|name| name.trim().into()).collect();
    if names.iter().any(|name| name.is_empty()) {
        return Err(malformed());
    }
    Ok(Alias { event: event.clone(), pattern: Pattern { names, by, guard: None } })
}

fn info(file: &str, json: bool) -> Result<ExitCode, Failure> {
    let summary = load(file)?.summary();
    if json { print_json(&json!(summary)) } else { print(&inert(&summary.to_string())) }?;
    Ok(ExitCode::SUCCESS)
}

fn trace(file: &str, events: &[String], json: bool) -> Result<ExitCode, Failure> {
    let moments = load(file)?.trace(events).map_err(Failure::Usage)?;
    if json {
        let each = |part: fn(&Moment) -> serde_json::Value| moments.iter().map(part).collect::<Vec<_>>();
        print_json(&json!({
            "configurations": each(|moment| json!(moment.states)),
            "charted": each(|moment| json!(moment.charted)),
            "settled": moments.iter().all(|moment| moment.settled),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let width = events.iter().map(|event| event.chars().count()).fold("(start)".len(), usize::max).min(60);
    for (event, moment) in ["(start)"].into_iter().chain(events.iter().map(String::as_str)).zip(&moments) {
        let mut line = format!("{event:width$}  {}", moment.states.join(", "));
        line.extend(moment.variables.iter().map(|(name, value)| format!("  {name}={value}")));
        line += if moment.charted { "" } else { "  (no transition)" };
        line += if moment.settled { "\n" } else { "  (cut short in an endless loop)\n" };
        print(&inert(&line))?;
    }
    Ok(ExitCode::SUCCESS)
}
