//! What a command line of gcc or clang asks for.

use super::is_cpp;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Options whose value may be the next word, which is then no input.
#[rustfmt::skip]
const WITH_VALUE: [&str; 40] = [
    "-o", "-x", "-I", "-D", "-U", "-L", "-l", "-B", "-T", "-u", "-e", "-z", "-A", "-MF", "-MT", "-MQ", "-MJ", "-include",
    "-imacros", "-isystem", "-iquote", "-idirafter", "-iprefix", "-iwithprefix", "-isysroot", "-include-pch", "-Xlinker",
    "-Xclang", "-Xassembler", "-Xpreprocessor", "-mllvm", "-target", "--sysroot", "--param", "-aux-info", "-dumpbase",
    "-dumpbase-ext", "-dumpdir", "-specs", "-rpath",
];
/// They would take the types of hooks out of the binary.
const DROPPED: [&str; 4] = ["-s", "-Wl,-s", "-Wl,--strip-all", "-gsplit-dwarf"];
const MOST_RESPONSE_LEVELS: usize = 16;

#[derive(Default)]
pub(super) struct Arguments {
    pub(super) words: Vec<OsString>,
    /// Each C or C++ file's index in `words`, and whether it is C++.
    pub(super) sources: Vec<(usize, bool)>,
    /// With none, the compiler is only being asked about itself.
    pub(super) has_input: bool,
    /// Some input is C or C++, if only standard input.
    pub(super) compiles: bool,
    pub(super) only_preprocesses: bool,
    /// It makes a program or a shared library, with the C library.
    pub(super) links: bool,
    pub(super) include_folders: Vec<PathBuf>,
    /// The flags that the shim must be built with too.
    pub(super) machine: Vec<OsString>,
    output: Option<PathBuf>,
    named_dependencies: Option<PathBuf>,
    writes_dependencies: bool,
}

/// `@FILE` stands for the words in the file.
fn expand(word: OsString, level: usize) -> Vec<OsString> {
    let file = word.as_bytes().strip_prefix(b"@").filter(|_| level < MOST_RESPONSE_LEVELS);
    match file.and_then(|file| shlex::bytes::split(&std::fs::read(OsStr::from_bytes(file)).ok()?)) {
        Some(words) => {
            let trimmed = words.iter().map(|word| OsString::from_vec(word.trim_ascii_end().to_vec()));
            trimmed.filter(|word| !word.is_empty()).flat_map(|word| expand(word, level + 1)).collect()
        }
        None => vec![word],
    }
}

impl Arguments {
    /// `cpp` says that the compiler takes a `.c` file for C++.
    pub(super) fn read(given: Vec<OsString>, cpp: bool) -> Arguments {
        let mut it = Arguments::default();
        let (mut words, mut language) = (given.into_iter().flat_map(|word| expand(word, 0)), None::<OsString>);
        let (mut stops_early, mut has_linkable) = (false, false);
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let next = WITH_VALUE.contains(&&*text).then(|| words.next()).flatten();
            let value = |option: &str| {
                let joined = OsStr::from_bytes(word.as_bytes().strip_prefix(option.as_bytes())?);
                if joined.is_empty() { next.clone() } else { Some(joined.to_owned()) }
            };
            match &*text {
                _ if DROPPED.contains(&&*text) => continue,
                "-E" | "-M" | "-MM" => it.only_preprocesses = true,
                "-c" | "-S" | "-fsyntax-only" | "-r" | "-nostdlib" | "-nodefaultlibs" => stops_early = true,
                "-MD" | "-MMD" => it.writes_dependencies = true,
                _ if text == "-" || !text.starts_with('-') => {
                    let named = language.as_ref().map(|name| (name == "c" || name == "c++").then(|| name == "c++"));
                    let kind = named.unwrap_or(is_cpp(word.as_ref()).map(|is_cpp| is_cpp || cpp));
                    it.sources.extend(kind.filter(|_| Path::new(&word).is_file()).map(|kind| (it.words.len(), kind)));
                    let is_header = language.as_ref().map_or(text.ends_with(".h") || text.ends_with(".hpp"), |name| {
                        name.as_bytes().ends_with(b"-header")
                    });
                    (it.has_input, it.compiles) = (true, it.compiles || is_header || kind.is_some());
                    has_linkable |= !is_header;
                }
                _ if let Some(name) = value("-x") => language = Some(name).filter(|name| name != "none"),
                _ if let Some(file) = value("-o") => it.output = Some(file.into()),
                _ if let Some(folder) = value("-I").or(value("-iquote")) => it.include_folders.push(folder.into()),
                _ if let Some(file) = value("-MF") => it.named_dependencies = Some(file.into()),
                _ if let Some(file) = value("-Wp,-MD,").or(value("-Wp,-MMD,")) => {
                    it.named_dependencies = file.to_string_lossy().split(',').next().map(PathBuf::from);
                }
                "-m32" | "-m64" | "-mx32" | "-target" | "--sysroot" => {
                    it.machine.extend([word.clone()].into_iter().chain(next.clone()))
                }
                _ if ["--target=", "--sysroot=", "-mabi=", "-mfloat-abi="]
                    .iter()
                    .any(|flag| text.starts_with(flag)) =>
                {
                    it.machine.push(word.clone());
                }
                _ => {}
            }
            it.words.extend([word].into_iter().chain(next));
        }
        it.links = has_linkable && !stops_early && !it.only_preprocesses;
        it
    }

    /// Where the compiler may have listed what the sources depend on.
    pub(super) fn dependency_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.named_dependencies.clone());
        if self.writes_dependencies && files.is_empty() {
            files.extend(self.output.iter().map(|output| output.with_extension("d")));
            let program = self.output.as_ref().map_or("a".into(), |output| output.to_string_lossy());
            for stem in self.sources.iter().filter_map(|(at, _)| Path::new(&self.words[*at]).file_stem()) {
                files.extend(
                    [format!("{}.d", stem.display()), format!("{program}-{}.d", stem.display())].map(PathBuf::from),
                );
            }
        }
        files
    }
}
