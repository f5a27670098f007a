//! What a type comes to once its references are followed: its base, its components and the tags that it can have.

use super::modules::{Body, Definition};
use super::objects::ObjectClass;
use super::scope::{Bound, Context, Meaning, Scope};
use super::tokens::{Read, Tokens, is_upper};
use super::types::{Form, Part, Presence, Type};
use crate::tag::{Class, Identifier};
use std::rc::Rc;

/// One step from a reference or a selection.
pub(super) enum Step<'m> {
    Defined(&'m Definition, Bound),
    /// An argument, a field of a class or an object, or an alternative.
    Other(Bound),
    /// A field to which each object of a class gives a type.
    Open(ObjectClass<'m>, usize),
    /// The type is no reference.
    Here,
}

#[derive(Clone)]
pub(super) struct Component {
    pub(super) name: Option<usize>,
    pub(super) of: Bound,
    pub(super) presence: Presence,
    pub(super) part: Part,
    pub(super) automatic: Option<Identifier>,
}

/// The tags that a value can start with.
#[derive(Default)]
pub(super) struct Starts {
    pub(super) tags: Vec<Identifier>,
    /// It is an extensible choice or an open type, and so takes others too.
    pub(super) open: bool,
}

impl<'m> Scope<'m> {
    /// `None` for a value, a class or a set of objects. A set of values is a type with a constraint.
    pub(super) fn defined_type(&self, definition: &Definition, context: Context) -> Option<Bound> {
        let is_class = |ty: &Rc<Type>| self.named_class(&(ty.clone(), context), 0).is_some();
        match &definition.body {
            Body::Type(ty) if !is_class(ty) => Some((ty.clone(), context)),
            Body::Value { of: Some(ty), value } if is_upper(self.source.text(definition.name)) && !is_class(ty) => {
                let mut ty = Rc::into_inner(self.source.cursor(ty.at..value.start - 1).ty(0).ok()?)?;
                ty.constraints.extend(self.source.cursor(value.clone()).brackets("{").ok()?);
                Some((Rc::new(ty), context))
            }
            _ => None,
        }
    }

    pub(super) fn step(&self, (ty, context): &Bound, depth: usize) -> Read<Step<'m>> {
        self.enter(&(ty.at..ty.at), depth)?;
        let read = |(tokens, context): (Tokens, Context)| {
            self.enter(&tokens, depth)?;
            Ok(Step::Other((self.source.cursor(tokens).ty(0)?, context)))
        };
        match &ty.form {
            Form::Reference { name, fields, .. } if fields.is_empty() => match self
                .meaning(&ty.form, ty.at, *context)?
            {
                Meaning::Argument(text) => read(text),
                Meaning::Defined(definition, context) => {
                    let wrong = || self.source.error(*name, format!("`{}` is not a type", self.source.text(*name)), "");
                    Ok(Step::Defined(definition, self.defined_type(definition, context).ok_or_else(wrong)?))
                }
            },
            Form::Reference { fields, .. } => {
                let Some(mut class) = self.class(&ty.form, ty.at, *context, 0) else {
                    return read(self.field_of_object(&ty.form, ty.at, *context, 0)?);
                };
                for &field in &fields[..fields.len() - 1] {
                    let inner = self.field_type(&class, field)?.and_then(|of| self.named_class(&of, 0));
                    class = inner.ok_or_else(|| self.source.error(field, "this field holds no object", ""))?;
                }
                let last = fields[fields.len() - 1];
                Ok(self.field_type(&class, last)?.map_or(Step::Open(class, last), Step::Other))
            }
            Form::Selection { name, choice } => {
                let all = self.components(&self.base(&(choice.clone(), *context), true, depth + 1)?, depth + 1)?;
                let word = self.source.text(*name);
                let found = all.into_iter().find(|it| it.name.is_some_and(|name| self.source.text(name) == word));
                let found =
                    found.ok_or_else(|| self.source.error(*name, format!("no alternative is named `{word}`"), ""))?;
                Ok(Step::Other(found.of))
            }
            _ => Ok(Step::Here),
        }
    }

    /// The type behind all references and, if `untagged`, behind all tags. An open type stays a reference.
    pub(super) fn base(&self, of: &Bound, untagged: bool, depth: usize) -> Read<Bound> {
        match (self.step(of, depth)?, &of.0.form) {
            (Step::Defined(_, next) | Step::Other(next), _) => self.base(&next, untagged, depth + 1),
            (_, Form::Tagged { inner, .. }) if untagged => self.base(&(inner.clone(), of.1), untagged, depth + 1),
            _ => Ok(of.clone()),
        }
    }

    /// The members of a SEQUENCE, SET or CHOICE, with those that `COMPONENTS OF` brings in.
    pub(super) fn components(&self, (ty, context): &Bound, depth: usize) -> Read<Vec<Component>> {
        let Form::Members { members, .. } = &ty.form else {
            return Err(self.source.error(ty.at, "the components of this are asked for, and it has none", ""));
        };
        self.enter(&(ty.at..ty.at + 8 * members.len()), depth)?;
        let mut all = Vec::new();
        for member in members {
            let (of, presence, part) = ((member.of.clone(), *context), member.presence.clone(), member.part);
            if presence != Presence::Included {
                all.push(Component { name: member.name, of, presence, part, automatic: None });
                continue;
            }
            let included = self.components(&self.base(&of, true, depth + 1)?, depth + 1)?;
            let roots = included.into_iter().filter(|it| !matches!(it.part, Part::Added(_)));
            all.extend(roots.map(|component| Component { part, ..component }));
        }
        let is_tagged = |of: &Type| matches!(of.form, Form::Tagged { .. });
        if self.modules[context.module].automatic && !members.iter().any(|member| is_tagged(&member.of)) {
            // The root is numbered first, so that additions change none of its tags.
            let mut order: Vec<&mut Component> = all.iter_mut().collect();
            order.sort_by_key(|component| matches!(component.part, Part::Added(_)));
            for (number, component) in (0..).zip(order) {
                component.automatic = Some(Identifier { class: Class::Context, number });
            }
        }
        Ok(all)
    }

    pub(super) fn tag(&self, class: Class, number: &Tokens, context: Context) -> Read<Identifier> {
        let number = u32::try_from(self.integer((number.clone(), context))?)
            .map_err(|_| self.source.error(number.start, "the number of a tag is from 0 to 4294967295", ""))?;
        Ok(Identifier { class, number })
    }

    pub(super) fn is_extensible(&self, (ty, context): &Bound) -> bool {
        matches!(ty.form, Form::Members { extensible, .. } if extensible || self.modules[context.module].extensible)
    }

    pub(super) fn starts(&self, components: &[Component], depth: usize) -> Read<Starts> {
        let mut starts = Starts::default();
        for component in components {
            let base = self.base(&component.of, false, depth)?;
            match (component.automatic, &base.0.form) {
                (Some(tag), _) | (_, &(Form::Simple { tag, .. } | Form::List { tag, .. })) => starts.tags.push(tag),
                (_, Form::Members { tag: Some(tag), .. }) => starts.tags.push(*tag),
                (_, Form::Tagged { class, number, .. }) => starts.tags.push(self.tag(*class, number, base.1)?),
                (_, Form::Members { .. }) => {
                    let inner = self.starts(&self.components(&base, depth + 1)?, depth + 1)?;
                    starts.open |= inner.open || self.is_extensible(&base);
                    starts.tags.extend(inner.tags);
                }
                _ => starts.open = true,
            }
        }
        starts.tags.sort_unstable();
        starts.tags.dedup();
        Ok(starts)
    }
}

impl Starts {
    /// An expression that holds where one of the tags comes next, in either form.
    pub(super) fn test(&self) -> String {
        let spell = |octets: Vec<u8>| octets.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
        let forms = self.tags.iter().flat_map(|tag| [false, true].map(|constructed| spell(tag.octets(constructed))));
        format!("sees('{}')", forms.collect::<Vec<_>>().join("|"))
    }
}
