//! The keys of a chart file, as serde reads them.

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;
use std::fmt;
use std::marker::PhantomData;

pub(super) type Word = Spanned<String>;
pub(super) type Conditions = Entries<Spanned<Words>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ChartEntry {
    pub(super) name: Option<Word>,
    pub(super) loose: bool,
    pub(super) case_sensitive: bool,
    pub(super) initial: Option<Spanned<Words>>,
    pub(super) variables: Option<Entries<Option<Spanned<Words>>>>,
    pub(super) entry: Option<Spanned<Words>>,
    pub(super) states: Option<Entries<Option<StateEntry>>>,
    pub(super) transitions: Option<Vec<Spanned<TransitionEntry>>>,
    pub(super) triggers: Option<Vec<AliasEntry>>,
    pub(super) accepted: Option<Vec<AcceptanceEntry>>,
    pub(super) properties: Option<Entries<Word>>,
    pub(super) machines: Option<Vec<Spanned<ChartEntry>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StateEntry {
    #[serde(rename = "final")]
    pub(super) is_final: bool,
    pub(super) kind: Option<Word>,
    pub(super) region: bool,
    pub(super) machine: Option<Word>,
    pub(super) point: Option<Word>,
    pub(super) mark: Option<Word>,
    pub(super) initial: Option<Spanned<Words>>,
    pub(super) entry: Option<Spanned<Words>>,
    pub(super) exit: Option<Spanned<Words>>,
    pub(super) defer: Option<Spanned<Words>>,
    pub(super) states: Option<Entries<Option<StateEntry>>>,
    pub(super) transitions: Option<Vec<Spanned<TransitionEntry>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TransitionEntry {
    pub(super) message: Option<Spanned<Words>>,
    pub(super) event: Option<Spanned<Words>>,
    pub(super) after: Option<Spanned<Words>>,
    pub(super) done: bool,
    pub(super) always: bool,
    pub(super) by: Option<Word>,
    pub(super) when: Option<Conditions>,
    pub(super) unless: Option<Conditions>,
    #[serde(rename = "if")]
    pub(super) condition: Option<Word>,
    pub(super) to: Option<Spanned<Words>>,
    pub(super) internal: bool,
    #[serde(rename = "do")]
    pub(super) effects: Option<Spanned<Words>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AliasEntry {
    pub(super) event: Word,
    pub(super) message: Spanned<Words>,
    pub(super) by: Option<Word>,
    pub(super) when: Option<Conditions>,
    pub(super) unless: Option<Conditions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AcceptanceEntry {
    pub(super) request: Option<Spanned<Words>>,
    pub(super) message: Spanned<Words>,
    pub(super) when: Option<Conditions>,
    pub(super) unless: Option<Conditions>,
}

/// A mapping in the order written, with the place of each key.
pub(super) struct Entries<T>(pub(super) Vec<(Word, T)>);

/// One word or a list of them.
pub(super) enum Words {
    One(String),
    /// YAML took it for a number or a truth value, but `007` and `NO` are names as they are spelled.
    AsWritten,
    List(Vec<Word>),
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
