//! `midfuzz parse`: shows the messages in a capture or a file of bytes as a format reads them, or where they stop fitting it.

mod capture;
#[cfg(test)]
mod tests;

use crate::failure::Failure;
use midfuzz_capturers::capture::Capture;
use midfuzz_core::codec::{Codec, Framing, MAX_MESSAGE, ParseError, Parsed, Variables};
use midfuzz_core::text::inert;
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::show;
use serde_json::json;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A name from `midfuzz format list`, or a file
    #[arg(long, value_name = "NAME|FILE[#ROOT]")]
    format: String,
    /// A pcap or pcapng capture, or the bytes of one or more messages; - is standard input
    file: PathBuf,
    /// The file is bare bytes, and this side sent them [default: whoever fits]
    #[arg(long, value_name = "SIDE", value_parser = ["client", "server"], ignore_case = true)]
    from: Option<String>,
    /// The file is one datagram [default: a stream or a datagram, whichever fits]
    #[arg(long)]
    datagram: bool,
    /// The server's port in a capture [default: the format's usual port, or else wherever it fits]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

enum Input {
    Capture(Capture),
    Bytes(Bytes),
}

/// One way to read a file.
#[derive(Clone, Copy)]
struct Reading {
    framing: Framing,
    /// Who may have sent each message, the likelier first.
    sides: &'static [Side],
}

/// The messages of a file, one at a time, so that memory follows the message and not the file.
struct Messages<'a> {
    codec: &'a dyn Codec,
    reading: Reading,
    variables: Variables,
    input: &'a Bytes,
    /// How many bytes have become messages.
    used: usize,
    /// Why the rest did not, with the offset counted from the start of the file.
    unfit: Option<ParseError>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let format = super::format::load(&args.format)?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    let input = match read(&args, format.name())? {
        Input::Capture(capture) => return capture::report(&format, &capture, &args, &mut out, &mut io::stderr()),
        Input::Bytes(bytes) => bytes,
    };
    let Some(complaint) = report(&format, &input, &args, &mut out)? else {
        return Ok(ExitCode::SUCCESS);
    };
    _ = writeln!(io::stderr(), "{}", inert(&complaint));
    Ok(ExitCode::FAILURE)
}

/// Writes the messages to `out`, and says what does not fit.
fn report(codec: &dyn Codec, input: &Bytes, args: &Args, out: &mut impl Write) -> Result<Option<String>, Failure> {
    let mut messages = Messages::new(codec, choose(codec, input, args), input);
    let shown = if args.json { as_json(&mut messages, out) } else { as_text(&mut messages, out) };
    super::format::written(shown.and_then(|()| out.flush()))?;
    // A reader that left early does not change the exit status.
    messages.by_ref().for_each(drop);
    let help = "check the format, or say how to read the file with --from and --datagram";
    Ok(messages.unfit.map(|unfit| {
        let (file, around) = (args.file.display(), around(input, unfit.offset));
        format!("error: {file} does not fit `{}` {unfit}\n{around}help: {help}", args.format)
    }))
}

fn read(args: &Args, format: &str) -> Result<Input, Failure> {
    let (path, mut bytes) = (&args.file, Vec::new());
    let unreadable = |error| Failure::Usage(format!("cannot read {}: {error}", path.display()));
    let mut source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    source.by_ref().take(MAX_MESSAGE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    // A format of capture files describes the file itself, and not the traffic in it.
    let as_bytes = args.from.is_some() || args.datagram || ["pcap", "pcapng"].contains(&format);
    if !as_bytes && (Capture::starts(&bytes) || capture::is_named_so(path)) {
        let capture = Capture::read(io::Cursor::new(bytes).chain(source));
        return capture.map(Input::Capture).map_err(|error| crate::capture::refusal(path, &error));
    }
    match bytes.len() {
        ..=MAX_MESSAGE => Ok(Input::Bytes(bytes.into())),
        _ => Err(Failure::Usage(format!("{} is over the limit of {} MB", path.display(), MAX_MESSAGE >> 20))),
    }
}

/// Of the readings that the flags leave open, the first that fits the whole file, or else the one that gets furthest.
fn choose(codec: &dyn Codec, input: &Bytes, args: &Args) -> Reading {
    let framings: &[Framing] = if args.datagram { &[Framing::Datagram] } else { &[Framing::Stream, Framing::Datagram] };
    let senders: &[&'static [Side]] = match &args.from {
        Some(side) if side.eq_ignore_ascii_case("client") => &[&[Side::Client]],
        Some(_) => &[&[Side::Server]],
        None => &[&[Side::Client], &[Side::Server], &[Side::Client, Side::Server]],
    };
    let readings = senders.iter().flat_map(|sides| framings.iter().map(|&framing| Reading { framing, sides }));
    let mut best = ((0, 0), Reading { framing: framings[0], sides: senders[0] });
    for reading in readings {
        let mut messages = Messages::new(codec, reading, input);
        messages.by_ref().for_each(drop);
        let Some(unfit) = messages.unfit else { return reading };
        let reach = (unfit.offset, unfit.path.0.len());
        if reach > best.0 {
            best = (reach, reading);
        }
    }
    best.1
}

impl<'a> Messages<'a> {
    fn new(codec: &'a dyn Codec, reading: Reading, input: &'a Bytes) -> Messages<'a> {
        Messages { codec, reading, variables: codec.start(reading.framing), input, used: 0, unfit: None }
    }
}

impl Iterator for Messages<'_> {
    /// A message, its offset and its bytes.
    type Item = (Message, usize, Bytes);

    fn next(&mut self) -> Option<Self::Item> {
        let (start, rest) = (self.used, self.input.slice(self.used..));
        if rest.is_empty() || self.unfit.is_some() {
            return None;
        }
        let mut errors = Vec::new();
        for &side in self.reading.sides {
            errors.push(match self.codec.parse(&mut self.variables, side, &rest, true) {
                Parsed::Message { message, used } => {
                    self.used += used;
                    return Some((message, start, rest.slice(..used)));
                }
                Parsed::More { .. } => unreachable!("a codec asks for no more after the last byte"),
                Parsed::Unfit(error) => ParseError { offset: start + error.offset, ..error },
            });
        }
        self.unfit = errors.into_iter().rev().max_by_key(|error| error.offset);
        None
    }
}

/// Whether writing every field anew gives the bytes that the message was read from.
fn encodes_back(codec: &dyn Codec, message: &Message, bytes: &Bytes) -> bool {
    codec.lay_out(message).is_ok_and(|layout| layout.encoded.bytes == bytes)
}

fn tree(message: &Message) -> serde_json::Value {
    match show::json(&message.tree) {
        fields if fields.is_object() => fields,
        value => json!({&**message.tree.name(): value}),
    }
}

fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn as_json(messages: &mut Messages, out: &mut impl Write) -> io::Result<()> {
    let (codec, mut roundtrip) = (messages.codec, true);
    write!(out, "{{\"messages\": [")?;
    for (message, offset, bytes) in messages.by_ref() {
        roundtrip &= encodes_back(codec, &message, &bytes);
        let shown = json!({"name": message.name, "offset": offset, "size": bytes.len(), "tree": tree(&message)});
        write!(out, "{}\n  {shown}", if offset == 0 { "" } else { "," })?;
    }
    let (unparsed, framing) = (messages.input.len() - messages.used, json!(messages.reading.framing));
    write!(out, "\n], \"unparsed_bytes\": {unparsed}, \"roundtrip\": {roundtrip}, \"framing\": {framing}")?;
    if let Some(ParseError { path, offset, reason }) = &messages.unfit {
        write!(out, ", \"error\": {}", json!({"path": path, "offset": offset, "reason": reason}))?;
    }
    writeln!(out, "}}")
}

fn as_text(messages: &mut Messages, out: &mut impl Write) -> io::Result<()> {
    let mut count = 0;
    for (message, offset, bytes) in messages.by_ref() {
        count += 1;
        // The usual heading names the sender, which many formats cannot tell.
        let heading = format!("{}, {} at byte {offset}", inert(&message.name), counted(bytes.len(), "byte"));
        writeln!(out, "{heading}\n{}", show::text(&message, &bytes).split_once('\n').unwrap_or_default().1)?;
    }
    let framing = if messages.reading.framing == Framing::Stream { "stream" } else { "datagram" };
    let unparsed = counted(messages.input.len() - messages.used, "byte");
    writeln!(out, "{}, read as a {framing}; {unparsed} unparsed", counted(count, "message"))
}

/// The row of bytes that holds `offset` and the row before it, with a mark under that byte.
fn around(input: &[u8], offset: usize) -> String {
    const ROW: usize = 16;
    let offset = offset.min(input.len());
    let last = offset.min(input.len().saturating_sub(1)) / ROW;
    let mut text = String::new();
    for (number, bytes) in input.chunks(ROW).enumerate().take(last + 1).skip(last.saturating_sub(1)) {
        let letter = |byte: &u8| if (b' '..=b'~').contains(byte) { *byte as char } else { '.' };
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String = bytes.iter().map(letter).collect();
        text += &format!("{:>6}  {hex:width$} {letters}\n", number * ROW, width = 3 * ROW);
    }
    text + &" ".repeat(8 + 3 * (offset - last * ROW)) + "^^\n"
}
