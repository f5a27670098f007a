//! The messages of a capture, from all its flows in the order of time.

use super::{Args, around, counted, encodes_back, tree};
use crate::capture::{refusal, select};
use crate::failure::Failure;
use midfuzz_capturers::capture::{Capture, Found};
use midfuzz_core::codec::ParseError;
use midfuzz_core::conversation::{Conversation, Said, Step};
use midfuzz_core::text::inert;
use midfuzz_formats::{Format, show};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

/// The most places that standard error shows of those where bytes do not fit.
const COMPLAINTS: usize = 5;

/// What is to be shown. Messages are held as text, which is far smaller than their trees.
#[derive(Default)]
struct Listing {
    /// Each with its time.
    messages: Vec<(u64, String)>,
    unparsed_bytes: usize,
    changed: bool,
    errors: Vec<Value>,
    complaints: Vec<String>,
}

/// Whether the file's name says that it is a capture, whatever it holds.
pub(super) fn is_named_so(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    name.rsplit('.').take(2).any(|part| ["pcap", "pcapng"].contains(&part)) && name.contains(".pcap")
}

/// Writes the messages to `out`, and warnings and what does not fit to `notes`.
pub(super) fn report(
    format: &Format,
    capture: &Capture,
    args: &Args,
    out: &mut impl Write,
    notes: &mut impl Write,
) -> Result<ExitCode, Failure> {
    let (selection, file) = (select(&args.file, capture, format, args.port)?, args.file.display());
    let mut listing = Listing { unparsed_bytes: selection.lost_bytes, ..Listing::default() };
    for found in &selection.conversations {
        for step in &Conversation::frame(&found.recording, format, None).steps {
            step.said().into_iter().for_each(|said| listing.add(format, args, found, step, said));
        }
    }
    listing.messages.sort_by_key(|(micros, _)| *micros);
    if selection.conversations.is_empty() {
        listing.unparsed_bytes += selection.other_bytes;
        let help = "check the format, or name the server's port with --port to see where a flow stops fitting";
        listing.complaints.push(format!("error: no whole flow in {file} fits `{}`\nhelp: {help}", args.format));
    }
    let damage = capture.damage().map(ToString::to_string);
    let shown = match args.json {
        true => listing.as_json(selection.conversations.len(), damage.iter().chain(&selection.warnings), out),
        false => listing.as_text(selection.conversations.len(), out),
    };
    crate::commands::format::written(shown.and_then(|()| out.flush()))?;
    let warnings = selection.warnings.iter().map(|warning| format!("warning: {file}: {warning}"));
    warnings.chain(listing.complaints.iter().cloned()).for_each(|note| _ = writeln!(notes, "{}", inert(&note)));
    match damage {
        Some(damage) => Err(refusal(&args.file, &damage)),
        None if listing.unparsed_bytes == 0 && listing.complaints.is_empty() => Ok(ExitCode::SUCCESS),
        None => Ok(ExitCode::FAILURE),
    }
}

impl Listing {
    fn add(&mut self, format: &Format, args: &Args, found: &Found, step: &Step, said: &Said) {
        let (message, flow, size) = (&said.message, found.flows[step.channel], said.bytes.len());
        let micros = found.micros.saturating_add(step.micros);
        let seconds = micros as f64 / 1e6;
        if let Some(unfit @ ParseError { path, offset, reason }) = &said.unfit {
            self.unparsed_bytes += size;
            self.errors.push(json!({"path": path, "offset": offset, "reason": reason, "sender": step.by,
                "flow": flow, "channel": step.channel, "seconds": seconds, "size": size}));
            if self.complaints.len() < COMPLAINTS {
                let what = format!("what the {} sent in flow {flow} at {seconds:.6} s", step.by);
                let (file, around) = (args.file.display(), around(&said.bytes, *offset));
                let complaint = format!("error: {file}: {what} does not fit `{}` {unfit}\n{around}", args.format);
                self.complaints.push(complaint.trim_end().to_owned());
            }
        } else if message.is_unparsed() {
            // An empty datagram holds no message, and no byte that fails to fit.
        } else if args.json {
            self.changed |= !encodes_back(format, message, &said.bytes);
            let shown = json!({"name": message.name, "sender": step.by, "flow": flow, "channel": step.channel,
                "seconds": seconds, "size": size, "tree": tree(message)});
            self.messages.push((micros, shown.to_string()));
        } else {
            self.messages.push((micros, format!("{seconds:.6} s, flow {flow}: {}", show::text(message, &said.bytes))));
        }
    }

    fn as_json<'a>(
        &self,
        conversations: usize,
        warnings: impl Iterator<Item = &'a String>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write!(out, "{{\"messages\": [")?;
        for (nth, (_, message)) in self.messages.iter().enumerate() {
            write!(out, "{}\n  {message}", if nth == 0 { "" } else { "," })?;
        }
        write!(out, "\n], \"unparsed_bytes\": {}, \"roundtrip\": {}", self.unparsed_bytes, !self.changed)?;
        let (errors, warnings) = (json!(self.errors), json!(warnings.collect::<Vec<_>>()));
        writeln!(out, ", \"conversations\": {conversations}, \"errors\": {errors}, \"warnings\": {warnings}}}")
    }

    fn as_text(&self, conversations: usize, out: &mut impl Write) -> io::Result<()> {
        self.messages.iter().try_for_each(|(_, message)| writeln!(out, "{message}"))?;
        let (messages, unparsed) = (counted(self.messages.len(), "message"), counted(self.unparsed_bytes, "byte"));
        writeln!(out, "{messages} in {}; {unparsed} unparsed", counted(conversations, "conversation"))
    }
}
