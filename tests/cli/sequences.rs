//! Cases that change the order of messages, and the verdicts that a statechart gives.

use crate::support::{Bench, Service, client, daemon_built_with, program};
use midfuzz_core::finding::{Finding, Kind};
use midfuzz_core::outcome::Happened;
use serde_json::{Value, json};

pub(crate) const SESSION: [&str; 5] = ["USER ann", "PASS secret", "LOCK", "UNLOCK", "GET a"];

pub(crate) const CHART: &str = "
states:
  guest:
    transitions: [{message: USER, by: client, to: named}]
  named:
    transitions:
      - {message: PASS, by: client}
      - {message: WELCOME, by: server, to: member}
  member:
    transitions: [{message: [GET, LOCK, UNLOCK], by: client}]
transitions: [{message: '*', by: server}]
accepted: [{message: [OK, DATA, WELCOME]}]
";

pub(crate) fn bench(flags: &str, lines: &[&str], chart: Option<&str>) -> Bench {
    let bench = Bench::new(json!({"target": daemon_built_with("ordered", flags, &[]), "client": client(lines)}));
    if let Some(chart) = chart {
        bench.write("chart.yaml", chart);
        bench.amend(json!({"statechart": "chart.yaml"}));
    }
    bench
}

/// What the finding's one case sends.
pub(crate) fn sent(finding: &Finding) -> String {
    let [transcript] = &finding.transcripts[..] else { panic!("{finding:?}") };
    let names = transcript.entries.iter().filter_map(|entry| match &entry.what {
        Happened::Said { name, .. } if entry.by == midfuzz_core::Side::Client => Some(&**name),
        _ => None,
    });
    names.collect::<Vec<_>>().join(" ")
}

fn only(algorithms: &str) -> Value {
    json!({"tests": [{"algorithms": algorithms.split(' ').collect::<Vec<_>>()}]})
}

#[test]
fn a_bypass_of_three_messages_out_of_order_is_found_from_the_chart_and_shrunk() {
    let bench = bench("", &SESSION, Some(CHART));
    bench.amend(only("drop resend reorder inject hang-up graft shuffle")).run("").exits(1);
    let findings = bench.findings("run");
    assert!(findings.iter().all(|finding| finding.symptom.kind == Kind::Protocol && finding.reproduced == 5));
    let found = findings.iter().find(|it| it.title == "GET accepted in state named").expect("the bypass is found");
    assert_eq!((&*sent(found), found.cwe), ("USER LOCK UNLOCK GET", Some(841)));
    bench.replays(&found.id());
    assert!(bench.read("run/report.html").contains("GET accepted in state named"));
    let mended = daemon_built_with("ordered", "-DMENDED", &[]);
    bench.midfuzz(&format!("regress run --target {mended}")).exits(0);
}

#[test]
fn a_target_that_keeps_to_its_chart_has_no_finding_in_either_drive() {
    let bench = bench("-DMENDED", &SESSION, Some(CHART));
    bench.amend(only("drop resend reorder inject hang-up delay shuffle delimiter"));
    for (drive, cases) in [("replay", crate::support::size(400, 4000)), ("live", 60)] {
        let summary = bench.run_into(drive, &format!("--drive {drive} --cases {cases}")).exits(0).json();
        assert_eq!((&summary["pass"], &summary["inconclusive"]), (&json!(cases), &json!(0)), "{summary}");
    }
}

#[test]
fn the_default_plan_finds_a_crash_on_a_repeated_message_with_no_chart_in_either_drive() {
    let bench = bench("", &["USER ann", "PASS secret", "GET a", "FREE", "GET b"], None);
    bench.run_into("whole", "--cases 400").exits(1);
    bench.run("--drive live --algorithm resend --message FREE").exits(1);
    assert_eq!(sent(&bench.findings("whole")[0]), "USER PASS FREE FREE");
    assert!(sent(&bench.findings("run")[0]).ends_with("FREE FREE"));
}

#[test]
fn inserted_messages_carry_bindings_in_the_run_and_in_its_script() {
    let bench = bench("", &["USER ann", "PASS secret", "PUT $"], None);
    bench.amend(json!({"bindings": [{"from": "WELCOME.word"}]}));
    bench.run("--sequence 'user MORE pass WELCOME put wait:1ms put put'").exits(1);
    assert_eq!((bench.outcomes("run").len(), &*sent(&bench.findings("run")[0])), (1, "USER PASS PUT PUT PUT"));
    let ordered = program("ordered", "");
    let daemon = Service::start(&bench, &ordered);
    // The script's session must get another token than the recorded one.
    bench.command(program("client", ""), &format!("{} 'USER bob'", daemon.port)).output().unwrap();
    let script = format!("run/findings/F1/reproduce.py 127.0.0.1 {}", daemon.port);
    assert_eq!(bench.command("python3", &script).output().unwrap().status.code(), Some(1));
}

#[test]
fn a_message_that_only_the_chart_names_is_generated_and_sent_in_every_state() {
    let bench = bench("", &SESSION, Some(&CHART.replace("[GET, ", "[ADMIN, GET, ")));
    bench.run("--algorithm inject").exits(1);
    let findings = bench.findings("run");
    assert_eq!(Vec::from_iter(findings.iter().map(sent)), ["USER ADMIN"]);
}

#[test]
fn the_planner_finds_a_path_to_a_state_that_no_recording_reaches() {
    let chart = "
states:
  guest: {transitions: [{message: USER, by: client, to: named}]}
  named: {transitions: [{message: PASS, by: client, when: {word: secret}, to: member}]}
  member: {transitions: [{message: FREE, by: client, to: freed}]}
  freed: {}
";
    let bench = bench("", &["tolerant", "USER ann", "PASS guess"], Some(chart));
    bench.run("--state freed --algorithm inject").exits(1);
    assert_eq!(sent(&bench.findings("run")[0]), "USER PASS FREE FREE");
}

#[test]
fn a_dangerous_state_and_an_acceptance_in_a_protected_one_are_findings() {
    let marked = |mark: &str, trigger: &str| {
        let chart = CHART
            .replace("      - {message: PASS", &format!("      - {{{trigger}, to: odd}}\n      - {{message: PASS"));
        let odd = format!("  odd: {{mark: {mark}, transitions: [{{message: '*'}}]}}\n  member:");
        let bench = bench("", &SESSION, Some(&chart.replace("  member:", &odd)));
        bench.run("--sequence 'USER LOCK UNLOCK GET' --sequence 'USER GET'").exits(1);
        assert_eq!(bench.failed("run").len(), 1);
        bench.findings("run").remove(0).title
    };
    assert_eq!(marked("dangerous", "message: DATA, by: server"), "dangerous state odd reached");
    assert_eq!(marked("protected", "message: GET, by: client"), "GET accepted in state named");
}

#[test]
fn a_sequence_that_cannot_be_spelled_is_refused_with_a_suggestion() {
    let bench = bench("", &SESSION, None);
    for (sequence, why) in [("USER GET#2", "GET"), ("USER wait:soon", "wait:500ms"), ("WELCOME", "names nothing")] {
        let ran = bench.run(&format!("--sequence '{sequence}'")).exits(2);
        assert!(ran.to_string().contains(why), "{ran}");
    }
}
