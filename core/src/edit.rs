//! Making a case's edits to one message, and encoding the result.

use crate::Bytes;
use crate::case::{Blob, Change, Edit};
use crate::codec::{Codec, EditError, Encoded, Layout, MAX_MESSAGE, Parsed};
use crate::field::{Role, Shape};
use crate::path::Path;
use crate::tree::{Hold, Message, Node, Value};

/// The most copies that `Change::Repeat` makes.
pub const MAX_REPEAT: usize = 1 << 17;
/// The most levels that `Change::Nest` makes.
pub const MAX_NEST: usize = 20_000;
/// `Change::Nest` stops at this size, as its cost is depth times size.
const MAX_NESTED_BYTES: usize = 256 << 10;

/// `message` with the edits made, and its bytes. `Wire` changes show in the bytes alone.
pub fn apply(codec: &dyn Codec, message: &Message, edits: &[&Edit]) -> Result<(Message, Encoded), EditError> {
    let mut message = message.clone();
    for edit in edits {
        change_tree(codec, &mut message, &edit.path, &edit.change)?;
    }
    let mut encoded = encode(codec, &message)?;
    for edit in edits {
        if let Change::Wire { at, remove, insert } = &edit.change {
            encoded.bytes = splice(&encoded.bytes, *at, *remove, insert)?;
        }
    }
    Ok((message, encoded))
}

/// The messages that the target would read in the edited bytes of `like`, for as long as they fit the format.
pub fn reread<'a>(codec: &'a dyn Codec, like: &Message, mut bytes: Bytes) -> impl Iterator<Item = Message> + use<'a> {
    let (mut variables, from) = (like.variables.clone(), like.from);
    std::iter::from_fn(move || match (!bytes.is_empty()).then(|| codec.parse(&mut variables, from, &bytes, true))? {
        Parsed::Message { message, used } => {
            bytes = bytes.slice(used..);
            Some(message)
        }
        _ => None,
    })
}

/// As [`Codec::encode`], for unparsed messages too.
pub fn encode(codec: &dyn Codec, message: &Message) -> Result<Encoded, EditError> {
    fn flatten(node: &Node, into: &mut Vec<u8>) {
        match (&node.hold, &node.value) {
            (Hold::Raw(bytes), _) | (_, Value::Bytes(bytes)) => into.extend_from_slice(bytes),
            _ => node.children().iter().for_each(|child| flatten(child, into)),
        }
    }
    if !message.is_unparsed() {
        return codec.encode(message);
    }
    let mut bytes = Vec::new();
    flatten(&message.tree, &mut bytes);
    Ok(Encoded { bytes: bytes.into(), wrapped: false })
}

/// As [`Codec::lay_out`], for unparsed messages too.
pub fn lay_out(codec: &dyn Codec, message: &Message) -> Result<Layout, EditError> {
    if !message.is_unparsed() {
        return codec.lay_out(message);
    }
    let encoded = encode(codec, message)?;
    let mut spans = Vec::new();
    message.tree.walk(&mut |path, _| spans.push((path.clone(), 0..encoded.bytes.len())));
    Ok(Layout { encoded, spans, checks: Vec::new() })
}

fn change_tree(codec: &dyn Codec, message: &mut Message, path: &Path, change: &Change) -> Result<(), EditError> {
    let name = message.name.clone();
    let unfit = |why: &str| EditError(format!("{} {why}", path.label(&name)));
    let missing = || unfit("is not in the message");
    match change {
        Change::Wire { .. } => {}
        Change::Unmade(reason) => return Err(EditError(reason.clone())),
        _ if change.reorders() => {}
        Change::Build(_) if message.is_unparsed() => return Err(unfit("has no format to build from")),
        Change::Build(branch) => codec.build(message, path, branch.as_deref())?,
        Change::Nest { inner, depth } => nest(codec, message, path, inner, *depth)?,
        Change::Cut => cut(&mut message.tree, path).ok_or_else(missing)?,
        Change::Remove | Change::Repeat(_) | Change::Swap => {
            let (last, parent) = path.0.last().zip(path.parent()).ok_or_else(|| unfit("has no siblings"))?;
            let parent = message.tree.get_mut(&parent).ok_or_else(missing)?;
            let at = parent.position(last).ok_or_else(missing)?;
            let counted = parent.field.shape == Shape::Repeat;
            let siblings = parent.children_mut().ok_or_else(missing)?;
            let size = siblings[at].source.as_ref().map_or(1, |source| source.bytes.len());
            match *change {
                Change::Remove if counted => _ = siblings.remove(at),
                // The node stays, with no bytes, because expressions may name it.
                Change::Remove => blank(&mut siblings[at]),
                Change::Repeat(more) if more > MAX_REPEAT || more * size > MAX_MESSAGE => return Err(too_large()),
                Change::Repeat(more) => _ = siblings.splice(at..at, vec![siblings[at].clone(); more]),
                _ if at + 1 < siblings.len() => siblings.swap(at, at + 1),
                _ => return Err(unfit("has no next sibling")),
            }
        }
        _ => {
            let node = message.tree.get_mut(path).ok_or_else(missing)?;
            let (value, hold) = match (change, &node.value) {
                (Change::Int(value), Value::Int(_)) => (Value::Int(*value), Hold::Pinned),
                (Change::Skew(by), Value::Int(value)) => (Value::Int(*value), Hold::Skewed(*by)),
                (Change::Float(bits), Value::Float(_)) => (Value::Float(f64::from_bits(*bits)), Hold::Pinned),
                (Change::Bytes(blob), Value::Bytes(_)) => (Value::Bytes(expand(blob)?), Hold::Pinned),
                (Change::Splice { at, remove, insert }, Value::Bytes(old)) => {
                    (Value::Bytes(splice(old, *at, *remove, insert)?), Hold::Pinned)
                }
                (Change::Raw(blob), value) => (value.clone(), Hold::Raw(expand(blob)?)),
                _ => return Err(unfit("holds another kind of value")),
            };
            (node.value, node.hold) = (value, hold);
        }
    }
    Ok(())
}

pub(crate) fn too_large() -> EditError {
    EditError(format!("the message would pass the limit of {} MiB", MAX_MESSAGE >> 20))
}

fn expand(blob: &Blob) -> Result<Bytes, EditError> {
    if blob.len() > MAX_MESSAGE { Err(too_large()) } else { Ok(blob.to_bytes()) }
}

fn splice(old: &[u8], at: usize, remove: usize, insert: &Blob) -> Result<Bytes, EditError> {
    let (start, end) = (at.min(old.len()), at.saturating_add(remove).min(old.len()));
    Ok([&old[..start], &expand(insert)?, &old[end..]].concat().into())
}

fn blank(node: &mut Node) {
    (node.hold, node.source) = (Hold::Raw(Bytes::new()), None);
}

fn cut(root: &mut Node, path: &Path) -> Option<()> {
    root.get(path)?;
    let mut node = root;
    for segment in &path.0 {
        let at = node.position(segment)?;
        let children = node.children_mut()?;
        children[at + 1..].iter_mut().filter(|later| later.field.role != Role::Checksum).for_each(blank);
        node = &mut children[at];
    }
    blank(node);
    Some(())
}

/// Nests in bytes, a level at a time, so that the tree stays shallow however deep the message is.
fn nest(codec: &dyn Codec, message: &mut Message, path: &Path, inner: &Path, depth: usize) -> Result<(), EditError> {
    let inner = path.join(inner);
    let mut layout = lay_out(codec, message)?;
    let unfit = EditError(format!("{} cannot be nested", path.label(&message.name)));
    for level in 0..depth.min(MAX_NEST) {
        let whole = layout.encoded.bytes.slice(layout.span(path).ok_or_else(|| unfit.clone())?);
        let mut deeper = message.clone();
        deeper.tree.get_mut(&inner).ok_or_else(|| unfit.clone())?.hold = Hold::Raw(whole);
        layout = lay_out(codec, &deeper)?;
        if level > 0 && (layout.encoded.wrapped || layout.encoded.bytes.len() > MAX_NESTED_BYTES) {
            break;
        }
        *message = deeper;
    }
    Ok(())
}
