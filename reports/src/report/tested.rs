//! What was tested and what was not: state by message by field by algorithm.

use super::cells::{Cell, Counts, Cover};
use super::context::Context;
use crate::place::{WHOLE, field_name};
use crate::store::Census;
use crate::view::clip;
use midfuzz_core::Name;
use midfuzz_core::tree::Value;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// Past the first limit a message has its fields' sums alone; past the second, its own sum; past the third, none.
const MAX_CELLS: usize = 8000;
const MAX_FIELDS: usize = 3000;
const MAX_MESSAGES: usize = 400;
const MAX_NAMES: usize = 200;

#[derive(Serialize)]
pub(super) struct Tested {
    states: Vec<State>,
    pub(super) messages: Vec<Message>,
    /// The format's messages that the target's peer may send, and of which no case was delivered or planned.
    untested_messages: Vec<String>,
    /// Some rows were summed, to keep the report small.
    folded: bool,
    /// The statechart, with its coverage.
    #[serde(skip)]
    pub(super) drawing: Option<String>,
}

#[derive(Serialize)]
struct State {
    name: String,
    /// A valid conversation passes through it.
    reached: bool,
    #[serde(flatten)]
    counts: Counts,
}

/// One kind of message in one state.
#[derive(Default, Serialize)]
pub(super) struct Message {
    pub(super) state: String,
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) counts: Counts,
    findings: BTreeSet<u32>,
    /// The keys that its fields have in `algorithms`.
    algorithms: BTreeSet<Name>,
    fields: Vec<Field>,
}

#[derive(Default, Serialize)]
struct Field {
    name: String,
    #[serde(flatten)]
    counts: Counts,
    findings: BTreeSet<u32>,
    algorithms: BTreeMap<Name, Counts>,
}

/// It names nothing of the target's.
#[derive(Serialize)]
pub(super) struct Algorithm {
    pub(super) name: Name,
    summary: String,
    cwes: Vec<u32>,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

/// Of each thing, how many were tested and how many there are.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Extent {
    pub(super) conversations: usize,
    pub(super) states: [usize; 2],
    pub(super) messages: [usize; 2],
    pub(super) fields: [usize; 2],
}

pub(super) fn algorithms(census: &Census, cells: &[Cell]) -> Vec<Algorithm> {
    let mut all = BTreeMap::<&Name, Counts>::new();
    cells.iter().for_each(|cell| *all.entry(&cell.focus.algorithm).or_default() += cell.counts);
    let row = |(name, counts): (&Name, Counts)| {
        let (_, summary, cwes) =
            census.algorithms.iter().find(|(known, ..)| known == name).cloned().unwrap_or_default();
        Algorithm { name: name.clone(), summary, cwes, counts }
    };
    all.into_iter().map(row).collect()
}

impl Tested {
    pub(super) fn of(context: &Context, cells: &[Cell], is_plan: bool) -> (Tested, Extent) {
        let scripts = &context.scripts;
        let is_tested = |counts: &Counts| if is_plan { counts.planned > 0 } else { counts.delivered > 0 };
        let cover = Cover::of(scripts, cells, is_plan);
        let (mut messages, mut states) = (messages(context, cells), states(context, &cover));
        let named = messages.iter().filter(|message| !message.name.starts_with('('));
        let tested: HashSet<&str> = named.clone().filter(|it| is_tested(&it.counts)).map(|it| &*it.name).collect();
        let mut untested = sendable(context);
        untested.extend(named.clone().map(|message| message.name.clone()));
        untested.retain(|name| !tested.contains(&**name));
        let mut fields = HashMap::<(&str, &str), bool>::new();
        for (message, field) in named.flat_map(|it| it.fields.iter().map(move |field| (it, field))) {
            if !field.name.starts_with('(') {
                *fields.entry((&message.name, &field.name)).or_default() |= is_tested(&field.counts);
            }
        }
        let extent = Extent {
            conversations: scripts.len(),
            states: [states.iter().filter(|state| is_tested(&state.counts)).count(), states.len()],
            messages: [tested.len(), tested.len() + untested.len()],
            fields: [fields.values().filter(|tested| **tested).count(), fields.len()],
        };
        let folded = fold(&mut messages) || states.len() > MAX_NAMES || untested.len() > MAX_NAMES;
        states.truncate(MAX_NAMES);
        let drawing = context.drawing.as_ref().and_then(|drawing| drawing.svg(scripts, &cover));
        let untested_messages = untested.into_iter().take(MAX_NAMES).collect();
        (Tested { states, messages, untested_messages, folded, drawing }, extent)
    }
}

/// The chart's states in its order, or with no chart the places in the recorded order.
fn states(context: &Context, cover: &Cover) -> Vec<State> {
    let chart = context.scripts.first().and_then(|script| script.chart.as_ref());
    let recorded = || {
        let steps = context.scripts.iter().flat_map(|script| &script.conversation.steps);
        let names = steps.filter_map(|step| step.said()).flat_map(|said| &said.states).chain(cover.states.keys());
        let mut seen = HashSet::new();
        names.filter(|name| seen.insert(*name)).cloned().collect()
    };
    let state = |name: Name| {
        let counts = cover.states.get(&name);
        State { name: clip(&name, 60), reached: counts.is_some(), counts: counts.copied().unwrap_or_default() }
    };
    chart.map_or_else(recorded, |chart| chart.states()).into_iter().map(state).collect()
}

/// The messages of the format, less those that only the target is known to send.
fn sendable(context: &Context) -> BTreeSet<String> {
    let Some(first) = context.scripts.first() else { return BTreeSet::new() };
    let (target, mut names) = (first.conversation.target, first.codec.names());
    let charted = |side| first.chart.iter().flat_map(move |chart| chart.messages(side));
    let replies = context.scripts.iter().flat_map(|script| script.conversation.replies());
    let theirs: HashSet<Name> = replies.map(|(_, said)| said.message.name.clone()).chain(charted(target)).collect();
    names.retain(|name| !theirs.contains(name));
    names.into_iter().chain(charted(target.other())).map(|name| clip(&name, 60)).collect()
}

/// Every recorded message and each of its leaves has a row, whether or not it has a case.
fn messages(context: &Context, cells: &[Cell]) -> Vec<Message> {
    let mut table = Table::default();
    for (_, said) in context.scripts.iter().flat_map(|script| script.conversation.sent()) {
        let name = &said.message.name;
        let at = table.message(said.states.last().map_or(String::new(), |state| clip(state, 60)), clip(name, 60));
        table.field(at, WHOLE);
        said.message.tree.walk(&mut |path, node| {
            let field = table.field(at, &field_name(name, path));
            if !matches!(node.value, Value::Children(_)) {
                table.leaves.insert((at, field));
            }
        });
    }
    for Cell { focus, place, counts, findings, .. } in cells {
        let at = table.message(place.state(), place.message());
        let nth = table.field(at, &place.field);
        let message = &mut table.messages[at];
        message.counts += *counts;
        message.findings.extend(findings.iter().flatten());
        message.algorithms.insert(focus.algorithm.clone());
        let field = &mut message.fields[nth];
        field.counts += *counts;
        field.findings.extend(findings.iter().flatten());
        *field.algorithms.entry(focus.algorithm.clone()).or_default() += *counts;
    }
    let Table { mut messages, leaves, .. } = table;
    for (at, message) in messages.iter_mut().enumerate() {
        let mut nth = 0..;
        let mut is_leaf = || leaves.contains(&(at, nth.next().unwrap_or_default()));
        message.fields.retain(|field| is_leaf() || !field.algorithms.is_empty());
    }
    let mut first = HashMap::new();
    messages.iter().for_each(|message| {
        let next = first.len();
        first.entry(message.state.clone()).or_insert(next);
    });
    messages.sort_by_key(|message| first[&message.state]);
    messages
}

#[derive(Default)]
struct Table {
    messages: Vec<Message>,
    by_name: HashMap<(String, String), usize>,
    fields: HashMap<(usize, String), usize>,
    leaves: HashSet<(usize, usize)>,
}

impl Table {
    fn message(&mut self, state: String, name: String) -> usize {
        *self.by_name.entry((state, name)).or_insert_with_key(|(state, name)| {
            self.messages.push(Message { state: state.clone(), name: name.clone(), ..Message::default() });
            self.messages.len() - 1
        })
    }

    fn field(&mut self, message: usize, name: &str) -> usize {
        let fields = &mut self.messages[message].fields;
        *self.fields.entry((message, name.into())).or_insert_with(|| {
            fields.push(Field { name: name.into(), ..Field::default() });
            fields.len() - 1
        })
    }
}

/// Sums what there is no room for. Whether there was any.
fn fold(messages: &mut Vec<Message>) -> bool {
    let mut folded = messages.len() > MAX_MESSAGES;
    if folded {
        let mut rest =
            Message { state: "(other states)".into(), name: "(other messages)".into(), ..Message::default() };
        for message in messages.drain(MAX_MESSAGES..) {
            rest.counts += message.counts;
            rest.findings.extend(message.findings);
        }
        messages.push(rest);
    }
    let (mut fields_left, mut cells_left) = (MAX_FIELDS, MAX_CELLS);
    for Message { fields, algorithms, .. } in messages {
        if fields.len() > fields_left {
            let mut rest = Field { name: "(other fields)".into(), ..Field::default() };
            for field in fields.drain(fields_left / 2..) {
                rest.counts += field.counts;
                rest.findings.extend(field.findings);
                field.algorithms.into_iter().for_each(|(name, more)| *rest.algorithms.entry(name).or_default() += more);
            }
            fields.push(rest);
            folded = true;
        }
        fields_left = fields_left.saturating_sub(fields.len());
        match cells_left.checked_sub(fields.iter().map(|field| field.algorithms.len()).sum()) {
            Some(left) => cells_left = left,
            None => {
                algorithms.clear();
                fields.iter_mut().for_each(|field| field.algorithms.clear());
                folded = true;
            }
        }
    }
    folded
}
