//! Shrinking, thresholds, probing and packing, against targets that are closures.

mod support;

use midfuzz_core::case::{Blob, Case, Change, Edit, Series};
use midfuzz_core::codec::Framing::Stream;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_core::script::Script;
use midfuzz_core::tree::Value;
use midfuzz_testlogic::{Prober, pack, reduce, shrink, threshold};
use std::sync::Arc;
use support::*;

/// LOGIN is step 1 and LIST step 2; a second channel opens at step 3.
fn recorded() -> Conversation {
    conversation(Stream, &[&[login(), list(&["one", "two", "three", "four"])], &[list(&["other"])]])
}

fn edit(step: usize, path: &str, change: Change) -> Edit {
    Edit { step, path: path.parse().unwrap(), change }
}

fn case(number: u64, edits: Vec<Edit>) -> Case {
    Case { id: Series::Systematic.id(number), conversation: 0, algorithm: "buffer".into(), edits }
}

fn grown(path: &str, size: usize) -> Edit {
    edit(1, path, Change::Bytes(Blob::repeated("A", size)))
}

fn quota(value: i128) -> Case {
    case(1, vec![edit(1, "quota", Change::Int(value))])
}

/// The leaves of this name, as the target gets them.
fn received(case: &Case, name: &str) -> Vec<Value> {
    let mut values = Vec::new();
    for sent in Script::new(recorded(), Arc::new(Canned(vec![])), None).render(case, &[]).unwrap() {
        sent.edited.tree.walk(&mut |_, node| values.extend((**node.name() == *name).then(|| node.value.clone())));
    }
    values
}

/// A number's value or a string's length.
fn measure(case: &Case, name: &str) -> Option<i128> {
    match received(case, name).first()? {
        Value::Int(value) => Some(*value),
        Value::Bytes(bytes) => Some(bytes.len() as i128),
        _ => None,
    }
}

fn edge(case: Case, fails: impl Fn(&Case) -> bool) -> Option<String> {
    assert!(fails(&case));
    let (found, cases) = threshold(&[&recorded()], &[case], &mut |cases| Some(fails(&cases[0])))?;
    assert!(fails(&cases[0]));
    Some(found.to_string())
}

#[test]
fn the_cases_that_matter_are_found_among_thousands_in_few_trials() {
    for (needed, most_trials) in [(&[5000][..], 1), (&[17], 15), (&[17, 5000], 17), (&[300, 2900], 30)] {
        let mut trials = 0;
        let left = reduce((1..=5000).map(|number| case(number, vec![])).collect(), &mut |cases| {
            trials += 1;
            Some(needed.iter().all(|number| cases.iter().any(|case| case.id.number == *number)))
        });
        assert_eq!(left.iter().map(|case| case.id.number).collect::<Vec<_>>(), needed);
        assert!(trials <= most_trials, "{trials} trials for {needed:?}");
    }
}

#[test]
fn a_failure_that_takes_many_cases_keeps_just_enough() {
    let left = reduce((1..=400).map(|number| case(number, vec![])).collect(), &mut |cases| Some(cases.len() >= 50));
    assert_eq!(left.len(), 50);
}

fn overflows_with_item_three(cases: &[Case]) -> bool {
    let has_item = |case| received(case, "item").contains(&Value::Bytes("three".into()));
    cases.iter().any(|case| measure(case, "user") > Some(255) && has_item(case))
}

fn noisy() -> Vec<Case> {
    let long = edit(1, "user", Change::Bytes(Blob::repeated("%s", 30_000)));
    vec![quota(1), case(2, vec![edit(1, "level", Change::Int(9)), long, edit(2, "count", Change::Skew(1))]), quota(2)]
}

#[test]
fn shrinking_leaves_only_the_case_edit_messages_items_and_bytes_that_matter() {
    let (conversation, mut asked) = (recorded(), Vec::new());
    let small = shrink(&[&conversation], noisy(), &mut |cases| {
        assert!(!asked.contains(&cases.to_vec()));
        asked.push(cases.to_vec());
        Some(overflows_with_item_three(cases))
    });
    let [case] = &small[..] else { panic!("{small:?}") };
    assert_eq!((case.id.number, &case.edits[..2]), (2, &[grown("user", 256), edit(3, "", Change::Drop)][..]));
    assert_eq!(received(case, "item"), [Value::Bytes("three".into())]);
    assert_eq!((measure(case, "note"), measure(case, "level")), (Some(0), Some(3)));
    assert!(asked.len() < 50, "{} trials", asked.len());
}

#[test]
fn whenever_the_budget_ends_the_result_still_fails() {
    for budget in 0..40 {
        let mut trials = 0;
        let small = shrink(&[&recorded()], noisy(), &mut |cases| {
            trials += 1;
            (trials <= budget).then(|| overflows_with_item_three(cases))
        });
        assert!(overflows_with_item_three(&small) && trials <= budget + 1, "budget {budget}");
    }
}

#[test]
fn a_string_is_trimmed_to_the_part_that_matters() {
    let failing = case(1, vec![edit(1, "user", Change::Bytes(Blob::of("some %n text")))]);
    let small = shrink(&[&recorded()], vec![failing], &mut |cases| {
        Some(
            matches!(received(&cases[0], "user").first(), Some(Value::Bytes(user)) if user.windows(2).any(|two| two == b"%n")),
        )
    });
    assert_eq!(small[0].edits[0].change, Change::Bytes(Blob::of("%n")));
}

#[test]
fn a_threshold_is_found_upwards_and_downwards_for_each_measure() {
    let found = |edit: Edit, fails: &dyn Fn(&Case) -> bool| edge(case(1, vec![edit]), fails).unwrap();
    let long = found(grown("user", 65_535), &|case| measure(case, "user") >= Some(256));
    assert_eq!(long, "length of LOGIN.user: passes at 255, fails at 256");
    let appended = Change::Splice { at: usize::MAX, remove: 0, insert: Blob::repeated("xyz", 900) };
    assert!(found(edit(1, "user", appended), &|case| measure(case, "user") > Some(1000)).ends_with("fails at 1001"));
    let short = found(grown("user", 0), &|case| measure(case, "user") < Some(3));
    assert_eq!(short, "length of LOGIN.user: passes at 3, fails at 2");
    let low = found(edit(1, "quota", Change::Int(0)), &|case| measure(case, "quota") < Some(77));
    assert_eq!(low, "value of LOGIN.quota: passes at 77, fails at 76");
    let high = found(edit(1, "quota", Change::Int(0xffff_ffff)), &|case| measure(case, "quota") >= Some(1 << 31));
    assert!(high.ends_with("passes at 2147483647, fails at 2147483648"));
    let many = found(edit(2, "items.item", Change::Repeat(500)), &|case| received(case, "item").len() > 33);
    assert_eq!(many, "count of LIST.items.item: passes at 32, fails at 33");
    let off = found(edit(1, "size", Change::Skew(900)), &|case| matches!(case.edits[0].change, Change::Skew(9..)));
    assert_eq!(off, "error of LOGIN.size: passes at 8, fails at 9");
    let brackets = Change::Bytes(Blob::repeated("[", 2000).then("1", 1).then("]", 2000));
    let deep = found(edit(1, "user", brackets), &|case| measure(case, "user") > Some(129));
    assert_eq!(deep, "depth of LOGIN.user: passes at 64, fails at 65");
}

#[test]
fn there_is_no_threshold_where_one_value_or_the_content_fails() {
    assert_eq!(edge(quota(4242), |case| measure(case, "quota") == Some(4242)), None);
    assert_eq!(edge(case(1, vec![grown("user", 300)]), |_| true), None);
    let word = case(1, vec![edit(1, "user", Change::Bytes(Blob::of("a magic word")))]);
    assert_eq!(edge(word, |case| measure(case, "user") >= Some(12)), None);
    assert_eq!(threshold(&[&recorded()], &[quota(90_000)], &mut |_| None), None);
}

#[test]
fn an_edit_that_the_fault_does_not_need_gives_no_threshold() {
    let plainer = case(1, vec![grown("user", 0), edit(1, "quota", Change::Int(4242))]);
    // The recorded name is accepted, and so is none.
    let is_accepted = |case: &Case| case.edits.len() == 1 || measure(case, "user") == Some(0);
    assert_eq!(edge(plainer, |case| measure(case, "quota") == Some(4242) && is_accepted(case)), None);
}

/// The values that a prober asks about, after it has seen these.
fn probed(seen: &[i128], answer: impl Fn(i128) -> Answer) -> Vec<i128> {
    let (conversation, mut prober) = (recorded(), Prober::new(5));
    let outcome = |case: Case| {
        let answer = answer(measure(&case, "quota").unwrap());
        Outcome { case, verdict: Verdict::Pass, answer, micros: 0, differences: vec![], transcript: None }
    };
    seen.iter().for_each(|&value| prober.observe(&conversation, &outcome(quota(value))));
    let mut asked = Vec::new();
    while let Some(case) = prober.next() {
        assert_eq!(case.id, Series::Reactive.id(5 + asked.len() as u64));
        asked.extend(measure(&case, "quota"));
        prober.observe(&conversation, &outcome(case));
    }
    asked
}

#[test]
fn the_prober_closes_in_on_each_change_of_answer_whatever_the_order() {
    let answer = |value| match value {
        ..77 => Answer::Other,
        77..=31_337 => Answer::Usual,
        _ => Answer::Closed,
    };
    let asked = probed(&[0, 16, 128, 20_000, 65_536, 1 << 31], answer);
    assert!((74..=79).chain(31_335..=31_340).all(|value| asked.contains(&value)) && asked.len() < 40, "{asked:?}");
    assert_eq!(asked, probed(&[1 << 31, 128, 65_536, 0, 20_000, 16], answer));
    assert_eq!(probed(&[0, 16, 1 << 31], |_| Answer::Usual), []);
}

#[test]
fn a_target_that_answers_at_random_gets_a_bounded_number_of_probes() {
    let asked = probed(&[1 << 31, 5, 6], |value| {
        [Answer::Usual, Answer::Other, Answer::Silent][(value * value / 7 % 3) as usize]
    });
    assert!((1..=200).contains(&asked.len()), "{}", asked.len());
}

#[test]
fn only_buffers_of_different_fields_that_fit_their_lengths_share_a_case() {
    let item = edit(2, "items.item", Change::Bytes(Blob::repeated("A", 200)));
    let edits = [
        grown("user", 300),
        grown("user", 400),
        grown("note", 300),
        item,
        grown("user", 65_536),
        grown("note", 65_400),
    ];
    let cases: Vec<_> = edits.into_iter().map(|edit| case(1, vec![edit])).chain([quota(7)]).collect();
    assert_eq!(pack(&[&recorded()], &cases, 4), [vec![0, 2, 3], vec![1], vec![4], vec![5], vec![6]]);
    assert_eq!(pack(&[&recorded()], &cases, 2)[..2], [vec![0, 2], vec![1, 3]]);
    assert_eq!(pack(&[&recorded()], &cases, 1).len(), cases.len());
}
