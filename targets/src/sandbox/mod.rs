//! The sandbox that holds a worker, its clients and its target.
//!
//! [`enter`] turns one process into a line of four, each the parent of the next:
//!
//! - the **keeper** is the process that called. It stays on the host and ends as the inner process ended;
//! - the **warden** makes the user and PID namespaces, and cleans up if the keeper is killed;
//! - **init** makes the network and the file tree, and reaps orphans;
//! - the **inner** process returns to the caller.

mod files;
mod keeper;
mod namespaces;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

/// The private folder that holds the scratch folder, once this process is in a sandbox.
static HOME: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Host files and folders in which writes are real. Each must exist.
    pub writable: Vec<PathBuf>,
    /// A network with loopback alone, in place of the host's.
    pub own_network: bool,
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    /// The scratch folder. It has the same path on the host, and is removed when the sandbox ends.
    pub dir: PathBuf,
    pub isolation: Isolation,
}

/// What the host allowed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    pub network: bool,
    pub files: bool,
    pub processes: bool,
    /// Sentences for the user: what is lost, and why.
    pub lost: Vec<String>,
}

/// Moves the rest of the program into a sandbox. Returns only in the inner process, which has the caller's
/// descriptors and working folder. The caller must have one thread.
pub fn enter(plan: &Plan) -> io::Result<Sandbox> {
    if crate::procfs::threads(Pid::this()).len() > 1 {
        return Err(io::Error::other("the sandbox must be entered before any thread is started"));
    }
    let mut writable = Vec::new();
    for path in &plan.writable {
        writable.push(path.canonicalize().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make {} writable: {error}; create it first", path.display()))
        })?);
    }
    let home = make_home()?;
    let dir = home.join("dir");
    fs::create_dir(&dir)?;
    writable.push(dir.clone());
    writable.sort();
    forbid_core_dumps();
    let isolation = keeper::descend(&Plan { writable, own_network: plan.own_network }, &home)?;
    HOME.get_or_init(|| home);
    Ok(Sandbox { dir, isolation })
}

/// A folder for midfuzz's own temporary files. In a sandbox it is removed however the process ends.
pub(crate) fn private_dir() -> PathBuf {
    HOME.get().cloned().unwrap_or_else(env::temp_dir)
}

fn make_home() -> io::Result<PathBuf> {
    // A Unix socket's whole path must fit in 108 bytes.
    const LONGEST_BASE: usize = 40;
    let mut bases = [env::temp_dir(), "/tmp".into()].map(|base| base.canonicalize().unwrap_or(base));
    bases.sort_by_key(|base| base.as_os_str().len() > LONGEST_BASE);
    let private = fs::Permissions::from_mode(0o700);
    let make = |base| tempfile::Builder::new().prefix("midfuzz-").permissions(private.clone()).tempdir_in(base);
    let home = make(&bases[0]).or_else(|_| make(&bases[1])).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot make a scratch folder: {error}; set TMPDIR to a writable folder"))
    })?;
    Ok(home.keep())
}

fn forbid_core_dumps() {
    // A core pattern that is a pipe ignores every limit but 1.
    let piped = fs::read("/proc/sys/kernel/core_pattern").is_ok_and(|pattern| pattern.starts_with(b"|"));
    if !piped || setrlimit(Resource::RLIMIT_CORE, 1, 1).is_err() {
        _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    }
}

/// The cores that this process may run on.
pub fn cores() -> Vec<usize> {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(0)) else { return vec![0] };
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()
}

/// Keeps this process, and all that it starts from now on, on one core. A refusal only costs speed, so it is ignored.
pub fn pin(core: usize) {
    let mut only = CpuSet::new();
    _ = only.set(core).and_then(|()| sched_setaffinity(Pid::from_raw(0), &only));
}

/// Removes all that a folder holds, whatever modes the target gave it. Follows no link.
pub fn empty_dir(dir: &Path) -> io::Result<()> {
    empty_dir_but(dir, None)
}

/// The same, but leaves `spared` if it is a plain file in the folder itself.
pub fn empty_dir_but(dir: &Path, spared: Option<&Path>) -> io::Result<()> {
    let (mut folders, mut was_locked) = (vec![dir.to_owned()], false);
    while let Some(folder) = folders.pop() {
        let about = fs::symlink_metadata(&folder)?;
        if !about.is_dir() {
            return Err(io::Error::other(format!("{} is no longer a folder", folder.display())));
        }
        if about.permissions().mode() & 0o700 != 0o700 {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        }
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, entry.path());
            if kind.is_dir() && fs::remove_dir_all(&path).is_err() {
                folders.push(path);
                was_locked = true;
            } else if !kind.is_dir() && (!kind.is_file() || Some(&*path) != spared) {
                fs::remove_file(path)?;
            }
        }
    }
    // Their modes are mended now.
    let mut left = was_locked.then(|| fs::read_dir(dir)).transpose()?.into_iter().flatten().flatten();
    left.try_for_each(|entry| if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { Ok(()) })
}
