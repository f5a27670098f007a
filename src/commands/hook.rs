//! `midfuzz hook`: the shim, instrumented copies, the format of a binary's hooks, and the compiler wrapper.

use super::print;
use crate::failure::Failure;
use crate::instrument::wrapper::Wrapper;
use crate::instrument::{Source, is_cpp, shim};
use midfuzz_core::text::inert;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const WRAPPER_HELP: &str = "\
Options, which come before the compiler's own:
      --compiler CMD  The real compiler [default: $MIDFUZZ_CC or cc; $MIDFUZZ_CXX or c++]
      --feedback      Instrument for coverage feedback, and link its runtime
      --calls         Instrument function calls for anomaly detection, and link their runtime

Example: make CC=\"midfuzz hook cc --compiler clang --feedback\"";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Compile and link as cc does, with a hook at each mark: CC="midfuzz hook cc"
    Cc(Compile),
    /// The same for C++: CXX="midfuzz hook c++"
    #[command(name = "c++", alias = "cxx")]
    Cxx(Compile),
    /// Write a copy of a source file with a hook at each mark
    Source {
        file: PathBuf,
        /// Where the copy goes [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Write midfuzz.h, midfuzz.c and the runtimes for coverage and calls into a folder
    Shim {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Write the MFDL of a program's hooks, from its debug information
    Format {
        program: PathBuf,
        /// Where the format goes [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

// Every word may be the compiler's, `--help` and `--version` too, so clap is given none to read.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true, arg_required_else_help = true, after_help = WRAPPER_HELP)]
struct Compile {
    /// For the compiler
    #[arg(value_name = "ARGUMENT", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.action {
        Action::Cc(compile) => return wrap(compile.words, false),
        Action::Cxx(compile) => return wrap(compile.words, true),
        Action::Source { file, output } => {
            let source = Source::read(&file)?;
            source.check_included(&[])?;
            let copy = source.instrument(shim::HEADER_NAME.as_ref(), is_cpp(&file).unwrap_or(false))?;
            put(&copy.text, output.as_deref(), &file)?;
            let hooks = if copy.hooks.is_empty() {
                "none; a mark is /* midfuzz: hook */".into()
            } else {
                copy.hooks.join(", ")
            };
            _ = writeln!(std::io::stderr(), "{}", inert(&format!("hooks in {}: {hooks}", file.display())));
        }
        Action::Shim { dir } => write_shim(&dir)?,
        Action::Format { program, output } => {
            let hooks = midfuzz_formats::hooks::read(&program).map_err(Failure::Usage)?;
            put(hooks.mfdl.as_bytes(), output.as_deref(), &program)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn unwritable(path: &Path, error: std::io::Error) -> Failure {
    Failure::Start(format!("cannot write {}: {error}", path.display()))
}

fn put(bytes: &[u8], output: Option<&Path>, input: &Path) -> Result<(), Failure> {
    let identity = |path: &Path| fs::metadata(path).map(|about| (about.dev(), about.ino())).ok();
    match output {
        None => super::format::written(std::io::stdout().write_all(bytes)),
        Some(output) if identity(output) == identity(input) => {
            Err(Failure::Usage(format!("{} is the input, which is never changed; name another file", output.display())))
        }
        Some(output) => fs::write(output, bytes).map_err(|error| unwritable(output, error)),
    }
}

fn write_shim(dir: &Path) -> Result<(), Failure> {
    let files = shim::files().map(|(name, text)| (dir.join(name), text));
    // An earlier version is replaced. It starts with a comment that names midfuzz.
    let is_foreign = |text: Vec<u8>| {
        !String::from_utf8_lossy(&text)
            .lines()
            .next()
            .is_some_and(|line| line.starts_with("/*") && line.contains("midfuzz"))
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| fs::read(path).is_ok_and(is_foreign)) {
        return Err(Failure::Usage(format!("{} is not midfuzz's own file; name another folder", path.display())));
    }
    fs::create_dir_all(dir).map_err(|error| unwritable(dir, error))?;
    files.iter().try_for_each(|(path, text)| {
        fs::write(path, text).map_err(|error| unwritable(path, error))?;
        print(&inert(&format!("{}\n", path.display())))
    })
}

fn wrap(words: Vec<OsString>, cpp: bool) -> Result<ExitCode, Failure> {
    let (variable, usual) = if cpp { ("MIDFUZZ_CXX", "c++") } else { ("MIDFUZZ_CC", "cc") };
    let mut compiler = std::env::var(variable).ok().filter(|value| !value.is_empty()).unwrap_or(usual.into());
    let (mut words, mut feedback, mut calls) = (words.into_iter().peekable(), false, false);
    let is_ours = |word: &OsString| {
        word == "--feedback" || word == "--calls" || word.to_string_lossy().split('=').next() == Some("--compiler")
    };
    while let Some(word) = words.next_if(is_ours) {
        match word.to_string_lossy().split_once('=') {
            Some((_, value)) => compiler = value.to_owned(),
            None if word == "--feedback" => feedback = true,
            None if word == "--calls" => calls = true,
            None => compiler = words.next().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
    let Some(compiler) = shlex::split(&compiler).filter(|words| !words.is_empty()) else {
        return Err(Failure::Usage(format!("`{compiler}` is not a command; try --compiler clang")));
    };
    if compiler.windows(2).any(|pair| pair[0].ends_with("midfuzz") && pair[1] == "hook") {
        return Err(Failure::Usage(format!(
            "the wrapper would run itself; set {variable} or --compiler to gcc or clang"
        )));
    }
    Wrapper { compiler: compiler.into_iter().map(OsString::from).collect(), cpp, feedback, calls }.run(words.collect())
}
