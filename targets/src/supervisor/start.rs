//! Starting a tree, waiting until it listens, and saying why it did not.

use super::lifecycle::Event;
use super::tree::Watched;
use super::{Supervisor, Tree};
use crate::listener::{self, Listener, Socket};
use crate::spawn::Spawn;
use crate::{Exit, Launch, Watch};
use midfuzz_core::text::inert;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{EpollEvent, EpollFlags};
use nix::unistd::{Pid, pipe2};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

/// A tree that listens at another address and has been idle this long is not waited for any longer.
const SETTLED_ELSEWHERE: Duration = Duration::from_secs(5);

/// Each displays as a whole message for the user. `output` is the end of what the program printed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot find the program `{program}`; install it, or give its path")]
    NotFound { program: String },
    #[error("cannot run `{program}`: {reason}")]
    CannotRun { program: String, reason: String },
    #[error("`{program}` ended ({exit}) before it listened on {wanted}{}", words(.output))]
    Exited { program: String, exit: Exit, wanted: Listener, output: String },
    #[error(
        "`{program}` listens on {}, not on {wanted}; put {{port}} in its command or configuration, or name that address \
         with --connect{}",
        .found.iter().map(Listener::to_string).collect::<Vec<_>>().join(" and "),
        words(.output)
    )]
    ListensElsewhere { program: String, wanted: Listener, found: Vec<Listener>, output: String },
    #[error("{wanted} is held by {owner}, not by `{program}`; stop that process, or choose another address{}", words(.output))]
    Taken { program: String, wanted: Listener, owner: String, output: String },
    #[error(
        "`{program}` is running, but did not listen on {wanted} within {:.1} s; check its options, or allow it longer to \
         start{}",
        .waited.as_secs_f64(),
        words(.output)
    )]
    TimedOut { program: String, wanted: Listener, waited: Duration, output: String },
}

fn words(output: &str) -> String {
    const LINES: usize = 20;
    let lines: Vec<&str> = output.trim_end().lines().collect();
    let shown: String = lines[lines.len().saturating_sub(LINES)..].iter().map(|line| format!("\n    {line}")).collect();
    if shown.is_empty() { "\nIt printed nothing.".into() } else { format!("\nIt printed:{shown}") }
}

impl Supervisor {
    pub fn spawn(&mut self, launch: &Launch) -> Result<Tree, StartError> {
        let name = inert(launch.argv.first().map_or("", String::as_str));
        let cannot_run = |reason: String| StartError::CannotRun { program: name.clone(), reason };
        if name.is_empty() {
            return Err(cannot_run("the command is empty".into()));
        }
        if !launch.cwd.is_dir() {
            return Err(cannot_run(format!("its working folder, {}, does not exist", launch.cwd.display())));
        }
        let program = launch.program().ok_or_else(|| StartError::NotFound { program: name.clone() })?;
        self.start(launch, &program, crate::stack::file_name(&name)).map_err(|error| {
            cannot_run(match error.raw_os_error() {
                Some(libc::ENOENT) => {
                    "the interpreter or loader that it names is missing (or its #! line ends in CR LF)".into()
                }
                Some(libc::EACCES) => "it is not an executable file; try `chmod +x`".into(),
                Some(libc::ENOEXEC) => "it is not a program for this machine; a script needs a #! line".into(),
                _ => error.to_string(),
            })
        })
    }

    /// The number of a new tree, and its limit on open files.
    pub(crate) fn next_tree(&mut self) -> (u64, u64) {
        self.started += 1;
        (self.started, self.descriptors)
    }

    fn start(&mut self, launch: &Launch, program: &Path, name: &str) -> io::Result<Tree> {
        let (number, descriptors) = self.next_tree();
        let (from_tree, to_us) = pipe2(OFlag::O_CLOEXEC)?;
        fcntl(&from_tree, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.epoll.add(&from_tree, EpollEvent::new(EpollFlags::EPOLLIN, number))?;

        let is_target = launch.watch != Watch::Helper;
        let traced = self.options.trace && is_target && !launch.leaks;
        let log: Option<PathBuf> = self.logs.as_ref().map(|logs| logs.folder.path().join(number.to_string()));
        let stdin = launch.stdin.as_ref().map_or(self.null.as_fd(), AsFd::as_fd);
        let stdout = launch.stdout.as_ref().unwrap_or(&to_us).as_fd();
        let spawn = Spawn {
            program,
            argv: &launch.argv,
            env: launch.environment(program, log.as_deref(), self.options.hold_on_fault),
            cwd: &launch.cwd,
            stdio: [stdin, stdout, to_us.as_fd()],
            more: Vec::new(),
            tree: number,
            descriptors,
            traced,
        };
        let first = spawn.start()?;
        if is_target {
            // If memory runs out between two checks, the kernel should pick the target.
            _ = fs::write(format!("/proc/{first}/oom_score_adj"), "1000");
            self.modules.learn(program.to_str().map(String::from));
        }
        self.trees
            .insert(number, Watched::new(number, name.to_owned(), launch.watch, traced, first, Some(from_tree.into())));
        Ok(Tree(number))
    }

    /// Returns as soon as the tree listens at every address. The tree is left as it is on an error.
    pub fn await_listener(&mut self, tree: Tree, listeners: &[Listener], deadline: Instant) -> Result<(), StartError> {
        let began = Instant::now();
        for wanted in listeners {
            // A socket in flight between two of the tree's processes seems for a moment to be a stranger's.
            let (mut stranger, mut stirred) = (None, began);
            loop {
                self.pump();
                let processes = self.members(tree).map(|tree| tree.processes()).unwrap_or_default();
                let mut there = listener::sockets_like(wanted);
                there.retain(|socket| socket.serves(wanted, &processes));
                let is_late = Instant::now() >= deadline;
                if !there.is_empty() {
                    let processes = self.members(tree).map(|tree| tree.processes()).unwrap_or_default();
                    let (own, all_seen) = sockets_of(&processes);
                    let owners =
                        |socket: &Socket| own.contains(&socket.inode) || !all_seen && socket.owner_id().is_none();
                    if there.iter().any(owners) {
                        break;
                    }
                    let since = *stranger.get_or_insert_with(Instant::now);
                    if processes.is_empty() || is_late || since.elapsed() > Duration::from_secs(1) {
                        let (program, output) = self.last_words(tree);
                        return Err(StartError::Taken {
                            program,
                            wanted: wanted.clone(),
                            owner: there[0].owner(),
                            output,
                        });
                    }
                } else if processes.is_empty() || is_late {
                    return Err(self.why_not(tree, wanted.clone(), &processes, began.elapsed()));
                } else if self.activity(tree) != super::Activity::Idle {
                    stirred = Instant::now();
                } else if stirred.elapsed() > SETTLED_ELSEWHERE {
                    match self.why_not(tree, wanted.clone(), &processes, began.elapsed()) {
                        elsewhere @ StartError::ListensElsewhere { .. } => return Err(elsewhere),
                        _ => stirred = Instant::now(),
                    }
                }
                let pause = (began.elapsed() / 16).clamp(Duration::from_micros(250), Duration::from_millis(20));
                self.wait(deadline.min(Instant::now() + pause));
            }
        }
        if let Some(watched) = self.drain(tree) {
            // No case caused what a sanitizer said of the start, and the target has lived through it.
            if watched
                .output
                .report
                .as_deref()
                .is_some_and(|report| crate::fault::is_whole(&crate::output::text(report)))
            {
                watched.output.dismiss_report();
            }
            watched.died_reporting = false;
            watched.life.handle(&Event::Listening);
        }
        Ok(())
    }

    fn last_words(&mut self, tree: Tree) -> (String, String) {
        let (name, tail) = self.drain(tree).map(|tree| (tree.name.clone(), tree.output.tail())).unwrap_or_default();
        (name, crate::fault::name_frames(&tail, &mut self.modules))
    }

    fn why_not(&mut self, tree: Tree, wanted: Listener, processes: &[Pid], waited: Duration) -> StartError {
        let (program, output) = self.last_words(tree);
        if processes.is_empty() {
            let exit = self.trees.get(&tree.0).and_then(|tree| {
                let last = tree.death.as_ref().or(tree.ending.as_ref().map(|(death, _)| death));
                last.map(|death| death.exit).or(tree.first_exit)
            });
            return StartError::Exited { program, exit: exit.unwrap_or(Exit::Signal(libc::SIGKILL)), wanted, output };
        }
        let (own, _) = sockets_of(processes);
        let sockets = listener::all_sockets().into_iter().filter(|socket| own.contains(&socket.inode));
        let found: Vec<Listener> = sockets.map(|socket| socket.address).take(8).collect();
        match found.is_empty() {
            true => StartError::TimedOut { program, wanted, waited, output },
            false => StartError::ListensElsewhere { program, wanted, found, output },
        }
    }
}

/// The sockets that some processes hold, and whether each could be looked at. One that has changed its user cannot.
fn sockets_of(processes: &[Pid]) -> (Vec<u64>, bool) {
    let each: Vec<_> = processes.iter().map(|&process| (process, listener::socket_inodes(process))).collect();
    let is_hidden = |process| crate::procfs::Stat::of(process).is_some_and(|stat| !stat.exiting);
    let all_seen = each.iter().all(|(process, inodes)| inodes.is_some() || !is_hidden(*process));
    (each.into_iter().filter_map(|(_, inodes)| inodes).flatten().collect(), all_seen)
}
