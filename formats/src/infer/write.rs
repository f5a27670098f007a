//! The draft as MFDL: a branch for each shape of message, and then ones that take whatever else is said.

use super::fields::{self, Builder, End, is_alike};
use super::frame::{Envelope, Frame, Rule};
use super::number::{self, is_printable};
use super::survey::{self, Survey};
use super::tokens;
use super::traffic::{Sample, Voice};
use crate::codec::transform;
use crate::draft::Draft;
use midfuzz_core::Side;
use midfuzz_core::format::Coding;
use midfuzz_core::text::escape;
use std::collections::BTreeSet;

const HEAD: &str = "Inferred by midfuzz, and yours to edit. Each guess says how sure it is: guessed, likely, or \
                    confirmed by the target. The first branch that fits a message is taken.";

/// With `verify` false, a message whose checksum is wrong still fits its branch.
pub(super) fn format(survey: &Survey, verify: bool) -> String {
    let (traffic, mut includes, mut branches) = (&survey.traffic, BTreeSet::new(), Vec::new());
    for (index, voice) in traffic.voices.iter().enumerate() {
        let mut shapes: Vec<(&Sample, Vec<Draft>)> = Vec::new();
        for sample in survey.shapes.iter().map(|(at, _)| &traffic.samples[*at]).filter(|it| it.voice == index) {
            let mut builder =
                Builder::new(&sample.sketch, sample.runs().skip(1).collect(), verify && sample.write.is_some());
            let fields = builder.message(end(voice, sample));
            includes.extend(builder.includes);
            let is_same = |(_, known): &(_, Vec<Draft>)| {
                known.len() == fields.len() && known.iter().zip(&fields).all(|(a, b)| is_alike(a, b))
            };
            if !shapes.iter().any(is_same) {
                shapes.push((sample, fields));
            }
        }
        let mut tests = vec![format!("$sender == '{}'", voice.side)];
        if traffic.voices.iter().any(|other| other.endpoint != voice.endpoint) {
            tests.push(format!("$endpoint == {}", voice.endpoint));
        }
        if traffic.voices.iter().any(|other| other.is_datagram != voice.is_datagram) {
            tests.push(format!("$framing == '{}'", if voice.is_datagram { "datagram" } else { "stream" }));
        }
        let role = if voice.side == Side::Client { "request" } else { "reply" };
        // A shape with no type of its own could take the messages of those that have one.
        shapes.sort_by_key(|(sample, _)| sample.sketch.kind.is_none() && sample.sketch.is_text == voice.is_text);
        for (nth, (sample, fields)) in shapes.iter().enumerate() {
            let is_rival =
                |other: &&Sample| sample.sketch.kind.is_none() || survey::kind(other) == survey::kind(sample);
            let rivals = shapes[nth + 1..].iter().map(|(other, _)| *other).filter(is_rival);
            let own: BTreeSet<String> = rivals.filter_map(|other| difference(sample, other)).collect();
            let test = tests.iter().cloned().chain(own).collect::<Vec<_>>().join(" and ");
            let fields = match voice.frame.envelope().filter(|_| sample.is_wrapped) {
                Some(envelope) => wrap(envelope, fields.clone()),
                None => fields.clone(),
            };
            branches.push(Draft::new("struct").with("name", name(role, sample, nth)).with("if", test).holding(fields));
        }
        let other = other(voice).map(|fields| {
            Draft::new("struct").with("name", format!("other_{role}")).with("if", tests.join(" and ")).holding(fields)
        });
        branches.extend(other.map(|draft| draft.noting("any other message in the same frame")));
    }
    branches.push(Draft::new("struct").with("name", "other").holding([named("bytes", "bytes")]));
    let includes = includes.into_iter().map(|format| Draft::new("include").with("format", format));
    let choice = named("choice", "inferred").with("inline", true).holding(branches);
    let format = named("format", "inferred").with("root", "inferred").holding(includes.chain([choice]));
    format.noting(HEAD).to_string()
}

fn named(tag: &'static str, name: &str) -> Draft {
    Draft::new(tag).with("name", name)
}

fn end<'a>(voice: &Voice, sample: &'a Sample) -> End<'a> {
    let sketch = &sample.sketch;
    match sketch.is_text && sketch.trailer > 0 && !voice.is_datagram && !sample.is_wrapped && voice.frame != Frame::Turn
    {
        true => End::Terminator(&sketch.bytes[sketch.bytes.len() - sketch.trailer..]),
        false => End::Bytes,
    }
}

fn name(role: &str, sample: &Sample, nth: usize) -> String {
    match survey::kind(sample).1 {
        Some(word) if sample.sketch.is_text => format!("{role}_{}", escape(&word[..word.len().min(24)])),
        Some(byte) => format!("{role}_{:02x}", byte[0]),
        None => format!("{role}{}", nth + 1),
    }
}

/// A test that holds for one sample and not for the other, on a byte that means the same in each run.
fn difference(one: &Sample, other: &Sample) -> Option<String> {
    let is_steady = |sample: &Sample, at: usize| {
        let sketch = &sample.sketch;
        sketch.is_plain(&(at..at + 1))
            && sketch.counter.as_ref().is_none_or(|it| !it.contains(&at))
            && !sample.is_wrapped
            && sample.runs().all(|run| run.get(at) == sketch.bytes.get(at))
    };
    let (own, its) = (&one.sketch.bytes, &other.sketch.bytes);
    let at = (0..own.len().min(its.len()).min(256))
        .find(|&at| own[at] != its[at] && is_steady(one, at) && is_steady(other, at))?;
    let is_apart = one.sketch.is_text != other.sketch.is_text;
    Some(if is_apart { format!("peek({at}) == {:#04x}", own[at]) } else { format!("peek({at}) != {:#04x}", its[at]) })
}

fn wrap(envelope: &Envelope, fields: Vec<Draft>) -> Vec<Draft> {
    let Envelope { open, close, coding, key } = envelope;
    let constant = |name, bytes: &[u8]| (!bytes.is_empty()).then(|| named("bytes", name).with("const", escape(bytes)));
    let (end, last) = (tokens::escape(&close[..1]), tokens::escape(&close[close.len() - 1..]));
    let pattern = match key.first().map(|escape| tokens::escape(&[*escape])) {
        Some(escape) if escape == end => format!("([^{escape}]|{escape}[^{last}])*"),
        Some(escape) => format!("([^{escape}{end}]|{escape}.)*"),
        None => format!("[^{end}]*"),
    };
    let content = named("transform", "content").with("coding", transform::name(*coding)).with("pattern", pattern);
    let content = match (coding, &key[..]) {
        (Coding::Escape, []) => named("struct", "content").with("pattern", format!("[^{end}]*")),
        (Coding::Escape, key) => {
            content.with("key", format!("'{}'", key.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>()))
        }
        _ => content,
    };
    let content = content.noting("likely: every message lies between these delimiters").holding(fields);
    constant("open", open).into_iter().chain([content]).chain(constant("close", close)).collect()
}

/// The fields of a message of which only the frame is known.
fn other(voice: &Voice) -> Option<Vec<Draft>> {
    let data = named("bytes", "data");
    Some(match &voice.frame {
        Frame::Envelope(envelope) => wrap(envelope, vec![data]),
        _ if voice.is_datagram => return None,
        Frame::Turn => return None,
        Frame::Length(Rule { at, wire, unit, extra }) => {
            let header = (*at > 0).then(|| named("bytes", "header").with("size", at));
            let size = fields::size_from("length", *unit, -extra);
            header.into_iter().chain([number::element(*wire, "length"), data.with("size", size)]).collect()
        }
        Frame::Terminator(end) => {
            let is_word = |byte: &u8| is_printable(*byte);
            let keyword = named("string", "keyword").with("pattern", "[0-9A-Za-z_]*").with("names-message", true);
            let keyword = Some(keyword).filter(|_| !end.iter().any(is_word));
            keyword.into_iter().chain([named("string", "text").with("until", escape(end))]).collect()
        }
    })
}
