//! XML Schema to MFDL. `source` reads a file and `library` gathers the definitions. The writer goes out from the root
//! and makes a type of each definition that it meets: `particles` for elements and their groups, `content` for complex
//! types, and `simple` for text.

mod content;
mod library;
mod particles;
mod simple;
mod source;

use super::{Imported, Request};
use crate::LoadError;
use crate::codec::xml::{XML, XSI};
use crate::draft::Draft;
use library::{ENVELOPES, Library, Space};
use midfuzz_core::text::{SourceError, suggest};
use source::{Node, Qualified};
use std::collections::{HashMap, HashSet, VecDeque};

/// The most steps of writing, each of which makes a field at most.
const MAX_WORK: usize = 500_000;
/// The most definitions that derive from, or stand inside, one another.
const MAX_DERIVATIONS: usize = 48;
/// The built-in format that can carry documents, and its type for them.
pub(super) const CARRIER: &str = "http";
const CARRIED: &str = "http_xml";

type Written<T> = Result<T, SourceError>;

/// What a type of the MFDL stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Definition(*const Node),
    BuiltIn(String),
    /// The choice for a wildcard, by all that it says.
    Wildcard(String),
}

struct Writer<'l> {
    library: &'l Library,
    /// By the name of a type, those that derive from it; and by that of an element, those that stand for it.
    derived: HashMap<&'l Qualified, Vec<&'l Node>>,
    substitutes: HashMap<&'l Qualified, Vec<&'l Node>>,
    names: HashMap<Key, String>,
    taken: HashMap<String, usize>,
    /// Complex types and groups that are named and not yet written.
    waiting: VecDeque<(&'l Node, String)>,
    /// Those that a document of the root must be able to hold. Anything else may lean on what is not defined.
    needed: HashSet<*const Node>,
    needing: bool,
    types: Vec<Draft>,
    /// Namespaces and their prefixes.
    namespaces: Vec<(String, String)>,
    notes: Vec<SourceError>,
    noted: HashSet<*const Node>,
    work: usize,
}

pub(super) fn import(request: &Request) -> Result<Imported, LoadError> {
    let (carriers, files): (Vec<&str>, Vec<&str>) =
        request.files.iter().partition(|it| it.eq_ignore_ascii_case(CARRIER));
    let library = Library::new(&files, request.base, !carriers.is_empty())?;
    let mut writer = Writer::new(&library);
    let mut branches = Vec::new();
    for root in roots(&library, request.root, files[0])? {
        writer.needing = request.root.is_some() || root.file.name == files[0];
        branches.push(writer.typed_element(root, root.global_name())?);
    }
    let root = match branches.len() {
        1 if branches[0].tag == "element" => branches.remove(0),
        _ => particles::choice("root", branches),
    };
    while let Some((node, name)) = writer.waiting.pop_front() {
        writer.needing = writer.needed.contains(&(node as *const Node));
        let written = if node.kind == "group" { writer.group(node)? } else { writer.content(node)? };
        writer.types.push(named(written, &name));
    }

    let stem = std::path::Path::new(files[0]).file_stem().unwrap_or_default();
    let mut format = Draft::new("format").with("name", stem.display()).with("root", "document");
    let declare =
        |(namespace, prefix): &(String, String)| Draft::new("namespace").with("name", prefix).with("is", namespace);
    format.children.extend(writer.namespaces.iter().map(declare));
    let document = Draft::new("use").with("name", "document").with("type", "document");
    if !carriers.is_empty() {
        let other = Draft::new("use").with("name", "other").with("type", "xml_document");
        let branches = [document, other].map(|it| it.with("size", "$remaining"));
        let body = Draft::new("choice").with("name", "body").holding(branches);
        format = format.with("root", CARRIER).with("port", 80).holding([
            Draft::new("include").with("format", CARRIER).with("replace", CARRIED).with("with", "body"),
            body.noting("XML that the schema does not describe is read with none."),
        ]);
    }
    format.children.push(Draft::new("document").with("name", "document").holding([root.with("names-message", true)]));
    let notes = library.notes.iter().cloned().chain(writer.notes).collect();
    Ok(Imported { format: format.holding(writer.types), notes })
}

/// The elements that a document can start with: the one that is asked for, or all.
fn roots<'l>(library: &'l Library, asked: Option<&str>, file: &str) -> Result<Vec<&'l Node>, LoadError> {
    let all = library.all(Space::Element).filter(|it| !it.flag("abstract"));
    let is_asked = |node: &&Node| {
        let (namespace, local) = node.global_name();
        let prefixed = library.prefixes.get(&namespace).map(|prefix| format!("{prefix}:{local}"));
        asked.is_none_or(|it| it == local || it == format!("{{{namespace}}}{local}") || Some(it) == prefixed.as_deref())
    };
    let found: Vec<&Node> = all.clone().filter(is_asked).collect();
    match (asked, found.is_empty()) {
        (_, false) => Ok(found),
        (Some(asked), _) => {
            let help = midfuzz_core::text::inert(&suggest(asked, all.filter_map(|it| it.get("name"))));
            Err(LoadError::Other(format!("{file} has no top-level element `{asked}` ({help})")))
        }
        (None, _) => Err(LoadError::Other(format!("{file} has no top-level element, so it describes no document"))),
    }
}

/// A name of XML as one of MFDL.
fn word(name: &str) -> String {
    let word = name.replace(|c: char| !c.is_alphanumeric(), "_");
    if word.starts_with(|c: char| !c.is_ascii_digit()) { word } else { format!("_{word}") }
}

fn get<'a>(draft: &'a Draft, name: &str) -> Option<&'a str> {
    draft.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| &**value)
}

/// The draft under this name, which is put first.
fn named(mut draft: Draft, name: &str) -> Draft {
    // With no `tag`, the name says what the document has.
    if let (Some(old), None, "element") =
        (get(&draft, "name").filter(|old| *old != name), get(&draft, "tag"), draft.tag)
    {
        draft.attributes.push(("tag", old.into()));
    }
    draft.attributes.retain(|(known, _)| *known != "name");
    draft.attributes.insert(0, ("name", name.into()));
    draft
}

/// `name`, with a number after it if it is taken.
fn unique(taken: &mut HashMap<String, usize>, name: &str) -> String {
    let mut free = name.to_owned();
    while taken.contains_key(&free) {
        let count = taken.entry(name.into()).and_modify(|count| *count += 1).or_insert(2);
        free = format!("{name}_{count}");
    }
    taken.insert(free.clone(), 1);
    free
}

impl<'l> Writer<'l> {
    fn new(library: &'l Library) -> Writer<'l> {
        let (mut derived, mut substitutes) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for node in library.all(Space::Type) {
            // A redefinition derives from what it replaces, and so from the base of that.
            let base = |node: &'l Node| content::derivation(node)?.name_in("base").ok()?;
            let mut bases = std::iter::successors(base(node), |name| base(library.find(Space::Type, name)?));
            if let Some(base) = bases.by_ref().take(MAX_DERIVATIONS).find(|name| !name.1.contains(' ')) {
                derived.entry(base).or_default().push(node);
            }
        }
        for node in library.all(Space::Element) {
            for head in node.names("substitutionGroup").unwrap_or_default() {
                substitutes.entry(head).or_default().push(node);
            }
        }
        Writer {
            library,
            derived,
            substitutes,
            names: HashMap::new(),
            taken: ["document", "body"].map(|name| (name.to_owned(), 1)).into(),
            waiting: VecDeque::new(),
            needed: HashSet::new(),
            needing: true,
            types: Vec::new(),
            namespaces: Vec::new(),
            notes: Vec::new(),
            noted: HashSet::new(),
            work: 0,
        }
    }

    fn step(&mut self, node: &Node, depth: usize) -> Written<()> {
        self.work += 1;
        if depth > MAX_DERIVATIONS {
            Err(node.error(
                format!("this is defined by itself, or by more than {MAX_DERIVATIONS} others in a row"),
                "break the circle",
            ))
        } else if self.work > MAX_WORK {
            Err(node.error(format!("the schema passes the limit of {MAX_WORK} parts"), "choose a root with #ELEMENT"))
        } else {
            Ok(())
        }
    }

    /// Once for each node, however often it is met.
    fn note(&mut self, node: &Node, message: impl Into<String>) {
        if self.noted.insert(node) {
            self.notes.push(node.note(message));
        }
    }

    fn leave_out(&mut self, node: &Node) {
        self.note(node, format!("<{}> is left out, so generated documents may not meet it", node.kind));
    }

    /// `None`, and a note, if it is not defined and the root does not need it.
    fn find(&mut self, space: Space, name: &Qualified, at: &Node) -> Written<Option<&'l Node>> {
        let found = self.library.find(space, name);
        if found.is_none() {
            let namespace = if name.0.is_empty() { "no namespace" } else { &name.0 };
            let message = format!("the {} `{}` of {namespace} is not defined", space.word(), name.1);
            if self.needing {
                let known = self.library.all(space).filter_map(|it| it.get("name"));
                let known = known.chain(
                    crate::codec::xml::values::bases().filter(|_| space == Space::Type).map(|it| -> &str { it }),
                );
                let help = match midfuzz_core::text::closest(&name.1, known) {
                    Some(near) if near == name.1 => "another namespace has it; look at the prefix".into(),
                    Some(near) => format!("did you mean `{near}`? If not, name its file too: FILE,FILE#ROOT"),
                    None => "name its file too: FILE,FILE#ROOT".into(),
                };
                return Err(at.error(message, help));
            }
            self.note(at, format!("{message}, so anything may stand for it"));
        }
        Ok(found)
    }

    /// The name of a type, and whether it is new.
    fn type_name(&mut self, key: Key, liked: &str) -> (String, bool) {
        if let Some(name) = self.names.get(&key) {
            return (name.clone(), false);
        }
        // The carrier's own types start so.
        let clashes = ["http", "json", "xml", "ws_", "wsframe"].iter().any(|start| liked.starts_with(start));
        let name = unique(&mut self.taken, &word(&if clashes { format!("_{liked}") } else { liked.into() }));
        self.names.insert(key, name.clone());
        (name, true)
    }

    /// The name of a complex type or a group, which is written later. What is needed goes first, so that it is known
    /// to be needed by the time that it is written.
    fn later(&mut self, node: &'l Node, liked: &str) -> String {
        let (name, new) = self.type_name(Key::Definition(node), liked);
        match (self.needing && self.needed.insert(node), new) {
            (true, true) => self.waiting.push_front((node, name.clone())),
            (false, true) => self.waiting.push_back((node, name.clone())),
            _ => {}
        }
        name
    }

    /// `-` for no namespace.
    fn prefix(&mut self, namespace: &str) -> String {
        let known = self.namespaces.iter().map(|(namespace, prefix)| (&**namespace, &**prefix));
        if let Some((_, prefix)) = known.chain([("", "-"), (XML, "xml"), (XSI, "xsi")]).find(|it| it.0 == namespace) {
            return prefix.into();
        }
        let usual = if ENVELOPES.contains(&namespace) { "soap" } else { "ns" };
        let liked = self
            .library
            .prefixes
            .get(namespace)
            .filter(|it| !it.starts_with("xml") && !["xsi", "tns"].contains(&it.as_str()));
        let mut taken = self.namespaces.iter().map(|(_, prefix)| (prefix.clone(), 1)).collect();
        let prefix = unique(&mut taken, &word(liked.map_or(usual, |it| it)));
        self.namespaces.push((namespace.into(), prefix.clone()));
        prefix
    }

    fn spelled(&mut self, (namespace, local): &Qualified) -> String {
        if namespace.is_empty() { local.clone() } else { format!("{}:{local}", self.prefix(namespace)) }
    }

    /// An element or attribute of this name.
    fn tagged(&mut self, tag: &'static str, name: &Qualified) -> Draft {
        let (field, spelled) = (word(&name.1), self.spelled(name));
        let draft = Draft::new(tag).with("name", &field);
        if field == spelled { draft } else { draft.with("tag", spelled) }
    }
}
