//! All the definitions of a schema, gathered from its files. Only local files are read.

use super::source::{self, Node, Qualified, XS};
use crate::LoadError;
use crate::codec::xml::XML;
use midfuzz_core::text::SourceError;
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 2000;
/// The most files that lead to one another.
const MAX_CHAIN: usize = 200;

pub(super) const ENVELOPES: [&str; 2] =
    ["http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"];
const ENVELOPE: &str = include_str!("envelope.xsd");
const XML_ATTRIBUTES: &str = include_str!("xml.xsd");

/// The kinds of definition whose names do not clash with another kind's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Space {
    Type,
    Element,
    Attribute,
    Group,
    AttributeGroup,
}

impl Space {
    fn of(node: &Node) -> Option<Space> {
        Some(match &*node.kind {
            "complexType" | "simpleType" => Space::Type,
            "element" => Space::Element,
            "attribute" => Space::Attribute,
            "group" => Space::Group,
            "attributeGroup" => Space::AttributeGroup,
            _ => return None,
        })
    }

    pub(super) fn word(self) -> &'static str {
        ["type", "element", "attribute", "group", "attribute group"][self as usize]
    }
}

#[derive(Default)]
pub(super) struct Library {
    /// In the order in which they were read.
    pub(super) definitions: Vec<Node>,
    index: HashMap<(Space, Qualified), usize>,
    /// For each namespace, the first prefix that a file has for it.
    pub(super) prefixes: HashMap<String, String>,
    pub(super) notes: Vec<SourceError>,
    /// One of the files is a WSDL.
    pub(super) has_service: bool,
    namespaces: HashSet<String>,
    /// Imports that were not found, which matter only if no other file has their namespace.
    missing: Vec<(Option<String>, SourceError)>,
    seen: HashSet<(PathBuf, String)>,
    base: PathBuf,
    bytes: usize,
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE {
        Err(std::io::Error::other(format!("it is larger than {} MiB", MAX_FILE >> 20)))
    } else {
        Ok(bytes)
    }
}

impl Library {
    /// With `soap`, or a WSDL among the files, an envelope is added unless the files have one.
    pub(super) fn new(files: &[&str], base: &Path, soap: bool) -> Result<Library, LoadError> {
        let mut library = Library { base: base.into(), ..Library::default() };
        for file in files {
            let bytes = read(&base.join(file)).map_err(|why| LoadError::Other(format!("cannot read {file}: {why}")))?;
            library.file(file, &bytes, "", 0)?;
        }
        if (soap || library.has_service) && !ENVELOPES.iter().any(|it| library.namespaces.contains(*it)) {
            for (namespace, prefix) in ENVELOPES.into_iter().zip(["soap", "soap12"]) {
                library.prefixes.insert(namespace.into(), prefix.into());
                let text = ENVELOPE.replace(ENVELOPES[0], namespace);
                library.file(&format!("<built-in {prefix} envelope>"), text.as_bytes(), "", 0)?;
            }
        }
        if !library.namespaces.contains(XML) {
            library.file("<built-in xml attributes>", XML_ATTRIBUTES.as_bytes(), "", 0)?;
        }
        let missing = std::mem::take(&mut library.missing).into_iter();
        let missing =
            missing.filter(|(namespace, _)| namespace.as_ref().is_none_or(|it| !library.namespaces.contains(it)));
        library.notes.extend(missing.map(|(_, note)| note));
        Ok(library)
    }

    pub(super) fn find(&self, space: Space, name: &Qualified) -> Option<&Node> {
        self.index.get(&(space, name.clone())).map(|&at| &self.definitions[at])
    }

    /// Those that no redefinition has replaced.
    pub(super) fn all(&self, space: Space) -> impl Iterator<Item = &Node> + Clone {
        self.definitions
            .iter()
            .filter(move |it| self.find(space, &it.global_name()).is_some_and(|now| std::ptr::eq(now, *it)))
    }

    fn file(&mut self, name: &str, bytes: &[u8], includer: &str, depth: usize) -> Result<(), SourceError> {
        let path = self.base.join(name).canonicalize().unwrap_or(name.into());
        if self.seen.contains(&(path.clone(), includer.into())) {
            return Ok(());
        }
        let source = source::parse(name, bytes, includer, &mut self.notes)?;
        self.bytes += bytes.len();
        let root = source.root;
        // A file with a namespace of its own is the same however it is reached.
        let fresh = root.get("targetNamespace").is_none() || self.seen.insert((path.clone(), "\0".into()));
        self.seen.insert((path, includer.into()));
        if self.seen.len() > 3 * MAX_FILES || self.bytes > MAX_BYTES || depth > MAX_CHAIN {
            let limits = format!("{MAX_FILES} files, {} MiB or {MAX_CHAIN} includes in a row", MAX_BYTES >> 20);
            return Err(root.error(format!("the schema passes the limit of {limits}"), "import a part of it"));
        }
        for (namespace, prefix) in source.prefixes.into_iter().filter(|(_, prefix)| !prefix.is_empty()) {
            self.prefixes.entry(namespace).or_insert(prefix);
        }
        match (&*root.namespace, &*root.kind) {
            _ if !fresh => Ok(()),
            (XS, "schema") => self.schema(root, depth),
            (namespace, "definitions" | "description") if namespace.contains("wsdl") => self.service(root, depth),
            _ => Err(root.error(
                "this is neither an XML Schema nor a WSDL",
                format!("a schema is a <schema> in the namespace {XS}"),
            )),
        }
    }

    fn service(&mut self, root: Node, depth: usize) -> Result<(), SourceError> {
        self.has_service = true;
        for child in root.children {
            match &*child.kind {
                "import" | "include" => self.follow(&child, "location", "", depth)?,
                "types" => {
                    for part in child.children {
                        match (&*part.namespace, &*part.kind) {
                            (XS, "schema") => self.schema(part, depth)?,
                            (XS, "import") => self.follow(&part, "schemaLocation", "", depth)?,
                            _ => self.notes.push(part.note("these types are not in XML Schema, and are left out")),
                        }
                    }
                }
                "message" => {
                    let typed = child.children.iter().find(|part| part.get("type").is_some());
                    let note = "the parts of an RPC message are read as XML with no schema, and are not generated";
                    self.notes.extend(typed.map(|part| part.note(note)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn schema(&mut self, root: Node, depth: usize) -> Result<(), SourceError> {
        let target = root.schema.target.clone();
        self.namespaces.insert(target.clone());
        let (links, own): (Vec<_>, Vec<_>) = root.children.into_iter().partition(|it| Space::of(it).is_none());
        own.into_iter().try_for_each(|node| self.define(node, false))?;
        for link in links {
            match &*link.kind {
                "import" => self.follow(&link, "schemaLocation", "", depth)?,
                "include" | "redefine" | "override" => {
                    self.follow(&link, "schemaLocation", &target, depth)?;
                    link.children.into_iter().try_for_each(|node| self.define(node, true))?;
                }
                kind => self.notes.push(link.note(format!("<{kind}> is left out"))),
            }
        }
        Ok(())
    }

    /// Reads the file that `link` names. A URL, or a path that leads nowhere, stands for its last part.
    fn follow(&mut self, link: &Node, attribute: &str, includer: &str, depth: usize) -> Result<(), SourceError> {
        let Some(location) = link.get(attribute) else { return Ok(()) };
        let (path, folder) =
            (location.replace('\\', "/").replace("%20", " "), Path::new(&link.file.name).with_file_name(""));
        let last = path.rsplit('/').next().unwrap_or_default();
        let mut places = (!path.contains("://")).then_some(&*path).into_iter().chain([last]).map(|it| folder.join(it));
        let Some(name) = places.find(|it| self.base.join(it).is_file()) else {
            let note = link
                .note(format!("`{location}` is left out: nothing is fetched, and no `{last}` lies beside this file"));
            self.missing.push((link.get("namespace").map(str::to_owned), note));
            return Ok(());
        };
        let name = crate::mfdl::tidy(&name);
        let path = self.base.join(&name);
        if path.canonicalize().is_ok_and(|path| self.seen.contains(&(path, includer.into()))) {
            return Ok(());
        }
        let bytes = read(&path).map_err(|why| link.error(format!("cannot read {name}: {why}"), "mend the location"))?;
        self.file(&name, &bytes, includer, depth + 1)
    }

    fn define(&mut self, mut node: Node, replaces: bool) -> Result<(), SourceError> {
        let Some(space) = Space::of(&node) else {
            self.notes.push(node.note(format!("<{}> is left out", node.kind)));
            return Ok(());
        };
        let name = node.global_name();
        if name.1.is_empty() {
            return Err(node.error(format!("this <{}> has no name", node.kind), "at the top of a schema it needs one"));
        }
        match self.index.get(&(space, name.clone())) {
            // Inside the new definition, its own name means the old one.
            Some(&old) if replaces => {
                let hidden = (name.0.clone(), format!("{} {old}", name.1));
                redirect(&mut node, space, &name, &hidden);
                self.index.insert((space, hidden), old);
            }
            Some(_) => {
                self.notes.push(node.note(format!(
                    "the {} `{}` is defined again, and the first stands",
                    space.word(),
                    name.1
                )));
                return Ok(());
            }
            None => {}
        }
        self.index.insert((space, name), self.definitions.len());
        self.definitions.push(node);
        Ok(())
    }
}

fn redirect(node: &mut Node, space: Space, from: &Qualified, to: &Qualified) {
    let wanted = if space == Space::Type { "base" } else { "ref" };
    if space == Space::Type || Space::of(node) == Some(space) {
        let named =
            node.references.iter_mut().filter(|(attribute, name)| *attribute == wanted && name.as_ref() == Some(from));
        named.for_each(|(_, name)| *name = Some(to.clone()));
    }
    node.children.iter_mut().filter(|it| it.kind != "element").for_each(|child| redirect(child, space, from, to));
}
