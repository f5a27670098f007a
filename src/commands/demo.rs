//! `midfuzz demo`: fuzzes the faulty daemon that is built in, through its client, as it would any other.

use crate::campaign::{Campaign, Flags};
use crate::demo;
use crate::failure::Failure;
use crate::run::{self, say};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The run folder; one that exists is never overwritten
    #[arg(long, value_name = "DIR")]
    out: Option<String>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Args { out, json }: Args) -> Result<ExitCode, Failure> {
    let unwritable = |error: std::io::Error| Failure::Start(format!("cannot write the demo's files: {error}"));
    let (scratch, exe) = (tempfile::tempdir().map_err(unwritable)?, std::env::current_exe().map_err(unwritable)?);
    let file = demo::write(scratch.path(), &exe).map_err(unwritable)?;
    let mut campaign = Campaign::resolve(&Flags { campaign: Some(file), out, ..Flags::default() })?;
    let dir = campaign.out.get_or_insert_with(run::vacant_folder).clone();
    say(&format!("Fuzzing Locker, a small file server inside midfuzz that has {} faults.", demo::FAULTS));
    let status = run::start(campaign, json)?;
    let kept = demo::write(&dir.join("demo"), &exe).map_err(unwritable)?;
    say(&format!("The demo's campaign, to read and to change, is {}", kept.display()));
    Ok(status)
}
