//! The tags that describe XML. Each element and attribute becomes a struct that has fields for its punctuation too.

use super::structure::{Loader, Origin, Read, counts, look_up};
use super::xml::{Attribute, Tag};
use crate::codec::xml::pattern::Pattern;
use crate::codec::xml::values::{Values, bases};
use crate::codec::xml::{XML, XSI};
use midfuzz_core::field::{Facets, Role};
use midfuzz_core::format::{Element, ElementId, Expr, Kind, Wire};
use midfuzz_core::markup::{Limit, Mark, Markup, Names, QName, TextType};
use midfuzz_core::text::suggest;
use midfuzz_core::tree::Value;
use midfuzz_core::{Bytes, Name};
use std::rc::Rc;
use std::sync::Arc;

const PROLOG: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

fn text_type(tag: &Tag) -> Read<TextType> {
    let base = tag.get("base").map_or("string", |it| it.value.trim());
    let mut text = TextType { base: base.into(), ..TextType::default() };
    for child in &tag.children {
        match &*child.name {
            "text" => text.members.push(text_type(child)?),
            "value" => text.values.push(child.need("is")?.value.clone()),
            _ => {
                let given = child.need("is")?;
                let help = "it is a regular expression of XML Schema";
                Pattern::new(&given.value)
                    .map_err(|why| given.place.error(format!("the pattern cannot be used: {why}"), help))?;
                text.patterns.push(given.value.clone());
            }
        }
    }
    match (base, text.members.len()) {
        ("list", 1) | ("union", 1..) => {}
        (_, 0) if bases().any(|it| it == base) => {}
        (_, 0) if base != "list" && base != "union" => {
            return Err(tag
                .need("base")?
                .place
                .error(format!("no built-in type is named `{base}`"), suggest(base, bases())));
        }
        _ => {
            return Err(tag
                .place
                .error("its members do not suit its base", "a list holds one <text>, and a union several"));
        }
    }
    let limit = |included, excluded| {
        let given = tag.get(included).or(tag.get(excluded))?;
        Some(Limit { value: given.value.trim().into(), included: given.name == included })
    };
    let digits = |name| tag.get(name).map(|it| it.int(0..=u32::MAX.into()).map(|it| it as usize)).transpose();
    (text.least, text.most) = (limit("min", "above"), limit("max", "below"));
    (text.digits, text.fraction_digits) = (digits("digits")?, digits("fraction-digits")?);
    text.length = tag.get("length").map(counts).transpose()?;
    Ok(text)
}

fn text_field(text: TextType) -> Result<Element, String> {
    let values = Values::new(&text)?;
    let usual = values.usual().unwrap_or_else(|nearest| nearest);
    let mut facets = Facets::default();
    (facets.edges, facets.escaped) = (values.edges(&usual), true);
    let (kind, default) = match values.integer_range() {
        Some(range) => {
            let named = text.values.iter().filter_map(|it| Some((it.as_str().into(), it.parse().ok()?))).collect();
            let wire = Wire::Text { radix: 10, digits: None, signed: true, upper: false };
            let range = Some(range).filter(|&(low, high)| low <= high && range != (i128::MIN, i128::MAX));
            (Kind::Int { wire, range, named }, Expr::Int(usual.parse().unwrap_or(0)))
        }
        None => {
            let named = text.values.iter().map(|it| it.clone().into()).collect();
            (Kind::Bytes { text: true, named }, Expr::Bytes(usual.into()))
        }
    };
    let mut field = Element::new("value".into(), kind);
    (field.default, field.facets, field.markup) =
        (Some(default), Some(facets.into()), Some(Markup::Text(Arc::new(text))));
    Ok(field)
}

/// It is built as `text`. A mark that is built empty is filled in once its place is known.
fn mark(name: &str, mark: Mark, text: &'static str) -> Element {
    let mut field = Element::new(name.into(), Kind::Bytes { text: true, named: Vec::new() });
    (field.markup, field.constant) =
        (Some(Markup::Mark(mark)), Some(Value::Bytes(Bytes::from_static(text.as_bytes()))));
    field.condition = matches!(mark, Mark::Space | Mark::Declaration).then_some(Expr::Int(0));
    field.role = (mark == Mark::Space).then_some(Role::Kept);
    field
}

impl<'x> Loader<'x> {
    /// The namespace of a prefix in the file of `given`.
    fn namespace(&self, given: &Attribute, prefix: &str) -> Read<Name> {
        let file = self.files.iter().filter(|format| Rc::ptr_eq(&format.place.file, &given.place.file));
        let declared = file.flat_map(|format| &format.children).filter(|tag| tag.name == "namespace");
        let name = |tag: &'x Tag| tag.get("name").map_or("", |it| it.value.trim());
        match (prefix, declared.clone().find(|tag| name(tag) == prefix)) {
            ("" | "-", _) => Ok("".into()),
            ("xml", _) => Ok(XML.into()),
            ("xsi", _) => Ok(XSI.into()),
            (_, Some(tag)) => Ok(tag.need("is")?.value.as_str().into()),
            _ => Err(given
                .place
                .error(format!("no <namespace> is named `{prefix}`"), suggest(prefix, declared.map(name)))),
        }
    }

    fn qualified(&self, given: &Attribute) -> Read<QName> {
        let (prefix, local) = given.value.trim().split_once(':').unwrap_or(("", given.value.trim()));
        Ok(QName { namespace: self.namespace(given, prefix)?, local: local.into(), prefix: prefix.into() })
    }

    fn xml_names(&self, origin: &Origin) -> Read<Names> {
        let tag = origin.tag();
        let given = tag.get("tag").map_or_else(|| tag.need("name"), Ok)?;
        if given.value.trim() != "*" {
            origin.refuse(&["in", "except"], "it goes with tag=\"*\"")?;
            return self.qualified(given).map(Names::One);
        }
        let Some(list) = origin.either(&["in", "except"])? else {
            return Ok(Names::Any { namespaces: Vec::new(), except: true });
        };
        let namespaces = list.value.split_whitespace().map(|prefix| self.namespace(list, prefix));
        Ok(Names::Any { namespaces: namespaces.collect::<Read<_>>()?, except: list.name == "except" })
    }

    /// The `<content>` or `<text>` that an element or attribute names.
    fn xml_type(&self, tag: &Tag) -> Read<Option<&'x Tag>> {
        let Some(given) = tag.get("type") else { return Ok(None) };
        let found = look_up(&self.types, given, "type")?;
        if !tag.children.is_empty() {
            Err(given.place.error("it has both a `type` and content", "keep one of them"))
        } else if found.name == "text" || (found.name == "content" && tag.name == "element") {
            Ok(Some(found))
        } else {
            Err(given.place.error(
                format!("`{}` is a <{}>", given.value, found.name),
                "name a <text> or, for an element, a <content>",
            ))
        }
    }

    fn text(&mut self, tag: &'x Tag) -> Read<Element> {
        if let Some(known) = self.texts.get(&(tag as *const Tag)) {
            return Ok(known.clone());
        }
        let field = text_field(text_type(tag)?).map_err(|why| tag.place.error(why, "mend its patterns"))?;
        Ok(self.texts.entry(tag).or_insert(field).clone())
    }

    pub(super) fn xml_kind(&mut self, origin: &Origin<'x>) -> Read<Kind> {
        let tag = origin.tag();
        match &*tag.name {
            "text" => return Ok(self.text(tag)?.kind),
            "content" => {
                return Err(origin
                    .find("type")
                    .error("this type is no field", "a <content> is the `type` of an <element>"));
            }
            _ => {}
        }
        let own = origin.flag("nillable")?;
        let group = self.group(self.xml_type(tag)?.filter(|it| it.name == "content" && !own).unwrap_or(tag));
        Ok(if origin.flag("optional")? { Kind::Optional { group, test: None } } else { Kind::Struct(group) })
    }

    /// Says what the field stands for in a document, if anything.
    pub(super) fn mark_up(&mut self, origin: &Origin<'x>, field: &mut Element) -> Read<()> {
        let tag = origin.tag();
        field.markup = match &*tag.name {
            "document" => Some(Markup::Document),
            "all" => Some(Markup::Unordered),
            "attribute" => Some(Markup::Attribute(self.xml_names(origin)?)),
            "element" => {
                if let Some(content) = self.xml_type(tag)? {
                    field.type_name = Some(content.need("name")?.word()?);
                }
                let instance_of = origin.read("xsi-type", |it| self.qualified(it))?;
                Some(Markup::Element { names: self.xml_names(origin)?, instance_of })
            }
            "text" => {
                let text = self.text(tag)?;
                (field.facets, field.default) =
                    (text.facets, origin.read("default", Attribute::expr)?.or(text.default));
                text.markup
            }
            _ => None,
        };
        Ok(())
    }

    /// The fields of a `<document>`, `<element>`, `<content>` or `<attribute>`, with its marks among them.
    pub(super) fn xml_members(&mut self, tag: &'x Tag) -> Read<Vec<ElementId>> {
        let (origin, typed) = (self.origin(tag)?, self.xml_type(tag)?);
        let holder = typed.unwrap_or(tag);
        let own = if holder.name == "text" {
            let value = self.text(holder)?;
            vec![self.add(value, origin.clone())?]
        } else {
            self.fields(holder, 0)?
        };
        let markup = |id: &ElementId| self.model.elements[*id].markup.as_ref();
        let (mut attributes, mut content): (Vec<_>, Vec<_>) =
            own.iter().partition(|id| matches!(markup(id), Some(Markup::Attribute(_))));
        let is_text = content.iter().any(|id| matches!(markup(id), Some(Markup::Text(_))));
        if (is_text && content.len() > 1) || (tag.name == "attribute" && !own.is_empty() && !is_text) {
            let help = "a <text> is all that an element or attribute holds; between elements, use mixed=\"true\"";
            return Err(tag.place.error("this content cannot be read", help));
        }
        let mixed = self.origin(holder)?.flag("mixed")?;
        let mut add = |field| self.add(field, origin.clone());
        let plain = |text| text_field(text).expect("it has no pattern");
        let string = || plain(TextType { base: "string".into(), ..TextType::default() });
        let (name, quote) = (mark("_name", Mark::Name, ""), mark("_quote", Mark::Quote, ""));
        if tag.name == "document" {
            let (before, after) =
                (add(mark("_prolog", Mark::Margin, PROLOG))?, add(mark("_epilog", Mark::Margin, "\n"))?);
            return Ok([vec![before], content, vec![after]].concat());
        } else if tag.name == "attribute" {
            return Ok(vec![add(name)?, content.pop().map_or_else(|| add(string()), Ok)?, add(quote)?]);
        }
        let mut first = vec![add(mark("_space", Mark::Space, ""))?];
        if mixed {
            let mut text = string();
            (text.markup, text.condition) = (Some(Markup::Mixed), Some(Expr::Int(0)));
            first.push(add(text)?);
        }
        first.extend([add(mark("_start", Mark::Start, ""))?, add(mark("_xmlns", Mark::Declaration, ""))?]);
        let (close, end) = (add(mark("_close", Mark::Close, ""))?, add(mark("_end", Mark::End, ""))?);
        if origin.flag("nillable")? {
            let value = plain(TextType { base: "boolean".into(), values: vec!["true".into()], ..TextType::default() });
            let parts = vec![add(name)?, add(value)?, add(quote)?];
            self.model.groups.push(parts);
            let mut nil = Element::new("nil".into(), Kind::Optional { group: self.model.groups.len() - 1, test: None });
            let name = QName { namespace: XSI.into(), local: "nil".into(), prefix: "xsi".into() };
            nil.markup = Some(Markup::Attribute(Names::One(name)));
            attributes.push(self.add(nil, origin)?);
        }
        Ok([first, attributes, vec![close], content, vec![end]].concat())
    }
}
