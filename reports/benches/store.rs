//! The speed, size and memory of the store, and the time and size of a report: `cargo bench -p midfuzz-reports`.
//! `MIDFUZZ_CASES` sets the number of cases.

use midfuzz_core::case::{Blob, Case, Change, Edit, Series};
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_reports::{Inputs, Kind, RunInfo, Store, render};
use std::time::{Duration, Instant};

const BATCH: u64 = 500;

/// A stack of one to four edits over 300 fields, with values that no other case has.
fn outcome(number: u64) -> (Outcome, Option<u32>) {
    let hash = |salt: u64| {
        (number * 5 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> 16
    };
    let edit = |noise: u64| Edit {
        step: noise as usize % 3,
        path: format!("body.CONNECT.field_{}", noise % 100).parse().unwrap(),
        change: match (noise >> 8) % 3 {
            0 => Change::Int((noise >> 16).into()),
            1 => Change::Bytes(Blob::repeated("A", (noise >> 32) as usize)),
            _ => Change::Splice {
                at: noise as usize % 40,
                remove: 1,
                insert: Blob::of(noise.to_le_bytes()[..4].to_vec()),
            },
        },
    };
    let (algorithm, edits) =
        (format!("algorithm {}", number % 12).into(), (0..=hash(4) % 4).map(hash).map(edit).collect());
    let case = Case { id: Series::Random.id(number), conversation: 0, algorithm, edits };
    let answer = if hash(4) & 16 == 0 { Answer::Usual } else { Answer::Closed };
    (Outcome { case, verdict: Verdict::Pass, answer, micros: 200, differences: Vec::new(), transcript: None }, None)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cases: u64 = std::env::var("MIDFUZZ_CASES").map_or(Ok(1_000_000), |text| text.parse())?;
    let dir = tempfile::tempdir()?;
    let (mut store, mut writing) =
        (Store::create(dir.path(), &RunInfo::default(), &Inputs::default())?, Duration::ZERO);
    for first in (1..=cases).step_by(BATCH as usize) {
        let batch: Vec<_> = (first..=cases.min(first + BATCH - 1)).map(outcome).collect();
        let start = Instant::now();
        store.put(&batch, &[])?;
        writing += start.elapsed();
    }
    drop(store);
    let size = dir.path().join("run.db").metadata()?.len() as f64 / cases as f64;
    println!("{cases} cases: {:.0} a second, {size:.1} bytes each", cases as f64 / writing.as_secs_f64());
    let start = Instant::now();
    let report = render(&Store::open(dir.path())?, &Default::default(), Kind::Html, &Default::default())?;
    println!("report: {} kB in {:.2} s", report.len() / 1000, start.elapsed().as_secs_f64());
    let status = std::fs::read_to_string("/proc/self/status")?;
    println!(
        "peak memory: {}",
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim()
    );
    Ok(())
}
