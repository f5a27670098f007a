//! What a case changed in each message: the fields, and the bytes in hex beside the original.

use super::clip;
use super::tree::{Branch, branches};
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::codec::{EditError, Layout, Parsed};
use midfuzz_core::edit;
use midfuzz_core::field::Role;
use midfuzz_core::outcome::Difference;
use midfuzz_core::path::Path;
use midfuzz_core::script::{Script, Sent};
use midfuzz_core::text::quote;
use midfuzz_core::tree::{Message, Value};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

const MAX_MESSAGES: usize = 4;
const MAX_FIELDS: usize = 12;
/// A message of up to this many rows is shown whole.
const WHOLE: usize = 12;
const MAX_ROWS: usize = 24;

#[derive(Serialize)]
pub(crate) struct Changed {
    pub(crate) message: String,
    pub(crate) fields: Vec<Field>,
    /// The same among their neighbours. Empty where an edit does not keep to a field.
    tree: Vec<Branch>,
    pub(crate) original: Dump,
    pub(crate) sent: Dump,
}

#[derive(Serialize)]
pub(crate) struct Field {
    pub(crate) label: String,
    #[serde(skip)]
    pub(super) path: Path,
    pub(crate) mark: Mark,
    pub(crate) original: String,
    pub(crate) sent: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    Same,
    Changed,
    /// A derived field that followed the change.
    Repaired,
}

#[derive(Serialize)]
pub(crate) struct Dump {
    pub(crate) size: usize,
    pub(crate) rows: Vec<Row>,
    /// The bytes after the last row.
    pub(crate) skipped: usize,
    /// The same as plain text, with `^^` under changed bytes and `~~` under repaired ones.
    pub(crate) text: String,
}

#[derive(Serialize)]
pub(crate) struct Row {
    /// The bytes between the row before and this one.
    pub(crate) skipped: usize,
    pub(crate) offset: String,
    pub(crate) runs: Vec<Run>,
    /// Spaces that bring the hex of a short row to full width.
    pub(crate) padding: String,
}

/// Neighbouring bytes with one mark.
#[derive(Serialize)]
pub(crate) struct Run {
    pub(crate) mark: Mark,
    pub(crate) hex: String,
    pub(crate) text: String,
}

type Marks = Vec<(Range<usize>, Mark)>;

/// `width` is the number of bytes in a row.
pub(crate) fn changed(
    script: &Script,
    case: &Case,
    differences: &[Difference],
    width: usize,
) -> Result<Vec<Changed>, EditError> {
    let rendered = script.render(case, differences)?;
    let compare = |sent: &Sent| {
        let edits = sent.edits(case);
        let (fields, [original, edited]) =
            by_field(script, sent, &edits).unwrap_or_else(|| (Vec::new(), by_byte(sent)));
        Changed {
            message: clip(&sent.original.name, 40),
            tree: branches(&sent.original, &fields),
            fields,
            original: dump(&sent.original_bytes, &original, width),
            sent: dump(&sent.bytes, &edited, width),
        }
    };
    let edited = rendered.iter().filter(|sent| !sent.edits(case).is_empty());
    Ok(edited.take(MAX_MESSAGES).map(compare).collect())
}

/// All from the first byte that differs to the last.
fn by_byte(sent: &Sent) -> [Marks; 2] {
    let Some(Difference { at, remove, insert, .. }) = Difference::between(0, &sent.original_bytes, &sent.bytes) else {
        return Default::default();
    };
    [remove, insert.len()].map(|size| vec![(at..at + size, Mark::Changed)])
}

/// `None` where an edit does not keep to the bounds of a field.
fn by_field(script: &Script, sent: &Sent, edits: &[&Edit]) -> Option<(Vec<Field>, [Marks; 2])> {
    if sent.original.is_unparsed() || edits.iter().any(|edit| matches!(edit.change, Change::Wire { .. })) {
        return None;
    }
    let lay_out = |message: &Message| edit::lay_out(&*script.codec, message).ok();
    let (before, after) = (lay_out(&sent.original)?, lay_out(&sent.edited)?);
    let after_spans: HashMap<&Path, &Range<usize>> = after.spans.iter().map(|(path, span)| (path, span)).collect();
    // The edited tree holds the old values of derived fields; the new ones are in the bytes alone.
    let reread = match script.codec.parse(&mut sent.original.variables.clone(), sent.original.from, &sent.bytes, true) {
        Parsed::Message { message, .. } => lay_out(&message).map(|layout| (message, layout)),
        _ => None,
    };
    let (mut fields, mut marks) = (Vec::new(), [Marks::new(), Marks::new()]);
    for (path, old) in &before.spans {
        let edit = edits.iter().find(|edit| outermost(&before, &edit.path) == *path);
        let new = match edit.map(|edit| &edit.change) {
            Some(Change::Remove | Change::Repeat(_) | Change::Swap | Change::Cut) => {
                // A cut takes what follows the node with it, but for checksums.
                let kept = |(path, span): &&(Path, Range<usize>)| {
                    span.start >= old.end
                        && sent.original.tree.get(path).is_some_and(|it| it.field.role == Role::Checksum)
                };
                let rest = || before.spans.iter().find(kept).map_or(sent.original_bytes.len(), |(_, span)| span.start);
                let old = old.start..if edit?.change == Change::Cut { rest() } else { old.end };
                marks[0].push((old.clone(), Mark::Changed));
                let new = moved(&before, &after_spans, path, &edit?.change).unwrap_or_default();
                marks[1].push((new, Mark::Changed));
                let (label, original) =
                    (path.label(&sent.original.name), quote(sent.original_bytes.get(old.clone())?, 24));
                fields.push(Field {
                    label,
                    path: path.clone(),
                    mark: Mark::Changed,
                    original,
                    sent: edit?.change.to_string(),
                });
                continue;
            }
            _ => after_spans.get(path).map(|span| (*span).clone()),
        };
        let Some(new) = new else { continue };
        let (old_bytes, new_bytes) = (sent.original_bytes.get(old.clone())?, sent.bytes.get(new.clone())?);
        let follows = || {
            let inside = edits.iter().any(|edit| path.starts_with(&edit.path));
            !inside && !new.is_empty() && sent.original.tree.get(path).is_some_and(|node| node.field.role.is_derived())
        };
        let mark = match edit {
            Some(_) => Mark::Changed,
            None if old_bytes != new_bytes && follows() => Mark::Repaired,
            None => continue,
        };
        let value = match (edit.map(|edit| &edit.change), &reread) {
            (Some(Change::Int(_) | Change::Float(_) | Change::Bytes(_) | Change::Splice { .. }), _) => {
                spell(&sent.edited, &edit?.path)
            }
            (None | Some(Change::Skew(_)), Some((message, layout))) if layout.span(path).as_ref() == Some(&new) => {
                spell(message, path)
            }
            _ => None,
        };
        let path = edit.map_or(path, |edit| &edit.path);
        // Both as values, or both as bytes, so that they can be compared.
        let values = spell(&sent.original, path).zip(value);
        let (original, value) = values.unwrap_or_else(|| (wire(old_bytes), wire(new_bytes)));
        fields.push(Field { label: path.label(&sent.original.name), path: path.clone(), mark, original, sent: value });
        marks[0].push((old.clone(), mark));
        marks[1].push((new, mark));
    }
    fields.sort_by_key(|field| field.mark != Mark::Changed);
    fields.truncate(MAX_FIELDS);
    let visible = marks.iter().flatten().any(|(span, mark)| *mark == Mark::Changed && !span.is_empty());
    Some((fields, if visible { marks } else { by_byte(sent) }))
}

/// The node itself, or the transform that it lies in, since only that has a place on the wire.
fn outermost(layout: &Layout, path: &Path) -> Path {
    let mut ancestors = std::iter::successors(Some(path.clone()), Path::parent);
    ancestors.find(|path| layout.span(path).is_some()).unwrap_or_default()
}

/// Where the copies of a repeated node lie, or where a swapped one went.
fn moved(before: &Layout, after: &HashMap<&Path, &Range<usize>>, path: &Path, change: &Change) -> Option<Range<usize>> {
    let (old, start) = (before.span(path)?, after.get(path)?.start);
    match change {
        Change::Repeat(more) => {
            let mut last = path.clone();
            last.0.last_mut()?.nth += u32::try_from(*more).ok()?;
            Some(start..after.get(&last)?.end)
        }
        Change::Swap => {
            let sibling =
                |(other, span): &&(Path, Range<usize>)| other.parent() == path.parent() && span.start >= old.end;
            let (next, next_span) = before.spans.iter().find(sibling)?;
            let start = start.min(after.get(next)?.start);
            Some(start..start + old.len() + next_span.len())
        }
        _ => None,
    }
}

/// In hex if they are few and not text.
fn wire(bytes: &[u8]) -> String {
    if bytes.len() > 8 || bytes.iter().all(u8::is_ascii_graphic) {
        return quote(bytes, 24);
    }
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

pub(super) fn spell(message: &Message, path: &Path) -> Option<String> {
    let node = message.tree.get(path)?;
    match &node.value {
        Value::Int(value) if node.field.role == Role::Checksum => Some(format!("{value:#x}")),
        Value::Int(value) => Some(value.to_string()),
        Value::Float(value) => Some(format!("{value:?}")),
        Value::Bytes(bytes) => Some(quote(bytes, 24)),
        Value::Children(_) => None,
    }
}

/// Of a long message: its first row, and the rows around each end of each mark.
fn dump(bytes: &[u8], marks: &Marks, width: usize) -> Dump {
    let count = bytes.len().div_ceil(width);
    let mut shown = BTreeSet::from_iter(0..if count <= WHOLE { count } else { 1 });
    let mut by_weight: Vec<_> = marks.iter().collect();
    by_weight.sort_by_key(|(_, mark)| *mark != Mark::Changed);
    for (span, _) in &by_weight {
        let (first, last) = (span.start / width, span.end.saturating_sub(1) / width);
        if shown.len() < MAX_ROWS {
            shown.extend(
                [first.saturating_sub(1), first, first + 1, last, last + 1].into_iter().filter(|row| *row < count),
            );
        }
    }
    let (mut rows, mut end) = (Vec::new(), 0);
    for start in shown.into_iter().map(|row| row * width) {
        let (row, mut runs) = (&bytes[start..bytes.len().min(start + width)], Vec::<Run>::new());
        for (at, byte) in (start..).zip(row) {
            let mark = by_weight.iter().find(|(span, _)| span.contains(&at)).map_or(Mark::Same, |(_, mark)| *mark);
            let text = if matches!(byte, b' '..=b'~') { char::from(*byte) } else { '.' };
            match runs.last_mut().filter(|run| run.mark == mark) {
                Some(run) => (run.hex, run.text) = (format!("{} {byte:02x}", run.hex), format!("{}{text}", run.text)),
                None => runs.push(Run { mark, hex: format!("{byte:02x}"), text: text.into() }),
            }
        }
        let offset = format!("{start:0digits$x}", digits = format!("{:x}", bytes.len()).len().max(4));
        rows.push(Row { skipped: start - end, offset, runs, padding: "   ".repeat(width - row.len()) });
        end = start + row.len();
    }
    let skipped = bytes.len() - end;
    Dump { size: bytes.len(), text: plain(&rows, skipped), rows, skipped }
}

fn plain(rows: &[Row], skipped: usize) -> String {
    let gap = |bytes: usize| if bytes > 0 { format!("... {bytes} bytes\n") } else { String::new() };
    let mut text = String::new();
    for Row { skipped, offset, runs, padding } in rows {
        let join = |part: &dyn Fn(&Run) -> String, with| runs.iter().map(part).collect::<Vec<_>>().join(with);
        let (hex, ascii) = (join(&|run| run.hex.clone(), " "), join(&|run| run.text.clone(), ""));
        text += &format!("{}{offset}  {hex}{padding}  {ascii}\n", gap(*skipped));
        let under = |run: &Run| match run.mark {
            Mark::Same => " ".repeat(run.hex.len()),
            Mark::Changed => "^".repeat(run.hex.len()),
            Mark::Repaired => "~".repeat(run.hex.len()),
        };
        if runs.iter().any(|run| run.mark != Mark::Same) {
            text += &format!("{}  {}\n", " ".repeat(offset.len()), join(&under, " ").trim_end());
        }
    }
    text + &gap(skipped)
}
