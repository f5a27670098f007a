//! The conversations in a capture file, for `--capture` and for `parse`.

use crate::failure::Failure;
use midfuzz_capturers::capture::{Capture, Ports, Selection};
use midfuzz_core::Side;
use midfuzz_core::recording::Recording;
use midfuzz_formats::Format;
use std::fmt::Display;
use std::path::Path;

/// Each worker holds every conversation.
const MOST_CONVERSATIONS: usize = 10_000;

/// One recording for each flow of the protocol, and warnings about what was left out. `port` is the server's.
pub(crate) fn recordings(
    path: &Path,
    format: &Format,
    port: Option<u16>,
    target: Side,
) -> Result<(Vec<Recording>, Vec<String>), Failure> {
    let file = std::fs::File::open(path)
        .map_err(|error| Failure::Usage(format!("cannot read the capture {}: {error}", path.display())))?;
    let capture = Capture::read(file).map_err(|error| refusal(path, &error))?;
    let selection = select(path, &capture, format, port)?;
    let notes = capture.damage().map(ToString::to_string).into_iter().chain(selection.warnings);
    if selection.conversations.is_empty() {
        let notes: String = notes.map(|note| format!("\nnote: {note}")).collect();
        return Err(refusal(path, &format!("no whole flow fits `{}`{notes}", format.name())));
    }
    let count = selection.conversations.len();
    if count > MOST_CONVERSATIONS {
        let help = "keep some of its packets, with `editcap -r FILE SMALLER 1-N`";
        let why = format!("it holds {count} conversations, and a run takes {MOST_CONVERSATIONS}; {help}");
        return Err(refusal(path, &why));
    }
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let named = |it: Recording| Recording { name: format!("{file}, {}", it.name), target, ..it };
    let recordings = selection.conversations.into_iter().map(|found| named(found.recording)).collect();
    Ok((recordings, notes.map(|note| format!("{}: {note}", path.display())).collect()))
}

pub(crate) fn select(path: &Path, capture: &Capture, format: &Format, port: Option<u16>) -> Result<Selection, Failure> {
    capture.select(format, Ports { given: port, usual: format.port() }).map_err(|error| match capture.damage() {
        Some(damage) => refusal(path, &format!("{error}\nnote: {damage}")),
        None => refusal(path, &error),
    })
}

pub(crate) fn refusal(path: &Path, why: &dyn Display) -> Failure {
    Failure::Usage(format!("{}: {why}", path.display()))
}
