//! The run's TLS key log. Workers send their secrets to the parent, which alone writes in the run folder.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const NAME: &str = "tls-keys.log";
/// The first connections are kept, up to this size.
const MAX_SIZE: usize = 16 << 20;

#[derive(Default)]
pub(super) struct KeyLog {
    path: Option<PathBuf>,
    /// What has come before there is a run folder.
    waiting: String,
    size: usize,
}

impl KeyLog {
    /// A resumed run adds to the file. A run with no TLS makes none.
    pub(super) fn keep_in(&mut self, folder: &Path) {
        let path = self.path.insert(folder.join(NAME));
        self.size = path.metadata().map_or(0, |about| about.len() as usize);
        let waiting = std::mem::take(&mut self.waiting);
        self.add(&waiting);
    }

    /// Whole lines only. A log that cannot be written costs the run nothing else, so it just ends.
    pub(super) fn add(&mut self, lines: &str) {
        let room = MAX_SIZE.saturating_sub(self.size).min(lines.len());
        let Some(end) = lines.as_bytes()[..room].iter().rposition(|byte| *byte == b'\n') else { return };
        self.size += end + 1;
        match &self.path {
            None => self.waiting += &lines[..=end],
            Some(path) if open(path).and_then(|mut file| file.write_all(&lines.as_bytes()[..=end])).is_ok() => {}
            Some(_) => self.size = MAX_SIZE,
        }
    }
}

/// A run folder made elsewhere may hold a link by that name.
fn open(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stops_at_a_whole_line_when_it_is_full_and_stays_full_on_resume() {
        let (folder, line) = (tempfile::tempdir().unwrap(), format!("{}\n", "k".repeat(999)));
        for _ in 0..2 {
            let mut log = KeyLog::default();
            log.add(&line);
            log.keep_in(folder.path());
            log.add(&line.repeat(MAX_SIZE / 1000 + 5));
            assert_eq!(folder.path().join(NAME).metadata().unwrap().len() as usize, MAX_SIZE / 1000 * 1000);
        }
    }
}
