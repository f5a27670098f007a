//! What a started target can reach, and what is left where the host forbids namespaces or ptrace.

use crate::support::{Bench, MIDFUZZ, Running, client, daemon, program};
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

const NOSY_TARGET: &str = r#"
tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' ' > shared/interfaces
./client "$3" PING 2> shared/host-service
echo changed > precious
echo made > new
rm -f spare
echo scratch > "$2/file" && cp "$2/file" shared/scratch
exec ./faults "$1"
"#;

/// `wrapper` is the command that runs midfuzz as the user in question.
fn assert_confined(wrapper: &str) {
    let host_service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let target = format!("sh nosy.sh {{port}} {{dir}} {}", host_service.local_addr().unwrap().port());
    let bench = Bench::aimed(json!(target), json!("./client {port} 'SHARE 4'"), "number");
    // Another user may not be able to reach the build folder. A child does the copying, so that no other test's
    // child inherits a program that is open for writing.
    let mut copy = bench.command("cp", "-t .");
    copy.args([MIDFUZZ.into(), program("faults", ""), program("client", "")]);
    Running::start(&mut copy, "").wait().exits(0);
    fs::create_dir(bench.path("shared")).unwrap();
    for (name, text) in [("nosy.sh", NOSY_TARGET), ("precious", "kept"), ("spare", "kept")] {
        bench.write(name, text);
    }
    for name in [".", "shared", "precious", "spare"] {
        fs::set_permissions(bench.path(name), Permissions::from_mode(0o777)).unwrap();
    }
    let line = format!("{wrapper} ./midfuzz run campaign.yaml --json --out run --writable shared");
    let ran = Running::start(&mut bench.command("env", &line), "").wait();
    ran.proves("crash", "SIGFPE in share");
    assert!(!ran.stderr.contains("warning"), "{ran}");
    // The kernel puts a fallback device of each loaded tunnel driver into every network. They are down.
    let interfaces = bench.read("shared/interfaces");
    let is_tunnel =
        |name: &&str| ["tunl", "sit", "gre", "erspan", "ip6", "ip_vti"].iter().any(|it| name.starts_with(it));
    assert_eq!(interfaces.lines().filter(|name| !is_tunnel(name)).collect::<Vec<_>>(), ["lo"]);
    assert!(bench.read("shared/host-service").contains("cannot connect"));
    assert_eq!(bench.read("shared/scratch"), "scratch\n");
    assert_eq!([bench.read("precious"), bench.read("spare")], ["kept", "kept"]);
    assert!(!bench.path("new").exists());
}

#[test]
fn roots_target_sees_loopback_alone_and_changes_only_what_it_may() {
    assert_confined(if nix::unistd::geteuid().is_root() { "" } else { "unshare --map-root-user" });
}

#[test]
fn an_ordinary_users_target_sees_loopback_alone_and_changes_only_what_it_may() {
    let is_root = nix::unistd::geteuid().is_root();
    assert_confined(if is_root { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" });
}

fn crashing_without(switches: &[&'static str], options: &[&str]) -> Bench {
    let mut bench = Bench::aimed(daemon("faults", options), client(&["SHARE 4"]), "number");
    switches.iter().for_each(|switch| bench.switch_on(switch));
    bench
}

#[test]
fn without_namespaces_it_says_what_is_lost_and_still_finds_a_crash() {
    let bench = crashing_without(&["MIDFUZZ_NO_NAMESPACES"], &["detach", "fork"]);
    bench
        .run("--jobs 2")
        .says(&["warning", "MIDFUZZ_NO_NAMESPACES", "host's network", "any file"])
        .proves("crash", "SIGFPE in share");
    bench.replays("F1");
    bench.leaves_no_process();
}

#[test]
fn without_ptrace_it_says_what_is_lost_and_still_finds_a_crash() {
    let bench = crashing_without(&["MIDFUZZ_NO_PTRACE"], &[]);
    bench.run("").says(&["warning", "MIDFUZZ_NO_PTRACE", "stack"]).proves("crash", "SIGFPE");
    bench.replays("F1");
}

#[test]
fn without_either_the_right_cases_still_fail() {
    let (bare, full) =
        (crashing_without(&["MIDFUZZ_NO_PTRACE", "MIDFUZZ_NO_NAMESPACES"], &[]), crashing_without(&[], &[]));
    for bench in [&bare, &full] {
        bench.run("--no-skip").proves("crash", "SIGFPE");
        bench.leaves_no_process();
    }
    assert_eq!(bare.failed("run"), full.failed("run"));
}
