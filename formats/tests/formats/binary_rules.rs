//! The binary formats in the property tests: a first message of each, and the right values of their derived fields, by
//! rules written here from the protocols.

use crate::binary::{COAP, COAP_TCP, GET_RANDOM, PROTOBUF, image_data, png};
use crate::support::{load, whole};
use midfuzz_core::Bytes;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::codec::{Codec, ENDPOINT, Framing, Layout};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Message, Value};
use midfuzz_formats::Format;

pub(crate) const FORMATS: [&str; 5] = ["coap", "modbus", "png", "protobuf", "tpm2"];

pub(crate) fn seeds() -> Vec<(Format, Message)> {
    let image = png(&[("IDAT", &image_data())]);
    let all = [
        ("coap", Framing::Datagram, 0, Client, COAP),
        ("coap", Framing::Stream, 0, Client, COAP_TCP),
        ("modbus", Framing::Stream, 0, Client, b"\0\x01\0\0\0\x06\x01\x01\0\0\0\x01"),
        ("modbus", Framing::Stream, 0, Server, b"\0\x01\0\0\0\x04\x01\x01\x01\0"),
        ("png", Framing::Datagram, 0, Client, &image),
        ("protobuf", Framing::Datagram, 0, Client, PROTOBUF),
        ("tpm2", Framing::Stream, 0, Client, GET_RANDOM),
        ("tpm2", Framing::Stream, 1, Client, b"\0\0\0\x05\0"),
    ];
    let seed = |(name, framing, endpoint, from, bytes)| {
        let format = load(name);
        let mut variables = format.start(framing);
        variables.set(&ENDPOINT.into(), Value::Int(endpoint));
        let message = whole(&format, &mut variables, from, bytes).unwrap();
        (format, message)
    };
    all.map(seed).into()
}

/// Whether the message ends only with its file or datagram.
pub(crate) fn has_no_end(format: &Format, message: &Message) -> bool {
    match format.name() {
        "coap" => &**message.tree.children()[0].name() == "version",
        name => name == "png" || name == "protobuf",
    }
}

/// What the field holds on the wire and what it should hold. `None` where a node that the rule needs is off the wire
/// or doubled, and for CoAP's nibbles, which have tests of their own.
pub(crate) fn found_and_right(format: &str, message: &Message, layout: &Layout, path: &Path) -> Option<(i128, i128)> {
    let (bytes, own, parent) = (&layout.encoded.bytes, layout.span(path)?, path.parent()?);
    let single =
        |name: &str| layout.span(&parent.child(name.into(), 1)).is_none().then(|| parent.child(name.into(), 0));
    let span = |name: &str| layout.span(&single(name)?);
    let size = |names: &[&str]| Some(names.iter().find_map(|name| span(name))?.len() as i128);
    let count = |name: &str| {
        let (repeat, blank) = (message.tree.get(&single(name)?)?, Hold::Raw(Bytes::new()));
        Some(repeat.children().iter().filter(|item| item.hold != blank && repeat.hold != blank).count() as i128)
    };
    let right = match (format, &*path.0.last()?.name) {
        ("coap", _) => return None,
        ("png", "crc") => {
            let (kind, data) = (span("type")?, span("data").or(span("IHDR"))?);
            let covered = bytes.get(kind.start..data.end).filter(|_| kind.end == data.start && !data.is_empty())?;
            crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(covered).into()
        }
        (_, "length") => size(&["unit", "data", "IHDR", "content"])?,
        ("modbus", "byte_count") => size(&["coils", "bits", "registers", "records", "log", "data", "queue"])?,
        ("modbus", "quantity") => count("registers")?,
        ("tpm2", "command_size" | "response_size") => size(&["body"])? + 10,
        ("tpm2", "parameter_size") => size(&["parameters"])?,
        (_, name) if let Some(repeat) = name.strip_suffix("_count") => count(repeat)?,
        (_, name) => size(&[name.strip_suffix("_length").expect("a derived field with no rule")])?,
    };
    let wire = bytes[own.clone()].iter();
    Some(match format {
        "protobuf" => (wire.rev().fold(0, |sum, &byte| sum << 7 | i128::from(byte & 0x7f)), right),
        _ => (wire.fold(0, |sum, &byte| sum << 8 | i128::from(byte)), right & ((1 << (8 * own.len())) - 1)),
    })
}
