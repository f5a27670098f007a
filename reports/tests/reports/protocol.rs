//! A small protocol with a token, lengths and a CRC. A frame is a letter, the size of the rest, fields, and a CRC-32.

use crate::data::recording;
use midfuzz_core::codec::*;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::field::{BytesShape, Field, IntForm, IntShape, Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::script::{Binding, Script};
use midfuzz_core::tree::{Hold, Message, Node, Value};
use midfuzz_core::{Bytes, Side};
use std::sync::Arc;

/// Each field is bytes after a count of two bytes, but `session`, which is a little-endian `u32`.
const MESSAGES: [(u8, &str, &[&str]); 4] = [
    (b'H', "HELLO", &["name"]),
    (b'T', "TOKEN", &["greeting", "token", "session"]),
    (b'P', "PUT", &["session", "auth", "value"]),
    (b'K', "OK", &[]),
];
pub(crate) const PUT_STEP: usize = 4;

fn crc32(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

pub(crate) fn frame(letter: u8, values: &[&[u8]]) -> Vec<u8> {
    let (.., names) = MESSAGES.iter().find(|message| message.0 == letter).unwrap();
    let mut body = Vec::new();
    for (name, value) in names.iter().zip(values) {
        body.extend((*name != "session").then_some((value.len() as u16).to_be_bytes()).into_iter().flatten());
        body.extend_from_slice(value);
    }
    let head = [&[letter][..], &(body.len() as u16 + 4).to_be_bytes(), &body].concat();
    [&head[..], &crc32(&head)].concat()
}

/// `None` unless every length and the CRC are right.
pub(crate) fn unframe(bytes: &[u8]) -> Option<(u8, Vec<&[u8]>)> {
    let (letter, _, names) = MESSAGES.iter().find(|message| Some(&message.0) == bytes.first())?;
    let (mut rest, mut values) = (bytes.get(3..)?, Vec::new());
    for name in *names {
        let size = if *name == "session" { 4 } else { u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?) };
        values.push(rest.split_off(..usize::from(size))?);
    }
    (frame(*letter, &values) == bytes).then_some((*letter, values))
}

/// A log-in on one channel, and a write on another with the token and session that the log-in gave.
pub(crate) fn script(framing: Framing) -> Script {
    let session = 7u32.to_le_bytes();
    let said = [
        (0, Side::Client, &frame(b'H', &[b"alice"])[..]),
        (0, Side::Server, &frame(b'T', &[b"hi", b"t0k3n", &session])),
        (1, Side::Client, &frame(b'P', &[&session, b"Bearer t0k3n;", b"hello"])),
        (1, Side::Server, &frame(b'K', &[])),
    ];
    let mut script =
        Script::new(Conversation::frame(&recording(framing, &said), &Frames, None), Arc::new(Frames), None);
    let bind = |from: &str, to: &str| Binding {
        recode: Vec::new(),
        from_step: 2,
        from: from.parse().unwrap(),
        pattern: None,
        to: vec![(PUT_STEP, to.parse().unwrap())],
    };
    script.bindings = vec![bind("token", "auth"), bind("session", "session")];
    script
}

struct Frames;

fn node(name: &str, shape: Shape, role: Role, value: Value) -> Node {
    Node::built(Arc::new(Field { name: name.into(), element: 0, type_name: None, shape, role, facets: None }), value)
}

fn int(name: &str, bits: u32, role: Role, value: usize) -> Node {
    let shape =
        IntShape { form: IntForm::Fixed { bits }, min: 0, max: (1 << bits) - 1, range: None, named: Vec::new() };
    node(name, Shape::Int(shape), role, Value::Int(value as i128))
}

impl Codec for Frames {
    fn start(&self, _: Framing) -> Variables {
        Variables::default()
    }

    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, _: bool) -> Parsed {
        let Some((letter, values)) = unframe(input) else {
            return Parsed::Unfit(ParseError { path: Path::default(), offset: 0, reason: "no frame".into() });
        };
        let (_, name, names) = MESSAGES.iter().find(|message| message.0 == letter).unwrap();
        let mut nodes =
            vec![int("letter", 8, Role::Selector, letter.into()), int("size", 16, Role::Length, input.len() - 3)];
        for (name, value) in names.iter().zip(values) {
            if *name == "session" {
                nodes.push(int(name, 32, Role::Data, u32::from_le_bytes(value.try_into().unwrap()) as usize));
            } else {
                nodes.push(int(&format!("{name}_size"), 16, Role::Length, value.len()));
                nodes.push(node(
                    name,
                    Shape::Bytes(BytesShape::default()),
                    Role::Data,
                    Value::Bytes(input.slice_ref(value)),
                ));
            }
        }
        nodes.push(int("crc", 32, Role::Checksum, u32::from_be_bytes(*input.last_chunk().unwrap()) as usize));
        let tree = node(name, Shape::Struct, Role::Data, Value::Children(nodes.into()));
        let message = Message { name: (*name).into(), from, tree, variables: variables.clone(), destructive: false };
        Parsed::Message { message, used: input.len() }
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        Ok(self.lay_out(message)?.encoded)
    }

    fn lay_out(&self, message: &Message) -> Result<Layout, EditError> {
        let write = |node: &Node| match (&node.hold, &node.value, &node.field.shape) {
            (Hold::Raw(bytes), ..) | (_, Value::Bytes(bytes), _) => bytes.to_vec(),
            (_, Value::Int(value), _) if &**node.name() == "session" => value.to_le_bytes()[..4].to_vec(),
            (_, Value::Int(value), Shape::Int(shape)) => {
                value.to_be_bytes()[shape.max.leading_zeros() as usize / 8..].to_vec()
            }
            _ => Vec::new(),
        };
        let nodes = message.tree.children();
        let parts: Vec<Vec<u8>> = nodes.iter().map(write).collect();
        let size = parts.concat().len();
        let (mut bytes, mut spans, mut checks) = (Vec::new(), vec![(Path::default(), 0..size)], Vec::new());
        for (at, node) in nodes.iter().enumerate() {
            let span = bytes.len()..bytes.len() + parts[at].len();
            match (node.field.role, &node.hold) {
                (Role::Length, Hold::Free) => {
                    bytes.extend(((if at == 1 { size - 3 } else { parts[at + 1].len() }) as u16).to_be_bytes())
                }
                (Role::Checksum, Hold::Free) => {
                    let all = 0xffff_ffff;
                    let algorithm = Checksum::Crc {
                        width: 32,
                        poly: 0x04c1_1db7,
                        init: all,
                        reflect_in: true,
                        reflect_out: true,
                        xor_out: all,
                    };
                    let covers = std::iter::once(0..span.start).collect();
                    checks.push(Check { algorithm, at: span.clone(), covers, spelling: Spelling::BigEndian });
                    bytes.extend(crc32(&bytes));
                }
                _ => bytes.extend(&parts[at]),
            }
            spans.push((Path::default().child(node.name().clone(), 0), span));
        }
        Ok(Layout { encoded: Encoded { bytes: bytes.into(), wrapped: false }, spans, checks })
    }

    fn build(&self, _: &mut Message, _: &Path, _: Option<&str>) -> Result<(), EditError> {
        Err(EditError("frames have no optional parts".into()))
    }
}
