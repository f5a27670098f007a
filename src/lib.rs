//! The command line, and the wiring of a run: workers, baseline, triage. This is the only crate that knows all the
//! others, and it holds none of their algorithms.

mod baseline;
mod bindings;
mod campaign;
mod capture;
mod cli;
mod commands;
mod demo;
mod drafting;
mod failure;
mod feedback;
mod hooked;
mod instrument;
mod proxy;
mod rig;
mod run;
mod setup;
mod sources;
mod triage;
mod worker;

use clap::Parser;
use std::io::Write;
use std::process::ExitCode;

/// Reads the command line, and does what it says.
pub fn main() -> ExitCode {
    cli::Cli::parse().run().unwrap_or_else(|failure| {
        _ = writeln!(std::io::stderr(), "{}", failure.render());
        failure.exit_code()
    })
}
