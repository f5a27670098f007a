//! Outcomes, findings and runs to store.

use midfuzz_core::Side;
use midfuzz_core::case::{Blob, Case, CaseId, Change, Edit, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::finding::{Finding, Kind, Symptom};
use midfuzz_core::outcome::{Answer, Entry, Happened, Outcome, Transcript, Verdict};
use midfuzz_core::recording::{Captured, Recording, Traffic};
use midfuzz_reports::{Filter, Inputs, RunInfo, Store};
use std::ops::ControlFlow;
use std::path::Path;

pub(crate) type Row = (Outcome, Option<u32>);

/// `full` with `MIDFUZZ_FULL=1`.
pub(crate) fn size(quick: u64, full: u64) -> u64 {
    if std::env::var_os("MIDFUZZ_FULL").is_some() { full } else { quick }
}

pub(crate) fn edit(step: usize, path: &str, change: Change) -> Edit {
    Edit { step, path: path.parse().unwrap(), change }
}

pub(crate) fn case(id: CaseId, edits: Vec<Edit>) -> Case {
    Case { id, conversation: 0, algorithm: "buffers".into(), edits }
}

pub(crate) fn outcome(case: Case, verdict: Verdict) -> Outcome {
    Outcome { case, verdict, answer: Answer::Usual, micros: 180, differences: Vec::new(), transcript: None }
}

pub(crate) fn numbered(number: u64, verdict: Verdict) -> Outcome {
    outcome(case(Series::Systematic.id(number), vec![edit(1, "a.b", Change::Int(number.into()))]), verdict)
}

/// A passing stack of one to four edits that no other case has, the same for the same number.
pub(crate) fn random(number: u64) -> Row {
    let mut state = number;
    let mut next = move || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 27
    };
    let edits = (0..=next() % 4).map(|_| {
        let noise = Blob::of(next().to_le_bytes()[..1 + next() as usize % 8].to_vec());
        let change = match next() % 4 {
            0 => Change::Int((next() as u32).into()),
            1 => Change::Bytes(Blob::repeated("A", next() as usize % 70_000)),
            2 => Change::Splice { at: next() as usize % 40, remove: next() as usize % 4, insert: noise },
            _ => Change::Wire { at: next() as usize % 200, remove: 1, insert: noise },
        };
        edit(next() as usize % 3, &format!("body.CONNECT.properties.field_{}", next() % 30), change)
    });
    (outcome(case(Series::Random.id(number), edits.collect()), Verdict::Pass), None)
}

pub(crate) fn crash() -> Symptom {
    Symptom::new(Kind::Crash, "SIGSEGV", "The target died of SIGSEGV.")
}

pub(crate) fn finding(number: u32, reproducer: Vec<Case>, transcripts: Vec<Transcript>) -> Finding {
    Finding {
        number,
        title: "SIGSEGV in parse_name".into(),
        symptom: crash(),
        reproducer,
        transcripts,
        reproduced: 4,
        tries: 5,
        delay_millis: 0,
        threshold: None,
        cwe: Some(787),
        proved: true,
        known: None,
    }
}

pub(crate) fn said(name: &str, bytes: impl AsRef<[u8]>, edited: bool) -> Happened {
    Happened::Said { name: name.into(), bytes: bytes.as_ref().to_vec().into(), step: None, edited, states: Vec::new() }
}

/// One channel, opened by the client.
pub(crate) fn transcript(framing: Framing, entries: Vec<(Side, Happened)>) -> Transcript {
    let all = [(Side::Client, Happened::Opened { endpoint: 0, framing })].into_iter().chain(entries);
    Transcript {
        entries: (0..).zip(all).map(|(at, (by, what))| Entry { micros: at * 70, channel: 0, by, what }).collect(),
    }
}

/// Each event is a channel, a side and what it said. A channel is opened before its first event.
pub(crate) fn recording(framing: Framing, said: &[(usize, Side, &[u8])]) -> Recording {
    let (mut events, mut open) = (Vec::new(), 0);
    for &(channel, by, bytes) in said {
        if channel == open {
            events.push(Captured {
                micros: 0,
                channel,
                by: Side::Client,
                what: Traffic::Open { endpoint: 0, framing },
            });
            open += 1;
        }
        events.push(Captured { micros: 0, channel, by, what: Traffic::Data(bytes.to_vec().into()) });
    }
    Recording { name: "log in".into(), target: Side::Server, events }
}

pub(crate) fn info() -> RunInfo {
    RunInfo { drive: "replay".into(), seed: u64::MAX, planned: 10, seconds: 1.5, ..RunInfo::default() }
}

pub(crate) fn inputs() -> Inputs {
    let every_byte: Vec<u8> = (0..=255).collect();
    let recordings = vec![recording(Framing::Stream, &[(0, Side::Client, &every_byte)])];
    Inputs { recordings, documents: [("campaign".into(), "target: x\r\n\0é".into())].into() }
}

pub(crate) fn create(dir: &Path) -> Store {
    Store::create(dir, &info(), &inputs()).unwrap()
}

pub(crate) fn select(store: &Store, filter: Filter) -> Vec<Row> {
    let mut rows = Vec::new();
    let keep = |outcome, finding| {
        rows.push((outcome, finding));
        ControlFlow::Continue(())
    };
    store.each_outcome(filter, keep).unwrap();
    rows
}

pub(crate) fn database_size(dir: &Path) -> u64 {
    dir.join("run.db").metadata().unwrap().len()
}
