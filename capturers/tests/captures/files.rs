//! Kinds of file, of link and of IP packet, and files that are damaged or foreign.

use crate::support::*;
use midfuzz_capturers::capture::{Capture, Ports};
use midfuzz_formats::Format;
use std::io::Read;

fn block(big: bool, kind: u32, head: &[u32], data: &[u8]) -> Vec<u8> {
    let mut body = [words(big, head), data.to_vec()].concat();
    body.resize(body.len().next_multiple_of(4), 0);
    let size = body.len() as u32 + 12;
    [words(big, &[kind, size]), body, words(big, &[size])].concat()
}

/// Two sections in different byte orders; the second has two interfaces, one of which counts nanoseconds.
fn pcapng() -> Vec<u8> {
    let halves = |big: bool, first: u32, second: u32| if big { first << 16 | second } else { second << 16 | first };
    let section = |big| block(big, 0x0a0d_0d0a, &[0x1a2b_3c4d, halves(big, 1, 0), !0, !0], &[]);
    let enhanced = |big, interface, time, packet: &[u8]| {
        block(big, 6, &[interface, 0, time, packet.len() as u32, packet.len() as u32], packet)
    };
    let (one, two) = (udp(false, 40000, 7, "one"), [&[2, 0, 0, 0], &udp(false, 7, 40000, "two")[..]].concat());
    let three = udp(false, 40000, 7, "three");
    [
        section(false),
        block(false, 1, &[RAW_IP, 0], &[]),
        enhanced(false, 0, 1000, &one),
        block(false, 0x777, &[], b"a block of no known type"),
        section(true),
        block(true, 1, &[RAW_IP << 16, 0], &[]),
        block(true, 1, &[0, 0, halves(true, 9, 1), 9 << 24, 0], &[]),
        enhanced(true, 1, 3_000_000, &two),
        block(true, 3, &[three.len() as u32], &three),
    ]
    .concat()
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let mut coded = Vec::new();
    flate2::read::GzEncoder::new(file, flate2::Compression::fast()).read_to_end(&mut coded).unwrap();
    coded
}

fn times(file: &[u8]) -> Vec<u64> {
    select(file, "raw", Ports::default()).conversations[0].recording.events.iter().map(|event| event.micros).collect()
}

fn complaint(file: &[u8]) -> String {
    Capture::read(file).map_or_else(|error| error, |capture| capture.damage().unwrap().clone()).to_string()
}

#[test]
fn each_byte_order_and_unit_of_time_reads_the_same_gzipped_or_not() {
    for (big, nano) in [(false, false), (false, true), (true, false), (true, true)] {
        let file = pcap_with(big, nano, RAW_IP, 9999, &WIRE.turns(&["hello", "hi"]));
        for file in [gzip(&file), file] {
            assert!(Capture::starts(&file));
            assert_eq!(
                (said(&file), times(&file)),
                (vec!["c:hello s:hi c. s.".into()], vec![0, 2000, 3000, 4000, 5000])
            );
        }
    }
    assert!(!Capture::starts(&gzip(b"some other file")));
}

#[test]
fn pcapng_has_sections_and_interfaces_of_its_own_orders_links_and_clocks() {
    assert_eq!((said(&pcapng()), times(&pcapng())), (vec!["c:one s:two c:three".into()], vec![0, 0, 2000, 2000]));
}

#[test]
fn every_link_type_gives_the_same_bytes_without_its_padding() {
    for v6 in [false, true] {
        let (kind, ppp): (&[u8], &[u8]) = if v6 { (b"\x86\xdd", b"\0\x57") } else { (b"\x08\0", b"\0\x21") };
        let links = [
            (1, [&[0; 12], kind].concat()),
            (1 | 0x2400_0000, [&[0; 12], &b"\x88\xa8\0\x01\x81\0\0\x02"[..], kind].concat()),
            (1, [&[0; 12], &b"\x88\x64\x11\0\0\x01\0\0"[..], ppp].concat()),
            (1, [&[0; 12], &b"\x88\x47\0\x01\0\x40\0\x01\x01\x40"[..]].concat()),
            (113, [&[0; 14], kind].concat()),
            (276, [kind, &[0; 18]].concat()),
            (0, vec![30, 0, 0, 0]),
            (108, vec![0, 0, 0, 2]),
            (9, [b"\xff\x03", ppp].concat()),
            (RAW_IP, vec![]),
            (228 + u32::from(v6), vec![]),
        ];
        for (link, header) in links {
            let frame = [header, udp(v6, 40000, 7, "hi"), vec![0; 9]].concat();
            assert_eq!(said(&pcap_with(false, false, link, 9999, &[frame])), ["c:hi"], "{link}");
        }
    }
    let padded: Vec<_> = WIRE.turns(&["a"]).into_iter().map(|packet| [packet, vec![0; 6]].concat()).collect();
    assert_eq!(said(&pcap(&padded)), ["c:a c. s."]);
}

#[test]
fn offload_leaves_wrong_checksums_and_no_length_and_loses_nothing() {
    let mut packets = WIRE.turns(&["hello"]);
    for field in [2, 10, 36] {
        packets[2][field..field + 2].fill(0);
    }
    assert_eq!(said(&pcap(&packets)), ["c:hello c. s."]);
}

#[test]
fn fragments_are_joined_in_any_order_and_missing_ones_are_named() {
    for v6 in [false, true] {
        let whole = udp(v6, 40000, 7, "0123456789abcdefghij");
        let (header, body) = whole.split_at(if v6 { 40 } else { 20 });
        let fragment = |start: usize, end: usize| {
            let (mut header, more, size) = (header.to_vec(), u8::from(end < body.len()), (end - start) as u8);
            if v6 {
                header[5..7].copy_from_slice(&[size + 8, 44]);
                header.extend([17, 0, 0, start as u8 | more, 0, 0, 0, 1]);
            } else {
                header[3..8].copy_from_slice(&[size + 20, 0, 1, more << 5, start as u8 / 8]);
            }
            [&header, &body[start..end]].concat()
        };
        let parts = [fragment(16, 28), fragment(0, 8), fragment(0, 8), fragment(8, 24)];
        assert_eq!(said(&pcap(&parts)), ["c:0123456789abcdefghij"]);
        assert!(complaint(&pcap(&parts[..3])).contains("1 IP packet with fragments missing"));
    }
}

#[test]
fn a_truncated_file_says_where_and_keeps_its_whole_packets() {
    let file = pcap(&WIRE.turns(&["hello", "hi"])[..4]);
    let cut = &file[..file.len() - 1];
    let expected = "the capture is truncated: it ends at byte 254, in the record at byte 197, after 3 whole packets";
    assert_eq!(complaint(cut), expected);
    let raw = Format::load("raw", ".".as_ref()).unwrap();
    assert_eq!(lines(&Capture::read(cut).unwrap().select(&raw, Ports::default()).unwrap()), ["c:hello"]);
    for cut in [&file[..10], &pcapng()[..10], &pcapng()[..70], &gzip(&file)[..60], &gzip(&file)[..5]] {
        assert!(complaint(cut).contains("truncated"), "{}", complaint(cut));
    }
    let mut damaged = pcapng();
    damaged[52] += 4;
    assert!(complaint(&damaged).contains("damaged in the record at byte 48"), "{}", complaint(&damaged));
}

#[test]
fn a_foreign_file_or_link_is_named() {
    assert!(complaint(b"").contains("empty"));
    assert!(complaint(b"snoop\0\0\0\0\0\0\x02").contains("a snoop capture; convert it"));
    assert!(complaint(&gzip(b"\x1b[2Jtext")).contains("not a pcap or pcapng capture: it starts with \"\\x1b[2J"));
    assert!(complaint(&pcap(&[])).contains("holds no TCP or UDP data"));
    assert!(complaint(&pcap_with(false, false, 189, 99, &[vec![0; 48]])).contains("link type 189 (USB_LINUX)"));
}

#[test]
fn a_file_with_any_byte_changed_is_read_or_refused() {
    let (lines, mut outcomes) = (Format::load("lines", ".".as_ref()).unwrap(), [0, 0]);
    for file in [pcapng(), pcap(&WIRE.turns(&["hello\n", "hi\n"]))] {
        for (at, byte) in (0..file.len()).flat_map(|at| [0, 1, 0x7f, 0x80, 0xff].map(|byte| (at, byte))) {
            let mut file = file.clone();
            file[at] = byte;
            let read = Capture::read(&file[..]).and_then(|capture| capture.select(&lines, Ports::default()));
            outcomes[usize::from(read.is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 100), "{outcomes:?}");
}
