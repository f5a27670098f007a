//! Samples of the text formats for the property tests, and their rules for derived fields.

use crate::documents::{JSON, XML};
use crate::talk::Talk;
use midfuzz_core::Name;
use midfuzz_core::Side::{self, Client, Server};
use midfuzz_core::codec::{Codec, Layout, Parsed};
use midfuzz_core::field::Shape;
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Message, Node};
use midfuzz_formats::Format;
use std::collections::HashSet;

type Said = (Side, &'static [u8]);

const CONVERSATIONS: [(&str, &[Said]); 7] = [
    ("http", &[
        (Client, b"POST /a/b?c=1&d HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 7\r\n\r\n{\"a\":1}"),
        (Server, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n1\r\n\0\r\n0\r\nA: b\r\n\r\n"),
        (Client, b"PUT / HTTP/1.0\nContent-Type: multipart/mixed; boundary=b\nContent-Length: 15\n\n--b\r\n\r\nc\r\n--b--"),
        (Server, b"HTTP/1.0 404 No\r\nContent-Encoding: identity\r\nContent-Length: 2\r\n\r\nno"),
    ]),
    ("websocket", &[(Client, b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"), (Server, b"\x81\x03[1]")]),
    ("resp", &[(Client, b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\nPING a\r\n"), (Server, b"*2\r\n$1\r\na\r\n:1\r\n")]),
    ("ftp", &[(Client, b"RETR a\r\n"), (Server, b"211-a\r\n b\r\n211 c\r\n227 (1,2,3,4,5,6)\r\n229 (|||7|)\r\n")]),
    ("smtp", &[(Client, b"MAIL FROM:<a@b> SIZE=1\r\nDATA\r\nA: b\r\n\r\nc\r\n.\r\n"), (Server, b"250-a\r\n250 b\r\n")]),
    ("json", &[(Client, JSON.as_bytes())]),
    ("xml", &[(Client, XML.as_bytes())]),
];

/// For each format, some messages and what building each branch, optional and item once leads to. A branch that the
/// state of the connection rules out cannot be built; whatever can be must parse as one whole message.
pub(crate) fn samples() -> Vec<(Format, Vec<Message>)> {
    let of = |(spec, said): (&str, &[Said])| {
        let mut talk = Talk::new(spec);
        let mut all: Vec<_> = said.iter().flat_map(|(from, bytes)| talk.all(*from, bytes)).collect();
        let (format, recorded, mut seen, mut next) = (talk.format, all.len(), HashSet::new(), 0);
        while let Some(message) = all.get(next).cloned() {
            next += 1;
            message.tree.walk(&mut |path, node| {
                for branch in branches(node) {
                    let (mut built, key) = (message.clone(), (node.field.element, branch.clone()));
                    if seen.contains(&key) || format.build(&mut built, path, branch.as_deref()).is_err() {
                        continue;
                    }
                    seen.insert(key);
                    let bytes = format.encode(&built).unwrap().bytes;
                    match format.parse(&mut built.variables.clone(), built.from, &bytes, true) {
                        Parsed::Message { message, used } if used == bytes.len() => all.push(message),
                        other => panic!("{spec}: {path} {branch:?} gave {bytes:?}: {other:?}"),
                    }
                }
            });
        }
        assert!(all.len() > recorded + 8, "{spec}");
        (format, all)
    };
    CONVERSATIONS.map(of).into()
}

fn branches(node: &Node) -> Vec<Option<Name>> {
    match &node.field.shape {
        Shape::Choice(branches) => branches.iter().map(|branch| Some(branch.name.clone())).collect(),
        Shape::Optional | Shape::Repeat => vec![None],
        _ => Vec::new(),
    }
}

pub(crate) fn is_text(format: &Format) -> bool {
    CONVERSATIONS.iter().any(|(spec, _)| *spec == format.name())
}

/// Whether the message is as long as what happens to have arrived.
pub(crate) fn has_no_end(message: &Message) -> bool {
    let has = |typed| {
        let mut found = false;
        message.tree.walk(&mut |path, _| found |= path.ends_like(typed));
        found
    };
    let is_number = |name| message.tree.get(&format!("value.{name}").parse().unwrap()).is_some();
    ["integer", "real", "long_number"].into_iter().any(is_number)
        || &*message.name == "space"
        || has("epilog.items.space")
        || (has("content.body") && !has("content_length"))
}

/// What a length or count holds on the wire, and what it should hold. `None` where an edit has doubled a field, and
/// for the copies of names, codes and boundaries, which have tests of their own.
pub(crate) fn found_and_right(message: &Message, layout: &Layout, path: &Path, node: &Node) -> Option<(i128, i128)> {
    let mut doubled = false;
    message.tree.walk(&mut |_, node| {
        let twins = |pair: &[Node]| pair[0].field == pair[1].field;
        let listed = node.field.shape == Shape::Repeat && !["headers", "trailers"].contains(&&**node.name());
        doubled |= !listed && node.children().windows(2).any(twins);
        doubled |= node.children().iter().filter(|it| &**it.name() == "content_length").count() > 1;
    });
    let (wire, parent) = (&layout.encoded.bytes[layout.span(path).filter(|_| !doubled)?], path.parent()?);
    let size = |from: &Path, name: &str| Some(layout.span(&from.join(&name.parse().unwrap()))?.len());
    let count = |name: &str| {
        let repeat = message.tree.get(&parent.child(name.into(), 0))?;
        Some(if repeat.hold == Hold::Free {
            repeat.children().iter().filter(|it| it.hold != Hold::Raw("".into())).count()
        } else {
            return None;
        })
    };
    let (right, radix) = match &**node.name() {
        "length" if let Some(right) = size(&parent, "payload") => {
            let wide = wire[1..].iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte));
            return Some((if wire.len() == 1 { (wire[0] & 0x7f).into() } else { wide }, right as i128));
        }
        "length" => (size(&parent, "value")?, 10),
        "value"
            if path.ends_like("headers.content_length.value")
                && !path.ends_like("part.headers.content_length.value") =>
        {
            let owner = parent.parent()?.parent()?;
            (size(&owner, "body").or(size(&owner, "content.body"))?, 10)
        }
        "size" => size(&parent, "data").map(|size| (size, 16)).or(size(&parent, "chunk").map(|size| (size, 10)))?,
        "count" => (count("items").or(count("pairs")).or(count("arguments").map(|count| count + 1))?, 10),
        name => (size(&parent, name.strip_suffix("_length")?)?, 10),
    };
    Some((i128::from_str_radix(str::from_utf8(wire).unwrap().trim_end(), radix).unwrap(), right as i128))
}
