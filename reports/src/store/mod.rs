//! The run store: a folder with one SQLite database, which one process writes and any number read.

mod cases;
mod coverage;
mod error;
mod folder;
mod history;
mod intern;
mod knowledge;
mod notices;
mod pack;
mod passes;
mod recordings;
mod review;
mod scaled;
mod shards;
mod summary;

pub use cases::{Filter, VerdictKind};
pub use coverage::{Coverage, Point};
pub use error::StoreError;
pub use history::{Census, Milestone, TestedFile};
pub use knowledge::{Incident, Knowledge, Recalled};
pub use notices::{Clue, Glimpse, Moment, Nearest, Notice, Precursors, Similar};
pub use passes::Passes;
pub use recordings::{add_recording, read_recordings, write_recordings};
pub use review::{Assessment, Class, Settlement, Severity};
pub use scaled::{Scaled, Trained};
pub use shards::Shards;
pub use summary::{FindingSummary, Reason, Summary};

pub(crate) use error::At;
pub(crate) use folder::{make_private, remove_if_there};
pub(crate) use review::Settled;
pub(crate) use summary::Tally;

use error::Fault;
use folder::Lock;
use intern::Interner;
use midfuzz_core::case::{CaseId, Series};
use midfuzz_core::finding::Finding;
use midfuzz_core::focus::Focus;
use midfuzz_core::outcome::Outcome;
use midfuzz_core::recording::Recording;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};

/// How a run was set up, and how it went. Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// Of midfuzz.
    pub version: String,
    /// RFC 3339.
    pub started: String,
    /// The command. `None` for a target that midfuzz attached to.
    pub target: Option<String>,
    pub clients: Vec<String>,
    pub connect: Vec<String>,
    pub format: String,
    pub statechart: Option<String>,
    /// `live` or `replay`.
    pub drive: String,
    pub drive_reason: String,
    pub seed: u64,
    pub jobs: usize,
    /// The number of systematic cases.
    pub planned: u64,
    /// Of all that decides what case N is.
    pub fingerprint: String,
    /// Tells a folder that was made here from one made elsewhere.
    pub origin: String,
    /// Warnings, and what the sandbox lost.
    pub notes: Vec<String>,
    pub seconds: f64,
    /// How many messages or files the cases sent to the target.
    pub messages: u64,
    /// How the run ended. `None` while it runs, and if it was killed.
    pub ended: Option<String>,
    /// Planned cases that were not run because the run stopped early. They count as not run.
    pub unreached: u64,
    /// For each time that the run was resumed, the highest systematic case that had a verdict then.
    pub resumed_after: Vec<u64>,
    /// For a shard, whose `planned` counts its own cases, and for a merged run.
    pub shards: Option<Shards>,
    /// `None` for a run with no feedback.
    pub coverage: Option<Coverage>,
    /// The target's program first. Empty for a target that midfuzz attached to.
    pub files: Vec<TestedFile>,
    /// The operating system, kernel and processor.
    pub system: String,
    pub timeline: Vec<Milestone>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub recordings: Vec<Recording>,
    /// Named texts, kept without being read: the campaign, the format, the chart, the baseline.
    pub documents: BTreeMap<String, String>,
}

/// Each write is one transaction: it is all there afterwards, or none of it is, whenever the process dies.
pub struct Store {
    dir: PathBuf,
    // Before `writer`, so that the database is closed before the lock is given up.
    db: Connection,
    writer: Option<(Interner, Lock)>,
}

impl Store {
    /// Whether [`Store::create`] would take the folder: it is missing, empty, or holds only what a killed `create` left.
    pub fn is_vacant(dir: &Path) -> bool {
        folder::is_vacant(dir)
    }

    pub fn create(dir: &Path, info: &RunInfo, inputs: &Inputs) -> Result<Store, StoreError> {
        let lock = folder::create(dir, |db| {
            recordings::write(dir, &inputs.recordings)?;
            db.execute(
                "INSERT INTO run VALUES (?, ?)",
                params![serde_json::to_string(info)?, inputs.recordings.len()],
            )?;
            for document in &inputs.documents {
                db.execute("INSERT INTO documents VALUES (?, ?)", document)?;
            }
            Ok(())
        })?;
        Store::writing(dir, lock)
    }

    /// For reading, also while the run goes on.
    pub fn open(dir: &Path) -> Result<Store, StoreError> {
        let store = Store { dir: dir.into(), db: folder::read(dir)?, writer: None };
        store.info().map(|_| store)
    }

    /// For writing. The whole database is checked first, so that nothing is added to a damaged one.
    pub fn resume(dir: &Path) -> Result<Store, StoreError> {
        let reader = Store::open(dir)?;
        let lock = Lock::take(dir)?;
        reader.read(|db| match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(Fault::Damaged(fault.replace('\n', " "))),
        })?;
        drop(reader);
        Store::writing(dir, lock)
    }

    fn writing(dir: &Path, lock: Lock) -> Result<Store, StoreError> {
        Ok(Store { dir: dir.into(), db: folder::write(dir).at(dir)?, writer: Some((Interner::default(), lock)) })
    }

    /// The folder, as it was named.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn info(&self) -> Result<RunInfo, StoreError> {
        self.read(info)
    }

    pub fn set_info(&mut self, info: &RunInfo) -> Result<(), StoreError> {
        self.write(|db, _| Ok(db.execute("UPDATE run SET info = ?", [serde_json::to_string(info)?]).map(drop)?))
    }

    pub fn inputs(&self) -> Result<Inputs, StoreError> {
        // A file that is being added comes before its count, so the count is read first.
        let expected = self.read(recording_count)?;
        let mut recordings = recordings::read(&self.dir.join(recordings::FOLDER))?;
        recordings.truncate(expected);
        self.read(|db| {
            if recordings.len() != expected {
                let found = recordings.len();
                return Err(Fault::Damaged(format!("the run had {expected} recordings, and {found} are there")));
            }
            let mut select = db.prepare("SELECT name, text FROM documents")?;
            let documents = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
            Ok(Inputs { recordings, documents })
        })
    }

    pub fn recording_count(&self) -> Result<usize, StoreError> {
        self.read(recording_count)
    }

    /// Adds a recording after those that the run has, and with it a document.
    pub fn add_recording(&mut self, recording: &Recording, document: (&str, &str)) -> Result<(), StoreError> {
        let (dir, count) = (self.dir.clone(), self.write(|_, _| Ok(())).and_then(|()| self.read(recording_count))?);
        add_recording(&dir, count, recording)?;
        self.write(|db, _| {
            db.execute("UPDATE run SET recordings = ?", [count + 1])?;
            Ok(db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", document).map(drop)?)
        })
    }

    /// Stores outcomes, each with the number of the finding that it belongs to, and findings. A later outcome for the
    /// same case, or finding with the same number, replaces the earlier one.
    pub fn put(&mut self, outcomes: &[(Outcome, Option<u32>)], findings: &[Finding]) -> Result<(), StoreError> {
        self.put_after(&[], outcomes, findings)
    }

    /// The same, after `passes`, whose cases must have no verdict yet.
    pub fn put_after(
        &mut self,
        passes: &[Passes],
        outcomes: &[(Outcome, Option<u32>)],
        findings: &[Finding],
    ) -> Result<(), StoreError> {
        self.write(|db, interner| {
            cases::put(db, interner, passes, outcomes)?;
            for finding in findings {
                db.execute("INSERT OR REPLACE INTO findings VALUES (?, ?)", (finding.number, pack::deflate(finding)?))?;
            }
            Ok(())
        })
    }

    /// Its cases keep their verdicts, and pass to `merged_into`, or else belong to no finding. Its exported
    /// folder goes with it.
    pub fn remove_finding(&mut self, number: u32, merged_into: Option<u32>) -> Result<(), StoreError> {
        self.write(|db, _| {
            db.execute("UPDATE cases SET finding = ? WHERE finding = ?", (merged_into, number))?;
            db.execute("DELETE FROM findings WHERE number = ?1 AND ?1 IS NOT ?2", (number, merged_into))?;
            Ok(())
        })?;
        if merged_into == Some(number) { Ok(()) } else { crate::export::withdraw(&self.dir, number).at(&self.dir) }
    }

    /// With the number of the finding that it belongs to.
    pub fn outcome(&self, id: CaseId) -> Result<Option<(Outcome, Option<u32>)>, StoreError> {
        self.read(|db| cases::get(db, id))
    }

    /// In the order of their numbers.
    pub fn findings(&self) -> Result<Vec<Finding>, StoreError> {
        self.read(findings)
    }

    /// The numbers that have a verdict, "not run" included, in order.
    pub fn done(&self, series: Series) -> Result<Vec<RangeInclusive<u64>>, StoreError> {
        self.read(|db| cases::done(db, series))
    }

    /// Visits outcomes one at a time, in the order of their ids, until `visit` breaks.
    pub fn each_outcome(
        &self,
        filter: Filter,
        visit: impl FnMut(Outcome, Option<u32>) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.each_wanted(filter, None, |_, _| true, visit)
    }

    /// The same for the cases after an id whose focus and reason are `wanted`.
    pub(crate) fn each_wanted(
        &self,
        filter: Filter,
        after: Option<CaseId>,
        wanted: impl FnMut(&Focus, Option<&str>) -> bool,
        visit: impl FnMut(Outcome, Option<u32>) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.read(|db| cases::each(db, filter, after, wanted, visit))
    }

    /// One of the documents that are JSON, if the run has it.
    fn document<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        self.read(|db| {
            let mut select = db.prepare("SELECT text FROM documents WHERE name = ?")?;
            let text = select.query_map([name], |row| row.get::<_, String>(0))?.next().transpose()?;
            Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
        })
    }

    pub fn summary(&self) -> Result<Summary, StoreError> {
        self.read(|db| summary::summarise(db, info(db)?, &findings(db)?))
    }

    /// Whether a process is writing the run. It goes by the log, and takes no lock that could turn a writer away.
    pub(crate) fn is_being_written(&self) -> bool {
        let age = |name| self.dir.join(name).metadata().and_then(|file| file.modified()).map(|at| at.elapsed());
        age("run.db-wal").is_ok_and(|age| age.unwrap_or_default().as_secs() < 10)
    }

    pub(crate) fn tallies(&self) -> Result<Vec<Tally>, StoreError> {
        self.read(summary::tallies)
    }

    /// Every read that `reads` makes sees the same moment of a run that is going on.
    pub(crate) fn at_one_moment<T>(&self, reads: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.read(|_| Ok(reads()))?
    }

    /// All that `read` asks sees one moment of the run.
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, StoreError> {
        let outermost = self.db.is_autocommit();
        let _snapshot = outermost.then(|| self.db.unchecked_transaction()).transpose().at(&self.dir)?;
        read(&self.db).at(&self.dir)
    }

    fn write(&mut self, write: impl FnOnce(&Connection, &mut Interner) -> Result<(), Fault>) -> Result<(), StoreError> {
        let Some((interner, _)) = &mut self.writer else {
            return Err(StoreError::input(&self.dir, "it was opened for reading only"));
        };
        let transaction = self.db.transaction().at(&self.dir)?;
        // Ids that were handed out in a transaction that fails name nothing, so the cache survives only a commit.
        let mut tentative = std::mem::take(interner);
        write(&transaction, &mut tentative).at(&self.dir)?;
        transaction.commit().at(&self.dir)?;
        *interner = tentative;
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.writer.is_some() {
            folder::settle(&self.db);
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Store").field("dir", &self.dir).field("writing", &self.writer.is_some()).finish()
    }
}

fn recording_count(db: &Connection) -> Result<usize, Fault> {
    Ok(db.query_row("SELECT recordings FROM run", [], |row| row.get(0))?)
}

fn info(db: &Connection) -> Result<RunInfo, Fault> {
    Ok(serde_json::from_str(&db.query_row("SELECT info FROM run", [], |row| row.get::<_, String>(0))?)?)
}

fn findings(db: &Connection) -> Result<Vec<Finding>, Fault> {
    let mut select = db.prepare("SELECT json FROM findings ORDER BY number")?;
    select.query_map([], |row| row.get::<_, Vec<u8>>(0))?.map(|deflated| pack::inflate(&deflated?)).collect()
}
