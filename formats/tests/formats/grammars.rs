//! The general parser and the trees that it gives, through grammars in ABNF and in MFDL.

use crate::support::{change, from_text, parse, path, text, try_parse, value};
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, Framing, Parsed, Progress, Wish};
use midfuzz_core::field::Shape;
use midfuzz_core::tree::Value;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::{Format, LoadError};

const REQUEST: &str = r#"
request = method SP path [ "?" query ] SP "V/" version CRLF *( header CRLF ) CRLF
method = %s"GET" / %s"PUT" / token
path = 1*( "/" segment )
segment = *( ALPHA / DIGIT / "%" 2HEXDIG )
query = 1*VCHAR
version = 2DIGIT
header = "Size:" *WSP octets / token ":" *WSP *( VCHAR / WSP )
octets = 1*DIGIT
token = ALPHA *( ALPHA / "-" )
"#;

/// `root` is empty, or starts with `#`.
pub(crate) fn import(files: &[(&str, &str)], root: &str) -> Result<Format, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Format::load(&(files.iter().map(|file| file.0).collect::<Vec<_>>().join(",") + root), folder.path())
}

pub(crate) fn abnf(text: &str) -> Format {
    import(&[("g.abnf", text)], "").unwrap()
}

pub(crate) fn fits(format: &Format, input: impl AsRef<[u8]>) -> bool {
    let input = Bytes::copy_from_slice(input.as_ref());
    let parsed = format.parse(&mut format.start(Framing::Datagram), Side::Client, &input, true);
    matches!(parsed, Parsed::Message { used, .. } if used == input.len())
}

fn on_stream(format: &Format, from: Side, input: &'static str) -> Parsed {
    format.parse(&mut format.start(Framing::Stream), from, &input.into(), false)
}

#[test]
fn runs_of_characters_are_strings_and_numbers_named_by_their_rules() {
    let message = parse(&abnf(REQUEST), b"GET /a/b%20c?x=1 v/07\r\nsize: 0012\r\nX-Y: z z\r\n\r\n");
    assert_eq!(&*message.name, "GET");
    assert_eq!(value(&message, "path.item[1].segment"), text("b%20c"));
    assert_eq!(value(&message, "with_query.query"), text("x=1"));
    assert_eq!([value(&message, "version"), value(&message, "header.Size.octets")], [Value::Int(7), Value::Int(12)]);
    assert_eq!(value(&message, "token.text"), text("z z"));
    let Shape::Bytes(method) = &message.tree.children()[0].field.shape else { panic!() };
    assert_eq!(method.named, ["GET", "PUT"]);
}

#[test]
fn an_edit_leaves_the_bytes_of_other_fields_as_they_were() {
    let (format, size) = (abnf(REQUEST), "9".repeat(60));
    let message = parse(&format, format!("GET / v/07\r\nsIzE: 001\r\nSize:{size}\r\n\r\n").as_bytes());
    let edited = change(&format, &message, "version", Change::Int(-5)).bytes;
    assert_eq!(edited, format!("GET / v/-5\r\nsIzE: 001\r\nSize:{size}\r\n\r\n"));
}

#[test]
fn branches_optionals_and_items_can_be_built() {
    let format = abnf(REQUEST);
    let mut message = parse(&format, b"GET / V/11\r\n\r\n");
    for (field, branch) in
        [("with_query", None), ("path", None), ("header_list", Some("Size")), ("header_list", Some("token"))]
    {
        let at = path(&message, field);
        format.build(&mut message, &at, branch).unwrap();
    }
    assert_eq!(format.encode(&message).unwrap().bytes, "GET //?a V/11\r\nSize: 0\r\na: \r\n\r\n");

    let format = abnf("m = 2*3( \"<\" 3DIGIT \">\" )");
    let mut message = parse(&format, b"<123><456>");
    format.build(&mut message, &Default::default(), None).unwrap();
    assert_eq!(format.encode(&message).unwrap().bytes, "<123><456><000>");
    assert!(format.build(&mut message, &Default::default(), None).is_err());
}

#[test]
fn generated_messages_vary_and_have_the_name_that_is_asked_for() {
    let (format, mut all) = (abnf(REQUEST), std::collections::HashSet::new());
    for seed in 0..20 {
        let wish = Wish { name: Some("put"), seed, fields: 40, ..Wish::default() };
        let message = format.generate(&format.start(Framing::Stream), Side::Client, &wish).unwrap();
        let bytes = format.encode(&message).unwrap().bytes;
        assert!(bytes.starts_with(b"PUT /") && bytes.ends_with(b"\r\n\r\n") && fits(&format, &bytes), "{bytes:?}");
        all.insert(bytes);
    }
    assert_eq!(all.len(), 20);
}

#[test]
fn each_field_takes_as_much_as_lets_the_rest_fit_and_the_first_branch_wins() {
    let format =
        abnf("m = head tail \"x\" ( one / two )\nhead = *ALPHA\ntail = 2*ALPHA\none = \"-\" *BIT\ntwo = \"-\" *DIGIT");
    let message = parse(&format, b"abxcdx-10");
    assert_eq!([value(&message, "head"), value(&message, "tail")], [text("abx"), text("cd")]);
    assert_eq!(value(&message, "one.text"), text("10"));
    assert_eq!(value(&parse(&format, b"abx-12"), "two.text"), text("12"));
}

#[test]
fn a_message_on_a_stream_ends_when_no_byte_could_extend_it() {
    let format = abnf(REQUEST);
    assert_eq!(on_stream(&format, Side::Client, "GET / V/11\r\n\r"), Parsed::More { at_least: 14 });
    assert!(matches!(on_stream(&format, Side::Client, "GET / V/11\r\n\r\n"), Parsed::Message { used: 14, .. }));
    assert!(matches!(on_stream(&format, Side::Client, "GET / V/11\r\n\r\nPUT"), Parsed::Message { used: 14, .. }));
    assert!(matches!(on_stream(&format, Side::Client, "GET x"), Parsed::Unfit(_)));

    let open_ended = abnf("m = 1*ALPHA CRLF body\nbody = *OCTET");
    assert!(matches!(on_stream(&open_ended, Side::Client, "a\r\nb"), Parsed::More { .. }));
    assert_eq!(value(&parse(&open_ended, b"a\r\n\xff\0"), "body"), Value::Bytes(Bytes::from_static(b"\xff\0")));
}

#[test]
fn each_side_may_have_roots_of_its_own() {
    let format = import(&[("g.abnf", "ask = \"?\" LF\nyes = \"+\" LF\nno = \"-\" 1*DIGIT LF")], "#ask:yes,no").unwrap();
    let name = |from, input| match on_stream(&format, from, input) {
        Parsed::Message { message, .. } => Some(message.name.to_string()),
        _ => None,
    };
    assert_eq!([name(Side::Client, "?\n"), name(Side::Server, "-1\n")], [Some("ask".into()), Some("no".into())]);
    assert_eq!([name(Side::Server, "?\n"), name(Side::Client, "+\n")], [None, None]);
}

#[test]
fn a_long_message_in_many_reads_is_the_one_that_a_single_read_gives() {
    let (format, mut progress) = (abnf(REQUEST), Progress::default());
    let input = Bytes::from(format!("GET / V/11\r\n{}\r\n", "Name: value\r\n".repeat(400)));
    let mut read = |size| {
        format.resume(&mut progress, &mut format.start(Framing::Stream), Side::Client, &input.slice(..size), false)
    };
    assert!((2000..input.len()).step_by(7).all(|size| matches!(read(size), Parsed::More { .. })));
    assert_eq!(read(input.len()), format.parse(&mut format.start(Framing::Stream), Side::Client, &input, false));
}

#[test]
fn what_does_not_fit_is_told_with_the_furthest_offset_and_what_was_expected() {
    let error = |input: &[u8]| try_parse(&abnf(REQUEST), input).unwrap_err().to_string();
    assert_eq!(error(b"GET / V/1x"), r#"at byte 9: expected more of `version`, found "x""#);
    assert_eq!(error(b"GET / V/11\r"), r#"at byte 11: expected "\n", found the end"#);
    assert_eq!(
        error(b"GET / V/11\r\nA: b\r\nC d"),
        r#"at byte 19, in header_list.item[1].header.token: expected more of `token` or ":", found " d""#
    );
    assert_eq!(error(b"?"), r#"at byte 0: expected `method`, found "?""#);
}

#[test]
fn long_lists_and_ambiguous_runs_stay_within_the_limits() {
    let sums = vec!["1"; 1000].join("+");
    assert!(fits(&abnf("sum = sum \"+\" DIGIT / DIGIT"), &sums));
    assert!(fits(&abnf("sum = DIGIT [ \"+\" sum ]"), &sums));
    assert!(fits(&abnf("sum = sum \"+\" sum / \"(\" sum \")\" / DIGIT"), &sums));
    let words = format!("({})", "a".repeat(6000));
    assert!(fits(&abnf("note = \"(\" *( 1*ALPHA / note ) \")\""), &words));
    assert!(fits(&abnf("m = \"(\" a b \")\"\na = *ALPHA\nb = *ALPHA"), &words));
}

#[test]
fn what_passes_a_limit_does_not_fit() {
    let deep = try_parse(&abnf("m = \"(\" [ m ] \")\""), ["(", ")"].map(|it| it.repeat(5000)).concat().as_bytes());
    assert!(deep.unwrap_err().reason.contains("limit of 200 levels"));
    let tangled = try_parse(&abnf("a = b b b / \"x\"\nb = a / a a"), &[b'x'; 2000]);
    assert!(tangled.unwrap_err().reason.contains("too many ways"));
}

#[test]
fn ordinary_fields_can_frame_a_rule() {
    let grammar = "<grammar><struct name='name'><string name='stem' pattern='[a-z]+' except='end'/><string name='s' const='s'/></struct></grammar>";
    let format =
        from_text(&format!("<format><struct name='m'><use type='name' prefix='u8'/></struct>{grammar}</format>"))
            .unwrap();
    let message = parse(&format, b"\x04cats");
    assert_eq!(change(&format, &message, "stem", crate::support::letters(5)).bytes, "\x06AAAAAs");
    assert_eq!(
        try_parse(&format, b"\x04cat!").unwrap_err().to_string(),
        r#"at byte 4, in name: expected more of `stem` or "s", found "!""#
    );
    assert!(!fits(&format, "\x04ends") && fits(&format, "\x05endss"));
    let refused =
        from_text("<format><grammar><struct name='m'>\n<string name='a' until=';'/></struct></grammar></format>");
    assert!(
        refused.unwrap_err().to_string().starts_with("test.mfdl:2: a grammar cannot hold a field with no `pattern`")
    );
}
