//! A transcript as lines.

use super::clip;
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::outcome::{Entry, Happened, Outcome, Transcript};
use midfuzz_core::script::{Script, Sent};
use midfuzz_core::text::quote;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Line {
    /// How many entries before this one were left out.
    pub(crate) skipped: usize,
    pub(crate) millis: String,
    /// From 1.
    pub(crate) channel: usize,
    pub(crate) by: Side,
    pub(crate) to_target: bool,
    /// The message's name, or what happened.
    pub(crate) what: String,
    /// Quoted and escaped. Empty if it is no message.
    pub(crate) bytes: String,
    pub(crate) edited: bool,
    pub(crate) states: String,
}

/// Of a transcript with more than `limit` entries: its start, its end and the first edited messages between them.
/// Each message shows its first `shown` bytes.
pub(crate) fn lines(transcript: &Transcript, target: Side, limit: usize, shown: usize) -> Vec<Line> {
    let (entries, mut lines, mut skipped) = (&transcript.entries, Vec::new(), 0);
    for (at, entry) in entries.iter().enumerate() {
        let at_an_end = at < limit / 2 || entries.len() - at <= limit / 2;
        if at_an_end || (matches!(entry.what, Happened::Said { edited: true, .. }) && lines.len() < limit) {
            lines.push(line(entry, target, std::mem::take(&mut skipped), shown));
        } else {
            skipped += 1;
        }
    }
    lines
}

/// The messages that a case sends if it runs to its end, for one whose exchange was not kept. They have no times.
pub fn as_sent(script: &Script, outcome: &Outcome) -> Option<Transcript> {
    let entry = |sent: Sent| {
        let edited = sent.inserted.is_some() || !sent.edits(&outcome.case).is_empty();
        let step = &script.conversation.steps[sent.step];
        let what =
            Happened::Said { name: sent.original.name, bytes: sent.bytes, step: None, edited, states: Vec::new() };
        Entry { micros: 0, channel: step.channel, by: script.conversation.target.other(), what }
    };
    Some(Transcript {
        entries: script.render(&outcome.case, &outcome.differences).ok()?.into_iter().map(entry).collect(),
    })
}

fn line(entry: &Entry, target: Side, skipped: usize, shown: usize) -> Line {
    let event = |what: &str| (what.to_owned(), String::new(), false, String::new());
    let (what, bytes, edited, states) = match &entry.what {
        Happened::Opened { endpoint: midfuzz_core::codec::HOOKS, .. } => event("opens the hooks"),
        Happened::Opened { framing: Framing::Stream, .. } => event("connects"),
        Happened::Opened { framing: Framing::Datagram, .. } => event("opens a socket"),
        Happened::Closed => event("closes"),
        Happened::Reset => event("resets"),
        Happened::Upgraded(handshake) => event(&handshake.describe(entry.by)),
        Happened::Said { name, bytes, edited, states, .. } => {
            (clip(name, 40).replace('\n', "\\n"), quote(bytes, shown), *edited, clip(&states.join(", "), 80))
        }
    };
    let (millis, channel) = (format!("{:.2}", entry.micros as f64 / 1000.), entry.channel.saturating_add(1));
    Line { skipped, millis, channel, by: entry.by, to_target: entry.by != target, what, bytes, edited, states }
}
