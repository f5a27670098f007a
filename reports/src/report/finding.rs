//! One finding in full: the facts, and the evidence for them, cut to a size that a reader can take in.

use super::weakness;
use crate::view::{self, Changed, Line};
use midfuzz_core::Side;
use midfuzz_core::case::{Case, CaseId};
use midfuzz_core::finding::Finding;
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

#[derive(Serialize)]
pub(super) struct Detail {
    id: String,
    sentence: String,
    weakness: Option<&'static str>,
    delay_millis: u64,
    command: String,
    /// Its folder in the run, if that has been written.
    files: Option<String>,
    /// False where the report had no room for the fields below.
    evidence: bool,
    reproducer: Vec<ShownCase>,
    cases_left_out: usize,
    stack: Vec<String>,
    frames_left_out: usize,
    output: String,
}

#[derive(Serialize)]
struct ShownCase {
    id: CaseId,
    algorithm: String,
    description: String,
    changed: Vec<Changed>,
    /// Why the bytes cannot be shown.
    unshown: Option<String>,
    exchange: Vec<Line>,
}

impl Detail {
    pub(super) fn of(dir: &Path, finding: &Finding, scripts: &[Script], evidence: bool) -> Detail {
        let (symptom, total, files) =
            (&finding.symptom, finding.reproducer.len(), format!("findings/{}", finding.id()));
        let (cases, frames) = if evidence { (CASES.min(total), FRAMES.min(symptom.stack.len())) } else { (0, 0) };
        let show = |at: usize| {
            let case = &finding.reproducer[at];
            ShownCase::of(
                case,
                scripts.get(case.conversation),
                finding.transcripts.get(at),
                at + CASES_IN_FULL >= total,
            )
        };
        Detail {
            id: finding.id(),
            sentence: view::clip(&symptom.detail, 600),
            weakness: finding.cwe.and_then(weakness::name),
            delay_millis: finding.delay_millis,
            command: crate::replay_command(dir, finding),
            files: dir.join(&files).is_dir().then_some(files),
            evidence,
            reproducer: (total - cases..total).map(show).collect(),
            cases_left_out: total - cases,
            stack: symptom.stack[..frames].iter().map(|frame| view::clip(&frame.to_string(), 300)).collect(),
            frames_left_out: symptom.stack.len() - frames,
            output: if evidence { ends(symptom.output.trim_end()) } else { String::new() },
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
        let description = script.map_or_else(
            || case.edits.iter().map(|edit| format!("{}: {}", edit.path, edit.change)).collect::<Vec<_>>().join("; "),
            |script| script.conversation.describe(case),
        );
        ShownCase {
            id: case.id,
            algorithm: case.algorithm.to_string(),
            description: view::clip(&description, 600),
            unshown: changed.as_ref().err().cloned(),
            changed: changed.unwrap_or_default(),
            exchange: transcript.filter(|_| full).map(|it| view::lines(it, target, 40)).unwrap_or_default(),
        }
    }
}

/// A sanitizer says most at the start of its report, and a dying daemon at the end of its log.
fn ends(output: &str) -> String {
    let (head, tail) = (output.floor_char_boundary(OUTPUT_HALF), output.len().saturating_sub(OUTPUT_HALF));
    match output.ceil_char_boundary(tail) {
        tail if tail > head => format!("{}\n[{} bytes left out]\n{}", &output[..head], tail - head, &output[tail..]),
        _ => output.into(),
    }
}
