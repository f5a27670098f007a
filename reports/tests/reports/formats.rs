//! Reproducers and hex views over the built-in formats, whose trees are deep and whose lengths vary in size.

use crate::data::*;
use crate::reproduce::within;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::case::{Blob, Change, Edit, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::outcome::Verdict;
use midfuzz_core::path::Path;
use midfuzz_core::script::{Binding, Script, spell};
use midfuzz_core::text::escape;
use midfuzz_formats::Format;
use midfuzz_reports::show_case;
use std::sync::Arc;

const CONNECT: &[u8] = b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x01x";

/// The client's first message, the replies, and its last message.
fn script(format: &str, framing: Framing, [first, replies, last]: [&[u8]; 3]) -> Script {
    let format = Format::load(format, ".".as_ref()).unwrap();
    let recording = recording(framing, &[(0, Client, first), (0, Server, replies), (0, Client, last)]);
    Script::new(Conversation::frame(&recording, &format, None), Arc::new(format), None)
}

/// What `reproduce.py` sends last if it gets `replies`, with the fields that hold `value` bound.
fn sent_after(mut script: Script, value: &str, replies: &[u8]) -> String {
    let holder = |step: usize| {
        let mut found = None;
        script.conversation.said(step)?.message.tree.walk(&mut |path, node| {
            if !node.field.role.is_derived() && spell(&node.value).is_some_and(|it| escape(&it).contains(value)) {
                found = Some((step, path.clone()));
            }
        });
        found
    };
    let last = script.conversation.steps.len() - 1;
    let (from_step, from) = (2..last).find_map(holder).unwrap();
    script.bindings = vec![Binding { from_step, from, to: vec![holder(last).unwrap()], ..Binding::default() }];
    let code = format!(
        "*_, expect, send = PLAN.cases[0].steps
print(*PLAN.limits, send.build({{0: expect.sources[0].find(bytes({replies:?}))}}).hex())"
    );
    within(script, Vec::new(), &code).trim_end().into()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_word_or_number_is_found_after_lines_that_change_their_size() {
    let lines = |reply: &[u8], last: &[u8]| script("lines", Framing::Stream, [b"LOGIN a\r\n", reply, last]);
    let word = lines(b"MOTD up 5 days\r\nOK bob f00d now\r\n", b"GET id=f00d x\r\n");
    let replies = b"MOTD running 1234 weeks\r\nOK alice deadbeef now\r\n";
    assert_eq!(sent_after(word, "f00d", replies), hex(b"GET id=deadbeef x\r\n"));
    let number = lines(b"OK 4711\r\n", b"GET 4711 x\r\n");
    assert_eq!(sent_after(number, "4711", b"OK 12\r\n"), hex(b"GET 12 x\r\n"));
}

#[test]
fn a_longer_value_grows_the_varint_that_counts_it() {
    // The broker assigns a client id, and the client publishes under it.
    let recorded =
        script("mqtt", Framing::Stream, [CONNECT, b"\x20\x09\0\0\x06\x12\0\x03id1", b"\x30\x0a\0\x05c/id1\0hi"]);
    let id = [b'n'; 200];
    let reply = [b"\x20\xcf\x01\0\0\xcb\x01\x12\0\xc8", &id[..]].concat();
    assert_eq!(sent_after(recorded, "id1", &reply), hex(&[b"\x30\xcf\x01\0\xcac/", &id[..], b"\0hi"].concat()));
}

#[test]
fn every_change_to_every_field_is_shown_with_its_bytes_marked() {
    let query = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
    let scripts = [
        script("mqtt", Framing::Stream, [CONNECT, b"\x20\x03\0\0\0", b"\xe0\0"]),
        script("dns", Framing::Datagram, [query, query, query]),
        script("lines", Framing::Stream, [b"SET key 12\r\n", b"OK\r\n", b"QUIT\r\n"]),
    ];
    let long = || Blob::repeated("A", 300);
    let changes = [Change::Int(1), Change::Skew(1), Change::Bytes(long()), Change::Raw(long()), Change::Build(None)];
    let changes = [&changes[..], &[Change::Remove, Change::Repeat(2), Change::Swap, Change::Cut]].concat();
    let mut shown = 0;
    for script in scripts {
        let mut paths: Vec<Path> = Vec::new();
        script.conversation.said(1).unwrap().message.tree.walk(&mut |path, _| paths.push(path.clone()));
        for (path, change) in paths.iter().flat_map(|path| changes.iter().map(move |change| (path, change))) {
            let case =
                case(Series::Systematic.id(1), vec![Edit { step: 1, path: path.clone(), change: change.clone() }]);
            let text = show_case(&script, &outcome(case.clone(), Verdict::Pass));
            match script.render(&case, &[]) {
                Ok(sent) if sent[0].bytes == sent[0].original_bytes => continue,
                Ok(_) => assert!(text.contains("^^"), "{text}"),
                Err(_) => assert!(text.contains("its bytes cannot be shown"), "{text}"),
            }
            shown += 1;
        }
    }
    assert!(shown > 200);
}
