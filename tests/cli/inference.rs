//! Two command lines and no format: the made-up protocols in `tests/programs/protocols`, and the drafts that are left.

use crate::support::{Bench, MIDFUZZ, PYTHON, client, daemon, size};
use serde_json::json;

const PROTOCOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/protocols");

/// Fails unless enough of the faults are found. The script prints a line for each protocol.
fn score(arguments: &[&str]) {
    let mut script = std::process::Command::new(&*PYTHON);
    script.arg(format!("{PROTOCOLS}/score.py")).args(arguments).env("MIDFUZZ", MIDFUZZ);
    assert!(script.status().unwrap().success());
}

#[test]
fn faults_behind_all_the_checks_of_random_protocols_are_found() {
    score(if size(0, 1) == 1 { &["1001-1100"] } else { &["11", "16"] });
}

#[test]
fn faults_in_protocols_of_other_shapes_are_found() {
    score(if size(0, 1) == 1 { &["--least", "70", "shapes"] } else { &["words"] });
}

#[test]
fn init_writes_a_campaign_a_format_and_a_chart_that_say_how_sure_they_are_and_work() {
    let bench = Bench::new(json!({}));
    // Seed 15 has a length, a CRC-32, a token and a nested block.
    let side = |side| {
        shlex::try_join([PYTHON.as_str(), "-SE", &format!("{PROTOCOLS}/play.py"), side, "15", "{port}"]).unwrap()
    };
    let line = shlex::try_join(["init", "own.yaml", "--target", &side("daemon"), "--client", &side("client")]).unwrap();
    bench.midfuzz(&line).exits(0).says(&["inferred a format: binary", "found a binding"]);
    let words = |file| bench.read(file).split_whitespace().collect::<Vec<_>>().join(" ");
    for (file, part) in [
        ("own.mfdl", r#"<!-- confirmed by the target --> <checksum name="checksum" algorithm="crc-32""#),
        ("own.mfdl", r#"<!-- confirmed by the target --> <int name="length_2" bits="16" endian="little"/>"#),
        ("own.yaml", "format: own.mfdl"),
        ("own.yaml", "# Guessed: it has only the orders that the recordings show. statechart: own-chart.yaml"),
        ("own.yaml", "# Confirmed by the target: with these, a replay gets the usual replies. bindings:"),
    ] {
        assert!(words(file).contains(part), "{part} is not in\n{}", bench.read(file));
    }
    bench.write("own.mfdl", bench.read("own.mfdl").replace("name=\"text\"", "name=\"user\""));
    let checked = bench.midfuzz("check own.yaml --json").exits(0).json();
    assert_eq!((&checked["conversations"][0]["drive"], &checked["notes"]), (&json!("replay"), &json!([])));
    assert!(checked["conversations"][0]["messages"].to_string().contains("user"), "{checked}");
}

#[test]
fn a_run_leaves_a_draft_that_runs_again_and_so_do_its_recordings() {
    let bench = Bench::aimed(daemon("awkward", &[]), client(&["LOGIN bob", "LIST $ 20"]), "number");
    bench.amend(json!({"format": null, "tests": [{"algorithms": ["number"]}]}));
    bench.run("").says(&["inferred a format: text"]).proves("crash", "SIGFPE in list");
    bench.replays("F1");
    for line in ["run run/draft/campaign.yaml --out second", "run campaign.yaml --recording run --out third"] {
        let ran = bench.midfuzz(&format!("{line} --json"));
        ran.proves("crash", "SIGFPE in list");
        assert_eq!(ran.json()["drive"], "replay");
    }
}

#[test]
fn a_format_is_inferred_from_samples_and_parses_another_of_their_kind() {
    let bench = Bench::new(json!({}));
    let sample = |name: &str| {
        let body = [b"RC\0", &[name.len() as u8][..], name.as_bytes()].concat();
        [&body[..], &[body.iter().fold(0, |sum, byte| sum ^ byte)]].concat()
    };
    for name in ["alpha", "kitchen", "thermostat", "north gate", "oslo", "maintenance", "unseen value"] {
        bench.write(name, sample(name));
    }
    bench.midfuzz("format infer alpha kitchen thermostat 'north gate' oslo maintenance -o own.mfdl").exits(0);
    let parsed = bench.midfuzz("parse --format own.mfdl 'unseen value'").exits(0);
    for part in ["= \"unseen value\"", "= 12  (length)", "= 80  (checksum)"] {
        assert!(parsed.stdout.contains(part), "{parsed}");
    }
    bench.write("empty", "");
    bench.midfuzz("format infer empty").exits(2).says(&["empty"]);
    bench.midfuzz("format infer missing").exits(2).says(&["cannot read missing"]);
}
