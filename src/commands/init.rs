//! `midfuzz init`: writes a campaign file from the flags, with every other key as a comment.

use crate::campaign::{self, Flags};
use crate::failure::Failure;
use std::io::{ErrorKind, Write};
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
    let (file, text) = campaign::compose(&flags)?;
    let name = file.display().to_string();
    let written = std::fs::File::create_new(&file).and_then(|mut made| made.write_all(text.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::Usage(format!("{name} exists; name another file: `midfuzz init FILE`")),
        _ => Failure::Usage(format!("cannot write {name}: {error}")),
    })?;
    let whole = campaign::Campaign::resolve(&Flags { campaign: Some(file), ..Flags::default() }).is_ok();
    let next = if whole { "Try it" } else { "Fill in the target and a client, then try it" };
    let word = shlex::try_quote(&name).unwrap_or_default();
    super::format::written(writeln!(std::io::stdout(), "Wrote {name}. {next} with `midfuzz check {word}`."))?;
    Ok(ExitCode::SUCCESS)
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
