//! Importing ASN.1 modules: the tags that each notation gives, what guides test logic, and what is reported.

use crate::ber::tlv;
use crate::support::*;
use midfuzz_core::codec::Codec;
use midfuzz_core::field::Shape;
use midfuzz_core::tree::Value;
use midfuzz_formats::{Format, LoadError};

fn import_files(spec: &str, files: &[(&str, &str)]) -> Result<Format, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Format::load(spec, folder.path())
}

/// The type `T` of a module with these defaults and assignments, which start on line 2.
fn try_import(defaults: &str, body: &str) -> Result<Format, LoadError> {
    import_files("m.asn#T", &[("m.asn", &format!("M DEFINITIONS {defaults} ::= BEGIN\n{body}\nEND"))])
}

fn import(defaults: &str, body: &str) -> Format {
    try_import(defaults, body).unwrap()
}

fn notes(format: &Format) -> Vec<String> {
    format.notes().iter().map(ToString::to_string).collect()
}

#[test]
fn each_tagging_mode_gives_its_own_bytes() {
    let tagged = "T ::= SEQUENCE { a [0] INTEGER, b [1] IMPLICIT INTEGER, c [2] C } C ::= CHOICE { d INTEGER }";
    let bare = "T ::= SEQUENCE { a INTEGER, ..., b INTEGER, ..., c C } C ::= CHOICE { d INTEGER }";
    let modes: [(&str, &str, &[u8]); 4] = [
        ("", tagged, b"\xa0\x03\x02\x01\x01\x81\x01\x02\xa2\x03\x02\x01\x03"),
        ("IMPLICIT TAGS", tagged, b"\x80\x01\x01\x81\x01\x02\xa2\x03\x02\x01\x03"),
        ("AUTOMATIC TAGS", tagged, b"\x80\x01\x01\x81\x01\x02\xa2\x03\x80\x01\x03"),
        ("AUTOMATIC TAGS", bare, b"\x80\x01\x01\x82\x01\x02\xa1\x03\x80\x01\x03"),
    ];
    for (defaults, body, content) in modes {
        let (format, bytes) = (import(defaults, body), tlv(0x30, content));
        assert_eq!(value(&parse(&format, &bytes), "d.value"), Value::Int(3));
        let fitting = modes.iter().filter(|(.., other)| try_parse(&format, &tlv(0x30, other)).is_ok());
        assert_eq!(fitting.count(), 1, "{defaults}");
    }
}

#[test]
fn a_set_comes_in_any_order_and_each_member_once() {
    let format = import("", "T ::= SET { a INTEGER, b BOOLEAN OPTIONAL, c UTF8String }");
    let message = parse(&format, b"\x31\x06\x0c\x01x\x02\x01\x05");
    assert_eq!(change(&format, &message, "c.value", letters(2)).bytes, b"\x31\x07\x0c\x02AA\x02\x01\x05"[..]);
    assert!(try_parse(&format, b"\x31\x09\x02\x01\x05\x01\x01\xff\x0c\x01x").is_ok());
    assert_eq!(try_parse(&format, b"\x31\x03\x02\x01\x05").unwrap_err().path.to_string(), "c");
    assert!(try_parse(&format, b"\x31\x09\x02\x01\x05\x0c\x01x\x02\x01\x05").is_err());
}

#[test]
fn only_an_extensible_type_takes_what_it_does_not_know() {
    let body = "T ::= SEQUENCE { a CHOICE { x BOOLEAN } OPTIONAL, b INTEGER }";
    let (closed, open) = (import("", body), import("EXTENSIBILITY IMPLIED", body));
    let later = b"\x30\x07\x02\x01\x05\xa9\x02\x05\0";
    assert!(try_parse(&closed, later).is_err());
    assert_eq!(value(&parse(&open, later), "unknown.item.constructed.tag"), Value::Int(0xa9));
    let choice = import("", "T ::= CHOICE { a INTEGER, b SEQUENCE { c NULL }, ... }");
    assert_eq!(&*parse(&choice, b"\x05\0").name, "unknown");
    assert_eq!(try_parse(&choice, b"\x30\x02\x04\0").unwrap_err().path.to_string(), "b.c");
}

#[test]
fn a_fault_inside_an_optional_is_reported_there() {
    let format = import("", "T ::= SEQUENCE { a [0] SEQUENCE { b INTEGER } OPTIONAL, c NULL }");
    let error = try_parse(&format, b"\x30\x08\xa0\x04\x30\x02\x04\0\x05\0").unwrap_err().to_string();
    assert_eq!(error, "at byte 6, in a.tagged.SEQUENCE.b: expected the tag 0x02, found 0x04");
}

#[test]
fn constraints_guide_test_logic_and_refuse_nothing() {
    let format = import(
        "",
        "T ::= SEQUENCE { a Small (2<..top), b Text (SIZE (2..3)), c SEQUENCE (SIZE (1..4, ...)) OF NULL, d E }
         Small ::= INTEGER (0..100) top INTEGER ::= 200 Text ::= IA5String (FROM (\"a\"..\"c\"))
         E ::= ENUMERATED { x, y(0), ..., z, w(9), v }",
    );
    let message = parse(&format, b"\x30\x0b\x02\x01\x7f\x16\x01z\x30\0\x0a\x01\x02");
    let field = |typed| message.tree.get(&path(&message, typed)).unwrap().field.clone();
    assert!(matches!(&field("a.value").shape, Shape::Int(shape) if shape.range == Some((3, 100))));
    let edges: Vec<_> = field("b.value").facets.as_ref().unwrap().edges.iter().map(|edge| edge.to_bytes()).collect();
    assert_eq!(edges, ["aaaa", "aaa", "a", "aa", "``", "dd"]);
    assert_eq!(field("c.items").facets.as_ref().unwrap().occurs, Some((1, 4)));
    let Shape::Int(shape) = &field("d.value").shape else { panic!("not an integer") };
    assert_eq!(shape.named.iter().map(|(_, number)| *number).collect::<Vec<_>>(), [1, 0, 2, 9, 10]);
}

#[test]
fn a_table_of_objects_gives_an_open_field_its_type() {
    let format = import(
        "IMPLICIT TAGS",
        "EXT ::= CLASS { &id OBJECT IDENTIFIER UNIQUE, &Type OPTIONAL } WITH SYNTAX { [SYNTAX &Type] ID &id }
         Ext { EXT : Set } ::= SEQUENCE { id EXT.&id ({Set}), body OCTET STRING (CONTAINING EXT.&Type ({Set}{@id})) }
         Pair { A } ::= SEQUENCE { left [0] A, next Pair { A } OPTIONAL }
         root OBJECT IDENTIFIER ::= { iso org(3) 6 } id-pair OBJECT IDENTIFIER ::= { root 2 }
         count EXT ::= { SYNTAX INTEGER ID { root 1 } }
         Known EXT ::= { count | { SYNTAX Pair { BOOLEAN } ID id-pair } | { ID { root 3 } }, ... }
         T ::= Ext { {Known} }",
    );
    let with = |arc: u8, body: &[u8]| tlv(0x30, &[tlv(6, &[0x2b, 6, arc]), tlv(4, body)].concat());
    assert_eq!(value(&parse(&format, &with(1, b"\x02\x01\x07")), "INTEGER.value"), Value::Int(7));
    let pair = parse(&format, &with(2, b"\x30\x05\xa0\x03\x01\x01\xff"));
    assert_eq!(value(&pair, "id_pair.left.BOOLEAN.value"), Value::Int(255));
    assert_eq!(value(&parse(&format, &with(9, b"opaque")), "other"), text("opaque"));
    assert!(try_parse(&format, &with(1, b"\x05\0")).is_err() && format.notes().is_empty());
}

#[test]
fn a_module_cut_from_an_rfc_reads_as_a_clean_one() {
    let text = "\u{feff}It's \"defined below.\r\n   M { iso 3 } DEFINITIONS ::= BEGIN\r\n   -----\r\n   T ::= SEQUENCE {\r\n\
        Author        Standards Track        [Page 7]\r\n\x0c\r\nRFC 9999     Title      May 2030\r\n\
        a -- one -- INTEGER, /* two /* three */ */ b\u{a0}NULL, }\r\n   END\r\nMore prose.";
    let (cut, clean) =
        (import_files("m.asn", &[("m.asn", text)]).unwrap(), import("", "T ::= SEQUENCE { a INTEGER, b NULL }"));
    assert_eq!((cut.bundle(), notes(&cut)), (clean.bundle(), Vec::new()));
}

#[test]
fn imports_come_from_named_files_and_from_those_beside_the_main_one() {
    let main = ("a.asn", "A DEFINITIONS ::= BEGIN IMPORTS U FROM B { 1 2 };\nT ::= SEQUENCE { u U } END");
    let other = "B DEFINITIONS IMPLICIT TAGS ::= BEGIN U ::= [3] T T ::= INTEGER END";
    for (spec, file) in [("a.asn", ("b.txt", other)), ("a.asn,b.def#T", ("b.def", "U ::= [3] IMPLICIT INTEGER"))] {
        assert_eq!(
            value(&parse(&import_files(spec, &[main, file]).unwrap(), b"\x30\x03\x83\x01\x07"), "value"),
            Value::Int(7)
        );
    }
    let error = import_files("a.asn", &[main]).unwrap_err().to_string();
    assert!(error.starts_with("a.asn:2: `U` is not defined (put the module `B`"), "{error}");
}

#[test]
fn what_the_root_does_not_need_may_be_faulty_and_gets_a_note() {
    let body = "A ::= SEQUENCE { a Missing }\nB ::= SEQUENCE { b INTEGER INTEGER }\n\
        OBJECT-TYPE MACRO ::= BEGIN TYPE NOTATION ::= \"SYNTAX\" type END\n\
        thing OBJECT-TYPE SYNTAX INTEGER DESCRIPTION \"a ::= b\n END\" ::= { iso 3 }\n\
        Word ::= TEXTUAL-CONVENTION STATUS current SYNTAX OCTET STRING (SIZE (1..nowhere))\n\
        T ::= SEQUENCE { w Word }";
    let format = import("", body);
    assert_eq!(
        format.notes().iter().map(|note| note.line()).collect::<Vec<_>>(),
        [2, 3, 4, 5, 7],
        "{:#?}",
        notes(&format)
    );
    assert_eq!(value(&parse(&format, b"\x30\x03\x04\x01a"), "w.value"), text("a"));
    let error = try_import("", &body.replace("w Word", "w B")).unwrap_err().to_string();
    assert_eq!(error, "m.asn:3: expected `,` or `}`, found `INTEGER`");
}

#[test]
fn definitions_without_end_are_refused_with_their_place() {
    let doubling: String =
        (0..28).map(|n| format!("C{n} ::= SEQUENCE {{ COMPONENTS OF C{0}, COMPONENTS OF C{0} }}", n + 1)).collect();
    let bodies = [
        "T ::= U U ::= T".into(),
        "T ::= SEQUENCE { t T }".into(),
        "T ::= [a] NULL a INTEGER ::= a".into(),
        "T ::= CHOICE { t T, n NULL }".into(),
        "T ::= P { NULL } P { X } ::= SEQUENCE { p P { SET OF X } OPTIONAL }".into(),
        format!("T ::= {}NULL{}", "SEQUENCE { a ".repeat(5000), "}".repeat(5000)),
        format!("T ::= SEQUENCE {{ COMPONENTS OF C14 }} C28 ::= SEQUENCE {{ a T }} {doubling}"),
    ];
    for body in bodies {
        assert!(matches!(try_import("", &body), Err(LoadError::Source(error)) if error.file == "m.asn"), "{body:.60}");
    }
}

#[test]
fn any_part_of_a_module_imports_or_is_refused_in_its_own_file() {
    let text = include_str!("shop.asn");
    for start in (0..text.len() - 9).step_by(37) {
        match import_files("m.asn", &[("m.asn", &[&text[..start], &text[start + 9..]].concat())]) {
            Err(LoadError::Source(error)) => assert_eq!(error.file, "m.asn", "{error}"),
            Err(error) => panic!("{error}"),
            Ok(format) => {
                assert!(format.generate(&Default::default(), midfuzz_core::Side::Client, &Default::default()).is_ok())
            }
        }
    }
}
