//! `midfuzz merge`: the shards of a run as one run folder.

use crate::failure::Failure;
use midfuzz_reports::Store;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folders of the shards, or of an earlier merge
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// The new run folder; one that exists is never overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Args { runs, out, json }: Args) -> Result<ExitCode, Failure> {
    if !Store::is_vacant(&out) {
        return Err(Failure::Usage(format!(
            "{} exists, and is never overwritten; choose another `--out`",
            out.display()
        )));
    }
    crate::run::merge(&runs, &out, json)
}
