//! A new target for each case, by a restart or by a fork.

use crate::support::{Bench, client, daemon, program};
use serde_json::json;

/// `visits.c` fails on the third connection that one process serves.
fn visits(options: &[&str]) -> Bench {
    let target =
        [program("visits", "").to_str().unwrap(), "{port}"].iter().chain(options).map(|it| json!(it)).collect();
    let bench = Bench::aimed(target, client(&["SHARE 4"]), "number");
    bench.amend(json!({"writable": ["journal"]}));
    bench
}

#[test]
fn with_fresh_state_no_case_meets_what_another_left_and_a_fork_spares_the_start() {
    let starts = ["restart", "fork"].map(|fresh| {
        let bench = visits(&[]);
        let ran = bench.run(&format!("--fresh {fresh}"));
        ran.proves("crash", "SIGFPE in share");
        bench.replays("F1");
        bench.leaves_no_process();
        (bench.read("journal").len() as u64, ran.count("cases"))
    });
    let [(restarted, cases), (forked, same)] = starts;
    assert!(cases == same && restarted > cases && forked + cases / 2 < restarted, "{starts:?}");
    let worn = visits(&[]).run("").exits(1);
    assert!(worn.stdout.contains("remember"), "{worn}");
}

#[test]
fn a_forked_daemon_that_hangs_or_forks_for_each_client_is_watched_as_ever() {
    let bench = Bench::aimed(daemon("faults", &["fork"]), client(&["STEP 4"]), "number");
    bench.amend(json!({"fresh": "fork", "timeouts": {"hang": "300ms"}})).run("").proves("hang", "walk");
    bench.leaves_no_process();
}

#[test]
fn a_target_that_cannot_be_forked_is_refused_with_the_reason() {
    visits(&["thread"]).run("--fresh fork").exits(3).says(&["it has 2 threads", "--fresh restart"]);
    let mut bench = visits(&[]);
    bench.switch_on("MIDFUZZ_NO_PTRACE");
    bench.run("--fresh fork").exits(3).says(&["needs ptrace"]);
}
