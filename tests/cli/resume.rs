//! Runs that are killed, interrupted or out of room, and then resumed.

use crate::support::{Bench, MIDFUZZ, Running, client, daemon, size, wait_until, words};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::outcome::Verdict;
use serde_json::json;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

const RUN: &str = "run campaign.yaml --json --out run";

/// A plan of some 2,700 cases, or 14,000 at full size, with three faults.
fn long_run(options: &[&str]) -> Bench {
    let filler: Vec<String> = (0..size(0, 12)).map(|n| format!("PING {n}")).collect();
    let lines = ["SHARE 4", "SPEND 5", "PAGE 5"].into_iter().chain(filler.iter().map(String::as_str));
    let bench = Bench::aimed(daemon("faults", options), client(&lines.collect::<Vec<_>>()), "integer");
    bench.amend(json!({"skip_known_faults": false, "fail_on": {"logs": ["^BUG:"]}, "tests": words("integer")}));
    bench
}

/// The planned cases, each with its verdict or the signature of its fault.
fn planned(bench: &Bench, folder: &str) -> Vec<(Case, String)> {
    let outcomes = bench.outcomes(folder).into_iter().filter(|outcome| outcome.case.id.series == Series::Systematic);
    let brief =
        |verdict: &Verdict| verdict.symptom().map_or(format!("{verdict:?}"), |symptom| symptom.signature.clone());
    outcomes.map(|outcome| (outcome.case, brief(&outcome.verdict))).collect()
}

#[track_caller]
fn assert_ends_as_an_unbroken_run(bench: &Bench) {
    let [_, _, _] = bench.midfuzz(&format!("{RUN} --resume")).finds();
    let [_, _, _] = bench.run_into("unbroken", "").finds();
    let (resumed, unbroken) = (planned(bench, "run"), planned(bench, "unbroken"));
    assert_eq!(resumed.iter().zip(&unbroken).find(|(resumed, unbroken)| resumed != unbroken), None);
    assert_eq!(resumed.len(), unbroken.len());
    let [resumed, unbroken] = ["run", "unbroken"].map(|folder| {
        let findings = bench.findings(folder).into_iter();
        let mut findings: Vec<_> = findings.map(|it| (it.symptom.signature, it.proved, it.reproduced)).collect();
        findings.sort();
        findings
    });
    assert_eq!(resumed, unbroken);
}

/// A run that is slow enough to be caught once it has stored `cases`.
fn caught_after(bench: &Bench, cases: u64) -> Running {
    let mut running = bench.start(&format!("{RUN} --rate 400"));
    wait_until("the run is under way", || bench.judged("run") >= cases || running.has_ended());
    assert!(!running.has_ended(), "{}", running.wait());
    running
}

#[test]
fn a_killed_run_goes_on_where_it_was() {
    let bench = long_run(&["journal"]);
    bench.amend(json!({"writable": ["journal"], "timeouts": {"settle": "10ms"}}));
    caught_after(&bench, size(900, 5_000)).kill();
    bench.leaves_no_process();
    let (stored, connections) = (bench.judged("run"), || bench.read("journal").len() as u64);
    let before = connections();
    let [_, _, _] = bench.midfuzz(&format!("{RUN} --resume")).finds();
    let resumed = connections() - before;
    assert_ends_as_an_unbroken_run(&bench);
    let unbroken = connections() - before - resumed;
    assert!(resumed + stored / 2 < unbroken, "{resumed} connections after case {stored}, and {unbroken} from case 1");
}

#[test]
fn kills_at_random_moments_change_nothing_and_leave_no_process() {
    let (bench, kills) = (long_run(&["detach", "fork"]), size(4, 20));
    bench.amend(json!({"jobs": 2}));
    let mut stored = 0;
    for kill in 0..kills {
        let mut hasher = DefaultHasher::new();
        kill.hash(&mut hasher);
        let mut running = bench.start(&format!("{RUN} --resume --rate 500"));
        // Every other kill is timed from the start of the process, and the rest from its first new verdict.
        wait_until("the run has moved on", || kill % 2 == 0 || bench.judged("run") > stored || running.has_ended());
        let moment = Instant::now() + Duration::from_millis(hasher.finish() % 600);
        wait_until("the moment has come", || Instant::now() >= moment);
        let seen = bench.judged("run");
        let ran = running.kill();
        assert_eq!(ran.status, None, "it ended before kill {kill}: {ran}");
        bench.leaves_no_process();
        stored = bench.judged("run");
        assert!(stored >= seen, "kill {kill} left {stored} of {seen} verdicts");
    }
    assert_ends_as_an_unbroken_run(&bench);
}

#[test]
fn a_kill_leaves_no_process_without_namespaces_or_ptrace_either() {
    let mut bench = long_run(&["detach", "fork"]);
    bench.switch_on("MIDFUZZ_NO_NAMESPACES");
    bench.switch_on("MIDFUZZ_NO_PTRACE");
    let running = caught_after(&bench, 50);
    assert!(bench.processes().len() >= 3);
    running.kill();
    bench.leaves_no_process();
}

#[test]
fn ctrl_c_gives_a_summary_and_a_report_and_says_how_to_go_on() {
    let bench = long_run(&[]);
    let ran = caught_after(&bench, 200).interrupt().exits(1).says(&["interrupted", "midfuzz run --resume --out "]);
    assert!(bench.processes().is_empty());
    assert!(ran.count("not_run") > 0 && ran.count("cases") + ran.count("not_run") == ran.count("planned"), "{ran}");
    assert!(bench.read("run/report.html").contains("SIGFPE"));
    assert_ends_as_an_unbroken_run(&bench);
}

#[test]
fn a_full_disk_stops_the_run_and_loses_no_stored_verdict() {
    let bench = long_run(&[]);
    let script = r#"mkdir disk; mount -t tmpfs -o size=300k tmpfs disk || exit 99
        "$0" run campaign.yaml --json --out disk/run --rate 400; status=$?
        cp -r disk/run run; exit $status"#;
    let mut command = bench.command("unshare", "--map-root-user --mount sh -c");
    Running::start(command.args([script, MIDFUZZ]), "").wait().exits(3).says(&["full", "--resume"]);
    bench.leaves_no_process();
    assert!(bench.judged("run") > 0);
    assert_ends_as_an_unbroken_run(&bench);
}

#[test]
fn resuming_with_another_seed_aim_or_client_is_refused() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["PING 1"]), "integer");
    let [] = bench.run("--cases 20").finds();
    bench.run("--resume --seed 2").exits(2).says(&["seed"]);
    bench.midfuzz("run --resume --out run --seed 2").exits(2).says(&["seed"]);
    bench.run("--resume --algorithm number").exits(2).says(&["choice of tests"]);
    bench.run(&format!("--resume --client {}", client(&["PING 2"]))).exits(2).says(&["other clients"]);
    assert_eq!(bench.judged("run"), 20);
    assert_eq!(bench.midfuzz("run --resume --out run --cases 30 --json").exits(0).count("cases"), 30);
}
