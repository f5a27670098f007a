//! One finding, at three depths: what anyone may know, the evidence that its release discloses, and all of it.

use super::precursors::Explained;
use super::{assess, weakness};
use crate::store::{Assessment, Class, FindingSummary, Severity};
use crate::view::{self, Changed, Line};
use midfuzz_core::Side;
use midfuzz_core::case::{Case, CaseId};
use midfuzz_core::finding::{Finding, Frame, Kind};
use midfuzz_core::outcome::Transcript;
use midfuzz_core::script::Script;
use serde::Serialize;
use std::path::Path;

/// The last cases of a reproducer that are shown with their bytes, and the most that are listed at all.
const CASES_IN_FULL: usize = 4;
const CASES: usize = 50;
const FRAMES: usize = 32;
/// Characters kept from the start, and from the end, of the target's output.
const OUTPUT_HALF: usize = 4000;
const HEX_WIDTH: usize = 8;

/// Numbers and fixed words alone. The public edition has it for every finding.
#[derive(Clone, Serialize)]
pub(super) struct Brief {
    pub(super) id: String,
    #[serde(skip)]
    pub(super) number: u32,
    pub(super) kind: Kind,
    /// What such a finding is, in a few words.
    pub(super) nature: &'static str,
    pub(super) severity: Severity,
    pub(super) class: Class,
    pub(super) cwe: Option<u32>,
    pub(super) weakness: Option<&'static str>,
    pub(super) cases: u64,
    reproduced: u32,
    tries: u32,
    proved: bool,
    /// The campaign lists it as known.
    pub(super) accepted: bool,
}

/// What the public edition has of a finding that is released. It is of that finding alone.
#[derive(Serialize)]
pub(super) struct Disclosure {
    #[serde(flatten)]
    pub(super) brief: Brief,
    pub(super) title: String,
    pub(super) sentence: String,
    pub(super) observed: String,
    pub(super) severity_reason: String,
    pub(super) advice: &'static str,
    pub(super) threshold: Option<String>,
    delay_millis: u64,
    /// False where the report had no room for the fields below.
    evidence: bool,
    pub(super) reproducer: Vec<ShownCase>,
    cases_left_out: usize,
    pub(super) stack: Vec<String>,
    frames_left_out: usize,
    #[serde(skip)]
    pub(super) frames: Vec<Frame>,
    /// Which of them is the target's own place at fault.
    #[serde(skip)]
    pub(super) blamed: Option<usize>,
}

/// For the confidential report alone.
#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    pub(super) disclosure: Disclosure,
    pub(super) signature: String,
    /// The campaign's note, if it lists the finding.
    pub(super) known: Option<String>,
    assessment: Option<Assessment>,
    pub(super) command: String,
    /// Its folder in the run, if that has been written.
    files: Option<String>,
    /// It may tell of other cases, so no release discloses it.
    output: String,
    #[serde(flatten)]
    pub(super) explained: Explained,
}

#[derive(Serialize)]
pub(super) struct ShownCase {
    id: CaseId,
    algorithm: String,
    pub(super) description: String,
    changed: Vec<Changed>,
    /// Why the bytes cannot be shown.
    unshown: Option<String>,
    exchange: Vec<Line>,
}

impl Brief {
    pub(super) fn of(finding: &Finding, summary: &FindingSummary, assessment: Option<&Assessment>) -> Brief {
        let rating = assess::rate(finding, assessment);
        Brief {
            id: finding.id(),
            number: finding.number,
            kind: finding.symptom.kind,
            nature: words(finding.symptom.kind).0,
            severity: rating.severity,
            class: rating.class,
            cwe: finding.cwe,
            weakness: finding.cwe.and_then(weakness::name),
            cases: summary.cases,
            reproduced: finding.reproduced,
            tries: finding.tries,
            proved: finding.proved,
            accepted: finding.known.is_some(),
        }
    }
}

/// As a name, and as what a case made the target do.
fn words(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Crash => ("A crash", "crash"),
        Kind::Sanitizer => ("A sanitizer's report", "commit a fault that its sanitizer caught"),
        Kind::Hang => ("A hang", "hang"),
        Kind::Resource => ("Runaway use of a resource", "pass a limit"),
        Kind::Protocol => ("Forbidden behaviour", "do what it never may"),
        Kind::Difference => ("A difference from what was expected", "depart from what was expected"),
        _ => ("A failure", "fail"),
    }
}

/// `Changing LOGIN.user made the target crash (panic in copy_name).`
fn sentence(finding: &Finding, scripts: &[Script]) -> String {
    let case = finding.reproducer.last();
    let labels = case.and_then(|case| {
        let conversation = &scripts.get(case.conversation)?.conversation;
        let changes = case.edits.iter().filter(|edit| !edit.change.reorders());
        let mut labels: Vec<String> = changes.map(|edit| view::clip(&conversation.label(edit), 80)).take(4).collect();
        labels.dedup();
        Some(labels.join(" and ")).filter(|labels| !labels.is_empty())
    });
    // Shrinking also empties the fields around the one that matters.
    let labels = finding.threshold.as_ref().map(|threshold| view::clip(&threshold.field, 80)).or(labels);
    let trigger = match (labels, &case.map(Case::focus)) {
        (Some(labels), _) => format!("Changing {labels}"),
        (None, Some(focus)) if let Some(name) = &focus.inserted => match &focus.path {
            Some(path) => format!("Changing {} in an added message", view::clip(&path.label(name), 80)),
            None => format!("Sending {} where the client does not", view::clip(name, 60)),
        },
        (None, Some(focus)) if focus.order => "Changing the order or timing of messages".into(),
        _ => "A conversation".into(),
    };
    let earlier = match finding.reproducer.len() {
        ..=1 => String::new(),
        all => format!(", after {},", super::template::count(all as u64 - 1, "earlier case")),
    };
    let (_, effect) = words(finding.symptom.kind);
    format!("{trigger}{earlier} made the target {effect} ({}).", view::clip(&finding.symptom.title(), 200))
}

impl Detail {
    pub(super) fn of(
        dir: &Path,
        (finding, summary): (&Finding, &FindingSummary),
        assessment: Option<&Assessment>,
        scripts: &[Script],
        evidence: bool,
    ) -> Detail {
        let (symptom, total, files) =
            (&finding.symptom, finding.reproducer.len(), format!("findings/{}", finding.id()));
        let (cases, frames) = if evidence { (CASES.min(total), FRAMES.min(symptom.stack.len())) } else { (0, 0) };
        let show = |at: usize| {
            let (case, full) = (&finding.reproducer[at], at + CASES_IN_FULL >= total);
            ShownCase::of(case, scripts.get(case.conversation), finding.transcripts.get(at), full)
        };
        let is_blamed = |frame: &Frame| frame.function.is_some() && frame.function == symptom.place;
        let disclosure = Disclosure {
            brief: Brief::of(finding, summary, assessment),
            title: view::clip(&finding.title, 200),
            sentence: sentence(finding, scripts),
            observed: view::clip(&symptom.detail, 600),
            severity_reason: assess::rate(finding, assessment).reason,
            advice: weakness::advice(finding.cwe),
            threshold: summary.threshold.as_deref().map(|threshold| view::clip(threshold, 300)),
            delay_millis: finding.delay_millis,
            evidence,
            reproducer: (total - cases..total).map(show).collect(),
            cases_left_out: total - cases,
            stack: symptom.stack[..frames].iter().map(|frame| view::clip(&frame.to_string(), 300)).collect(),
            frames_left_out: symptom.stack.len() - frames,
            frames: symptom.stack[..FRAMES.min(symptom.stack.len())].into(),
            blamed: symptom.stack.iter().take(FRAMES).position(is_blamed),
        };
        Detail {
            disclosure,
            signature: view::clip(&symptom.signature, 300),
            known: finding.known.as_deref().map(|note| view::clip(note, 600)),
            assessment: assessment.cloned(),
            command: crate::replay_command(dir, finding),
            files: dir.join(&files).is_dir().then_some(files),
            output: if evidence { ends(symptom.output.trim_end()) } else { String::new() },
            explained: Explained::default(),
        }
    }
}

impl ShownCase {
    fn of(case: &Case, script: Option<&Script>, transcript: Option<&Transcript>, full: bool) -> ShownCase {
        let changed = match script {
            _ if !full => Ok(Vec::new()),
            Some(script) => view::changed(script, case, &[], HEX_WIDTH).map_err(|error| error.to_string()),
            None => Err("its conversation is missing".into()),
        };
        let target = script.map_or(Side::Server, |script| script.conversation.target);
        ShownCase {
            id: case.id,
            algorithm: case.algorithm.to_string(),
            description: view::clip(&view::describe(script, case), 600),
            unshown: changed.as_ref().err().cloned(),
            changed: changed.unwrap_or_default(),
            exchange: transcript.filter(|_| full).map(|it| view::lines(it, target, 40, 48)).unwrap_or_default(),
        }
    }
}

/// A sanitizer says most at the start of its report, and a dying daemon at the end of its log.
pub(super) fn ends(output: &str) -> String {
    let (head, tail) = (output.floor_char_boundary(OUTPUT_HALF), output.len().saturating_sub(OUTPUT_HALF));
    match output.ceil_char_boundary(tail) {
        tail if tail > head => format!("{}\n[{} bytes left out]\n{}", &output[..head], tail - head, &output[tail..]),
        _ => output.into(),
    }
}
