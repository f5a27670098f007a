//! The live view and the report in a real browser, and whom the view answers.

use super::hostile;
use crate::support::{MIDFUZZ, Running, wait_until};
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;

/// `127.0.0.1:PORT`, once the command has printed it.
fn address(running: &Running) -> String {
    let find = || Some(running.printed().split_once("http://")?.1.split_once("/\n")?.0.to_owned());
    wait_until("the view prints its address", || find().is_some());
    find().unwrap()
}

#[test]
fn a_browser_follows_a_run_as_it_goes_on_and_clicks_through_its_report() {
    let bench = hostile();
    // The browser takes the file away, which a target sees only in a folder that it shares with the host.
    bench.amend(json!({"fail_on": null, "writable": ["."]})).write("mended", "");
    let run = bench.start("run campaign.yaml --out run --view --time 1h --rate 50");
    let mut python = bench.command("python3", "");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/browse.py"));
    Running::start(python.args([&format!("http://{}/", address(&run)), MIDFUZZ]), "").wait().exits(0);
    run.interrupt().exits(1);
}

#[test]
fn the_view_only_reads_and_answers_only_to_the_names_of_loopback() {
    let bench = hostile();
    bench.run("").exits(1);
    let before = std::fs::read(bench.path("run/run.db")).unwrap();
    let view = bench.start("view run");
    let address = address(&view);
    assert!(address.starts_with("127.0.0.1:"));
    let _idle = TcpStream::connect(&address).unwrap();
    let ask = |request: String| {
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.write_all(format!("{request}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    let get = |path: &str| ask(format!("GET {path} HTTP/1.1\r\nHost: {address}"));
    for (path, words) in
        [("/", "Ended"), ("/findings/F1", "To see it again"), ("/cases/1", "Messages"), ("/report", "Scope")]
    {
        let reply = get(path);
        assert!(reply.starts_with("HTTP/1.1 200") && reply.contains(words) && reply.contains("script-src"), "{reply}");
    }
    let rest = get("/cases?after=2");
    assert!(rest.contains("\"/cases/3\"") && !rest.contains("\"/cases/2\""));
    for (reply, status) in [
        (ask("GET / HTTP/1.1\r\nHost: rebound.test".into()), 403),
        (ask(format!("GET / HTTP/1.1\r\nHost: {address}\r\nHost: rebound.test")), 403),
        (ask("GET / HTTP/1.0".into()), 403),
        (ask(format!("POST /cases HTTP/1.1\r\nHost: {address}")), 405),
        (ask(format!("GET /{} HTTP/1.1", "a".repeat(40_000))), 400),
        (ask("\x16\x03\x01".into()), 400),
        (get("/run.db"), 404),
        (get("/findings/../run.db"), 404),
        (get("/cases/99999999999999999999"), 404),
    ] {
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")) && !reply.contains("take_word"), "{reply}");
    }
    assert_eq!(std::fs::read(bench.path("run/run.db")).unwrap(), before);
    bench.midfuzz(&format!("view run --port {}", &address[10..])).exits(3).says(&["cannot listen"]);
    bench.midfuzz("view nowhere").exits(2).says(&["no such run folder"]);
}
