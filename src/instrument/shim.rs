//! The C files that a hooked program is built with, and the cache in which the compiler wrapper keeps them built.

use crate::failure::Failure;
use midfuzz_capturers::hook::{HEADER, SOURCE};
use midfuzz_targets::calls;
use midfuzz_targets::coverage::RUNTIME;
use sha2::{Digest, Sha256};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const HEADER_NAME: &str = "midfuzz.h";
const SOURCE_NAME: &str = "midfuzz.c";
pub(super) const RUNTIME_NAME: &str = "midfuzz-coverage.c";
pub(super) const CALLS_NAME: &str = "midfuzz-calls.c";

/// Names and texts.
pub(crate) fn files() -> [(&'static str, String); 4] {
    [
        (HEADER_NAME, [HEADER, include_str!("marks.h")].concat()),
        (SOURCE_NAME, [SOURCE, include_str!("marks.c")].concat()),
        (RUNTIME_NAME, RUNTIME.to_owned()),
        (CALLS_NAME, calls::RUNTIME.to_owned()),
    ]
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A folder with this version's files. Compilers run side by side, so each file appears whole or not at all.
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    pub(super) fn open() -> Result<Cache, Failure> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let root = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
        let root = root.ok_or(Failure::Start("there is no folder to keep the shim in; set XDG_CACHE_HOME".into()))?;
        let files = files();
        let cache = Cache(root.join("midfuzz").join(format!("shim-{}", digest(files.iter().map(|(_, text)| text)))));
        for (name, text) in &files {
            cache.keep(name, |path| fs::write(path, text).map_err(|error| cache.unwritable(error)))?;
        }
        Ok(cache)
    }

    fn unwritable(&self, error: std::io::Error) -> Failure {
        Failure::Start(format!("cannot write in {}: {error}; set XDG_CACHE_HOME to another folder", self.0.display()))
    }

    fn keep(&self, name: &str, make: impl FnOnce(&Path) -> Result<(), Failure>) -> Result<PathBuf, Failure> {
        let path = self.0.join(name);
        if !path.exists() {
            let scratch = fs::create_dir_all(&self.0).and_then(|()| tempfile::tempdir_in(&self.0));
            let scratch = scratch.map_err(|error| self.unwritable(error))?;
            make(&scratch.path().join(name))?;
            fs::rename(scratch.path().join(name), &path).map_err(|error| self.unwritable(error))?;
        }
        Ok(path)
    }

    /// `compiler` is a command, with the flags that choose the kind of machine code.
    fn compile(&self, compiler: &[OsString], source: &str, object: &Path) -> Result<(), Failure> {
        let mut command = Command::new(&compiler[0]);
        command.args(&compiler[1..]).args(["-O2", "-g", "-fPIC", "-c", "-x", "c"]).arg(self.0.join(source));
        succeed(command.arg("-o").arg(object))
    }

    /// An archive, so that the linker takes the shim only where a hook needs it and nothing else has it.
    pub(super) fn library(&self, compiler: &[OsString]) -> Result<PathBuf, Failure> {
        self.keep(&format!("libmidfuzz-{}.a", digest(compiler.iter().map(|word| word.as_bytes()))), |archive| {
            let object = archive.with_file_name("midfuzz.o");
            self.compile(compiler, SOURCE_NAME, &object)?;
            succeed(Command::new("ar").arg("rcs").arg(archive).arg(object))
        })
    }

    /// An object, since a sanitizer or libc has weak functions of the same names, for which no archive would be searched.
    pub(super) fn runtime(&self, compiler: &[OsString], source: &str) -> Result<PathBuf, Failure> {
        let name = format!("{source}-{}.o", digest(compiler.iter().map(|word| word.as_bytes())));
        self.keep(&name, |object| self.compile(compiler, source, object))
    }
}

fn succeed(command: &mut Command) -> Result<(), Failure> {
    let program = command.get_program().display().to_string();
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(Failure::Start(format!(
            "`{program}` cannot build the shim:\n{}",
            String::from_utf8_lossy(&output.stderr)
        ))),
        Err(error) => Err(Failure::Start(format!("cannot run `{program}` to build the shim: {error}"))),
    }
}
