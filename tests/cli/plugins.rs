//! Plugins that are programs: what they add to a run, and what becomes of one that misbehaves.

use crate::support::{Bench, client, daemon, words};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::outcome::Verdict;
use midfuzz_core::text::escape;
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn moody(kind: &str, mood: &str) -> Value {
    let run = ["python3", &format!("{ROOT}/tests/programs/moody.py"), kind, mood].map(String::from);
    json!({"plugins": [{"run": run, "timeout": if mood == "hang" { "3s" } else { "60s" }}]})
}

fn with_plugin(lines: &[&str], algorithm: &str, plugin: Value) -> Bench {
    let bench = Bench::aimed(daemon("faults", &[]), client(lines), algorithm);
    bench.amend(plugin);
    bench
}

/// The bank of the example, with its repair and its oracle.
fn bank() -> Bench {
    let in_example = |line: &str| line.replace('@', &format!("'{ROOT}/examples/plugins/'"));
    Bench::new(json!({
        "target": in_example("python3 -S @bank.py serve {port}"),
        "client": in_example("python3 -S @bank.py pay {port}"),
        "format": format!("{ROOT}/examples/plugins/bank.mfdl"),
        "plugins": [in_example("python3 @sign.py"), in_example("jq --unbuffered -c -f @balance.jq")],
        "tests": [{"field": "amount", "algorithms": ["number"]}, {"field": "signature", "algorithms": ["empty"]}],
    }))
}

#[test]
fn a_finding_behind_a_signature_is_shrunk_and_replayed_with_the_repair() {
    let bench = bank();
    let finding = bench.run("").proves("protocol", "a payment raises the balance");
    assert_eq!(finding["threshold"], "value of PAY.amount: passes at 0, fails at -1");
    assert_eq!(finding["signature"], "protocol: balance: a payment raises the balance");
    bench.replays("F1");

    // What is stored gives the bytes that were sent, with no plugin to ask.
    let outcomes = bench.outcomes("run");
    let failed = outcomes.iter().find(|outcome| outcome.verdict.symptom().is_some()).unwrap();
    let sent = serde_json::to_value(&failed.transcript).unwrap().to_string();
    assert!(sent.contains(&escape(&failed.differences[0].insert)), "{sent} {:?}", failed.differences);

    let emptied = outcomes.iter().filter(|outcome| &*outcome.case.algorithm == "empty");
    let answers: Vec<_> = emptied.map(|outcome| outcome.answer).collect();
    assert!(!answers.is_empty() && !answers.contains(&midfuzz_core::outcome::Answer::Usual), "{answers:?}");
}

/// The one case that the plugin trips over is inconclusive, and those after it are judged.
fn assert_only_one_case_is_lost(kind: &str, mood: &str, reason: &str) {
    let bench = with_plugin(&["PING 5"], "number", moody(kind, mood));
    let ran = bench.run("--cases 8").exits(0).says(&[reason, "about to misbehave \\u{1b}[2J"]);
    let outcomes = bench.outcomes("run");
    let lost: Vec<usize> = (0..outcomes.len()).filter(|&at| outcomes[at].verdict != Verdict::Pass).collect();
    assert!(matches!(lost[..], [at] if at + 1 < outcomes.len()), "{ran}");
    assert_eq!(crate::support::number_in(&outcomes[lost[0]].case), Some(-1));
    assert_eq!(outcomes[lost[0]].verdict, Verdict::Inconclusive(format!("the plugin `moody` {reason}")));
    bench.leaves_no_process();
}

const NONSENSE: &str = "gave an answer that does not fit the protocol";

#[test]
fn a_plugin_that_crashes_costs_one_case() {
    assert_only_one_case_is_lost("oracle", "crash", "ended");
    assert_only_one_case_is_lost("repair", "crash", "ended");
}

#[test]
fn a_plugin_that_hangs_costs_one_case() {
    assert_only_one_case_is_lost("repair", "hang", "gave no answer in 3s");
}

#[test]
fn a_plugin_that_talks_nonsense_costs_one_case() {
    for (kind, mood) in [("oracle", "nonsense"), ("repair", "nonsense"), ("oracle", "chatter"), ("oracle", "flood")] {
        assert_only_one_case_is_lost(kind, mood, NONSENSE);
    }
}

#[test]
fn an_algorithm_that_fails_on_one_message_leaves_an_inconclusive_case_and_serves_the_next() {
    let bench = with_plugin(&["PING 5", "SHARE 4"], "moody", moody("algorithm", "crash"));
    let summary = bench.run("").exits(1).json();
    assert_eq!(summary["inconclusive_reasons"][0]["reason"], "the plugin `moody` ended");
    assert_eq!((&summary["planned"], &summary["inconclusive"]), (&json!(22), &json!(1)), "{summary}");
    assert!(summary["findings"][0]["title"].as_str().unwrap().contains("SIGFPE in share"), "{summary}");
}

#[test]
fn an_oracle_reads_the_log_beside_the_patterns_and_its_words_stay_text() {
    let bench = with_plugin(&["SPEND 5"], "number", moody("oracle", "calm"));
    bench.amend(json!({"fail_on": {"logs": ["never printed"]}}));
    bench.run("").proves("protocol", "logs a bug \\u{1b}[2J");
}

#[test]
fn a_resumed_run_keeps_the_cases_that_an_algorithm_first_gave_and_refuses_another_version() {
    let bench = with_plugin(&["PING 5"], "moody", moody("algorithm", "calm"));
    let [] = bench.run("--cases 3").finds();
    std::process::Command::new("cp").args(["-r", "run", "copy"]).current_dir(bench.dir()).status().unwrap();
    bench.write("newer", "");
    bench.run("--resume").exits(3).says(&["were moody 0, and now they are moody 1"]);
    std::fs::remove_file(bench.path("newer")).unwrap();
    let [one, other] = ["run", "copy"].map(|folder| -> Vec<Case> {
        let [] = bench.run_into(folder, "--resume --jobs 2").finds();
        let cases = bench.outcomes(folder).into_iter().map(|outcome| outcome.case);
        cases.filter(|case| case.id.series == Series::Systematic).collect()
    });
    assert_eq!((one.len(), one), (21, other));
}

#[test]
fn the_plugins_of_a_run_from_elsewhere_are_shown_and_need_trust() {
    let bench = with_plugin(&["SHARE 4"], "moody", moody("algorithm", "calm"));
    bench.run("").proves("crash", "SIGFPE");
    let mut store = midfuzz_reports::Store::resume(&bench.path("run")).unwrap();
    store.set_info(&midfuzz_reports::RunInfo { origin: "elsewhere".into(), ..store.info().unwrap() }).unwrap();
    drop(store);
    for line in ["replay run F1", "regress run", "run --resume --out run"] {
        bench.midfuzz(line).exits(2).says(&["moody.py", "--trust"]);
    }
    bench.midfuzz("replay run F1 --trust").exits(1);
}

#[test]
fn a_plugin_that_cannot_work_stops_the_run_before_case_1() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["PING 5"]), "integer");
    let greeting = |keys: &str, rest: &str| {
        json!([
            "jq",
            "--unbuffered",
            "-c",
            format!("{{id}} + if .request == \"hello\" then {{version: 1, {keys}}} else {{{rest}}} end")
        ])
    };
    let fails = r#"verdict: "fail", cause: "always""#;
    for (plugin, complaint) in [
        (json!("./absent"), "there is no program `./absent`"),
        (json!("sh -c 'echo no licence >&2'"), "no licence"),
        (greeting(r#"protocol: 2, name: "a""#, ""), "speaks protocol 2"),
        (greeting(r#"protocol: 1, name: "a""#, ""), "none of"),
        (greeting(r#"protocol: 1, name: "buffer", oracle: {}"#, ""), "is taken"),
        (greeting(r#"protocol: 1, name: "a", repair: {fields: ["wrod"]}"#, ""), "did you mean `word`"),
        (greeting(r#"protocol: 1, name: "a", oracle: {}"#, fails), "nothing changed, `client` fails: always"),
    ] {
        bench.amend(json!({"plugins": [plugin]})).run("").exits(3).says(&[complaint]);
    }
    bench.amend(moody("oracle", "calm")).amend(json!({"tests": words("moodie")}));
    bench.run("").exits(2).says(&["there is no algorithm `moodie`"]);
    assert!(!bench.path("run").exists());
}
