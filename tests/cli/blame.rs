//! Laying a failure at the right case, and taking nothing else for a failure.

use crate::support::{Bench, all_processes, client, daemon, number_in, program, size};
use midfuzz_core::case::Change;
use midfuzz_core::outcome::{Answer, Verdict};
use serde_json::json;
use std::collections::BTreeSet;

fn awkward(line: &str) -> Bench {
    Bench::aimed(daemon("awkward", &[]), client(&[line]), "integer")
}

fn failed_numbers(bench: &Bench) -> Vec<Option<i128>> {
    bench.failed("run").iter().map(number_in).collect()
}

#[test]
fn a_late_death_fails_the_case_that_armed_it_and_no_case_in_between() {
    let bench = awkward("EXPIRE 5");
    let ran = bench.amend(json!({"timeouts": {"settle": "700ms"}})).run("");
    ran.proves("crash", "SIGABRT");
    assert_eq!(failed_numbers(&bench), [Some(255)]);
    assert_eq!((bench.judged("run"), ran.count("not_run")), (ran.count("planned"), 0), "{ran}");
    let finding = &bench.findings("run")[0];
    assert_eq!(finding.reproducer.iter().map(number_in).collect::<Vec<_>>(), [Some(255)]);
    assert!(finding.delay_millis > 0);
    bench.replays("F1");
}

#[test]
fn each_of_several_cases_that_arm_a_late_death_fails_and_no_other() {
    let bench = awkward("LEASE 5");
    bench.amend(json!({"timeouts": {"settle": "200ms"}})).run("--no-skip").proves("crash", "SIGABRT");
    let failed: BTreeSet<_> = failed_numbers(&bench).into_iter().collect();
    assert_eq!(failed, (250..=257).map(Some).collect());
}

#[test]
fn a_fault_that_needs_two_cases_far_apart_has_both_as_its_reproducer() {
    let bench = awkward("SLOT 5");
    bench.run("").proves("crash", "SIGSEGV in use_slot");
    assert_eq!(bench.findings("run")[0].reproducer.iter().map(number_in).collect::<Vec<_>>(), [Some(0), Some(250)]);
    let outcomes = bench.outcomes("run");
    let place = |number| outcomes.iter().position(|outcome| number_in(&outcome.case) == Some(number)).unwrap();
    assert!(place(250) > place(0) + 100, "the plan no longer keeps the two apart");
    bench.replays("F1");
}

#[test]
fn a_failure_that_will_not_reproduce_is_kept_with_its_rate() {
    let bench = awkward("ONCE 5");
    let [finding] = bench.run("--writable journal").finds();
    assert!(finding["reproduced"] == 0 && finding["tries"].as_u64() >= Some(3), "{finding}");
    assert_eq!(failed_numbers(&bench), [Some(255)]);
}

#[test]
fn a_failure_that_shows_now_and_then_is_kept_with_its_rate_and_replays() {
    let bench = awkward("SOMETIMES 5");
    let [finding] = bench.run("--writable journal").finds();
    assert!((1..finding["tries"].as_u64().unwrap()).contains(&finding["reproduced"].as_u64().unwrap()), "{finding}");
    assert_eq!(failed_numbers(&bench), [Some(255)]);
    bench.replays("F1");
    bench.replays("F1");
}

#[test]
fn a_childs_crash_fails_the_case_after_the_launcher_has_exited_and_nothing_stays() {
    // A zombie keeps only its name, so the daemon gets one that no other process has.
    let name = format!("launched{}", std::process::id());
    let bench = Bench::aimed(json!(format!("./{name} {{port}} detach fork")), client(&["SHARE 4"]), "integer");
    std::os::unix::fs::symlink(program("faults", ""), bench.path(&name)).unwrap();
    bench.run("").proves("crash", "SIGFPE in share");
    assert_eq!(failed_numbers(&bench), [Some(0)]);
    let is_named =
        |process: &std::path::PathBuf| std::fs::read_to_string(process.join("comm")).is_ok_and(|it| it.trim() == name);
    assert_eq!(all_processes().find(is_named), None);
    assert!(bench.processes().is_empty());
}

#[test]
fn an_endless_loop_is_a_hang_but_a_reset_and_a_slow_answer_pass() {
    let bench = awkward("JOB 5");
    bench.amend(json!({"timeouts": {"hang": "1s", "reply": "200ms"}})).run("").proves("hang", "busy loop in do_job");
    assert_eq!(failed_numbers(&bench), [Some(0)]);
    let outcomes = bench.outcomes("run");
    let of = |number| outcomes.iter().find(|outcome| number_in(&outcome.case) == Some(number)).unwrap();
    assert_eq!((&of(255).verdict, of(255).answer), (&Verdict::Pass, Answer::Closed));
    assert_eq!((&of(256).verdict, of(256).answer), (&Verdict::Pass, Answer::Usual));
}

#[test]
fn a_thread_that_blocks_while_the_others_serve_is_a_hang() {
    let bench = Bench::aimed(daemon("awkward", &["threads"]), client(&["WAIT 5"]), "integer");
    bench.amend(json!({"timeouts": {"hang": "400ms"}})).run("--cases 20").proves("hang", "blocked in await_event");
    assert_eq!(failed_numbers(&bench), [Some(0)]);
}

#[test]
fn a_common_fault_does_not_hide_a_rare_one_even_once_it_is_known() {
    let bench = Bench::aimed(daemon("awkward", &[]), client(&["STORE key"]), "dictionary");
    let common = size(60, 500);
    let mut words: Vec<String> = (0..common).map(|n| format!("a-key-that-is-far-too-long-for-the-store-{n}")).collect();
    words.push("the-only:key-with-a-colon".into());
    bench.amend(json!({"dictionary": words, "jobs": 2}));
    let mut findings: [_; 2] = bench.run("--no-skip").finds();
    findings.sort_by_key(|finding| finding["cases"].as_u64());
    let [rare, frequent] = &findings;
    assert!(rare["cases"] == 1 && frequent["cases"].as_u64() >= Some(common), "{findings:?}");
    for finding in bench.findings("run") {
        let Change::Bytes(value) = &finding.reproducer[0].edits[0].change else { panic!("{finding:?}") };
        let most = if finding.id() == rare["id"] { "key:".len() } else { 32 };
        assert!(value.len() <= most, "{} is left with {value}", finding.title);
    }

    let ran = bench.amend(json!({"known": [frequent["signature"]]})).run_into("known", "");
    let new: Vec<_> = ran.finds::<2>().into_iter().filter(|finding| finding["known"].is_null()).collect();
    assert_eq!(new.iter().map(|finding| &finding["signature"]).collect::<Vec<_>>(), [&rare["signature"]], "{ran}");
}
