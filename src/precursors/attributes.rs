//! A finding or a valid conversation as attributes. A worker measures each on a fresh target, so that those of
//! different runs can be compared.

use super::{Attributes, occurrences, valid};
use crate::rig::{Result, Rig};
use crate::table::column_name;
use crate::triage::try_again;
use midfuzz_core::case::Change;
use midfuzz_core::finding::Finding;
use midfuzz_core::outcome::{Happened, Outcome, Verdict};
use midfuzz_testlogic::anomaly::EventKind;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// For a finding that does not show each time.
const TRIES: u32 = 5;
const FRAMES: usize = 3;
/// The most different replies and log lines that one incident counts.
pub(super) const MOST_COUNTS: usize = 48;
const LONGEST_NAME: usize = 160;

#[derive(Serialize, Deserialize)]
pub(crate) enum Subject {
    Conversation(usize),
    Finding(Box<Finding>),
}

/// Adds to the count of `KIND: NAME`, unless that would be one too many.
pub(super) fn count(attributes: &mut Attributes, kind: &str, name: &str, more: f64) {
    let name = column_name(&format!("{kind}: {}", &name[..name.floor_char_boundary(LONGEST_NAME)]));
    if attributes.contains_key(&name) || attributes.len() < MOST_COUNTS {
        *attributes.entry(name).or_default() += more;
    }
}

/// `None` if a conversation did not pass.
pub(crate) fn measure(rig: &mut Rig, subject: Subject) -> Result<Option<Attributes>> {
    (rig.tap.on, rig.tap.wants_log, rig.tap.wants_usage) = (true, true, true);
    let finding = match subject {
        Subject::Finding(finding) => finding,
        Subject::Conversation(conversation) => {
            rig.fresh()?;
            let outcome = rig.attempt(valid(conversation))?;
            return Ok((outcome.verdict == Verdict::Pass).then(|| of_case(rig, &outcome, Attributes::new())));
        }
    };
    let (symptom, mut attributes) = (&finding.symptom, Attributes::new());
    count(&mut attributes, "symptom", &symptom.kind.to_string(), 1.0);
    count(&mut attributes, "symptom", &symptom.cause, 1.0);
    let functions = || symptom.stack.iter().filter_map(|frame| frame.function.as_ref());
    let own = functions().position(|function| Some(function) == symptom.place.as_ref());
    for function in symptom.place.iter().chain(functions().skip(own.map_or(0, |at| at + 1))).take(FRAMES) {
        count(&mut attributes, "frame", function, 1.0);
    }
    for case in finding.reproducer.iter().rev().take(FRAMES) {
        let Some(part) = rig.parts.get(case.conversation) else { continue };
        // Shrinking drops the messages that do not matter, so those tell nothing.
        case.edits
            .iter()
            .filter(|edit| edit.change != Change::Drop)
            .take(FRAMES)
            .for_each(|edit| count(&mut attributes, "sent", &part.script.conversation.label(edit), 1.0));
    }
    let tried = try_again(rig, &finding.reproducer, Some(symptom), Duration::from_millis(finding.delay_millis), TRIES)?;
    let last = tried.outcomes.last().filter(|last| Some(last.case.id) == rig.tap.last.case);
    Ok(last.map(|last| of_case(rig, last, attributes)))
}

fn of_case(rig: &Rig, outcome: &Outcome, mut attributes: Attributes) -> Attributes {
    for occurrence in occurrences(rig, outcome) {
        match occurrence.kind {
            EventKind::Replies => count(&mut attributes, "reply", &occurrence.name, 1.0),
            EventKind::Logs => count(&mut attributes, "log", &occurrence.name, 1.0),
            _ => {}
        }
    }
    let (target, mut traffic) = (rig.parts[outcome.case.conversation].script.conversation.target, [0.0; 2]);
    for entry in outcome.transcript.iter().flat_map(|transcript| &transcript.entries) {
        if let Happened::Said { bytes, .. } = &entry.what {
            traffic[usize::from(entry.by == target)] += bytes.len() as f64;
        }
    }
    let (usage, cpu) = rig.tap.last.usage.unzip();
    // The time of a case that failed is mostly that of midfuzz's own look at the fault.
    let entries = outcome.transcript.iter().flat_map(|transcript| &transcript.entries);
    let measured = [
        ("bytes_in", Some(traffic[0])),
        ("bytes_out", Some(traffic[1])),
        ("latency_seconds", entries.filter(|it| it.by == target).map(|it| it.micros as f64 / 1e6).next_back()),
        ("cpu_seconds", cpu.map(|cpu| cpu.as_secs_f64())),
        ("memory_bytes", usage.map(|usage| usage.memory as f64)),
        ("descriptors", usage.map(|usage| usage.descriptors as f64)),
        ("processes", usage.map(|usage| usage.processes as f64)),
        ("threads", rig.tap.last.threads.map(|threads| threads as f64)),
    ];
    attributes.extend(measured.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    attributes
}
