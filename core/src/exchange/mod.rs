//! Steps one case. Events go in and commands come out; the caller owns the sockets, the processes and the clock.
//!
//! A channel has two ends. One is the target. The other is its peer: a real program in the live drive, where the
//! exchange passes messages on, and the recording in the replay drive, where it plays them. Both drives frame what the
//! target says, match it against the baseline and make edits in the same way.
//!
//! The caller's loop: run each [`Command`]; ask what the exchange [`Wait`]s for; report the next [`Event`].
//! Before the edit a reply is owed, and only a timeout gives up on it. After the edit nothing is owed, and the caller
//! says `Quiet` as soon as it can tell that nothing more will come.

mod announce;
mod aside;
mod follow;
mod hooks;
mod lane;
mod live;
mod passage;
mod replay;
mod send;
mod upgrade;

pub use aside::MAX_DELAY;
pub use passage::{Editor, Passage, Passed, Terms};

use crate::case::Edit;
use crate::codec::Framing;
use crate::conversation::Action;
use crate::finding::Symptom;
use crate::outcome::{Answer, Difference, Entry, Happened, Transcript};
use crate::recording::Handshake;
use crate::script::{Drive, Expected, Script};
use crate::tree::Value;
use crate::{Bytes, Side};
use aside::Asides;
use lane::{Lane, Slot};
use std::collections::VecDeque;

/// A target that says more than this in one case is not listened to any further.
const MAX_HEARD_BYTES: usize = 64 << 20;
const MAX_ENTRIES: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    Received {
        channel: usize,
        from: Side,
        bytes: Bytes,
    },
    /// That end sends no more.
    Closed {
        channel: usize,
        by: Side,
    },
    Reset {
        channel: usize,
        by: Side,
    },
    /// That end could not be reached.
    Refused {
        channel: usize,
        by: Side,
        reason: String,
    },
    /// A client has made its offer in a TLS handshake, or a server has finished one with this choice.
    Upgraded {
        channel: usize,
        by: Side,
        handshake: Handshake,
    },
    /// That end was reached, but TLS with it has failed.
    Failed {
        channel: usize,
        by: Side,
        reason: String,
    },
    /// The transport has made progress that carries no bytes of the conversation, so all is not quiet.
    Stirred {
        by: Side,
    },
    /// The transport cannot carry a message of this size, and sent none of it.
    TooLarge {
        channel: usize,
        limit: usize,
    },
    /// Nothing more will come until something is sent.
    Quiet,
    /// As `Quiet`, but the live peer has another program to start, so the case goes on.
    Paused,
    TimedOut,
    /// The time of a [`Wait::Until`] has come.
    Woke,
    /// The live peer's programs have ended.
    PeerEnded,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Connect {
        channel: usize,
        to: Side,
        endpoint: usize,
    },
    Write {
        channel: usize,
        to: Side,
        bytes: Bytes,
    },
    /// Half-close, once all is written.
    Shutdown {
        channel: usize,
        to: Side,
    },
    Abort {
        channel: usize,
        to: Side,
    },
    /// Once all is written: to a server, start a TLS handshake with this offer; to a client, answer with this choice.
    Upgrade {
        channel: usize,
        to: Side,
        handshake: Handshake,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Something that is owed. `Quiet` is of no use.
    Owed,
    /// Something that may never come.
    Quiet,
    /// This time, in microseconds from the start of the case.
    Until(u64),
    /// The case is over.
    Nothing,
}

/// Why a case did not get its edit to the target.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortfall {
    /// The conversation went wrong before the edit. `step` is where.
    Astray { step: Option<usize>, reason: String },
    /// The edit cannot be sent, whatever the target does.
    Unsendable(String),
}

#[derive(Debug)]
pub struct Ending {
    pub shortfall: Option<Shortfall>,
    pub answer: Answer,
    /// The target took in the last thing that it was sent on each channel: it closed the stream, or answered the datagram.
    pub acknowledged: bool,
    pub differences: Vec<Difference>,
    pub transcript: Transcript,
    /// Where the target broke the chart after the edit, in order.
    pub breaches: Vec<Symptom>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Talking,
    /// Every stream has been half-closed, and the target's own closes are awaited.
    Closing,
    Over,
}

pub struct Exchange<'a> {
    script: &'a Script,
    edits: &'a [Edit],
    drive: Drive,
    target: Side,
    spare_target: bool,
    relays: &'a [u16],
    /// Each port that a message has named, with who named it.
    announced: Vec<(Side, u16)>,
    now: u64,
    phase: Phase,
    lanes: Vec<Option<Lane<'a>>>,
    /// What has become of each step.
    slots: Vec<Slot>,
    /// The replay drive's next step.
    cursor: usize,
    /// The last thing sent has no reply or `Quiet` after it yet: its step, if it has one.
    unsettled: Option<usize>,
    /// `Quiet` was the last event, and nothing has been sent since.
    quiet: bool,
    edited: bool,
    asides: Asides<'a>,
    /// A hook can come after the target's last word or close, so only `Quiet` ends the case.
    hooked: bool,
    /// The value of each binding in this case.
    bound: Vec<Option<Value>>,
    heard: usize,
    commands: VecDeque<Command>,
    shortfall: Option<Shortfall>,
    differences: Vec<Difference>,
    entries: Vec<Entry>,
    breaches: Vec<Symptom>,
}

impl<'a> Exchange<'a> {
    /// With `spare_target`, an edit that turns a message into a destructive one is not sent.
    /// A live exchange over a conversation with no steps passes everything on as it comes, which serves for recording.
    pub fn new(script: &'a Script, edits: &'a [Edit], drive: Drive, spare_target: bool) -> Exchange<'a> {
        Exchange::with_relays(script, edits, drive, spare_target, &[])
    }

    /// `relays` are ports on loopback at which the caller listens, for messages that name a port.
    pub fn with_relays(
        script: &'a Script,
        edits: &'a [Edit],
        drive: Drive,
        spare_target: bool,
        relays: &'a [u16],
    ) -> Exchange<'a> {
        let mut exchange = Exchange {
            script,
            edits,
            drive,
            target: script.conversation.target,
            spare_target,
            relays,
            announced: Vec::new(),
            now: 0,
            phase: Phase::Talking,
            lanes: Vec::new(),
            slots: vec![Slot::Due; script.conversation.steps.len()],
            cursor: 0,
            unsettled: None,
            quiet: false,
            edited: false,
            asides: Asides::new(edits, script.conversation.steps.len()),
            hooked: false,
            bound: vec![None; script.bindings.len()],
            heard: 0,
            commands: VecDeque::new(),
            shortfall: None,
            differences: Vec::new(),
            entries: Vec::new(),
            breaches: Vec::new(),
        };
        exchange.advance();
        exchange
    }

    /// A real program has opened a channel. Gives its number: that of the next recorded channel to the same endpoint.
    pub fn accept(&mut self, micros: u64, by: Side, endpoint: usize, framing: Framing) -> usize {
        self.now = micros;
        let steps = &self.script.conversation.steps;
        let recorded = (0..steps.len()).find(|&at| {
            let same = matches!(steps[at].action, Action::Open { endpoint: recorded, .. } if recorded == endpoint);
            same && steps[at].by == by && self.slots[at] == Slot::Due
        });
        let unused = steps.iter().map(|step| step.channel + 1).max().unwrap_or(0).max(self.lanes.len());
        let channel = recorded.map_or(unused, |at| steps[at].channel);
        self.open(channel, by, endpoint, framing);
        if let Some(at) = recorded {
            self.slots[at] = Slot::Done;
        }
        if recorded.is_some_and(|at| self.script.drops(self.edits, at)) {
            self.edited = true;
            self.lane(channel).closed = [true; 2];
            self.commands.push_back(Command::Abort { channel, to: by });
        } else if self.drive == Drive::Live {
            self.commands.push_back(Command::Connect { channel, to: by.other(), endpoint });
        }
        self.advance();
        channel
    }

    /// `micros` counts from the start of the case.
    pub fn handle(&mut self, micros: u64, event: Event) {
        self.now = micros;
        self.quiet = matches!(event, Event::Quiet | Event::Paused);
        if let Some(event) = self.hold(event) {
            self.react(event);
        }
        self.advance();
    }

    fn react(&mut self, event: Event) {
        match event {
            _ if self.phase == Phase::Over => {}
            Event::Received { channel, from, bytes } if from == self.target => self.hear(channel, bytes),
            Event::Received { channel, bytes, .. } => self.relay(channel, bytes),
            Event::Closed { channel, by } => self.close(channel, by, Happened::Closed),
            Event::Reset { channel, by } => self.close(channel, by, Happened::Reset),
            Event::Upgraded { channel, by, handshake } => self.upgraded(channel, by, handshake),
            Event::Stirred { .. } | Event::Woke => {}
            Event::Failed { reason, .. } if !self.edited => self.go_astray(None, reason),
            Event::Refused { channel, by, reason } | Event::Failed { channel, by, reason } if self.edited => {
                self.lane(channel).refused = Some(reason);
                self.close(channel, by, Happened::Reset);
            }
            Event::Refused { by, reason, .. } | Event::Failed { by, reason, .. } => {
                self.go_astray(None, format!("the {by} cannot be reached: {reason}"))
            }
            Event::TooLarge { limit, .. } => {
                self.give_up(Shortfall::Unsendable(format!("a datagram holds at most {limit} bytes")));
            }
            Event::Quiet | Event::TimedOut if self.phase == Phase::Closing => self.phase = Phase::Over,
            Event::Paused => self.settle(),
            Event::Quiet => {
                self.settle();
                if self.drive == Drive::Live && self.edited && self.quiet && !self.stands_still() && !self.stall() {
                    self.wind_up();
                }
            }
            Event::TimedOut => self.time_out(),
            Event::PeerEnded => self.wind_up(),
        }
    }

    pub fn next_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    pub fn waits(&self) -> Wait {
        match (self.phase, self.drive) {
            (Phase::Over, _) => Wait::Nothing,
            (Phase::Closing, _) => Wait::Quiet,
            (Phase::Talking, Drive::Replay) => self.asides.waits().unwrap_or_else(|| self.replay_waits()),
            (Phase::Talking, Drive::Live) => self.asides.waits().unwrap_or_else(|| self.live_waits()),
        }
    }

    /// Whether the first edit has been made.
    pub fn is_edited(&self) -> bool {
        self.edited
    }

    /// Whether the conversation is over, and only the target's closes are awaited.
    pub fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    pub fn finish(mut self) -> Ending {
        for channel in self.channels() {
            let framed = self.lanes[channel].as_mut().map(|lane| lane.framer.flush(&*self.script.codec, self.target));
            self.take_replies(channel, framed.unwrap_or_default());
        }
        if self.shortfall.is_none() && !self.edited {
            self.shortfall = self.first_step_missed();
        }
        let lanes = || self.lanes.iter().flatten();
        let missed = |at: &usize| self.is_owed(*at) && matches!(self.slots[*at], Slot::Due | Slot::Missed);
        let answer = match (0..self.slots.len()).find(missed) {
            _ if self.shortfall.is_some() => Answer::Undelivered,
            _ if self.slots.contains(&Slot::Other) || lanes().any(Lane::has_news) => Answer::Other,
            None => Answer::Usual,
            Some(at) => match self.lanes.get(self.script.conversation.steps[at].channel) {
                Some(Some(lane)) if lane.hung_up => Answer::Closed,
                _ => Answer::Silent,
            },
        };
        let acknowledged = self.heard <= MAX_HEARD_BYTES && lanes().all(|lane| lane.acknowledged(self.target));
        let (shortfall, differences) = (self.shortfall, self.differences);
        let (transcript, breaches) = (Transcript { entries: self.entries }, self.breaches);
        Ending { shortfall, answer, acknowledged, differences, transcript, breaches }
    }

    /// For a case whose edit was never made, or that has none: the first message that did not pass as recorded.
    fn first_step_missed(&self) -> Option<Shortfall> {
        let steps = &self.script.conversation.steps;
        let end = self.edits.iter().map(|edit| edit.step + 1).min().unwrap_or(steps.len()).min(steps.len());
        let needed = |at: &usize| steps[*at].said().is_some() && self.script.expected[*at] != Expected::Optional;
        let edited = |at: &usize| self.edits.iter().any(|edit| edit.step == *at);
        match (0..end).filter(|at| needed(at) || edited(at)).find(|&at| self.slots[at] != Slot::Done) {
            Some(step) => Some(Shortfall::Astray { step: Some(step), reason: self.explain_absence(step) }),
            None if self.edits.is_empty() => None,
            None => Some(Shortfall::Unsendable("the edit names no message that is sent to the target".into())),
        }
    }

    fn advance(&mut self) {
        if self.phase == Phase::Talking && self.drive == Drive::Replay {
            self.play();
        } else if self.phase == Phase::Talking {
            self.step_aside_live();
        }
        let target = self.target;
        let is_acknowledged = || self.lanes.iter().flatten().all(|lane| lane.acknowledged(target));
        if self.phase == Phase::Closing && !self.hooked && is_acknowledged() {
            self.phase = Phase::Over;
        }
    }

    /// Nothing more will come as things stand, so a message with no end of its own has ended.
    fn settle(&mut self) {
        self.unsettled = None;
        for channel in self.channels() {
            let (codec, target) = (&*self.script.codec, self.target);
            let framed = self.lane(channel).framer.pause(codec, target);
            self.take_replies(channel, framed);
            self.lane(channel).in_flight = 0;
        }
        if self.drive == Drive::Live {
            self.settle_live();
        }
    }

    fn time_out(&mut self) {
        if (self.drive == Drive::Replay || self.stands_still()) && self.waits() == Wait::Quiet {
            self.quiet = true;
            self.settle();
        } else if self.edited {
            self.wind_up();
        } else {
            self.phase = Phase::Over;
        }
    }

    /// Half-closes every stream, so that the target's own close shows that it has dealt with everything.
    fn wind_up(&mut self) {
        if self.phase != Phase::Talking {
            return;
        }
        self.forgo_asides();
        for channel in self.channels() {
            self.close(channel, self.target.other(), Happened::Closed);
        }
        if self.phase == Phase::Talking {
            self.phase = Phase::Closing;
        }
    }

    fn go_astray(&mut self, step: Option<usize>, reason: String) {
        self.give_up(Shortfall::Astray { step, reason });
    }

    fn give_up(&mut self, shortfall: Shortfall) {
        self.shortfall.get_or_insert(shortfall);
        self.phase = Phase::Over;
    }

    fn note(&mut self, channel: usize, by: Side, what: Happened) -> usize {
        self.entries.push(Entry { micros: self.now, channel, by, what });
        if self.entries.len() > MAX_ENTRIES + self.slots.len() {
            self.phase = Phase::Over;
        }
        self.entries.len() - 1
    }
}
