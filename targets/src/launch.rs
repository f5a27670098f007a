//! What to start, how closely to watch it, how it ended, and the environment that makes its faults readable.

use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, access};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fmt, fs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// A fatal signal, panic or sanitizer report in any process, or the end of the whole tree, is a symptom.
    Daemon,
    /// The same, but a normal exit with any status is not.
    Once,
    /// A client or a user's command. It is not traced and has no symptoms.
    Helper,
}

#[derive(Debug)]
pub struct Launch {
    pub argv: Vec<String>,
    /// Added to midfuzz's own environment.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// /dev/null if `None`.
    pub stdin: Option<OwnedFd>,
    /// If `None`, it is collected with standard error as the tree's output.
    pub stdout: Option<OwnedFd>,
    pub watch: Watch,
    /// Run untraced, with LeakSanitizer on.
    pub leaks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub(crate) fn from_wait_status(status: i32) -> Exit {
        if libc::WIFEXITED(status) {
            Exit::Code(libc::WEXITSTATUS(status))
        } else {
            Exit::Signal(libc::WTERMSIG(status))
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Exit::Code(code) => write!(f, "exit status {code}"),
            Exit::Signal(number) => match Signal::try_from(number) {
                Ok(signal) => f.write_str(signal.as_str()),
                Err(_) => write!(f, "signal {number}"),
            },
        }
    }
}

/// coreutils' library that sets the buffering of C's standard output.
static STDBUF: LazyLock<Option<&str>> = LazyLock::new(|| {
    ["/usr/libexec/coreutils/libstdbuf.so", "/usr/lib/coreutils/libstdbuf.so"]
        .into_iter()
        .find(|at| Path::new(at).exists())
});

impl Launch {
    pub fn new(argv: Vec<String>, cwd: impl Into<PathBuf>, watch: Watch) -> Launch {
        Launch { argv, env: Vec::new(), cwd: cwd.into(), stdin: None, stdout: None, watch, leaks: false }
    }

    /// The file that `argv[0]` names.
    pub fn program(&self) -> Option<PathBuf> {
        let path = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value.into());
        find_program(self.argv.first()?, path.or_else(|| env::var_os("PATH")), &self.cwd)
    }

    /// Sanitizers write to files that start with `log`, if given, since daemons often close standard error. With
    /// `hold`, every report ends in a signal, at which the process can be kept.
    pub(crate) fn environment(&self, program: &Path, log: Option<&Path>, hold: bool) -> BTreeMap<OsString, OsString> {
        let mut all: BTreeMap<OsString, OsString> = env::vars_os().collect();
        all.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        if self.watch == Watch::Helper {
            return all;
        }

        let mut common = String::from("color=never:print_summary=1:allocator_may_return_null=1");
        // Our own symbolizer keeps its cache from one start to the next. Suppressions need the sanitizer's.
        if !self.leaks && !all.values().any(|value| value.to_string_lossy().contains("suppressions=")) {
            common += ":symbolize=0";
        }
        common.extend(log.map(|log| format!(":log_path='{}'", log.display())));
        common += if hold { ":abort_on_error=1" } else { "" };
        let halt = if hold { ":halt_on_error=1" } else { "" };
        let leaks = format!("detect_leaks={}", u8::from(self.leaks));
        // A runtime reads several of these variables, so an option that the user set in any is left out of all.
        let ours = [
            ("ASAN_OPTIONS", format!("{common}:{leaks}:verify_asan_link_order=0")),
            ("LSAN_OPTIONS", format!("{common}:{leaks}")),
            ("MSAN_OPTIONS", common.clone()),
            ("TSAN_OPTIONS", format!("{common}:atexit_sleep_ms=0{halt}")),
            ("UBSAN_OPTIONS", format!("{common}:print_stacktrace=1:report_error_type=1{halt}")),
        ];
        let theirs = |name: &str| all.get(&OsString::from(name)).map(|value| value.to_string_lossy().into_owned());
        let chosen: String = ours.iter().filter_map(|(name, _)| theirs(name)).map(|value| value + ":").collect();
        let is_chosen = |option: &str| {
            let key = option.split('=').next();
            chosen.split([':', ',', ' ']).any(|other| other.split('=').next() == key)
        };
        let merged = ours.each_ref().map(|(name, options)| {
            let mut options: Vec<String> = options.split(':').filter(|o| !is_chosen(o)).map(String::from).collect();
            options.extend(theirs(name));
            // LeakSanitizer cannot work under ptrace, and would end each process with an error of its own.
            if !self.leaks && is_chosen("detect_leaks") && ["ASAN_OPTIONS", "LSAN_OPTIONS"].contains(name) {
                options.push(leaks.clone());
            }
            (OsString::from(name), OsString::from(options.join(":")))
        });
        all.extend(merged);

        let mut defaults = vec![("PYTHONUNBUFFERED", "1"), ("LIBC_FATAL_STDERR_", "1")];
        if !all.contains_key(&OsString::from("RUST_BACKTRACE")) {
            defaults.extend([("RUST_BACKTRACE", "1"), ("RUST_LIB_BACKTRACE", "0")]);
        }
        defaults.extend(hold.then_some(("GOTRACEBACK", "crash")));
        if let Some(library) = STDBUF.filter(|_| self.watch == Watch::Daemon && takes_preload(program)) {
            defaults.extend([("LD_PRELOAD", library), ("_STDBUF_O", "L")]);
        }
        for (name, value) in defaults {
            all.entry(name.into()).or_insert_with(|| value.into());
        }
        all
    }
}

/// Whether a program is a script, or is loaded by the 64-bit GNU loader.
fn takes_preload(program: &Path) -> bool {
    let mut start = [0; 1024];
    _ = fs::File::open(program).and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    start.starts_with(b"#!")
        || start.starts_with(b"\x7fELF\x02") && memchr::memmem::find(&start, b"/ld-linux").is_some()
}

/// The file that runs for a command's first word, with this `PATH` and in this folder.
pub fn find_program(name: &str, path: Option<OsString>, cwd: &Path) -> Option<PathBuf> {
    let cwd = std::path::absolute(cwd).unwrap_or_default();
    if name.contains('/') {
        return Some(cwd.join(name)).filter(|file| file.exists());
    }
    // Daemons live in sbin, which an ordinary user's PATH often lacks.
    let usual = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"].map(PathBuf::from);
    let path = path.unwrap_or_default();
    let mut files = env::split_paths(&path).chain(usual).map(|folder| cwd.join(folder).join(name));
    files.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())
}

/// Whether the program that `argv0` names was built with AddressSanitizer or LeakSanitizer.
pub fn is_leak_checked(argv0: &str) -> bool {
    let program = find_program(argv0, env::var_os("PATH"), Path::new("."));
    program.is_some_and(|program| crate::stack::links_leak_checker(&program))
}
