//! Building the faulty programs, and talking to them under a supervisor.

use crate::common::{deadline, words};
use midfuzz_core::finding::Symptom;
use midfuzz_targets::{Launch, Options, Supervisor, Tree, Watch, sandbox};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// Compiles a source file once for each command and content, and gives the program's path.
pub(crate) fn build(compiler: &str, source: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    (compiler, std::fs::read(source).unwrap()).hash(&mut hasher);
    let folder = PathBuf::from(format!("{}/targets-{:x}", env!("CARGO_TARGET_TMPDIR"), hasher.finish()));
    let program = folder.join("faulty");
    if !program.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let (argv, partial) = (words(compiler), folder.join(format!("partial{}", std::process::id())));
        let status = Command::new(&argv[0]).args(&argv[1..]).arg("-o").args([&partial, source]).status();
        assert!(status.unwrap_or_else(|error| panic!("this test needs {}: {error}", argv[0])).success());
        std::fs::rename(partial, &program).unwrap();
    }
    program.to_str().unwrap().to_owned()
}

pub(crate) fn c(compiler: &str) -> String {
    build(&format!("{compiler} -Wall -Wextra -Werror -pthread"), &Path::new(PROGRAMS).join("faulty.c"))
}

pub(crate) struct Bench {
    pub(crate) supervisor: Supervisor,
    pub(crate) dir: PathBuf,
}

pub(crate) struct Daemon {
    pub(crate) tree: Tree,
    socket: UnixStream,
}

impl Bench {
    /// Enters a sandbox, so build first.
    pub(crate) fn new(options: Options) -> Bench {
        let dir = sandbox::enter(&sandbox::Plan { writable: Vec::new(), own_network: true }).unwrap().dir;
        Bench { supervisor: Supervisor::new(options).unwrap(), dir }
    }

    pub(crate) fn start(&mut self, command: &str) -> Daemon {
        self.launch(Launch::new(words(command), &self.dir, Watch::Daemon))
    }

    pub(crate) fn launch(&mut self, mut launch: Launch) -> Daemon {
        let (socket, theirs) = UnixStream::pair().unwrap();
        socket.set_nonblocking(true).unwrap();
        (launch.stdin, launch.stdout) = (Some(theirs.try_clone().unwrap().into()), Some(theirs.into()));
        Daemon { tree: self.supervisor.spawn(&launch).unwrap(), socket }
    }

    pub(crate) fn send(&mut self, daemon: &Daemon, line: &str) {
        (&daemon.socket).write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a line, waits for the answer or the end of the connection, and asks for the symptom just once.
    pub(crate) fn ask(&mut self, daemon: &Daemon, line: &str) -> Option<Symptom> {
        self.send(daemon, line);
        self.until(line, |_| {
            !(&daemon.socket).read(&mut [0; 64]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        });
        self.supervisor.symptom(daemon.tree)
    }

    pub(crate) fn await_symptom(&mut self, daemon: &Daemon) -> Symptom {
        self.until("a symptom", |supervisor| supervisor.symptom(daemon.tree).is_some());
        self.supervisor.symptom(daemon.tree).unwrap()
    }

    /// The symptom of a fresh daemon after one line.
    pub(crate) fn fault(&mut self, command: &str, line: &str) -> Symptom {
        let daemon = self.start(command);
        let symptom = self.ask(&daemon, line);
        let symptom =
            symptom.unwrap_or_else(|| panic!("`{line}` gave no symptom: {}", self.supervisor.output(daemon.tree)));
        self.supervisor.stop(daemon.tree);
        symptom
    }

    pub(crate) fn until(&mut self, what: &str, mut condition: impl FnMut(&mut Supervisor) -> bool) {
        let deadline = deadline();
        while !condition(&mut self.supervisor) {
            assert!(Instant::now() < deadline, "waited in vain for {what}");
            self.supervisor.wait(Instant::now() + Duration::from_micros(200));
        }
    }
}
