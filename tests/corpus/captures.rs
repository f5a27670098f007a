//! Captures and images, in `pcap/` and `png/`. The name of a capture starts with its protocol.

use crate::{files, messages};
use std::path::Path;
use std::process::Command;

/// The values of these fields in a file, as Wireshark finds them.
fn tshark(file: &Path, flags: &[&str], fields: &[&str]) -> Vec<String> {
    let mut command = Command::new("tshark");
    command.args(["-n", "-2", "-o", "tcp.reassemble_out_of_order:TRUE", "-T", "fields", "-E", "aggregator=/s"]);
    command.args(flags).args(fields.iter().flat_map(|field| ["-e", field])).arg("-r").arg(file);
    let output = command.output().expect("this test needs tshark; run scripts/install-packages");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).split_whitespace().map(str::to_owned).collect()
}

/// The format of a capture, and the fields of Wireshark's of which each message has just one.
fn protocol(file: &Path) -> (&'static str, &'static [&'static str]) {
    let name = file.file_name().unwrap().to_string_lossy();
    match name.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap() {
        "coap" => ("coap", &["coap.code"]),
        "dns" => ("dns", &["dns.id"]),
        "ftp" => ("ftp", &["ftp.request.command", "ftp.response.code"]),
        "http" => ("http", &["http.request.method", "http.response.code"]),
        "modbus" => ("modbus", &["mbtcp.trans_id"]),
        "mqtt" => ("mqtt", &["mqtt.msgtype"]),
        "redis" => ("resp", &[]),
        "smtp" => ("smtp", &["smtp.response.code"]),
        _ => panic!("{name} does not start with the name of a protocol"),
    }
}

#[test]
fn every_capture_parses_whole_into_as_many_messages_as_wireshark_finds() {
    let mut differences = Vec::new();
    for file in files("pcap") {
        let (format, fields) = protocol(&file);
        let mut messages = messages(format, &file);
        assert!(messages.is_sorted_by_key(|message| message["seconds"].as_f64()), "{}", file.display());
        // Wireshark lists each packet of FTP's data channel, and midfuzz the whole transfer, so their bytes are compared.
        if format == "ftp" {
            let further = messages.iter().filter(|message| message["channel"] != 0);
            let ends = tshark(&file, &["-Y", "tcp.flags.fin == 1 && !(tcp.port == 21)"], &["tcp.nxtseq"]);
            // Sequence numbers start at 1, and the FIN takes one.
            let sent = ends.iter().map(|end| end.parse::<u64>().unwrap() - 2).max();
            assert_eq!(further.map(|message| message["size"].as_u64()).max().flatten(), sent);
        }
        messages.retain(|message| message["channel"] == 0);
        let expected = match format {
            // Wireshark lists the elements of an array with no mark of where it ends. In a session with no pipelining,
            // each segment that is pushed ends one message.
            "resp" => tshark(&file, &["-Y", "tcp.len > 0 && tcp.flags.push == 1"], &["frame.number"]),
            // Wireshark misses the end of a mail whose lines end in a bare LF, and takes the commands after it for more
            // mail. It does find the replies, each of which but the greeting answers one message of the client's.
            "smtp" => {
                let replies = tshark(&file, &[], fields);
                assert_eq!(messages.iter().filter(|message| message["sender"] == "server").count(), replies.len());
                [&replies[..], &replies[1..]].concat()
            }
            _ => tshark(&file, &["-Y", "!icmp", "-d", "tcp.port==8000,http"], fields),
        };
        if messages.len() != expected.len() {
            differences.push(format!("{}: {} messages, and {expected:?}", file.display(), messages.len()));
        }
    }
    assert_eq!(differences, [""; 0]);
}

#[test]
fn every_png_parses_whole_into_the_chunks_that_wireshark_finds() {
    for file in files("png") {
        let [message] = &messages("png", &file)[..] else { panic!("{} is not one message", file.display()) };
        let chunks = message["tree"]["chunks"].as_array().unwrap();
        let types = [&message["tree"]["header"]]
            .into_iter()
            .chain(chunks)
            .chain([&message["tree"]["end"]])
            .map(|chunk| chunk["type"].as_str().unwrap());
        assert_eq!(types.collect::<Vec<_>>(), tshark(&file, &[], &["png.chunk.type"]), "{}", file.display());
        assert!(chunks.iter().all(|chunk| chunk["data"].get("unknown").is_none()), "{}", file.display());
    }
}
