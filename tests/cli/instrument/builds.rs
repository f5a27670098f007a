//! The compiler wrapper within make, CMake and configure scripts.

use super::{bench, hook_names, shell};

const FILES: [(&str, &str); 5] = [
    ("lib/one.c", "#include \"one.h\"\nint one(int a /* midfuzz: hook */) { return a + ONE; }\n"),
    ("lib/one.h", "#define ONE 1\n"),
    ("two.cpp", "extern \"C\" int two(int b /* midfuzz: hook */) { return b; }\n"),
    (
        "main.c",
        "int one(int), two(int);\nint main(void) {\n int c = 2; // midfuzz: hook\n return one(c) + two(c);\n}\n",
    ),
    (
        "Makefile",
        "CFLAGS = -O2 -fPIC -Wall -Werror -MD -MP\nCXXFLAGS = $(CFLAGS)\n\
         main: main.o libone.a libtwo.so\n\t$(CC) -s main.o -L. -lone -ltwo -Wl,-rpath,'$$ORIGIN' -o $@\n\
         libone.a: lib/one.o\n\t$(AR) rcs $@ $^\nlibtwo.so: two.o\n\t$(CXX) -shared $^ -o $@\n-include *.d lib/*.d\n",
    ),
];
const HOOKS: [&str; 3] = ["main_c", "one_a", "two_b"];

#[test]
fn make_builds_static_and_shared_libraries_with_one_shim_and_true_dependencies() {
    for (cc, cxx) in [("gcc", "g++"), ("clang --feedback", "clang++ --feedback")] {
        let bench = bench(&FILES);
        let make = format!("make CC='midfuzz hook cc --compiler {cc}' CXX='midfuzz hook c++ --compiler={cxx}'");
        shell(&bench, &format!("{make}; {make} -q; ./main")).exits(5);
        assert_eq!(hook_names(&bench, "main"), HOOKS);
        let symbols = shell(&bench, "nm main libtwo.so").exits(0).stdout;
        assert_eq!(symbols.matches(" T midfuzz_hook_object").count(), 1);
        assert_eq!(symbols.contains("__sanitizer_cov_trace_pc_guard"), cc.contains("feedback"));
        let listed = bench.read("lib/one.d");
        assert!(
            listed.contains(" lib/one.c") && !listed.contains(".marked") && !listed.contains("midfuzz.h"),
            "{listed}"
        );
        shell(&bench, &format!("echo '#define ONE 2' > lib/one.h; {make}; ./main")).exits(6);
    }
}

#[test]
fn cmake_takes_the_wrapper_for_a_compiler() {
    let bench = bench(&FILES);
    let project = "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(one STATIC lib/one.c)\n\
        add_library(two SHARED two.c)\nadd_executable(main main.c)\ntarget_link_libraries(main one two)\n";
    bench.write("CMakeLists.txt", project);
    bench.write("two.c", "int two(int b /* midfuzz: hook */) { return b; }\n");
    let line = "CC='midfuzz hook cc' cmake -B build -DCMAKE_BUILD_TYPE=Release; cmake --build build; build/main";
    shell(&bench, line).exits(5);
    assert_eq!(hook_names(&bench, "build/main"), HOOKS);
}

#[test]
fn probes_get_the_real_compilers_answers() {
    let bench =
        bench(&[("bad.c", "int main(void) { return missing(); }\nint missing(void);"), ("words", "-o\r\nrsp\r\n")]);
    for probe in [
        "$CC --version",
        "$CC --help",
        "$CC -dumpmachine",
        "$CC -qversion",
        "$CC -c absent.c",
        "$CC -Werror -Wall -c bad.c",
        "echo 'int main(void) { return 4; }' | $CC -x c - @words; ./rsp",
        "echo 'A __STDC__' | $CC -E -P -",
    ] {
        let [real, wrapped] =
            ["gcc", "midfuzz hook cc --compiler gcc"].map(|cc| shell(&bench, &format!("CC='{cc}'; {probe}")));
        assert_eq!(
            (wrapped.status, wrapped.stdout, wrapped.stderr),
            (real.status, real.stdout, real.stderr),
            "{probe}"
        );
    }
    shell(&bench, "midfuzz hook cc --compiler no-such-cc -c bad.c").exits(3).says(&["cannot run `no-such-cc`"]);
}

#[test]
fn a_mark_in_a_header_is_refused_and_not_passed_over() {
    let bench = bench(&[("a.c", "#include \"h.h\"\n"), ("inc/h.h", "\nstatic void f(int a /* midfuzz: hook */) {}\n")]);
    shell(&bench, "midfuzz hook cc -I inc -c a.c").exits(2).says(&["inc/h.h:2:", "MIDFUZZ_HOOK"]);
}
