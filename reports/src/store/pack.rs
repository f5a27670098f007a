//! Two ways to store JSON small. Both work on its text, so a new variant or field needs no change here.
//!
//! *Packed*, for edits: the numbers and byte strings are cut out, and the skeleton that is left is interned. Random
//! edits are nearly all different, but have few skeletons. *Deflated*, for transcripts and findings: zlib.

use super::error::Fault;
use super::intern::{self, Interner};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use midfuzz_core::text::{escape, unescape};
use rusqlite::Connection;
use serde::{Serialize, de::DeserializeOwned};
use std::io::{BufWriter, Read};

/// The holes in a skeleton. JSON text holds no control character of its own.
const NUMBER: u8 = 1;
const BYTES: u8 = 2;
/// The keys whose strings spell bytes.
const BYTES_KEYS: [&[u8]; 2] = [b"\"bytes\":", b"\"insert\":"];
/// A longer value is interned.
const MAX_INLINE: usize = 40;
/// The most JSON that one stored value may expand to.
const MAX_JSON: usize = 1 << 30;

/// For each item: the id of its skeleton, then the value for each hole.
pub(super) fn pack<T: Serialize>(db: &Connection, interner: &mut Interner, items: &[T]) -> Result<Vec<u8>, Fault> {
    let mut packed = Vec::new();
    let [mut json, mut skeleton, mut values] = [256; 3].map(|size| Vec::with_capacity(size * items.len().min(1)));
    for item in items {
        [&mut json, &mut skeleton].into_iter().for_each(Vec::clear);
        serde_json::to_writer(&mut json, item)?;
        let mut rest = &json[..];
        while !rest.is_empty() {
            let token = rest.split_off(..token_size(rest)).unwrap_or_default();
            let is_bytes = token[0] == b'"' && BYTES_KEYS.iter().any(|key| skeleton.ends_with(key));
            let spelled = is_bytes.then(|| spelled_bytes(token)).flatten();
            let (hole, value) = match &spelled {
                Some(bytes) => (BYTES, &bytes[..]),
                None if matches!(token[0], b'-' | b'0'..=b'9') => (NUMBER, token),
                None => {
                    skeleton.extend_from_slice(token);
                    continue;
                }
            };
            skeleton.push(hole);
            if value.len() > MAX_INLINE {
                put_varint(&mut values, interner.id(db, value)? << 1 | 1);
            } else {
                put_varint(&mut values, (value.len() as u64) << 1);
                values.extend_from_slice(value);
            }
        }
        put_varint(&mut packed, interner.id(db, &skeleton)?);
        packed.append(&mut values);
    }
    Ok(packed)
}

pub(super) fn unpack<T: DeserializeOwned>(db: &Connection, mut packed: &[u8]) -> Result<Vec<T>, Fault> {
    let (mut items, mut size) = (Vec::new(), 0);
    while !packed.is_empty() {
        let mut json = Vec::new();
        for byte in intern::look_up(db, take_varint(&mut packed)?)? {
            match byte {
                NUMBER => json.extend(take_value(db, &mut packed)?),
                BYTES => serde_json::to_writer(&mut json, &escape(&take_value(db, &mut packed)?))?,
                _ => json.push(byte),
            }
            if size + json.len() > MAX_JSON {
                return Err(too_large());
            }
        }
        size += json.len();
        items.push(serde_json::from_slice(&json)?);
    }
    Ok(items)
}

/// The size of the string, number or run of other characters at the front of valid JSON.
fn token_size(json: &[u8]) -> usize {
    match json[0] {
        b'"' => {
            let mut at = 1;
            while json[at] != b'"' {
                at += if json[at] == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        b'-' | b'0'..=b'9' => json.iter().take_while(|byte| b"+-.0123456789Ee".contains(byte)).count(),
        _ => json.iter().take_while(|byte| !matches!(byte, b'"' | b'-' | b'0'..=b'9')).count(),
    }
}

/// The bytes that a JSON string spells, if escaping them gives that very string again.
fn spelled_bytes(token: &[u8]) -> Option<Vec<u8>> {
    let text: String = serde_json::from_slice(token).ok()?;
    unescape(&text).ok().filter(|bytes| escape(bytes) == text)
}

fn take_value(db: &Connection, packed: &mut &[u8]) -> Result<Vec<u8>, Fault> {
    match take_varint(packed)? {
        id if id & 1 == 1 => intern::look_up(db, id >> 1),
        size => packed.split_off(..(size >> 1) as usize).map(<[u8]>::to_vec).ok_or_else(cut_short),
    }
}

fn put_varint(into: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        into.push(value as u8 | 0x80);
        value >>= 7;
    }
    into.push(value as u8);
}

fn take_varint(packed: &mut &[u8]) -> Result<u64, Fault> {
    let last = packed.iter().take(9).position(|byte| byte & 0x80 == 0);
    let bytes = last.and_then(|last| packed.split_off(..=last)).ok_or_else(cut_short)?;
    Ok(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn cut_short() -> Fault {
    Fault::Damaged("the edits of a case are cut short".into())
}

fn too_large() -> Fault {
    Fault::Damaged("a stored value expands to more than 1 GiB".into())
}

pub(super) fn deflate(value: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let mut writer = BufWriter::new(ZlibEncoder::new(Vec::new(), Compression::new(3)));
    serde_json::to_writer(&mut writer, value)?;
    Ok(writer.into_inner().map_err(|error| error.into_error())?.finish()?)
}

pub(super) fn inflate<T: DeserializeOwned>(deflated: &[u8]) -> Result<T, Fault> {
    let mut json = Vec::new();
    match ZlibDecoder::new(deflated).take(MAX_JSON as u64 + 1).read_to_end(&mut json) {
        Err(error) => Err(Fault::Damaged(error.to_string())),
        Ok(size) if size > MAX_JSON => Err(too_large()),
        Ok(_) => Ok(serde_json::from_slice(&json)?),
    }
}
