//! Building the C programs in `tests/programs`, and the commands that run them.

use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// The interpreter itself, since `python3` may be a slow wrapper.
pub(crate) static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let ask = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(ask.expect("the tests need python3").stdout).unwrap().trim().to_owned()
});

/// `NAME.c`, built once with these flags.
pub(crate) fn program(name: &str, flags: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
    let variant: String = flags.chars().filter(char::is_ascii_alphanumeric).collect();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs-{variant}"));
    let (path, mut built) = (
        folder.join(Path::new(name).file_name().unwrap()),
        BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner()),
    );
    if !built.contains(&path) {
        // Another run of the tests may be using the old file.
        let new = path.with_extension(std::process::id().to_string());
        std::fs::create_dir_all(&folder).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.current_dir(sources).args(["-Wall", "-Wextra", "-Werror", "-g", "-pthread"]).args(flags.split_whitespace());
        gcc.arg(format!("{name}.c"))
            .args(["faults", "awkward", "counter", "hostile", "ordered"].contains(&name).then_some("serve.c"));
        let output = gcc.arg("-o").arg(&new).output().expect("the tests need gcc");
        assert!(output.status.success(), "{gcc:?}\n{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(new, &path).unwrap();
        built.insert(path.clone());
    }
    path
}

fn command(program: &Path, words: &[&str]) -> Value {
    let words = [program.to_str().unwrap(), "{port}"].into_iter().chain(words.iter().copied());
    shlex::try_join(words).unwrap().into()
}

/// The command for a campaign's `target`. `serve.c` lists the options.
pub(crate) fn daemon(name: &str, options: &[&str]) -> Value {
    daemon_built_with(name, "", options)
}

pub(crate) fn daemon_built_with(name: &str, flags: &str, options: &[&str]) -> Value {
    command(&program(name, flags), options)
}

/// The command for a client that sends these lines. `client.c` lists the options.
pub(crate) fn client(words: &[&str]) -> Value {
    command(&program("client", ""), words)
}
