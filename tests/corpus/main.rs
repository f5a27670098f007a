//! Files that other people's tools saved, through the real binary. They are in the folder that `MIDFUZZ_CORPUS` names.

mod asn1;
mod captures;
mod charts;
mod grammars;
mod kaitai;
mod schemas;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

fn files(folder: &str) -> Vec<PathBuf> {
    let corpus = std::env::var_os("MIDFUZZ_CORPUS").expect("set MIDFUZZ_CORPUS to the folder of the corpus");
    let folder = Path::new(&corpus).join(folder);
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files.sort();
    files
}

/// The messages of a file, all of whose bytes must parse and encode back the same.
fn messages(format: &str, file: &Path) -> Vec<Value> {
    let midfuzz = env!("CARGO_BIN_EXE_midfuzz");
    let output = Command::new(midfuzz).args(["parse", "--json", "--format", format]).arg(file).output().unwrap();
    assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    let document: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(document["unparsed_bytes"] == 0 && document["roundtrip"] == true, "{}", file.display());
    document["messages"].as_array().unwrap().clone()
}
