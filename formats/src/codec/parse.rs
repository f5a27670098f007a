//! Bytes to a tree: the position, extents and limits. `container` and `leaf` read what lies within an extent.

use super::placed::Placing;
use super::program::{Op, Program};
use super::resume::{STRIDE, Skim};
use super::scope::Scope;
use super::term::{Facts, Stop, Term};
use super::{MAX_DEPTH, message_name};
use midfuzz_core::codec::{MAX_MESSAGE, ParseError, Parsed, Variables};
use midfuzz_core::format::{Derive, Expr, Function, Kind};
use midfuzz_core::path::{Path, Segment};
use midfuzz_core::text::quote;
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_core::{Bytes, Name, Side};
use std::borrow::Cow;

const MAX_NODES: usize = 1 << 22;
/// Work is one for each byte searched and this much for each element tried.
const ELEMENT_WORK: usize = 16;
pub(super) const FREE_WORK: usize = ELEMENT_WORK << 18;
const WORK_PER_BYTE: usize = ELEMENT_WORK * 64;

pub(super) enum Halt {
    /// The input must reach here before it is known where the field ends.
    More(usize),
    /// The field itself reaches at least to here.
    Short(usize),
    Unfit(Box<Failure>),
}

pub(super) struct Failure {
    /// From the field outwards.
    pub(super) path: Vec<Segment>,
    pub(super) offset: usize,
    pub(super) reason: Cow<'static, str>,
    /// A limit was passed, so no other branch is tried.
    pub(super) fatal: bool,
}

pub(super) struct Parser<'p> {
    pub(super) scope: Scope<'p>,
    /// The message, or the content of the transform that is being read.
    pub(super) input: Bytes,
    /// In bits.
    pub(super) at: usize,
    /// The start of the nearest extent.
    pub(super) start: usize,
    /// The end of the nearest extent, and whether bytes may yet come after it.
    pub(super) end: usize,
    pub(super) open: bool,
    /// Where the nearest struct starts.
    pub(super) struct_start: usize,
    pub(super) notes: Notes,
    pub(super) skim: Option<Skim<'p>>,
    pub(super) depth: usize,
    pub(super) trials: usize,
    pub(super) work: usize,
    pub(super) placing: Placing,
    /// The most bytes, decoded ones too, that have been looked at.
    reach: usize,
    pub(super) decoded: usize,
    pub(super) empty_items: usize,
}

/// What a failed trial must take back, beside nodes and variables.
#[derive(Clone, Default)]
pub(super) struct Notes {
    pub(super) name: Option<Name>,
    pub(super) destructive: bool,
    to_verify: bool,
    nodes: usize,
}

pub(super) fn parse<'p>(
    program: &'p Program,
    skim: Option<Skim<'p>>,
    variables: &mut Variables,
    from: Side,
    input: &Bytes,
    last: bool,
) -> Parsed {
    let mut parser = Parser {
        scope: Scope::new(program, variables.clone(), from),
        input: input.clone(),
        at: 0,
        start: 0,
        end: input.len(),
        open: !last,
        struct_start: 0,
        notes: Notes::default(),
        skim,
        depth: 0,
        trials: 0,
        work: 0,
        placing: Placing::default(),
        reach: 0,
        decoded: 0,
        empty_items: 0,
    };
    let outcome = parser.node(&program.ops[program.root]).and_then(|tree| match parser.byte()? {
        0 if !last && input.is_empty() => Err(Halt::More(1)),
        0 => Err(parser.unfit("the format takes none of these bytes")),
        used if used > MAX_MESSAGE => Err(parser.too_large()),
        used => Ok((tree, used)),
    });
    let failure = match outcome {
        Ok(_) | Err(Halt::Unfit(_)) if parser.skim.as_ref().is_some_and(|skim| skim.jumped) => {
            return parse(program, None, variables, from, input, last);
        }
        Ok((tree, used)) => {
            let Notes { name, destructive, to_verify, .. } = parser.notes;
            let tree = if parser.placing.any { super::settle::settle(program, tree) } else { tree };
            let name = name.unwrap_or_else(|| tree.name().clone());
            let message = Message { name, from, tree, variables: variables.clone(), destructive };
            if let Some(error) = to_verify.then(|| super::derive::verify(program, &message)).flatten() {
                return Parsed::Unfit(error);
            }
            *variables = parser.scope.variables;
            return Parsed::Message { message, used };
        }
        Err(Halt::More(at_least) | Halt::Short(at_least)) => {
            return Parsed::More { at_least: at_least.min(MAX_MESSAGE).max(input.len() + 1) };
        }
        Err(Halt::Unfit(failure)) => *failure,
    };
    let path = Path(failure.path.into_iter().rev().collect());
    Parsed::Unfit(ParseError { path, offset: failure.offset, reason: failure.reason.into() })
}

pub(super) struct Sight<'a, 'p>(&'a Parser<'p>, &'a Op);

impl Facts for Sight<'_, '_> {
    fn fact(&self, term: &Term) -> Result<Value, Stop> {
        let Sight(parser, op) = self;
        let rest = parser.rest();
        match term {
            Expr::Call(Function::Start, _) => Ok(Value::Int(parser.start as i128)),
            Expr::Call(Function::Offset, _) => Ok(Value::Int(parser.at.div_ceil(8) as i128)),
            Expr::Call(Function::Bit, _) => Ok(Value::Int((parser.at % 8) as i128)),
            Expr::Call(Function::End, _) if !parser.open => Ok(Value::Int(parser.end as i128)),
            Expr::Remaining | Expr::Call(Function::End, _) if parser.open => Err(Stop::More(parser.end + 1)),
            Expr::Remaining => Ok(Value::Int(rest.len() as i128)),
            Expr::Peek(ahead) => {
                let ahead = u32::try_from(self.int(ahead)?).map_err(|_| Stop::Bad("peek() is out of range"))? as usize;
                match rest.get(ahead) {
                    None if parser.open => Err(Stop::More(parser.at / 8 + ahead + 1)),
                    byte => Ok(Value::Int(byte.map_or(-1, |&byte| byte.into()))),
                }
            }
            Expr::Sees(source) => match op.sights.iter().find(|it| it.source == *source).map(|it| it.starts(rest)) {
                Some(None) if parser.open => Err(Stop::More(parser.end + 1)),
                seen => Ok(Value::Int((seen == Some(Some(true))).into())),
            },
            Expr::Find(wanted) => match memchr::memmem::find(rest, &self.bytes(wanted)?) {
                None if parser.open => Err(Stop::More(parser.end + 1)),
                found => Ok(Value::Int(found.map_or(-1, |at| at as i128))),
            },
            _ => parser.scope.fact(op, term),
        }
    }
}

impl<'p> Parser<'p> {
    pub(super) fn unfit(&self, reason: impl Into<Cow<'static, str>>) -> Halt {
        Halt::Unfit(Box::new(Failure { path: Vec::new(), offset: self.at / 8, reason: reason.into(), fatal: false }))
    }

    pub(super) fn limit(&self, reason: String) -> Halt {
        Halt::Unfit(Box::new(Failure { path: Vec::new(), offset: self.at / 8, reason: reason.into(), fatal: true }))
    }

    fn too_large(&self) -> Halt {
        self.unfit(format!("the message would pass the limit of {} MiB", MAX_MESSAGE >> 20))
    }

    pub(super) fn rest(&self) -> &[u8] {
        &self.input[self.at / 8..self.end]
    }

    /// The position, which must be at the start of a byte.
    pub(super) fn byte(&self) -> Result<usize, Halt> {
        match self.at % 8 {
            0 => Ok(self.at / 8),
            over => Err(self.unfit(format!("the bit fields before this end {over} bits into a byte"))),
        }
    }

    pub(super) fn need(&self, size: usize) -> Result<(), Halt> {
        let (left, end) = (self.rest().len(), (self.at / 8).saturating_add(size));
        if size <= left {
            Ok(())
        } else if !self.open {
            Err(self.unfit(format!("needs {size} byte{}, and has {left}", if size == 1 { "" } else { "s" })))
        } else {
            Err(if end > MAX_MESSAGE { self.too_large() } else { Halt::Short(end) })
        }
    }

    pub(super) fn at_end(&self) -> Result<bool, Halt> {
        let ended = self.at == self.end * 8;
        if ended && self.open { Err(Halt::More(self.end + 1)) } else { Ok(ended) }
    }

    /// Whether `bytes` come next. It waits for more input only while they still might.
    pub(super) fn sees(&self, bytes: &[u8]) -> Result<bool, Halt> {
        self.byte()?;
        let rest = self.rest();
        if self.open && rest.len() < bytes.len() && bytes.starts_with(rest) {
            return Err(Halt::More(self.end + 1));
        }
        Ok(rest.starts_with(bytes))
    }

    pub(super) fn skip(&mut self, bytes: &[u8]) -> Result<bool, Halt> {
        let seen = self.sees(bytes)?;
        self.at += usize::from(seen) * 8 * bytes.len();
        Ok(seen)
    }

    /// Keeps the time taken in proportion to the bytes looked at, whatever the trials do.
    pub(super) fn spend(&mut self, work: usize, ahead: usize) -> Result<(), Halt> {
        self.work += work;
        self.reach = self.reach.max(self.at / 8 + ahead);
        if self.work
            > FREE_WORK + self.scope.program.ops.len() * ELEMENT_WORK + (self.reach + self.decoded) * WORK_PER_BYTE
        {
            return Err(
                self.limit("too many branches were tried; choose by value, or start each with a constant".into())
            );
        }
        Ok(())
    }

    pub(super) fn ask<T>(&self, op: &Op, question: impl FnOnce(Sight) -> Result<T, Stop>) -> Result<T, Halt> {
        question(Sight(self, op)).map_err(|stop| match stop {
            Stop::More(at_least) => Halt::More(at_least),
            Stop::Bad(why) => self.unfit(why),
            Stop::NoPart => self.unfit("an expression asks for an item or a field that is not there"),
            Stop::Absent(index) => {
                self.unfit(format!("`{}` is not in this message", op.references[index].name.join(".")))
            }
        })
    }

    /// True if there is no test.
    pub(super) fn holds(&self, op: &Op, test: &Option<Term>) -> Result<bool, Halt> {
        test.as_ref().map_or(Ok(true), |test| self.ask(op, |facts| facts.holds(test)))
    }

    pub(super) fn amount(&self, op: &Op, term: &Term, what: &str) -> Result<usize, Halt> {
        match self.ask(op, |facts| facts.int(term))? {
            amount if amount < 0 => Err(self.unfit(format!("the {what} is {amount}"))),
            amount => Ok(amount.try_into().unwrap_or(usize::MAX)),
        }
    }

    /// The size of the content of `op`, where that is known before it is read.
    fn extent(&mut self, op: &Op) -> Result<Option<usize>, Halt> {
        if let Some(size) = &op.size {
            let size = self.amount(op, size, "size")?;
            self.byte()?;
            self.need(size).map(|()| Some(size))
        } else if let Some(pattern) = &op.pattern {
            self.byte()?;
            let scan = pattern.scan(self.rest(), self.recall(op, self.at));
            self.spend(scan.read, scan.read)?;
            if scan.read >= STRIDE {
                self.note(op, self.at, scan.mark());
            }
            if scan.open && self.open {
                return Err(Halt::More(self.end + 1));
            }
            scan.matched.map(Some).ok_or_else(|| self.unfit("the bytes do not match the pattern"))
        } else if let Some(delimiter) = op.delimiter().filter(|_| !matches!(op.element.kind, Kind::Repeat(_))) {
            self.byte()?;
            let searched = self.recall(op, self.at).map_or(0, |[searched, ..]| searched);
            let found = memchr::memmem::find(&self.rest()[searched..], delimiter).map(|at| searched + at);
            let read = found.unwrap_or(self.rest().len());
            self.spend(read, read)?;
            if read >= STRIDE {
                self.note(op, self.at, [read.saturating_sub(delimiter.len()), 0, 0]);
            }
            match found {
                None if self.open => Err(Halt::More(self.end + 1)),
                None => Err(self.unfit(format!("no {} ends it", quote(delimiter, 16)))),
                found => Ok(found),
            }
        } else {
            Ok(None)
        }
    }

    /// Is called before each node is read.
    pub(super) fn count_node(&mut self) -> Result<(), Halt> {
        self.spend(ELEMENT_WORK, 0)?;
        self.notes.nodes += 1;
        if self.depth >= MAX_DEPTH || self.notes.nodes > MAX_NODES {
            return Err(self.limit(format!("the message passes the limit of {MAX_DEPTH} levels or {MAX_NODES} fields")));
        }
        Ok(())
    }

    pub(super) fn node(&mut self, op: &'p Op) -> Result<Node, Halt> {
        self.count_node()?;
        self.refuse_other_constant(op)?;
        let (start, outer) = (self.at, (self.end, self.open));
        self.open &= !op.element.eager;
        let extent = self.extent(op).inspect_err(|_| self.open = outer.1)?;
        let outer_start = self.start;
        if let Some(size) = extent {
            (self.start, self.end, self.open) = (start / 8, start / 8 + size, false);
        }
        self.depth += 1;
        let value = match op.element.kind.group() {
            Some(_) if op.element.grammar => self.rule(op, extent.is_some()),
            Some(_) => self.container(op),
            None => self.leaf(op, extent.is_some()),
        };
        self.depth -= 1;
        let (end, left) = (self.end, self.rest().len());
        (self.start, (self.end, self.open)) = (outer_start, outer);
        let value = value?;
        if extent.is_some() {
            if left > 0 {
                return Err(self.unfit(format!("{left} bytes are left over")));
            }
            self.at = 8 * (end + op.delimiter().map_or(0, Bytes::len));
        }
        Ok(self.finished(op, value, start))
    }

    /// The node that reaches from the bit `start` to here.
    pub(super) fn finished(&mut self, op: &Op, value: Value, start: usize) -> Node {
        self.notes.destructive |= op.element.destructive;
        self.notes.to_verify |=
            op.element.verify && matches!(op.element.derive, Some(Derive::Formula(_) | Derive::Checksum { .. }));
        if let (Kind::Choice { inline: true, .. }, Value::Children(branch)) = (&op.element.kind, &value) {
            return branch[0].clone();
        }
        let node = Node::parsed(op.field.clone(), value, start / 8, self.input.slice(start / 8..self.at.div_ceil(8)));
        if op.element.names_message {
            self.notes.name = self.notes.name.take().or_else(|| message_name(op, &node));
        }
        node
    }
}
