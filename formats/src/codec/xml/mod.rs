//! XML documents. `scan` finds their tags, and `fit` makes a tree of those by the model. The tree holds every byte, so
//! the ordinary writer encodes it, with a little help from `spell`. `finish` gives tags to what was built.

mod edges;
mod finish;
mod fit;
pub(crate) mod pattern;
pub(crate) mod scan;
mod spell;
pub(crate) mod values;

pub(super) use finish::finish;
pub(super) use spell::{escape, reopen};

use super::program::{Op, Program};
use midfuzz_core::dice::Dice;
use midfuzz_core::markup::{Mark, Markup};
use midfuzz_core::tree::Value;

pub(crate) const XML: &str = "http://www.w3.org/XML/1998/namespace";
pub(crate) const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

impl Op {
    fn mark(&self) -> Option<Mark> {
        if let Some(Markup::Mark(mark)) = self.element.markup { Some(mark) } else { None }
    }

    /// Whether its nodes are named by the tags that they were read from.
    pub(super) fn is_wildcard(&self) -> bool {
        use midfuzz_core::markup::Names::Any;
        matches!(self.element.markup, Some(Markup::Element { names: Any { .. }, .. } | Markup::Attribute(Any { .. })))
    }

    pub(super) fn is_escaped(&self) -> bool {
        self.field.facets.as_ref().is_some_and(|facets| facets.escaped)
    }

    /// A valid value, if it is XML text.
    pub(super) fn draw_text(&self, dice: &mut Dice) -> Option<Value> {
        let Some(Markup::Text(text)) = &self.element.markup else { return None };
        let value = values::Values::new(text).ok()?.sample(&mut |end| dice.below(end)).ok()?;
        Some(if self.wire().is_some() { Value::Int(value.parse().ok()?) } else { Value::Bytes(value.into()) })
    }
}

impl Program {
    /// The loader gives every document, element and attribute the marks that it can need.
    fn mark_of(&self, op: &Op, mark: Mark) -> &Op {
        self.children(op).find(|child| child.mark() == Some(mark)).expect("the loader adds each mark")
    }
}
