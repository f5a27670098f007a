//! The user's own words for test logic: reading them from files, and storing them as text.

use super::setting::{Problem, Result, Setting, Source};
use crate::failure::Failure;
use midfuzz_core::Bytes;
use midfuzz_core::text::{escape, unescape};
use regex::Regex;
use serde::{Deserialize, Deserializer, Serializer, de::Error};
use std::path::Path;
use std::sync::LazyLock;

/// The start of a line of AFL's and libFuzzer's dictionaries: `"word"`, `name="word"` or `name@2="word"`.
static AFL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"^(?:[\w.@-]+\s*=\s*)?""#).expect("a valid pattern"));

const ESCAPES: &str = r"write a backslash itself as `\\`";

pub(super) fn word(setting: &Setting) -> Result<Bytes> {
    unescape(setting.text()?).map(Bytes::from).map_err(|message| setting.problem(message, ESCAPES))
}

/// The words of the file that `setting` names. It is AFL's kind if its first entry is.
pub(super) fn file(setting: &Setting, path: &Path) -> Result<Vec<Bytes>> {
    let source = Source::read(path).map_err(|failure| match failure {
        Failure::Source(error) => Problem::Elsewhere(error.into()),
        other => setting.problem(other.to_string(), "name a dictionary of AFL's kind, or one with a word on each line"),
    })?;
    let (mut words, mut quoted, mut end) = (Vec::new(), None, 0);
    for whole in source.text.split_inclusive(['\n', '\r']) {
        let (span, line) = (end..end + whole.len(), whole.trim());
        end = span.end;
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let refuse = |message: &str, help| Problem::Elsewhere(source.error(span.clone(), message, help).into());
        let inside = AFL.find(line).and_then(|opening| line[opening.end()..].strip_suffix('"'));
        words.push(match (*quoted.get_or_insert(inside.is_some()), inside) {
            (false, _) => Bytes::copy_from_slice(line.as_bytes()),
            (true, Some(inside)) => unquote(inside).map_err(|message| refuse(&message, ESCAPES))?.into(),
            (true, None) => return Err(refuse("expected a word in quotes", r#"write `name="word"` or `"word"`"#)),
        });
    }
    Ok(words)
}

/// AFL has one escape more than ours: `\"`.
fn unquote(inside: &str) -> std::result::Result<Vec<u8>, String> {
    unescape(&inside.split(r"\\").map(|part| part.replace("\\\"", "\"")).collect::<Vec<_>>().join(r"\\"))
}

pub(super) fn serialize<S: Serializer>(words: &[Bytes], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(words.iter().map(|word| escape(word)))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Vec<Bytes>, D::Error> {
    let words = Vec::<String>::deserialize(from)?;
    words.iter().map(|word| unescape(word).map(Bytes::from).map_err(D::Error::custom)).collect()
}
