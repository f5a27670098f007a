//! The `tag` attribute: a field becomes a value of X.690, which is a struct of its tag, its length and its content.

use super::structure::{Loader, Origin, Read};
use super::xml::Attribute;
use crate::codec::ber::{CONSTRUCTED, MAX_LENGTH_BYTES, MAX_TAG_BYTES};
use crate::tag::{Class, Identifier, OBJECT_IDENTIFIER, SET, UNIVERSAL};
use midfuzz_core::field::Role;
use midfuzz_core::format::{Element, ElementId, Expr, Extent, GroupId, Kind, Repeat, Tlv, Varint, Wire};
use midfuzz_core::text::suggest;
use midfuzz_core::tree::Value;

/// What a `tag` says, once the types that the field stands for have been heard too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Header {
    /// `None` for any.
    identifier: Option<Identifier>,
    constructed: bool,
    tlv: Tlv,
}

impl Attribute {
    /// The tag, and the one that it stands in place of, with `None` for any. Then whether it is said to be constructed.
    fn identifiers(&self) -> Read<([Option<Identifier>; 2], Option<bool>)> {
        let text = self.value.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let forms = [(" constructed", true), (" primitive", false)];
        let stated = forms.iter().find_map(|(word, form)| Some((text.strip_suffix(word)?, Some(*form))));
        let (text, form) = stated.unwrap_or((&text, None));
        let (outer, own) = text.find("] ").map_or((text, text), |at| (&text[..=at], &text[at + 2..]));
        match [outer, own].map(Identifier::read) {
            [None, _] | [_, None] if text != "any" => {
                let near = suggest(own, UNIVERSAL.iter().map(|(name, _)| *name));
                let help = format!("write `[0]`, `[APPLICATION 1]`, `any`, or a universal type: {near}");
                Err(self.place.error(format!("`{}` is not a tag", self.value), help))
            }
            identifiers => Ok((identifiers, form)),
        }
    }
}

/// A field that only the parser of its value brings in, and that is never built.
fn unbuilt(name: &str, kind: Kind) -> Element {
    let mut element = Element::new(name.into(), kind);
    element.condition = Some(Expr::Int(0));
    element
}

fn bytes() -> Kind {
    Kind::Bytes { text: false, named: Vec::new() }
}

impl Origin<'_> {
    /// The tag of the type itself, which says how its content is written whatever tag a `<use>` puts in its place.
    pub(super) fn own_tag(&self) -> Read<Option<Identifier>> {
        self.all("tag").last().map_or(Ok(None), |own| Ok(own.identifiers()?.0[1]))
    }

    fn header(&self, kind: Option<&Kind>) -> Read<Header> {
        let given = self.all("tag").map(Attribute::identifiers).collect::<Read<Vec<_>>>()?;
        let (identifier, own) = (given.first().and_then(|([outer, _], _)| *outer), self.own_tag()?);
        let universal = own.filter(|own| own.class == Class::Universal);
        let usual = universal.map_or(kind.is_none_or(|kind| kind.group().is_some()), Identifier::is_constructed);
        let constructed = given.iter().find_map(|(_, form)| *form).unwrap_or(usual);
        let is_string =
            universal.map_or(own.is_some() && matches!(kind, Some(Kind::Bytes { .. })), Identifier::is_string);
        let tlv = match kind {
            None if own == Some(SET) => Tlv::Unordered,
            Some(&Kind::Int { wire: Wire::Varint { scheme: Varint::Signed, max_bytes }, .. }) => {
                Tlv::Wide { max_bytes }
            }
            _ if is_string && !constructed => Tlv::Segmented,
            _ => Tlv::Plain,
        };
        Ok(Header { identifier, constructed, tlv })
    }
}

impl<'x> Loader<'x> {
    /// The kind of a `<struct>` with a tag. Its group lacks the struct's own fields, which come after the first two.
    pub(super) fn tagged_struct(&mut self, origin: &Origin<'x>) -> Read<Kind> {
        let (header, tag) = (origin.header(None)?, origin.tag());
        if !self.tagged.contains_key(&(tag as _, header)) {
            let group = self.tlv_group(header, None, origin)?;
            self.tagged.insert((tag, header), group);
            self.unfilled.push_back((group, tag));
        }
        Ok(Kind::Struct(self.tagged[&(tag as _, header)]))
    }

    /// A struct is the value itself. Any other field is put in one, which takes its name.
    pub(super) fn tagged_field(&mut self, mut element: Element, origin: &Origin<'x>) -> Read<Element> {
        if matches!(element.kind, Kind::Struct(_)) {
            element.extent = Extent::Tlv(origin.header(None)?.tlv);
            return Ok(element);
        } else if matches!(element.kind, Kind::Choice { inline: true, .. }) {
            origin.refuse(&["inline"], "a choice with a `tag` has a node of its own")?;
        }
        if matches!(element.kind, Kind::Bytes { text: true, .. }) && origin.own_tag()? == Some(OBJECT_IDENTIFIER) {
            origin.refuse(&["const"], "give the identifier as the one <value> of a `strict` field")?;
            element.dotted = true;
        }
        let header = origin.header(Some(&element.kind))?;
        let inner = if matches!(element.kind, Kind::Repeat(_)) { "items" } else { "value" };
        let mut outer = Element::new(std::mem::replace(&mut element.name, inner.into()), Kind::Struct(0));
        (outer.condition, outer.when, outer.type_name) =
            (element.condition.take(), std::mem::take(&mut element.when), element.type_name.take());
        (outer.destructive, outer.extent) = (element.destructive, Extent::Tlv(header.tlv));
        outer.role = element.role.filter(|role| *role == Role::Kept);
        let content = self.add(element, origin.clone())?;
        outer.kind = Kind::Struct(self.tlv_group(header, Some(content), origin)?);
        Ok(outer)
    }

    fn tlv_group(&mut self, header: Header, content: Option<ElementId>, origin: &Origin<'x>) -> Read<GroupId> {
        let varint =
            |scheme, max_bytes, range| Kind::Int { wire: Wire::Varint { scheme, max_bytes }, range, named: Vec::new() };
        let tag = if let Some(identifier) = header.identifier {
            let octets = identifier.octets(header.constructed);
            let value = octets.iter().fold(0, |value, &byte| value << 8 | i128::from(byte));
            let wire = Wire::Fixed { bits: 8 * octets.len() as u32, signed: false, little: false, lsb_first: false };
            let named = vec![(identifier.word().into(), value)];
            let mut tag = Element::new("tag".into(), Kind::Int { wire, range: None, named });
            tag.constant = Some(Value::Int(value));
            tag
        } else {
            // A tag that is built is of the private class, where it is least likely to mean something else.
            let first = i128::from(Class::Private as u8 | if header.constructed { CONSTRUCTED } else { 0 });
            Element::new("tag".into(), varint(Varint::BerTag, MAX_TAG_BYTES, Some((first, first + 30))))
        };
        let mut length = Element::new("length".into(), varint(Varint::Ber, MAX_LENGTH_BYTES, None));
        length.role = Some(Role::Length);
        let mut end = unbuilt("end_of_contents", bytes());
        (end.constant, end.extent) = (Some(Value::Bytes("\0\0".into())), Extent::Size(Expr::Int(2)));
        let other = match header.tlv {
            Tlv::Segmented => {
                Some(unbuilt("segments", Kind::Repeat(Repeat { group: self.segments(origin)?, ..Repeat::default() })))
            }
            Tlv::Wide { .. } => Some(unbuilt("value", bytes())),
            Tlv::Plain | Tlv::Unordered => None,
        };
        let mut ids = vec![self.add(tag, origin.clone())?, self.add(length, origin.clone())?];
        ids.extend(content);
        for element in other.into_iter().chain([end]) {
            ids.push(self.add(element, origin.clone())?);
        }
        self.model.groups.push(ids);
        Ok(self.model.groups.len() - 1)
    }

    /// The item of a constructed string, which may be constructed in turn.
    fn segments(&mut self, origin: &Origin<'x>) -> Read<GroupId> {
        if let Some(group) = self.segments {
            return Ok(group);
        }
        let group = *self.segments.insert(self.model.groups.len());
        self.model.groups.push(Vec::new());
        let header = Header { identifier: None, constructed: false, tlv: Tlv::Segmented };
        let value = self.add(Element::new("value".into(), bytes()), origin.clone())?;
        let mut segment = Element::new("segment".into(), Kind::Struct(self.tlv_group(header, Some(value), origin)?));
        (segment.extent, segment.type_name) = (Extent::Tlv(header.tlv), Some("segment".into()));
        self.model.groups[group] = vec![self.add(segment, origin.clone())?];
        Ok(group)
    }
}
