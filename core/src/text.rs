//! Showing and storing bytes that may be hostile, and suggesting the word that a user meant.

/// Bytes as printable ASCII, with `\\`, `\r`, `\n`, `\t` and `\xNN` escapes. [`unescape`] reverses it.
pub fn escape(bytes: &[u8]) -> String {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let mut text = String::with_capacity(bytes.len() + 16);
    for &byte in bytes {
        match byte {
            b'\\' => text.push_str("\\\\"),
            b'\r' => text.push_str("\\r"),
            b'\n' => text.push_str("\\n"),
            b'\t' => text.push_str("\\t"),
            b' '..=b'~' => text.push(byte as char),
            _ => text.extend([b'\\', b'x', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]].map(char::from)),
        }
    }
    text
}

/// The bytes that `text` spells: its UTF-8, with the escapes of [`escape`] and `\0`.
pub fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.bytes();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let escaped = match rest.next() {
            Some(b'\\') => Some(b'\\'),
            Some(b'r') => Some(b'\r'),
            Some(b'n') => Some(b'\n'),
            Some(b't') => Some(b'\t'),
            Some(b'0') => Some(0),
            Some(b'x') => {
                let mut digit = || rest.next().and_then(|digit| (digit as char).to_digit(16));
                digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8)
            }
            _ => None,
        };
        bytes.push(escaped.ok_or(r"a backslash must start one of \\, \r, \n, \t, \0 or \xNN")?);
    }
    Ok(bytes)
}

/// The first `limit` bytes, escaped and quoted, and the full size if there are more.
pub fn quote(bytes: &[u8], limit: usize) -> String {
    let shown = escape(&bytes[..bytes.len().min(limit)]).replace('"', "\\x22");
    if bytes.len() > limit { format!("\"{shown}\"... ({} bytes)", bytes.len()) } else { format!("\"{shown}\"") }
}

/// Text made safe for a terminal or page: control and direction characters, except newline and tab, are spelled out.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The choice that `word` most likely misspells.
pub fn closest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, &choice.to_lowercase()), choice));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// "did you mean `x`?", or else the choices.
pub fn suggest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 30;
    let choices: Vec<&str> = choices.into_iter().collect();
    match closest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there is none to choose from".into(),
        None if choices.len() > SHOWN => format!("expected one of {}, ...", choices[..SHOWN].join(", ")),
        None => format!("expected one of {}", choices.join(", ")),
    }
}

/// A fault in a file that a user wrote. The command line shows it beside the source line, and exits 2.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{file}:{}: {message}{}", self.line(), .help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default())]
pub struct SourceError {
    pub file: String,
    /// The whole text of the file.
    pub text: std::sync::Arc<str>,
    /// Byte offsets into `text`.
    pub span: std::ops::Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

impl SourceError {
    /// The line where the fault starts, from 1.
    pub fn line(&self) -> usize {
        self.text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1
    }
}

/// For `#[serde(with)]`: bytes as escaped text in JSON, and as they are in binary encodings.
pub mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.serialize_str(&super::escape(bytes)) } else { to.serialize_bytes(bytes) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<bytes::Bytes, D::Error> {
        if from.is_human_readable() {
            super::unescape(&String::deserialize(from)?).map(Into::into).map_err(D::Error::custom)
        } else {
            Vec::<u8>::deserialize(from).map(Into::into)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_escaping() {
        let all: Vec<u8> = (0..=255).collect();
        assert!(escape(&all).bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        assert_eq!(unescape(&escape(&all)).unwrap(), all);
        assert!(unescape(r"\x4").is_err());
    }

    #[test]
    fn terminal_escapes_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\u{9b}\u{202e}\r\né"), "a\\u{1b}[2J\\u{9b}\\u{202e}\né");
    }

    #[test]
    fn a_near_miss_is_suggested_and_a_far_one_lists_the_choices() {
        assert_eq!(suggest("Clinet", ["client", "target"]), "did you mean `client`?");
        assert_eq!(suggest("zzz", ["client", "target"]), "expected one of client, target");
    }
}
