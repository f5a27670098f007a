//! `midfuzz chart check`: the checker's answers, as text or JSON, and the export to Promela.

use crate::commands::{print, print_json};
use crate::failure::Failure;
use midfuzz_core::text::inert;
use midfuzz_statecharts::check::{self, Answer, Checked, Ending, Move, Question, Trace, Verdict};
use serde_json::{Map, Value, json};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "NAME|FILE")]
    chart: String,
    /// Ask whether this state can be reached, and how
    #[arg(long, value_name = "STATE")]
    reach: Vec<String>,
    /// Ask whether an LTL formula, or the chart's property of this name, holds
    #[arg(long, value_name = "FORMULA|NAME", visible_alias = "ltl")]
    property: Vec<String>,
    /// Ask whether this other chart can take every sequence of messages that the chart can
    #[arg(long, value_name = "NAME|FILE")]
    refines: Option<String>,
    /// The most configurations to explore; what is still open then is undecided
    #[arg(long, value_name = "N", default_value_t = check::DEFAULT_LIMIT, value_parser = clap::value_parser!(u32).range(1..=500_000_000))]
    limit: u32,
    /// Check nothing, and write the chart and the questions for spin; `-` is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["refines", "json"])]
    promela: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let chart = super::load(&args.chart)?;
    let spec = args.refines.as_deref().map(super::load).transpose()?;
    let mut questions: Vec<Question> = args.reach.iter().map(|state| Question::Reach(state)).collect();
    questions.extend(args.property.iter().map(|text| Question::Property(text)));
    questions.extend(spec.iter().map(Question::Refines));
    if questions.is_empty() {
        questions = Question::usual(&chart);
    }
    if let Some(file) = &args.promela {
        let export = check::promela(&chart, &questions).map_err(super::refusal)?;
        warn(&export.notes);
        super::save(&export.text, Some(&**file).filter(|file| file.as_os_str() != "-"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let checked = check::check(&chart, &questions, args.limit).map_err(super::refusal)?;
    warn(&checked.notes);
    if args.json { print_json(&document(&checked)) } else { print(&text(&checked)) }?;
    Ok(ExitCode::from(match checked.verdict() {
        Verdict::Holds => 0,
        Verdict::Fails => 1,
        Verdict::Undecided => 3,
    }))
}

fn warn(notes: &[String]) {
    notes.iter().for_each(|note| _ = writeln!(std::io::stderr(), "warning: {}", one_line(note)));
}

fn one_line(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}

/// The value of `--sequence` that plays the trace.
fn sequence(trace: &Trace) -> String {
    trace.sequence().join(" ")
}

fn document(checked: &Checked) -> Value {
    let step = |step: &Move| {
        let variables: Map<_, _> =
            step.variables.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
        json!({
            "message": step.message, "by": step.by, "after": step.after, "assumed": step.assumed,
            "states": step.states, "variables": variables,
        })
    };
    let trace = |trace: &Trace| {
        let ending = match trace.ending {
            Ending::Open => "open",
            Ending::Stop => "stop",
            Ending::Runaway => "runaway",
            Ending::Cycle(_) => "cycle",
        };
        let [steps, cycle] =
            [&trace.steps[..], trace.repeated()].map(|steps| steps.iter().map(step).collect::<Value>());
        json!({"steps": steps, "ending": ending, "cycle": cycle, "sequence": sequence(trace)})
    };
    let answer = |answer: &Answer| {
        json!({
            "kind": answer.kind, "name": answer.name, "verdict": answer.verdict.to_string(), "summary": answer.summary,
            "states": answer.states, "trace": answer.trace.as_ref().map(trace),
        })
    };
    json!({
        "verdict": checked.verdict().to_string(), "configurations": checked.configurations, "steps": checked.steps,
        "complete": checked.is_complete, "checks": checked.answers.iter().map(answer).collect::<Value>(),
        "notes": checked.notes,
    })
}

fn text(checked: &Checked) -> String {
    let mut lines = Vec::new();
    for answer in &checked.answers {
        let title = answer.name.as_ref().map_or(answer.kind.to_owned(), |name| format!("{} {name}", answer.kind));
        lines.push(format!("{:9}  {title}: {}", answer.verdict.to_string(), answer.summary));
        lines.extend(answer.trace.iter().flat_map(shown).map(|line| format!("{:11}{line}", "")));
    }
    let extent = if checked.is_complete { "which is all" } else { "and stopped there" };
    lines.push(format!("explored {} configurations and {} steps, {extent}", checked.configurations, checked.steps));
    lines.iter().map(|line| one_line(line) + "\n").collect()
}

fn shown(trace: &Trace) -> Vec<String> {
    let cause = |step: &Move| {
        let name = match (&step.message, &step.after) {
            (Some(name), _) if &**name == "*" => "any other message".into(),
            (Some(name), _) => name.to_string(),
            (_, Some(delay)) => format!("after {delay}"),
            _ => "(start)".into(),
        };
        let assumed = if step.assumed.is_empty() { String::new() } else { format!(" [{}]", step.assumed.join(", ")) };
        format!("{}{name}{assumed}", step.by.map(|by| format!("{by}: ")).unwrap_or_default())
    };
    let width =
        trace.steps.iter().chain(trace.repeated()).map(|step| cause(step).chars().count()).max().unwrap_or(0).min(48);
    let line = |step: &Move| {
        let variables = step.variables.iter().map(|(name, value)| format!("  {name}={value}"));
        format!("  {:width$}  -> {}{}", cause(step), step.states.join(", "), variables.collect::<String>())
    };
    let mut lines: Vec<String> = trace.steps.iter().map(line).collect();
    match &trace.ending {
        Ending::Open => {}
        Ending::Stop => lines.push("and nothing can follow".into()),
        Ending::Runaway => lines.push("and that step never settles".into()),
        Ending::Cycle(cycle) => lines.extend(["and then for ever:".into()].into_iter().chain(cycle.iter().map(line))),
    }
    let sequence = sequence(trace);
    if let (false, Ok(quoted)) = (sequence.is_empty(), shlex::try_quote(&sequence)) {
        let hint = if trace.sequence().iter().any(|word| word == "*") { ", with any other message for *" } else { "" };
        lines.push(format!("to run it{hint}: midfuzz run CAMPAIGN.yaml --sequence {quoted}"));
    }
    lines
}
