//! Waiting for more, errors, limits and size.

use crate::support::*;
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;
use std::io::Write;

fn so_far(format: &Format, bytes: &'static [u8]) -> Parsed {
    format.parse(&mut format.start(Framing::Stream), Side::Client, &Bytes::from_static(bytes), false)
}

#[test]
fn a_length_or_a_count_says_how_much_to_wait_for() {
    assert_eq!(so_far(&load("mqtt"), b"\x30\x80\x01"), Parsed::More { at_least: 131 });
    let counted =
        of_fields("<repeat name='r' count-prefix='u8'><int name='i' bits='32'/></repeat><int name='end' bits='16'/>");
    assert_eq!(so_far(&counted, b"\x64"), Parsed::More { at_least: 403 });
    assert_eq!(
        so_far(&of_fields("<number name='n'/><string name='end' const=';'/>"), b"12"),
        Parsed::More { at_least: 3 }
    );
}

#[test]
fn an_error_gives_the_path_and_the_offset_and_changes_no_variable() {
    let mqtt = load("mqtt");
    let mut variables = mqtt.start(Framing::Stream);
    let error = whole(&mqtt, &mut variables, Side::Client, b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x09a").unwrap_err();
    assert_eq!(error.to_string(), "at byte 15, in body.CONNECT.client_id: needs 9 bytes, and has 1");
    assert_eq!(variables, mqtt.start(Framing::Stream));
    let error = try_parse(&load("dns"), &RESPONSE[..RESPONSE.len() - 1]).unwrap_err();
    assert_eq!(error.path.label("response"), "response.answers.record[1].data");
}

#[test]
fn hostile_sizes_meet_a_limit() {
    let reason = |format: &Format, bytes: &[u8]| try_parse(format, bytes).unwrap_err().reason;
    let nested = of_fields("<string name='open' const='('/><optional name='more'><use type='m'/></optional>");
    assert!(reason(&nested, &[b'('; 100_000]).contains("200 levels"));
    let empty = of_fields("<repeat name='r' count-prefix='u32'><bytes name='b' size='0'/></repeat>");
    assert!(reason(&empty, &[0xff; 4]).contains("empty items"));
    let branch = |name| {
        format!(
            "<struct name='{name}'><string name='o' const='('/><use type='m'/><string name='c' const='{name}'/></struct>"
        )
    };
    let doubling =
        of_fields(&format!("<choice name='c'>{}{}<string name='x' const='x'/></choice>", branch("a"), branch("b")));
    assert!(reason(&doubling, &[b'('; 50]).contains("too many branches"));
    let huge = so_far(&of_fields("<bytes name='b' prefix='u64'/>"), &[0xff; 8]);
    assert!(matches!(huge, Parsed::Unfit(error) if error.reason.contains("64 MiB")));

    // A flushed block that refers to nothing before it can be repeated.
    let mut block = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    block.write_all(&vec![0; 1 << 20]).and_then(|()| block.flush()).unwrap();
    let zipped = of_fields("<transform name='z' coding='deflate'><bytes name='b'/></transform>");
    assert!(reason(&zipped, &block.get_ref().repeat(1000)).contains("32 MiB"));
}

#[test]
fn two_megabytes_and_thousands_of_fields_parse_and_are_repaired() {
    let fields: String = (0..5000).map(|nth| format!("<bytes name='f{nth}' prefix='u16'/>")).collect();
    let (format, field) = (of_fields(&fields), [&[1, 144][..], &[7; 400]].concat());
    let edited = change(&format, &parse(&format, &field.repeat(5000)), "f4999", letters(1));
    assert!(edited.bytes == [field.repeat(4999), b"\0\x01A".to_vec()].concat());
    let (lines, line) = (load("lines"), format!("GO{}\n", " 12 ab".repeat(20_000)));
    assert_eq!(change(&lines, &parse(&lines, line.as_bytes()), "word", Change::Remove).bytes.len(), line.len() - 3);
}
