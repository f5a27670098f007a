//! The knowledge base: incidents with their causes and remedies, in one SQLite file that outlives any run.

use super::error::{At, Fault};
use super::{StoreError, folder};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// `mfkb`.
const APPLICATION_ID: i32 = 0x6d66_6b62;
const VERSION: i32 = 1;
const MOST_ATTRIBUTES: usize = 4096;
/// Incidents times attributes.
const MOST_CELLS: usize = 50_000_000;
/// An attribute's id and its value.
const CELL: usize = 12;

const SCHEMA: &str = "
    CREATE TABLE causes (name TEXT PRIMARY KEY COLLATE NOCASE, remedy TEXT);
    CREATE TABLE attributes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    CREATE TABLE incidents (id INTEGER PRIMARY KEY AUTOINCREMENT, cause TEXT NOT NULL, source TEXT NOT NULL,
        origin TEXT NOT NULL, signature TEXT, added TEXT NOT NULL, cells BLOB NOT NULL);
    CREATE TABLE model (revision INTEGER NOT NULL, training TEXT, trained TEXT);
    CREATE TABLE scaled (id INTEGER PRIMARY KEY, width INTEGER NOT NULL, incidents BLOB NOT NULL);
    INSERT INTO model VALUES (0, NULL, NULL);";

/// Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Incident {
    /// Given by the knowledge base, and never given again.
    pub id: u64,
    /// Letter case does not tell two causes apart.
    pub cause: String,
    /// That of the cause: all its incidents share it.
    pub remedy: Option<String>,
    /// `finding`, `injected` or `labelled`; or `baseline`, for a valid conversation.
    pub source: String,
    /// The run, command or file that it came from.
    pub origin: String,
    /// Of a finding.
    pub signature: Option<String>,
    /// RFC 3339.
    pub added: String,
}

/// All that a knowledge base held at one moment.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recalled {
    pub incidents: Vec<Incident>,
    pub attributes: Vec<String>,
    /// A row for each incident, with NaN where it has no value.
    pub values: Vec<f64>,
    pub revision: u64,
    /// A text that is kept without being read.
    pub training: Option<String>,
}

/// Each change is one transaction, and several processes may make them at once.
pub struct Knowledge {
    pub(super) path: PathBuf,
    pub(super) db: Connection,
}

impl Knowledge {
    /// With `create`, a missing or empty file becomes a new one, private to its owner.
    pub fn open(path: &Path, create: bool) -> Result<Knowledge, StoreError> {
        if path.is_dir() {
            return Err(StoreError::input(path, "it is a folder, and a knowledge base is a file"));
        } else if !path.exists() && !create {
            return Err(StoreError::input(path, "there is no such knowledge base; `midfuzz cause add` makes one"));
        } else if !path.exists() {
            let made = std::fs::File::options().append(true).create(true).mode(0o600).open(path);
            made.map_err(|error| StoreError::input(path, format!("cannot make a knowledge base here: {error}")))?;
        }
        let open = || {
            let mut db = folder::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            let number = |db: &Connection, name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
            // SQLite takes a file of one byte for an empty database.
            if create && std::fs::metadata(path)?.len() == 0 {
                // A query reads megabytes, with a system call for each page.
                db.execute_batch("PRAGMA page_size = 32768")?;
                let first = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                if number(&first, "application_id")? == 0 {
                    let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
                    first.execute_batch(&(marks + SCHEMA))?;
                }
                first.commit()?;
            }
            let id = match number(&db, "application_id") {
                Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::NotADatabase) => 0,
                id => id?,
            };
            if id != APPLICATION_ID {
                return Err(Fault::Refused("it is not a knowledge base, and is left as it is".into()));
            }
            match number(&db, "user_version")? {
                VERSION => Ok(db),
                other => Err(Fault::Refused(format!("it has format version {other}. Use a newer midfuzz"))),
            }
        };
        Ok(Knowledge { path: path.into(), db: open().at(path)? })
    }

    /// Gives their ids. A remedy replaces that of its cause.
    pub fn add(&mut self, incidents: &[(Incident, BTreeMap<String, f64>)]) -> Result<Vec<u64>, StoreError> {
        self.change(|db| {
            let mut numbers: HashMap<String, u32> = attributes(db)?.into_iter().zip(0..).collect();
            let mut ids = Vec::new();
            for (Incident { cause, remedy, source, origin, signature, added, .. }, values) in incidents {
                let mut cells = Vec::with_capacity(values.len() * CELL);
                for (name, value) in values {
                    if !numbers.contains_key(name) {
                        db.execute("INSERT INTO attributes VALUES (?, ?)", (numbers.len(), name))?;
                        numbers.insert(name.clone(), numbers.len() as u32);
                        check_size(0, numbers.len())?;
                    }
                    cells.extend(numbers[name].to_le_bytes().into_iter().chain(value.to_le_bytes()));
                }
                let row = params![name_cause(db, cause, remedy.as_deref())?, source, origin, signature, added, cells];
                ids.push(
                    db.prepare_cached("INSERT INTO incidents VALUES (NULL, ?, ?, ?, ?, ?, ?)")?.insert(row)? as u64
                );
            }
            check_size(count(db)?, numbers.len()).map(|()| ids)
        })
    }

    /// Gives the incidents this cause, and the cause this remedy.
    pub fn label(&mut self, ids: &[u64], cause: &str, remedy: Option<&str>) -> Result<(), StoreError> {
        self.change(|db| {
            let cause = name_cause(db, cause, remedy)?;
            let mut update = db.prepare("UPDATE incidents SET cause = ? WHERE id = ?")?;
            ids.iter().try_for_each(|id| Ok(update.execute((&cause, id)).map(drop)?))
        })
    }

    pub fn remove(&mut self, ids: &[u64]) -> Result<(), StoreError> {
        self.change(|db| {
            ids.iter().try_for_each(|id| Ok(db.execute("DELETE FROM incidents WHERE id = ?", [id]).map(drop)?))
        })
    }

    /// The incidents are in the order of their ids.
    pub fn recall(&self) -> Result<Recalled, StoreError> {
        self.recall_between(0, i64::MAX as u64)
    }

    /// The same for one incident, which may have been removed.
    pub fn recall_one(&self, id: u64) -> Result<Recalled, StoreError> {
        self.recall_between(id, id)
    }

    fn recall_between(&self, first: u64, last: u64) -> Result<Recalled, StoreError> {
        let recall = || {
            let db = self.db.unchecked_transaction()?;
            let (revision, training) =
                db.query_row("SELECT revision, training FROM model", [], |row| row.try_into())?;
            let (attributes, mut incidents, mut values) = (attributes(&db)?, Vec::new(), Vec::new());
            let mut select = db.prepare_cached(
                "SELECT id, cause, remedy, source, origin, signature, added, cells
                 FROM incidents LEFT JOIN causes ON name = cause WHERE id BETWEEN ? AND ? ORDER BY id",
            )?;
            let mut rows = select.query([first, last])?;
            while let Some(row) = rows.next()? {
                let (id, cause, remedy, source, origin, signature, added) = row.try_into()?;
                incidents.push(Incident { id, cause, remedy, source, origin, signature, added });
                check_size(incidents.len(), attributes.len())?;
                let (start, unfit) =
                    (values.len(), || Fault::Damaged(format!("incident {id} has a value that is none")));
                values.resize(start + attributes.len(), f64::NAN);
                for &[a, b, c, d, value @ ..] in row.get_ref(7)?.as_blob().map_err(|_| unfit())?.as_chunks::<CELL>().0 {
                    let (place, value) =
                        (values.get_mut(start + u32::from_le_bytes([a, b, c, d]) as usize), f64::from_le_bytes(value));
                    *place.filter(|_| value.is_finite()).ok_or_else(unfit)? = value;
                }
            }
            Ok::<_, Fault>(Recalled { incidents, attributes, values, revision, training })
        };
        recall().at(&self.path)
    }

    fn change<T>(&mut self, change: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, StoreError> {
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate).at(&self.path)?;
        let changed = change(&db).at(&self.path)?;
        db.execute("UPDATE model SET revision = revision + 1, trained = NULL", [])
            .and_then(|_| db.commit())
            .at(&self.path)?;
        Ok(changed)
    }
}

pub(super) fn attributes(db: &Connection) -> Result<Vec<String>, Fault> {
    Ok(db
        .prepare("SELECT name FROM attributes ORDER BY id")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

fn count(db: &Connection) -> Result<usize, Fault> {
    Ok(db.query_row("SELECT count(*) FROM incidents", [], |row| row.get(0))?)
}

pub(super) fn check_size(incidents: usize, attributes: usize) -> Result<(), Fault> {
    if attributes > MOST_ATTRIBUTES || incidents.saturating_mul(attributes) > MOST_CELLS {
        return Err(Fault::Refused(format!(
            "a knowledge base may have {MOST_ATTRIBUTES} attributes, and {MOST_CELLS} for incidents times attributes; nothing was added"
        )));
    }
    Ok(())
}

/// Gives the cause as it was first spelled.
fn name_cause(db: &Connection, cause: &str, remedy: Option<&str>) -> Result<String, Fault> {
    let upsert =
        "INSERT INTO causes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET remedy = coalesce(?2, remedy) RETURNING name";
    Ok(db.prepare_cached(upsert)?.query_row((cause, remedy), |row| row.get(0)).optional()?.unwrap_or(cause.into()))
}
