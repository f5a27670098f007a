//! A document for programs: its model as it is.

use super::{Document, Written};
use std::fmt::Write;

pub(super) fn write(document: &Document) -> Written {
    ascii(document)
}

pub(super) fn ascii(model: &impl serde::Serialize) -> Written {
    Ok(to_ascii(&serde_json::to_string(model)?) + "\n")
}

/// JSON allows raw C1 controls and direction marks, which a terminal would obey. The same in ASCII is safe to print.
pub fn to_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\0'..='~' => ascii.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(ascii, "\\u{unit:04x}")),
        }
    }
    ascii
}
