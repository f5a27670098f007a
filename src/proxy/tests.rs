//! The passage against real formats, with no socket: what it writes is what its recordings and edits say.

use super::choose::{Chooser, Choosing};
use crate::campaign::Campaign;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::exchange::{Command, Event, Passage, Terms};
use midfuzz_core::script::Script;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;
use std::sync::Arc;

/// Puts a client's bytes through a passage in uneven reads, with replies and pauses between them.
/// Gives what the server had got after each read, and what the log says that it got in all.
fn pass(format: &str, text: &[u8], chooser: &mut Chooser, seed: usize) -> (Vec<(usize, Vec<u8>)>, Vec<u8>) {
    let format = Arc::new(Format::load(format, ".".as_ref()).unwrap());
    let (target, framing, most) = (Side::Server, Framing::Stream, (usize::MAX, usize::MAX));
    let mut passage =
        Passage::new(Terms { codec: &*format, chart: None, target, framing, spare_target: false, most }, 0);
    let mut editor = Choosing { chooser, connection: seed, picks: &mut Vec::new(), offered: None };
    let (mut at, mut got, mut seen) = (0, Vec::new(), Vec::new());
    for turn in seed.. {
        let size = (turn * turn * 7 % 13 + 1).min(text.len() - at);
        let read = |from, bytes: &[u8]| Event::Received { channel: 0, from, bytes: Bytes::copy_from_slice(bytes) };
        let event = if size == 0 {
            Event::Closed { channel: 0, by: Side::Client }
        } else {
            read(Side::Client, &text[at..at + size])
        };
        passage.handle(0, event, &mut editor);
        match turn % 5 {
            1 => passage.handle(0, read(target, b"OK\r\n"), &mut editor),
            3 => passage.handle(0, Event::Quiet, &mut editor),
            _ => {}
        }
        for command in passage.take_commands() {
            if let Command::Write { to: Side::Server, bytes, .. } = command {
                got.extend_from_slice(&bytes);
            }
        }
        at += size;
        seen.push((at, got.clone()));
        if size == 0 {
            break;
        }
    }
    let passed = passage.finish(0).unwrap();
    let script = Script::new(Conversation::frame(&passed.recording, &*format, None), format.clone(), None);
    let id = midfuzz_core::case::Series::Passing.id(1);
    let case = midfuzz_core::case::Case { id, conversation: 0, algorithm: "any".into(), edits: passed.edits };
    let sent = script.render(&case, &[]).unwrap();
    assert_eq!(sent.iter().flat_map(|each| each.original_bytes.clone()).collect::<Vec<_>>(), text);
    (seen, sent.into_iter().flat_map(|each| each.bytes).collect())
}

const TALKS: [(&str, &[u8]); 3] = [
    ("lines", b"GET a\r\nSET b 12\r\nGET a\r\nQUIT"),
    ("raw", b"nothing marks the ends of these messages"),
    ("mqtt", b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01c\x30\x05\0\x01ahi\xc0\0\xff\xff\xff\xff\xff\xff"),
];

#[test]
fn unchanged_bytes_go_on_as_they_come() {
    for (format, text) in TALKS {
        let (seen, _) = pass(format, text, &mut Chooser::new(&Campaign::default(), 0.0, u64::MAX), 0);
        assert!(seen.iter().all(|(read, got)| *got == text[..*read]), "{format}");
    }
}

#[test]
fn the_log_gives_the_bytes_that_were_sent_however_they_were_read() {
    for (format, text) in TALKS {
        let (mut chooser, mut changed) = (Chooser::new(&Campaign::default(), 0.5, u64::MAX), 0);
        for seed in 0..65 {
            let (mut seen, logged) = pass(format, text, &mut chooser, seed);
            assert!(seen.pop().unwrap().1 == logged, "{format}, seed {seed}");
            changed += usize::from(logged != text);
        }
        assert!(changed > 20, "{format}: {changed}");
    }
}
