//! Targets that live for one case: a reader of files, a program on standard input and output, and a client.

use super::cast::Cast;
use super::play::{Stuck, Study};
use super::sprint::Sprint;
use super::{Halt, Played, Purpose, Result, Rig, Turn};
use crate::campaign::{Client, Command, Places, Style};
use midfuzz_capturers::file;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::Action;
use midfuzz_core::exchange::Exchange;
use midfuzz_core::outcome::Answer;
use midfuzz_core::script::Drive;
use midfuzz_core::{Bytes, Side};
use midfuzz_targets::{Activity, Exit, Launch, Watch};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// After this long a target that has not ended is looked at, and then as often.
const LOOK: Duration = Duration::from_millis(20);
/// A crash that came untraced is run this often traced, before it is reported with no stack.
const TRIES_FOR_A_STACK: usize = 3;
/// The weakness of a thread that waits for a lock.
const DEADLOCK: u32 = 833;

/// Gives `{file}` a name in `{dir}`, and says which path the command will use. Programs often go by the extension, so
/// the name has that of `like`, unless the command adds its own, as in `{file}.png`.
fn name_file(places: &mut Places, stem: &str, like: &str, command: &Command) -> PathBuf {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let own =
        command.words().iter().find_map(|word| word.split_once("{file}.")).map(|(_, rest)| rest.split(|c| !is_part(c)));
    let own = own.and_then(|mut parts| parts.next());
    let extension = Path::new(like)
        .extension()
        .and_then(|extension| extension.to_str())
        .filter(|extension| extension.chars().all(is_part));
    let path = places.dir.join(stem);
    places.paths.insert("file", path.with_extension(extension.filter(|_| own.is_none()).unwrap_or("")));
    path.with_extension(own.or(extension).unwrap_or(""))
}

impl Rig {
    /// Starts the target for this case.
    pub(super) fn launch_briefly(&mut self, stdin: Option<OwnedFd>, stdout: Option<OwnedFd>) -> Result<()> {
        let campaign = self.campaign.clone();
        let Some(command) = &campaign.target else { return Ok(()) };
        if let Some(earlier) = self.target.tree.take() {
            self.supervisor.stop(earlier);
        }
        let places = if self.style == Style::Client { &self.client_places } else { &self.target_places };
        let launch = Launch { stdin, stdout, ..self.launch(command, places, Watch::Once) };
        self.target.tree = Some(self.supervisor.spawn(&launch).map_err(|error| Halt::Broken(error.to_string()))?);
        Ok(())
    }

    pub(super) fn brief_exit(&mut self) -> Option<Exit> {
        self.supervisor.exit(self.target.tree.filter(|_| self.style.starts_for_each_case())?)
    }

    /// Waits for the target to end, now that it has had all its input. One that keeps running is hung. So is one that
    /// waits, if `must_end`; a client may be waiting to try again, so there only a wait for a lock counts.
    pub(super) fn await_exit(&mut self, must_end: bool) -> Option<Stuck> {
        let (tree, start) = (self.target.tree?, Instant::now());
        let (mut look, mut glanced) = (start + if must_end { LOOK } else { LOOK / 100 }, self.known_hangs.is_empty());
        let mut must_end = must_end;
        while self.supervisor.exit(tree).is_none() && self.symptom().is_none() {
            self.supervisor.wait(look);
            if Instant::now() < look {
                continue;
            }
            look = Instant::now() + start.elapsed().min(LOOK);
            let (activity, waited) = (self.supervisor.activity(tree), start.elapsed());
            let busy = activity == Activity::Busy;
            if !busy && !must_end {
                must_end = activity == Activity::Idle && self.supervisor.glance(tree).cwe == Some(DEADLOCK);
                if !must_end {
                    break;
                }
            }
            let spent = if busy { self.supervisor.cpu_time(tree).max(waited / 10) } else { waited };
            if spent >= self.patience && self.supervisor.exit(tree).is_none() {
                return Some(Stuck::Known(Box::new(self.hang())));
            }
            if spent >= self.patience / 10 && !std::mem::replace(&mut glanced, true) {
                let symptom = self.supervisor.glance(tree);
                if self.known_hangs.contains(&symptom.signature) {
                    return Some(Stuck::Known(Box::new(symptom)));
                }
            }
        }
        None
    }

    /// One case for a reader: the exchange writes the file, and the target then reads it.
    pub(super) fn feed(&mut self, turn: Turn) -> Result<Played> {
        let (conversation, campaign) = (&turn.script.conversation, self.campaign.clone());
        let mut study = Study::default();
        let framing = match conversation.steps.first().map(|step| &step.action) {
            Some(Action::Open { framing, .. }) => *framing,
            _ => Framing::Stream,
        };
        let produced = turn.client.map(|client| self.produce(client, &mut study)).transpose()?.flatten();
        if let Some(bytes) = produced.clone().filter(|_| turn.purpose == Purpose::Baseline) {
            study.traffic = file::recording(String::new(), bytes, framing).events;
        }
        let drive = if turn.client.is_some() { Drive::Live } else { Drive::Replay };
        let mut exchange = Exchange::new(turn.script, turn.edits, drive, false);
        let bytes = file::collect(&mut exchange, produced.map(|bytes| (bytes, framing)));
        let (mut ending, mut stuck) = (exchange.finish(), None);
        if let Some(command) = campaign
            .target
            .as_ref()
            .filter(|_| ending.shortfall.is_none() && (turn.purpose == Purpose::Case || !bytes.is_empty()))
        {
            let path = name_file(&mut self.target_places, "case", &conversation.name, command);
            (stuck, study.exit) = self.read_once(command, &path, &bytes, turn.purpose)?;
            ending.answer = if study.exit == Some(Exit::Code(0)) { Answer::Usual } else { Answer::Other };
        }
        ending.acknowledged = true;
        Ok(Played { ending, stuck, unsent: false, heard: false, refused: false, timed_out: false, study })
    }

    fn read_once(
        &mut self,
        command: &Command,
        path: &Path,
        bytes: &[u8],
        purpose: Purpose,
    ) -> Result<(Option<Stuck>, Option<Exit>)> {
        self.write_input(path, bytes)?;
        self.sent += 1;
        let sprint = if purpose == Purpose::Case { self.sprint(command, path, bytes)? } else { Sprint::Barred };
        let (crash, mut has_run) = match sprint {
            Sprint::Exited(code) => return Ok((None, Some(Exit::Code(code)))),
            Sprint::Barred => (None, false),
            Sprint::Trace(crash) => (crash, true),
        };
        for _ in 0..if crash.is_some() { TRIES_FOR_A_STACK } else { 1 } {
            // An earlier run of this case may have changed the file.
            if std::mem::replace(&mut has_run, true) {
                self.gauge.before_case();
                self.write_input(path, bytes)?;
            }
            let stdin = (!command.names_path("file")).then(|| std::fs::File::open(path)).transpose()?;
            self.launch_briefly(stdin.map(Into::into), None)?;
            let stuck = self.await_exit(true);
            self.note_traced(command);
            if crash.is_none() || stuck.is_some() || self.symptom().is_some() {
                return Ok((stuck, self.brief_exit()));
            }
        }
        Ok((crash.map(Stuck::Known), None))
    }

    pub(super) fn write_input(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut options = std::fs::File::options();
            let file =
                options.write(true).create(true).truncate(false).custom_flags(nix::libc::O_NOFOLLOW).open(path)?;
            file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
        };
        if let Some(other) = self.target.input.replace(path.to_owned()).filter(|last| last != path) {
            _ = std::fs::remove_file(other);
        }
        // The target may have made the last one read-only.
        Ok(write().or_else(|_| std::fs::remove_file(path).and_then(|()| write()))?)
    }

    /// Runs a producer's commands, and catches what they write to `{file}`, or else to standard output.
    fn produce(&mut self, client: &Client, study: &mut Study) -> Result<Option<Bytes>> {
        let named = client.commands().find(|command| command.names_path("file"));
        let path = name_file(&mut self.client_places, "produced", "", named.unwrap_or(&Command::default()));
        let stdout = named.is_none().then(|| std::fs::File::create(&path)).transpose()?;
        let (mut cast, deadline) = (Cast::new(client), Instant::now() + self.campaign.timeouts.start);
        while cast.has_more() {
            let stdout = stdout.as_ref().map(std::fs::File::try_clone).transpose()?.map(Into::into);
            cast.start_next(&mut self.supervisor, &self.client_places, &self.campaign.folder, [None, stdout])?;
            while cast.is_in_foreground(&mut self.supervisor) && Instant::now() < deadline {
                self.supervisor.wait(deadline);
            }
        }
        study.cast = cast.review(&mut self.supervisor);
        cast.dismiss(&mut self.supervisor);
        Ok(file::read(&path).ok())
    }

    /// Makes sure that the real server, which a client under test talks to in the live drive, is up.
    pub(super) fn ready_server(&mut self) -> Result<()> {
        if let Some(dead) = self.target.server.take_if(|server| self.supervisor.symptom(*server).is_some()) {
            self.supervisor.stop(dead);
        }
        let campaign = self.campaign.clone();
        if let (None, Some(command)) = (self.target.server, &campaign.server) {
            self.target.server = Some(self.start_daemon(command, false)?);
        }
        Ok(())
    }

    /// Joins a new channel to the standard input and output of a new target.
    pub(super) fn connect_stdio(&mut self, channel: usize) -> Result<()> {
        let (link, [stdin, stdout]) = midfuzz_capturers::stdio()?;
        self.switchboard.attach(channel, Side::Server, link);
        // What an earlier channel's program did wrong must not be lost with it.
        if self.symptom().is_some() { Ok(()) } else { self.launch_briefly(Some(stdin), Some(stdout)) }
    }
}
