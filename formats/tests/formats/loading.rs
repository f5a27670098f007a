//! Finding, including and bundling files, and what a faulty one is told.

use crate::support::*;
use midfuzz_formats::{Format, LoadError, SCHEMA, builtins};
use std::process::Command;

#[test]
fn a_fault_is_pointed_at_with_a_suggestion() {
    let faults = [
        ("<strng name='a'/>", "strng", "did you mean `string`?"),
        ("<int name='a' bitz='8'/>", "bitz", "did you mean `bits`?"),
        ("<int name='a'/>", "int", "add bits="),
        ("<int name='a' bits='999'/>", "999", "from 1 to 120"),
        ("<int name='a' bits='8' const='256'/>", "256", "from 0 to 255"),
        ("<int name='a.b' bits='8'/>", "a.b", "letters, digits"),
        ("<int name='length' bits='8'/><bytes name='a' size='2 * lenght'/>", "lenght", "did you mean `length`?"),
        ("<bytes name='a' size='n'/><int name='n' bits='8'/>", "n", "not been parsed yet"),
        ("<bytes name='a' size='1 + * 2'/>", "*", "expressions look like"),
        ("<bytes name='a' size='sise(a)'/>", "sise", "did you mean `size`?"),
        ("<bytes name='a' size='1' until=';'/>", "until", "keep one"),
        ("<bytes name='a' if='$sendr'/>", "sendr", "did you mean `sender`?"),
        ("<bytes name='a' if='$sender == \"clinet\"'/>", "clinet", "did you mean `client`?"),
        ("<bytes name='a' if='1 && 2'/>", "1 && 2", "&amp;"),
        ("<bytes name='a' pattern='(a'/>", "(a", "regular expression"),
        ("<bytes name='a' when='1'/>", "when", "use `if`"),
        ("<use type='mm'/>", "mm", "`m`"),
        ("<use type='m'/>", "m", "only in a choice"),
        ("<use type='m' inline='true'/>", "use", "remove `inline`"),
        ("<checksum name='c' algorithm='crc32'/>", "crc32", "did you mean `crc-32`?"),
        ("<checksum name='c' algorithm='xor'/>", "c", "say what it covers"),
        ("hello", "hello", "attributes"),
    ];
    for (fields, at, help) in faults {
        let found = from_text(&format!("<format>\r\n<struct name='m'>\r\n{fields}</struct></format>"));
        let Err(LoadError::Source(error)) = found else { panic!("{fields}: {found:?}") };
        assert_eq!((&error.text[error.span.clone()], error.line()), (at, 3), "{error}");
        assert!(error.help.as_ref().unwrap().contains(help), "{error}");
    }
}

#[test]
fn a_damaged_file_is_an_error_or_a_format_and_never_a_panic() {
    let source = std::fs::read_to_string(format!("{HERE}/tree.mfdl")).unwrap();
    for at in 0..source.trim_end().len() {
        assert!(from_text(&source[..at]).is_err());
        for odd in ["", "é", "\"", "<"] {
            if let Err(LoadError::Source(error)) = from_text(&[&source[..at], odd, &source[at + 1..]].concat()) {
                assert!(error.text.get(error.span.clone()).is_some(), "{error}");
            }
        }
    }
}

#[test]
fn a_bundle_opens_when_its_files_are_gone() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    let main = "\u{feff}<format>\r\n<include file='../part.mfdl'/>\r\n<int name='first' bits='8'/></format>\r\n";
    let part = "<format><include format='DNS'/><use name='host' type='type_bitmaps'/></format>";
    std::fs::write(folder.path().join("sub/main.mfdl"), main).unwrap();
    std::fs::write(folder.path().join("part.mfdl"), part).unwrap();
    let bundle = Format::load("sub/main.mfdl#host", folder.path()).unwrap().bundle();
    drop(folder);
    assert_eq!(
        bundle.files.iter().map(|(name, _)| &**name).collect::<Vec<_>>(),
        ["sub/main.mfdl", "part.mfdl", "builtin:dns.mfdl"]
    );
    let format = Format::from_bundle(&bundle).unwrap();
    assert_eq!((format.name(), value(&parse(&format, b"\0\x01@"), "bitmap")), ("main", text("@")));
}

#[test]
fn a_circle_of_includes_and_a_missing_format_are_named() {
    let folder = tempfile::tempdir().unwrap();
    for (name, other) in [("a.mfdl", "./b.mfdl"), ("b.mfdl", "a.mfdl")] {
        std::fs::write(folder.path().join(name), format!("<format><include file='{other}'/></format>")).unwrap();
    }
    let cases = [
        ("a.mfdl", "a.mfdl -> b.mfdl -> a.mfdl"),
        ("mqt", "did you mean `mqtt`?"),
        ("c.mfdl", "cannot read the format c.mfdl"),
        ("dns#recrod", "did you mean `record`?"),
    ];
    for (spec, wanted) in cases {
        let error = Format::load(spec, folder.path()).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn xmllint_accepts_every_format_by_the_schema_and_refuses_a_misspelling() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("schema"), SCHEMA).unwrap();
    let valid = |source: &str| {
        std::fs::write(folder.path().join("format"), source).unwrap();
        let run = Command::new("xmllint")
            .args(["--nonet", "--noout", "--schema", "schema", "format"])
            .current_dir(&folder)
            .output();
        run.expect("this test needs xmllint, from the package libxml2-utils").status.success()
    };
    for builtin in builtins() {
        assert!(valid(builtin.source) && load(builtin.name).name() == builtin.name, "{}", builtin.name);
    }
    assert!(valid(include_str!("everything.mfdl")) && valid(include_str!("tree.mfdl")));
    assert!(!valid("<format><int name='a' bitz='8'/></format>"));
}
