//! Where the target listens, and the rule that keeps midfuzz on loopback unless the user names the host.

use super::paths::{self, Modes};
use super::places::{self, Placeholder, Places};
use super::setting::{Origin, Result, Setting};
use midfuzz_core::codec::Framing;
use midfuzz_core::text::suggest;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    pub(crate) scheme: Scheme,
    /// An IP address in its usual spelling, with no brackets, or a name in lower case. `localhost` has become
    /// `127.0.0.1`, so only a host that was allowed by name is ever looked up.
    pub(crate) host: String,
    /// A path has no port. Here it is a template if midfuzz picks any of the path, and otherwise fixed, at 0.
    pub(crate) port: Port,
    /// Of a socket or a serial line, with its placeholders. It starts from the campaign's folder.
    pub(crate) path: String,
    pub(crate) modes: Modes,
    /// The name of a capturer that is compiled in.
    pub(crate) capturer: Option<String>,
}

/// What is wrong, and what to try.
pub(super) type Refusal = (String, String);

const SCHEMES: [(&str, Scheme); 7] = [
    ("tcp", Scheme::Tcp),
    ("udp", Scheme::Udp),
    ("tls", Scheme::Tls),
    ("unix", Scheme::Unix),
    ("unixgram", Scheme::Unixgram),
    ("serial", Scheme::Serial),
    ("stdio", Scheme::Stdio),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scheme {
    Tcp,
    Udp,
    /// The target's standard input and output. It has no host or port.
    Stdio,
    Tls,
    /// A stream or a datagram socket, whichever the target has.
    Unix,
    Unixgram,
    Serial,
    /// Whatever the capturer makes of the path.
    Own,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Port {
    Fixed(u16),
    /// One placeholder, with its braces.
    Template(String),
}

impl Scheme {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        SCHEMES.into_iter().map(|(name, _)| name)
    }

    /// `None` where only the target's own socket can tell.
    pub(crate) fn framing(self) -> Option<Framing> {
        match self {
            Scheme::Tcp | Scheme::Tls | Scheme::Stdio | Scheme::Serial => Some(Framing::Stream),
            Scheme::Udp | Scheme::Unixgram => Some(Framing::Datagram),
            Scheme::Unix | Scheme::Own => None,
        }
    }
}

impl Default for Address {
    fn default() -> Address {
        Address {
            scheme: Scheme::Tcp,
            host: "127.0.0.1".into(),
            port: Port::Template("{port}".into()),
            path: String::new(),
            modes: Modes::default(),
            capturer: None,
        }
    }
}

impl Address {
    /// 0 if it is a port that `places` does not hold.
    pub(crate) fn port(&self, places: &Places) -> u16 {
        match &self.port {
            Port::Fixed(port) => *port,
            Port::Template(template) => places.expand(template).parse().unwrap_or(0),
        }
    }

    /// Judged by spelling alone. A name is never loopback, whatever it might resolve to.
    pub(crate) fn is_loopback(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    }

    /// The rule on remote addresses: loopback, or a host that `allowed` names. No name is looked up.
    pub(super) fn is_permitted(&self, allowed: &[String]) -> bool {
        self.is_loopback() || allowed.iter().any(|name| host(name).is_ok_and(|name| name == self.host))
    }

    pub(super) fn read(setting: &Setting) -> Result<Address> {
        let mut address = parse(&setting.name()?).map_err(|(message, help)| setting.problem(message, help))?;
        // A path in a flag starts from the current folder.
        if matches!((&setting.origin, &address.port), (Origin::Flag(_), Port::Fixed(0)))
            && !address.path.starts_with('@')
            && address.scheme != Scheme::Own
        {
            address.path = std::path::absolute(&address.path).map_or(address.path, |full| full.display().to_string());
        }
        Ok(address)
    }
}

/// An item of `allow_remote`.
pub(super) fn read_host(setting: &Setting) -> Result<String> {
    host(&setting.name()?).map_err(|(message, help)| setting.problem(message, help))
}

/// A name to ask a TLS server for. Unlike a host it is never looked up, so `localhost` stays.
pub(super) fn read_server_name(setting: &Setting) -> Result<String> {
    read_host(setting)?;
    Ok(setting.name()?.trim_matches(['[', ']']).to_owned())
}

fn parse(url: &str) -> std::result::Result<Address, Refusal> {
    const EXAMPLE: &str =
        "write it as `tcp://127.0.0.1:{port}`, `udp://[::1]:5353`, `tls://localhost:8443` or `unix://PATH`";
    if let Some(refusal) = places::near_miss(url) {
        return Err(refusal);
    }
    if url.trim_end_matches([':', '/']).eq_ignore_ascii_case("stdio") {
        return Ok(Address { scheme: Scheme::Stdio, ..Address::default() });
    }
    let (scheme, rest) = url.split_once("://").ok_or_else(|| (format!("`{url}` has no scheme"), EXAMPLE.into()))?;
    let (first, carrier) = scheme.split_once('+').map_or((scheme, None), |(first, carrier)| (first, Some(carrier)));
    if let Some(capturer) = crate::plugin::capturers().find(|name| name.eq_ignore_ascii_case(first)) {
        let address = carrier.map_or_else(|| paths::parse(Scheme::Own, rest), |it| parse(&format!("{it}://{rest}")))?;
        if address.capturer.is_some() || address.scheme == Scheme::Stdio {
            return Err((format!("`{first}` cannot be carried by that"), format!("write `{first}+tcp://...`")));
        }
        return Ok(Address { capturer: Some(capturer.into()), ..address });
    }
    let known = SCHEMES.into_iter().filter(|(_, scheme)| *scheme != Scheme::Stdio);
    let Some((_, scheme)) = known.clone().find(|(name, _)| name.eq_ignore_ascii_case(scheme)) else {
        return Err((
            format!("unknown scheme `{scheme}`"),
            suggest(scheme, known.map(|(name, _)| name).chain(crate::plugin::capturers())),
        ));
    };
    if matches!(scheme, Scheme::Unix | Scheme::Unixgram | Scheme::Serial) {
        return paths::parse(scheme, rest);
    }
    let rest = rest.strip_suffix('/').unwrap_or(rest);
    let colon = rest[..rest.find('{').unwrap_or(rest.len())].rfind(':').filter(|_| !rest.ends_with(']'));
    let (name, port) = rest.split_at(colon.ok_or_else(|| (format!("`{url}` has no port"), EXAMPLE.into()))?);
    let port = &port[1..];
    if name.contains(':') && !name.starts_with('[') {
        return Err((format!("`{name}` is not a host; an IPv6 address needs brackets"), EXAMPLE.into()));
    }
    let placeholder = port.strip_prefix('{').and_then(|port| Placeholder::parse(port.strip_suffix('}')?));
    let port = match port.parse() {
        Ok(number @ 1..) => Port::Fixed(number),
        _ if placeholder.is_some_and(Placeholder::is_port) => Port::Template(port.to_owned()),
        _ => return Err((format!("`{port}` is not a port"), "write a number from 1 to 65535, or `{port}`".into())),
    };
    Ok(Address { scheme, host: host(name)?, port, ..Address::default() })
}

/// The one spelling of a host.
fn host(typed: &str) -> std::result::Result<String, Refusal> {
    let bare = typed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(typed);
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let (ip, zone) = bare.split_at(bare.find('%').unwrap_or(bare.len()));
    match ip.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
        Ok(ip) if ip.is_unspecified() => {
            let help = "to reach a target on this machine, write `127.0.0.1` or `[::1]`";
            return Err((format!("`{typed}` is an address to listen on, not one to connect to"), help.into()));
        }
        Ok(ip) if zone.is_empty() || (ip.is_ipv6() && zone[1..].split('.').all(is_label)) => {
            return Ok(format!("{ip}{zone}"));
        }
        _ => {}
    }
    let name = bare.to_ascii_lowercase();
    let labels: Vec<&str> = name.strip_suffix('.').unwrap_or(&name).split('.').collect();
    // A resolver reads `127.1`, `0x7f000001` and `010.0.0.1` as addresses, and not always as people do.
    let is_number = |label: &&str| label.starts_with("0x") || label.bytes().all(|byte| byte.is_ascii_digit());
    if !labels.iter().copied().all(is_label) || labels.iter().all(is_number) {
        let help = "write one name or address alone, such as `device.lab`, `192.0.2.7` or `[::1]`";
        return Err((format!("`{typed}` is not a host"), help.into()));
    }
    Ok(if labels == ["localhost"] { "127.0.0.1".into() } else { name })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = SCHEMES.iter().find(|(_, scheme)| *scheme == self.scheme).map_or("", |(name, _)| name);
        if let Some(capturer) = &self.capturer {
            write!(f, "{capturer}{}", if scheme.is_empty() { "" } else { "+" })?;
        }
        if self.scheme == Scheme::Stdio || !self.path.is_empty() {
            return write!(f, "{scheme}://{}{}", self.path, self.modes);
        }
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{}{close}:", self.host)?;
        match &self.port {
            Port::Fixed(port) => write!(f, "{port}"),
            Port::Template(template) => f.write_str(template),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permitted(host: &str, allowed: &[&str]) -> bool {
        let allowed: Vec<String> = allowed.iter().map(|name| name.to_string()).collect();
        parse(&format!("tcp://{host}:1")).unwrap().is_permitted(&allowed)
    }

    #[test]
    fn an_address_is_shown_as_its_url() {
        for url in
            ["tcp://127.0.0.1:{port}", "udp://[::1]:53", "tcp://d.test:{port:ctl}", "udp://[fe80::1%eth0]:{port+1}"]
        {
            assert_eq!(parse(url).unwrap().to_string(), url);
        }
        let paths = ["unix://{dir}/a b?", "unixgram://@n", "serial://{tty}", "serial:///dev/x?baud=9600&parity=odd"];
        for url in paths.into_iter().chain(["tls://d.test:443"]) {
            assert_eq!(parse(url).unwrap().to_string(), url);
        }
        for url in ["unix://", "unix://@", "unix:///run/", "unix://{tty}", "unix://{socket}.2", "serial://?baud=300"] {
            assert!(parse(url).is_err(), "{url}");
        }
        assert_eq!(parse("TCP://LocalHost:80/").unwrap().to_string(), "tcp://127.0.0.1:80");
        assert_eq!(parse("udp://[::1]:{port+2}").unwrap().port(&Places { port: 10, ..Places::default() }), 12);
    }

    #[test]
    fn only_loopback_is_permitted_unasked() {
        for host in ["127.0.0.1", "127.9.9.9", "localhost", "localhost.", "[::1]", "[0:0::1]", "[::ffff:127.0.0.1]"] {
            assert!(permitted(host, &[]), "{host}");
        }
        let names = ["127.0.0.1.example.test", "localhost.example.test", "a.localhost"];
        for host in ["192.0.2.1", "[::ffff:192.0.2.1]", "[::127.0.0.1]", "[2001:db8::1]"].into_iter().chain(names) {
            assert!(!permitted(host, &[]), "{host}");
        }
    }

    #[test]
    fn permission_covers_the_named_host_and_no_other() {
        assert!(permitted("[::ffff:192.0.2.1]", &["192.0.2.1"]) && permitted("[2001:db8::1]", &["2001:DB8:0::1"]));
        assert!(permitted("Device.test", &["other.test", "device.TEST"]));
        assert!(!permitted("192.0.2.10", &["192.0.2.1", "192.0.2.0/24", "*", ""]));
        assert!(!permitted("a.device.test", &["device.test"]));
    }

    #[test]
    fn a_host_that_programs_read_in_different_ways_is_refused() {
        let odd =
            ["0.0.0.0", "[::]", "[::ffff:0.0.0.0]", "0", "127.1", "2130706433", "0x7f.1", "0127.0.0.1", "::1", ""];
        for host in odd.into_iter().chain(["127.0.0.1@example.test", "127.0.0.1%x", "127.0.0.1 ", "１２７.0.0.1"]) {
            assert!(parse(&format!("tcp://{host}:1")).is_err(), "{host}");
        }
        for url in
            ["127.0.0.1:1", "tcp://h", "tcp://[::1]", "tcp://h:0", "tcp://h:65536", "tcp://h:{dir}", "http://h:1"]
        {
            assert!(parse(url).is_err(), "{url}");
        }
    }
}
