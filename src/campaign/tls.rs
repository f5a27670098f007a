//! The campaign's `tls` map. Its files are tried as it is read, so that a wrong one is refused at its line.

use super::setting::{Keys, Result, Setting};
use midfuzz_capturers::tls::{Identity, Trusted};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub(super) const KEYS: &[&str] =
    &["cert", "key", "ca", "client_cert", "client_key", "server_name", "alpn", "version", "resume", "starttls"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tls {
    /// What midfuzz shows to clients.
    pub(crate) own: Option<Pair>,
    /// What it shows to a server that asks.
    pub(crate) client: Option<Pair>,
    /// Makes it check the server's certificate.
    pub(crate) ca: Option<PathBuf>,
    pub(crate) server_name: Option<String>,
    pub(crate) alpn: Option<Vec<String>>,
    pub(crate) version: Option<TlsVersion>,
    pub(crate) resume: bool,
    pub(crate) starttls: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum TlsVersion {
    #[serde(rename = "1.2")]
    V12,
    #[serde(rename = "1.3")]
    V13,
}

impl Default for Tls {
    fn default() -> Tls {
        Tls {
            own: None,
            client: None,
            ca: None,
            server_name: None,
            alpn: None,
            version: None,
            resume: true,
            starttls: true,
        }
    }
}

impl Tls {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.own.iter().chain(&self.client).flat_map(|pair| [&pair.cert, &pair.key]).chain(&self.ca)
    }

    pub(super) fn read(keys: &Keys, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Tls> {
        let ca = |setting: &Setting| {
            let (file, help) =
                (path(setting)?, "name a PEM file with the authority that signed the server's certificate");
            Trusted::load(&file).map(|_| file).map_err(|why| setting.problem(why, help))
        };
        let versions = [TlsVersion::V12, TlsVersion::V13];
        Ok(Tls {
            own: pair(keys, ["cert", "key"], path)?,
            client: pair(keys, ["client_cert", "client_key"], path)?,
            ca: keys.one("ca", ca)?,
            server_name: keys.one("server_name", super::address::read_server_name)?,
            alpn: keys.one("alpn", |all| all.items().iter().map(protocol).collect())?,
            version: keys.one("version", |version| version.choice(&["1.2", "1.3"]))?.map(|at| versions[at]),
            resume: keys.one("resume", Setting::switch)?.unwrap_or(true),
            starttls: keys.one("starttls", Setting::switch)?.unwrap_or(true),
        })
    }
}

/// With no file of its own, the key is in the certificate's.
fn pair(keys: &Keys, [cert, key]: [&str; 2], path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Option<Pair>> {
    let (first, second) = match (keys.get(cert), keys.get(key)) {
        (None, None) => return Ok(None),
        (None, Some(alone)) => return Err(alone.problem("this key has no certificate", format!("add `{cert}: FILE`"))),
        (Some(first), second) => (first, second.unwrap_or(first)),
    };
    let pair = Pair { cert: path(first)?, key: path(second)? };
    Identity::load(&pair.cert, &pair.key).map(|_| Some(pair.clone())).map_err(|why| {
        let blamed = if why.contains(&*pair.key.to_string_lossy()) { second } else { first };
        let help = format!(
            "`{cert}` is a PEM certificate, with any chain after it, and `{key}` its PEM key, with no passphrase"
        );
        blamed.problem(why, help)
    })
}

fn protocol(setting: &Setting) -> Result<String> {
    let name = Some(setting.name()?).filter(|name| name.len() <= 255);
    name.ok_or_else(|| setting.problem("the name of a protocol has at most 255 bytes", "write one such as `http/1.1`"))
}
