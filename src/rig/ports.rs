//! Picking the target's and the capturer's ports, and wiring the switchboard to them.

use super::{Halt, Result, Rig};
use crate::Endpoint;
use crate::campaign::{Address, Campaign, Places, Port, Scheme};
use midfuzz_capturers::{Location, Tcp, Transport, Udp, Unix};
use midfuzz_core::codec::Framing;
use midfuzz_targets::Listener;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};

/// In a network of its own every worker has the same ports, so that a recording that mentions one fits them all.
const TARGET_PORT: u16 = 20_000;
const CAPTURER_PORT: u16 = 21_000;
/// On the host's network ports come from here, below those that the kernel hands to outgoing connections.
const SHARED: std::ops::Range<u16> = 10_000..32_000;

/// The target's addresses: those of `connect`, then each further port that the campaign reserves.
pub(super) fn endpoints(campaign: &Campaign) -> Vec<Address> {
    let (offsets, names) = campaign.port_needs();
    let further = (1..=offsets).map(|offset| format!("{{port+{offset}}}"));
    let further = further.chain(names.iter().map(|name| format!("{{port:{name}}}"))).map(Port::Template);
    let mut all = campaign.connect.clone();
    for port in further.filter(|_| campaign.target.is_some()) {
        if all.iter().all(|address| address.port != port) {
            let like = if all[0].path.is_empty() { all[0].clone() } else { Address::default() };
            all.push(Address { port, ..like });
        }
    }
    all
}

fn transport(framing: Framing, address: SocketAddr) -> Box<dyn Transport> {
    match framing {
        Framing::Stream => Box::new(Tcp(address)),
        Framing::Datagram => Box::new(Udp(address)),
    }
}

/// The address's capturer over `carrier`, if it has one.
fn captured(address: &Address, carrier: Box<dyn Transport>) -> Result<Box<dyn Transport>> {
    match address.capturer.as_ref().filter(|_| address.scheme != Scheme::Own) {
        Some(name) => crate::plugin::capture(name, Endpoint::Over(carrier)),
        None => Ok(carrier),
    }
}

/// For an address that only its capturer understands.
pub(super) fn own(address: &Address, at: String) -> Result<Box<dyn Transport>> {
    crate::plugin::capture(address.capturer.as_deref().unwrap_or_default(), Endpoint::At(at))
}

/// The campaign has already checked that the host is loopback or allowed, so a name may be looked up.
pub(crate) fn resolve(address: &Address, places: &Places) -> Result<SocketAddr> {
    let unknown = |why: String| Halt::Broken(format!("cannot find the host {}: {why}", address.host));
    let mut found =
        (&*address.host, address.port(places)).to_socket_addrs().map_err(|error| unknown(error.to_string()))?;
    found.next().ok_or_else(|| unknown("it has no address".into()))
}

impl Rig {
    /// A block of free ports.
    fn pick(&self, preferred: u16) -> Result<Places> {
        let (offsets, names) = self.campaign.port_needs();
        let count = offsets + 1 + names.len() as u16;
        let fixed = |port| self.endpoints.iter().any(|address| address.port == Port::Fixed(port));
        let free = |port: u16| {
            let address = (Ipv4Addr::LOCALHOST, port);
            !fixed(port) && TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()
        };
        let random = RandomState::new();
        let anywhere = (0..200).map(|n| SHARED.start + (random.hash_one(n) % SHARED.len() as u64) as u16);
        let mut firsts = self.own_network.then_some(preferred).into_iter().chain(anywhere);
        let port = firsts.find(|&first| (first..first + count).all(free));
        let port = port.ok_or_else(|| Halt::Broken("no port on 127.0.0.1 is free".into()))?;
        let ports = names.into_iter().zip(port + offsets + 1..).collect();
        Ok(Places { port, ports, ..self.target_places.clone() })
    }

    /// Gives the target its ports. On the host's network each start gets new ones, as the old may be in TIME_WAIT.
    pub(super) fn place_target(&mut self) -> Result<()> {
        self.target_places = self.pick(TARGET_PORT)?;
        self.name_target_paths();
        self.route()
    }

    pub(super) fn route(&mut self) -> Result<()> {
        let endpoints = self.endpoints.clone();
        let route = |address: &Address| match &*address.path {
            "" => captured(address, transport(self.framing(address.scheme), resolve(address, &self.target_places)?)),
            path if address.scheme == Scheme::Own => own(address, self.target_places.expand(path)),
            _ => captured(address, self.route_to_path(address)?),
        };
        let routes = endpoints.iter().map(route).collect::<Result<_>>()?;
        self.switchboard.route(routes);
        Ok(())
    }

    /// Opens the capturer: on loopback, over both IPv4 and IPv6, a port for each of the target's addresses, and
    /// a Unix socket for the first. A client may use either, whatever the target has.
    pub(super) fn stand_for_clients(&mut self) -> Result<()> {
        if self.campaign.clients.is_empty() && self.campaign.side() == midfuzz_core::Side::Server {
            return Ok(());
        }
        self.client_places = self.pick(CAPTURER_PORT)?;
        let own = [("socket", self.beside_dir("midfuzz.sock")), ("tty", self.beside_dir("client-tty"))];
        self.client_places.paths.extend(own);
        self.listen_for_clients()
    }

    pub(super) fn listen_for_clients(&mut self) -> Result<()> {
        let Some(socket) = self.client_places.paths.get("socket") else { return Ok(()) };
        let first = &self.endpoints[0];
        let at_socket = match first.scheme {
            Scheme::Own => own(first, socket.display().to_string())?,
            scheme => captured(first, Box::new(Unix { at: Location::here(socket), framing: self.framing(scheme) }))?,
        };
        if self.campaign.mentions("socket") {
            self.switchboard.listen(0, &*at_socket)?;
        }
        for (endpoint, address) in self.endpoints.iter().enumerate() {
            let port = match address.port {
                _ if !address.path.is_empty() => self.client_places.port,
                Port::Template(_) => address.port(&self.client_places),
                Port::Fixed(_) if endpoint == 0 => self.client_places.port,
                Port::Fixed(_) => continue,
            };
            let framing =
                if address.scheme == Scheme::Own { at_socket.framing() } else { self.framing(address.scheme) };
            let mut listen = |ip: IpAddr| -> Result<()> {
                Ok(self.switchboard.listen(endpoint, &*captured(address, transport(framing, (ip, port).into()))?)?)
            };
            listen(Ipv4Addr::LOCALHOST.into())?;
            // A host may have no IPv6, and a client that needs it then says so itself.
            _ = listen(Ipv6Addr::LOCALHOST.into());
            if let Ok(ip) = address.host.parse::<Ipv4Addr>()
                && ip.is_loopback()
                && ip != Ipv4Addr::LOCALHOST
            {
                listen(ip.into())?;
            }
        }
        Ok(())
    }

    /// Where the target must listen before a case can start.
    pub(super) fn listeners(&self) -> Result<Vec<Listener>> {
        let listener = |address: &Address| {
            let at = || resolve(address, &self.target_places);
            Some(match address.scheme {
                Scheme::Tcp | Scheme::Tls | Scheme::Stdio => at().map(Listener::Tcp),
                Scheme::Udp => at().map(Listener::Udp),
                Scheme::Unix | Scheme::Unixgram => Ok(Listener::Unix(self.location(address).path)),
                Scheme::Serial | Scheme::Own => return None,
            })
        };
        self.campaign.connect.iter().filter_map(listener).collect()
    }
}
