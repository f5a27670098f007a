//! `midfuzz suite`: runs several campaigns and datasets in order, for one report and one exit status.

use crate::campaign::Suite;
use crate::failure::Failure;
use crate::run::say;
use crate::worker::{catch_interrupts, command, is_interrupted};
use midfuzz_core::text::inert;
use midfuzz_reports::{Kind, Store, SuiteStep, render_suite};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fmt::Write;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

const REPORTS: [Kind; 4] = [Kind::Html, Kind::Markdown, Kind::Junit, Kind::Json];
/// Of what a step says when it cannot go on, so much is kept for the report.
const LONGEST_NOTE: usize = 4000;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The suite file
    #[arg(value_name = "SUITE.yaml")]
    suite: PathBuf,
    /// The folder to make; one that exists is never overwritten [default: midfuzz-suite]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Args { suite, out, json }: Args) -> Result<ExitCode, Failure> {
    let numbered =
        (1..).map(|n| PathBuf::from(if n == 1 { "midfuzz-suite".into() } else { format!("midfuzz-suite-{n}") }));
    let named = out.into_iter().chain(numbered.filter(|dir| !dir.exists())).next().unwrap_or_default();
    let unusable = |error: io::Error| Failure::Start(format!("cannot run the suite in {}: {error}", named.display()));
    if named.exists() && !named.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Failure::Usage(format!(
            "{} exists, and is never overwritten; choose another `--out`",
            named.display()
        )));
    }
    let dir = std::path::absolute(&named).map_err(unusable)?;
    let Suite { name, stop_on_failure, steps: planned } = Suite::enter(&suite)?;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(unusable)?;
    catch_interrupts()?;
    let step = |(at, name): (usize, &String)| {
        let plain: String = name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        SuiteStep::new(name, &format!("{}-{plain}", at + 1))
    };
    let mut steps: Vec<SuiteStep> = planned.iter().map(|step| &step.name).enumerate().map(step).collect();
    let render = |steps: &[SuiteStep], kind| render_suite(&name, steps, kind).map_err(Failure::Start);
    for (at, own) in planned.iter().enumerate() {
        if is_interrupted() || (stop_on_failure && steps[..at].iter().any(|step| step.status != Some(0))) {
            break;
        }
        say(&format!("step {} of {}: {}", at + 1, planned.len(), own.name));
        let folder = dir.join(&steps[at].folder);
        let (status, note) = run_step(&own.arguments, &folder).map_err(unusable)?;
        let summary = Store::open(&folder).and_then(|store| store.summary()).ok();
        (steps[at].status, steps[at].note, steps[at].summary) = (Some(status), note, summary);
        // After each step, so that a suite which is killed leaves a report.
        for kind in REPORTS {
            crate::run::write(&dir.join("report").with_extension(kind.extension()), &render(&steps, kind)?)?;
        }
    }
    let mut text = String::from("\n");
    for step in &steps {
        let cases = step.summary.as_ref().map(|summary| format!(", {} cases", summary.cases)).unwrap_or_default();
        _ = writeln!(text, "{}: {}{cases}", step.folder, step.result().replace('_', " "));
        for finding in step.summary.iter().flat_map(|summary| &summary.findings) {
            let known = if finding.known.is_some() { " (known)" } else { "" };
            _ = writeln!(text, "   {} {}: {}{known}", finding.id, finding.kind, finding.title);
        }
    }
    _ = writeln!(text, "\nThe report is {}", named.join("report.html").display());
    super::print(&if json { render(&steps, Kind::Json)? } else { inert(&text) })?;
    let has = |status| steps.iter().any(|step| step.status == Some(status));
    let is_clean = steps.iter().all(|step| step.status == Some(0));
    Ok(ExitCode::from([1, 2].into_iter().find(|status| has(*status)).unwrap_or(if is_clean { 0 } else { 3 })))
}

/// Gives its exit status, and what it said if it could not go on.
fn run_step(arguments: &[String], folder: &Path) -> io::Result<(u8, String)> {
    let mut run = command("run")?;
    run.args(arguments).arg("--json").arg("--out").arg(folder).process_group(0);
    let mut child = run.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let said = child.stderr.take().map(BufReader::new);
    let listener = std::thread::spawn(|| {
        let mut note = String::new();
        for line in said.into_iter().flat_map(|said| said.split(b'\n').map_while(Result::ok)) {
            let line = String::from_utf8_lossy(&line);
            say(&line);
            let is_trouble = !note.is_empty() || line.starts_with("error: ") || line.starts_with("The run stopped");
            if is_trouble && note.len() < LONGEST_NOTE {
                _ = writeln!(note, "{line}");
            }
        }
        note
    });
    let mut is_told = false;
    while child.try_wait()?.is_none() {
        if is_interrupted() && !std::mem::replace(&mut is_told, true) {
            _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    let status = child.wait()?.code().filter(|code| (0..=2).contains(code)).unwrap_or(3);
    Ok((status as u8, listener.join().unwrap_or_default()))
}
