//! The documents of an evaluation: the plan, requirements, what was not tested, undecided cases, and two runs compared.

mod outputs;
mod view;

use crate::support::{Bench, client, daemon};
use serde_json::{Value, json};

const CHART: &str = "\
initial: start
states:
  start: {transitions: [{message: HELLO, by: client, to: greeted}]}
  greeted: {transitions: [{message: [SAY, ASK], by: client}, {message: QUIT, by: client, to: '<img src=x>'}]}
  '<img src=x>': {}
";
/// It breaks `SAY` and `ASK`.
const LONG: &str = "qzvector-of-more-than-24-letters";

/// A small plan, which tries a short word and a long one in `SAY` and in `ASK`.
fn hostile() -> Bench {
    let bench = Bench::new(json!({
        "target": daemon("hostile", &[]),
        "clients": [{"run": [client(&["HELLO qzpassword", "SAY hi", "ASK hi"])]}],
        "statechart": "chart.yaml",
        "tests": [{"message": "SAY", "field": "word", "algorithms": ["dictionary"]}, {"message": "ASK", "field": "word", "algorithms": ["dictionary"]}],
        "dictionary": ["short", LONG],
        "fail_on": {"replies": ["SECRET.*"]},
        "feedback": "none",
        "skip_known_faults": false,
        "requirements": [
            {"id": "UP", "text": "It stays up.", "property": "availability", "control": "preventive", "tests": [{"message": "say"}]},
            {"text": "It keeps secrets.", "property": "Confidentiality", "broken_by": "protocol"},
            {"text": "ASK does not end it.", "tests": [{"state": "greeted", "field": "ASK.word"}], "broken_by": ["crash", "hang"]},
            {"text": "QUIT is safe.", "tests": [{"message": "QUIT"}]},
        ],
    }));
    bench.write("chart.yaml", CHART);
    bench
}

fn report(bench: &Bench, words: &str) -> Value {
    bench.midfuzz(&format!("report {words} --as json")).exits(0).json()
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn sum(list: &Value, key: &str) -> u64 {
    list.as_array().unwrap().iter().map(|item| item[key].as_u64().unwrap()).sum()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn the_plan_mutates_nothing_and_counts_the_cases_that_the_run_then_has() {
    let bench = hostile();
    let plan = bench.midfuzz("plan campaign.yaml --json").exits(0).says(&["the tests of requirement REQ-4"]).json();
    assert!(plan["expected_seconds"].as_f64() > Some(0.0) && !bench.path("midfuzz-run").exists(), "{plan}");
    let slow = bench.midfuzz("plan campaign.yaml --rate 4 --cases 160 -o plan.html").exits(0);
    assert!(bench.read("plan.html").contains("<b>40.0 s</b>expected"), "{slow}");
    assert!(bench.midfuzz("plan campaign.yaml").exits(0).stdout.contains("| UP | It stays up."));

    let ran = bench.run("").exits(1);
    let report = report(&bench, "run");
    assert_eq!((&plan["planned"], sum(&plan["algorithms"], "planned")), (&ran.json()["planned"], ran.count("planned")));
    assert_eq!(column(&plan["requirements"], "planned"), column(&report["requirements"], "delivered"));
    assert_eq!(column(&report["requirements"], "verdict"), json!(["not_met", "not_met", "met", "not_tested"]));
    let states = &report["tested"]["states"];
    assert_eq!(column(states, "reached"), json!([true, true, false]));
    assert_eq!(column(states, "delivered"), json!([0, ran.count("cases"), 0]));
    assert_eq!(report["tested"]["untested_messages"], json!(["HELLO", "QUIT"]));

    let program = report["run"]["files"][0]["path"].as_str().unwrap();
    let hash = bench.command("sha256sum", program).output().unwrap().stdout;
    assert_eq!(report["run"]["files"][0]["sha256"].as_str().unwrap().as_bytes(), &hash[..64]);
    let rated = |report: &Value| ["kind", "severity", "class"].map(|key| column(&report["details"], key));
    let expected = [json!(["protocol", "crash"]), json!(["high", "medium"]), json!(["exposure", "vulnerability"])];
    assert_eq!(rated(&report), expected);

    let crash = report["details"][1]["id"].as_str().unwrap();
    bench.midfuzz(&format!("assess run {crash} --severity Critical --note 'It guards the door.'")).exits(0);
    assert_eq!(rated(&self::report(&bench, "run"))[1], json!(["critical", "high"]));
    assert!(bench.read("run/report.html").contains("It guards the door."));
    bench.midfuzz(&format!("assess run {crash} --undo")).exits(0);
    assert_eq!(rated(&self::report(&bench, "run")), expected);
    bench.midfuzz("assess run F9 --note x").exits(2).says(&["no finding `F9`", "F1, F2"]);
}

#[test]
fn every_planned_case_is_either_judged_or_never_reached_in_its_own_cell() {
    let bench = hostile();
    bench.amend(json!({"tests": null, "fail_on": null}));
    bench.write("mended", "");
    let ran = bench.run("--cases 150").exits(0);
    let report = report(&bench, "run");
    let (algorithms, messages) = (&report["algorithms"], &report["tested"]["messages"]);
    for rows in [algorithms, messages] {
        assert_eq!((sum(rows, "planned"), sum(rows, "delivered")), (ran.count("planned"), ran.count("pass")));
        assert_eq!(sum(rows, "never_reached"), ran.count("planned") - bench.judged("run"));
    }
    assert!(named(algorithms, "inject")["planned"].as_u64() > Some(0) && sum(algorithms, "rejected") > 0);
    assert_eq!(
        (&report["state"], &report["requirements"][0]["verdict"]),
        (&json!("incomplete"), &json!("partly_tested"))
    );
}

#[test]
fn cases_are_listed_filtered_and_shown() {
    let bench = hostile();
    let ran = bench.run("").exits(1);
    let list = |flags: &str| bench.midfuzz(&format!("cases run --json {flags}")).exits(0).json()["cases"].clone();
    let size = |flags: &str| list(flags).as_array().unwrap().len() as u64;
    assert_eq!([size(""), size("--verdict FAIL"), size("--limit 3")], [ran.count("cases"), ran.count("fail"), 3]);
    assert_eq!(size("--finding f1"), ran.json()["findings"][0]["cases"]);
    assert_eq!(size("--message say") + size("--field ask.word --state greeted --algorithm dictionary"), size(""));
    assert_eq!([size("--state start"), size("--algorithm buffer"), size("--reason x")], [0; 3]);

    let passed = list("--verdict pass --message SAY");
    let passed =
        passed.as_array().unwrap().iter().find(|case| case["description"].to_string().contains("short")).unwrap();
    let id = passed["id"].as_str().unwrap();
    let shown = bench.midfuzz(&format!("cases run {id}")).exits(0).stdout;
    assert!(
        shown.contains("73 68 6f 72 74") && shown.contains("HELLO \"HELLO qz") && shown.contains("*SAY"),
        "{shown}"
    );
    assert_eq!(list(id)[0]["sent"].as_array().unwrap().len(), 3);
    assert_eq!(bench.midfuzz("cases run").exits(0).stdout.lines().count() as u64, size(""));
    bench.midfuzz("cases run 99999").exits(2).says(&["has no case 99999"]);
}

/// A run of which all but the first case are inconclusive, with the target still busy.
fn undecided() -> (Bench, u64) {
    let bench = hostile();
    bench.write("mended", "");
    // With no second look, it stays short of the row of undelivered cases at which a run gives up.
    bench.amend(json!({"fail_on": null, "timeouts": {"settle": "0s"}}));
    let planned = bench.run("--cases 1").exits(0).count("planned");
    bench.write("busy", "");
    assert_eq!(bench.run("--resume").exits(0).count("inconclusive"), planned - 1);
    (bench, planned - 1)
}

#[test]
fn inconclusive_cases_are_settled_with_a_note_or_run_again() {
    let (bench, open) = undecided();
    let verdicts = || column(&report(&bench, "run")["requirements"], "verdict");
    assert_eq!(bench.midfuzz("retry run 2 3 --json").exits(3).count("inconclusive"), 2);
    bench.midfuzz("settle run 1 --as pass --note x").exits(2).says(&["case 1 is not inconclusive"]);
    bench.midfuzz("settle run --as pass").exits(2).says(&["--note"]);
    assert_eq!(verdicts()[0], "partly_tested");

    bench.midfuzz("settle run --message SAY --as pass --note 'Checked <by> hand.'").exits(0);
    bench.midfuzz("settle run --message ASK --as fail --note 'It is never to be busy.'").exits(0);
    let settled = report(&bench, "run");
    assert_eq!((sum(&settled["settlements"], "cases"), settled["inconclusive"].as_u64()), (open, Some(open)));
    assert_eq!((verdicts(), &settled["state"]), (json!(["met", "not_met", "not_met", "not_tested"]), &json!("failed")));
    assert!(bench.read("run/report.html").contains("Checked &lt;by&gt; hand."));
    bench.midfuzz("settle run --message ASK --undo").exits(0);
    assert_eq!(column(&report(&bench, "run")["settlements"], "note"), json!(["Checked <by> hand."]));

    for name in ["busy", "mended"] {
        std::fs::remove_file(bench.path(name)).unwrap();
    }
    let again = bench.midfuzz("retry run --json").exits(1);
    assert_eq!((again.count("pass") + again.count("fail"), again.count("inconclusive")), (open, 0));
    let after = report(&bench, "run");
    assert_eq!(
        (&after["cases"], &after["inconclusive"], &after["settlements"]),
        (&json!(open + 1), &json!(0), &json!([]))
    );
    assert_eq!(
        (&after["findings"][0]["proved"], &after["findings"][0]["cases"]),
        (&json!(true), &again.json()["fail"])
    );
    assert!(bench.path("run/findings/F1").is_dir() && after["run"]["notes"].to_string().contains("midfuzz retry"));
}

#[test]
fn a_finding_is_fixed_only_if_its_cases_ran_again_and_passed() {
    let bench = hostile();
    bench.run_into("old", "").exits(1);
    bench.run_into("narrow", "--message ASK --field word --algorithm dictionary").exits(1);
    bench.write("mended", "");
    bench.run_into("new", "--seed 7").exits(1);
    let statuses = |words: &str| {
        let changes = report(&bench, words)["comparison"]["findings"].clone();
        let entry = |it: &Value| {
            let finding = if it["before"].is_null() { &it["now"] } else { &it["before"] };
            (finding["kind"].as_str().unwrap().to_owned(), it["status"].clone())
        };
        Value::Object(changes.as_array().unwrap().iter().map(entry).collect())
    };
    assert_eq!(statuses("new --compare old"), json!({"crash": "fixed", "protocol": "still_failing"}));
    assert_eq!(statuses("narrow --compare old"), json!({"crash": "inconclusive", "protocol": "still_failing"}));
    assert_eq!(statuses("old --compare new --public"), json!({"crash": "new", "protocol": "still_failing"}));
    let page = bench.midfuzz("report new --compare old").exits(0).stdout;
    assert!(page.contains("1 fixed, 1 still failing") && page.contains("before: not met"), "{page}");
}

#[test]
fn a_bad_requirement_is_refused_at_its_line() {
    let bench = hostile();
    for (requirements, words) in [
        (json!([{"text": "a", "property": "availabilty"}]), "did you mean `availability`"),
        (json!([{"id": "A"}]), "has no text"),
        (json!([{"id": "A", "text": "a"}, {"id": "a", "text": "b"}]), "two requirements have the id"),
    ] {
        bench
            .amend(json!({"requirements": requirements}))
            .midfuzz("plan campaign.yaml")
            .exits(2)
            .says(&[words, "campaign.yaml:"]);
    }
}
