//! Finding the programs and libraries that hold a target's hooks, and reading their types.

use super::{Described, Hooked};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_formats::hooks::{self, Hooks};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Each hook has a variable with one of these names.
const MARKS: &str = "midfuzz_(type|buffer|string)_";

pub(super) fn is_binary(file: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    std::fs::File::open(file)?.take(4).read_to_end(&mut start)?;
    Ok(start == b"\x7fELF")
}

/// The hooks of the target's program and of the binaries that the user has named, each hook once.
pub(super) fn read(setup: &Setup, mut binaries: Vec<PathBuf>) -> Result<Vec<Hooks>, Failure> {
    let program = setup.campaign.program().filter(|program| hooks::has_shim(program));
    // A program may have the shim only for the sake of a library.
    binaries.extend(program.filter(|program| binaries.is_empty() || has_marks(program)));
    if binaries.is_empty() {
        binaries = survey(setup)?;
    }
    let mut all: Vec<Hooks> = Vec::new();
    for binary in binaries {
        let mut found = hooks::read(&binary).map_err(Failure::Usage)?;
        found.hooks.retain(|new| !all.iter().any(|known| known.hooks.contains(new)));
        let names = || all.iter().flat_map(|known| &known.hooks).map(|hook| &hook.name);
        if let Some(twice) = found.hooks.iter().find(|new| names().any(|name| *name == new.name)) {
            let (name, binary) = (&twice.name, binary.display());
            return Err(Failure::Usage(format!(
                "the hook `{name}` has another type in {binary}; rename one of the two"
            )));
        }
        all.extend(Some(found).filter(|found| !found.hooks.is_empty()));
    }
    Ok(all)
}

fn has_marks(binary: &Path) -> bool {
    let marks = regex::bytes::Regex::new(MARKS).expect("the pattern is fixed");
    std::fs::read(binary).is_ok_and(|bytes| marks.is_match(&bytes))
}

/// Runs the campaign once, to see which files the processes that reach a hook have loaded.
fn survey(setup: &Setup) -> Result<Vec<PathBuf>, Failure> {
    let hooks = Hooked::new(Described::default(), setup).ok();
    let setup = Setup { hooks, recordings: Vec::new(), baselines: Vec::new(), ..setup.clone() };
    let Reply::Surveyed(mut files) = Crew::start(&setup, 1, None)?.ask(0, &Request::Survey)? else {
        return Err(out_of_turn());
    };
    files.retain(|file| is_binary(file).unwrap_or(false));
    let marked: Vec<PathBuf> = files.iter().filter(|file| has_marks(file)).cloned().collect();
    // One that is stripped has no marks, and reading it says what is missing.
    files.retain(|file| marked.is_empty() && hooks::has_shim(file));
    match [marked, files].concat() {
        none if none.is_empty() => Err(Failure::Start(
            "no process of the target reached a hook, so the test is inconclusive\n\
             try: build it with midfuzz.c and without MIDFUZZ_DISABLE, and let its scripts pass on MIDFUZZ_HOOKS"
                .into(),
        )),
        found => Ok(found),
    }
}
