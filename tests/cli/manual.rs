//! Completions, the manual page and the campaign's schema, each read by the program that it is for.

use crate::support::{Bench, Ran, Running};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn tool(bench: &Bench, program: &str, words: &[&str]) -> Ran {
    Running::start(bench.command(program, "").args(words).env("MANWIDTH", "200"), "").wait().exits(0)
}

fn saved(line: &str) -> Bench {
    let bench = Bench::new(json!({}));
    bench.write("saved", bench.midfuzz(line).exits(0).stdout);
    bench
}

#[test]
fn bash_completes_verbs_and_flags_and_offers_no_hidden_verb() {
    let bench = saved("completions bash");
    let offered = |words: &str| {
        let script = format!(
            "source saved; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _midfuzz midfuzz \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        );
        tool(&bench, "bash", &["-c", &script]).stdout
    };
    assert_eq!(offered("midfuzz dem"), "demo\n");
    assert_eq!(offered("midfuzz run --plu"), "--plugin\n");
    assert_eq!(offered("midfuzz format gen"), "generate\n");
}

#[test]
fn the_manual_page_has_every_verb_and_flag_and_no_warning() {
    let bench = saved("man");
    let page = tool(&bench, "groff", &["-man", "-ww", "-Tascii", "-P-cbou", "saved"]);
    assert_eq!(page.stderr, "");
    let help = bench.midfuzz("--help").stdout;
    let verbs =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let verbs: Vec<&str> = verbs.filter(|verb| *verb != "help").collect();
    assert!(verbs.len() > 10, "{help}");
    for verb in verbs {
        assert!(page.stdout.contains(&format!("midfuzz {verb}")), "{verb}");
        let help = bench.midfuzz(&format!("{verb} --help")).stdout;
        let flags =
            help.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.starts_with("--"));
        flags.for_each(|flag| assert!(page.stdout.contains(flag), "{verb} {flag}"));
    }
}

/// The schemas of the maps that may stand where `schema` does, alone or in a list.
fn maps<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|to| root.pointer(&to[1..]));
    let inner = schema["anyOf"].as_array().into_iter().flatten().chain(referred).chain(schema.get("items"));
    inner.flat_map(|inner| maps(root, inner)).chain(schema.get("properties").map(|_| schema)).collect()
}

/// Asks midfuzz which keys the map at `path` has, by giving it one that it cannot have.
fn compare_keys(bench: &Bench, root: &Value, schemas: Vec<&Value>, path: &[&str]) -> usize {
    bench.write("probe.yaml", path.iter().rev().fold(json!({"0": 0}), |inner, key| json!({*key: inner})).to_string());
    let refusal = bench.midfuzz("check probe.yaml").exits(2).stderr;
    let Some((_, listed)) = refusal.split_once("expected one of ").filter(|_| refusal.contains("unknown key `0`"))
    else {
        return 0;
    };
    let template = bench.read("template.yaml");
    let keys: BTreeSet<&str> = match path {
        // The list in the message is cut short. The template has every key but one.
        [] => template
            .split("\n\n")
            .skip(1)
            .filter_map(|it| it.lines().nth(1)?[2..].split(':').next())
            .chain(["client"])
            .collect(),
        _ => listed.lines().next().unwrap().split(", ").collect(),
    };
    let known = |key: &str| schemas.iter().filter_map(|schema| schema["properties"].get(key)).collect::<Vec<_>>();
    let all = schemas.iter().flat_map(|schema| schema["properties"].as_object().unwrap().keys().map(String::as_str));
    assert_eq!(keys, all.collect(), "the keys of {path:?}, in midfuzz and in src/campaign/schema.json");
    let within = |key: &&str| {
        let schemas = known(key).into_iter().flat_map(|schema| maps(root, schema)).collect();
        compare_keys(bench, root, schemas, &[path, &[*key]].concat())
    };
    1 + keys.iter().map(within).sum::<usize>()
}

#[test]
fn the_schema_has_every_key_of_a_campaign_and_no_other() {
    let bench = saved("schema");
    bench.midfuzz("init template.yaml").exits(0);
    let root: Value = serde_json::from_str(&bench.read("saved")).unwrap();
    assert!(compare_keys(&bench, &root, vec![&root], &[]) >= 10);
}

#[test]
fn a_validator_takes_each_example_and_the_template_and_refuses_mistakes() {
    let bench = saved("schema");
    bench.midfuzz("init template.yaml").exits(0);
    let root = env!("CARGO_MANIFEST_DIR");
    tool(&bench, "/usr/bin/python3", &[&format!("{root}/tests/programs/validate_campaigns.py"), root]);
}
