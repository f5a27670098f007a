//! What a plan holds, in what order, and how aims narrow it.

mod support;

use midfuzz_core::case::{Blob, Case, Change, Edit, Series};
use midfuzz_core::codec::Framing::{Datagram, Stream};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::edit::apply;
use midfuzz_core::field::{Branch, BytesShape, IntForm, IntShape, Role, Shape};
use midfuzz_core::tree::{Node, Value};
use midfuzz_testlogic::{Aim, Options, Plan, algorithms, cwe};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use support::*;

fn cases(conversations: &[&Conversation], options: &Options) -> Vec<Case> {
    let plan = Plan::new(conversations, options).unwrap();
    assert_eq!((plan.case(Series::Systematic.id(0)), plan.case(Series::Systematic.id(plan.len() + 1))), (None, None));
    (1..=plan.len()).map(|number| plan.case(Series::Systematic.id(number)).unwrap()).collect()
}

fn changes(tree: Node, field: &str, options: &Options) -> Vec<Change> {
    let edits = cases(&[&conversation(Stream, &[&[tree]])], options).into_iter().flat_map(|case| case.edits);
    edits.filter(|edit| edit.path.to_string() == field).map(|edit| edit.change).collect()
}

fn only(field: Node) -> Vec<Change> {
    let name = field.name().to_string();
    changes(group("M", Shape::Struct, vec![text("head", "x", Some(1)), field]), &name, &Options::default())
}

fn aimed(field: Option<&str>, algorithms: &[&str]) -> Aim {
    Aim {
        field: field.map(Into::into),
        algorithms: algorithms.iter().map(|&name| name.into()).collect(),
        ..Aim::default()
    }
}

fn with(aims: Vec<Aim>) -> Options {
    Options { aims, ..Options::default() }
}

#[test]
fn every_algorithm_has_a_name_of_its_own_a_weakness_and_a_line_in_the_manual() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/algorithms.md")).unwrap();
    let mut names = HashSet::new();
    for algorithm in algorithms() {
        let cwes: Vec<_> = algorithm.cwes().iter().map(u32::to_string).collect();
        assert!(manual.contains(&format!("| `{}` | {} |", algorithm.name(), cwes.join(", "))), "{}", algorithm.name());
        assert_eq!(cwe(algorithm.name()), Some(algorithm.cwes()[0]));
        assert!(names.insert(algorithm.name().to_owned()));
    }
}

#[test]
fn a_small_field_gets_every_other_value_once() {
    let mut values: Vec<_> = only(int("level", 8, Role::Data, 3))
        .into_iter()
        .filter_map(|change| match change {
            Change::Int(value) => Some(value),
            _ => None,
        })
        .collect();
    values.sort();
    assert_eq!(values, (0..=255).filter(|value| *value != 3).collect::<Vec<_>>());
}

#[test]
fn a_wide_integer_meets_sign_sum_and_product_overflow() {
    let changes = only(int("quota", 32, Role::Data, 1000));
    for value in [0, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 0xffff_fff8, 0x4000_0001, (1 << 32) / 12 + 1, 65_536, 4999]
    {
        assert!(changes.contains(&Change::Int(value)), "{value:#x}");
    }
}

#[test]
fn a_buffer_grows_to_each_small_size_to_boundaries_and_past_its_length_field() {
    let changes = only(text("user", "ab/cd", Some(65_535)));
    for size in (2..300).chain([511, 512, 513, 999, 1000, 1001, 4096, 65_535, 65_536, 65_537]) {
        assert!(changes.contains(&Change::Bytes(Blob::repeated("A", size))), "{size}");
    }
    assert!(changes.contains(&Change::Bytes(Blob::repeated("ab/cd", 1000))));
    assert!(changes.contains(&Change::Splice { at: usize::MAX, remove: 0, insert: Blob::repeated("A", 1020) }));
}

#[test]
fn a_value_of_a_fixed_size_keeps_its_size() {
    let shape = Shape::Bytes(BytesShape { text: true, size: Some(24), ..BytesShape::default() });
    let changes = only(node("name", shape, Role::Data, Value::Bytes(vec![b'n'; 24].into())));
    assert!(changes.contains(&Change::Bytes(Blob::repeated("A", 24))));
    for change in changes {
        match &change {
            Change::Bytes(blob) => assert_eq!(blob.len(), 24),
            Change::Splice { at, remove, insert } => assert!(*remove == insert.len() && at + remove <= 24, "{change}"),
            _ => {}
        }
    }
}

#[test]
fn a_text_number_goes_negative_and_beyond_128_bits() {
    let shape = IntShape { form: IntForm::Text { radix: 10 }, min: 0, max: i128::MAX, range: None, named: vec![] };
    let changes = only(node("number", Shape::Int(shape), Role::Data, Value::Int(12)));
    for change in [Change::Raw(Blob::of("-1")), Change::Int(1 << 64), Change::Raw(Blob::repeated("9", 300))] {
        assert!(changes.contains(&change), "{change}");
    }
}

#[test]
fn floats_offsets_checksums_and_constants_are_each_made_wrong() {
    let floats = only(node("rate", Shape::Float { bits: 64 }, Role::Data, Value::Float(1.0)));
    assert!([f64::NAN, -0.0, f64::INFINITY].iter().all(|value| floats.contains(&Change::Float(value.to_bits()))));
    assert!(!floats.contains(&Change::Float(1.0_f64.to_bits())));
    assert_eq!(only(int("pointer", 16, Role::Offset, 0))[0], Change::Int(1), "it points at itself first");
    assert!(only(int("crc", 32, Role::Checksum, 77)).contains(&Change::Skew(1)));
    assert!(only(int("magic", 32, Role::Constant, 77)).contains(&Change::Int(78)));
}

#[test]
fn a_type_that_holds_itself_is_nested() {
    let typed = |mut node: Node| {
        Arc::make_mut(&mut node.field).type_name = Some("value".into());
        node
    };
    let inner = typed(group("inner", Shape::Struct, vec![int("tag", 8, Role::Data, 1)]));
    let outer = typed(group("outer", Shape::Struct, vec![int("tag", 8, Role::Data, 2), inner]));
    assert!(only(outer).contains(&Change::Nest { inner: "inner".parse().unwrap(), depth: 1100 }));
}

#[test]
fn a_destructive_branch_is_neither_built_nor_selected_unless_asked() {
    let names = ["GET", "PUT", "WIPE"];
    let branches = names.map(|name| Branch { name: name.into(), destructive: name == "WIPE" }).to_vec();
    let named = names.iter().zip(1..).map(|(&name, value)| (name.into(), value)).collect();
    let shape = Shape::Int(IntShape { form: IntForm::Fixed { bits: 8 }, min: 0, max: 255, range: None, named });
    let body = group("body", Shape::Choice(branches), vec![text("GET", "key", None)]);
    let tree = group("M", Shape::Struct, vec![node("kind", shape, Role::Selector, Value::Int(1)), body]);
    for destructive in [false, true] {
        let options = Options { destructive, ..Options::default() };
        let (kinds, bodies) = (changes(tree.clone(), "kind", &options), changes(tree.clone(), "body", &options));
        assert!(kinds.contains(&Change::Int(2)) && bodies.contains(&Change::Build(Some("PUT".into()))));
        assert_eq!(kinds.contains(&Change::Int(3)), destructive);
        assert_eq!(bodies.contains(&Change::Build(Some("WIPE".into()))), destructive);
    }
}

#[test]
fn words_come_from_the_user_and_from_the_recordings() {
    let options = Options { dictionary: vec!["letmein".into(), "31337".into()], ..Options::default() };
    let notes = changes(login(), "note", &options);
    assert!(["letmein", "ab/cd", "cd"].iter().all(|&word| notes.contains(&Change::Bytes(Blob::of(word)))));
    assert!(changes(login(), "quota", &options).contains(&Change::Int(31337)));
}

#[test]
fn a_short_run_touches_every_field_of_every_message() {
    let conversation = conversation(Stream, &[&[login(), list(&["a", "b"])]]);
    let cases = cases(&[&conversation], &Options::default());
    let touched: BTreeSet<_> = cases[..14].iter().map(|case| conversation.label(&case.edits[0])).collect();
    let fields = "LIST LIST.count LIST.items LIST.items.item LIST.items.item[1] LOGIN LOGIN.level LOGIN.note LOGIN.quota \
                  LOGIN.size LOGIN.user";
    assert!(touched.iter().eq(fields.split(' ')), "{touched:?}");
}

#[test]
fn a_message_that_another_conversation_sends_in_the_same_state_is_planned_once() {
    let one = conversation(Stream, &[&[login(), list(&["a"])]]);
    let other = conversation(Stream, &[&[login(), list(&["b"]), login()]]);
    let planned: BTreeSet<_> = cases(&[&one, &other], &Options::default())
        .iter()
        .map(|case| (case.conversation, case.edits[0].step))
        .collect();
    assert_eq!(planned, [(0, 1), (0, 2), (1, 2), (1, 3)].into());
}

#[test]
fn one_datagram_at_most_is_too_large_to_send() {
    let conversation = conversation(Datagram, &[&[login()]]);
    let message = &conversation.said(1).unwrap().message;
    let size = |case: &Case| apply(&Canned(vec![]), message, &Vec::from_iter(&case.edits)).unwrap().1.bytes.len();
    let sizes: Vec<_> = cases(&[&conversation], &Options::default()).iter().map(size).collect();
    assert_eq!(sizes.iter().filter(|size| **size > 65_507).count(), 1);
    assert!(sizes.contains(&0));
}

#[test]
fn systematic_and_random_cases_keep_within_the_aims() {
    let conversation = conversation(Stream, &[&[login(), list(&["a", "b"])]]);
    let items = Aim { state: Some("AFTER login".into()), message: Some("list".into()), ..aimed(Some("items"), &[]) };
    let options = with(vec![aimed(Some("login.USER"), &["Traversal"]), items]);
    let plan = Plan::new(&[&conversation], &options).unwrap();
    let random = (1..500).map(|number| plan.case(Series::Random.id(number)).unwrap());
    let mut labels = BTreeSet::new();
    for edit in cases(&[&conversation], &options).into_iter().chain(random).flat_map(|case| case.edits) {
        let shown = edit.change.to_string();
        assert!(edit.step == 2 || ["version", "null", "absent"].iter().any(|end| shown.contains(end)), "{shown}");
        labels.insert(conversation.label(&edit));
    }
    assert!(labels.iter().eq(["LIST.items", "LIST.items.item", "LIST.items.item[1]", "LOGIN.user"]), "{labels:?}");
}

#[test]
fn an_aim_that_fits_nothing_is_refused_with_a_suggestion() {
    let conversation = conversation(Stream, &[&[login()]]);
    for (aim, help) in [
        (aimed(Some("qouta"), &[]), "did you mean `quota`?"),
        (aimed(None, &["bufer"]), "did you mean `buffer`?"),
        (Aim { message: Some("LOGN".into()), ..Aim::default() }, "did you mean `LOGIN`?"),
        (Aim { state: Some("strat".into()), ..Aim::default() }, "did you mean `start`?"),
        (aimed(Some("quota"), &["traversal"]), "other algorithms"),
    ] {
        let error = Plan::new(&[&conversation], &with(vec![Aim::default(), aim])).err().unwrap();
        assert!(error.contains(help), "{error}");
    }
}

#[test]
fn the_seed_alone_decides_random_cases_and_the_fingerprint_shows_each_option() {
    let conversation = conversation(Stream, &[&[login()]]);
    let plan = |options: &Options| Plan::new(&[&conversation], options).unwrap();
    let random = |seed| {
        let plan = plan(&Options { seed, ..Options::default() });
        [1, 2, 3, u64::MAX].map(|number| plan.case(Series::Random.id(number)).unwrap())
    };
    assert!(random(1) == random(1) && random(1) != random(2));
    let options = [
        Options::default(),
        Options { seed: 1, ..Options::default() },
        Options { destructive: true, ..Options::default() },
        Options { dictionary: vec!["x".into()], ..Options::default() },
        with(vec![aimed(Some("user"), &[])]),
    ];
    assert_eq!(options.iter().map(|options| plan(options).fingerprint()).collect::<HashSet<_>>().len(), options.len());
}

#[test]
fn a_plan_with_nothing_to_send_has_no_case() {
    let plan = Plan::new(&[&conversation(Stream, &[&[]])], &Options::default()).unwrap();
    assert!(plan.is_empty() && plan.case(Series::Random.id(1)).is_none());
}

#[test]
fn no_case_of_a_two_megabyte_message_holds_a_copy_of_it() {
    let payload =
        node("payload", Shape::Bytes(BytesShape::default()), Role::Data, Value::Bytes(vec![7; 2 << 20].into()));
    let conversation = conversation(Stream, &[&[group("M", Shape::Struct, vec![payload])]]);
    let cases = cases(&[&conversation], &Options::default());
    assert!((5_000..20_000).contains(&cases.len()), "{}", cases.len());
    assert!(cases.iter().all(|case| format!("{case:?}").len() < 4000));
}

#[test]
fn each_of_thousands_of_fields_and_items_has_its_turn_in_the_first_round() {
    let fields = (0..1000).map(|at| int(&format!("f{at}"), 8, Role::Data, 1));
    let items = group("items", Shape::Repeat, (0..3000).map(|at| int("item", 16, Role::Data, at)).collect());
    let conversation = conversation(Stream, &[&[group("M", Shape::Struct, fields.chain([items]).collect())]]);
    let plan = Plan::new(&[&conversation], &Options::default()).unwrap();
    let first = |number| -> Edit { plan.case(Series::Systematic.id(number)).unwrap().edits.remove(0) };
    assert_eq!((1..=4002).map(|number| first(number).path).collect::<HashSet<_>>().len(), 4002);
    assert!(plan.len() < 350_000, "later items are tested briefly, but there are {} cases", plan.len());
}
