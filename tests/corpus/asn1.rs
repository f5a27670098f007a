//! ASN.1 modules from RFCs: their samples, and what other tools make of the messages that are generated from them.

use crate::{files, messages};
use std::path::{Path, PathBuf};
use std::process::Command;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn file(folder: &str, name: &str) -> PathBuf {
    files(folder).into_iter().find(|file| file.ends_with(name)).unwrap()
}

fn module(name: &str) -> String {
    file("asn1", name).display().to_string()
}

/// Its standard output and standard error.
fn succeed(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/install-packages"));
    let [out, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {out}{notes}");
    (out, notes)
}

fn format(verb: &str, spec: &str, out: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_midfuzz"));
    command.args(["format", verb, spec, "-o"]).arg(out);
    command
}

#[test]
fn every_module_imports_with_nothing_left_out() {
    let folder = tempfile::tempdir().unwrap();
    for module in files("asn1").into_iter().filter(|file| file.is_file()) {
        let (_, notes) = succeed(&mut format("import", module.to_str().unwrap(), &folder.path().join("out.mfdl")));
        assert!(!notes.contains("warning"), "{notes}");
        std::fs::remove_file(folder.path().join("out.mfdl")).unwrap();
    }
}

#[test]
fn every_sample_parses_directly_through_mfdl_and_with_no_schema() {
    let folder = tempfile::tempdir().unwrap();
    for sample in files("asn1/samples") {
        let name = sample.file_name().unwrap().to_str().unwrap();
        let (source, root, pointer) = match name.split(['-', '_']).next().unwrap() {
            "cert" => ("rfc5280.asn", "Certificate", "/tree/tbsCertificate/signature/algorithm/value"),
            "krb" => ("rfc4120.asn1", "KRB-ERROR", "/tree/SEQUENCE/realm/Realm/value"),
            "snmpv1" => ("rfc1157.asn", "Message", "/tree/community/value"),
            _ => panic!("{name} has no module"),
        };
        let (spec, written) = (format!("{}#{root}", module(source)), folder.path().join(format!("{name}.mfdl")));
        succeed(&mut format("import", &spec, &written));
        let direct = messages(&spec, &sample);
        assert!(direct.len() == 1 && direct[0].pointer(pointer).is_some_and(|it| it.is_string()), "{direct:?}");
        assert_eq!(messages(written.to_str().unwrap(), &sample), direct);
        assert_eq!(messages(if root == "Message" { "snmp" } else { "ber" }, &sample).len(), 1);
    }
}

#[test]
fn generated_messages_are_accepted_by_asn1tools_and_openssl() {
    let full = std::env::var_os("MIDFUZZ_FULL").is_some();
    let mut schemas = vec![
        ("Request", vec![format!("{PROJECT}/formats/tests/formats/shop.asn")]),
        ("Message", vec![module("rfc1157.asn"), module("rfc1155.asn")]),
    ];
    if full {
        schemas.extend(["AS-REQ", "KRB-ERROR"].map(|root| (root, vec![module("rfc4120.asn1")])));
        schemas.extend(["Certificate", "CertificateList"].map(|root| (root, vec![module("rfc5280.asn")])));
    }
    for (root, modules) in schemas {
        let (folder, count) = (tempfile::tempdir().unwrap(), if full { "500" } else { "60" });
        let out = folder.path().join("messages");
        succeed(format("generate", &format!("{}#{root}", modules[0]), &out).args(["--count", count]));
        let mut python = Command::new(format!("{PROJECT}/target/python/bin/python"));
        python.arg(format!("{PROJECT}/tests/programs/decode_asn1.py")).arg(root).arg(&out).args(&modules);
        assert_eq!(succeed(&mut python).0.trim(), count);

        let all: Vec<u8> = out.read_dir().unwrap().flat_map(|it| std::fs::read(it.unwrap().path()).unwrap()).collect();
        std::fs::write(folder.path().join("all"), all).unwrap();
        let (listing, _) = succeed(
            Command::new("openssl").args(["asn1parse", "-inform", "DER", "-in"]).arg(folder.path().join("all")),
        );
        assert!(listing.matches(":d=0 ").count().to_string() == count && !listing.contains("BAD "), "{listing}");
    }
}
