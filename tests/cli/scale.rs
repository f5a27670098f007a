//! Many connections, large messages and many fields.

use crate::support::{Bench, client, daemon, size, wait_until};
use serde_json::json;
use std::collections::HashMap;

/// The daemon closes first, so that its side of each connection would be left in TIME_WAIT.
fn assert_restarts_lose_nothing(bench: &Bench, flags: &str) {
    let cases = size(2_000, 50_000);
    let ran = bench.run(&format!("--cases {cases} {flags}"));
    let finding = ran.proves("crash", "SIGFPE in share");
    assert!(finding["cases"].as_u64() > Some(1), "{ran}");
    assert_eq!((ran.count("cases"), bench.judged("run")), (cases, ran.count("planned")), "{ran}");
}

fn without_reuse() -> Bench {
    Bench::aimed(daemon("faults", &["no-reuse"]), client(&["SHARE 4", "QUIT"]), "integer number")
}

#[test]
fn a_daemon_without_address_reuse_is_restarted_among_many_connections() {
    assert_restarts_lose_nothing(&without_reuse(), "--jobs 2");
}

#[test]
fn a_daemon_without_address_reuse_is_restarted_among_many_connections_without_namespaces() {
    let mut bench = without_reuse();
    bench.switch_on("MIDFUZZ_NO_NAMESPACES");
    assert_restarts_lose_nothing(&bench, "--jobs 2");
}

/// The sum of the peaks of midfuzz's processes, in MiB.
fn peak_memory(bench: &Bench, cases: u64) -> u64 {
    let mut running = bench.start(&format!("run campaign.yaml --json --out run-{cases} --cases {cases}"));
    let (mut peaks, mut processes, mut looks) = (HashMap::new(), Vec::new(), 0);
    wait_until("the run has ended", || {
        if looks % 10 == 0 {
            processes = bench.processes();
        }
        looks += 1;
        for process in &processes {
            let status = std::fs::read_to_string(process.join("status")).unwrap_or_default();
            let peak =
                status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
            peaks
                .extend(peak.filter(|_| status.starts_with("Name:\tmidfuzz")).map(|peak: u64| (process.clone(), peak)));
        }
        running.has_ended()
    });
    let ran = running.wait();
    let [] = ran.finds();
    assert_eq!(ran.count("cases"), cases);
    assert!(peaks.len() >= 2, "the worker was not seen");
    peaks.values().sum::<u64>() >> 10
}

/// Keeping anything the size of the message for each case would cost several times the allowance.
fn assert_memory_follows_the_message(message: String, few: u64, many: u64) {
    let bench = Bench::aimed(daemon("faults", &[]), client(&["tolerant", "@message"]), "");
    bench.write("message", message);
    bench.amend(json!({"tests": null, "timeouts": {"hang": "10s"}}));
    let (small, large) = (peak_memory(&bench, few), peak_memory(&bench, many));
    assert!(large < small + 48 && large < 400, "{small} MiB for {few} cases, and {large} MiB for {many}");
}

#[test]
fn memory_does_not_grow_with_the_cases_of_a_2_mb_message() {
    assert_memory_follows_the_message(format!("PING {}\r\n", "x".repeat(2 << 20)), 10, size(80, 1_000));
}

#[test]
fn memory_does_not_grow_with_the_cases_of_a_message_with_thousands_of_fields() {
    assert_memory_follows_the_message(format!("PING{}\r\n", " ab 7".repeat(1_500)), 50, size(600, 5_000));
}
