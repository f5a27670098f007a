//! `Codec::build` makes content that is valid, and that the rest of the message agrees with.

use crate::support::*;
use midfuzz_core::case::Change;
use midfuzz_core::codec::Codec;
use std::collections::BTreeSet;

#[test]
fn every_branch_of_every_format_builds_and_parses_back() {
    let (mut names, mut properties, mut records) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (format, seed) in seeds() {
        for message in explore(&format, &seed) {
            names.extend((format.name() == "mqtt").then(|| message.name.clone()));
            message.tree.walk(&mut |path, node| match path.parent() {
                Some(parent) if parent.ends_like("property.is") => _ = properties.insert(node.name().clone()),
                Some(parent) if parent.ends_like("record.data") => _ = records.insert(node.name().clone()),
                _ => {}
            });
        }
    }
    assert_eq!((names.len(), properties.len(), records.len()), (15, 27, 30));
}

#[test]
fn another_packet_gets_its_own_type_flags_and_name() {
    let mqtt = load("mqtt");
    let mut message = parse(&mqtt, b"\x32\x06\0\x01t\0\x07x");
    mqtt.build(&mut message, &"body".parse().unwrap(), Some("SUBSCRIBE")).unwrap();
    assert_eq!(&*message.name, "SUBSCRIBE");
    assert_eq!(mqtt.encode(&message).unwrap().bytes, &b"\x82\x06\0\x01\0\x01a\0"[..]);
}

#[test]
fn an_optional_sets_the_flag_that_announces_it() {
    let mqtt = load("mqtt");
    let built = change(&mqtt, &parse(&mqtt, CONNECT_4), "user", Change::Build(None));
    assert_eq!(built.bytes, &b"\x10\x10\0\x04MQTT\x04\x82\0\x3c\0\x01a\0\x01a"[..]);
}

#[test]
fn a_branch_that_cannot_be_built_leaves_the_message_as_it_was() {
    let format = of_fields(
        "<choice name='c' on='$sender'><int name='a' when='client' bits='8'/><int name='b' bits='8'/></choice>",
    );
    let mut message = parse(&format, b"x");
    for (branch, why) in [("b", "no field can select `b`"), ("zz", "no branch `zz`")] {
        let error = format.build(&mut message, &"c".parse().unwrap(), Some(branch)).unwrap_err();
        assert!(error.0.contains(why), "{error}");
    }
    assert_eq!(message, parse(&format, b"x"));
}
