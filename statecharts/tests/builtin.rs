//! The built-in charts, followed over messages of the built-in formats.

use midfuzz_core::Side::{self, Client, Server};
use midfuzz_core::chart::Chart;
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_formats::Format;
use midfuzz_statecharts::Statechart;

const CONNECT: (Side, &[u8]) = (Client, b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0");
const CONNECT_5: (Side, &[u8]) = (Client, b"\x10\x0d\0\x04MQTT\x05\x02\0\x3c\0\0\0");
const PUBLISH: (Side, &[u8]) = (Client, b"\x32\x09\0\x03a/b\0\x01hi");

/// The state after each message, marked with `!` where the chart has no transition.
fn trace(name: &str, framing: Framing, messages: &[(Side, &'static [u8])]) -> String {
    let (format, chart) = (Format::load(name, ".".as_ref()).unwrap(), Statechart::builtin(name).unwrap());
    let (mut variables, mut tracker) = (format.start(framing), chart.track());
    let step = |&(from, bytes): &(Side, &'static [u8])| match format.parse(&mut variables, from, &bytes.into(), true) {
        Parsed::Message { message, .. } => {
            format!("{}{}", if tracker.follow(&message) { "" } else { "!" }, tracker.active()[0])
        }
        other => panic!("{other:?}"),
    };
    messages.iter().map(step).collect::<Vec<_>>().join(" ")
}

#[test]
fn mqtt_follows_a_publish_and_has_no_place_for_a_second_connect() {
    let messages = [
        PUBLISH,
        CONNECT,
        (Server, b"\x20\x02\0\0"),
        PUBLISH,
        (Server, b"\x40\x02\0\x01"),
        CONNECT,
        (Client, b"\xe0\0"),
    ];
    assert_eq!(
        trace("mqtt", Framing::Stream, &messages),
        "!start connecting connected connected connected !connected disconnected"
    );
}

#[test]
fn mqtt_tells_acceptance_from_refusal_in_each_version() {
    let after = |connect, reply| trace("mqtt", Framing::Stream, &[connect, (Server, reply)]);
    assert_eq!(after(CONNECT, b"\x20\x02\0\x05"), "connecting refused");
    assert_eq!(after(CONNECT_5, b"\x20\x03\0\0\0"), "connecting connected");
    assert_eq!(after(CONNECT_5, b"\x20\x03\0\x87\0"), "connecting refused");
}

#[test]
fn dns_follows_queries_and_responses() {
    let query = (Client, &b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01"[..]);
    let response = (Server, &b"\0\x01\x81\x83\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01"[..]);
    assert_eq!(trace("dns", Framing::Datagram, &[response, query, response, query]), "!start waiting answered waiting");
}

#[test]
fn each_chart_names_only_messages_that_its_format_has() {
    for format in midfuzz_formats::builtins() {
        if let Some(chart) = Statechart::builtin(format.name) {
            chart.check_messages(&Format::load(format.name, ".".as_ref()).unwrap().messages()).unwrap();
        }
    }
}

#[test]
fn http_and_websocket_follow_an_upgrade_to_its_close() {
    let messages: [(Side, &[u8]); 8] = [
        (Client, b"GET / HTTP/1.1\r\n\r\n"),
        (Server, b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n"),
        (Client, b"GET / HTTP/1.1\r\n\r\n"),
        (Server, b"HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\n\r\n"),
        (Client, b"\x01\0"),
        (Client, b"\x80\0"),
        (Client, b"\x88\0"),
        (Server, b"\x88\0"),
    ];
    let states = |name| trace(name, Framing::Stream, &messages);
    assert_eq!(states("http"), "waiting answered waiting upgraded upgraded upgraded closing closed");
    assert_eq!(states("websocket"), "connecting start connecting open fragmented open closing closed");
}

#[test]
fn resp_follows_transactions_and_subscriptions() {
    let commands = ["multi\n", "GET a\n", "EXEC\n", "SUBSCRIBE a\n", "*1\r\n$11\r\nunsubscribe\r\n", "QUIT\n"];
    let states = trace("resp", Framing::Stream, &commands.map(|command| (Client, command.as_bytes())));
    assert_eq!(states, "transaction transaction ready subscribed ready closing");
}

/// Replies start with a digit, and all else is the client's.
fn lines(name: &str, lines: &[&'static str]) -> String {
    let side = |line: &str| if line.starts_with(|c: char| c.is_ascii_digit()) { Server } else { Client };
    trace(name, Framing::Stream, &lines.iter().map(|line| (side(line), line.as_bytes())).collect::<Vec<_>>())
}

#[test]
fn ftp_follows_a_login_and_a_transfer() {
    let said =
        ["220 a\n", "331 a\n", "530 a\n", "230 a\n", "229 (|||9|)\n", "RETR a\n", "150 a\n", "226 a\n", "221 a\n"];
    let states = "greeted need_password greeted logged_in data_ready data_ready transferring logged_in closed";
    assert_eq!(lines("ftp", &said), states);
}

#[test]
fn smtp_follows_tls_and_a_mail() {
    let tls =
        ["220 a\n", "EHLO a\n", "STARTTLS\n", "220 a\n", "EHLO a\n", "AUTH LOGIN\n", "334 \n", "YQ==\n", "235 a\n"];
    let states = "greeted ready starting_tls greeted ready authenticating authenticating authenticating ready";
    assert_eq!(lines("smtp", &tls), states);
    let envelope = ["HELO a\n", "MAIL FROM:<a>\n", "RCPT TO:<b>\n"];
    let after = |rest: &[_]| lines("smtp", &[&envelope, rest].concat());
    assert_eq!(after(&["354 a\n", "a\n.\n"]), "ready has_sender has_recipient data ready");
    assert_eq!(after(&["BDAT 1\na", "BDAT 0 LAST\n"]), "ready has_sender has_recipient has_recipient ready");
}

#[test]
fn coap_tells_a_separate_response_blocks_and_an_observation_apart() {
    let (get, ack) = ((Client, &b"\x40\x01\0\x01"[..]), (Server, &b"\x60\0\0\x01"[..]));
    let (content, block) = ((Server, &b"\x60\x45\0\x01"[..]), (Server, &b"\x60\x45\0\x01\xd1\x0a\x0a"[..]));
    let (notified, reset) = ((Server, &b"\x50\x45\0\x02\x61\x07"[..]), (Client, &b"\x70\0\0\x02"[..]));
    assert_eq!(
        trace("coap", Framing::Datagram, &[get, ack, content, get, block, get, notified, notified, reset]),
        "waiting acknowledged answered waiting in_blocks waiting observing observing answered"
    );
}

#[test]
fn modbus_and_tpm2_tell_an_answer_from_a_refusal() {
    let (read, bits) =
        ((Client, &b"\0\0\0\0\0\x06\x01\x01\0\0\0\x01"[..]), (Server, &b"\0\0\0\0\0\x04\x01\x01\x01\0"[..]));
    let exception = (Server, &b"\0\0\0\0\0\x03\x01\x81\x02"[..]);
    assert_eq!(
        trace("modbus", Framing::Stream, &[bits, read, bits, read, exception]),
        "!start waiting answered waiting refused"
    );
    let (startup, done) =
        ((Client, &b"\x80\x01\0\0\0\x0c\0\0\x01\x44\0\0"[..]), (Server, &b"\x80\x01\0\0\0\x0a\0\0\0\0"[..]));
    let error = (Server, &b"\x80\x01\0\0\0\x0a\0\0\x01\0"[..]);
    assert_eq!(
        trace("tpm2", Framing::Stream, &[startup, done, startup, error, done]),
        "executing done executing failed !failed"
    );
}
