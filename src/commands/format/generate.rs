//! `midfuzz format generate`: valid messages of any format, to standard output or a file each.

use super::{load, written};
use crate::failure::Failure;
use midfuzz_core::codec::{Codec, EditError, Framing, Wish};
use midfuzz_core::dice::mix;
use midfuzz_core::{Bytes, Name, Side};
use midfuzz_formats::Format;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A name from `midfuzz format list`, or a file
    #[arg(value_name = "NAME|FILE[#ROOT]", required_unless_present = "format")]
    name: Option<String>,
    /// The same, as other commands take it
    #[arg(long, value_name = "NAME|FILE[#ROOT]", conflicts_with = "name")]
    format: Option<String>,
    /// How many messages to make
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    count: u64,
    /// The same seed gives the same messages
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Make only messages of this name; may be given again [default: each name in turn]
    #[arg(long, value_name = "NAME")]
    message: Vec<String>,
    /// Who sends them [default: the client, or the server where the client cannot]
    #[arg(long, value_name = "SIDE", value_parser = ["client", "server"], ignore_case = true)]
    from: Option<String>,
    /// Each is a datagram, and not part of a stream
    #[arg(long)]
    datagram: bool,
    /// About how many fields a message may grow to; 0 gives the least that is valid
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(..=50_000))]
    fields: u32,
    /// Also make messages that the format marks destructive
    #[arg(long)]
    destructive: bool,
    /// A folder, to hold a file for each message [default: standard output]
    #[arg(short, long, visible_alias = "output", value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let format = load(args.name.as_ref().or(args.format.as_ref()).map_or("", String::as_str))?;
    let mut names: Vec<Name> = args.message.iter().map(|name| name.as_str().into()).collect();
    if names.is_empty() {
        names = format.names();
        // White space between messages is a message to the parser alone.
        names.retain(|name| make(&format, &args, Some(name), args.seed).is_ok_and(|it| !it.trim_ascii().is_empty()));
    }
    let mut out = io::stdout().lock();
    for nth in 0..args.count {
        let name = names.get((args.seed.wrapping_add(nth) % names.len().max(1) as u64) as usize);
        let bytes =
            make(&format, &args, name.map(|name| &**name), mix(args.seed, nth))
                .or_else(|error| {
                    if args.message.is_empty() { make(&format, &args, None, mix(args.seed, nth)) } else { Err(error) }
                })
                .map_err(|error| Failure::Usage(error.0))?;
        match &args.out {
            Some(folder) => save(&folder.join(format!("{:01$}", nth + 1, args.count.to_string().len())), &bytes)?,
            None if out.is_terminal() => written(writeln!(out, "{}", midfuzz_core::text::escape(&bytes)))?,
            None => written(out.write_all(&bytes))?,
        }
    }
    written(out.flush())
}

fn make(format: &Format, args: &Args, name: Option<&str>, seed: u64) -> Result<Bytes, EditError> {
    let variables = format.start(if args.datagram { Framing::Datagram } else { Framing::Stream });
    let wish = Wish { name, seed, fields: args.fields as usize, destructive: args.destructive };
    let from = |side| format.generate(&variables, side, &wish);
    let message = match &args.from {
        Some(side) if side.eq_ignore_ascii_case("client") => from(Side::Client),
        Some(_) => from(Side::Server),
        None => from(Side::Client).or_else(|error| from(Side::Server).map_err(|_| error)),
    };
    Ok(format.encode(&message?)?.bytes)
}

fn save(file: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let saved = file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, bytes));
    saved.map_err(|error| Failure::Start(format!("cannot write {}: {error}", file.display())))
}
