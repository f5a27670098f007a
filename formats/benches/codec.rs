//! The time to parse, edit and encode a message, and one ten times as large. Each line of the output has a name, the
//! smaller size, and the two times in microseconds. `scripts/bench codec` makes a table of them.

use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::tree::Value;
use midfuzz_core::{Bytes, Side, edit};
use midfuzz_formats::Format;
use std::hint::black_box;
use std::time::{Duration, Instant};

fn mqtt(kind: u8, body: Vec<u8>) -> Vec<u8> {
    let digits = body.len().ilog2() / 7 + 1;
    let length = (0..digits).map(|at| (body.len() >> (7 * at)) as u8 & 127 | if at + 1 < digits { 128 } else { 0 });
    [kind].into_iter().chain(length).chain(body.iter().copied()).collect()
}

fn dns(records: usize) -> Vec<u8> {
    let count = (records as u16).to_be_bytes();
    let record = b"\xc0\x0c\0\x10\0\x01\0\0\0\x3c\0\x03\x02hi".repeat(records);
    [b"\0\x01\x81\x80\0\x01", &count[..], b"\0\0\0\0\x07example\x04test\0\0\x10\0\x01", &record].concat()
}

/// The best of many tries, as other work can only add to one.
fn micros(format: &Format, bytes: Vec<u8>) -> f64 {
    let bytes = Bytes::from(bytes);
    let parse = || match format.parse(&mut format.start(Framing::Datagram), Side::Client, &bytes, true) {
        Parsed::Message { message, used } if used == bytes.len() => message,
        other => panic!("{} does not fit: {other:?}", format.name()),
    };
    let mut texts = Vec::new();
    parse().tree.walk(&mut |path, node| {
        texts.extend(matches!(&node.value, Value::Bytes(text) if text.starts_with(b"hi")).then(|| path.clone()));
    });
    let change = Change::Splice { at: 0, remove: 0, insert: Blob::repeated("A", 20) };
    let edit = Edit { step: 0, path: texts[texts.len() / 2].clone(), change };
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < Duration::from_millis(300) {
        let began = Instant::now();
        black_box(edit::apply(format, &parse(), &[&edit]).expect("the edit fits"));
        best = best.min(began.elapsed());
    }
    best.as_secs_f64() * 1e6
}

fn measure(name: &str, format: &str, message: impl Fn(usize) -> Vec<u8>) {
    let format = Format::load(format, ".".as_ref()).expect("it is built in");
    println!("{name}\t{}\t{}\t{}", message(100).len(), micros(&format, message(100)), micros(&format, message(1000)));
}

fn main() {
    measure("MQTT, one payload", "mqtt", |size| mqtt(0x30, [b"\0\x01t".to_vec(), b"hi".repeat(size * 50)].concat()));
    measure("MQTT, 100 topics", "mqtt", |size| mqtt(0x82, [b"\0\x01".to_vec(), b"\0\x02hi\0".repeat(size)].concat()));
    measure("DNS, 100 records", "dns", dns);
    measure("HTTP, 100 headers", "http", |size| format!("GET / HTTP/1.1\r\n{}\r\n", "A: hi\r\n".repeat(size)).into());
    measure("JSON, 100 objects", "json", |size| format!("[{}1]", r#"{"a":"hi"},"#.repeat(size)).into());
}
