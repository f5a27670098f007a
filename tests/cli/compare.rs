//! The comparison oracle: against a second build, and against a recording.

use crate::support::{Bench, client, daemon, daemon_built_with, number_in, program, size, words};
use midfuzz_core::case::Series;
use serde_json::{Value, json};

fn mended() -> Value {
    daemon_built_with("counter", "-DMENDED", &[])
}

#[test]
fn a_difference_between_two_builds_is_found_and_what_varies_is_not() {
    let bench = Bench::aimed(daemon("counter", &[]), client(&["HELLO", "ROLL 6", "ADD 5"]), "integer");
    let ran = bench.amend(json!({"reference": mended()})).run(&format!("--cases {}", size(60, 2000)));
    let [finding] = ran.json()["findings"].as_array().unwrap().clone().try_into().unwrap_or_else(|_| panic!("{ran}"));
    assert_eq!(finding["signature"], "difference: the reply to ADD differs in words.word", "{ran}");
    assert_eq!((&finding["reproduced"], &finding["tries"]), (&json!(5), &json!(5)), "{ran}");
    assert_eq!(finding["threshold"], "value of ADD.words.word: passes at 999, fails at 1000", "{ran}");
    // Random and guided cases have several edits, and so no one number.
    let planned = bench.failed("run").into_iter().filter(|case| case.id.series == Series::Systematic);
    assert!(planned.map(|case| number_in(&case)).min().flatten() >= Some(1000));
    assert!(bench.findings("run")[0].symptom.detail.contains("gave 1002 where the reference has 1001"));
    bench.replays("F1");
    let mended = shlex::try_quote(mended().as_str().unwrap()).unwrap().into_owned();
    assert_eq!(bench.midfuzz(&format!("regress run --json --target {mended}")).exits(0).count("fixed"), 1);
    bench.leaves_no_process();
}

#[test]
fn two_copies_of_redis_do_not_differ() {
    let conf = "port {port}\nbind 127.0.0.1\ndir {dir}\nsave \"\"\n";
    let renamed = ["REPLICAOF", "SLAVEOF", "MIGRATE", "CONFIG", "MODULE", "DEBUG", "SHUTDOWN"];
    let conf = conf.to_owned() + &renamed.map(|command| format!("rename-command {command} \"\"\n")).concat();
    let commands = ["SET a 1 EX 600", "SADD s x y z", "SMEMBERS s", "TIME", "INCRBY a 2"];
    let bench = Bench::new(json!({
        "target": "redis-server {dir}/conf", "reference": "redis-server {dir}/conf", "files": {"conf": conf},
        "clients": [{"run": commands.map(|command| format!("redis-cli -p {{port}} {command}"))}], "format": "resp",
    }));
    let cases = size(120, 20_000);
    let ran = bench.run(&format!("--cases {cases}")).exits(0);
    assert!(ran.count("pass") * 100 >= cases * 98 && ran.count("fail") == 0, "{ran}");
}

#[test]
fn a_new_build_is_held_against_a_recording_within_tolerances() {
    let bench = Bench::new(json!({"target": mended(), "clients": [{"run": [client(&["HELLO", "READ", "ADD 5"])]}]}));
    bench.midfuzz("record campaign.yaml --out old").exits(0);
    bench.amend(json!({"target": daemon("counter", &[]), "clients": null, "recording": "old"}));
    let flags = "--compare recording --algorithm unchanged";
    bench.run(flags).proves("difference", "the reply to READ differs");
    let found = bench.findings("run").remove(0);
    assert!(found.symptom.detail.contains(r#"gave "20.3" where the recording has "20.1""#), "{found:?}");
    assert_eq!(found.reproducer[0].edits.len(), 1, "the ADD after it is left out");
    let rules = json!({"ignore": ["HELLO", "READ.word[0]"], "tolerance": {"READ": 0.2}, "ignore_varying": false});
    let [] = bench.amend(json!({"compare": rules})).run_into("near", flags).finds();
    bench.amend(json!({"compare": {"ignore": "READ.word[0]"}})).run_into("all", flags).proves("difference", "HELLO");
}

#[test]
fn readers_of_files_are_compared_by_what_they_print() {
    let bench = Bench::new(json!({
        "target": "grep -c -i a {file}", "reference": "grep -c a {file}", "samples": "sample", "dictionary": ["A"],
        "tests": words("dictionary"),
    }));
    bench.write("sample", "SET b\n");
    bench.run("").proves("difference", "the exit status differs");
}

#[test]
fn a_comparison_that_cannot_be_made_is_refused() {
    let bench = Bench::aimed(mended(), client(&["ADD 5"]), "integer");
    bench.run("--compare recording").exits(2).says(&["no recording to compare with"]);
    let ran = bench.run(&format!("--reference '{} 0'", program("counter", "-DMENDED").display()));
    ran.exits(3).says(&["the reference cannot be run", "must be a port"]);
    bench.amend(json!({"compare": {"tolerance": {"a": "wide"}}})).run_into("other", "").exits(2).says(&["`2%`"]);
}
