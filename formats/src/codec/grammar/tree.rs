//! Choosing one reading from a chart, and making its tree. From left to right, each field and each item takes as
//! much as lets the rest fit. Of the branches that fit the same bytes, the first is taken.

use super::chart::{Chart, NONE, TooAmbiguous};
use super::symbols::{Form, SymbolId, Symbols};
use crate::codec::parse::{Halt, Parser};
use crate::codec::program::Op;
use midfuzz_core::format::ElementId;
use midfuzz_core::tree::Value;
use std::collections::HashSet;
use std::sync::Arc;

/// The bytes that a symbol matches, counted from where the chart starts.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) symbol: SymbolId,
    pub(super) from: u32,
    pub(super) to: u32,
    /// When it was found. A match was first made of ones that were found before it.
    pub(super) found: u32,
}

impl Chart {
    /// Adds the matches of `symbol` at `from` that can lie in `whole`, the longest last. None is empty.
    fn matches(
        &mut self,
        symbols: &Symbols,
        symbol: SymbolId,
        from: u32,
        whole: Match,
        into: &mut Vec<Match>,
    ) -> Result<(), TooAmbiguous> {
        let first = self.calls.partition_point(|call| call.origin < from);
        let mut here = self.calls[first..].iter().take_while(|call| call.origin == from);
        let Some(call) = here.find(|call| call.symbol == symbol) else { return Ok(()) };
        let (before, mut found, mut steps) = (into.len(), call.ends, 1);
        // Where a symbol can hold itself and nothing else, only an earlier match keeps that from going on for ever.
        let mut add = |to: u32, found: u32| {
            let is_circular = (from, to) == (whole.from, whole.to) && symbols.get(symbol).loops && found >= whole.found;
            into.extend((to <= whole.to && !is_circular).then_some(Match { symbol, from, to, found }));
        };
        if call.closes != NONE {
            add(self.longest, call.closes);
        }
        while let Some(end) = self.ends.get(found as usize) {
            if end.at < self.longest {
                add(end.at, found);
            }
            (found, steps) = (end.earlier, steps + 1);
        }
        into[before..].reverse();
        self.spend(steps)
    }

    /// The children of a container.
    fn split(&mut self, symbols: &Symbols, whole: Match) -> Result<Vec<(ElementId, Match)>, TooAmbiguous> {
        let (symbol, mut options) = (symbols.get(whole.symbol), Vec::new());
        let empty = |(element, symbol), at| (element, Match { symbol, from: at, to: at, found: 0 });
        match symbol.form {
            Form::Sequence if whole.from == whole.to => {
                return Ok(symbol.parts.iter().map(|&it| empty(it, whole.to)).collect());
            }
            Form::Choice if whole.from == whole.to => {
                return Ok(vec![empty(symbol.parts[symbol.empty_branch], whole.to)]);
            }
            _ if whole.from == whole.to => return Ok(Vec::new()),
            Form::Choice => {
                for &(element, branch) in &symbol.parts {
                    self.matches(symbols, branch, whole.from, whole, &mut options)?;
                    if let Some(found) = options.drain(..).next_back().filter(|it| it.to == whole.to) {
                        return Ok(vec![(element, found)]);
                    }
                }
                unreachable!("a choice ends only where a branch does");
            }
            _ => {}
        }
        // For each child that has been taken: the dot before it, and where its other options start in `options`.
        let (mut children, mut before, mut failed) = (Vec::new(), Vec::new(), HashSet::new());
        let (mut dot, mut at) = (0, whole.from);
        while !(at == whole.to && symbol.is_whole(dot)) {
            let mut others = options.len();
            if let Some(part) = symbol.part(dot).filter(|_| !failed.contains(&(dot, at))) {
                options.extend((symbol.is_in_order() && symbols.get(part.1).may_be_empty).then(|| empty(part, at).1));
                self.matches(symbols, part.1, at, whole, &mut options)?;
            }
            while options.len() == others {
                failed.insert((dot, at));
                let (Some((_, Match { from, .. })), Some(earlier)) = (children.pop(), before.pop()) else {
                    unreachable!("a call ends only where its parts do");
                };
                (at, (dot, others)) = (from, earlier);
            }
            let child = options.remove(options.len() - 1);
            children.push((symbol.parts[(dot as usize).min(symbol.parts.len() - 1)].0, child));
            before.push((dot, others));
            (dot, at) = (symbol.after(dot), child.to);
        }
        Ok(children)
    }
}

impl<'p> Parser<'p> {
    /// The value of `op`, whose match in a chart that starts at the byte `start` is `whole`.
    pub(super) fn derived(&mut self, chart: &mut Chart, start: usize, op: &'p Op, whole: Match) -> Result<Value, Halt> {
        let (program, [from, to]) = (self.scope.program, [whole.from, whole.to].map(|at| start + at as usize));
        if op.element.kind.group().is_none() {
            return Ok(super::value(op, self.input.slice(from..to)));
        }
        let split = chart.split(&program.rules, whole).map_err(|_| self.too_ambiguous())?;
        let mut children = Vec::with_capacity(split.len());
        for (element, part) in split {
            let (op, from) = (&program.ops[element], 8 * (start + part.from as usize));
            self.at = from;
            self.count_node()?;
            self.depth += 1;
            let value = self.derived(chart, start, op, part);
            self.depth -= 1;
            let value = value?;
            self.at = 8 * (start + part.to as usize);
            children.push(self.finished(op, value, from));
        }
        Ok(Value::Children(Arc::new(children)))
    }
}
