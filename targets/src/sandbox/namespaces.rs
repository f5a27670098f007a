//! Finding out which namespaces the host allows, making them, and saying what is lost without each.

use super::keeper::{exit, fork};
use super::{Isolation, Plan, files};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Pid, getegid, geteuid};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{env, fs, io};

/// Who root is inside. Daemons that believe they are root try to change user, and fail.
const NOBODY: u32 = 65534;

const CAP_DAC_OVERRIDE: u32 = 1;
/// chown, dac_override, fowner, fsetid, kill, setgid, setuid, setpcap, net_bind_service and sys_chroot: what a daemon
/// needs to give up root, where there is no user namespace to hide root in.
const KEPT_CAPABILITIES: [u32; 10] = [0, CAP_DAC_OVERRIDE, 3, 4, 5, 6, 7, 8, 10, 18];

/// Each part, or the reason that it cannot be had.
pub(super) struct Allowed {
    pub(super) user: Result<(), String>,
    pub(super) processes: Result<(), String>,
    switched_off: bool,
}

impl Allowed {
    /// Tries each in a throw-away process, since neither can be undone when it only half works.
    pub(super) fn probe() -> Allowed {
        if crate::switched_on("MIDFUZZ_NO_NAMESPACES") {
            let reason = Err("MIDFUZZ_NO_NAMESPACES is set".to_owned());
            return Allowed { user: reason.clone(), processes: reason, switched_off: true };
        }
        let ids = Ids::own();
        let become_user = || {
            unshare_user()?;
            ids.map_alone("self")?;
            // Some hosts hand out a user namespace, but no rights within it.
            Ok(unshare(CloneFlags::CLONE_NEWUTS)?)
        };
        let user = attempt(become_user).map_err(|error| format!("this host forbids user namespaces: {error}"));
        let processes = attempt(|| {
            if user.is_ok() {
                become_user()?;
            }
            unshare_processes()?;
            attempt(|| unshare_mounts().and_then(|()| mount_proc()))
        });
        let processes = processes.map_err(|error| refusal(&user, "a PID namespace with its own /proc", &error));
        Allowed { user, processes, switched_off: false }
    }
}

fn refusal(user: &Result<(), String>, what: &str, error: &io::Error) -> String {
    user.clone().err().unwrap_or_else(|| format!("this host forbids {what}: {error}"))
}

fn attempt(steps: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let Some(child) = fork()? else { exit(steps().map_or_else(|error| error.raw_os_error().unwrap_or(1), |()| 0)) };
    match crate::trace::wait(Some(child), 0) {
        Some((_, 0)) => Ok(()),
        Some((_, status)) if libc::WIFEXITED(status) => Err(io::Error::from_raw_os_error(libc::WEXITSTATUS(status))),
        _ => Err(Errno::EPERM.into()),
    }
}

/// The caller's user and group on the host.
#[derive(Clone, Copy)]
pub(super) struct Ids {
    user: u32,
    group: u32,
}

impl Ids {
    pub(super) fn own() -> Ids {
        Ids { user: geteuid().as_raw(), group: getegid().as_raw() }
    }

    /// Maps the ids of a process in a new user namespace. Root maps all others too, so that every file stays readable.
    pub(super) fn map(self, pid: Pid) {
        if self.user == 0 {
            let low = format!("{NOBODY} 0 1\n1 1 {}\n", NOBODY - 1);
            let all = format!("{low}65535 {NOBODY} 1\n65536 65536 {}\n", u32::MAX - 65536);
            for file in ["uid_map", "gid_map"] {
                _ = [&all, &low].iter().any(|map| fs::write(format!("/proc/{pid}/{file}"), map).is_ok());
            }
        }
        // A map is written once, so this changes only what is still unmapped. The probe has shown that it works.
        _ = self.map_alone(&pid.to_string());
    }

    fn map_alone(self, process: &str) -> io::Result<()> {
        let line = |id| format!("{} {id} 1\n", if id == 0 { NOBODY } else { id });
        _ = fs::write(format!("/proc/{process}/setgroups"), "deny");
        let user = fs::write(format!("/proc/{process}/uid_map"), line(self.user));
        fs::write(format!("/proc/{process}/gid_map"), line(self.group)).and(user)
    }
}

pub(super) fn unshare_user() -> io::Result<()> {
    Ok(unshare(CloneFlags::CLONE_NEWUSER)?)
}

pub(super) fn unshare_processes() -> io::Result<()> {
    Ok(unshare(CloneFlags::CLONE_NEWPID)?)
}

fn unshare_mounts() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    Ok(mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?)
}

fn mount_proc() -> io::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    Ok(mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>)?)
}

/// Init's part: the network, the files, and the rights that programs started inside will have.
pub(super) fn isolate(plan: &Plan, home: &Path, allowed: &Allowed, ids: Ids) -> io::Result<Isolation> {
    let try_to = |step: &dyn Fn() -> io::Result<()>, what| match allowed.switched_off {
        true => allowed.user.clone(),
        false => step().map_err(|error| refusal(&allowed.user, what, &error)),
    };
    let host_sockets = crate::listener::unix_socket_paths();
    let mut lost = Vec::new();

    let network = plan.own_network.then(|| try_to(&|| Ok(unshare(CloneFlags::CLONE_NEWNET)?), "network namespaces"));
    match &network {
        Some(Ok(())) => start_loopback()?,
        Some(Err(why)) => lost.push(format!(
            "The target shares the host's network, so it can reach other hosts and local services ({why})."
        )),
        None => {}
    }
    if allowed.user.is_ok() {
        // This setting belongs to the new user namespace. In a nested one a target would have every capability again.
        _ = fs::write("/proc/sys/user/max_user_namespaces", "0");
    }

    let mut files = try_to(&unshare_mounts, "mount namespaces");
    if allowed.processes.is_ok() {
        files.clone().map_err(io::Error::other)?;
        mount_proc()?;
    }
    if files.is_ok() {
        _ = unshare(CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS);
        let folder = env::current_dir().unwrap_or_else(|_| "/".into());
        match files::build(plan, home, &folder, &host_sockets) {
            Ok(root) => lost.extend(root.enter(&folder)?),
            Err(error) => files = Err(format!("this host forbids the mounts: {error}")),
        }
    }
    if let Err(why) = &files {
        lost.push(format!(
            "The target can change any file that you can, and reach the host's Unix sockets ({why}). Run midfuzz as a \
             user with nothing to lose, or in a container."
        ));
    }
    if let Err(why) = &allowed.processes {
        lost.push(format!("The target can see and signal your other processes ({why})."));
    }
    if files.is_ok() {
        limit_rights(allowed.user.is_ok() && ids.user == 0)?;
    }
    Ok(Isolation { network: network == Some(Ok(())), files: files.is_ok(), processes: allowed.processes.is_ok(), lost })
}

/// Must run in a new network namespace: the settings are then its own.
fn start_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: `ifreq` is plain data, valid when zeroed, and the request only reads it.
    Errno::result(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })?;
    // Without TIME_WAIT a port can be used again at once, even by a daemon that lacks SO_REUSEADDR.
    _ = fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
    _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    Ok(())
}

/// Takes from every program started inside the right to undo the mounts. midfuzz itself keeps its capabilities, which
/// also closes its /proc entries, and so its open host files, to them.
fn limit_rights(read_as_root: bool) -> io::Result<()> {
    prctl::set_no_new_privs()?;
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the low and then the high 32 capabilities.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: the arrays have the layout and size that version 3 of these calls reads and writes; prctl takes
    // no pointer.
    unsafe {
        for capability in (0..64).filter(|capability| !KEPT_CAPABILITIES.contains(capability)) {
            libc::prctl(libc::PR_CAPBSET_DROP, libc::c_ulong::from(capability), 0, 0, 0);
        }
        Errno::result(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        (sets[0][2], sets[1][2]) = (u32::from(read_as_root) << CAP_DAC_OVERRIDE, 0);
        Errno::result(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()))?;
        if read_as_root {
            let (raise, capability) = (libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong, CAP_DAC_OVERRIDE as libc::c_ulong);
            libc::prctl(libc::PR_CAP_AMBIENT, raise, capability, 0 as libc::c_ulong, 0 as libc::c_ulong);
        }
    }
    Ok(())
}
