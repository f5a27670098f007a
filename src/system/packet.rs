//! The few MQTT 3.1.1 packets that a device sends, and what a parsed PUBLISH holds.

use midfuzz_core::Bytes;
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Message, Node, Value};

pub(super) const CONNACK: &[u8] = b"\x20\x02\0\0";
pub(super) const PINGREQ: &[u8] = b"\xc0\0";
pub(super) const DISCONNECT: &[u8] = b"\xe0\0";
/// In seconds.
pub(super) const KEEP_ALIVE: u16 = 30;
/// Of the flags in CONNECT, after the length.
const FLAGS_AT: usize = 7;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Publication {
    pub(crate) topic: String,
    pub(crate) payload: Bytes,
    pub(crate) qos: u8,
    pub(crate) retain: bool,
}

fn packet(first: u8, body: &[u8]) -> Bytes {
    let (mut bytes, mut left) = (Vec::with_capacity(body.len() + 5), body.len());
    bytes.push(first);
    while left > 127 {
        bytes.push(left as u8 | 0x80);
        left >>= 7;
    }
    bytes.push(left as u8);
    bytes.extend_from_slice(body);
    bytes.into()
}

fn body(packet: &[u8]) -> &[u8] {
    let length = packet.iter().skip(1).take_while(|byte| **byte > 127).count() + 1;
    packet.get(1 + length..).unwrap_or_default()
}

fn string(text: &str) -> Vec<u8> {
    let bytes = &text.as_bytes()[..text.len().min(u16::MAX.into())];
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// With a clean session, so the broker keeps nothing for it.
pub(super) fn connect(name: &str, will: Option<&(String, String)>) -> Bytes {
    let flags = if will.is_some() { 0x06 } else { 0x02 };
    let will = will.map(|(topic, payload)| [string(topic), string(payload)].concat()).unwrap_or_default();
    let id = string(&format!("midfuzz-{name}"));
    packet(0x10, &[&string("MQTT")[..], &[4, flags], &KEEP_ALIVE.to_be_bytes(), &id, &will].concat())
}

/// A CONNECT with a user's name and password. They are added last of all, so that no recording or report has them.
pub(super) fn sign(connect: &[u8], user: &str, password: Option<&str>) -> Bytes {
    let mut body = body(connect).to_vec();
    body.iter_mut().skip(FLAGS_AT).take(1).for_each(|flags| *flags |= if password.is_some() { 0xc0 } else { 0x80 });
    body.extend([user].into_iter().chain(password).flat_map(string));
    packet(0x10, &body)
}

/// At QoS 0, so the broker neither queues for the subscriber nor waits for it.
pub(super) fn subscribe(filters: &[String]) -> Bytes {
    let each = filters.iter().flat_map(|filter| string(filter).into_iter().chain([0]));
    packet(0x82, &[0, 1].into_iter().chain(each).collect::<Vec<u8>>())
}

pub(super) fn granted(filters: usize) -> Bytes {
    packet(0x90, &[vec![0, 1], vec![0; filters]].concat())
}

/// Whether a SUBACK refuses any filter.
pub(super) fn is_refusal(suback: &[u8]) -> bool {
    body(suback).iter().skip(2).any(|code| *code > 127)
}

/// The first field of that name, and its path.
pub(super) fn field<'a>(node: &'a Node, name: &str) -> Option<(Path, &'a Node)> {
    node.children().iter().find_map(|child| {
        let (below, found) = if &**child.name() == name { (Path::default(), child) } else { field(child, name)? };
        Some((Path::default().child(child.name().clone(), 0).join(&below), found))
    })
}

impl Publication {
    pub(super) fn of(message: &Message) -> Option<Publication> {
        let bytes = |name| match field(&message.tree, name)?.1 {
            Node { value: Value::Bytes(bytes), .. } => Some(bytes.clone()),
            node => Some(node.source.as_ref()?.bytes.clone()),
        };
        let first = *message.tree.source.as_ref().filter(|_| &*message.name == "PUBLISH")?.bytes.first()?;
        let topic = String::from_utf8_lossy(&bytes("topic")?).into_owned();
        Some(Publication { topic, payload: bytes("payload")?, qos: first >> 1 & 3, retain: first & 1 == 1 })
    }

    /// `count` is how many have been sent before it, which gives one at QoS 1 its id.
    pub(super) fn encode(&self, count: u64) -> Bytes {
        let id = ((count % u64::from(u16::MAX)) as u16 + 1).to_be_bytes();
        let id = if self.qos > 0 { &id[..] } else { &[] };
        packet(0x30 | self.qos << 1 | u8::from(self.retain), &[&string(&self.topic), id, &self.payload].concat())
    }
}
