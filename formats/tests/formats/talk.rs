//! Playing both sides of a connection to a format, for the tests of the text protocols.

use crate::support::*;
use midfuzz_core::codec::{Codec, Framing, Parsed, Variables};
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;

pub(crate) struct Talk {
    pub(crate) format: Format,
    pub(crate) variables: Variables,
}

impl Talk {
    pub(crate) fn new(spec: &str) -> Talk {
        let format = load(spec);
        Talk { variables: format.start(Framing::Stream), format }
    }

    /// The messages in `bytes`, none of which may wait for more. Each must be written back the same.
    pub(crate) fn all(&mut self, from: Side, bytes: impl AsRef<[u8]>) -> Vec<Message> {
        let (mut rest, mut all) = (Bytes::copy_from_slice(bytes.as_ref()), Vec::new());
        while !rest.is_empty() {
            match self.format.parse(&mut self.variables, from, &rest, false) {
                Parsed::Message { message, used } => {
                    assert_eq!(self.format.lay_out(&message).unwrap().encoded.bytes, rest.split_to(used));
                    all.push(message);
                }
                other => panic!("{rest:?}: {other:?}"),
            }
        }
        all
    }

    pub(crate) fn kinds(&mut self, from: Side, bytes: impl AsRef<[u8]>) -> Vec<String> {
        self.all(from, bytes).iter().map(Message::kind).collect()
    }

    fn one(&mut self, from: Side, bytes: impl AsRef<[u8]>) -> Message {
        let [message] = self.all(from, bytes).try_into().unwrap();
        message
    }

    pub(crate) fn client(&mut self, bytes: impl AsRef<[u8]>) -> Message {
        self.one(Side::Client, bytes)
    }

    pub(crate) fn server(&mut self, bytes: impl AsRef<[u8]>) -> Message {
        self.one(Side::Server, bytes)
    }

    /// A message that ends only because its sender stops.
    pub(crate) fn until_silence(&mut self, from: Side, bytes: &[u8]) -> Message {
        let parsed = self.format.parse(&mut self.variables, from, &Bytes::copy_from_slice(bytes), false);
        assert!(matches!(parsed, Parsed::More { .. }), "{parsed:?}");
        whole(&self.format, &mut self.variables, from, bytes).unwrap()
    }

    /// The bytes of `message` with `size` letters in a field.
    pub(crate) fn grown(&self, message: &Message, typed: &str, size: usize) -> Bytes {
        change(&self.format, message, typed, letters(size)).bytes
    }
}
