//! How a script with no parser finds a bound value in the target's replies.
//!
//! The recorded replies are walked leaf by leaf up to the value, and each leaf gives one move: so many bytes, up to a
//! delimiter, a number, or as many bytes as an earlier number said. So the value, and what precedes it, may change size.

use super::number::Number;
use super::python::Python;
use midfuzz_core::codec::Codec;
use midfuzz_core::conversation::Said;
use midfuzz_core::edit;
use midfuzz_core::field::{IntForm, Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::script::{Binding, Pattern, spell};
use midfuzz_core::tree::{Node, Value};
use std::ops::Range;

/// The most leaves that are walked.
const MAX_MOVES: usize = 500;

/// POSIX classes, and the other spellings that Python's `re` does not share.
const SPELLINGS: [(&str, &str); 11] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:digit:]", "0-9"),
    ("[:xdigit:]", "0-9A-Fa-f"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:space:]", r"\s"),
    ("[:word:]", r"\w"),
    ("[:graph:]", "!-~"),
    ("(?<", "(?P<"),
    (r"\z", r"\Z"),
];

/// `replies` are those that come together on one channel; the value is in `replies[at]`.
pub(super) fn locate(
    codec: &dyn Codec,
    number: usize,
    binding: &Binding,
    replies: &[&Said],
    at: usize,
) -> Result<Python, String> {
    let said = replies[at];
    let label = binding.from.label(&said.message.name);
    let recorded = binding.read(&said.message, &said.bytes).as_ref().and_then(spell);
    let recorded = recorded.ok_or_else(|| format!("the recorded {label} does not hold the bound value"))?;
    let mut arguments = vec![("binding", number.into()), ("label", label.as_str().into())];
    arguments.push(("recorded", Python::bytes(&recorded)));
    if !binding.recode.is_empty() {
        arguments
            .push(("recode", binding.recode.iter().map(|step| step.name().into()).collect::<Vec<Python>>().into()));
    }
    if let Some(Pattern(pattern)) = &binding.pattern {
        let python = SPELLINGS.iter().fold(pattern.as_str().to_owned(), |text, (from, to)| text.replace(from, to));
        arguments.push(("pattern", Python::bytes(python.as_bytes())));
        if binding.from.0.is_empty() {
            let earlier: usize = replies[..at].iter().map(|said| pattern.find_iter(&said.bytes).count()).sum();
            arguments.push(("nth", earlier.into()));
            return Ok(Python::Call("Source", arguments));
        }
    }
    let mut walk = Walk::default();
    let cannot = || format!("it cannot find {label} without a parser");
    for earlier in &replies[..at] {
        walk.message(codec, earlier, None, false).ok_or_else(cannot)?;
    }
    let first = walk.message(codec, said, Some(&binding.from), at + 1 == replies.len()).ok_or_else(cannot)?;
    arguments.extend([("skip", walk.moves[..first].to_vec().into()), ("take", walk.moves[first..].to_vec().into())]);
    if matches!(said.message.tree.get(&binding.from), Some(Node { value: Value::Int(_), .. })) {
        arguments.push(("number", Number::of(codec, &said.message, &binding.from).ok_or_else(cannot)?.into()));
    }
    Ok(Python::Call("Source", arguments))
}

#[derive(Default)]
struct Walk {
    moves: Vec<Python>,
    /// The recorded value of each length that has been passed and not yet used, with the place of its move.
    lengths: Vec<(i128, usize)>,
}

impl Walk {
    /// Adds moves up to the end of `goal`, or of the message, and returns the place of the goal's first move.
    fn message(&mut self, codec: &dyn Codec, said: &Said, goal: Option<&Path>, last: bool) -> Option<usize> {
        let layout = edit::lay_out(codec, &said.message).ok()?;
        let end = said.bytes.len();
        let wanted = goal.map_or(Some(end..end), |goal| layout.span(goal))?;
        let is_leaf =
            |path: &Path| said.message.tree.get(path).is_some_and(|it| !matches!(it.value, Value::Children(_)));
        let (mut cursor, mut first) = (0, None);
        for (path, span) in layout.spans.iter().take_while(|(_, span)| span.start <= wanted.end) {
            if goal == Some(path) {
                self.skip(&mut cursor, span.start);
                first = Some(self.moves.len());
            } else if first.is_some() && !goal.is_some_and(|goal| path.starts_with(goal)) {
                break;
            }
            if is_leaf(path) && span.start >= cursor && span.end <= end {
                self.skip(&mut cursor, span.start);
                cursor += self.leaf(codec, said, path, span, last)?;
            }
            if self.moves.len() > MAX_MOVES {
                return None;
            }
        }
        // A leaf's delimiter is no part of its value.
        if !goal.is_some_and(is_leaf) {
            self.skip(&mut cursor, wanted.end);
        }
        if goal.is_some() { first } else { Some(self.moves.len()) }
    }

    fn skip(&mut self, cursor: &mut usize, to: usize) {
        if to > *cursor {
            self.moves.push(Python::call("Size", [("", (to - *cursor).into())]));
            *cursor = to;
        }
    }

    /// Adds the move over a leaf's value, and returns the recorded size of that.
    fn leaf(&mut self, codec: &dyn Codec, said: &Said, path: &Path, span: &Range<usize>, last: bool) -> Option<usize> {
        let (node, bytes) = (said.message.tree.get(path)?, &said.bytes[span.clone()]);
        let fixed = |size: usize| (Python::call("Size", [("", size.into())]), size);
        let until = |end: &[u8]| Python::call("Until", [("", Python::bytes(end))]);
        let (step, size) = match (&node.field.shape, &node.value) {
            (Shape::Int(shape), Value::Int(value)) => {
                let plain = matches!(shape.form, IntForm::Fixed { .. }) && node.field.role != Role::Length;
                match (!plain).then(|| Number::of(codec, &said.message, path)).flatten() {
                    Some(number) => {
                        if node.field.role == Role::Length {
                            self.lengths.push((*value, self.moves.len()));
                        }
                        (number.into(), number.size(bytes))
                    }
                    None => fixed(bytes.len()),
                }
            }
            (Shape::Bytes(shape), Value::Bytes(value)) if shape.size.is_none() && node.field.role != Role::Constant => {
                if !bytes.starts_with(value) {
                    return None;
                }
                let counter = self.lengths.iter().rposition(|(length, _)| *length == value.len() as i128);
                let next = said.bytes.get(span.start + value.len());
                let step = match (&shape.delimiter, counter, next) {
                    (Some(delimiter), _, _) if bytes[value.len()..].starts_with(delimiter) => until(delimiter),
                    (_, Some(at), _) => Python::call("Counted", [("by", self.lengths.remove(at).1.into())]),
                    (_, _, Some(next)) if shape.text && !next.is_ascii_alphanumeric() && !value.contains(next) => {
                        until(&[*next])
                    }
                    (_, _, None) if last => Python::call("Rest", []),
                    _ => fixed(value.len()).0,
                };
                (step, value.len())
            }
            _ => fixed(bytes.len()),
        };
        self.moves.push(step);
        Some(size)
    }
}
