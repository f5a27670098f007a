//! The end of a run that has a knowledge base: each finding gets its nearest known incidents, and then becomes one.

use super::{Attributes, Library, Subject, incident};
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::run::say;
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_core::finding::Finding;
use midfuzz_reports::{Incident, Knowledge, Nearest, Notice, Precursors, Store};
use midfuzz_testlogic::cause::NORMAL;

/// About how many normal states a target has, over its first conversations.
const NORMAL_STATES: usize = 12;
/// A finding that comes in every run keeps only its latest incidents.
const MOST_REPEATS: usize = 8;
const MATCHES: usize = 3;

/// Also before the first case, so that a wrong file costs no run.
pub(crate) fn open_knowledge(campaign: &Campaign) -> Result<Option<Knowledge>, Failure> {
    Ok(campaign.knowledge.as_deref().map(|path| Knowledge::open(path, true)).transpose()?)
}

fn ask(crew: &Crew, subject: Subject) -> Result<Option<Attributes>, Failure> {
    match crew.ask(0, &Request::Measure(subject))? {
        Reply::Measured(attributes) => Ok(attributes),
        _ => Err(out_of_turn()),
    }
}

pub(crate) fn explain(
    crew: &Crew,
    campaign: &Campaign,
    conversations: usize,
    store: &mut Store,
) -> Result<(), Failure> {
    let Some(mut knowledge) = open_knowledge(campaign)? else { return Ok(()) };
    let (explained, mut findings) = (store.precursors()?.nearest, store.findings()?);
    findings.retain(|finding| finding.proved && finding.reproduced > 0 && !explained.contains_key(&finding.number));
    if findings.is_empty() {
        return Ok(());
    }
    let target = campaign.target.as_ref().map_or_else(|| campaign.connect[0].to_string(), |target| target.text.clone());
    let (before, mut normal) = (knowledge.recall()?.incidents, Vec::new());
    for conversation in (0..conversations).cycle().take(NORMAL_STATES) {
        normal.extend(
            ask(crew, Subject::Conversation(conversation))?.map(|it| (incident(NORMAL, "baseline", &target), it)),
        );
    }
    knowledge.add(&normal)?;
    let is_replaced = |old: &&Incident| old.source == "baseline" && old.origin == target;
    knowledge.remove(&before.iter().filter(is_replaced).map(|old| old.id).collect::<Vec<_>>())?;

    let Some(library) = open_knowledge(campaign)? else { return Ok(()) };
    let (library, mut measured) = (Library::open(library, None)?.ok(), Vec::new());
    for finding in findings {
        let Some(attributes) = ask(crew, Subject::Finding(Box::new(finding.clone())))? else { continue };
        let nearest = library.as_ref().map(|library| library.nearest(&attributes, MATCHES)).transpose()?;
        store.add_notices(&[Notice::Nearest(finding.number, nearest.unwrap_or_default())])?;
        measured.push((finding, attributes));
    }
    let run = std::path::absolute(store.dir()).unwrap_or_default().display().to_string();
    for (Finding { number, title, symptom, .. }, attributes) in measured {
        // The user may have given its earlier incidents a cause.
        let earlier: Vec<&Incident> =
            before.iter().filter(|it| it.signature.as_ref() == Some(&symptom.signature)).collect();
        let new = incident(earlier.last().map_or(&title, |last| &last.cause), "finding", &format!("{run} F{number}"));
        knowledge.add(&[(Incident { signature: Some(symptom.signature), ..new }, attributes)])?;
        knowledge.remove(&earlier.iter().rev().skip(MOST_REPEATS - 1).map(|old| old.id).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// After a run's summary: what is worth a look in its report.
pub(crate) fn tell(store: &Store) -> Result<(), Failure> {
    let Precursors { review, nearest, .. } = store.precursors()?;
    for (number, Nearest { cause, matches, .. }) in nearest {
        match matches.first().filter(|_| cause.is_some()) {
            Some(like) => say(&format!("F{number} is like a known incident: {} ({:.3})", like.cause, like.score)),
            None => say(&format!("F{number} is like no known incident")),
        }
    }
    if !review.is_empty() {
        say(&format!("Passing cases with an anomaly, listed in the report for review: {}", review.len()));
    }
    Ok(())
}
