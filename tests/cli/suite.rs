//! Suites: several runs, one report and one exit status.

use crate::support::{Bench, client, daemon, daemon_built_with};
use serde_json::json;

#[test]
fn a_suite_runs_its_steps_in_order_and_fails_as_a_whole() {
    let bench = Bench::aimed(daemon("counter", &[]), client(&["READ"]), "unchanged");
    bench
        .amend(json!({"reference": daemon("counter", &[]), "compare": {"ignore": "word[0]", "ignore_varying": false}}));
    let differs =
        json!({"name": "<b>new</b>", "flags": ["--reference", daemon_built_with("counter", "-DMENDED", &[])]});
    let broken = json!({"name": "broken", "flags": "--target 'false {port}'"});
    let suite = |name: &str, stops: bool, steps| {
        bench.write(
            "suite.yaml",
            json!({"campaign": "campaign.yaml", "stop_on_failure": stops, "steps": steps}).to_string(),
        );
        bench.midfuzz(&format!("suite suite.yaml --json --out {name}"))
    };
    let results = |ran: crate::support::Ran| {
        Vec::from_iter(ran.json()["steps"].as_array().unwrap().iter().map(|step| step["result"].clone()))
    };
    let ran = suite("all", false, json!([broken, differs, "campaign.yaml"]));
    assert_eq!(results(ran.exits(1)), ["inconclusive", "fail", "pass"]);
    let (page, junit) = (bench.read("all/report.html"), bench.read("all/report.xml"));
    assert!(page.contains("the reply to READ differs") && page.contains("&lt;b&gt;new") && !page.contains("<b>new"));
    assert!(junit.contains(r#"tests="3" failures="1" errors="1""#), "{junit}");
    assert!(bench.read("all/report.md").contains("1 of 3 steps passed"));
    bench.midfuzz("replay all/2--b-new--b- F1").exits(1);
    assert_eq!(results(suite("stops", true, json!([broken, differs])).exits(3)), ["inconclusive", "not_run"]);
    suite("all", false, json!(["campaign.yaml"])).exits(2).says(&["never overwritten"]);
    suite("typo", false, json!(["campaign.yaml", "absent.yaml"]))
        .exits(2)
        .says(&["cannot read absent.yaml", "suite.yaml:1"]);
    assert!(!bench.path("typo").exists());
}
