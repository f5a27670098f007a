//! Which flows become conversations.

use crate::support::*;
use midfuzz_capturers::capture::{Capture, Ports};
use midfuzz_formats::Format;

fn to(port: u16, turns: &[&str]) -> Vec<Vec<u8>> {
    Wire { ports: [50000, port], ..WIRE }.turns(turns)
}

#[test]
fn the_port_given_comes_before_the_usual_one_and_that_before_any_that_fits() {
    let file = pcap(&[to(1, &["[1]"]), to(2, &["[2]"]), to(3, &["<no>"]), vec![udp(false, 40000, 4, "?")]].concat());
    let taken = |given, usual| {
        let selection = select(&file, "json", Ports { given, usual });
        (selection.conversations.iter().map(|found| found.flows[0]).collect::<Vec<_>>(), selection.warnings.concat())
    };
    assert_eq!(taken(Some(3), Some(2)).0, [3]);
    assert_eq!(taken(None, Some(2)).0, [2]);
    assert_eq!(taken(None, Some(9)), (vec![1, 2], "left out 1 flow to TCP port 3, 1 flow to UDP port 4".into()));
    let format = Format::load("json", ".".as_ref()).unwrap();
    let refusal = Capture::read(&file[..]).unwrap().select(&format, Ports { given: Some(9), usual: None }).unwrap_err();
    assert!(refusal.to_string().starts_with("no flow with data leads to port 9; the capture has 1 flow to TCP port 1"));
    let none = select(&file, "png", Ports::default());
    assert_eq!((none.conversations.len(), none.other_bytes), (0, 11));
}

#[test]
fn datagrams_keep_their_bounds_and_a_capture_may_start_with_an_answer() {
    let file = pcap(&[
        udp(true, 53, 40000, "late"),
        udp(true, 40000, 53, "a"),
        udp(true, 40001, 53, "b"),
        udp(true, 40000, 53, ""),
    ]);
    assert_eq!(said(&file), ["s:late c:a c:", "c:b"]);
}

#[test]
fn a_flow_to_an_announced_port_joins_its_conversation_whoever_opens_it() {
    let passive = "227 ok (192,0,2,2,4,1)\r\n";
    let control = to(21, &["PASV\r\n", passive, "PASV\r\n", passive, "PORT 192,0,2,1,4,2\r\n", "200 ok\r\n"]);
    let active = Wire { ports: [1026, 20], ..WIRE };
    let active = [active.send(1, "S", 0, 0, ""), active.send(0, "SA", 0, 0, ""), active.send(1, "PA", 0, 0, "down")];
    let early = Wire { ports: [50001, 1025], ..WIRE }.turns(&["early"]);
    let file = pcap(&[&early, &control[..6], &to(1025, &["up"]), &control[6..8], &active].concat());
    let selection = select(&file, "ftp", Ports { given: None, usual: Some(21) });
    let [line] = &lines(&selection)[..] else { panic!("{selection:?}") };
    assert!(line.ends_with("c1>1001 c1:up c1. s1. c:PORT 192,0,2,1,4,2 s:200 ok s2>1002 s2:down"), "{line}");
    assert_eq!(selection.conversations[0].flows, [2, 3, 4]);
    assert_eq!(selection.warnings, ["left out 1 flow to TCP port 1025"]);
}
