//! The one report of a suite: each step's result and findings, with a link to the step's own report.

use super::{Kind, html, json, junit, markdown};
use crate::store::Summary;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SuiteStep {
    pub name: String,
    /// Its run folder, inside the suite's.
    pub folder: String,
    /// The run's exit status. `None` if it was not run.
    pub status: Option<u8>,
    /// Why it could not start or finish.
    pub note: String,
    pub summary: Option<Summary>,
}

impl SuiteStep {
    /// One that has not been run.
    pub fn new(name: &str, folder: &str) -> SuiteStep {
        SuiteStep { name: name.into(), folder: folder.into(), status: None, note: String::new(), summary: None }
    }

    /// `pass`, `fail`, `inconclusive` or `not_run`.
    pub fn result(&self) -> &'static str {
        match self.status {
            Some(0) => "pass",
            Some(1) => "fail",
            Some(_) => "inconclusive",
            None => "not_run",
        }
    }

    /// As JUnit has them: one for each finding, and one for the step unless those say why it failed.
    fn tests(&self) -> Vec<Value> {
        let test = |name: &str, result: &str, kind: String, message: &str, text: String| json!({"name": name, "result": result, "kind": kind, "message": message, "text": text});
        let findings = self.summary.iter().flat_map(|summary| &summary.findings);
        let of_findings = findings.clone().map(|it| {
            let (name, result) =
                (format!("{}: {}", it.id, it.title), if it.known.is_some() { "skipped" } else { "failure" });
            test(&name, result, it.kind.to_string(), &it.signature, format!("midfuzz replay {} {}", self.folder, it.id))
        });
        let (result, message) = match self.status {
            Some(0) => ("", ""),
            Some(1) if findings.clone().any(|it| it.known.is_none()) => return of_findings.collect(),
            Some(1) => ("failure", "see the step's report"),
            Some(_) => ("error", "the run could not start or finish"),
            None => ("skipped", "not run"),
        };
        let cases = self.summary.as_ref().map(|it| format!("{} cases\n", it.cases)).unwrap_or_default();
        of_findings.chain([test(&self.name, result, "run".into(), message, cases + &self.note)]).collect()
    }
}

/// In any kind but SARIF, which each run has for itself.
pub fn render_suite(name: &str, steps: &[SuiteStep], kind: Kind) -> Result<String, String> {
    let summaries = || steps.iter().filter_map(|step| step.summary.as_ref());
    let sum = |count: fn(&Summary) -> u64| summaries().map(count).sum::<u64>();
    let seconds = summaries().fold(0.0, |sum, summary| sum + summary.seconds);
    let worst =
        ["fail", "inconclusive", "not_run"].into_iter().find(|it| steps.iter().any(|step| step.result() == *it));
    let each = steps.iter().map(|step| {
        let SuiteStep { name, folder, status, note, summary } = step;
        json!({"name": name, "folder": folder, "result": step.result(), "status": status, "note": note, "run": summary})
    });
    let model = json!({
        "name": name, "result": worst.unwrap_or("pass"), "cases": sum(|it| it.cases), "pass": sum(|it| it.pass),
        "fail": sum(|it| it.fail), "inconclusive": sum(|it| it.inconclusive), "not_run": sum(|it| it.not_run),
        "seconds": seconds, "steps": Vec::from_iter(each),
    });
    let written = match kind {
        Kind::Html => html::page("suite", &model, None),
        Kind::Markdown => markdown::page("suite", &model),
        Kind::Json => json::ascii(&model),
        Kind::Junit => {
            let suites = Vec::from_iter(steps.iter().map(|step| (&step.folder, step.tests())));
            junit::render(&json!({"seconds": seconds, "started": "", "suites": suites}))
        }
        Kind::Sarif => Err("each run has its own SARIF".into()),
    };
    written.map_err(|error| format!("the suite's report could not be made: {error}"))
}
