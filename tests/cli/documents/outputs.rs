//! What leaves midfuzz: it is inert whatever the target said, other tools read it, and the public edition keeps secrets.

use super::{hostile, undecided};
use crate::support::{Bench, Running, client, program};
use base64::Engine;
use serde_json::{Value, json};

const KINDS: [&str; 5] = ["html", "markdown", "json", "junit", "sarif"];

/// What independent readers make of the JUnit and SARIF reports.
fn read_results(bench: &Bench, flags: &str) -> Value {
    bench.midfuzz(&format!("report run {flags} -o junit.xml")).exits(0);
    bench.midfuzz(&format!("report run {flags} -o results.sarif")).exits(0);
    Running::start(&mut bench.command("xmllint", "--noout junit.xml"), "").wait().exits(0);
    let mut python = bench.command("python3", "");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/read_results.py"));
    Running::start(python.args(["junit.xml", "results.sarif"]), "").wait().exits(0).json()
}

#[track_caller]
fn assert_inert(what: &str, output: &str) {
    let steers = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{202e}');
    assert!(!output.contains(steers), "{what} can steer a terminal: {output:?}");
    let is_page = output.starts_with("<!DOCTYPE") || output.starts_with("<?xml");
    assert!(
        !is_page || !["<script", "<img", "<svg/", "]]>"].iter().any(|tag| output.contains(tag)),
        "{what}: {output}"
    );
}

#[test]
fn a_hostile_target_leaves_every_output_valid_and_inert() {
    let bench = hostile();
    let ran = bench.midfuzz("run campaign.yaml --out run").exits(1);
    assert_inert("the run", &(ran.stdout + &ran.stderr));
    let failed = bench.failed("run")[0].id;
    let reports = KINDS.map(|kind| format!("report run --as {kind} --compare run"));
    let others = [format!("cases run {failed}"), format!("cases run {failed} --json"), "replay run F1".into()];
    for line in reports.iter().chain(&others) {
        let output = bench.midfuzz(line).stdout;
        assert!(output.contains("owned"), "{line} shows nothing of what the target said: {output}");
        assert_inert(line, &output);
    }

    let read = read_results(&bench, "");
    let failed: Vec<&str> =
        read["failed"].as_array().unwrap().iter().map(|name| &name.as_str().unwrap()[..1]).collect();
    assert_eq!((failed, &read["skipped"][0]), (vec!["F", "F", "U", "R"], &json!("REQ-4: QUIT is safe.")), "{read}");
    assert_eq!(read["passed"], json!(["REQ-3: ASK does not end it."]));
    let crash = &read["results"][1];
    assert!(
        crash["rule"] == "crash/CWE-617" && crash["file"].as_str().unwrap().ends_with("programs/hostile.c"),
        "{read}"
    );
    let source = include_str!("../../programs/hostile.c").lines().nth(crash["line"].as_u64().unwrap() as usize - 1);
    assert_eq!(source.map(str::trim), Some("abort();"));

    let (busy, _) = undecided();
    for line in ["report run", "report run --as markdown", "cases run", "cases run --json"] {
        let output = busy.midfuzz(line).exits(0).stdout;
        assert!(output.contains("onerror"), "{line} does not give the reason: {output}");
        assert_inert(line, &output);
    }
}

/// The marker as any report might spell it, or a part of it, in lower case.
fn spellings(marker: &str) -> Vec<String> {
    let mut all = vec![marker.to_owned()];
    for part in marker.as_bytes().windows(4) {
        let each = |spell: fn(&u8) -> String, between| part.iter().map(spell).collect::<Vec<_>>().join(between);
        all.extend([
            each(|byte| format!("{byte:02x}"), " "),
            each(|byte| format!("{byte:02x}"), ""),
            each(|byte| format!("%{byte:02x}"), ""),
            each(|byte| format!("\\x{byte:02x}"), ""),
            each(|byte| format!("\\u{byte:04x}"), ""),
            each(|byte| format!("&#{byte};"), ""),
            each(|byte| byte.to_string(), ","),
        ]);
    }
    let base64 = |part| base64::engine::general_purpose::STANDARD.encode(part);
    all.extend(marker.as_bytes().windows(6).map(base64));
    all.into_iter().map(|spelling| spelling.to_lowercase()).collect()
}

#[test]
fn the_public_edition_holds_no_marker_until_its_finding_is_released() {
    let bench = hostile();
    std::fs::create_dir(bench.path("qzfolder")).unwrap();
    std::fs::copy(program("hostile", ""), bench.path("qzfolder/qzprogram")).unwrap();
    bench.write("qzchart.yaml", super::CHART.replace("greeted", "qzstate"));
    let lines = ["tolerant", "HELLO qzpassword", "SAY qzsaid", "ASK qzasked", "qzverb x"];
    bench.amend(json!({
        "target": "./qzfolder/qzprogram {port} qzargument",
        "clients": [{"name": "qzclient", "run": [client(&lines)]}],
        "statechart": "qzchart.yaml",
        "fail_on": {"replies": ["SECRET|qzregex"]},
        "report": {"product": "The Daemon"},
        "requirements": [{"text": "It stays up.", "tests": [{"state": "qzstate"}]}],
    }));
    let findings = bench.run_into("qzrun", "").exits(1).json()["findings"].clone();
    let crash = findings.as_array().unwrap().iter().find(|it| it["kind"] == "crash").unwrap()["id"].as_str().unwrap();
    bench.midfuzz(&format!("assess qzrun {crash} --severity low --note qznoted")).exits(0);

    let of_crash = ["qzvector", "qzpassword", "take_word", "hostile.c"];
    let of_the_rest = ["qzfolder", "qzargument", "qzclient", "qzchart", "qzrun", "qznoted", "qzregex", "qzasked"];
    let scratch = bench.dir().file_name().unwrap().to_str().unwrap();
    let found = |flags: &str| {
        let report = |kind| bench.midfuzz(&format!("report qzrun --compare qzrun --as {kind} {flags}")).exits(0).stdout;
        let all = KINDS.map(report).concat().to_lowercase();
        assert!(all.contains("the daemon was tested") && all.contains("dictionary") && all.contains("cwe-617"));
        let markers = of_crash.into_iter().chain(of_the_rest).chain([scratch, "qzstate", "qzprogram", "qzverb"]);
        let is_there = |marker: &&str| spellings(marker).iter().any(|spelling| all.contains(spelling));
        markers.filter(is_there).collect::<Vec<_>>()
    };
    assert_eq!(found("").len(), of_crash.len() + of_the_rest.len() + 4, "{:?}", found(""));
    assert_eq!(found("--public"), [""; 0]);
    let released = found(&format!("--public --release {crash}"));
    assert!(released.starts_with(&of_crash) && !released.iter().any(|it| of_the_rest.contains(it)), "{released:?}");

    std::fs::rename(bench.path("qzrun"), bench.path("run")).unwrap();
    assert_eq!(read_results(&bench, "--public")["results"][0]["file"], "target");
    bench.midfuzz("report run --public --release F7").exits(2).says(&["no finding `F7`"]);
}
