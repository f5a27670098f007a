//! The files of a run folder: who may write it, how it comes to exist in one step, and how its database is opened.

use super::error::{At, Fault, StoreError};
use super::recordings;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

const DATABASE: &str = "run.db";
/// The database until the folder is complete. Its presence marks the other files as ours to remove.
const UNFINISHED: &str = "run.db.new";
const LOCK: &str = "run.lock";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"mfuz");
/// The format version of a run folder.
const VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");

/// The right to write a folder: an exclusive transaction on an empty database. SQLite takes it as a POSIX record lock,
/// which ends with the process and, unlike `flock`, does not pass to a forked child. It also keeps out other threads.
pub(super) struct Lock {
    _held: Connection,
}

impl Lock {
    pub(super) fn take(dir: &Path) -> Result<Lock, StoreError> {
        let take = || {
            let held = connect(&dir.join(LOCK), OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
            held.busy_timeout(Duration::ZERO)?;
            held.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")?;
            Ok(Lock { _held: held })
        };
        match take() {
            Err(Fault::Sql(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                Err(StoreError::input(dir, "another midfuzz is writing this run. Wait for it to end, or stop it"))
            }
            other => other.at(dir),
        }
    }
}

/// The names in a folder; none if it is not there.
pub(super) fn names(dir: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

pub(super) fn is_vacant(dir: &Path) -> bool {
    let Ok(names) = names(dir) else { return false };
    let unfinished = names.iter().any(|name| name == UNFINISHED);
    let left_over = |name: &str| [UNFINISHED, recordings::FOLDER, recordings::UNFINISHED].contains(&name);
    names.iter().all(|name| name == LOCK || (unfinished && left_over(name)))
}

pub(crate) fn make_private(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    fs::set_permissions(dir, Permissions::from_mode(0o700))
}

pub(crate) fn remove_if_there(dir: &Path) -> io::Result<()> {
    fs::remove_dir_all(dir).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(super) fn taken(dir: &Path) -> StoreError {
    let message = match names(dir) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => "it is not a folder. Name another with --out",
        Err(error) => return StoreError::Io { path: dir.into(), message: error.to_string() },
        Ok(_) if dir.join(DATABASE).exists() => {
            "it already holds a run, which is never overwritten. Go on with --resume, or name another folder with --out"
        }
        Ok(_) => "it is not empty, and is never overwritten. Name another folder with --out",
    };
    StoreError::input(dir, message)
}

/// Makes the folder, which stays vacant until `fill` has returned and all that it wrote is on the disk.
pub(super) fn create(dir: &Path, fill: impl FnOnce(&Connection) -> Result<(), Fault>) -> Result<Lock, StoreError> {
    let vacant = || if is_vacant(dir) { Ok(()) } else { Err(taken(dir)) };
    vacant()?;
    make_private(dir).at(dir)?;
    let lock = Lock::take(dir)?;
    vacant()?;
    let build = || -> Result<(), Fault> {
        let unfinished = dir.join(UNFINISHED);
        File::create(&unfinished)?;
        remove_if_there(&dir.join(recordings::FOLDER))?;
        let db = connect(&unfinished, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.execute_batch(&format!(
            "PRAGMA journal_mode = MEMORY; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; {SCHEMA}"
        ))?;
        fill(&db)?;
        db.execute_batch("COMMIT")?;
        drop(db);
        fs::rename(unfinished, dir.join(DATABASE))?;
        Ok(File::open(dir)?.sync_all()?)
    };
    build().at(dir).map(|()| lock)
}

pub(super) fn read(dir: &Path) -> Result<Connection, StoreError> {
    let path = dir.join(DATABASE);
    if !path.try_exists().or_else(|error| if dir.is_dir() { Err(error) } else { Ok(false) }).at(dir)? {
        return Err(StoreError::input(dir, why_no_run(dir)));
    }
    let open = |db: Connection| check(&db).map(|()| db);
    let logged = fs::metadata(dir.join("run.db-wal")).is_ok_and(|log| log.len() > 0);
    let cannot_share = |code| matches!(code, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
    match connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(open) {
        // A run that ended while a reader held it stays in WAL mode, which wants to make files beside the database.
        Err(Fault::Sql(error)) if cannot_share(error.sqlite_error_code()) && !logged => immutable(&path).and_then(open),
        other => other,
    }
    .at(&path)
}

/// The caller holds the lock, and has checked the folder.
pub(super) fn write(dir: &Path) -> Result<Connection, Fault> {
    let db = connect(&dir.join(DATABASE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // By way of MEMORY, the change of mode is one write, and leaves no journal that a reader would have to roll back.
    if db.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? != "wal" {
        db.execute_batch("PRAGMA journal_mode = MEMORY")?;
        if db.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get::<_, String>(0))? != "wal" {
            db.execute_batch("PRAGMA journal_mode = DELETE")?;
        }
    }
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216")?;
    Ok(db)
}

/// Folds the log into the database, so that it is one file. If a reader or a full disk prevents it, the log stays,
/// and is read with the database.
pub(super) fn settle(db: &Connection) {
    _ = db.busy_timeout(Duration::from_millis(200));
    _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    _ = db.execute_batch("PRAGMA journal_mode = MEMORY");
}

fn why_no_run(dir: &Path) -> &'static str {
    if !dir.exists() {
        "there is no such run folder"
    } else if !dir.is_dir() {
        "it is a file. Name the run's folder, the one that holds run.db"
    } else if is_vacant(dir) {
        "it holds no run: none was started here, or it was stopped before its first case"
    } else {
        "it is not a run folder: it has no run.db"
    }
}

fn check(db: &Connection) -> Result<(), Fault> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    if number("page_count")? == 0 {
        return Err(Fault::Damaged("the file is empty".into()));
    }
    if number("application_id")? != APPLICATION_ID {
        return Err(Fault::Refused("it is not a run store: another program made this database".into()));
    }
    match number("user_version")? {
        VERSION => Ok(()),
        newer if newer > VERSION => Err(Fault::Refused(format!(
            "it has format version {newer}, and this midfuzz reads up to {VERSION}. Use a newer midfuzz"
        ))),
        other => Err(Fault::Damaged(format!("there is no format version {other}"))),
    }
}

pub(super) fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Fault> {
    // SQLite would read a relative path that starts with `file:` as a URI.
    guard(Connection::open_with_flags(std::path::absolute(path)?, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
}

fn immutable(path: &Path) -> Result<Connection, Fault> {
    let path = std::path::absolute(path)?;
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    guard(Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?)
}

/// A folder may come from anywhere, so nothing in its schema gets to run.
fn guard(db: Connection) -> Result<Connection, Fault> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    db.busy_timeout(Duration::from_secs(30))?;
    Ok(db)
}
