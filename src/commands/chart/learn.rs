//! `midfuzz chart learn`: a target's state machine, from recordings or by asking it, and where it breaks its chart.

use super::save;
use crate::campaign::{Campaign, Flags, Style};
use crate::commands::print_json;
use crate::failure::Failure;
use crate::run::{self, say};
use crate::setup::{Setup, conversations};
use crate::worker::{Crew, Reply, Request, catch_interrupts, out_of_turn};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::chart::Chart;
use midfuzz_core::insert::parse_whole;
use midfuzz_core::outcome::{Happened, Outcome, Verdict};
use midfuzz_core::script::Script;
use midfuzz_core::text::inert;
use midfuzz_statecharts::draw::{self, Decoration, Part};
use midfuzz_statecharts::learn::{self, Effort, Input, Learned, Limit, Mealy, Output, Unlearned, Unsteady};
use midfuzz_testlogic::Alphabet;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::ExitCode;

/// How often a word is put to the target before its not being delivered ends the learning.
const TRIES: usize = 3;
/// Of the words on which the target failed in one way, only so many are run as cases.
const FAILURES_KEPT: usize = 2;

#[derive(Debug, clap::Args)]
#[command(mut_arg("resume", |arg| arg.hide(true)))]
pub(super) struct Args {
    #[command(flatten)]
    flags: Flags,
    /// The YAML file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also draw it, with each message and its answer on one arrow
    #[arg(long, value_name = "FILE.svg")]
    draw: Option<PathBuf>,
    /// Learn from the conversations alone, and ask the target nothing [default: with no target]
    #[arg(long)]
    passive: bool,
    /// The messages to ask with; one that no recording has is generated [default: those recorded or in the chart]
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "passive")]
    alphabet: Vec<String>,
    /// Test the machine with every word of up to N messages from each state
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=8))]
    depth: u8,
    /// The most connections to spend on testing and refining the first guess
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(..=10_000_000))]
    queries: u64,
    /// The most states to learn
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    states: u16,
}

/// Puts words to the target.
struct Examiner<'a> {
    crew: &'a Crew,
    scripts: &'a [Script],
    alphabet: &'a Alphabet,
    /// The alphabet's number for each of the learner's inputs.
    letters: Vec<usize>,
    inputs: Vec<Input>,
    fresh: bool,
    /// The words on which it crashed or hung, each with the signature.
    failures: Vec<(Vec<usize>, String, String)>,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let flags = &args.flags;
    let is_offline =
        flags.campaign.is_none() && flags.target.is_none() && flags.connect.is_none() && flags.client.is_empty();
    let mut campaign =
        if is_offline && flags.name_conversations() { Campaign::partial(flags) } else { Campaign::resolve(flags) }?;
    if campaign.listen.is_some() {
        let help = "save some with `midfuzz record --listen`, and learn from those with `--recording`";
        return Err(campaign.fault("listen", 0, "a standing proxy has no conversation to learn from yet", help));
    }
    (campaign.sequences, campaign.tests) = Default::default();
    let mut setup = Setup::load(campaign)?;
    catch_interrupts()?;
    let (machine, mut document) =
        if args.passive || is_offline { from_recordings(&mut setup) } else { ask(&args, setup) }?;
    (document["states"], document["transitions"]) = (machine.states().into(), machine.transitions().into());
    match &args.output {
        None if flags.json => document["chart"] = machine.yaml().into(),
        output => save(&machine.yaml(), output.as_deref())?,
    }
    if let Some(file) = &args.draw {
        let (model, captions) = machine.figure();
        let decorate = |part| match part {
            Part::Transition(at) => Decoration { caption: captions[at].clone(), ..Decoration::default() },
            Part::State(_) => Decoration::default(),
        };
        save(&draw::svg(&model, &decorate).map_err(|error| Failure::Usage(error.to_string()))?, Some(file))?;
    }
    if flags.json {
        print_json(&document)?;
    }
    let is_new = |finding: &Value| finding["known"].is_null();
    Ok(ExitCode::from(u8::from(document["findings"].as_array().is_some_and(|all| all.iter().any(is_new)))))
}

fn from_recordings(setup: &mut Setup) -> Result<(Mealy, Value), Failure> {
    let notes = if let Some(dir) = &setup.campaign.recording {
        setup.recordings = midfuzz_reports::read_recordings(dir)?;
        Vec::new()
    } else if setup.campaign.peers().is_empty() {
        let notes;
        (setup.recordings, notes) = crate::sources::load(setup)?;
        notes
    } else {
        let crew = Crew::start(setup, 1, None)?;
        run::warn(setup, &crew);
        run::record(setup, &crew)?
    };
    notes.iter().for_each(|note| say(&format!("warning: {note}")));
    let scripts = setup.scripts();
    let machine = learn::from_recordings(&conversations(&scripts));
    if machine.transitions() == 0 {
        return Err(Failure::Usage(
            "no conversation sends anything to the target, so there is nothing to learn".into(),
        ));
    }
    say(&format!("{} states and {} transitions, from the recordings alone", machine.states(), machine.transitions()));
    Ok((machine, json!({"active": false, "findings": []})))
}

fn ask(args: &Args, mut setup: Setup) -> Result<(Mealy, Value), Failure> {
    if matches!(setup.campaign.style(), Style::Reader | Style::Hooked) {
        return Err(Failure::Usage("this target gives no replies to learn from; try `--passive`".into()));
    }
    let folder = run::new_folder(&setup.campaign)?;
    let crew = Crew::start(&setup, 1, None)?;
    let mut notes = run::warn(&setup, &crew);
    notes.extend(run::baseline(&mut setup, &crew)?);
    crew.ask(0, &Request::Load(setup.pack(), Vec::new()))?;
    let (scripts, options) = (setup.scripts(), setup.options());
    let mut alphabet = Alphabet::new(&scripts, options.seed, options.destructive);
    let chosen = alphabet.choose(&args.alphabet).map_err(|why| Failure::Usage(format!("--alphabet: {why}")))?;
    let (letters, inputs): (Vec<usize>, Vec<Input>) =
        chosen.into_iter().map(|(letter, label, message)| (letter, Input { label, message })).unzip();
    let input_of = |letter: &usize| letters.iter().position(|known| known == letter);
    let words = alphabet.recorded_words().iter().map(|word| word.iter().filter_map(input_of).collect()).collect();
    let effort = Effort {
        depth: args.depth.into(),
        queries: args.queries,
        deadline: setup.campaign.time.map(|time| std::time::Instant::now() + time),
        states: args.states.into(),
        seed: options.seed,
        words,
    };
    let fresh = setup.campaign.fresh != crate::campaign::Fresh::Auto
        || setup.baselines.iter().any(|baseline| baseline.restarts);
    let mut examiner =
        Examiner { crew: &crew, scripts: &scripts, alphabet: &alphabet, letters, inputs, fresh, failures: vec![] };
    say(&format!("asking with {}", examiner.spell(&Vec::from_iter(0..examiner.inputs.len()))));
    let learned = examiner.learn(&effort, setup.campaign.target.is_some())?;
    let mut document = describe(&learned, &examiner);
    let mut words: Vec<(String, String)> = Vec::new();
    match setup.chart.as_ref().filter(|chart| chart.judges()) {
        Some(chart) => {
            let (dangers, is_whole) = learn::dangerous_words(&learned.machine, &**chart);
            words.extend(dangers.iter().map(|danger| (examiner.spell(&danger.word), danger.breach.title())));
            if !is_whole {
                say(
                    "warning: the product with the statechart is past its limit, so longer dangerous words may be missing",
                );
            } else if dangers.is_empty() {
                say("no word of the machine breaks the statechart");
            }
        }
        None => say("to look for dangerous words, give a statechart that has `accepted` replies or a dangerous state"),
    }
    words.extend(examiner.failures.iter().map(|(word, _, title)| (examiner.spell(word), title.clone())));
    words.retain(|(word, _)| !word.is_empty());
    if !words.is_empty() {
        let campaign = &mut setup.campaign;
        campaign.sequences = words.iter().map(|(word, _)| word.clone()).collect();
        (campaign.cases, campaign.time, campaign.jobs) = (None, None, Some(1));
        confirm(&words, &run::quietly(&setup, crew, notes, &folder)?, &mut document)?;
    }
    Ok((learned.machine, document))
}

/// Says what was learned, and how far it can be trusted.
fn describe(learned: &Learned, examiner: &Examiner) -> Value {
    let Learned { machine, queries, dissents, depth, limit } = learned;
    say(&format!("{} states and {} transitions, from {queries} connections", machine.states(), machine.transitions()));
    if *dissents > 0 {
        say(&format!(
            "warning: the target is noisy: {dissents} answers differed from the usual one, and were outvoted"
        ));
    }
    match limit {
        Some(Limit::Queries) => {
            say("warning: the machine may lack states: its tests were not over at the limit of --queries or --time")
        }
        Some(Limit::States) => say("warning: the machine is cut short: the target has more states than --states"),
        None => {}
    }
    if *depth > 0 {
        say(&format!("it agrees with the target on every word of up to {depth} messages from each state"));
    }
    let alphabet: Vec<&str> = examiner.inputs.iter().map(|input| &*input.label).collect();
    json!({
        "active": true, "alphabet": alphabet, "queries": queries, "outvoted": dissents, "depth": depth,
        "complete": limit.is_none(), "fresh": examiner.fresh, "words": [], "findings": [],
    })
}

/// `store` is the run of the words, in their order.
fn confirm(words: &[(String, String)], store: &midfuzz_reports::Store, document: &mut Value) -> Result<(), Failure> {
    let (summary, mut all) = (store.summary()?, Vec::new());
    for ((word, expected), number) in words.iter().zip(1..) {
        let finding = store.outcome(Series::Systematic.id(number))?.and_then(|(_, finding)| finding);
        let finding = finding.and_then(|number| summary.findings.iter().find(|it| it.id == format!("F{number}")));
        say(&inert(&match finding {
            Some(it) => format!(
                "{word}: confirmed as {} {}: {}, reproduced {} of {}",
                it.id, it.kind, it.title, it.reproduced, it.tries
            ),
            None => format!("{word}: not confirmed ({expected})"),
        }));
        all.push(json!({"word": word, "expected": expected, "finding": finding.map(|finding| &finding.id)}));
    }
    say(&format!("The report is {}", store.dir().join("report.html").display()));
    (document["words"], document["findings"]) = (all.into(), json!(summary.findings));
    document["folder"] = store.dir().to_string_lossy().into();
    Ok(())
}

impl Examiner<'_> {
    /// A target may answer differently for what earlier connections left behind, so it gets a second chance.
    fn learn(&mut self, effort: &Effort, can_restart: bool) -> Result<Learned, Failure> {
        loop {
            match learn::learn(self.inputs.clone(), effort, &mut |word| self.ask(word)) {
                Ok(learned) => return Ok(learned),
                Err(Unlearned::Teacher(failure)) => return Err(failure),
                Err(Unlearned::Unsteady(unsteady)) if can_restart && !self.fresh => {
                    say(&inert(&format!(
                        "{}; starting again, with a fresh target for each word",
                        self.explain(&unsteady)
                    )));
                    self.fresh = true;
                }
                Err(Unlearned::Unsteady(unsteady)) => {
                    let help = match self.fresh {
                        true => "Leave that message out with --alphabet, or learn with --passive",
                        false => "If it keeps state between connections, give a --reset command",
                    };
                    return Err(Failure::Start(format!(
                        "the target cannot be learned: {}. {help}",
                        self.explain(&unsteady)
                    )));
                }
            }
        }
    }

    fn explain(&self, Unsteady { word, answers }: &Unsteady) -> String {
        let answers: Vec<String> =
            answers.iter().take(4).map(|(output, times)| format!("{output} {times} times")).collect();
        let asked = if word.is_empty() { "a new connection".into() } else { format!("`{}`", self.spell(word)) };
        match answers.len() {
            0 | 1 => format!("its answers to {asked} keep changing"),
            _ => format!("it answers {asked} with {}", answers.join(", and with ")),
        }
    }

    fn spell(&self, word: &[usize]) -> String {
        word.iter().map(|input| &*self.inputs[*input].label).collect::<Vec<_>>().join(" ")
    }

    fn ask(&mut self, word: &[usize]) -> Result<Vec<Output>, Failure> {
        let letters: Vec<usize> = word.iter().map(|input| self.letters[*input]).collect();
        let unopened = || Failure::Start("no conversation opens a connection to ask on".into());
        let (conversation, edits) = self.alphabet.word(&letters).ok_or_else(unopened)?;
        let case = Case { id: Series::Reactive.id(1), conversation, algorithm: "sequence".into(), edits };
        let mut reason = String::new();
        for _ in 0..TRIES {
            let Reply::Asked(outcome) = self.crew.ask(0, &Request::Ask { case: case.clone(), fresh: self.fresh })?
            else {
                return Err(out_of_turn());
            };
            let mut outputs = outputs(&self.scripts[conversation], &outcome);
            match outcome.verdict {
                Verdict::Inconclusive(why) | Verdict::NotRun(why) => reason = why,
                Verdict::Fail(symptom) if !symptom.is_breach() => {
                    let alike = self.failures.iter().filter(|(_, signature, _)| *signature == symptom.signature);
                    let sent = word[..(outputs.len() - 1).min(word.len())].to_vec();
                    if alike.clone().count() < FAILURES_KEPT && alike.clone().all(|(known, ..)| *known != sent) {
                        self.failures.push((sent, symptom.signature.clone(), symptom.title()));
                    }
                    if symptom.kind != midfuzz_core::finding::Kind::Protocol {
                        outputs.last_mut().into_iter().for_each(Output::end);
                    }
                    return Ok(outputs);
                }
                _ => return Ok(outputs),
            }
        }
        Err(Failure::Start(format!("`{}` cannot be put to the target: {reason}", self.spell(word))))
    }
}

/// The greeting, and the answer to each message, up to the close that ends the word.
fn outputs(script: &Script, outcome: &Outcome) -> Vec<Output> {
    let (target, steps) = (script.conversation.target, &script.conversation.steps);
    let channel = outcome.case.edits.first().map(|edit| steps[edit.step].channel);
    let entries = outcome.transcript.iter().flat_map(|it| &it.entries).filter(|entry| Some(entry.channel) == channel);
    let (mut outputs, mut variables) = (vec![Output::default()], Default::default());
    for entry in entries {
        let last = outputs.len() - 1;
        match &entry.what {
            Happened::Opened { framing, .. } => variables = script.codec.start(*framing),
            Happened::Said { bytes, .. } => {
                let message = parse_whole(&*script.codec, &mut variables, entry.by, bytes);
                if entry.by == target { outputs[last].hear(message) } else { outputs.push(Output::default()) }
            }
            Happened::Closed | Happened::Reset if entry.by == target => outputs[last].end(),
            Happened::Closed | Happened::Reset => break,
            Happened::Upgraded(_) => {}
        }
    }
    outputs
}
