//! What came of one case: what passed on the wire, what the target did, and the verdict.

use crate::case::Case;
use crate::codec::Framing;
use crate::finding::Symptom;
use crate::recording::Handshake;
use crate::text::as_text;
use crate::{Bytes, Name, Side};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub case: Case,
    pub verdict: Verdict,
    pub answer: Answer,
    pub micros: u64,
    /// How the messages that were sent differed from the recorded ones before any edit: what a live client or a
    /// binding changed. With the recording and the edits, this gives every byte that was sent.
    pub differences: Vec<Difference>,
    /// Kept unless the case passed.
    pub transcript: Option<Transcript>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Delivered, and the target behaved. A rejection or a reset is a pass.
    Pass,
    Fail(Box<Symptom>),
    /// With the reason, worded alike for like cases so that they can be grouped.
    Inconclusive(String),
    /// Left out on purpose, with the reason.
    NotRun(String),
}

impl Verdict {
    pub fn symptom(&self) -> Option<&Symptom> {
        match self {
            Verdict::Fail(symptom) => Some(symptom),
            _ => None,
        }
    }
}

/// How the target took the edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Every later reply was of the baseline's kind.
    Usual,
    /// It gave another kind of reply.
    Other,
    /// It closed or reset the connection in place of a reply.
    Closed,
    /// It left a reply out.
    Silent,
    /// The edit did not reach it.
    Undelivered,
}

/// In the recorded message at `step`, `remove` bytes from `at` gave way to `insert`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub step: usize,
    pub at: usize,
    pub remove: usize,
    #[serde(with = "as_text")]
    pub insert: Bytes,
}

impl Difference {
    pub fn between(step: usize, recorded: &[u8], sent: &Bytes) -> Option<Difference> {
        let at = recorded.iter().zip(sent.iter()).take_while(|(a, b)| a == b).count();
        let same_end = recorded[at..].iter().rev().zip(sent[at..].iter().rev()).take_while(|(a, b)| a == b).count();
        let (remove, insert) = (recorded.len() - at - same_end, sent.slice(at..sent.len() - same_end));
        (remove > 0 || !insert.is_empty()).then_some(Difference { step, at, remove, insert })
    }

    /// `None` if the difference was not taken from these bytes.
    pub fn apply(&self, recorded: &[u8]) -> Option<Bytes> {
        let end = self.at.checked_add(self.remove)?;
        Some([recorded.get(..self.at)?, &self.insert, recorded.get(end..)?].concat().into())
    }
}

/// The whole exchange of one case, as the target saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Since the case began.
    pub micros: u64,
    pub channel: usize,
    pub by: Side,
    pub what: Happened,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Happened {
    Opened {
        endpoint: usize,
        framing: Framing,
    },
    Said {
        name: Name,
        #[serde(with = "as_text")]
        bytes: Bytes,
        /// The step of the conversation that it stands for, if any.
        step: Option<usize>,
        edited: bool,
        /// The chart's active states before it. Empty with no chart.
        states: Vec<Name>,
    },
    Closed,
    Reset,
    /// This side's part of a TLS handshake.
    Upgraded(Handshake),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_turns_the_recorded_bytes_into_those_sent() {
        for sent in ["id=12345;", "id=;", "", "id=77;id=77;", "xid=77;"].map(Bytes::from) {
            assert_eq!(Difference::between(0, b"id=77;", &sent).unwrap().apply(b"id=77;"), Some(sent));
        }
        assert_eq!(Difference::between(0, b"same", &"same".into()), None);
    }
}
