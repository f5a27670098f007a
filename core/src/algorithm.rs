//! What a test algorithm is: a numbered list of edits for each place in a message. It sees trees, and of a format only what a codec tells.

use crate::Bytes;
use crate::case::{Change, Edit};
use crate::codec::Codec;
use crate::path::Path;
use crate::tree::{Message, Node};

/// Both `count` and `edits` must depend on their arguments alone, since workers and shards compute cases apart.
pub trait Algorithm: Send + Sync {
    /// Lower case with hyphens: `format-string`.
    fn name(&self) -> &str;

    /// Raise it whenever the edits or their order change, so that unlike runs are not resumed or merged.
    fn version(&self) -> u32;

    /// One line on what it tries.
    fn summary(&self) -> &str;

    /// The weaknesses that it looks for, the likeliest first.
    fn cwes(&self) -> &[u32];

    /// How many indexes it has for the site. 0 if it does not apply.
    fn count(&self, site: &Site) -> u64;

    /// The edits of one case, the most telling at the lowest index. Empty if this index has none for the site.
    /// The plan leaves out cases that repeat another or change nothing.
    fn edits(&self, site: &Site, index: u64) -> Vec<Edit>;
}

/// One node of one message that is sent to the target. The root stands for the whole message.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub step: usize,
    pub message: &'a Message,
    /// The message as recorded.
    pub bytes: &'a Bytes,
    pub path: &'a Path,
    pub node: &'a Node,
    /// `None` for the root.
    pub parent: Option<&'a Node>,
    /// The node's index among its parent's children.
    pub position: usize,
    /// For a choice or repeat: recorded nodes of the same field, from either side, one for each kind of first child.
    pub examples: &'a [Node],
    /// The user's dictionary, then words from the recordings.
    pub words: &'a [Bytes],
    /// To build and generate with, where the plan has one.
    pub codec: Option<&'a dyn Codec>,
    /// Whether branches that are marked destructive may be built.
    pub destructive: bool,
    /// Differs from site to site, and with the run's seed.
    pub seed: u64,
}

impl<'a> Site<'a> {
    pub fn edit(&self, change: Change) -> Edit {
        Edit { step: self.step, path: self.path.clone(), change }
    }

    pub fn next_sibling(&self) -> Option<&'a Node> {
        self.parent?.children().get(self.position + 1)
    }
}
