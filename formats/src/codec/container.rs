//! Reading the fields that have children, and the trials that some of them make.

use super::parse::{Failure, Halt, Parser};
use super::program::Op;
use super::resume::STRIDE;
use super::scope::Mark;
use super::term::Facts;
use super::transform;
use midfuzz_core::format::{Coding, Extent, Kind, Repeat, Stance};
use midfuzz_core::path::Segment;
use midfuzz_core::text::quote;
use midfuzz_core::tree::Value;
use std::sync::Arc;

const MAX_EMPTY_ITEMS: usize = 1 << 16;
/// For all the transforms of one message together.
const MAX_DECODED: usize = 32 << 20;

impl<'p> Parser<'p> {
    /// Parses one more child of the node that started at `mark`.
    pub(super) fn child(&mut self, op: &'p Op, mark: Mark) -> Result<(), Halt> {
        let node = self.node(op).map_err(|halt| self.inside(op, mark, halt))?;
        self.scope.push(node);
        Ok(())
    }

    pub(super) fn inside(&self, op: &Op, mark: Mark, mut halt: Halt) -> Halt {
        if let Halt::Unfit(failure) = &mut halt
            && !matches!(op.element.kind, Kind::Choice { inline: true, .. } | Kind::Check(_) | Kind::Set { .. })
        {
            let nth = self.scope.nodes[mark.nodes..].iter().filter(|node| *node.name() == op.field.name).count() as u32;
            failure.path.push(Segment { name: op.field.name.clone(), nth });
        }
        halt
    }

    /// Runs `attempt`. If the bytes do not fit, nothing has changed and the answer says why.
    /// Passing a limit ends the whole message, unless the trial is `forgiving`.
    pub(super) fn trial(
        &mut self,
        forgiving: bool,
        attempt: impl FnOnce(&mut Self) -> Result<(), Halt>,
    ) -> Result<Option<Box<Failure>>, Halt> {
        let (mark, before) = (self.scope.mark(), (self.at, self.notes.clone(), self.scope.variables.clone()));
        self.trials += 1;
        let outcome = attempt(self);
        self.trials -= 1;
        match outcome {
            Err(Halt::Unfit(failure)) if forgiving || !failure.fatal => {
                self.scope.close(mark);
                (self.at, self.notes, self.scope.variables) = before;
                Ok(Some(failure))
            }
            Err(Halt::Short(at_least)) => Err(Halt::More(at_least)),
            outcome => outcome.map(|()| None),
        }
    }

    /// Whether the next byte alone shows that a trial of `op` would fail.
    pub(super) fn rules_out(&self, op: &Op) -> bool {
        let next = self.rest().first().filter(|_| self.at.is_multiple_of(8));
        op.starts.as_ref().zip(next).is_some_and(|(starts, &next)| !starts[usize::from(next)])
    }

    /// Adds to a wait the bits that must come after what is waited for. In a trial they may never come.
    fn and_then(&self, halt: Halt, bits: impl FnOnce() -> usize) -> Halt {
        match halt {
            Halt::Short(at_least) if self.trials == 0 => Halt::Short(at_least.saturating_add(bits() / 8)),
            halt => halt,
        }
    }

    pub(super) fn container(&mut self, op: &'p Op) -> Result<Value, Halt> {
        if op.element.markup.is_some() {
            return self.document(op);
        }
        let (mark, outer) = (self.scope.mark(), (self.struct_start, self.scope.items.clone()));
        let outcome = match &op.element.kind {
            Kind::Repeat(repeat) => self.repeat(op, repeat, mark),
            Kind::Choice { .. } => self.choice(op, mark),
            Kind::Transform { coding, .. } => self.transform(op, *coding, mark),
            Kind::Optional { .. } => self.optional(op, mark),
            _ if let Extent::Tlv(tlv) = op.element.extent => self.tlv(op, tlv, mark),
            _ => {
                self.struct_start = self.at / 8;
                self.fields(op, mark)
            }
        };
        (self.struct_start, self.scope.items) = outer;
        let children = self.scope.close(mark);
        outcome.map(|()| Value::Children(Arc::new(children)))
    }

    fn fields(&mut self, parent: &'p Op, mark: Mark) -> Result<(), Halt> {
        self.run(self.scope.program.children(parent), mark)
    }

    pub(super) fn run(&mut self, mut fields: impl Iterator<Item = &'p Op> + Clone, mark: Mark) -> Result<(), Halt> {
        while let Some(op) = fields.next() {
            if !matches!(op.element.stance, Stance::InLine | Stance::Rest) {
                self.aside(op, mark)?;
                continue;
            }
            if self.is_cut_off(op, fields.clone())
                || !self.holds(op, &op.condition).map_err(|halt| self.inside(op, mark, halt))?
            {
                self.scope.bindings.bind(op, None);
                continue;
            }
            match (&op.element.kind, &op.term) {
                (Kind::Set { variable, .. }, Some(value)) => {
                    let value = self.ask(op, |facts| facts.value(value))?;
                    self.scope.variables.set(variable, value);
                }
                (Kind::Check(_), test) if self.holds(op, test)? => {}
                (Kind::Check(_), _) => return Err(self.unfit(format!("`{}` does not hold", op.field.name))),
                _ => self.child(op, mark).map_err(|halt| {
                    let later = fields.clone().filter(|later| later.condition.is_none());
                    self.and_then(halt, || later.fold(0, |sum: usize, later| sum.saturating_add(later.least_bits)))
                })?,
            }
        }
        Ok(())
    }

    fn optional(&mut self, op: &'p Op, mark: Mark) -> Result<(), Halt> {
        if op.term.is_none() && !self.at_end()? {
            self.trial(false, |parser| parser.fields(op, mark))?;
        } else if op.term.is_some() && self.holds(op, &op.term)? {
            self.fields(op, mark)?;
        }
        Ok(())
    }

    fn choice(&mut self, op: &'p Op, mark: Mark) -> Result<(), Halt> {
        let selector = op.term.as_ref().map(|on| self.ask(op, |facts| facts.value(on))).transpose()?;
        // Content that passes a limit can still be carried as it is.
        let forgiving = !self.open && self.scope.program.children(op).last().is_some_and(Op::takes_anything);
        let mut farthest: Option<Box<Failure>> = None;
        for (index, branch) in self.scope.program.children(op).enumerate() {
            if selector.as_ref().map_or_else(|| self.rules_out(branch), |value| !op.takes(index, value))
                || !self.holds(branch, &branch.condition)?
            {
                continue;
            }
            if selector.is_some() {
                return self.child(branch, mark);
            }
            let Some(failure) = self.trial(forgiving, |parser| parser.child(branch, mark))? else { return Ok(()) };
            if failure.offset > self.at / 8 && farthest.as_deref().is_none_or(|best| best.offset < failure.offset) {
                farthest = Some(failure);
            }
        }
        Err(match (farthest, selector) {
            (Some(failure), _) => Halt::Unfit(failure),
            (_, Some(Value::Int(value))) => self.unfit(format!("no branch is for {value}")),
            (_, Some(Value::Bytes(bytes))) => self.unfit(format!("no branch is for {}", quote(&bytes, 32))),
            _ => self.unfit(format!("no branch fits {}", quote(&self.rest()[..self.rest().len().min(1)], 1))),
        })
    }

    fn repeat(&mut self, op: &'p Op, repeat: &Repeat, mark: Mark) -> Result<(), Halt> {
        let item = &self.scope.program.ops[self.scope.program.groups[repeat.group][0]];
        let count = op.term.as_ref().map(|count| self.amount(op, count, "count")).transpose()?;
        let (stated, unbound) =
            (count.is_some() || op.last.is_some() || op.delimiter().is_some(), self.scope.bindings.mark());
        // An item that sets a variable cannot be jumped over.
        let (first, variables) =
            (self.at, self.skim.as_ref().filter(|_| op.skippable).map(|_| self.scope.variables.clone()));
        let (settled, mut noted) = (self.jump(op), self.at);
        for nth in settled..count.unwrap_or(usize::MAX) {
            if self.at - noted >= 8 * STRIDE && variables.as_ref() == Some(&self.scope.variables) {
                noted = self.at;
                self.note(op, first, [self.at, nth, 0]);
            }
            self.scope.items = mark.nodes..self.scope.nodes.len();
            let (start, separator) = (self.at, repeat.separator.as_ref().filter(|_| nth > 0 || repeat.leading));
            let ended = match (op.delimiter(), separator) {
                (Some(end), _) if self.skip(end)? => true,
                (_, Some(separator)) if !stated => !self.sees(separator)?,
                _ => !stated && self.at_end()?,
            };
            let next = |parser: &mut Self| match separator {
                Some(separator) if !parser.skip(separator)? => {
                    Err(parser.unfit(format!("expected {}", quote(separator, 16))))
                }
                _ => parser.child(item, mark),
            };
            if ended
                || (repeat.trial
                    && ((separator.is_none() && self.rules_out(item)) || self.trial(false, next)?.is_some()))
            {
                break;
            } else if !repeat.trial {
                let later = count.map_or(0, |count| count - nth - 1);
                next(self).map_err(|halt| self.and_then(halt, || later.saturating_mul(item.least_bits)))?;
            }
            if op.last.is_some() && self.holds(op, &op.last)? {
                break;
            }
            self.scope.bindings.undo(unbound);
            // An empty item would come again for ever, unless a count or a separator stops it.
            if self.at == start && count.is_none() && repeat.separator.is_none() {
                self.scope.nodes.pop();
                return if stated { Err(self.unfit("an item is empty, so the items never end")) } else { Ok(()) };
            }
            self.empty_items += usize::from(self.at == start);
            if self.empty_items > MAX_EMPTY_ITEMS {
                return Err(self.limit(format!("the message passes the limit of {MAX_EMPTY_ITEMS} empty items")));
            }
        }
        Ok(())
    }

    fn transform(&mut self, op: &'p Op, coding: Coding, mark: Mark) -> Result<(), Halt> {
        let (start, coded, name) = (self.byte()?, self.take_rest()?, transform::name(coding));
        self.at = start * 8;
        self.spend(coded.len(), coded.len())?;
        let key = op.term.as_ref().map(|key| self.ask(op, |facts| facts.bytes(key))).transpose()?.unwrap_or_default();
        let content = transform::decode(coding, &key, &coded, MAX_DECODED.saturating_sub(self.decoded));
        let content = content.map_err(|why| self.unfit(format!("it is not {name}: {why}")))?;
        self.decoded += content.len();
        if self.decoded > MAX_DECODED {
            return Err(self.limit(format!("the decoded content passes the limit of {} MiB", MAX_DECODED >> 20)));
        }
        let outer = (std::mem::replace(&mut self.input, content.into()), self.end);
        (self.at, self.start, self.end, self.struct_start) = (0, 0, self.input.len(), 0);
        let mut outcome = self.fields(op, mark).and_then(|()| match self.rest().len() {
            0 => Ok(()),
            left => Err(self.unfit(format!("{left} bytes are left over"))),
        });
        (self.input, self.end) = outer;
        self.at = self.end * 8;
        if let Err(Halt::Unfit(failure)) = &mut outcome {
            failure.reason = format!("{} (at byte {} of the {name} content)", failure.reason, failure.offset).into();
            failure.offset = start;
        }
        outcome
    }
}
