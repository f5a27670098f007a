//! The command line as a whole: flags alone, exit statuses, run folders, trust, and the demo.

use crate::support::{Bench, client, daemon};
use midfuzz_reports::{RunInfo, Store};
use serde_json::json;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

fn harmless() -> Bench {
    Bench::aimed(daemon("faults", &[]), client(&["PING 1"]), "number")
}

#[test]
fn flags_alone_are_enough_and_each_run_gets_a_private_folder_of_its_own() {
    let bench = Bench::new(json!({}));
    let (target, client) = (daemon("faults", &[]), client(&["PING", "SHARE 4"]));
    let line = format!(
        "run --target {target} --client {client} --format lines --message share --algorithm integer --cases 30"
    );
    for folder in ["midfuzz-run", "midfuzz-run-2"] {
        let ran = bench.midfuzz(&line).exits(1);
        assert!(ran.stdout.contains("SIGFPE in share") && ran.stdout.contains(&format!("replay {folder} F1")), "{ran}");
        assert_eq!(bench.path(folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn an_existing_folder_is_never_overwritten() {
    let bench = harmless();
    let [] = bench.run("").finds();
    let before = std::fs::read(bench.path("run/run.db")).unwrap();
    bench.run("").exits(2).says(&["never overwritten", "--resume"]);
    assert!(std::fs::read(bench.path("run/run.db")).unwrap() == before);

    std::fs::create_dir(bench.path("notes")).unwrap();
    bench.write("notes/mine.txt", "mine");
    for line in ["run campaign.yaml --out notes", "run campaign.yaml --out notes --resume", "demo --out notes"] {
        bench.midfuzz(line).exits(2);
        assert_eq!(
            (bench.path("notes").read_dir().unwrap().count(), &*bench.read("notes/mine.txt")),
            (1, "mine"),
            "{line}"
        );
    }
}

#[test]
fn a_folder_from_elsewhere_shows_its_commands_and_runs_them_only_with_trust() {
    let bench = Bench::aimed(daemon("faults", &["journal"]), client(&["SHARE 4"]), "number");
    let [_] = bench.run("--writable journal").finds();
    let mut store = Store::resume(&bench.path("run")).unwrap();
    store.set_info(&RunInfo { origin: "another machine".into(), ..store.info().unwrap() }).unwrap();
    drop(store);
    bench.write("journal", "");
    let lines = ["replay run F1", "regress run", "run --resume --out run"];
    for line in lines {
        bench.midfuzz(line).exits(2).says(&["--trust", "faults", "SHARE 4", "journal"]);
    }
    bench.midfuzz("report run --as json").exits(0);
    bench.midfuzz("replay run F1 --show").exits(0);
    assert_eq!(bench.read("journal"), "");
    for line in lines {
        bench.midfuzz(&format!("{line} --trust")).exits(1);
    }
}

#[test]
fn bad_usage_exits_2_and_a_run_that_cannot_start_exits_3() {
    let bench = harmless();
    bench.write("typo.yaml", "format: lines\ntraget: daemon\n");
    let refused = [
        ("run --no-such-flag", 2, "--no-such-flag"),
        ("run missing.yaml", 2, "missing.yaml"),
        ("run typo.yaml", 2, "typo.yaml:2"),
        ("run campaign.yaml --format linse", 2, "lines"),
        ("run campaign.yaml --algorithm bufer", 2, "buffer"),
        ("run campaign.yaml --message NONE", 2, "PING"),
        ("run --resume", 2, "no run to resume"),
        ("replay nowhere F1", 2, "nowhere"),
        ("run campaign.yaml --target './no-such-daemon {port}'", 3, "no-such-daemon"),
        ("run campaign.yaml --client './no-such-client {port}'", 3, "no-such-client"),
        ("run campaign.yaml --client 'true {port}'", 3, "never connected"),
    ];
    for (line, status, words) in refused {
        assert_eq!(bench.midfuzz(&format!("{line} --json")).exits(status).says(&[words]).stdout, "");
    }
    assert!(!bench.path("midfuzz-run").exists());
}

#[test]
fn the_demo_finds_all_its_faults_and_each_replays() {
    let bench = Bench::new(json!({}));
    let ran = bench.midfuzz("demo --json --out run").exits(1).says(&["has 7 faults"]);
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    assert_eq!(findings.len(), 7, "{ran}");
    let kinds: BTreeSet<_> = findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, BTreeSet::from(["crash", "hang", "protocol", "resource"]));
    for finding in &findings {
        bench.replays(finding["id"].as_str().unwrap());
    }
    bench.leaves_no_process();
}
