//! Formats from C types, held against what the compilers themselves say.

use super::{STRICT, bench, shell};
use crate::support::Bench;
use midfuzz_core::case::Change;
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::tree::{Message, Value};
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::hooks::{self, HookLayout, Hooks};
use midfuzz_formats::{Bundle, Format};
use serde_json::json;

fn built(bench: &Bench, compiler: &str) -> (Hooks, String) {
    let line = format!("midfuzz hook cc --compiler {compiler} {STRICT} types.c -o types; ./types");
    let said = shell(bench, &line).exits(0).stdout;
    (hooks::read(&bench.path("types")).unwrap(), said)
}

/// The message for an object whose followed pointers lead to nothing, and where the object starts in it.
fn message(format: &Format, layout: &HookLayout, object: &[u8]) -> (Message, usize) {
    let content = [object, &vec![0; 4 * layout.follow.len()]].concat();
    let head = [&[layout.name.len() as u8], layout.name.as_bytes(), &(content.len() as u32).to_le_bytes()].concat();
    let bytes = Bytes::from([&head[..], &content].concat());
    match format.parse(&mut format.start(Framing::Stream), Side::Client, &bytes, true) {
        Parsed::Message { message, used } if used == bytes.len() => (message, head.len()),
        other => panic!("{}: {other:?}", layout.name),
    }
}

fn holds(hooks: &Hooks, format: &Format, line: &str) -> bool {
    let layout = |name| hooks.hooks.iter().find(|hook| hook.name == name).unwrap();
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["keep", hook, at] => {
            let at: usize = at.parse().unwrap();
            layout(hook).keep.iter().any(|range| range.start <= at && at + size_of::<usize>() <= range.end)
        }
        ["follow", hook, ref numbers @ ..] => {
            let it = &layout(hook).follow[0];
            [it.pointer, it.length, it.length_size, it.element_size].map(|number| number.to_string()) == numbers
        }
        [hook, field, offset, size, value, hex] => {
            let object: Vec<_> =
                (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
            let ((message, start), mut found) = (message(format, layout(hook), &object), None);
            message.tree.walk(&mut |path, node| {
                if path.ends_like(field) && node.children().is_empty() {
                    found = Some(node.clone());
                }
            });
            let node = found.unwrap_or_else(|| panic!("no field for {line} in\n{}", hooks.mfdl));
            let source = node.source.as_ref().unwrap();
            let place = [source.offset - start, source.bytes.len()].map(|number| number.to_string());
            let value: f64 = value.parse().unwrap();
            (&*message.name, layout(hook).size) == (hook, object.len())
                && (offset == "-1" || place == [offset, size])
                && (node.value == Value::Int(value as i128) || node.value == Value::Float(value))
        }
        _ => false,
    }
}

#[test]
fn derived_layouts_equal_offsetof_and_sizeof() {
    let (bench, mut signatures) = (bench(&[("types.c", include_str!("../../programs/layouts.c"))]), Vec::new());
    for compiler in [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5 -O2 -flto -ffunction-sections -fdata-sections -Wl,--gc-sections",
        "clang -gdwarf-4 -O2",
        "clang -gdwarf-5 -gz",
        "g++ -x c++ -gdwarf-4 -fdebug-types-section",
        "clang++ -x c++ -gdwarf-5 -O2",
    ] {
        let (hooks, said) = built(&bench, compiler);
        let format = Format::from_bundle(&Bundle { root: None, files: vec![("t.mfdl".into(), hooks.mfdl.clone())] });
        let format = format.unwrap_or_else(|error| panic!("{error}\n{}", hooks.mfdl));
        assert!(said.lines().count() > 30);
        said.lines().for_each(|line| assert!(holds(&hooks, &format, line), "{compiler}: {line}\n{}", hooks.mfdl));
        signatures.push(hooks.hooks.into_iter().filter(|hook| !hook.name.starts_with("derived")).collect::<Vec<_>>());
    }
    signatures.iter().for_each(|layouts| assert_eq!(*layouts, signatures[0]));
}

const RECORD: &str = "#include <stdlib.h>
    struct record { char level; short *samples; unsigned count; void *self; int id; _Bool on; FIELD };
    int main(void) {
        short samples[3] = { 1, 2, 3 };
        struct record it = { .level = 1, .samples = samples, .count = 3, .self = &it, .id = 5 };
        /* midfuzz: hook it follow(samples, count) keep(id) */
        int other = 1; /* midfuzz: hook */
        if (it.self != &it || it.samples != samples || it.count > 3 || it.id != 5) abort();
        return other == 2;
    }";

#[test]
fn a_format_for_an_older_type_is_refused_by_the_name_of_its_hook() {
    let bench = bench(&[("types.c", RECORD)]);
    let [old, new] = ["gcc -DFIELD=", "gcc '-DFIELD=char added;'"].map(|compiler| built(&bench, compiler).0);
    assert_eq!(old.hooks[0].size, new.hooks[0].size);
    assert_eq!(hooks::check(&old.mfdl.replace('\n', "\r\n"), &old), Ok(()));
    let refusal = hooks::check(&old.mfdl.replace('\n', "\r\n"), &new).unwrap_err();
    assert!(refusal.contains("`main_it`") && !refusal.contains("main_other"), "{refusal}");
}

#[test]
fn cases_change_values_and_never_padding_pointers_or_the_layout() {
    let bench = bench(&[("types.c", RECORD)]);
    built(&bench, "gcc -DFIELD=");
    bench.amend(json!({"target": "./types", "tests": [{"message": "main_it"}]})).run("").finds::<0>();
    let edits = bench.outcomes("run").into_iter().flat_map(|outcome| outcome.case.edits);
    let mut fields = std::collections::BTreeSet::new();
    for edit in edits {
        let name = edit.path.0.last().map_or(String::new(), |segment| segment.name.to_string());
        assert!(matches!(edit.change, Change::Int(_)) || ["item", "samples"].contains(&&*name), "{edit:?}");
        fields.insert(name);
    }
    assert_eq!(Vec::from_iter(fields), ["item", "level", "on", "samples"]);
}
