//! What can be said of all the messages of a format, with none at hand.

use super::program::{Op, Program};
use super::term::{Term, any};
use midfuzz_core::Name;
use midfuzz_core::field::Role;
use midfuzz_core::format::{Expr, Function, Kind};
use midfuzz_core::tree::Value;
use std::collections::HashSet;

impl Program {
    /// Each element that a message can hold.
    pub(super) fn reachable(&self) -> Vec<&Op> {
        let (mut found, mut seen, mut next) = (vec![&self.ops[self.root]], vec![false; self.groups.len()], 0);
        while let Some(&op) = found.get(next) {
            next += 1;
            if op.element.kind.group().is_some_and(|group| !std::mem::replace(&mut seen[group], true)) {
                found.extend(self.children(op));
            }
        }
        found
    }

    /// Works out the bytes that each element can start with, so that most trials need not be made. Lower elements
    /// go first, and one that leans on a taller one is left unknown.
    pub(super) fn find_starts(&mut self) {
        let mut order: Vec<usize> = (0..self.ops.len()).collect();
        order.sort_by_key(|&id| self.ops[id].height);
        for id in order {
            let op = &self.ops[id];
            let all = |can: &dyn Fn(u8) -> bool| Box::new(std::array::from_fn(|byte| can(byte as u8)));
            self.ops[id].starts = match (&op.element.constant, &op.pattern, &op.element.kind) {
                _ if let Some(starts) = self.tlv_starts(op) => Some(starts),
                (Some(Value::Bytes(constant)), ..) => constant.first().map(|first| all(&|byte| byte == *first)),
                (_, Some(pattern), _) => Some(all(&|byte| pattern.starts(&[byte]) != Some(false))),
                (_, _, Kind::Struct(_)) => {
                    self.children(op).next().filter(|it| it.condition.is_none()).and_then(|it| it.starts.clone())
                }
                _ => None,
            };
        }
    }

    pub(super) fn find_skippable(&mut self) {
        let references = self.ops.iter().flat_map(|op| &op.references);
        let named: HashSet<Name> = references.flat_map(|reference| reference.name.iter().skip(1).cloned()).collect();
        // An item that asks for its number, or for those before it, needs them all.
        let counts =
            |term: &Term| any(term, &mut |it| matches!(it, Expr::Call(Function::Index | Function::Earlier, _)));
        let counted = self.ops.iter().flat_map(Op::terms).any(counts);
        for op in &mut self.ops {
            let needed = counted && matches!(op.element.kind, Kind::Repeat(_));
            op.skippable = !needed && op.symbol.is_none() && !named.contains(&op.field.name);
        }
    }

    pub(crate) fn announces_ports(&self) -> bool {
        self.reachable().iter().any(|op| matches!(op.field.role, Role::Port | Role::PortHigh | Role::PortLow))
    }

    /// Whether `root` is sure to hold an element that names the message, so that its own name never stands in.
    pub(super) fn is_always_named(&self, root: &Op) -> bool {
        let (mut certain, mut entered) = (vec![root], HashSet::new());
        while let Some(op) = certain.pop() {
            if op.element.names_message {
                return true;
            } else if matches!(op.element.kind, Kind::Struct(group) if entered.insert(group)) {
                certain.extend(self.children(op).filter(|child| child.condition.is_none()));
            }
        }
        false
    }

    /// `None` if the content of some field names messages.
    pub(crate) fn message_names(&self) -> Option<Vec<Name>> {
        let mut names = Vec::new();
        for op in self.reachable().into_iter().filter(|op| op.element.names_message) {
            match &op.element.kind {
                Kind::Choice { .. } => names.extend(self.children(op).map(|branch| branch.field.name.clone())),
                Kind::Int { named, range: None, .. } if op.element.strict => {
                    names.extend(named.iter().map(|(name, _)| name.clone()));
                }
                Kind::Int { .. } | Kind::Bytes { .. } => return None,
                _ => names.push(op.field.name.clone()),
            }
        }
        let root = &self.ops[self.root];
        let inline = matches!(root.element.kind, Kind::Choice { inline: true, .. });
        let roots: Vec<&Op> = if inline { self.children(root).collect() } else { vec![root] };
        names.extend(roots.into_iter().filter(|root| !self.is_always_named(root)).map(|root| root.field.name.clone()));
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Some(names)
    }
}
