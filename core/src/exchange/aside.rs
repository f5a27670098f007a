//! What a case does between the steps of its conversation: it inserts messages, waits, closes or resets.
//!
//! The conversation stands still meanwhile. A live peer's messages are held, and it does not hear the replies to what
//! it never sent, so that it can go on afterwards.

use super::lane::{Lane, Slot};
use super::send::harm;
use super::{Command, Event, Exchange, Phase, Shortfall, Wait};
use crate::case::{Change, Edit};
use crate::framer::Framed;
use crate::insert::{Insert, MAX_TIMES, Origin};
use crate::outcome::Happened;
use crate::script::Drive;
use crate::tree::Message;
use crate::{Bytes, Name};
use std::collections::VecDeque;

/// The longest that one edit waits, in milliseconds.
pub const MAX_DELAY: u64 = 600_000;

#[derive(Default)]
pub(super) struct Asides<'a> {
    /// The edits that are still to be made, in order.
    due: VecDeque<&'a Edit>,
    /// How often the first of them has been sent.
    sent: usize,
    awaited: Option<Awaited>,
    /// The channel and name of the inserted message to which replies now belong.
    asked: Option<(usize, Name)>,
    /// The case inserts messages, so from its first edit on each message waits for the replies to the last.
    pub(super) in_step: bool,
    /// The live peer goes no further, so the edits that are left no longer wait for their steps.
    stalled: bool,
    held: VecDeque<Held>,
    /// What the live peer said at the steps that are to be sent again.
    spoken: Vec<(usize, Message, Bytes)>,
}

#[derive(Clone, Copy)]
enum Awaited {
    Rest,
    Time(u64),
}

enum Held {
    Event(Event),
    Message(usize, Box<Framed>),
}

impl<'a> Asides<'a> {
    pub(super) fn new(edits: &'a [Edit], steps: usize) -> Asides<'a> {
        let mut due: Vec<&Edit> = edits.iter().filter(|edit| edit.change.is_aside() && edit.step < steps).collect();
        due.sort_by_key(|edit| edit.step);
        let in_step = due.iter().any(|edit| matches!(edit.change, Change::Insert(_)));
        Asides { due: due.into(), in_step, ..Asides::default() }
    }

    pub(super) fn waits(&self) -> Option<Wait> {
        self.awaited.map(|awaited| match awaited {
            Awaited::Rest => Wait::Quiet,
            Awaited::Time(micros) => Wait::Until(micros),
        })
    }

    /// Whether what the target now says on the channel answers an inserted message.
    pub(super) fn is_asking(&self, channel: usize) -> bool {
        self.asked.as_ref().is_some_and(|(asked, _)| *asked == channel)
    }

    pub(super) fn note_spoken(&mut self, step: usize, message: &Message, bytes: &Bytes) {
        let copies = |edit: &&Edit| matches!(&edit.change, Change::Insert(it) if it.origin == Origin::Step(step));
        if self.due.iter().any(copies) {
            self.spoken.push((step, message.clone(), bytes.clone()));
        }
    }
}

impl Exchange<'_> {
    /// Makes the edits whose steps have passed. True if the conversation has to wait.
    pub(super) fn step_aside(&mut self) -> bool {
        while self.phase == Phase::Talking {
            match self.asides.awaited {
                Some(Awaited::Rest) if !self.quiet && !self.has_heard_all() => return true,
                Some(Awaited::Time(micros)) if self.now < micros => return true,
                _ => (self.asides.awaited, self.asides.asked) = (None, None),
            }
            let Some(edit) = self.next_aside() else { break };
            let channel = self.script.conversation.steps[edit.step].channel;
            let (target, peer) = (self.target, self.target.other());
            let lane = self.lanes.get(channel).and_then(Option::as_ref);
            let is_open = lane.is_some_and(|lane| !lane.closed[target as usize] && !lane.closed[peer as usize]);
            match &edit.change {
                _ if !is_open && !self.edited => {
                    self.give_up(Shortfall::Unsendable("the connection is closed by then".into()));
                }
                _ if !is_open => {}
                Change::Insert(_) if !self.quiet && !self.speaks_first(channel) => {
                    self.asides.awaited = Some(Awaited::Rest);
                    continue;
                }
                Change::Insert(insert) => {
                    self.edited = true;
                    if let Err(why) = self.insert(channel, insert) {
                        self.give_up(Shortfall::Unsendable(why));
                    }
                    self.asides.sent += 1;
                    if self.asides.sent < insert.times.min(MAX_TIMES) {
                        continue;
                    }
                }
                Change::Delay(millis) => {
                    self.asides.awaited = Some(Awaited::Time(self.now + millis.min(&MAX_DELAY) * 1000));
                }
                Change::Reset => self.reset(channel),
                _ => self.close(channel, peer, Happened::Closed),
            }
            self.edited |= is_open;
            self.asides.sent = 0;
            self.asides.due.pop_front();
        }
        false
    }

    /// Whether the target has closed every channel that it could still speak on.
    fn has_heard_all(&self) -> bool {
        let is_closed = |lane: &Lane| lane.closed[self.target as usize];
        self.drive == Drive::Replay && self.relays.is_empty() && self.lanes.iter().flatten().all(is_closed)
    }

    /// Whether all that has happened is the opening of this channel, on which the recorded target had no greeting.
    fn speaks_first(&self, channel: usize) -> bool {
        let mut steps = self.script.conversation.steps.iter().filter(|step| step.channel == channel);
        self.drive == Drive::Replay
            && self.entries.len() == 1
            && steps.nth(1).is_some_and(|step| step.by != self.target && step.said().is_some())
    }

    /// For the live drive: makes the edits that are due, and then passes on what was held for them.
    pub(super) fn step_aside_live(&mut self) {
        while !self.step_aside() && self.phase == Phase::Talking {
            let mut later = std::mem::take(&mut self.asides.held);
            match later.pop_front() {
                Some(Held::Event(event)) => self.react(event),
                Some(Held::Message(channel, framed)) => self.pass_on(channel, vec![*framed]),
                None => return,
            }
            self.asides.held.append(&mut later);
        }
    }

    /// Keeps an event of the live peer's for later, if the conversation stands still. Otherwise gives it back.
    pub(super) fn hold(&mut self, event: Event) -> Option<Event> {
        let steps = &self.script.conversation.steps;
        let (by, ends) = match &event {
            _ if self.drive != Drive::Live || self.phase != Phase::Talking => return Some(event),
            Event::Received { from: by, .. } | Event::Upgraded { by, .. } => (*by, false),
            Event::Closed { channel, by } | Event::Reset { channel, by } => {
                (*by, self.asides.due.front().is_some_and(|edit| steps[edit.step].channel == *channel))
            }
            Event::PeerEnded => (self.target.other(), true),
            _ => return Some(event),
        };
        if by == self.target || !(self.stands_still() || (ends && self.stall())) {
            return Some(event);
        }
        self.asides.held.push_back(Held::Event(event));
        None
    }

    pub(super) fn hold_message(&mut self, channel: usize, framed: Framed) {
        self.asides.held.push_back(Held::Message(channel, Box::new(framed)));
    }

    pub(super) fn stands_still(&self) -> bool {
        self.asides.awaited.is_some() || self.next_aside().is_some()
    }

    /// The live peer will say no more. True if edits are left to make without it.
    pub(super) fn stall(&mut self) -> bool {
        self.asides.stalled |= self.edited;
        self.next_aside().is_some()
    }

    /// Nothing more is done between steps.
    pub(super) fn forgo_asides(&mut self) {
        self.asides = Asides::default();
    }

    /// A reply to an inserted message gives a binding its value, if the recorded one answered a message of that name.
    pub(super) fn take_aside(&mut self, channel: usize, reply: &Framed) {
        let script = self.script;
        self.lane(channel).has_asides = true;
        let asked = self.asides.asked.as_ref().map(|(_, name)| name);
        for (binding, value) in script.bindings.iter().zip(&mut self.bound) {
            let request = script.conversation.request_of(binding.from_step).map(|said| &said.message.name);
            if request == asked && script.expected.get(binding.from_step).is_some_and(|it| it.fits(&reply.message)) {
                *value = binding.read(&reply.message, &reply.bytes).or(value.take());
            }
        }
    }

    fn insert(&mut self, channel: usize, insert: &Insert) -> Result<(), String> {
        let (script, codec) = (self.script, &*self.script.codec);
        let unmade = |error| format!("the edit cannot be made: {error}");
        let mut said = insert.original(script, &mut self.lane(channel).framer.variables).map_err(unmade)?;
        match self.asides.spoken.iter().find(|(step, ..)| insert.origin == Origin::Step(*step)) {
            Some((_, message, bytes)) => said = (message.clone(), bytes.clone()),
            None => {
                if let Some(bytes) = self.bind(&said.0, &insert.carries(script))? {
                    said = (script.parse_like(&said.0, &bytes), bytes);
                }
            }
        }
        let (message, mut bytes) = self.announce(&said.0).unwrap_or(said);
        if !insert.edits.is_empty() || !script.repairs.is_empty() {
            let Some(made) = self.make(&message, &Vec::from_iter(&insert.edits)) else { return Ok(()) };
            bytes = made.bytes;
        }
        let is_recorded = matches!(insert.origin, Origin::Step(_));
        if self.spare_target && message.destructive && !is_recorded {
            return Err("the edit makes a destructive message".into());
        } else if let Some(harm) = self.spare_target.then(|| harm(codec, &message, bytes.clone())).flatten() {
            return Err(format!("the edit makes {harm}"));
        }
        self.lane(channel).unanswered = true;
        let edited = (!insert.edits.is_empty()).then_some(&bytes);
        let (name, states) = (insert.name.clone(), self.follow(channel, &message, edited));
        self.asides.asked = Some((channel, name.clone()));
        self.note(
            channel,
            message.from,
            Happened::Said { name, bytes: bytes.clone(), step: None, edited: true, states },
        );
        self.commands.push_back(Command::Write { channel, to: self.target, bytes });
        (self.asides.awaited, self.quiet) = (Some(Awaited::Rest), false);
        Ok(())
    }

    fn reset(&mut self, channel: usize) {
        let (target, peer) = (self.target, self.target.other());
        let lane = self.lane(channel);
        (lane.closed, lane.is_reset) = ([true; 2], true);
        self.commands.push_back(Command::Abort { channel, to: target });
        if self.drive == Drive::Live {
            self.commands.push_back(Command::Abort { channel, to: peer });
        }
        self.quiet = false;
        self.note(channel, peer, Happened::Reset);
    }
}

impl<'a> Exchange<'a> {
    fn next_aside(&self) -> Option<&'a Edit> {
        self.asides.due.front().copied().filter(|edit| match self.drive {
            Drive::Replay => edit.step < self.cursor,
            Drive::Live => self.asides.stalled || self.slots[edit.step] != Slot::Due,
        })
    }
}
