//! From YAML text to settings that know their place in it.

use super::setting::{Entry, Origin, Problem, Result, Setting, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, Location, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};
use std::ops::Range;

const MAX_DEPTH: usize = 16;
const MAX_ALIASES: usize = 1000;
/// How much all aliases together may stand for, in YAML events: about one for each value.
const MAX_ALIASED: usize = 100_000;
const MAX_TEXT: usize = 16 << 20;

enum Yaml {
    Null,
    Text(String),
    /// What YAML takes for a number or a truth value. Its spelling is read from the source.
    Typed(String),
    List(Vec<Spanned<Yaml>>),
    Map(Vec<(Spanned<String>, Spanned<Yaml>)>),
}

/// A map of settings.
pub(super) fn parse(text: &str) -> Result<Setting> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_total_scalar_bytes: MAX_TEXT,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
    };
    let root = serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(&error, text))?;
    let root = setting(root, text);
    match root.value {
        Value::Map(_) => Ok(root),
        Value::Nothing => Ok(Setting::empty()),
        _ => Err(root.problem("a campaign is keys and values, such as `target: CMD`", "`midfuzz init` writes one")),
    }
}

fn explain(error: &Error, text: &str) -> Problem {
    let span = error.location().map_or(0..0, |location| span(&location, text));
    let line = text[text[..span.start].rfind('\n').map_or(0, |at| at + 1)..].lines().next().unwrap_or_default();
    let said = error.render_with_formatter(&UserMessageFormatter);
    let said = said.lines().next().unwrap_or_default();
    let message = said.split_once(" at line ").map_or(said, |(message, _)| message);
    let help = match error.original_error() {
        Error::DuplicateMappingKey { .. } => "give each key once; several values go in a list under it".into(),
        Error::MultipleDocuments { .. } => "a file holds one campaign; remove the `---`".into(),
        error
            if error.budget_breach().is_some()
                || message.contains("recursion limit")
                || matches!(error, Error::AliasReplayLimitExceeded { .. }) =>
        {
            format!(
                "a campaign may nest {MAX_DEPTH} deep and use {MAX_ALIASES} aliases, for {MAX_ALIASED} values in all"
            )
        }
        _ if line.contains('\u{a0}') => "this line holds a no-break space; type a plain one".into(),
        _ if line.starts_with('\t') || line.contains(" \t") => "indent with spaces, not tabs".into(),
        _ if line.contains('"') && line.contains('\\') => "use single quotes around text with backslashes".into(),
        _ => "check the indentation, and put quotes around text that holds `: `, or `{port}` inside [ ] or { }".into(),
    };
    Origin::File(span).problem(message, help)
}

fn span(location: &Location, text: &str) -> Range<usize> {
    let span = location.span();
    let start = match span.byte_offset() {
        Some(start) => text.floor_char_boundary(start as usize),
        None => text.char_indices().nth(span.offset() as usize).map_or(text.len(), |(at, _)| at),
    };
    start..text.floor_char_boundary(start + span.byte_len().unwrap_or(0) as usize)
}

fn setting(yaml: Spanned<Yaml>, text: &str) -> Setting {
    let value = match yaml.value {
        Yaml::Null => Value::Nothing,
        Yaml::Text(value) => Value::Text(value),
        Yaml::Typed(value) => match &text[span(&yaml.defined, text)] {
            spelled if spelled.is_empty() || spelled.starts_with(['"', '\'']) => Value::Text(value),
            spelled => Value::Text(spelled.to_owned()),
        },
        Yaml::List(items) => Value::List(items.into_iter().map(|item| setting(item, text)).collect()),
        Yaml::Map(entries) => {
            let entry = |(key, value): (Spanned<String>, _)| Entry {
                origin: Origin::File(span(&key.defined, text)),
                key: key.value,
                setting: setting(value, text),
            };
            Value::Map(entries.into_iter().map(entry).collect())
        }
    };
    Setting { origin: Origin::File(span(&yaml.defined, text)), value }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Yaml, D::Error> {
        from.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! typed {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> std::result::Result<Yaml, E> {
            Ok(Yaml::Typed(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Yaml;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("text, a list, or keys and values")
    }

    typed!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E>(self) -> std::result::Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Yaml, E> {
        Ok(Yaml::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Yaml, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<std::result::Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Yaml, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<std::result::Result<_, _>>().map(Yaml::Map)
    }
}
