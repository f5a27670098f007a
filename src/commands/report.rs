//! `midfuzz report`: a report of a run, from its folder alone.

use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_reports::{Kind, Store};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// html, markdown or json
    #[arg(long = "as", value_name = "KIND", default_value = "html")]
    kind: Kind,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(crate) fn run(Args { run, kind, output }: Args) -> Result<ExitCode, Failure> {
    let store = Store::open(&run)?;
    let text = midfuzz_reports::render(&store, &Setup::from_store(&store)?.scripts(), kind)?;
    output.map_or_else(|| super::print(&text), |path| crate::run::write(&path, &text))?;
    Ok(ExitCode::SUCCESS)
}
