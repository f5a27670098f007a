//! A message that a case adds to its conversation.

use crate::case::{Blob, Change, Edit};
use crate::codec::{Codec, EditError, MAX_MESSAGE, Parsed, Variables};
use crate::path::Path;
use crate::script::Script;
use crate::tree::Message;
use crate::{Bytes, Name, Side};
use serde::{Deserialize, Serialize};

/// The most times that one message is inserted.
pub const MAX_TIMES: usize = 4096;

/// It is sent once the target is at rest, and its replies are awaited before anything else is sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Insert {
    pub name: Name,
    pub origin: Origin,
    /// Changes to its fields. Their steps are of no account.
    pub edits: Vec<Edit>,
    pub times: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// The message at this step of the case's own conversation, with its bindings. A live client's own is taken, if
    /// it has sent it by then.
    Step(usize),
    /// Any other message. `carries` names the fields that hold the recorded value of a binding, each with its index.
    Bytes { bytes: Blob, carries: Vec<(usize, Path)> },
}

impl Insert {
    pub fn step(name: Name, step: usize) -> Insert {
        Insert { name, origin: Origin::Step(step), edits: Vec::new(), times: 1 }
    }

    pub fn bytes(name: Name, bytes: impl Into<Bytes>) -> Insert {
        Insert { origin: Origin::Bytes { bytes: Blob::of(bytes), carries: Vec::new() }, ..Insert::step(name, 0) }
    }

    /// The edit that sends it after `step`, on that step's channel.
    pub fn after(self, step: usize) -> Edit {
        Edit::at(step, Change::Insert(Box::new(self)))
    }

    /// The message and its bytes, before bindings and edits. `variables` are the channel's, and are moved past it.
    pub fn original(&self, script: &Script, variables: &mut Variables) -> Result<(Message, Bytes), EditError> {
        let peer = script.conversation.target.other();
        match &self.origin {
            Origin::Step(step) => {
                let said = script.conversation.said(*step).filter(|said| said.message.from == peer);
                let said = said.ok_or_else(|| EditError(format!("step {step} sends nothing to the target")))?;
                variables.carry(&said.message.variables, &said.variables_after);
                Ok((said.message.clone(), said.bytes.clone()))
            }
            Origin::Bytes { bytes, .. } if bytes.len() > MAX_MESSAGE => Err(crate::edit::too_large()),
            Origin::Bytes { bytes, .. } => {
                let bytes = bytes.to_bytes();
                Ok((parse_whole(&*script.codec, variables, peer, &bytes), bytes))
            }
        }
    }

    /// The fields that carry a binding, each with the binding's index.
    pub fn carries(&self, script: &Script) -> Vec<(usize, Path)> {
        match &self.origin {
            Origin::Step(step) => script.carried_at(*step),
            Origin::Bytes { carries, .. } => carries.clone(),
        }
    }
}

/// `bytes` as one message, which is unparsed if they are not exactly one. Only a parsed one changes `variables`.
pub fn parse_whole(codec: &dyn Codec, variables: &mut Variables, from: Side, bytes: &Bytes) -> Message {
    let mut after = variables.clone();
    match (!bytes.is_empty()).then(|| codec.parse(&mut after, from, bytes, true)) {
        Some(Parsed::Message { message, used }) if used == bytes.len() => {
            *variables = after;
            message
        }
        _ => Message::unparsed(from, bytes.clone()),
    }
}
