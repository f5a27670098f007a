//! Each fault shows on the faulty daemon and not on the mended one.

use super::session::{Session, USER};
use super::wire::*;
use super::*;
use crate::campaign::{Campaign, Flags, Places};
use midfuzz_core::Side;
use midfuzz_core::chart::Chart;
use midfuzz_core::codec::{Codec, Framing, Parsed};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;

/// Set in a copy of the test program, to the fault that it is to die of.
const VICTIM: &str = "MIDFUZZ_DEMO_FAULT";

/// Each fault, and how the process that meets it ends or what it prints.
const SIGNS: [(&str, &str); FAULTS] = [
    ("overrun", "index out of bounds"),
    ("division", "divide by zero"),
    ("traversal", "Linux version 0"),
    ("loop", "SIGXCPU"),
    ("recursion", "overflowed its stack"),
    ("encoding", "Utf8Error"),
    ("allocation", "memory allocation of"),
];

fn provoke(fault: &str, mended: bool) -> Frame {
    let mut session = Session::new(mended);
    let token = &session.answer(&client::log_in(USER)).body;
    session.answer(&match fault {
        "overrun" => client::log_in(&[b'A'; 33]),
        "division" => Frame::new(LIST, &[token, &[0, 0]]),
        "traversal" => Frame::new(READ, &[token, &counted(b"../../../../proc/version")]),
        "loop" => Frame::new(SEARCH, &[token, &counted(b"")]),
        "recursion" => Frame::new(SET, &[token, &[GROUP, 1].repeat(200), &[GROUP, 0]]),
        "encoding" => Frame::new(SET, &[token, &[LABEL], &counted(b"\xff")]),
        "allocation" => Frame::new(RESERVE, &[token, &[0x80, 0, 0, 0]]),
        other => panic!("no fault is named {other}"),
    })
}

#[test]
fn each_fault_shows_in_its_own_way() {
    if let Ok(fault) = std::env::var(VICTIM) {
        let limits = [(Resource::RLIMIT_CORE, 0), (Resource::RLIMIT_DATA, 64 << 20), (Resource::RLIMIT_CPU, 1)];
        limits.into_iter().for_each(|(resource, most)| setrlimit(resource, most, most * 2).unwrap());
        let thread = std::thread::Builder::new().stack_size(daemon::STACK).spawn(move || provoke(&fault, false));
        return eprintln!("{}", thread.unwrap().join().unwrap().body.escape_ascii());
    }
    for (fault, sign) in SIGNS {
        let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
        copy.args(["--nocapture", "each_fault_shows_in_its_own_way"]).env(VICTIM, fault).env("RUST_BACKTRACE", "0");
        let output = copy.output().unwrap();
        let signal = output.status.signal().map(Signal::try_from);
        let seen = format!("{signal:?} {}", String::from_utf8_lossy(&output.stderr));
        assert!(seen.contains(sign), "{fault}: {seen}");
    }
}

#[test]
fn the_mended_daemon_refuses_what_breaks_the_faulty_one() {
    for (fault, _) in SIGNS {
        assert_eq!(provoke(fault, true).kind, ERROR, "{fault}");
    }
}

#[test]
fn the_mended_daemon_answers_any_request_with_one_byte_changed_or_its_end_cut() {
    let mut session = Session::new(true);
    let token = session.answer(&client::log_in(USER)).body;
    for request in client::requests(&token).into_iter().chain([client::log_in(USER)]) {
        for at in 0..request.body.len() {
            for byte in [0, 1, 2, b'.', b'/', 0x7f, 0x80, 0xff] {
                let mut changed = request.clone();
                changed.body[at] = byte;
                assert!(session.answer(&changed).kind >= WELCOME);
            }
            assert_eq!(session.answer(&Frame::new(request.kind, &[&request.body[..at]])).kind, ERROR);
        }
    }
}

#[test]
fn a_request_needs_a_right_checksum_and_the_token_of_its_own_log_in() {
    let (mut session, mut other) = (Session::new(false), Session::new(false));
    let token = other.answer(&client::log_in(USER)).body;
    let [request, ..] = client::requests(&token);
    assert_eq!(session.answer(&request), Refusal::Denied.into());
    assert_eq!(session.answer(&client::log_in(USER)).kind, WELCOME);
    assert_eq!(session.answer(&request), Refusal::Denied.into());
    assert_eq!(other.answer(&request).kind, DONE);

    let mut bytes = request.encode();
    assert_eq!(Frame::take(&mut bytes[..9].to_vec()), Ok(None));
    assert_eq!(Frame::take(&mut bytes.clone()), Ok(Some(request)));
    bytes[6] ^= 1;
    assert_eq!(Frame::take(&mut bytes), Err(Refusal::BadFrame));
}

#[test]
fn the_client_gets_on_with_the_daemon_while_another_connection_idles() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || daemon::serve(&listener, false));
    let _idle = std::net::TcpStream::connect(address).unwrap();
    assert!(client(address.port()).is_ok() && client(address.port()).is_ok());
}

#[test]
fn the_campaign_loads_wherever_midfuzz_is_installed() {
    let (dir, exe) = (tempfile::tempdir().unwrap(), "/my \"tools\": #1/midfuzz");
    let file = write(dir.path(), Path::new(exe)).unwrap();
    let campaign = Campaign::resolve(&Flags { campaign: Some(file), ..Flags::default() }).unwrap();
    assert_eq!(campaign.target.unwrap().expand(&Places { port: 9, ..Places::default() }), [exe, "demo-daemon", "9"]);
    assert_eq!(write(dir.path(), Path::new(exe)).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
}

#[test]
fn the_format_and_the_chart_describe_what_client_and_daemon_say() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), Path::new("midfuzz")).unwrap();
    let format = midfuzz_formats::Format::load("locker.mfdl", dir.path()).unwrap();
    let chart = midfuzz_statecharts::Statechart::load("locker-chart.yaml", dir.path()).unwrap();
    let (mut session, mut tracker, mut names) = (Session::new(false), chart.track(), Vec::new());
    let mut hear = |from, frame: &Frame| {
        let (mut variables, bytes) = (format.start(Framing::Stream), frame.encode().into());
        let parsed = format.parse(&mut variables, from, &bytes, false);
        let Parsed::Message { message, used } = parsed else { panic!("{parsed:?}") };
        assert!(used == bytes.len() && tracker.follow(&message), "{}", message.name);
        names.push(message.kind());
    };
    let mut ask = |request: &Frame| {
        let reply = session.answer(request);
        hear(Side::Client, request);
        hear(Side::Server, &reply);
        reply.body
    };
    ask(&client::log_in(b"nobody"));
    let token = ask(&client::log_in(USER));
    client::requests(&token).iter().for_each(|request| _ = ask(request));
    let expected = "LOGIN ERROR denied LOGIN WELCOME LIST DONE READ DATA SEARCH DONE SET DONE RESERVE DONE";
    assert_eq!(names.join(" "), expected);
}
