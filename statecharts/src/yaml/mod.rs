//! The YAML form of a chart, in which every chart can be written and is stored.

mod entries;
mod read;
mod write;

pub(crate) use read::{Read, read};
pub(crate) use write::{field, write};

use midfuzz_core::chart::{Mark, StateKind};

/// States in states.
pub(crate) const MAX_DEPTH: usize = 28;

pub(crate) const KINDS: [(&str, StateKind); 13] = [
    ("state", StateKind::Simple),
    ("parallel", StateKind::Parallel),
    ("final", StateKind::Final),
    ("initial", StateKind::Initial),
    ("history", StateKind::History),
    ("deep_history", StateKind::DeepHistory),
    ("choice", StateKind::Choice),
    ("junction", StateKind::Junction),
    ("fork", StateKind::Fork),
    ("join", StateKind::Join),
    ("entry_point", StateKind::EntryPoint),
    ("exit_point", StateKind::ExitPoint),
    ("terminate", StateKind::Terminate),
];

pub(crate) const MARKS: [(&str, Mark); 3] =
    [("normal", Mark::Normal), ("protected", Mark::Protected), ("dangerous", Mark::Dangerous)];

/// How `value` is spelled in one of these tables.
pub(crate) fn spelling<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table.iter().find(|(_, known)| *known == value).unwrap_or(&table[0]).0
}
