//! A compiler for an existing build: it runs the real one on instrumented copies, with `-g`, and links the shim.

use super::Source;
use super::arguments::Arguments;
use super::shim::{CALLS_NAME, Cache, HEADER_NAME, RUNTIME_NAME};
use crate::failure::Failure;
use midfuzz_targets::{calls, coverage};
use regex::bytes::{NoExpand, Regex};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

pub(crate) struct Wrapper {
    /// The real compiler: a program, and any words of its own.
    pub(crate) compiler: Vec<OsString>,
    pub(crate) cpp: bool,
    pub(crate) feedback: bool,
    pub(crate) calls: bool,
}

impl Wrapper {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.compiler[0]);
        command.args(&self.compiler[1..]);
        command
    }

    fn unusable(&self, error: std::io::Error) -> Failure {
        Failure::Start(format!(
            "cannot run `{}`: {error}; name the compiler with --compiler",
            self.compiler[0].display()
        ))
    }

    fn finish(&self, command: &mut Command) -> Result<ExitCode, Failure> {
        let status = command.status().map_err(|error| self.unusable(error))?;
        Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }

    fn coverage_flags(&self, arguments: &Arguments) -> Result<Vec<String>, Failure> {
        let version = self.command().arg("--version").output().map_err(|error| self.unusable(error))?;
        let is_clang = String::from_utf8_lossy(&version.stdout).contains("clang");
        let mut flags = coverage::compile_flags(is_clang);
        // For coverage alone clang would link a sanitizer, which takes over the program's signals.
        let has_sanitizer = arguments.words.iter().any(|word| word.as_bytes().starts_with(b"-fsanitize="));
        flags.extend((is_clang && arguments.links && !has_sanitizer).then(|| "-fno-sanitize-link-runtime".into()));
        Ok(flags)
    }

    /// Ends as the compiler does.
    pub(crate) fn run(&self, words: Vec<OsString>) -> Result<ExitCode, Failure> {
        let arguments = Arguments::read(words.clone(), self.cpp);
        if !arguments.has_input {
            return self.finish(self.command().args(words));
        }
        let (cache, mut words, mut added) = (Cache::open()?, arguments.words.clone(), Vec::<OsString>::new());
        let unwritable = |error| Failure::Start(format!("cannot write an instrumented copy: {error}; set TMPDIR"));
        let (scratch, header) = (tempfile::tempdir().map_err(unwritable)?, cache.0.join(HEADER_NAME));
        let mut copies = Vec::new();
        for &(at, cpp) in arguments.sources.iter().filter(|_| !arguments.only_preprocesses) {
            let original = Path::new(&arguments.words[at]);
            let source = Source::read(original)?;
            source.check_included(&arguments.include_folders)?;
            if !source.has_marks() {
                continue;
            }
            // The same file name gives the same names to objects and dependency files.
            let folder = scratch.path().join(format!("{at}.marked"));
            let (copy, text) =
                (folder.join(original.file_name().unwrap_or_default()), source.instrument(&header, cpp)?.text);
            fs::create_dir(&folder).and_then(|()| fs::write(&copy, text)).map_err(unwritable)?;
            let home = original.parent().filter(|home| *home != Path::new("")).unwrap_or(Path::new("."));
            let map = ["-ffile-prefix-map=".as_ref(), folder.as_os_str(), "=".as_ref(), home.as_os_str()];
            // The second is for an #include whose name comes from a macro.
            added.extend([OsString::from_iter(map), "-idirafter".into(), home.into()]);
            words[at] = copy.clone().into();
            copies.push((copy, original.to_owned()));
        }
        if arguments.compiles {
            added.extend(["-g".into(), "-DMIDFUZZ=1".into(), "-isystem".into(), cache.0.clone().into()]);
            added.extend((self.calls && !arguments.only_preprocesses).then(|| calls::COMPILE_FLAG.into()));
            if self.feedback && !arguments.only_preprocesses {
                added.extend(self.coverage_flags(&arguments)?.into_iter().map(OsString::from));
            }
        }
        if arguments.links {
            let compiler = [&self.compiler[..], &arguments.machine].concat();
            added.extend(["-x".into(), "none".into(), cache.library(&compiler)?.into()]);
            if self.calls {
                added.push(cache.runtime(&compiler, CALLS_NAME)?.into());
            }
            if self.feedback {
                added.push(cache.runtime(&compiler, RUNTIME_NAME)?.into());
                added.extend(coverage::link_flags().into_iter().map(OsString::from));
            }
        }
        // A compiler that fails may have written dependencies all the same.
        let ended = self.finish(self.command().args(words).args(added))?;
        arguments.dependency_files().iter().try_for_each(|file| name_originals(file, &copies, &header))?;
        Ok(ended)
    }
}

/// A path as a compiler writes it for make.
fn for_make(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        b' ' | b'#' => vec![b'\\', byte],
        b'$' => b"$$".to_vec(),
        _ => vec![byte],
    });
    escaped.flatten().collect()
}

/// Mends a dependency file, since the copies are about to go, and the cache may at any time.
fn name_originals(file: &Path, copies: &[(PathBuf, PathBuf)], header: &Path) -> Result<(), Failure> {
    let Some(Ok(old)) = file.is_file().then(|| fs::read(file)) else { return Ok(()) };
    let replace = |text: Vec<u8>, from: &Path, around: [&str; 2], to: &[u8]| {
        let bytes: String = for_make(from).iter().map(|byte| format!("\\x{byte:02x}")).collect();
        let pattern = Regex::new(&format!("(?m-u){}{bytes}{}", around[0], around[1])).expect("every byte is escaped");
        pattern.replace_all(&text, NoExpand(to)).into_owned()
    };
    let named =
        copies.iter().fold(old.clone(), |text, (copy, original)| replace(text, copy, ["", ""], &for_make(original)));
    let new = replace(replace(named, header, ["^", ":\n"], b""), header, ["", ""], b"");
    if new == old {
        return Ok(());
    }
    fs::write(file, new).map_err(|error| Failure::Start(format!("cannot write {}: {error}", file.display())))
}
