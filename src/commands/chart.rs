//! `midfuzz chart`: what is done with a statechart outside a run.

use super::print;
use crate::failure::Failure;
use midfuzz_statecharts::{LoadError, Statechart};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Write an SCXML or UML XMI file as a chart in YAML, to edit
    Import {
        #[arg(value_name = "FILE[#MACHINE]")]
        file: String,
        /// The YAML file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.action {
        Action::Import { file, output } => import(&file, output.as_deref()),
    }
}

/// A chart named on the command line.
pub(super) fn load(spec: &str) -> Result<Statechart, Failure> {
    Statechart::load(spec, Path::new("")).map_err(|error| match error {
        LoadError::Source(error) => Failure::Source(error),
        LoadError::Other(message) => Failure::Usage(message),
    })
}

/// Writes `text` to the file, or with none to standard output.
pub(super) fn save(text: &str, file: Option<&Path>) -> Result<(), Failure> {
    let Some(file) = file else { return print(text) };
    std::fs::write(file, text).map_err(|error| Failure::Start(format!("cannot write {}: {error}", file.display())))
}

fn import(file: &str, output: Option<&Path>) -> Result<ExitCode, Failure> {
    save(load(file)?.source(), output)?;
    Ok(ExitCode::SUCCESS)
}
