//! What could come next where the chart stands: whether to wait for more, and what to say when the bytes do not fit.

use super::chart::Chart;
use super::lexeme::{Bits, Lexeme};
use super::symbols::{Form, SymbolId, Symbols};
use crate::codec::MAX_DEPTH;
use crate::codec::program::{Op, Program};
use midfuzz_core::format::{ElementId, Expr, Kind};
use midfuzz_core::path::Segment;
use midfuzz_core::text::quote;
use std::collections::HashSet;

const SHOWN: usize = 12;

impl Chart {
    /// The parts that could start here, each with the call that would hold it.
    fn upcoming(&self, symbols: &Symbols) -> Vec<(u32, (ElementId, SymbolId))> {
        let (whole, mut found) = (self.threads.iter().filter(|it| it.matches(symbols)).map(|it| it.call), Vec::new());
        for wait in self.ending_with(symbols, whole).into_iter().flat_map(|call| self.waits_for(call)) {
            let symbol = symbols.get(self.calls[wait.call as usize].symbol);
            let mut dot = symbol.after(wait.dot);
            while let Some(part) = symbol.part(dot) {
                found.push((wait.call, part));
                if !symbol.is_in_order() || !symbols.get(part.1).may_be_empty {
                    break;
                }
                dot += 1;
            }
        }
        found
    }

    /// Whether some byte could come next.
    pub(super) fn may_go_on(&self, symbols: &Symbols) -> bool {
        let takes =
            |symbol, state| matches!(&symbols.get(symbol).form, Form::Leaf(it) if it.takes(state) != Bits::default());
        !self.is_stuck
            && (self.at == 0
                || self.threads.iter().any(|thread| takes(thread.symbol, thread.state))
                || self.upcoming(symbols).iter().any(|(_, (_, part))| symbols.get(*part).first != Bits::default()))
    }

    /// The element that a call was first made for, and the call that made it.
    fn caller(&self, symbols: &Symbols, call: u32) -> Option<(ElementId, u32)> {
        let wait = self.waits_for(call).last().filter(|_| call > 0)?;
        Some((symbols.get(self.calls[wait.call as usize].symbol).part(wait.dot)?.0, wait.call))
    }

    /// What was expected, and the place of one reading that expected it, from the field outwards.
    pub(super) fn expected(&self, program: &Program, root: &Op) -> (String, Vec<Segment>) {
        let (symbols, mut said, mut within) = (&program.rules, Vec::new(), None);
        let mut ahead = self.upcoming(symbols);
        for thread in &self.threads {
            let Form::Leaf(lexeme) = &symbols.get(thread.symbol).form else { continue };
            let Some((element, caller)) = self.caller(symbols, thread.call) else { continue };
            if lexeme.takes(thread.state) != Bits::default() {
                within = within.or(Some(caller));
                said.push(match lexeme {
                    Lexeme::Constant(bytes) => quote(&bytes[thread.state as usize..], 32),
                    _ => format!("more of {}", spell(&program.ops[element])),
                });
            }
        }
        if self.at == 0 {
            ahead.push((0, (root.field.element as usize, self.calls[0].symbol)));
        }
        let (within, mut seen) = (within.or(ahead.first().map(|it| it.0)).unwrap_or(0), HashSet::new());
        ahead.reverse();
        while let Some((call, (element, id))) = ahead.pop() {
            let symbol = symbols.get(id);
            if matches!(symbol.form, Form::Leaf(_)) {
                said.push(spell(&program.ops[element]));
            } else if seen.insert(id) {
                let needed = symbol.parts.iter().position(|it| symbol.is_in_order() && !symbols.get(it.1).may_be_empty);
                let starts = &symbol.parts[..needed.map_or(symbol.parts.len(), |at| at + 1)];
                ahead.extend(starts.iter().rev().map(|&part| (call, part)));
            }
        }
        let mut seen = HashSet::new();
        said.retain(|it| seen.insert(it.clone()));
        let last = if said.len() > SHOWN {
            Some(format!("one of {} more", said.drain(SHOWN - 1..).count()))
        } else {
            said.pop()
        };
        let last = last.unwrap_or("the end".into());
        (if said.is_empty() { last } else { format!("{} or {last}", said.join(", ")) }, self.path(program, within))
    }

    fn path(&self, program: &Program, mut call: u32) -> Vec<Segment> {
        let (symbols, mut path) = (&program.rules, Vec::new());
        while let Some((element, caller)) = self.caller(symbols, call).filter(|_| path.len() < MAX_DEPTH) {
            let op = &program.ops[element];
            if !matches!(op.element.kind, Kind::Choice { inline: true, .. }) {
                path.push(Segment { name: op.field.name.clone(), nth: self.items_before(symbols, caller, call) });
            }
            call = caller;
        }
        path
    }

    /// In a repeat, about how many items come before this one: as many as were begun in it, and ended.
    fn items_before(&self, symbols: &Symbols, repeat: u32, item: u32) -> u32 {
        if !matches!(symbols.get(self.calls[repeat as usize].symbol).form, Form::Repeat { .. }) {
            return 0;
        }
        let is_item = |call: &u32| {
            self.calls[*call as usize].ends != super::chart::NONE && self.waits_for(*call).any(|it| it.call == repeat)
        };
        (repeat..item).filter(is_item).count() as u32
    }
}

fn spell(leaf: &Op) -> String {
    match (&leaf.element.constant, &leaf.element.default) {
        (Some(constant), _) => crate::codec::leaf::spell(constant),
        (_, Some(Expr::Bytes(word))) if !word.trim_ascii().is_empty() => quote(word, 32),
        _ => format!("`{}`", leaf.field.name),
    }
}
