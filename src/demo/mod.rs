//! The demo's target: Locker, a small file store with a log-in, a checksum and faults, and a client for it.
//!
//! Its files exist only in memory. Nothing here is known to the fuzzer: it gets the format, chart and campaign that
//! [`write`] saves, as it would for any daemon.

mod client;
mod daemon;
mod faults;
mod session;
#[cfg(test)]
mod tests;
mod wire;

pub(crate) use client::client;
pub(crate) use daemon::daemon;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// How many faults the daemon has unless it is mended.
pub(crate) const FAULTS: usize = 7;

/// Saves the demo's format, chart and campaign in `dir`, and gives the campaign's path. `exe` is midfuzz itself.
pub(crate) fn write(dir: &Path, exe: &Path) -> io::Result<PathBuf> {
    let campaign = include_str!("campaign.yaml").replace("MIDFUZZ", &serde_json::to_string(exe)?);
    let files = [
        ("locker.mfdl", include_str!("locker.mfdl")),
        ("locker-chart.yaml", include_str!("locker-chart.yaml")),
        ("campaign.yaml", &campaign),
    ];
    std::fs::create_dir_all(dir)?;
    for (name, text) in files {
        std::fs::File::create_new(dir.join(name))?.write_all(text.as_bytes())?;
    }
    Ok(dir.join("campaign.yaml"))
}
