//! Anomalies: in a run, on `seeded.c`, and from files.

use crate::support::{Bench, MIDFUZZ, Running, client, daemon};
use midfuzz_reports::{Precursors, Store};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const SESSION: [&str; 7] =
    ["tolerant", "USER ann", "PASS secret", "SELECT inbox", "APPEND hello 120", "FETCH 1", "STATUS"];

/// A campaign for the mail store, which is built with these flags.
pub(crate) fn mail_store(flags: &str, tests: Value) -> Bench {
    let keys = json!({"target": "./seeded {port}", "clients": [{"run": [client(&SESSION)]}], "tests": tests, "timeouts": {"settle": "5ms"}});
    let (bench, sources) = (Bench::new(keys), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs"));
    let line =
        format!("hook cc {flags} -Wall -Wextra -Werror -pthread '{sources}/seeded.c' '{sources}/serve.c' -o seeded");
    Running::start(bench.command(MIDFUZZ, &line).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")), "")
        .wait()
        .exits(0);
    bench
}

pub(crate) fn precursors(bench: &Bench, folder: &str) -> Precursors {
    Store::open(&bench.path(folder)).unwrap().precursors().unwrap()
}

#[test]
fn a_run_sees_every_kind_of_event_and_lists_a_new_one_without_failing() {
    let bench = mail_store("--calls", json!([{"message": "APPEND", "field": "word", "algorithms": ["integer"]}]));
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/seeded-chart.yaml");
    let session = client(&["tolerant", "USER ann", "PASS secret", "SELECT inbox", "APPEND hello 120", "STATUS"]);
    bench.amend(json!({"anomalies": {"traces": true}, "statechart": chart, "clients": [{"run": [session]}]}));
    assert_eq!(bench.run("").exits(0).count("fail"), 0);

    let traces = bench.midfuzz("anomaly traces run").exits(0).stdout;
    let rows = traces.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events: Vec<String> = rows.map(|row| format!("{} {}", row["kind"], row["event"]).replace('"', "")).collect();
    let mut rest = events.iter();
    for expected in [
        "messages client PASS",
        "calls pass",
        "replies WELCOME",
        "states named -> member",
        "messages client APPEND",
        "calls charge",
        "hooks charge",
        "logs stored a mail of <*> bytes",
    ] {
        assert!(rest.any(|event| event == expected), "`{expected}` is not in its place in\n{traces}");
    }
    let review = precursors(&bench, "run").review;
    let told: Vec<&String> = review.iter().flat_map(|glimpse| &glimpse.anomalies).collect();
    for expected in ["new call: turn_down", "new reply: ERR over the quota", "new log line: seeded-fault negative-size"]
    {
        assert_eq!(told.iter().filter(|anomaly| **anomaly == expected).count(), 1, "{expected} in {told:#?}");
    }
    assert!(review[0].usual_answer, "{review:#?}");
}

#[test]
fn a_finding_has_the_anomalies_that_came_before_it_and_the_calls_up_to_its_fault() {
    let bench = mail_store(
        "--calls -DMIDFUZZ_DISABLE",
        json!([{"message": "FETCH", "field": "word", "algorithms": ["integer"]}]),
    );
    let finding = bench.run("--anomalies on --cases 60").proves("crash", "SIGSEGV in show");
    let lead_up = &precursors(&bench, "run").lead_ups[finding["signature"].as_str().unwrap()];
    let (last, earlier) = lead_up.split_last().unwrap();
    assert!(
        earlier.iter().any(|case| !case.failed && !case.anomalies.is_empty() && case.memory.is_some()),
        "{lead_up:#?}"
    );
    let calls: Vec<&str> = last.events.iter().filter(|event| event.kind == "call").map(|event| &*event.text).collect();
    assert!(last.failed && calls.ends_with(&["place_of", "read_number", "show"]), "{last:#?}");
}

#[test]
fn anomalies_steer_guided_cases_and_a_run_without_them_notices_nothing() {
    let bench = mail_store("-DMIDFUZZ_DISABLE", json!([{"message": "USER", "algorithms": ["empty"]}]));
    let steered = |folder, flags: &str| {
        bench.run_into(folder, &format!("--cases 150 {flags}"));
        bench.outcomes(folder).iter().filter(|outcome| &*outcome.case.algorithm == "anomaly").count()
    };
    assert!(steered("watched", "--anomalies replies,logs") > 0);
    assert_eq!((steered("plain", ""), precursors(&bench, "plain")), (0, Precursors::default()));
    bench.run_into("blind", "--anomalies calls").exits(3).says(&["hook cc --calls"]);
    bench.run_into("typo", "--anomalies cals").exits(2).says(&["did you mean `calls`"]);
}

#[test]
fn a_log_that_is_watched_for_anomalies_still_fails_a_case_by_its_pattern() {
    let bench = mail_store("-DMIDFUZZ_DISABLE", json!([{"message": "PASS", "field": "word", "algorithms": ["empty"]}]));
    bench.amend(json!({"anomalies": "logs", "fail_on": {"logs": ["wrong password"]}}));
    let [finding] = bench.run("").exits(1).finds();
    assert_eq!((&finding["kind"], &finding["reproduced"]), (&json!("protocol"), &json!(5)));
}

#[test]
fn a_standing_proxy_refuses_to_watch_for_anomalies() {
    let bench = Bench::new(json!({"target": daemon("faults", &[]), "anomalies": "on"}));
    bench.run("--listen 1883").exits(2).says(&["does not work in a standing proxy"]);
}

#[test]
fn a_model_from_logs_finds_the_one_new_line_in_another() {
    let bench = Bench::new(json!({}));
    let visit = |(n, user)| {
        format!("Jan 5 10:00:0{n} ftpd[4{n}]: user {user} logged in\nJan 5 10:01:0{n} ftpd[4{n}]: sent {n}00 bytes\n")
    };
    bench.write("monday.log", ["ann", "bob", "eve", "joe"].into_iter().enumerate().map(visit).collect::<String>());
    bench.write("tuesday.log", visit((7, "zoe")).replace("Jan", "Feb").replace('\n', "\r\n"));
    bench.write("wednesday.log", visit((8, "ann")) + "Mar 1 00:00:00 ftpd[9]: heap is corrupt at 0x7f00\n");
    bench.midfuzz("anomaly train monday.log -o model.json").exits(0);
    bench.midfuzz("anomaly score model.json tuesday.log").exits(0);
    let scored = bench.midfuzz("anomaly score model.json tuesday.log wednesday.log --json").exits(1).json();
    let anomalies = scored["scenarios"][1]["anomalies"].as_array().unwrap();
    assert_eq!((&scored["anomalous"], anomalies.len()), (&json!(1), 1));
    assert_eq!(
        (&anomalies[0]["at"], &anomalies[0]["names"]),
        (&json!(3), &json!(["ftpd[<*>]: heap is corrupt at <*>"]))
    );
    bench.midfuzz("anomaly train tuesday.log -o monday.log").exits(2).says(&["never overwritten"]);
    bench.midfuzz("anomaly score monday.log tuesday.log").exits(2).says(&["not a model"]);
}

#[test]
fn an_evaluation_has_a_row_for_each_detector_and_baseline_whatever_the_order_of_the_rows() {
    let bench = Bench::new(json!({}));
    let scenarios =
        [("pass", "open read close"), ("pass", "open read close"), ("fail", "open close read"), ("fail", "open free")];
    let rows = scenarios.iter().enumerate().flat_map(|(n, (outcome, events))| {
        events.split(' ').enumerate().map(move |(at, event)| format!("s{n},{outcome},2024-01-31 09:30:0{at},{event}\n"))
    });
    let rows: Vec<String> = rows.collect();
    bench.write("a.csv", format!("scenario,outcome,time,event\n{}", rows.concat()));
    bench.write(
        "b.CSV",
        format!(
            "\u{feff}Scenario;Outcome ;Time;Event\r\n{}",
            rows.into_iter().rev().collect::<String>().replace(',', ";")
        ),
    );
    let evaluated = bench.midfuzz("anomaly evaluate a.csv --json").exits(0).json();
    assert_eq!(evaluated, bench.midfuzz("anomaly evaluate b.CSV --json").exits(0).json());
    let results = evaluated["results"].as_array().unwrap();
    let accuracies: BTreeSet<String> =
        results.iter().map(|row| format!("{} {}", row["detector"], row["accuracy"])).collect();
    assert_eq!(results.len(), 15);
    assert_eq!(Vec::from_iter(accuracies), [r#""binary" 0.5"#, r#""frequency" 0.5"#, r#""sequence" 1.0"#]);
    bench.write("c.csv", "scenario,outcome,event\ns,pass,a\ns,fail,b\n");
    bench.midfuzz("anomaly evaluate c.csv").exits(2).says(&["c.csv:3", "both passes and fails"]);
}
