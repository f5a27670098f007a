//! JUnit XML, as Jenkins and GitLab read it: a failure for each finding, and a test for each requirement and for each
//! group of cases.

use super::finding::{Brief, Disclosure};
use super::requirement::Standing;
use super::template::{self, count, parts};
use super::{Counts, Document, Written};
use midfuzz_core::text::inert;
use minijinja::value::Serde;
use serde::Serialize;

#[derive(Serialize)]
struct Results {
    seconds: f64,
    started: String,
    suites: Vec<(&'static str, Vec<Test>)>,
}

#[derive(Default, Serialize)]
struct Test {
    name: String,
    /// `failure`, `error` or `skipped`. Empty for a pass.
    result: &'static str,
    kind: String,
    message: String,
    text: String,
}

pub(super) fn write(document: &Document) -> Written {
    let (overview, seconds, started, [pass, fail], in_findings, mut findings, groups): (
        _,
        _,
        _,
        _,
        u64,
        Vec<_>,
        Vec<_>,
    ) = match document {
        Document::Confidential(report) => (
            &report.overview,
            report.summary.seconds,
            &report.run.started,
            [report.summary.pass, report.summary.fail],
            report.briefs().map(|brief| brief.cases).sum(),
            (report.details.iter())
                .map(|it| of_finding(&it.disclosure.brief, Some(&it.disclosure), Some(&it.command)))
                .collect(),
            report.tested.messages.iter().map(|it| (format!("{} in {}", it.name, it.state), it.counts)).collect(),
        ),
        Document::Public(public) => (
            &public.overview,
            public.seconds,
            &public.run.started,
            [public.pass, public.fail],
            public.findings.iter().map(|brief| brief.cases).sum(),
            (public.findings.iter())
                .map(|brief| of_finding(brief, public.details.iter().find(|it| it.brief.id == brief.id), None))
                .collect(),
            public.overview.algorithms.iter().map(|it| (it.name.to_string(), it.counts)).collect(),
        ),
    };
    let loose = fail.saturating_sub(in_findings) + overview.settled[1];
    if loose > 0 {
        let message = format!("{} failed, or were settled as failed, outside any finding", count(loose, "case"));
        findings.push(Test { name: "other failures".into(), result: "failure", message, ..Test::default() });
    } else if pass + fail == 0 {
        let message = "no case was delivered".into();
        findings.push(Test { name: "the run".into(), result: "error", message, ..Test::default() });
    }
    let requirements = overview.requirements.iter().map(|it| {
        let ids: Vec<String> = it.findings.iter().map(|number| format!("F{number}")).collect();
        let (result, message) = match it.verdict {
            Standing::Met => ("", String::new()),
            Standing::NotMet => ("failure", format!("not met {}", ids.join(" ")).trim_end().into()),
            Standing::PartlyTested => ("skipped", "partly tested".into()),
            Standing::NotTested => ("skipped", "not tested".into()),
        };
        Test {
            name: format!("{}: {}", it.id, it.text),
            result,
            message,
            kind: "requirement".into(),
            text: tally(&it.counts),
        }
    });
    // A group with a failing case is told of by its finding.
    let groups = groups.into_iter().filter(|(_, counts)| counts.fail == 0).map(|(name, counts)| {
        let result = if counts.delivered > 0 { "" } else { "skipped" };
        Test { name, result, message: "no case was delivered".into(), text: tally(&counts), ..Test::default() }
    });
    let mut suites =
        vec![("findings", findings), ("requirements", requirements.collect()), ("cases", groups.collect())];
    suites.retain(|(_, tests)| !tests.is_empty());
    // The schema's timestamp has no zone.
    let results = Results { seconds, started: started.trim_end_matches('Z').into(), suites };
    render(&results)
}

/// Of a model with the shape of `Results`.
pub(super) fn render(results: &impl Serialize) -> Written {
    Ok(template::environment(parts!(".", ".xml": "junit"), escape)?.get_template("junit")?.render(Serde(results))?)
}

fn of_finding(brief: &Brief, shown: Option<&Disclosure>, command: Option<&str>) -> Test {
    let mut lines = vec![format!("Severity: {:?}. Class: {:?}.", brief.severity, brief.class)];
    lines.extend(brief.cwe.map(|cwe| format!("CWE-{cwe} {}", brief.weakness.unwrap_or_default())));
    if let Some(shown) = shown {
        lines.push(shown.observed.clone());
        lines.extend(shown.reproducer.last().map(|case| format!("Case: {}", case.description)));
        lines.extend(shown.threshold.iter().map(|threshold| format!("Threshold: {threshold}")));
        lines.extend(shown.stack.iter().enumerate().map(|(at, frame)| format!("  #{at} {frame}")));
    }
    lines.extend(command.map(|command| format!("To see it again: {command}")));
    let sentence = shown.map_or(brief.nature, |shown| &shown.sentence);
    Test {
        name: format!("{}: {}", brief.id, shown.map_or(brief.nature, |shown| &shown.title)),
        result: if brief.accepted { "skipped" } else { "failure" },
        kind: brief.kind.to_string(),
        message: format!("{}{sentence}", if brief.accepted { "Known. " } else { "" }),
        text: lines.join("\n"),
    }
}

fn tally(Counts { delivered, rejected, fail, inconclusive, not_run, never_reached, .. }: &Counts) -> String {
    format!(
        "{delivered} delivered, {rejected} rejected, {fail} failed, {inconclusive} inconclusive, {not_run} not run, \
         {never_reached} never reached"
    )
}

/// XML 1.0 cannot hold control characters, U+FFFE or U+FFFF in any spelling.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert(text).chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
    }
    escaped
}
