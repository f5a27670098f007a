//! Short ways to load, parse and edit, and a valid message for each branch of a format.

use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::{Codec, Encoded, Framing, ParseError, Parsed, Variables};
use midfuzz_core::field::Shape;
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Message, Value};
use midfuzz_core::{Bytes, Side, edit};
use midfuzz_formats::{Bundle, Format, LoadError};
use std::collections::HashSet;

pub(crate) const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");
pub(crate) const CONNECT_4: &[u8] = b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a";
pub(crate) const CONNECT_5: &[u8] = b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x01a";
/// An answer for `www.example.test`: a CNAME whose target ends in a pointer to `example`, and an A for that target.
pub(crate) const RESPONSE: &[u8] = b"\x12\x34\x81\x80\0\x01\0\x02\0\0\0\0\x03www\x07example\x04test\0\0\x01\0\x01\
    \xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x06\x03cdn\xc0\x10\xc0\x2e\0\x01\0\x01\0\0\0\x3c\0\x04\x7f\0\0\x01";

pub(crate) fn load(spec: &str) -> Format {
    Format::load(spec, HERE.as_ref()).unwrap()
}

pub(crate) fn from_text(text: &str) -> Result<Format, LoadError> {
    Format::from_bundle(&Bundle { root: None, files: vec![("test.mfdl".into(), text.into())] })
}

/// A format whose message is a struct `m` of these fields.
pub(crate) fn of_fields(fields: &str) -> Format {
    from_text(&format!("<format><struct name='m'>{fields}</struct></format>")).unwrap()
}

pub(crate) fn whole(
    format: &Format,
    variables: &mut Variables,
    from: Side,
    bytes: &[u8],
) -> Result<Message, ParseError> {
    match format.parse(variables, from, &Bytes::copy_from_slice(bytes), true) {
        Parsed::Message { message, used } if used == bytes.len() => Ok(message),
        Parsed::Unfit(error) => Err(error),
        other => panic!("not one whole message: {other:?}"),
    }
}

pub(crate) fn try_parse(format: &Format, bytes: &[u8]) -> Result<Message, ParseError> {
    whole(format, &mut format.start(Framing::Datagram), Side::Client, bytes)
}

pub(crate) fn parse(format: &Format, bytes: &[u8]) -> Message {
    try_parse(format, bytes).unwrap()
}

/// The first path that ends like `typed`.
pub(crate) fn path(message: &Message, typed: &str) -> Path {
    let mut found = None;
    message.tree.walk(&mut |path, _| found = found.take().or_else(|| path.ends_like(typed).then(|| path.clone())));
    found.unwrap_or_else(|| panic!("{} has no {typed}", message.name))
}

pub(crate) fn value(message: &Message, typed: &str) -> Value {
    message.tree.get(&path(message, typed)).unwrap().value.clone()
}

pub(crate) fn text(text: &'static str) -> Value {
    Value::Bytes(text.into())
}

pub(crate) fn letters(size: usize) -> Change {
    Change::Bytes(Blob::repeated("A", size))
}

pub(crate) fn change(format: &Format, message: &Message, typed: &str, change: Change) -> Encoded {
    edit::apply(format, message, &[&Edit { step: 0, path: path(message, typed), change }]).unwrap().1
}

/// A first message for each format, version and framing.
pub(crate) fn seeds() -> Vec<(Format, Message)> {
    let with_length = [&(RESPONSE.len() as u16).to_be_bytes(), RESPONSE].concat();
    let mut frame = b"E\x01\x05\0\0\xff\xff".to_vec();
    frame.extend(crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&frame).to_le_bytes());
    let all: [(&str, Framing, &[u8]); 8] = [
        ("mqtt", Framing::Stream, b"\x10\x0f\0\x06MQIsdp\x03\x02\0\x3c\0\x01a"),
        ("mqtt", Framing::Stream, CONNECT_4),
        ("mqtt", Framing::Stream, CONNECT_5),
        ("dns", Framing::Datagram, RESPONSE),
        ("dns", Framing::Stream, &with_length),
        ("lines", Framing::Stream, b"SET key  -007 x1\r\n"),
        ("raw", Framing::Stream, b"anything"),
        ("everything.mfdl", Framing::Stream, &frame),
    ];
    let seed = |(spec, framing, bytes)| {
        let format = load(spec);
        let mut variables = format.start(framing);
        // The second time, it has the variables that it set.
        whole(&format, &mut variables, Side::Client, bytes).unwrap();
        let message = whole(&format, &mut variables, Side::Client, bytes).unwrap();
        (format, message)
    };
    all.map(seed).into()
}

/// `seed`, and what building each branch, optional and item once leads to. Each has been encoded and parsed again,
/// and must have come back with the fields that were built.
pub(crate) fn explore(format: &Format, seed: &Message) -> Vec<Message> {
    let outline = |message: &Message| {
        let mut paths = Vec::new();
        message.tree.walk(&mut |path, _| paths.push(path.to_string()));
        (message.name.clone(), message.destructive, paths)
    };
    let (mut all, mut seen, mut next) = (vec![seed.clone()], HashSet::new(), 0);
    while let Some(message) = all.get(next).cloned() {
        next += 1;
        message.tree.walk(&mut |path, node| {
            let branches = match &node.field.shape {
                Shape::Choice(branches) => branches.iter().map(|branch| Some(branch.name.clone())).collect(),
                Shape::Optional | Shape::Repeat => vec![None],
                _ => Vec::new(),
            };
            for branch in branches.into_iter().filter(|branch| seen.insert((node.field.element, branch.clone()))) {
                let mut built = message.clone();
                format.build(&mut built, path, branch.as_deref()).unwrap();
                let content = built.tree.get(path).unwrap().children();
                assert!(content.last().is_some_and(|last| branch.as_ref().is_none_or(|branch| last.name() == branch)));
                let bytes = format.encode(&built).unwrap().bytes;
                let back = whole(format, &mut built.variables.clone(), built.from, &bytes);
                let back = back.unwrap_or_else(|error| panic!("{path} {branch:?} gave {bytes:?}: {error}"));
                assert_eq!(outline(&back), outline(&built), "{path} {branch:?}");
                all.push(back);
            }
        });
    }
    all
}
