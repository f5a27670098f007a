//! Each kind of fault is seen, and has one signature that no other fault has.

mod common;
#[path = "common/daemon.rs"]
mod daemon;

use common::{deadline, words};
use daemon::{Bench, PROGRAMS, build, c};
use midfuzz_core::finding::Kind;
use midfuzz_targets::{Activity, Launch, Limits, Options, Watch, is_leak_checked};
use std::collections::HashSet;
use std::path::Path;

fn main() -> std::process::ExitCode {
    common::run(common::tests![
        each_crash_has_one_signature_of_its_own_in_every_build,
        a_crash_has_its_function_line_and_weakness,
        a_signature_survives_a_rebuild_with_lines_added_above,
        a_handler_that_does_not_recover_leaves_the_first_stack,
        a_signal_that_the_program_survives_is_no_fault,
        without_ptrace_a_crash_shows_as_soon_as_its_eof,
        sanitizer_reports_are_read,
        a_report_is_read_though_the_daemon_has_closed_standard_error,
        leaks_are_found_at_the_finish,
        go_panics_are_faults_unless_recovered,
        python_exceptions_are_faults_unless_handled,
        a_panic_of_one_rust_thread_is_a_fault,
        a_busy_loop_is_named_by_the_function_that_holds_it,
        a_blocked_target_is_named_by_its_call,
        passing_a_limit_is_a_resource_fault,
    ])
}

/// For each fault: its cause, its function, and inputs that must all give the same signature.
const CRASHES: [(&str, &str, &[&str]); 12] = [
    ("SIGSEGV", "null", &["null 1", "in_thread 1", "in_child 1", "handled 0", "handled 1"]),
    ("SIGSEGV", "twins", &["twins 1"]),
    ("SIGSEGV", "twins", &["twins 2"]),
    ("SIGSEGV", "copy_null", &["copy_null 1", "copy_null 40", "copy_null 100000"]),
    ("SIGSEGV", "call_null", &["call_null 1"]),
    ("stack smashing", "smash", &["smash 64", "smash 300", "smash 1000000"]),
    ("stack overflow", "ping", &["ping 1", "ping 70", "ping 1000", "ping 9000"]),
    ("assertion failure", "claim", &["claim 10", "claim 99"]),
    ("double free", "free_twice", &["free_twice 8", "free_twice 5000"]),
    ("heap corruption", "overrun", &["overrun 40", "overrun 400"]),
    ("exit status 7", "give_up", &["give_up 1"]),
    ("exit status 7", "give_up", &["give_up 2"]),
];

fn each_crash_has_one_signature_of_its_own_in_every_build() {
    let builds = ["gcc -g -O0", "gcc -g -O1 -fstack-protector-all", "gcc -O1 -no-pie", "gcc -O1 -s", "clang -g -O0"];
    let programs = builds.map(c);
    let mut bench = Bench::new(Options::default());
    for (build, program) in builds.iter().zip(&programs) {
        let mut seen = HashSet::new();
        for (cause, function, lines) in CRASHES {
            let symptoms: Vec<_> = lines.iter().map(|line| bench.fault(program, line)).collect();
            for (line, symptom) in lines.iter().zip(&symptoms) {
                assert_eq!(
                    (symptom.kind, symptom.cause.as_str()),
                    (Kind::Crash, cause),
                    "{build}: {line}: {symptom:#?}"
                );
                assert_eq!(symptom.signature, symptoms[0].signature, "{build}: {line}");
                assert!(build.ends_with("-s") || symptom.place.as_deref() == Some(function), "{build}: {symptom:#?}");
            }
            assert!(seen.insert(symptoms[0].signature.clone()), "{build}: {} twice", symptoms[0].signature);
        }
    }
}

fn a_crash_has_its_function_line_and_weakness() {
    let program = c("gcc -g -O0");
    let source = std::fs::read_to_string(Path::new(PROGRAMS).join("faulty.c")).unwrap();
    let line = source.lines().position(|line| line.contains("nowhere[2]")).unwrap() as u32 + 1;
    let mut bench = Bench::new(Options::default());
    let symptom = bench.fault(&program, "twins 2");
    assert_eq!((symptom.signature.as_str(), symptom.cwe), ("SIGSEGV in twins+5", Some(476)));
    assert_eq!((symptom.stack[0].line, symptom.stack[1].function.as_deref()), (Some(line), Some("main")));
    assert!(bench.fault(&program, "claim 10").output.contains("n < 10"));
}

fn a_signature_survives_a_rebuild_with_lines_added_above() {
    let moved = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    let source = std::fs::read_to_string(Path::new(PROGRAMS).join("faulty.c")).unwrap();
    std::fs::write(&moved, format!("\n\nint added(int n) {{ return n * 3; }}\n{source}")).unwrap();
    let programs = [c("gcc -g -O0"), build("gcc -g -O2 -pthread", moved.path())];
    drop(moved);
    let mut bench = Bench::new(Options::default());
    for line in ["twins 1", "twins 2", "claim 10"] {
        assert_eq!(bench.fault(&programs[0], line).signature, bench.fault(&programs[1], line).signature);
    }
}

fn a_handler_that_does_not_recover_leaves_the_first_stack() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    for handler in 0..4 {
        let daemon = bench.start(&program);
        bench.send(&daemon, &format!("handled {handler}"));
        assert_eq!(bench.await_symptom(&daemon).signature, "SIGSEGV in null+0", "handler {handler}");
    }
}

fn a_signal_that_the_program_survives_is_no_fault() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    let daemon = bench.start(&program);
    (0..3).for_each(|_| assert_eq!(bench.ask(&daemon, "recover 1"), None));
    assert_eq!(bench.ask(&daemon, "twins 1").unwrap().place.as_deref(), Some("twins"));

    let once = bench.launch(Launch::new(words(&program), &bench.dir, Watch::Once));
    bench.send(&once, "recover 1 quit 1");
    bench.until("its end", |supervisor| supervisor.exit(once.tree).is_some());
    assert_eq!(bench.supervisor.symptom(once.tree), None);
}

fn without_ptrace_a_crash_shows_as_soon_as_its_eof() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options { trace: false, ..Options::default() });
    for _ in 0..30 {
        assert_eq!(bench.fault(&program, "null 1").signature, "SIGSEGV");
        assert_eq!(bench.fault(&program, "in_thread 1").signature, "SIGSEGV");
        assert_eq!(bench.fault(&program, "quit 3").signature, "exit status 3");
    }
    assert_eq!(bench.fault(&program, "claim 10").signature, "assertion `n < 10` failed");
    let daemon = bench.start(&program);
    assert_eq!(bench.ask(&daemon, "detach 0"), None);
    assert_eq!(bench.ask(&daemon, "null 1").unwrap().cause, "SIGSEGV");
}

fn sanitizer_reports_are_read() {
    let [address, clang_address, undefined, memory, thread] = [
        "gcc -g -fsanitize=address",
        "clang -g -fsanitize=address",
        "gcc -g -fsanitize=undefined",
        "clang -g -fsanitize=memory",
        "clang -g -fsanitize=thread",
    ]
    .map(c);
    let mut bench = Bench::new(Options::default());
    let mut expect = |program: &str, line, cause, signature: &str, cwe| {
        let symptom = bench.fault(program, line);
        let seen = (symptom.kind, symptom.cause.as_str(), symptom.signature.as_str(), symptom.cwe);
        assert_eq!(seen, (Kind::Sanitizer, cause, signature, Some(cwe)), "{symptom:#?}");
        assert!(symptom.output.contains(&format!(" in {} (", symptom.place.unwrap())), "{}", symptom.output);
    };
    for program in [&address, &clang_address] {
        expect(program, "overrun 25", "heap-buffer-overflow", "bad memory access in overrun+0", 122);
        expect(program, "smash 17", "stack-buffer-overflow", "bad memory access in smash+0", 121);
        expect(program, "use_freed 8", "heap-use-after-free", "bad memory access in use_freed+0", 416);
        expect(program, "in_child 1", "SEGV", "bad memory access in null+0", 476);
        expect(program, "free_twice 8", "double-free", "double-free in free_twice+0", 415);
        expect(program, "ping 1", "stack-overflow", "stack-overflow in ping", 674);
    }
    expect(&undefined, "overflow 5", "signed-integer-overflow", "signed-integer-overflow in overflow+0", 190);
    expect(
        &memory,
        "uninitialised 8",
        "use-of-uninitialized-value",
        "use-of-uninitialized-value in uninitialised+0",
        457,
    );
    expect(&thread, "race 1", "data-race", "data-race in race+0", 362);
}

fn a_report_is_read_though_the_daemon_has_closed_standard_error() {
    let program = c("gcc -g -fsanitize=address");
    let mut bench = Bench::new(Options::default());
    let daemon = bench.start(&program);
    assert_eq!(bench.ask(&daemon, "detach 0"), None);
    assert_eq!(bench.ask(&daemon, "use_freed 8").unwrap().cause, "heap-use-after-free");
}

fn leaks_are_found_at_the_finish() {
    let programs = ["gcc -g -fsanitize=address", "clang -g -fsanitize=address"].map(c);
    assert!(programs.iter().all(|program| is_leak_checked(program)) && !is_leak_checked(&c("gcc -g -O0")));
    let mut bench = Bench::new(Options::default());
    for program in programs {
        for (line, expected) in [("fine 1", None), ("leak 100", Some("leak"))] {
            let daemon =
                bench.launch(Launch { leaks: true, ..Launch::new(words(&program), &bench.dir, Watch::Daemon) });
            assert_eq!(bench.ask(&daemon, line), None);
            let symptom = bench.supervisor.finish(daemon.tree, deadline());
            assert_eq!(symptom.as_ref().and_then(|symptom| symptom.place.as_deref()), expected, "{symptom:#?}");
            assert!(symptom.is_none_or(|symptom| symptom.cause == "memory-leak" && symptom.cwe == Some(401)));
        }
    }
}

fn go_panics_are_faults_unless_recovered() {
    let program = build("go build", &Path::new(PROGRAMS).join("faulty.go"));
    let mut bench = Bench::new(Options::default());
    for line in ["index 3", "index 70000"] {
        assert_eq!(bench.fault(&program, line).signature, "panic in main.index:11");
    }
    assert_eq!(bench.fault(&program, "null 1").cwe, Some(476));
    let daemon = bench.start(&program);
    (0..3).for_each(|_| assert_eq!(bench.ask(&daemon, "recover 1"), None));
}

fn python_exceptions_are_faults_unless_handled() {
    let command = format!("python3 {PROGRAMS}/faulty.py");
    let mut bench = Bench::new(Options::default());
    for line in ["index 3", "in_thread 9"] {
        assert_eq!(bench.fault(&command, line).signature, "IndexError in faulty.index:9");
    }
    let daemon = bench.start(&command);
    assert_eq!(bench.ask(&daemon, "recover 3"), None);
    assert!(bench.supervisor.output(daemon.tree).contains("IndexError"));
}

fn a_panic_of_one_rust_thread_is_a_fault() {
    let program = build("rustc --edition 2021", &Path::new(PROGRAMS).join("faulty.rs"));
    let mut bench = Bench::new(Options::default());
    for line in ["long", "longer"] {
        let symptom = bench.fault(&program, line);
        assert_eq!((symptom.signature.as_str(), symptom.cwe), ("panic in faulty::index:4", Some(129)), "{symptom:#?}");
    }
}

fn a_busy_loop_is_named_by_the_function_that_holds_it() {
    let programs = ["gcc -g -O0", "gcc -O1 -s"].map(c);
    let mut bench = Bench::new(Options::default());
    let signatures = programs.map(|program| {
        let each = [1, 1000, 1_000_000].map(|work| {
            let daemon = bench.start(&program);
            bench.ask(&daemon, "fine 1");
            bench.send(&daemon, &format!("spin {work}"));
            let before = bench.supervisor.cpu_time(daemon.tree);
            bench.until("it to spin", |supervisor| (supervisor.cpu_time(daemon.tree) - before).as_millis() > 5);
            assert_eq!(bench.supervisor.activity(daemon.tree), Activity::Busy);
            let symptom = bench.supervisor.hang(daemon.tree);
            bench.supervisor.stop(daemon.tree);
            symptom.signature
        });
        assert!(each.iter().all(|signature| *signature == each[0]), "{each:?}");
        each[0].clone()
    });
    assert_eq!(signatures[0], "busy loop in spin");
    assert!(signatures[1].starts_with("busy loop in faulty@0x"), "{}", signatures[1]);
}

fn a_blocked_target_is_named_by_its_call() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    for (name, activity, cwe) in [("deadlock", Activity::Idle, Some(833)), ("nap", Activity::Sleeping, None)] {
        let daemon = bench.start(&program);
        bench.send(&daemon, &format!("{name} 1000"));
        bench.until(name, |supervisor| supervisor.activity(daemon.tree) == activity);
        let symptom = bench.supervisor.hang(daemon.tree);
        assert_eq!((symptom.kind, symptom.signature, symptom.cwe), (Kind::Hang, format!("blocked in {name}+0"), cwe));
    }
}

fn passing_a_limit_is_a_resource_fault() {
    let program = c("gcc -g -O0");
    let limits = Limits { memory: 32 << 20, descriptors: 50, processes: 10 };
    let mut bench = Bench::new(Options { limits, ..Options::default() });
    for (line, signature) in [
        ("hoard 50000", "runaway memory in hoard"),
        ("open_files 60", "too many descriptors"),
        ("breed 20", "too many processes"),
    ] {
        let daemon = bench.start(&program);
        assert_eq!(bench.ask(&daemon, "open_files 30"), None);
        assert!((33..40).contains(&bench.supervisor.usage(daemon.tree).descriptors));
        bench.send(&daemon, line);
        let symptom = bench.await_symptom(&daemon);
        assert_eq!((symptom.kind, symptom.signature.as_str()), (Kind::Resource, signature));
        bench.until("the host to be rid of it", |supervisor| supervisor.activity(daemon.tree) == Activity::Gone);
    }
}
