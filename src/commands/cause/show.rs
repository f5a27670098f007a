//! What `midfuzz cause` prints.

use crate::commands::{print, print_json};
use crate::failure::Failure;
use crate::precursors::incidents::Described;
use midfuzz_core::text::inert;
use midfuzz_reports::{Clue, Incident, Nearest, Recalled, Similar};
use midfuzz_testlogic::cause::Model;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Write;

/// Text that cannot pass for a line of its own.
pub(super) fn flat(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}

pub(super) fn incidents(count: usize) -> String {
    format!("{count} incident{}", if count == 1 { "" } else { "s" })
}

/// `1-4, 7`.
pub(super) fn ranges(ids: &[u64]) -> String {
    const SHOWN: usize = 12;
    let range = |run: &[u64]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let mut all: Vec<String> = ids.chunk_by(|a, b| a + 1 == *b).map(range).take(SHOWN + 1).collect();
    all.iter_mut().skip(SHOWN).for_each(|more| *more = "...".into());
    all.join(", ")
}

pub(super) fn list(recalled: &Recalled, as_json: bool) -> Result<(), Failure> {
    if as_json {
        let document = |(row, incident): (usize, &Incident)| {
            let cells = recalled.attributes.iter().zip(&recalled.values[row * recalled.attributes.len()..]);
            let mut document = json!(incident);
            document["attributes"] = json!(cells.filter(|(_, value)| !value.is_nan()).collect::<BTreeMap<_, _>>());
            document
        };
        return print_json(
            &json!({"incidents": recalled.incidents.iter().enumerate().map(document).collect::<Vec<_>>()}),
        );
    }
    let (mut causes, mut text) = (BTreeMap::<&str, Vec<&Incident>>::new(), String::new());
    recalled.incidents.iter().for_each(|incident| causes.entry(&incident.cause).or_default().push(incident));
    for (cause, all) in causes {
        let ids: Vec<u64> = all.iter().map(|incident| incident.id).collect();
        _ = writeln!(text, "{}: {} ({})", flat(cause), incidents(ids.len()), ranges(&ids));
        all[0].remedy.iter().for_each(|remedy| _ = writeln!(text, "    remedy: {}", flat(remedy)));
    }
    print(&format!(
        "{text}{} in all, with {} attributes.\n",
        incidents(recalled.incidents.len()),
        recalled.attributes.len()
    ))
}

pub(super) fn model(model: &Model, as_json: bool) -> Result<(), Failure> {
    if as_json {
        return print_json(&json!(model));
    }
    let mut text = String::from("kept  chi-square      F-test  information  logistic  forest  attribute\n");
    for attribute in &model.attributes {
        let (scores, kept) = (&attribute.scores, if attribute.kept { "yes" } else { "no" });
        let score = |it: f64| if it < 1e6 { format!("{it:.3}") } else { format!("{it:.1e}") };
        let [chi, f] = [scores.chi_square, scores.f_test].map(|it| it.map_or("-".into(), score));
        let [logistic, forest] =
            [scores.logistic_rank, scores.forest_rank].map(|it| it.map_or("-".into(), |it| it.to_string()));
        let (name, scale) = (flat(&attribute.name), if attribute.is_logarithmic() { " (logarithmic)" } else { "" });
        _ = writeln!(
            text,
            "{kept:4}  {chi:>10}  {f:>10}  {:11.3}  {logistic:>8}  {forest:>6}  {name}{scale}",
            scores.mutual_information
        );
    }
    text += "\nmeasure          first  parted     gap  threshold\n";
    for it in &model.trials {
        _ = writeln!(
            text,
            "{:15}  {:5.3}  {:6.3}  {:6.3}  {:9.3}",
            it.measure.name(),
            it.first,
            it.parted,
            it.gap,
            it.threshold
        );
    }
    print(&format!(
        "{text}\nRanking by {}. Below {:.3}, an incident is unknown.\n",
        model.measure.name(),
        model.threshold
    ))
}

pub(super) fn document(described: &Described, nearest: &Nearest) -> Value {
    let mut document = json!(nearest);
    (document["name"], document["time"]) = (json!(described.name), json!(described.time));
    document
}

/// Its remedy and the attributes behind its score, indented.
pub(super) fn reasons(similar: &Similar) -> String {
    let line = |what: &str, text: &str| format!("         {what:8}{}\n", flat(text));
    let clues = |what, clues: &[Clue]| clues.iter().map(|clue| line(what, &clue.to_string())).collect::<String>();
    similar.remedy.iter().map(|it| line("remedy", it)).collect::<String>()
        + &clues("alike", &similar.alike)
        + &clues("unlike", &similar.unlike)
}

pub(super) fn ranking(described: &Described, nearest: &Nearest) -> String {
    let Nearest { cause, measure, threshold, normal, gaps, matches } = nearest;
    let name = flat(described.name.as_ref().unwrap_or(&described.place));
    let normal = normal.map(|score| format!(", nearest normal state {score:.3}")).unwrap_or_default();
    let cause = flat(cause.as_deref().unwrap_or("unknown"));
    let mut text = format!("{name}: {cause} ({measure}, threshold {threshold:.3}{normal})\n");
    for (at, similar) in matches.iter().enumerate() {
        _ = writeln!(text, "  {:.3}  {} (incident {})", similar.score, flat(&similar.cause), similar.incident);
        text.extend((at == 0).then(|| reasons(similar)));
    }
    text.extend((!gaps.is_empty()).then(|| format!("  not given: {}\n", flat(&gaps.join(", ")))));
    text
}
