//! What a program in the sandbox can reach, and that nothing outlives it. Run as root, each test is repeated as an
//! ordinary user.

mod common;

use common::{deadline, words};
use midfuzz_targets::sandbox::{self, Plan};
use midfuzz_targets::{Launch, Options, Supervisor, Watch};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::unistd::{Pid, geteuid};
use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};
use tempfile::TempDir;

const ORDINARY: u32 = 4321;

fn main() -> ExitCode {
    if let Ok(role) = env::var("MIDFUZZ_ROLE") {
        return play(&role);
    }
    common::run(common::tests![
        the_network_is_loopback_alone_and_host_sockets_are_out_of_reach,
        host_files_are_readable_and_only_writable_ones_change,
        the_inner_exit_is_passed_on_and_the_scratch_folder_removed,
        the_fallbacks_say_what_is_lost,
        a_host_that_refuses_namespaces_and_ptrace_gets_the_fallbacks,
        nothing_outlives_a_sigkill_of_any_process,
        a_signal_reaches_the_caller_and_not_the_target,
        a_missing_writable_path_is_named,
    ])
}

fn users() -> Vec<Option<u32>> {
    if geteuid().is_root() { vec![None, Some(ORDINARY)] } else { vec![None] }
}

/// A folder of the user's own on the host, and a command that enters a sandbox from it and plays a role there.
fn stage(user: Option<u32>, role: &str) -> (TempDir, Command) {
    let host = tempfile::tempdir().unwrap();
    fs::set_permissions(&host, fs::Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(host.path().join("shared, really")).unwrap();
    fs::write(host.path().join("precious"), "kept").unwrap();
    for path in ["", "shared, really", "precious"] {
        std::os::unix::fs::chown(host.path().join(path), user, user).unwrap();
    }
    let mut command = Command::new("/proc/self/exe");
    command.env("MIDFUZZ_ROLE", role).env("PROGRAM", env::current_exe().unwrap()).current_dir(&host).process_group(0);
    user.map(|user| command.uid(user).gid(user));
    (host, command)
}

fn play(role: &str) -> ExitCode {
    if role == "starter" {
        return ExitCode::from(Command::new("/proc/self/exe").env("MIDFUZZ_ROLE", "linger").status().is_err() as u8);
    }
    let sandbox = sandbox::enter(&Plan { writable: vec!["shared, really".into()], own_network: true }).unwrap();
    let mut supervisor = Supervisor::new(Options::default()).unwrap();
    match role {
        "network" => {
            assert_eq!(sandbox.isolation.lost, [""; 0]);
            assert_eq!(env::current_exe().ok(), env::var_os("PROGRAM").map(PathBuf::from));
            let devices = fs::read_to_string("/proc/net/dev").unwrap();
            assert!(devices.contains("lo:") && fs::read_to_string("/proc/net/route").unwrap().lines().count() <= 1);
            for address in ["127.0.0.1:80", "[::1]:80"] {
                let _listener = TcpListener::bind(address).unwrap();
                TcpStream::connect(address).unwrap();
            }
            assert_eq!(fs::read_to_string("/proc/sys/net/ipv4/tcp_max_tw_buckets").unwrap(), "0\n");
            let port = env::var("PORT").unwrap();
            assert!(TcpStream::connect(format!("127.0.0.1:{port}")).is_err());
            assert!(Path::new("service").exists() && UnixStream::connect("service").is_err());
            assert!(
                UnixStream::connect_addr(&SocketAddr::from_abstract_name(format!("midfuzz-{port}")).unwrap()).is_err()
            );
        }
        "script" => {
            let mut launch = Launch::new(words("sh -exc"), ".", Watch::Once);
            launch.argv.push(env::var("SCRIPT").unwrap());
            launch.env.push(("DIR".into(), sandbox.dir.to_str().unwrap().into()));
            let (tree, deadline) = (supervisor.spawn(&launch).unwrap(), deadline());
            while supervisor.exit(tree).is_none() && Instant::now() < deadline {
                supervisor.wait(deadline);
            }
            assert_eq!(supervisor.exit(tree), Some(midfuzz_targets::Exit::Code(0)), "{}", supervisor.output(tree));
        }
        "lost" => println!("{:?} {:?}", sandbox.isolation, supervisor.lost()),
        "exit" | "abort" => {
            fs::create_dir_all(sandbox.dir.join("a/b")).unwrap();
            fs::set_permissions(sandbox.dir.join("a"), fs::Permissions::from_mode(0o0)).unwrap();
            println!("{}", sandbox.dir.display());
            return if role == "exit" { ExitCode::from(42) } else { std::process::abort() };
        }
        _ => {
            let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
            signals.thread_block().unwrap();
            // Each process holds our standard output, so its end shows that all are gone.
            let mut launch = Launch::new(words("sh -c"), ".", Watch::Daemon);
            launch.argv.push("(setsid sleep 100 &); exec sleep 100".into());
            launch.stdout = Some(std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned().unwrap());
            let tree = supervisor.spawn(&launch).unwrap();
            while supervisor.activity(tree) != midfuzz_targets::Activity::Sleeping {
                supervisor.wait(Instant::now() + Duration::from_millis(1));
            }
            println!("{}", sandbox.dir.display());
            let signal = signals.wait().unwrap();
            println!("{signal} {:?} {}", supervisor.symptom(tree), supervisor.usage(tree).processes);
        }
    }
    ExitCode::SUCCESS
}

fn the_network_is_loopback_alone_and_host_sockets_are_out_of_reach() {
    let buckets = || fs::read_to_string("/proc/sys/net/ipv4/tcp_max_tw_buckets").unwrap();
    let before = buckets();
    for user in users() {
        let (host, mut command) = stage(user, "network");
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("midfuzz-{port}")).unwrap()).unwrap();
        let service = host.path().join("service");
        let _service = UnixListener::bind(&service).unwrap();
        fs::set_permissions(&service, fs::Permissions::from_mode(0o777)).unwrap();
        UnixStream::connect(&service).unwrap();
        assert!(command.env("PORT", port.to_string()).status().unwrap().success(), "as {user:?}");
    }
    assert_eq!(buckets(), before);
}

fn host_files_are_readable_and_only_writable_ones_change() {
    let script = r#"
        refused() { if "$@"; then exit 1; fi; }
        test "$(cat precious)" = kept
        test "$(id -u)" != 0
        test "$(ulimit -c)" = 0
        test "$(ls /sys/class/net | grep -c '^e')" = 0
        refused umount -l /tmp
        refused mount -o remount,rw /proc/sys
        refused test -w /proc/sys/kernel/core_pattern
        refused test -e "/proc/$HOST_PID/cwd/precious"
        refused readlink "/proc/$PPID/fd/1"
        test -z "$(find /dev -type b)"
        echo changed > precious
        rm precious
        for folder in . /tmp /var/tmp /var/log /run /dev/shm; do echo new > "$folder/$NAME"; done
        echo real > "shared, really/result"
        echo scratch > "$DIR/file"
        echo nothing > /dev/null
    "#;
    for user in users() {
        let (host, mut command) = stage(user, "script");
        let name = format!("midfuzz-test-{}", std::process::id());
        command.env("SCRIPT", script).env("NAME", &name).env("HOST_PID", std::process::id().to_string());
        assert!(command.status().unwrap().success(), "as {user:?}");
        assert_eq!(fs::read_to_string(host.path().join("precious")).unwrap(), "kept");
        assert_eq!(fs::read_to_string(host.path().join("shared, really/result")).unwrap(), "real\n");
        for folder in [".", "/tmp", "/var/tmp", "/var/log", "/run", "/dev/shm"] {
            assert!(!host.path().join(folder).join(&name).exists(), "{folder}");
        }
    }
}

fn the_inner_exit_is_passed_on_and_the_scratch_folder_removed() {
    for user in users() {
        for (role, code, signal) in [("exit", Some(42), None), ("abort", None, Some(libc::SIGABRT))] {
            let (_host, mut command) = stage(user, role);
            let output = command.output().unwrap();
            assert_eq!((output.status.code(), output.status.signal()), (code, signal), "{output:?}");
            let dir = PathBuf::from(String::from_utf8(output.stdout).unwrap().trim());
            assert!(!dir.parent().unwrap().exists());
        }
    }
}

fn the_fallbacks_say_what_is_lost() {
    let (_host, mut command) = stage(None, "lost");
    let output = command.env("MIDFUZZ_NO_NAMESPACES", "1").env("MIDFUZZ_NO_PTRACE", "1").output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    for words in ["network: false, files: false, processes: false", "host's network", "any file", "no stack"] {
        assert!(said.contains(words), "{said}");
    }
}

/// A traced program in a sandbox may do neither, just as in a strict container.
fn a_host_that_refuses_namespaces_and_ptrace_gets_the_fallbacks() {
    let script = r#"said=$(MIDFUZZ_ROLE=lost "$PROGRAM")
        for words in "forbids user namespaces" "forbids ptrace" "files: false"; do echo "$said" | grep -q "$words"; done"#;
    let (_host, mut command) = stage(None, "script");
    assert!(command.env("SCRIPT", script).status().unwrap().success());
}

fn linger(mut command: Command) -> (Child, PathBuf, impl Read) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut dir) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut dir).unwrap();
    assert!(Path::new(dir.trim()).is_dir());
    (child, dir.trim().into(), stdout)
}

fn nothing_outlives_a_sigkill_of_any_process() {
    for (user, fallback) in users().into_iter().flat_map(|user| [(user, "0"), (user, "1")]) {
        // The starter, the keeper, the warden, init, the inner process, and the whole process group.
        for victim in 0..6 {
            let (_host, mut command) = stage(user, "starter");
            command.env("MIDFUZZ_NO_NAMESPACES", fallback).env("MIDFUZZ_NO_PTRACE", fallback);
            let (mut starter, dir, mut stdout) = linger(command);
            let first_child = |pid: &i32| {
                fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.split(' ').next()?.parse().ok()
            };
            let line: Vec<Pid> =
                std::iter::successors(Some(starter.id() as i32), first_child).map(Pid::from_raw).collect();
            if victim < 5 { kill(line[victim], Signal::SIGKILL) } else { killpg(line[0], Signal::SIGKILL) }.unwrap();
            let deadline = deadline();
            stdout.read_to_end(&mut Vec::new()).unwrap();
            starter.wait().unwrap();
            while dir.parent().unwrap().exists() && Instant::now() < deadline {
                std::thread::yield_now();
            }
            assert!(Instant::now() < deadline, "as {user:?}, fallback {fallback}, victim {victim}");
        }
    }
}

fn a_signal_reaches_the_caller_and_not_the_target() {
    for (to_group, signal) in [(true, Signal::SIGINT), (false, Signal::SIGTERM)] {
        let (_host, command) = stage(None, "linger");
        let (mut keeper, _, mut stdout) = linger(command);
        let pid = Pid::from_raw(keeper.id() as i32);
        if to_group { killpg(pid, signal) } else { kill(pid, signal) }.unwrap();
        let mut said = String::new();
        stdout.read_to_string(&mut said).unwrap();
        assert_eq!(said, format!("{signal} None 2\n"));
        assert!(keeper.wait().unwrap().success());
    }
}

fn a_missing_writable_path_is_named() {
    let error = sandbox::enter(&Plan { writable: vec!["/no/such/folder".into()], own_network: true }).unwrap_err();
    assert!(error.to_string().contains("/no/such/folder"), "{error}");
}
