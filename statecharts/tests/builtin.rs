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
