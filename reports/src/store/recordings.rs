//! Recordings as versioned JSON files, the same in a run folder and in the folder that `midfuzz record` makes.

use super::error::{At, Fault, StoreError};
use super::folder;
use midfuzz_core::recording::Recording;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

pub(super) const FOLDER: &str = "recordings";
pub(super) const UNFINISHED: &str = "recordings.new";
const VERSION: u32 = 1;
const MAX_FILE: u64 = 1 << 30;

#[derive(Serialize)]
struct Versioned<'a> {
    version: u32,
    #[serde(flatten)]
    recording: &'a Recording,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

/// Makes `dir`, private to its owner, with the recordings in it. A folder that holds anything is refused.
pub fn write_recordings(dir: &Path, recordings: &[Recording]) -> Result<(), StoreError> {
    if !folder::names(dir).is_ok_and(|names| names.iter().all(|name| name == UNFINISHED)) {
        return Err(folder::taken(dir));
    }
    folder::make_private(dir).at(dir)?;
    write(dir, recordings).at(dir)
}

/// All of them appear at once, or none.
pub(super) fn write(dir: &Path, recordings: &[Recording]) -> Result<(), Fault> {
    let unfinished = dir.join(UNFINISHED);
    folder::remove_if_there(&unfinished)?;
    fs::create_dir(&unfinished)?;
    for (at, recording) in recordings.iter().enumerate() {
        write_one(&unfinished.join(file_name(at)), recording)?;
    }
    File::open(&unfinished)?.sync_all()?;
    Ok(fs::rename(unfinished, dir.join(FOLDER))?)
}

/// Adds a recording to a folder that has `at` of them. It appears whole or not at all.
pub fn add_recording(dir: &Path, at: usize, recording: &Recording) -> Result<(), StoreError> {
    let folder = dir.join(FOLDER);
    write_one(&folder.join(".new"), recording).at(dir)?;
    fs::rename(folder.join(".new"), folder.join(file_name(at))).at(dir)?;
    File::open(folder).and_then(|folder| folder.sync_all()).at(dir)
}

fn file_name(at: usize) -> String {
    format!("{:03}.json", at + 1)
}

fn write_one(path: &Path, recording: &Recording) -> Result<(), Fault> {
    let mut json = serde_json::to_vec_pretty(&Versioned { version: VERSION, recording })?;
    json.push(b'\n');
    folder::remove_if_there(path)?;
    let mut file = File::create_new(path)?;
    file.write_all(&json)?;
    Ok(file.sync_all()?)
}

/// The recordings of a run or of `midfuzz record`, in order. `dir` may also be their `recordings` folder itself.
pub fn read_recordings(dir: &Path) -> Result<Vec<Recording>, StoreError> {
    const HELP: &str = "Name the folder that `midfuzz record` or an earlier run made";
    if !dir.is_dir() {
        let what = if dir.exists() { "it is not a folder" } else { "there is no such folder" };
        return Err(StoreError::input(dir, format!("{what}. {HELP}")));
    }
    let inner = dir.join(FOLDER);
    let recordings = read(if inner.is_dir() { &inner } else { dir })?;
    if recordings.is_empty() {
        return Err(StoreError::input(dir, format!("it holds no recordings. {HELP}")));
    }
    Ok(recordings)
}

pub(super) fn read(dir: &Path) -> Result<Vec<Recording>, StoreError> {
    let mut names = folder::names(dir).at(dir)?;
    names.retain(|name| name.to_lowercase().ends_with(".json") && !name.starts_with('.'));
    names.sort_by_cached_key(|name| (name.split('.').next().and_then(|stem| stem.parse::<u64>().ok()), name.clone()));
    names.iter().map(|name| read_one(&dir.join(name))).collect()
}

fn read_one(path: &Path) -> Result<Recording, StoreError> {
    let metadata = fs::metadata(path).at(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE {
        return Err(StoreError::input(path, "a recording must be a file of at most 1 GiB"));
    }
    let bytes = fs::read(path).at(path)?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let unfit = |error| StoreError::input(path, format!("it is not a recording: {error}. Record it again"));
    match serde_json::from_str::<Version>(&text).map_err(unfit)?.version {
        ..=VERSION => serde_json::from_str(&text).map_err(unfit),
        newer => Err(StoreError::input(
            path,
            format!("it has format version {newer}, and this midfuzz reads up to {VERSION}. Use a newer midfuzz"),
        )),
    }
}
