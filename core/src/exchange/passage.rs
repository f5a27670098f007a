//! The exchange for a channel that has no recording yet, because it is being made: a standing proxy's.
//!
//! It takes the same events and gives the same commands. Its steps come from the code that frames any recording, as the
//! bytes pass, so an edit names the step that the finished recording will have. Whether a message is to be changed is
//! settled before it comes, and only such a one is held back until it is whole.

use super::send::harm;
use super::{Command, Event};
use crate::case::{Change, Edit};
use crate::chart::Chart;
use crate::codec::{Codec, Framing};
use crate::conversation::{Action, Conversation, Lane, Said};
use crate::outcome::{Entry, Happened, Transcript};
use crate::recording::{Captured, Recording, Traffic};
use crate::{Bytes, Side, edit};

/// How many offers one message gets, if they cannot be made.
const OFFERS: usize = 8;
/// The most that UDP carries over IPv4.
const MOST_IN_DATAGRAM: usize = 65_507;
/// The opening of a channel, which is repeated at the head of each later recording of it, ends at either of these.
const OPENING_MESSAGES: usize = 2;
const OPENING_BYTES: usize = 64 << 10;

/// Decides what becomes of the messages on their way to the target.
pub trait Editor {
    /// Whether to change the channel's `nth` message. Asked again, it gives the same answer.
    fn picks(&self, nth: usize) -> bool;

    /// Edits for a message that was picked. Their steps are of no account.
    fn offer(&mut self, said: &Said, framing: Framing) -> Option<Vec<Edit>>;

    /// The last offer was made.
    fn taken(&mut self);
}

/// What all the channels of one proxy share.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub codec: &'a dyn Codec,
    pub chart: Option<&'a dyn Chart>,
    pub target: Side,
    pub framing: Framing,
    /// As for [`Exchange::new`](super::Exchange::new).
    pub spare_target: bool,
    /// The most bytes and reads in one recording. Past either, all passes unchanged and unrecorded.
    pub most: (usize, usize),
}

/// A channel, or a stretch of a long one.
pub struct Passed {
    /// As each side sent it. It has no name.
    pub recording: Recording,
    pub edits: Vec<Edit>,
    pub transcript: Transcript,
}

pub struct Passage<'a> {
    terms: Terms<'a>,
    channel: usize,
    page: Page<'a>,
    /// How many messages have gone to the target.
    sent: usize,
    /// How many bytes of the peer's unfinished message have gone on already.
    ahead: usize,
    is_full: bool,
    closed: [bool; 2],
    commands: Vec<Command>,
}

/// The recording that is being made.
struct Page<'a> {
    passed: Passed,
    /// Holds only the steps that have not been dealt with.
    conversation: Conversation,
    lanes: Vec<Lane<'a>>,
    steps: usize,
    bytes: usize,
    /// How many events make the opening.
    opening: usize,
    /// Bytes have come, beyond a repeated opening.
    has_news: bool,
}

impl<'a> Page<'a> {
    fn new(target: Side) -> Page<'a> {
        let recording = Recording { name: String::new(), target, events: Vec::new() };
        Page {
            conversation: Conversation { name: String::new(), target, steps: Vec::new() },
            passed: Passed { recording, edits: Vec::new(), transcript: Transcript::default() },
            lanes: Vec::new(),
            steps: 0,
            bytes: 0,
            opening: 1,
            has_news: false,
        }
    }

    fn pending(&self, from: Side) -> Bytes {
        self.lanes.first().map(|lane| lane.framer.unframed(from)).unwrap_or_default()
    }
}

impl<'a> Passage<'a> {
    /// A client has opened `channel`.
    pub fn new(terms: Terms<'a>, channel: usize) -> Passage<'a> {
        let (page, commands) =
            (Page::new(terms.target), vec![Command::Connect { channel, to: Side::Server, endpoint: 0 }]);
        let mut passage =
            Passage { terms, channel, page, sent: 0, ahead: 0, is_full: false, closed: [false; 2], commands };
        passage.record(0, Side::Client, Traffic::Open { endpoint: 0, framing: terms.framing }, None);
        passage
    }

    /// `Quiet` ends a message that has no end of its own, and lets go of one that is still not whole.
    pub fn handle(&mut self, micros: u64, event: Event, editor: &mut dyn Editor) {
        let (channel, target) = (self.channel, self.terms.target);
        match event {
            Event::Received { from, bytes, .. } if !self.closed[from as usize] => {
                let (most_bytes, most_reads) = self.terms.most;
                let reads = self.page.passed.recording.events.len();
                if !self.is_full && (self.page.bytes + bytes.len() > most_bytes || reads >= most_reads) {
                    self.release();
                    self.is_full = true;
                }
                if from == target || self.is_full {
                    self.write(from.other(), bytes.clone());
                }
                if self.is_full {
                    return;
                }
                let is_early = self.sent <= OPENING_MESSAGES && self.page.bytes <= OPENING_BYTES;
                if from != target && is_early && self.page.pending(from).is_empty() {
                    self.page.opening = reads;
                }
                self.page.has_news = true;
                self.record(micros, from, Traffic::Data(bytes), Some(editor));
                if self.ahead > 0 || !editor.picks(self.sent) {
                    self.release();
                }
            }
            Event::Closed { by, .. } if !std::mem::replace(&mut self.closed[by as usize], true) => {
                self.record(micros, by, Traffic::Close, Some(editor));
                self.commands.push(Command::Shutdown { channel, to: by.other() });
            }
            Event::Upgraded { by, handshake, .. } => {
                self.record(micros, by, Traffic::Upgrade(handshake.clone()), Some(editor));
                if self.page.bytes <= OPENING_BYTES {
                    self.page.opening = self.size().1.max(1);
                }
                self.commands.push(Command::Upgrade { channel, to: by.other(), handshake });
            }
            Event::Reset { by, .. } | Event::Refused { by, .. } | Event::Failed { by, .. } => {
                self.closed[by as usize] = true;
                self.page.has_news |= matches!(event, Event::Refused { .. });
                self.record(micros, by, Traffic::Reset, Some(editor));
                self.release();
                self.closed = [true; 2];
                self.commands.push(Command::Abort { channel, to: by });
            }
            Event::Quiet => {
                self.pause(micros, target.other(), Some(editor));
                self.release();
            }
            _ => {}
        }
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }

    /// Whether a part of a message waits for the rest, or for `Quiet`.
    pub fn is_holding(&self) -> bool {
        !self.is_full && self.page.pending(self.terms.target.other()).len() > self.ahead
    }

    pub fn has_closed(&self, side: Side) -> bool {
        self.closed[side as usize]
    }

    /// Whether the recording has met its limit.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// The bytes and reads that are recorded.
    pub fn size(&self) -> (usize, usize) {
        (self.page.bytes, self.page.passed.recording.events.len())
    }

    /// Gives what has passed and starts a new recording, which repeats the channel's opening so that it can be played
    /// alone. `None` in the middle of a message, and if nothing has passed.
    pub fn turn_page(&mut self, micros: u64) -> Option<Passed> {
        if self.is_holding() || self.is_full || !self.page.has_news || !self.comes_to_rest(micros) {
            return None;
        }
        let old = std::mem::replace(&mut self.page, Page::new(self.terms.target));
        let (sent, commands) = (self.sent, self.take_commands());
        for length in [old.opening, 1] {
            self.page = Page { opening: length, ..Page::new(self.terms.target) };
            for Captured { micros, by, what, .. } in old.passed.recording.events[..length].iter().cloned() {
                self.record(micros, by, what, None);
            }
            if self.comes_to_rest(micros) {
                break;
            }
        }
        (self.sent, self.commands) = (sent.max(OPENING_MESSAGES + 1), commands);
        Some(old.passed)
    }

    /// Ends the recording, and gives it unless nothing has passed. Whatever comes later passes unchanged.
    pub fn finish(&mut self, micros: u64) -> Option<Passed> {
        self.release();
        let page = &mut self.page;
        page.conversation.flush(&mut page.lanes, micros, self.terms.codec);
        self.ahead = usize::MAX;
        self.take_steps(None);
        self.is_full = true;
        let page = std::mem::replace(&mut self.page, Page::new(self.terms.target));
        page.has_news.then_some(page.passed)
    }

    fn comes_to_rest(&mut self, micros: u64) -> bool {
        [Side::Client, Side::Server].into_iter().all(|side| {
            self.pause(micros, side, None);
            self.page.pending(side).is_empty()
        })
    }

    /// A recording shows a side's pause as an empty read from the other. It is kept only if it ends a message.
    fn pause(&mut self, micros: u64, side: Side, editor: Option<&mut dyn Editor>) {
        let steps = self.page.steps;
        if !self.is_full && !self.page.pending(side).is_empty() {
            self.record(micros, side.other(), Traffic::Data(Bytes::new()), editor);
            self.page.passed.recording.events.pop_if(|_| self.page.steps == steps);
        }
    }

    fn record(&mut self, micros: u64, by: Side, what: Traffic, editor: Option<&mut dyn Editor>) {
        if self.is_full {
            return;
        }
        let (event, page) = (Captured { micros, channel: 0, by, what }, &mut self.page);
        if let Traffic::Data(bytes) = &event.what {
            page.bytes += bytes.len();
        }
        page.conversation.take(&mut page.lanes, &event, self.terms.codec, self.terms.chart);
        page.passed.recording.events.push(event);
        self.take_steps(editor);
    }

    fn take_steps(&mut self, mut editor: Option<&mut dyn Editor>) {
        for step in std::mem::take(&mut self.page.conversation.steps) {
            let what = match step.action {
                Action::Open { endpoint, framing } => Happened::Opened { endpoint, framing },
                Action::Close => Happened::Closed,
                Action::Upgrade(handshake) => Happened::Upgraded(handshake),
                Action::Say(said) => {
                    let changed = if step.by == self.terms.target { None } else { self.send(&said, &mut editor) };
                    let Said { message, bytes, states, .. } = *said;
                    let (step, edited) = (Some(self.page.steps), changed.is_some());
                    let states = if self.terms.chart.is_some() { states } else { Vec::new() };
                    Happened::Said { name: message.name, bytes: changed.unwrap_or(bytes), step, edited, states }
                }
            };
            self.page.passed.transcript.entries.push(Entry { micros: step.micros, channel: 0, by: step.by, what });
            self.page.steps += 1;
        }
    }

    /// Gives the bytes that went in the message's place, if it was changed.
    fn send(&mut self, said: &Said, editor: &mut Option<&mut dyn Editor>) -> Option<Bytes> {
        let is_open = self.ahead == 0 && !self.closed[self.terms.target as usize];
        let editor = editor.as_mut().filter(|editor| is_open && editor.picks(self.sent));
        let changed = editor.and_then(|editor| self.change(said, *editor));
        let gone = self.ahead.min(said.bytes.len());
        let bytes = changed.clone().unwrap_or_else(|| said.bytes.slice(gone..));
        let is_dropped = changed.is_some() && self.page.passed.edits.last().is_some_and(|it| it.change == Change::Drop);
        if !is_dropped && (self.terms.framing == Framing::Datagram || !bytes.is_empty()) {
            self.write(self.terms.target, bytes);
        }
        (self.sent, self.ahead) = (self.sent + 1, self.ahead - gone);
        changed
    }

    fn change(&mut self, said: &Said, editor: &mut dyn Editor) -> Option<Bytes> {
        let (Terms { codec, framing, spare_target, .. }, step) = (self.terms, self.page.steps);
        for _ in 0..OFFERS {
            let edits: Vec<Edit> = editor.offer(said, framing)?.into_iter().map(|edit| Edit { step, ..edit }).collect();
            let bytes = match edit::apply(codec, &said.message, &edits.iter().collect::<Vec<_>>()) {
                _ if edits.last().is_some_and(|edit| edit.change == Change::Drop) => Bytes::new(),
                Ok((_, encoded)) => encoded.bytes,
                Err(_) => continue,
            };
            let is_too_large = framing == Framing::Datagram && bytes.len() > MOST_IN_DATAGRAM;
            let is_harmful = || spare_target && harm(codec, &said.message, bytes.clone()).is_some();
            if bytes != said.bytes && !is_too_large && !is_harmful() {
                editor.taken();
                self.page.bytes += bytes.len();
                self.page.passed.edits.extend(edits);
                return Some(bytes);
            }
        }
        None
    }

    /// Sends what there is of the peer's unfinished message, which can then no longer be changed.
    fn release(&mut self) {
        if self.is_holding() {
            let pending = self.page.pending(self.terms.target.other());
            self.write(self.terms.target, pending.slice(self.ahead..));
            self.ahead = pending.len();
        }
    }

    fn write(&mut self, to: Side, bytes: Bytes) {
        self.commands.push(Command::Write { channel: self.channel, to, bytes });
    }
}
