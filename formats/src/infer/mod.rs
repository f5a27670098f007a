//! Working out a format from traffic.
//!
//! `traffic` cuts the recordings into messages, by the frame that `frame` finds. `survey` sketches each from the bytes
//! alone: its tokens, checksums, lengths and embedded content. With a [`Witness`], `confirm` and `grow` then test each
//! guess on the running target. `write` turns the sketches into MFDL, which must give back every recorded byte.

mod answer;
mod confirm;
mod crc;
mod embedded;
mod fields;
mod frame;
mod grow;
mod header;
mod lengths;
mod lists;
mod number;
mod recognise;
mod sketch;
mod stretch;
mod sums;
mod survey;
mod tokens;
mod traffic;
mod witness;
mod write;

pub use recognise::{Recognised, recognise};
pub use tokens::{find_bindings, find_computed};
pub use witness::{Fate, Meddler, Question, Witness};

use crate::Format;
use midfuzz_core::codec::Codec;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::recording::Recording;
use sketch::Sure;
use survey::Survey;

/// What errors call a draft.
pub const FILE_NAME: &str = "inferred.mfdl";

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inferred {
    pub format: Format,
    /// What was found, in a line.
    pub summary: String,
    /// Whether a message to the target has a checksum, or is text with a length that the target confirmed.
    pub has_checks: bool,
    /// The changed messages that made the target crash or hang.
    pub failures: Vec<Vec<u8>>,
}

/// Why no draft serves.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unexplained(String);

/// `recordings` holds the runs of each conversation, the one to be played first. More runs show what varies.
pub fn infer(recordings: &[Vec<Recording>], witness: Option<&mut dyn Witness>) -> Result<Inferred, Unexplained> {
    let raw = Format::load("raw", "".as_ref()).map_err(|error| Unexplained(error.to_string()))?;
    let mut survey = Survey::new(traffic::Traffic::new(recordings, &raw));
    survey.measure();
    if survey.shapes.is_empty() {
        return Err(Unexplained("the recordings hold no bytes".into()));
    }
    let mut inquiry = witness.map(witness::Inquiry::new);
    if let Some(inquiry) = &mut inquiry {
        confirm::Tester::run(&mut survey, inquiry);
    }
    let draft = |verify| {
        let format = Format::from_mfdl(FILE_NAME, &write::format(&survey, verify));
        let format = format.map_err(|error| Unexplained(format!("the draft is not valid: {error}")))?;
        recordings.iter().flatten().try_for_each(|recording| gives_back(&format, recording)).map(|()| format)
    };
    let format = draft(true).or_else(|_| draft(false))?;
    let asked = inquiry.as_ref().filter(|it| it.asked > 0).map(|it| (it.asked, it.is_spent));
    let is_checked = |it: &sketch::Sketch| {
        !it.sums.is_empty() || (it.is_text && it.lengths.iter().any(|it| it.sure == Sure::Confirmed))
    };
    let has_checks = survey.traffic.samples.iter().any(|it| it.write.is_some() && is_checked(&it.sketch));
    Ok(Inferred {
        format,
        summary: summary(&survey, asked),
        has_checks,
        failures: inquiry.map(|it| it.failures).unwrap_or_default(),
    })
}

/// Each message must parse, and encode to the same bytes with its derived fields computed anew.
fn gives_back(format: &Format, recording: &Recording) -> Result<(), Unexplained> {
    for (at, step) in Conversation::frame(recording, format, None).steps.iter().enumerate() {
        let Some(said) = step.said().filter(|said| !said.bytes.is_empty()) else { continue };
        let why = match &said.unfit {
            Some(error) => error.to_string(),
            None if format.lay_out(&said.message).is_ok_and(|layout| layout.encoded.bytes == said.bytes) => continue,
            None => "it encodes to other bytes".into(),
        };
        return Err(Unexplained(format!("the draft does not fit step {} of `{}`: {why}", at + 1, recording.name)));
    }
    Ok(())
}

fn summary(survey: &Survey, asked: Option<(usize, bool)>) -> String {
    let samples = || survey.shapes.iter().map(|(at, _)| &survey.traffic.samples[*at]).filter(|it| it.write.is_some());
    let kinds: std::collections::HashSet<_> =
        samples().map(|it| (survey::kind(it), it.sketch.kind.is_none().then_some(it.sketch.bytes.len()))).collect();
    let count = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    let tally = |all: Vec<Sure>, what: &str| match all.iter().filter(|sure| **sure == Sure::Confirmed).count() {
        0 => count(all.len(), what),
        confirmed => format!("{} ({confirmed} confirmed)", count(all.len(), what)),
    };
    let lengths = samples().flat_map(|it| it.sketch.lengths.iter().map(|it| it.sure)).collect();
    let sums = samples().flat_map(|it| it.sketch.sums.iter().map(|it| it.sure)).collect();
    let style = if samples().all(|it| it.sketch.is_text) { "text" } else { "binary" };
    let asked = match asked {
        Some((asked, false)) => format!("; the target was asked {asked} times"),
        Some((asked, true)) => format!("; the target was asked {asked} times, and then the time was up"),
        None => String::new(),
    };
    format!(
        "{style}, {} of message with {} and {}{asked}",
        count(kinds.len(), "type"),
        tally(lengths, "length"),
        tally(sums, "checksum")
    )
}
