//! The files of an exported finding, and its capture as tshark reads it.

use crate::data::*;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::case::Series;
use midfuzz_core::codec::Framing;
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_reports::export;
use std::process::Command;
use tempfile::tempdir;

/// A line of fields for each packet.
fn tshark(transcripts: Vec<Transcript>, address: &str, fields: &[&str]) -> Vec<Vec<String>> {
    let dir = tempdir().unwrap();
    let folder = export(dir.path(), &finding(1, Vec::new(), transcripts), &[], &[address.into()], false).unwrap();
    let mut command = Command::new("tshark");
    command.args(["-n", "-T", "fields", "-r"]).arg(folder.join("exchange.pcapng"));
    command.args(["ip", "tcp", "udp"].map(|layer| format!("-o{layer}.check_checksum:TRUE")));
    let output = command.args(fields.iter().flat_map(|field| ["-e", field])).output().expect("this test needs tshark");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.split('\t').map(Into::into).collect()).collect()
}

#[test]
fn wireshark_reassembles_a_large_message_and_sees_no_fault_in_tcp() {
    // An MQTT PUBLISH whose remaining length is 200,000.
    let publish = [&b"\x30\xc0\x9a\x0c\x00\x03a/b"[..], &[b'A'; 199_995]].concat();
    let connect = (Client, said("CONNECT", b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01x", false));
    let first = vec![
        connect.clone(),
        (Server, said("CONNACK", b"\x20\x02\0\0", false)),
        (Client, Happened::Closed),
        (Server, Happened::Closed),
    ];
    let second = vec![connect, (Client, said("PUBLISH", publish, true)), (Server, Happened::Reset)];
    let transcripts = [first, second].map(|entries| transcript(Framing::Stream, entries));
    let fields =
        ["tcp.checksum.status", "ip.checksum.status", "tcp.analysis.flags", "tcp.flags", "mqtt.len", "frame.comment"];
    let packets = tshark(transcripts.into(), "tcp://127.0.0.1:1883", &fields);
    let column =
        |at: usize| packets.iter().map(|packet| packet[at].as_str()).filter(|it| !it.is_empty()).collect::<Vec<_>>();
    assert!(packets.iter().all(|packet| packet[..3] == ["1", "1", ""]), "{packets:?}");
    assert_eq!((&column(3)[..3], column(3).last()), (&["0x0002", "0x0012", "0x0010"][..], Some(&"0x0014")));
    assert_eq!((column(4), column(5)), (vec!["13", "2", "13", "200000"], vec!["changed by midfuzz"]));
}

#[test]
fn wireshark_dissects_datagrams_by_the_port_of_the_target() {
    let query = said("query", b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01", false);
    let entries = vec![(Client, query), (Server, said("empty", b"", false))];
    let fields = ["ipv6.dst", "udp.dstport", "udp.checksum.status", "dns.qry.name"];
    let packets = tshark(vec![transcript(Framing::Datagram, entries)], "udp://[::1]:53", &fields);
    assert_eq!(packets, [["::1", "53", "1", "a.test"], ["::1", "49152", "1", ""]]);
}

#[test]
fn each_message_sent_is_a_file_with_a_tame_name_and_an_export_replaces_the_last() {
    let dir = tempdir().unwrap();
    let of = |name| {
        let entries = vec![(Client, said(name, [0, 255], true)), (Server, said("reply", "x", false))];
        let mut found =
            finding(2, vec![case(Series::Shrunk.id(1), Vec::new())], vec![transcript(Framing::Stream, entries)]);
        found.symptom.output = "dying \x1b[2Jwords".into();
        export(dir.path(), &found, &[], &[], false).unwrap()
    };
    of("OLD");
    let folder = of("../x\0");
    let mut names: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(folder, dir.path().join("findings/F2"));
    assert_eq!(names, ["01-001-___x_.bin", "exchange.pcapng", "output.txt", "reproduce.py"]);
    assert_eq!(std::fs::read(folder.join(&names[0])).unwrap(), [0, 255]);
    assert!(std::fs::read_to_string(folder.join("output.txt")).unwrap().contains("dying \\u{1b}[2Jwords"));
}
