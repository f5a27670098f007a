//! A conversation with all that is needed to play it: its format, chart, bindings and the replies to expect.

use crate::case::{Blob, Case, Change, Edit};
use crate::chart::Chart;
use crate::codec::{Codec, EditError};
use crate::conversation::{Action, Conversation, Said};
use crate::framer::Framer;
use crate::insert::parse_whole;
use crate::outcome::Difference;
use crate::path::Path;
use crate::recode::Recode;
use crate::repair::Repair;
use crate::tree::{Message, Value};
use crate::{Bytes, edit};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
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
    /// Made in order, to what an exchange sends. [`Script::render`] runs none.
    pub repairs: Vec<Arc<dyn Repair>>,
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binding {
    pub from_step: usize,
    /// The field that holds it. Empty for the whole message, as bytes.
    pub from: Path,
    /// Narrows it to the first group of a match, or to the whole match if there is no group.
    pub pattern: Option<Pattern>,
    /// Turns it into the spelling in which it is carried.
    #[serde(default)]
    pub recode: Vec<Recode>,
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
    /// For an inserted message, the step that it follows.
    pub step: usize,
    /// The place among the case's edits of the one that inserts it, if one does.
    pub inserted: Option<usize>,
    pub original: Message,
    pub original_bytes: Bytes,
    pub edited: Message,
    pub bytes: Bytes,
}

impl Sent {
    /// Those of the case's edits that change this message.
    pub fn edits<'a>(&self, case: &'a Case) -> Vec<&'a Edit> {
        match self.inserted.and_then(|nth| case.edits.get(nth)).map(|edit| &edit.change) {
            Some(Change::Insert(insert)) => insert.edits.iter().collect(),
            _ => case.edits.iter().filter(|edit| edit.rewrites(self.step)).collect(),
        }
    }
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
    /// The value in a reply, as later messages carry it.
    pub fn read(&self, message: &Message, bytes: &Bytes) -> Option<Value> {
        let node = message.tree.get(&self.from)?;
        let value = match &node.value {
            _ if self.from.0.is_empty() => Value::Bytes(bytes.clone()),
            Value::Children(_) => Value::Bytes(node.source.as_ref()?.bytes.clone()),
            value => value.clone(),
        };
        if self.pattern.is_none() && self.recode.is_empty() {
            return Some(value);
        }
        self.extract(&spell(&value)?).map(|value| Value::Bytes(value.into()))
    }

    /// The value in the spelled content of its field.
    pub fn extract(&self, text: &[u8]) -> Option<Vec<u8>> {
        let part = match &self.pattern {
            Some(Pattern(pattern)) => {
                pattern.captures(text).and_then(|groups| groups.get(1).or(groups.get(0)))?.range()
            }
            None => 0..text.len(),
        };
        Recode::all(&self.recode, &text[part])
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
        Script { conversation, codec, chart, bindings: Vec::new(), expected, repairs: Vec::new() }
    }

    /// Every message that a case sends if it runs to its end, in order, from stored data alone.
    /// One that is inserted several times is given once.
    pub fn render(&self, case: &Case, differences: &[Difference]) -> Result<Vec<Sent>, EditError> {
        let (mut all, mut channels) = (Vec::new(), HashMap::new());
        let mut send = |step, inserted, (original, original_bytes): (Message, Bytes), edits: Vec<&Edit>| {
            let (edited, bytes) = match edits[..] {
                [] => (original.clone(), original_bytes.clone()),
                _ => edit::apply(&*self.codec, &original, &edits).map(|(edited, encoded)| (edited, encoded.bytes))?,
            };
            all.push(Sent { step, inserted, original, original_bytes, edited, bytes });
            Ok::<(), EditError>(())
        };
        for (at, step) in self.conversation.steps.iter().enumerate() {
            if let Action::Open { endpoint, framing } = step.action {
                channels.insert(step.channel, Framer::new(&*self.codec, framing, endpoint).variables);
            }
            let variables = channels.entry(step.channel).or_default();
            if let Some(said) = step.said().filter(|_| !self.drops(&case.edits, at)) {
                variables.carry(&said.message.variables, &said.variables_after);
                let differs = differences.iter().find(|difference| difference.step == at);
                let original = match differs.and_then(|difference| difference.apply(&said.bytes)) {
                    _ if step.by == self.conversation.target => None,
                    Some(bytes) => Some((self.parse_like(&said.message, &bytes), bytes)),
                    None => Some((said.message.clone(), said.bytes.clone())),
                };
                if let Some(original) = original {
                    send(at, None, original, case.edits.iter().filter(|edit| edit.rewrites(at)).collect())?;
                }
            }
            for (nth, change) in self.asides(&case.edits, at) {
                if let Change::Insert(insert) = change {
                    send(at, Some(nth), insert.original(self, variables)?, insert.edits.iter().collect())?;
                }
            }
        }
        Ok(all)
    }

    /// What is done after a step while its channel is open, each with its place among the edits.
    pub fn asides<'a>(&self, edits: &'a [Edit], step: usize) -> Vec<(usize, &'a Change)> {
        let here = edits.iter().enumerate().filter(|(_, edit)| edit.step == step && edit.change.is_aside());
        let mut here: Vec<_> = here.map(|(nth, edit)| (nth, &edit.change)).collect();
        let end = here.iter().position(|(_, change)| matches!(change, Change::Close | Change::Reset));
        here.truncate(if self.conversation.is_ended(edits, step) { 0 } else { end.map_or(usize::MAX, |end| end + 1) });
        here
    }

    /// Whether the edits leave out this step, or its channel.
    pub fn drops(&self, edits: &[Edit], step: usize) -> bool {
        self.conversation.drops(edits, step)
    }

    /// The fields of the message at `step` that carry a binding, each with the binding's index.
    pub fn carried_at(&self, step: usize) -> Vec<(usize, Path)> {
        let all =
            self.bindings.iter().enumerate().flat_map(|(nth, binding)| binding.to.iter().map(move |to| (nth, to)));
        all.filter(|(_, (at, _))| *at == step).map(|(nth, (_, path))| (nth, path.clone())).collect()
    }

    /// `bytes` parsed as if they stood where `like` does.
    pub(crate) fn parse_like(&self, like: &Message, bytes: &Bytes) -> Message {
        match like.is_unparsed() {
            true => Message::unparsed(like.from, bytes.clone()),
            false => parse_whole(&*self.codec, &mut like.variables.clone(), like.from, bytes),
        }
    }
}
