//! The loop that joins an exchange to sockets, processes and the clock, and decides when nothing more will come.
//!
//! It polls with `ppoll` and no async runtime: a case has few sockets and lasts some 100 microseconds, so its waits
//! need a finer timer than a runtime's, and tracing needs the one thread that spawned the target.

use super::cast::{Cast, Performance, Stage};
use super::{Result, Rig};
use crate::baseline::Pace;
use crate::campaign::{Client, Style};
use midfuzz_capturers::Notice;
use midfuzz_core::Side;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::codec::{ANNOUNCED, Framing};
use midfuzz_core::exchange::{Command, Ending, Event, Exchange, MAX_DELAY, Wait};
use midfuzz_core::finding::Symptom;
use midfuzz_core::recording::{Captured, Traffic};
use midfuzz_core::script::{Drive, Script};
use midfuzz_formats::infer::Meddler;
use midfuzz_targets::{Activity, Exit};
use std::io::ErrorKind;
use std::time::{Duration, Instant};

const FIRST_NAP: Duration = Duration::from_micros(25);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// After this long without progress, a look at the target's stack is worth its cost.
const GLANCE: Duration = Duration::from_millis(100);
/// A target that is starved of the processor gets this many times the usual patience.
const STARVED: u32 = 10;
/// How long a host may take to free the ports of closed connections.
const TIME_WAIT: Duration = Duration::from_secs(70);

#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub(crate) script: &'a Script,
    pub(crate) edits: &'a [Edit],
    /// Makes it the live drive.
    pub(crate) client: Option<&'a Client>,
    pub(crate) pace: &'a Pace,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Case,
    /// Ends at the target's first reply.
    Probe,
    /// Keeps the traffic and the client's output, and measures the target.
    Baseline,
}

pub(crate) struct Played {
    pub(crate) ending: Ending,
    pub(crate) stuck: Option<Stuck>,
    /// The target neither took all that it was sent nor closed.
    pub(crate) unsent: bool,
    /// The target sent something.
    pub(crate) heard: bool,
    pub(crate) refused: bool,
    pub(crate) timed_out: bool,
    pub(crate) study: Study,
}

/// What a baseline keeps.
#[derive(Default)]
pub(crate) struct Study {
    pub(crate) traffic: Vec<Captured>,
    pub(crate) cast: Vec<Performance>,
    /// How a target that is started for each case ended.
    pub(crate) exit: Option<Exit>,
    /// The longest wait for anything, and the longest for the target.
    pub(crate) longest_wait: Duration,
    pub(crate) longest_reply: Duration,
    /// The longest wait that ended in a message although all had seemed idle.
    pub(crate) longest_lull: Duration,
    /// It was still going on when its time was up.
    pub(crate) endless: bool,
}

pub(crate) enum Stuck {
    Busy,
    Asleep,
    Known(Box<Symptom>),
}

/// The time since anything happened.
struct Lull {
    since: Instant,
    nap: Duration,
    /// The target's processor time, read once the lull is long enough to matter.
    cpu: Option<Duration>,
    glanced: bool,
    seemed_idle: bool,
}

struct Play<'a> {
    meddler: Option<&'a mut dyn Meddler>,
    turn: Turn<'a>,
    exchange: Exchange<'a>,
    cast: Option<Cast<'a>>,
    /// Someone may connect to midfuzz.
    accepts: bool,
    cast_ended: bool,
    start: Instant,
    lull: Lull,
    stuck: Option<Stuck>,
    heard: bool,
    refused: bool,
    timed_out: bool,
    study: Study,
}

impl Lull {
    fn new() -> Lull {
        Lull { since: Instant::now(), nap: FIRST_NAP, cpu: None, glanced: false, seemed_idle: false }
    }
}

impl Play<'_> {
    /// Starts a new lull, and gives the time since the case began.
    fn mark(&mut self) -> u64 {
        self.lull = Lull::new();
        (self.lull.since - self.start).as_micros() as u64
    }

    fn tell(&mut self, event: Event) {
        let micros = self.mark();
        self.exchange.handle(micros, event);
    }

    fn keep(&mut self, event: &Event) {
        let (channel, by, what) = match event {
            Event::Received { channel, from, bytes } => (*channel, *from, Traffic::Data(bytes.clone())),
            Event::Closed { channel, by } => (*channel, *by, Traffic::Close),
            Event::Reset { channel, by } => (*channel, *by, Traffic::Reset),
            Event::Upgraded { channel, by, handshake } => (*channel, *by, Traffic::Upgrade(handshake.clone())),
            Event::Stirred { by } if *by == self.turn.script.conversation.target => {
                self.study.longest_reply = self.study.longest_reply.max(self.lull.since.elapsed());
                return;
            }
            _ => return,
        };
        let (waited, study) = (self.lull.since.elapsed(), &mut self.study);
        study.longest_wait = study.longest_wait.max(waited);
        if matches!(what, Traffic::Data(_) | Traffic::Upgrade(_)) && by == self.turn.script.conversation.target {
            study.longest_reply = study.longest_reply.max(waited);
            study.longest_lull = study.longest_lull.max(if self.lull.seemed_idle { waited } else { Duration::ZERO });
        }
        study.traffic.push(Captured { micros: self.start.elapsed().as_micros() as u64, channel, by, what });
    }
}

/// How much longer an edit may make its case.
fn time_for(edit: &Edit, pace: &Pace) -> Duration {
    match &edit.change {
        Change::Delay(millis) => Duration::from_millis(*millis.min(&MAX_DELAY)),
        Change::Insert(insert) => pace.reply * (insert.times.min(midfuzz_core::insert::MAX_TIMES) as u32 + 1),
        _ => Duration::ZERO,
    }
}

impl Rig {
    /// Plays one conversation on the target that is up, and hangs up.
    pub(crate) fn play(&mut self, turn: Turn) -> Result<Played> {
        self.play_through(turn, None)
    }

    /// The same, with `meddler` between the exchange and the target's channels.
    pub(crate) fn play_through(&mut self, turn: Turn, meddler: Option<&mut dyn Meddler>) -> Result<Played> {
        if self.campaign.is_system() {
            return self.play_dataset(turn);
        }
        let is_first = !std::mem::replace(&mut self.target.used, true);
        if self.style == Style::Reader {
            return self.feed(turn);
        } else if self.style == Style::Hooked {
            return self.play_hooked(turn, is_first);
        }
        let (drive, relays) = (if turn.client.is_some() { Drive::Live } else { Drive::Replay }, self.relays.clone());
        let spare = self.campaign.target.is_none() && !self.campaign.destructive;
        let mut play = Play {
            meddler: meddler.map(|meddler| meddler as &mut dyn Meddler),
            turn,
            exchange: Exchange::with_relays(turn.script, turn.edits, drive, spare, &relays),
            cast: turn.client.map(Cast::new).filter(Cast::has_more),
            accepts: turn.client.is_some() || !relays.is_empty() || self.style == Style::Client,
            cast_ended: false,
            start: Instant::now(),
            lull: Lull::new(),
            stuck: None,
            heard: false,
            refused: false,
            timed_out: false,
            study: Study::default(),
        };
        self.tap.start = Some(play.start);
        let result = self.perform(&mut play);
        let unsent = self.switchboard.has_unsent(turn.script.conversation.target);
        if let Some(cast) = play.cast {
            if turn.purpose == Purpose::Baseline {
                play.study.cast = cast.review(&mut self.supervisor);
            }
            cast.dismiss(&mut self.supervisor);
        }
        self.switchboard.hang_up();
        self.close_hooks();
        let Play { exchange, mut stuck, heard, refused, timed_out, mut study, .. } = play;
        if self.style.starts_for_each_case() && stuck.is_none() && result.is_ok() {
            stuck = self.await_exit(self.style == Style::Stdio && turn.pace.closes);
            study.exit = self.brief_exit();
        }
        result.map(|()| Played { ending: exchange.finish(), stuck, unsent, heard, refused, timed_out, study })
    }

    fn perform(&mut self, play: &mut Play) -> Result<()> {
        if play.accepts {
            self.switchboard.forget_clients();
        }
        if self.style == Style::Client {
            play.turn.client.map_or(Ok(()), |_| self.ready_server())?;
        }
        self.clear_the_way(&play.turn)?;
        let hooks =
            play.turn.client.map(|_| self.open_hooks(&mut play.exchange, play.turn.purpose, &mut play.study.traffic));
        let mut hooks = hooks.transpose()?.flatten();
        play.mark();
        if self.style == Style::Client {
            self.launch_briefly(None, None)?;
        }
        self.cue(play)?;
        let (pace, steps) = (play.turn.pace, play.turn.script.conversation.steps.len() as u32);
        let longest = (pace.reply * (steps + 2) + self.patience * STARVED).max(self.campaign.timeouts.start);
        let longest = longest + play.turn.edits.iter().map(|edit| time_for(edit, pace)).sum::<Duration>();
        loop {
            if let Some(channel) = &mut hooks {
                let (micros, was_edited) = (play.start.elapsed().as_micros() as u64, play.exchange.is_edited());
                self.answer_hooks(micros, channel, &mut play.exchange, &mut play.study.traffic)?;
                // Other hooks are no progress, since a loop may never stop reaching one.
                if play.exchange.is_edited() != was_edited {
                    play.mark();
                }
            }
            self.obey(play)?;
            let wait = play.exchange.waits();
            if wait == Wait::Nothing || play.stuck.is_some() || (play.heard && play.turn.purpose == Purpose::Probe) {
                return Ok(());
            }
            if play.lull.since - play.start > longest {
                (play.timed_out, play.study.endless) = (true, true);
                return Ok(());
            }
            if let Some(notice) = self.switchboard.next_notice() {
                self.take(play, notice);
                continue;
            }
            if let Wait::Until(micros) = wait {
                let left = Duration::from_micros(micros).saturating_sub(play.start.elapsed());
                if left.is_zero() {
                    play.tell(Event::Woke);
                } else if self.poll(left.min(LONGEST_NAP), play.accepts)? {
                    self.supervisor.pump();
                    if self.symptom().is_some() {
                        return Ok(());
                    }
                }
                continue;
            }
            let stage = play.cast.as_ref().filter(|_| !play.cast_ended).map(|cast| cast.stage(&mut self.supervisor));
            let target_ended = self.style == Style::Client && !play.cast_ended && self.brief_exit().is_some();
            let stage = if target_ended { Some(Stage::Ended) } else { stage };
            if self.switchboard.awaits_hello() && self.is_client_waiting(play)? {
                self.switchboard.expect_no_hello();
            }
            let hoping = wait == Wait::Quiet || stage == Some(Stage::Between);
            let nap = match stage {
                Some(Stage::Ended) => Duration::ZERO,
                _ if hoping || play.turn.purpose == Purpose::Baseline || self.switchboard.awaits_hello() => {
                    play.lull.nap
                }
                _ => LONGEST_NAP,
            };
            let has_worked = hoping && nap == FIRST_NAP && self.target.tree.is_some() && self.supervisor.give_way();
            if self.poll(if has_worked { Duration::ZERO } else { nap }, play.accepts)? {
                self.supervisor.pump();
                if self.symptom().is_some() {
                    return Ok(());
                }
            }
            if self.switchboard.has_notices() {
                continue;
            }
            play.lull.nap = (play.lull.nap * 2).min(LONGEST_NAP);
            if stage == Some(Stage::Ended) {
                play.cast_ended = true;
                play.tell(Event::PeerEnded);
            } else if hoping && self.is_quiet(play)? {
                self.on_quiet(play, stage)?;
            } else {
                self.keep_watch(play);
            }
        }
    }

    /// Runs the exchange's commands. True if there were any.
    fn obey(&mut self, play: &mut Play) -> Result<bool> {
        let mut any = false;
        while let Some(mut command) = play.exchange.next_command() {
            any = true;
            let is_message = matches!(command, Command::Write { to, .. } if to == play.turn.script.conversation.target);
            self.sent += u64::from(is_message && play.turn.purpose == Purpose::Case);
            if let (Command::Write { to, bytes, .. }, Some(meddler)) = (&mut command, &mut play.meddler)
                && *to == play.turn.script.conversation.target
            {
                *bytes = meddler.sending(bytes).into();
            }
            if let Command::Connect { channel, to, endpoint } = command {
                if let Some(port) = play.exchange.announced_port(endpoint) {
                    self.connect_announced(channel, to, port)?;
                    continue;
                } else if self.style == Style::Stdio {
                    self.connect_stdio(channel)?;
                    continue;
                }
            }
            while let Err(error) = self.switchboard.run(command.clone()) {
                if error.kind() != ErrorKind::AddrNotAvailable || play.lull.since.elapsed() > TIME_WAIT {
                    return Err(error.into());
                }
                self.pass_time(Instant::now() + LONGEST_NAP);
                play.start += LONGEST_NAP;
            }
        }
        if any {
            play.lull = Lull::new();
        }
        Ok(any)
    }

    fn take(&mut self, play: &mut Play, notice: Notice) {
        let (target, studying) = (play.turn.script.conversation.target, play.turn.purpose == Purpose::Baseline);
        match notice {
            Notice::Accepted { endpoint, framing, link } => {
                play.study.longest_wait = play.study.longest_wait.max(play.lull.since.elapsed());
                let relay = endpoint.checked_sub(ANNOUNCED);
                let caller = relay.map_or(Some((Side::Client, endpoint)), |relay| play.exchange.caller_at_relay(relay));
                let Some((by, endpoint)) = caller else { return };
                let micros = play.mark();
                let channel = play.exchange.accept(micros, by, endpoint, framing);
                self.switchboard.attach(channel, by, link);
                play.cast.iter_mut().for_each(|cast| cast.connected = true);
                if studying {
                    play.study.traffic.push(Captured {
                        micros,
                        channel,
                        by,
                        what: Traffic::Open { endpoint, framing },
                    });
                }
            }
            Notice::Event(event) => {
                play.heard |= matches!(event, Event::Received { from, .. } if from == target);
                play.refused |= matches!(event, Event::Refused { by, .. } if by == target);
                if let (Event::Received { channel, from, bytes }, Some(meddler)) = (&event, &mut play.meddler)
                    && *from == target
                {
                    meddler.heard(*channel, bytes);
                }
                if studying {
                    play.keep(&event);
                }
                play.tell(event);
            }
        }
    }

    fn cue(&mut self, play: &mut Play) -> Result<()> {
        let Some(cast) = &mut play.cast else { return Ok(()) };
        let on_stdio = self.style == Style::Stdio && cast.next().is_some_and(|command| !command.is_told_an_address());
        let (link, ends) = on_stdio.then(midfuzz_capturers::stdio).transpose()?.unzip();
        let ends = ends.map_or([None, None], |ends| ends.map(Some));
        cast.start_next(&mut self.supervisor, &self.client_places, &self.campaign.folder, ends)?;
        if let Some(link) = link {
            self.take(play, Notice::Accepted { endpoint: 0, framing: Framing::Stream, link });
        }
        play.mark();
        Ok(())
    }

    /// Whether the real client waits for input, and has said all that it has to say.
    fn is_client_waiting(&mut self, play: &Play) -> Result<bool> {
        let activity = play.cast.as_ref().map(|cast| cast.activity(&mut self.supervisor)).or_else(|| self.activity());
        self.poll(Duration::ZERO, play.accepts)?;
        Ok(activity == Some(Activity::Idle) && !self.has_news())
    }

    fn seems_idle(&mut self, play: &Play) -> bool {
        let cast = play.cast.as_ref().filter(|_| !play.exchange.is_closing());
        let server = self.target.server.filter(|_| play.turn.client.is_some());
        self.is_resting(play.turn.pace.rest)
            && server.is_none_or(|server| self.supervisor.activity(server) != Activity::Busy)
            && cast.is_none_or(|cast| match cast.activity(&mut self.supervisor) {
                Activity::Sleeping => {
                    cast.connected && play.turn.pace.pause.is_some_and(|pause| play.lull.since.elapsed() >= pause)
                }
                activity => activity == Activity::Idle,
            })
    }

    /// The sockets are polled again after the processes are looked at, since one may have written just before it rested.
    fn is_quiet(&mut self, play: &Play) -> Result<bool> {
        if play.lull.since.elapsed() < play.turn.pace.quiet || !self.seems_idle(play) {
            return Ok(false);
        }
        self.poll(Duration::ZERO, play.accepts)?;
        Ok(!self.has_news())
    }

    fn on_quiet(&mut self, play: &mut Play, stage: Option<Stage>) -> Result<()> {
        let more = stage.is_some() && play.cast.as_ref().is_some_and(Cast::has_more);
        let between = stage == Some(Stage::Between);
        play.tell(if more || between { Event::Paused } else { Event::Quiet });
        if self.obey(play)? {
            return Ok(());
        }
        if more && (between || play.exchange.is_edited()) {
            self.cue(play)?;
        } else if between {
            play.cast_ended = true;
            play.tell(Event::PeerEnded);
        }
        Ok(())
    }

    /// Nothing has happened for a while: decides whether to wait on, to time out, or to call the target stuck.
    /// A busy target is judged by the processor time that it gets, so that a loaded machine makes no hang.
    fn keep_watch(&mut self, play: &mut Play) {
        let (waited, pace) = (play.lull.since.elapsed(), play.turn.pace);
        if play.turn.purpose == Purpose::Baseline && pace.rest.is_sharp() && self.seems_idle(play) {
            let _ = self.poll(Duration::ZERO, play.accepts);
            play.lull.seemed_idle |= !self.has_news();
        }
        if waited < GLANCE.min(pace.reply) || self.switchboard.has_notices() {
            return;
        }
        let resting = self.is_resting(pace.rest);
        if let Some(tree) = self.target.tree {
            let now = self.supervisor.cpu_time(tree);
            let spent = now.saturating_sub(*play.lull.cpu.get_or_insert(now));
            let busy = !resting && self.activity() == Some(Activity::Busy);
            let telling = if busy { spent >= GLANCE / 2 } else { !resting || play.turn.purpose == Purpose::Probe };
            if telling && !self.known_hangs.is_empty() && !std::mem::replace(&mut play.lull.glanced, true) {
                let symptom = self.supervisor.glance(tree);
                if self.known_hangs.contains(&symptom.signature) {
                    play.stuck = Some(Stuck::Known(Box::new(symptom)));
                }
            } else if busy && (spent >= self.patience || waited >= self.patience * STARVED) {
                play.stuck = Some(Stuck::Busy);
            } else if !busy && !resting && waited >= self.patience.max(pace.reply) {
                play.stuck = Some(Stuck::Asleep);
            }
        }
        if resting && waited >= pace.reply {
            let working = play.cast.as_ref().is_some_and(|cast| cast.activity(&mut self.supervisor) == Activity::Busy);
            // A slow target may have answered just before it came to rest.
            _ = self.poll(Duration::ZERO, play.accepts);
            if (!working || waited >= pace.reply * STARVED) && !self.has_news() {
                play.timed_out = true;
                play.tell(Event::TimedOut);
            }
        }
    }
}
