//! `midfuzz replay`: one finding or case again, on a fresh target.

use super::stored::{self, Again, Status};
use crate::failure::Failure;
use midfuzz_core::case::{Case, CaseId};
use midfuzz_core::finding::{Finding, Symptom};
use midfuzz_core::text::inert;
use midfuzz_reports::Store;
use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    again: Again,
    /// A finding, such as F1, or a case, such as 17 or R17
    #[arg(value_name = "ID")]
    id: String,
    /// Hand the target to gdb, stopped at its fault
    #[arg(long, conflicts_with = "json")]
    gdb: bool,
    /// Print the case as it was stored, with its bytes, and run nothing
    #[arg(long, conflicts_with_all = ["gdb", "target", "connect", "json"])]
    show: bool,
}

enum Subject {
    Finding(Box<Finding>),
    Case(Case, Option<Box<Finding>>),
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    if args.show {
        return show(&args);
    }
    let (store, setup) = args.again.open()?;
    let subject = find(&store, &args.id)?;
    if args.gdb && setup.campaign.target.is_none() {
        return Err(Failure::Usage("`--gdb` needs a target that midfuzz starts; give `--target`".into()));
    }
    let crew = stored::crew(&setup, args.gdb.then(|| vec!["gdb".into(), "-q".into()]))?;
    if args.gdb {
        // Ctrl-C is gdb's to take.
        _ = signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default());
    }
    let (tried, before) = match subject {
        Subject::Finding(finding) => (stored::try_finding(&crew, &finding)?, Some(finding.symptom)),
        Subject::Case(case, finding) => {
            let delay = Duration::from_millis(finding.as_ref().map_or(0, |finding| finding.delay_millis));
            let before = finding.map(|finding| finding.symptom);
            (stored::try_cases(&crew, vec![case], before.clone(), delay, 1)?, before)
        }
    };
    let status = Status::of(&tried, before.as_ref());
    let verdict = match status {
        Status::Fixed => "pass",
        Status::Inconclusive => "inconclusive",
        _ => "fail",
    };
    if args.again.json {
        let document = serde_json::json!({"id": args.id, "verdict": verdict, "status": status, "tries": tried.tries, "symptom": tried.symptom});
        super::print_json(&document)?;
    } else {
        let scripts = setup.scripts();
        let shown = tried
            .outcomes
            .iter()
            .filter_map(|each| Some(midfuzz_reports::show_case(scripts.get(each.case.conversation)?, each)));
        let last = match (status, tried.symptom.as_ref().map(Symptom::title)) {
            (Status::FailingDifferently, Some(title)) => format!("fails in another way: {title}"),
            (_, Some(title)) => format!("fails: {title}"),
            (Status::Fixed, None) => "passes".into(),
            (_, None) => "was not delivered, so there is no verdict".into(),
        };
        let mut text = shown.collect::<Vec<_>>().join("\n");
        _ = writeln!(text, "\n{} {last}", args.id);
        super::print(&inert(&text))?;
    }
    Ok(stored::exit_code(&[status]))
}

fn show(args: &Args) -> Result<ExitCode, Failure> {
    let store = Store::open(&args.again.run)?;
    let scripts = crate::setup::Setup::from_store(&store)?.scripts();
    let outcomes = match find(&store, &args.id)? {
        Subject::Case(case, _) if let Some((outcome, _)) = store.outcome(case.id)? => vec![outcome],
        Subject::Finding(finding) | Subject::Case(_, Some(finding)) => finding.outcomes(),
        Subject::Case(_, None) => Vec::new(),
    };
    for outcome in &outcomes {
        super::print(
            &scripts
                .get(outcome.case.conversation)
                .map(|script| midfuzz_reports::show_case(script, outcome))
                .unwrap_or_default(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn find(store: &Store, id: &str) -> Result<Subject, Failure> {
    let findings = store.findings()?;
    let ids: Vec<String> = findings.iter().map(Finding::id).collect();
    let has = if ids.is_empty() { "it has no findings".into() } else { format!("its findings are {}", ids.join(", ")) };
    let missing = || Failure::Usage(format!("{} has no finding or case `{id}`; {has}", store.dir().display()));
    if let Some(finding) = findings.iter().find(|finding| finding.id().eq_ignore_ascii_case(id)) {
        return Ok(Subject::Finding(Box::new(finding.clone())));
    }
    let case_id: CaseId = id.parse().map_err(|_| missing())?;
    if let Some((outcome, number)) = store.outcome(case_id)? {
        return Ok(Subject::Case(
            outcome.case,
            findings.into_iter().find(|finding| Some(finding.number) == number).map(Box::new),
        ));
    }
    let within = |finding: Finding| {
        let case = finding.reproducer.iter().find(|case| case.id == case_id)?.clone();
        Some(Subject::Case(case, Some(Box::new(finding))))
    };
    findings.into_iter().find_map(within).ok_or_else(missing)
}
