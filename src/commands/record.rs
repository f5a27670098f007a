//! `midfuzz record`: saves the clients' conversations, for `--recording`.

use crate::campaign::{Campaign, Flags};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::Crew;
use midfuzz_core::text::inert;
use midfuzz_reports::Store;
use std::process::ExitCode;

/// More conversations than this are only counted.
const NAMED: usize = 10;

#[derive(Debug, clap::Args)]
#[command(mut_arg("resume", |arg| arg.hide(true)))]
#[command(mut_arg("out", |arg| arg.help("The folder to make [default: midfuzz-recording]")))]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Args { flags }: Args) -> Result<ExitCode, Failure> {
    // A campaign's own `out` is for its run.
    let dir = std::path::PathBuf::from(flags.out.as_deref().unwrap_or("midfuzz-recording"));
    if !Store::is_vacant(&dir) {
        return Err(Failure::Usage(format!(
            "{} exists, and is never overwritten; choose another `--out`",
            dir.display()
        )));
    }
    let mut campaign = Campaign::resolve(&flags)?;
    campaign.recording.take_if(|_| !campaign.clients.is_empty());
    let mut setup = Setup::load(campaign)?;
    let crew = Crew::start(&setup, 1, None)?;
    crew.warnings.iter().for_each(|warning| crate::run::say(&format!("warning: {warning}")));
    let names = if setup.campaign.listen.is_some() {
        crate::worker::catch_interrupts()?;
        crate::run::proxy::record(&setup, &crew, &dir)?
    } else {
        let warnings = crate::run::record(&mut setup, &crew)?;
        warnings.iter().for_each(|warning| crate::run::say(&format!("warning: {warning}")));
        midfuzz_reports::write_recordings(&dir, &setup.recordings)?;
        crate::drafting::keep(&setup, &dir)?;
        setup.recordings.into_iter().map(|recording| recording.name).collect()
    };
    if flags.json {
        super::print_json(&serde_json::json!({"conversations": names, "folder": dir.to_string_lossy()}))?;
    } else {
        super::print(&inert(&format!(
            "Recorded {}. Use it with `--recording {}`.\n",
            if names.len() > NAMED { format!("{} conversations", names.len()) } else { names.join(", ") },
            dir.display()
        )))?;
    }
    Ok(ExitCode::SUCCESS)
}
