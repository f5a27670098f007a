//! What the reports crate cannot load for itself: the run's scripts and statechart, its plan in numbers, and the
//! identity of what is tested.

mod drawing;
mod identity;

pub(crate) use identity::{system, tested_files};

use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_core::script::Script;
use midfuzz_reports::{Census, Context, Drawing, Store};
use midfuzz_testlogic::Plan;
use std::path::Path;

pub(crate) fn context(setup: &Setup, scripts: Vec<Script>) -> Context {
    let campaign = &setup.campaign;
    Context {
        scripts,
        about: campaign.report.clone(),
        requirements: campaign.requirements.clone(),
        drawing: setup.chart.clone().map(|chart| Box::new(drawing::Covered(chart)) as Box<dyn Drawing>),
        roots: std::env::current_dir().into_iter().chain([campaign.folder.clone()]).collect(),
    }
}

/// A run folder, to read.
pub(crate) fn open(dir: &Path) -> Result<(Store, Context), Failure> {
    let store = Store::open(dir)?;
    let setup = Setup::from_store(&store)?;
    Ok((store, context(&setup, setup.scripts())))
}

/// Makes the run folder's own report anew, after a change to the run.
pub(crate) fn refresh(store: &Store, context: &Context) -> Result<std::path::PathBuf, Failure> {
    let html = midfuzz_reports::render(store, context, midfuzz_reports::Kind::Html, &Default::default())?;
    let path = store.dir().join("report.html");
    // A folder from elsewhere may hold a link of that name.
    _ = std::fs::remove_file(&path);
    crate::run::write(&path, &html).map(|()| path)
}

/// With a warning for each requirement that the plan has no case for.
pub(crate) fn census(plan: &Plan, context: &Context) -> (Census, Vec<String>) {
    let (mut algorithms, cases) = (plan.catalogue(), plan.census());
    let given = crate::given::summaries().filter(|(name, _)| cases.keys().any(|focus| &*focus.algorithm == *name));
    algorithms.extend(given.map(|(name, summary)| (name.into(), summary.into(), Vec::new())));
    let census = Census { algorithms, cases: cases.into_iter().collect() };
    let warn = |id| format!("no planned case fits the tests of requirement {id}; `midfuzz check` shows the names");
    let warnings: Vec<String> = context.untested_by(&census).into_iter().map(warn).collect();
    warnings.iter().for_each(|warning| crate::run::say(&format!("warning: {warning}")));
    (census, warnings)
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}

/// The number of the finding that a user typed.
pub(crate) fn finding_number(store: &Store, id: &str) -> Result<u32, Failure> {
    let findings = store.findings()?;
    if let Some(finding) = findings.iter().find(|finding| finding.id().eq_ignore_ascii_case(id.trim())) {
        return Ok(finding.number);
    }
    let ids: Vec<String> = findings.iter().map(|finding| finding.id()).collect();
    let has = if ids.is_empty() { "it has none".into() } else { format!("its findings are {}", ids.join(", ")) };
    Err(Failure::Usage(format!("{} has no finding `{id}`; {has}", store.dir().display())))
}
