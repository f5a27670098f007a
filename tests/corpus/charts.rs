//! Statecharts as UML tools saved them, and SCXML documents with the configurations that they must go through.

use super::files;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

fn chart(verb: &str, file: &Path, rest: &[&str]) -> Vec<u8> {
    let output =
        Command::new(env!("CARGO_BIN_EXE_midfuzz")).args(["chart", verb]).arg(file).args(rest).output().unwrap();
    assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The file, and the YAML that it is imported as.
fn both(file: &Path, folder: &Path) -> [PathBuf; 2] {
    let yaml = folder.join(file.with_extension("yaml").file_name().unwrap());
    chart("import", file, &["-o", yaml.to_str().unwrap()]);
    [file.to_owned(), yaml]
}

#[test]
fn each_xmi_file_and_its_yaml_have_the_listed_counts() {
    let (models, folder) = (files("xmi"), tempfile::tempdir().unwrap());
    let sources = std::fs::read_to_string(models[0].parent().unwrap().with_file_name("SOURCES.tsv")).unwrap();
    for model in models.iter().filter(|file| !file.ends_with("COUNTING.txt")) {
        let start = format!("xmi/{}\t", model.file_name().unwrap().display());
        let row = sources.lines().find(|row| row.starts_with(&start)).unwrap();
        for file in both(model, folder.path()) {
            let info: Value = serde_json::from_slice(&chart("info", &file, &["--json"])).unwrap();
            for key in ["machines", "states", "transitions"] {
                let listed = row.split(' ').find_map(|word| word.strip_prefix(&format!("{key}="))).unwrap();
                assert_eq!(info[key].to_string(), listed, "{key} of {}", file.display());
            }
        }
    }
}

#[test]
fn each_scxml_file_and_its_yaml_go_through_the_expected_configurations() {
    let (folder, mut pairs) = (tempfile::tempdir().unwrap(), 0);
    let set = |states: &Value| states.as_array().unwrap().iter().map(Value::to_string).collect::<BTreeSet<_>>();
    let all = files("scxml").into_iter().flat_map(|group| files(group.to_str().unwrap()));
    for document in all.filter(|file| file.extension().is_some_and(|extension| extension != "json")) {
        let forms = both(&document, folder.path());
        let Ok(script) = std::fs::read(document.with_extension("json")) else { continue };
        let script: Value = serde_json::from_slice(&script).unwrap();
        let steps = script["events"].as_array().unwrap();
        let events: Vec<&str> =
            steps.iter().map(|step| step["event"]["name"].as_str().unwrap()).chain(["--json"]).collect();
        let later = steps.iter().map(|step| &step["nextConfiguration"]);
        let expected: Vec<_> = [&script["initialConfiguration"]].into_iter().chain(later).map(set).collect();
        for file in forms {
            let trace: Value = serde_json::from_slice(&chart("trace", &file, &events)).unwrap();
            let seen: Vec<_> = trace["configurations"].as_array().unwrap().iter().map(set).collect();
            assert_eq!(seen, expected, "{}", document.display());
        }
        pairs += 1;
    }
    assert!(pairs > 0);
}
