//! Who listens where, from the kernel's socket tables. Nothing here connects to anything.

use crate::procfs;
use nix::unistd::Pid;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::{fmt, fs};

/// An address at which a target takes input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listener {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// A stream or datagram socket. An abstract name starts with `@`.
    Unix(PathBuf),
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Listener::Tcp(address) => write!(f, "tcp://{address}"),
            Listener::Udp(address) => write!(f, "udp://{address}"),
            Listener::Unix(path) => write!(f, "unix://{}", midfuzz_core::text::inert(&path.to_string_lossy())),
        }
    }
}

/// A socket that waits for peers.
pub(crate) struct Socket {
    pub(crate) address: Listener,
    pub(crate) inode: u64,
}

impl Socket {
    /// Whether what is sent to `wanted` can arrive here. `owners` are the processes that may have bound a
    /// relative path.
    pub(crate) fn serves(&self, wanted: &Listener, owners: &[Pid]) -> bool {
        match (&self.address, wanted) {
            (Listener::Tcp(bound), Listener::Tcp(wanted)) | (Listener::Udp(bound), Listener::Udp(wanted)) => {
                let (ip, wanted_ip) = (bound.ip().to_canonical(), wanted.ip().to_canonical());
                let wildcard = ip.is_unspecified() && (ip.is_ipv6() || wanted_ip.is_ipv4());
                bound.port() == wanted.port() && (ip == wanted_ip || wildcard)
            }
            (Listener::Unix(bound), Listener::Unix(wanted)) => {
                let same =
                    |path: PathBuf| path.canonicalize().is_ok_and(|it| wanted.canonicalize().is_ok_and(|w| w == it));
                let from_folder_of = |pid: &Pid| PathBuf::from(format!("/proc/{pid}/cwd")).join(bound);
                bound == wanted
                    || bound.file_name() == wanted.file_name()
                        && (same(bound.clone()) || owners.iter().map(from_folder_of).any(same))
            }
            _ => false,
        }
    }

    pub(crate) fn owner_id(&self) -> Option<Pid> {
        procfs::processes().find(|&pid| socket_inodes(pid).is_some_and(|all| all.contains(&self.inode)))
    }

    /// `mosquitto (pid 12)`.
    pub(crate) fn owner(&self) -> String {
        self.owner_id()
            .map_or("a process that this user cannot see".into(), |pid| format!("{} (pid {pid})", procfs::name(pid)))
    }
}

/// Names the process that listens at an address of this host, such as `mosquitto (pid 12)`. Call it outside the
/// sandbox, which hides the host's processes.
pub fn listener_owner(listener: &Listener) -> Option<String> {
    sockets_like(listener).iter().find(|socket| socket.serves(listener, &[])).map(Socket::owner)
}

/// The sockets that a process has open, if it may be looked at.
pub(crate) fn socket_inodes(pid: Pid) -> Option<Vec<u64>> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
    Some(links.filter_map(|link| link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()).collect())
}

pub(crate) fn all_sockets() -> Vec<Socket> {
    [internet(libc::IPPROTO_TCP), internet(libc::IPPROTO_UDP), unix()].into_iter().flatten().collect()
}

/// The sockets of the same protocol as `listener`.
pub(crate) fn sockets_like(listener: &Listener) -> Vec<Socket> {
    match listener {
        Listener::Tcp(_) => internet(libc::IPPROTO_TCP),
        Listener::Udp(_) => internet(libc::IPPROTO_UDP),
        Listener::Unix(_) => unix(),
    }
}

pub(crate) fn unix_socket_paths() -> Vec<PathBuf> {
    let paths = unix().into_iter().filter_map(|socket| match socket.address {
        Listener::Unix(path) => Some(path),
        _ => None,
    });
    paths.filter(|path| path.is_absolute()).collect()
}

fn internet(protocol: i32) -> Vec<Socket> {
    const LISTEN: u8 = 10;
    const UNCONNECTED: u8 = 7;
    let (table, state, listener): (_, _, fn(_) -> _) = if protocol == libc::IPPROTO_TCP {
        ("tcp", LISTEN, Listener::Tcp)
    } else {
        ("udp", UNCONNECTED, Listener::Udp)
    };
    let families = [(libc::AF_INET, ""), (libc::AF_INET6, "6")].into_iter().flat_map(|(family, suffix)| {
        ask_kernel(family, protocol, state).unwrap_or_else(|| read_table(&format!("/proc/net/{table}{suffix}"), state))
    });
    families.map(|(address, inode)| Socket { address: listener(address), inode }).collect()
}

/// By sock_diag, which can leave out connected sockets; /proc/net/tcp walks the host's whole table of them.
fn ask_kernel(family: i32, protocol: i32, state: u8) -> Option<Vec<(SocketAddr, u64)>> {
    use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
    use std::os::fd::AsRawFd;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const HEADER: usize = 16;

    let link =
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag).ok()?;
    // A netlink header, then `struct inet_diag_req_v2`.
    let mut request = [0; HEADER + 56];
    request[..4].copy_from_slice(&(HEADER as u32 + 56).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[HEADER..HEADER + 2].copy_from_slice(&[family as u8, protocol as u8]);
    request[HEADER + 4..HEADER + 8].copy_from_slice(&(1u32 << state).to_ne_bytes());
    send(link.as_raw_fd(), &request, MsgFlags::empty()).ok()?;

    let word = |bytes: &[u8], at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let (mut found, mut buffer) = (Vec::new(), vec![0; 32768]);
    loop {
        let length = recv(link.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
        let mut rest = &buffer[..length];
        while let Some(length) = word(rest, 0) {
            let body = rest.get(HEADER..length as usize)?;
            match u16::from_ne_bytes([rest[4], rest[5]]) {
                SOCK_DIAG_BY_FAMILY => {}
                kind => return (i32::from(kind) == libc::NLMSG_DONE && word(body, 0) == Some(0)).then_some(found),
            }
            // `struct inet_diag_msg`.
            let inode = word(body, 68)?;
            let ip = if family == libc::AF_INET { ip_from(&body[8..12]) } else { ip_from(&body[8..24]) };
            found.push((SocketAddr::new(ip?, u16::from_be_bytes([body[4], body[5]])), inode.into()));
            rest = rest.get(length.next_multiple_of(4) as usize..).unwrap_or_default();
        }
    }
}

fn read_table(path: &str, state: u8) -> Vec<(SocketAddr, u64)> {
    let parse = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (ip, port) = fields.get(1)?.split_once(':')?;
        let word = |at: usize| u32::from_str_radix(ip.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
        let ip = ip_from(&(0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat())?;
        let address = SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?);
        (u8::from_str_radix(fields.get(3)?, 16) == Ok(state)).then_some((address, fields.get(9)?.parse().ok()?))
    };
    fs::read_to_string(path).unwrap_or_default().lines().filter_map(parse).collect()
}

fn ip_from(bytes: &[u8]) -> Option<IpAddr> {
    let four = <[u8; 4]>::try_from(bytes).map(|bytes| Ipv4Addr::from(bytes).into());
    four.or_else(|_| <[u8; 16]>::try_from(bytes).map(|bytes| Ipv6Addr::from(bytes).into())).ok()
}

fn unix() -> Vec<Socket> {
    const ACCEPTING: &str = "00010000";
    const DATAGRAM: &str = "0002";
    let parse = |line: &str| {
        let mut rest = line;
        let mut fields = [""; 7];
        for field in &mut fields {
            (*field, rest) = rest.trim_start().split_once(' ')?;
        }
        let socket = Socket { address: Listener::Unix(rest.into()), inode: fields[6].parse().ok()? };
        (fields[3] == ACCEPTING || fields[4] == DATAGRAM).then_some(socket)
    };
    String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).lines().filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_serves_its_family_and_another_address_does_not() {
        let serves = |bound: &str, wanted: &str| {
            let socket = Socket { address: Listener::Tcp(bound.parse().unwrap()), inode: 1 };
            socket.serves(&Listener::Tcp(wanted.parse().unwrap()), &[])
        };
        assert!(serves("0.0.0.0:80", "127.0.0.1:80") && serves("[::]:80", "127.0.0.1:80"));
        assert!(serves("[::ffff:127.0.0.1]:80", "127.0.0.1:80"));
        assert!(!serves("0.0.0.0:80", "[::1]:80") && !serves("127.0.0.2:80", "127.0.0.1:80"));
        assert!(!serves("127.0.0.1:81", "127.0.0.1:80"));
    }

    #[test]
    fn the_proc_table_names_a_listener_and_so_does_its_owner() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        assert!(read_table("/proc/net/tcp", 10).iter().any(|(found, _)| *found == address));
        let owner = listener_owner(&Listener::Tcp(address)).unwrap();
        assert!(owner.ends_with(&format!("(pid {})", std::process::id())), "{owner}");
    }
}
