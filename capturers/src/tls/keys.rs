//! Certificates and keys: the user's own, and the authority that midfuzz makes and keeps in memory.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Some clients refuse a certificate that lasts more than 398 days.
const DAYS_VALID: u32 = 365;
const MAX_FILE: u64 = 4 << 20;
/// Certificates kept for the names that clients have asked for.
const MAX_KEPT: usize = 256;
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// A certificate with its chain and its key.
#[derive(Clone, Debug)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

/// The authorities whose certificates are accepted.
#[derive(Clone, Debug)]
pub struct Trusted(pub(super) Arc<RootCertStore>);

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 {
        0..=MAX_FILE => Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()),
        _ => Err(format!("{} is larger than {} MB", path.display(), MAX_FILE >> 20)),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => Err(format!("{} holds no certificate in PEM form", path.display())),
        all => all.map_err(|error| format!("{} is damaged: {error}", path.display())),
    }
}

impl Identity {
    /// From PEM files, which may be the same one. The error names the file and the cause.
    pub fn load(certificate: &Path, key: &Path) -> Result<Identity, String> {
        let (chain, text, name) = (certificates(certificate)?, read(key)?, key.display());
        if String::from_utf8_lossy(&text).contains("ENCRYPTED") {
            return Err(format!("the key in {name} is locked with a passphrase"));
        }
        let der =
            PrivateKeyDer::from_pem_slice(&text).map_err(|_| format!("{name} holds no private key in PEM form"))?;
        let signer = any_supported_type(&der)
            .map_err(|_| format!("the key in {name} is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"))?;
        let pair = CertifiedKey::new(chain, signer);
        match pair.keys_match() {
            Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
                Err(format!("the key in {name} does not belong to the first certificate in {}", certificate.display()))
            }
            Err(rustls::Error::InvalidCertificate(rustls::CertificateError::BadEncoding)) => {
                Err(format!("the first certificate in {} is damaged", certificate.display()))
            }
            // One of version 1 cannot be compared with its key here, but many peers take it.
            _ => Ok(Identity(Arc::new(pair))),
        }
    }
}

impl Trusted {
    /// From a PEM file. The error names the file and the cause.
    pub fn load(path: &Path) -> Result<Trusted, String> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(certificates(path)?) {
            (0, _) => Err(format!("no certificate in {} can be read", path.display())),
            _ => Ok(Trusted(Arc::new(roots))),
        }
    }
}

/// A certificate authority that lasts as long as this value. Its own key is never written anywhere.
#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    /// Of every certificate that it signs.
    key: KeyPair,
    /// Those certificates hold these names, beside the one asked for.
    names: Vec<String>,
    kept: Mutex<HashMap<Option<String>, Identity>>,
}

fn named(common_name: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (params.not_before, params.not_after) = (now - DAY, now + DAY * DAYS_VALID);
    params.distinguished_name.push(DnType::CommonName, common_name);
    // By default it follows from the key, and clients refuse two certificates with one number.
    params.serial_number = Some(RandomState::new().hash_one(common_name).into());
    Ok(params)
}

impl Authority {
    /// Its certificates are valid for localhost, the loopback addresses and these hosts.
    pub fn new(hosts: &[String]) -> io::Result<Authority> {
        let make = || {
            let (mut params, own_key) = (named("midfuzz test authority", Vec::new())?, KeyPair::generate()?);
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let pem = params.self_signed(&own_key)?.pem();
            let further = hosts.iter().filter(|host| !LOOPBACK.contains(&host.as_str())).cloned();
            let names = LOOPBACK.map(String::from).into_iter().chain(further).collect();
            let (issuer, key) = (Issuer::new(params, own_key), KeyPair::generate()?);
            Ok::<_, rcgen::Error>(Authority { issuer, pem, key, names, kept: Mutex::default() })
        };
        make().map_err(io::Error::other)
    }

    /// Its own certificate, for clients to trust.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// A certificate and its key as PEM, which serve a server or a client.
    pub fn pair(&self) -> io::Result<[String; 2]> {
        Ok([self.sign(None)?.pem(), self.key.serialize_pem()])
    }

    /// With `name` among its names.
    pub fn identity(&self, name: Option<&str>) -> io::Result<Identity> {
        let mut kept = self.kept.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(identity) = kept.get(&name.map(String::from)) {
            return Ok(identity.clone());
        }
        let signer = any_supported_type(&PrivateKeyDer::Pkcs8(self.key.serialize_der().into()));
        let chain = vec![self.sign(name)?.der().clone()];
        let identity = Identity(Arc::new(CertifiedKey::new(chain, signer.map_err(io::Error::other)?)));
        if kept.len() < MAX_KEPT {
            kept.insert(name.map(String::from), identity.clone());
        }
        Ok(identity)
    }

    fn sign(&self, name: Option<&str>) -> io::Result<rcgen::Certificate> {
        let asked = name.map(String::from).filter(|name| !self.names.contains(name));
        let names = asked.into_iter().chain(self.names.iter().cloned()).collect();
        let mut params = named("midfuzz", names).map_err(io::Error::other)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.signed_by(&self.key, &self.issuer).map_err(io::Error::other)
    }
}

impl ResolvesServerCert for Authority {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.identity(hello.server_name()).ok().map(|identity| identity.0)
    }
}
