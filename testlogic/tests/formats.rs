//! Plans for the built-in formats, with every case encoded by the real codec.

use midfuzz_core::case::{Case, Change, Edit, Series};
use midfuzz_core::codec::{Codec, EditError, Framing};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::edit::apply;
use midfuzz_core::insert::parse_whole;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::script::Script;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;
use midfuzz_testlogic::{Aim, Options, Plan};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// What `mosquitto_pub -t a/b -m hi -q 1` exchanges with a broker.
const MQTT: [&[u8]; 5] = [
    b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0",
    b"\x20\x02\0\0",
    b"\x32\x09\0\x03a/b\0\x01hi",
    b"\x40\x02\0\x01",
    b"\xe0\0",
];
const MQTT_5: [&[u8]; 5] = [
    b"\x10\x10\0\x04MQTT\x05\x02\0\x3c\x03\x21\0\x14\0\0",
    b"\x20\x06\0\0\x03\x22\0\x0a",
    b"\x32\x0a\0\x03a/b\0\x01\0hi",
    b"\x40\x02\0\x01",
    b"\xe0\0",
];
const DNS: [&[u8]; 2] = [
    b"\x12\x34\x01\x20\0\x01\0\0\0\0\0\x01\x07example\x04test\0\0\x01\0\x01\
      \0\0\x29\x04\xd0\0\0\0\0\0\x0c\0\x0a\0\x08\x01\x02\x03\x04\x05\x06\x07\x08",
    b"\x12\x34\x85\x80\0\x01\0\x01\0\0\0\0\x07example\x04test\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\0\0\x04\x7f\0\0\x01",
];
const LINES: [&[u8]; 4] = [b"USER ann\r\n", b"OK\r\n", b"GET docs/a.txt 10\r\n", b"OK\r\n"];
const RAW: [&[u8]; 2] = [b"\x01\0\x05hello\xff\x10", b"\0"];

struct Planned {
    format: Format,
    conversation: Conversation,
    plan: Plan,
}

impl Planned {
    /// The client speaks first, and the sides take turns.
    fn new(format: &str, framing: Framing, messages: &[&'static [u8]]) -> Planned {
        let format = Format::load(format, ".".as_ref()).unwrap();
        let said =
            messages.iter().map(|&bytes| Traffic::Data(bytes.into())).zip([Side::Client, Side::Server].repeat(9));
        let all = [(Traffic::Open { endpoint: 0, framing }, Side::Client)].into_iter().chain(said);
        let events = all.map(|(what, by)| Captured { micros: 0, channel: 0, by, what }).collect();
        let conversation =
            Conversation::frame(&Recording { name: "test".into(), target: Side::Server, events }, &format, None);
        assert!(conversation.sent().chain(conversation.replies()).all(|(_, said)| said.unfit.is_none()));
        let plan = Plan::new(&[&conversation], &Options::default()).unwrap();
        Planned { format, conversation, plan }
    }

    fn all() -> [Planned; 5] {
        [
            Planned::new("mqtt", Framing::Stream, &MQTT),
            Planned::new("mqtt", Framing::Stream, &MQTT_5),
            Planned::new("dns", Framing::Datagram, &DNS),
            Planned::new("lines", Framing::Stream, &LINES),
            Planned::new("raw", Framing::Stream, &RAW),
        ]
    }

    fn systematic(&self) -> impl Iterator<Item = Case> {
        (1..=self.plan.len()).map(|number| self.plan.case(Series::Systematic.id(number)).unwrap())
    }

    fn encode(&self, case: &Case, step: usize) -> Result<Bytes, EditError> {
        let edits: Vec<&Edit> = case.edits.iter().filter(|edit| edit.step == step).collect();
        Ok(apply(&self.format, &self.conversation.said(step).unwrap().message, &edits)?.1.bytes)
    }

    fn messages(&self) -> Vec<Bytes> {
        self.systematic().filter_map(|case| self.encode(&case, case.edits[0].step).ok()).collect()
    }
}

#[test]
fn every_case_changes_its_message_and_nearly_all_can_be_encoded_and_differ() {
    for planned in Planned::all() {
        let (mut seen, mut refused, mut repeated) = (HashMap::new(), Vec::new(), Vec::new());
        for case in planned.systematic() {
            let (step, name) = (case.edits[0].step, planned.conversation.describe(&case));
            match planned.encode(&case, step) {
                Ok(bytes) => {
                    assert_ne!(bytes, planned.conversation.said(step).unwrap().bytes, "{name}");
                    repeated.extend(seen.insert((step, bytes), name.clone()).map(|other| format!("{other} = {name}")));
                }
                Err(error) => refused.push(error.0),
            }
        }
        let few = planned.plan.len() as usize / 200;
        assert!(refused.len() <= few && repeated.len() <= few, "{refused:#?} {repeated:#?}");
    }
}

#[test]
fn nearly_every_random_stack_can_be_encoded() {
    let count = if std::env::var_os("MIDFUZZ_FULL").is_some() { 100_000 } else { 1000 };
    for planned in Planned::all() {
        let cases = (1..=count).map(|number| planned.plan.case(Series::Random.id(number)).unwrap());
        let refusals =
            cases.filter_map(|case| case.edits.iter().find_map(|edit| planned.encode(&case, edit.step).err()));
        let refusals: Vec<_> = refusals.collect();
        assert!(refusals.len() as u64 <= count / 100, "{:?}: {refusals:#?}", planned.format);
    }
}

#[test]
fn one_publish_gives_thousands_of_cases_few_of_them_large_and_every_kind_of_packet() {
    let messages = Planned::new("mqtt", Framing::Stream, &MQTT).messages();
    let over = |size| messages.iter().filter(|bytes| bytes.len() > size).count();
    assert!((5_000..30_000).contains(&messages.len()), "{}", messages.len());
    assert!(over(1 << 16) < messages.len() / 100 && (1..10).contains(&over(1 << 20)));
    assert_eq!(messages.iter().map(|bytes| bytes[0] >> 4).collect::<BTreeSet<_>>().len(), 16);
}

#[test]
fn a_query_with_no_pointer_gets_a_name_that_points_at_itself() {
    let messages = Planned::new("dns", Framing::Datagram, &DNS).messages();
    assert!(messages.iter().any(|bytes| bytes.get(25..27) == Some(b"\xc0\x19")));
}

#[test]
fn a_branch_that_no_field_can_select_is_not_planned() {
    let post = b"POST /a HTTP/1.1\r\nContent-Length: 3\r\n\r\na=b";
    let Planned { format, conversation, plan } = Planned::new("http", Framing::Stream, &[post]);
    let message = &conversation.sent().next().unwrap().1.message;
    let unbuilt = |plan: &Plan| {
        let cases = (1..=plan.len()).map(|number| plan.case(Series::Systematic.id(number)).unwrap());
        let fails = |edit: &Edit| match &edit.change {
            Change::Build(branch) => format.build(&mut message.clone(), &edit.path, branch.as_deref()).is_err(),
            _ => false,
        };
        cases.filter(|case| fails(&case.edits[0])).count() as u64
    };
    let script = Script::new(conversation.clone(), Arc::new(format.clone()), None);
    let sifted = Plan::of_scripts(&[script], &Options::default()).unwrap();
    assert!(unbuilt(&plan) > 0);
    assert_eq!(unbuilt(&sifted), 0);
}

#[test]
fn messages_and_fields_that_no_client_sent_are_generated_valid() {
    let Planned { format, conversation, .. } = Planned::new("mqtt", Framing::Stream, &MQTT_5);
    let scripts = [Script::new(conversation, Arc::new(format.clone()), None)];
    let aims = vec![Aim { algorithms: vec!["generation".into()], ..Aim::default() }];
    let (plan, mut seen) =
        (Plan::of_scripts(&scripts, &Options { aims, ..Options::default() }).unwrap(), BTreeSet::new());
    for case in (1..=plan.len()).map(|number| plan.case(Series::Systematic.id(number)).unwrap()) {
        for sent in scripts[0].render(&case, &[]).unwrap() {
            let read = parse_whole(&format, &mut sent.original.variables.clone(), Side::Client, &sent.bytes);
            assert!(!read.is_unparsed(), "{case:?}");
            read.tree.walk(&mut |_, node| _ = seen.insert(node.name().to_string()));
        }
    }
    for name in ["SUBSCRIBE", "UNSUBSCRIBE", "AUTH", "will", "user_property"] {
        assert!(seen.contains(name), "{name} is not in {seen:?}");
    }
}
