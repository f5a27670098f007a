//! Keeping once what many cases share, in bounded memory.

use super::error::Fault;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};
use std::hash::BuildHasher;

/// The bytes that one generation of the cache may take.
const GENERATION: usize = 4 << 20;
const ENTRY_OVERHEAD: usize = 64;
/// About how many values are remembered to have been seen once.
const GLIMPSES: usize = 1 << 15;

/// The table has no index on its bytes, which would double its size. So a value that has not been used for two
/// generations, or since a resume, is stored again under a new id.
#[derive(Default)]
pub(super) struct Interner {
    young: HashMap<Box<[u8]>, u64>,
    old: HashMap<Box<[u8]>, u64>,
    size: usize,
    /// Hashes, each at the place that it picks. A mistake here costs a few bytes.
    glimpsed: Vec<u32>,
    hasher: foldhash::fast::FixedState,
}

impl Interner {
    /// `None` for a value that is new, as most of those never come again.
    pub(super) fn id_if_seen(&mut self, db: &Connection, bytes: &[u8]) -> Result<Option<u64>, Fault> {
        if let Some(id) = self.young.get(bytes) {
            return Ok(Some(*id));
        }
        self.glimpsed.resize(GLIMPSES, 0);
        let hash = self.hasher.hash_one(bytes);
        let is_seen =
            std::mem::replace(&mut self.glimpsed[(hash >> 32) as usize % GLIMPSES], hash as u32) == hash as u32;
        (is_seen || self.old.contains_key(bytes)).then(|| self.id(db, bytes)).transpose()
    }

    pub(super) fn id(&mut self, db: &Connection, bytes: &[u8]) -> Result<u64, Fault> {
        if let Some(id) = self.young.get(bytes) {
            return Ok(*id);
        }
        let id = match self.old.remove(bytes) {
            Some(id) => id,
            None => db.prepare_cached("INSERT INTO interned (bytes) VALUES (?)")?.insert([bytes])? as u64,
        };
        if self.size > GENERATION {
            (self.old, self.size) = (std::mem::take(&mut self.young), 0);
        }
        self.size += bytes.len() + ENTRY_OVERHEAD;
        self.young.insert(bytes.into(), id);
        Ok(id)
    }
}

pub(super) fn look_up(db: &Connection, id: u64) -> Result<Vec<u8>, Fault> {
    let bytes = db.prepare_cached("SELECT bytes FROM interned WHERE id = ?")?.query_row([id], |row| row.get(0));
    bytes.optional()?.ok_or_else(|| Fault::Damaged(format!("interned value {id} is missing")))
}

pub(super) fn text(db: &Connection, id: u64) -> Result<String, Fault> {
    Ok(String::from_utf8_lossy(&look_up(db, id)?).into_owned())
}

pub(super) fn json<T: serde::de::DeserializeOwned>(db: &Connection, id: u64) -> Result<T, Fault> {
    Ok(serde_json::from_slice(&look_up(db, id)?)?)
}
