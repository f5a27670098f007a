//! Turning the reads on one channel into messages, in both directions. A read is not a message.

use crate::codec::{Codec, Framing, MAX_MESSAGE, ParseError, Parsed, Progress, Variables};
use crate::conversation::Said;
use crate::tree::Message;
use crate::{Bytes, Side};
use bytes::{Buf, BytesMut};

pub(crate) struct Framer {
    pub(crate) variables: Variables,
    pub(crate) framing: Framing,
    buffers: [Buffer; 2],
}

#[derive(Default)]
struct Buffer {
    bytes: Bytes,
    /// Parsing is of no use until this many bytes are here.
    at_least: usize,
    progress: Progress,
    /// The bytes fit no message, so they gather until their sender stops.
    unfit: bool,
}

pub(crate) struct Framed {
    pub(crate) message: Message,
    pub(crate) bytes: Bytes,
    pub(crate) unfit: Option<ParseError>,
    pub(crate) open_ended: bool,
    pub(crate) variables_after: Variables,
}

#[derive(Clone, Copy, PartialEq)]
enum Sender {
    Speaking,
    /// It may be in the middle of a message, and go on later.
    Paused,
    Done,
}

impl Framer {
    pub(crate) fn new(codec: &dyn Codec, framing: Framing, endpoint: usize) -> Framer {
        let mut variables = codec.start(framing);
        if endpoint > 0 {
            variables.set(&crate::codec::ENDPOINT.into(), crate::tree::Value::Int(endpoint as i128));
        }
        Framer { variables, framing, buffers: Default::default() }
    }

    /// How many bytes from this side are not yet part of a message.
    pub(crate) fn pending(&self, from: Side) -> usize {
        self.buffers[from as usize].bytes.len()
    }

    /// The pending bytes.
    pub(crate) fn unframed(&self, from: Side) -> Bytes {
        self.buffers[from as usize].bytes.clone()
    }

    /// Whether this side has begun a message that needs more bytes, even were its sender to stop here.
    pub(crate) fn is_midway(&self, codec: &dyn Codec, from: Side) -> bool {
        let buffer = &self.buffers[from as usize];
        let fits =
            || matches!(codec.parse(&mut self.variables.clone(), from, &buffer.bytes, true), Parsed::Message { .. });
        !buffer.bytes.is_empty() && !buffer.unfit && !fits()
    }

    /// Whether the pending bytes are known to fit no message.
    pub(crate) fn is_unfit(&self, from: Side) -> bool {
        self.buffers[from as usize].unfit
    }

    /// Takes a read that is a recorded message again, in the same circumstances, with no need to parse it.
    pub(crate) fn recognise(&mut self, said: &Said, bytes: &Bytes) -> Option<Framed> {
        let is_whole = !said.open_ended && !said.message.is_unparsed() && self.pending(said.message.from) == 0;
        (is_whole && said.bytes == *bytes && said.message.variables == self.variables).then(|| {
            self.variables.clone_from(&said.variables_after);
            self.framed(said.message.clone(), said.bytes.clone(), None, false)
        })
    }

    pub(crate) fn push(&mut self, codec: &dyn Codec, from: Side, bytes: Bytes) -> Vec<Framed> {
        let buffer = &mut self.buffers[from as usize];
        if self.framing == Framing::Datagram && bytes.is_empty() {
            return vec![self.framed(Message::unparsed(from, Bytes::new()), bytes, None, false)];
        }
        if buffer.bytes.is_empty() {
            buffer.bytes = bytes;
        } else {
            let mut joined = BytesMut::from(std::mem::take(&mut buffer.bytes));
            joined.extend_from_slice(&bytes);
            buffer.bytes = joined.freeze();
        }
        let whole = self.framing == Framing::Datagram || buffer.bytes.len() >= MAX_MESSAGE;
        self.take(codec, from, if whole { Sender::Done } else { Sender::Speaking })
    }

    /// The other side has spoken. That ends a message which has no end of its own.
    pub(crate) fn pause(&mut self, codec: &dyn Codec, from: Side) -> Vec<Framed> {
        self.take(codec, from, Sender::Paused)
    }

    /// Nothing more will come, so all that is pending becomes messages, unparsed if need be.
    pub(crate) fn flush(&mut self, codec: &dyn Codec, from: Side) -> Vec<Framed> {
        self.take(codec, from, Sender::Done)
    }

    fn take(&mut self, codec: &dyn Codec, from: Side, sender: Sender) -> Vec<Framed> {
        let mut all = Vec::new();
        let mut buffer = std::mem::take(&mut self.buffers[from as usize]);
        let last = sender != Sender::Speaking;
        let open_ended = last && self.framing == Framing::Stream;
        while !buffer.bytes.is_empty() && (last || (!buffer.unfit && buffer.bytes.len() >= buffer.at_least)) {
            match codec.resume(&mut buffer.progress, &mut self.variables, from, &buffer.bytes, last) {
                Parsed::Message { message, used } => {
                    all.push(self.framed(message, buffer.bytes.slice(..used), None, open_ended));
                    buffer.bytes.advance(used);
                    (buffer.at_least, buffer.unfit) = (0, false);
                }
                Parsed::More { at_least } => {
                    buffer.at_least = at_least;
                    break;
                }
                Parsed::Unfit(_) if sender == Sender::Speaking => buffer.unfit = true,
                Parsed::Unfit(_) if sender == Sender::Paused && !buffer.unfit => break,
                Parsed::Unfit(error) => {
                    let bytes = std::mem::take(&mut buffer).bytes;
                    all.push(self.framed(Message::unparsed(from, bytes.clone()), bytes, Some(error), open_ended));
                }
            }
        }
        self.buffers[from as usize] = buffer;
        all
    }

    fn framed(&self, message: Message, bytes: Bytes, unfit: Option<ParseError>, open_ended: bool) -> Framed {
        Framed { message, bytes, unfit, open_ended, variables_after: self.variables.clone() }
    }
}
