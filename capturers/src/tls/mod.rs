//! TLS, ended on both sides of a channel so that the exchange sees plain bytes. It lies over any stream, from its first
//! byte or from where the client starts a handshake.
//!
//! The client's hello is held until the server has answered midfuzz's own. So the server hears the name and the
//! protocols that the client asked for, and the client hears the protocol that the server chose.

mod keys;
mod layer;
mod session;
mod trouble;

pub use keys::{Authority, Identity, Trusted};
pub(crate) use layer::{Arrival, Failure, Layer};

use midfuzz_core::recording::Handshake;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ClientConnection, Resumption};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme};
use std::fmt::Write;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

/// Secrets past this are dropped, until those before them have been taken.
const MAX_KEY_LOG: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Version {
    Tls12,
    Tls13,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The server expects a handshake before anything else.
    pub from_the_start: bool,
    /// A handshake in mid-stream passes as bytes.
    pub no_upgrades: bool,
    /// The server's host, which names it when the client does not.
    pub host: String,
    /// In place of the client's.
    pub server_name: Option<String>,
    /// In place of the client's.
    pub protocols: Option<Vec<String>>,
    pub only: Option<Version>,
    pub no_resumption: bool,
    /// Without it the server's certificate is not checked.
    pub trusted: Option<Trusted>,
    /// In place of one from the authority.
    pub for_clients: Option<Identity>,
    /// For a server that asks for a certificate.
    pub for_server: Option<Identity>,
}

/// What all the TLS connections of one switchboard share.
pub struct Tls {
    settings: Settings,
    to_server: Arc<ClientConfig>,
    to_client: ServerConfig,
    secrets: Arc<Secrets>,
}

impl Tls {
    pub fn new(settings: Settings, authority: Arc<Authority>) -> io::Result<Tls> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, which test traffic does not need")]
        let (provider, secrets) = (Arc::new(rustls::crypto::ring::default_provider()), Arc::<Secrets>::default());
        let versions: &[_] = match settings.only {
            None => &[&TLS13, &TLS12],
            Some(Version::Tls12) => &[&TLS12],
            Some(Version::Tls13) => &[&TLS13],
        };
        let single = |identity: &Identity| Arc::new(SingleCertAndKey::from(identity.0.clone()));

        let builder = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(versions);
        let builder = builder.map_err(io::Error::other)?;
        let builder = match &settings.trusted {
            Some(Trusted(roots)) => builder.with_root_certificates(roots.clone()),
            None => {
                let schemes = provider.signature_verification_algorithms.supported_schemes();
                builder.dangerous().with_custom_certificate_verifier(Arc::new(Unchecked(schemes)))
            }
        };
        let mut to_server = match &settings.for_server {
            Some(identity) => builder.with_client_cert_resolver(single(identity)),
            None => builder.with_no_client_auth(),
        };
        to_server.key_log = secrets.clone();
        if settings.no_resumption {
            to_server.resumption = Resumption::disabled();
        }

        let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(versions);
        let builder = builder.map_err(io::Error::other)?.with_no_client_auth();
        let mut to_client = match &settings.for_clients {
            Some(identity) => builder.with_cert_resolver(single(identity)),
            None => builder.with_cert_resolver(authority),
        };
        to_client.key_log = secrets.clone();
        Ok(Tls { settings, to_server: Arc::new(to_server), to_client, secrets })
    }

    /// The lines of a key log, in the NSS format, for the connections since the last call.
    pub fn take_key_log(&self) -> String {
        self.secrets.0.lock().map(|mut log| std::mem::take(&mut *log)).unwrap_or_default()
    }

    fn call(&self, asked: &Handshake) -> Result<ClientConnection, Error> {
        let Settings { server_name, host, protocols, .. } = &self.settings;
        let mut names = [server_name.as_ref(), asked.name.as_ref(), Some(host)].into_iter().flatten();
        // An address is not sent as a name.
        let name = names.find_map(|name| ServerName::try_from(name.clone()).ok());
        let protocols = protocols.as_ref().unwrap_or(&asked.protocols).iter().filter(|name| fits_alpn(name));
        let protocols = protocols.map(|name| name.clone().into_bytes()).collect();
        ClientConnection::new_with_alpn(self.to_server.clone(), name.unwrap_or(Ipv4Addr::LOCALHOST.into()), protocols)
    }

    fn answer(&self, offered: &Handshake, chosen: &Handshake) -> Arc<ServerConfig> {
        let mut config = self.to_client.clone();
        let agreed = chosen.protocols.iter().filter(|name| offered.protocols.contains(name));
        config.alpn_protocols = agreed.map(|name| name.clone().into_bytes()).collect();
        Arc::new(config)
    }
}

fn fits_alpn(name: &str) -> bool {
    (1..=255).contains(&name.len())
}

#[derive(Debug, Default)]
struct Secrets(Mutex<String>);

impl rustls::KeyLog for Secrets {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        let Some(mut log) = self.0.lock().ok().filter(|log| log.len() < MAX_KEY_LOG) else { return };
        log.push_str(label);
        for bytes in [client_random, secret] {
            log.push(' ');
            bytes.iter().for_each(|byte| _ = write!(log, "{byte:02x}"));
        }
        log.push('\n');
    }
}

/// Takes any certificate: a target under test seldom has one that anybody vouches for.
#[derive(Debug)]
struct Unchecked(Vec<SignatureScheme>);

impl ServerCertVerifier for Unchecked {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
