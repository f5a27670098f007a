//! Patterns in replies and logs.

use midfuzz_core::Side;
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::outcome::{Entry, Happened, Transcript};
use midfuzz_testlogic::Patterns;

fn judge(sent: &'static [u8], reply: &'static [u8], log: &[u8]) -> Option<Symptom> {
    let said = |by, bytes: &'static [u8]| {
        let what = Happened::Said { name: "M".into(), bytes: bytes.into(), step: None, edited: true, states: vec![] };
        Entry { micros: 0, channel: 0, by, what }
    };
    let patterns =
        Patterns::new(&[r"secret\d".into(), r"\xff\x00".into()], &["panic.*".into(), "^BUG$".into()]).unwrap();
    patterns.judge(
        &Transcript { entries: vec![said(Side::Client, sent), said(Side::Server, reply)] },
        Side::Server,
        log,
    )
}

#[test]
fn a_match_in_a_reply_or_the_log_is_a_protocol_symptom_that_names_its_pattern() {
    let symptom = judge(b"GET", b"here is secret7", b"").unwrap();
    assert_eq!((symptom.kind, &*symptom.cause), (Kind::Protocol, r"a reply matches `secret\d`"));
    assert_eq!(symptom.signature, judge(b"GET", b"secret8", b"").unwrap().signature);
    assert!(judge(b"GET", b"\x01\xff\x00", b"").is_some());
    assert_eq!(judge(b"GET", b"OK", b"fine\r\nBUG\r\n").unwrap().cause, "the log matches `^BUG$`");
    assert_eq!(judge(b"GET", b"OK", b"fine"), None);
}

#[test]
fn an_echo_of_what_was_sent_is_no_finding_and_hides_none() {
    assert_eq!(judge(b"GET secret1", b"no such key: secret1", b""), None);
    assert_eq!(judge(b"panic\r\n", b"?", b"unknown command panic from client 3\n"), None);
    assert!(judge(b"GET secret1", b"secret1 is secret2", b"").is_some());
}

#[test]
fn a_pattern_that_is_broken_or_matches_everything_is_refused() {
    assert!(Patterns::new(&["(".into()], &[]).unwrap_err().contains("`(` is not a regular expression"));
    assert!(Patterns::new(&[], &["x*".into()]).unwrap_err().contains("every case would fail"));
}
