//! Tags to elements: named types, containers, extents and the shorthands. `leaves` reads the other fields.

use super::tlv::Header;
use super::vocabulary::{self, FIELDS};
use super::xml::{Attribute, Place, Tag};
use crate::LoadError;
use crate::codec::transform::CODINGS;
use midfuzz_core::Name;
use midfuzz_core::field::Role;
use midfuzz_core::format::{Coding, Element, ElementId, Expr, Extent, GroupId, Kind, Model, Repeat};
use midfuzz_core::text::{SourceError, suggest};
use midfuzz_core::tree::Value;
use std::collections::{HashMap, HashSet, VecDeque};

const MAX_ELEMENTS: usize = 200_000;
/// The most types that stand for, or are inlined into, one another.
const MAX_ALIASES: usize = 32;
const EXTENTS: [&str; 5] = ["size", "prefix", "until", "pattern", "tag"];

pub(super) type Read<T> = Result<T, SourceError>;

/// A tag and, if it is a `<use>`, the types that it leads to. An earlier one's attribute overrides a later one's.
#[derive(Clone)]
pub(super) struct Origin<'x>(pub(super) Vec<&'x Tag>);

impl<'x> Origin<'x> {
    pub(super) fn tag(&self) -> &'x Tag {
        self.0[self.0.len() - 1]
    }

    pub(super) fn get(&self, name: &str) -> Option<&'x Attribute> {
        self.0.iter().find_map(|tag| tag.get(name))
    }

    /// The attribute on each tag that has it, the one that counts first.
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &'x Attribute> {
        self.0.iter().filter_map(move |tag| tag.get(name))
    }

    pub(super) fn read<T>(&self, name: &str, read: impl FnOnce(&Attribute) -> Read<T>) -> Read<Option<T>> {
        self.get(name).map(read).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Read<bool> {
        Ok(self.read(name, Attribute::flag)?.unwrap_or(false))
    }

    /// The one of `names` that is given, on the first tag that gives any.
    pub(super) fn either(&self, names: &[&str]) -> Read<Option<&'x Attribute>> {
        let Some(tag) = self.0.iter().find(|tag| names.iter().any(|name| tag.get(name).is_some())) else {
            return Ok(None);
        };
        let mut given = tag.attributes.iter().filter(|attribute| names.contains(&&*attribute.name));
        match (given.next(), given.next()) {
            (Some(one), Some(other)) => Err(other
                .name_place
                .error(format!("`{}` cannot go with `{}`", other.name, one.name), "keep one of them")),
            (one, _) => Ok(one),
        }
    }

    /// Refuses the attributes in `names`, which would have no effect.
    pub(super) fn refuse(&self, names: &[&str], help: &str) -> Read<()> {
        match names.iter().find_map(|name| self.get(name)) {
            Some(given) => Err(given.name_place.error(format!("`{}` means nothing here", given.name), help)),
            None => Ok(()),
        }
    }

    /// Where `word` stands in the tags.
    pub(super) fn find(&self, word: &str) -> Place {
        let attributes = || self.0.iter().flat_map(|tag| &tag.attributes);
        let in_value = |it: &Attribute| if it.value == word { Some(it.place.clone()) } else { it.place.find(word) };
        let found =
            attributes().filter(|it| it.name != "name").find_map(in_value).or_else(|| attributes().find_map(in_value));
        found.or_else(|| Some(self.get(word)?.place.clone())).unwrap_or_else(|| self.0[0].place.clone())
    }
}

pub(super) struct Loader<'x> {
    pub(super) files: &'x [Tag],
    pub(super) enums: HashMap<Name, &'x Tag>,
    pub(super) types: HashMap<Name, &'x Tag>,
    /// Each `<text>` that has been read.
    pub(super) texts: HashMap<*const Tag, Element>,
    pub(super) model: Model,
    origins: Vec<Origin<'x>>,
    /// The group of each container tag, and those that are still to be filled.
    groups: HashMap<*const Tag, GroupId>,
    pub(super) unfilled: VecDeque<(GroupId, &'x Tag)>,
    /// A struct has a group for each `tag` that it is used with. All constructed strings share one.
    pub(super) tagged: HashMap<(*const Tag, Header), GroupId>,
    pub(super) segments: Option<GroupId>,
    inlined: usize,
}

/// The model of `files`, the first of which is the main one, and where each of its elements came from.
pub(super) fn model<'x>(files: &'x [Tag], root: Option<&str>) -> Result<(Model, Vec<Origin<'x>>), LoadError> {
    let (enums, types, groups) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (model, origins, unfilled) = (Model::default(), Vec::new(), VecDeque::new());
    let (tagged, segments, texts) = (HashMap::new(), None, HashMap::new());
    let mut loader =
        Loader { tagged, segments, texts, files, enums, types, model, origins, groups, unfilled, inlined: 0 };
    files.iter().flat_map(declarations).try_for_each(|tag| loader.declare(tag))?;
    files.iter().rev().flat_map(|format| &format.children).try_for_each(|tag| loader.replace(tag))?;

    let (main, is_type) = (&files[0], |tag: &&Tag| FIELDS.split(' ').any(|field| field == tag.name));
    let root = match (root, main.get("root")) {
        (Some(root), _) => *loader.types.get(root).ok_or_else(|| {
            LoadError::Other(format!(
                "{} has no type `{root}` ({})",
                main.place.file.name,
                suggest(root, names(&loader.types))
            ))
        })?,
        (None, Some(root)) => look_up(&loader.types, root, "type")?,
        (None, None) => declarations(main).find(is_type).ok_or_else(|| {
            main.place
                .error("the format describes no message", "add <struct name=\"message\"> with fields, or name a `root`")
        })?,
    };
    // Types that nothing uses are made too, so that their faults are found.
    for tag in files.iter().flat_map(declarations).filter(is_type) {
        let mut id = loader.single(tag, None)?;
        if std::ptr::eq(tag, root) {
            if loader.model.elements[id].kind.group().is_none() {
                id = loader.wrap(loader.model.elements[id].name.clone(), vec![id], Origin(vec![tag]))?;
            }
            loader.model.root = id;
        }
    }
    while let Some((group, tag)) = loader.unfilled.pop_front() {
        let members = loader.members(tag)?;
        // The fields of a struct with a `tag` follow the tag and length.
        let at = loader.model.groups[group].len().min(2);
        loader.model.groups[group].splice(at..at, members);
    }
    if let Kind::Choice { group, inline: true, .. } = loader.model.elements[loader.model.root].kind
        && let Some(&leaf) =
            loader.model.groups[group].iter().find(|&&id| loader.model.elements[id].kind.group().is_none())
    {
        let place = &loader.origins[leaf].0[0].place;
        return Err(place.error("this branch is a whole message, and has no fields", "put it in a <struct>").into());
    }
    let stem = std::path::Path::new(&main.place.file.name).file_stem().unwrap_or_default().to_string_lossy();
    loader.model.name = main.get("name").map_or(stem.into(), |name| name.value.clone());
    loader.model.port = main.get("port").map(|port| port.int(1..=65535)).transpose()?.map(|port| port as u16);
    Ok((loader.model, loader.origins))
}

/// What a file declares. The rules of a grammar are types as any others.
fn declarations(format: &Tag) -> impl Iterator<Item = &Tag> {
    format.children.iter().flat_map(|tag| if tag.name == "grammar" { &tag.children } else { std::slice::from_ref(tag) })
}

pub(super) fn counts(given: &Attribute) -> Read<(usize, usize)> {
    let (least, most) = given.value.split_once("..").unwrap_or((&given.value, &given.value));
    let most = if most.trim().is_empty() { Ok(usize::MAX) } else { most.trim().parse() };
    least.trim().parse().ok().zip(most.ok()).filter(|(least, most)| least <= most).ok_or_else(|| {
        given.place.error(format!("`{}` cannot be `{}`", given.name, given.value), "write `1..5`, `1..` or `3`")
    })
}

fn names<'a>(known: &'a HashMap<Name, &Tag>) -> Vec<&'a str> {
    let mut names: Vec<&str> = known.keys().map(|name| &**name).collect();
    names.sort_unstable();
    names
}

pub(super) fn look_up<'x>(known: &HashMap<Name, &'x Tag>, name: &Attribute, what: &str) -> Read<&'x Tag> {
    let word = name.value.trim();
    known
        .get(word)
        .copied()
        .ok_or_else(|| name.place.error(format!("no {what} is named `{word}`"), suggest(word, names(known))))
}

impl<'x> Loader<'x> {
    fn declare(&mut self, tag: &'x Tag) -> Read<()> {
        if tag.name == "include" || tag.name == "namespace" {
            return Ok(());
        }
        let attribute = tag.need("name")?;
        let name = attribute.word()?;
        let taken = match &*tag.name {
            "variable" => {
                let value = tag.need("value")?;
                let help = "a variable starts as an integer, or as a string in single quotes";
                let start = match value.expr()? {
                    Expr::Int(start) => Value::Int(start),
                    Expr::Bytes(start) => Value::Bytes(start),
                    _ => return Err(value.place.error("this is not a constant", help)),
                };
                let taken = self.model.variables.iter().any(|(known, _)| *known == name);
                self.model.variables.push((name.clone(), start));
                let called = crate::codec::function::CALLS.iter().any(|(it, ..)| it.strip_prefix('$') == Some(&*name));
                taken || called || ["sender", "framing", "endpoint", "remaining"].contains(&&*name)
            }
            "enum" => self.enums.insert(name.clone(), tag).is_some(),
            _ => self.types.insert(name.clone(), tag).is_some(),
        };
        if taken {
            return Err(attribute
                .place
                .error(format!("the name `{name}` is taken"), "included files share their names; rename one"));
        }
        Ok(())
    }

    /// Makes every use of the type that an `<include>` says to `replace` a use of another.
    fn replace(&mut self, tag: &'x Tag) -> Read<()> {
        if tag.name == "include" && tag.get("replace").or(tag.get("with")).is_some() {
            let (old, new) = (tag.need("replace")?, look_up(&self.types, tag.need("with")?, "type")?);
            look_up(&self.types, old, "type")?;
            self.types.insert(old.word()?, new);
        }
        Ok(())
    }

    pub(super) fn origin(&self, tag: &'x Tag) -> Read<Origin<'x>> {
        let mut origin = Origin(vec![tag]);
        while origin.tag().name == "use" {
            let name = origin.tag().need("type")?;
            if origin.0.len() > MAX_ALIASES {
                return Err(name
                    .place
                    .error(format!("`{}` stands for itself", name.value), "one of these types needs fields"));
            }
            origin.0.push(look_up(&self.types, name, "type")?);
        }
        let known = vocabulary::attributes(&origin.tag().name);
        let mut given =
            origin.0.iter().flat_map(|tag| &tag.attributes).filter(|it| !["type", "inline"].contains(&&*it.name));
        if let Some(odd) = given.find(|it| !known.contains(&&*it.name)) {
            let message = format!("the type is a <{}>, which has no attribute `{}`", origin.tag().name, odd.name);
            return Err(odd.name_place.error(message, "remove it"));
        }
        Ok(origin)
    }

    pub(super) fn add(&mut self, element: Element, origin: Origin<'x>) -> Read<ElementId> {
        if self.origins.len() == MAX_ELEMENTS {
            return Err(origin.0[0]
                .place
                .error(format!("the format has more than {MAX_ELEMENTS} fields"), "use <repeat>"));
        }
        self.model.elements.push(element);
        self.origins.push(origin);
        Ok(self.origins.len() - 1)
    }

    fn wrap(&mut self, name: Name, members: Vec<ElementId>, origin: Origin<'x>) -> Read<ElementId> {
        self.model.groups.push(members);
        self.add(Element::new(name, Kind::Struct(self.model.groups.len() - 1)), origin)
    }

    pub(super) fn group(&mut self, tag: &'x Tag) -> GroupId {
        *self.groups.entry(tag).or_insert_with(|| {
            self.unfilled.push_back((self.model.groups.len(), tag));
            self.model.groups.push(Vec::new());
            self.model.groups.len() - 1
        })
    }

    fn members(&mut self, tag: &'x Tag) -> Read<Vec<ElementId>> {
        let lone = |child: &Tag| {
            !["set", "check", "let", "rest"].contains(&&*child.name)
                && child.get("at").is_none()
                && (child.name == "choice" || child.get("inline").is_none())
        };
        match (&*tag.name, &tag.children[..]) {
            ("repeat" | "choice" | "optional" | "transform", []) => Err(tag
                .place
                .error(format!("<{}> is empty", tag.name), "put a field in it, such as <bytes name=\"data\"/>")),
            ("document" | "element" | "content" | "attribute", _) => self.xml_members(tag),
            ("use", _) => self.extended(tag),
            ("choice", branches) => self.branches(tag, branches),
            ("repeat", [item]) if lone(item) && tag.get("item").is_none() && item.get("if").is_none() => {
                Ok(vec![self.single(item, Some(tag))?])
            }
            ("repeat", _) => {
                let name = tag.get("item").map_or(Ok("item".into()), Attribute::word)?;
                let fields = self.fields(tag, 0)?;
                Ok(vec![self.wrap(name, fields, Origin(vec![tag]))?])
            }
            _ => self.fields(tag, 0),
        }
    }

    fn branches(&mut self, choice: &'x Tag, branches: &'x [Tag]) -> Read<Vec<ElementId>> {
        let (mut ids, mut seen, mut catches_all) = (Vec::new(), HashSet::new(), None::<Name>);
        for tag in branches {
            ids.push(self.single(tag, Some(choice))?);
            let branch = &self.model.elements[ids[ids.len() - 1]];
            if let Some(earlier) = catches_all {
                let message = format!("`{}` can never be taken", branch.name);
                return Err(tag
                    .place
                    .error(message, format!("`{earlier}` has no `when`, so it takes every value; put it last")));
            } else if !seen.insert(branch.name.clone()) && choice.get("inline").is_none() {
                return Err(tag.place.error(format!("two branches are named `{}`", branch.name), "rename one"));
            }
            let any = choice.get("on").is_some() && branch.when.is_empty() && branch.condition.is_none();
            catches_all = any.then(|| branch.name.clone());
        }
        Ok(ids)
    }

    /// The fields in a tag, side by side. `depth` counts the inlined types around it.
    pub(super) fn fields(&mut self, parent: &'x Tag, depth: usize) -> Read<Vec<ElementId>> {
        let mut ids = Vec::new();
        for tag in &parent.children {
            if tag.name == "let" || tag.name == "rest" {
                ids.extend(self.aside(tag, false)?);
                continue;
            }
            let origin = self.origin(tag)?;
            if tag.name != "use" || !Origin(vec![tag]).flag("inline")? {
                ids.extend(self.field(origin, Some(parent), false)?);
                continue;
            }
            let help = "`inline` puts the fields of a plain <struct> here, and takes only `type`";
            origin.refuse(
                &["if", "when", "destructive", "edit", "names-message", "eager", "size", "prefix", "until", "pattern"],
                help,
            )?;
            origin.refuse(&["tag"], help)?;
            self.inlined += 1;
            if origin.tag().name != "struct" || tag.get("name").or(tag.get("at")).is_some() || !tag.children.is_empty()
            {
                return Err(tag.place.error("this cannot be inlined", help));
            } else if depth == MAX_ALIASES || self.inlined > MAX_ELEMENTS {
                return Err(tag.place.error("this type is inlined into itself, or too often", "remove `inline`"));
            }
            ids.extend(self.fields(origin.tag(), depth + 1)?);
        }
        self.house(parent, &ids);
        Ok(ids)
    }

    /// A field where only one may stand. With a prefix it becomes a struct of `length` or `count`, and `value`.
    fn single(&mut self, tag: &'x Tag, parent: Option<&'x Tag>) -> Read<ElementId> {
        let origin = self.origin(tag)?;
        if tag.name == "use" {
            Origin(vec![tag]).refuse(&["inline"], "only a struct can take the fields of another")?;
        }
        let ids = self.field(origin.clone(), parent, true)?;
        let [.., _, value] = ids[..] else { return Ok(ids[0]) };
        let id = self.wrap(self.name(&origin)?, ids, origin)?;
        let [value, outer] = self.model.elements.get_disjoint_mut([value, id]).expect("the wrapper is a new element");
        (outer.condition, outer.when, outer.type_name) =
            (value.condition.take(), std::mem::take(&mut value.when), value.type_name.take());
        outer.destructive = value.destructive;
        Ok(id)
    }

    fn name(&self, origin: &Origin) -> Read<Name> {
        match (&*origin.tag().name, origin.get("name")) {
            ("set", _) => Ok("".into()),
            ("check", _) => Ok(origin.tag().need("test")?.value.as_str().into()),
            ("padding", None) => Ok("padding".into()),
            (_, Some(name)) => name.word(),
            (_, None) => origin.tag().need("name")?.word(),
        }
    }

    /// A field, after any that its prefixes make.
    fn field(&mut self, origin: Origin<'x>, parent: Option<&'x Tag>, alone: bool) -> Read<Vec<ElementId>> {
        let (tag, name) = (origin.tag(), self.name(&origin)?);
        if !parent.is_some_and(|parent| parent.name == "choice" && parent.get("on").is_some()) {
            origin.refuse(&["when"], "`when` marks a branch of a <choice on=\"...\">; for a condition, use `if`")?;
        }
        if tag.name == "choice"
            && !(alone && parent.is_none_or(|parent| parent.name == "repeat"))
            && origin.flag("inline")?
        {
            origin.refuse(&["inline"], "only the item of a <repeat>, or a whole message, can be an inline choice")?;
        }
        // The tag of XML is a name, and no extent.
        let extent = origin.either(&EXTENTS)?.filter(|_| !matches!(&*tag.name, "element" | "attribute"));
        let tagged = extent.is_some_and(|given| given.name == "tag");
        let kind = if tagged && tag.name == "struct" { self.tagged_struct(&origin)? } else { self.kind(&origin)? };
        let mut element = Element::new(name.clone(), kind);
        element.type_name = (origin.0.len() > 1 || parent.is_none()).then(|| tag.need("name")?.word()).transpose()?;
        element.grammar = tag.in_grammar;
        element.condition = origin.read("if", Attribute::expr)?;
        element.when = origin.read("when", Attribute::cases)?.unwrap_or_default();
        (element.destructive, element.eager) = (origin.flag("destructive")?, origin.flag("eager")?);
        let namings = [("true", (true, false)), ("false", (false, false)), ("upper", (true, true))];
        (element.names_message, element.name_upper) =
            origin.read("names-message", |it| it.one_of(&namings))?.unwrap_or_default();

        let (mut ids, condition) = (Vec::new(), element.condition.clone().filter(|_| !alone));
        let mut prefix = |loader: &mut Self, attribute: &Attribute, suffix: &str| {
            let name: Name = if alone { suffix.into() } else { format!("{name}_{suffix}").into() };
            let mut prefix = loader.prefix(name.clone(), attribute)?;
            prefix.condition = condition.clone();
            ids.push(loader.add(prefix, origin.clone())?);
            Ok::<_, SourceError>(Expr::Field(vec![name]))
        };
        element.extent = match extent.filter(|_| !tagged) {
            None => Extent::Natural,
            Some(given) if given.name == "size" => Extent::Size(given.expr()?),
            Some(given) if given.name == "prefix" => Extent::Size(prefix(self, given, "length")?),
            Some(given) if given.name == "until" => Extent::Until(given.bytes()?),
            Some(given) => Extent::Pattern(given.value.clone()),
        };
        if let (Kind::Repeat(repeat), Some(given)) = (&mut element.kind, origin.get("count-prefix")) {
            repeat.count = Some(prefix(self, given, "count")?);
        }
        if element.kind.group().is_none() && tag.name != "set" && tag.name != "text" {
            self.finish_leaf(&origin, &mut element)?;
        }
        self.mark_up(&origin, &mut element)?;
        if let Some(given) = origin.get("edit") {
            origin.refuse(&["role"], "a field has either a `role` or an `edit`")?;
            element.role =
                Some(given.one_of(&[("never", Role::Kept), ("values", Role::Rigid), ("bytes", Role::Guessed)])?);
            if element.role != Some(Role::Kept) && element.kind.group().is_none() {
                return Err(given.place.error("only a container has values in it", "put this on the struct around it"));
            }
        }
        super::sizes::add_facets(&origin, &mut element)?;
        if tagged {
            origin.refuse(&["count-prefix"], "nothing stands between a length and its content")?;
            element = self.tagged_field(element, &origin)?;
        }
        if alone && !ids.is_empty() {
            element.name = "value".into();
        }
        if alone || !ids.is_empty() {
            origin.refuse(&["at"], "a field at an offset stands in a struct, and has no prefix")?;
        }
        ids.extend(self.place(&origin, &mut element)?);
        ids.push(self.add(element, origin)?);
        Ok(ids)
    }

    /// The field that a prefix stands for: a named integer type, or one of the short names.
    fn prefix(&self, name: Name, given: &Attribute) -> Read<Element> {
        let Some(tag) = self.types.get(given.value.trim()) else {
            return Ok(Element::new(name, self.short_int(given)?));
        };
        let origin = self.origin(tag)?;
        if !["int", "varint", "number"].contains(&&*origin.tag().name) {
            return Err(given
                .place
                .error(format!("`{}` is not an integer", given.value), "name an <int>, <varint> or <number>"));
        }
        origin.refuse(
            &["size", "prefix", "pattern", "const", "value", "pointer", "tag"],
            "this type is used as a prefix",
        )?;
        let mut element = Element::new(name, self.leaf(&origin)?);
        element.extent = origin.read("until", Attribute::bytes)?.map_or(Extent::Natural, Extent::Until);
        self.finish_leaf(&origin, &mut element).map(|()| element)
    }

    fn kind(&mut self, origin: &Origin<'x>) -> Read<Kind> {
        let (tag, expr) = (origin.tag(), |name| origin.read(name, Attribute::expr));
        Ok(match &*tag.name {
            _ if origin.0.len() > 1 && !origin.0[0].children.is_empty() => Kind::Struct(self.group(origin.0[0])),
            "struct" | "all" => Kind::Struct(self.group(tag)),
            "document" | "element" | "content" | "attribute" | "text" => self.xml_kind(origin)?,
            "optional" => Kind::Optional { group: self.group(tag), test: expr("test")? },
            "choice" => Kind::Choice { group: self.group(tag), on: expr("on")?, inline: origin.flag("inline")? },
            "transform" => {
                let coding = tag.need("coding")?.one_of(CODINGS)?;
                let keyed = matches!(coding, Coding::Xor | Coding::Rotate | Coding::Escape);
                if !keyed {
                    origin.refuse(&["key"], "it goes with the codings `xor`, `rotate` and `escape`")?;
                }
                let key = keyed.then(|| tag.need("key")?.expr()).transpose()?;
                Kind::Transform { group: self.group(tag), coding, key }
            }
            "set" => {
                let variable = tag.need("variable")?.value.trim().trim_start_matches('$').into();
                Kind::Set { variable, value: tag.need("value")?.expr()? }
            }
            "check" => Kind::Check(tag.need("test")?.expr()?),
            "repeat" => {
                origin.either(&["count", "count-prefix", "last", "trial", "until"])?;
                let separator = origin.read("separator", Attribute::bytes)?;
                if separator.is_none() {
                    origin.refuse(&["leading"], "it says that the `separator` also comes first")?;
                }
                let (leading, trial) = (origin.flag("leading")?, origin.flag("trial")?);
                Kind::Repeat(Repeat {
                    group: self.group(tag),
                    count: expr("count")?,
                    last: expr("last")?,
                    separator,
                    leading,
                    trial,
                })
            }
            _ => self.leaf(origin)?,
        })
    }
}
