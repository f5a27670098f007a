//! Setting up TLS for a worker: its own authority, the files behind `{ca}`, `{cert}` and `{key}`, and the key log.

use super::{Halt, Result, Rig};
use crate::campaign::{Campaign, Pair, Scheme, TlsVersion};
use midfuzz_capturers::tls::{Authority, Identity, Settings, Tls, Trusted, Version};
use std::rc::Rc;
use std::sync::Arc;

/// The campaign's TLS, with the user's files loaded.
pub(crate) fn tls_of(campaign: &Campaign, authority: Arc<Authority>) -> Result<Tls> {
    let (given, address) = (&campaign.tls, &campaign.connect[0]);
    let load = |pair: &Option<Pair>| pair.as_ref().map(|pair| Identity::load(&pair.cert, &pair.key)).transpose();
    let mut settings = Settings::default();
    settings.from_the_start = address.scheme == Scheme::Tls;
    settings.no_upgrades = !given.starttls;
    settings.no_resumption = !given.resume;
    settings.host.clone_from(&address.host);
    settings.server_name.clone_from(&given.server_name);
    settings.protocols.clone_from(&given.alpn);
    settings.only = given.version.map(|only| if only == TlsVersion::V12 { Version::Tls12 } else { Version::Tls13 });
    settings.trusted = given.ca.as_deref().map(Trusted::load).transpose().map_err(Halt::Broken)?;
    settings.for_clients = load(&given.own).map_err(Halt::Broken)?;
    settings.for_server = load(&given.client).map_err(Halt::Broken)?;
    // A server that is given the authority checks clients against it. Any other would refuse such a certificate.
    if settings.for_server.is_none() && campaign.gives(campaign.server.as_ref().or(campaign.target.as_ref()), "ca") {
        settings.for_server = Some(authority.identity(None)?);
    }
    Ok(Tls::new(settings, authority)?)
}

impl Rig {
    /// For every campaign, since any client may start a handshake in mid-stream.
    pub(super) fn set_up_tls(&mut self) -> Result<()> {
        let authority = Arc::new(Authority::new(std::slice::from_ref(&self.campaign.connect[0].host))?);
        let [cert, key] = authority.pair()?;
        for (name, text) in [("ca", authority.pem()), ("cert", &cert), ("key", &key)] {
            let path = self.beside_dir(&format!("{name}.pem"));
            std::fs::write(&path, text)?;
            self.target_places.paths.insert(name, path);
        }
        self.switchboard.end_tls(Rc::new(tls_of(&self.campaign, authority)?));
        Ok(())
    }

    /// The secrets of the TLS connections since the last call, as lines of a key log.
    pub(crate) fn take_key_log(&self) -> String {
        self.switchboard.tls().map(Tls::take_key_log).unwrap_or_default()
    }
}
