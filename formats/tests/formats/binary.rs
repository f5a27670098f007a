//! What the binary built-in formats promise: CoAP, Modbus, TPM 2.0, protobuf and PNG.

use crate::support::*;
use crate::talk::Talk;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, ENDPOINT, Framing};
use midfuzz_core::tree::{Message, Value};
use midfuzz_formats::show;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

/// Uri-Host `h`, Uri-Path `a` and `b`, Content-Format 50, and a payload.
pub(crate) const COAP: &[u8] = b"\x41\x02\x12\x34T\x31h\x81a\x01b\x11\x32\xff{}";
pub(crate) const COAP_TCP: &[u8] = b"\xb1\x02T\x31h\x81a\x01b\x11\x32\xff{}";
pub(crate) const GET_RANDOM: &[u8] = b"\x80\x01\0\0\0\x0c\0\0\x01\x7b\0\x02";
/// 1: 150, 2: "testing", 3: {1: 150}, 300: a fixed32.
pub(crate) const PROTOBUF: &[u8] = b"\x08\x96\x01\x12\x07testing\x1a\x03\x08\x96\x01\xe5\x12\x01\0\0\0";

fn zlib(content: &[u8]) -> Vec<u8> {
    let mut coded = Vec::new();
    flate2::read::ZlibEncoder::new(content, flate2::Compression::best()).read_to_end(&mut coded).unwrap();
    coded
}

/// A grey image of 2 by 2 with these chunks between its header and its end.
pub(crate) fn png(chunks: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (kind, data) in [&[("IHDR", &b"\0\0\0\x02\0\0\0\x02\x08\0\0\0\0"[..])], chunks, &[("IEND", b"")]].concat() {
        let covered = [kind.as_bytes(), data].concat();
        let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&covered);
        file.extend([&(data.len() as u32).to_be_bytes(), &covered[..], &crc.to_be_bytes()].concat());
    }
    file
}

pub(crate) fn image_data() -> Vec<u8> {
    zlib(b"\0ab\x01cd")
}

/// The number and size of each option, and the payload, by section 3.1 of RFC 7252.
fn coap_options(mut rest: &[u8]) -> (Vec<(usize, usize)>, &[u8]) {
    let (mut number, mut options) = (0, Vec::new());
    while let [first @ 0..=0xfe, after @ ..] = rest {
        rest = after;
        let [delta, size] = [first >> 4, first & 15].map(|nibble| match nibble {
            13 => 13 + usize::from(*rest.split_off_first().unwrap()),
            14 => 269 + usize::from(u16::from_be_bytes(rest.split_off(..2).unwrap().try_into().unwrap())),
            small => small.into(),
        });
        number += delta;
        options.push((number, size));
        rest = &rest[size..];
    }
    (options, rest)
}

#[test]
fn a_coap_option_that_grows_or_shrinks_gets_the_extended_length_that_it_needs() {
    let format = load("coap");
    let mut message = parse(&format, COAP);
    for size in [12, 13, 14, 268, 269, 270, 65804, 269, 13, 0] {
        let encoded = change(&format, &message, "uri_path.option.value", letters(size));
        assert_eq!(coap_options(&encoded.bytes[5..]), (vec![(3, 1), (11, size), (11, 1), (12, 1)], &b"\xff{}"[..]));
        assert!(!encoded.wrapped);
        message = parse(&format, &encoded.bytes);
    }
    assert!(change(&format, &message, "uri_path.option.value", letters(65805)).wrapped);
}

#[test]
fn coap_options_keep_their_numbers_when_others_come_and_go() {
    let format = load("coap");
    let message = parse(&format, COAP);
    let numbers = |typed, edit| -> Vec<_> {
        coap_options(&change(&format, &message, typed, edit).bytes[5..]).0.iter().map(|option| option.0).collect()
    };
    assert_eq!(numbers("uri_host.option", Change::Remove), [11, 11, 12]);
    assert_eq!(numbers("uri_path.option", Change::Remove), [3, 11, 12]);
    assert_eq!(numbers("uri_host.option", Change::Repeat(2)), [3, 3, 3, 11, 11, 12]);
    assert_eq!(numbers("observe", Change::Build(None)), [3, 6, 11, 11, 12]);
    assert_eq!(numbers("size1", Change::Build(None)), [3, 11, 11, 12, 60]);
    assert_eq!(numbers("request_tag", Change::Build(None)), [3, 11, 11, 12, 292]);
}

#[test]
fn a_coap_number_takes_the_fewest_bytes_and_a_length_under_test_is_not_repaired() {
    let format = load("coap");
    let message = parse(&format, COAP);
    let tail = |typed, edit| change(&format, &message, typed, edit).bytes.slice(11..);
    assert_eq!(tail("content_format.option.value", Change::Int(0)), b"\x10\xff{}"[..]);
    assert_eq!(tail("content_format.option.value", Change::Int(0x1234)), b"\x12\x12\x34\xff{}"[..]);
    assert_eq!(tail("content_format.option.length", Change::Int(13)), b"\x1d\x32\xff{}"[..]);
}

#[test]
fn coap_on_a_stream_states_its_size_in_up_to_four_more_bytes() {
    let mut talk = Talk::new("coap");
    let message = talk.client(COAP_TCP);
    let heads: [(usize, &[u8]); 6] = [
        (12, b"\xc1"),
        (13, b"\xd1\0"),
        (268, b"\xd1\xff"),
        (269, b"\xe1\0\0"),
        (65804, b"\xe1\xff\xff"),
        (65806, b"\xf1\0\0\0\x01"),
    ];
    for (size, head) in heads {
        let bytes = talk.grown(&message, "payload.data", size - 9);
        assert_eq!((&bytes[..head.len()], bytes.len()), (head, head.len() + 2 + size));
        assert_eq!(&*talk.client(bytes).name, "POST");
    }
    assert_eq!(value(&talk.server(b"\x30\xe1\x22\x04\x80"), "max_message_size.option.value"), Value::Int(1152));
}

#[test]
fn an_unknown_coap_option_is_kept_and_a_reply_is_known_by_its_code() {
    let format = load("coap");
    let message = parse(&format, b"\x60\x84\0\x01\xc0\xe1\xfc\xcfx");
    assert_eq!((message.kind(), value(&message, "other.option.value")), ("Not_Found ACK".into(), text("x")));
    assert!(parse(&format, b"\x40\x04\0\x01").destructive && !parse(&format, COAP).destructive);
}

#[test]
fn modbus_tells_requests_from_responses_and_repairs_every_count() {
    let mut talk = Talk::new("modbus");
    let read = talk.client(b"\0\x01\0\0\0\x06\x11\x03\0\x6b\0\x03");
    assert_eq!(
        (&*read.name, read.destructive, value(&read, "quantity")),
        ("read_holding_registers", false, Value::Int(3))
    );
    assert_eq!(value(&talk.server(b"\0\x01\0\0\0\x07\x11\x03\x04\x02\x2b\0\x64"), "value[1]"), Value::Int(100));
    assert_eq!(talk.server(b"\0\x01\0\0\0\x03\x11\x83\x02").kind(), "exception illegal_data_address");
    let write = talk.client(b"\0\x02\0\0\0\x09\x11\x10\0\x01\0\x01\x02\0\x0a");
    assert!(write.destructive);
    let longer = change(&talk.format, &write, "registers.value", Change::Repeat(1)).bytes;
    assert_eq!(longer, b"\0\x02\0\0\0\x0b\x11\x10\0\x01\0\x02\x04\0\x0a\0\x0a"[..]);
}

#[test]
fn a_tpm_response_is_read_as_the_answer_to_the_last_command() {
    let mut talk = Talk::new("tpm2");
    talk.client(GET_RANDOM);
    let random = talk.server(b"\x80\x01\0\0\0\x0e\0\0\0\0\0\x02ab");
    assert_eq!((random.kind(), value(&random, "random_bytes")), ("GetRandom SUCCESS".into(), text("ab")));
    let clear = talk.client(b"\x80\x02\0\0\0\x1d\0\0\x01\x26\x40\0\0\x0a\0\0\0\x0b\x40\0\0\x09\0\0\x01\0\x02pw");
    assert_eq!((&*clear.name, clear.destructive), ("Clear", true));
    let longer = b"\x80\x02\0\0\0\x1e\0\0\x01\x26\x40\0\0\x0a\0\0\0\x0c\x40\0\0\x09\0\0\x01\0\x03AAA";
    assert_eq!(talk.grown(&clear, "hmac", 3), longer[..]);
    assert_eq!(&*talk.server(b"\x80\x02\0\0\0\x13\0\0\0\0\0\0\0\0\0\0\x01\0\0").name, "Clear");
    assert_eq!(talk.server(b"\x80\x01\0\0\0\x0a\0\0\x09\x21").kind(), "error LOCKOUT");
    assert_eq!(value(&talk.client(b"\x80\x01\0\0\0\x0c\x20\0\0\x01hi"), "other.data"), text("hi"));
}

#[test]
fn the_second_endpoint_of_a_tpm_is_its_control_channel() {
    let mut talk = Talk::new("tpm2");
    talk.variables.set(&ENDPOINT.into(), Value::Int(1));
    assert_eq!(value(&talk.client(b"\0\0\0\x05\x03"), "SET_LOCALITY.locality"), Value::Int(3));
    assert_eq!(talk.server([0; 4]).kind(), "control_result SUCCESS");
    talk.client(b"\0\0\0\x01");
    assert_eq!(value(&talk.server(b"\0\0\0\0\0\0\xff\xff"), "flags.value"), Value::Int(0xffff));
    assert!(talk.client(b"\0\0\0\x03").destructive);
}

#[test]
fn protobuf_finds_text_and_nested_messages_and_repairs_each_length_around_an_edit() {
    let format = load("protobuf");
    let message = parse(&format, PROTOBUF);
    assert_eq!(value(&message, "string.text"), text("testing"));
    assert_eq!(["number_high", "fixed32"].map(|typed| value(&message, typed)), [Value::Int(300 / 16), Value::Int(1)]);
    let grown = change(&format, &message, "nested.fields.field.value.varint", Change::Int(1 << 14)).bytes;
    assert_eq!(grown[12..18], *b"\x1a\x04\x08\x80\x80\x01");
    assert_eq!(value(&parse(&format, b"\x0a\x02\xff\xfe"), "content.bytes"), Value::Bytes(b"\xff\xfe"[..].into()));
    assert_eq!(value(&parse(&format, b"\x0b\x10\x07\x0c"), "group.fields.field.value.varint"), Value::Int(7));
    assert!(try_parse(&format, b"\x00\x01").is_err() && try_parse(&format, b"\x0e\x01").is_err());
    assert_eq!(Talk::new("protobuf#delimited").all(Client, b"\x02\x08\x01\x02\x08\x02").len(), 2);
    assert_eq!(Talk::new("protobuf#grpc").all(Server, b"\0\0\0\0\x02\x08\x01\0\0\0\0\0").len(), 2);
}

#[test]
fn protobuf_that_nests_deeper_than_a_tree_may_still_fits() {
    let wrap = |inner: Vec<u8>, _| [&[0x0a, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], &inner[..]].concat();
    let (format, bytes) = (load("protobuf"), (0..300).fold(b"\x08\x01".to_vec(), wrap));
    assert_eq!(format.lay_out(&parse(&format, &bytes)).unwrap().encoded.bytes, bytes);
}

fn pngcheck(file: &[u8]) -> (bool, String) {
    let child = Command::new("pngcheck").arg("-t").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.expect("this test needs pngcheck; run scripts/install-packages");
    child.stdin.take().unwrap().write_all(file).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

#[test]
fn pngcheck_accepts_a_file_after_an_edit_of_its_text_or_its_pixels() {
    let (format, compressed) = (load("png"), [&b"Title\0\0"[..], &zlib(b"old")].concat());
    let message = parse(&format, &png(&[("tEXt", b"Author\0old"), ("zTXt", &compressed), ("IDAT", &image_data())]));
    let checked = |typed, edit| pngcheck(&change(&format, &message, typed, edit).bytes);
    let (accepted, said) = checked("tEXt.text", letters(300));
    assert!(accepted && said.contains(&"A".repeat(300)), "{said}");
    for (typed, edit) in [("compressed.text", letters(5000)), ("row[1].pixels", letters(2))] {
        let (accepted, said) = checked(typed, edit);
        assert!(accepted, "{typed}: {said}");
    }
    let (accepted, said) = checked("chunk.crc", Change::Skew(1));
    assert!(!accepted && said.contains("CRC error"), "{said}");
}

#[test]
fn a_png_keeps_split_image_data_unknown_chunks_and_what_follows_its_end() {
    let (format, data) = (load("png"), image_data());
    let frame = [&[0, 0, 0, 1], &data[..]].concat();
    let chunks =
        [("IDAT", &data[..data.len() - 4]), ("IDAT", &data[data.len() - 4..]), ("prVt", b"own"), ("fdAT", &frame)];
    let file = [png(&chunks), b"more".into()].concat();
    let message: Message = parse(&format, &file);
    assert_eq!(value(&message, "chunk[1].data.IDAT.part"), Value::Bytes(data[data.len() - 4..].to_vec().into()));
    assert_eq!(
        ["unknown", "image.rows", "trailer"].map(|it| value(&message, it)),
        ["own", "\0ab\x01cd", "more"].map(text)
    );
    assert_eq!(format.lay_out(&message).unwrap().encoded.bytes, file);
    let mut damaged = file.clone();
    damaged[45] ^= 1;
    assert!(try_parse(&format, &damaged).unwrap_err().path.ends_like("chunk.crc"));
}

#[test]
fn a_plain_varint_fills_its_extent_and_a_formula_sees_what_was_set_before_it() {
    let sized = of_fields("<varint name='n' scheme='plain' prefix='u8'/>");
    let message = parse(&sized, b"\x03\0\x01\x02");
    assert_eq!(sized.lay_out(&message).unwrap().encoded.bytes, b"\x03\0\x01\x02"[..]);
    assert_eq!([0, 0x100].map(|n| change(&sized, &message, "n", Change::Int(n)).bytes), [&b"\0"[..], b"\x02\x01\0"]);
    let running = from_text(
        "<format><repeat name='m' item='item'><int name='n' bits='8'/><set variable='sum' value='$sum + n'/>\
         <int name='sum' bits='8' value='$sum'/></repeat><variable name='sum' value='0'/></format>",
    );
    let running = running.unwrap();
    let message = whole(&running, &mut running.start(Framing::Datagram), Client, &[1, 1, 2, 3]).unwrap();
    assert_eq!(change(&running, &message, "n", Change::Int(5)).bytes, [5, 5, 2, 7][..]);
}

#[test]
fn a_run_of_empty_repeats_is_shown_as_one_line() {
    let shown = show::text(&parse(&load("coap"), COAP), COAP);
    assert!(shown.contains("if_match  (none)") && shown.contains("etag .. oscore  (6 fields, all empty)"), "{shown}");
}
