//! What a case tests. Plans and reports count cases by it.

use crate::Name;
use crate::case::{Case, Change, Edit};
use crate::path::Path;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Focus {
    pub conversation: usize,
    /// Of the first edit. `None` with no edit.
    pub step: Option<usize>,
    /// The last message that the case inserts, unless its first edit changes a recorded one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inserted: Option<Name>,
    /// `None` unless all the edits name one field: of the inserted message if there is one.
    pub path: Option<Path>,
    /// It changes the order of messages, and no field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub order: bool,
    pub algorithm: Name,
}

impl Focus {
    pub fn of(conversation: usize, algorithm: &Name, edits: &[Edit]) -> Focus {
        let last_insert = edits.iter().rev().find_map(|edit| match &edit.change {
            Change::Insert(insert) => Some(insert),
            _ => None,
        });
        let changes = match last_insert {
            Some(insert) if edits.len() == 1 && !insert.edits.is_empty() => &insert.edits,
            _ => edits,
        };
        let is_sole = |first: &&Edit| {
            changes.iter().all(|it| it.step == first.step && it.path == first.path && !it.change.reorders())
        };
        Focus {
            conversation,
            step: edits.first().map(|edit| edit.step),
            inserted: last_insert.filter(|_| edits[0].change.reorders()).map(|insert| insert.name.clone()),
            path: changes.first().filter(is_sole).map(|edit| edit.path.clone()),
            order: !changes.is_empty() && changes.iter().all(|edit| edit.change.reorders()),
            algorithm: algorithm.clone(),
        }
    }
}

impl Case {
    pub fn focus(&self) -> Focus {
        Focus::of(self.conversation, &self.algorithm, &self.edits)
    }
}
