//! `midfuzz hook`: marks, the compiler wrapper, and formats from C types, with gcc and with clang.

mod builds;
mod layouts;

use crate::support::{Bench, MIDFUZZ, Ran, Running};
use serde_json::json;

const STRICT: &str = "-Wall -Wextra -Werror";
const MARKED: &str = include_str!("../programs/marked.c");

fn bench(files: &[(&str, &str)]) -> Bench {
    let bench = Bench::new(json!({"format": null}));
    for (name, text) in files {
        std::fs::create_dir_all(bench.path(name).parent().unwrap()).unwrap();
        bench.write(name, text);
    }
    bench
}

/// Runs a shell line with midfuzz on its path, and one cache of the shim for all tests.
fn shell(bench: &Bench, line: &str) -> Ran {
    let folder = std::path::Path::new(MIDFUZZ).parent().unwrap().display();
    let mut command = bench.command("sh", "-ec");
    command.arg(format!("PATH='{folder}':$PATH; {line}")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    Running::start(&mut command, "").wait()
}

fn hook_names(bench: &Bench, program: &str) -> Vec<String> {
    midfuzz_formats::hooks::read(&bench.path(program)).unwrap().hooks.into_iter().map(|hook| hook.name).collect()
}

#[test]
fn each_kind_of_mark_delivers_values_and_leaves_the_program_as_it_was() {
    let saved = format!("\u{feff}{}", MARKED.replace('\n', "\r\n"));
    let bench = bench(&[("src/marked.c", &saved)]);
    let line = MARKED.lines().position(|line| line.contains("__LINE__")).unwrap() + 1;
    let flags = format!("{STRICT} -pedantic -Wshadow -Wcast-qual -Wconversion");
    for compiler in
        ["c++ --compiler g++ -x c++ -std=c++11", "cc --compiler clang -std=c89 -O2", "cc --compiler gcc -std=c89"]
    {
        let ran = shell(&bench, &format!("midfuzz hook {compiler} {flags} src/marked.c -o marked; ./marked")).exits(0);
        assert_eq!(ran.stdout, format!("src/marked.c:{line}\n"));
        assert_eq!(hook_names(&bench, "marked").len(), 6);
    }
    assert_eq!(bench.read("src/marked.c"), saved);
    bench.amend(json!({"target": "./marked", "tests": [{"algorithms": ["integer", "buffer"]}]}));
    let titles = bench.run("").finds::<5>().map(|finding| finding["title"].to_string()).concat();
    for function in ["constant", "read_only", "literal", "sized", "locals"] {
        assert!(titles.contains(function), "{function} is not in {titles}");
    }
}

#[test]
fn a_copy_builds_anywhere_with_the_shim_and_without_it_when_disabled() {
    let source = "#include \"near.h\"\nint main(void) {\n int code = CODE; // midfuzz: hook\n return code;\n}\n";
    let bench = bench(&[("my src/main.c", source), ("my src/near.h", "#define CODE 7\n"), ("marked.c", MARKED)]);
    let written = shell(&bench, "midfuzz hook shim out; midfuzz hook source 'my src/main.c' -o out/main.c");
    written.exits(0).says(&["main_code"]);
    shell(&bench, &format!("cd out; gcc {STRICT} -g main.c midfuzz.c midfuzz-coverage.c -o main; ./main")).exits(7);
    assert!(shell(&bench, "midfuzz hook format out/main").exits(0).stdout.contains("at main.c:3"));
    let disabled = format!("midfuzz hook source marked.c > out/m.c; gcc {STRICT} -DMIDFUZZ_DISABLE out/m.c -o m; ./m");
    shell(&bench, &disabled).exits(0);
    shell(&bench, "midfuzz hook source marked.c -o ./marked.c").exits(2).says(&["never changed"]);
    assert_eq!(bench.read("marked.c"), MARKED);
    shell(&bench, "echo mine > midfuzz.h; midfuzz hook shim").exits(2).says(&["not midfuzz's own"]);
}

#[test]
fn a_binary_that_gives_no_format_is_refused_with_the_reason() {
    let source = "struct s { int n; char *p; };\nint main(void) {\n struct s it = { 0, 0 }; /* midfuzz: hook follow(p, m) */\n return it.n; }";
    let bench = bench(&[("a.c", source), ("none.c", "int main(void) { return 0; }")]);
    shell(&bench, "midfuzz hook cc -c a.c; midfuzz hook cc a.o -o a; strip a -o bare; midfuzz hook cc none.c -o none")
        .exits(0);
    for (file, why) in [
        ("a", "a.c:3: hook `main_it`: follow(p, m): there is no member `m`"),
        ("bare", "no debug information"),
        ("none", "has no hook"),
        ("a.o", "an object file"),
        ("a.c", "not an ELF program"),
    ] {
        shell(&bench, &format!("midfuzz hook format {file}")).exits(2).says(&[why]);
    }
    assert_eq!(["bare", "none"].map(|name| midfuzz_formats::hooks::has_shim(&bench.path(name))), [true, false]);
}
