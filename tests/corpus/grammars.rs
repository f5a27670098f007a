//! Grammars in ABNF and EBNF: each imports, reads messages of its language, and generates ones that it reads.

use crate::{files, messages};
use midfuzz_core::codec::{Codec, Framing, Parsed, Wish};
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::Format;
use std::path::{Path, PathBuf};

/// What RFC 5321 takes from RFC 5322, in short.
const MAIL: &str = "atext = ALPHA / DIGIT / \"+\" / \"-\"\n";

fn folder(name: &str) -> PathBuf {
    files(name)[0].parent().unwrap().to_owned()
}

/// `spec` reads each sample as one message whose tree encodes to the same bytes.
#[track_caller]
fn check(folder: &Path, spec: &str, samples: &[&[u8]]) -> Format {
    let format = Format::load(spec, folder).unwrap_or_else(|error| panic!("{spec}: {error}"));
    let generated = (0..3).map(|seed| {
        let wish = Wish { seed, fields: 60, ..Wish::default() };
        let message = format.generate(&format.start(Framing::Datagram), Side::Client, &wish);
        format.encode(&message.unwrap_or_else(|error| panic!("{spec}: {error}"))).unwrap().bytes
    });
    for sample in samples.iter().map(|sample| Bytes::copy_from_slice(sample)).chain(generated) {
        let parsed = format.parse(&mut format.start(Framing::Datagram), Side::Client, &sample, true);
        let Parsed::Message { message, used } = parsed else { panic!("{spec}: {sample:?}: {parsed:?}") };
        assert_eq!(format.lay_out(&message).unwrap().encoded.bytes, sample, "{spec} took {used} bytes");
    }
    format
}

#[test]
fn the_samples_fit_their_grammars() {
    let abnf = folder("abnf");
    let scratch = tempfile::tempdir().unwrap();
    for (spec, sample) in [
        ("sip-rfc3261.abnf,tel-rfc3966.abnf#SIP-message", "sip-register.txt"),
        ("sdp-rfc4566.abnf#session-description", "sdp-offer.txt"),
    ] {
        let (sample, written) = (abnf.join("samples").join(sample), scratch.path().join("written.mfdl"));
        let format = check(&abnf, spec, &[&std::fs::read(&sample).unwrap()]);
        std::fs::write(&written, &format.bundle().files[0].1).unwrap();
        assert_eq!(messages(written.to_str().unwrap(), &sample).len(), 1);
    }
    let error = Format::load("sip-rfc3261.abnf#SIP-message", &abnf).unwrap_err().to_string();
    assert!(error.contains("needs `telephone-subscriber`"), "{error}");
}

#[test]
fn each_other_abnf_grammar_reads_its_language() {
    let (abnf, scratch) = (folder("abnf"), tempfile::tempdir().unwrap());
    let http: [&[u8]; 2] =
        [b"POST /a/b?c=%20 HTTP/1.1\r\nHost: a.test\r\nA:  b c \r\n\r\n\xff", b"HTTP/1.1 204 \r\n\r\n"];
    check(&abnf, "http-rfc7230.abnf#HTTP-message", &http);
    check(&abnf, "http-rfc7230.abnf,uri-rfc3986.abnf#HTTP-message", &http);
    check(&abnf, "uri-rfc3986.abnf#URI", &[b"ldap://u:p@[2001:db8::7]:389/c=GB?one#x", b"urn:a:b", b"x://1.2.3.4.5"]);
    check(&abnf, "tel-rfc3966.abnf#telephone-uri", &[b"tel:+1-201-555-0123", b"tel:7042;phone-context=a.test"]);
    check(&abnf, "json.abnf#JSON-text", &["{\"é\\u0041\": [1, -2.5e3, {}, null] }\n".as_bytes()]);
    let imap: [&[u8]; 4] = [
        b"a1 FETCH 1:4,7 (FLAGS BODY.PEEK[HEADER.FIELDS (DATE)]<0.9>)\r\n",
        b"a2 SEARCH OR (SEEN FROM \"x y\") NOT SINCE 1-Feb-1994\r\n",
        b"* 3 EXISTS\r\na1 OK [READ-WRITE] done\r\n",
        b"* PREAUTH hello\r\n",
    ];
    check(&abnf, "imap.abnf#command,response,greeting", &imap);
    let more = scratch.path().join("more.abnf");
    std::fs::write(&more, MAIL).unwrap();
    check(
        &abnf,
        "smtp-rfc5321.abnf#ehlo,Greeting,Reply-line",
        &[b"ehlo [IPv6:1::2]\r\n", b"220 a.test hi\r\n", b"250-a\r\n250 b\r\n"],
    );
    let spec = format!("smtp-rfc5321.abnf,{}#mail,rcpt", more.display());
    check(&abnf, &spec, &[b"MAIL FROM:<a+b@c.test> SIZE=9\r\n", b"RCPT TO:<Postmaster>\r\n"]);
}

#[test]
fn each_ebnf_grammar_reads_its_language() {
    let ebnf = folder("ebnf");
    check(&ebnf, "iso-json.ebnf#json", &["{\"é \\u0041\": [1, -2.5e3, {}, null] }\n".as_bytes()]);
    check(&ebnf, "iso-pascal-like.ebnf#program", &[b"PROGRAM P1\nBEGIN\n  A:=-3;\n  B:=\"a b\";\nEND."]);
    check(&ebnf, "iso-ebnf-self.ebnf#syntax", &[b"a = \"x\", {b} | 3 * c.\n"]);
    let turtle = "@prefix é: <http://a.test/> .\né:s a é:C ;\n  é:p ( 1 2.5 \"\"\"a\n\"b\"\"\"@en ) , [ é:q true ] .\n";
    check(&ebnf, "w3c-turtle.ebnf#turtleDoc", &[turtle.as_bytes()]);
    // Two of them describe notations that other files here are written in.
    let read = |folder: &Path, name| std::fs::read(folder.join(name)).unwrap();
    check(&ebnf, "w3c-ebnf-self.ebnf#ebnf", &[&read(&ebnf, "w3c-ebnf-self.ebnf")]);
    check(&ebnf, "w3c-abnf.ebnf#rulelist", &[&read(&folder("abnf"), "uri-rfc3986.abnf")]);
}
