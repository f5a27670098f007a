//! What becomes of a finding: packing, skipping, probing, the known list, `regress`, and reproducers.

use crate::conversations::behind_a_token;
use crate::support::{
    Bench, MIDFUZZ, Running, Service, client, daemon, daemon_built_with, number_in, program, wait_until,
};
use midfuzz_core::case::Series;
use midfuzz_core::outcome::Verdict;
use serde_json::json;
use std::os::unix::process::ExitStatusExt;

fn seeking() -> Bench {
    Bench::aimed(daemon("faults", &[]), client(&["SEEK 5"]), "number")
}

#[test]
fn packing_covers_the_plan_in_fewer_cases_and_still_blames_the_single_case() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["USER ann lee leeds"]), "buffer");
    let ran = bench.run("--pack 3");
    let finding = ran.proves("crash", "assertion failure in add_user");
    assert!(finding["threshold"].to_string().contains("passes at 289, fails at 290"), "{finding}");
    assert_eq!(bench.judged("run"), ran.count("planned"));
    let outcomes = bench.outcomes("run");
    let ran_cases = outcomes.iter().filter(|outcome| !matches!(outcome.verdict, Verdict::NotRun(_)));
    let skipped = outcomes.iter().filter(|outcome| format!("{:?}", outcome.verdict).contains("known fault")).count();
    let spent = ran_cases.filter(|outcome| outcome.case.id.series != Series::Reactive).count();
    assert!((spent + skipped) as u64 * 4 < ran.count("planned") * 3, "{spent} cases, {skipped} skipped: {ran}");
    let failed = bench.failed("run");
    assert!(failed.iter().all(|case| case.edits.len() == 1 && case.edits[0].path == failed[0].edits[0].path));
}

#[test]
fn cases_that_are_skipped_for_a_known_fault_count_as_not_run() {
    let bench = Bench::aimed(daemon("awkward", &[]), client(&["STORE key"]), "buffer");
    let ran = bench.run("");
    ran.proves("crash", "assertion failure in store");
    let reason = &ran.json()["not_run_reasons"][0];
    assert!(reason["reason"].to_string().contains("known fault") && reason["cases"].as_u64() > Some(100), "{ran}");
    let outcomes = bench.outcomes("run");
    let skipped = outcomes.iter().filter(|outcome| matches!(outcome.verdict, Verdict::NotRun(_))).count() as u64;
    assert_eq!((ran.count("not_run"), ran.count("cases")), (skipped, outcomes.len() as u64 - skipped), "{ran}");
    assert_eq!(bench.judged("run"), ran.count("planned"));
    assert!(ran.count("pass") >= 31, "values short of the fault must still run: {ran}");
}

#[test]
fn a_fault_at_the_edge_of_a_check_is_found_by_probing_where_the_answer_changes() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["PAGE 5"]), "integer");
    bench.run("").proves("crash", "assertion failure in turn_page");
    let failed = bench.failed("run");
    assert!(
        failed.iter().all(|case| case.id.series == Series::Reactive && number_in(case) == Some(7321)),
        "{failed:?}"
    );
}

#[test]
fn a_known_finding_is_reported_and_does_not_fail_the_run() {
    let bench = seeking();
    let [finding] = bench.run("").finds();
    bench.amend(json!({"known": [{"signature": finding["signature"], "note": "ticket 12"}]}));
    assert_eq!(bench.run_into("known", "").exits(0).json()["findings"][0]["known"], "ticket 12");
}

#[test]
fn regress_tells_fixed_from_still_failing_and_failing_differently() {
    let bench = seeking();
    let [_] = bench.run("").finds();
    for (flags, status, exit) in [
        ("-no-pie -fstack-protector-all", "still_failing", 1),
        ("-DHALF_MENDED", "failing_differently", 1),
        ("-DMENDED", "fixed", 0),
    ] {
        let ran = bench.midfuzz(&format!("regress run --json --target {}", daemon_built_with("faults", flags, &[])));
        assert_eq!((ran.count(status), ran.status), (1, Some(exit)), "{ran}");
    }
}

#[test]
fn a_single_case_replays_with_its_own_verdict() {
    let bench = seeking();
    let [_] = bench.run("").finds();
    bench.replays(&bench.failed("run")[0].id.to_string());
    let passed = bench.outcomes("run").into_iter().find(|outcome| outcome.verdict == Verdict::Pass).unwrap();
    assert_eq!(bench.midfuzz(&format!("replay run {} --json", passed.case.id)).exits(0).json()["verdict"], "pass");
    bench.midfuzz("replay run F2").exits(2).says(&["its findings are F1"]);
}

#[test]
fn the_exported_script_gets_a_new_token_and_crashes_a_daemon_without_midfuzz() {
    let bench = behind_a_token();
    let [_] = bench.run("").finds();
    let awkward = program("awkward", "");
    let mut service = Service::start(&bench, &awkward);
    let line = format!("run/findings/F1/reproduce.py 127.0.0.1 {}", service.port);
    Running::start(&mut bench.command("python3", &line), "").wait().exits(1);
    wait_until("the daemon has died", || service.ended().is_some());
    assert_eq!(service.ended().unwrap().signal(), Some(nix::libc::SIGFPE));
}

#[test]
fn replay_hands_gdb_the_target_at_its_fault() {
    let bench = seeking();
    let [_] = bench.run("").finds();
    let commands = "backtrace\nframe function seek_to\nprint offset\nquit\n";
    let ran = Running::start(&mut bench.command(MIDFUZZ, "replay run F1 --gdb"), commands).wait().exits(1);
    let shown = format!("{}{}", ran.stdout, ran.stderr);
    assert!(shown.contains("in seek_to (") && shown.contains("$1 = 7777"), "{ran}");
    bench.leaves_no_process();
}

#[test]
fn a_daemon_that_exits_because_it_is_told_to_is_no_finding() {
    let bench = Bench::new(json!({
        "target": "redis-server --port {port} --bind 127.0.0.1 --save '' --dir {dir}",
        "client": "redis-cli -p {port} ping",
        "format": "resp",
        "dictionary": ["SHUTDOWN"],
        "tests": [{"algorithms": ["dictionary"]}],
    }));
    let [] = bench.run("").finds();
    let shutdown = midfuzz_core::case::Change::Bytes(midfuzz_core::case::Blob::of("SHUTDOWN"));
    assert!(bench.outcomes("run").iter().any(|outcome| outcome.case.edits[0].change == shutdown));
}
