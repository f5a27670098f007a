//! Cases and transcripts as plain text that is safe to print.

use super::changes::{Changed, Mark, changed};
use super::exchange::{Line, lines};
use midfuzz_core::Side;
use midfuzz_core::outcome::{Answer, Outcome, Transcript, Verdict};
use midfuzz_core::script::Script;
use midfuzz_core::text::inert;
use std::fmt::Write;

const HEX_WIDTH: usize = 16;
const MAX_LINES: usize = 200;
/// Of each message.
const BYTES: usize = 64;
const MAX_FRAMES: usize = 16;

/// The case, its verdict, the bytes that it changed, and its exchange if that was kept.
pub fn show_case(script: &Script, outcome: &Outcome) -> String {
    let case = &outcome.case;
    let mut text = format!("case {} ({}): {}\n", case.id, case.algorithm, script.conversation.describe(case));
    _ = match &outcome.verdict {
        Verdict::Pass => writeln!(text, "pass: {}", answer(outcome.answer)),
        Verdict::Fail(symptom) => writeln!(text, "fail: {}. {}", symptom.title(), symptom.detail),
        Verdict::Inconclusive(reason) => writeln!(text, "inconclusive: {reason}"),
        Verdict::NotRun(reason) => writeln!(text, "not run: {reason}"),
    };
    for (at, frame) in outcome.verdict.symptom().iter().flat_map(|it| &it.stack).enumerate().take(MAX_FRAMES) {
        _ = writeln!(text, "  #{at} {frame}");
    }
    match changed(script, case, &outcome.differences, HEX_WIDTH) {
        Ok(messages) => messages.iter().for_each(|message| show_changed(&mut text, message)),
        Err(error) => _ = writeln!(text, "\nits bytes cannot be shown: {error}"),
    }
    if let Some(transcript) = &outcome.transcript {
        _ = write!(text, "\nexchange:\n{}", show_transcript(transcript));
    } else if let Some(sent) = super::as_sent(script, outcome) {
        text.push_str("\nits messages (the replies were not kept):\n");
        for Line { channel, what, bytes, edited, .. } in lines(&sent, Side::Server, MAX_LINES, BYTES) {
            _ = writeln!(text, "  [{channel}] {}{what} {bytes}", if edited { '*' } else { ' ' });
        }
    }
    inert(&text)
}

/// A line for each entry: time, channel, side and what it did. `*` marks an edited message.
pub fn show_transcript(transcript: &Transcript) -> String {
    let mut text = String::new();
    for Line { skipped, millis, channel, by, what, bytes, edited, .. } in
        lines(transcript, Side::Server, MAX_LINES, BYTES)
    {
        if skipped > 0 {
            _ = writeln!(text, "  ... {skipped} more");
        }
        let mark = if edited { '*' } else { ' ' };
        _ = writeln!(text, "{}", format!("{millis:>8} ms [{channel}] {by} {mark}{what} {bytes}").trim_end());
    }
    inert(&text)
}

fn show_changed(text: &mut String, changed: &Changed) {
    text.push('\n');
    for field in &changed.fields {
        let how = if field.mark == Mark::Repaired { " (repaired)" } else { "" };
        _ = writeln!(text, "{}: {} -> {}{how}", field.label, field.original, field.sent);
    }
    for (which, dump) in [("original", &changed.original), ("as sent", &changed.sent)] {
        _ = writeln!(text, "{}, {which}, {} bytes:", changed.message, dump.size);
        dump.text.lines().for_each(|line| _ = writeln!(text, "  {line}"));
    }
}

fn answer(answer: Answer) -> &'static str {
    match answer {
        Answer::Usual => "the target gave its usual replies",
        Answer::Other => "the target gave another kind of reply",
        Answer::Closed => "the target closed the connection",
        Answer::Silent => "the target left a reply out",
        Answer::Undelivered => "the edit did not reach the target",
    }
}
