//! Which elements and attributes MFDL has, where each may stand, and the plain values of attributes.

use super::expr::{integer, is_letter};
use super::xml::{Attribute, Tag};
use midfuzz_core::text::{SourceError, suggest, unescape};
use midfuzz_core::{Bytes, Name};
use std::ops::RangeInclusive;

pub(super) const FIELDS: &str = "int varint number float bytes string checksum padding struct repeat optional choice transform use document element attribute text all";
const EVERY_FIELD: &str = "name if when destructive edit at window";

/// An element, the attributes that it has beside those of every field, and what it holds. `*` is any field.
const ELEMENTS: &[(&str, &str, &str)] = &[
    ("format", "name root endian bit-order port", "* include variable enum grammar namespace content"),
    ("include", "file format replace with", ""),
    ("namespace", "name is", ""),
    ("document", "size prefix until pattern", "element choice use"),
    ("element", "tag in except type optional nillable mixed xsi-type names-message", "*"),
    ("attribute", "tag in except type optional", "text use"),
    ("content", "name mixed", "*"),
    ("all", "", "*"),
    ("text", "base length min above max below digits fraction-digits default", "text pattern value"),
    ("pattern", "is", ""),
    ("variable", "name value", ""),
    ("enum", "name", "value"),
    ("value", "name is", ""),
    ("grammar", "", "*"),
    ("set", "variable value if", ""),
    ("check", "test if", ""),
    ("let", "name value string if", ""),
    ("rest", "name if", ""),
    (
        "int",
        "tag bits signed endian bit-order const default range enum strict value verify pointer base names-message role escape wider",
        "value",
    ),
    (
        "varint",
        "tag scheme max-bytes size prefix const default range enum strict value verify pointer base names-message role",
        "value",
    ),
    (
        "number",
        "radix digits signed upper size prefix until pattern const default range enum strict value verify pointer base names-message role",
        "value",
    ),
    ("float", "bits endian default", ""),
    (
        "bytes",
        "tag sizes alphabet size prefix until pattern const default enum strict value verify names-message role eager",
        "value",
    ),
    (
        "string",
        "tag sizes alphabet size prefix until pattern except const default enum strict value verify names-message role eager",
        "value",
    ),
    (
        "checksum",
        "algorithm covers verify bits endian spelling digits pad poly init factor reflect-in reflect-out xor-out",
        "",
    ),
    ("padding", "align from size fill", ""),
    ("struct", "tag size prefix until pattern names-message eager", "* set check let rest"),
    (
        "repeat",
        "tag size prefix until pattern count count-prefix last separator leading trial item occurs",
        "* set check let rest",
    ),
    ("optional", "test size prefix", "* set check let rest"),
    ("choice", "tag on inline size prefix until pattern names-message", "*"),
    ("transform", "coding size prefix until pattern key", "* set check let rest"),
    ("use", "tag type inline size prefix until pattern const default value names-message role", "let rest"),
];

fn is_field(element: &str) -> bool {
    FIELDS.split(' ').any(|field| field == element)
}

pub(super) fn attributes(element: &str) -> Vec<&'static str> {
    let own = ELEMENTS.iter().filter(|(name, ..)| *name == element).map(|(_, attributes, _)| *attributes);
    own.chain(is_field(element).then_some(EVERY_FIELD)).flat_map(str::split_whitespace).collect()
}

/// Refuses any element or attribute that may not stand where it does.
pub(super) fn check(tag: &Tag, parent: Option<&str>) -> Result<(), SourceError> {
    let holds = ELEMENTS.iter().find(|(name, ..)| Some(*name) == parent).map_or("format", |(.., holds)| holds);
    let allowed = || holds.split_whitespace().flat_map(|word| if word == "*" { FIELDS } else { word }.split(' '));
    if !allowed().any(|name| name == tag.name) {
        let message = match parent {
            Some(parent) => format!("<{parent}> cannot hold <{}>", tag.name),
            None => format!("an MFDL file starts with <format>, not <{}>", tag.name),
        };
        return Err(tag
            .place
            .error(message, if holds.is_empty() { "it holds nothing".into() } else { suggest(&tag.name, allowed()) }));
    }
    let known = attributes(&tag.name);
    if let Some(Attribute { name, name_place, .. }) = tag.attributes.iter().find(|it| !known.contains(&&*it.name)) {
        return Err(name_place.error(format!("<{}> has no attribute `{name}`", tag.name), suggest(name, known)));
    }
    tag.children.iter().try_for_each(|child| check(child, Some(&tag.name)))
}

impl Attribute {
    pub(super) fn one_of<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T, SourceError> {
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.value.trim()));
        found.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
            let help = suggest(&self.value, choices.iter().map(|(word, _)| *word));
            self.place.error(format!("`{}` cannot be `{}`", self.name, self.value), help)
        })
    }

    pub(super) fn flag(&self) -> Result<bool, SourceError> {
        self.one_of(&[("true", true), ("false", false)])
    }

    pub(super) fn int(&self, range: RangeInclusive<i128>) -> Result<i128, SourceError> {
        integer(&self.value).filter(|value| range.contains(value)).ok_or_else(|| {
            let help = format!("expected an integer from {} to {}", range.start(), range.end());
            self.place.error(format!("`{}` cannot be `{}`", self.name, self.value), help)
        })
    }

    pub(super) fn bytes(&self) -> Result<Bytes, SourceError> {
        match unescape(&self.value) {
            Ok(bytes) if bytes.is_empty() => {
                Err(self.place.error(format!("`{}` is empty", self.name), "give it a byte or more"))
            }
            Ok(bytes) => Ok(bytes.into()),
            Err(help) => Err(self.place.error(format!("`{}` has a bad escape", self.name), help)),
        }
    }

    pub(super) fn word(&self) -> Result<Name, SourceError> {
        let word = self.value.trim();
        if word.chars().all(is_letter) && word.starts_with(|c: char| !c.is_ascii_digit()) {
            return Ok(word.into());
        }
        Err(self
            .place
            .error(format!("`{word}` cannot be a name"), "use letters, digits and _, and start with a letter"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::xml::{self, File};
    use super::*;
    use std::collections::BTreeSet;

    fn declared<'a>(schema: &'a Tag, within: &'a Tag, into: &mut BTreeSet<&'a str>) {
        let named =
            |name: &str| schema.children.iter().find(|it| it.get("name").is_some_and(|it| it.value == name)).unwrap();
        for child in &within.children {
            match &*child.name {
                "xs:attribute" => _ = into.insert(&child.get("name").unwrap().value),
                "xs:attributeGroup" => declared(schema, named(&child.get("ref").unwrap().value), into),
                _ => {}
            }
        }
    }

    #[test]
    fn the_schema_has_the_attributes_that_the_loader_has() {
        // The reader takes no text, and the schema's notes are text.
        let bare: String = crate::SCHEMA.lines().filter(|line| !line.contains("xs:documentation")).collect();
        let schema = xml::parse(&File { name: String::new(), text: bare.into() }.into()).unwrap();
        for &(element, ..) in ELEMENTS {
            let is_type = |it: &&Tag| it.name == "xs:complexType" && it.get("name").unwrap().value == element;
            let mut found = BTreeSet::new();
            declared(&schema, schema.children.iter().find(is_type).unwrap(), &mut found);
            assert_eq!(found, attributes(element).into_iter().collect(), "<{element}>");
        }
    }
}
