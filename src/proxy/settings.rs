//! The proxy's settings, the rule that keeps it on loopback unless the user names a host, and its listener.

use crate::campaign::{Campaign, Scheme, Style};
use crate::failure::Failure;
use crate::rig::{Halt, Result};
use midfuzz_capturers::{Listener, Tcp, Transport, Udp};
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::text::suggest;
use nix::sys::socket::{SockaddrStorage, getsockname};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

const DEFAULT_SHARE: f64 = 0.1;

/// A message, and what to try.
type Refusal = (String, &'static str);

/// `PORT` and `:PORT` are on loopback. No name is looked up.
pub(crate) fn address(text: &str) -> std::result::Result<SocketAddr, Refusal> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port: u16 = port.parse().map_err(|_| {
        (format!("`{port}` is not a port"), "write `PORT` or `HOST:PORT`, such as `1883`; port 0 picks a free one")
    })?;
    if host.is_empty() || host.eq_ignore_ascii_case("localhost") {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    format!("{host}:{port}").parse().map_err(|_| {
        let help = "write the port alone for loopback, or one of this machine's addresses, such as `192.0.2.7:1883` or \
                    `[::1]:1883`. The transport is that of `connect`";
        (format!("`{host}` is not an IP address"), help)
    })
}

/// `10%` or `0.1`.
pub(crate) fn share(text: &str) -> std::result::Result<f64, Refusal> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number.trim_end(), 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / whole).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| (format!("`{text}` is not a share"), "write it as `10%` or `0.1`, from 0% to 100%"))
}

impl Campaign {
    /// Of the messages that pass, how many are changed.
    pub(crate) fn share(&self) -> f64 {
        self.share.unwrap_or(DEFAULT_SHARE)
    }

    /// What a campaign with `listen` must not have.
    pub(crate) fn check_proxy(&self) -> std::result::Result<(), Failure> {
        let has_others = !self.clients.is_empty()
            || self.recording.is_some()
            || !self.samples.is_empty()
            || !self.captures.is_empty();
        let (key, message, help) = match self.side() {
            _ if has_others => (
                "listen",
                "a standing proxy takes its conversations from whoever connects",
                "leave out `listen`, or the clients, recording, samples and captures",
            ),
            Side::Client if self.target.is_some() => (
                "target",
                "the target here is the client that connects, which midfuzz does not start",
                "give the real server with `--server CMD` or `--connect URL`",
            ),
            Side::Server if self.server.is_some() => {
                ("server", "`server` is for a target that is a client", "leave out `role`, or `server`")
            }
            _ if self.connect[0].scheme == Scheme::Serial => {
                ("listen", "a serial line cannot carry several connections", "leave out `listen`")
            }
            _ if !matches!(rig_campaign(self).style(), Style::Daemon | Style::Attached) => {
                ("listen", "a standing proxy needs a server that listens", "give a daemon, or leave out `listen`")
            }
            _ => return self.check_algorithms().and_then(|()| rig_campaign(self).check_target()),
        };
        Err(self.fault(key, 0, message, help))
    }

    /// The rest of an aim can be checked only against messages, and none has passed yet.
    fn check_algorithms(&self) -> std::result::Result<(), Failure> {
        let algorithms = midfuzz_testlogic::algorithms();
        let names = || algorithms.iter().map(|algorithm| algorithm.name());
        let mut wanted = self.tests.iter().flat_map(|aim| &aim.algorithms);
        wanted.find(|wanted| !names().any(|name| name.eq_ignore_ascii_case(wanted))).map_or(Ok(()), |unknown| {
            Err(self.fault("tests", 0, format!("there is no algorithm `{unknown}`"), suggest(unknown, names())))
        })
    }
}

/// The campaign as the rig takes it. Behind a proxy the rig keeps the server up, whichever side is under test.
pub(crate) fn rig_campaign(campaign: &Campaign) -> Campaign {
    let mut campaign = campaign.clone();
    if campaign.listen.is_some() && campaign.side() == Side::Client {
        (campaign.target, campaign.role, campaign.device.restart) = (campaign.server.take(), None, None);
    }
    campaign
}

/// The open listener. It is made before the worker enters its sandbox, and so stays on the host's network.
pub(crate) struct Door {
    pub(super) at: SocketAddr,
    pub(super) framing: Framing,
    pub(super) listener: Box<dyn Listener>,
}

impl Door {
    pub(crate) fn open(campaign: &Campaign) -> Result<Option<Door>> {
        let Some(mut at) = campaign.listen else { return Ok(None) };
        let transport: Box<dyn Transport> = match campaign.connect[0].scheme {
            Scheme::Udp | Scheme::Unixgram => Box::new(Udp(at)),
            _ => Box::new(Tcp(at)),
        };
        let listener = transport.listen().map_err(|error| {
            Halt::Broken(format!("cannot listen at {at}: {error}; choose another `--listen`, or port 0 for a free one"))
        })?;
        let bound = getsockname::<SockaddrStorage>(listener.fd().as_raw_fd()).map_err(std::io::Error::from)?;
        let port = bound.as_sockaddr_in().map(|four| four.port()).or(bound.as_sockaddr_in6().map(|six| six.port()));
        at.set_port(port.unwrap_or(at.port()));
        let leads_here = |address: &crate::campaign::Address| {
            let is_here = address.host.parse() == Ok(at.ip()) || (at.ip().is_unspecified() && address.is_loopback());
            is_here && address.path.is_empty() && address.port(&Default::default()) == at.port()
        };
        if rig_campaign(campaign).target.is_none() && campaign.connect.iter().any(leads_here) {
            return Err(Halt::Broken(format!(
                "`--connect` leads back to the proxy at {at}; give the server's address"
            )));
        }
        Ok(Some(Door { at, framing: transport.framing(), listener }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_explicit_host_is_beyond_loopback() {
        for text in ["1883", ":1883", "0", ":0", "localhost:1883", "LocalHost:1", "127.0.0.1:1", "[::1]:1"] {
            assert!(address(text).unwrap().ip().is_loopback(), "{text}");
        }
        for text in ["0.0.0.0:1883", "[::]:1883", "192.0.2.7:1883"] {
            assert_eq!(address(text).unwrap().to_string(), text);
        }
        for text in ["", ":", "*:1", "::1", ":::1", "0:1", "127.1:1", "device.test:1", "65536", "tcp://:1", "0.0.0.0"] {
            assert!(address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_share_is_a_percentage_or_a_fraction() {
        assert_eq!(["10%", "10 %", "0.1", "0", "100%"].map(|text| share(text).unwrap()), [0.1, 0.1, 0.1, 0.0, 1.0]);
        for text in ["10", "101%", "-1%", "nan", "%", "half"] {
            assert!(share(text).is_err(), "{text}");
        }
    }
}
