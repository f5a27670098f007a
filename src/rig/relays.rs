//! The further channels of a protocol whose messages name ports: where midfuzz waits for them, and where they lead.

use super::{Result, Rig};
use midfuzz_capturers::Tcp;
use midfuzz_core::Side;
use midfuzz_core::codec::ANNOUNCED;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

/// How many named ports can be open at once.
const RELAYS: usize = 4;

impl Rig {
    /// Opens the relays, on loopback. To the switchboard, relay N is endpoint `ANNOUNCED + N`.
    pub(crate) fn open_relays(&mut self) -> Result<()> {
        let mut ports = Vec::new();
        for relay in 0..RELAYS {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            self.switchboard.listen(ANNOUNCED + relay, &Tcp((Ipv4Addr::LOCALHOST, port).into()))?;
            _ = self.switchboard.listen(ANNOUNCED + relay, &Tcp((Ipv6Addr::LOCALHOST, port).into()));
            ports.push(port);
        }
        self.relays = ports.into();
        Ok(())
    }

    /// Connects to a port that this side has named: on the server's host, or on loopback for the client.
    pub(super) fn connect_announced(&mut self, channel: usize, to: Side, port: u16) -> Result<()> {
        let mut ip = IpAddr::from(Ipv4Addr::LOCALHOST);
        if let (Side::Server, Some(address)) = (to, self.campaign.connect.first()) {
            ip = (&*address.host, port).to_socket_addrs()?.next().map_or(ip, |found| found.ip());
        }
        Ok(self.switchboard.dial(channel, to, &Tcp(SocketAddr::new(ip, port)))?)
    }
}
