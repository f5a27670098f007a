//! The fields that do not simply follow one another on the wire: values with no bytes, fields at an offset, and the
//! rest in which those lie.

use super::structure::{Loader, Origin, Read};
use super::xml::{Attribute, Tag};
use midfuzz_core::Name;
use midfuzz_core::field::Role;
use midfuzz_core::format::{Element, ElementId, Expr, Function, Kind, Operator, Stance, Wire};

/// An integer that has no bytes.
fn number(name: Name, stance: Stance) -> Element {
    let wire = Wire::Fixed { bits: 120, signed: true, little: false, lsb_first: false };
    let mut element = Element::new(name, Kind::Int { wire, range: None, named: Vec::new() });
    (element.stance, element.role) = (stance, Some(Role::Kept));
    element
}

impl<'x> Loader<'x> {
    /// A `<let>`, or a `<rest>` and its anchor.
    pub(super) fn aside(&mut self, tag: &'x Tag, argument: bool) -> Read<Vec<ElementId>> {
        let origin = Origin(vec![tag]);
        let (name, condition) = (tag.need("name")?.word()?, origin.read("if", Attribute::expr)?);
        if tag.name == "let" {
            let mut element = number(name, Stance::Value { argument });
            if origin.flag("string")? {
                element.kind = Kind::Bytes { text: true, named: Vec::new() };
            }
            (element.default, element.condition) = (Some(tag.need("value")?.expr()?), condition);
            return Ok(vec![self.add(element, origin)?]);
        }
        let mut rest = Element::new(name, Kind::Bytes { text: false, named: Vec::new() });
        let left =
            condition.into_iter().fold(Expr::Remaining, |left, it| Expr::Binary(Operator::And, Box::new([it, left])));
        (rest.stance, rest.condition) = (Stance::Rest, Some(left));
        let mut anchor = number("placed".into(), Stance::Anchor);
        anchor.condition = Some(Expr::Int(0));
        Ok(vec![self.add(rest, origin.clone())?, self.add(anchor, origin)?])
    }

    /// The fields of a `<use>` that has children: its arguments, those of its type, and any rest.
    pub(super) fn extended(&mut self, tag: &'x Tag) -> Read<Vec<ElementId>> {
        let used = self.origin(tag)?.tag();
        if used.name != "struct" {
            return Err(tag.place.error("only a struct can take arguments or a rest", "put the type in a <struct>"));
        }
        let mut ids = Vec::new();
        for argument in tag.children.iter().filter(|child| child.name == "let") {
            ids.extend(self.aside(argument, true)?);
        }
        ids.extend(self.fields(used, 0)?);
        for rest in tag.children.iter().filter(|child| child.name == "rest") {
            ids.extend(self.aside(rest, false)?);
        }
        self.house(used, &ids);
        Ok(ids)
    }

    /// Marks fields as those of `parent`, if that is a named type.
    pub(super) fn house(&mut self, parent: &Tag, ids: &[ElementId]) {
        let declared = parent.get("name").and_then(|name| self.types.get_key_value(name.value.trim()));
        if let Some((name, _)) = declared.filter(|(_, tag)| std::ptr::eq(**tag, parent)) {
            ids.iter().for_each(|&id| self.model.elements[id].home = Some(name.clone()));
        }
    }

    /// The field that `at` makes, to stand before `element`.
    pub(super) fn place(&mut self, origin: &Origin<'x>, element: &mut Element) -> Read<Option<ElementId>> {
        let Some(at) = origin.read("at", Attribute::expr)? else {
            return origin.refuse(&["window"], "it goes with `at`").map(|()| None);
        };
        let window = match origin.get("window") {
            None => [Function::Start, Function::End].map(|end| Expr::Call(end, Vec::new())),
            Some(given) => given.exprs()?.try_into().map_err(|_| {
                given.place.error("a window is two offsets", "write `offset(body), offset(body) + size(body)`")
            })?,
        };
        let name: Name = format!("{}_at", element.name).into();
        let mut place = number(name.clone(), Stance::Place { window: Box::new(window) });
        (place.default, place.condition) = (Some(at), element.condition.replace(Expr::Exists(vec![name])));
        element.stance = Stance::Placed;
        self.add(place, origin.clone()).map(Some)
    }
}
