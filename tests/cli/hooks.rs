//! Programs with hooks: alone in each mode, with threads and forks, and beside a client.

use crate::support::{Bench, Ran, client, program};
use midfuzz_core::outcome::{Answer, Verdict};
use serde_json::{Value, json};
use std::path::PathBuf;

const SHIM: &str = "-I../../capturers/src/hook ../../capturers/src/hook/midfuzz.c";

fn built(flags: &str) -> PathBuf {
    program("hooked", &format!("{flags} {SHIM}"))
}

fn hooked(flags: &str, arguments: &str) -> Value {
    format!("{} {arguments}", built(flags).display()).into()
}

fn bench(arguments: &str, keys: Value) -> Bench {
    let tests = json!([{"message": "job", "algorithms": ["integer"]}]);
    let bench = Bench::new(json!({"target": hooked("", arguments), "format": null, "tests": tests}));
    bench.amend(json!({"cases": 60, "feedback": "none"}));
    bench.amend(keys);
    bench
}

fn titles(bench: &Bench) -> Vec<String> {
    let findings = bench.findings("run");
    assert!(findings.iter().all(|finding| finding.reproduced == finding.tries), "{findings:#?}");
    let mut titles: Vec<String> = findings.into_iter().map(|finding| finding.title).collect();
    titles.sort();
    titles
}

/// The two faults of a job, each at its own place, with every case delivered.
fn finds_both(bench: &Bench) -> Ran {
    let ran = bench.run("").exits(1);
    let titles = titles(bench);
    let [division, check] = &titles[..] else { panic!("{ran}") };
    assert!(division.contains("SIGFPE") && division.contains("divide"), "{ran}");
    assert!(check.contains("the level has wrapped") && check.contains("work"), "{ran}");
    assert_eq!(ran.count("inconclusive"), 0, "{ran}");
    bench.leaves_no_process();
    ran
}

#[test]
fn every_mode_gives_each_case_the_same_verdict_and_answer() {
    let results = [
        ("once", "auto", "a fork at its first hook"),
        ("once", "restart", "started for each case"),
        ("loop", "auto", "a turn of its loop"),
        ("loop", "fork", "a fork at its first hook"),
    ]
    .map(|(how, mode, note)| {
        let bench = bench(how, json!({"hook_mode": mode, "skip_known_faults": false}));
        finds_both(&bench).says(&[note]);
        let outcomes = bench.outcomes("run").into_iter();
        outcomes.map(|each| (each.case, each.verdict == Verdict::Pass, each.answer)).collect::<Vec<_>>()
    });
    assert!(results.iter().all(|each| *each == results[0]), "{results:#?}");
    let refused = results[0].iter().filter(|(_, passed, answer)| *passed && *answer == Answer::Other);
    assert_eq!(refused.count(), 1, "only a level of 0 is refused");
}

#[test]
fn a_fork_that_runs_untraced_still_gives_the_stack_of_its_crash_or_hang() {
    let harmless = |letter| (0..80).map(move |nth| format!("{letter}{nth}"));
    let words: Vec<_> = harmless('a').chain(["halve".into()]).chain(harmless('b')).chain(["stall".into()]).collect();
    let tests = json!([{"message": "word", "algorithms": ["dictionary"]}]);
    let bench =
        bench("word", json!({"tests": tests, "dictionary": words, "cases": 170, "timeouts": {"hang": "200ms"}}));
    let ran = bench.run("").exits(1);
    let titles = titles(&bench);
    assert!(
        matches!(&titles[..], [crash, hang] | [hang, crash] if crash.contains("SIGFPE in divide") && hang.contains("obey")),
        "{ran}"
    );
    assert!(bench.outcomes("run").iter().filter(|each| each.answer == Answer::Other).count() > 10, "none ran untraced");
    bench.leaves_no_process();
}

#[test]
fn a_finding_replays_until_it_is_mended_and_never_on_another_type() {
    let bench = bench("once", json!({}));
    finds_both(&bench);
    bench.replays("F1");
    bench.midfuzz(&format!("regress run --target {}", hooked("-DMENDED", "once"))).exits(0);
    let unreached = bench.midfuzz(&format!("regress run --json --target {}", hooked("", "idle"))).exits(3);
    assert_eq!(unreached.count("inconclusive"), 2, "{unreached}");
    for command in ["regress run", "replay run F1"] {
        let ran = bench.midfuzz(&format!("{command} --target {}", hooked("-DOTHER_TYPE", "once")));
        ran.exits(2).says(&["the type of the hook `job` has changed"]);
    }
}

#[test]
fn a_saved_format_is_used_as_edited_and_refused_once_its_type_has_changed() {
    let bench = bench("once", json!({"tests": [{"field": "divisor", "algorithms": ["integer"]}]}));
    bench.write(
        "saved.mfdl",
        midfuzz_formats::hooks::read(&built("")).unwrap().mfdl.replace("\"share\"", "\"divisor\""),
    );
    bench.run("--hooks saved.mfdl").proves("crash", "divide");
    bench.amend(json!({"target": hooked("-DOTHER_TYPE", "once")}));
    bench.run_into("other", "--hooks saved.mfdl").exits(2).says(&["saved.mfdl", "`job` has changed"]);
}

#[test]
fn hooks_work_among_threads_and_forks_and_after_every_descriptor_is_closed() {
    finds_both(&bench("threads", json!({})));
    finds_both(&bench("forks", json!({})));
    finds_both(&bench("closes", json!({})));
}

#[test]
fn each_fork_reads_a_file_from_where_the_first_hook_left_it() {
    let bench = bench("file input", json!({}));
    bench.write("input", "ab");
    let ran = finds_both(&bench).says(&["a fork at its first hook"]);
    assert!(!ran.stderr.contains("fresh target"), "{ran}");
}

#[test]
fn a_fault_that_needs_two_turns_of_the_loop_has_both_as_its_reproducer() {
    let bench = bench("state", json!({"tests": [{"algorithms": ["integer"]}]}));
    bench.run("").proves("crash", "both ends");
    assert_eq!(bench.findings("run")[0].reproducer.len(), 2);
    bench.replays("F1");
}

#[test]
fn an_endless_loop_is_a_hang_though_it_keeps_reaching_a_hook() {
    let tests = json!([{"message": "step", "algorithms": ["integer"]}]);
    bench("spin", json!({"tests": tests, "timeouts": {"hang": "200ms"}})).run("").proves("hang", "busy loop in main");
}

#[test]
fn a_leak_is_traced_to_its_case() {
    let bench =
        bench("", json!({"target": hooked("-fsanitize=address", "leak"), "tests": [{"algorithms": ["integer"]}]}));
    bench.run("").proves("sanitizer", "leak");
    assert_eq!(bench.failed("run").iter().map(crate::support::number_in).collect::<Vec<_>>(), [Some(255)]);
}

#[test]
fn no_vector_leads_outside_the_memory_that_was_given() {
    // This format protects nothing, so vectors come cut, overlong and garbled, pointers and all.
    let raw = r#"<format name="raw"><struct name="any"><bytes name="all"/></struct></format>"#;
    let bench = bench("pointers", json!({"tests": null, "cases": 800}));
    bench.write("raw.mfdl", raw);
    assert!(bench.run("--hooks raw.mfdl").exits(0).count("pass") > 700);
    // The program refuses when a vector has reached the last byte that it may.
    for message in ["packet", "body", "name"] {
        bench.run_into(message, &format!("--message {message} --cases 400")).exits(0);
        assert!(bench.outcomes(message).iter().any(|each| each.answer == Answer::Other), "{message}");
    }
}

#[test]
fn hooks_are_found_behind_a_script() {
    let bench = bench("", json!({"target": "sh start.sh"}));
    bench.write("start.sh", format!("{} once\necho done\n", built("").display()));
    bench.run_into("without", "").exits(2).says(&["--hooks"]);
    finds_both(bench.amend(json!({"hooks": true}))).says(&["started for each case"]);
    bench.replays("F1");
}

#[test]
fn a_statechart_follows_hooks_and_aims_at_them() {
    let tests = json!([{"state": "running", "algorithms": ["integer"], "field": "share"}]);
    let bench = bench("closes", json!({"statechart": "chart.yaml", "tests": tests}));
    let states = json!({"new": {"transitions": [{"message": "beat", "to": "running"}]},
        "running": {"transitions": [{"message": ["beat", "job", "refused"]}]}});
    bench.write("chart.yaml", json!({"initial": "new", "states": states}).to_string());
    bench.run("").proves("crash", "divide");
}

#[test]
fn hooks_and_network_messages_share_a_conversation() {
    let tests = json!([{"message": "job", "algorithms": ["integer"]}, {"field": "word", "algorithms": ["buffer"]}]);
    let keys = json!({"format": "lines", "client": client(&["NAME ann"]), "tests": tests, "cases": 150});
    let bench = bench("serve {port}", keys);
    let ran = bench.run("").exits(1).says(&["the hook `beat` is never reached", "inconclusive"]);
    assert_eq!((titles(&bench).len(), ran.count("inconclusive")), (3, 0), "{ran}");
    assert!(titles(&bench).iter().any(|title| title.contains("the line is too long")), "{ran}");
    assert_eq!(bench.midfuzz("regress run --json").exits(1).count("still_failing"), 3);
    bench.amend(json!({"hooks": false, "tests": crate::support::words("buffer")}));
    assert_eq!(bench.run_into("off", "--cases 20").exits(0).json()["drive"], "replay");
}

#[test]
fn a_program_that_cannot_be_tested_is_told_why() {
    bench("idle", json!({})).run("").exits(3).says(&["no hook was reached", "inconclusive"]);
    bench("once", json!({"hook_mode": "persistent"})).run("").exits(3).says(&["inside a MIDFUZZ_LOOP"]);
    bench("", json!({"target": hooked("-g0", "once")})).run("").exits(2).says(&["no debug information", "-g"]);
}

#[test]
fn the_shim_is_clean_c_and_cpp_and_does_nothing_without_midfuzz() {
    let bench = Bench::new(json!({}));
    bench.write("midfuzz.h", midfuzz_capturers::hook::HEADER);
    bench.write("midfuzz.c", midfuzz_capturers::hook::SOURCE);
    bench.write(
        "main.c",
        r#"#include "midfuzz.h"
        int main(void) {
            int turns = 0, length = 2;
            char text[8] = "hi";
            while (MIDFUZZ_LOOP(10)) {
                MIDFUZZ_HOOK(turns, turns);
                MIDFUZZ_HOOK_BUFFER(bytes, text, length, sizeof text);
                MIDFUZZ_HOOK_STRING(text, text, sizeof text);
                if (length == 2) midfuzz_fail("no"); else midfuzz_refuse("no");
                turns++;
            }
            return 40 + turns + length;
        }
"#,
    );
    for (compiler, language) in [("gcc", "-std=c99"), ("clang", "-std=c99"), ("clang", "-x c++")] {
        for shim in ["midfuzz.c", "-DMIDFUZZ_DISABLE"] {
            let line = format!("{language} -Wall -Wextra -Werror -pedantic main.c {shim} -o main");
            let built = bench.command(compiler, &line).output().expect("this test needs gcc and clang");
            assert!(built.status.success(), "{compiler} {line}\n{}", String::from_utf8_lossy(&built.stderr));
            let status = bench.command(bench.path("main"), "").env("MIDFUZZ_HOOKS", "nobody-listens").output();
            let is_disabled = shim.starts_with("-D");
            assert_eq!(status.unwrap().status.code(), is_disabled.then_some(43), "{compiler} {line}");
            assert_eq!(bench.command(bench.path("main"), "").status().unwrap().code(), Some(43), "{compiler} {line}");
        }
    }
}
