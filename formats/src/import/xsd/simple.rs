//! Simple types: each is flattened to its built-in type and the facets of all its steps.

use super::library::Space;
use super::source::{Node, Qualified, XS};
use super::{Key, Writer, Written, named};
use crate::codec::xml::pattern::Pattern;
use crate::codec::xml::values::{Values, bases};
use crate::draft::Draft;
use midfuzz_core::markup::{Limit, TextType};

/// A simple type or a pattern counts as so many parts, since values are made for it.
const TYPE_WORK: usize = 16;

pub(super) fn plain(base: &str) -> TextType {
    TextType { base: base.into(), ..TextType::default() }
}

pub(super) fn built_in((namespace, local): &Qualified) -> Option<TextType> {
    let list = |item| TextType { members: vec![plain(item)], length: Some((1, usize::MAX)), ..plain("list") };
    match &**local {
        _ if namespace != XS => None,
        "NMTOKENS" => Some(list("NMTOKEN")),
        "IDREFS" => Some(list("IDREF")),
        "ENTITIES" => Some(list("ENTITY")),
        "anySimpleType" | "anyAtomicType" => Some(plain("string")),
        _ => bases().find(|it| it == local).map(plain),
    }
}

/// `1..5`, `1..` or `3`.
pub(super) fn counts((least, most): (usize, usize)) -> String {
    match most {
        usize::MAX => format!("{least}.."),
        _ if most == least => least.to_string(),
        _ => format!("{least}..{most}"),
    }
}

/// A count that is too large for this machine is as good as no limit.
pub(super) fn count(node: &Node, attribute: &str) -> Written<Option<usize>> {
    let Some(given) = node.get(attribute) else { return Ok(None) };
    let digits = given.strip_prefix('+').unwrap_or(given);
    if (given == "unbounded" && attribute == "maxOccurs")
        || (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()))
    {
        return Ok(Some(digits.parse().unwrap_or(usize::MAX)));
    }
    Err(node.error(format!("`{attribute}` cannot be `{given}`"), "it is a count"))
}

pub(super) fn draft(text: &TextType) -> Draft {
    let mut draft = Draft::new("text").with("base", &text.base);
    for (limit, included, excluded) in [(&text.least, "min", "above"), (&text.most, "max", "below")] {
        draft
            .attributes
            .extend(limit.as_ref().map(|it| (if it.included { included } else { excluded }, it.value.clone())));
    }
    draft.attributes.extend(text.length.map(|it| ("length", counts(it))));
    for (name, digits) in [("digits", text.digits), ("fraction-digits", text.fraction_digits)] {
        draft.attributes.extend(digits.map(|it| (name, it.min(u32::MAX as usize).to_string())));
    }
    let draft = draft.holding(text.members.iter().map(self::draft));
    let draft = draft.holding(text.patterns.iter().map(|it| Draft::new("pattern").with("is", it)));
    draft.holding(text.values.iter().map(|it| Draft::new("value").with("is", it)))
}

/// White space around a value counts in strings alone.
fn literal(text: &TextType, value: &str) -> String {
    if ["string", "normalizedString", "union"].contains(&&*text.base) { value } else { value.trim() }.into()
}

impl<'l> Writer<'l> {
    pub(super) fn text_named(&mut self, name: &Qualified, at: &Node, depth: usize) -> Written<TextType> {
        if let Some(text) = built_in(name) {
            return Ok(text);
        }
        match self.find(Space::Type, name, at)? {
            Some(found) if found.kind == "simpleType" => self.text(found, depth + 1),
            Some(_) => Err(at.error(format!("`{}` is a complex type", name.1), "a simple type is needed here")),
            None => Ok(plain("string")),
        }
    }

    /// The type that `attribute` names, or the one that stands inside the node.
    pub(super) fn text_in(&mut self, node: &Node, attribute: &str, depth: usize) -> Written<TextType> {
        match (node.name_in(attribute)?, node.child(&["simpleType"])) {
            (Some(name), _) => self.text_named(name, node, depth),
            (_, Some(inner)) => self.text(inner, depth + 1),
            _ => Ok(plain("string")),
        }
    }

    fn text(&mut self, node: &Node, depth: usize) -> Written<TextType> {
        self.work += TYPE_WORK;
        self.step(node, depth)?;
        let how = node.child(&["restriction", "list", "union"]);
        let how =
            how.ok_or_else(|| node.error("this simple type is empty", "it is a restriction, a list or a union"))?;
        match &*how.kind {
            "list" => Ok(TextType { members: vec![self.text_in(how, "itemType", depth)?], ..plain("list") }),
            "union" => {
                let mut members = Vec::new();
                for name in how.names("memberTypes")? {
                    self.step(how, depth)?;
                    members.push(self.text_named(name, how, depth)?);
                }
                for inner in &how.children {
                    members.push(self.text(inner, depth + 1)?);
                }
                Ok(if members.is_empty() { plain("string") } else { TextType { members, ..plain("union") } })
            }
            _ => {
                let base = self.text_in(how, "base", depth)?;
                self.restrict(base, how)
            }
        }
    }

    pub(super) fn restrict(&mut self, mut text: TextType, restriction: &Node) -> Written<TextType> {
        let (mut values, mut patterns) = (Vec::new(), Vec::new());
        for facet in &restriction.children {
            self.step(facet, 0)?;
            let (value, (least, most)) =
                (facet.raw("value").unwrap_or_default(), text.length.unwrap_or((0, usize::MAX)));
            let limit = || Some(Limit { value: value.trim().into(), included: facet.kind.ends_with("Inclusive") });
            match &*facet.kind {
                "enumeration" => values.push(literal(&text, value)),
                "pattern" => match Pattern::new(value) {
                    Ok(_) => patterns.push(value),
                    Err(why) => self.note(facet, format!("the pattern is left out: {why}")),
                },
                "length" => text.length = count(facet, "value")?.map(|it| (it, it)),
                "minLength" => text.length = count(facet, "value")?.map(|it| (it, most)),
                "maxLength" => text.length = count(facet, "value")?.map(|it| (least, it)),
                "minInclusive" | "minExclusive" => text.least = limit(),
                "maxInclusive" | "maxExclusive" => text.most = limit(),
                "totalDigits" => text.digits = count(facet, "value")?,
                "fractionDigits" => text.fraction_digits = count(facet, "value")?,
                "whiteSpace" if value.trim() == "collapse" && text.base.ends_with("tring") => {
                    text.base = "token".into()
                }
                "whiteSpace" | "simpleType" | "attribute" | "attributeGroup" | "anyAttribute" => {}
                _ => self.leave_out(facet),
            }
        }
        if text.length.is_some_and(|(least, most)| least > most) {
            return Err(restriction.error("its least length is more than its greatest", "mend one of them"));
        }
        if !values.is_empty() {
            text.values = values;
        }
        // The patterns of one step are alternatives.
        self.work += patterns.iter().map(|it| TYPE_WORK + it.len() / 4).sum::<usize>();
        match (patterns.len(), patterns.join("|")) {
            (0, _) => {}
            (2.., joined) if Pattern::new(&joined).is_err() => {
                self.note(restriction, "the patterns are too long, and are left out")
            }
            (_, joined) => text.patterns.push(joined),
        }
        Ok(text)
    }

    /// As `draft`, with a note if no valid value can be made.
    pub(super) fn checked(&mut self, text: &TextType, at: &Node) -> Draft {
        let needs_declaring = ["ENTITY", "NOTATION"].contains(&&*text.base)
            || (&*text.base == "QName" && text.values.iter().any(|it| it.contains(':')));
        if needs_declaring {
            self.note(at, "its values name what a document must declare, and generated ones do not");
        } else if Values::new(text).and_then(|values| values.usual()).is_err() {
            self.note(at, "no value was found that meets all its facets, so generated ones may not");
        }
        draft(text)
    }

    /// Gives an element or attribute the simple type that `holder` states, or the one value that is `fixed`.
    pub(super) fn with_text(&mut self, field: Draft, holder: &Node, fixed: Option<&str>) -> Written<Draft> {
        let Some(name) = holder.name_in("type")?.filter(|_| fixed.is_none()) else {
            let mut text = self.text_in(holder, "type", 0)?;
            if let Some(fixed) = fixed {
                text = TextType { values: vec![literal(&text, fixed)], ..text };
            }
            return Ok(field.holding([named(self.checked(&text, holder), "value")]));
        };
        let definition = self.library.find(Space::Type, name);
        let key = definition.map_or_else(|| Key::BuiltIn(format!("{name:?}")), |it| Key::Definition(it));
        let (type_name, new) = self.type_name(key, &name.1);
        if new || definition.is_none_or(|it| it.kind != "simpleType") {
            let text = self.text_named(name, holder, 0)?;
            let written = new.then(|| named(self.checked(&text, definition.unwrap_or(holder)), &type_name));
            self.types.extend(written);
        }
        Ok(field.with("type", type_name))
    }
}
