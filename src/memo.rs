//! A codec that remembers the small messages that it parsed lately. One that a case inserts is parsed when the case is
//! made, sent and judged, and again in each case that builds on it. And a target gives the same few refusals.

use midfuzz_core::codec::{Codec, EditError, Encoded, Framing, Layout, Parsed, Progress, Variables, Wish};
use midfuzz_core::path::Path;
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Name, Side};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

const LARGEST: usize = 2048;
/// Up to this size, what arrives in several reads is parsed anew for each.
const LARGEST_REPLY: usize = 256;
/// How many bytes of messages one generation holds. Their trees take up to a hundred times as much.
const GENERATION: usize = 48 << 10;

pub(crate) struct Memo {
    codec: Arc<dyn Codec>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    young: HashMap<Bytes, Note>,
    old: HashMap<Bytes, Note>,
    size: usize,
}

struct Note {
    /// It has the side and the variables that it was parsed with.
    message: Message,
    used: usize,
    last: bool,
    after: Variables,
}

impl Memo {
    pub(crate) fn of(codec: Arc<dyn Codec>) -> Memo {
        Memo { codec, notes: Mutex::default() }
    }
}

impl Notes {
    fn keep(&mut self, input: Bytes, note: Note) {
        if self.size > GENERATION {
            (self.old, self.size) = (std::mem::take(&mut self.young), 0);
        }
        self.size += input.len() + 32;
        self.young.insert(input, note);
    }
}

impl Codec for Memo {
    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        if input.len() > LARGEST {
            return self.codec.parse(variables, from, input, last);
        }
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((input, note)) = notes.old.remove_entry(input) {
            notes.keep(input, note);
        }
        let fits =
            |note: &&Note| note.last == last && note.message.from == from && note.message.variables == *variables;
        if let Some(note) = notes.young.get(input).filter(fits) {
            variables.clone_from(&note.after);
            return Parsed::Message { message: note.message.clone(), used: note.used };
        }
        // The input may be a slice that holds on to something large.
        let input = Bytes::copy_from_slice(input);
        let parsed = self.codec.parse(variables, from, &input, last);
        if let Parsed::Message { message, used } = &parsed {
            notes.keep(input, Note { message: message.clone(), used: *used, last, after: variables.clone() });
        }
        parsed
    }

    fn start(&self, framing: Framing) -> Variables {
        self.codec.start(framing)
    }

    fn resume(&self, notes: &mut Progress, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        match input.len() {
            ..=LARGEST_REPLY => self.parse(variables, from, input, last),
            _ => self.codec.resume(notes, variables, from, input, last),
        }
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        self.codec.encode(message)
    }

    fn lay_out(&self, message: &Message) -> Result<Layout, EditError> {
        self.codec.lay_out(message)
    }

    fn build(&self, message: &mut Message, path: &Path, branch: Option<&str>) -> Result<(), EditError> {
        self.codec.build(message, path, branch)
    }

    fn names(&self) -> Vec<Name> {
        self.codec.names()
    }

    fn generate(&self, variables: &Variables, from: Side, wish: &Wish) -> Result<Message, EditError> {
        self.codec.generate(variables, from, wish)
    }

    fn vary(&self, message: &Message, path: &Path, wish: &Wish) -> Option<Bytes> {
        self.codec.vary(message, path, wish)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_parses_as_its_codec_does_whatever_came_before() {
        let format = Arc::new(midfuzz_formats::Format::load("mqtt", ".".as_ref()).unwrap());
        let memo = Memo::of(format.clone());
        // The version that CONNECT sets decides whether PUBLISH has properties.
        let [three, five, publish] = [
            &b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a"[..],
            b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x01a",
            b"\x30\x05\0\x01t\0x",
        ];
        for connect in [three, five, three, five] {
            let [mut ours, mut theirs] = [(); 2].map(|()| format.start(Framing::Stream));
            for (input, last) in [(connect, true), (publish, true), (publish, false), (&publish[..3], false)] {
                let input = Bytes::from_static(input);
                let parsed = memo.parse(&mut ours, Side::Client, &input, last);
                assert_eq!((parsed, &ours), (format.parse(&mut theirs, Side::Client, &input, last), &theirs));
            }
        }
        assert_eq!(memo.notes.lock().unwrap().young.len(), 3);
    }
}
