//! Sizes that are known without a message: for `sizeof`, and for the bits that fill up a byte.

use super::spec::{Attribute, Form, Section, TypeId};
use super::syntax::{Ast, integer};
use super::translate::{Code, Object, Thing, Translator, Tried, foreign};
use super::yaml::Yaml;

const VARIES: &str = "it needs a fixed size of something that has none";

/// How an attribute moves the position within a byte.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stride {
    /// It starts and ends on a byte.
    Bytes,
    /// It takes bits; so many more than whole bytes, if that is known.
    Bits(Option<u32>),
}

impl<'a> Translator<'a> {
    pub(super) fn size_of(&mut self, of: &Ast, this: &Object<'a>, source: &Yaml) -> Tried<Thing<'a>> {
        let (holder, name) = match of {
            Ast::Member(holder, name, _) => (self.thing(holder, this, source)?, name),
            Ast::Name(name) => (Thing::Object(this.clone()), name),
            _ => return foreign(VARIES),
        };
        let holder = if let Thing::First(mut all) = holder { all.swap_remove(0) } else { holder };
        let Thing::Object(holder) = holder else { return foreign(VARIES) };
        let bits = match self.linked.spec.types[holder.id()].attribute(name) {
            Some(attribute) => self.attribute_bits(attribute)?,
            None if let Thing::Object(object) = self.field(&holder, name)? => self.type_bits(object.id())?,
            None => return foreign(VARIES),
        };
        Ok(Thing::Code(Code::int((bits + 7) / 8)))
    }

    pub(super) fn named_bits(&mut self, from: TypeId, name: &str) -> Tried<i128> {
        let user = self.linked.spec.find_type(from, name).map(|id| Form::User(id, Vec::new()));
        self.form_bits(&Form::primitive(name).or(user).unwrap_or(Form::Bytes))
    }

    pub(super) fn type_bits(&mut self, id: TypeId) -> Tried<i128> {
        let mut sum = 0;
        for attribute in self.linked.spec.types[id].section(Section::Seq) {
            let is_bits =
                matches!(attribute.get("type").and_then(|it| Form::primitive(it.text())), Some(Form::Bits { .. }));
            sum = if is_bits { sum } else { (sum + 7) / 8 * 8 } + self.step(|it| it.attribute_bits(attribute))?;
        }
        Ok(sum)
    }

    fn form_bits(&mut self, form: &Form) -> Tried<i128> {
        match form {
            Form::Int { bits, .. } | Form::Float { bits, .. } | Form::Bits { bits, .. } => Ok((*bits).into()),
            Form::User(id, _) => self.type_bits(*id),
            _ => foreign(VARIES),
        }
    }

    fn attribute_bits(&mut self, attribute: &Attribute) -> Tried<i128> {
        let mut fixed = |source: &Yaml| {
            let number = self.value(&Ast::parse(source)?, &Object::Outer(attribute.owner), source)?.number();
            number.filter(|number| (0..1 << 32).contains(number)).map_or_else(|| foreign(VARIES), Ok)
        };
        let count = match attribute.get("repeat-expr") {
            Some(count) => fixed(count)?,
            None if attribute.get("size").is_some_and(|size| size.text() == "0") => 0,
            None if attribute.get("repeat").or(attribute.get("if")).is_some() => return foreign(VARIES),
            None => 1,
        };
        let bits = match (attribute.get("size"), attribute.get("contents"), attribute.get("type")) {
            (Some(size), ..) => 8 * fixed(size)?,
            (_, Some(contents), _) => 8 * super::valid::contents(contents)?.len() as i128,
            (.., Some(name)) if !attribute.is_sized() => {
                self.named_bits(attribute.owner, name.text().split('(').next().unwrap_or_default())?
            }
            _ => return foreign(VARIES),
        };
        if bits >> 64 == 0 { Ok(count * bits) } else { foreign(VARIES) }
    }

    pub(super) fn stride(&self, attribute: &Attribute, depth: usize) -> Stride {
        let of = |form: &Form| match form {
            Form::Bits { bits, .. } => Stride::Bits(Some(bits % 8)),
            Form::User(id, _) if attribute.on.is_none() && !attribute.is_sized() => self.type_stride(*id, depth),
            _ => Stride::Bytes,
        };
        let strides: Vec<Stride> = attribute.branches.iter().map(|branch| of(&branch.form)).collect();
        let count = attribute.get("repeat").map_or(Some(1), |_| integer(attribute.get("repeat-expr")?.text()));
        match strides[..] {
            _ if strides.iter().all(|stride| *stride == Stride::Bytes) => Stride::Bytes,
            [Stride::Bits(Some(0))] => Stride::Bits(Some(0)),
            [Stride::Bits(Some(bits))] if attribute.get("if").or(attribute.on.as_ref()).is_none() => {
                Stride::Bits(count.map(|count| (count * i128::from(bits)).rem_euclid(8) as u32))
            }
            _ => Stride::Bits(None),
        }
    }

    /// A type of bit fields alone shares bytes with its neighbours, unless some use of it needs whole bytes.
    pub(super) fn type_stride(&self, id: TypeId, depth: usize) -> Stride {
        if let Some(&known) = self.strides.borrow().get(&id) {
            return known;
        }
        let whole = |it: &Attribute| it.is_sized() || it.on.is_some() || it.section != Section::Seq;
        let mut sum = None;
        if depth < 16 && id != self.linked.root && !self.linked.uses(id).any(whole) {
            self.strides.borrow_mut().insert(id, Stride::Bytes);
            let mut fields = self.linked.spec.types[id].section(Section::Seq).peekable();
            sum = fields.peek().is_some().then_some(Some(0)).and_then(|start| {
                fields.try_fold(start, |sum, attribute| match self.stride(attribute, depth + 1) {
                    Stride::Bytes => None,
                    Stride::Bits(bits) => Some(sum.zip(bits).map(|(sum, bits)| (sum + bits) % 8)),
                })
            });
        }
        let stride = sum.map_or(Stride::Bytes, Stride::Bits);
        self.strides.borrow_mut().insert(id, stride);
        stride
    }
}
