//! The guide, with the real codec, against targets that are functions of the bytes that they are sent.

use midfuzz_core::case::{Case, Change, Edit, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::coverage::{Comparison, Hit, Operands};
use midfuzz_core::edit::apply;
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_core::script::Script;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;
use midfuzz_testlogic::{Aim, Guide, Options, Plan, Reach};
use std::sync::Arc;

const CONNECT: &[u8] = b"\x10\x12\0\x04MQTT\x04\x02\x01\x3c\0\x06sensor";
const QUERY: &[u8] = b"\x12\x34\x01\x20\0\x01\0\0\0\0\0\0\x07example\x04test\0\0\x21\0\x03";

type Seen = (Vec<Hit>, Vec<Operands>);

struct Bench {
    script: Script,
    plan: Plan,
    guide: Guide,
    cases: u64,
}

impl Bench {
    fn new(format: &str, message: &'static [u8], aims: Vec<Aim>) -> Bench {
        let format = Format::load(format, ".".as_ref()).unwrap();
        let events = [Traffic::Open { endpoint: 0, framing: Framing::Datagram }, Traffic::Data(message.into())];
        let events = events.map(|what| Captured { micros: 0, channel: 0, by: Side::Client, what }).into();
        let conversation =
            Conversation::frame(&Recording { name: "a".into(), target: Side::Server, events }, &format, None);
        assert!(conversation.sent().all(|(_, said)| said.unfit.is_none()));
        let plan = Plan::new(&[&conversation], &Options { aims, ..Options::default() }).unwrap();
        let script = Script::new(conversation, Arc::new(format), None);
        let mut guide = Guide::new(&plan, vec![script.clone()], 1, true).unwrap();
        guide.begin(0, &[vec![(0, 1)]], true);
        Bench { script, plan, guide, cases: 0 }
    }

    /// One guided case, and its bytes.
    fn step(&mut self, target: impl FnOnce(&[u8]) -> Seen) -> (Case, Bytes) {
        self.cases += 1;
        let case = self.guide.next(&self.plan, Series::Guided.id(self.cases)).unwrap();
        let (message, edits) =
            (&self.script.conversation.said(1).unwrap().message, case.edits.iter().collect::<Vec<_>>());
        let bytes = apply(&*self.script.codec, message, &edits).unwrap().1.bytes;
        let (hits, operands) = target(&bytes);
        let noted = operands.into_iter().filter(|_| self.guide.wants_comparisons(case.id));
        let comparisons: Vec<_> = noted.map(|operands| Comparison { site: 1, operands }).collect();
        let (verdict, answer) = (Verdict::Pass, Answer::Usual);
        let outcome = Outcome { case, verdict, answer, micros: 1, differences: vec![], transcript: None };
        self.guide.observe(&self.plan, &outcome, &hits, &comparisons);
        (outcome.case, bytes)
    }
}

fn integers(width: u8, wanted: u64, present: u64) -> Operands {
    Operands::Integers { width, constant: true, values: [wanted, present] }
}

#[test]
fn the_other_operand_is_put_where_the_first_came_from_however_that_is_spelled() {
    let strings = |present: &[u8], wanted: &[u8]| Operands::Bytes([present.into(), wanted.into()]);
    let table: [(&str, &[u8], Operands, &[u8]); 10] = [
        ("mqtt", CONNECT, integers(4, 0xbe71, 0x013c), b"\x02\xbe\x71\0\x06"),
        ("mqtt", CONNECT, integers(2, 0xbe71, 0x3c01), b"\x02\x71\xbe\0\x06"),
        ("mqtt", CONNECT, integers(4, 0x5a59_5857, 0x6f73_6e65), b"sWXYZr"),
        (
            "mqtt",
            CONNECT,
            strings(b"SENSOR", b"administrator"),
            b"\x10\x19\0\x04MQTT\x04\x02\x01\x3c\0\x0dadministrator",
        ),
        ("mqtt", CONNECT, integers(8, 11, 6), b"\0\x0bsensorAAAAA"),
        ("dns", QUERY, integers(4, 0x7172_7374, 0x0021_0003), b"test\0qrst"),
        ("lines", b"SET -70 x\n", integers(4, -91_827i32 as u32 as u64, -70i32 as u32 as u64), b"SET -91827 x"),
        ("lines", b"SET id=3fa9;\n", integers(4, 0xc0de77, 0x3fa9), b"id=c0de77;"),
        ("raw", b"ab\xfe\xffcd", integers(8, -30_000i64 as u64, -2i64 as u64), b"ab\xd0\x8acd"),
        ("raw", b"GO", strings(b"GO\0\0\0\0", b"LAUNCH"), b"LAUNCH"),
    ];
    for (format, message, operands, wanted) in table {
        let mut bench = Bench::new(format, message, vec![]);
        let mut cases = (0..40).map(|_| bench.step(|_| (vec![(0, 1)], vec![operands.clone()])));
        let has_it = |bytes: &[u8]| bytes.windows(wanted.len()).any(|part| part == wanted);
        assert!(
            cases.any(|(case, bytes)| &*case.algorithm == "comparison" && has_it(&bytes)),
            "{format}: {operands:?}"
        );
    }
}

#[test]
fn a_word_that_the_target_compares_with_something_else_joins_the_dictionary() {
    let mut bench = Bench::new("lines", b"GET a\n", vec![]);
    let target = |_: &[u8]| (vec![(0, 1)], vec![Operands::Bytes([b"7d0e".into(), b"backstage".into()])]);
    assert!((0..3000).any(|_| bench.step(target).1.windows(9).any(|part| part == b"backstage")));
}

/// Finds something new in one case of five, and compares pieces of what it is sent.
fn restless(bytes: &[u8]) -> Seen {
    let sum = bytes.iter().fold(7u32, |sum, byte| sum.wrapping_mul(31).wrapping_add((*byte).into())) >> 3;
    let piece = &bytes[sum as usize % bytes.len().max(1)..];
    let value = piece.iter().take(2).fold(0, |value, byte| value << 8 | u64::from(*byte));
    let strings = Operands::Bytes([piece.iter().take(3).copied().collect(), b"other".into()]);
    (
        vec![(if sum.is_multiple_of(5) { sum % 60_000 } else { 0 }, 1)],
        vec![integers(2, (sum % 9000).into(), value), strings],
    )
}

#[test]
fn cases_built_on_one_another_can_all_be_encoded_and_stay_small() {
    let count = if std::env::var_os("MIDFUZZ_FULL").is_some() { 30_000 } else { 250 };
    let http: &[u8] = b"POST /a?b=1 HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n\r\nhi";
    for (format, message) in [("mqtt", CONNECT), ("dns", QUERY), ("http", http), ("json", br#"{"a":[1,"b",null]}"#)] {
        let (mut bench, mut deepest, mut splices) = (Bench::new(format, message, vec![]), 0, 0);
        for _ in 0..count {
            let (case, bytes) = bench.step(restless);
            // A kept case may have grown by 16 KiB, and one that is built on it by as much again.
            assert!(bytes.len() < 33 << 10 && case.edits.len() <= 64, "{case:?}");
            (deepest, splices) = (deepest.max(case.edits.len()), splices + usize::from(&*case.algorithm == "splice"));
            // An edit on top of a path that leads out could make it name another file.
            let leads_out = |edit: &Edit| format!("{:?}", edit.change).contains("proc/version");
            if let Some(at) =
                case.edits.iter().position(|edit| leads_out(edit) && !matches!(edit.change, Change::Wire { .. }))
            {
                assert!(case.edits[at + 1..].iter().all(|later| later.path != case.edits[at].path), "{case:?}");
            }
        }
        assert!(deepest > 4 && splices > 0, "{format}: {deepest} edits, {splices} splices");
    }
}

#[test]
fn guided_cases_keep_within_the_aims() {
    let mut bench = Bench::new("mqtt", CONNECT, vec![Aim { field: Some("client_id".into()), ..Aim::default() }]);
    let edits: Vec<Edit> = (0..200).flat_map(|_| bench.step(restless).0.edits).collect();
    assert!(edits.len() > 200 && edits.iter().all(|edit| edit.path.ends_like("client_id")));
}

#[test]
fn one_guide_builds_on_what_another_has_kept_and_does_not_gain_it_again() {
    let target = |bytes: &[u8]| {
        let passed = bytes.ends_with(b"sesame");
        (vec![(u32::from(passed), 1)], vec![Operands::Bytes([b"sensor".into(), b"sesame".into()])])
    };
    let [mut first, mut second] = [(); 2].map(|()| Bench::new("mqtt", CONNECT, vec![]));
    (0..40).for_each(|_| _ = first.step(target));
    let (gains, mut reach) = (first.guide.take_gains(), Reach::default());
    assert!(gains.iter().all(|gain| reach.add(gain)) && reach.count() == 2);
    gains.iter().filter(|gain| gain.has_case()).for_each(|gain| second.guide.adopt(gain, false));
    let mute = |bytes: &[u8]| (target(bytes).0, vec![]);
    assert!((0..200).filter(|_| second.step(mute).1.ends_with(b"sesame")).count() > 3);
    assert!(!second.guide.take_gains().iter().any(|gain| gain.has_case()));
}
