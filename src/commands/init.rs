//! `midfuzz init`: writes a campaign file from the flags, with every other key as a comment. With a target and no
//! format, it also drafts the format, the statechart and the bindings.

use crate::campaign::{self, Campaign, Flags, Found};
use crate::drafting;
use crate::failure::Failure;
use crate::run::say;
use crate::setup::Setup;
use crate::worker::Crew;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
#[command(mut_arg("campaign", |arg| arg.help("The file to write, which must not exist [default: campaign.yaml]")))]
#[command(mut_arg("resume", |arg| arg.hide(true)), mut_arg("json", |arg| arg.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Args { flags }: Args) -> Result<ExitCode, Failure> {
    if flags.resume || flags.json {
        return Err(Failure::Usage("a campaign cannot hold --resume or --json; give them to `midfuzz run`".into()));
    }
    let (file, text) = campaign::compose(&flags, &[])?;
    let name = file.display().to_string();
    let written = std::fs::File::create_new(&file).and_then(|mut made| made.write_all(text.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::Usage(format!("{name} exists; name another file: `midfuzz init FILE`")),
        _ => Failure::Usage(format!("cannot write {name}: {error}")),
    })?;
    let whole = Campaign::resolve(&Flags { campaign: Some(file.clone()), ..Flags::default() }).ok();
    let mut wrote = name.clone();
    if let Some(campaign) = whole.clone().filter(|it| it.target.is_some() && drafting::is_wanted(it)) {
        match draft(campaign, &file) {
            Ok((found, names)) => {
                crate::run::write(&file, &campaign::compose(&flags, &found)?.1)?;
                wrote = format!("{name}, with {} beside it", names.join(" and "));
            }
            Err(why) => say(&format!("warning: nothing is drafted, since the campaign does not work yet: {why}")),
        }
    }
    let next = if whole.is_some() { "Try it" } else { "Fill in the target and a client, then try it" };
    let word = shlex::try_quote(&name).unwrap_or_default();
    super::format::written(writeln!(std::io::stdout(), "Wrote {wrote}. {next} with `midfuzz check {word}`."))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the format and the chart beside the campaign, under names that no file has, and gives those.
fn draft(campaign: Campaign, file: &Path) -> Result<(Vec<Found>, [String; 2]), Failure> {
    let mut setup = Setup::load(campaign)?;
    let crew = Crew::start(&setup, 1, None)?;
    crate::run::warn(&setup, &crew);
    crate::run::baseline(&mut setup, &crew)?;
    let (folder, stem) = (&setup.campaign.folder, file.file_stem().unwrap_or_default().to_string_lossy());
    let stems = [stem.to_string()].into_iter().chain((2..).map(|nth| format!("{stem}-{nth}")));
    let mut all = stems.map(|stem| [format!("{stem}.mfdl"), format!("{stem}-chart.yaml")]);
    let names = all.find(|names| names.iter().all(|name| !folder.join(name).exists())).unwrap_or_default();
    Ok((drafting::write_beside(&setup, folder, [&names[0], &names[1]], str::to_owned)?, names))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_once_and_never_from_bad_flags() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("c.yaml");
        let init = |time: &str| {
            run(Args { flags: Flags { campaign: Some(file.clone()), time: Some(time.into()), ..Flags::default() } })
        };
        assert!(init("soon").unwrap_err().render().contains("--time") && !file.exists());
        init("7s").unwrap();
        assert!(init("8s").unwrap_err().render().contains("exists"));
        assert!(std::fs::read_to_string(&file).unwrap().contains("\ntime: 7s\n"));
    }
}
