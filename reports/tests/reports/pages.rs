//! What reports and the terminal show, and that hostile text stays text in each.

use crate::data::*;
use crate::protocol::{PUT_STEP, script};
use midfuzz_core::Side;
use midfuzz_core::case::{Blob, Change, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::finding::{Finding, Frame, Threshold};
use midfuzz_core::outcome::{Answer, Happened, Outcome, Verdict};
use midfuzz_reports::{Context, Kind, RunInfo, Store, render, show_case};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const HOSTILE: &str =
    "</pre></title><script>alert(1)</script><img src=x>\"'\x1b[2J\u{9b}\u{202e}\0\r\n```\n# big | [a](b) {{ 7*7 }}";

fn overflow() -> (Outcome, Finding) {
    let (script, edits) =
        (script(Framing::Stream), vec![edit(PUT_STEP, "value", Change::Bytes(Blob::repeated("A", 256)))]);
    let case = case(Series::Systematic.id(1), edits);
    let sent = script.render(&case, &[]).unwrap();
    let exchange = vec![
        (Side::Client, said("HELLO", &sent[0].bytes, false)),
        (Side::Server, said("TOKEN", &script.conversation.said(2).unwrap().bytes, false)),
        (Side::Client, said("PUT", &sent[1].bytes, true)),
        (Side::Server, Happened::Reset),
    ];
    let mut found = finding(1, vec![case.clone()], vec![transcript(Framing::Stream, exchange)]);
    found.threshold = Some(Threshold { field: "PUT.value".into(), measure: "length".into(), passes: 255, fails: 256 });
    found.symptom.output = "listening\nput of 256 bytes".into();
    let (function, file) = (Some("parse_name".into()), Some("server.c".into()));
    found.symptom.stack = vec![Frame { function, file, line: Some(41), ..Frame::default() }];
    let (verdict, transcript) = (Verdict::Fail(found.symptom.clone().into()), found.transcripts.first().cloned());
    (Outcome { answer: Answer::Closed, transcript, ..outcome(case, verdict) }, found)
}

fn stored(info: RunInfo, rows: &[Row], findings: &[Finding]) -> (TempDir, Store) {
    let dir = tempdir().unwrap();
    let mut store = Store::create(dir.path(), &info, &inputs()).unwrap();
    store.put(rows, findings).unwrap();
    (dir, store)
}

fn page(store: &Store, kind: Kind) -> String {
    let context = Context { scripts: vec![script(Framing::Stream)], ..Context::default() };
    render(store, &context, kind, &Default::default()).unwrap()
}

fn data(store: &Store) -> Value {
    serde_json::from_str(&page(store, Kind::Json)).unwrap()
}

#[test]
fn a_finding_is_shown_with_its_facts_and_evidence() {
    let ((failed, found), unsure) = (overflow(), numbered(2, Verdict::Inconclusive("the log-in failed".into())));
    let (dir, store) = stored(info(), &[(failed, Some(1)), (unsure, None)], &[found]);
    let command = format!("midfuzz replay {} F1", dir.path().display());
    for kind in [Kind::Html, Kind::Markdown] {
        let page = page(&store, kind).replace("&quot;", "\"").replace("&#x2f;", "/");
        let facts =
            ["1 finding in 2 cases", "The target died of SIGSEGV.", "CWE-787, out-of-bounds write", "4 of 5 times"];
        let case =
            ["passes at 255, fails at 256", "PUT.value: 256 x \"A\", lengths repaired", "68 65 6c 6c 6f", "41 41 41"];
        let rest = ["TOKEN", "resets", "parse_name (server.c:41)", "put of 256 bytes", "the log-in failed", &command];
        for words in facts.iter().chain(&case).chain(&rest) {
            assert!(page.contains(words), "{kind:?} lacks {words}:\n{page}");
        }
    }
}

#[test]
fn cases_are_counted_by_message_field_and_algorithm_in_wire_order() {
    let passed = |number, step, field| {
        (outcome(case(Series::Random.id(number), vec![edit(step, field, Change::Cut)]), Verdict::Pass), None)
    };
    let (failed, found) = overflow();
    let rows = [passed(1, PUT_STEP, "value"), passed(2, PUT_STEP, "session"), passed(3, 1, ""), (failed, Some(1))];
    let (_dir, store) = stored(info(), &rows, &[found]);
    let messages = &data(&store)["tested"]["messages"];
    let names = |list: &Value| list.as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Value>();
    assert_eq!(
        (names(messages), names(&messages[1]["fields"])),
        (
            json!(["HELLO", "PUT"]),
            json!(["letter", "size", "session", "auth_size", "auth", "value_size", "value", "crc"])
        )
    );
    let expected = json!({"buffers": {
        "planned": 0, "delivered": 2, "rejected": 0, "fail": 1, "inconclusive": 0, "not_run": 0, "never_reached": 0,
    }});
    let value = messages[1]["fields"].as_array().unwrap().iter().find(|field| field["name"] == "value").unwrap();
    assert_eq!((&value["algorithms"], &value["findings"]), (&expected, &json!([1])));
}

#[test]
fn a_run_that_is_empty_unfinished_or_undecided_is_not_shown_as_passed() {
    let ended = || RunInfo { ended: Some("the plan is done".into()), ..info() };
    let state = |info, verdicts: &[Verdict]| {
        let rows: Vec<Row> = (1..).zip(verdicts).map(|(at, verdict)| (numbered(at, verdict.clone()), None)).collect();
        let (_dir, store) = stored(info, &rows, &[]);
        let state = data(&store)["state"].as_str().unwrap().to_owned();
        assert!(page(&store, Kind::Html).contains(&format!("<p class=\"headline {state}\">")));
        state
    };
    assert_eq!(state(ended(), &[Verdict::Pass]), "passed");
    assert_eq!(state(ended(), &[Verdict::Pass, Verdict::Fail(crash().into())]), "failed");
    assert_eq!(state(ended(), &[]), "incomplete");
    assert_eq!(state(info(), &[Verdict::Pass]), "incomplete");
    assert_eq!(state(ended(), &[Verdict::Inconclusive("why".into())]), "incomplete");
    assert_eq!(state(RunInfo { unreached: 9, ..ended() }, &[Verdict::Pass]), "incomplete");
}

#[test]
fn hostile_text_stays_text_in_every_output() {
    let (text, bytes) = (|| HOSTILE.to_owned(), [b"\xff\xc0", HOSTILE.as_bytes()].concat());
    let (mut failed, mut found) = overflow();
    failed.case.algorithm = HOSTILE.into();
    failed.case.edits[0].change = Change::Bytes(Blob::of(bytes.clone()));
    failed.transcript = Some(transcript(Framing::Stream, vec![(Side::Server, said(HOSTILE, bytes, false))]));
    let symptom = &mut found.symptom;
    (symptom.cause, symptom.detail, symptom.signature, symptom.output) = (text(), text(), text(), text());
    symptom.stack[0].function = Some(text());
    failed.verdict = Verdict::Fail(symptom.clone().into());
    (found.title, found.known) = (text(), Some(text()));
    (found.reproducer, found.transcripts) =
        (vec![failed.case.clone()], failed.transcript.clone().into_iter().collect());
    let (target, ended, clients, notes) = (Some(text()), Some(text()), vec![text()], vec![text()]);
    let info =
        RunInfo { target, ended, clients, notes, format: text(), drive_reason: text(), started: text(), ..info() };
    let terminal = show_case(&script(Framing::Stream), &failed);
    let (_dir, store) = stored(info, &[(failed, Some(1)), (numbered(2, Verdict::NotRun(text())), None)], &[found]);

    for output in Kind::ALL.iter().map(|kind| page(&store, *kind)).chain([terminal]) {
        assert!(output.contains("alert(1)") && output.contains("7*7"));
        assert!(!output.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{output}");
    }
    let html = page(&store, Kind::Html);
    assert!(!html.contains("<script") && !html.contains("<img") && html.contains("script-src 'none'"));
    assert_eq!(html.matches("<pre>").count(), html.matches("</pre>").count());
    assert_eq!(data(&store)["findings"][0]["title"], HOSTILE);

    use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};
    let markdown = page(&store, Kind::Markdown);
    let events: Vec<Event> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
    let is_live =
        |event: &&Event| matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }));
    let is_title = |event: &&Event| matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }));
    assert_eq!((events.iter().find(is_live), events.iter().filter(is_title).count()), (None, 1));
    let tables = events.iter().filter(|event| matches!(event, Event::Start(Tag::Table(_)))).count();
    assert_eq!(tables, markdown.lines().filter(|line| line.starts_with("|--")).count(), "{markdown}");
}

#[test]
fn a_report_stays_under_5_mb_however_many_fields_reasons_and_findings_there_are() {
    let row = |number: u64| {
        let edits = vec![edit(PUT_STEP, &format!("field_{}", number / 2), Change::Cut)];
        let verdict = if number % 2 == 1 { Verdict::Pass } else { Verdict::Inconclusive(format!("reason {number}")) };
        (outcome(case(Series::Random.id(number), edits), verdict), None)
    };
    let (cases, mut found) = (size(10_000, 1_000_000), overflow().1);
    found.symptom.output = "log line\n".repeat(1000);
    let findings: Vec<_> = (1..=size(150, 2000) as u32).map(|number| Finding { number, ..found.clone() }).collect();
    let (_dir, store) = stored(info(), &(1..=cases).map(row).collect::<Vec<_>>(), &findings);
    let html = page(&store, Kind::Html);
    assert!(html.len() < 5_000_000, "{} bytes", html.len());
    assert!(["(other fields)", "rarer reasons", "left in the run folder"].iter().all(|words| html.contains(words)));
}

#[test]
fn the_terminal_shows_the_changed_bytes_beside_the_original() {
    let edits = vec![edit(1, "name", Change::Bytes(Blob::of("%n")))];
    let shown = show_case(&script(Framing::Stream), &outcome(case(Series::Random.id(3), edits), Verdict::Pass));
    let expected = [
        "case R3 (buffers): HELLO.name: \"%n\", lengths repaired\npass: the target gave its usual replies\n",
        "HELLO.name: \"alice\" -> \"%n\"\nHELLO.size: 11 -> 8 (repaired)\n",
        "HELLO, original, 14 bytes:\n  0000  48 00 0b 00 05 61 6c 69 63 65 ",
        "HELLO, as sent, 11 bytes:\n  0000  48 00 08 00 02 25 6e ",
        "\n           ~~~~~~~~~~~ ^^^^^ ~~~~~~~~~~~\n",
    ];
    assert!(expected.iter().all(|part| shown.contains(part)), "{shown}");
    let shown = show_case(&script(Framing::Stream), &overflow().0);
    assert!(
        shown.contains("client *PUT") && shown.contains("#0 parse_name") && shown.contains("... 208 bytes"),
        "{shown}"
    );
}
