//! Complex types: each is flattened to its attributes and content, with those that it inherits.

use super::library::Space;
use super::simple::{built_in, plain};
use super::source::{Node, Qualified, XS};
use super::{Key, Writer, Written, named};
use crate::draft::Draft;
use midfuzz_core::markup::TextType;

#[derive(Default)]
struct Content {
    attributes: Vec<(Qualified, Draft)>,
    wildcards: Vec<Draft>,
    particles: Vec<Draft>,
    text: Option<TextType>,
    mixed: bool,
}

/// The `<extension>` or `<restriction>` of a complex type.
pub(super) fn derivation(node: &Node) -> Option<&Node> {
    node.child(&["simpleContent", "complexContent"])?.child(&["extension", "restriction"])
}

pub(super) fn is_any_type((namespace, local): &Qualified) -> bool {
    namespace == XS && local == "anyType"
}

/// The name that a local declaration gives.
pub(super) fn local_name(node: &Node, qualifies: bool) -> Written<Qualified> {
    let name = node.get("name").filter(|it| !it.is_empty());
    let name =
        name.ok_or_else(|| node.error(format!("this <{}> has no name", node.kind), "give it `name` or `ref`"))?;
    let qualified = node.get("form").map_or(qualifies, |form| form == "qualified");
    Ok((node.get("targetNamespace").unwrap_or(if qualified { &node.schema.target } else { "" }).into(), name.into()))
}

/// No attribute is built for it, since its type may not be known.
fn any_attribute() -> Draft {
    Draft::new("attribute").with("name", "attribute").with("tag", "*").with("if", false)
}

impl<'l> Writer<'l> {
    /// The name of the type of an element that may hold anything.
    pub(super) fn any_type(&mut self) -> String {
        let (name, new) = self.type_name(Key::BuiltIn("anyType".into()), "anyType");
        if new {
            let any = Draft::new("element").with("name", "any").with("tag", "*").with("type", &name);
            // What is built is left empty: made-up elements would only crowd out those of the schema.
            let children =
                [any_attribute(), Draft::new("repeat").with("name", "any_list").with("if", false).holding([any])];
            self.types.push(Draft::new("content").with("name", &name).with("mixed", true).holding(children));
        }
        name
    }

    pub(super) fn content(&mut self, node: &'l Node) -> Written<Draft> {
        self.content_fixed(node, None)
    }

    /// With `fixed`, text has that value alone.
    pub(super) fn content_fixed(&mut self, node: &'l Node, fixed: Option<&str>) -> Written<Draft> {
        let Content { attributes, wildcards, particles, text, mixed } = self.flatten(node, 0, false)?;
        let draft = Draft::new("content").holding(attributes.into_iter().map(|(_, it)| it)).holding(wildcards);
        Ok(match text {
            Some(mut text) => {
                text.values = fixed.map_or(text.values, |it| vec![it.into()]);
                draft.holding([named(self.checked(&text, node), "value")])
            }
            None if mixed => draft.with("mixed", true).holding(particles),
            None => draft.holding(particles),
        })
    }

    /// `for_text` says that a type with simple content derives from it, and so has none of its elements.
    fn flatten(&mut self, node: &'l Node, depth: usize, for_text: bool) -> Written<Content> {
        self.step(node, depth)?;
        let (how, mut content) = (derivation(node), Content::default());
        let is_simple = node.child(&["simpleContent"]).is_some();
        if let Some(how) = how {
            let base = how
                .name_in("base")?
                .ok_or_else(|| how.error("it has no `base`", "name the type that it derives from"))?;
            let found =
                if is_any_type(base) || built_in(base).is_some() { None } else { self.find(Space::Type, base, how)? };
            match found {
                Some(found) if found.kind == "complexType" => {
                    content = self.flatten(found, depth + 1, for_text || is_simple)?
                }
                _ if is_simple && !is_any_type(base) => content.text = Some(self.text_named(base, how, depth)?),
                _ => content.wildcards.push(any_attribute()),
            }
            if how.kind == "restriction" {
                content = Content { attributes: content.attributes, text: content.text, ..Content::default() };
            }
            if is_simple && how.kind == "restriction" {
                let inner = how.child(&["simpleType"]).map(|_| self.text_in(how, "", depth)).transpose()?;
                content.text = Some(self.restrict(inner.or(content.text).unwrap_or_else(|| plain("string")), how)?);
            }
        }
        content.mixed |= node.flag("mixed") || node.child(&["complexContent"]).is_some_and(|it| it.flag("mixed"));
        for child in &how.unwrap_or(node).children {
            match &*child.kind {
                "sequence" | "choice" | "all" | "group" if for_text || is_simple => {}
                "sequence" | "choice" | "all" | "group" => content.particles.extend(self.particle(child, 0)?),
                "attribute" | "attributeGroup" | "anyAttribute" => {
                    self.attributes(child, &mut content, &mut Vec::new())?
                }
                _ if is_simple && how.is_some_and(|it| it.kind == "restriction") => {}
                _ => self.leave_out(child),
            }
        }
        Ok(content)
    }

    /// `within` holds the attribute groups that led here.
    fn attributes(&mut self, node: &'l Node, into: &mut Content, within: &mut Vec<*const Node>) -> Written<()> {
        self.step(node, within.len())?;
        let reference = node.name_in("ref")?;
        if node.kind == "anyAttribute" {
            let wildcard = self.with_namespaces(any_attribute(), node).0;
            if !into.wildcards.contains(&wildcard) {
                into.wildcards.push(wildcard);
            }
        } else if node.kind == "attribute" {
            let name = reference.cloned().map_or_else(|| local_name(node, node.schema.qualifies_attributes), Ok)?;
            let declared =
                reference.map(|it| self.find(Space::Attribute, it, node)).transpose()?.flatten().unwrap_or(node);
            self.work += into.attributes.len() / 64;
            into.attributes.retain(|(known, _)| *known != name);
            let mut field = self.tagged("attribute", &name);
            match node.get("use") {
                Some("prohibited") => return Ok(()),
                Some("required") => {}
                _ => field = field.with("optional", true),
            }
            into.attributes.push((name, self.with_text(field, declared, node.raw("fixed").or(declared.raw("fixed")))?));
        } else if let (Some(name), "attributeGroup") = (reference, &*node.kind) {
            match self.find(Space::AttributeGroup, name, node)? {
                None => into.wildcards.push(any_attribute()),
                Some(group) if within.contains(&(group as *const Node)) => {}
                Some(group) => {
                    within.push(group);
                    group.children.iter().try_for_each(|child| self.attributes(child, into, within))?;
                    within.pop();
                }
            }
        } else {
            self.leave_out(node);
        }
        Ok(())
    }
}
