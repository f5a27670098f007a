//! A conversation with all that is needed to play it: its format, chart, bindings and the replies to expect.

use crate::case::{Blob, Case, Change, Edit};
use crate::chart::Chart;
use crate::codec::{Codec, EditError, Parsed};
use crate::conversation::{Conversation, Said};
use crate::outcome::Difference;
use crate::path::Path;
use crate::tree::{Message, Value};
use crate::{Bytes, edit};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drive {
    /// The real client runs for each case.
    Live,
    /// Its recorded side is played.
    Replay,
}

impl std::fmt::Display for Drive {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if *self == Drive::Live { "live" } else { "replay" })
    }
}

#[derive(Clone)]
pub struct Script {
    pub conversation: Conversation,
    pub codec: Arc<dyn Codec>,
    pub chart: Option<Arc<dyn Chart>>,
    pub bindings: Vec<Binding>,
    /// For each step, what a reply there must be like. Only the target's messages have use for it.
    pub expected: Vec<Expected>,
}

/// As much of a reply as stayed the same in every run of the baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// See [`Message::kind`].
    Kind(String),
    Name(String),
    Anything,
    /// It does not always come.
    Optional,
}

/// A value that the target gives in one step, and that later messages must carry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub from_step: usize,
    /// The field that holds it. Empty for the whole message, as bytes.
    pub from: Path,
    /// Narrows it to the first group of a match, or to the whole match if there is no group.
    pub pattern: Option<Pattern>,
    /// The fields that carry it, whole or as a part, each with its step.
    pub to: Vec<(usize, Path)>,
}

/// A regular expression over bytes, stored as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Pattern(pub Regex);

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.0.as_str().to_owned()
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    /// `.` and `\xNN` match single bytes.
    fn try_from(text: String) -> Result<Pattern, regex::Error> {
        regex::bytes::RegexBuilder::new(&text).unicode(false).build().map(Pattern)
    }
}

/// One message of a case, as it was sent.
#[derive(Clone, Debug)]
pub struct Sent {
    pub step: usize,
    pub original: Message,
    pub original_bytes: Bytes,
    pub edited: Message,
    pub bytes: Bytes,
}

impl Expected {
    pub fn fits(&self, message: &Message) -> bool {
        match self {
            Expected::Kind(kind) => *kind == message.kind(),
            Expected::Name(name) => *name == *message.name,
            Expected::Anything | Expected::Optional => true,
        }
    }
}

impl Binding {
    /// The value in a reply.
    pub fn read(&self, message: &Message, bytes: &Bytes) -> Option<Value> {
        let node = message.tree.get(&self.from)?;
        let value = match &node.value {
            _ if self.from.0.is_empty() => Value::Bytes(bytes.clone()),
            Value::Children(_) => Value::Bytes(node.source.as_ref()?.bytes.clone()),
            value => value.clone(),
        };
        let Some(Pattern(pattern)) = &self.pattern else { return Some(value) };
        let text = spell(&value)?;
        let groups = pattern.captures(&text)?;
        Some(Value::Bytes(text.slice(groups.get(1).or(groups.get(0))?.range())))
    }
}

/// A value as it would stand inside text.
pub fn spell(value: &Value) -> Option<Bytes> {
    match value {
        Value::Bytes(bytes) => Some(bytes.clone()),
        Value::Int(number) => Some(number.to_string().into()),
        _ => None,
    }
}

/// The change that makes `field` carry `new` where it carried `old`. `None` if it does not carry `old`.
pub fn rebind(field: &Value, old: &Value, new: &Value) -> Option<Change> {
    let (text, old, new) = (spell(field)?, spell(old)?, spell(new)?);
    match field {
        Value::Int(_) if text == old => {
            let number = str::from_utf8(&new).ok().and_then(|text| text.parse().ok());
            Some(number.map_or_else(|| Change::Raw(Blob::of(new)), Change::Int))
        }
        Value::Bytes(_) if !old.is_empty() => {
            let at = memchr::memmem::find(&text, &old)?;
            Some(Change::Splice { at, remove: old.len(), insert: Blob::of(new) })
        }
        _ => None,
    }
}

impl Script {
    /// A script with no bindings that expects the recorded kinds of reply.
    pub fn new(conversation: Conversation, codec: Arc<dyn Codec>, chart: Option<Arc<dyn Chart>>) -> Script {
        let kind = |said: &Said| Expected::Kind(said.message.kind());
        let expected = conversation.steps.iter().map(|step| step.said().map_or(Expected::Anything, kind)).collect();
        Script { conversation, codec, chart, bindings: Vec::new(), expected }
    }

    /// Every message that a case sends if it runs to its end, from stored data alone.
    pub fn render(&self, case: &Case, differences: &[Difference]) -> Result<Vec<Sent>, EditError> {
        let render = |(step, said): (usize, &Said)| {
            let differs = differences.iter().find(|difference| difference.step == step);
            let (original, original_bytes) = match differs.and_then(|difference| difference.apply(&said.bytes)) {
                Some(bytes) => (self.parse_like(said, &bytes), bytes),
                None => (said.message.clone(), said.bytes.clone()),
            };
            let edits: Vec<&Edit> = case.edits.iter().filter(|edit| edit.step == step).collect();
            if edits.is_empty() {
                return Ok(Sent {
                    step,
                    edited: original.clone(),
                    bytes: original_bytes.clone(),
                    original,
                    original_bytes,
                });
            }
            let (edited, encoded) = edit::apply(&*self.codec, &original, &edits)?;
            Ok(Sent { step, original, original_bytes, edited, bytes: encoded.bytes })
        };
        self.conversation.sent().filter(|(step, _)| !self.drops(&case.edits, *step)).map(render).collect()
    }

    /// Whether the edits leave out this step, or its channel.
    pub fn drops(&self, edits: &[Edit], step: usize) -> bool {
        let steps = &self.conversation.steps;
        edits.iter().filter(|edit| edit.change == Change::Drop).any(|edit| {
            let opens = |dropped: &&crate::conversation::Step| dropped.said().is_none();
            edit.step == step
                || steps
                    .get(edit.step)
                    .filter(opens)
                    .is_some_and(|open| open.channel == steps[step].channel && edit.step < step)
        })
    }

    /// `bytes` parsed as if they stood where `said` does.
    pub(crate) fn parse_like(&self, said: &Said, bytes: &Bytes) -> Message {
        let (mut variables, from) = (said.message.variables.clone(), said.message.from);
        match (!said.message.is_unparsed()).then(|| self.codec.parse(&mut variables, from, bytes, true)) {
            Some(Parsed::Message { message, used }) if used == bytes.len() => message,
            _ => Message::unparsed(from, bytes.clone()),
        }
    }
}
