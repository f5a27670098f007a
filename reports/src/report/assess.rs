//! A finding's severity and class, by fixed rules on what was seen. They are a start for the evaluator's own judgement.

use crate::store::{Assessment, Class, Severity};
use midfuzz_core::finding::{Finding, Kind, Symptom};
use midfuzz_core::outcome::Happened;

const SCALE: [Severity; 5] = [Severity::Critical, Severity::High, Severity::Medium, Severity::Low, Severity::Info];

/// Its reason is made of fixed sentences, and holds nothing of the target's.
pub(super) struct Rating {
    pub(super) severity: Severity,
    pub(super) class: Class,
    pub(super) reason: String,
}

pub(super) fn rate(finding: &Finding, assessment: Option<&Assessment>) -> Rating {
    let (mut severity, mut class, impact) = impact(&finding.symptom);
    let shift = |severity, by: isize| SCALE[(severity as usize).saturating_add_signed(by).min(Severity::Low as usize)];
    let exposure = match (finding.reproduced, finding.tries) {
        (0, 1..) => {
            (severity, class) = (Severity::Low, Class::Anomaly);
            " It never came again on a fresh target, so it is rated low."
        }
        (reproduced, tries) if reproduced < tries => {
            severity = shift(severity, 1);
            " It does not show every time, which lowers the rating."
        }
        (_, 1..) if class == Class::Vulnerability && takes_one_message(finding) => {
            severity = shift(severity, -1);
            " A first message is enough, with no log-in or earlier step, which raises the rating."
        }
        _ => "",
    };
    let mut reason = format!("{impact}{exposure}");
    if let Some(given) = assessment.and_then(|it| it.severity).filter(|given| *given != severity) {
        reason = format!("Set by the evaluator, in place of {}. {reason}", format!("{severity:?}").to_lowercase());
        severity = given;
    }
    Rating { severity, class: assessment.and_then(|it| it.class).unwrap_or(class), reason }
}

/// By the weakness that the symptom shows, and never by the one that an algorithm looked for.
fn impact(symptom: &Symptom) -> (Severity, Class, &'static str) {
    use {Class::*, Severity::*};
    match (symptom.kind, symptom.cwe) {
        (Kind::Crash | Kind::Sanitizer, Some(120..=122 | 134 | 415 | 416 | 590 | 762 | 763 | 787)) => {
            (High, Vulnerability, "Input corrupts the target's memory, which may let a peer run code in it.")
        }
        (Kind::Crash, Some(119)) => {
            (Medium, Vulnerability, "Input ends the target by an access to a wild address, which may be corruption.")
        }
        (Kind::Sanitizer, Some(119 | 125 | 457)) => {
            (Medium, Vulnerability, "Input makes the target read memory that it should not, and so leak it or crash.")
        }
        (Kind::Sanitizer, Some(401)) => {
            (Low, Weakness, "Input leaks memory, which a peer may repeat until none is left.")
        }
        (Kind::Crash, _) | (Kind::Sanitizer, Some(476 | 674 | 789)) => {
            (Medium, Vulnerability, "Input ends the target, which denies its service to others.")
        }
        (Kind::Sanitizer, _) => (Low, Weakness, "Input leads to undefined behaviour, with no harm shown."),
        (Kind::Hang, _) => (Medium, Vulnerability, "Input stops the target from answering."),
        (Kind::Resource, _) => (Medium, Vulnerability, "Input makes the target use more than its limit of a resource."),
        _ if symptom.is_breach() => (
            Medium,
            Weakness,
            "The target does what its statechart forbids, which may bypass a check such as a log-in.",
        ),
        (Kind::Protocol, _) if symptom.cause.starts_with("a reply") => {
            (High, Exposure, "The target sends a peer what the campaign says that it never may.")
        }
        (Kind::Protocol, _) => (Low, Concern, "The target does what the campaign forbids, with no harm shown."),
        _ => (Low, Concern, "The target does not behave as it was expected to, with no harm shown."),
    }
}

fn takes_one_message(finding: &Finding) -> bool {
    let [transcript] = &finding.transcripts[..] else { return false };
    let edited = |what: &Happened| matches!(what, Happened::Said { edited: true, .. });
    let Some(last) = transcript.entries.iter().rposition(|entry| edited(&entry.what)) else { return false };
    let peer = transcript.entries[last].by;
    !transcript.entries[..last].iter().any(|entry| entry.by == peer && matches!(entry.what, Happened::Said { .. }))
}
