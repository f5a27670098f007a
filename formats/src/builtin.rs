//! The formats that come with midfuzz. A new one is a file in `builtin/` and a line here.

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Builtin {
    pub name: &'static str,
    /// One line.
    pub summary: &'static str,
    /// Its MFDL.
    pub source: &'static str,
}

macro_rules! builtin {
    ($name:literal, $summary:literal) => {
        Builtin { name: $name, summary: $summary, source: include_str!(concat!("../builtin/", $name, ".mfdl")) }
    };
}

/// In order of name.
pub fn builtins() -> &'static [Builtin] {
    &[
        builtin!("ber", "ASN.1 in BER or DER, with no schema"),
        builtin!("coap", "CoAP over UDP and TCP, with typed options and signals"),
        builtin!("dns", "DNS over UDP and TCP, with compression pointers, EDNS and the common records"),
        builtin!("ftp", "FTP: commands, replies of one line or many, announced ports and data channels"),
        builtin!("http", "HTTP/1.1 and 1.0: chunks, multipart, form, JSON and XML bodies, and upgrades"),
        builtin!("json", "JSON, as a file or as documents on a stream"),
        builtin!("lines", "Lines of text, each named by its first word; decimal words are numbers"),
        builtin!("modbus", "Modbus over TCP: every public function, and exceptions"),
        builtin!("mqtt", "MQTT 3.1, 3.1.1 and 5: every packet and property"),
        builtin!("png", "PNG and APNG files: every standard chunk, with CRCs and zlib"),
        builtin!("protobuf", "The wire format of Protocol Buffers, with no schema"),
        builtin!("raw", "Bytes with no structure: all that one side says in a turn, or one datagram"),
        builtin!("resp", "The Redis protocol, RESP2 and RESP3, with inline commands"),
        builtin!("smtp", "SMTP: commands, replies, mail, AUTH, STARTTLS and BDAT"),
        builtin!("snmp", "SNMP versions 1, 2c and 3, with the user-based security model"),
        builtin!("tpm2", "TPM 2.0 commands, sessions and responses, and swtpm's control channel"),
        builtin!("websocket", "WebSocket: the HTTP handshake, and then frames"),
        builtin!("wsframe", "WebSocket frames with no handshake"),
        builtin!("xml", "XML, as a file or as documents on a stream"),
    ]
}

pub(crate) fn find(name: &str) -> Option<&'static Builtin> {
    builtins().iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name))
}

/// What errors and bundles call the file of a built-in format.
pub(crate) fn file_name(name: &str) -> String {
    format!("builtin:{}.mfdl", name.to_ascii_lowercase())
}
