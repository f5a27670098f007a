//! Tagged values: what BER lets a sender vary stays as it came, and lengths follow edits. The built-in `ber` and `snmp`.

use crate::support::*;
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::field::Role;
use midfuzz_core::tree::Value;
use midfuzz_core::{Bytes, Side};

/// A version 2c request for `sysDescr.0`.
const GET: &[u8] = b"\x30\x26\x02\x01\x01\x04\x06public\xa0\x19\x02\x01\x26\x02\x01\0\x02\x01\0\
    \x30\x0e\x30\x0c\x06\x08\x2b\x06\x01\x02\x01\x01\x01\0\x05\0";
/// Indefinite lengths, a padded length, a padded integer, a string in segments, and a tag of three bytes.
const LOOSE: &[u8] =
    b"\x30\x80\x02\x82\0\x02\0\x05\x24\x80\x04\x02ab\x24\x03\x04\x01c\0\0\x7f\x81\x48\x80\x05\0\0\0\x0c\x02hi\0\0";

/// The definite value that the rules of X.690 make of a tag and its content.
pub(crate) fn tlv(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match content.len() {
        size @ 0..128 => vec![size as u8],
        size @ 128..256 => vec![0x81, size as u8],
        size => vec![0x82, (size >> 8) as u8, size as u8],
    };
    [&[tag], &length[..], content].concat()
}

fn get_with(community: &[u8]) -> Vec<u8> {
    tlv(0x30, &[&GET[2..5], community, &GET[13..]].concat())
}

#[test]
fn every_length_follows_a_value_that_grows_from_127_to_128_bytes() {
    let snmp = load("snmp");
    let message = parse(&snmp, &get_with(&tlv(4, &[b'A'; 127])));
    // At 96 the outer length alone takes another byte, and at 256 each takes two.
    for size in [0, 95, 96, 127, 128, 255, 256] {
        let encoded = change(&snmp, &message, "community.value", letters(size));
        assert_eq!((&encoded.bytes[..], encoded.wrapped), (&get_with(&tlv(4, &vec![b'A'; size]))[..], false), "{size}");
    }
}

#[test]
fn a_length_or_tag_under_test_is_the_only_wrong_field() {
    let snmp = load("snmp");
    let message = parse(&snmp, &get_with(&tlv(4, &[b'A'; 127])));
    let role = |typed| message.tree.get(&path(&message, typed)).unwrap().field.role;
    assert_eq!([role("community.tag"), role("community.length")], [Role::Constant, Role::Length]);
    let edits: [(&str, Change, &[u8]); 4] = [
        ("community.length", Change::Skew(1), b"\x04\x81\x80"),
        ("community.length", Change::Int(0xffff_ffff), b"\x04\x84\xff\xff\xff\xff"),
        ("community.length", Change::Remove, b"\x04"),
        ("community.tag", Change::Int(0x24), b"\x24\x7f"),
    ];
    for (typed, edit, header) in edits {
        assert_eq!(change(&snmp, &message, typed, edit).bytes, get_with(&[header, &[b'A'; 127]].concat()));
    }
}

#[test]
fn what_is_not_canonical_stays_so_around_an_edit() {
    let ber = load("ber");
    let message = parse(&ber, LOOSE);
    assert_eq!(ber.lay_out(&message).unwrap().encoded.bytes, LOOSE);
    assert_eq!([value(&message, "INTEGER.value"), value(&message, "constructed.tag")], [5, 0x7f8148].map(Value::Int));
    let with = |old: &[u8], new: &[u8]| {
        let at = LOOSE.windows(old.len()).position(|window| window == old).unwrap();
        [&LOOSE[..at], new, &LOOSE[at + old.len()..]].concat()
    };
    assert_eq!(change(&ber, &message, "UTF8String.value", letters(1)).bytes, with(b"\x02hi", b"\x01A"));
    let nested = change(&ber, &message, "segment[1].segments.segment.value", letters(2));
    assert_eq!(nested.bytes, with(b"\x03\x04\x01c", b"\x04\x04\x02AA"));
}

#[test]
fn a_value_on_a_stream_is_whole_at_its_last_byte() {
    for (format, bytes) in [(load("ber"), LOOSE), (load("snmp"), GET)] {
        let read =
            |size| format.parse(&mut format.start(Framing::Stream), Side::Client, &Bytes::from(&bytes[..size]), false);
        for size in 1..bytes.len() {
            assert!(matches!(read(size), Parsed::More { at_least } if at_least <= bytes.len()), "{size}");
        }
        assert!(matches!(read(bytes.len()), Parsed::Message { used, .. } if used == bytes.len()));
    }
}

#[test]
fn integers_and_identifiers_are_written_as_x690_says() {
    let ber = load("ber");
    let integers: [(i128, &[u8]); 6] = [
        (0, b"\0"),
        (127, b"\x7f"),
        (128, b"\0\x80"),
        (-128, b"\x80"),
        (-129, b"\xff\x7f"),
        (1 << 32, b"\x01\0\0\0\0"),
    ];
    for (number, content) in integers {
        assert_eq!(change(&ber, &parse(&ber, b"\x02\x01\x07"), "value", Change::Int(number)).bytes, tlv(2, content));
        assert_eq!(value(&parse(&ber, &tlv(2, content)), "value"), Value::Int(number));
    }
    assert_eq!(value(&parse(&ber, &tlv(2, b"wider than 120 bits")), "value"), text("wider than 120 bits"));
    let identifiers: [(&str, &[u8]); 3] = [
        ("2.999.3", b"\x88\x37\x03"),
        ("1.2.840.113549", b"\x2a\x86\x48\x86\xf7\x0d"),
        ("0.0.18446744073709551616", b"\0\x82\x80\x80\x80\x80\x80\x80\x80\x80\0"),
    ];
    for (dotted, content) in identifiers {
        let edit = Change::Bytes(Blob::of(dotted));
        assert_eq!(change(&ber, &parse(&ber, b"\x06\x01\x2b"), "value", edit).bytes, tlv(6, content));
        assert_eq!(value(&parse(&ber, &tlv(6, content)), "value"), text(dotted));
    }
    assert_eq!(value(&parse(&ber, b"\x06\x03\x2b\x80\x01"), "value"), Value::Bytes(b"\x2b\x80\x01"[..].into()));
}

#[test]
fn hostile_values_are_refused() {
    let deep = [b"\x30\x80".repeat(20_000), b"\0\0".repeat(20_000)].concat();
    let ber = load("ber");
    for bytes in [
        &deep[..],
        b"\x04\x80\0\0",
        b"\x30\x88\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\x1f\xff\xff\xff\xff\xff\xff",
        b"\0\0",
    ] {
        assert!(try_parse(&ber, bytes).is_err());
    }
}

#[test]
fn snmp_names_each_version_by_its_pdu_and_builds_every_branch() {
    let snmp = load("snmp");
    let version_3 = |flags: u8, data: &[u8]| {
        let header = tlv(0x30, &[&b"\x02\x01\x01\x02\x02\x05\xdc\x04\x01"[..], &[flags], b"\x02\x01\x03"].concat());
        let usm = tlv(4, &tlv(0x30, b"\x04\0\x02\x01\0\x02\x01\0\x04\x03ann\x04\0\x04\0"));
        parse(&snmp, &tlv(0x30, &[&b"\x02\x01\x03"[..], &header, &usm, data].concat()))
    };
    let plain = version_3(4, &tlv(0x30, &[b"\x04\0\x04\0", &GET[13..]].concat()));
    assert_eq!([&*plain.name, &*version_3(7, b"\x04\x02ab").name], ["GetRequest", "Encrypted"]);
    assert_eq!(value(&plain, "user.value"), text("ann"));
    let message = parse(&snmp, GET);
    assert_eq!((&*message.kind(), value(&message, "name.value")), ("GetRequest noError", text("1.3.6.1.2.1.1.1.0")));
    assert!(explore(&snmp, &message).iter().any(|built| built.destructive && &*built.name == "SetRequest"));
}
