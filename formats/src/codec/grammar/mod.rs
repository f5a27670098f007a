//! Reading the rules of a `<grammar>`. Their elements are ordinary ones, so the tree is encoded, built and generated as
//! any other. Only the reading differs: every way to read the bytes is followed, and one is chosen at the end.

mod chart;
mod expected;
mod lexeme;
mod symbols;
mod tree;

pub(super) use symbols::Symbols;

use super::number;
use super::parse::{Failure, Halt, Parser};
use super::program::Op;
use chart::Chart;
use midfuzz_core::Bytes;
use midfuzz_core::format::{Kind, Wire};
use midfuzz_core::text::quote;
use midfuzz_core::tree::{Node, Value};
use tree::Match;

/// A chart that waits for more bytes, with its element and where it starts.
struct Kept((u32, usize), Chart);

/// The value of a leaf. A number that is too long for an integer has the greatest one, and keeps its bytes.
fn value(leaf: &Op, bytes: Bytes) -> Value {
    match leaf.wire() {
        Some(wire @ Wire::Text { radix, signed, .. }) => {
            Value::Int(number::get_digits(&bytes, radix, signed).unwrap_or(number::limits(wire).1))
        }
        _ => Value::Bytes(bytes),
    }
}

/// A number of a grammar, as its pattern lets it be spelled: with zeros in front, if those help, or else the least.
pub(super) fn spelled(leaf: &Op, wanted: &Value) -> Option<Node> {
    let (true, Some(pattern), Some(Wire::Text { radix, upper, .. }), Value::Int(wanted)) =
        (leaf.element.grammar, &leaf.pattern, leaf.wire(), wanted)
    else {
        return None;
    };
    let mut digits = Vec::new();
    number::put_digits(&mut digits, *wanted, radix, None, upper);
    let padded = (0..32).map(|zeros| [&vec![b'0'; zeros], &digits[..]].concat());
    let mut tries = padded.chain((1..digits.len()).rev().map(|size| digits[..size].to_vec()));
    let fits = |text: &Vec<u8>| pattern.scan(text, None).matched == Some(text.len());
    let bytes = Bytes::from(tries.find(fits).unwrap_or_else(|| pattern.shortest.clone()));
    Some(Node::parsed(leaf.field.clone(), value(leaf, bytes.clone()), 0, bytes))
}

impl<'p> Parser<'p> {
    /// Reads the longest match of a rule. If it is `bounded`, it must fill its extent.
    pub(super) fn rule(&mut self, op: &'p Op, bounded: bool) -> Result<Value, Halt> {
        let (program, start) = (self.scope.program, self.byte()?);
        let (symbols, place) = (&program.rules, (op.field.element, start));
        let symbol = symbols.of[&(op.field.element as usize)];
        let kept =
            self.kept().and_then(|kept| kept.take_if(|it| it.downcast_ref::<Kept>().is_some_and(|it| it.0 == place)));
        let mut chart =
            kept.and_then(|it| it.downcast::<Kept>().ok()).map_or_else(|| Chart::new(symbols, symbol), |it| it.1);
        let outcome = chart.read(symbols, self.rest());
        let read = chart.at as usize;
        outcome.map_err(|_| self.too_ambiguous())?;
        self.spend(read, read)?;
        if self.open && chart.may_go_on(symbols) {
            self.kept().into_iter().zip([Kept(place, chart)]).for_each(|(slot, kept)| *slot = Some(Box::new(kept)));
            return Err(Halt::More(self.end + 1));
        }
        // A message is never empty, so where nothing fits, the byte that stopped it says most.
        let is_message = start == 0
            && self.depth <= 1 + usize::from(matches!(program.ops[program.root].element.kind, Kind::Choice { .. }));
        let size = chart.longest as usize;
        if (size == 0 && (is_message || !symbols.get(symbol).may_be_empty)) || (bounded && size < self.rest().len()) {
            let (expected, path) = chart.expected(program, op);
            let found = self.rest().get(read..).filter(|rest| !rest.is_empty());
            let found = found.map_or("the end".into(), |rest| quote(&rest[..rest.len().min(12)], 12));
            let reason = format!("expected {expected}, found {found}").into();
            return Err(Halt::Unfit(Box::new(Failure { path, offset: start + read, reason, fatal: false })));
        }
        chart.close(symbols);
        let whole = Match { symbol, from: 0, to: chart.longest, found: chart.calls[0].closes };
        let value = self.derived(&mut chart, start, op, whole)?;
        self.at = 8 * (start + size);
        Ok(value)
    }

    fn too_ambiguous(&self) -> Halt {
        self.limit("the grammar has too many ways to read these bytes, or they have too many fields".into())
    }
}
