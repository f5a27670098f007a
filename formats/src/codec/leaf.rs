//! Reading the fields that have no children.

use super::number::{self, BadVarint};
use super::parse::{Halt, Parser};
use super::program::Op;
use midfuzz_core::Bytes;
use midfuzz_core::format::{Kind, Varint, Wire};
use midfuzz_core::text::quote;
use midfuzz_core::tree::Value;

/// More digits than any integer needs, zeros in front included.
const MAX_DIGITS: usize = 256;

pub(super) fn spell(value: &Value) -> String {
    match value {
        Value::Int(value) if *value > 9 => format!("{value} ({value:#x})"),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => value.to_string(),
        Value::Bytes(bytes) => quote(bytes, 64),
        Value::Children(children) => format!("{} fields", children.len()),
    }
}

impl Parser<'_> {
    fn take(&mut self, size: usize) -> Result<Bytes, Halt> {
        let start = self.byte()?;
        self.need(size)?;
        self.at += 8 * size;
        Ok(self.input.slice(start..start + size))
    }

    pub(super) fn take_rest(&mut self) -> Result<Bytes, Halt> {
        if self.open { Err(Halt::More(self.end + 1)) } else { self.take(self.rest().len()) }
    }

    /// Refuses at the first byte that differs, so that a trial does not wait for the rest of a constant.
    pub(super) fn refuse_other_constant(&self, op: &Op) -> Result<(), Halt> {
        match &op.element.constant {
            Some(Value::Bytes(wanted)) if !self.sees(wanted)? => {
                let found = &self.rest()[..self.rest().len().min(wanted.len())];
                Err(self.unfit(format!("expected {}, found {}", quote(wanted, 64), quote(found, 64))))
            }
            _ => Ok(()),
        }
    }

    /// `bounded` says that the field has an extent of its own, which it must fill.
    pub(super) fn leaf(&mut self, op: &Op, bounded: bool) -> Result<Value, Halt> {
        let start = self.at;
        let value = match op.element.kind {
            Kind::Int { wire, .. } => Value::Int(self.int(wire, bounded)?),
            Kind::Float { bits, little } => {
                let raw = number::get_bits(&self.take(bits as usize / 8)?, 0, bits, false, little, false);
                Value::Float(if bits == 32 { f32::from_bits(raw as u32).into() } else { f64::from_bits(raw as u64) })
            }
            Kind::Padding { align: Some(align), from_message, .. } => {
                let used = self.byte()? - if from_message { 0 } else { self.struct_start };
                Value::Bytes(self.take(used.next_multiple_of(align) - used)?)
            }
            _ if op.element.dotted => Value::Bytes(super::ber::unpack_arcs(self.take_rest()?)),
            _ => Value::Bytes(self.take_rest()?),
        };
        let allowed = match (&op.element.kind, &value) {
            _ if !op.element.strict => true,
            (Kind::Int { range, named, .. }, Value::Int(value)) => {
                range.is_some_and(|(low, high)| (low..=high).contains(value)) || named.iter().any(|(_, it)| it == value)
            }
            (Kind::Bytes { named, .. }, Value::Bytes(bytes)) => named.contains(bytes),
            _ => true,
        };
        let reason = match &op.element.constant {
            Some(wanted) if *wanted != value => format!("expected {}, found {}", spell(wanted), spell(&value)),
            _ if !allowed => format!("{} is not one of its values", spell(&value)),
            _ => return Ok(value),
        };
        self.at = start;
        Err(self.unfit(reason))
    }

    fn int(&mut self, wire: Wire, bounded: bool) -> Result<i128, Halt> {
        let (value, bits) = match wire {
            Wire::Fixed { bits, signed, little, lsb_first } => {
                self.need((self.at % 8 + bits as usize).div_ceil(8))?;
                (number::get_bits(&self.input, self.at, bits, signed, little, lsb_first), bits as usize)
            }
            Wire::Escaped { bits, escape, wider, little } => {
                if self.at % 8 + bits as usize != 8 {
                    return Err(self.unfit("an integer with an escape must end a byte"));
                }
                self.need(1)?;
                let first = number::get_bits(&self.input, self.at, bits, false, false, false);
                match usize::try_from(first - i128::from(escape)).map(|nth| wider.get(nth).copied().unwrap_or(0)) {
                    Err(_) => (first, bits as usize),
                    Ok(0) => return Err(self.unfit(format!("{first} is not one of its escapes"))),
                    Ok(size) => {
                        self.need(1 + usize::from(size))?;
                        let more = 8 * u32::from(size);
                        (number::get_bits(&self.rest()[1..], 0, more, false, little, false), (bits + more) as usize)
                    }
                }
            }
            Wire::Varint { scheme: Varint::Plain | Varint::Signed, .. } if self.open => {
                return Err(Halt::More(self.end + 1));
            }
            Wire::Varint { scheme, max_bytes } => {
                self.byte()?;
                match number::get_varint(self.rest(), scheme, max_bytes) {
                    Ok((value, size)) => (value, 8 * size),
                    Err(BadVarint::Short(size)) if self.open => return Err(Halt::Short(self.at / 8 + size)),
                    Err(BadVarint::Short(_)) => return Err(self.unfit("the varint is cut short")),
                    Err(BadVarint::Invalid(why)) => return Err(self.unfit(why)),
                }
            }
            Wire::Text { radix, signed, .. } => {
                self.byte()?;
                let rest = self.rest();
                let sign = usize::from(signed && rest.first() == Some(&b'-'));
                let digits =
                    rest[sign..].iter().take(MAX_DIGITS + 1).take_while(|&&byte| char::from(byte).is_digit(radix));
                let size = if bounded { rest.len() } else { sign + digits.count() };
                if size <= MAX_DIGITS && size == rest.len() && self.open {
                    return Err(Halt::More(self.end + 1));
                }
                let value = (size <= MAX_DIGITS).then(|| number::get_digits(&rest[..size], radix, signed)).flatten();
                (value.ok_or_else(|| self.unfit("expected a number of at most 127 bits"))?, 8 * size)
            }
        };
        self.at += bits;
        Ok(value)
    }
}
