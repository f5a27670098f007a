//! The YAML form of a chart, and its checked translation into the model.

use midfuzz_core::chart::{Guard, Literal, Model, State, StateKind, Transition, Trigger};
use midfuzz_core::text::{SourceError, suggest, unescape};
use midfuzz_core::{Name, Side};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) file: String,
    pub(crate) text: Arc<str>,
}

pub(crate) struct Read {
    pub(crate) model: Model,
    /// Each message that a trigger names, with its place.
    pub(crate) mentions: Vec<(Name, Range<usize>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChartEntry {
    initial: Option<Spanned<String>>,
    states: Option<Entries<Option<StateEntry>>>,
    transitions: Option<Vec<TransitionEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StateEntry {
    #[serde(default, rename = "final")]
    is_final: bool,
    transitions: Option<Vec<TransitionEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TransitionEntry {
    message: Spanned<Words>,
    by: Option<Spanned<String>>,
    when: Option<Entries<Spanned<Words>>>,
    unless: Option<Entries<Spanned<Words>>>,
    to: Option<Spanned<String>>,
}

/// A mapping in the order written, with the place of each key.
struct Entries<T>(Vec<(Spanned<String>, T)>);

/// One word or a list of them.
enum Words {
    One(String),
    /// YAML took it for a number or a truth value, but `007` and `NO` are names as they are spelled.
    AsWritten,
    List(Vec<Spanned<String>>),
}

struct Reader<'a> {
    source: &'a Source,
    states: &'a [State],
    /// By the name in lower case.
    indexes: &'a HashMap<String, usize>,
    transitions: Vec<Transition>,
    mentions: Vec<(Name, Range<usize>)>,
}

pub(crate) fn read(source: &Source) -> Result<Read, SourceError> {
    let chart: Option<ChartEntry> = serde_saphyr::from_str(&source.text).map_err(|error| source.yaml_error(&error))?;
    let chart = chart.unwrap_or(ChartEntry { initial: None, states: None, transitions: None });
    let entries = chart.states.map_or(Vec::new(), |states| states.0);
    if entries.is_empty() {
        return Err(source.error(0..0, "the chart has no states", "list them by name under `states:`"));
    }
    let (mut states, mut indexes) = (Vec::new(), HashMap::new());
    for (name, entry) in &entries {
        let refuse = |why: &str, help| Err(source.error(span(&name.defined), format!("`{}` {why}", name.value), help));
        if indexes.insert(name.value.to_lowercase(), states.len()).is_some() {
            return refuse("names a second state", "letter case is ignored; rename one of them");
        }
        let kind = match entry {
            Some(StateEntry { is_final: true, transitions: Some(transitions) }) if !transitions.is_empty() => {
                return refuse("is final, but has transitions", "take out `final` or the transitions");
            }
            Some(StateEntry { is_final: true, .. }) => StateKind::Final,
            _ => StateKind::Simple,
        };
        states.push(State::new(name.value.as_str().into(), kind));
    }
    let mut reader = Reader { source, states: &states, indexes: &indexes, transitions: vec![], mentions: vec![] };
    let initial = chart.initial.map_or(Ok(0), |name| reader.state(&name))?;
    for (state, (_, entry)) in entries.iter().enumerate() {
        for transition in entry.iter().flat_map(|entry| entry.transitions.iter().flatten()) {
            reader.transition(Some(state), transition)?;
        }
    }
    for transition in chart.transitions.iter().flatten() {
        reader.transition(None, transition)?;
    }
    let Reader { transitions, mentions, .. } = reader;
    Ok(Read { model: Model::new(states, initial, transitions), mentions })
}

impl Reader<'_> {
    fn state(&self, name: &Spanned<String>) -> Result<usize, SourceError> {
        self.indexes.get(&name.value.to_lowercase()).copied().ok_or_else(|| {
            let help = suggest(&name.value, self.states.iter().map(|state| &*state.name));
            self.source.error(span(&name.defined), format!("there is no state `{}`", name.value), help)
        })
    }

    fn side(&self, name: &Spanned<String>) -> Result<Side, SourceError> {
        let sides = [Side::Client, Side::Server];
        sides.into_iter().find(|side| side.to_string().eq_ignore_ascii_case(&name.value)).ok_or_else(|| {
            let help = suggest(&name.value, ["client", "server"]);
            self.source.error(span(&name.defined), format!("`{}` is not a side", name.value), help)
        })
    }

    fn transition(&mut self, from: Option<usize>, entry: &TransitionEntry) -> Result<(), SourceError> {
        let by = entry.by.as_ref().map(|by| self.side(by)).transpose()?;
        let to = entry.to.as_ref().map(|to| self.state(to)).transpose()?;
        let mut guards = self.guards(entry.when.as_ref())?;
        let unless = self.guards(entry.unless.as_ref())?;
        if !unless.is_empty() {
            guards.push(Guard::Not(Box::new(Guard::All(unless))));
        }
        let guard = (!guards.is_empty()).then_some(Guard::All(guards));
        for (word, span) in self.words(&entry.message)? {
            let name = (word != "*").then(|| Name::from(word));
            self.mentions.extend(name.clone().map(|name| (name, span)));
            self.transitions.push(Transition::new(from, Trigger::Message { name, by }, guard.clone(), to));
        }
        Ok(())
    }

    fn guards(&self, conditions: Option<&Entries<Spanned<Words>>>) -> Result<Vec<Guard>, SourceError> {
        let guard = |(field, values): &(Spanned<String>, Spanned<Words>)| {
            let path = field.value.split('.').map(segment).collect::<Option<_>>().ok_or_else(|| {
                let message = format!("`{}` is not a field", field.value);
                self.source.error(span(&field.defined), message, "write it as `code` or `items.item[1].code`")
            })?;
            let literal = |(word, span): (String, _)| match unescape(&word) {
                Ok(bytes) => Ok(Literal { bytes: bytes.into(), number: number(&word) }),
                Err(help) => Err(self.source.error(span, "this value has a bad escape", help)),
            };
            Ok(Guard::Field { path, values: self.words(values)?.into_iter().map(literal).collect::<Result<_, _>>()? })
        };
        conditions.iter().flat_map(|conditions| &conditions.0).map(guard).collect()
    }

    fn words(&self, words: &Spanned<Words>) -> Result<Vec<(String, Range<usize>)>, SourceError> {
        let place = span(&words.defined);
        match &words.value {
            Words::One(word) => Ok(vec![(word.clone(), place)]),
            Words::AsWritten => Ok(vec![(self.source.text.get(place.clone()).unwrap_or_default().to_owned(), place)]),
            Words::List(list) if list.is_empty() => Err(self.source.error(place, "nothing is named here", "name one")),
            Words::List(list) => Ok(list.iter().map(|word| (word.value.clone(), span(&word.defined))).collect()),
        }
    }
}

fn segment(word: &str) -> Option<(Name, Option<u32>)> {
    let (name, index) = match word.split_once('[') {
        Some((name, index)) => (name, Some(index.strip_suffix(']')?.parse().ok()?)),
        None => (word, None),
    };
    (!name.is_empty()).then(|| (name.into(), index))
}

fn number(word: &str) -> Option<i128> {
    match word.to_ascii_lowercase().as_str() {
        "true" => Some(1),
        "false" => Some(0),
        word => word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| i128::from_str_radix(hex, 16)).ok(),
    }
}

fn span(location: &Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

impl Source {
    pub(crate) fn error(&self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        let span = self.text.floor_char_boundary(span.start)..self.text.floor_char_boundary(span.end);
        let (file, text) = (self.file.clone(), self.text.clone());
        SourceError { file, text, span, message: message.into(), help: Some(help.into()) }
    }

    fn yaml_error(&self, error: &serde_saphyr::Error) -> SourceError {
        use serde_saphyr::MessageFormatter;
        let place = error.location().map_or(0..0, |location| span(&location));
        match error.without_snippet() {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                self.error(place, format!("unknown key `{field}`"), suggest(field, expected.iter().copied()))
            }
            error => self.error(
                place,
                serde_saphyr::UserMessageFormatter.format_message(error),
                "`states` maps names to states, and a transition reads `- {message: NAME, by: client, to: STATE}`",
            ),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Entries<T>, D::Error> {
        struct Mapping<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Mapping<T> {
            type Value = Entries<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a mapping")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
            }
        }
        from.deserialize_map(Mapping(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Words, D::Error> {
        struct OneOrList;

        impl<'de> Visitor<'de> for OneOrList {
            type Value = Words;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a word or a list of words")
            }

            fn visit_str<E>(self, word: &str) -> Result<Words, E> {
                Ok(Words::One(word.to_owned()))
            }

            fn visit_bool<E>(self, _: bool) -> Result<Words, E> {
                Ok(Words::AsWritten)
            }

            fn visit_i64<E>(self, _: i64) -> Result<Words, E> {
                Ok(Words::AsWritten)
            }

            fn visit_u64<E>(self, _: u64) -> Result<Words, E> {
                Ok(Words::AsWritten)
            }

            fn visit_f64<E>(self, _: f64) -> Result<Words, E> {
                Ok(Words::AsWritten)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Words, A::Error> {
                std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Words::List)
            }
        }
        from.deserialize_any(OneOrList)
    }
}
