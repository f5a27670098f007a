//! One valid use of the target: a recording, framed into messages.

use crate::case::{Case, Change, Edit};
use crate::chart::{Chart, Tracker};
use crate::codec::{Codec, Framing, ParseError, Variables};
use crate::framer::{Framed, Framer};
use crate::recording::{Captured, Handshake, Recording, Traffic};
use crate::tree::Message;
use crate::{Bytes, Name, Side};

#[derive(Clone, Debug)]
pub struct Conversation {
    pub name: String,
    /// The side under test. Messages from the other side are the ones to edit.
    pub target: Side,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub micros: u64,
    pub channel: usize,
    pub by: Side,
    pub action: Action,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    Open {
        endpoint: usize,
        framing: Framing,
    },
    /// A message to send if `by` is not the target, and one to expect if it is.
    Say(Box<Said>),
    Close,
    /// The client's offer in a TLS handshake, or the server's choice.
    Upgrade(Handshake),
}

#[derive(Clone, Debug)]
pub struct Said {
    pub message: Message,
    pub bytes: Bytes,
    /// The chart's active states before the message, outermost first. With no chart, one that names the place in the
    /// recorded order: `start`, or `after NAME` for the last message sent to the target on the channel.
    pub states: Vec<Name>,
    /// False if the chart has no transition for the message here.
    pub charted: bool,
    /// Why the message is unparsed, if it is.
    pub unfit: Option<ParseError>,
    /// Nothing in the bytes marks its end: it ended when its sender stopped.
    pub(crate) open_ended: bool,
    /// The channel's variables once it has passed.
    pub variables_after: Variables,
}

impl Step {
    pub fn said(&self) -> Option<&Said> {
        match &self.action {
            Action::Say(said) => Some(said),
            _ => None,
        }
    }
}

/// A hook's message is the length of its name in one byte, the name, the size of its content in four, and the content.
pub fn hook_name(message: &[u8]) -> &[u8] {
    message.split_first().and_then(|(&length, rest)| rest.get(..length.into())).unwrap_or_default()
}

pub(crate) struct Lane<'a> {
    pub(crate) framer: Framer,
    tracker: Option<Box<dyn Tracker + 'a>>,
    place: Name,
    closed: Vec<Side>,
}

impl Conversation {
    /// The steps are the same however the bytes were split into reads.
    pub fn frame(recording: &Recording, codec: &dyn Codec, chart: Option<&dyn Chart>) -> Conversation {
        let mut conversation = Conversation { name: recording.name.clone(), target: recording.target, steps: vec![] };
        let mut lanes: Vec<Lane> = Vec::new();
        // A target may answer a message before it has all of it. Replay sends messages whole, so the answer goes after.
        let (peer, mut early) = (recording.target.other(), Vec::<&Captured>::new());
        for event in &recording.events {
            let before = conversation.steps.len();
            if event.by != peer && lanes.get(event.channel).is_some_and(|lane| lane.framer.is_midway(codec, peer)) {
                early.push(event);
                continue;
            }
            conversation.take(&mut lanes, event, codec, chart);
            if conversation.steps.len() > before {
                for answer in early.extract_if(.., |answer| answer.channel == event.channel) {
                    conversation.take(&mut lanes, answer, codec, chart);
                }
            }
        }
        early.into_iter().for_each(|answer| conversation.take(&mut lanes, answer, codec, chart));
        conversation.flush(&mut lanes, recording.events.last().map_or(0, |event| event.micros), codec);
        conversation
    }

    /// Adds the steps that one more event of the recording completes.
    pub(crate) fn take<'a>(
        &mut self,
        lanes: &mut Vec<Lane<'a>>,
        event: &Captured,
        codec: &dyn Codec,
        chart: Option<&'a dyn Chart>,
    ) {
        let (micros, channel, by) = (event.micros, event.channel, event.by);
        if let Traffic::Open { endpoint, framing } = event.what
            && channel == lanes.len()
        {
            let (framer, tracker) =
                (Framer::new(codec, framing, endpoint), chart.map(|chart| chart.track_from(micros)));
            lanes.push(Lane { framer, tracker, place: "start".into(), closed: Vec::new() });
            self.steps.push(Step { micros, channel, by, action: Action::Open { endpoint, framing } });
        }
        let Some(lane) = lanes.get_mut(channel) else { return };
        let mut framed = lane.framer.pause(codec, by.other());
        match &event.what {
            Traffic::Open { .. } => {}
            Traffic::Upgrade(_) => {
                framed.extend([by.other(), by].into_iter().flat_map(|side| lane.framer.flush(codec, side)))
            }
            Traffic::Data(bytes) => framed.extend(lane.framer.push(codec, by, bytes.clone())),
            Traffic::Close | Traffic::Reset => framed.extend(lane.framer.flush(codec, by)),
        }
        self.say(lane, micros, channel, framed);
        if let Traffic::Upgrade(handshake) = &event.what {
            self.steps.push(Step { micros, channel, by, action: Action::Upgrade(handshake.clone()) });
        }
        if matches!(event.what, Traffic::Close | Traffic::Reset) && !lane.closed.contains(&by) {
            lane.closed.push(by);
            self.steps.push(Step { micros, channel, by, action: Action::Close });
        }
    }

    /// Adds what is left at the end of the recording.
    pub(crate) fn flush(&mut self, lanes: &mut [Lane], micros: u64, codec: &dyn Codec) {
        for (channel, lane) in lanes.iter_mut().enumerate() {
            for side in [Side::Client, Side::Server] {
                let framed = lane.framer.flush(codec, side);
                self.say(lane, micros, channel, framed);
            }
        }
    }

    fn say(&mut self, lane: &mut Lane, micros: u64, channel: usize, framed: Vec<Framed>) {
        for Framed { message, bytes, unfit, open_ended, variables_after } in framed {
            let by = message.from;
            lane.tracker.iter_mut().for_each(|tracker| tracker.clock(micros));
            let states = lane.tracker.as_ref().map_or_else(|| vec![lane.place.clone()], |tracker| tracker.within());
            let charted = lane.tracker.as_mut().is_none_or(|tracker| tracker.follow(&message));
            if by != self.target {
                lane.place = format!("after {}", message.name).into();
            }
            let said = Said { message, bytes, states, charted, unfit, open_ended, variables_after };
            self.steps.push(Step { micros, channel, by, action: Action::Say(Box::new(said)) });
        }
    }

    /// The messages sent to the target, each with its step.
    pub fn sent(&self) -> impl Iterator<Item = (usize, &Said)> {
        self.said_by(self.target.other())
    }

    /// The target's messages, each with its step.
    pub fn replies(&self) -> impl Iterator<Item = (usize, &Said)> {
        self.said_by(self.target)
    }

    fn said_by(&self, side: Side) -> impl Iterator<Item = (usize, &Said)> {
        let steps = self.steps.iter().enumerate().filter(move |(_, step)| step.by == side);
        steps.filter_map(|(at, step)| Some((at, step.said()?)))
    }

    pub fn said(&self, step: usize) -> Option<&Said> {
        self.steps.get(step)?.said()
    }

    /// Whether the channel carries hooks. If there is one that does, it is the first to open.
    pub fn is_hooked(&self, channel: usize) -> bool {
        let opens = |step: &Step| matches!(step.action, Action::Open { endpoint: crate::codec::HOOKS, .. });
        self.steps.first().is_some_and(|step| step.channel == channel && opens(step))
    }

    /// The name of the hook whose message this step is.
    pub fn hook_at(&self, step: usize) -> Option<&[u8]> {
        let step = self.steps.get(step).filter(|step| step.by != self.target && self.is_hooked(step.channel))?;
        Some(hook_name(&step.said()?.bytes))
    }

    /// The field or step that an edit names: `CONNECT.client_id`.
    pub fn label(&self, edit: &Edit) -> String {
        match (self.said(edit.step), self.steps.get(edit.step)) {
            (Some(said), _) => edit.path.label(&said.message.name),
            (None, Some(step)) => format!("connection {}", step.channel + 1),
            (None, None) => format!("step {}", edit.step + 1),
        }
    }

    /// A case for people: `CONNECT.client_id: 65535 x "A", lengths repaired`.
    pub fn describe(&self, case: &Case) -> String {
        if case.edits.is_empty() {
            return format!("{}, unchanged", self.name);
        }
        let describe = |edit: &Edit| format!("{}: {}{}", self.label(edit), edit.change, self.repairs(edit));
        let mut parts: Vec<String> = case.edits.iter().filter(|edit| !edit.change.reorders()).map(describe).collect();
        let asides: Vec<&Edit> = case.edits.iter().filter(|edit| edit.change.is_aside()).collect();
        for together in asides.chunk_by(|one, next| one.step == next.step) {
            let changes: Vec<String> = together.iter().map(|edit| edit.change.to_string()).collect();
            parts.push(format!("{}: {}", self.place_after(together[0].step), changes.join(", ")));
        }
        let dropped = case.edits.iter().filter(|edit| edit.change == Change::Drop);
        let dropped: Vec<String> = dropped.map(|edit| self.label(edit)).collect();
        let how = if asides.is_empty() { "" } else { " in its place" };
        parts.extend((!dropped.is_empty()).then(|| format!("{}: {}{how}", dropped.join(", "), Change::Drop)));
        parts.join("; ")
    }

    /// `after LOGIN`, which takes in its replies, or `at the start`.
    fn place_after(&self, step: usize) -> String {
        let sent = self.said(step).filter(|said| said.message.from != self.target);
        sent.or_else(|| self.request_of(step))
            .map_or("at the start".into(), |said| format!("after {}", said.message.name))
    }

    /// The last message that was sent to the target before this step, on its channel.
    pub fn request_of(&self, step: usize) -> Option<&Said> {
        let channel = self.steps.get(step)?.channel;
        let sent = self.steps[..step].iter().filter(|step| step.channel == channel && step.by != self.target);
        sent.rev().find_map(Step::said)
    }

    /// Whether the edits leave out this step, or its channel.
    pub fn drops(&self, edits: &[Edit], step: usize) -> bool {
        edits.iter().any(|edit| edit.step == step && edit.change == Change::Drop) || self.is_ended(edits, step)
    }

    /// Whether the edits leave the step's channel unopened, or end it before the step.
    pub(crate) fn is_ended(&self, edits: &[Edit], step: usize) -> bool {
        edits.iter().any(|edit| {
            let ends = match edit.change {
                Change::Drop => edit.step <= step && self.said(edit.step).is_none(),
                Change::Close | Change::Reset => edit.step < step,
                _ => false,
            };
            ends && self.steps.get(step).is_some_and(|step| step.channel == self.steps[edit.step].channel)
        })
    }

    fn repairs(&self, edit: &Edit) -> &'static str {
        let Some(said) = self.said(edit.step) else { return "" };
        let mut derived = false;
        said.message.tree.walk(&mut |path, node| derived |= node.field.role.is_derived() && *path != edit.path);
        match edit.change {
            Change::Wire { .. } if derived => ", nothing repaired",
            Change::Bytes(_) | Change::Splice { .. } | Change::Repeat(_) | Change::Remove | Change::Cut if derived => {
                ", lengths repaired"
            }
            _ => "",
        }
    }
}
