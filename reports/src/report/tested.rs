//! What was tested: message by field by algorithm, each with its verdicts and the target's answers.

use crate::store::{Aim, Tally, VerdictKind};
use crate::view::clip;
use midfuzz_core::outcome::Answer;
use midfuzz_core::script::Script;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The most rows of field by algorithm. Past it, each field is one row; past it again, the rest of a message is one.
const MAX_ROWS: usize = 4000;
const MAX_MESSAGES: usize = 500;

#[derive(Serialize)]
pub(super) struct Tested {
    algorithms: Vec<Row>,
    messages: Vec<Message>,
    fields: usize,
    /// Some rows were summed, to keep the report small.
    folded: bool,
}

#[derive(Serialize)]
struct Message {
    name: String,
    #[serde(flatten)]
    counts: Counts,
    fields: Vec<Field>,
}

#[derive(Serialize)]
struct Field {
    name: String,
    algorithms: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Clone, Default, Serialize)]
struct Counts {
    pass: u64,
    fail: u64,
    inconclusive: u64,
    not_run: u64,
    usual: u64,
    other: u64,
    closed: u64,
    silent: u64,
    undelivered: u64,
    findings: BTreeSet<u32>,
}

impl Counts {
    fn add(&mut self, tally: &Tally) {
        *match tally.verdict {
            VerdictKind::Pass => &mut self.pass,
            VerdictKind::Fail => &mut self.fail,
            VerdictKind::Inconclusive => &mut self.inconclusive,
            VerdictKind::NotRun => &mut self.not_run,
        } += tally.cases;
        *match tally.answer {
            _ if tally.verdict == VerdictKind::NotRun => return,
            Answer::Usual => &mut self.usual,
            Answer::Other => &mut self.other,
            Answer::Closed => &mut self.closed,
            Answer::Silent => &mut self.silent,
            Answer::Undelivered => &mut self.undelivered,
        } += tally.cases;
        self.findings.extend(tally.finding.filter(|_| tally.verdict == VerdictKind::Fail));
    }
}

/// A tally with its names, and their order: that of the conversations, and of the fields on the wire.
struct Placed {
    order: (usize, usize, usize),
    message: String,
    field: String,
    tally: Tally,
}

impl Tested {
    pub(super) fn of(tallies: Vec<Tally>, scripts: &[Script]) -> Tested {
        let mut ranks = HashMap::new();
        let mut placed: Vec<Placed> = tallies.into_iter().map(|tally| place(tally, scripts, &mut ranks)).collect();
        placed.sort_by(|a, b| (a.order, &a.field).cmp(&(b.order, &b.field)));
        let rows = placed.iter().map(|it| (&it.message, &it.field, &it.tally.aim.algorithm));
        let folded = rows.collect::<BTreeSet<_>>().len() > MAX_ROWS;
        let named = placed.iter().filter(|it| it.tally.aim.path.as_ref().is_some_and(|path| !path.0.is_empty()));
        let fields = named.map(|it| (&it.message, &it.field)).collect::<BTreeSet<_>>().len();

        let mut algorithms = BTreeMap::<&str, Counts>::new();
        let mut messages = Vec::<Message>::new();
        let mut known = HashMap::<(usize, &str), usize>::new();
        for Placed { message, field, tally, .. } in &placed {
            algorithms.entry(&tally.aim.algorithm).or_default().add(tally);
            let listed = messages.len() < MAX_MESSAGES || messages.iter().any(|it| it.name == *message);
            let name = if listed { message } else { "(other messages)" };
            let at = messages.iter().position(|it| it.name == name).unwrap_or_else(|| {
                messages.push(Message { name: name.into(), counts: Counts::default(), fields: Vec::new() });
                messages.len() - 1
            });
            let Message { counts, fields, .. } = &mut messages[at];
            counts.add(tally);
            let listed = listed && (known.len() < MAX_ROWS || known.contains_key(&(at, field)));
            let name = if listed { field } else { "(other fields)" };
            let nth = *known.entry((at, name)).or_insert_with(|| {
                fields.push(Field { name: name.into(), algorithms: Vec::new() });
                fields.len() - 1
            });
            let (rows, name) = (&mut fields[nth].algorithms, if folded { "(all)" } else { &tally.aim.algorithm });
            let row = rows.binary_search_by(|row| row.name.as_str().cmp(name)).unwrap_or_else(|row| {
                rows.insert(row, Row { name: name.into(), counts: Counts::default() });
                row
            });
            rows[row].counts.add(tally);
        }
        let algorithms = algorithms.into_iter().map(|(name, counts)| Row { name: name.into(), counts }).collect();
        Tested { algorithms, messages, fields, folded }
    }
}

/// For each conversation and step, the place of each field on the wire.
type Ranks = HashMap<(usize, usize), HashMap<midfuzz_core::path::Path, usize>>;

fn place(tally: Tally, scripts: &[Script], ranks: &mut Ranks) -> Placed {
    const LAST: usize = usize::MAX;
    let Aim { conversation, step, path, .. } = &tally.aim;
    let Some(step) = *step else {
        return Placed { order: (LAST, LAST, LAST), message: "(no edit)".into(), field: "(none)".into(), tally };
    };
    let script = scripts.get(*conversation);
    let said = script.and_then(|script| {
        script.conversation.said(step).filter(|said| said.message.from != script.conversation.target)
    });
    if let Some(name) = &tally.aim.inserted {
        return Placed { order: (LAST, LAST, 0), message: clip(name, 60), field: "(out of order)".into(), tally };
    }
    let message = match (script, said) {
        (_, Some(said)) => clip(&said.message.name, 60),
        (Some(_), None) => "(connections)".into(),
        (None, None) => format!("(conversation {}, step {})", conversation.saturating_add(1), step.saturating_add(1)),
    };
    let rank = ranks.entry((*conversation, step)).or_insert_with(|| {
        let mut rank = HashMap::new();
        said.inspect(|said| said.message.tree.walk(&mut |path, _| _ = rank.insert(path.clone(), rank.len())));
        rank
    });
    let (field, rank) = match path {
        None => ("(several fields)".into(), LAST),
        Some(path) => {
            let name = said.map_or("", |said| &said.message.name);
            let field = match path.label(name).get(name.len() + 1..) {
                Some(field) => clip(field, 120),
                None => "(whole message)".into(),
            };
            (field, rank.get(path).copied().unwrap_or(LAST - 1))
        }
    };
    Placed { order: (*conversation, step, rank), message, field, tally }
}
