//! A test runner that gives each test a process with one thread.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

macro_rules! tests {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name as fn())),*] };
}
pub(crate) use tests;

pub(crate) fn run(tests: &[(&str, fn())]) -> ExitCode {
    if let Ok(chosen) = std::env::var("MIDFUZZ_TEST") {
        tests.iter().find(|(name, _)| *name == chosen).expect("no such test").1();
        return ExitCode::SUCCESS;
    }
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let (mut passed, mut failed) = (0, 0);
    for (name, _) in tests.iter().filter(|(name, _)| name.contains(&filter)) {
        let is_ok = Command::new("/proc/self/exe").env("MIDFUZZ_TEST", name).status().unwrap().success();
        println!("test {name} ... {}", if is_ok { "ok" } else { "FAILED" });
        *(if is_ok { &mut passed } else { &mut failed }) += 1;
    }
    println!("\ntest result: {}. {passed} passed; {failed} failed\n", if failed == 0 { "ok" } else { "FAILED" });
    ExitCode::from(u8::from(failed > 0))
}

pub(crate) fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(30)
}

pub(crate) fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}
