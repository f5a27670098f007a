//! `midfuzz format infer`: drafts MFDL from captures, samples or recordings, with no target to ask.

use crate::failure::Failure;
use crate::run::say;
use midfuzz_capturers::capture::Capture;
use midfuzz_capturers::file;
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::recording::Recording;
use midfuzz_formats::{Format, infer};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).multiple(true))]
pub(crate) struct Args {
    /// A capture, a sample, a folder of samples, or the folder of `record` or of a run
    #[arg(value_name = "FILE", group = "input")]
    files: Vec<PathBuf>,
    /// A pcap or pcapng file
    #[arg(long, value_name = "FILE", num_args = 1.., group = "input")]
    capture: Vec<PathBuf>,
    /// A file that holds one message or more, or a folder of them
    #[arg(long, value_name = "FILE", num_args = 1.., group = "input")]
    sample: Vec<PathBuf>,
    /// The folder of `record` or of a run
    #[arg(long, value_name = "DIR", group = "input")]
    recording: Vec<PathBuf>,
    /// The server's port in the captures [default: all flows]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The MFDL file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let raw = super::load("raw")?;
    let mut recordings = Vec::new();
    for path in args.files.iter().chain(&args.capture).chain(&args.sample).chain(&args.recording) {
        if args.recording.contains(path) || path.join("recordings").is_dir() {
            recordings.extend(midfuzz_reports::read_recordings(path)?);
        } else {
            recordings.extend(read(path, &args, &raw)?);
        }
    }
    if let Some(known) = infer::recognise(&recordings.iter().collect::<Vec<_>>()) {
        say(&format!("note: the built-in format {0} fits too; see `midfuzz format show {0}`", known.name));
    }
    let runs: Vec<Vec<Recording>> = recordings.into_iter().map(|recording| vec![recording]).collect();
    let format = match infer::infer(&runs, None) {
        Ok(inferred) => {
            say(&format!("inferred a format: {}", inferred.summary));
            inferred.format
        }
        Err(why) => {
            say(&format!("warning: no format could be inferred, so this is one of raw bytes: {why}"));
            raw
        }
    };
    let (_, text) = format.bundle().files.swap_remove(0);
    match &args.output {
        Some(file) => crate::run::write(file, &text),
        None => super::written(std::io::stdout().write_all(text.as_bytes())),
    }
}

fn read(given: &Path, args: &Args, raw: &Format) -> Result<Vec<Recording>, Failure> {
    let unreadable = |path: &Path, error| Failure::Usage(format!("cannot read {}: {error}", path.display()));
    let mut recordings = Vec::new();
    for path in crate::sources::files_at(given).map_err(|error| unreadable(given, error))? {
        let mut start = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| std::io::Read::read_to_end(&mut std::io::Read::take(file, 16), &mut start))
            .map_err(|error| unreadable(&path, error))?;
        if args.capture.iter().any(|it| it == given)
            || (!args.sample.iter().any(|it| it == given) && Capture::starts(&start))
        {
            let (flows, warnings) = crate::capture::recordings(&path, raw, args.port, Side::Server)?;
            warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
            recordings.extend(flows);
        } else {
            let bytes = file::read(&path).map_err(|error| unreadable(&path, error))?;
            recordings.push(file::recording(path.display().to_string(), bytes, Framing::Stream));
        }
    }
    Ok(recordings)
}
