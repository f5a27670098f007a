//! The standing proxy, with the test itself as the client that midfuzz cannot launch.

use crate::support::{Bench, MIDFUZZ, Running, Service, daemon, daemon_built_with, program, wait_until, words};
use midfuzz_core::recording::Traffic;
use midfuzz_core::{Side, outcome::Verdict};
use serde_json::json;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

/// Only a backstop.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(120));

/// Starts `run` or `record` into `out` on a free port, with its standard error in the file `said`.
fn stand(bench: &Bench, command: &str, out: &str, flags: &str) -> (Running, SocketAddr) {
    bench.write("said", "");
    let line = format!(
        r#"-c 'exec "$0" "$@" 2>said' {MIDFUZZ} {command} campaign.yaml --listen 0 --json --out {out} {flags}"#
    );
    let mut running = Running::start(&mut bench.command("sh", &line), "");
    let address = || bench.read("said").split_once("listening on ")?.1.split_once(',')?.0.parse::<SocketAddr>().ok();
    wait_until("the proxy listens", || address().is_some() || running.has_ended());
    let address = address().unwrap_or_else(|| panic!("it did not listen: {}", bench.read("said")));
    assert!(address.ip().is_loopback());
    (running, address)
}

struct Line(BufReader<TcpStream>);

impl Line {
    fn open(at: SocketAddr) -> Option<Line> {
        let stream = TcpStream::connect(at).ok()?;
        stream.set_read_timeout(PATIENCE).unwrap();
        Some(Line(BufReader::new(stream)))
    }

    fn ask(&mut self, line: &str) -> Option<String> {
        self.0.get_mut().write_all(format!("{line}\r\n").as_bytes()).ok()?;
        let mut reply = Vec::new();
        self.0.read_until(b'\n', &mut reply).ok().filter(|size| *size > 0)?;
        Some(String::from_utf8_lossy(&reply).trim_end().into())
    }
}

/// The replies, as far as they came.
fn talk(at: SocketAddr, lines: &[&str]) -> Vec<String> {
    Line::open(at).map(|mut open| lines.iter().map_while(|line| open.ask(line)).collect()).unwrap_or_default()
}

fn talk_until_it_ends(mut proxy: Running, at: SocketAddr, lines: &[&str]) -> crate::support::Ran {
    wait_until("the proxy has ended", || {
        talk(at, lines);
        proxy.has_ended()
    });
    proxy.wait()
}

/// A server on the host's loopback that serves each connection in a thread, as the campaign's `connect`.
fn serve(bench: &Bench, converse: fn(TcpStream)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    bench.amend(json!({"connect": format!("tcp://{}", listener.local_addr().unwrap())}));
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|each| _ = std::thread::spawn(move || converse(each)))
    });
}

fn echo(stream: TcpStream) {
    _ = std::io::copy(&mut &stream, &mut &stream);
}

#[test]
fn what_was_recorded_outlasts_a_kill_and_serves_a_run() {
    let bench = Bench::new(json!({"target": daemon("faults", &[])}));
    let (proxy, at) = stand(&bench, "record", "recorded", "");
    assert_eq!(talk(at, &["PING"]), ["PONG"]);
    assert_eq!(talk(at, &["SHARE 4", "QUIT"]), ["OK 250", "BYE"]);
    wait_until("both are saved", || bench.read("said").contains("saved connection-2"));
    proxy.kill();
    bench.leaves_no_process();
    bench.amend(json!({"tests": words("number")}));
    bench.run("--recording recorded").proves("crash", "SIGFPE");
}

#[test]
fn each_sender_of_datagrams_is_recorded_apart() {
    let bench = Bench::new(json!({"target": daemon("faults", &["udp"]), "connect": "udp://127.0.0.1:{port}"}));
    let (proxy, at) = stand(&bench, "record", "recorded", "--cases 2");
    let senders = [("SHARE 4\r\n", "OK 250\r\n"), ("PING\r\n", "PONG\r\n")].map(|(question, answer)| {
        let (socket, mut reply) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 64]);
        socket.set_read_timeout(PATIENCE).unwrap();
        socket.send_to(question.as_bytes(), at).unwrap();
        let size = socket.recv(&mut reply).unwrap();
        assert_eq!(&reply[..size], answer.as_bytes());
        (socket, [question, answer].map(|text| Traffic::Data(text.into())))
    });
    assert_eq!(proxy.wait().exits(0).json()["conversations"], json!(["connection-1", "connection-2"]));
    for (recording, (_, said)) in midfuzz_reports::read_recordings(&bench.path("recorded")).unwrap().iter().zip(senders)
    {
        assert!(recording.events[1..].iter().map(|event| &event.what).eq(&said));
    }
}

#[test]
fn a_fault_is_found_through_the_proxy_and_replayed_while_the_proxy_goes_on() {
    let bench = Bench::new(json!({"target": daemon("faults", &[]), "tests": words("number")}));
    let (proxy, at) = stand(&bench, "run", "run", "--share 100%");
    wait_until("the fault is found", || {
        talk(at, &["PING", "SHARE 4"]);
        bench.read("said").contains("found F1")
    });
    assert_eq!(talk(at, &["PING"]), ["PONG"]);
    proxy.interrupt().proves("crash", "SIGFPE");
    bench.replays("F1");
    bench.replays(&bench.failed("run")[0].id.to_string());
    let mended = daemon_built_with("faults", "-DMENDED=1", &[]);
    assert_eq!(bench.midfuzz(&format!("regress run --json --target {mended}")).exits(0).count("fixed"), 1);
    assert!(bench.midfuzz("report run --as markdown").exits(0).stdout.contains("SIGFPE"));
    assert!(bench.read("run/findings/F1/reproduce.py").contains("SHARE "));
    bench.leaves_no_process();
}

#[test]
fn a_deadlock_is_found_though_the_client_would_wait_for_ever() {
    let bench =
        Bench::new(json!({"target": daemon("faults", &[]), "tests": words("number"), "timeouts": {"hang": "500ms"}}));
    let (proxy, at) = stand(&bench, "run", "run", "--share 0%");
    assert_eq!(talk(at, &["PING"]), ["PONG"]);
    proxy.interrupt().exits(3);
    let (proxy, at) = stand(&bench, "run", "run", "--share 100% --resume");
    wait_until("the fault is proved", || {
        talk(at, &["PING", "LOCK 4"]);
        bench.findings("run").iter().any(|finding| finding.proved)
    });
    let ran = proxy.interrupt().exits(1);
    assert_eq!(ran.json()["findings"][0]["kind"], "hang", "{ran}");
    bench.replays("F1");
}

#[test]
fn an_unchanged_connection_is_blamed_when_it_is_the_cause() {
    let bench = Bench::new(json!({"target": daemon("faults", &["threads"])}));
    let (proxy, at) = stand(&bench, "run", "run", "--share 0");
    let mut bystander = Line::open(at).unwrap();
    assert_eq!(bystander.ask("PING").unwrap(), "PONG");
    assert_eq!(talk(at, &["PING", "SHARE 0"]), ["PONG"]);
    assert_eq!(talk(at, &["PING"]), ["PONG"]);
    proxy.interrupt().proves("crash", "SIGFPE");
    assert!(bench.failed("run")[0].edits.is_empty());
    bench.replays("F1");
}

#[test]
fn the_death_of_an_attached_target_is_kept_and_ends_the_run() {
    let (bench, faults) =
        (Bench::new(json!({"tests": words("number"), "timeouts": {"hang": "500ms"}})), program("faults", ""));
    let _service = Service::start(&bench, &faults);
    let (proxy, at) = stand(&bench, "run", "run", "--share 100%");
    let ran = talk_until_it_ends(proxy, at, &["PING", "SHARE 4"]).exits(1);
    assert!(ran.json()["ended"].as_str().unwrap().contains("no restart command"), "{ran}");
    assert_eq!(bench.failed("run").len(), 1);
}

#[test]
fn clients_at_once_are_unharmed_at_share_zero() {
    let bench = Bench::new(json!({"target": daemon("faults", &["threads"])}));
    let (proxy, at) = stand(&bench, "run", "run", "--share 0%");
    let lines: Vec<Line> = (0..40).map(|_| Line::open(at).unwrap()).collect();
    std::thread::scope(|scope| {
        for (client, mut line) in (1..).zip(lines) {
            // Enough to pass the end of a stretch.
            let ways = (0..150).map(move |round| client + round);
            scope.spawn(move || {
                ways.for_each(|n| assert_eq!(line.ask(&format!("SHARE {n}")), Some(format!("OK {}", 1000 / n))))
            });
        }
    });
    assert_eq!(proxy.interrupt().exits(3).count("cases"), 0);
    assert_eq!(std::fs::read_dir(bench.path("run/recordings")).unwrap().count(), 0);
}

#[test]
fn a_flood_and_its_half_close_pass_whole_and_wait_for_a_slow_reader() {
    const SIZE: usize = 96 << 20;
    let bench = Bench::new(json!({"format": "raw"}));
    serve(&bench, echo);
    let (_proxy, at) = stand(&bench, "run", "run", "--share 0");
    let (mut stream, flood) = (TcpStream::connect(at).unwrap(), Vec::from_iter(0..251u8).repeat(SIZE / 251));
    stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let mut sent = 0;
    while let Ok(size @ 1..) = stream.write(&flood[sent..]) {
        sent += size;
    }
    assert!(sent < flood.len(), "the proxy took it all, with nobody reading");
    stream.set_write_timeout(PATIENCE).and_then(|()| stream.set_read_timeout(PATIENCE)).unwrap();
    let mut echoed = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(&flood[sent..]).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap());
        (&stream).read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == flood, "{} bytes of {} came back", echoed.len(), flood.len());
}

#[test]
fn the_share_is_honoured_and_every_edit_on_a_long_connection_is_logged() {
    const MESSAGES: usize = 1000;
    let run = |out: &str, seed: u64| {
        let bench = Bench::new(json!({"tests": words("number"), "seed": seed, "timeouts": {"reply": "60s"}}));
        serve(&bench, echo);
        let (proxy, at) = stand(&bench, "run", out, "--share 20%");
        let mut line = Line::open(at).unwrap();
        let echoes: Vec<String> = (0..MESSAGES).map(|_| line.ask("SET 4").unwrap()).collect();
        drop(line);
        let [] = proxy.interrupt().finds();
        (bench, echoes)
    };
    let (bench, echoes) = run("run", 1);
    let changed = Vec::from_iter(echoes.iter().filter(|echo| *echo != "SET 4").map(|echo| format!("{echo}\r\n")));
    assert!((150..250).contains(&changed.len()), "{} of {MESSAGES} were changed", changed.len());

    let recordings = midfuzz_reports::read_recordings(&bench.path("run")).unwrap();
    let format = std::sync::Arc::new(midfuzz_formats::Format::load("lines", bench.dir()).unwrap());
    let (outcomes, mut logged) = (bench.outcomes("run"), Vec::new());
    for outcome in &outcomes {
        let conversation =
            midfuzz_core::conversation::Conversation::frame(&recordings[outcome.case.conversation], &*format, None);
        let sent =
            midfuzz_core::script::Script::new(conversation, format.clone(), None).render(&outcome.case, &[]).unwrap();
        assert!(sent.iter().all(|each| each.original_bytes == "SET 4\r\n"));
        let edited = sent.iter().filter(|each| each.bytes != each.original_bytes);
        logged.extend(edited.map(|each| format!("{}\r\n", String::from_utf8_lossy(&each.bytes).trim_end())));
    }
    assert!(outcomes.len() > 1 && logged == changed, "{} cases logged {} edits", outcomes.len(), logged.len());
    assert!(run("same", 1).1 == echoes && run("other", 2).1 != echoes);
}

#[test]
fn with_the_client_as_target_the_replies_are_changed() {
    let keys = json!({"server": daemon("faults", &[]), "tests": words("number"), "fail_on": {"replies": "^PANIC"}});
    let bench = Bench::new(keys);
    let (proxy, at) = stand(&bench, "run", "run", "--role client --share 100%");
    wait_until("the client has given itself away", || {
        let mut line = Line::open(at).unwrap();
        if line.ask("SHARE 4").is_some_and(|reply| reply.starts_with("OK -")) {
            line.ask("PANIC");
        }
        bench.read("said").contains("found F1")
    });
    assert_eq!(proxy.interrupt().exits(1).json()["findings"][0]["kind"], "protocol");
    let recordings = midfuzz_reports::read_recordings(&bench.path("run")).unwrap();
    assert!(recordings.iter().all(|recording| recording.target == Side::Client));
    assert!(bench.outcomes("run").iter().any(|outcome| outcome.verdict == Verdict::Pass));
    bench.midfuzz("replay run F1").exits(2).says(&["--target"]);
}

#[test]
fn a_bound_on_cases_is_met_exactly_and_a_resumed_run_adds_to_them() {
    let bench = Bench::new(json!({"target": daemon_built_with("faults", "-DMENDED=1", &[]), "tests": words("number")}));
    for (flags, cases) in [("--cases 5", 5), ("--cases 12 --resume", 12)] {
        let (proxy, at) = stand(&bench, "run", "run", &format!("--share 50% {flags}"));
        assert_eq!(talk_until_it_ends(proxy, at, &["SHARE 4"]).exits(0).count("pass"), cases);
    }
    let last = bench.outcomes("run").pop().unwrap().case.id;
    assert_eq!(bench.midfuzz(&format!("replay run {last} --json")).exits(0).json()["verdict"], "pass");
}

#[test]
fn a_proxy_that_cannot_work_says_why() {
    let bench = Bench::new(json!({"target": daemon("faults", &[])}));
    bench.run("--listen 0 --share 10").exits(2).says(&["--share", "10%"]);
    bench.run("--listen 0 --client 'c {port}'").exits(2).says(&["whoever connects"]);
    bench.run("--listen 0 --algorithm numbr").exits(2).says(&["number"]);
    bench.run("--share 5% --client 'c {port}'").exits(2).says(&["--listen"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    bench.run(&format!("--listen {}", taken.local_addr().unwrap().port())).exits(3).says(&["cannot listen"]);
    assert!(!bench.path("run").exists());
}

#[test]
fn a_fault_behind_datagrams_is_found_and_replayed() {
    let keys =
        json!({"target": daemon("faults", &["udp"]), "connect": "udp://127.0.0.1:{port}", "tests": words("number")});
    let bench = Bench::new(keys);
    let (proxy, at) = stand(&bench, "run", "run", "--share 100%");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    wait_until("the fault is found", || {
        _ = socket.send_to(b"SHARE 4\r\n", at).and_then(|_| socket.recv(&mut [0; 64]));
        bench.read("said").contains("found F1")
    });
    assert!(proxy.interrupt().exits(1).json()["findings"][0]["title"].as_str().unwrap().contains("SIGFPE"));
    bench.replays("F1");
}
