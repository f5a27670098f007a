//! Why TLS did not work, in the user's terms, and what to try.

use crate::Trouble;
use midfuzz_core::Side;
use midfuzz_core::text::quote;
use rustls::{AlertDescription as Alert, CertificateError, Error};

const PLAIN: &str = "`tcp://` in place of `tls://` for a server that starts in plain text, with or without STARTTLS";
const TRUST: &str = "make the client trust the file `{ca}`, as in `curl --cacert {ca}`, or give `tls.cert` and \
                     `tls.key` that it trusts already";
const IDENTIFY: &str = "give `tls.client_cert` and `tls.client_key` that the server accepts, or let it trust `{ca}`";
const AGREE: &str = "check `tls.version`; midfuzz speaks TLS 1.2 and 1.3, with ECDHE and AES-GCM or ChaCha20";

fn trouble(cause: impl Into<String>, advice: &'static str) -> Trouble {
    Trouble { cause: cause.into(), advice, loses_replies: false }
}

fn is_about_a_certificate(alert: Alert) -> bool {
    use Alert::{
        BadCertificate, CertificateExpired, CertificateUnknown, DecryptError, UnknownCA, UnsupportedCertificate,
    };
    [BadCertificate, CertificateExpired, CertificateUnknown, DecryptError, UnknownCA, UnsupportedCertificate]
        .contains(&alert)
}

/// `first` holds the bytes that caused the error, if they were the first that this side sent.
pub(super) fn of_error(side: Side, error: &Error, in_handshake: bool, first: Option<&[u8]>) -> Trouble {
    match (side, error) {
        (Side::Server, Error::InvalidMessage(_)) if let Some(bytes) = first => of_plain_text(bytes),
        (Side::Server, Error::InvalidCertificate(why)) => {
            let (why, advice) = match why {
                CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                    ("nothing in `tls.ca` signed it".into(), "name its authority in `tls.ca`, or leave that out")
                }
                CertificateError::NotValidForNameContext { .. } => {
                    (why.to_string(), "set `tls.server_name` to one of its names, or leave out `tls.ca`")
                }
                _ => (why.to_string(), "give the server a new certificate, or leave out `tls.ca`"),
            };
            trouble(format!("the server's certificate is not accepted: {why}"), advice)
        }
        (Side::Server, Error::AlertReceived(Alert::CertificateRequired)) => {
            trouble("the server requires a client certificate", IDENTIFY)
        }
        (Side::Server, Error::AlertReceived(alert)) if is_about_a_certificate(*alert) => {
            trouble(format!("the server does not accept the client certificate (TLS alert {alert:?})"), IDENTIFY)
        }
        (Side::Server, Error::AlertReceived(Alert::HandshakeFailure)) => trouble(
            "the server refuses the TLS handshake: it wants a client certificate, or shares no cipher with midfuzz",
            "give `tls.client_cert` and `tls.client_key`, or let the server use ECDHE with AES-GCM or ChaCha20",
        ),
        (Side::Server, Error::AlertReceived(Alert::UnrecognisedName)) => {
            trouble("the server does not know the name asked for (SNI)", "set `tls.server_name`")
        }
        (Side::Server, Error::AlertReceived(Alert::NoApplicationProtocol)) => {
            trouble("the server speaks none of the protocols offered (ALPN)", "set `tls.alpn`")
        }
        (Side::Client, Error::AlertReceived(alert)) if is_about_a_certificate(*alert) => {
            trouble(format!("the client does not trust midfuzz's certificate (TLS alert {alert:?})"), TRUST)
        }
        // Some libraries send their alert in plain text, where it should be encrypted.
        (Side::Client, Error::DecryptError) if in_handshake => of_close(side),
        (_, Error::InvalidMessage(_)) if !in_handshake => trouble(
            format!("the {side} sent bytes that are not TLS, after the handshake"),
            "look in its output for an error; a change back to plain text is not supported",
        ),
        _ => trouble(format!("TLS with the {side} failed: {error}"), AGREE),
    }
}

pub(super) fn of_close(side: Side) -> Trouble {
    match side {
        Side::Client => {
            trouble("the client gave up the TLS handshake, so it may not trust midfuzz's certificate", TRUST)
        }
        Side::Server => trouble("the server closed in the TLS handshake, so it may not speak TLS", PLAIN),
    }
}

pub(super) fn of_plain_text(bytes: &[u8]) -> Trouble {
    trouble(format!("the server does not speak TLS here: it sent {}", quote(bytes, 40)), PLAIN)
}

pub(super) fn of_silence() -> Trouble {
    trouble("the server never answered the TLS handshake, so it may not speak TLS", PLAIN)
}

pub(super) fn of_passing() -> Trouble {
    let advice = "`--connect tls://HOST:PORT`, and make the client trust the file `{ca}`";
    trouble("the client starts with a TLS handshake, which this address passes on as it is", advice)
}
