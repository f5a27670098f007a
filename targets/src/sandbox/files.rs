//! The sandbox's file tree: the host's files at their own paths, under throw-away overlays.
//!
//! An overlay also cuts off the Unix sockets and FIFOs below it, since those are found by inode. In a user namespace
//! the kernel refuses an overlay on a folder with mounts beneath it, so such a folder is rebuilt entry by entry.

use super::Plan;
use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{chdir, pivot_root};
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// All throw-away writes together. They are held in memory.
const ROOM: &str = "size=512m,nr_inodes=200k,mode=755";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const NONE: Option<&str> = None;

/// A file tree that is ready to become `/`.
pub(super) struct Root {
    path: PathBuf,
    layers: PathBuf,
    overlays: usize,
    host_mounts: Vec<PathBuf>,
    /// Folders that daemons are likely to write in.
    written: Vec<PathBuf>,
    /// Folders that took no overlay.
    read_only: Vec<PathBuf>,
}

/// Must run in a private mount namespace. Changes nothing outside `home`.
pub(super) fn build(plan: &Plan, home: &Path, folder: &Path, host_sockets: &[PathBuf]) -> io::Result<Root> {
    let host_mounts = mount_points()?;
    // Unbindable, so that a writable folder above it does not bring the stage along.
    let stage = home.join("stage");
    mount_new("tmpfs", &stage, MsFlags::empty(), "size=4k")?;
    mount(NONE, &stage, NONE, MsFlags::MS_UNBINDABLE, NONE)?;
    let layers = stage.join("layers");
    mount_new("tmpfs", &layers, MsFlags::MS_NOSUID | MsFlags::MS_NODEV, ROOM)?;
    let path = layers.join("root");
    fs::create_dir(&path)?;
    bind(&path, &path)?;

    let written = likely_written(folder);
    let mut root = Root { path, layers, overlays: 0, host_mounts, written, read_only: Vec::new() };
    for entry in entries(Path::new("/")) {
        if !["/dev", "/proc", "/sys"].iter().any(|special| entry == Path::new(special)) {
            root.mirror(&entry)?;
        }
    }
    root.devices()?;
    root.kernel_files(plan.own_network)?;
    for socket in host_sockets.iter().filter_map(|socket| socket.canonicalize().ok()) {
        if root.read_only.iter().any(|folder| socket.starts_with(folder)) {
            _ = bind(&root.inside("/dev/null".as_ref()), &root.inside(&socket));
        }
    }
    for path in &plan.writable {
        bind(path, &root.inside(path))?;
    }
    Ok(root)
}

impl Root {
    /// Makes this tree `/`. Gives a sentence on what is lost, if anything is.
    pub(super) fn enter(self, folder: &Path) -> io::Result<Option<String>> {
        chdir(&self.path)?;
        pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        chdir(folder).or_else(|_| chdir("/"))?;
        let missed: Vec<_> =
            self.read_only.iter().filter(|at| self.written.iter().any(|w| w.starts_with(at))).collect();
        let names: Vec<String> = missed.iter().take(5).map(|path| path.display().to_string()).collect();
        Ok((!names.is_empty()).then(|| {
            format!(
                "The target cannot write in {}, and could reach a Unix socket that the host opens there later (this \
                 host allows no overlay on them).",
                names.join(", ")
            )
        }))
    }

    fn inside(&self, host: &Path) -> PathBuf {
        self.path.join(host.strip_prefix("/").unwrap_or(host))
    }

    /// Gives `host` its place in the tree. Sockets, FIFOs, devices and what cannot be looked at get none.
    fn mirror(&mut self, host: &Path) -> io::Result<()> {
        let Ok(about) = fs::symlink_metadata(host) else { return Ok(()) };
        let inside = self.inside(host);
        let placed = if about.is_symlink() {
            fs::read_link(host).and_then(|to| symlink(to, &inside))
        } else if about.is_file() {
            bind_read_only(host, &inside)
        } else if !about.is_dir() {
            Ok(())
        } else if self.host_mounts.iter().any(|point| point != host && point.starts_with(host)) {
            make_like(&inside, &about)?;
            // A folder that can be crossed but not listed still leads to its mounts and to the working folder.
            let known = self.host_mounts.iter().chain(&self.written);
            let known = known.filter_map(|path| Some(host.join(path.strip_prefix(host).ok()?.components().next()?)));
            let all: std::collections::BTreeSet<PathBuf> = known.chain(entries(host)).collect();
            all.iter().try_for_each(|entry| self.mirror(entry))
        } else {
            make_like(&inside, &about)?;
            if fs::symlink_metadata(host.join(".")).is_err() || self.overlay(host, &inside, &about).is_ok() {
                return Ok(());
            }
            self.read_only.push(host.to_owned());
            bind_read_only(host, &inside)
        };
        // The host goes on changing meanwhile.
        placed.or_else(|error| if host.exists() { Err(error) } else { Ok(()) })
    }

    fn overlay(&mut self, host: &Path, inside: &Path, about: &fs::Metadata) -> io::Result<()> {
        self.overlays += 1;
        let [upper, work] = ["upper", "work"].map(|name| self.layers.join(format!("{name}{}", self.overlays)));
        make_like(&upper, about)?;
        fs::create_dir(&work)?;
        // The kernel cannot copy up a folder whose owner has no id in this namespace, so it is done beforehand.
        for below in self.written.iter().filter_map(|path| path.strip_prefix(host).ok()) {
            let mut steps: Vec<&Path> = below.ancestors().collect();
            steps.reverse();
            for step in &steps[1..] {
                let Some(about) = fs::symlink_metadata(host.join(step)).ok().filter(fs::Metadata::is_dir) else {
                    break;
                };
                _ = make_like(&upper.join(step), &about);
            }
        }
        // Named by descriptor, since a path may hold the commas and colons that part the options.
        let hold = |path: &Path| open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        let held = [hold(host)?, hold(&upper)?, hold(&work)?];
        let [lower, upper, work] = held.each_ref().map(|fd| format!("/proc/self/fd/{}", fd.as_raw_fd()));
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work}");
        let with = |options: &str| mount_new("overlay", inside, MsFlags::MS_NODEV, options);
        with(&format!("{options},userxattr")).or_else(|_| with(&options))
    }

    /// Harmless devices, terminals of its own, and no disks.
    fn devices(&mut self) -> io::Result<()> {
        let dev = self.inside("/dev".as_ref());
        fs::create_dir(&dev)?;
        for name in DEVICES {
            let device = Path::new("/dev").join(name);
            if fs::metadata(&device).is_ok_and(|about| about.file_type().is_char_device()) {
                bind_read_only(&device, &dev.join(name))?;
            }
        }
        for (name, to) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
            symlink(format!("/proc/self/fd{to}"), dev.join(name))?;
        }
        if mount_new("devpts", &dev.join("pts"), MsFlags::MS_NOSUID, "newinstance,ptmxmode=0666,mode=620").is_ok() {
            symlink("pts/ptmx", dev.join("ptmx"))?;
        }
        self.mirror("/dev/shm".as_ref())
    }

    /// /proc and /sys. Root's user id may write many of their files even with no capability.
    fn kernel_files(&self, own_network: bool) -> io::Result<()> {
        let [proc, sys] = ["/proc", "/sys"].map(|path| self.inside(path.as_ref()));
        bind("/proc".as_ref(), &proc)?;
        for entry in entries(&proc) {
            let is_process = entry.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit());
            let about = fs::symlink_metadata(&entry);
            if !is_process && about.is_ok_and(|about| about.is_dir() || about.is_file() && about.mode() & 0o222 != 0) {
                bind_read_only(&entry, &entry)?;
            }
        }
        // A new sysfs lists the sandbox's network devices, not the host's.
        let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        let from_host =
            if own_network && mount_new("sysfs", &sys, flags, "").is_ok() { "/sys/fs/cgroup" } else { "/sys" };
        if Path::new(from_host).exists() {
            bind(from_host.as_ref(), &self.inside(from_host.as_ref()))?;
        }
        let points = mount_points()?;
        let kernel = points.iter().filter(|point| point.starts_with(&sys) || point.starts_with(proc.join("sys")));
        // A mount that cannot be reached from here cannot be reached by a target either.
        kernel.filter(|point| point.exists()).try_for_each(|point| make_read_only(point))
    }
}

fn likely_written(folder: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = ["/tmp", "/var/tmp", "/var/spool", "/dev/shm"].map(PathBuf::from).into();
    for parent in ["/run", "/var/log", "/var/lib", "/var/cache"].map(Path::new) {
        folders.push(parent.to_owned());
        // Only what the user can list: a copied-up folder belongs to the user, and must not open more than was open.
        folders.extend(entries(parent).into_iter().filter(|entry| fs::read_dir(entry).is_ok()));
    }
    folders.extend(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from));
    folders.push(folder.to_owned());
    folders
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn make_like(folder: &Path, about: &fs::Metadata) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::set_permissions(folder, fs::Permissions::from_mode(about.mode() & 0o7777 | 0o700))
}

fn mount_new(kind: &str, at: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(at)?;
    Ok(mount(Some(kind), at, Some(kind), flags, Some(options))?)
}

fn bind(from: &Path, at: &Path) -> io::Result<()> {
    if !at.exists() {
        fs::create_dir_all(if from.is_dir() { at } else { at.parent().unwrap_or(at) })?;
        if !from.is_dir() {
            fs::File::create(at)?;
        }
    }
    mount(Some(from), at, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE).map_err(|error| failed(from, error))
}

fn bind_read_only(from: &Path, at: &Path) -> io::Result<()> {
    bind(from, at).and_then(|()| make_read_only(at))
}

fn make_read_only(point: &Path) -> io::Result<()> {
    // A user namespace may add restrictions to a mount, but must repeat those that it has.
    let has = statvfs(point).map_err(|error| failed(point, error))?.flags();
    let kept = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let kept: MsFlags = kept.into_iter().filter(|(flag, _)| has.contains(*flag)).map(|(_, flag)| flag).collect();
    let flags = kept | MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    mount(NONE, point, NONE, flags, NONE).map_err(|error| failed(point, error))
}

fn failed(path: &Path, error: nix::Error) -> io::Error {
    io::Error::other(format!("{}: {}", path.display(), error.desc()))
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    Ok(table
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.split(|&byte| byte == b' ').nth(4))
        .map(unescape)
        .collect())
}

/// The mount table writes spaces, tabs, newlines and backslashes as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
