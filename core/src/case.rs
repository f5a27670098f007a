//! A case as plain data: a conversation, and the edits to make to it.

use crate::insert::Insert;
use crate::path::Path;
use crate::text::{as_text, quote};
use crate::{Bytes, Name};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub id: CaseId,
    /// An index into the run's conversations.
    pub conversation: usize,
    /// The algorithm that made it.
    pub algorithm: Name,
    /// Made in order. With none, the case is the conversation as recorded.
    pub edits: Vec<Edit>,
}

/// Written `17` for a systematic case, and with its series' letter otherwise: `R17`. Numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CaseId {
    pub series: Series,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Series {
    /// The plan: computed from the recordings, the seed and the number.
    Systematic,
    /// `R`: random stacks of edits, computed in the same way.
    Random,
    /// `T`: made in answer to a result, to find a threshold.
    Reactive,
    /// `P`: several systematic cases in one.
    Packed,
    /// `S`: what shrinking left of a failing case.
    Shrunk,
    /// `B`: a conversation with no edit.
    Baseline,
    /// `L`: a connection that passed through a standing proxy.
    Passing,
    /// `G`: built on a case that reached something new.
    Guided,
}

const LETTERS: [(Series, &str); 8] = [
    (Series::Random, "R"),
    (Series::Reactive, "T"),
    (Series::Packed, "P"),
    (Series::Shrunk, "S"),
    (Series::Baseline, "B"),
    (Series::Passing, "L"),
    (Series::Guided, "G"),
    (Series::Systematic, ""),
];

impl Series {
    pub fn id(self, number: u64) -> CaseId {
        CaseId { series: self, number }
    }

    pub fn letter(self) -> &'static str {
        LETTERS.iter().find(|(series, _)| *series == self).map_or("", |(_, letter)| letter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edit {
    /// An index into the conversation's steps.
    pub step: usize,
    /// The field. Empty for a change to the whole message or step.
    pub path: Path,
    pub change: Change,
}

/// Derived fields are repaired after each change to a field, except the one that it names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    Int(i128),
    /// The bits of an `f64`, so that every NaN is kept.
    Float(u64),
    Bytes(Blob),
    /// The value that an integer would have had, plus this.
    Skew(i128),
    /// These bytes in place of the node and its delimiter, whatever its shape.
    Raw(Blob),
    /// In a field's bytes, `remove` of them from `at` give way to `insert`. Both are cut to fit.
    Splice {
        at: usize,
        remove: usize,
        insert: Blob,
    },
    Remove,
    /// The node stands this many more times.
    Repeat(usize),
    /// The node changes places with its next sibling.
    Swap,
    /// A copy of the node takes the place of its descendant at `inner`, again and again, while lengths can hold it.
    Nest {
        inner: Path,
        depth: usize,
    },
    /// See [`Codec::build`](crate::codec::Codec::build).
    Build(Option<Name>),
    /// The node and all that follows it are left out, but for checksums.
    Cut,
    /// As `Splice`, on the encoded message. Nothing is repaired.
    Wire {
        at: usize,
        remove: usize,
        insert: Blob,
    },
    /// The step is left out. For an `Open` step, so is its whole channel.
    Drop,
    /// After the step, on its channel. With a `Drop` of its origin, it moves a message.
    Insert(Box<Insert>),
    /// After the step, nothing is sent for this many milliseconds.
    Delay(u64),
    /// After the step, its channel is half-closed, and the rest of that channel is left out.
    Close,
    /// As `Close`, with a reset.
    Reset,
    /// Stands for the cases that an algorithm failed to give, with the reason. It makes its case inconclusive.
    Unmade(String),
}

impl Edit {
    /// A change to a whole step.
    pub fn at(step: usize, change: Change) -> Edit {
        Edit { step, path: Path::default(), change }
    }

    /// Whether it changes the bytes of the message at `step`.
    pub fn rewrites(&self, step: usize) -> bool {
        self.step == step && !self.change.reorders()
    }
}

impl Change {
    /// Whether it is made between steps. Several after one step are made in their order.
    pub fn is_aside(&self) -> bool {
        matches!(self, Change::Insert(_) | Change::Delay(_) | Change::Close | Change::Reset)
    }

    /// Whether it changes the steps, and not the message at one.
    pub fn reorders(&self) -> bool {
        self.is_aside() || *self == Change::Drop
    }
}

/// Bytes as runs of repeated pieces, so that a long buffer is stored in a few bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    #[serde(with = "as_text")]
    pub bytes: Bytes,
    pub times: usize,
}

impl Blob {
    pub fn of(bytes: impl Into<Bytes>) -> Blob {
        Blob::repeated(bytes, 1)
    }

    pub fn repeated(bytes: impl Into<Bytes>, times: usize) -> Blob {
        Blob::default().then(bytes, times)
    }

    pub fn then(mut self, bytes: impl Into<Bytes>, times: usize) -> Blob {
        let bytes = bytes.into();
        if !bytes.is_empty() && times > 0 {
            self.0.push(Piece { bytes, times });
        }
        self
    }

    pub fn len(&self) -> usize {
        self.0.iter().fold(0, |sum, piece| sum.saturating_add(piece.bytes.len().saturating_mul(piece.times)))
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first `size` bytes.
    pub fn prefix(&self, mut size: usize) -> Blob {
        let mut prefix = Blob::default();
        for Piece { bytes, times } in self.0.iter().filter(|piece| !piece.bytes.is_empty()) {
            let whole = (size / bytes.len()).min(*times);
            size -= whole * bytes.len();
            prefix = prefix.then(bytes.clone(), whole);
            if whole < *times {
                return prefix.then(bytes.slice(..size), 1);
            }
        }
        prefix
    }

    /// Check `len` first: a stored blob may claim any size.
    pub fn to_bytes(&self) -> Bytes {
        match &self.0[..] {
            [Piece { bytes, times: 1 }] => bytes.clone(),
            pieces => pieces.iter().map(|piece| piece.bytes.repeat(piece.times)).collect::<Vec<_>>().concat().into(),
        }
    }
}

impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("\"\"");
        }
        for (at, piece) in self.0.iter().enumerate() {
            f.write_str(if at == 0 { "" } else { " + " })?;
            if piece.times != 1 {
                write!(f, "{} x ", piece.times)?;
            }
            f.write_str(&quote(&piece.bytes, 40))?;
        }
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Change::Int(value) => write!(f, "{value}"),
            Change::Float(bits) => write!(f, "{:e}", f64::from_bits(*bits)),
            Change::Bytes(blob) => write!(f, "{blob}"),
            Change::Skew(by) => write!(f, "its right value {by:+}"),
            Change::Raw(blob) => write!(f, "written as {blob}"),
            Change::Splice { at, remove, insert } | Change::Wire { at, remove, insert } => {
                let at = if *at == usize::MAX { "the end".to_owned() } else { format!("byte {at}") };
                match (*remove, insert.is_empty()) {
                    (0, _) => write!(f, "{insert} put in at {at}"),
                    (usize::MAX, true) => write!(f, "cut at {at}"),
                    (usize::MAX, false) => write!(f, "{insert} from {at} on"),
                    (_, true) => write!(f, "{remove} bytes left out at {at}"),
                    (_, false) => write!(f, "{insert} over {remove} at {at}"),
                }
            }
            Change::Remove => f.write_str("removed"),
            Change::Repeat(1) => f.write_str("doubled"),
            Change::Repeat(more) => write!(f, "{} times", more.saturating_add(1)),
            Change::Swap => f.write_str("swapped with the next"),
            Change::Nest { depth, .. } => write!(f, "nested {depth} deep"),
            Change::Build(Some(branch)) => write!(f, "a new {branch}"),
            Change::Build(None) => f.write_str("one added"),
            Change::Cut => f.write_str("the message ends before it"),
            Change::Drop => f.write_str("not sent"),
            Change::Insert(insert) => {
                f.write_str(&insert.name)?;
                if insert.times > 1 {
                    write!(f, " {} times", insert.times)?;
                }
                insert
                    .edits
                    .iter()
                    .try_for_each(|edit| write!(f, " ({}: {})", edit.path.label(&insert.name), edit.change))
            }
            Change::Delay(millis) => write!(f, "a wait of {millis} ms"),
            Change::Close => f.write_str("close"),
            Change::Reset => f.write_str("reset"),
            Change::Unmade(_) => f.write_str("no edit was given"),
        }
    }
}

impl fmt::Display for CaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}{}", self.series.letter(), self.number))
    }
}

impl std::str::FromStr for CaseId {
    type Err = String;

    fn from_str(text: &str) -> Result<CaseId, String> {
        let upper = text.to_ascii_uppercase();
        let read = |(series, letter): &(Series, &str)| Some(series.id(upper.strip_prefix(letter)?.parse().ok()?));
        LETTERS.iter().find_map(read).ok_or_else(|| format!("`{text}` is not a case id, such as 17 or R17"))
    }
}

impl From<CaseId> for String {
    fn from(id: CaseId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for CaseId {
    type Error = String;

    fn try_from(text: String) -> Result<CaseId, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_back_in_either_letter_case() {
        for (series, _) in LETTERS {
            assert_eq!(series.id(17).to_string().to_lowercase().parse(), Ok(series.id(17)));
        }
        assert!("F1".parse::<CaseId>().is_err());
    }

    #[test]
    fn a_prefix_of_a_blob_is_the_prefix_of_its_bytes() {
        let blob = Blob::of("xy").then("abc", 3).then("z", 2);
        for size in 0..=blob.len() + 1 {
            assert_eq!(blob.prefix(size).to_bytes(), blob.to_bytes().slice(..size.min(blob.len())));
        }
    }
}
