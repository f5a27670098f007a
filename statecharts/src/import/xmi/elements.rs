//! A UML model's elements, whichever way XMI spells them. XMI 2 has `<subvertex xmi:type="uml:State" name="a">`; 1.1
//! has `<UML:SimpleState name="a">`, inside a `<UML:CompositeState.subvertex>`; and 1.0 makes even the name an element.

use crate::import::xml::{Document, Tag};
use std::collections::HashMap;

/// Steps from an element to the text that it stands for.
const MAX_STEPS: usize = 6;

pub(super) struct Elements<'a> {
    /// Those that define something, but for a tool's own extensions.
    pub(super) all: Vec<Tag<'a>>,
    ids: HashMap<&'a str, Tag<'a>>,
}

pub(super) fn id(tag: Tag<'_>) -> Option<&str> {
    tag.attribute("xmi:id").or(tag.attribute("xmi.id"))
}

fn reference(tag: Tag<'_>) -> Option<&str> {
    let href = || tag.attribute("href").map(|href| href.rsplit('#').next().unwrap_or(href));
    tag.attribute("xmi:idref").or(tag.attribute("xmi.idref")).or_else(href)
}

/// The last part of the tag: a property's name, or in XMI 1 a class.
pub(super) fn role(tag: Tag<'_>) -> &str {
    tag.name().rsplit('.').next().unwrap_or_default()
}

pub(super) fn class(tag: Tag<'_>) -> &str {
    match (tag.attribute("xmi:type").or(tag.attribute("xsi:type")), role(tag)) {
        (Some(class), _) => class.rsplit(':').next().unwrap_or(class),
        // A property's own type may be left out.
        (None, "transition") => "Transition",
        (None, "region") => "Region",
        (None, "connectionPoint") => "Pseudostate",
        (None, "connection") => "ConnectionPointReference",
        (None, role) => role,
    }
}

/// Whether it is an element of XMI 1 that only holds the values of a property.
fn is_wrapper(tag: Tag) -> bool {
    tag.name().contains('.') && role(tag).starts_with(char::is_lowercase)
}

/// A property that is text.
pub(super) fn text<'a>(tag: Tag<'a>, property: &str) -> Option<&'a str> {
    let mut children = tag.children().filter(|child| role(*child) == property);
    tag.attribute(property).or_else(|| children.find_map(|child| child.attribute("xmi.value").or(child.text())))
}

impl<'a> Elements<'a> {
    pub(super) fn new(document: &'a Document) -> Elements<'a> {
        let (mut all, mut ids, mut is_foreign) = (Vec::new(), HashMap::new(), Vec::new());
        for tag in document.all() {
            let is_extension = ["Extension", "XMI.extension", "XMI.extensions"].contains(&tag.name());
            is_foreign.push(is_extension || tag.parent().is_some_and(|parent| is_foreign[parent.index]));
            if !is_foreign[tag.index] && !is_wrapper(tag) && (id(tag).is_some() || reference(tag).is_none()) {
                all.push(tag);
                id(tag).into_iter().for_each(|id| _ = ids.entry(id).or_insert(tag));
            }
        }
        // Enterprise Architect may define a trigger nowhere but in its extension.
        for tag in document.all().filter(|tag| is_foreign[tag.index] && tag.attribute("name").is_some()) {
            id(tag).or(reference(tag)).into_iter().for_each(|id| _ = ids.entry(id).or_insert(tag));
        }
        Elements { all, ids }
    }

    /// The elements that a property holds or refers to.
    pub(super) fn linked(&self, tag: Tag<'a>, property: &str) -> Vec<Tag<'a>> {
        let named = tag.attribute(property).unwrap_or_default();
        let ids = if self.ids.contains_key(named) { vec![named] } else { named.split_whitespace().collect() };
        let mut found: Vec<Tag> = ids.into_iter().filter_map(|id| self.ids.get(id).copied()).collect();
        for child in tag.children().filter(|child| role(*child) == property) {
            let values = if is_wrapper(child) { child.children().collect() } else { vec![child] };
            for value in values {
                let target = reference(value).filter(|_| id(value).is_none()).and_then(|id| self.ids.get(id));
                let value = target.copied().unwrap_or(value);
                found.extend(found.iter().all(|known| known.index != value.index).then_some(value));
            }
        }
        found
    }

    pub(super) fn first(&self, tag: Tag<'a>, property: &str) -> Option<Tag<'a>> {
        self.linked(tag, property).first().copied()
    }

    /// The text of a constraint, an expression or a behaviour, however deep the tool has put it.
    pub(super) fn body(&self, tag: Tag<'a>) -> Option<&'a str> {
        const WAYS: [&str; 7] =
            ["specification", "expression", "expr", "script", "when", "changeExpression", "defaultValue"];
        let mut tag = tag;
        for _ in 0..MAX_STEPS {
            let own = text(tag, "body").or(text(tag, "value")).or(text(tag, "symbol"));
            // StarUML writes the text in the place of a reference.
            let inline = || WAYS.iter().find_map(|way| text(tag, way).filter(|text| !self.ids.contains_key(text)));
            let unset = || match class(tag) {
                "LiteralBoolean" => Some("false"),
                "LiteralInteger" | "LiteralReal" | "LiteralUnlimitedNatural" => Some("0"),
                _ => None,
            };
            if let Some(found) = own.or_else(inline).or_else(unset) {
                return Some(found);
            }
            tag = WAYS.iter().find_map(|way| self.first(tag, way))?;
        }
        None
    }
}
