//! Information object classes (X.681), and the tables by which one field gives the type of another (X.682).

use super::modules::{Body, Definition};
use super::scope::{Bound, Context, Meaning, Scope, Text};
use super::tokens::{Cursor, Read, Tokens, is_upper};
use super::types::Form;
use std::collections::HashMap;

pub(super) struct ObjectClass<'m> {
    fields: &'m [Tokens],
    syntax: Option<Tokens>,
    context: Context,
}

/// What an object gives each field.
pub(super) type Object<'m> = HashMap<&'m str, Text>;

impl<'m> Scope<'m> {
    /// `None` if the reference leads to something else.
    pub(super) fn class(&self, reference: &Form, at: usize, context: Context, depth: usize) -> Option<ObjectClass<'m>> {
        self.enter(&(at..at), depth).ok()?;
        let (next, context) = match self.meaning(reference, at, context).ok()? {
            Meaning::Argument((tokens, context)) => (self.source.cursor(tokens).ty(0).ok()?, context),
            Meaning::Defined(Definition { body: Body::Type(other), .. }, context) => (other.clone(), context),
            Meaning::Defined(Definition { body: Body::Class { fields, syntax }, .. }, context) => {
                return Some(ObjectClass { fields, syntax: syntax.clone(), context });
            }
            Meaning::Defined(..) => return None,
        };
        self.named_class(&(next, context), depth + 1)
    }

    /// The class that a type is only another name for.
    pub(super) fn named_class(&self, (ty, context): &Bound, depth: usize) -> Option<ObjectClass<'m>> {
        matches!(&ty.form, Form::Reference { fields, .. } if fields.is_empty())
            .then(|| self.class(&ty.form, ty.at, *context, depth))?
    }

    /// The type that a class gives a field. `None` where each object gives its own.
    pub(super) fn field_type(&self, class: &ObjectClass, field: usize) -> Read<Option<Bound>> {
        let word = self.source.text(field);
        self.enter(&(field..field + class.fields.len()), 0)?;
        let found = class.fields.iter().find(|known| self.source.text(known.start) == word);
        let found = found.ok_or_else(|| self.source.error(field, format!("the class has no field `{word}`"), ""))?;
        let mut cursor = self.source.cursor(found.start + 1..found.end);
        if ["", "OPTIONAL", "DEFAULT"].contains(&cursor.peek()) || cursor.peek().starts_with('&') {
            return Ok(None);
        }
        self.enter(found, 0)?;
        Ok(Some((cursor.ty(0)?, class.context)))
    }

    /// What `object.&field` stands for.
    pub(super) fn field_of_object(&self, reference: &Form, at: usize, context: Context, depth: usize) -> Read<Text> {
        let lacking = || self.source.error(at, "this does not lead to a field of an object", "");
        let (Form::Reference { fields, .. }, Meaning::Defined(definition, context)) =
            (reference, self.meaning(reference, at, context)?)
        else {
            return Err(lacking());
        };
        let Body::Value { of: Some(of), value } = &definition.body else { return Err(lacking()) };
        let (mut of, mut text) = (Some((of.clone(), context)), (value.clone(), context));
        for &field in fields {
            let class = of.and_then(|of| self.named_class(&of, 0)).ok_or_else(lacking)?;
            let object = self.object(&class, self.literal(text, depth)?)?;
            text = object.get(self.source.text(field)).ok_or_else(lacking)?.clone();
            of = self.field_type(&class, field)?;
        }
        Ok(text)
    }

    fn object(&self, class: &ObjectClass, (tokens, context): Text) -> Read<Object<'m>> {
        let mut outer = self.source.cursor(tokens);
        let mut cursor = self.source.cursor(outer.brackets("{")?.ok_or_else(|| outer.expected("an object"))?);
        let Some(syntax) = &class.syntax else {
            let setting = |it: Tokens| (self.source.text(it.start), (it.start + 1..it.end, context));
            return Ok(cursor.split(&[","]).into_iter().map(setting).collect());
        };
        let mut object = Object::new();
        self.settings(syntax.clone(), &mut cursor, &mut |name, tokens| _ = object.insert(name, (tokens, context)), 0)?;
        if cursor.is_done() { Ok(object) } else { Err(cursor.expected("the end of the object")) }
    }

    /// Reads an object as the words and fields of `WITH SYNTAX` say.
    fn settings(
        &self,
        syntax: Tokens,
        object: &mut Cursor,
        set: &mut dyn FnMut(&'m str, Tokens),
        depth: usize,
    ) -> Read<()> {
        self.enter(&syntax, depth)?;
        let mut syntax = self.source.cursor(syntax);
        while !syntax.is_done() {
            if let Some(group) = syntax.brackets("[")? {
                let mut words =
                    group.clone().map(|at| self.source.text(at)).take_while(|word| is_upper(word) || *word == ",");
                if !object.is_done() && words.by_ref().enumerate().all(|(nth, word)| object.ahead(nth) == word) {
                    self.settings(group, object, set, depth + 1)?;
                }
                continue;
            }
            let (word, start) = (self.source.text(syntax.take()), object.at);
            match word.strip_prefix('&') {
                None => object.expect(word)?,
                Some(field) if is_upper(field) && object.peek() != "{" => {
                    set(word, object.ty(0).map(|_| start..object.at)?)
                }
                Some(_) => set(word, object.value()),
            }
        }
        Ok(())
    }

    /// Adds the objects of a set. One that cannot be read gets a note.
    pub(super) fn objects(
        &self,
        class: &ObjectClass,
        set: Text,
        found: &mut Vec<Object<'m>>,
        depth: usize,
    ) -> Read<()> {
        let (tokens, context) = self.literal(set, depth)?;
        let mut outer = self.source.cursor(tokens);
        let inside = outer.brackets("{")?.ok_or_else(|| outer.expected("a set of objects"))?;
        for member in self.source.cursor(inside).split(&["|", "UNION", ",", "..."]) {
            let (at, cursor) = (member.start, self.source.cursor(member.clone()));
            // The last word decides, as in `Module.Set` and `object.&Set`.
            let last = if cursor.ahead(1) == "." { cursor.ahead(2).trim_start_matches('&') } else { cursor.peek() };
            let outcome = if is_upper(last) {
                self.objects(class, (member, context), found, depth + 1)
            } else {
                self.literal((member, context), depth)
                    .and_then(|text| self.object(class, text))
                    .map(|it| found.push(it))
            };
            if let Err(error) = outcome {
                self.note(at, format!("this is left out of its set of objects: {}", error.message));
            }
        }
        Ok(())
    }
}
