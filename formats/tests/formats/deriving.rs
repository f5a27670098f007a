//! Derived fields, checked by hand and against published values.

use crate::support::*;
use base64::Engine;
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, Spelling};
use midfuzz_core::tree::Value;
use std::io::{Read, Write};

const CRC_32: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

#[test]
fn a_length_over_an_encoded_body_and_a_crc_is_right_unless_it_is_under_test() {
    let format = of_fields(
        "<int name='length' bits='16'/><struct name='rest' size='length'>
           <transform name='body' coding='base64' size='$remaining - 4'><string name='text'/></transform>
           <checksum name='crc' algorithm='crc-32' covers='length, body'/></struct>",
    );
    let frame = |text: &[u8], length_lie: u16, crc_lie: u32| {
        let body = base64::engine::general_purpose::STANDARD.encode(text);
        let front = [&(body.len() as u16 + 4 + length_lie).to_be_bytes(), body.as_bytes()].concat();
        [&front[..], &(CRC_32.checksum(&front) + crc_lie).to_be_bytes()].concat()
    };
    let message = parse(&format, &frame(b"hi", 0, 0));
    assert_eq!(change(&format, &message, "text", letters(1000)).bytes, frame(&[b'A'; 1000], 0, 0));
    assert_eq!(change(&format, &message, "length", Change::Skew(1)).bytes, frame(b"hi", 1, 0));
    assert_eq!(change(&format, &message, "crc", Change::Skew(1)).bytes, frame(b"hi", 0, 1));
    assert!(change(&format, &message, "text", letters(60_000)).wrapped);
    let error = try_parse(&format, &frame(b"hi", 0, 1)).unwrap_err();
    assert_eq!((error.path.to_string(), error.offset), ("rest.crc".into(), 6));
}

#[test]
fn checksums_give_their_published_check_values() {
    let published = [
        ("crc-8", "", "f4"),
        ("crc-16/modbus", "", "4b37"),
        ("crc-16/xmodem", "", "31c3"),
        ("crc-16/ibm-sdlc", "", "906e"),
        ("crc-32", "", "cbf43926"),
        ("crc-32c", "", "e3069283"),
        ("crc-64/xz", "", "995dc9bbdf1939fa"),
        ("crc", "bits='5' poly='5' init='0x1f' reflect-in='true' reflect-out='true' xor-out='0x1f'", "19"),
        ("crc", "bits='12' poly='0x80f' reflect-out='true'", "daf"),
        ("crc", "bits='24' poly='0x864cfb' init='0xb704ce'", "21cf02"),
        ("adler-32", "", "091e01de"),
        ("sum", "bits='16'", "01dd"),
        ("negated-sum", "", "23"),
        ("xor", "", "31"),
        ("sha-1", "", "F7C3BC1D808E04732ADF679965CCC34CA7AE3441"),
        ("sha-256", "", "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225"),
    ];
    for (name, more, check) in published {
        let format = of_fields(&format!(
            "<bytes name='a' size='9'/><checksum name='c' algorithm='{name}' {more} spelling='hex'/>"
        ));
        assert_eq!(try_parse(&format, format!("123456789{check}").as_bytes()).err(), None, "{name}");
        assert!(try_parse(&format, format!("123456780{check}").as_bytes()).is_err(), "{name}");
    }
    let rfc_1071 = of_fields("<bytes name='a' size='8'/><checksum name='c' algorithm='internet'/>");
    assert_eq!(value(&parse(&rfc_1071, b"\x00\x01\xf2\x03\xf4\xf5\xf6\xf7\x22\x0d"), "c"), Value::Int(0x220d));
}

#[test]
fn a_checksum_is_computed_after_those_that_it_covers() {
    let format = of_fields(
        "<checksum name='outer' algorithm='sum' covers='m'/><checksum name='inner' algorithm='xor' covers='data'/>
         <bytes name='data'/>",
    );
    let message = parse(&format, b"\x02\x01\x01");
    assert_eq!(change(&format, &message, "data", letters(1)).bytes, &b"\x82AA"[..]);
    let checks = format.lay_out(&message).unwrap().checks;
    let found: Vec<_> = checks.iter().map(|it| (it.at.clone(), it.covers[0].clone(), it.spelling)).collect();
    assert_eq!(found, [(1..2, 2..3, Spelling::BigEndian), (0..1, 0..3, Spelling::BigEndian)]);
}

#[test]
fn a_length_that_counts_itself_grows_a_byte_when_it_must() {
    let format = of_fields("<varint name='n' value='size(m)'/><bytes name='data'/>");
    let message = parse(&format, b"\x02x");
    assert_eq!(change(&format, &message, "data", letters(126)).bytes[..2], *b"\x7fA");
    assert_eq!(change(&format, &message, "data", letters(127)).bytes[..3], *b"\x81\x01A");
}

#[test]
fn what_was_not_edited_keeps_its_odd_spelling() {
    let format = of_fields(
        "<int name='id' bits='8'/><bytes name='data' prefix='varint'/><number name='n' until=';'/>
         <checksum name='sum' algorithm='sum' covers='data' verify='false'/>
         <transform name='z' coding='zlib'><string name='text'/></transform>",
    );
    let mut stored = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    stored.write_all(b"aaaaaaaaaaaaaaaa").unwrap();
    let bytes = [&b"\x01\x81\x80\x00x007;?"[..], &stored.finish().unwrap()].concat();
    let message = parse(&format, &bytes);
    assert_eq!(change(&format, &message, "id", Change::Int(2)).bytes[1..], bytes[1..]);
    assert_eq!(change(&format, &message, "data", letters(2)).bytes[1..9], *b"\x02AA007;\x82");
    let mut inflated = String::new();
    let edited = change(&format, &message, "text", letters(3)).bytes;
    flate2::read::ZlibDecoder::new(&edited[10..]).read_to_string(&mut inflated).unwrap();
    assert_eq!(inflated, "AAA");
}

#[test]
fn an_invalid_tree_is_written_as_it_stands() {
    let format = of_fields(
        "<int name='kind' bits='8'/><bytes name='fixed' size='2'/><string name='s' prefix='u8'/>
         <choice name='c' on='kind'><string name='one' when='1' const='1'/><string name='two' when='2' const='2'/></choice>",
    );
    let message = parse(&format, b"\x01ff\x01s1");
    assert_eq!(change(&format, &message, "kind", Change::Int(2)).bytes, "\x02ff\x01s1");
    assert_eq!(change(&format, &message, "fixed", letters(3)).bytes, "\x01AAA\x01s1");
    assert_eq!(change(&format, &message, "s_length", Change::Swap).bytes, "\x01ffs\x011");
    assert_eq!(change(&format, &message, "s", Change::Remove).bytes, "\x01ff\x001");
    let long = change(&format, &message, "s", letters(258));
    assert_eq!((long.wrapped, long.bytes[3], long.bytes.len()), (true, 2, 263));
}

#[test]
fn a_recursive_type_nests_with_every_length_right() {
    let format = load("tree.mfdl");
    let message = parse(&format, b"F\x03L\x01x");
    assert_eq!(message.tree.get(&path(&message, "kids.tree")).unwrap().field.type_name, message.tree.field.type_name);
    let nest = Change::Nest { inner: path(&message, "kids.tree"), depth: 2000 };
    let edit = midfuzz_core::case::Edit { step: 0, path: Default::default(), change: nest };
    let bytes = midfuzz_core::edit::apply(&format, &message, &[&edit]).unwrap().1.bytes;
    let (mut rest, mut depth) = (&bytes[..], 0);
    while let [b'F', first, tail @ ..] = rest {
        let (digits, content) = tail.split_at(usize::from(first.saturating_sub(0x80)));
        let length = digits
            .iter()
            .fold(if digits.is_empty() { usize::from(*first) } else { 0 }, |sum, &it| sum << 8 | usize::from(it));
        assert_eq!(length, content.len());
        (rest, depth) = (content, depth + 1);
    }
    assert_eq!((rest, depth), (&b"L\x01x"[..], 2001));
}
