//! A long message that arrives in many reads.

use crate::support::*;
use midfuzz_core::codec::{Codec, Framing, Parsed, Progress};
use midfuzz_core::{Bytes, Side};

/// A format, and a message with many items or one long field.
fn long_messages() -> [(&'static str, String); 6] {
    let chunks = "5\r\nhello\r\n".repeat(900);
    [
        ("http", format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n")),
        ("resp", format!("*2\r\n*900\r\n{}+{}\r\n", "$2\r\nhi\r\n".repeat(900), "a\r".repeat(2000))),
        ("json", format!("{{\"a\":[{}0],\"b\":\"{}\"}}", "[1, 2.5],".repeat(600), "a\\n".repeat(1500))),
        ("xml", format!("<a><b>{}</b><!--{}--></a>", "<c d='1'>e</c>".repeat(400), "-a".repeat(2000))),
        ("ftp", format!("211-a\r\n{}211 b\r\n", " a file\r\n".repeat(900))),
        ("smtp", format!("{}250 b\r\n", "250-an extension\r\n".repeat(500))),
    ]
}

#[test]
fn resuming_gives_the_answers_that_parsing_from_the_start_gives() {
    for (spec, message) in long_messages() {
        let format = load(spec);
        let damaged = [&message[..message.len() * 3 / 4], "\0\n<\"\r\n"].concat().repeat(2);
        for (bytes, read) in [(message.clone(), 331), (message, 1499), (damaged, 997)] {
            let (bytes, mut progress) = (Bytes::from(bytes), Progress::default());
            for size in (read..bytes.len()).step_by(read).chain([bytes.len()]) {
                let (input, start) = (bytes.slice(..size), || format.start(Framing::Stream));
                let resumed = format.resume(&mut progress, &mut start(), Side::Server, &input, false);
                assert!(resumed == format.parse(&mut start(), Side::Server, &input, false), "{spec} at {size}");
                if !matches!(resumed, Parsed::More { .. }) {
                    assert!(progress.marks.is_empty());
                    break;
                }
            }
        }
    }
}

/// Bytes that were settled are spoilt behind the codec's back. It could only notice by reading them again.
#[test]
fn what_earlier_reads_settled_is_not_read_again_until_the_message_is_whole() {
    for (spec, message) in long_messages() {
        let (format, mut progress, size) = (load(spec), Progress::default(), message.len() - 20);
        let mut resume = |bytes: &[u8]| {
            let variables = &mut format.start(Framing::Stream);
            format.resume(&mut progress, variables, Side::Server, &Bytes::copy_from_slice(bytes), false)
        };
        assert!(matches!(resume(&message.as_bytes()[..size]), Parsed::More { .. }), "{spec}");
        let mut spoilt = message.into_bytes();
        spoilt[1000..1014].copy_from_slice(b"\r\n211 \r\n\0\"<\r\n\0");
        assert!(matches!(resume(&spoilt[..size + 1]), Parsed::More { .. }), "{spec}");
        let afresh =
            format.parse(&mut format.start(Framing::Stream), Side::Server, &spoilt[..size].to_vec().into(), false);
        assert!(!matches!(afresh, Parsed::More { .. }), "{spec}");
    }
}
