//! Whose is the other end of a connection on loopback, by the kernel's table of sockets.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

const ESTABLISHED: &str = "01";
/// Or its owner has sent all, and still reads: FIN_WAIT1 and FIN_WAIT2.
const HALF_CLOSED: [&str; 2] = ["04", "05"];
/// The table is read in pieces while it changes, and a line can be missed.
const TRIES: usize = 3;

/// This user's or root's, who could read the run folder anyway. A socket that is not found is neither's.
pub(super) fn is_ours(stream: &TcpStream) -> bool {
    let (Ok(peer), Ok(own)) = (stream.peer_addr(), stream.local_addr()) else { return false };
    if peer.ip() != own.ip() {
        return false;
    }
    let in_table = |name: &str| {
        let lines = BufReader::new(std::fs::File::open(name).ok()?).lines().map_while(Result::ok);
        owner(lines, [peer.port(), own.port()])
    };
    let found = (0..TRIES).find_map(|_| in_table("/proc/net/tcp").or_else(|| in_table("/proc/net/tcp6")));
    found.is_some_and(|uid| uid == 0 || uid == nix::unistd::geteuid().as_raw())
}

/// Of the socket from the first port of 127.0.0.1 to the second. One that is closed shows as root's, with no inode.
fn owner(mut lines: impl Iterator<Item = String>, ports: [u16; 2]) -> Option<u32> {
    let [from, to] = ports.map(|port| format!("{:08X}:{port:04X}", u32::from_ne_bytes([127, 0, 0, 1])));
    lines.find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, state, _, _, _, uid, _, inode, ..] if local.ends_with(&from) && remote.ends_with(&to) => {
            uid.parse().ok().filter(|_| inode != "0" && (state == ESTABLISHED || HALF_CLOSED.contains(&state)))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_far_end_while_it_is_open() {
        let line = |from, to, state, uid, inode| {
            format!(
                "  1: 0100007F:{from} 0100007F:{to} {state} 00000000:00000000 00:00000000 00000000 {uid} 0 {inode} 1"
            )
        };
        let table = [
            line("0050", "A000", "01", 1000, 7),
            line("A000", "0050", "01", 1001, 8),
            line("A001", "0050", "05", 0, 0),
        ];
        assert_eq!(owner(table.iter().cloned(), [0xa000, 0x50]), Some(1001));
        assert_eq!(owner(table.iter().cloned(), [0xa001, 0x50]), None);
        assert_eq!(owner(table.iter().cloned(), [0xa002, 0x50]), None);
    }
}
