//! The `chart` commands that need no target, and a counterexample that is then run on one.

use crate::sequences::{SESSION, bench};
use crate::support::Bench;
use serde_json::json;

const STUCK: &str = "
properties: {gets_in: '!GET W member'}
states:
  guest: {transitions: [{message: USER, to: named}]}
  named: {transitions: [{message: PASS, to: member}, {message: LOCK, to: locked}]}
  member: {transitions: [{message: GET}]}
  locked: {}
  lost: {transitions: [{message: GET}]}
";

#[test]
fn a_counterexample_is_the_shortest_and_runs_as_a_case() {
    let bench = bench("", &SESSION, None);
    bench.write("stuck.yaml", STUCK);
    let checked = bench.midfuzz("chart check stuck.yaml --json").exits(1).json();
    let check = |kind: &str| checked["checks"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap();
    assert_eq!((&check("unreachable")["states"], &check("property")["verdict"]), (&json!(["lost"]), &json!("holds")));
    let sequence = &check("deadlock")["trace"]["sequence"];
    assert_eq!(sequence, "USER LOCK");
    let ran = bench.amend(json!({"tests": null})).run(&format!("--sequence {sequence}")).exits(0).json();
    assert_eq!((&ran["cases"], &ran["pass"]), (&json!(1), &json!(1)));
}

#[test]
fn a_state_space_past_its_limit_is_undecided_and_a_bad_formula_is_refused() {
    let bench = Bench::new(json!({}));
    bench.write("count.yaml", "variables: {n: 0}\nstates: {up: {transitions: [{message: A, do: n = n + 1}]}}");
    assert_eq!(bench.midfuzz("chart check count.yaml --limit 50 --json").exits(3).json()["verdict"], "undecided");
    bench.midfuzz("chart check count.yaml --property 'G upp'").exits(2).says(&["`up`"]);
}

#[test]
fn a_drawing_takes_its_kind_from_the_file_name() {
    let bench = Bench::new(json!({}));
    for (file, start) in [("a.svg", "<svg"), ("a.dot", "digraph"), ("a.MMD", "stateDiagram")] {
        bench.midfuzz(&format!("chart draw mqtt -o {file}")).exits(0);
        assert!(bench.read(file).contains(start) && bench.read(file).contains("CONNECT"), "{file}");
    }
}

#[test]
fn a_guard_still_sees_the_message_after_an_event_is_raised() {
    let bench = Bench::new(json!({}));
    let chart = "
states:
  a: {transitions: [{message: GO, to: b, do: \"raise('on')\"}]}
  b: {transitions: [{event: 'on', if: message.code > 1, to: c}]}
  c: {}";
    bench.write("raise.yaml", chart);
    let traced = bench.midfuzz("chart trace raise.yaml GO(code=2) --json").exits(0).json();
    assert_eq!(traced["configurations"], json!([["a"], ["c"]]));
}
