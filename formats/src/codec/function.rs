//! The functions of expressions that work on strings and on the items of a repeat.

use super::term::Stop;
use midfuzz_core::format::Function;
use midfuzz_core::tree::{Node, Value};
use std::ops::RangeInclusive;

/// How each is written, and how many arguments it takes.
pub(crate) const CALLS: [(&str, Function, RangeInclusive<usize>); 17] = [
    ("$start", Function::Start, 0..=0),
    ("$end", Function::End, 0..=0),
    ("$offset", Function::Offset, 0..=0),
    ("$bit", Function::Bit, 0..=0),
    ("$index", Function::Index, 0..=0),
    ("earlier", Function::Earlier, 1..=1),
    ("length", Function::Length, 1..=1),
    ("least", Function::Least, 1..=1),
    ("greatest", Function::Greatest, 1..=1),
    ("slice", Function::Slice, 3..=3),
    ("reverse", Function::Reverse, 1..=1),
    ("before", Function::Before, 2..=2),
    ("trim", Function::Trim, 2..=2),
    ("decode", Function::Decode, 2..=2),
    ("number", Function::Number, 2..=2),
    ("digits", Function::Digits, 1..=1),
    ("bytes", Function::Bytes, 1..=usize::MAX),
];

const MISMATCH: Stop = Stop::Bad("a function is given another kind of value than it takes");

/// Whether its value depends on where it stands, and not on its arguments alone.
pub(super) fn is_fact(function: Function) -> bool {
    use Function::*;
    matches!(function, Start | End | Offset | Bit | Index | Earlier)
}

pub(super) fn position(count: usize, index: i128) -> Result<usize, Stop> {
    let at = usize::try_from(if index < 0 { index + count as i128 } else { index });
    at.ok().filter(|&at| at < count).ok_or(Stop::NoPart)
}

pub(super) fn item<T>(items: &[T], index: i128) -> Result<&T, Stop> {
    Ok(&items[position(items.len(), index)?])
}

/// Spaces and zero bytes may stand around the digits.
pub(super) fn number(text: &[u8], radix: i128) -> Option<i128> {
    let radix = u32::try_from(radix).ok().filter(|radix| (2..=36).contains(radix))?;
    i128::from_str_radix(str::from_utf8(text).ok()?.trim_matches([' ', '\0']), radix).ok()
}

fn int(value: &Value) -> Result<i128, Stop> {
    if let Value::Int(value) = value { Ok(*value) } else { Err(MISMATCH) }
}

pub(super) fn call(function: Function, arguments: &[Value]) -> Result<Value, Stop> {
    use Value::{Bytes, Children, Int};
    Ok(match (function, arguments) {
        (Function::Item, [Bytes(bytes), Int(index)]) => Int((*item(bytes, *index)?).into()),
        (Function::Item, [Children(items), Int(index)]) => item(items, *index)?.value.clone(),
        (Function::Member, [Children(fields), Bytes(name)]) => {
            fields.iter().rfind(|field| field.name().as_bytes() == name).ok_or(Stop::NoPart)?.value.clone()
        }
        (Function::Length, [Bytes(bytes)]) => Int(bytes.len() as i128),
        (Function::Length, [Children(items)]) => Int(items.len() as i128),
        (Function::Least | Function::Greatest, [all]) => {
            let values: Vec<i128> = match all {
                Bytes(bytes) => bytes.iter().map(|&byte| byte.into()).collect(),
                Children(items) => items.iter().map(|item: &Node| int(&item.value)).collect::<Result<_, _>>()?,
                _ => return Err(MISMATCH),
            };
            let found = if function == Function::Least { values.iter().min() } else { values.iter().max() };
            Int(*found.ok_or(Stop::NoPart)?)
        }
        (Function::Slice, [Bytes(bytes), Int(from), Int(to)]) => {
            let [from, to] = [from, to].map(|at| (*at).clamp(0, bytes.len() as i128) as usize);
            Bytes(bytes.slice(from..to.max(from)))
        }
        (Function::Reverse, [Bytes(bytes)]) => Bytes(bytes.iter().rev().copied().collect()),
        (Function::Before, [Bytes(bytes), Bytes(end)]) if !end.is_empty() => {
            let found = bytes.chunks(end.len()).position(|unit| unit == end);
            Bytes(bytes.slice(..found.map_or(bytes.len(), |at| at * end.len())))
        }
        (Function::Trim, [Bytes(bytes), Bytes(pad)]) => {
            Bytes(bytes.slice(..bytes.iter().rposition(|byte| !pad.contains(byte)).map_or(0, |last| last + 1)))
        }
        (Function::Decode, [Bytes(bytes), Bytes(label)]) => {
            let encoding = encoding_rs::Encoding::for_label(label).ok_or(Stop::Bad("no encoding has that name"))?;
            Bytes(encoding.decode_without_bom_handling(bytes).0.into_owned().into())
        }
        (Function::Number, [Bytes(text), Int(radix)]) => {
            Int(number(text, *radix).ok_or(Stop::Bad("number() is given something other than digits"))?)
        }
        (Function::Digits, [Int(value)]) => Bytes(value.to_string().into()),
        (Function::Bytes, all) => Bytes(all.iter().map(|byte| Ok(int(byte)? as u8)).collect::<Result<_, Stop>>()?),
        _ => return Err(MISMATCH),
    })
}
