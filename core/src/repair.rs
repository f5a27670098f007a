//! What a repair is: the means to recompute a field that no format can derive, such as a signature.

use crate::case::{Change, Edit};
use crate::codec::{Codec, EditError, Layout};
use crate::oracle::Spoken;
use crate::outcome::Entry;
use crate::path::Path;
use crate::tree::{Hold, Message, Node, Value};
use crate::{Bytes, edit};
use std::sync::Arc;

/// A value of another size changes the lengths that it may cover, so it is asked for again, up to this often.
const ROUNDS: usize = 3;

pub trait Repair: Send + Sync {
    /// Whether it recomputes the leaf at `path`.
    fn mends(&self, message: &Message, path: &Path) -> bool;

    /// The field's right value, or `None` to leave it. An error makes the case inconclusive, with that reason.
    fn repair(&self, draft: &Draft) -> Result<Option<Value>, String>;
}

/// A message on its way to the target, with its edits made and its derived fields recomputed.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Draft<'a> {
    pub message: &'a Message,
    /// Its bytes, with the old value in the field, and where each field lies in them.
    pub layout: &'a Layout,
    /// The field to repair.
    pub path: &'a Path,
    codec: &'a dyn Codec,
    earlier: &'a [Entry],
}

impl<'a> Draft<'a> {
    pub fn bytes(&self) -> &'a Bytes {
        &self.layout.encoded.bytes
    }

    /// The bytes before the field. `None` for a field inside a transform.
    pub fn before(&self) -> Option<&'a [u8]> {
        self.bytes().get(..self.layout.span(self.path)?.start)
    }

    /// What both sides have said so far in this case.
    pub fn earlier(&self) -> Vec<Spoken<'a>> {
        Spoken::all(self.codec, self.earlier)
    }
}

pub(crate) enum Unsent {
    Edit(EditError),
    /// An algorithm or a repair has failed.
    Plugin(String),
}

impl From<EditError> for Unsent {
    fn from(error: EditError) -> Unsent {
        Unsent::Edit(error)
    }
}

pub(crate) struct Repaired {
    pub(crate) bytes: Bytes,
    /// The message with the new values and no edit. Making the edits to this one needs no repair.
    pub(crate) unedited: Option<Bytes>,
}

/// As [`edit::apply`], and then each field is repaired that is not under test.
pub(crate) fn apply(
    codec: &dyn Codec,
    repairs: &[Arc<dyn Repair>],
    original: &Message,
    edits: &[&Edit],
    earlier: &[Entry],
) -> Result<Repaired, Unsent> {
    let (mut message, encoded) = edit::apply(codec, original, edits).map_err(|error| {
        let unmade = edits.iter().find_map(|edit| match &edit.change {
            Change::Unmade(reason) => Some(Unsent::Plugin(reason.clone())),
            _ => None,
        });
        unmade.unwrap_or(Unsent::Edit(error))
    })?;
    let mut unedited = None;
    for repair in repairs {
        for path in mended(&message, &**repair) {
            for _ in 0..ROUNDS {
                let layout = edit::lay_out(codec, &message)?;
                let draft = Draft { message: &message, layout: &layout, path: &path, codec, earlier };
                let Some(value) = repair.repair(&draft).map_err(Unsent::Plugin)? else { break };
                let resized = set(&mut message, &path, &value);
                set(unedited.get_or_insert_with(|| original.clone()), &path, &value);
                if !resized {
                    break;
                }
            }
        }
    }
    let Some(unedited) = unedited else { return Ok(Repaired { bytes: encoded.bytes, unedited: None }) };
    let on_the_wire: Vec<&Edit> = edits.iter().copied().filter(|it| matches!(it.change, Change::Wire { .. })).collect();
    let bytes = edit::apply(codec, &message, &on_the_wire)?.1.bytes;
    Ok(Repaired { bytes, unedited: Some(edit::encode(codec, &unedited)?.bytes) })
}

/// The leaves that the repair is for, less those that an edit holds.
fn mended(message: &Message, repair: &dyn Repair) -> Vec<Path> {
    let (mut paths, mut held) = (Vec::new(), None::<Path>);
    message.tree.walk(&mut |path, node: &Node| match node.value {
        _ if held.as_ref().is_some_and(|held| path.starts_with(held)) => {}
        _ if node.hold != Hold::Free => held = Some(path.clone()),
        Value::Children(_) => {}
        _ => paths.extend(repair.mends(message, path).then(|| path.clone())),
    });
    paths
}

/// True if the value has another size than the old one.
fn set(message: &mut Message, path: &Path, value: &Value) -> bool {
    let Some(node) = message.tree.get_mut(path) else { return false };
    let resized = matches!((&node.value, value), (Value::Bytes(old), Value::Bytes(new)) if old.len() != new.len());
    (node.value, node.hold) = (value.clone(), Hold::Pinned);
    resized
}
