//! Getting a conversation through: starting the target, transports, framing, tokens, drives and recordings.

use crate::support::{Bench, client, daemon, number_in};
use midfuzz_core::outcome::{Answer, Verdict};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn sharing(daemon_options: &[&str], client_options: &[&str]) -> Bench {
    Bench::aimed(daemon("faults", daemon_options), client(&[client_options, &["SHARE 4"]].concat()), "number")
}

#[test]
fn a_target_that_exits_at_once_stops_the_run_with_its_own_words() {
    let bench = sharing(&[], &[]);
    let target = daemon("faults", &[]).as_str().unwrap().replace("{port}", "--port={port}");
    bench.amend(json!({"target": target})).run("").exits(3).says(&["the first argument must be a port", "64"]);
    assert!(!bench.path("run").exists());
}

#[test]
fn a_target_that_listens_late_is_waited_for() {
    let bench = Bench::aimed(daemon("faults", &["late"]), client(&["PING 1"]), "integer");
    let [] = bench.run("--cases 20").finds();
}

pub(crate) fn behind_a_token() -> Bench {
    let bench = Bench::aimed(daemon("awkward", &[]), client(&["LOGIN bob", "LIST $ 20"]), "number");
    bench.amend(json!({"bindings": [{"from": "WELCOME", "pattern": r"WELCOME (\w+)"}]}));
    bench
}

fn behind_a_challenge() -> Bench {
    Bench::aimed(daemon("awkward", &[]), client(&["LOGIN root", "LIST $ 20"]), "number")
}

#[test]
fn a_random_token_is_bound_with_no_declaration() {
    let ran = behind_a_token().amend(json!({"bindings": null})).run("").says(&["found a binding", "in LIST"]);
    ran.proves("crash", "SIGFPE in list");
    assert_eq!(ran.json()["drive"], "replay");
}

#[test]
fn a_fault_behind_a_challenge_is_found_by_going_live_and_auto_says_why() {
    let bench = behind_a_challenge();
    let ran = bench.run("").says(&["live drive", "ERR", "the client computes LIST"]);
    ran.proves("crash", "SIGFPE in list");
    assert_eq!(ran.json()["drive"], "live");
    bench.replays("F1");
}

#[test]
fn a_fault_behind_a_random_token_is_found_in_replay_with_a_binding() {
    let bench = behind_a_token();
    let ran = bench.run("");
    ran.proves("crash", "SIGFPE in list");
    assert_eq!(ran.json()["drive"], "replay");
    let token = || {
        let shown = bench.midfuzz("replay run F1").exits(1).stdout;
        regex::Regex::new(r"WELCOME (t[0-9a-f]{16})").unwrap().captures(&shown).expect(&shown)[1].to_owned()
    };
    assert_ne!(token(), token());
}

#[test]
fn replay_of_a_computed_token_is_refused_with_what_to_try() {
    behind_a_challenge().run("--drive replay").exits(3).says(&["ERR denied", "--drive live"]);
}

/// Each case's change, whether it failed, and the answer to it.
fn verdicts(bench: &Bench, folder: &str) -> Vec<String> {
    let shown = |outcome: midfuzz_core::outcome::Outcome| {
        let (edit, fault) = (&outcome.case.edits[0], outcome.verdict.symptom().map(|symptom| symptom.title()));
        let answer = fault.unwrap_or_else(|| format!("{:?} {:?}", outcome.verdict, outcome.answer));
        format!("{} {}: {}: {answer}", outcome.case.id, edit.path, edit.change)
    };
    bench.outcomes(folder).into_iter().map(shown).collect()
}

#[track_caller]
fn assert_same(left: &[String], right: &[String]) {
    assert_eq!(left.iter().zip(right).find(|(left, right)| left != right), None);
    assert_eq!(left.len(), right.len());
}

#[test]
fn trees_and_verdicts_are_the_same_however_the_bytes_arrive() {
    let observe = |daemon_options: &[&str], client_options: &[&str]| {
        let lines = [client_options, &["banner", "PING", "SHARE 4"]].concat();
        let bench = Bench::aimed(daemon("faults", daemon_options), client(&lines), "number");
        let checked = bench.midfuzz("check campaign.yaml --json").exits(0).json();
        let mut trees: Vec<Value> = checked["conversations"][0]["messages"].as_array().unwrap().clone();
        trees = trees.iter().map(|message| json!([message["from"], message["name"], message["fields"]])).collect();
        trees.sort_by_key(|tree| tree[0].to_string());
        bench.run("--no-skip").proves("crash", "SIGFPE in share");
        (trees, verdicts(&bench, "run"))
    };
    let plain = observe(&["banner"], &[]);
    assert_eq!(plain.0.iter().map(|tree| &tree[1]).collect::<Vec<_>>(), ["PING", "SHARE", "HELLO", "PONG", "OK"]);
    for (trees, verdicts) in [observe(&["banner", "dribble"], &[]), observe(&["banner"], &["together"])] {
        assert_eq!(trees, plain.0);
        assert_same(&verdicts, &plain.1);
    }
}

#[test]
fn both_drives_give_the_same_verdicts() {
    let bench = sharing(&[], &[]);
    for drive in ["live", "replay"] {
        let ran = bench.run_into(drive, &format!("--no-skip --drive {drive}"));
        ran.proves("crash", "SIGFPE in share");
        assert_eq!(ran.json()["drive"], drive);
    }
    assert_same(&verdicts(&bench, "live"), &verdicts(&bench, "replay"));
}

#[test]
fn a_daemon_that_answers_only_after_a_half_close_is_fuzzed_in_both_drives() {
    let bench = sharing(&["batch"], &["half-close"]);
    for drive in ["live", "replay"] {
        bench.run_into(drive, &format!("--drive {drive}")).proves("crash", "SIGFPE in share");
        let outcomes = bench.outcomes(drive);
        let valid = outcomes.iter().find(|outcome| number_in(&outcome.case) == Some(255)).unwrap();
        assert_eq!(valid.answer, Answer::Usual);
    }
}

#[test]
fn tcp_and_udp_work_over_ipv6() {
    for (scheme, options) in [("tcp", &["ipv6"][..]), ("udp", &["ipv6", "udp"])] {
        let ran = sharing(options, options).run(&format!("--connect {scheme}://[::1]:{{port}}"));
        ran.proves("crash", "SIGFPE in share");
    }
}

#[test]
fn silence_from_a_udp_daemon_passes_every_field_is_tried_and_the_fatal_value_fails() {
    let bench = sharing(&["udp"], &["udp"]);
    let tests = json!([{"algorithms": ["empty", "integer", "encoding"]}]);
    bench.amend(json!({"connect": "udp://127.0.0.1:{port}", "tests": tests}));
    bench.run("").proves("crash", "SIGFPE in share");
    assert!(bench.failed("run").iter().any(|case| number_in(case) == Some(0)));
    let outcomes = bench.outcomes("run");
    let silent: Vec<_> = outcomes.iter().filter(|outcome| outcome.answer == Answer::Silent).collect();
    assert!(silent.iter().filter(|outcome| outcome.verdict == Verdict::Pass).count() > 20);
    let passed = outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Pass);
    let tried: BTreeSet<String> = passed.map(|outcome| outcome.case.edits[0].path.label("SHARE")).collect();
    let checked = bench.midfuzz("check campaign.yaml --json").exits(0).json();
    let fields = checked["conversations"][0]["messages"][0]["fields"].as_array().unwrap();
    assert_eq!(fields.len(), 3);
    for field in fields {
        assert!(tried.contains(&format!("SHARE.{}", field.as_str().unwrap())), "{field} is not in {tried:?}");
    }
}

/// Runs one test on `sealed.c`. Gives the run, and for each datagram its size and the fields that were wrong.
fn sealed(field: &str, algorithm: &str) -> (Value, Vec<(usize, String)>) {
    let bench = Bench::aimed(daemon("sealed", &[]), client(&["udp", "@frame"]), algorithm);
    let frame = b"\0\0\0\x1200000003626f62";
    bench.write(
        "frame",
        [&frame[..], &crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(frame).to_be_bytes()].concat(),
    );
    bench.write("sealed.mfdl", include_str!("../programs/sealed.mfdl"));
    let tests = json!([{"field": field, "algorithms": [algorithm]}]);
    bench.amend(json!({"format": "sealed.mfdl", "connect": "udp://127.0.0.1:{port}", "tests": tests}));
    let ran = bench.run("--writable journal");
    let [] = ran.finds();
    let entry = |line: &str| {
        let (size, wrong) = line.split_once(' ').unwrap_or((line, ""));
        (size.parse().unwrap(), wrong.to_owned())
    };
    (ran.json(), bench.read("journal").lines().map(entry).collect())
}

#[test]
fn every_derived_field_is_right_but_the_one_under_test() {
    for (field, algorithm) in [("length", "length"), ("name_size", "length"), ("crc", "checksum")] {
        let (run, datagrams) = sealed(field, algorithm);
        // A case may also change the size of the field, and then the daemon cannot find the others.
        let wrong: Vec<_> = datagrams.iter().filter(|(size, wrong)| !wrong.is_empty() && *size >= 22).collect();
        assert!(wrong.len() as u64 * 2 > run["cases"].as_u64().unwrap(), "{field}: {datagrams:?}");
        assert_eq!(wrong.iter().find(|(_, wrong)| wrong != field), None, "{field}");
    }
}

#[test]
fn a_datagram_that_grows_too_big_is_reported_and_never_cut() {
    let (run, datagrams) = sealed("name", "buffer");
    assert_eq!(datagrams.iter().find(|(_, wrong)| !wrong.is_empty()), None);
    assert!(datagrams.iter().any(|(size, _)| *size > 30_000));
    assert!(run["not_run_reasons"][0]["reason"].to_string().contains("datagram"), "{run}");
}

#[test]
fn a_client_that_fails_unmutated_is_shown_with_its_step_bytes_and_output() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["PING", "SHARE many"]), "number");
    let parts = ["step 5", r"SHARE many\r\n", "client gives up: ERR not a number", "listening", "try:"];
    bench.run("").exits(3).says(&parts);
    bench.midfuzz("check campaign.yaml").exits(3).says(&parts);
}

#[test]
fn a_format_that_does_not_fit_is_shown_with_its_step_and_bytes() {
    let bench = sharing(&[], &[]);
    bench.amend(json!({"tests": null})).run("--format dns").exits(3).says(&[
        "step 2",
        "SHARE 4",
        "dns",
        "--format lines",
    ]);
}

#[test]
fn a_recording_stands_in_for_the_client() {
    let bench = sharing(&[], &[]);
    let recorded = bench.midfuzz("record campaign.yaml --out saved --json").exits(0);
    assert_eq!(recorded.json()["conversations"], json!(["client"]));
    bench.midfuzz("record campaign.yaml --out saved").exits(2).says(&["never overwritten"]);
    bench.amend(json!({"clients": null})).run("--recording saved").proves("crash", "SIGFPE in share");
    bench.replays("F1");
    bench.run_into("again", "--recording run").proves("crash", "SIGFPE in share");
}

#[test]
fn a_recording_that_a_used_target_answers_otherwise_gets_a_fresh_one_if_more_depends_on_that() {
    for (more, restarts) in [("true", false), ("redis-cli -p {port} PING", true)] {
        let bench = Bench::new(json!({
            "target": "redis-server --port {port} --bind 127.0.0.1 --save '' --dir {dir}",
            "clients": [format!("sh -c 'redis-cli -p {{port}} XGROUP CREATE s g 0 MKSTREAM; {more}'")],
            "format": "resp",
        }));
        bench.midfuzz("record campaign.yaml --out saved").exits(0);
        let ran = bench.amend(json!({"clients": null})).run("--recording saved --cases 10").exits(0);
        assert_eq!(ran.stderr.contains("works only on a fresh target"), restarts, "{ran}");
        assert_eq!(ran.json()["pass"], 10, "{ran}");
    }
}

#[test]
fn a_target_that_polls_its_connection_is_not_waited_for_when_a_message_is_cut_short() {
    let bench = Bench::aimed(daemon("faults", &["polls"]), client(&["PING 1"]), "truncation");
    let ran = bench.amend(json!({"tests": [{"algorithms": ["truncation"]}], "timeouts": {"hang": "1h"}})).run("");
    let [] = ran.finds();
    assert_eq!(ran.json()["pass"], ran.json()["cases"], "{ran}");
}

#[test]
fn a_live_client_that_goes_to_sleep_on_a_refusal_is_not_waited_for() {
    let script =
        "exec 3<>/dev/tcp/127.0.0.1/{port}; echo SHARE 4 >&3; read -r reply <&3; [[ $reply != ERR* ]] || sleep 1h";
    let bench = Bench::aimed(daemon("faults", &[]), json!(["bash", "-c", script]), "structure");
    let ran = bench.amend(json!({"drive": "live", "timeouts": {"reply": "1h"}})).run("");
    let [] = ran.finds();
    assert_eq!(ran.json()["pass"], ran.json()["cases"], "{ran}");
}

#[test]
fn a_client_that_never_stops_talking_is_told_so() {
    let script = "exec 3<>/dev/tcp/127.0.0.1/{port}; while echo PING 1 >&3 && read -r reply <&3; do sleep 0.01; done";
    let bench = Bench::aimed(daemon("faults", &[]), json!(["bash", "-c", script]), "integer");
    let timeouts = json!({"start": "3s", "reply": "1500ms", "hang": "100ms"});
    bench.amend(json!({"timeouts": timeouts})).run("").exits(3).says(&["never stop talking", "give the client an end"]);
}
