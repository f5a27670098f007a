//! One TCP connection: its segments, in any order, become what each end said and in which turn.

use super::flows::{Event, Loss, Moment};
use super::packet::Tcp;
use super::pieces::Pieces;
use midfuzz_core::Bytes;
use midfuzz_core::recording::Traffic;
use std::collections::VecDeque;
use std::ops::Range;

/// A SYN that is captured after data opens the same connection if it lies no further than this before the data.
const LATE_SYN: i64 = 1 << 20;

/// The two ends are numbered 0 and 1.
#[derive(Default)]
pub(super) struct Connection {
    ends: [Sender; 2],
    /// The end that asked for the connection, if the handshake was captured.
    pub(super) opener: Option<usize>,
    reset: Option<(usize, Moment)>,
}

/// What one end sent. Positions are sequence numbers that do not wrap.
#[derive(Default)]
struct Sender {
    /// The first and the latest position that were named.
    named: Option<(i64, i64)>,
    /// The position after the SYN.
    start: Option<i64>,
    fin: Option<(i64, Note)>,
    pieces: Pieces<Note>,
    snapped: Vec<(Range<i64>, usize)>,
    /// How far the other end says that it has received, and in which packet.
    received: Option<(i64, usize)>,
    seen: bool,
    spoke: bool,
}

#[derive(Clone, Copy)]
struct Note {
    moment: Moment,
    /// How far the segment's sender had received.
    acknowledged: Option<i64>,
    /// One byte that is not pushed, as a keep-alive is.
    probe: bool,
}

/// What one end sent up to any gap, in order.
struct Stream {
    turns: VecDeque<(i64, Traffic, Note)>,
    /// The position of the gap.
    gap: Option<(i64, Loss)>,
}

impl Sender {
    fn position(&self, sequence: u32) -> i64 {
        self.named.map_or(sequence.into(), |(_, last)| last + i64::from(sequence.wrapping_sub(last as u32) as i32))
    }

    fn name(&mut self, sequence: u32) -> i64 {
        let position = self.position(sequence);
        self.named = Some((self.named.map_or(position, |(first, _)| first), position));
        position
    }

    fn stream(&self, by: usize) -> Stream {
        let mut pieces = self.pieces.iter().peekable();
        // With no handshake, a keep-alive's byte of filler would pass for the first byte of the stream.
        pieces.next_if(|(.., note)| self.start.is_none() && note.probe);
        let first = pieces.peek().map(|(at, ..)| *at).into_iter().chain(self.snapped.first().map(|it| it.0.start));
        let fin = self.fin.map(|(at, _)| at);
        let Some(mut end) = self.start.or(first.min()).or(fin) else {
            return Stream { turns: VecDeque::new(), gap: None };
        };
        let (mut turns, mut beyond, mut left_out) = (VecDeque::new(), None, 0);
        for (at, bytes, note) in pieces.take_while(|(at, ..)| fin.is_none_or(|fin| *at < fin)) {
            if at > end {
                beyond = beyond.or(Some((at, note.moment.packet)));
                left_out += bytes.len();
            } else if at + bytes.len() as i64 > end {
                turns.push_back((end, Traffic::Data(bytes.slice((end - at) as usize..)), note));
                end = at + bytes.len() as i64;
            }
        }
        // A FIN takes one position, so an acknowledgement of one more does not show a gap.
        let received = self.received.filter(|(at, _)| self.seen && fin.is_none() && *at > end + 1);
        let beyond = beyond.or(self.fin.filter(|(at, _)| *at > end).map(|(at, note)| (at, note.moment.packet)));
        let gap = match (self.snapped.iter().find(|(lost, _)| lost.contains(&end)), beyond.or(received)) {
            (Some((lost, packet)), _) => Some((lost.end, *packet, true)),
            (None, next) => next.map(|(at, packet)| (at, packet, false)),
        };
        if gap.is_none() {
            turns.extend(self.fin.map(|(at, note)| (at, Traffic::Close, note)));
        }
        let loss = |(at, packet, snapped)| (end, Loss { by, missing: (at - end) as usize, packet, snapped, left_out });
        Stream { turns, gap: gap.map(loss) }
    }
}

impl Connection {
    /// Whether the segment starts another connection between the same ports.
    pub(super) fn is_replaced(&self, by: usize, tcp: Tcp) -> bool {
        let sender = &self.ends[by];
        let start = sender.position(tcp.sequence.wrapping_add(1));
        let over = self.reset.is_some() || self.ends.iter().all(|end| end.fin.is_some());
        tcp.syn
            && match (sender.start, sender.named) {
                (Some(known), _) if tcp.acknowledged.is_some() => known != start && self.ends.iter().any(|it| it.spoke),
                (Some(known), _) => known != start || over,
                (None, Some((first, _))) => !(0..LATE_SYN).contains(&(first + 1 - start)),
                (None, None) => over,
            }
    }

    pub(super) fn add(&mut self, by: usize, moment: Moment, tcp: Tcp, payload: &Bytes, snapped: usize) {
        if tcp.rst {
            self.reset = self.reset.or(Some((by, moment)));
            return;
        }
        let peer = &mut self.ends[1 - by];
        let acknowledged = tcp.acknowledged.map(|sequence| peer.name(sequence));
        if let Some(at) = acknowledged.filter(|at| peer.received.is_none_or(|(known, _)| *at > known)) {
            peer.received = Some((at, moment.packet));
        }
        let sender = &mut self.ends[by];
        let start = sender.name(tcp.sequence.wrapping_add(tcp.syn.into()));
        if tcp.syn {
            sender.start = Some(start);
            self.opener = self.opener.or(Some(if acknowledged.is_some() { 1 - by } else { by }));
        }
        let note = Note { moment, acknowledged, probe: payload.len() == 1 && !tcp.push && !tcp.fin };
        let (captured, end) = (start + payload.len() as i64, start + (payload.len() + snapped) as i64);
        sender.pieces.insert(start, payload, note);
        sender.snapped.extend((snapped > 0).then_some((captured..end, moment.packet)));
        sender.fin = sender.fin.or(tcp.fin.then_some((end, note)));
        sender.seen = true;
        sender.spoke |= !payload.is_empty();
    }

    /// The events up to the first gap. An answer comes after the bytes that it acknowledges, whichever was captured
    /// first.
    pub(super) fn finish(self) -> (Vec<Event>, Option<Loss>) {
        let mut streams = [0, 1].map(|by| self.ends[by].stream(by));
        let mut events = Vec::new();
        loop {
            let waits = |by: usize, note: &Note| {
                let other = &streams[1 - by];
                let next = other.turns.front().map(|(at, ..)| *at).or(other.gap.as_ref().map(|(at, _)| *at));
                note.acknowledged.zip(next).is_some_and(|(acknowledged, next)| acknowledged > next)
            };
            let next = (0..2).filter_map(|by| {
                let (.., note) = streams[by].turns.front()?;
                let past_gap = waits(by, note) && streams[1 - by].turns.is_empty();
                (!past_gap).then(|| (waits(by, note), note.moment.packet, by))
            });
            let Some((.., by)) = next.min() else { break };
            events.extend(streams[by].turns.pop_front().map(|(_, what, note)| Event { moment: note.moment, by, what }));
        }
        let unsaid = streams.iter().flat_map(|stream| &stream.turns);
        let unsaid = unsaid.map(|(_, what, _)| if let Traffic::Data(bytes) = what { bytes.len() } else { 0 });
        let gaps = || streams.iter().filter_map(|stream| Some(stream.gap?.1));
        let left_out = unsaid.chain(gaps().map(|loss| loss.left_out)).sum();
        let loss = gaps().min_by_key(|loss| loss.packet).map(|loss| Loss { left_out, ..loss });
        let reset = self.reset.filter(|_| loss.is_none());
        events.extend(reset.map(|(by, moment)| Event { moment, by, what: Traffic::Reset }));
        (events, loss)
    }
}
