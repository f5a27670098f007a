//! What the built-in formats promise about names, kinds and repairs.

use crate::support::*;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::tree::Value;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::show;

#[test]
fn mqtt_fields_have_short_labels_roles_and_capacities() {
    let message = parse(&load("MQTT"), CONNECT_4);
    let field = |typed| message.tree.get(&path(&message, typed)).unwrap().field.clone();
    assert_eq!(path(&message, "client_id").label(&message.name), "CONNECT.client_id");
    assert!(matches!(&field("client_id").shape, Shape::Bytes(shape) if shape.text && shape.capacity == Some(65535)));
    assert_eq!(
        ["type", "remaining_length", "keep_alive"].map(|it| field(it).role),
        [Role::Selector, Role::Length, Role::Data]
    );
}

#[test]
fn a_refusal_is_another_kind_of_reply_than_an_acceptance() {
    let (mqtt, dns) = (load("mqtt"), load("dns"));
    assert_eq!(parse(&mqtt, b"\x20\x02\0\0").kind(), "CONNACK accepted");
    assert_eq!(parse(&mqtt, b"\x20\x02\0\x05").kind(), "CONNACK not_authorized");
    assert_eq!(parse(&mqtt, b"\x90\x03\0\x01\x80").kind(), "SUBACK unspecified_error");
    assert_eq!(parse(&dns, b"\0\0\x81\x83\0\0\0\0\0\0\0\0").kind(), "response QUERY NXDOMAIN");
    let mut variables = mqtt.start(Framing::Stream);
    whole(&mqtt, &mut variables, Side::Client, CONNECT_5).unwrap();
    assert_eq!(whole(&mqtt, &mut variables, Side::Server, b"\x20\x03\0\x8a\0").unwrap().kind(), "CONNACK banned");
}

/// The dotted name at `at`, by following pointers as a resolver does.
fn name_at(message: &[u8], at: usize) -> String {
    match usize::from(message[at]) {
        0 => String::new(),
        size @ 1..64 => {
            format!("{}.{}", str::from_utf8(&message[at + 1..][..size]).unwrap(), name_at(message, at + 1 + size))
        }
        high => name_at(message, (high & 0x3f) << 8 | usize::from(message[at + 1])),
    }
}

#[test]
fn dns_pointers_follow_their_labels_on_either_transport() {
    let edits = [
        ("label[0].text", letters(9), "cdn.example.test."),
        ("label[0]", Change::Repeat(3), "cdn.example.test."),
        ("label[0]", Change::Remove, "cdn.example.test."),
        ("label[1].text", letters(2), "cdn.AA.test."),
        ("label[1]", Change::Remove, "cdn.test."),
        ("question", Change::Repeat(30), "cdn.example.test."),
        ("target.labels.label.text", letters(1), "A.example.test."),
        ("id", Change::Int(1), "cdn.example.test."),
    ];
    for (dns, message) in seeds().into_iter().filter(|(format, _)| format.name() == "dns") {
        let skipped = message.tree.source.as_ref().unwrap().bytes.len() - RESPONSE.len();
        for (typed, edit, wanted) in edits.clone() {
            let bytes = change(&dns, &message, typed, edit).bytes;
            assert_eq!(name_at(&bytes[skipped..], bytes.len() - skipped - 16), wanted, "{typed}");
        }
    }
}

#[test]
fn a_word_has_the_same_path_whether_or_not_it_is_a_number() {
    let lines = load("lines");
    let (number, word) = (parse(&lines, b"OK 0042   ready\r\n"), parse(&lines, b"OK 4e2 7\n"));
    assert_eq!((&*number.name, path(&number, "word")), ("OK", path(&word, "word")));
    assert_eq!([value(&number, "word"), value(&number, "word[1]")], [Value::Int(42), text("ready")]);
    assert_eq!([value(&word, "word"), value(&word, "word[1]")], [text("4e2"), Value::Int(7)]);
    assert_eq!(change(&lines, &number, "word[1]", letters(1)).bytes, "OK 0042   A\r\n");
    assert_eq!(change(&lines, &word, "word[1]", Change::Repeat(2)).bytes, "OK 4e2 7 7 7\n");
    assert_eq!(change(&lines, &word, "word[1]", Change::Raw(Blob::of("1e9"))).bytes, "OK 4e2 1e9\n");
}

#[test]
fn any_line_is_one_message_as_soon_as_it_ends() {
    let lines = load("lines");
    for code in 0..6usize.pow(5) {
        let line: Bytes =
            (0..5).filter_map(|nth| b" \r-1\xff".get(code / 6usize.pow(nth) % 6).copied()).chain([b'\n']).collect();
        let parsed = lines.parse(&mut lines.start(Framing::Stream), Side::Client, &line, false);
        assert!(matches!(parsed, Parsed::Message { used, .. } if used == line.len()), "{line:?}: {parsed:?}");
    }
}

#[test]
fn raw_bytes_end_only_when_the_sender_does() {
    let raw = load("raw");
    assert_eq!(
        raw.parse(&mut raw.start(Framing::Stream), Side::Client, &"abc".into(), false),
        Parsed::More { at_least: 4 }
    );
    assert_eq!(value(&parse(&raw, b"abc"), "bytes"), text("abc"));
}

#[test]
fn a_tree_is_shown_short_and_safe_and_as_plain_json() {
    let line = [&b"\x1b[2J 7 "[..], &[b'x'; 5000], b"\n"].concat();
    let shown = show::text(&parse(&load("lines"), &line), &line);
    assert!(
        !shown.contains('\x1b') && shown.len() < 600 && shown.contains("word = 7") && shown.contains("(5000 bytes)")
    );
    let json = show::json(&parse(&load("lines"), "SET é 7\n".as_bytes()).tree);
    assert_eq!(json, serde_json::json!({"command": "SET", "words": ["é", 7], "end": "\n"}));
}
