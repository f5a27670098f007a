//! Telling whether traffic is in a built-in format. Parsing is not enough, since a lenient format takes much that is
//! not its own: the format must also explain enough of what it parsed.

use crate::{Builtin, Format, builtins};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::field::{IntForm, Role, Shape};
use midfuzz_core::recording::{Recording, Traffic};
use midfuzz_core::tree::{Node, Value};
use std::sync::LazyLock;

/// These take anything.
const FEATURELESS: [&str; 2] = ["raw", "lines"];
/// Any protocol may be written in these, and have checks of its own inside.
const NOTATIONS: [&str; 5] = ["json", "xml", "ber", "protobuf", "wsframe"];
/// The evidence, in about bits, that the messages must give on average.
const ENOUGH: i64 = 12;
/// With one message that gives so much, such as a log-in that names its protocol, the others need give only some.
const TELLING: i64 = 28;
/// So many recordings must fit a format before it is tried on the rest.
const FIRST: usize = 3;

static CANDIDATES: LazyLock<Vec<(&Builtin, Format)>> = LazyLock::new(|| {
    let load = |it: &Builtin| Format::from_mfdl(&crate::builtin::file_name(it.name), it.source).ok();
    builtins().iter().filter(|it| !FEATURELESS.contains(&it.name)).filter_map(|it| Some((it, load(it)?))).collect()
});

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recognised {
    pub name: &'static str,
    pub format: Format,
    /// It is a notation and no protocol, so it knows nothing of a checksum in the content.
    pub is_notation: bool,
}

/// What would have had to be otherwise for the node not to parse, or to parse as nothing known.
fn evidence(node: &Node) -> i64 {
    let size = node.source.as_ref().map_or(0, |source| source.bytes.len() as i64);
    let own = match (node.field.role, &node.field.shape, &node.value) {
        (Role::Constant, Shape::Int(int), _) => {
            if let IntForm::Fixed { bits } = int.form {
                i64::from(bits) / 2
            } else {
                4
            }
        }
        (Role::Constant, _, Value::Bytes(bytes)) => {
            6 * bytes.iter().filter(|byte| !byte.is_ascii_whitespace()).count().min(8) as i64
        }
        (Role::Checksum, ..) => 8 * size.min(4),
        (Role::Length | Role::Count, _, Value::Int(value)) => {
            if *value > 0 {
                4 + size.min(4)
            } else {
                size
            }
        }
        (_, Shape::Int(int), Value::Int(value)) if !int.named.is_empty() => {
            // Digits are rarer than a small integer is.
            let most = if matches!(int.form, IntForm::Text { .. }) { 14 } else { 8 };
            let chance = ((int.max - int.min + 1) / int.named.len() as i128).max(1).ilog2().min(most);
            if int.named.iter().any(|(_, named)| named == value) { chance.into() } else { -4 }
        }
        (_, Shape::Bytes(shape), Value::Bytes(value))
            if shape.named.iter().any(|it| it.eq_ignore_ascii_case(value)) =>
        {
            16
        }
        _ => 0,
    };
    own + node.children().iter().map(evidence).sum::<i64>()
}

/// A message that is named for a word counts if the format knows that word.
fn weigh(said: &Said, source: &str) -> i64 {
    let name = &*said.message.name;
    let is_word =
        name.len() > 2 && said.bytes.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let is_known = is_word && [format!("'{name}'"), format!("\"{name}\"")].iter().any(|it| source.contains(it));
    let is_unknown = name.starts_with("other") || name.starts_with("unknown") || (is_word && !is_known);
    evidence(&said.message.tree).min(4 * ENOUGH)
        + if is_unknown {
            -2 * ENOUGH
        } else if is_known {
            ENOUGH + 4
        } else {
            0
        }
}

/// A datagram is one message, so a format that finds several in one does not fit.
fn splits_datagram(recording: &Recording, conversation: &Conversation) -> bool {
    let is_joined = |(one, next): (&Said, &Said)| one.bytes.as_ptr_range().end == next.bytes.as_ptr();
    recording.events.iter().any(|it| matches!(it.what, Traffic::Open { framing: Framing::Datagram, .. }))
        && conversation.steps.windows(2).any(|pair| pair[0].said().zip(pair[1].said()).is_some_and(is_joined))
}

/// The built-in format that parses all of the recordings and explains them best, if one explains enough.
pub fn recognise(recordings: &[&Recording]) -> Option<Recognised> {
    let fit = |(builtin, format): &(&'static Builtin, Format)| {
        let (mut sides, mut fitting, mut least, mut most) = ([(0, 0); 2], 0, i64::MAX, 0);
        for (nth, recording) in recordings.iter().enumerate() {
            let conversation = Conversation::frame(recording, format, None);
            let said = || conversation.steps.iter().filter_map(|step| step.said()).filter(|it| !it.bytes.is_empty());
            if said().any(|it| it.message.is_unparsed()) || splits_datagram(recording, &conversation) {
                // Of many flows in a capture, a few may be cut short or foreign.
                if nth - fitting >= FIRST.max(recordings.len() / 4) {
                    return None;
                }
                continue;
            }
            fitting += 1;
            for said in said().take(64) {
                let (sum, count) = &mut sides[said.message.from as usize];
                let weight = weigh(said, builtin.source);
                (*sum, *count, least, most) = (*sum + weight, *count + 1, least.min(weight), most.max(weight));
            }
        }
        let (sum, count) = (sides[0].0 + sides[1].0, sides[0].1 + sides[1].1);
        let is_explained = sum >= ENOUGH * count && sides.iter().all(|(sum, count)| 2 * sum >= ENOUGH * count / 2);
        let is_notation = NOTATIONS.contains(&builtin.name);
        let is_explained = is_explained || (most >= TELLING && least > 0 && !is_notation);
        let found = Recognised { name: builtin.name, format: format.clone(), is_notation };
        (count > 0 && 4 * fitting > 3 * recordings.len() && is_explained)
            .then(|| ((fitting, !is_notation, 16 * sum / count), found))
    };
    CANDIDATES.iter().rev().filter_map(fit).max_by_key(|(rank, _)| *rank).map(|(_, found)| found)
}
