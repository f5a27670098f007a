//! Events, their kinds, and views of some kinds together.

use midfuzz_core::text::suggest;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

/// Of each kind.
const MOST_EVENTS: usize = 1 << 16;
const LONGEST_NAME: usize = 240;
const KIND_BITS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    Messages,
    States,
    Replies,
    Logs,
    Hooks,
    Calls,
    /// Whatever a user's file holds.
    Other,
}

impl EventKind {
    pub const ALL: [EventKind; 7] = {
        use EventKind::*;
        [Messages, States, Replies, Logs, Hooks, Calls, Other]
    };
    const NAMES: [&str; 7] = ["messages", "states", "replies", "logs", "hooks", "calls", "other"];
    const SINGULARS: [&str; 7] = ["message", "state", "reply", "log", "hook", "call", "event"];

    pub fn name(self) -> &'static str {
        EventKind::NAMES[self as usize]
    }

    /// What one event of the kind is called.
    pub fn noun(self) -> &'static str {
        match self {
            EventKind::States => "transition",
            EventKind::Logs => "log line",
            _ => EventKind::SINGULARS[self as usize],
        }
    }
}

impl FromStr for EventKind {
    type Err = String;

    fn from_str(word: &str) -> Result<EventKind, String> {
        let word = word.trim();
        let spells = |kind: &EventKind| {
            [kind.name(), EventKind::SINGULARS[*kind as usize]].iter().any(|name| name.eq_ignore_ascii_case(word))
        };
        let unknown = || format!("unknown kind of event `{word}`; {}", suggest(word, EventKind::NAMES));
        EventKind::ALL.into_iter().find(spells).ok_or_else(unknown)
    }
}

/// Kinds of event that are looked at as one stream. Written `calls`, `calls+logs` or `joined` for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct View(u16);

impl View {
    pub const JOINED: View = View((1 << EventKind::ALL.len()) - 1);

    pub fn of(kinds: impl IntoIterator<Item = EventKind>) -> View {
        View(kinds.into_iter().fold(0, |bits, kind| bits | 1 << kind as u16))
    }

    pub fn has(self, kind: EventKind) -> bool {
        self.0 >> kind as u16 & 1 == 1
    }
}

impl FromStr for View {
    type Err = String;

    fn from_str(text: &str) -> Result<View, String> {
        if text.trim().eq_ignore_ascii_case("joined") {
            return Ok(View::JOINED);
        }
        text.split('+').map(str::parse).collect::<Result<Vec<_>, _>>().map(View::of)
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<&str> = EventKind::ALL.into_iter().filter(|kind| self.has(*kind)).map(EventKind::name).collect();
        f.pad(&if *self == View::JOINED { "joined".into() } else { names.join("+") })
    }
}

impl From<View> for String {
    fn from(view: View) -> String {
        view.to_string()
    }
}

impl TryFrom<String> for View {
    type Error = String;

    fn try_from(text: String) -> Result<View, String> {
        text.parse()
    }
}

/// An event as one [`Normal`](super::Normal) numbers it: its place among those of its kind, and then the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Event(u32);

impl Event {
    pub fn kind(self) -> EventKind {
        EventKind::ALL.get(self.0 as usize % (1 << KIND_BITS)).copied().unwrap_or(EventKind::Other)
    }
}

/// For each kind, the names in the order of their numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "Vec<Vec<String>>", from = "Vec<Vec<String>>")]
pub(super) struct Vocabulary([(Vec<String>, HashMap<String, u32>); EventKind::ALL.len()]);

impl Vocabulary {
    /// Once a kind is full, all its new names are one event.
    pub(super) fn event(&mut self, kind: EventKind, name: &str) -> Event {
        let (names, numbers) = &mut self.0[kind as usize];
        let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
        let number = numbers.get(name).copied().unwrap_or(names.len() as u32);
        if number as usize == names.len() && names.len() < MOST_EVENTS {
            names.push(name.into());
            numbers.insert(name.into(), number);
        }
        Event(number << KIND_BITS | kind as u32)
    }

    pub(super) fn name(&self, event: Event) -> &str {
        self.0[event.kind() as usize].0.get((event.0 >> KIND_BITS) as usize).map_or("(one of too many)", |name| name)
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.iter().any(|(names, _)| names.len() >= MOST_EVENTS)
    }
}

impl From<Vocabulary> for Vec<Vec<String>> {
    fn from(vocabulary: Vocabulary) -> Vec<Vec<String>> {
        vocabulary.0.into_iter().map(|(names, _)| names).collect()
    }
}

impl From<Vec<Vec<String>>> for Vocabulary {
    fn from(kinds: Vec<Vec<String>>) -> Vocabulary {
        let mut vocabulary = Vocabulary::default();
        for (kind, names) in EventKind::ALL.into_iter().zip(kinds) {
            names.iter().for_each(|name| _ = vocabulary.event(kind, name));
        }
        vocabulary
    }
}
