//! A path to a socket or a device, which may lie in a file tree that this process has since left.

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;

#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    /// The folder that stands for `/`, if not this process's own. The path is looked up anew at each use, since a
    /// target that is restarted makes a new socket.
    pub root: Option<Rc<OwnedFd>>,
}

impl Location {
    pub fn here(path: impl Into<PathBuf>) -> Location {
        Location { path: path.into(), root: None }
    }

    pub(crate) fn open(&self, flags: OFlag) -> io::Result<OwnedFd> {
        let flags = flags | OFlag::O_CLOEXEC;
        Ok(match &self.root {
            Some(root) => openat2(root, &self.path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT))?,
            None => open(&self.path, flags, Mode::empty())?,
        })
    }

    /// The same kind of error, with the path and what to try.
    pub(crate) fn explain(&self, error: io::Error, advice: &str) -> io::Error {
        io::Error::new(error.kind(), format!("cannot use {}: {error}\ntry: {advice}", self.path.display()))
    }
}
