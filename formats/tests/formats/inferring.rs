//! Recognising and inferring formats from traffic alone, and finding bindings.

use crate::support::*;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::dice::Dice;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::{Side, text};
use midfuzz_formats::{Format, infer};
use std::io::Write;

const NAMES: [&str; 7] = ["alpha", "kitchen", "thermostat", "north-gate-2", "oslo", "maintenance", "report_7.txt2"];

fn recording(framing: Framing, said: impl IntoIterator<Item = (Side, Vec<u8>)>) -> Recording {
    let data = said.into_iter().map(|(by, bytes)| (by, Traffic::Data(bytes.into())));
    let all = [(Side::Client, Traffic::Open { endpoint: 0, framing })].into_iter().chain(data);
    let events = all.map(|(by, what)| Captured { micros: 0, channel: 0, by, what }).collect();
    Recording { name: "test".into(), target: Side::Server, events }
}

fn inferred(framing: Framing, messages: impl IntoIterator<Item = Vec<u8>>) -> Format {
    let runs = messages.into_iter().map(|bytes| vec![recording(framing, [(Side::Client, bytes)])]);
    infer::infer(&runs.collect::<Vec<_>>(), None).unwrap().format
}

/// The format that is inferred from a few messages must make a new one just as `write` does.
#[track_caller]
fn is_learned(write: impl Fn(&[u8]) -> Vec<u8>) {
    let format = inferred(Framing::Stream, NAMES.map(|name| write(name.as_bytes())));
    let (message, source) = (parse(&format, &write(b"kitchen")), &format.bundle().files[0].1);
    let mut name = None;
    message.tree.walk(&mut |path, node| name = name.take().or((node.value == text("kitchen")).then(|| path.clone())));
    let name = name.unwrap_or_else(|| panic!("no field is the name in\n{source}")).to_string();
    let grown = change(&format, &message, &name, letters(70)).bytes;
    assert_eq!(text::escape(&grown), text::escape(&write(&[b'A'; 70])), "{source}");
}

fn sized<const N: usize>(length: impl Fn(usize) -> [u8; N], content: &[u8]) -> Vec<u8> {
    [&length(content.len())[..], content].concat()
}

fn big(content: &[u8]) -> Vec<u8> {
    sized(|size| (size as u16).to_be_bytes(), content)
}

#[test]
fn lengths_of_any_width_order_and_offset_are_repaired_nested_too() {
    is_learned(|name| [b"\xa7\x01", &big(&[b"\x09", &big(name)[..], b"\xfe\x90"].concat())[..]].concat());
    is_learned(|name| [b"HD\x02", &sized(|size| (size as u32 + 7).to_le_bytes(), name)[..]].concat());
    is_learned(|name| [&[0xb1, name.len() as u8, 0xe0, 0xe1], name].concat());
    is_learned(|name| [format!("SET {}\r\n", name.len()).as_bytes(), name, b"\r\n"].concat());
}

#[test]
fn checksums_are_found_with_their_range_in_the_catalogue_or_not() {
    let own = crc::Algorithm { poly: 0x2f15, init: 0xffff, ..crc::CRC_16_XMODEM };
    for algorithm in [&crc::CRC_16_TELEDISK, &*Box::leak(Box::new(own))] {
        is_learned(|name| {
            let sum = crc::Crc::<u16>::new(algorithm).checksum(&big(name));
            [b"\xaa\x55", &big(name)[..], &sum.to_le_bytes()].concat()
        });
    }
    is_learned(|name| [&adler2::adler32_slice(name).to_be_bytes()[..], &big(name)].concat());
    is_learned(|name| {
        let line = [b"GPTXT,", name, b",17"].concat();
        [b"$", &line[..], format!("*{:02X}\r\n", line.iter().fold(0, |sum, byte| sum ^ byte)).as_bytes()].concat()
    });
}

#[test]
fn embedded_notations_and_codings_are_parsed_and_written_again() {
    let framed = |content: &[u8]| [b"\xa7", &big(content)[..]].concat();
    let small = |content: &[u8]| sized(|size| [size as u8], content);
    is_learned(|name| framed(&[b"{\"room\": \"", name, b"\", \"level\": 3}"].concat()));
    is_learned(|name| framed(&[b"<set room=\"", name, b"\"><level>3</level></set>"].concat()));
    is_learned(|name| framed(&[b"\x30", &small(&[b"\x02\x01\x07\x04", &small(name)[..]].concat())[..]].concat()));
    is_learned(|name| framed(&[b"\x08\x96\x01\x12", &small(name)[..], b"\x18\x05"].concat()));
    is_learned(|name| {
        let content = [b"\x01\x02", &big(name)[..]].concat();
        framed(base64::Engine::encode(&base64::engine::general_purpose::STANDARD, content).as_bytes())
    });
    is_learned(|name| {
        let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&big(name)).unwrap();
        framed(&packer.finish().unwrap())
    });
}

#[test]
fn any_traffic_gets_a_draft_that_gives_it_back() {
    let pieces: [&[u8]; 12] = [
        b"\0",
        b"\0\0",
        b"\x03abc",
        b"\x02",
        b"\r\n",
        b"12 ",
        b"GET",
        b"{\"a\":1}",
        b"\xc0",
        b"\x81",
        b"YWJjZA==",
        b"\x05",
    ];
    let rounds = if std::env::var("MIDFUZZ_FULL").is_ok_and(|it| it == "1") { 2000 } else { 12 };
    let mut failed = Vec::new();
    // The last two have a checksum by chance, for whose range no field can be named.
    for seed in (0..rounds).chain([106, 175]) {
        let mut dice = Dice(seed);
        let framing = if dice.one_in(3) { Framing::Datagram } else { Framing::Stream };
        let said = (0..1 + dice.below(5)).map(|nth| {
            let bytes = (0..1 + dice.below(7)).flat_map(|_| dice.pick(&pieces).unwrap().to_vec()).collect();
            ([Side::Client, Side::Server][nth % 2], bytes)
        });
        let runs = [vec![recording(framing, said.collect::<Vec<_>>())]];
        failed.extend(infer::infer(&runs, None).err().map(|why| format!("{seed}: {why}")));
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn real_traffic_is_recognised_and_lookalikes_are_not() {
    let lines: Vec<Vec<&str>> = include_str!("traffic.txt").lines().map(|it| it.splitn(3, '\t').collect()).collect();
    for channel in lines[1..].chunk_by(|_, next| next.len() == 3).filter(|it| it[0].len() == 2) {
        let side = |word| if word == "client" { Side::Client } else { Side::Server };
        let said = channel[1..].iter().map(|line| (side(line[0]), text::unescape(line[2]).unwrap().to_vec()));
        let framing = if channel[0][1] == "tcp" { Framing::Stream } else { Framing::Datagram };
        assert_eq!(
            infer::recognise(&[&recording(framing, said)]).map(|it| it.name),
            Some(channel[0][0]),
            "{channel:?}"
        );
    }
    // The least that mosquitto_pub says: no client id, and one short message.
    let said: [&[u8]; 3] = [b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0", b"\x20\x02\0\0", b"\x30\x04\0\x01ax\xe0\0"];
    let said = [Side::Client, Side::Server, Side::Client].into_iter().zip(said.map(<[u8]>::to_vec));
    assert_eq!(infer::recognise(&[&recording(Framing::Stream, said)]).map(|it| it.name), Some("mqtt"));
    // Each of these parses whole in some built-in format.
    for (request, reply) in [(&b"LOGIN bob\r\n"[..], &b"200 fine\r\n"[..]), (b"\x30\x05\0\x01abc", b"\x40\x02\0\x01")] {
        let said = [(Side::Client, request.to_vec()), (Side::Server, reply.to_vec())];
        assert_eq!(infer::recognise(&[&recording(Framing::Stream, said)]).map(|it| it.name), None, "{request:?}");
    }
}

#[test]
fn a_token_is_bound_in_each_spelling_and_a_computed_one_is_named() {
    type Spell = fn(u32) -> Vec<u8>;
    let spellings: [(Spell, bool); 6] = [
        (|token| token.to_be_bytes().into(), true),
        (|token| token.to_le_bytes().into(), true),
        (|token| format!("{token:08X}").into(), true),
        (|token| token.to_string().into(), true),
        (|token| base64::Engine::encode(&base64::engine::general_purpose::STANDARD, token.to_be_bytes()).into(), true),
        (|token| (token.wrapping_mul(0x9e37_79b9) ^ 0x5bd1_e995).to_be_bytes().into(), false),
    ];
    for (spell, is_echoed) in spellings {
        let reply = |token: u32| [&b"\x81\0"[..], &token.to_be_bytes()].concat();
        let run = |token| {
            let said = [(Side::Server, reply(token)), (Side::Client, [b"\x02", &spell(token)[..], b"\0go"].concat())];
            Conversation::frame(&recording(Framing::Stream, said), &load("raw"), None)
        };
        let [first, second, third] = [0xc81f_3a92, 0x47d0_b5e6, 0x9a6c_0d7b].map(run);
        let bindings = infer::find_bindings(&first, &[&second, &third]);
        let carried: Vec<_> = bindings.iter().map(|it| it.extract(&reply(0x5eed_1234)).unwrap()).collect();
        assert_eq!(carried, Vec::from_iter(is_echoed.then(|| spell(0x5eed_1234))));
        assert_eq!(infer::find_computed(&first, &[&second, &third], &bindings).is_empty(), is_echoed);
    }
}
