//! `midfuzz cause watch`: scores each row of a stream as it comes, and alerts when the cause changes.

use super::{Base, attribute_names, check_fits, sampled, show};
use crate::commands::json_line;
use crate::failure::Failure;
use crate::precursors::incidents::{Described, Dialect, Reader};
use crate::precursors::sampler::{Sampling, Words, words};
use crate::run::say;
use crate::table;
use midfuzz_core::text::inert;
use midfuzz_reports::Similar;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

/// A stream is given up if so many rows are bad before any is good.
const MOST_BAD: u64 = 20;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    base: Base,
    /// CSV, or JSON objects one to a line [default: standard input]
    #[arg(value_name = "FILE", conflicts_with = "pid")]
    file: Option<PathBuf>,
    /// Alert, and clear, only after so many rows in a row agree
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u64).range(1..))]
    after: u64,
    /// Run at each alert, with MIDFUZZ_CAUSE, MIDFUZZ_REMEDY, MIDFUZZ_SCORE and MIDFUZZ_INCIDENT set
    #[arg(long, value_name = "CMD", value_parser = words)]
    alert: Option<Words>,
    /// Print one JSON object for every row
    #[arg(long)]
    json_lines: bool,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    sampling: Sampling,
}

/// The cause that has been alerted, and the one that the latest rows have, with their count.
#[derive(Default)]
struct State {
    alerted: Option<String>,
    streak: (Option<String>, u64),
    latest: Option<i128>,
}

impl State {
    /// Whether the cause has changed.
    fn take(&mut self, cause: &Option<String>, after: u64) -> bool {
        self.streak = (cause.clone(), if self.streak.0 == *cause { self.streak.1 + 1 } else { 1 });
        self.streak.1 >= after && std::mem::replace(&mut self.alerted, cause.clone()) != *cause
    }
}

/// False once nobody reads.
pub(super) fn emit(text: &str) -> Result<bool, Failure> {
    let written = io::stdout().write_all(text.as_bytes());
    let is_read = written.is_ok();
    crate::commands::format::written(written).map(|()| is_read)
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let library = args.base.library(None)?;
    let mut reader = Reader::new(&args.dialect, &attribute_names(&library));
    let stream: Box<dyn Iterator<Item = Result<Described, Failure>>> = match args.sampling.samples(u64::MAX)? {
        Some(samples) => Box::new(samples.map(|sample| Ok(sampled(sample?, args.sampling.pid)))),
        None => {
            Box::new(table::rows(args.file.as_deref().unwrap_or("-".as_ref()), true)?.map(move |row| reader.row(&row?)))
        }
    };
    let (mut state, mut alerts, mut good, mut bad) = (State::default(), 0, 0, 0);
    for described in stream {
        let timed = described.and_then(|described| {
            check_fits(&library, &described)?;
            let time = described.time.as_deref().map(table::time).transpose();
            Ok((time.map_err(|why| Failure::Usage(format!("{}: {why}", described.place)))?, described))
        });
        let (time, described) = match timed {
            Ok(timed) => timed,
            Err(Failure::Usage(why)) if args.sampling.pid.is_none() && (good > 0 || bad < MOST_BAD) => {
                say(&format!("warning: skipped {why}"));
                bad += 1;
                continue;
            }
            Err(failure) => return Err(failure),
        };
        good += 1;
        let nearest = library.nearest(&described.attributes, 1)?;
        // A row that is late, or has too little, says nothing of the present. But an incident in it is still news.
        let is_late = time.is_some() && time < state.latest;
        let kept = library.model().attributes.iter().filter(|attribute| attribute.kept).count();
        state.latest = state.latest.max(time);
        let changed = match is_late || nearest.gaps.len() * 2 > kept {
            true => args.after == 1 && nearest.cause.is_some() && nearest.cause != state.alerted,
            false => state.take(&nearest.cause, args.after),
        };
        let alert = nearest.matches.first().filter(|_| changed && nearest.cause.is_some());
        alerts += u64::from(alert.is_some());
        let when = show::flat(described.time.as_ref().unwrap_or(&described.place));
        let text = match alert {
            _ if args.json_lines => {
                let mut document = show::document(&described, &nearest);
                (document["alert"], document["late"]) = (alert.is_some().into(), is_late.into());
                json_line(&document)
            }
            Some(first) => {
                format!("{when} ALERT {} ({:.3})\n{}", show::flat(&first.cause), first.score, show::reasons(first))
            }
            None if changed => format!("{when} clear\n"),
            None => String::new(),
        };
        let is_read = emit(&text)?;
        alert.iter().zip(&args.alert).for_each(|(first, command)| tell(command, first));
        if !is_read {
            break;
        }
    }
    if good == 0 && args.sampling.pid.is_none() {
        return Err(Failure::Usage("the stream had no row that could be scored".into()));
    }
    Ok(ExitCode::from(u8::from(alerts > 0)))
}

/// The watch does not wait for the command.
fn tell(Words(words): &Words, first: &Similar) {
    let variables = [
        ("MIDFUZZ_CAUSE", inert(&first.cause)),
        ("MIDFUZZ_REMEDY", inert(first.remedy.as_deref().unwrap_or_default())),
        ("MIDFUZZ_SCORE", format!("{:.3}", first.score)),
        ("MIDFUZZ_INCIDENT", first.incident.to_string()),
    ];
    let program = words[0].clone();
    match Command::new(&program).args(&words[1..]).envs(variables).stdin(Stdio::null()).stdout(io::stderr()).spawn() {
        Ok(mut child) => drop(std::thread::spawn(move || {
            if let Some(status) = child.wait().ok().filter(|status| !status.success()) {
                say(&format!("warning: `{program}` ended with {status}"));
            }
        })),
        Err(error) => say(&format!("warning: cannot run `{program}`: {error}")),
    }
}
