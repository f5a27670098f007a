//! An XML file as a flat list of elements in document order. Nothing outside the file is read, and no entity that it
//! declares is expanded.

use crate::source::Source;
use midfuzz_core::text::SourceError;
use quick_xml::Reader;
use quick_xml::encoding::DecodingReader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use std::ops::Range;

const MAX_DEPTH: usize = 256;

pub(super) struct Document {
    elements: Vec<Element>,
}

struct Element {
    /// With any prefix, as are the names of its attributes.
    tag: String,
    attributes: Vec<(String, String)>,
    text: String,
    /// Of its name in the start tag.
    span: Range<usize>,
    parent: Option<usize>,
    /// The index after its last descendant.
    end: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    document: &'a Document,
    pub(super) index: usize,
}

/// The text of a file, in the encoding that its byte-order mark or its XML declaration gives, and else UTF-8.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let mut reader = Reader::from_reader(DecodingReader::new(bytes));
    if let Ok(Event::Decl(declaration)) = reader.read_event_into(&mut Vec::new())
        && let Some(encoding) = declaration.encoder()
    {
        reader.get_mut().set_encoding(encoding);
    }
    reader.get_ref().encoding().decode(bytes).0.into_owned()
}

impl Document {
    pub(super) fn parse(source: &Source) -> Result<Document, SourceError> {
        const HELP: &str = "export the file again";
        let (mut reader, mut elements, mut open) = (Reader::from_str(&source.text), Vec::<Element>::new(), Vec::new());
        loop {
            let start = reader.buffer_position() as usize;
            let refuse = |at: usize, why: String| source.error(at..at + 1, format!("this is not XML: {why}"), HELP);
            let event = reader.read_event().map_err(|why| refuse(reader.error_position() as usize, why.to_string()))?;
            let text = match &event {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return Err(source.error(start..start + 1, format!("elements nest over {MAX_DEPTH} deep"), HELP));
                }
                Event::Start(tag) | Event::Empty(tag) => {
                    let (attributes, name) = (attributes(tag).map_err(|why| refuse(start, why))?, tag.name().0);
                    let (span, parent, end) =
                        (start + 1..start + 1 + name.len(), open.last().copied(), elements.len() + 1);
                    open.extend(matches!(event, Event::Start(_)).then_some(elements.len()));
                    elements.push(Element { tag: name.into(), attributes, text: String::new(), span, parent, end });
                    continue;
                }
                Event::End(_) => {
                    let end = elements.len();
                    open.pop().into_iter().for_each(|at: usize| elements[at].end = end);
                    continue;
                }
                Event::Text(text) => text.xml10_content().into_owned(),
                Event::CData(text) => text.xml10_content().into_owned(),
                Event::GeneralRef(name) => expand(&format!("&{};", &**name)),
                Event::Eof => break,
                _ => continue,
            };
            open.last().into_iter().for_each(|&at| elements[at].text.push_str(&text));
        }
        match open.last().map(|&at| &elements[at]) {
            Some(last) => Err(source.error(last.span.clone(), format!("<{}> is never closed", last.tag), HELP)),
            None if elements.is_empty() => Err(source.error(0..0, "the file has no element", HELP)),
            None => Ok(Document { elements }),
        }
    }

    pub(super) fn root(&self) -> Tag<'_> {
        Tag { document: self, index: 0 }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Tag<'_>> {
        (0..self.elements.len()).map(|index| Tag { document: self, index })
    }
}

fn attributes(tag: &BytesStart) -> Result<Vec<(String, String)>, String> {
    let mut all = tag.attributes();
    all.with_checks(false);
    let pair =
        |it: quick_xml::events::attributes::Attribute| (it.key.0.into(), expand(&it.value.replace("\r\n", "\n")));
    all.map(|attribute| attribute.map(pair).map_err(|why| why.to_string())).collect()
}

fn expand(raw: &str) -> String {
    unescape(raw).map_or_else(|_| raw.to_owned(), |text| text.into_owned())
}

impl<'a> Tag<'a> {
    fn element(self) -> &'a Element {
        &self.document.elements[self.index]
    }

    /// Without any prefix.
    pub(super) fn name(self) -> &'a str {
        self.element().tag.rsplit(':').next().unwrap_or_default()
    }

    /// Its value without the space around it. An empty one is as good as none.
    pub(super) fn attribute(self, name: &str) -> Option<&'a str> {
        let found = self.element().attributes.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }

    /// The text directly inside, without the space around it.
    pub(super) fn text(self) -> Option<&'a str> {
        Some(self.element().text.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn span(self) -> Range<usize> {
        self.element().span.clone()
    }

    pub(super) fn parent(self) -> Option<Tag<'a>> {
        self.element().parent.map(|index| Tag { index, ..self })
    }

    /// From the parent outwards.
    pub(super) fn ancestors(self) -> impl Iterator<Item = Tag<'a>> {
        std::iter::successors(self.parent(), |tag| tag.parent())
    }

    pub(super) fn children(self) -> impl Iterator<Item = Tag<'a>> {
        let inside = move |index: usize| (index < self.element().end).then_some(Tag { index, ..self });
        std::iter::successors(inside(self.index + 1), move |child| inside(child.element().end))
    }

    pub(super) fn named(self, name: &str) -> impl Iterator<Item = Tag<'a>> {
        self.children().filter(move |child| child.name() == name)
    }

    pub(super) fn descendants(self) -> impl Iterator<Item = Tag<'a>> {
        (self.index + 1..self.element().end).map(move |index| Tag { index, ..self })
    }
}
