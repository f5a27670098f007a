//! `midfuzz view`: a run in the browser, while it goes on or afterwards.

use crate::failure::Failure;
use crate::view::View;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// The port, on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub(crate) fn run(Args { run, port }: Args) -> Result<ExitCode, Failure> {
    crate::documents::open(&run)?;
    let view = View::open(run, port.unwrap_or(0))?;
    super::print(&format!("{}\n", view.url()))?;
    crate::run::say("Open that address in a browser. Ctrl-C ends the view, and leaves the run alone.");
    view.serve();
    Ok(ExitCode::SUCCESS)
}
