//! The knowledge base: fed by files and by runs, and asked by `rank`, `watch` and a finding.

use crate::anomalies::{mail_store, precursors};
use crate::support::{Bench, MIDFUZZ, Running, wait_until};
use serde_json::{Value, json};

const KNOWN: &str = "\
incident,cause,remedy,cpu,memory,traffic
n1,normal,,5,100,210
f1,flood,Limit the client,95,110,90000
n2,Normal,,6,104,190
l1,leak,Restart it,5.5,900,
n3,normal,,4.5,98,200
f1,,,85,n/a,70000
";

fn known() -> Bench {
    let bench = Bench::new(json!({}));
    bench.write("known.csv", KNOWN);
    bench.midfuzz("cause add kb known.csv").exits(0);
    bench
}

/// What a knowledge base holds, less where and when each incident came from.
fn contents(bench: &Bench, file: &str) -> Vec<Value> {
    let listed = bench.midfuzz(&format!("cause list {file} --json")).exits(0).json();
    listed["incidents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["cause"], it["remedy"], it["attributes"]]))
        .collect()
}

#[test]
fn rows_of_one_incident_are_joined_and_a_repeat_gets_its_cause_and_remedy() {
    let bench = known();
    assert_eq!(
        contents(&bench, "kb")[0],
        json!(["flood", "Limit the client", {"cpu": 90.0, "memory": 110.0, "traffic": 80000.0}])
    );
    let new = json!([{"CPU": 70, "memory": null, "traffic": 50000}, {"cpu": 5, "memory": 101, "traffic": 205}, {"cpu": 5, "memory": 800, "traffic": 190}]);
    bench.write("new.json", format!("{new:#}"));
    let ranked = &bench.midfuzz("cause rank kb new.json --json").exits(0).json()["incidents"];
    assert_eq!([0, 1, 2].map(|at| ranked[at]["cause"].as_str()), [Some("flood"), None, Some("leak")], "{ranked:#}");
    assert_eq!(
        (&ranked[0]["gaps"], &ranked[2]["matches"][0]["alike"][0]["attribute"]),
        (&json!(["memory"]), &json!("memory"))
    );

    bench.midfuzz("cause train kb --threshold 1 --measure Manhattan").exits(0);
    bench.midfuzz("cause label kb leak --cause 'cache grows' --remedy 'Cap it'").exits(0);
    let shown = bench.midfuzz("cause rank kb new.json").exits(0).stdout;
    assert!(shown.contains("record 3: unknown (manhattan, threshold 1.000") && shown.contains("Cap it"), "{shown}");
    bench.midfuzz("cause remove kb flod").exits(2).says(&["did you mean `flood`"]);
    bench.midfuzz("cause remove kb flood").exits(0);
    assert_eq!(contents(&bench, "kb").len(), 4);
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_reads_the_same_or_names_its_fault() {
    let bench = known();
    let european = KNOWN.replace(',', ";").replace('.', ",").replace('\n', "\r\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{}", KNOWN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (at, (bytes, flags)) in [(european.as_bytes(), "--decimal-comma"), (&utf16, "")].into_iter().enumerate() {
        bench.write("saved.csv", bytes);
        bench.midfuzz(&format!("cause add kb{at} saved.csv {flags}")).exits(0);
        assert_eq!(contents(&bench, &format!("kb{at}")), contents(&bench, "kb"));
    }
    for (text, said) in [
        (european, ["bad.csv:5", "--decimal-comma"]),
        (format!("Incidents\n\n{KNOWN}"), ["bad.csv:3", "no title"]),
        (format!("{KNOWN}Total,,,1,2,3\n"), ["bad.csv:8", "total"]),
        (KNOWN.replace("95,", "about 95,"), ["bad.csv:3", "`about 95` is not a number"]),
        (KNOWN.replace("f1,,", "f1,leak,"), ["bad.csv:7", "two causes"]),
        (KNOWN.replace("104,", ""), ["bad.csv:4", "5 of the 6 columns"]),
    ] {
        bench.write("bad.csv", text);
        bench.midfuzz("cause add kb bad.csv").exits(2).says(&said);
    }
    assert_eq!(contents(&bench, "kb").len(), 5);
    bench.midfuzz("cause add known.csv known.csv").exits(2).says(&["not a knowledge base"]);
    assert_eq!(bench.read("known.csv"), KNOWN);
}

#[test]
fn a_watch_alerts_once_for_each_episode_and_goes_on_after_a_bad_row() {
    let bench = known();
    let rows = "time,cpu,memory,traffic\n1,5,100,200\n2,90,105,80000\n3,oops,1,1\n5,88,105,81000\n4,5,100,200\n6,91,105,79000\n7,5,100,200\n8,5,880,200\n";
    let line = r#"cause watch kb --alert 'sh -c "echo $MIDFUZZ_REMEDY >> alerts"'"#;
    let ran =
        Running::start(&mut bench.command(MIDFUZZ, line), rows).wait().exits(1).says(&["skipped standard input:4"]);
    let heads: Vec<&str> =
        ran.stdout.lines().filter(|line| !line.starts_with(' ')).flat_map(|line| line.split(" (").next()).collect();
    assert_eq!(heads, ["2 ALERT flood", "7 clear", "8 ALERT leak"]);
    wait_until("both alerts have run", || bench.path("alerts").exists() && bench.read("alerts").lines().count() == 2);
    assert!(bench.read("alerts").contains("Limit the client"));
    Running::start(&mut bench.command(MIDFUZZ, "cause watch kb --after 4"), rows).wait().exits(0);
}

#[test]
fn a_sample_has_what_a_process_uses_and_logs_while_a_fault_is_injected() {
    let bench = Bench::new(json!({}));
    bench.write("log", "an old line\n");
    let flags = "--every 1s --log log --inject \"sh -c 'echo lost 17 frames >> log'\" --probe false";
    bench.midfuzz(&format!("cause add kb --cause noise --pid {} {flags}", std::process::id())).exits(0);
    let incident = &bench.midfuzz("cause list kb --json").exits(0).json()["incidents"][0];
    let is_positive = |name: &str| incident["attributes"][name].as_f64() > Some(0.0);
    assert!(
        ["log: lost <*> frames", "memory_bytes", "threads", "descriptors", "probe_failed"].into_iter().all(is_positive),
        "{incident:#}"
    );
    assert!(incident["source"] == "injected" && !is_positive("log: an old line"), "{incident:#}");
}

#[test]
fn a_finding_becomes_an_incident_that_a_later_run_recognises_and_tells_from_a_new_one() {
    let aim = |message, algorithm| json!({"message": message, "field": "word", "algorithms": [algorithm]});
    let bench = mail_store("-DMIDFUZZ_DISABLE", json!([aim("FETCH", "integer")]));
    bench.run_into("first", "--knowledge kb --cases 60").proves("crash", "SIGSEGV in show");
    assert!(precursors(&bench, "first").nearest[&1].matches.is_empty());
    bench.midfuzz("cause label kb 'SIGSEGV in show' --cause 'stale <b>index' --remedy 'Check the count'").exits(0);

    bench.amend(json!({"tests": [aim("FETCH", "integer"), aim("SELECT", "buffer")], "anomalies": "on"}));
    bench.run("--knowledge kb --cases 120").exits(1);
    let (findings, nearest) = (bench.findings("run"), precursors(&bench, "run").nearest);
    let cause = |title| nearest[&findings.iter().find(|it| it.title == title).unwrap().number].cause.as_deref();
    assert_eq!(
        [cause("SIGSEGV in show"), cause("SIGABRT in select_folder")],
        [Some("stale <b>index"), None],
        "{nearest:#?}"
    );
    assert_eq!(contents(&bench, "kb").iter().filter(|incident| incident[0] == "stale <b>index").count(), 2);

    let parts = ["Check the count", "new reply: ERR no such mail", "frame: "];
    for kind in ["html", "markdown", "json"] {
        let report = |flags: &str| bench.midfuzz(&format!("report run --as {kind} {flags}")).exits(0).stdout;
        let (confidential, public) = (report(""), report("--public --release F1 --release F2"));
        assert!(
            parts.iter().all(|part| confidential.contains(part) && !public.contains(part)),
            "{kind}: {confidential}"
        );
        assert!(kind == "json" || !confidential.contains("stale <b>index"));
    }
}
