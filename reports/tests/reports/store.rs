//! What is put into the store comes out again, and is counted right.

use crate::data::*;
use midfuzz_core::Side;
use midfuzz_core::case::{Blob, Change, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::finding::Threshold;
use midfuzz_core::outcome::{Difference, Verdict};
use midfuzz_reports::{Filter, RunInfo, Store, VerdictKind};
use serde_json::json;
use tempfile::tempdir;

#[test]
fn every_kind_of_edit_and_verdict_reads_back() {
    let dir = tempdir().unwrap();
    let every_byte = Blob::of((0..=255).collect::<Vec<u8>>()).then("\"bytes\":\"\\\u{1}", usize::MAX);
    let changes = [
        Change::Int(i128::MIN),
        Change::Float(u64::MAX),
        Change::Bytes(every_byte.clone()),
        Change::Skew(-1),
        Change::Raw(Blob::default()),
        Change::Splice { at: usize::MAX, remove: 0, insert: every_byte.clone() },
        Change::Remove,
        Change::Repeat(3),
        Change::Swap,
        Change::Nest { inner: "x[2].y".parse().unwrap(), depth: 9 },
        Change::Build(Some("12 \"bytes\": \u{1}\u{2}\\".into())),
        Change::Cut,
        Change::Wire { at: 0, remove: 1, insert: Blob::of("-7e1") },
        Change::Drop,
    ];
    let verdicts = [
        Verdict::Pass,
        Verdict::Fail(crash().into()),
        Verdict::Inconclusive("a\0b".into()),
        Verdict::NotRun("".into()),
    ];
    let series =
        [Series::Systematic, Series::Random, Series::Reactive, Series::Packed, Series::Shrunk, Series::Baseline];
    let mut rows: Vec<Row> = Vec::new();
    for (at, change) in changes.iter().enumerate() {
        let edits = vec![edit(at, "bytes.insert[1].é", change.clone()), edit(0, "", Change::Cut)];
        let mut outcome = outcome(case(series[at % 6].id(at as u64 + 1), edits), verdicts[at % 4].clone());
        outcome.differences = vec![Difference { step: 1, at, remove: 2, insert: vec![0, 255, b'"'].into() }];
        outcome.transcript =
            (at % 3 == 0).then(|| transcript(Framing::Stream, vec![(Side::Client, said("A", [255], true))]));
        rows.push((outcome, (at % 4 == 1).then_some(7)));
    }
    let mut found = finding(7, vec![rows[1].0.case.clone()], Vec::new());
    found.threshold =
        Some(Threshold { field: "x".into(), measure: "value".into(), passes: i128::MAX, fails: i128::MIN });
    create(dir.path()).put(&rows, std::slice::from_ref(&found)).unwrap();

    let store = Store::open(dir.path()).unwrap();
    rows.sort_by_key(|(outcome, _)| outcome.case.id);
    assert_eq!(select(&store, Filter::default()), rows);
    assert_eq!(store.outcome(rows[3].0.case.id).unwrap().as_ref(), Some(&rows[3]));
    assert_eq!(store.outcome(Series::Systematic.id(u64::MAX)).unwrap(), None);
    assert_eq!(
        (store.findings().unwrap(), store.info().unwrap(), store.inputs().unwrap()),
        (vec![found], info(), inputs())
    );
}

#[test]
fn a_later_verdict_or_finding_replaces_the_earlier_one() {
    let dir = tempdir().unwrap();
    let mut store = create(dir.path());
    let mut failed = numbered(1, Verdict::Fail(crash().into()));
    failed.transcript = Some(transcript(Framing::Stream, Vec::new()));
    store.put(&[(failed, Some(1))], &[finding(1, Vec::new(), Vec::new())]).unwrap();
    let (passed, proved) = ((numbered(1, Verdict::Pass), None), finding(1, vec![random(1).0.case], Vec::new()));
    store.put(std::slice::from_ref(&passed), std::slice::from_ref(&proved)).unwrap();
    assert_eq!((select(&store, Filter::default()), store.findings().unwrap()), (vec![passed], vec![proved]));
}

#[test]
fn the_cases_of_a_removed_finding_pass_to_the_one_it_joins() {
    let dir = tempdir().unwrap();
    let mut store = create(dir.path());
    let rows = [1, 2, 3].map(|number| (numbered(number.into(), Verdict::Fail(crash().into())), Some(number)));
    let findings = [1, 2, 3].map(|number| finding(number, Vec::new(), Vec::new()));
    store.put(&rows, &findings).unwrap();
    let exported = midfuzz_reports::export(dir.path(), &findings[1], &[], &[], false).unwrap();
    store.remove_finding(2, Some(1)).unwrap();
    store.remove_finding(3, None).unwrap();
    let owners: Vec<_> = select(&store, Filter::default()).into_iter().map(|(_, finding)| finding).collect();
    assert_eq!(owners, [Some(1), Some(1), None]);
    assert_eq!(store.findings().unwrap(), findings[..1]);
    assert!(!exported.exists());
}

#[test]
fn outcomes_are_picked_by_verdict_series_and_finding_and_done_gives_ranges() {
    let dir = tempdir().unwrap();
    let mut store = create(dir.path());
    let failed = |number, finding| (numbered(number, Verdict::Fail(crash().into())), Some(finding));
    let passed = |number| (numbered(number, Verdict::Pass), None);
    store.put(&[random(3), failed(9, 2), passed(2), failed(1, 1), passed(5), failed(6, 2)], &[]).unwrap();
    let ids = |filter| select(&store, filter).iter().map(|row| row.0.case.id.to_string()).collect::<Vec<_>>();
    assert_eq!(ids(Filter { verdict: Some(VerdictKind::Pass), ..Filter::default() }), ["2", "5", "R3"]);
    assert_eq!(ids(Filter { series: Some(Series::Random), ..Filter::default() }), ["R3"]);
    assert_eq!(ids(Filter { finding: Some(2), ..Filter::default() }), ["6", "9"]);
    assert_eq!(store.done(Series::Systematic).unwrap(), [1..=2, 5..=6, 9..=9]);
    assert_eq!(store.done(Series::Shrunk).unwrap(), []);
}

#[test]
fn the_summary_counts_cases_not_run_apart_and_groups_reasons_across_a_resume() {
    let dir = tempdir().unwrap();
    let unsure = |number| (numbered(number, Verdict::Inconclusive("no reply".into())), None);
    let failed = numbered(2, Verdict::Fail(crash().into()));
    let found = finding(1, vec![failed.case.clone()], Vec::new());
    create(dir.path()).put(&[(numbered(1, Verdict::Pass), None), (failed, Some(1)), unsure(4)], &[found]).unwrap();
    let mut store = Store::resume(dir.path()).unwrap();
    store.put(&[unsure(3), (numbered(5, Verdict::NotRun("same as F1".into())), None)], &[]).unwrap();
    store.set_info(&RunInfo { unreached: 5, ended: Some("time".into()), ..info() }).unwrap();
    let expected = json!({
        "cases": 4, "pass": 1, "fail": 1, "inconclusive": 2, "not_run": 6, "seconds": 1.5, "drive": "replay",
        "findings": [{
            "id": "F1", "kind": "crash", "title": "SIGSEGV in parse_name", "cases": 1, "reproduced": 4, "tries": 5,
            "signature": "crash: SIGSEGV", "known": null, "proved": true, "cwe": 787, "threshold": null,
            "reproducer": ["2"],
        }],
        "messages": 0, "coverage": null, "shards": null, "planned": 10, "seed": u64::MAX, "ended": "time",
        "inconclusive_reasons": [{"reason": "no reply", "cases": 2, "examples": ["3", "4"]}],
        "not_run_reasons": [
            {"reason": "the run ended before its turn", "cases": 5, "examples": []},
            {"reason": "same as F1", "cases": 1, "examples": ["5"]},
        ],
    });
    assert_eq!(json!(store.summary().unwrap()), expected);
}

#[test]
fn a_put_that_fails_stores_nothing_and_spoils_no_later_one() {
    let dir = tempdir().unwrap();
    let mut store = create(dir.path());
    assert!(store.put(&[random(1), (numbered(u64::MAX, Verdict::Pass), None)], &[]).is_err());
    assert_eq!(store.summary().unwrap().cases, 0);
    store.put(&[random(2), random(1)], &[]).unwrap();
    assert_eq!(select(&store, Filter::default()), [random(1), random(2)]);
}

#[test]
fn a_passing_case_takes_under_100_bytes_even_if_its_edits_are_all_its_own() {
    let (dir, cases) = (tempdir().unwrap(), size(10_000, 1_000_000));
    let mut store = create(dir.path());
    for start in (0..cases).step_by(500) {
        store.put(&(start + 1..=start + 500).map(random).collect::<Vec<_>>(), &[]).unwrap();
    }
    assert_eq!(store.outcome(Series::Random.id(cases)).unwrap(), Some(random(cases)));
    drop(store);
    assert!(database_size(dir.path()) < 100 * cases, "{} bytes", database_size(dir.path()));
}

#[test]
fn megabytes_of_one_letter_in_a_transcript_take_kilobytes() {
    let dir = tempdir().unwrap();
    let mut outcome = numbered(1, Verdict::Fail(crash().into()));
    outcome.transcript = Some(transcript(Framing::Stream, vec![(Side::Client, said("A", vec![b'A'; 2 << 20], true))]));
    let row = (outcome, None);
    create(dir.path()).put(std::slice::from_ref(&row), &[]).unwrap();
    assert!(database_size(dir.path()) < 64 << 10);
    assert!(select(&Store::open(dir.path()).unwrap(), Filter::default()) == [row]);
}
