//! XML Schemas, and the documents that they describe.

use crate::{files, messages};
use std::path::Path;
use std::process::Command;

/// Each folder's main schema and root. The other files in it that are no schema are documents.
const MAIN: [(&str, &str, &str); 6] = [
    ("vehicles", "vehicles.xsd", "#vehicles"),
    ("collection", "collection.xsd", "#collection"),
    ("primer", "order.xsd", "#purchaseOrder"),
    ("soap", "soap-envelope.xsd", "#Envelope"),
    ("wsdl", "wsdl.xsd", "#definitions"),
    ("import", "import-case4a.xsd", ""),
];

fn midfuzz(words: &[&str], out: &Path) {
    let output = Command::new(env!("CARGO_BIN_EXE_midfuzz")).args(words).arg("-o").arg(out).output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn documents_parse_by_their_schema_and_its_mfdl_and_generated_ones_are_valid() {
    assert_eq!(files("xsd").len(), MAIN.len());
    for (folder, main, root) in MAIN {
        let (all, scratch) = (files(&format!("xsd/{folder}")), tempfile::tempdir().unwrap());
        let (schema, mfdl) = (all[0].with_file_name(main), scratch.path().join("written.mfdl"));
        let (spec, made) = (format!("{}{root}", schema.display()), scratch.path().join("made"));
        midfuzz(&["format", "import", &spec], &mfdl);
        for (nth, file) in all.iter().enumerate() {
            if file.extension().is_some_and(|it| it == "xsd") {
                midfuzz(&["format", "import", file.to_str().unwrap()], &scratch.path().join(format!("{nth}.mfdl")));
                continue;
            }
            let direct = messages(&spec, file);
            assert!(direct.len() == 1 && direct == messages(mfdl.to_str().unwrap(), file), "{}", file.display());
        }
        midfuzz(&["format", "generate", &spec, "-n", "40"], &made);
        let documents = made.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let output =
            Command::new("xmllint").args(["--nonet", "--noout", "--schema"]).arg(&schema).args(documents).output();
        let output = output.expect("this test needs xmllint, from the package libxml2-utils");
        assert!(output.status.success(), "{folder}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
