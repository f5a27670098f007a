//! A target at a path, be it a Unix socket or a serial line, and the socket and the line that midfuzz gives its clients.

use super::{Halt, Result, Rig, Turn};
use crate::campaign::{Address, Scheme, Style};
use midfuzz_capturers::{Line, Location, Transport, Trouble, Unix};
use midfuzz_core::codec::Framing;
use midfuzz_targets::{Activity, Tree};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_micros(200);
/// A target that has opened its line and never waits for input has set the line up after this much work or sleep.
const SETTING_UP: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Paths {
    /// The kind of the target's socket, once it has been seen.
    pub(super) framing: Option<Framing>,
    line: Option<Line>,
}

/// A program keeps one name for its line, while each of its runs gets a new one, free of the last run's modes and bytes.
fn pty_at(link: &Path) -> Result<Line> {
    let made = || {
        let line = Line::pty()?;
        _ = std::fs::remove_file(link);
        std::os::unix::fs::symlink(line.far_end(), link).map(|()| line)
    };
    made().map_err(|error: io::Error| Halt::Broken(format!("cannot make a pseudo-terminal: {error}")))
}

impl Rig {
    /// A private path that is not emptied with `{dir}`.
    pub(super) fn beside_dir(&self, name: &str) -> PathBuf {
        self.target_places.dir.with_file_name(name)
    }

    /// Gives the target's `{socket}` and `{tty}` their meaning. Beside a path of the user's, they stand for that.
    pub(super) fn name_target_paths(&mut self) {
        let (socket, tty) = (self.target_places.dir.join("target.sock"), self.beside_dir("target-tty"));
        self.target_places.paths.extend([("socket", socket), ("tty", tty)]);
        let address = &self.endpoints[0];
        if !address.path.is_empty() {
            let path = self.location(address).path;
            self.target_places.paths.insert(if address.scheme == Scheme::Serial { "tty" } else { "socket" }, path);
        }
    }

    /// The sandbox hides the host's sockets and devices, so an attached target is looked up in the host's own tree.
    pub(super) fn location(&self, address: &Address) -> Location {
        let path = self.target_places.expand(&address.path);
        let path = if path.starts_with('@') { path.into() } else { self.campaign.folder.join(path) };
        Location { path, root: self.host.as_ref().and_then(|host| host.root.clone()) }
    }

    pub(super) fn framing(&self, scheme: Scheme) -> Framing {
        match scheme {
            Scheme::Udp | Scheme::Unixgram => Framing::Datagram,
            Scheme::Unix => self.paths.framing.unwrap_or(Framing::Stream),
            _ => Framing::Stream,
        }
    }

    pub(super) fn route_to_path(&mut self, address: &Address) -> Result<Box<dyn Transport>> {
        let at = self.location(address);
        if address.scheme != Scheme::Serial {
            return Ok(Box::new(Unix { at, framing: self.framing(address.scheme) }));
        }
        let line = if address.path == "{tty}" { pty_at(&at.path)? } else { Line::device(at, address.modes.settings()) };
        Ok(Box::new(self.paths.line.insert(line).clone()))
    }

    /// Before a daemon starts: gives it its addresses, and removes the socket that its last life left.
    pub(super) fn prepare_address(&mut self) -> Result<()> {
        if !self.own_network || self.paths.line.is_some() {
            self.place_target()?;
        }
        if matches!(self.endpoints[0].scheme, Scheme::Unix | Scheme::Unixgram) {
            Unix::clear(&self.location(&self.endpoints[0]).path);
        }
        Ok(())
    }

    /// Waits until a daemon on a serial line has opened it and set it up, which may drop what was sent before.
    pub(super) fn await_line(&mut self, tree: Tree, deadline: Instant) -> Result<()> {
        let Some(line) = self.paths.line.clone() else { return Ok(()) };
        let mut opened: Option<(Instant, Duration)> = None;
        let why = loop {
            if opened.is_none() && line.is_up() {
                opened = Some((Instant::now(), self.supervisor.cpu_time(tree)));
            }
            match (self.supervisor.activity(tree), opened) {
                (Activity::Gone, _) => break "ended before it was ready on",
                (Activity::Idle, Some(_)) => return Ok(()),
                (Activity::Sleeping, Some((since, _))) if since.elapsed() >= SETTING_UP => return Ok(()),
                (_, Some((_, cpu))) if self.supervisor.cpu_time(tree) >= cpu + SETTING_UP => return Ok(()),
                _ if Instant::now() >= deadline => break "is running, but was not ready within `timeouts.start` on",
                _ => self.supervisor.wait(Instant::now() + NAP * 5),
            }
        };
        Err(self.not_ready(tree, why, "put {tty} where it takes its serial device"))
    }

    /// Waits until a daemon at an address of a capturer's own waits for input, and can be reached.
    pub(super) fn await_capturer(&mut self, tree: Tree, deadline: Instant) -> Result<()> {
        let address = &self.endpoints[0];
        if address.scheme != Scheme::Own {
            return Ok(());
        }
        let transport = super::ports::own(address, self.target_places.expand(&address.path))?;
        let why = loop {
            match self.supervisor.activity(tree) {
                Activity::Gone => break "ended before it was ready on",
                Activity::Idle | Activity::Sleeping if transport.connect().is_ok() => return Ok(()),
                _ if Instant::now() >= deadline => break "is running, but was not ready within `timeouts.start` on",
                _ => self.supervisor.wait(Instant::now() + NAP * 5),
            }
        };
        Err(self.not_ready(tree, why, "check that its command names the same address"))
    }

    /// Stops the target.
    fn not_ready(&mut self, tree: Tree, why: &str, advice: &str) -> Halt {
        let (address, output) = (&self.endpoints[0], self.supervisor.output(tree));
        self.supervisor.stop(tree);
        let last = output.trim_end().lines().rev().take(20).collect::<Vec<_>>();
        let printed: String = last.iter().rev().map(|line| format!("\n    {line}")).collect();
        let printed = if printed.is_empty() { "nothing.".into() } else { format!("this:{printed}") };
        Halt::Broken(format!("the target {why} {address}; {advice}\nIt printed {printed}"))
    }

    /// Before a conversation, with the server up: learns the kind of its socket, or empties its line, and gives a client
    /// that wants a line one of its own.
    pub(super) fn clear_the_way(&mut self, turn: &Turn) -> Result<()> {
        if self.endpoints[0].scheme == Scheme::Unix && self.paths.framing.is_none() {
            self.paths.framing = Unix::framing_at(&self.location(&self.endpoints[0]));
            if self.paths.framing == Some(Framing::Datagram) {
                self.switchboard.stop_listening();
                self.listen_for_clients()?;
                self.route()?;
            }
        }
        if let Some(line) = self.paths.line.clone() {
            self.drain(&line, turn);
        }
        let client = turn.client.into_iter().flat_map(|client| client.commands());
        if self
            .campaign
            .gives(client.chain(self.campaign.target.as_ref().filter(|_| self.style == Style::Client)), "tty")
        {
            self.switchboard.offer(0, &pty_at(&self.client_places.paths["tty"])?)?;
        }
        Ok(())
    }

    /// Drops the late answers to the last conversation, until the target is as quiet as it is at the end of a case.
    fn drain(&mut self, line: &Line, turn: &Turn) {
        let start = Instant::now();
        let mut since = start;
        while start.elapsed() < turn.pace.reply {
            // In this order, since the target may have written just before it came to rest.
            let quiet = since.elapsed() >= turn.pace.quiet && self.is_resting(turn.pace.rest);
            if line.drain() {
                since = Instant::now();
            } else if quiet {
                return;
            }
            self.supervisor.wait(Instant::now() + NAP);
        }
    }

    /// What a transport saw go wrong in the last conversation.
    pub(crate) fn trouble(&self) -> Option<&Trouble> {
        self.switchboard.trouble()
    }
}
