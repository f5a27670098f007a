//! SARIF 2.1.0: a result for each finding, at its line of source where that is known.

use super::compare::Status;
use super::finding::{Brief, Disclosure};
use super::overview::Overview;
use super::{Document, Written, weakness};
use crate::store::Severity;
use midfuzz_core::finding::Frame;
use midfuzz_core::text::inert;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

struct Log<'a> {
    overview: &'a Overview,
    roots: &'a [PathBuf],
    /// Where a finding is put that has no line of source. GitHub shows no result that has no place.
    program: &'a str,
    /// Each with the gravest severity of its results.
    rules: Vec<(String, &'a Brief)>,
}

pub(super) fn write(document: &Document) -> Written {
    let log = |overview, roots, program| Log { overview, roots, program, rules: Vec::new() };
    let (log, results, version, has_ended): (Log, Vec<Value>, _, _) = match document {
        Document::Confidential(report) => {
            let program = report.run.files.first().map_or("target", |file| &file.path);
            let mut log = log(&report.overview, &report.roots, program);
            let results = report.details.iter().map(|detail| {
                let mut result = log.result(&detail.disclosure.brief, Some(&detail.disclosure));
                result["partialFingerprints"] = json!({"midfuzzSignature/v1": inert(&detail.signature)});
                result["properties"]["replay"] = inert(&detail.command).into();
                if let Some(note) = detail.known.as_ref().filter(|note| !note.is_empty()) {
                    result["suppressions"][0]["justification"] = inert(note).into();
                }
                result
            });
            let results = results.collect();
            (log, results, &report.run.version, report.run.ended.is_some())
        }
        Document::Public(public) => {
            let mut log = log(&public.overview, &[], "target");
            let shown = |brief: &Brief| public.details.iter().find(|it| it.brief.id == brief.id);
            let results = public.findings.iter().map(|brief| log.result(brief, shown(brief))).collect();
            (log, results, &public.run.version, public.run.has_ended)
        }
    };
    let notes = log.overview.caveats.iter().map(|caveat| json!({"level": "warning", "message": message(caveat)}));
    let run = json!({
        "tool": {"driver": {"name": "midfuzz", "version": version, "rules": log.rules.iter().map(rule).collect::<Value>()}},
        "invocations": [{"executionSuccessful": has_ended, "toolExecutionNotifications": notes.collect::<Value>()}],
        "results": results,
        "properties": {"state": log.overview.state, "headline": log.overview.headline},
    });
    super::json::ascii(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}

/// The level, and the score from which GitHub takes the same word for the severity.
fn grade(severity: Severity) -> (&'static str, &'static str) {
    match severity {
        Severity::Critical => ("error", "9.5"),
        Severity::High => ("error", "8.0"),
        Severity::Medium => ("warning", "5.5"),
        Severity::Low => ("note", "2.0"),
        Severity::Info => ("note", "0.0"),
    }
}

fn rule((id, brief): &(String, &Brief)) -> Value {
    let what = brief.weakness.map_or(brief.nature.into(), |weakness| format!("{}: {weakness}", brief.nature));
    let tags = ["security".to_owned()].into_iter().chain(brief.cwe.map(|cwe| format!("external/cwe/cwe-{cwe}")));
    let mut rule = json!({
        "id": id,
        "shortDescription": {"text": what},
        "fullDescription": {"text": format!("{what}, found by changing a valid conversation.")},
        "help": {"text": weakness::advice(brief.cwe)},
        "defaultConfiguration": {"level": grade(brief.severity).0},
        "properties": {"tags": tags.collect::<Value>(), "security-severity": grade(brief.severity).1},
    });
    if let Some(cwe) = brief.cwe {
        rule["helpUri"] = format!("https://cwe.mitre.org/data/definitions/{cwe}.html").into();
    }
    rule
}

/// In a message, a brace starts a placeholder unless it is doubled, and `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": inert(text).replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

impl<'a> Log<'a> {
    /// Findings come gravest first.
    fn result(&mut self, brief: &'a Brief, shown: Option<&Disclosure>) -> Value {
        let id = brief.cwe.map_or(brief.kind.to_string(), |cwe| format!("{}/CWE-{cwe}", brief.kind));
        let index = self.rules.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            self.rules.push((id.clone(), brief));
            self.rules.len() - 1
        });
        let mut text = format!("{}: {}", brief.id, shown.map_or(brief.nature, |shown| &shown.sentence));
        text.extend(shown.and_then(|it| it.reproducer.last()).map(|case| format!(" The case: {}.", case.description)));
        text.extend(shown.and_then(|it| it.threshold.as_ref()).map(|threshold| format!(" The {threshold}.")));
        text.extend(shown.map(|shown| format!(" Observed: {}", shown.observed)));
        let frames = shown.map_or(&[][..], |shown| &shown.frames);
        let own = frames.iter().skip(shown.and_then(|shown| shown.blamed).unwrap_or(0));
        let mut location =
            own.clone().find(|frame| frame.file.is_some()).map_or(json!({}), |frame| self.location(frame));
        if location["physicalLocation"].is_null() {
            location = own.clone().next().map_or(json!({}), |frame| self.location(frame));
            location["physicalLocation"] =
                json!({"artifactLocation": self.artifact(self.program), "region": {"startLine": 1}});
        }
        let mut result = json!({
            "ruleId": id, "ruleIndex": index, "level": grade(brief.severity).0, "message": message(&text),
            "locations": [location],
            "occurrenceCount": brief.cases.max(1),
            "properties": {"id": brief.id, "severity": brief.severity, "class": brief.class},
        });
        if !frames.is_empty() {
            let frame = |frame: &Frame| json!({"location": self.location(frame), "module": inert(&frame.module)});
            result["stacks"] = json!([{"frames": frames.iter().map(frame).collect::<Value>()}]);
        }
        // If one result has this key, all must.
        result["suppressions"] = Vec::from_iter(brief.accepted.then(|| json!({"kind": "external"}))).into();
        if let Some(comparison) = &self.overview.comparison {
            let own = comparison.findings.iter().filter(|it| it.now.as_ref().is_some_and(|now| now.id == brief.id));
            let states = own.map(|change| match change.status {
                Status::New => "new",
                Status::StillFailing => "unchanged",
                _ => "updated",
            });
            result["baselineState"] = states.min().unwrap_or("new").into();
        }
        result
    }

    fn location(&self, frame: &Frame) -> Value {
        let mut location = json!({});
        if let Some(function) = &frame.function {
            location["logicalLocations"] = json!([{"fullyQualifiedName": inert(function), "kind": "function"}]);
        }
        if let Some(file) = &frame.file {
            let region = json!({"startLine": frame.line.unwrap_or(1).max(1)});
            location["physicalLocation"] = json!({"artifactLocation": self.artifact(file), "region": region});
        }
        location
    }

    fn artifact(&self, file: &str) -> Value {
        let path =
            self.roots.iter().find_map(|root| Path::new(file).strip_prefix(root).ok()).unwrap_or(Path::new(file));
        let text = path.components().collect::<PathBuf>().to_string_lossy().into_owned();
        let uri = utf8_percent_encode(text.trim_start_matches("./"), IN_PATH).to_string();
        if path.is_absolute() {
            json!({"uri": format!("file://{uri}")})
        } else {
            json!({"uri": uri, "uriBaseId": "SRCROOT"})
        }
    }
}
