//! What the exchange needs of a format: parse, encode, build the parts that a message lacks, and generate.

use crate::path::Path;
use crate::tree::{Message, Value};
use crate::{Bytes, Name, Side};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// The largest message that is parsed or encoded.
pub const MAX_MESSAGE: usize = 64 << 20;

/// The variable that says which of the target's addresses a channel leads to: 0 for the first, 1 for the second, and
/// from [`ANNOUNCED`] on for a port that a message has named. Where it is not set, it is 0.
pub const ENDPOINT: &str = "endpoint";
/// The endpoint of the channel that carries a program's hooks.
pub const HOOKS: usize = 999;
/// The endpoint of the first port that a conversation's messages name.
pub const ANNOUNCED: usize = 1000;

pub trait Codec: Send + Sync {
    /// The variables of a new channel.
    fn start(&self, framing: Framing) -> Variables;

    /// Reads one message from the front of `input`. `last` says that no more bytes will follow: the datagram is
    /// whole, or the sender has closed or fallen silent. With `last`, the answer is never `More`.
    /// `variables` change only when the answer is `Message`.
    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed;

    /// As `parse`, where `input` is what it was at the last call with this `progress`, and more. The answer is the
    /// same, but a message that arrives in many reads is not gone through again for each.
    fn resume(
        &self,
        _progress: &mut Progress,
        variables: &mut Variables,
        from: Side,
        input: &Bytes,
        last: bool,
    ) -> Parsed {
        self.parse(variables, from, input, last)
    }

    /// Writes whatever the tree holds, valid or not, honouring each node's [`Hold`](crate::tree::Hold).
    /// Derived fields are recomputed, and an unedited node gives the bytes that it was parsed from.
    fn encode(&self, message: &Message) -> Result<Encoded, EditError>;

    /// As `encode`, and says where each field and checksum lies.
    fn lay_out(&self, message: &Message) -> Result<Layout, EditError>;

    /// Gives the node at `path` new content, the least that is valid: a choice takes `branch`, an optional gains its
    /// child, and a repeat gains a last item, whose first choice takes `branch` if one is given. Earlier fields that
    /// select the content are set to agree, and so is the message's name.
    fn build(&self, message: &mut Message, path: &Path, branch: Option<&str>) -> Result<(), EditError>;

    /// The names that are worth asking `generate` for. Not each can be made by each side, or at each point.
    fn names(&self) -> Vec<Name> {
        Vec::new()
    }

    /// A message that `from` could send on a channel with these variables, as parsing gives it. The same arguments give
    /// the same message.
    fn generate(&self, _variables: &Variables, _from: Side, _wish: &Wish) -> Result<Message, EditError> {
        Err(EditError("this format generates no messages".into()))
    }

    /// New bytes for the node at `path`, with which the message still fits. The wish's name is not used.
    fn vary(&self, _message: &Message, _path: &Path, _wish: &Wish) -> Option<Bytes> {
        None
    }
}

/// What to generate. The default is the least message of any name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish<'a> {
    /// In any letter case.
    pub name: Option<&'a str>,
    pub seed: u64,
    /// About how many fields it may have before optionals and items stop being added. With 0, it has the least content.
    pub fields: usize,
    /// Whether it may be one that the format marks destructive.
    pub destructive: bool,
}

/// A codec's notes on a message that is not yet whole. It empties them once the answer is not `More`.
#[derive(Debug, Default)]
pub struct Progress {
    /// The notes hold only while these stay the same.
    pub variables: Variables,
    /// How far the reading of an element that starts at some place has come.
    pub marks: HashMap<(u32, usize), [usize; 3]>,
    /// What does not fit in a mark, such as the chart of a grammar.
    pub kept: Option<Box<dyn std::any::Any + Send + Sync>>,
}

/// Whether a transport keeps the bounds of what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Stream,
    Datagram,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parsed {
    /// A message that took the first `used` bytes, at least one.
    Message {
        message: Message,
        used: usize,
    },
    /// Asking again is of no use until the input holds `at_least` bytes in all.
    More {
        at_least: usize,
    },
    Unfit(ParseError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("at byte {offset}{}: {reason}", if .path.0.is_empty() { String::new() } else { format!(", in {}", .path) })]
pub struct ParseError {
    pub path: Path,
    /// From the start of the message.
    pub offset: usize,
    pub reason: String,
}

/// Why an edit cannot be made, or its result cannot be written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct EditError(pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct Encoded {
    pub bytes: Bytes,
    /// A derived field could not hold its right value, and holds the low bits of it.
    pub wrapped: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub encoded: Encoded,
    /// Each node outside a transform, parents first.
    pub spans: Vec<(Path, Range<usize>)>,
    /// Each checksum outside a transform that was recomputed or kept right, in the order to compute them.
    pub checks: Vec<Check>,
}

impl Layout {
    pub fn span(&self, path: &Path) -> Option<Range<usize>> {
        self.spans.iter().find(|(found, _)| found == path).map(|(_, span)| span.clone())
    }
}

/// Enough about one checksum for a program with no parser to repair it.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub algorithm: Checksum,
    pub at: Range<usize>,
    /// The bytes summed, in order. Where they include `at`, it counts as zeros.
    pub covers: Vec<Range<usize>>,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Checksum {
    Crc {
        width: u8,
        poly: u64,
        init: u64,
        reflect_in: bool,
        reflect_out: bool,
        xor_out: u64,
    },
    /// RFC 1071.
    Internet,
    /// The sum of the bytes, cut to the field's width; with `negate`, its two's complement.
    Sum {
        negate: bool,
    },
    Xor,
    /// From `init`, each byte multiplies the value by `factor` and is mixed in. With a factor of 1, a sum with a seed.
    Rolling {
        init: u64,
        factor: u64,
        mix: Mix,
        xor_out: u64,
    },
    /// The sum of words as wide as the field, the last padded with zeros; with `negate`, its two's complement.
    WordSum {
        little: bool,
        negate: bool,
    },
    /// Over little-endian words half as wide as the field. The sum of sums is the high half.
    Fletcher {
        modulus: u32,
    },
    Adler32,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

/// How a byte enters a rolling checksum.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Mix {
    Add,
    Xor,
    /// Before the multiplication, as in FNV-1a.
    XorFirst,
}

/// How a checksum is written into its field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Spelling {
    BigEndian,
    LittleEndian,
    Hex { upper: bool },
    Decimal,
}

/// What parsing remembers on one channel, shared by both directions. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables(Arc<Vec<(Name, Value)>>);

impl Variables {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(known, _)| &**known == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Value)> {
        self.0.iter()
    }

    pub fn is_for_hooks(&self) -> bool {
        self.get(ENDPOINT) == Some(&Value::Int(HOOKS as i128))
    }

    pub fn set(&mut self, name: &Name, value: Value) {
        if self.get(name) != Some(&value) {
            let all = Arc::make_mut(&mut self.0);
            match all.iter_mut().find(|(known, _)| known == name) {
                Some((_, old)) => *old = value,
                None => all.push((name.clone(), value)),
            }
        }
    }

    /// Makes here the changes that turned `before` into `after`.
    pub fn carry(&mut self, before: &Variables, after: &Variables) {
        for (name, value) in after.0.iter().filter(|(name, value)| before.get(name) != Some(value)) {
            self.set(name, value.clone());
        }
    }
}
