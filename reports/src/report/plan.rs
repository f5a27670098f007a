//! The test plan: what a run would do, before anything is mutated.

use super::context::{About, Context};
use super::model::{Conversation, conversations};
use super::requirement::{self, Judged};
use super::tested::{self, Algorithm, Extent, Tested};
use super::{Kind, cells, html, json, markdown, overview};
use crate::store::{Census, RunInfo};
use serde::Serialize;

/// How long a run would take.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Estimate {
    /// For the systematic cases, at the pace of the valid conversations.
    pub seconds: f64,
    /// The campaign's bounds.
    pub most_cases: Option<u64>,
    pub most_seconds: Option<f64>,
}

#[derive(Serialize)]
struct Plan<'a> {
    about: &'a About,
    planned: u64,
    /// Of the whole run, with its bounds.
    expected_seconds: f64,
    expected_time: String,
    /// How the number of cases and the time come about.
    schedule: String,
    run: &'a RunInfo,
    conversations: Vec<Conversation>,
    requirements: Vec<Judged>,
    requirement_tests: Vec<String>,
    algorithms: Vec<Algorithm>,
    extent: Extent,
    tested: Tested,
}

/// As HTML, Markdown or JSON.
pub fn render_plan(
    run: &RunInfo,
    census: &Census,
    estimate: &Estimate,
    context: &Context,
    kind: Kind,
) -> Result<String, String> {
    let cells = cells::gather(&context.scripts, census, Vec::new(), &[]);
    let ((tested, extent), (expected_seconds, schedule)) = (Tested::of(context, &cells, true), schedule(run, estimate));
    let plan = Plan {
        about: &context.about,
        planned: run.planned,
        expected_seconds,
        expected_time: overview::duration(expected_seconds),
        schedule,
        run,
        conversations: conversations(&context.scripts),
        requirements: requirement::judge(context, &cells, &[]),
        requirement_tests: requirement::tests(context),
        algorithms: tested::algorithms(census, &cells),
        extent,
        tested,
    };
    let written = match kind {
        Kind::Html => html::page("plan", &plan, plan.tested.drawing.as_deref()),
        Kind::Markdown => markdown::page("plan", &plan),
        Kind::Json => json::ascii(&plan),
        _ => return Err(format!("a plan has no results to write as {}; choose html, markdown or json", kind.name())),
    };
    written.map_err(|error| format!("the plan could not be written: {error}"))
}

fn schedule(run: &RunInfo, estimate: &Estimate) -> (f64, String) {
    use super::template::count;
    let by_cases = estimate.most_cases.map(|cases| estimate.seconds * cases as f64 / run.planned.max(1) as f64);
    let bound = by_cases.into_iter().chain(estimate.most_seconds).reduce(f64::min);
    let mut words = format!(
        "At the measured pace of the valid conversations, {} take about {} with {}.",
        count(run.planned, "systematic case"),
        overview::duration(estimate.seconds),
        count(run.jobs as u64, "worker")
    );
    let bounds = [estimate.most_cases.map(|cases| count(cases, "case")), estimate.most_seconds.map(overview::duration)];
    if let Some(seconds) = bound {
        words += &format!(
            " The campaign ends the run after {}",
            bounds.into_iter().flatten().collect::<Vec<_>>().join(" or ")
        );
        words += match seconds < estimate.seconds {
            true => ", which is before the plan is done.",
            false => ", and fills any room after the plan with random and guided cases.",
        };
    }
    words += " Large messages, unanswered ones and each finding's proof add to the time.";
    (bound.unwrap_or(estimate.seconds), words)
}
