//! The open connections: moves their bytes, and says when each, or a stretch of a long one, is over.

use super::choose::{Chooser, Choosing};
use super::settings::Door;
use crate::rig::{Result, Rig};
use midfuzz_capturers::{Link, Notice, Switchboard};
use midfuzz_core::Side;
use midfuzz_core::case::Case;
use midfuzz_core::codec::Framing;
use midfuzz_core::exchange::{Command, Event, Passage, Passed, Terms};
use midfuzz_core::outcome::{Entry, Happened};
use midfuzz_core::recording;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Past this, a new stream waits to be accepted, and a new sender takes the place of the one that is quiet longest.
const MOST_CONNECTIONS: usize = 500;
/// A side is not read while this much waits for the other.
const MOST_UNSENT: usize = 256 << 10;
/// How long the start of a message that is to be changed waits for more.
const HOLD: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_millis(20);
/// A peer that is silent for this many reply timeouts after its message was changed awaits a reply that will not come.
const STRANDED: u32 = 5;
/// A sender of datagrams is forgotten after this long.
const SENDER_LIFE: Duration = Duration::from_secs(30);
/// In a run, a stretch ends at the first break between messages after these bytes, reads, or time since its first edit.
const STRETCH: (usize, usize, Duration) = (256 << 10, 200, Duration::from_secs(5));

/// A connection or a stretch that is over.
pub(super) struct Finished {
    pub(super) passed: Passed,
    pub(super) picks: Vec<Case>,
    /// When the target was last sent something.
    pub(super) sent: Instant,
    /// Why the target did not get all of it.
    pub(super) shortfall: Option<String>,
    pub(super) refused: bool,
    /// The target neither answered the last message nor closed.
    pub(super) ignored: bool,
    /// The recording met its limit before the connection ended.
    pub(super) cut: bool,
}

struct Connection<'a> {
    passage: Passage<'a>,
    picks: Vec<Case>,
    opened: Instant,
    active: Instant,
    sent: Instant,
    changed: Option<Instant>,
    unanswered: bool,
    /// The last message to the target was a changed one.
    ends_changed: bool,
    /// The target has said nothing on it, and that has raised no doubt yet.
    unserved: bool,
    refusal: Option<String>,
    was_reset: bool,
}

pub(super) struct Traffic<'a> {
    pub(super) chooser: Chooser,
    pub(super) finished: Vec<Finished>,
    /// When the target last sent anything.
    pub(super) heard: Instant,
    /// No more connections are taken.
    pub(super) closing: bool,
    /// Why a connection last failed, for the user.
    pub(super) trouble: Option<String>,
    terms: Terms<'a>,
    /// How long a changed connection may be silent. `None` when recording, which ends no connection early.
    patience: Option<Duration>,
    board: Switchboard,
    connections: BTreeMap<usize, Connection<'a>>,
    accepted: usize,
}

impl<'a> Traffic<'a> {
    pub(super) fn new(door: Door, terms: Terms<'a>, chooser: Chooser, patience: Option<Duration>) -> Traffic<'a> {
        let (board, connections) = (Switchboard::standing(door.framing, door.listener), BTreeMap::new());
        let (finished, heard) = (Vec::new(), Instant::now());
        Traffic {
            chooser,
            finished,
            heard,
            closing: false,
            trouble: None,
            terms,
            patience,
            board,
            connections,
            accepted: 0,
        }
    }

    pub(super) fn open(&self) -> usize {
        self.connections.len()
    }

    pub(super) fn is_datagram(&self) -> bool {
        self.terms.framing == Framing::Datagram
    }

    /// Waits a moment for traffic, and deals with it. With `most` connections open, no other is taken.
    /// True if the supervisor had news.
    pub(super) fn pump(&mut self, rig: &mut Rig, most: usize) -> Result<bool> {
        let most = if self.closing { 0 } else { most };
        // The listener also brings the datagrams of the senders that it knows.
        let accept = self.is_datagram() || self.open() < most.min(MOST_CONNECTIONS);
        let holding = self.connections.values().any(|connection| connection.passage.is_holding());
        self.board.throttle(MOST_UNSENT);
        let woke = rig.poll_beside(&mut self.board, if holding { HOLD / 4 } else { TICK }, accept)?;
        let polled = Instant::now();
        while let Some(notice) = self.board.next_notice() {
            match notice {
                Notice::Accepted { link, .. } if self.open() < most => self.accept(rig, link),
                Notice::Accepted { .. } => {}
                Notice::Event(event) => self.take(rig, event),
            }
        }
        for channel in self.connections.keys().copied().collect::<Vec<_>>() {
            self.review(rig, channel, polled);
        }
        Ok(woke)
    }

    /// Whether a new connection has waited this long for its first reply, with the target silent on all. Each counts once.
    pub(super) fn starves(&mut self, time: Duration) -> bool {
        let mut waiting = self.connections.values_mut().filter(|each| each.unanswered && each.sent > self.heard);
        waiting.any(|each| each.sent.elapsed() >= time && std::mem::take(&mut each.unserved))
    }

    /// Ends every connection.
    pub(super) fn hang_up(&mut self) {
        while let Some(&channel) = self.connections.keys().next() {
            self.end(channel);
        }
        self.board.hang_up();
    }

    fn accept(&mut self, rig: &mut Rig, link: Box<dyn Link>) {
        let quietest = self.connections.iter().min_by_key(|(_, each)| each.active).map(|(channel, _)| *channel);
        if let Some(quietest) = quietest.filter(|_| self.open() >= MOST_CONNECTIONS) {
            self.end(quietest);
        }
        self.accepted += 1;
        let (channel, now) = (self.accepted, Instant::now());
        let connection = Connection {
            passage: Passage::new(self.terms, channel),
            picks: Vec::new(),
            opened: now,
            active: now,
            sent: now,
            changed: None,
            unanswered: false,
            ends_changed: false,
            unserved: true,
            refusal: None,
            was_reset: false,
        };
        self.board.attach(channel, Side::Client, link);
        self.connections.insert(channel, connection);
        self.tell(rig, channel, Event::Quiet);
    }

    fn take(&mut self, rig: &mut Rig, event: Event) {
        let (Event::Received { channel, from: by, .. }
        | Event::Closed { channel, by }
        | Event::Reset { channel, by }
        | Event::Upgraded { channel, by, .. }
        | Event::Failed { channel, by, .. }
        | Event::Refused { channel, by, .. }) = event
        else {
            return;
        };
        let Some(connection) = self.connections.get_mut(&channel) else { return };
        connection.active = Instant::now();
        match &event {
            Event::Refused { reason, .. } => {
                connection.refusal = Some(format!("the {by} cannot be reached: {reason}"));
                self.trouble.clone_from(&connection.refusal);
            }
            Event::Failed { reason, .. } => self.trouble = Some(reason.clone()),
            Event::Received { .. } if by == self.terms.target => {
                (self.heard, connection.unserved) = (connection.active, false)
            }
            Event::Received { .. } => {
                (connection.sent, connection.unanswered, connection.ends_changed) = (connection.active, true, false)
            }
            _ => {}
        }
        connection.unanswered &= by != self.terms.target;
        connection.was_reset |= matches!(event, Event::Reset { .. } | Event::Refused { .. } | Event::Failed { .. });
        self.tell(rig, channel, event);
    }

    fn tell(&mut self, rig: &mut Rig, channel: usize, event: Event) -> Option<()> {
        let Connection { passage, picks, opened, active, changed, ends_changed, .. } =
            self.connections.get_mut(&channel)?;
        let (made, micros) = (picks.len(), opened.elapsed().as_micros() as u64);
        passage.handle(
            micros,
            event,
            &mut Choosing { chooser: &mut self.chooser, connection: channel, picks, offered: None },
        );
        if picks.len() > made {
            (*active, *ends_changed) = (Instant::now(), true);
            changed.get_or_insert(*active);
        }
        // A host that is out of ports or descriptors costs this connection alone.
        if passage.take_commands().into_iter().any(|command| rig.run_beside(&mut self.board, command).is_err()) {
            self.end(channel);
        }
        Some(())
    }

    /// Silence counts only up to `polled`, so that time spent on other connections is never taken for it.
    fn review(&mut self, rig: &mut Rig, channel: usize, polled: Instant) -> Option<()> {
        let (target, is_datagram) = (self.terms.target, self.is_datagram());
        let connection = self.connections.get_mut(&channel)?;
        let (passage, silence) = (&connection.passage, polled.saturating_duration_since(connection.active));
        let is_overdue = connection.changed.is_some() && self.patience.is_some_and(|patience| silence >= patience);
        let is_stranded =
            connection.ends_changed && self.patience.is_some_and(|patience| silence >= patience * STRANDED);
        let is_gone = if is_datagram { silence >= SENDER_LIFE } else { is_stranded };
        let sides = [Side::Client, Side::Server];
        if sides.iter().all(|&side| passage.has_closed(side) && !self.board.owes(channel, side)) {
            if !connection.was_reset {
                self.board.release(channel);
            }
            self.end(channel);
        } else if passage.is_holding() && silence >= HOLD {
            self.tell(rig, channel, Event::Quiet);
        } else if is_gone || (is_overdue && passage.has_closed(target.other())) {
            self.end(channel);
        } else if is_overdue && connection.unanswered && !is_datagram {
            // The target waits for the rest of the changed message, and its peer might wait for ever.
            connection.active = polled;
            self.tell(rig, channel, Event::Closed { channel, by: target.other() });
        } else if passage.is_full() {
            self.finished.extend(connection.conclude(None, false, true));
        } else if self.patience.is_some() && !sides.iter().any(|&side| passage.has_closed(side)) {
            let ((bytes, reads), (most_bytes, most_reads, longest)) = (passage.size(), STRETCH);
            let age = connection.changed.map_or(Duration::ZERO, |changed| changed.elapsed());
            let is_settled = is_overdue || (connection.changed.is_some() && is_datagram && !connection.unanswered);
            let is_due = age >= longest || bytes >= most_bytes || reads >= most_reads;
            // A stretch ends with the target's answer where it can, and at twice those limits where there is none.
            let must_end = bytes >= most_bytes * 2 || reads >= most_reads * 2 || age >= longest * 2;
            if (is_settled || must_end || (is_due && !connection.unanswered)) && !self.board.owes(channel, target) {
                let passed = connection.passage.turn_page(connection.opened.elapsed().as_micros() as u64)?;
                connection.unanswered &= is_overdue;
                self.finished.extend(connection.conclude(Some(passed), false, false));
            }
        }
        Some(())
    }

    fn end(&mut self, channel: usize) {
        let Some(mut connection) = self.connections.remove(&channel) else { return };
        let unsent = connection.unanswered && self.board.owes(channel, self.terms.target);
        let cut = connection.passage.is_full();
        self.finished.extend(connection.conclude(None, unsent, cut));
        for to in [Side::Client, Side::Server] {
            _ = self.board.run(Command::Abort { channel, to });
        }
    }
}

impl Finished {
    /// Whether none of it reached the target. A datagram is refused when the target has died of the one before it.
    pub(super) fn was_turned_away(&self) -> bool {
        let reads =
            self.passed.recording.events.iter().filter(|event| matches!(event.what, recording::Traffic::Data(_)));
        let is_datagram = |entry: &Entry| matches!(entry.what, Happened::Opened { framing: Framing::Datagram, .. });
        self.refused && !(self.passed.transcript.entries.first().is_some_and(is_datagram) && reads.count() > 1)
    }
}

impl Connection<'_> {
    /// With no `stretch`, it takes the rest of the recording.
    fn conclude(&mut self, stretch: Option<Passed>, unsent: bool, cut: bool) -> Option<Finished> {
        let passed = stretch.or_else(|| self.passage.finish(self.opened.elapsed().as_micros() as u64));
        let (picks, refused) = (std::mem::take(&mut self.picks), self.refusal.is_some());
        let stopped = || unsent.then(|| "the target stopped reading before the end of the message".into());
        let shortfall = self.refusal.clone().or_else(stopped);
        self.changed = None;
        Some(Finished { passed: passed?, picks, sent: self.sent, shortfall, refused, ignored: self.unanswered, cut })
    }
}
