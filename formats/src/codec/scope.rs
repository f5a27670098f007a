//! Which node each name stands for at a point in a message, found in constant time however long the message is.

use super::program::{Op, Program};
use super::resolve::Reference;
use super::term::{Facts, Stop, Term};
use midfuzz_core::codec::{ENDPOINT, Variables};
use midfuzz_core::format::{Expr, Function, Kind};
use midfuzz_core::tree::{Node, Value};
use midfuzz_core::{Bytes, Side};
use std::ops::Range;

/// The variable that holds a channel's framing. No format can declare this name.
pub(crate) const FRAMING: &str = "$framing";

/// For each element that an expression names, the index of its nearest node.
pub(crate) struct Bindings {
    nearest: Vec<Option<usize>>,
    undo: Vec<(usize, Option<usize>)>,
}

impl Bindings {
    pub(crate) fn new(program: &Program) -> Bindings {
        Bindings { nearest: vec![None; program.symbols], undo: Vec::with_capacity(16) }
    }

    pub(crate) fn bind(&mut self, op: &Op, index: Option<usize>) {
        if let Some(symbol) = op.symbol {
            self.undo.push((symbol, std::mem::replace(&mut self.nearest[symbol], index)));
        }
    }

    pub(crate) fn mark(&self) -> usize {
        self.undo.len()
    }

    pub(crate) fn undo(&mut self, mark: usize) {
        self.undo.drain(mark..).rev().for_each(|(symbol, before)| self.nearest[symbol] = before);
    }

    /// What the first word of a name stands for.
    pub(crate) fn head(&self, program: &Program, reference: &Reference) -> Option<usize> {
        reference.heads.iter().filter_map(|&id| self.nearest[program.ops[id].symbol?]).max()
    }
}

/// The finished children of every node that is being parsed or built.
pub(crate) struct Scope<'p> {
    pub(crate) program: &'p Program,
    pub(crate) nodes: Vec<Node>,
    pub(crate) bindings: Bindings,
    pub(crate) variables: Variables,
    /// Which of the nodes are the items of the nearest repeat, before the one in hand.
    pub(crate) items: Range<usize>,
    from: Side,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) nodes: usize,
    bindings: usize,
}

impl<'p> Scope<'p> {
    pub(crate) fn new(program: &'p Program, variables: Variables, from: Side) -> Scope<'p> {
        Scope { program, nodes: Vec::with_capacity(24), bindings: Bindings::new(program), variables, items: 0..0, from }
    }

    pub(crate) fn push(&mut self, node: Node) {
        if let Some(op) = self.program.of(&node) {
            self.bindings.bind(op, Some(self.nodes.len()));
        }
        self.nodes.push(node);
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { nodes: self.nodes.len(), bindings: self.bindings.mark() }
    }

    /// Takes the nodes pushed since `mark` out of sight.
    pub(crate) fn close(&mut self, mark: Mark) -> Vec<Node> {
        self.bindings.undo(mark.bindings);
        self.nodes.drain(mark.nodes..).collect()
    }

    pub(crate) fn find(&self, reference: &Reference) -> Option<&Node> {
        let head = &self.nodes[self.bindings.head(self.program, reference)?];
        reference.name[1..].iter().try_fold(head, |node, word| node.children().iter().rfind(|it| it.name() == word))
    }

    pub(crate) fn find_mut(&mut self, reference: &Reference) -> Option<&mut Node> {
        let head = &mut self.nodes[self.bindings.head(self.program, reference)?];
        reference.name[1..]
            .iter()
            .try_fold(head, |node, word| node.children_mut()?.iter_mut().rfind(|it| it.name() == word))
    }

    /// What the nodes so far and the channel say about a term of `op`.
    pub(crate) fn fact(&self, op: &Op, term: &Term) -> Result<Value, Stop> {
        let node = |index: &usize| self.find(&op.references[*index]).ok_or(Stop::Absent(*index));
        let number = match term {
            Expr::Field(index) => return Ok(node(index)?.value.clone()),
            Expr::Exists(index) => {
                node(index).is_ok_and(|node| self.program.of(node).is_some_and(|op| exists(op, node))).into()
            }
            Expr::Count(index) => node(index)?.children().len(),
            Expr::Offset(index) => node(index)?.source.as_ref().map_or(0, |source| source.offset),
            Expr::Size(first, last) => match (node(first)?, node(last)?) {
                (Node { source: Some(first), .. }, Node { source: Some(last), .. }) => {
                    (last.offset + last.bytes.len()).saturating_sub(first.offset)
                }
                (Node { value: Value::Bytes(bytes), .. }, _) => bytes.len(),
                _ => 0,
            },
            Expr::Call(Function::Index, _) => self.items.len(),
            Expr::Call(Function::Earlier, index) => {
                let items = self.nodes.get(self.items.clone()).unwrap_or_default();
                return super::function::item(items, Finished(self, op).int(&index[0])?).map(|it| it.value.clone());
            }
            _ => return channel_fact(&self.variables, self.from, term),
        };
        Ok(Value::Int(number as i128))
    }
}

/// What an expression sees without looking ahead.
struct Finished<'a, 'p>(&'a Scope<'p>, &'a Op);

impl Facts for Finished<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        self.0.fact(self.1, term)
    }
}

/// An optional exists only if it is filled.
pub(crate) fn exists(op: &Op, node: &Node) -> bool {
    !matches!(op.element.kind, Kind::Optional { .. }) || !node.children().is_empty()
}

pub(crate) fn channel_fact(variables: &Variables, from: Side, term: &Term) -> Result<Value, Stop> {
    let variable = |name| variables.get(name).cloned().ok_or(Stop::Bad("a variable of the channel is not set"));
    match term {
        Expr::Variable(name) => variable(name),
        Expr::Framing => variable(FRAMING),
        Expr::Endpoint => Ok(variables.get(ENDPOINT).cloned().unwrap_or(Value::Int(0))),
        Expr::Sender => Ok(Value::Bytes(Bytes::from_static(if from == Side::Client { b"client" } else { b"server" }))),
        _ => Err(Stop::More(0)),
    }
}
