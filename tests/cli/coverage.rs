//! Coverage feedback: faults that only guided cases reach, and what a run keeps and shows of its coverage.

use crate::support::{Bench, Ran, wait_until};
use midfuzz_core::case::{Change, Series};
use midfuzz_reports::Store;
use midfuzz_targets::coverage::{RUNTIME, compile_flags, link_flags};
use serde_json::{Value, json};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/gated.c");
const DAEMON: &str = "{port}";
const READER: &str = "read {file}";
/// Mostly zeros, so that the value of an operand does not give its place away.
const ZEROS: &[u8; 64] = b"head\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0tail";

fn bench(gate: &str, style: &str, format: &str, sample: &[u8]) -> Bench {
    let bench =
        Bench::new(json!({"target": format!("./gated {gate} {style}"), "samples": ["sample"], "format": format}));
    bench.write("sample", sample);
    bench.write("runtime.c", RUNTIME);
    bench.write("gated.c", std::fs::read(SOURCE).unwrap());
    bench
}

fn compile(bench: &Bench, compiler: &str, line: &str) {
    let mut command = bench.command(compiler, &format!("-Wall -Wextra -Werror -g -O2 -pthread {line}"));
    let output = command.output().unwrap_or_else(|error| panic!("the tests need {compiler}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

fn flags(compiler: &str) -> String {
    compile_flags(compiler == "clang").join(" ")
}

fn instrument(bench: &Bench, compiler: &str) {
    compile(bench, compiler, "-c runtime.c");
    compile(bench, compiler, &format!("{} -c gated.c", flags(compiler)));
    compile(bench, compiler, &format!("{} gated.o runtime.o -o gated", link_flags().join(" ")));
}

fn coverage(ran: &Ran, key: &str) -> u64 {
    ran.json()["coverage"][key].as_u64().unwrap_or_else(|| panic!("no coverage.{key}: {ran}"))
}

/// Runs so many cases, of which a guided one must pass the gate.
fn passes_the_gate(bench: &Bench, kind: &str, cases: u64) -> Ran {
    let ran = bench.run(&format!("--cases {cases}"));
    ran.proves(kind, "behind_the_gate");
    assert_eq!(ran.json()["cases"], cases, "{ran}");
    assert_eq!(bench.failed("run").iter().map(|case| case.id.series).min(), Some(Series::Guided));
    ran
}

fn only_feedback_passes_three_comparisons(compiler: &str, style: &str) {
    const CASES: u64 = 800;
    let bench = bench("words", style, "raw", ZEROS);
    instrument(&bench, compiler);
    let ran = passes_the_gate(&bench, "crash", CASES);
    assert!(coverage(&ran, "reached") > coverage(&ran, "baseline"), "{ran}");
    bench.replays("F1");
    let blind = bench.run_into("blind", &format!("--cases {CASES} --feedback none")).exits(0);
    assert_eq!((&blind.json()["cases"], &blind.json()["coverage"]), (&json!(CASES), &Value::Null), "{blind}");
}

#[test]
fn only_feedback_passes_three_comparisons_in_a_daemon_built_with_gcc() {
    only_feedback_passes_three_comparisons("gcc", DAEMON);
}

#[test]
fn only_feedback_passes_three_comparisons_in_a_daemon_built_with_clang() {
    only_feedback_passes_three_comparisons("clang", DAEMON);
}

#[test]
fn only_feedback_passes_three_comparisons_in_a_reader_built_with_gcc() {
    only_feedback_passes_three_comparisons("gcc", READER);
}

#[test]
fn only_feedback_passes_three_comparisons_in_a_reader_built_with_clang() {
    only_feedback_passes_three_comparisons("clang", READER);
}

#[test]
fn strings_text_numbers_and_switches_are_met_in_a_shared_library_on_threads() {
    for compiler in ["gcc", "clang"] {
        let bench = bench("text", DAEMON, "lines", b"STATUS all 250 31\n");
        let wrap = link_flags().join(" ");
        compile(&bench, compiler, &format!("{} -DLIBRARY -fPIC -c gated.c", flags(compiler)));
        compile(&bench, compiler, &format!("{wrap} -fPIC -shared gated.o runtime.c -o libgates.so"));
        compile(&bench, compiler, "-DLOADER gated.c ./libgates.so -o gated");
        passes_the_gate(bench.amend(json!({"env": {"THREADS": "1"}})), "crash", 200);
    }
}

#[test]
fn strings_are_met_through_a_sanitizer_with_no_help_from_the_linker() {
    for compiler in ["gcc", "clang"] {
        let bench = bench("text", DAEMON, "lines", b"STATUS all 250 31\n");
        compile(&bench, compiler, &format!("{} -fsanitize=address gated.c runtime.c -o gated", flags(compiler)));
        passes_the_gate(bench.amend(json!({"leaks": false})), "sanitizer", 200);
    }
}

#[test]
fn strings_are_met_in_a_static_program() {
    let bench = bench("text", READER, "lines", b"STATUS all 250 31\n");
    let line = format!("-static {} {} gated.c runtime.c -o gated", flags("gcc"), link_flags().join(" "));
    compile(&bench, "gcc", &line);
    passes_the_gate(&bench, "crash", 200);
}

#[test]
fn a_child_for_each_client_is_followed() {
    let bench = bench("words", DAEMON, "raw", ZEROS);
    instrument(&bench, "gcc");
    passes_the_gate(bench.amend(json!({"env": {"FORKS": "1"}})), "crash", 800);
}

#[test]
fn an_afl_build_gives_edges_and_passes_three_single_bytes() {
    let bench = bench("bytes", DAEMON, "raw", b"a short message");
    compile(&bench, "afl-cc", "-Wno-unused-command-line-argument gated.c -o gated");
    let ran = passes_the_gate(&bench, "crash", 7000);
    assert_eq!(ran.json()["coverage"]["by"], "edges", "{ran}");
}

#[test]
fn a_new_kind_of_reply_leads_to_a_fault_that_needs_two_edits() {
    let bench = bench("replies", DAEMON, "lines", b"SET 40 41 42 43\n");
    compile(&bench, "gcc", "gated.c -o gated");
    let ran =
        passes_the_gate(bench.amend(json!({"tests": [{"field": "word", "algorithms": ["integer"]}]})), "crash", 5500);
    assert_eq!(ran.json()["coverage"]["by"], "replies", "{ran}");
    let edits = &bench.findings("run")[0].reproducer[0].edits;
    assert_eq!(edits.iter().filter(|edit| matches!(edit.change, Change::Int(_))).count(), 2, "{edits:?}");
    bench.run_into("blind", "--cases 5500 --feedback none").exits(0);
}

#[test]
fn replies_that_never_repeat_keep_few_cases() {
    let bench = bench("babble", DAEMON, "lines", b"SAY it\n");
    compile(&bench, "gcc", "gated.c -o gated");
    let ran = bench.amend(json!({"tests": [{"field": "word"}]})).run("--cases 1500").exits(0);
    assert!((1..100).contains(&coverage(&ran, "kept")), "{ran}");
}

#[test]
fn edges_that_vary_in_the_baseline_keep_no_case() {
    let bench = bench("restless", DAEMON, "lines", b"SAY 1\n");
    instrument(&bench, "clang");
    let ran = bench.amend(json!({"tests": [{"field": "word", "algorithms": ["integer"]}]})).run("--cases 400").exits(0);
    assert!(coverage(&ran, "unsteady") > 0 && coverage(&ran, "kept") < 3, "{ran}");
}

#[test]
fn a_run_with_no_bound_measures_edges_and_keeps_to_the_plan() {
    let bench = bench("text", DAEMON, "lines", b"STATUS all 250 31\n");
    instrument(&bench, "gcc");
    let ran = bench.amend(json!({"tests": [{"algorithms": ["empty", "structure"]}]})).run("").exits(0);
    assert!(coverage(&ran, "reached") > coverage(&ran, "baseline"), "{ran}");
    bench.run_into("blind", "--feedback none").exits(0);
    let cases = |folder| bench.outcomes(folder).into_iter().map(|outcome| outcome.case).collect::<Vec<_>>();
    assert_eq!(cases("run"), cases("blind"));
}

#[test]
fn kept_cases_survive_a_kill_and_reach_every_worker_and_no_segment_does() {
    let mut bench = bench("words", DAEMON, "raw", ZEROS);
    instrument(&bench, "gcc");
    // With namespaces, the segment would not show on the host at all.
    bench.switch_on("MIDFUZZ_NO_NAMESPACES");
    let running = bench.start("run campaign.yaml --out run --time 1h");
    let stored = || Store::open(&bench.path("run")).and_then(|store| store.summary()).unwrap_or_default();
    wait_until("the fault is found", || !stored().findings.is_empty());
    let makers: Vec<String> =
        bench.processes().iter().map(|at| at.file_name().unwrap().to_string_lossy().into()).collect();
    let segments = || {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        table.lines().filter(|row| makers.iter().any(|maker| row.split_whitespace().nth(4) == Some(maker))).count()
    };
    assert_eq!(segments(), 1);
    running.kill();
    bench.leaves_no_process();
    wait_until("the segment is gone", || segments() == 0);

    let (before, old) = (stored(), bench.outcomes("run"));
    let earlier = before.coverage.unwrap();
    let built = |edits: &[_]| {
        edits.len() > 1 && old.iter().any(|old| old.case.edits.len() > 1 && edits.starts_with(&old.case.edits))
    };
    // A worker's first guided cases mostly repeat kept ones, which a worker that knew nothing could not do so soon.
    assert!((1..=6).any(|resumes| {
        let ran = bench.run(&format!("--resume --jobs 2 --cases {}", before.cases + 60 * resumes)).exits(1);
        assert!(coverage(&ran, "kept") >= earlier.kept && coverage(&ran, "reached") >= earlier.reached, "{ran}");
        let mut new = bench.outcomes("run").into_iter().filter(|now| old.iter().all(|old| old.case.id != now.case.id));
        new.any(|now| built(&now.case.edits))
    }));
}

#[test]
fn every_report_shows_coverage_over_time() {
    let bench = bench("words", DAEMON, "raw", ZEROS);
    instrument(&bench, "gcc");
    let ran = bench.run("--cases 300 --jobs 2").says(&["feedback from edges"]);
    let report = |kind| bench.midfuzz(&format!("report run --as {kind}")).exits(0).stdout;
    let sentence = format!("The run reached {} edges", coverage(&ran, "reached"));
    assert!(
        report("html").contains(&sentence) && report("html").contains("<svg") && report("markdown").contains(&sentence)
    );
    let json: Value = serde_json::from_str(&report("json")).unwrap();
    let history: Vec<u64> =
        json["coverage"]["history"].as_array().unwrap().iter().map(|at| at["reached"].as_u64().unwrap()).collect();
    assert!(history.len() > 1 && history.is_sorted(), "{history:?}");
    assert_eq!((history[0], history[history.len() - 1]), (coverage(&ran, "baseline"), coverage(&ran, "reached")));
}

#[test]
fn the_runtime_is_harmless_without_midfuzz_and_with_a_stale_map() {
    let bench = bench("words", READER, "raw", ZEROS);
    instrument(&bench, "clang");
    for id in ["", "2147483647", "rubbish"] {
        let mut alone = bench.command(bench.path("gated"), "words read sample");
        let output = alone.envs((!id.is_empty()).then_some(("MIDFUZZ_COVERAGE", id))).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn asking_for_edges_that_cannot_be_had_says_why() {
    let bench = bench("words", DAEMON, "raw", ZEROS);
    compile(&bench, "gcc", "gated.c -o gated");
    bench.run("--feedback edges").exits(3).says(&["wrote no coverage", "afl-cc"]);
    bench.run_into("other", "--feedback edge").exits(2).says(&["edges"]);
    bench.amend(json!({"target": null, "connect": "tcp://127.0.0.1:1"}));
    bench.run_into("attached", "--feedback edges").exits(2).says(&["a target that midfuzz starts"]);
}
