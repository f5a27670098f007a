//! XML as a tree of tags that know their place in the file, for errors.

use midfuzz_core::text::SourceError;
use quick_xml::events::attributes::AttrError;
use quick_xml::events::{BytesStart, Event};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

const MAX_DEPTH: usize = 100;

pub(super) struct File {
    pub(super) name: String,
    pub(super) text: Arc<str>,
}

#[derive(Clone)]
pub(super) struct Place {
    pub(super) file: Rc<File>,
    pub(super) span: Range<usize>,
}

impl Place {
    pub(super) fn error(&self, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        let (file, text, help) = (self.file.name.clone(), self.file.text.clone(), help.into());
        SourceError { file, text, span: self.span.clone(), message: message.into(), help: Some(help) }
    }

    /// The first place within this one where `word` stands whole.
    pub(super) fn find(&self, word: &str) -> Option<Place> {
        let text = &self.file.text[self.span.clone()];
        let letter = |c: char| c.is_alphanumeric() || c == '_';
        let whole =
            |&(at, _): &(usize, _)| !text[..at].ends_with(letter) && !text[at + word.len()..].starts_with(letter);
        let start = self.span.start + text.match_indices(word).find(whole).filter(|_| !word.is_empty())?.0;
        Some(Place { file: self.file.clone(), span: start..start + word.len() })
    }
}

pub(super) struct Tag {
    pub(super) name: String,
    /// Of the name.
    pub(super) place: Place,
    pub(super) attributes: Vec<Attribute>,
    pub(super) children: Vec<Tag>,
    /// It stands somewhere inside a `<grammar>`.
    pub(super) in_grammar: bool,
}

pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) name_place: Place,
    pub(super) value: String,
    /// Of the value.
    pub(super) place: Place,
}

impl Tag {
    pub(super) fn get(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub(super) fn need(&self, name: &str) -> Result<&Attribute, SourceError> {
        self.get(name)
            .ok_or_else(|| self.place.error(format!("<{}> needs `{name}`", self.name), format!("add {name}=\"...\"")))
    }
}

fn place(file: &Rc<File>, start: usize, size: usize) -> Place {
    let span = file.text.floor_char_boundary(start)..file.text.ceil_char_boundary(start + size);
    Place { file: file.clone(), span }
}

/// The root tag of a file.
pub(super) fn parse(file: &Rc<File>) -> Result<Tag, SourceError> {
    const START: &str = "an MFDL file is one <format> element";
    let mut reader = quick_xml::Reader::from_str(&file.text);
    let (mut open, mut root): (Vec<Tag>, _) = (Vec::new(), None);
    loop {
        let before = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(|error| {
            let help = open.last().map_or(START.into(), |tag| format!("<{}> is still open here", tag.name));
            place(file, reader.error_position() as usize, 1).error(format!("this is not XML: {error}"), help)
        })?;
        let raw = file.text.get(before..reader.buffer_position() as usize).unwrap_or_default();
        let here =
            || place(file, before + raw.len() - raw.trim_start().len(), raw.trim().lines().next().map_or(0, str::len));
        let done = match event {
            Event::Start(_) | Event::Empty(_) if root.is_some() => {
                return Err(here().error("this follows the end", START));
            }
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(
                    here().error(format!("elements nest more than {MAX_DEPTH} deep"), "make part of it a named type")
                );
            }
            Event::Start(start) => {
                open.push(tag(file, &start)?);
                None
            }
            Event::Empty(start) => Some(tag(file, &start)?),
            Event::End(_) => open.pop(),
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) => None,
            Event::Text(_) if raw.trim().is_empty() => None,
            Event::DocType(_) => {
                return Err(here().error("MFDL takes no DOCTYPE", "share parts with <include> and <use>"));
            }
            Event::Eof => break,
            _ if open.is_empty() => return Err(here().error("this is not XML", START)),
            _ => return Err(here().error("text means nothing here", "values go in attributes, and notes in <!-- -->")),
        };
        let done = done.map(|tag| Tag { in_grammar: open.get(1).is_some_and(|it| it.name == "grammar"), ..tag });
        match open.last_mut() {
            Some(parent) => parent.children.extend(done),
            None => root = root.or(done),
        }
    }
    match open.pop() {
        Some(tag) => Err(tag.place.error(format!("<{}> is never closed", tag.name), format!("add </{}>", tag.name))),
        None => root.ok_or_else(|| place(file, 0, 0).error("the file has no element", START)),
    }
}

fn tag(file: &Rc<File>, start: &BytesStart) -> Result<Tag, SourceError> {
    // The reader lends parts of the file's own text.
    let of = |part: &str| place(file, part.as_ptr().addr().saturating_sub(file.text.as_ptr().addr()), part.len());
    let name = start.name().0;
    let mut attributes = Vec::new();
    for attribute in start.attributes() {
        let attribute = attribute.map_err(|error| {
            let (at, message) = match error {
                AttrError::Duplicated(at, _) => (at, "this attribute is given twice"),
                AttrError::ExpectedName(at) => (at, "an attribute has no name"),
                AttrError::ExpectedEq(at) | AttrError::ExpectedValue(at) => (at, "an attribute has no value"),
                AttrError::UnquotedValue(at) | AttrError::ExpectedQuote(at, _) => (at, "a value lacks its quotes"),
            };
            place(file, of(name).span.start + at, 1)
                .error(message, "write each once, as name=\"value\" in plain quotes")
        })?;
        let (key, place) = (attribute.key.0, of(&attribute.value));
        let value = quick_xml::escape::unescape(&attribute.value)
            .map_err(|_| place.error("`&` starts no known entity", "XML writes & as &amp; and MFDL also has `and`"))?;
        if !["xmlns", "xsi"].contains(&key.split(':').next().unwrap_or_default()) {
            attributes.push(Attribute { name: key.into(), name_place: of(key), value: value.into(), place });
        }
    }
    Ok(Tag { name: name.into(), place: of(name), attributes, children: Vec::new(), in_grammar: false })
}
