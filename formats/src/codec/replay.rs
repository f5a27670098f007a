//! What a variable holds at each field of a tree that is being written, for the formulas that name one.

use super::program::Op;
use super::scope::{Bindings, channel_fact};
use super::term::{Facts, Stop, Term};
use super::write::Writer;
use midfuzz_core::format::{Expr, Kind};
use midfuzz_core::tree::Value;
use std::ops::Range;

/// What a `<set>` sees: the values in the tree, before any is repaired.
struct Sight<'w, 'a>(&'w Writer<'a>, &'w Bindings, &'w Op);

impl Facts for Sight<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        let Sight(writer, bindings, op) = *self;
        let Expr::Field(index) = *term else { return channel_fact(&writer.variables, writer.message.from, term) };
        let reference = &op.references[index];
        let head = bindings.head(writer.program, reference).map(|at| writer.slots[at].node);
        let found =
            reference.name[1..].iter().fold(head, |node, word| node?.children().iter().rfind(|it| it.name() == word));
        found.map(|node| node.value.clone()).ok_or(Stop::Absent(index))
    }
}

impl Writer<'_> {
    /// Makes each `<set>` whose place among the children of `parent` is in `ranks`. One that only a parser can work
    /// out is passed over.
    pub(super) fn replay(&mut self, parent: &Op, ranks: Range<usize>, bindings: &Bindings) {
        for op in self.program.children(parent).take(ranks.end).skip(ranks.start) {
            let (Kind::Set { variable, .. }, Some(term)) = (&op.element.kind, &op.term) else { continue };
            let facts = Sight(self, bindings, op);
            if op.condition.as_ref().is_none_or(|test| facts.holds(test).unwrap_or(false))
                && let Ok(value) = facts.value(term)
            {
                self.variables.set(variable, value);
            }
        }
    }
}
