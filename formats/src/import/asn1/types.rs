//! The notation of types. Values, constraints and arguments stay as tokens, to be read once their meaning is known.

use super::tokens::{Cursor, Read, Tokens, is_lower, is_name, is_upper};
use crate::tag::{CLASSES, Class, Identifier, SEQUENCE, SET, UNIVERSAL};
use std::rc::Rc;

/// The most types that lie within, or stand for, one another.
pub(super) const MAX_DEPTH: usize = 30;
const EXTERNAL: u32 = 8;
const NOT_TYPES: [&str; 7] = ["END", "BEGIN", "OPTIONAL", "DEFAULT", "OF", "FROM", "WITH"];

pub(super) struct Type {
    /// Its first token.
    pub(super) at: usize,
    pub(super) form: Form,
    /// What each pair of parentheses after it holds.
    pub(super) constraints: Vec<Tokens>,
}

pub(super) enum Form {
    /// `named` holds the items of a list of numbers or bits.
    Simple {
        tag: Identifier,
        named: Vec<Tokens>,
    },
    Any {
        defined_by: Option<usize>,
    },
    Tagged {
        class: Class,
        number: Tokens,
        implicit: Option<bool>,
        inner: Rc<Type>,
    },
    /// A SEQUENCE or SET, or with no tag a CHOICE.
    Members {
        tag: Option<Identifier>,
        members: Vec<Member>,
        extensible: bool,
    },
    List {
        tag: Identifier,
        item_name: Option<usize>,
        item: Rc<Type>,
    },
    /// `fields` are those of a class or object, as in `CLASS.&id`.
    Reference {
        module: Option<usize>,
        name: usize,
        arguments: Vec<Tokens>,
        fields: Vec<usize>,
    },
    Selection {
        name: usize,
        choice: Rc<Type>,
    },
}

pub(super) struct Member {
    /// The notation of 1988 lets it go without.
    pub(super) name: Option<usize>,
    pub(super) of: Rc<Type>,
    pub(super) presence: Presence,
    pub(super) part: Part,
}

#[derive(Clone, PartialEq)]
pub(super) enum Presence {
    Required,
    Optional,
    Default(Tokens),
    /// `COMPONENTS OF`.
    Included,
}

/// Where a member stands among the extension markers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Root,
    /// With the first token of its group, if it is in one.
    Added(Option<usize>),
    LaterRoot,
}

impl Cursor<'_> {
    pub(super) fn ty(&mut self, depth: usize) -> Read<Rc<Type>> {
        if depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let (at, mut constraints) = (self.at, Vec::new());
        let form = self.form(depth + 1, &mut constraints)?;
        while let Some(constraint) = self.brackets("(")? {
            constraints.push(constraint);
        }
        Ok(Rc::new(Type { at, form, constraints }))
    }

    pub(super) fn too_deep(&self) -> midfuzz_core::text::SourceError {
        let message = format!("definitions go round in a circle here, or nest more than {MAX_DEPTH} deep");
        self.source.error(self.at, message, "")
    }

    fn form(&mut self, depth: usize, constraints: &mut Vec<Tokens>) -> Read<Form> {
        if let Some(inside) = self.brackets("[")? {
            let mut tag = self.source.cursor(inside);
            let class = CLASSES.iter().find(|(name, _)| tag.eat(name)).map_or(Class::Context, |(_, class)| *class);
            let implicit = [true, false].into_iter().find(|&it| self.eat(if it { "IMPLICIT" } else { "EXPLICIT" }));
            return Ok(Form::Tagged { class, number: tag.at..tag.end, implicit, inner: self.ty(depth)? });
        } else if self.eat("CHOICE") {
            return self.members(None, depth);
        } else if self.eat("ANY") {
            return Ok(Form::Any { defined_by: self.eat("DEFINED BY").then(|| self.take()) });
        } else if self.eat("INSTANCE OF") {
            self.ty(depth)?;
            return Ok(Form::Simple { tag: Identifier::universal(EXTERNAL), named: Vec::new() });
        } else if is_lower(self.peek()) && self.ahead(1) == "<" {
            let (name, _) = (self.take(), self.take());
            return Ok(Form::Selection { name, choice: self.ty(depth)? });
        }
        // EXTERNAL is a reference to one of the definitions that every module has. BITS is the named bits of a MIB.
        let simple = UNIVERSAL.iter().find(|(name, number)| *number != EXTERNAL && self.eat(name));
        let bits = || (self.ahead(1) == "{" && self.eat("BITS")).then_some(4);
        let Some(tag) = simple.map(|(_, number)| *number).or_else(bits).map(Identifier::universal) else {
            return self.reference();
        };
        if tag != SEQUENCE && tag != SET {
            let named = self.brackets("{")?.map(|list| self.source.cursor(list).split(&[","]));
            return Ok(Form::Simple { tag, named: named.unwrap_or_default() });
        } else if self.peek() == "{" {
            return self.members(Some(tag), depth);
        }
        let (start, is_bare) = (self.at, self.eat("SIZE"));
        constraints.extend(self.brackets("(")?.map(|inside| if is_bare { start..self.at } else { inside }));
        if !self.eat("OF") {
            return Err(self.expected("`{` or `OF`"));
        }
        Ok(Form::List { tag, item_name: self.member_name(), item: self.ty(depth)? })
    }

    pub(super) fn reference(&mut self) -> Read<Form> {
        if !(is_upper(self.peek()) || (is_lower(self.peek()) && self.ahead(1) == "."))
            || NOT_TYPES.contains(&self.peek())
        {
            return Err(self.expected("a type"));
        }
        self.any_reference()
    }

    /// The name of a type, value, class, object or set, with whatever follows as a part of it.
    pub(super) fn any_reference(&mut self) -> Read<Form> {
        let module = (self.ahead(1) == "." && is_name(self.ahead(2))).then(|| (self.take(), self.take()).0);
        let name = self.take();
        let arguments = self.brackets("{")?.map(|list| self.source.cursor(list).split(&[","])).unwrap_or_default();
        let mut fields = Vec::new();
        while self.ahead(1).starts_with('&') && self.eat(".") {
            fields.push(self.take());
        }
        Ok(Form::Reference { module, name, arguments, fields })
    }

    fn member_name(&mut self) -> Option<usize> {
        (is_lower(self.peek()) && !["<", "."].contains(&self.ahead(1))).then(|| self.take())
    }

    fn members(&mut self, tag: Option<Identifier>, depth: usize) -> Read<Form> {
        let list = self.brackets("{")?.ok_or_else(|| self.expected("`{`"))?;
        let (mut members, mut part) = (Vec::new(), Part::Root);
        for item in self.source.cursor(list).split(&[","]) {
            let mut item = self.source.cursor(item);
            if item.peek() == "..." {
                part = if part == Part::Root { Part::Added(None) } else { Part::LaterRoot };
            } else if item.ahead(1) == "[" && item.eat("[") {
                let mut group = self.source.cursor(item.brackets("[")?.unwrap_or_default());
                group.at += if group.ahead(1) == ":" { 2 } else { 0 };
                for member in group.clone().split(&[","]) {
                    members.push(self.source.cursor(member).member(Part::Added(Some(group.at)), depth)?);
                }
            } else {
                members.push(item.member(part, depth)?);
            }
        }
        Ok(Form::Members { tag, members, extensible: part != Part::Root })
    }

    fn member(mut self, part: Part, depth: usize) -> Read<Member> {
        let included = self.eat("COMPONENTS OF");
        let (name, of) = (self.member_name(), self.ty(depth)?);
        let presence = match () {
            () if self.eat("DEFAULT") => Presence::Default(self.value()),
            () if self.eat("OPTIONAL") => Presence::Optional,
            () if included => Presence::Included,
            () => Presence::Required,
        };
        if self.is_done() { Ok(Member { name, of, presence, part }) } else { Err(self.expected("`,` or `}`")) }
    }
}
