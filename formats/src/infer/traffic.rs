//! The recordings as samples: each message of a conversation's first run, beside the same message in its other runs.

use super::frame::{self, Frame, Turn, is_text};
use super::number::{Span, runs, words};
use super::sketch::Sketch;
use crate::Format;
use midfuzz_core::codec::Framing;
use midfuzz_core::conversation::{Action, Conversation};
use midfuzz_core::recording::{self, Recording};
use midfuzz_core::{Bytes, Side};
use std::collections::HashMap;

/// No more of the traffic is looked at. The draft is still checked against all of it.
const MOST_CONVERSATIONS: usize = 200;
const MOST_SAMPLES: usize = 2000;

/// One side, at one of the target's addresses. All that it says is taken to be framed alike.
pub(super) struct Voice {
    pub(super) side: Side,
    pub(super) endpoint: usize,
    pub(super) is_datagram: bool,
    pub(super) is_text: bool,
    pub(super) frame: Frame,
}

pub(super) struct Sample {
    pub(super) conversation: usize,
    pub(super) channel: usize,
    pub(super) voice: usize,
    /// Its place among the messages of its side on its channel.
    pub(super) nth: usize,
    /// For a message to the target: which of the conversation's writes holds it, and its place in that.
    pub(super) write: Option<(usize, usize)>,
    /// It came in its voice's envelope, and the sketch is of the content.
    pub(super) is_wrapped: bool,
    pub(super) sketch: Sketch,
    /// By later run.
    pub(super) others: Vec<Option<Vec<u8>>>,
}

pub(super) struct Traffic {
    pub(super) voices: Vec<Voice>,
    /// In the order that they passed.
    pub(super) samples: Vec<Sample>,
}

/// A turn, with where it belongs.
struct Spoken {
    channel: usize,
    voice: usize,
    bytes: Bytes,
    reads: Vec<usize>,
}

impl Voice {
    /// The messages of a turn, each with its content and whether that was in an envelope.
    pub(super) fn cut(&self, turn: &[u8]) -> Vec<(Span, Vec<u8>, bool)> {
        let whole = self.is_datagram && self.frame.envelope().is_none();
        let open = |span: Span| match self.frame.envelope().and_then(|it| it.unwrap(&turn[span.clone()])) {
            Some(content) => (span, content, true),
            None => (span.clone(), turn[span].to_vec(), false),
        };
        if whole { &Frame::Turn } else { &self.frame }.cut(turn).into_iter().map(open).collect()
    }
}

impl Sample {
    /// Its content in each run, the first run first.
    pub(super) fn runs(&self) -> impl Iterator<Item = &[u8]> {
        [&self.sketch.bytes].into_iter().chain(self.others.iter().flatten()).map(Vec::as_slice)
    }
}

impl Traffic {
    /// `recordings` holds the runs of each conversation. `raw` is the format of that name.
    pub(super) fn new(recordings: &[Vec<Recording>], raw: &Format) -> Traffic {
        let mut voices = Vec::new();
        let mut turns_of = |runs: &Vec<Recording>| runs.iter().map(|run| turns(run, raw, &mut voices)).collect();
        let spoken: Vec<Vec<Vec<Spoken>>> = recordings.iter().take(MOST_CONVERSATIONS).map(&mut turns_of).collect();
        find_frames(&mut voices, &spoken);
        let mut samples = Vec::new();
        for (conversation, runs) in spoken.iter().enumerate().filter(|(_, runs)| !runs.is_empty()) {
            let (target, mut counts, mut writes) = (recordings[conversation][0].target, HashMap::new(), 0);
            let lanes: Vec<_> = runs.iter().map(|run| lanes(run, &voices)).collect();
            for turn in &runs[0] {
                let (voice, lane) = (&voices[turn.voice], (turn.channel, turn.voice));
                let room = MOST_SAMPLES - samples.len();
                for (place, (_, bytes, is_wrapped)) in voice.cut(&turn.bytes).into_iter().take(room).enumerate() {
                    let nth = *counts.entry(lane).and_modify(|nth| *nth += 1).or_insert(0);
                    let other = |run: &HashMap<_, Vec<Vec<u8>>>| {
                        let is_paired = |all: &&Vec<Vec<u8>>| {
                            all.len() == lanes[0][&lane].len() || all.get(nth).is_some_and(|it| it.len() == bytes.len())
                        };
                        run.get(&lane).filter(is_paired).map(|all| all[nth].clone())
                    };
                    let others: Vec<_> = lanes[1..].iter().map(other).collect();
                    let is_line = bytes.ends_with(b"\n") && bytes[0].is_ascii_graphic();
                    let is_text = is_text(&bytes) && (voice.is_text || is_line);
                    let sketch =
                        Sketch { varying: varying(&bytes, &others, is_text), is_text, bytes, ..Sketch::default() };
                    let (channel, write) = (turn.channel, (voice.side != target).then_some((writes, place)));
                    samples.push(Sample {
                        conversation,
                        channel,
                        voice: turn.voice,
                        nth,
                        write,
                        is_wrapped,
                        sketch,
                        others,
                    });
                }
                writes += usize::from(voice.side != target);
            }
        }
        Traffic { voices, samples }
    }

    /// The indexes of a voice's samples.
    pub(super) fn of(&self, voice: usize) -> Vec<usize> {
        (0..self.samples.len()).filter(|&at| self.samples[at].voice == voice).collect()
    }
}

/// As the raw format frames them, since that is how they are played to the target.
fn turns(recording: &Recording, raw: &Format, voices: &mut Vec<Voice>) -> Vec<Spoken> {
    let mut ends: HashMap<(usize, Side), Vec<usize>> = HashMap::new();
    for event in &recording.events {
        if let recording::Traffic::Data(bytes) = &event.what {
            let ends = ends.entry((event.channel, event.by)).or_default();
            ends.push(ends.last().unwrap_or(&0) + bytes.len());
        }
    }
    let (mut opened, mut passed, mut turns) = (HashMap::new(), HashMap::new(), Vec::new());
    for step in Conversation::frame(recording, raw, None).steps {
        let (channel, side) = (step.channel, step.by);
        match (step.action, opened.get(&channel)) {
            (Action::Open { endpoint, framing }, _) => {
                _ = opened.insert(channel, (endpoint, framing == Framing::Datagram))
            }
            (Action::Say(said), Some(&(endpoint, is_datagram))) => {
                let is_it = |it: &Voice| (it.side, it.endpoint, it.is_datagram) == (side, endpoint, is_datagram);
                let voice = voices.iter().position(is_it).unwrap_or_else(|| {
                    voices.push(Voice { side, endpoint, is_datagram, is_text: false, frame: Frame::Turn });
                    voices.len() - 1
                });
                let start: &mut usize = passed.entry((channel, side)).or_default();
                let ends = ends
                    .get(&(channel, side))
                    .map_or(&[][..], |ends| &ends[ends.partition_point(|end| end <= start)..]);
                let reads =
                    ends.iter().map(|end| end - *start).take_while(|end| *end < said.bytes.len()).take(64).collect();
                *start += said.bytes.len();
                turns.push(Spoken { channel, voice, bytes: said.bytes, reads });
            }
            _ => {}
        }
    }
    turns
}

/// Both sides of a protocol tend to frame alike, and together they show more sizes.
fn find_frames(voices: &mut [Voice], spoken: &[Vec<Vec<Spoken>>]) {
    let all = || spoken.iter().flatten().flatten().filter(|it| !it.bytes.is_empty());
    let turn = |it: &'_ Spoken, is_datagram| (it.voice, it.reads.clone(), is_datagram);
    let turns: Vec<(usize, Turn)> = all()
        .map(|it| (turn(it, voices[it.voice].is_datagram), &it.bytes[..]))
        .map(|((voice, reads, is_datagram), bytes)| (voice, Turn { bytes, reads, is_datagram }))
        .collect();
    let ends: Vec<_> = voices.iter().map(|voice| (voice.endpoint, voice.is_datagram)).collect();
    for (index, voice) in voices.iter_mut().enumerate() {
        let own: Vec<&Turn> = turns.iter().filter(|(of, _)| *of == index).map(|(_, turn)| turn).collect();
        let both: Vec<&Turn> = turns.iter().filter(|(of, _)| ends[*of] == ends[index]).map(|(_, turn)| turn).collect();
        voice.is_text = 4 * own.iter().filter(|turn| is_text(turn.bytes)).count() > 3 * own.len();
        let tiles_most = |(rule, _): &(frame::Rule, i32)| {
            2 * own.iter().filter(|turn| rule.measure(turn.bytes).is_some()).count() >= own.len()
        };
        let length = || {
            let shared = frame::find_length(&both, voice.is_text).filter(tiles_most);
            let rules = frame::find_length(&own, voice.is_text).into_iter().chain(shared);
            rules.max_by_key(|(_, evidence)| *evidence).map(|(rule, _)| Frame::Length(rule))
        };
        let envelope = |plain| {
            let found = frame::find_envelope(&both, plain).or_else(|| frame::find_envelope(&own, plain));
            found.map(Frame::Envelope)
        };
        let terminator = || frame::find_terminator(&own).filter(|_| voice.is_text).map(Frame::Terminator);
        let frame = envelope(false).or_else(length).or_else(terminator).or_else(|| envelope(true));
        voice.frame = frame.unwrap_or(Frame::Turn);
        if voice.frame.envelope().is_some() {
            voice.is_text = own.iter().flat_map(|turn| voice.cut(turn.bytes)).all(|(_, content, _)| is_text(&content));
        }
    }
}

/// The contents of one run, by channel and voice.
fn lanes(run: &[Spoken], voices: &[Voice]) -> HashMap<(usize, usize), Vec<Vec<u8>>> {
    let mut lanes: HashMap<_, Vec<_>> = HashMap::new();
    for turn in run {
        let contents = voices[turn.voice].cut(&turn.bytes).into_iter().map(|(_, content, _)| content);
        lanes.entry((turn.channel, turn.voice)).or_default().extend(contents);
    }
    lanes
}

/// Where a message differs in other runs. In text that is whole words.
fn varying(bytes: &[u8], others: &[Option<Vec<u8>>], is_text: bool) -> Vec<(Span, usize)> {
    let mut differs = vec![false; bytes.len()];
    let own_words = if is_text { words(bytes) } else { Vec::new() };
    for other in others.iter().flatten().filter(|other| *other != bytes) {
        let other_words = if is_text { words(other) } else { Vec::new() };
        if is_text && other_words.len() == own_words.len() {
            let changed =
                own_words.iter().zip(other_words).filter(|(own, its)| bytes[(*own).clone()] != other[its.clone()]);
            changed.for_each(|(word, _)| differs[word.clone()].fill(true));
        } else if other.len() == bytes.len() {
            (0..bytes.len()).for_each(|at| differs[at] |= bytes[at] != other[at]);
        } else if is_text {
            let start = bytes.iter().zip(other).take_while(|(a, b)| a == b).count();
            let end = bytes[start..].iter().rev().zip(other[start..].iter().rev()).take_while(|(a, b)| a == b).count();
            differs[start..bytes.len() - end].fill(true);
        }
    }
    for word in own_words {
        let any = differs[word.clone()].contains(&true);
        differs[word].fill(any);
    }
    runs(0..bytes.len(), |at| differs[at]).into_iter().map(|run| (run.clone(), run.start)).collect()
}
