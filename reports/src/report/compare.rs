//! Two runs side by side. A finding counts as fixed only where its own cases ran again and passed.

use super::context::Context;
use super::finding::Brief;
use super::model::Report;
use super::requirement::Standing;
use super::template::count;
use crate::store::{Filter, RunInfo, Store, StoreError, VerdictKind};
use midfuzz_core::case::{Case, Edit};
use midfuzz_core::finding::Finding;
use midfuzz_core::focus::Focus;
use midfuzz_core::outcome::Verdict;
use midfuzz_core::script::Script;
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

/// So many failing cases of each earlier finding are looked for in the later run.
const MOST_SOUGHT: usize = 1000;

/// As `regress` has them, and `new`.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Fixed,
    StillFailing,
    FailingDifferently,
    Inconclusive,
    New,
}

/// Numbers and fixed words alone, so the public edition has it too.
#[derive(Serialize)]
pub(super) struct Comparison {
    pub(super) sentence: String,
    /// One for each earlier finding, and then for each new one.
    pub(super) findings: Vec<Change>,
    /// Each figure's name, and its value before and now.
    figures: Vec<(&'static str, [u64; 2])>,
    /// For each requirement of the later run, its verdict in the earlier.
    requirements: Vec<Option<Standing>>,
    started: String,
    sha256: Option<String>,
    version: Option<String>,
    /// Both runs have the very same files as their target.
    same_target: bool,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub(super) status: Status,
    why: String,
    before: Option<Brief>,
    pub(super) now: Option<Brief>,
}

/// What the confidential report adds.
#[derive(Serialize)]
pub(super) struct Earlier {
    run: RunInfo,
    /// One for each of the comparison's findings.
    titles: Vec<String>,
}

/// How the failing cases of an earlier finding fared.
#[derive(Clone, Default)]
struct Fate {
    passed: u64,
    failed: u64,
    /// The later finding that the first of those belongs to.
    into: Option<u32>,
}

pub(super) fn compare(
    (store, context, report): (&Store, &Context, &Report),
    (old_store, old_context): (&Store, &Context),
) -> Result<(Comparison, Earlier), StoreError> {
    let old = Report::gather(old_store, old_context, &Default::default())?;
    let (before, now) = (old_store.findings()?, store.findings()?);
    let fates = fates((store, &context.scripts), (old_store, &old_context.scripts), &before)?;
    let brief = |of: &Report, number| of.briefs().find(|brief| brief.number == number).cloned();
    let (mut changes, mut titles, mut matched) = (Vec::new(), Vec::new(), HashSet::new());
    for (finding, fate) in before.iter().zip(fates) {
        let same = now.iter().find(|it| it.symptom.signature == finding.symptom.signature);
        let alike = || {
            let is_damage = |it: &Finding| it.symptom.is_same_damage(&finding.symptom);
            let is_shown = |it: &Finding| fate.into == Some(it.number) || it.symptom.place == finding.symptom.place;
            now.iter().find(|it| it.symptom.is_same_fault(&finding.symptom) && (!is_damage(it) || is_shown(it)))
        };
        let same = same.or_else(alike).map(|it| it.number);
        let (status, why) = status(finding, same.is_some(), &fate);
        let later = same.or(fate.into);
        matched.extend(later);
        let (before, now) = (brief(&old, finding.number), later.and_then(|number| brief(report, number)));
        changes.push(Change { status, why, before, now });
        titles.push(crate::view::clip(&finding.title, 200));
    }
    for finding in now.iter().filter(|finding| !matched.contains(&finding.number)) {
        let why = "The earlier run did not find it.".into();
        changes.push(Change { status: Status::New, why, before: None, now: brief(report, finding.number) });
        titles.push(crate::view::clip(&finding.title, 200));
    }
    let figure = |name, of: fn(&Report) -> u64| (name, [of(&old), of(report)]);
    let verdict = |id: &String| old.overview.requirements.iter().find(|it| it.id == *id).map(|it| it.verdict);
    let hashes = |of: &Report| of.run.files.iter().map(|file| file.sha256.clone()).collect::<Vec<_>>();
    let comparison = Comparison {
        sentence: sentence(&changes),
        findings: changes,
        figures: vec![
            figure("Findings", |it| it.summary.findings.len() as u64),
            figure("Cases", |it| it.summary.cases),
            figure("Passed", |it| it.summary.pass),
            figure("Failed", |it| it.summary.fail),
            figure("Inconclusive", |it| it.summary.inconclusive),
            figure("Not run", |it| it.summary.not_run),
            figure("Fields tested", |it| it.overview.extent.fields[0] as u64),
        ],
        requirements: report.overview.requirements.iter().map(|it| verdict(&it.id)).collect(),
        started: old.run.started.clone(),
        sha256: hashes(&old).into_iter().next(),
        version: old_context.about.version.clone(),
        same_target: !old.run.files.is_empty() && hashes(&old) == hashes(report),
    };
    Ok((comparison, Earlier { run: old.run, titles }))
}

fn status(finding: &Finding, is_found_again: bool, fate: &Fate) -> (Status, String) {
    let passed = count(fate.passed, "case");
    match fate {
        _ if is_found_again => (Status::StillFailing, "This run found the same fault.".into()),
        Fate { failed: 1.., .. } => (
            Status::FailingDifferently,
            format!("It still has {}, with another symptom.", count(fate.failed, "failing case")),
        ),
        Fate { passed: 0, .. } => (Status::Inconclusive, "This run delivered none of the cases that showed it.".into()),
        _ if finding.reproducer.len() > 1 => {
            (Status::Inconclusive, format!("{passed} that showed it passed, but it needs several in a row."))
        }
        _ if finding.reproduced < finding.tries => {
            (Status::Inconclusive, format!("{passed} that showed it passed, but it did not show every time."))
        }
        _ => (Status::Fixed, format!("{passed} that showed it ran again and passed.")),
    }
}

fn sentence(changes: &[Change]) -> String {
    let number = |status| changes.iter().filter(|change| change.status == status).count() as u64;
    let (new, words) = (
        number(Status::New),
        [
            (Status::Fixed, "fixed"),
            (Status::StillFailing, "still failing"),
            (Status::FailingDifferently, "failing differently"),
            (Status::Inconclusive, "inconclusive"),
        ],
    );
    let parts = words.iter().filter(|(status, _)| number(*status) > 0);
    let parts: Vec<String> = parts.map(|(status, word)| format!("{} {word}", number(*status))).collect();
    let earlier = match changes.len() as u64 - new {
        0 => "The earlier run had no finding.".into(),
        all => format!("The earlier run had {}: {}.", count(all, "finding"), parts.join(", ")),
    };
    format!("{earlier} This run has {}.", if new == 0 { "no new finding".into() } else { count(new, "new finding") })
}

/// A case is known by its changes and the messages that they are made to, since ids and the order of conversations
/// may differ between two runs.
fn identity(scripts: &[Script], case: &Case) -> Option<(Vec<String>, Vec<Edit>)> {
    let conversation = &scripts.get(case.conversation)?.conversation;
    let last = case.edits.iter().map(|edit| edit.step).max().unwrap_or(usize::MAX);
    let sent = conversation.sent().take_while(|(step, _)| *step <= last).map(|(_, said)| said.message.name.to_string());
    Some((sent.collect(), case.edits.clone()))
}

fn fates(now: (&Store, &[Script]), old: (&Store, &[Script]), findings: &[Finding]) -> Result<Vec<Fate>, StoreError> {
    let (mut sought, mut places) = (HashMap::new(), HashSet::new());
    for (at, finding) in findings.iter().enumerate() {
        let (filter, mut room) =
            (Filter { verdict: Some(VerdictKind::Fail), finding: Some(finding.number), series: None }, MOST_SOUGHT);
        old.0.each_outcome(filter, |outcome, _| {
            let Focus { step, path, .. } = outcome.case.focus();
            places.insert((step, path));
            sought.extend(identity(old.1, &outcome.case).map(|identity| (identity, at)));
            room -= 1;
            if room > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
    }
    let mut fates = vec![Fate::default(); findings.len()];
    let wanted = |focus: &Focus, _: Option<&str>| places.contains(&(focus.step, focus.path.clone()));
    now.0.each_wanted(Filter::default(), None, wanted, |outcome, number| {
        if let Some(at) = identity(now.1, &outcome.case).and_then(|identity| sought.get(&identity)) {
            let fate = &mut fates[*at];
            match outcome.verdict {
                Verdict::Pass => fate.passed += 1,
                Verdict::Fail(_) => (fate.failed, fate.into) = (fate.failed + 1, fate.into.or(number)),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    })?;
    Ok(fates)
}
