//! Kaitai Struct descriptions: what they parse, and what is repaired after an edit.

use crate::support::{change, letters, parse, text, try_parse, value};
use midfuzz_core::Side;
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, Framing, Wish};
use midfuzz_core::tree::Value;
use midfuzz_formats::{Format, LoadError};

fn load(files: &[(&str, &str)]) -> Result<Format, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    Format::load(files[0].0, folder.path())
}

fn try_ksy(body: &str) -> Result<Format, LoadError> {
    load(&[("m.ksy", &format!("meta: {{id: m, endian: be, encoding: ASCII}}\n{body}"))])
}

fn ksy(body: &str) -> Format {
    try_ksy(body).unwrap_or_else(|error| panic!("{error:?}"))
}

#[track_caller]
fn repairs(body: &str, before: &[u8], field: &str, edit: Change, after: &[u8]) {
    let format = ksy(body);
    let encoded = change(&format, &parse(&format, before), field, edit);
    assert_eq!((encoded.bytes.escape_ascii().to_string(), encoded.wrapped), (after.escape_ascii().to_string(), false));
}

const TABLE: &str = "
seq: [{id: n, type: u1}, {id: entries, type: entry, repeat: expr, repeat-expr: n}]
types:
  entry:
    seq: [{id: ofs, type: u1}, {id: len, type: u1}]
    instances: {body: {pos: ofs, size: len}}";

const ARGUMENT: &str = "
seq: [{id: len, type: u1}, {id: inner, type: inner(len - 1)}]
types: {inner: {params: [{id: room, type: u1}], seq: [{id: body, size: room}]}}";

#[test]
fn a_size_is_derived_through_masks_conditions_digits_tables_and_arguments() {
    let masked = "seq: [{id: b, type: u1}, {id: body, size: len}]\ninstances: {len: {value: (b & 0xf0) >> 4}}";
    repairs(masked, b"\x17x", "body", letters(3), b"\x37AAA");
    let either = "seq: [{id: a, type: u1}, {id: b, type: u2, if: a == 255}, {id: body, size: 'a == 255 ? b : a'}]";
    repairs(either, b"\xff\0\x01x", "body", letters(2), b"\xff\0\x02AA");
    repairs(either, b"\x01x", "body", letters(2), b"\x02AA");
    let digits = "seq: [{id: len, type: str, size: 3}, {id: body, size: len.to_i(8)}]";
    repairs(digits, b"001x", "body", letters(9), b"011AAAAAAAAA");
    let table = "seq: [{id: lens, type: u1, repeat: expr, repeat-expr: 2},
      {id: parts, size: 'lens[_index]', repeat: expr, repeat-expr: 2}]";
    repairs(table, b"\x01\x01xy", "parts.item[1]", letters(2), b"\x01\x02xAA");
    let split = "seq: [{id: a, type: u1}, {id: b, type: u1}, {id: body, size: a << 8 | b}]";
    repairs(split, b"\0\x01x", "body", letters(258), &[&[1, 2][..], &[b'A'; 258]].concat());
    repairs(ARGUMENT, b"\x02x", "body", letters(3), b"\x04AAA");
}

#[test]
fn a_size_that_its_bits_cannot_state_counts_as_wrapped() {
    let format = ksy("seq: [{id: b, type: u1}, {id: body, size: b & 3}]");
    assert!(change(&format, &parse(&format, b"\x01x"), "body", letters(4)).wrapped);
}

#[test]
fn fields_at_offsets_are_edited_in_place_and_the_bytes_between_them_are_kept() {
    let before = b"\x02\x08\x01\x06\x01-x-y-";
    repairs(TABLE, before, "item[1].body", letters(3), b"\x02\x0a\x01\x06\x03-AAA-y-");
    repairs(TABLE, before, "entries.item", Change::Remove, b"\x01\x04\x01-x--");
}

#[test]
fn an_offset_to_bytes_of_another_field_follows_them_and_may_lead_in_a_circle() {
    let body = "
seq: [{id: name, type: strz}, {id: link, type: link}]
types: {link: {seq: [{id: ofs, type: u1}], instances: {next: {pos: ofs, type: link}}}}";
    repairs(body, b"x\0\x02", "name", letters(3), b"AAA\0\x04");
}

#[test]
fn an_instance_is_read_before_the_field_that_needs_it() {
    let body = "
seq: [{id: inner, type: inner}, {id: tail, size-eos: true}]
instances: {last: {pos: _io.size - 1, type: u1}}
types: {inner: {seq: [{id: body, size: _parent.last}]}}";
    assert_eq!(value(&parse(&ksy(body), b"abc\x02"), "body"), text("ab"));
}

#[test]
fn parent_and_root_pass_over_nearer_fields_of_the_same_name() {
    let body = "
seq: [{id: n, type: u1}, {id: a, type: a}]
types:
  a:
    seq: [{id: n, type: u1}, {id: b, type: 'a::b'}]
    types: {b: {seq: [{id: n, type: u1}, {id: x, size: _root.n}, {id: y, size: _parent.n}]}}";
    let message = parse(&ksy(body), b"\x01\x02\x03xyy");
    assert_eq!([value(&message, "x"), value(&message, "y")], [text("x"), text("yy")]);
}

#[test]
fn bits_are_read_in_both_orders_and_bytes_in_the_order_that_the_message_says() {
    let body = "
seq: [{id: a, type: b3}, {id: order, type: u1}, {id: b, type: b3le}, {id: c, type: b10le}, {id: d, type: d}]
types: {d: {meta: {endian: {switch-on: _root.order, cases: {1: le, 2: be}}}, seq: [{id: e, type: u2}]}}";
    let format = ksy(body);
    for (order, e) in [(1, 0x201), (2, 0x102)] {
        let message = parse(&format, &[0xa0, order, 0x0b, 0x10, 1, 2]);
        assert_eq!(["a", "b", "c", "e"].map(|name| value(&message, name)), [5, 3, 0x201, e].map(Value::Int));
    }
    assert!(try_parse(&format, &[0xa0, 3, 0x0b, 0x10, 1, 2]).is_err());
}

#[test]
fn terminators_are_consumed_included_or_left_as_the_description_says() {
    let body = r#"seq:
  - {id: a, terminator: 0x2c, consume: false}
  - {id: b, terminator: 0x3b, include: true}
  - {id: c, type: str, size: 4, pad-right: 0x20, valid: '"ok"'}
  - {id: d, type: strz, encoding: UTF-16LE, valid: {expr: '_ == "h"'}}"#;
    let message = parse(&ksy(body), b"x,y;ok  h\0\0\0");
    assert_eq!([value(&message, "a"), value(&message, "b")], [text("x"), text(",y;")]);
    assert!(try_parse(&ksy(body), b"x,y;no  h\0\0\0").is_err());
}

#[test]
fn processed_bytes_are_edited_in_the_clear() {
    let body = "seq: [{id: key, type: u1}, {id: len, type: u1}, {id: body, size: len, process: xor(key)}]";
    repairs(body, b"\x20\x01X", "content", letters(2), b"\x20\x02aa");
    repairs("seq: [{id: body, size-eos: true, process: ror(1)}]", b"x", "content", letters(1), b"\x82");
}

#[test]
fn what_cannot_be_imported_is_named_with_its_line_and_its_bytes_are_kept() {
    let format = ksy("seq:\n  - {id: a, size: 1, process: my.cipher(1)}\n  - {id: b, size: (1.5 * 2).to_i}");
    assert_eq!(format.notes().iter().map(|note| note.line()).collect::<Vec<_>>(), [3, 4]);
    assert_eq!(value(&parse(&format, b"abcd"), "unreached"), text("bcd"));
}

#[test]
fn a_faulty_description_is_refused_at_its_line() {
    let deep = format!("{{id: a, size: '{}1'}}", "(".repeat(5000));
    for bad in ["{id: a, type: nothing}", "{id: a, size: nothing}", "{id: a}", "{id: a, size: 1 +}", &deep] {
        let Err(LoadError::Source(error)) = try_ksy(&format!("seq:\n  - {bad}")) else { panic!("{bad} loads") };
        assert_eq!((&*error.file, error.line()), ("m.ksy", 3), "{bad}");
    }
    let circle = ksy("seq: [{id: a, size: x}]\ninstances: {x: {value: y + y}, y: {value: x + x}}");
    assert!(circle.notes()[0].message.contains("back to themselves"));
}

#[test]
fn imports_are_found_beside_the_file_and_in_the_collection_however_the_file_was_saved() {
    let main = "\u{feff}meta:\r\n  id: m\r\n  imports: [near, /common/vlq_base128_le]\r\nseq:\r\n  - id: len\r\n    \
        type: vlq_base128_le\r\n  - id: near\r\n    type: near\r\n    size: len.value\r\n";
    let near = ("net/near.ksy", "meta: {id: near}\nseq: [{id: body, size-eos: true}]");
    let format =
        load(&[("net/m.ksy", main), near, ("common/vlq_base128_le.ksy", "meta: {id: vlq_base128_le}")]).unwrap();
    assert_eq!(change(&format, &parse(&format, b"\x01x"), "body", letters(200)).bytes[..3], *b"\xc8\x01A");
    assert!(load(&[("net/m.ksy", main), near]).unwrap_err().to_string().contains("vlq_base128_le.ksy"));
}

#[test]
fn generated_messages_have_content_at_their_offsets_and_in_their_arguments() {
    for format in [TABLE, ARGUMENT].map(ksy) {
        let has_body = |seed| {
            let wish = Wish { name: None, seed, fields: 50, destructive: false };
            let message = format.generate(&format.start(Framing::Datagram), Side::Client, &wish).unwrap();
            let mut found = false;
            let read = parse(&format, &format.encode(&message).unwrap().bytes);
            read.tree.walk(&mut |_, node| found |= &**node.name() == "body" && node.value != text(""));
            found
        };
        assert!((0..16).any(has_body), "{:?}", format.bundle());
    }
}
