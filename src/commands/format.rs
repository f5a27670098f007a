//! `midfuzz format`: the built-in formats, the MFDL of any format, imported or not, and MFDL's schema.

mod generate;
mod infer;

use crate::failure::{Failure, warn};
use midfuzz_core::text::inert;
use midfuzz_formats::{Format, LoadError, SCHEMA, builtins};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Name the built-in formats
    List,
    /// Print a format's MFDL, to read or to start your own from; a file is checked first
    Show {
        #[arg(value_name = "NAME|FILE")]
        name: String,
    },
    /// Write an ABNF, EBNF, XML Schema, ASN.1 or Kaitai description as MFDL, to edit
    Import {
        #[arg(value_name = "FILE[#ROOT]")]
        file: String,
        /// The MFDL file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Draft MFDL from captures, samples or recordings
    Infer(infer::Args),
    /// Make valid messages of a format
    Generate(generate::Args),
    /// Print the XML Schema of MFDL, for editors
    Schema,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let print = |text: &str| written(io::stdout().write_all(text.as_bytes()));
    match args.action {
        Action::List => print(&list())?,
        Action::Show { name } | Action::Import { file: name, output: None } => print(&source(&name)?)?,
        Action::Import { file, output: Some(output) } => std::fs::write(&output, source(&file)?)
            .map_err(|error| Failure::Start(format!("cannot write {}: {error}", output.display())))?,
        Action::Infer(args) => infer::run(args)?,
        Action::Generate(args) => generate::run(args)?,
        Action::Schema => print(SCHEMA)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list() -> String {
    let width = builtins().iter().map(|builtin| builtin.name.len()).max().unwrap_or(0);
    builtins().iter().map(|builtin| format!("{:width$}  {}\n", builtin.name, builtin.summary)).collect()
}

fn source(spec: &str) -> Result<String, Failure> {
    Ok(inert(&load(spec)?.bundle().files[0].1))
}

/// A format named on the command line.
pub(super) fn load(spec: &str) -> Result<Format, Failure> {
    let format = Format::load(spec, Path::new("")).map_err(|error| match error {
        LoadError::Source(error) => Failure::Source(error),
        LoadError::Other(message) => Failure::Usage(message),
    })?;
    warn(format.notes());
    Ok(format)
}

/// The result of writing to standard output. A reader that has seen enough, as `head` does, is no failure.
pub(super) fn written(result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Start(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_listed_format_is_shown_as_a_file_that_loads() {
        let (folder, list) = (tempfile::tempdir().unwrap(), list());
        assert_eq!(list.lines().count(), builtins().len());
        for name in list.lines().filter_map(|line| line.split(' ').next()) {
            let copy = folder.path().join("copy.mfdl");
            std::fs::write(&copy, source(name).unwrap()).unwrap();
            assert_eq!(load(copy.to_str().unwrap()).unwrap().name(), name);
        }
    }

    #[test]
    fn an_unknown_format_is_bad_usage_with_a_suggestion() {
        let failure = source("mqqt").unwrap_err();
        assert!(matches!(failure, Failure::Usage(message) if message.contains("did you mean `mqtt`?")));
    }
}
