//! Two ways to store values small. *Packed*, for [folded](midfuzz_core::fold) edits and differences: each part that
//! has been seen before is interned, as cases build on each other. *Deflated*, for transcripts and findings: JSON in zlib.

use super::error::Fault;
use super::intern::{self, Interner};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use midfuzz_core::fold::{Reader, put_number, put_part};
use rusqlite::Connection;
use serde::{Serialize, de::DeserializeOwned};
use std::io::{BufWriter, Read};

/// A part of this size or less is hardly larger than an id.
const ALWAYS_INLINE: usize = 5;
/// The most that one stored value may expand to.
const MOST_EXPANDED: usize = 1 << 30;

/// For each part: twice its size and its bytes, or twice its interned id plus one.
pub(super) fn pack(db: &Connection, interner: &mut Interner, folded: &[u8], packed: &mut Vec<u8>) -> Result<(), Fault> {
    packed.clear();
    let mut parts = Reader(folded);
    while let Some(part) = parts.part() {
        match if part.len() > ALWAYS_INLINE { interner.id_if_seen(db, part)? } else { None } {
            Some(id) => put_number(packed, id << 1 | 1),
            None => {
                put_number(packed, (part.len() as u64) << 1);
                packed.extend_from_slice(part);
            }
        }
    }
    Ok(())
}

pub(super) fn unpack<T>(db: &Connection, packed: &[u8], unfold: fn(&[u8]) -> Option<T>) -> Result<T, Fault> {
    let (mut packed, mut folded) = (Reader(packed), Vec::new());
    while !packed.0.is_empty() {
        let part = match packed.number::<u64>().ok_or_else(garbled)? {
            id if id & 1 == 1 => &intern::look_up(db, id >> 1)?,
            size => packed.0.split_off(..(size >> 1) as usize).ok_or_else(garbled)?,
        };
        put_part(&mut folded, |out| out.extend_from_slice(part));
        if folded.len() > MOST_EXPANDED {
            return Err(too_large());
        }
    }
    unfold(&folded).ok_or_else(garbled)
}

fn garbled() -> Fault {
    Fault::Damaged("the edits of a case are garbled or cut short".into())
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
    match ZlibDecoder::new(deflated).take(MOST_EXPANDED as u64 + 1).read_to_end(&mut json) {
        Err(error) => Err(Fault::Damaged(error.to_string())),
        Ok(size) if size > MOST_EXPANDED => Err(too_large()),
        Ok(_) => Ok(serde_json::from_slice(&json)?),
    }
}
