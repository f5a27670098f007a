//! Why a run folder could not be used, and whether the user or the machine is at fault.

use rusqlite::ErrorCode;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The folder is missing, foreign, damaged, too new, taken or in use.
    #[error("{}: {message}", .path.display())]
    Input { path: PathBuf, message: String },
    /// Reading or writing failed. What was committed before is kept.
    #[error("{}: {message}", .path.display())]
    Io { path: PathBuf, message: String },
}

impl StoreError {
    pub fn is_bad_input(&self) -> bool {
        matches!(self, StoreError::Input { .. })
    }

    /// 2 for bad input, 3 for a failure to read or write.
    pub fn exit_status(&self) -> u8 {
        if self.is_bad_input() { 2 } else { 3 }
    }

    pub(crate) fn input(path: &Path, message: impl AsRef<str>) -> StoreError {
        StoreError::Input { path: path.into(), message: midfuzz_core::text::inert(message.as_ref()) }
    }
}

/// A [`StoreError`] that does not yet know its path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Refused(String),
}

pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Into<Fault>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|fault| place(fault.into(), path))
    }
}

fn place(fault: Fault, path: &Path) -> StoreError {
    let io = |message| StoreError::Io { path: path.into(), message };
    let full = || io("the disk is full. What was stored is safe: make room, then go on with --resume".into());
    let damaged =
        || StoreError::input(path, format!("it is damaged ({fault}). Use another copy of it, or start a new run"));
    match &fault {
        Fault::Refused(message) => StoreError::input(path, message),
        Fault::Damaged(_) => damaged(),
        Fault::Json(error) => {
            StoreError::input(path, format!("it is damaged, or holds data from a newer midfuzz ({error})"))
        }
        Fault::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => full(),
        Fault::Io(error) => io(error.to_string()),
        Fault::Sql(error) => match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => full(),
            Some(ErrorCode::SystemIoFailure) => io(format!("{error}. Check that the disk works and has room")),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                io(format!("{error}. Check its permissions, or copy it to a place that you can write"))
            }
            // `Unknown` is SQLite's plain error, such as a missing table; no code at all is a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => damaged(),
            Some(_) => io(error.to_string()),
        },
    }
}
