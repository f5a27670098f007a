//! One case as a trace: what passed on the wire and at hooks, what the target called, and what it logged.

use super::{EventKind, template};
use crate::algorithms::strings::is_printable;
use crate::guide::replies::kind_of;
use midfuzz_core::Name;
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_core::script::{Expected, Script};
use std::collections::HashMap;

const MOST_LINES: usize = 1000;
const WORDS_OF_A_REPLY: usize = 6;
/// So much of each message is looked for in the log, and so much in all.
const ECHOED: (usize, usize) = (512, 8192);

/// The target entered a function.
#[derive(Clone, Debug)]
pub struct Call {
    /// Since the case began.
    pub micros: u64,
    pub thread: u32,
    pub function: Name,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Occurrence {
    pub kind: EventKind,
    pub name: Name,
    /// It is the case's own doing, and not the target's.
    pub sent: bool,
    /// The message's place in the transcript.
    pub entry: Option<usize>,
    /// The log line as it was written.
    pub line: Option<String>,
}

fn occurrence(kind: EventKind, name: impl Into<Name>) -> Occurrence {
    Occurrence { kind, name: name.into(), sent: false, entry: None, line: None }
}

/// Calls follow the input that came last before them, a thread at a time, so that the order depends little on how
/// threads were scheduled. Log lines have no time, and come at the end.
pub fn events_of(script: &Script, transcript: &Transcript, mut calls: &[Call], log: &[u8]) -> Vec<Occurrence> {
    let (conversation, mut all) = (&script.conversation, Vec::new());
    let mut call_until = |micros: u64, all: &mut Vec<Occurrence>| {
        let count = calls.iter().take_while(|call| call.micros < micros).count();
        let (mut due, mut threads) = (Vec::new(), HashMap::new());
        for (at, call) in calls.split_off(..count).unwrap_or_default().iter().enumerate() {
            due.push((*threads.entry(call.thread).or_insert(at), call));
        }
        due.sort_by_key(|(thread, _)| *thread);
        all.extend(due.into_iter().map(|(_, call)| occurrence(EventKind::Calls, call.function.clone())));
    };
    let entries = &transcript.entries;
    let is_input =
        |at: &usize| entries[*at].by != conversation.target && matches!(entries[*at].what, Happened::Said { .. });
    let mut inputs = (0..entries.len()).filter(is_input).peekable();
    // A message has the states before it, so its transition shows in the next one on its channel.
    let (mut later, mut transitions) = (HashMap::new(), HashMap::new());
    for (at, entry) in entries.iter().enumerate().rev() {
        if let Happened::Said { states, .. } = &entry.what
            && let Some(next) = later.insert(entry.channel, states).filter(|next| *next != states)
        {
            transitions.insert(at, format!("{} -> {}", states.join("."), next.join(".")));
        }
    }
    let (mut variables, mut echoed) = (None, Vec::new());
    for (at, entry) in entries.iter().enumerate() {
        let (is_target, is_hook) = (entry.by == conversation.target, conversation.is_hooked(entry.channel));
        let Happened::Said { name, bytes, step, .. } = &entry.what else {
            if is_target && matches!(entry.what, Happened::Closed | Happened::Reset) {
                all.push(occurrence(EventKind::Replies, "(closed)"));
            }
            continue;
        };
        let recorded = step.and_then(|step| conversation.said(step)).filter(|_| !is_hook);
        variables = recorded.map(|said| &said.message.variables).or(variables);
        let entry_of = |kind, name: &str| Occurrence { entry: Some(at), ..occurrence(kind, name) };
        match (is_hook, is_target) {
            (true, false) => all.push(entry_of(EventKind::Hooks, name)),
            (true, true) => {
                let why = template(&String::from_utf8_lossy(bytes), b"");
                all.push(entry_of(EventKind::Replies, &format!("refused: {why}")));
            }
            _ => all.push(Occurrence {
                sent: !is_target,
                ..entry_of(EventKind::Messages, &format!("{} {name}", entry.by))
            }),
        }
        all.extend(
            transitions.remove(&at).map(|it| Occurrence { sent: !is_target, ..occurrence(EventKind::States, it) }),
        );
        if inputs.next_if_eq(&at).is_some() {
            echoed.extend(bytes.iter().take(ECHOED.0.min(ECHOED.1 - echoed.len())));
            call_until(inputs.peek().map_or(u64::MAX, |next| entries[*next].micros), &mut all);
        } else if !is_hook {
            // What varied in the baseline tells nothing.
            let kind = match step.and_then(|step| script.expected.get(step)) {
                Some(Expected::Anything) => continue,
                Some(Expected::Name(_)) => name.to_string(),
                _ => with_text(kind_of(script, variables, bytes), bytes, &echoed),
            };
            all.push(occurrence(EventKind::Replies, kind.trim()));
        }
    }
    call_until(u64::MAX, &mut all);
    let log = String::from_utf8_lossy(log);
    let lines = log.lines().filter(|line| !line.trim().is_empty()).take(MOST_LINES);
    all.extend(lines.map(|line| Occurrence {
        line: Some(line[..line.floor_char_boundary(ECHOED.0)].into()),
        ..occurrence(EventKind::Logs, template(line, &echoed))
    }));
    all
}

/// The kind of a reply in text, and the start of its first line's template.
fn with_text(kind: String, reply: &[u8], sent: &[u8]) -> String {
    let start = String::from_utf8_lossy(&reply[..reply.len().min(ECHOED.0)]);
    let Some(line) = start.lines().next().filter(|_| is_printable(reply)) else { return kind };
    let text = template(line, sent).split(' ').take(WORDS_OF_A_REPLY).collect::<Vec<_>>().join(" ");
    match &*text {
        "<*>" => kind,
        _ if text.starts_with(&kind) => text,
        _ => format!("{kind}: {text}"),
    }
}
