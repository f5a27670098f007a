//! Generated messages: valid, varied, repeatable, and of the name that was asked for.

use crate::support::{load, of_fields, parse, path, value, whole};
use midfuzz_core::Side;
use midfuzz_core::codec::{Codec, Framing, Wish};
use midfuzz_core::tree::{Message, Value};
use midfuzz_formats::{Format, builtins};
use std::collections::HashSet;

fn generate(format: &Format, name: Option<&str>, seed: u64) -> Result<Message, String> {
    let (variables, wish) = (format.start(Framing::Datagram), Wish { name, seed, fields: 100, destructive: false });
    format.generate(&variables, Side::Client, &wish).map_err(|error| error.0)
}

fn many(fields: &str) -> Vec<Message> {
    let format = of_fields(fields);
    (0..60).map(|seed| generate(&format, None, seed).unwrap()).collect()
}

#[test]
fn each_builtin_format_gives_varied_messages_that_it_reads_whole() {
    for builtin in builtins() {
        let (format, mut seen) = (load(builtin.name), HashSet::new());
        for seed in 0..12 {
            let message = generate(&format, None, seed).unwrap_or_else(|why| panic!("{}: {why}", builtin.name));
            let bytes = format.encode(&message).unwrap().bytes;
            let read = whole(&format, &mut format.start(Framing::Datagram), Side::Client, &bytes).unwrap();
            assert!(read == message && !message.destructive && generate(&format, None, seed) == Ok(read));
            seen.insert(bytes);
        }
        assert!(seen.len() >= 6, "{} gave only {seen:?}", builtin.name);
    }
}

#[test]
fn a_message_can_be_asked_for_by_name() {
    let wanted = [
        ("mqtt", "CONNECT publish SUBSCRIBE UNSUBSCRIBE PUBREL PINGREQ"),
        ("ftp", "USER PORT EPRT QUIT"),
        ("smtp", "EHLO MAIL RCPT"),
        ("http", "GET POST BREW"),
        ("resp", "GET LPUSH"),
        ("lines", "ANYTHING"),
    ];
    for (format, names) in wanted.map(|(format, names)| (load(format), names)) {
        for name in names.split(' ') {
            assert_eq!(*generate(&format, Some(name), 1).unwrap().name, name.to_uppercase());
        }
    }
    assert!(generate(&load("mqtt"), Some("PUBLSH"), 1).unwrap_err().contains("did you mean `PUBLISH`?"));
}

#[test]
fn a_destructive_message_is_made_only_if_allowed() {
    let format = load("ftp");
    assert!(generate(&format, Some("DELE"), 1).unwrap_err().contains("destructive"));
    let wish = Wish { name: Some("DELE"), destructive: true, ..Wish::default() };
    assert!(format.generate(&format.start(Framing::Stream), Side::Client, &wish).unwrap().destructive);
}

#[test]
fn values_keep_to_ranges_enums_and_patterns() {
    let messages = many(
        "<int name='n' bits='16' signed='true' range='-3..70'/> <string name='w' until=';'><value is='on'/><value is='off'/></string>
         <string name='id' pattern='[A-C]{2}-[0-9]{3}'/>",
    );
    let all = |name| messages.iter().map(|message| format!("{:?}", value(message, name))).collect::<HashSet<_>>();
    assert!(messages.iter().all(|message| matches!(value(message, "n"), Value::Int(-3..=70))));
    assert!(all("n").len() > 10 && all("w").len() == 2 && all("id").len() > 40);
}

#[test]
fn every_branch_and_both_ways_of_an_optional_come_up() {
    let messages = many(
        "<int name='kind' bits='8'/> <int name='flag' bits='8' range='0..1'/>
         <choice name='c' on='kind'><struct name='a' when='7'/><struct name='b' when='90..99'/><struct name='d' when='200'/></choice>
         <optional name='o' test='flag == 1'><int name='x' bits='8'/></optional>",
    );
    let shape = |message: &Message| {
        let children = |name| message.tree.get(&path(message, name)).unwrap().children().to_vec();
        (children("c")[0].name().clone(), children("o").len())
    };
    assert_eq!(messages.iter().map(shape).collect::<HashSet<_>>().len(), 6);
}

#[test]
fn fields_that_share_a_length_or_fill_a_fixed_size_agree() {
    let messages = many(
        "<int name='n' bits='8'/><bytes name='key' size='n'/><bytes name='mask' size='n'/>
         <struct name='block' size='9'><int name='a' bits='8'/><repeat name='r'><int name='i' bits='16'/></repeat></struct>",
    );
    assert!(messages.iter().filter(|message| value(message, "n") != Value::Int(0)).count() > 50);
}

#[test]
fn varying_a_node_leaves_the_message_valid() {
    let format =
        of_fields("<repeat name='r' prefix='u8'><string name='s' prefix='u8'/></repeat><int name='z' bits='8'/>");
    let message = parse(&format, b"\x02\x01a\x07");
    let vary = |seed| format.vary(&message, &path(&message, "r"), &Wish { seed, fields: 50, ..Wish::default() });
    let contents: HashSet<_> = (0..20).map(|seed| vary(seed).unwrap()).collect();
    assert!(contents.len() > 10);
    for content in contents {
        parse(&format, &[&[content.len() as u8], &content[..], b"\x07"].concat());
    }
}
