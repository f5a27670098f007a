//! The MFDL of a type: tags, components, alternatives and tables. `simple` has the types that hold no others.

use super::modules::Definition;
use super::objects::ObjectClass;
use super::scope::{Bound, Context, Scope, Text};
use super::shape::{Component, Step};
use super::simple::{IDENTIFIERS, sized};
use super::tokens::{Read, is_name};
use super::types::{Form, Part, Presence};
use crate::draft::Draft;
use crate::tag::{Class, Identifier, OBJECT_IDENTIFIER, SET};
use std::collections::HashMap;

/// The choice that is the message, where no root is named.
pub(super) const ANY_MESSAGE: &str = "any_message";
/// The types of the built-in format `ber`, and the enum, share their names with those of the modules.
const RESERVED: [&str; 8] = [ANY_MESSAGE, "message", "ANY", "UNKNOWN", "NESTED", "SEQUENCE", "SET", IDENTIFIERS];

/// A type that has a name in the MFDL.
pub(super) struct Named<'m> {
    pub(super) name: String,
    pub(super) definition: &'m Definition,
    pub(super) of: Bound,
    pub(super) uses: Vec<usize>,
}

/// Names that are not to be given twice, with how often each was asked for.
struct Names(HashMap<String, usize>);

/// An earlier component whose value a table may select by.
struct Key {
    name: String,
    /// The path to its value, the field of the class that it is, and whether that is an object identifier.
    selects: Option<(String, usize, bool)>,
}

pub(super) struct Writer<'s, 'm> {
    pub(super) scope: &'s Scope<'m>,
    pub(super) has_identifiers: bool,
    pub(super) types: Vec<Named<'m>>,
    numbers: HashMap<(usize, Context), usize>,
    names: Names,
    /// Of the type that is being written: those that it uses, and those that are being written out inside it.
    uses: Vec<usize>,
    inlined: Vec<usize>,
    keys: Vec<Key>,
}

/// A name of ASN.1 as one of MFDL.
pub(super) fn word(name: &str) -> String {
    name.replace('-', "_")
}

pub(super) fn attribute<'d>(draft: &'d Draft, name: &str) -> Option<&'d str> {
    draft.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| &**value)
}

fn name_of(draft: &Draft) -> &str {
    attribute(draft, "name").or(attribute(draft, "type")).unwrap_or_default()
}

pub(super) fn named(mut draft: Draft, name: &str) -> Draft {
    draft.attributes.retain(|(known, _)| *known != "name");
    draft.attributes.insert(0, ("name", name.into()));
    draft
}

pub(super) fn using(name: &str) -> Draft {
    Draft::new("use").with("type", name)
}

impl Names {
    fn besides(reserved: &[&str]) -> Names {
        Names(reserved.iter().map(|name| (name.to_string(), 1)).collect())
    }

    fn give(&mut self, wanted: &str) -> String {
        let mut name = word(wanted);
        while let Some(count) = self.0.get_mut(&name) {
            *count += 1;
            name = format!("{name}_{count}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

impl<'s, 'm> Writer<'s, 'm> {
    pub(super) fn new(scope: &'s Scope<'m>, has_identifiers: bool) -> Writer<'s, 'm> {
        let (types, uses, inlined, keys) = Default::default();
        Writer {
            scope,
            has_identifiers,
            types,
            numbers: HashMap::new(),
            names: Names::besides(&RESERVED),
            uses,
            inlined,
            keys,
        }
    }

    /// The number of a definition, or of an instance of one, among the `types`.
    pub(super) fn number(&mut self, definition: &'m Definition, of: Bound) -> usize {
        *self.numbers.entry((definition.name, of.1)).or_insert_with(|| {
            let own = self.scope.source.text(definition.name);
            let name = self.scope.first_argument(of.1).map_or(own.into(), |argument| format!("{own}_{argument}"));
            self.types.push(Named { name: self.names.give(&name), definition, of, uses: Vec::new() });
            self.types.len() - 1
        })
    }

    pub(super) fn write(&mut self, number: usize) -> Read<Draft> {
        (self.inlined, self.keys) = (vec![self.types[number].definition.name], Vec::new());
        let draft = self.field(&self.types[number].of.clone(), &[], 0);
        self.types[number].uses = std::mem::take(&mut self.uses);
        Ok(named(draft?, &self.types[number].name))
    }

    /// It is named for its type. `outer` holds the constraints of the references and tags that led here.
    fn field(&mut self, of: &Bound, outer: &[Text], depth: usize) -> Read<Draft> {
        let (scope, (ty, context), depth) = (self.scope, of, depth + 1);
        let own = ty.constraints.iter().rev().map(|tokens| (tokens.clone(), *context));
        let mut constraints: Vec<Text> = outer.iter().cloned().chain(own).collect();
        scope.enter(&(ty.at..ty.at + 8 * constraints.len()), 0)?;
        let is_of_class = matches!(&ty.form, Form::Reference { fields, .. } if !fields.is_empty());
        let table = constraints.extract_if(.., |(it, _)| is_of_class && scope.source.text(it.start) == "{").last();
        let draft = match (scope.step(of, depth)?, &ty.form) {
            (Step::Other(next), _) => return self.field(&next, &constraints, depth),
            (Step::Defined(definition, next), _) => {
                let takes_limits =
                    matches!(scope.base(&next, true, 1)?.0.form, Form::Simple { .. } | Form::List { .. });
                // A type with narrower limits is another type, and so is written out.
                if takes_limits && !constraints.is_empty() && !self.inlined.contains(&definition.name) {
                    self.inlined.push(definition.name);
                    let draft = self.field(&next, &constraints, depth)?;
                    self.inlined.pop();
                    return Ok(named(draft, &word(scope.source.text(definition.name))));
                }
                let number = self.number(definition, next);
                self.uses.push(number);
                using(&self.types[number].name)
            }
            (Step::Open(..), Form::Reference { fields, .. }) if fields.len() > 1 => {
                scope.note(ty.at, "this is an open type: a table is not followed through one object to another");
                using("ANY")
            }
            (Step::Open(class, field), _) => self.table(&class, field, table, depth)?.unwrap_or(using("ANY")),
            (_, Form::Simple { tag, named }) => return self.simple(*tag, named, *context, &constraints, depth),
            (_, Form::Tagged { class, number, implicit, inner }) => {
                let (tag, inner) = (scope.tag(*class, number, *context)?, (inner.clone(), *context));
                let usual = scope.modules[context.module].implicit && !self.is_parameter(&inner);
                return self.tagged(tag, implicit.unwrap_or(usual), &inner, &constraints, depth);
            }
            (_, Form::List { tag, item_name, item }) => {
                let mut item = self.field(&(item.clone(), *context), &[], depth)?;
                if item.tag != "use" || item_name.is_some() {
                    item = named(item, &item_name.map_or("item".into(), |name| word(scope.source.text(name))));
                }
                let list = Draft::new("repeat").with("name", format!("{}_OF", tag.word())).with("tag", tag);
                return Ok(sized(list, scope.allowed(&constraints, &[]).sizes).holding([item]));
            }
            (_, Form::Members { tag: Some(tag), .. }) => self.sequence(*tag, of, depth)?,
            (_, Form::Members { .. }) => self.choice(of, depth)?,
            (_, Form::Any { defined_by: Some(name) }) => {
                using("ANY").noting(format!("DEFINED BY {}", scope.source.text(*name)))
            }
            _ => using("ANY"),
        };
        for (tokens, _) in constraints {
            scope.note(tokens.start, "this constraint is left out: it is not on a number, a string or a list");
        }
        Ok(draft)
    }

    /// A tag on a parameter is explicit, as the argument may be a choice.
    fn is_parameter(&self, (ty, context): &Bound) -> bool {
        matches!(&ty.form, Form::Reference { name, fields, .. }
            if fields.is_empty() && self.scope.argument(*name, *context).is_some())
    }

    fn tagged(
        &mut self,
        tag: Identifier,
        implicit: bool,
        of: &Bound,
        constraints: &[Text],
        depth: usize,
    ) -> Read<Draft> {
        let inner = self.field(of, constraints, depth)?;
        let spelled =
            if tag.class == Class::Universal { format!("[UNIVERSAL {}]", tag.number) } else { tag.to_string() };
        // A choice has no tag to replace, so MFDL puts the tag around it.
        let base = self.scope.base(of, false, 0)?;
        if implicit
            || matches!(base.0.form, Form::Members { tag: None, .. } | Form::Any { .. } | Form::Reference { .. })
        {
            let own = attribute(&inner, "tag").unwrap_or_default().rsplit(']').next().unwrap_or_default().trim();
            let both = format!("{spelled} {own}");
            return Ok(inner.with("tag", both.trim()));
        }
        Ok(Draft::new("struct").with("name", "tagged").with("tag", spelled).holding([inner]))
    }

    /// What a string is said to contain. Where a table gives no type, it need not be ASN.1 at all.
    pub(super) fn content(&mut self, of: &Bound, depth: usize) -> Read<Draft> {
        let (mut draft, bytes) = (self.field(of, &[], depth)?, Draft::new("bytes").with("name", "other"));
        if attribute(&draft, "on").is_some() && attribute(&draft, "tag").is_none() {
            draft.children.pop();
            return Ok(named(draft.holding([bytes]), "value"));
        }
        Ok(if draft == using("ANY") { named(bytes, "value") } else { draft })
    }

    /// A choice by the component that a constraint such as `({Set}{@id})` names.
    fn table(
        &mut self,
        class: &ObjectClass,
        field: usize,
        constraint: Option<Text>,
        depth: usize,
    ) -> Read<Option<Draft>> {
        let (scope, Some((tokens, context))) = (self.scope, constraint) else { return Ok(None) };
        scope.enter(&(tokens.start..tokens.end + self.keys.len()), 0)?;
        let mut cursor = scope.source.cursor(tokens);
        let set = (cursor.value(), context);
        let Some(relation) = cursor.brackets("{")? else { return Ok(None) };
        let mut names = relation.clone().map(|at| scope.source.text(at)).filter(|word| is_name(word));
        let key = names
            .next()
            .filter(|_| names.next().is_none())
            .and_then(|name| self.keys.iter().rfind(|key| key.name == name));
        let Some((path, key, is_identifier)) = key.and_then(|key| key.selects.clone()) else {
            scope
                .note(relation.start, "this table is left out: its key is not an earlier integer or object identifier");
            return Ok(None);
        };
        let (mut objects, mut branches, mut names) = (Vec::new(), Vec::new(), Names::besides(&["other"]));
        scope.objects(class, set, &mut objects, 0)?;
        for object in objects {
            let settings = [key, field].map(|field| object.get(scope.source.text(field)).cloned());
            let [Some(id), Some((tokens, context))] = settings else { continue };
            let (at, label) = (id.0.start, scope.source.text(id.0.start));
            let when = match is_identifier {
                true => scope.identifier(id, 0).map(|id| format!("'{id}'")),
                false => scope.integer(id).map(|id| id.to_string()),
            };
            let ty = scope.enter(&tokens, 0).and_then(|()| scope.source.cursor(tokens).ty(0));
            let (keys, inlined) = (self.keys.len(), self.inlined.len());
            match when.and_then(|when| Ok((when, self.field(&(ty?, context), &[], depth)?))) {
                Ok((when, draft)) => {
                    let name = names.give(if is_name(label) { label } else { name_of(&draft) });
                    branches.push(named(draft, &name).with("when", when));
                }
                Err(error) => scope.note(at, format!("this object is left out of its table: {}", error.message)),
            }
            self.keys.truncate(keys);
            self.inlined.truncate(inlined);
        }
        let choice = Draft::new("choice").with("name", "CHOICE").with("on", format!("{path} ?? 0"));
        Ok((!branches.is_empty()).then(|| choice.holding(branches).holding([named(using("ANY"), "other")])))
    }

    /// The component's name, and its field under the name of its type.
    fn component(&mut self, component: &Component, names: &mut Names, depth: usize) -> Read<(String, Draft)> {
        let draft = match component.automatic {
            Some(tag) => self.tagged(tag, !self.is_parameter(&component.of), &component.of, &[], depth)?,
            None => self.field(&component.of, &[], depth)?,
        };
        Ok((names.give(component.name.map_or(name_of(&draft), |name| self.scope.source.text(name))), draft))
    }

    /// What keeps an extensible choice from taking the values that belong to its neighbours.
    fn guard(&self, component: &Component) -> Read<Option<String>> {
        let starts = self.scope.starts(std::slice::from_ref(component), 0)?;
        Ok((starts.open && !starts.tags.is_empty()).then(|| starts.test()))
    }

    /// A value with any tag but those of `known`.
    fn unknown(&self, known: &[Component]) -> Read<Draft> {
        let (starts, unknown) = (self.scope.starts(known, 0)?, named(using("UNKNOWN"), "unknown"));
        Ok(if starts.tags.is_empty() { unknown } else { unknown.with("if", format!("not {}", starts.test())) })
    }

    fn choice(&mut self, of: &Bound, depth: usize) -> Read<Draft> {
        let (all, mut names) = (self.scope.components(of, depth)?, Names::besides(&["unknown"]));
        let mut choice = Draft::new("choice").with("name", "CHOICE");
        for component in &all {
            let (name, draft) = self.component(component, &mut names, depth)?;
            choice
                .children
                .push(self.guard(component)?.into_iter().fold(named(draft, &name), |it, test| it.with("if", test)));
        }
        if self.scope.is_extensible(of) {
            choice.children.push(self.unknown(&all)?);
        } else if all.is_empty() {
            return Err(self.scope.source.error(of.0.at, "a choice needs an alternative", ""));
        }
        Ok(choice)
    }

    fn key(&self, component: &Component, draft: &Draft) -> Option<(String, usize, bool)> {
        let (mut ty, mut path, mut inner) = (&component.of.0, name_of(draft).to_owned(), draft);
        while let Form::Tagged { inner, .. } = &ty.form {
            ty = inner;
        }
        while let ("optional" | "struct", [only]) = (inner.tag, &inner.children[..]) {
            (path, inner) = (format!("{path}.{}", name_of(only)), only);
        }
        let base = self.scope.base(&(ty.clone(), component.of.1), false, 0).ok()?;
        let (Form::Reference { fields, .. }, Form::Simple { tag, .. }) = (&ty.form, &base.0.form) else { return None };
        matches!(tag.number, 2 | 6 | 10).then_some((
            format!("{path}.value"),
            *fields.last()?,
            *tag == OBJECT_IDENTIFIER,
        ))
    }

    fn sequence(&mut self, tag: Identifier, of: &Bound, depth: usize) -> Read<Draft> {
        let (scope, outer_keys) = (self.scope, self.keys.len());
        let (mut all, mut names) =
            (scope.components(of, depth)?, Names::besides(&["tag", "length", "end_of_contents", "unknown"]));
        if tag == SET {
            // Any order is read. This one, which DER asks for, is the one that is built.
            all.sort_by_cached_key(|it| {
                scope.starts(std::slice::from_ref(it), 0).ok().and_then(|it| it.tags.first().copied())
            });
        }
        let optional = |name: &str| Draft::new("optional").with("name", name);
        let later = all.iter().position(|it| tag != SET && it.part == Part::LaterRoot).unwrap_or(all.len());
        let (mut fields, mut later_fields) = (Vec::new(), Vec::new());
        for run in all.chunk_by(|one, next| one.part == next.part) {
            // The required members of a group come together or not at all.
            let is_required = |it: &Component| it.presence == Presence::Required;
            let is_group = matches!(run[0].part, Part::Added(Some(_))) && tag != SET && run.iter().any(is_required);
            let (mut drafts, keys) = (Vec::new(), self.keys.len());
            for component in run {
                let (name, draft) = self.component(component, &mut names, depth)?;
                let mut draft = if is_required(component) && (is_group || !matches!(component.part, Part::Added(_))) {
                    named(draft, &name)
                } else {
                    self.guard(component)?
                        .into_iter()
                        .fold(optional(&name), |it, test| it.with("test", test))
                        .holding([draft])
                };
                if let Presence::Default(value) = &component.presence {
                    draft = draft.noting(format!("DEFAULT {}", scope.source.excerpt(value.clone())));
                }
                let own = component.name.map_or("", |name| scope.source.text(name));
                self.keys.push(Key { name: own.into(), selects: self.key(component, &draft) });
                drafts.push(draft);
            }
            if is_group {
                drafts = vec![optional(&names.give("group")).holding(drafts)];
                self.keys.truncate(keys);
            }
            if tag != SET && run[0].part == Part::LaterRoot { &mut later_fields } else { &mut fields }.extend(drafts);
        }
        self.keys.truncate(outer_keys);
        if scope.is_extensible(of) {
            let (item, unknown) = (self.unknown(&all[if tag == SET { 0 } else { later }..])?, Draft::new("repeat"));
            let unknown = unknown.with("name", "unknown").with("occurs", 0);
            fields.push(match attribute(&item, "if") {
                None => unknown.holding([named(item, "item")]),
                Some(_) => {
                    unknown.with("trial", true).holding([Draft::new("choice").with("name", "item").holding([item])])
                }
            });
        }
        Ok(Draft::new("struct").with("name", tag.word()).with("tag", tag).holding(fields).holding(later_fields))
    }
}
