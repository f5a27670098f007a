//! The place of a node in a tree, by names, so that it also fits another message of the same kind.

use crate::Name;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::fmt;

/// Written `questions.question[1].type`. The root's path is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Segment {
    pub name: Name,
    /// How many earlier siblings have the same name.
    pub nth: u32,
}

impl Path {
    pub fn child(&self, name: Name, nth: u32) -> Path {
        let mut path = self.clone();
        path.0.push(Segment { name, nth });
        path
    }

    pub fn parent(&self) -> Option<Path> {
        self.0.split_last().map(|(_, parent)| Path(parent.to_vec()))
    }

    pub fn join(&self, below: &Path) -> Path {
        Path([&self.0[..], &below.0[..]].concat())
    }

    pub fn starts_with(&self, ancestor: &Path) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    /// How people name the field: `CONNECT.client_id`. What lies above a node named as the message is left out.
    pub fn label(&self, message: &str) -> String {
        let start = self.0.iter().position(|segment| &*segment.name == message).map_or(0, |at| at + 1);
        match &self.0[start..] {
            [] => message.to_owned(),
            rest => format!("{message}.{}", Path(rest.to_vec())),
        }
    }

    /// Whether this is, or lies inside, the field of `message` that a user typed, with or without the message's name.
    pub fn lies_in(&self, message: &str, typed: &str) -> bool {
        // A label starts with the message's name, which the path may lack.
        let labelled = typed.split_once('.').filter(|(name, _)| name.eq_ignore_ascii_case(message));
        std::iter::successors(Some(self.clone()), Path::parent)
            .any(|path| path.ends_like(typed) || labelled.is_some_and(|(_, rest)| path.ends_like(rest)))
    }

    /// Whether a user's `client_id` or `properties.value[1]` is the end of this path. Letter case is ignored,
    /// and a name with no index matches at any index.
    pub fn ends_like(&self, typed: &str) -> bool {
        let mut segments = self.0.iter().rev();
        typed.rsplit('.').all(|word| {
            let (Some(segment), Some((name, nth))) = (segments.next(), split_index(word)) else { return false };
            segment.name.eq_ignore_ascii_case(name) && nth.is_none_or(|nth| nth == segment.nth)
        })
    }
}

fn split_index(word: &str) -> Option<(&str, Option<u32>)> {
    match word.split_once('[') {
        Some((name, index)) => Some((name, Some(index.strip_suffix(']')?.parse().ok()?))),
        None => Some((word, None)),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (at, segment) in self.0.iter().enumerate() {
            f.write_str(if at == 0 { "" } else { "." })?;
            f.write_str(&segment.name)?;
            if segment.nth > 0 {
                write!(f, "[{}]", segment.nth)?;
            }
        }
        Ok(())
    }
}

impl std::str::FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Path, String> {
        let segment = |word| match split_index(word) {
            Some((name, nth)) if !name.is_empty() => Ok(Segment { name: name.into(), nth: nth.unwrap_or(0) }),
            _ => Err(format!("`{text}` is not a field path, such as `a.b[1].c`")),
        };
        text.split_terminator('.').map(segment).collect::<Result<_, _>>().map(Path)
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Path, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_reads_back_as_written() {
        for text in ["", "a", "a.b[2].c"] {
            assert_eq!(text.parse::<Path>().unwrap().to_string(), text);
        }
        assert!("a..b".parse::<Path>().is_err() && "a[x]".parse::<Path>().is_err());
    }

    #[test]
    fn a_label_starts_at_the_message() {
        assert_eq!("body.CONNECT.client_id".parse::<Path>().unwrap().label("CONNECT"), "CONNECT.client_id");
        assert_eq!("length".parse::<Path>().unwrap().label("CONNECT"), "CONNECT.length");
    }

    #[test]
    fn a_typed_name_matches_the_end_of_a_path() {
        let path: Path = "words.word[2].text".parse().unwrap();
        assert!(path.ends_like("TEXT") && path.ends_like("word.text") && path.ends_like("word[2].text"));
        assert!(!path.ends_like("word[1].text") && !path.ends_like("words") && !path.ends_like("x.words.word.text"));
    }
}
