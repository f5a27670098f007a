//! One file of a schema as a tree of nodes that know their place, with the names that they refer to resolved.

use crate::codec::xml::scan::{self, Document, Flaw, Tag};
use midfuzz_core::text::SourceError;
use quick_xml::events::Event;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

pub(super) const XS: &str = "http://www.w3.org/2001/XMLSchema";
/// The most bytes that entities add to one file, and the most that lie inside one another.
const MAX_EXPANSION: usize = 4 << 20;
const MAX_ENTITY_DEPTH: usize = 16;
/// The attributes whose words are qualified names.
const REFERENCES: [&str; 6] = ["type", "ref", "base", "itemType", "memberTypes", "substitutionGroup"];

/// A namespace and a local name.
pub(super) type Qualified = (String, String);

pub(super) struct File {
    pub(super) name: String,
    text: Arc<str>,
}

/// What a `<schema>` says for all that is in it.
#[derive(Default)]
pub(super) struct Defaults {
    pub(super) target: String,
    /// It has no namespace of its own, and takes that of the schema that includes it.
    adopted: bool,
    pub(super) qualifies_elements: bool,
    pub(super) qualifies_attributes: bool,
    pub(super) block: String,
}

pub(super) struct Node {
    pub(super) namespace: String,
    pub(super) kind: String,
    attributes: Vec<(String, String)>,
    /// `None` for a name whose prefix is not declared.
    pub(super) references: Vec<(&'static str, Option<Qualified>)>,
    /// With no annotation.
    pub(super) children: Vec<Node>,
    pub(super) schema: Rc<Defaults>,
    pub(super) file: Rc<File>,
    pub(super) span: Range<usize>,
}

impl File {
    fn error(&self, span: Range<usize>, message: String, help: Option<String>) -> SourceError {
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end);
        let message = midfuzz_core::text::inert(&message);
        SourceError { file: self.name.clone(), text: self.text.clone(), span, message, help }
    }
}

impl Node {
    /// As it is written.
    pub(super) fn raw(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.raw(name).map(str::trim)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), Some("true" | "1"))
    }

    pub(super) fn child(&self, kinds: &[&str]) -> Option<&Node> {
        self.children.iter().find(|child| kinds.contains(&&*child.kind))
    }

    /// The name that it declares at the top of its schema.
    pub(super) fn global_name(&self) -> Qualified {
        (self.schema.target.clone(), self.get("name").unwrap_or_default().into())
    }

    pub(super) fn names(&self, attribute: &str) -> Result<Vec<&Qualified>, SourceError> {
        let names = self.references.iter().filter(|(known, _)| *known == attribute).map(|(_, name)| name.as_ref());
        names.collect::<Option<_>>().ok_or_else(|| {
            let message = format!("the prefix in `{}` is not declared", self.get(attribute).unwrap_or_default());
            self.error(message, "declare it with an xmlns attribute")
        })
    }

    pub(super) fn name_in(&self, attribute: &str) -> Result<Option<&Qualified>, SourceError> {
        Ok(self.names(attribute)?.first().copied())
    }

    pub(super) fn note(&self, message: impl Into<String>) -> SourceError {
        self.file.error(self.span.clone(), message.into(), None)
    }

    pub(super) fn error(&self, message: impl Into<String>, help: impl AsRef<str>) -> SourceError {
        self.file.error(self.span.clone(), message.into(), Some(midfuzz_core::text::inert(help.as_ref())))
    }
}

/// A file that has been read.
pub(super) struct Source {
    pub(super) root: Node,
    /// Namespaces, and the prefixes that its author likes for them.
    pub(super) prefixes: Vec<(String, String)>,
}

/// `includer` is the namespace of the schema that includes it, if one does.
pub(super) fn parse(
    name: &str,
    bytes: &[u8],
    includer: &str,
    notes: &mut Vec<SourceError>,
) -> Result<Source, SourceError> {
    let declared = match quick_xml::Reader::from_reader(bytes).read_event() {
        Ok(Event::Decl(declaration)) => declaration.encoder(),
        _ => None,
    };
    let (text, encoding, malformed) = declared.unwrap_or(encoding_rs::UTF_8).output_encoding().decode(bytes);
    let file = File { name: name.into(), text: text.into() };
    if malformed {
        let (at, help) = (file.text.find('\u{fffd}').unwrap_or(0), "name its encoding in the <?xml declaration");
        return Err(file.error(at..at + 1, format!("this is not {} text", encoding.name()), Some(help.into())));
    }
    let file = Rc::new(expand(file, notes)?);
    let document = Document::new(file.text.as_bytes()).map_err(|flaw| not_xml(&file, flaw))?;
    let rest = scan::past_margin(document.bytes, document.tags[0].end.end);
    if rest < file.text.len() {
        return Err(not_xml(&file, Flaw::At(rest, "this follows the end".into())));
    }
    let mut reader = Reader { file: &file, document: &document, includer, prefixes: Vec::new() };
    Ok(Source { root: reader.node(&document.tags[0], &Rc::default()), prefixes: reader.prefixes })
}

fn not_xml(file: &File, flaw: Flaw) -> SourceError {
    let (at, reason) = match flaw {
        Flaw::Short => (file.text.trim_end().len().saturating_sub(1), "it is cut short".into()),
        Flaw::At(at, reason) => (at, reason),
    };
    file.error(at..at + 1, format!("this cannot be read as XML: {reason}"), None)
}

/// The file with the entities that its own DOCTYPE spells out put in their places. Lines keep their numbers.
fn expand(file: File, notes: &mut Vec<SourceError>) -> Result<File, SourceError> {
    let start = scan::past_prolog(file.text.as_bytes()).map_err(|flaw| not_xml(&file, flaw))?;
    let (mut entities, mut at) = (HashMap::new(), 0);
    while let Some(found) = file.text[at..start].find("<!") {
        at += found + 2;
        let rest = &file.text[at..start];
        if rest.starts_with("--") {
            at += rest.find("-->").unwrap_or(rest.len());
        } else if let Some((name, rest)) =
            rest.strip_prefix("ENTITY").and_then(|it| it.trim_start().split_once(char::is_whitespace))
        {
            let rest = rest.trim_start();
            match ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote)) {
                Some((value, after)) => {
                    entities.entry(name).or_insert(value);
                    at = start - after.len();
                }
                None if name == "%" => {}
                None => {
                    entities.entry(name).or_insert("");
                    notes.push(file.error(at - 2..at + 6, format!("the external entity `{name}` is not read"), None));
                }
            }
        }
    }
    if entities.is_empty() {
        return Ok(file);
    }
    let (mut text, mut room) = (file.text[..start].to_owned(), MAX_EXPANSION);
    substitute(&file.text[start..], &entities, 0, &mut room, &mut text).map_err(|at| {
        let message = format!("entities pass the limit of {} MiB or {MAX_ENTITY_DEPTH} levels", MAX_EXPANSION >> 20);
        file.error(start + at..start + at + 1, message, None)
    })?;
    Ok(File { name: file.name.clone(), text: text.into() })
}

/// The error is the offset of the reference that passes a limit.
fn substitute(
    text: &str,
    entities: &HashMap<&str, &str>,
    depth: usize,
    room: &mut usize,
    out: &mut String,
) -> Result<(), usize> {
    let (mut at, is_markup) = (0, text.contains('<'));
    for (nth, piece) in text.split('&').enumerate() {
        let known =
            piece.split_once(';').filter(|_| nth > 0).and_then(|(name, rest)| Some((entities.get(name)?, rest)));
        let rest = match known {
            Some((value, rest)) => {
                *room = room.checked_sub(value.len() + 1).filter(|_| depth < MAX_ENTITY_DEPTH).ok_or(at - 1)?;
                substitute(value, entities, depth + 1, room, out).map_err(|_| at - 1)?;
                rest
            }
            None => {
                out.extend((nth > 0).then_some('&'));
                piece
            }
        };
        match (depth, is_markup) {
            (0, _) => *out += rest,
            (_, true) => *out += &rest.replace('\n', " "),
            _ => *out += &rest.replace('\n', " ").replace('"', "&quot;").replace('\'', "&apos;"),
        }
        at += piece.len() + 1;
    }
    Ok(())
}

struct Reader<'a> {
    file: &'a Rc<File>,
    document: &'a Document<'a>,
    includer: &'a str,
    prefixes: Vec<(String, String)>,
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl Reader<'_> {
    fn node(&mut self, tag: &Tag, schema: &Rc<Defaults>) -> Node {
        let document = self.document;
        let (namespace, kind) = document.name(tag);
        let mut node = Node {
            namespace: string(namespace),
            kind: string(kind),
            attributes: Vec::new(),
            references: Vec::new(),
            children: Vec::new(),
            schema: schema.clone(),
            file: self.file.clone(),
            span: tag.name.start - 1..tag.close.end,
        };
        for attribute in &tag.attributes {
            let raw = self.file.text[attribute.value.clone()].replace("\r\n", " ").replace(['\t', '\r', '\n'], " ");
            let (name, value) = (&document.bytes[attribute.name.clone()], string(&scan::text(raw.as_bytes())));
            match scan::declared(name) {
                Some(prefix) => self.prefixes.push((value, string(prefix))),
                None => node.attributes.push((string(name), value)),
            }
        }
        if (&*node.namespace, &*node.kind) == (XS, "schema") {
            node.schema = Rc::new(Defaults {
                target: node.get("targetNamespace").unwrap_or(self.includer).into(),
                adopted: node.get("targetNamespace").is_none(),
                qualifies_elements: node.get("elementFormDefault") == Some("qualified"),
                qualifies_attributes: node.get("attributeFormDefault") == Some("qualified"),
                block: node.get("blockDefault").unwrap_or_default().into(),
            });
        }
        let resolve = |word: &str| match document.resolve(tag, word.as_bytes())? {
            (b"", local) if node.schema.adopted => Some((node.schema.target.clone(), string(local))),
            (namespace, local) => Some((string(namespace), string(local))),
        };
        let words =
            |name: &'static str| node.get(name).unwrap_or_default().split_whitespace().map(move |it| (name, it));
        let references = REFERENCES.into_iter().flat_map(words).map(|(name, word)| (name, resolve(word))).collect();
        node.references = references;
        for child in tag.children.iter().map(|&index| &document.tags[index]) {
            if !matches!(document.name(child).1, b"annotation" | b"documentation") {
                let child = self.node(child, &node.schema);
                node.children.push(child);
            }
        }
        node
    }
}
