//! A `.ksy` file as YAML values that know their place. Every scalar is text, spelled as in the file.

use midfuzz_core::text::SourceError;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

const MAX_DEPTH: usize = 48;
/// How many values all aliases together may stand for.
const MAX_ALIASED: usize = 100_000;

pub(super) struct File {
    pub(super) name: String,
    pub(super) text: Arc<str>,
}

#[derive(Clone)]
pub(super) struct Yaml {
    pub(super) file: Rc<File>,
    span: Range<usize>,
    pub(super) content: Rc<Content>,
}

pub(super) enum Content {
    Nothing,
    Text(String),
    List(Vec<Yaml>),
    Map(Vec<(Yaml, Yaml)>),
}

impl Yaml {
    pub(super) fn parse(file: File) -> Result<Yaml, SourceError> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
            budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        };
        let file = Rc::new(file);
        match serde_saphyr::from_str_with_options(&file.text, options) {
            Ok(raw) => Ok(Yaml::placed(&file, raw)),
            Err(error) => {
                let said = error.render_with_formatter(&UserMessageFormatter);
                let said = said.lines().next().unwrap_or_default();
                let place = Yaml::at(&file, error.location(), Content::Nothing);
                let help = format!("a .ksy file is YAML, at most {MAX_DEPTH} deep; put quotes around text with `: `");
                Err(place.error(said.split(" at line ").next().unwrap_or(said), help))
            }
        }
    }

    fn at(file: &Rc<File>, location: Option<Location>, content: Content) -> Yaml {
        let span = location.map(|location| location.span());
        let start = span.and_then(|span| span.byte_offset()).unwrap_or(0) as usize;
        let end = start + span.and_then(|span| span.byte_len()).unwrap_or(0) as usize;
        let span = file.text.floor_char_boundary(start)..file.text.floor_char_boundary(end);
        Yaml { file: file.clone(), span, content: content.into() }
    }

    fn placed(file: &Rc<File>, raw: Spanned<Raw>) -> Yaml {
        let place = Yaml::at(file, Some(raw.defined), Content::Nothing);
        let content = match raw.value {
            Raw::Nothing => Content::Nothing,
            Raw::Text(text) => Content::Text(text),
            Raw::Typed => Content::Text(file.text[place.span.clone()].trim_matches(['"', '\'']).into()),
            Raw::List(items) => Content::List(items.into_iter().map(|item| Yaml::placed(file, item)).collect()),
            Raw::Map(entries) => {
                let entry = |(key, value): (Spanned<String>, _)| {
                    (Yaml::at(file, Some(key.defined), Content::Text(key.value)), Yaml::placed(file, value))
                };
                Content::Map(entries.into_iter().map(entry).collect())
            }
        };
        Yaml { content: content.into(), ..place }
    }

    pub(super) fn error(&self, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        SourceError { help: Some(help.into()), ..self.note(message) }
    }

    pub(super) fn note(&self, message: impl Into<String>) -> SourceError {
        let File { name, text } = &*self.file;
        SourceError {
            file: name.clone(),
            text: text.clone(),
            span: self.span.clone(),
            message: message.into(),
            help: None,
        }
    }

    /// Empty for anything but a scalar.
    pub(super) fn text(&self) -> &str {
        if let Content::Text(text) = &*self.content { text } else { "" }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Yaml> {
        let Content::Map(entries) = &*self.content else { return None };
        entries.iter().find(|(known, _)| known.text() == key).map(|(_, value)| value)
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| ["true", "yes", "on"].contains(&&*value.text().to_lowercase()))
    }

    pub(super) fn entries(&self) -> Result<&[(Yaml, Yaml)], SourceError> {
        match &*self.content {
            Content::Map(entries) => Ok(entries),
            Content::Nothing => Ok(&[]),
            _ => Err(self.error("expected keys and values", "write `key: value` on each line")),
        }
    }

    /// A lone value is a list of one.
    pub(super) fn items(&self) -> &[Yaml] {
        match &*self.content {
            Content::List(items) => items,
            Content::Nothing => &[],
            _ => std::slice::from_ref(self),
        }
    }
}

enum Raw {
    Nothing,
    Text(String),
    /// What YAML takes for a number or a truth value, such as `0x10` or `n`.
    Typed,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Raw, D::Error> {
        from.deserialize_any(Raw::Nothing)
    }
}

macro_rules! typed {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Raw, E> {
            Ok(Raw::Typed)
        }
    )*};
}

impl<'de> Visitor<'de> for Raw {
    type Value = Raw;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any YAML")
    }

    typed!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Nothing)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
