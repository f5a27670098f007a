//! A run that is split into shards, and merged.

use crate::support::{Bench, MIDFUZZ, Ran, Running, client, daemon, size, wait_until};
use midfuzz_core::case::Series;
use serde_json::{Value, json};

/// Three faults, of which one is found only by probes.
fn recorded(algorithms: &str) -> Bench {
    let filler: Vec<String> = (0..size(0, 12)).map(|n| format!("PING {n}")).collect();
    let lines = ["SHARE 4", "SPEND 5", "PAGE 5"].into_iter().chain(filler.iter().map(String::as_str));
    let bench = Bench::aimed(daemon("faults", &[]), client(&lines.collect::<Vec<_>>()), algorithms);
    bench.midfuzz("record campaign.yaml --out recorded").exits(0);
    bench.amend(json!({"recording": "recorded", "fail_on": {"logs": ["^BUG:"]}, "timeouts": {"settle": "10ms"}}));
    bench
}

fn shard(bench: &Bench, part: &str, flags: &str) -> Ran {
    bench.run_into("shard-{shard}", &format!("--shard {part} {flags}"))
}

/// Each case with its verdict. Probes have other numbers in a shard.
fn cases(bench: &Bench, folder: &str) -> Vec<String> {
    let shown = bench.outcomes(folder).into_iter().map(|outcome| {
        let (case, signature) = (outcome.case, outcome.verdict.symptom().map(|symptom| symptom.signature.clone()));
        let id = (case.id.series != Series::Reactive).then_some(case.id);
        format!("{id:?} {:?} {}", case.edits, signature.unwrap_or(format!("{:?}", outcome.verdict)))
    });
    let mut shown: Vec<String> = shown.collect();
    shown.sort();
    shown
}

fn findings(ran: &Ran) -> Vec<String> {
    let brief = |it: &Value| ["signature", "cases", "reproduced", "threshold"].map(|key| it[key].to_string()).join(" ");
    let mut findings: Vec<String> = ran.json()["findings"].as_array().unwrap().iter().map(brief).collect();
    findings.sort();
    findings
}

#[track_caller]
fn assert_same(bench: &Bench, one: &str, other: &str) {
    let (one, other) = (cases(bench, one), cases(bench, other));
    assert_eq!(one.iter().zip(&other).find(|(one, other)| one != other), None);
    assert_eq!(one.len(), other.len());
}

#[test]
fn merged_shards_have_the_cases_and_findings_of_one_run_though_one_was_killed() {
    let bench = recorded(if size(0, 1) == 0 { "number" } else { "integer number" });
    let whole = bench.run_into("whole", "");
    let [_, _, _] = whole.finds();

    let mut running = bench.start("run campaign.yaml --out shard-{shard} --shard 2/3 --rate 10");
    wait_until("the shard is under way", || bench.judged("shard-2") >= 5 || running.has_ended());
    assert_eq!(running.kill().status, None);
    let mut from_slurm = bench.command(MIDFUZZ, "run campaign.yaml --out shard-{shard} --shard auto/3 --json");
    let first = Running::start(from_slurm.env("SLURM_ARRAY_TASK_ID", "1"), "").wait();

    let early =
        bench.midfuzz("merge shard-1 shard-2 --out early --json").says(&["3/3 is missing", "2/3 is unfinished"]);
    assert_eq!(early.json()["shards"], json!({"count": 3, "held": [1, 2], "unfinished": [2], "missing": [3]}));
    assert!(early.count("not_run") > whole.count("planned") / 4, "{early}");

    let planned = [first, shard(&bench, "2/3", ""), shard(&bench, "3/3", "")].map(|ran| ran.count("planned"));
    assert_eq!(planned.iter().sum::<u64>(), whole.count("planned"));
    assert!(planned.iter().all(|own| *own > whole.count("planned") / 4), "{planned:?}");
    let merged = bench.midfuzz("merge shard-3 shard-1 shard-2 --out run --json").exits(1);
    assert_eq!(findings(&merged), findings(&whole));
    assert_same(&bench, "run", "whole");
    for id in ["F1", "F2", "F3"] {
        bench.replays(id);
        assert!(bench.path(&format!("run/findings/{id}/reproduce.py")).exists());
    }

    let filled = bench.midfuzz("run --resume --out early --json");
    assert_eq!((findings(&filled).len(), bench.judged("early")), (3, whole.count("planned")), "{filled}");
}

#[test]
fn a_bound_is_for_the_whole_run_and_one_fault_in_several_shards_is_one_finding() {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["SEEK 1", "SEEK 2"]), "number");
    bench.midfuzz("record campaign.yaml --out recorded").exits(0);
    bench.amend(json!({"recording": "recorded", "feedback": "replies", "cases": 500}));
    let failed =
        ["1/2", "2/2"].map(|part| shard(&bench, part, "").proves("crash", "seek_to")["cases"].as_u64().unwrap());
    let merged = bench.midfuzz("merge shard-1 shard-2 --out run --json");
    assert_eq!(merged.proves("crash", "seek_to")["cases"], failed[0] + failed[1]);
    assert_eq!(merged.count("cases"), 500);
    assert!(bench.outcomes("run").iter().any(|outcome| outcome.case.id.series == Series::Random), "{merged}");
    assert!(merged.json()["coverage"]["reached"].as_u64() > merged.json()["coverage"]["baseline"].as_u64(), "{merged}");
}

#[test]
fn shards_of_different_runs_are_not_mixed() {
    let bench = recorded("structure");
    shard(&bench, "1/2", "").exits(0);
    for (folder, flags, why) in [
        ("seeded", "--shard 2/2 --seed 2", "their seeds are 1 and 2"),
        ("aimed", "--shard 2/2 --algorithm structure --message PAGE", "they differ in their recording"),
        ("third", "--shard 2/3", "in 2 shards"),
        ("again", "--shard 1/2", "both hold shard 1 of 2"),
    ] {
        bench.run_into(folder, flags).exits(0);
        bench.midfuzz(&format!("merge shard-1 {folder} --out merged")).exits(2).says(&[why]);
    }
    assert!(!bench.path("merged").exists());
    bench.midfuzz("merge shard-1 --out half").exits(3).says(&["2/2 is missing"]);
    bench.midfuzz("merge shard-1 --out half").exits(2).says(&["never overwritten"]);
    bench.run_into("shard-1", "--shard 2/2").exits(2).says(&["holds another run or shard"]);
    shard(&bench, "2/2", "").exits(0);
    let late = bench.midfuzz("merge half shard-2 --out merged --json").exits(0);
    assert_eq!(late.count("not_run"), 0, "{late}");
    bench.amend(json!({"recording": null})).run("--shard 1/2").exits(2).says(&["--recording"]);
}
