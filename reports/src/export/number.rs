//! How an integer field is written. A tree does not say, so the codec is asked to write a known value.

use super::python::Python;
use midfuzz_core::Bytes;
use midfuzz_core::codec::Codec;
use midfuzz_core::edit;
use midfuzz_core::field::{IntForm, Shape};
use midfuzz_core::path::Path;
use midfuzz_core::tree::{Hold, Message, Value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Fixed {
        little: bool,
        size: usize,
        signed: bool,
    },
    /// Seven bits a byte, the high bit set on all but the last.
    Varint {
        little: bool,
    },
    /// Padded with zeros to `size` digits.
    Text {
        radix: u32,
        size: usize,
        upper: bool,
    },
}

impl Number {
    /// `None` for a form that the script cannot read and write, such as a bit field.
    pub(super) fn of(codec: &dyn Codec, message: &Message, path: &Path) -> Option<Number> {
        let Shape::Int(shape) = &message.tree.get(path)?.field.shape else { return None };
        let written = |value| -> Option<Bytes> {
            let mut probe = message.clone();
            let node = probe.tree.get_mut(path)?;
            (node.value, node.hold) = (Value::Int(value), Hold::Pinned);
            let layout = edit::lay_out(codec, &probe).ok()?;
            Some(layout.encoded.bytes.slice(layout.span(path)?))
        };
        match shape.form {
            IntForm::Fixed { bits } => {
                let one = written(1).filter(|one| one.len() * 8 == bits as usize)?;
                let little = one.last() != Some(&1);
                (!little || one.first() == Some(&1)).then_some(Number::Fixed {
                    little,
                    size: one.len(),
                    signed: shape.min < 0,
                })
            }
            IntForm::Varint => match written(130)?[..] {
                [0x82, 0x01] => Some(Number::Varint { little: true }),
                [0x81, 0x02] => Some(Number::Varint { little: false }),
                _ => None,
            },
            IntForm::Text { radix: radix @ (2 | 8 | 10 | 16) } => {
                let digit = written(i128::from(radix) - 1)?;
                let size = digits(&digit, radix);
                (size > 0).then(|| Number::Text { radix, size, upper: digit[..size].contains(&b'F') })
            }
            _ => None,
        }
    }

    /// How many of a node's bytes are the number. The rest is its delimiter.
    pub(super) fn size(self, bytes: &[u8]) -> usize {
        match self {
            Number::Text { radix, .. } => digits(bytes, radix),
            _ => bytes.len(),
        }
    }

    pub(super) fn read(self, bytes: &[u8]) -> Option<i128> {
        let fold = |little: bool, bits: u32| {
            let digits: Vec<u8> = if little { bytes.iter().rev().copied().collect() } else { bytes.to_vec() };
            let base = 1i128 << bits;
            digits.iter().try_fold(0i128, |sum, byte| sum.checked_mul(base)?.checked_add(i128::from(*byte) % base))
        };
        match self {
            Number::Fixed { little, .. } => fold(little, 8),
            Number::Varint { little } => fold(little, 7),
            Number::Text { radix, .. } => {
                i128::from_str_radix(str::from_utf8(&bytes[..self.size(bytes)]).ok()?, radix).ok()
            }
        }
    }
}

fn digits(bytes: &[u8], radix: u32) -> usize {
    let sign = usize::from(bytes.starts_with(b"-"));
    sign + bytes[sign..].iter().take_while(|byte| char::from(**byte).is_digit(radix)).count()
}

impl From<Number> for Python {
    fn from(number: Number) -> Python {
        match number {
            Number::Fixed { little, size, signed } => {
                Python::call("Fixed", [("size", size.into()), ("little", little.into()), ("signed", signed.into())])
            }
            Number::Varint { little } => Python::call("Varint", [("little", little.into())]),
            Number::Text { radix, size, upper } => Python::call(
                "Digits",
                [("radix", (radix as usize).into()), ("size", size.into()), ("upper", upper.into())],
            ),
        }
    }
}
