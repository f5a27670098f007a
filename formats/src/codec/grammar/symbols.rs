//! The rules of a format's grammars, made ready for the chart. All instances of a type are one symbol.

use super::lexeme::{Bits, Lexeme};
use crate::codec::Fault;
use crate::codec::program::{Op, Program};
use midfuzz_core::format::{ElementId, Extent, Kind, Repeat, Wire};
use midfuzz_core::tree::Value;
use std::collections::HashMap;
use std::sync::Arc;

pub(super) type SymbolId = u32;

#[derive(Default)]
pub(crate) struct Symbols {
    pub(super) all: Vec<Symbol>,
    /// For each element that is in a grammar.
    pub(super) of: HashMap<ElementId, SymbolId>,
}

pub(super) struct Symbol {
    pub(super) form: Form,
    pub(super) parts: Vec<(ElementId, SymbolId)>,
    pub(super) may_be_empty: bool,
    /// For a choice, the branch that it takes when it is empty.
    pub(super) empty_branch: usize,
    /// The bytes that it can start with, and that can come after it within a grammar.
    pub(super) first: Bits,
    pub(super) follow: Bits,
    /// It may hold something that holds itself and no other byte.
    pub(super) loops: bool,
}

pub(super) enum Form {
    Leaf(Lexeme),
    Sequence,
    Optional,
    Choice,
    /// With no limit, `most` is `u32::MAX`.
    Repeat {
        least: u32,
        most: u32,
    },
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Group(usize),
    Constant(midfuzz_core::Bytes),
    Pattern(usize),
}

impl Symbol {
    /// The part that it waits for, after `dot` of them. For a choice, `dot` is the branch.
    pub(super) fn part(&self, dot: u32) -> Option<(ElementId, SymbolId)> {
        match self.form {
            Form::Repeat { most, .. } => Some(self.parts[0]).filter(|_| dot < most),
            _ => self.parts.get(dot as usize).copied(),
        }
    }

    /// Where it stands once that part has been read. Items beyond the least are counted only if there is a limit.
    pub(super) fn after(&self, dot: u32) -> u32 {
        match self.form {
            Form::Repeat { least, most: u32::MAX } => (dot + 1).min(least),
            Form::Choice => self.parts.len() as u32,
            _ => dot + 1,
        }
    }

    pub(super) fn is_whole(&self, dot: u32) -> bool {
        dot >= if let Form::Repeat { least, .. } = self.form { least } else { self.parts.len() as u32 }
    }

    /// Whether a part that may be empty is passed over. A choice or a repeat gains nothing by that.
    pub(super) fn is_in_order(&self) -> bool {
        matches!(self.form, Form::Sequence | Form::Optional)
    }
}

/// Refuses what only the ordinary parser can read. What says where a rule ends or whether it is there is allowed on
/// its use outside the grammar.
fn check(op: &Op, is_part: bool) -> Result<(), Fault> {
    let element = &op.element;
    let is_bounded =
        matches!((&element.extent, &element.constant), (Extent::Pattern(_), None) | (_, Some(Value::Bytes(_))));
    let odd = match &element.kind {
        _ if is_part && element.condition.is_some() => "`if`",
        _ if element.derive.is_some() || element.strict => "a derived or strict field",
        Kind::Bytes { .. } | Kind::Int { wire: Wire::Text { .. }, .. } if is_bounded && op.delimiter().is_none() => {
            return Ok(());
        }
        Kind::Bytes { .. } | Kind::Int { wire: Wire::Text { .. }, .. } => "a field with no `pattern` or `const`",
        _ if is_part && element.extent != Extent::Natural => "an extent on anything but a pattern",
        Kind::Struct(_) | Kind::Optional { test: None, .. } | Kind::Choice { on: None, .. } => return Ok(()),
        Kind::Repeat(repeat) if *repeat == (Repeat { group: repeat.group, ..Repeat::default() }) => return Ok(()),
        _ => "this",
    };
    let help = "it has plain structs, choices, optionals and repeats, and strings and numbers with a `pattern` or `const`; use its rules from outside it for the rest";
    Err(Fault::new(op.field.element as usize, &element.name, format!("a grammar cannot hold {odd}"), help))
}

impl Symbols {
    pub(crate) fn new(program: &Program) -> Result<Symbols, Fault> {
        let (mut symbols, mut keys) = (Symbols::default(), HashMap::new());
        let is_rule = |op: &&Op| op.element.grammar && op.element.kind.group().is_some();
        let mut ahead: Vec<(&Op, bool)> = program.ops.iter().filter(is_rule).map(|op| (op, false)).collect();
        while let Some((op, is_part)) = ahead.pop() {
            check(op, is_part)?;
            let key = match (op.element.kind.group(), &op.element.constant, &op.pattern) {
                (Some(group), ..) => Key::Group(group),
                (_, Some(Value::Bytes(constant)), _) => Key::Constant(constant.clone()),
                (.., pattern) => Key::Pattern(pattern.as_ref().map_or(0, |it| Arc::as_ptr(it).addr())),
            };
            let symbol = *keys.entry(key).or_insert_with(|| {
                ahead.extend(program.children(op).map(|part| (part, true)));
                symbols.all.push(symbol(program, op));
                symbols.all.len() as SymbolId - 1
            });
            symbols.of.insert(op.field.element as usize, symbol);
        }
        for (element, symbol) in symbols.all.iter_mut().flat_map(|symbol| &mut symbol.parts) {
            *symbol = symbols.of[element];
        }
        let mut users = vec![Vec::new(); symbols.all.len()];
        for (id, symbol) in symbols.all.iter().enumerate() {
            symbol.parts.iter().for_each(|&(_, part)| users[part as usize].push(id));
        }
        users.iter_mut().for_each(Vec::dedup);
        symbols.find_starts(&users);
        symbols.find_follows();
        symbols.find_loops();
        Ok(symbols)
    }

    pub(super) fn get(&self, symbol: SymbolId) -> &Symbol {
        &self.all[symbol as usize]
    }

    /// Works out what may be empty, and what each symbol starts with.
    fn find_starts(&mut self, users: &[Vec<usize>]) {
        let mut ahead = Agenda::of(self.all.len());
        while let Some(id) = ahead.pop() {
            let symbol = &self.all[id];
            let (mut first, mut parts) = (symbol.first, symbol.parts.iter().map(|&(_, part)| self.get(part)));
            let (mut all_empty, mut changed) = (true, false);
            for part in parts.clone() {
                changed |= (all_empty || !symbol.is_in_order()) && first.add(part.first);
                all_empty &= part.may_be_empty;
            }
            let empty = match symbol.form {
                Form::Choice => parts.position(|part| part.may_be_empty),
                Form::Leaf(_) => None,
                _ => all_empty.then_some(0),
            };
            let symbol = &mut self.all[id];
            symbol.first = first;
            if let Some(branch) = empty.filter(|_| !symbol.may_be_empty) {
                (symbol.may_be_empty, symbol.empty_branch, changed) = (true, branch, true);
                if let Form::Repeat { least, .. } = &mut symbol.form {
                    *least = 0;
                }
            }
            users[id].iter().filter(|_| changed).for_each(|&user| ahead.push(user));
        }
    }

    fn find_follows(&mut self) {
        let mut ahead = Agenda::of(self.all.len());
        while let Some(id) = ahead.pop() {
            let (mut follow, in_order) = (self.all[id].follow, self.all[id].is_in_order());
            if matches!(self.all[id].form, Form::Repeat { .. }) {
                follow.add(self.all[id].first);
            }
            for nth in (0..self.all[id].parts.len()).rev() {
                let part_id = self.all[id].parts[nth].1 as usize;
                let part = &mut self.all[part_id];
                if part.follow.add(follow) {
                    ahead.push(part_id);
                }
                if in_order {
                    follow = if part.may_be_empty { follow } else { Bits::default() };
                    follow.add(part.first);
                }
            }
        }
    }

    /// Takes the mark off each symbol that can be all of none that has it.
    fn find_loops(&mut self) {
        let (mut wholes, mut left) = (vec![Vec::new(); self.all.len()], vec![0; self.all.len()]);
        for (id, symbol) in self.all.iter().enumerate() {
            let needed = symbol.parts.iter().filter(|it| symbol.is_in_order() && !self.get(it.1).may_be_empty).count();
            for &(_, part) in
                symbol.parts.iter().filter(|it| needed == 0 || (needed == 1 && !self.get(it.1).may_be_empty))
            {
                wholes[part as usize].push(id);
                left[id] += 1;
            }
        }
        let mut free: Vec<usize> = (0..self.all.len()).filter(|&id| left[id] == 0).collect();
        while let Some(id) = free.pop() {
            self.all[id].loops = false;
            for &whole in &wholes[id] {
                left[whole] -= 1;
                free.extend((left[whole] == 0).then_some(whole));
            }
        }
    }
}

/// Its parts do not yet have their symbols.
fn symbol(program: &Program, op: &Op) -> Symbol {
    let (least, most) = op.occurs();
    let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
    let form = match (&op.element.kind, &op.element.constant, &op.pattern) {
        (Kind::Optional { .. }, ..) => Form::Optional,
        (Kind::Choice { .. }, ..) => Form::Choice,
        (Kind::Repeat(_), ..) => Form::Repeat { least: count(least), most: count(most) },
        (Kind::Struct(_), ..) | (_, None, None) => Form::Sequence,
        (_, Some(Value::Bytes(constant)), _) => Form::Leaf(Lexeme::Constant(constant.clone())),
        (.., pattern) => pattern.as_deref().map_or(Form::Sequence, |pattern| Form::Leaf(Lexeme::of(pattern))),
    };
    let (may_be_empty, first) = match &form {
        Form::Leaf(lexeme) => (lexeme.matches(0), lexeme.takes(0)),
        other => (matches!(other, Form::Optional | Form::Repeat { least: 0, .. }), Bits::default()),
    };
    let parts = program.children(op).map(|part| (part.field.element as usize, 0)).collect();
    Symbol { form, parts, may_be_empty, empty_branch: 0, first, follow: Bits::default(), loops: true }
}

/// The symbols that are still to be looked at, each once.
struct Agenda(std::collections::VecDeque<usize>, Vec<bool>);

impl Agenda {
    fn of(size: usize) -> Agenda {
        Agenda((0..size).collect(), vec![true; size])
    }

    fn push(&mut self, id: usize) {
        self.0.extend((!std::mem::replace(&mut self.1[id], true)).then_some(id));
    }

    fn pop(&mut self) -> Option<usize> {
        self.0.pop_front().inspect(|&id| self.1[id] = false)
    }
}
