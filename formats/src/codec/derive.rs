//! Putting derived fields right. A length of varying width moves what follows it, and a transform changes size with
//! its content, so lengths, counts and offsets are repaired in rounds until nothing moves. Checksums come last, each
//! after those that it covers.

use super::leaf::spell;
use super::pointer::Moves;
use super::program::Program;
use super::scope::{channel_fact, exists};
use super::term::{Facts, Stop, Term};
use super::write::{Slot, Writer};
use super::{number, transform};
use midfuzz_core::Bytes;
use midfuzz_core::codec::{Check, EditError, Encoded, Layout, MAX_MESSAGE, ParseError, Spelling};
use midfuzz_core::format::{Derive, Expr, Kind, Stance, Wire};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Message, Value};
use std::ops::Range;

/// Fields that chase each other for ever are left as they stand after this many rounds, and count as wrapped.
const MAX_ROUNDS: usize = 64;

/// With `spans` false, the layout holds only the bytes.
pub(super) fn encode(program: &Program, message: &Message, spans: bool) -> Result<Layout, EditError> {
    let mut writer = Writer::new(program, message)?;
    let (mut sums, mut right) = (Vec::new(), false);
    for _ in 0..MAX_ROUNDS {
        let mut exact = true;
        let mut changed = writer.repair_values(&mut exact)?;
        if !writer.stale {
            sums = writer.order_checksums(&mut exact);
            changed |= writer.repair_checksums(&mut sums)?;
        }
        if writer.stale {
            writer.write_all()?;
        } else if !(changed && program.chained && exact) {
            right = exact;
            break;
        }
    }
    let (mut found, mut checks) = (Vec::new(), Vec::new());
    if spans {
        found.reserve(writer.slots.len());
        writer.spans(0, &mut Path::default(), &mut found);
        checks.extend(sums.into_iter().filter_map(|index| writer.check(index)));
    }
    let wrapped = !right || writer.slots.iter().any(|slot| slot.wrapped);
    Ok(Layout { encoded: Encoded { bytes: writer.buffers.swap_remove(0).bytes.into(), wrapped }, spans: found, checks })
}

/// The first formula or checksum that is wrong in a message just parsed.
pub(super) fn verify(program: &Program, message: &Message) -> Option<ParseError> {
    let mut writer = Writer::new(program, message).ok()?;
    for index in writer.repairs.clone() {
        let Slot { node, op, .. } = writer.slots[index];
        let right = match (&op.element.derive, &op.term) {
            _ if !op.element.verify => None,
            (Some(Derive::Checksum { .. }), _) => writer.checksum(index),
            (Some(Derive::Formula(_)), Some(formula)) => Sight(&writer, index).value(formula).ok(),
            _ => None,
        };
        let right = match (right, &node.value, op.wire()) {
            (None, ..) => continue,
            (Some(Value::Int(right)), _, Some(wire)) => Value::Int(number::wrap(wire, right)),
            (Some(right), ..) => right,
        };
        if right != node.value && !writer.same_digest(index, &right) {
            let outermost = std::iter::successors(Some(index), |&at| Some(writer.slots[at].parent));
            let offset = outermost.map(|at| &writer.slots[at]).find(|slot| slot.buffer == 0)?.bytes().start;
            let (found, right) = (spell(&node.value), spell(&right));
            let reason = format!("it is {found} and should be {right}; verify=\"false\" on the field accepts that");
            return Some(ParseError { path: writer.path(index), offset, reason });
        }
    }
    None
}

/// What the expressions of one slot see.
pub(super) struct Sight<'w, 'a>(pub(super) &'w Writer<'a>, pub(super) usize);

impl Facts for Sight<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        let Sight(writer, from) = *self;
        let find = |reference: &usize| writer.find(from, *reference).ok_or(Stop::Absent(*reference));
        let number = match term {
            Expr::Field(reference) => return Ok(writer.slots[find(reference)?].value().clone()),
            Expr::Exists(reference) => find(reference)
                .map(|at| &writer.slots[at])
                .is_ok_and(|it| !it.is_blank() && exists(it.op, it.node))
                .into(),
            Expr::Count(reference) => writer.count(find(reference)?),
            Expr::Offset(reference) => writer.slots[find(reference)?].bytes().start,
            Expr::Size(first, last) => {
                writer.span(&writer.run(from, (*first, *last)).ok_or(Stop::Absent(*first))?).len()
            }
            Expr::Call(..) => return writer.call(from, term),
            _ => {
                let variables = writer.slots[from].variables.as_ref().unwrap_or(&writer.message.variables);
                return channel_fact(variables, writer.message.from, term);
            }
        };
        Ok(Value::Int(number as i128))
    }
}

impl Writer<'_> {
    /// The key of a transform. It is empty if there is none, or if an edit has taken its field away.
    pub(super) fn key(&self, index: usize) -> Bytes {
        self.slots[index].op.term.as_ref().and_then(|key| Sight(self, index).bytes(key).ok()).unwrap_or_default()
    }

    pub(super) fn find(&self, from: usize, reference: usize) -> Option<usize> {
        let head = self.links[self.slots[from].links + reference]?;
        self.slots[from].op.references[reference].name[1..].iter().try_fold(head, |at, word| {
            self.slots[at].children.clone().rfind(|&child| self.slots[child].node.name() == word)
        })
    }

    /// The neighbours of `index` for which `belongs` holds, and itself.
    fn widen(&self, mut run: Range<usize>, belongs: impl Fn(&Slot) -> bool) -> Range<usize> {
        let parent = &self.slots[self.slots[run.start].parent];
        if run.start > 0 && !matches!(parent.op.element.kind, Kind::Repeat(_)) {
            run.start -= self.slots[parent.children.start..run.start].iter().rev().take_while(|it| belongs(it)).count();
            run.end += self.slots[run.end..parent.children.end].iter().take_while(|it| belongs(it)).count();
        }
        run
    }

    /// The siblings from one reference to another, with any of them that an edit has doubled or moved outwards.
    fn run(&self, from: usize, (first, last): (usize, usize)) -> Option<Range<usize>> {
        let (start, end) = (self.find(from, first), self.find(from, last));
        let rank = |found: Option<usize>, reference: usize| match found {
            Some(found) => Some(self.slots[found].op.rank),
            None => self.slots[from].op.references[reference].targets.first().map(|&id| self.program.ops[id].rank),
        };
        let ranks = rank(start, first)?..=rank(end, last)?;
        let start = start.or(end)?;
        let end = end.filter(|&end| end > 0 && self.slots[end].parent == self.slots[start].parent).unwrap_or(start);
        Some(self.widen(start.min(end)..start.max(end) + 1, |slot| ranks.contains(&slot.op.rank)))
    }

    fn span(&self, run: &Range<usize>) -> Range<usize> {
        self.slots[run.start].bytes().start..self.slots[run.end - 1].bytes().end
    }

    pub(super) fn count(&self, index: usize) -> usize {
        let items = self.slots[index].node.children().iter();
        let on_wire = items.filter(|item| !matches!(&item.hold, Hold::Raw(bytes) if bytes.is_empty()));
        if self.slots[index].is_blank() { 0 } else { on_wire.count() }
    }

    /// One round over all but the checksums. True if anything changed.
    fn repair_values(&mut self, exact: &mut bool) -> Result<bool, EditError> {
        let (mut wanted, mut moves) = (Vec::with_capacity(self.repairs.len()), None);
        let mut widths = Vec::new();
        for &index in &self.repairs {
            let (slot, facts) = (&self.slots[index], Sight(self, index));
            let op = slot.op;
            wanted.extend(self.tlv_lengths(index));
            for (reference, term, counted) in [(op.length_field, &op.size, false), (op.count_field, &op.term, true)] {
                let (Some(reference), Some(term)) = (reference, term) else { continue };
                let amount = if counted { self.count(index) } else { slot.bits.len().div_ceil(8) };
                let solved = self.find(index, reference).zip(facts.solve(term, reference, amount as i128));
                if let Some((field, (value, whole))) = solved {
                    *exact &= whole || !self.slots[field].follows();
                    let copies = self.widen(field..field + 1, |it| std::ptr::eq(it.op, self.slots[field].op));
                    wanted.push((copies, Value::Int(value)));
                }
            }
            if op.inverts {
                let found = self.inverses(index, &mut moves, exact);
                wanted.extend(found.into_iter().map(|(field, value)| (field..field + 1, value)));
            }
            if let (Some(most), Some(size)) = (slot.stated_width(), &op.size) {
                widths.extend(facts.int(size).ok().map(|size| (index, size.clamp(0, most as i128) as usize)));
            }
            let value = match (&op.element.derive, &op.element.kind, &slot.node.value) {
                _ if matches!(op.element.stance, Stance::Value { .. }) => {
                    op.default.as_ref().and_then(|value| facts.value(value).ok())
                }
                (Some(Derive::Formula(_)), ..) if self.is_left_alone(index) => Some(slot.node.value.clone()),
                (Some(Derive::Formula(_)), ..) => op.term.as_ref().and_then(|formula| facts.value(formula).ok()),
                (Some(Derive::Pointer { .. }), _, Value::Int(old)) => {
                    let base = op.covers.first().and_then(|(base, _)| self.find(index, *base));
                    moves.get_or_insert_with(|| Moves::new(self)).follow(self, index, base, *old).map(Value::Int)
                }
                (_, Kind::Padding { fill, .. }, Value::Bytes(old)) => {
                    let size = op.size.as_ref().and_then(|size| facts.int(size).ok());
                    let size = size.map(|size| size.clamp(0, MAX_MESSAGE as i128) as usize);
                    size.map(|size| {
                        Value::Bytes(if size == old.len() { old.clone() } else { vec![*fill; size].into() })
                    })
                }
                _ => None,
            };
            wanted.extend(value.map(|value| (index..index + 1, value)));
        }
        for (index, width) in widths {
            let slot = &mut self.slots[index];
            let now = slot.width.replace(width).unwrap_or(slot.bytes().len());
            self.stale |= now != width;
        }
        // Where one field states the size of several, it follows the one that changed.
        wanted.sort_by_key(|(slots, value)| (slots.start, *value == self.slots[slots.start].node.value));
        wanted.dedup_by_key(|(slots, _)| slots.start);
        let mut changed = false;
        for (slots, value) in wanted {
            for index in slots {
                changed |= self.set(index, value.clone())?;
            }
        }
        Ok(changed)
    }

    /// Whether a field that may have been wrong in the input stays so, as nothing that it depends on has changed.
    fn is_left_alone(&self, index: usize) -> bool {
        let Slot { node, op, .. } = self.slots[index];
        if op.element.verify || node.source.is_none() {
            return false;
        }
        let offset = |at: usize| self.slots[at].node.source.as_ref().map(|source| source.offset);
        let kept = |run: &Range<usize>| {
            let unchanged = |at: usize| at == index || self.is_as_parsed(at);
            let in_order = |at| {
                offset(at) < offset(at + 1)
                    || self.slots[at].bits.len() < 8
                    || !self.slots[at].bits.end.is_multiple_of(8)
            };
            run.clone().all(unchanged) && (run.start..run.end - 1).all(in_order)
        };
        let Some(formula) = &op.term else { return self.covered(index).iter().all(kept) };
        !super::term::any(formula, &mut |part| match part {
            Expr::Size(first, last) => !self.run(index, (*first, *last)).is_some_and(|run| kept(&run)),
            Expr::Offset(at) => self.find(index, *at).is_none_or(|at| offset(at) != Some(self.slots[at].bytes().start)),
            Expr::Field(at) | Expr::Count(at) | Expr::Exists(at) => {
                self.find(index, *at).is_some_and(|at| !self.is_as_parsed(at))
            }
            _ => false,
        })
    }

    /// The runs of siblings that a checksum covers.
    fn covered(&self, index: usize) -> Vec<Range<usize>> {
        let slot = &self.slots[index];
        if slot.op.covers.is_empty() {
            let first_copy = self.widen(index..index + 1, |it| std::ptr::eq(it.op, slot.op)).start;
            return Some(self.slots[slot.parent].children.start..first_copy)
                .into_iter()
                .filter(|it| !it.is_empty())
                .collect();
        }
        slot.op.covers.iter().filter_map(|&ends| self.run(index, ends)).collect()
    }

    /// The checksums to compute, each after those that it covers. Two that cover each other cannot both be right.
    fn order_checksums(&self, exact: &mut bool) -> Vec<usize> {
        let place = |index: usize| (self.slots[index].buffer, self.slots[index].bytes().start);
        let mut sums = self.repairs.clone();
        sums.retain(|&index| self.slots[index].op.summer.is_some() && self.slots[index].follows());
        sums.sort_by_key(|&index| place(index));
        let (mut order, mut entered, mut done) = (Vec::new(), vec![false; sums.len()], vec![false; sums.len()]);
        let mut stack: Vec<_> = (0..sums.len()).rev().map(|nth| (nth, false)).collect();
        while let Some((nth, leaving)) = stack.pop() {
            if leaving {
                done[nth] = true;
                order.push(sums[nth]);
            } else if std::mem::replace(&mut entered[nth], true) {
                *exact &= done[nth];
            } else {
                stack.push((nth, true));
                for run in self.covered(sums[nth]) {
                    let (buffer, span) = (self.slots[run.start].buffer, self.span(&run));
                    let [first, end] =
                        [span.start, span.end].map(|at| sums.partition_point(|&it| place(it) < (buffer, at)));
                    stack
                        .extend((first..end).filter(|&inner| inner != nth && !done[inner]).map(|inner| (inner, false)));
                }
            }
        }
        order
    }

    /// Leaves in `sums` those that are right. True if anything changed.
    fn repair_checksums(&mut self, sums: &mut Vec<usize>) -> Result<bool, EditError> {
        let mut changed = false;
        for index in std::mem::take(sums) {
            let Some(right) = self.checksum(index) else { continue };
            let node = self.slots[index].node;
            let was_right = right == node.value || self.same_digest(index, &right);
            let kept = was_right || self.is_left_alone(index);
            changed |= self.set(index, if kept { node.value.clone() } else { right })?;
            sums.extend((was_right || !kept).then_some(index));
        }
        Ok(changed)
    }

    /// Whether a digest in hex differs from the node's only by letter case.
    fn same_digest(&self, index: usize, right: &Value) -> bool {
        let Slot { node, op, .. } = self.slots[index];
        matches!((&op.element.derive, &node.value, right),
            (Some(Derive::Checksum { hex: Some(_), .. }), Value::Bytes(old), Value::Bytes(new)) if old.eq_ignore_ascii_case(new))
    }

    fn checksum(&mut self, index: usize) -> Option<Value> {
        let (slot, runs) = (&self.slots[index], self.covered(index));
        let (op, buffer, own, start) = (slot.op, slot.buffer, slot.bytes(), slot.bits.start);
        let saved = self.buffers[buffer].bytes[own.clone()].to_vec();
        match op.wire() {
            Some(Wire::Fixed { bits, lsb_first, .. }) if slot.bits.len() == bits as usize => {
                number::put_bits(&mut self.buffers[buffer].bytes, start, bits, false, lsb_first, 0);
            }
            _ => self.buffers[buffer].bytes[own.clone()].fill(0),
        }
        let parts: Vec<_> =
            runs.iter().map(|run| &self.buffers[self.slots[run.start].buffer].bytes[self.span(run)]).collect();
        let sum = op
            .summer
            .as_ref()
            .and_then(|it| if let [only] = parts[..] { it.sum(only) } else { it.sum(&parts.concat()) });
        self.buffers[buffer].bytes[own].copy_from_slice(&saved);
        Some(match (sum?, &op.element.derive) {
            (Value::Bytes(digest), Some(Derive::Checksum { hex: Some(upper), .. })) => {
                Value::Bytes(transform::hex(&digest, *upper).into())
            }
            (sum, _) => sum,
        })
    }

    /// `None` for a checksum that a program with no parser could not repair.
    fn check(&self, index: usize) -> Option<Check> {
        let (slot, runs) = (&self.slots[index], self.covered(index));
        let outside = slot.buffer == 0 && runs.iter().all(|run| self.slots[run.start].buffer == 0);
        let whole = slot.bits.len() == 8 * slot.bytes().len();
        let spelling = match (slot.op.wire(), &slot.op.element.derive) {
            _ if !outside || !whole || slot.node.hold != Hold::Free => return None,
            (Some(Wire::Fixed { little: true, .. }), _) => Spelling::LittleEndian,
            (Some(Wire::Text { radix: 16, upper, .. }), _) | (_, &Some(Derive::Checksum { hex: Some(upper), .. })) => {
                Spelling::Hex { upper }
            }
            (Some(Wire::Text { .. }), _) => Spelling::Decimal,
            _ => Spelling::BigEndian,
        };
        let covers = runs.iter().map(|run| self.span(run)).collect();
        Some(Check { algorithm: slot.op.summer.as_ref()?.algorithm, at: slot.bytes(), covers, spelling })
    }
}
