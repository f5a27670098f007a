//! Unix sockets, serial lines and TLS, against the daemon and the client in `carried.py`.

use crate::support::{Bench, Ran, wait_until, words};
use midfuzz_core::outcome::{Happened, Verdict};
use serde_json::{Value, json};
use std::fs::File;
use std::process::Child;
use std::sync::LazyLock;

mod tls;

static CARRIED: LazyLock<String> = LazyLock::new(|| {
    shlex::try_join([
        crate::support::PYTHON.as_str(),
        "-IS",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/carried.py"),
    ])
    .unwrap()
});

fn carried(words: &str) -> String {
    format!("{} {words}", *CARRIED)
}

/// The word that aborts, and one that takes several writes to a line and several TLS records.
fn dictionary() -> Value {
    json!(["long".repeat(5000), "BOOM"])
}

/// A campaign that tries those words in a client's lines, with these further keys.
fn bench(daemon: &str, client: &str, keys: Value) -> Bench {
    let (target, client) = (carried(&format!("daemon {daemon}")), carried(&format!("client {client}")));
    let bench = Bench::aimed(target.into(), client.into(), "dictionary");
    bench.amend(json!({"dictionary": dictionary()})).amend(keys);
    bench
}

/// Asserts that the planted abort is all that is found, that every case is delivered, and that it replays.
fn finds_the_fault(bench: &Bench, flags: &str) -> Ran {
    let ran = bench.run(flags).exits(1);
    let findings = bench.findings("run");
    assert!(findings.len() == 1 && findings[0].title.contains("SIGABRT"), "{ran}");
    assert!(ran.json()["pass"].as_u64() > Some(0) && ran.json()["inconclusive"] == 0, "{ran}");
    bench.replays("F1");
    ran
}

/// Asserts that the campaign cannot start, and that the message holds these words.
fn is_refused(bench: &Bench, status: i32, words: &[&str]) {
    bench.midfuzz("check campaign.yaml").exits(status).says(words);
}

/// A daemon on the host, for midfuzz to attach to.
struct Hosted(Child);

impl Hosted {
    fn start(bench: &Bench, line: &str) -> Hosted {
        let log = File::create(bench.path("daemon.log")).unwrap();
        let hosted = Hosted(bench.command("env", &carried(&format!("daemon {line}"))).stdout(log).spawn().unwrap());
        wait_until("the daemon listens", || bench.read("daemon.log").starts_with("listening"));
        hosted
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_fault_is_found_through_a_stream_socket_that_midfuzz_names() {
    let ran = finds_the_fault(&bench("unix:{socket}", "unix:{socket} 'PUT a'", json!({})), "");
    assert_eq!(ran.json()["drive"], "replay");
}

#[test]
fn a_client_that_names_the_targets_own_path_still_goes_through_midfuzz() {
    for (path, flags) in [("{dir}/d.sock", "--drive live"), ("d.sock", ""), ("@carried-{port}", "")] {
        let keys = json!({"connect": format!("unix://{path}")});
        let bench = bench(&format!("unix:{path}"), &format!("unix:{path} 'PUT a'"), keys);
        finds_the_fault(&bench, flags);
    }
}

#[test]
fn a_datagram_socket_is_told_from_the_targets_own() {
    for (client, flags) in [("dgram:{socket}", ""), ("udp:{port}", "--drive live")] {
        finds_the_fault(&bench("dgram:{socket}", &format!("{client} 'PUT a'"), json!({})), flags);
    }
}

#[test]
fn a_datagram_client_with_no_name_is_told_to_bind() {
    let keys = json!({"connect": "unixgram://{socket}", "timeouts": {"reply": "1s"}});
    is_refused(&bench("dgram:{socket}", "dgram:{socket} --nameless 'PUT a'", keys), 3, &["has no name", "bind"]);
}

#[test]
fn a_socket_on_the_host_can_be_attached_to() {
    for kind in ["unix", "dgram"] {
        let bench =
            bench("", &format!("{kind}:host.sock 'PUT a'"), json!({"target": null, "connect": "unix://host.sock"}));
        let mut daemon = Hosted::start(&bench, &format!("{kind}:host.sock"));
        let ran = bench.run("").exits(1);
        assert!(ran.to_string().contains(&format!("(pid {})", daemon.0.id())), "{ran}");
        assert!(!daemon.0.wait().unwrap().success());
        std::fs::remove_file(bench.path("host.sock")).unwrap();
        let _again = Hosted::start(&bench, &format!("{kind}:host.sock"));
        bench.replays("F1");
    }
}

#[test]
fn a_fault_is_found_through_a_serial_line() {
    for (client, flags) in [("tty:{tty}", ""), ("tty:{tty}", "--drive live"), ("tcp:{port}", "")] {
        finds_the_fault(&bench("tty:{tty}", &format!("{client} 'PUT a' GET"), json!({})), flags);
    }
}

#[test]
fn a_target_that_never_opens_its_line_is_reported() {
    let keys = json!({"connect": "serial://{tty}", "timeouts": {"start": "1s"}});
    is_refused(&bench("unix:{socket}", "tty:{tty} GET", keys), 3, &["not ready", "put {tty}"]);
}

/// The test is the device: it answers each line twice, and the second answer is stale by the next case.
#[test]
fn an_attached_line_gets_its_modes_and_no_stale_bytes() {
    use nix::sys::termios::{BaudRate, ControlFlags, cfgetospeed, tcgetattr};
    use std::io::{BufRead, BufReader, Write};
    let pty = nix::pty::openpty(None, None).unwrap();
    let path = nix::unistd::ttyname(&pty.slave).unwrap().display().to_string();
    let keys = json!({"target": null, "connect": format!("serial://{path}?baud=9600&parity=even&bits=7&stop=2")});
    let (bench, device) = (bench("", &format!("tty:{path} 'PUT a'"), keys), File::from(pty.master));
    std::thread::spawn(move || {
        for line in BufReader::new(&device).split(b'\n').map_while(Result::ok) {
            _ = (&device).write_all(if line == b"PUT a" { b"OK\n" } else { b"NO\nSTALE\n" });
        }
    });
    bench.amend(json!({"tests": words("empty")}));
    let ran = bench.run("").exits(0);
    assert!(ran.json()["pass"].as_u64() > Some(0) && ran.json()["inconclusive"] == 0, "{ran}");
    let modes = tcgetattr(&pty.slave).unwrap();
    assert!(cfgetospeed(&modes) == BaudRate::B9600 && modes.control_flags.contains(ControlFlags::CSTOPB));

    File::from(pty.slave.try_clone().unwrap()).write_all(b"leaves an answer on the line\n").unwrap();
    bench.midfuzz("record campaign.yaml --out recorded").exits(0);
    let recorded = format!("{:?}", midfuzz_reports::read_recordings(&bench.path("recorded")).unwrap());
    assert!(recorded.contains("OK") && !recorded.contains("STALE"), "{recorded}");
}

#[test]
fn a_file_that_is_no_serial_device_is_named() {
    let bench = bench("", "tty:{tty} GET", json!({"target": null, "connect": "serial://journal"}));
    is_refused(&bench, 3, &["journal", "not a serial device"]);
}

/// The entries of the first finding's transcript, as text.
fn transcript(bench: &Bench) -> Vec<String> {
    let entries = bench.findings("run").remove(0).transcripts.remove(0).entries;
    let show = |entry: midfuzz_core::outcome::Entry| match entry.what {
        Happened::Said { bytes, .. } => Some(String::from_utf8_lossy(&bytes).trim_end().to_owned()),
        Happened::Upgraded(handshake) => Some(handshake.describe(entry.by)),
        _ => None,
    };
    entries.into_iter().filter_map(show).collect()
}

fn passes(bench: &Bench) -> usize {
    bench.outcomes("run").iter().filter(|outcome| outcome.verdict == Verdict::Pass).count()
}
