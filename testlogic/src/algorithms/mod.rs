//! The built-in algorithms, one to a file, and the list that registers them.

mod branch;
mod buffer;
mod bytes;
mod checksum;
mod constant;
mod delimiter;
mod dictionary;
mod empty;
mod encoding;
mod enums;
mod facet;
mod float;
mod format_string;
pub(crate) mod generation;
mod integer;
mod length;
mod nesting;
mod number;
mod offset;
pub(crate) mod random;
mod repeat;
mod structure;
mod trailing;
pub(crate) mod traversal;
mod truncation;

pub(crate) mod ints;
mod offer;
pub(crate) mod strings;

use midfuzz_core::algorithm::Algorithm;
use offer::Builtin;
use std::sync::Arc;

/// A case that two of them would make belongs to the earlier.
const BUILTIN: &[Builtin] = &[
    facet::ALGORITHM,
    empty::ALGORITHM,
    buffer::ALGORITHM,
    enums::ALGORITHM,
    integer::ALGORITHM,
    length::ALGORITHM,
    offset::ALGORITHM,
    checksum::ALGORITHM,
    constant::ALGORITHM,
    number::ALGORITHM,
    float::ALGORITHM,
    format_string::ALGORITHM,
    encoding::ALGORITHM,
    delimiter::ALGORITHM,
    traversal::ALGORITHM,
    branch::ALGORITHM,
    generation::ALGORITHM,
    structure::ALGORITHM,
    repeat::ALGORITHM,
    nesting::ALGORITHM,
    truncation::ALGORITHM,
    trailing::ALGORITHM,
    dictionary::ALGORITHM,
    bytes::ALGORITHM,
    random::ALGORITHM,
];

/// The built-in algorithms.
pub fn algorithms() -> Vec<Arc<dyn Algorithm>> {
    BUILTIN.iter().map(|builtin| Arc::new(*builtin) as Arc<dyn Algorithm>).collect()
}

/// The weakness that a built-in algorithm chiefly looks for.
pub fn cwe(algorithm: &str) -> Option<u32> {
    let builtin = BUILTIN.iter().filter_map(|builtin| Some((builtin.name, *builtin.cwes.first()?)));
    builtin
        .chain(crate::sequence::ALGORITHMS)
        .find(|(name, _)| name.eq_ignore_ascii_case(algorithm))
        .map(|(_, cwe)| cwe)
}
