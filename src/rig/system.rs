//! Starting an application behind its broker, and playing a dataset to it by the clock.

use super::play::{Stuck, Study};
use super::{Halt, Played, Result, Rig, Turn};
use crate::baseline::Rest;
use crate::campaign::Command;
use crate::system::{Act, Login, News, Station, Timeline};
use midfuzz_core::codec::Framing;
use midfuzz_core::exchange::{Ending, Shortfall};
use midfuzz_core::outcome::{Answer, Entry, Happened, Transcript};
use midfuzz_core::{Name, Side};
use midfuzz_targets::{Activity, Tree, Watch};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(1);
/// A system that never falls silent is waited for this many times its `quiet`.
const CHATTER: u32 = 10;
/// A target that is starved of the processor gets this many times the usual patience.
const STARVED: u32 = 10;
/// A system that says more than this in one case is not listened to any further.
const MOST_HEARD: (usize, usize) = (200_000, 64 << 20);

/// Why a case ends before its dataset does.
enum End {
    Astray(String),
    Stuck,
    /// The supervisor has a symptom.
    Failed,
    Broken(std::io::Error),
}

struct Show {
    station: Station,
    rest: Rest,
    start: Instant,
    speed: Option<f64>,
    /// By the dataset's clock, the last act and the next. What is heard is dated between them.
    between: (u64, u64),
    /// When something was last sent or heard.
    stirred: Instant,
    /// The channel on which a report has yet to be confirmed.
    unconfirmed: Option<usize>,
    heard: (usize, usize),
    entries: Vec<Entry>,
}

impl Show {
    fn note(&mut self, channel: usize, by: Side, what: Happened) {
        let (last, next) = self.between;
        let by_clock = self.speed.map_or(0, |speed| (self.start.elapsed().as_micros() as f64 * speed) as u64);
        let micros = if by == Side::Client { last } else { by_clock.min(next.saturating_sub(1)).max(last) };
        self.entries.push(Entry { micros, channel, by, what });
        self.stirred = Instant::now();
    }
}

impl Rig {
    /// Gives the target's tree once it has connected to a new broker.
    pub(super) fn start_behind(&mut self, broker: &Command, target: &Command) -> Result<Tree> {
        self.target.server.take().into_iter().for_each(|old| self.supervisor.stop(old));
        let broker = self.start_daemon(broker, false).map_err(|halt| Halt::Broken(format!("the broker: {halt}")))?;
        self.target.server = Some(broker);
        let (start, limit) = (Instant::now(), self.campaign.timeouts.start);
        while self.supervisor.activity(broker) == Activity::Busy && start.elapsed() < self.patience {
            self.supervisor.wait(Instant::now() + NAP);
        }
        let alone = self.supervisor.usage(broker).descriptors;
        let launch = self.launch(target, &self.target_places, Watch::Daemon);
        let tree = self.supervisor.spawn(&launch).map_err(|error| Halt::Broken(error.to_string()))?;
        while self.supervisor.usage(broker).descriptors <= alone {
            let why = match self.supervisor.symptom(tree) {
                Some(symptom) => format!("ended with {} before it had connected to the broker", symptom.cause),
                None if start.elapsed() >= limit => format!("did not connect to the broker within {limit:?}"),
                None => {
                    self.supervisor.wait(Instant::now() + NAP);
                    continue;
                }
            };
            let output = self.supervisor.output(tree);
            self.supervisor.stop(tree);
            return Err(Halt::Broken(format!(
                "the target {why}; it must connect to `{{port}}`\n{}",
                output.trim_end()
            )));
        }
        Ok(tree)
    }

    pub(super) fn play_dataset(&mut self, turn: Turn) -> Result<Played> {
        let name = &turn.script.conversation.name;
        let at = self.parts.iter().position(|part| part.script.conversation.name == *name);
        let marks = at.and_then(|at| self.marks.get(at)).map_or(&[][..], Vec::as_slice);
        let (mut entries, mut stuck) = (Vec::new(), None);
        let shortfall = match Timeline::new(turn.script, turn.edits, marks) {
            Err(why) => Some(Shortfall::Unsendable(why)),
            Ok(timeline) => {
                let mut show = Show {
                    station: Station::new(std::mem::take(&mut self.switchboard), Login::Broker)?,
                    rest: turn.pace.rest,
                    start: Instant::now(),
                    speed: None,
                    between: (0, 0),
                    stirred: Instant::now(),
                    unconfirmed: None,
                    heard: (0, 0),
                    entries,
                };
                let end = self.perform_dataset(&mut show, turn, timeline);
                (self.switchboard, entries) = (show.station.close(), show.entries);
                stuck = matches!(end, Err(End::Stuck)).then_some(Stuck::Busy);
                match end {
                    Err(End::Broken(error)) => return Err(error.into()),
                    Err(End::Astray(reason)) => Some(Shortfall::Astray { step: None, reason }),
                    _ => None,
                }
            }
        };
        let answer = if shortfall.is_some() { Answer::Undelivered } else { Answer::Usual };
        let (transcript, differences, breaches) = (Transcript { entries }, Vec::new(), Vec::new());
        let ending = Ending { shortfall, answer, acknowledged: true, differences, transcript, breaches };
        let study = Study::default();
        Ok(Played { ending, stuck, unsent: false, heard: true, refused: false, timed_out: false, study })
    }

    fn perform_dataset(&mut self, show: &mut Show, turn: Turn, timeline: Timeline) -> std::result::Result<(), End> {
        let campaign = self.campaign.clone();
        if !std::mem::replace(&mut self.target.used, true) && self.can_restart() {
            self.pass_time(Instant::now() + campaign.system.warm_up);
            self.settle_system(show)?;
        }
        let said = |name: Name, bytes, step, edited| Happened::Said { name, bytes, step, edited, states: Vec::new() };
        for (channel, opening) in timeline.openings {
            show.note(channel, Side::Client, Happened::Opened { endpoint: 0, framing: Framing::Stream });
            for (step, bytes) in opening.clone() {
                let name = turn.script.conversation.said(step).map(|said| said.message.name.clone());
                show.note(channel, Side::Client, said(name.unwrap_or_default(), bytes, Some(step), false));
            }
            show.station.open(channel, opening.into_iter().map(|(_, bytes)| bytes).collect());
        }
        self.await_broker(show)?;
        (show.start, show.speed) = (Instant::now(), campaign.system.speed);
        for (micros, act) in timeline.acts {
            show.between.1 = micros;
            let wait = show.speed.map_or(Duration::ZERO, |speed| Duration::from_micros(micros).div_f64(speed));
            while let Some(left) = wait.checked_sub(show.start.elapsed()).filter(|left| !left.is_zero()) {
                self.listen_to_system(show, left)?;
            }
            // A broker reads its connections in any order, so it must have taken one report before another device sends.
            if !matches!(act, Act::Send { channel, .. } if show.unconfirmed == Some(channel)) {
                self.await_broker(show)?;
            }
            // With no clock to go by, an output can be dated only by the report that it follows.
            let is_dated = show.speed.is_none() && campaign.compare.rules.timing.is_some() && micros > show.between.0;
            if is_dated || matches!(act, Act::Settle) {
                self.settle_system(show)?;
            }
            show.between.0 = micros;
            match act {
                Act::Send { channel, step, bytes, edited } => {
                    show.station.send(channel, bytes.clone());
                    show.note(channel, Side::Client, said("PUBLISH".into(), bytes, step, edited));
                    show.unconfirmed = Some(channel);
                }
                Act::Cut { channel } => {
                    show.station.cut(channel);
                    show.note(channel, Side::Client, Happened::Reset);
                }
                Act::Settle => {}
            }
        }
        Ok(())
    }

    fn listen_to_system(&mut self, show: &mut Show, timeout: Duration) -> std::result::Result<(), End> {
        if show.station.poll(Some(self.supervisor.as_fd()), timeout).map_err(End::Broken)? {
            self.supervisor.pump();
            self.symptom().map_or(Ok(()), |_| Err(End::Failed))?;
        }
        while let Some(news) = show.station.next_news() {
            match news {
                News::Heard { channel, name, bytes, .. } => {
                    show.heard = (show.heard.0 + 1, show.heard.1 + bytes.len());
                    if show.heard.0 > MOST_HEARD.0 || show.heard.1 > MOST_HEARD.1 {
                        let (messages, size) = (MOST_HEARD.0, MOST_HEARD.1 >> 20);
                        return Err(End::Astray(format!("the system said over {messages} messages or {size} MiB")));
                    }
                    let what = Happened::Said { name, bytes, step: None, edited: false, states: Vec::new() };
                    show.note(channel, Side::Server, what);
                }
                News::Lost { why, .. } => return Err(End::Astray(why)),
                News::Opened { .. } => {}
            }
        }
        Ok(())
    }

    /// Waits until the broker has taken in all that it was sent.
    fn await_broker(&mut self, show: &mut Show) -> std::result::Result<(), End> {
        show.unconfirmed.take().into_iter().for_each(|channel| show.station.confirm(channel));
        while !show.station.is_settled() {
            self.listen_to_system(show, NAP * 10)?;
        }
        Ok(())
    }

    /// Waits until the broker and the target have been silent and at rest for a while.
    fn settle_system(&mut self, show: &mut Show) -> std::result::Result<(), End> {
        let (start, quiet) = (Instant::now(), self.campaign.system.quiet);
        let cpu = |rig: &mut Rig| rig.target.tree.map_or(Duration::ZERO, |tree| rig.supervisor.cpu_time(tree));
        let (cpu_at_start, mut calm) = (cpu(self), 0);
        // A message may be with either while the other is looked at, so one look is not enough.
        while calm < 2 {
            let heard = show.heard;
            let is_passing = self.target.server.is_some_and(|it| self.supervisor.activity(it) == Activity::Busy);
            let (is_resting, waited) = (self.is_resting(show.rest), start.elapsed());
            let is_busy = !is_resting && self.activity() == Some(Activity::Busy);
            if is_busy && (cpu(self).saturating_sub(cpu_at_start) >= self.patience || waited >= self.patience * STARVED)
            {
                return Err(End::Stuck);
            }
            let is_working = is_busy || ((is_passing || !is_resting) && waited < self.patience);
            if is_working {
                show.stirred = Instant::now();
            }
            let is_calm =
                !is_working && (show.stirred.elapsed() >= quiet || waited >= (quiet * CHATTER).max(self.patience));
            self.listen_to_system(show, if is_calm { Duration::ZERO } else { NAP })?;
            calm = if is_calm && show.heard == heard { calm + 1 } else { 0 };
        }
        self.symptom().map_or(Ok(()), |_| Err(End::Failed))
    }
}
