//! How a script with no codec puts a bound value into a message, and mends the lengths and checksums around it.
//!
//! What depends on the value is found by trial: it is changed, and then grown by a byte, and the encodings are compared.

use super::number::Number;
use super::python::Python;
use midfuzz_core::codec::{Check, Checksum, Codec, Layout, Spelling};
use midfuzz_core::edit;
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::script::spell;
use midfuzz_core::tree::{Hold, Message, Value};
use std::ops::Range;

/// The most copies of one field that are given a new value.
const MAX_COPIES: usize = 64;

/// A message with its edits made.
pub(super) struct Draft<'a> {
    pub(super) codec: &'a dyn Codec,
    pub(super) message: &'a Message,
    pub(super) layout: &'a Layout,
}

impl Draft<'_> {
    /// The places that carry `old`: the field at `path`, and any copies of it that an edit made.
    pub(super) fn slots(&self, binding: usize, path: &Path, old: &[u8], limits: &mut Vec<String>) -> Vec<Python> {
        let names = |path: &Path| path.0.iter().map(|segment| segment.name.clone()).collect::<Vec<_>>();
        let (wanted, mut carriers) = (names(path), Vec::new());
        self.message.tree.walk(&mut |found, node| {
            let at = match (&node.hold, &node.value) {
                _ if found.0.len() != wanted.len() || names(found) != wanted => None,
                (Hold::Raw(_), _) => None,
                (_, Value::Bytes(bytes)) if !old.is_empty() => bytes.windows(old.len()).position(|part| part == old),
                (_, value) => spell(value).filter(|text| text == old).map(|_| 0),
            };
            carriers.extend(at.map(|at| (found.clone(), at)));
        });
        let label = path.label(&self.message.name);
        if carriers.len() > MAX_COPIES {
            limits.push(format!("only the first {MAX_COPIES} copies of {label} get the new value"));
        }
        let mut slots = Vec::new();
        for (path, at) in carriers.iter().take(MAX_COPIES) {
            match self.slot(binding, path, *at..at + old.len(), limits) {
                Some(slot) => slots.push(slot),
                None => limits.push(format!("it cannot write a new value into {label}, and sends the recorded one")),
            }
        }
        slots
    }

    /// `part` is the place of the value within the field's own.
    fn slot(&self, binding: usize, path: &Path, part: Range<usize>, limits: &mut Vec<String>) -> Option<Python> {
        let (node, span) = (self.message.tree.get(path)?, self.layout.span(path)?);
        let (wire, label) = (&self.layout.encoded.bytes[span.clone()], path.label(&self.message.name));
        let mut arguments = vec![("binding", binding.into()), ("label", label.as_str().into())];
        let (changed, grown) = match &node.value {
            Value::Bytes(value) if wire.starts_with(value) => {
                arguments.push(("at", Python::span(&(span.start + part.start..span.start + part.end))));
                let mut changed = value.to_vec();
                changed[part.start] ^= 1;
                let grown = [&value[..=part.start], &value[part.start..]].concat();
                let resizable = !matches!(&node.field.shape, Shape::Bytes(shape) if shape.size.is_some());
                (
                    Value::Bytes(changed.into()),
                    resizable.then(|| Hold::Raw([&grown, &wire[value.len()..]].concat().into())),
                )
            }
            Value::Int(value) if !matches!(node.hold, Hold::Skewed(_)) => {
                let number = Number::of(self.codec, self.message, path)?;
                arguments.push(("at", Python::span(&(span.start..span.start + number.size(wire)))));
                arguments.push(("number", number.into()));
                let resizable = !matches!(number, Number::Fixed { .. });
                (Value::Int(value ^ 1), resizable.then(|| Hold::Raw([b"0", wire].concat().into())))
            }
            _ => return None,
        };
        for (stale, _) in self.moved(&self.trial(path, changed, Hold::Pinned)?) {
            let checks = self.layout.checks.iter().filter(|check| self.check(check).is_some());
            if !checks
                .map(|check| check.at.start)
                .any(|start| self.layout.span(stale).is_some_and(|at| at.start == start))
            {
                limits.push(format!("it cannot repair {}, which depends on {label}", stale.label(&self.message.name)));
            }
        }
        let grown = grown.and_then(|hold| self.trial(path, node.value.clone(), hold));
        match grown.and_then(|grown| self.lengths(&grown)) {
            Some(lengths) if lengths.is_empty() => {}
            Some(lengths) => arguments.push(("lengths", lengths.into())),
            None => arguments.push(("resizable", false.into())),
        }
        Some(Python::Call("Slot", arguments))
    }

    fn trial(&self, path: &Path, value: Value, hold: Hold) -> Option<Layout> {
        let mut message = self.message.clone();
        let node = message.tree.get_mut(path)?;
        (node.value, node.hold) = (value, hold);
        edit::lay_out(self.codec, &message).ok()
    }

    /// The derived fields whose bytes are different in `trial`, each with those bytes.
    fn moved<'a>(&'a self, trial: &'a Layout) -> impl Iterator<Item = (&'a Path, &'a [u8])> {
        self.layout.spans.iter().zip(&trial.spans).filter_map(|((path, before), (_, after))| {
            let after = &trial.encoded.bytes[after.clone()];
            let differs = self.layout.encoded.bytes[before.clone()] != *after;
            (differs && self.message.tree.get(path)?.field.role.is_derived()).then_some((path, after))
        })
    }

    /// The fields that grow by one with the value. `None` if something follows its size in another way.
    fn lengths(&self, grown: &Layout) -> Option<Vec<Python>> {
        let is_sum = |path: &Path| self.message.tree.get(path).is_some_and(|node| node.field.role == Role::Checksum);
        let length = |(path, after): (&Path, &[u8])| {
            let (number, span) = (Number::of(self.codec, self.message, path)?, self.layout.span(path)?);
            let before = &self.layout.encoded.bytes[span.clone()];
            let at = Python::span(&(span.start..span.start + number.size(before)));
            (number.read(after)?.checked_sub(number.read(before)?)? == 1)
                .then(|| Python::call("Length", [("at", at), ("number", number.into())]))
        };
        self.moved(grown).filter(|(path, _)| !is_sum(path)).map(length).collect()
    }

    pub(super) fn checks(&self) -> Vec<Python> {
        self.layout.checks.iter().filter_map(|check| self.check(check)).collect()
    }

    /// Of the checksum's value, in bytes.
    fn size(&self, check: &Check) -> Option<usize> {
        Some(self.modulus(check)?.ilog2().div_ceil(8) as usize)
    }

    fn check(&self, check: &Check) -> Option<Python> {
        let named = |name: &str| Python::call("Digest", [("", name.into())]);
        let hex = |value: u64| Python::Literal(format!("{value:#X}"));
        let algorithm = match check.algorithm {
            Checksum::Crc { width, poly, init, reflect_in, reflect_out, xor_out } => Python::call(
                "Crc",
                [
                    ("width", usize::from(width).into()),
                    ("poly", hex(poly)),
                    ("init", hex(init)),
                    ("reflect_in", reflect_in.into()),
                    ("reflect_out", reflect_out.into()),
                    ("xor_out", hex(xor_out)),
                ],
            ),
            Checksum::Sum { negate } => Python::call(
                "Sum",
                [("modulus", Python::Literal(self.modulus(check)?.to_string())), ("negate", negate.into())],
            ),
            Checksum::Rolling { init, factor, mix, xor_out } => Python::call(
                "Rolling",
                [
                    ("modulus", Python::Literal(self.modulus(check)?.to_string())),
                    ("init", hex(init)),
                    ("factor", hex(factor)),
                    ("mix", format!("{mix:?}").into()),
                    ("xor_out", hex(xor_out)),
                ],
            ),
            Checksum::WordSum { little, negate } => Python::call(
                "WordSum",
                [("size", self.size(check)?.into()), ("little", little.into()), ("negate", negate.into())],
            ),
            Checksum::Fletcher { modulus } => {
                Python::call("Fletcher", [("size", self.size(check)?.into()), ("modulus", hex(modulus.into()))])
            }
            Checksum::Internet => named("internet"),
            Checksum::Xor => named("xor"),
            Checksum::Adler32 => named("adler32"),
            Checksum::Sha1 => named("sha1"),
            Checksum::Sha256 => named("sha256"),
            Checksum::Sha384 => named("sha384"),
            Checksum::Sha512 => named("sha512"),
            _ => return None,
        };
        let wire = self.layout.encoded.bytes.get(check.at.clone())?;
        let text = |radix, upper| {
            let padded = Number::of(self.codec, self.message, self.field_at(&check.at)?);
            let size = if let Some(Number::Text { size, .. }) = padded { size } else { wire.len() };
            Some(Number::Text { radix, size, upper })
        };
        let number = match check.spelling {
            Spelling::BigEndian => Number::Fixed { little: false, size: wire.len(), signed: false },
            Spelling::LittleEndian => Number::Fixed { little: true, size: wire.len(), signed: false },
            Spelling::Hex { upper } => text(16, upper)?,
            Spelling::Decimal => text(10, false)?,
            _ => return None,
        };
        let at = Python::span(&(check.at.start..check.at.start + number.size(wire)));
        let covers: Vec<Python> = check.covers.iter().map(Python::span).collect();
        let arguments = [("algorithm", algorithm), ("at", at), ("number", number.into()), ("covers", covers.into())];
        Some(Python::call("Check", arguments))
    }

    fn field_at(&self, at: &Range<usize>) -> Option<&Path> {
        let holds = |span: &Range<usize>| span.start <= at.start && at.end <= span.end;
        self.layout.spans.iter().rev().find(|(_, span)| holds(span)).map(|(path, _)| path)
    }

    /// How many values the field of a sum can hold.
    fn modulus(&self, check: &Check) -> Option<u128> {
        match (&self.message.tree.get(self.field_at(&check.at)?)?.field.shape, check.spelling) {
            (_, Spelling::BigEndian | Spelling::LittleEndian) => 256u128.checked_pow(check.at.len() as u32),
            (Shape::Int(shape), _) => shape.max.abs_diff(shape.min).checked_add(1),
            _ => 16u128.checked_pow(check.at.len() as u32),
        }
    }
}
