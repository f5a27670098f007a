//! The parent's hold on its workers: starts them, talks to them, and ends them.

use super::host;
use super::keys::KeyLog;
use super::protocol::{Hello, Reply, Request, receive, send};
use crate::campaign::{Address, Scheme};
use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_targets::{Listener, listener_owner};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, BufReader};
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

/// How often a wait looks up, to see an interrupt and to show progress.
const TICK: Duration = Duration::from_millis(100);
/// Replies that may wait for the parent. Past this, workers wait.
const BACKLOG: usize = 64;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C only raises a flag. A second one ends the process.
pub(crate) fn catch_interrupts() -> Result<(), Failure> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 3, INTERRUPTED.clone()).map_err(broken)?;
        signal_hook::flag::register(signal, INTERRUPTED.clone()).map_err(broken)?;
    }
    // A full quota then shows as an error from the write.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).map(drop).map_err(broken)
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// This program, with a verb.
pub(crate) fn command(verb: &str) -> io::Result<Command> {
    // The file may have been replaced since the run began, as by an upgrade.
    let file = Some(std::env::current_exe()?).filter(|file| file.exists());
    let mut command = Command::new(file.unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg(verb);
    Ok(command)
}

pub(crate) struct Crew {
    workers: Vec<(Child, UnixStream)>,
    replies: Receiver<(usize, Reply)>,
    post: SyncSender<(usize, Reply)>,
    keys: Arc<Mutex<KeyLog>>,
    /// What the host's limits cost, and what attaching risks.
    pub(crate) warnings: Vec<String>,
    pub(crate) own_network: bool,
}

fn broken(error: io::Error) -> Failure {
    Failure::Start(format!("cannot run a worker: {error}"))
}

/// The process that listens at a loopback address. A worker cannot tell, as its sandbox hides the host's processes.
fn listening_at(address: &Address, folder: &std::path::Path) -> Option<String> {
    let at =
        (address.host.parse::<IpAddr>().ok().filter(|_| address.is_loopback())?, address.port(&Default::default()));
    listener_owner(&match address.scheme {
        Scheme::Tcp | Scheme::Tls => Listener::Tcp(at.into()),
        Scheme::Udp => Listener::Udp(at.into()),
        Scheme::Unix | Scheme::Unixgram if address.path.starts_with('@') => Listener::Unix(address.path.clone().into()),
        Scheme::Unix | Scheme::Unixgram => Listener::Unix(folder.join(&address.path)),
        Scheme::Serial | Scheme::Stdio | Scheme::Own => return None,
    })
}

impl Crew {
    /// A crew of one. `share` is how many it may grow to.
    pub(crate) fn start(setup: &Setup, share: usize, debugger: Option<Vec<String>>) -> Result<Crew, Failure> {
        let (post, replies) = sync_channel(BACKLOG);
        let mut crew =
            Crew { workers: Vec::new(), replies, post, keys: Arc::default(), warnings: Vec::new(), own_network: false };
        crew.hire(setup, share, debugger)?;
        Ok(crew)
    }

    pub(crate) fn hire(&mut self, setup: &Setup, share: usize, debugger: Option<Vec<String>>) -> Result<(), Failure> {
        let index = self.workers.len();
        let cores = midfuzz_targets::sandbox::cores();
        // Runs that share a machine start at different cores.
        let core = cores.iter().cycle().nth(std::process::id() as usize % cores.len().max(1) + index).copied();
        self.spawn(setup.campaign.target.is_none(), debugger.is_some()).map_err(broken)?;
        send(&self.workers[index].1, &Hello { setup: setup.pack(), core, share, debugger }).map_err(broken)?;
        let Reply::Ready { mut lost, own_network } = self.reply()?.1 else { return Err(out_of_turn()) };
        let started = setup.campaign.target.as_ref().or(setup.campaign.server.as_ref());
        if let (None, Some(address)) = (started, setup.campaign.connect.first()) {
            let who = listening_at(address, &setup.campaign.folder).unwrap_or_else(|| "whatever listens".into());
            lost.push(format!("attaching to {who} at {address}: it may crash, and its data may be lost"));
        }
        (self.warnings, self.own_network) = (lost, own_network);
        Ok(())
    }

    /// The worker's standard output is its socket. Its standard input leads to the host's commands, or to the terminal.
    fn spawn(&mut self, attached: bool, interactive: bool) -> io::Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = command("worker")?;
        command.stdout(OwnedFd::from(theirs));
        if !interactive {
            command.process_group(0).stdin(Stdio::null());
        }
        if attached {
            let (ours, theirs) = UnixStream::pair()?;
            command.stdin(OwnedFd::from(theirs));
            std::thread::spawn(move || host::serve(&ours));
        }
        let (index, post, mut reader) = (self.workers.len(), self.post.clone(), BufReader::new(ours.try_clone()?));
        self.workers.push((command.spawn()?, ours));
        let keys = self.keys.clone();
        std::thread::spawn(move || {
            while let Ok(reply) = receive(&mut reader) {
                if let Reply::Keys(lines) = &reply {
                    _ = keys.lock().map(|mut keys| keys.add(lines));
                } else if post.send((index, reply)).is_err() {
                    return;
                }
            }
            _ = post.send((index, Reply::Broken("a worker ended unexpectedly".into())));
        });
        Ok(())
    }

    /// Writes the secrets of TLS connections, past and to come, into this run folder.
    pub(crate) fn log_keys_in(&self, folder: &std::path::Path) {
        _ = self.keys.lock().map(|mut keys| keys.keep_in(folder));
    }

    pub(crate) fn len(&self) -> usize {
        self.workers.len()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        is_interrupted()
    }

    /// A worker that has gone shows in its replies.
    pub(crate) fn tell(&self, worker: usize, request: &Request) {
        _ = send(&self.workers[worker].1, request);
    }

    /// The next reply of any worker, if one comes soon.
    pub(crate) fn poll(&self) -> Option<(usize, Reply)> {
        self.replies.recv_timeout(TICK).ok()
    }

    fn reply(&self) -> Result<(usize, Reply), Failure> {
        loop {
            match self.poll() {
                _ if self.is_interrupted() => return Err(Failure::Start("interrupted".into())),
                Some((_, Reply::Broken(why) | Reply::TargetLost(why))) => return Err(Failure::Start(why)),
                Some(reply) => return Ok(reply),
                None => {}
            }
        }
    }

    /// For a request with one reply, while no other is open.
    pub(crate) fn ask(&self, worker: usize, request: &Request) -> Result<Reply, Failure> {
        self.tell(worker, request);
        self.reply().map(|(_, reply)| reply)
    }

    /// The same for all workers at once, where the reply says only that it is done.
    pub(crate) fn ask_all(&self, request: &Request) -> Result<(), Failure> {
        (0..self.len()).for_each(|worker| self.tell(worker, request));
        (0..self.len()).try_for_each(|_| self.reply().map(drop))
    }
}

pub(crate) fn out_of_turn() -> Failure {
    Failure::Start("a worker answered out of turn".into())
}

impl Drop for Crew {
    /// A worker's keeper takes SIGTERM as the order to end all that is in its sandbox.
    fn drop(&mut self) {
        for (child, _) in &self.workers {
            _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM);
        }
        for (child, socket) in &mut self.workers {
            _ = socket.shutdown(std::net::Shutdown::Both);
            _ = child.wait();
        }
    }
}
