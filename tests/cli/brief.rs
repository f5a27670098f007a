//! Targets that are started for each case: readers of files, programs on standard input and output, and clients.

use crate::support::{Bench, program, words};
use serde_json::{Value, json};

pub(crate) fn brief(flags: &str, arguments: &str) -> Value {
    format!("{} {arguments}", program("brief", &format!("-fstack-protector-all {flags}")).display()).into()
}

fn bench(keys: Value) -> Bench {
    let bench = Bench::new(json!({"tests": words("buffer")}));
    bench.write("sample.txt", "NAME ann\nSTEP 7\n");
    bench.amend(keys);
    bench
}

/// Finds the overrun, with its threshold; replays it; and sees it mended.
fn finds_the_overrun(bench: &Bench, arguments: &str, drive: &str) {
    let ran = bench.amend(json!({"target": brief("", arguments)})).run("");
    let finding = ran.proves("crash", "take_name");
    assert!(finding["threshold"].as_str().unwrap().starts_with("length of NAME."), "{ran}");
    assert_eq!(ran.json()["drive"], drive, "{ran}");
    bench.replays("F1");
    bench.midfuzz(&format!("regress run --target {}", brief("-DMENDED", arguments))).exits(0);
    bench.leaves_no_process();
}

#[test]
fn a_fault_is_found_in_a_reader_of_a_named_file() {
    let bench = bench(json!({"samples": ["sample.txt"]}));
    finds_the_overrun(&bench, "read {file}", "replay");
    let alone =
        bench.command(program("brief", "-fstack-protector-all"), "read run/findings/F1/input.txt").output().unwrap();
    assert_eq!(alone.status.code(), None, "the exported file should kill the reader with a signal");
}

#[test]
fn a_fault_is_found_in_a_reader_of_standard_input() {
    finds_the_overrun(&bench(json!({"samples": ["sample.txt"]})), "read", "replay");
}

/// Finds the overrun as one finding, with its stack. Gives the ways in which the reader was run.
fn ways_of_running(target: Value) -> String {
    let bench = bench(json!({"samples": ["sample.txt"], "writable": ["tally"], "target": target}));
    bench.write("tally", "");
    bench.run("").proves("crash", "take_name");
    bench.leaves_no_process();
    bench.read("tally").chars().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_trusted_reader_is_spawned_untraced_and_its_crashes_still_have_their_stack() {
    assert_eq!(ways_of_running(brief("-DTALLY", "read")), "st");
}

#[test]
fn an_afl_build_runs_through_its_fork_server() {
    let (bench, source) = (Bench::new(json!({})), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/brief.c"));
    let built = bench.command("afl-clang-fast", "-g -O0 -DTALLY -fstack-protector-all -o reader").arg(source).output();
    assert!(built.expect("this test needs AFL++").status.success());
    for arguments in ["read {file}", "read"] {
        assert_eq!(ways_of_running(format!("{} {arguments}", bench.path("reader").display()).into()), "ft");
    }
}

#[test]
fn a_reader_that_hides_its_crashes_is_always_traced() {
    assert_eq!(ways_of_running(brief("-DTALLY -DHIDING", "read {file}")), "t");
}

#[test]
fn a_producers_file_is_caught_on_its_way_to_the_consumer() {
    finds_the_overrun(
        &bench(json!({"client": "cp sample.txt {file}.txt", "drive": "live"})),
        "read {file}.txt",
        "live",
    );
    finds_the_overrun(&bench(json!({"client": "cat sample.txt"})), "read {file}", "replay");
}

#[test]
fn a_readers_non_zero_exit_is_a_pass_and_its_endless_loop_a_hang() {
    let bench = bench(json!({"samples": ["sample.txt"], "target": brief("-DMENDED", "read {file}")}));
    let [] = bench.run_into("mended", "").finds();
    assert!(bench.outcomes("mended").iter().any(|outcome| outcome.answer == midfuzz_core::outcome::Answer::Other));
    bench.amend(json!({"target": brief("", "read {file}"), "timeouts": {"hang": "300ms"}}));
    bench.run("--message STEP --field word --algorithm integer --cases 30").proves("hang", "take_step");
}

#[test]
fn a_sample_keeps_its_extension_and_a_folder_gives_each_file() {
    let bench =
        bench(json!({"samples": ["seeds"], "target": "sh -c 'case $0 in *.cfg) exit 0;; esac; kill -SEGV $$' {file}"}));
    std::fs::create_dir(bench.path("seeds")).unwrap();
    bench.write("seeds/a.cfg", "NAME a\n");
    bench.write("seeds/b.cfg", "STEP 1\n");
    let checked = bench.midfuzz("check campaign.yaml --json").exits(0).json();
    assert_eq!([&checked["conversations"][0]["name"], &checked["conversations"][1]["name"]], ["a.cfg", "b.cfg"]);
}

#[test]
fn a_missing_empty_or_foreign_sample_is_named() {
    let bench = bench(json!({"target": brief("", "read {file}")}));
    bench.write("empty", "");
    bench.run("--sample absent.txt").exits(2).says(&["absent.txt", "No such file"]);
    bench.run("--sample empty").exits(2).says(&["empty", "nothing to change"]);
    bench.run("--sample sample.txt --format png").exits(2).says(&["sample.txt", "signature", "no sample fits"]);
    assert!(!bench.path("run").exists());
}

#[test]
fn a_fault_is_found_over_standard_input_and_output() {
    let client = "sh -c 'echo NAME ann; read reply; echo STEP 7; read reply'";
    finds_the_overrun(&bench(json!({"connect": "stdio://", "client": client, "drive": "live"})), "talk", "live");
    finds_the_overrun(&bench(json!({"connect": "stdio://", "samples": ["sample.txt"]})), "talk", "replay");
}

#[test]
fn a_fault_is_found_in_a_client_by_changing_the_servers_replies() {
    for drive in ["live", "replay"] {
        finds_the_overrun(&bench(json!({"server": brief("", "serve {port}"), "drive": drive})), "fetch {port}", drive);
    }
}

#[test]
fn a_client_that_fails_against_the_real_server_stops_the_run() {
    let bench =
        bench(json!({"server": brief("", "serve {port}"), "target": "sh -c 'echo no route >&2; exit 7' {port}"}));
    bench.run("").exits(3).says(&["exit status 7", "no route"]);
}
