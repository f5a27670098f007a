//! What was tested, and on what. The target is never run to ask its version, as a daemon might start instead.

use crate::campaign::Campaign;
use midfuzz_reports::TestedFile;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

const MOST_FILES: usize = 8;
const LARGEST_FILE: u64 = 2 << 30;

/// The target's program, and the files that its words name, such as a script or a configuration.
pub(crate) fn tested_files(campaign: &Campaign) -> Vec<TestedFile> {
    let Some((program, arguments)) = campaign.target.as_ref().and_then(|it| it.words().split_first()) else {
        return Vec::new();
    };
    let path = campaign.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let Some(program) = midfuzz_targets::find_program(program, path, &campaign.folder).and_then(|it| identify(&it))
    else {
        return Vec::new();
    };
    let named = arguments.iter().filter_map(|word| identify(&campaign.folder.join(word)));
    [TestedFile { package: package(&program.path), ..program }].into_iter().chain(named).take(MOST_FILES).collect()
}

fn identify(path: &Path) -> Option<TestedFile> {
    // An empty one may be a file of /proc, whose reading need not end.
    let size = path.metadata().ok().filter(|file| file.is_file())?.len();
    let mut digest = Some(Sha256::new()).filter(|_| (1..=LARGEST_FILE).contains(&size))?;
    std::io::copy(&mut std::io::BufReader::with_capacity(1 << 18, File::open(path).ok()?), &mut digest).ok()?;
    let path = path.components().collect::<std::path::PathBuf>().display().to_string();
    Some(TestedFile { path, sha256: format!("{:x}", digest.finalize()), size, package: None })
}

/// `mosquitto 2.0.11-1.2`, from Debian's or Red Hat's records.
fn package(path: &str) -> Option<String> {
    let path =
        Path::new(path).canonicalize().ok().filter(|it| it.starts_with("/usr") && !it.starts_with("/usr/local"))?;
    let path = path.to_str()?;
    let ask = |program: &str, words: &[&str]| {
        let output = Command::new(program).args(words).stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        text.lines().find(|line| !line.starts_with("diversion")).map(str::to_owned)
    };
    let of_debian = || {
        // A package may still list /usr/sbin/x as /sbin/x.
        let owner = ask("dpkg-query", &["-S", path, path.trim_start_matches("/usr")])?;
        ask("dpkg-query", &["-W", "-f", "${Package} ${Version}\n", owner.split([':', ',']).next()?])
    };
    let of_red_hat = || ask("rpm", &["-qf", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n", path]);
    of_debian().or_else(|| of_red_hat().filter(|line| line.split(' ').count() == 2))
}

/// `Debian GNU/Linux 12 (bookworm), Linux 6.1.0, x86_64`.
pub(crate) fn system() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let release = read("/etc/os-release");
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let name = name.map(|name| format!("{}, ", name.trim_matches('"'))).unwrap_or_default();
    format!("{name}Linux {}, {}", read("/proc/sys/kernel/osrelease").trim(), std::env::consts::ARCH)
}
