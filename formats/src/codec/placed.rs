//! Reading and writing the fields that do not follow the one before them: values with no bytes, and fields at an
//! offset. Such a field stays in the tree where it is declared, and is written where `settle` has left its anchor.

use super::derive::Sight;
use super::function;
use super::parse::{FREE_WORK, Halt, Parser};
use super::program::Op;
use super::scope::Mark;
use super::term::{Facts, Stop, Term};
use super::write::Writer;
use midfuzz_core::Bytes;
use midfuzz_core::codec::EditError;
use midfuzz_core::format::{ElementId, Expr, Extent, Function, Kind, Stance};
use midfuzz_core::tree::{Node, Value};
use std::collections::HashSet;

/// The work that all the fields at an offset may take together, for each byte of the input.
const WORK_PER_BYTE: usize = 256;

#[derive(Default)]
pub(super) struct Placing {
    /// A field has been read at an offset.
    pub(super) any: bool,
    /// The offset and window of the next one.
    next: [usize; 3],
    /// Which were read where, in which input. Offsets may lead in a circle.
    visited: HashSet<(ElementId, *const u8)>,
    work: usize,
}

impl<'p> Parser<'p> {
    /// Adds the node of `op` if it has one. Nothing that is wrong with it makes the message unfit.
    pub(super) fn aside(&mut self, op: &'p Op, mark: Mark) -> Result<(), Halt> {
        let read = self.holds(op, &op.condition).and_then(|wanted| match &op.element.stance {
            _ if !wanted => Ok(false),
            Stance::Placed => self.placed(op, mark),
            _ => self.computed(op),
        });
        match read {
            Ok(true) => {}
            Ok(false) | Err(Halt::Unfit(_)) => self.scope.bindings.bind(op, None),
            Err(wait) => return Err(wait),
        }
        Ok(())
    }

    /// An inner struct that ends in a rest need not match its extent, so a field with a condition may find no room.
    pub(super) fn is_cut_off(&self, op: &Op, later: impl Iterator<Item = &'p Op>) -> bool {
        self.at == 8 * self.end
            && !self.open
            && op.condition.is_some()
            && op.least_bits > 0
            && self.depth > 1
            && later.last().is_some_and(|last| last.element.stance == Stance::Anchor)
    }

    fn computed(&mut self, op: &'p Op) -> Result<bool, Halt> {
        let Some(term) = &op.default else { return Ok(false) };
        let value = if let [start, end] = &op.window[..] {
            let (offset, start) = (self.amount(op, term, "offset")?, self.amount(op, start, "start")?);
            let (at, end) = (start.saturating_add(offset), self.amount(op, end, "end")?);
            if at > end || end > self.input.len() {
                return Ok(false);
            }
            self.placing.next = [at, start, end];
            Value::Int(at as i128)
        } else if matches!(op.element.kind, Kind::Bytes { .. }) {
            Value::Bytes(self.ask(op, |facts| facts.bytes(term))?)
        } else {
            Value::Int(self.ask(op, |facts| facts.int(term))?)
        };
        self.scope.push(Node::parsed(op.field.clone(), value, self.at / 8, Bytes::new()));
        Ok(true)
    }

    fn placed(&mut self, op: &'p Op, mark: Mark) -> Result<bool, Halt> {
        // Its condition may have found an earlier place of the same name.
        if self.scope.nodes[mark.nodes..].last().is_none_or(|place| place.field.element + 1 != op.field.element) {
            return Ok(false);
        }
        let [at, start, end] = self.placing.next;
        let again = !self.placing.visited.insert((op.field.element as usize, self.input[at..].as_ptr()));
        if (again && op.skippable) || self.placing.work > FREE_WORK + self.input.len() * WORK_PER_BYTE {
            return Ok(false);
        }
        self.placing.any = true;
        let outer = (self.at, self.start, self.end, self.open, self.work);
        (self.at, self.start, self.end, self.open) = (8 * at, start, end, false);
        let failure = self.spend(0, end - at).and_then(|()| self.trial(true, |parser| parser.child(op, mark)));
        self.placing.work += self.work - outer.4;
        (self.at, self.start, self.end, self.open, self.work) = outer;
        Ok(failure?.is_none())
    }
}

impl Writer<'_> {
    /// The sibling of `index` that its type has at `rank`.
    pub(super) fn sibling(&self, index: usize, rank: usize) -> Option<usize> {
        self.slots[self.slots[index].parent].children.clone().find(|&other| self.slots[other].op.rank == rank)
    }

    fn place_of(&self, placed: usize) -> Option<usize> {
        self.sibling(placed, self.slots[placed].op.rank.checked_sub(1)?)
    }

    pub(super) fn queue_placed(&mut self) {
        self.placed.sort_by_key(|&index| super::settle::is_opaque(self.slots[index].node));
        for &index in &self.placed {
            let old = self.place_of(index).map(|place| &self.slots[place].node.value);
            let old = if let Some(Value::Int(old)) = old { *old } else { -1 };
            self.waiting.entry((self.slots[index].buffer, old)).or_default().push_back(index);
        }
    }

    /// Writes the field that was read at `offset`, unless an edit has removed it.
    pub(super) fn write_at(&mut self, buffer: usize, offset: i128, coded: &mut usize) -> Result<(), EditError> {
        let Some(index) = self.waiting.get_mut(&(buffer, offset)).and_then(|queue| queue.pop_front()) else {
            return Ok(());
        };
        self.write(index, self.buffers[buffer].bytes.len(), coded)
    }

    /// A field that an edit has copied, or left with no anchor, goes at the end.
    pub(super) fn write_unanchored(&mut self, coded: &mut usize) -> Result<(), EditError> {
        let mut left: Vec<_> =
            self.waiting.iter().flat_map(|(key, queue)| queue.iter().map(|&it| (it, *key))).collect();
        left.sort_unstable();
        left.into_iter().try_for_each(|(_, (buffer, offset))| self.write_at(buffer, offset, coded))
    }

    /// The slots around `index`, from the nearest outwards.
    fn around(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&at| (at > 0).then(|| self.slots[at].parent)).skip(1)
    }

    /// The start (0) or the end (1) of the nearest extent.
    fn bound(&self, index: usize, which: usize) -> Result<Value, Stop> {
        let buffer = self.slots[index].buffer;
        for at in self.around(index).take_while(|&at| self.slots[at].buffer == buffer) {
            let slot = &self.slots[at];
            if slot.op.element.extent != Extent::Natural {
                return Ok(Value::Int([slot.bytes().start, slot.bytes().end][which] as i128));
            } else if slot.op.element.stance == Stance::Placed {
                let place = self.place_of(at).ok_or(Stop::NoPart)?;
                return Sight(self, place).value(self.slots[place].op.window.get(which).ok_or(Stop::NoPart)?);
            }
        }
        Ok(Value::Int([0, self.buffers[buffer].bytes.len()][which] as i128))
    }

    /// The item of the nearest repeat that is `index` or holds it.
    fn item_around(&self, index: usize) -> Result<usize, Stop> {
        let is_item =
            |&at: &usize| at > 0 && matches!(self.slots[self.slots[at].parent].op.element.kind, Kind::Repeat(_));
        std::iter::once(index).chain(self.around(index)).find(is_item).ok_or(Stop::NoPart)
    }

    /// The slot that a name, with any indexes and names after it, stands for.
    pub(super) fn locate(&self, from: usize, term: &Term) -> Option<usize> {
        let nth = |items: std::ops::Range<usize>, index: &Term| {
            Some(items.start + function::position(items.len(), Sight(self, from).int(index).ok()?).ok()?)
        };
        match term {
            Expr::Field(reference) => self.find(from, *reference),
            Expr::Call(Function::Item, parts) => {
                nth(self.slots[self.locate(from, &parts[0])?].children.clone(), &parts[1])
            }
            Expr::Call(Function::Member, parts) => {
                let Expr::Bytes(name) = &parts[1] else { return None };
                let mut fields = self.slots[self.locate(from, &parts[0])?].children.clone();
                fields.rfind(|&field| self.slots[field].node.name().as_bytes() == name)
            }
            Expr::Call(Function::Earlier, parts) => {
                let item = self.item_around(from).ok()?;
                nth(self.slots[self.slots[item].parent].children.start..item, &parts[0])
            }
            _ => None,
        }
    }

    /// The value of a function that depends on where `from` is written.
    pub(super) fn call(&self, from: usize, term: &Term) -> Result<Value, Stop> {
        let start = self.slots[from].bits.start;
        let number = match term {
            Expr::Call(Function::Start, _) => return self.bound(from, 0),
            Expr::Call(Function::End, _) => return self.bound(from, 1),
            Expr::Call(Function::Offset, _) => start.div_ceil(8),
            Expr::Call(Function::Bit, _) => start % 8,
            Expr::Call(Function::Index, _) => {
                let item = self.item_around(from)?;
                item - self.slots[self.slots[item].parent].children.start
            }
            _ => return Ok(self.slots[self.locate(from, term).ok_or(Stop::NoPart)?].value().clone()),
        };
        Ok(Value::Int(number as i128))
    }
}
