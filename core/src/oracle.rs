//! What an oracle is: a judge of cases that were delivered, and in which the supervisor saw nothing go wrong.

use crate::case::Case;
use crate::finding::Symptom;
use crate::framer::Framer;
use crate::insert::parse_whole;
use crate::outcome::{Answer, Entry, Happened, Transcript};
use crate::script::Script;
use crate::tree::Message;
use crate::{Bytes, codec::Codec};
use std::collections::HashMap;

/// Each worker has its own. It is asked again whenever a case is confirmed, shrunk or replayed.
pub trait Oracle {
    /// What the target did wrong, if anything. Failures are grouped by the symptom's signature.
    /// An error makes the case inconclusive, with that reason.
    fn judge(&mut self, seen: &Observation) -> Result<Option<Symptom>, String>;

    /// Whether [`Observation::log`] is to be filled, which takes time in each case.
    fn reads_log(&self) -> bool {
        false
    }
}

/// One case as it ran.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The conversation as recorded, with its codec.
    pub script: &'a Script,
    pub case: &'a Case,
    pub answer: Answer,
    pub transcript: &'a Transcript,
    /// What the target printed or logged during the case.
    pub log: &'a [u8],
    /// The exit status of a target that is started for each case.
    pub exit: Option<i32>,
}

impl<'a> Observation<'a> {
    /// With no log and no exit status.
    pub fn new(script: &'a Script, case: &'a Case, answer: Answer, transcript: &'a Transcript) -> Observation<'a> {
        Observation { script, case, answer, transcript, log: &[], exit: None }
    }

    /// What both sides said, in order.
    pub fn messages(&self) -> Vec<Spoken<'a>> {
        Spoken::all(&*self.script.codec, &self.transcript.entries)
    }
}

/// A message of a transcript, parsed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spoken<'a> {
    pub channel: usize,
    /// Unparsed if an edit has left it unfit for the format.
    pub message: Message,
    pub bytes: &'a Bytes,
    pub edited: bool,
}

impl<'a> Spoken<'a> {
    pub(crate) fn all(codec: &dyn Codec, entries: &'a [Entry]) -> Vec<Spoken<'a>> {
        let mut channels = HashMap::new();
        let spoken = |&Entry { channel, by, ref what, .. }: &'a Entry| match what {
            Happened::Opened { endpoint, framing } => {
                channels.insert(channel, Framer::new(codec, *framing, *endpoint).variables);
                None
            }
            Happened::Said { bytes, edited, .. } => {
                let message = parse_whole(codec, channels.entry(channel).or_default(), by, bytes);
                Some(Spoken { channel, message, bytes, edited: *edited })
            }
            _ => None,
        };
        entries.iter().filter_map(spoken).collect()
    }
}
