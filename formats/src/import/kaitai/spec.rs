//! The types, attributes and enums that `.ksy` files declare, and how one is found by its name.

use super::syntax::{Ast, integer, is_letter};
use super::yaml::{Content, Yaml};
use midfuzz_core::text::{SourceError, suggest};
use std::collections::{BTreeMap, HashSet};

pub(super) type TypeId = usize;
pub(super) type Read<T> = Result<T, SourceError>;

const MAX_TYPES: usize = 4096;
/// In one type.
const MAX_ATTRIBUTES: usize = 4096;
const TYPE_KEYS: &str = "meta doc doc-ref params seq instances types enums to-string";
const ATTRIBUTE_KEYS: &str = "id doc doc-ref contents type repeat repeat-expr repeat-until if size size-eos process enum \
    encoding pad-right terminator consume include eos-error pos io value valid parent";

#[derive(Default)]
pub(super) struct Spec {
    pub(super) types: Vec<Type>,
    pub(super) enums: Vec<Enum>,
    /// The type of each file, by its id.
    pub(super) tops: BTreeMap<String, TypeId>,
    pub(super) notes: Vec<SourceError>,
}

pub(super) struct Type {
    pub(super) name: String,
    /// The key under which it is declared.
    pub(super) place: Yaml,
    pub(super) yaml: Yaml,
    /// The type in which it is declared, and the type of its file.
    pub(super) outer: Option<TypeId>,
    pub(super) top: TypeId,
    types: BTreeMap<String, TypeId>,
    enums: BTreeMap<String, usize>,
    /// Parameters, then the sequence, then instances.
    pub(super) attributes: Vec<Attribute>,
}

pub(super) struct Enum {
    pub(super) name: String,
    pub(super) values: Vec<(String, i128)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Params,
    Seq,
    Instances,
}

pub(super) struct Attribute {
    pub(super) id: String,
    pub(super) owner: TypeId,
    pub(super) section: Section,
    /// Where its id stands.
    pub(super) place: Yaml,
    pub(super) yaml: Yaml,
    /// What a switch is on.
    pub(super) on: Option<Yaml>,
    /// One for each type that it can have, once its type is linked.
    pub(super) branches: Vec<Branch>,
}

pub(super) struct Branch {
    pub(super) name: String,
    pub(super) form: Form,
    pub(super) place: Yaml,
    /// With none, it takes any value.
    pub(super) cases: Vec<Yaml>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Bytes,
    Str {
        zero: bool,
    },
    /// `little` is given where the type says so itself.
    Int {
        bits: u32,
        signed: bool,
        little: Option<bool>,
    },
    Float {
        bits: u32,
        little: Option<bool>,
    },
    Bits {
        bits: u32,
        little: Option<bool>,
    },
    /// One of MFDL's schemes.
    Varint(&'static str),
    User(TypeId, Vec<Ast>),
}

impl Form {
    pub(super) fn is_number(&self) -> bool {
        !matches!(self, Form::Bytes | Form::Str { .. } | Form::User(..))
    }

    pub(super) fn primitive(name: &str) -> Option<Form> {
        let ordered =
            [("le", true), ("be", false)].into_iter().find_map(|(end, it)| Some((name.strip_suffix(end)?, Some(it))));
        let (base, little) = ordered.unwrap_or((name, None));
        let number = base.get(1..).and_then(|digits| digits.parse::<u32>().ok());
        Some(match (base.chars().next()?, number) {
            _ if name == "str" || name == "strz" => Form::Str { zero: name == "strz" },
            (sign @ ('u' | 's'), Some(size @ (1 | 2 | 4 | 8))) => {
                Form::Int { bits: 8 * size, signed: sign == 's', little }
            }
            ('f', Some(size @ (4 | 8))) => Form::Float { bits: 8 * size, little },
            ('b', Some(bits @ 1..=64)) => Form::Bits { bits, little },
            _ => return None,
        })
    }
}

impl Attribute {
    pub(super) fn get(&self, key: &str) -> Option<&Yaml> {
        self.yaml.get(key)
    }

    /// Whether its content has a stream of its own.
    pub(super) fn is_sized(&self) -> bool {
        self.has_size() || self.get("terminator").is_some()
    }

    pub(super) fn has_size(&self) -> bool {
        self.get("size").is_some() || self.yaml.flag("size-eos") == Some(true)
    }

    /// Whether it is a number of whatever type, so that a switch needs no level in the tree.
    pub(super) fn is_number(&self) -> bool {
        let plain = self.on.is_none() || !self.is_sized();
        plain && !self.branches.is_empty() && self.branches.iter().all(|branch| branch.form.is_number())
    }

    pub(super) fn users(&self) -> impl Iterator<Item = (TypeId, &[Ast])> {
        self.branches
            .iter()
            .filter_map(|it| if let Form::User(id, arguments) = &it.form { Some((*id, &arguments[..])) } else { None })
    }
}

pub(super) fn word(yaml: &Yaml) -> Read<String> {
    let text = yaml.text();
    if text.chars().all(is_letter) && text.starts_with(|c: char| !c.is_ascii_digit()) {
        return Ok(text.into());
    }
    Err(yaml.error(format!("`{text}` cannot be an id"), "use letters, digits and _, and start with a letter"))
}

impl Type {
    pub(super) fn attribute(&self, id: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.id == id)
    }

    pub(super) fn section(&self, section: Section) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(move |attribute| attribute.section == section)
    }
}

impl Spec {
    /// Adds a type and all that are declared in it.
    pub(super) fn declare(&mut self, name: String, place: &Yaml, yaml: &Yaml, outer: Option<TypeId>) -> Read<TypeId> {
        let id = self.types.len();
        if id == MAX_TYPES {
            return Err(
                place.error(format!("there are more than {MAX_TYPES} types"), "import a part of the description")
            );
        }
        self.note_unknown(yaml, TYPE_KEYS)?;
        let attributes = self.attributes(id, yaml)?;
        let (top, types, enums) = (outer.map_or(id, |outer| self.types[outer].top), BTreeMap::new(), BTreeMap::new());
        self.types.push(Type { name, place: place.clone(), yaml: yaml.clone(), outer, top, types, enums, attributes });
        for (key, values) in yaml.get("enums").map_or(Ok(&[][..]), Yaml::entries)? {
            let values = values.entries()?.iter().map(|(number, value)| {
                let help = "an enum has lines such as `1: request`";
                let number = integer(number.text()).ok_or_else(|| number.error("this is not an integer", help))?;
                let name = value.get("id").unwrap_or(value);
                Ok((if matches!(*name.content, Content::Nothing) { "null".into() } else { word(name)? }, number))
            });
            self.types[id].enums.insert(word(key)?, self.enums.len());
            self.enums.push(Enum { name: word(key)?, values: values.collect::<Read<_>>()? });
        }
        for (key, inner) in yaml.get("types").map_or(Ok(&[][..]), Yaml::entries)? {
            let inner = self.declare(word(key)?, key, inner, Some(id))?;
            self.types[id].types.insert(word(key)?, inner);
        }
        Ok(id)
    }

    fn note_unknown(&mut self, yaml: &Yaml, known: &str) -> Read<()> {
        for (key, _) in yaml.entries()? {
            if !key.text().starts_with('-') && !known.split(' ').any(|it| it == key.text()) {
                let message = format!("`{}` is not a key of Kaitai Struct here, and is left out", key.text());
                self.notes.push(key.error(message, suggest(key.text(), known.split(' '))));
            }
        }
        Ok(())
    }

    fn attributes(&mut self, owner: TypeId, yaml: &Yaml) -> Read<Vec<Attribute>> {
        let listed =
            |key, section| yaml.get(key).map_or(&[][..], Yaml::items).iter().map(move |it| (section, it.get("id"), it));
        let instances = yaml.get("instances").map_or(Ok(&[][..]), Yaml::entries)?;
        let instances = instances.iter().map(|(id, it)| (Section::Instances, Some(id), it));
        let (mut attributes, mut seen) = (Vec::new(), HashSet::new());
        for (section, id, yaml) in listed("params", Section::Params).chain(listed("seq", Section::Seq)).chain(instances)
        {
            self.note_unknown(yaml, ATTRIBUTE_KEYS)?;
            let place = id.unwrap_or(yaml).clone();
            let id = id.map_or_else(|| Ok(format!("unnamed{}", attributes.len())), word)?;
            if !seen.insert(id.clone()) {
                return Err(place.error(format!("two attributes are named `{id}`"), "rename one"));
            } else if attributes.len() == MAX_ATTRIBUTES {
                return Err(place.error(format!("a type has more than {MAX_ATTRIBUTES} attributes"), "split it up"));
            }
            attributes.push(Attribute {
                id,
                owner,
                section,
                place,
                yaml: yaml.clone(),
                on: None,
                branches: Vec::new(),
            });
        }
        Ok(attributes)
    }

    /// A type and those in which it is declared, from the inside.
    pub(super) fn outwards(&self, from: TypeId) -> impl Iterator<Item = TypeId> {
        std::iter::successors(Some(from), |&id| self.types[id].outer)
    }

    /// The nearest setting under `meta`, and the type that has it.
    pub(super) fn meta(&self, from: TypeId, key: &str) -> Option<(TypeId, &Yaml)> {
        self.outwards(from).find_map(|id| Some((id, self.types[id].yaml.get("meta")?.get(key)?)))
    }

    pub(super) fn find_type(&self, from: TypeId, path: &str) -> Option<TypeId> {
        let (first, inner) = path.split_once("::").unwrap_or((path, ""));
        let near = self.outwards(from).flat_map(|id| {
            self.types[id].types.get(first).copied().into_iter().chain((self.types[id].name == first).then_some(id))
        });
        let descend = |start| {
            inner.split_terminator("::").try_fold(start, |id: TypeId, name| self.types[id].types.get(name).copied())
        };
        near.chain(self.tops.get(first).copied()).find_map(descend)
    }

    pub(super) fn find_enum(&self, from: TypeId, path: &str) -> Option<usize> {
        match path.rsplit_once("::") {
            Some((owner, name)) => self.types[self.find_type(from, owner)?].enums.get(name).copied(),
            None => self.outwards(from).find_map(|id| self.types[id].enums.get(path).copied()),
        }
    }
}
