use super::*;
use clap::Parser;
use serde_json::Value;

const QUERY: &[u8] = b"\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x04test\x00\x00\x01\x00\x01";
const CONNECT: &[u8] = b"\x10\x0e\x00\x04MQTT\x04\x02\x00\x3c\x00\x02id";
const CONNACK: &[u8] = b"\x20\x02\x00\x00";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: Args,
}

fn shown(line: &str, input: &[u8], out: &mut impl Write) -> Option<String> {
    let Line { args } = Line::parse_from(format!("parse file --format {line}").split(' '));
    report(&super::super::format::load(&args.format).unwrap(), &input.to_vec().into(), &args, out).unwrap()
}

fn json(line: &str, input: &[u8]) -> Value {
    let mut out = Vec::new();
    let unfit = shown(&format!("{line} --json"), input, &mut out);
    let document: Value = serde_json::from_slice(&out).unwrap();
    assert_eq!(unfit.is_some(), document["unparsed_bytes"] != 0);
    document
}

#[test]
fn each_message_of_a_file_is_given_with_its_tree() {
    let document = json("mqtt", &[CONNECT, CONNACK].concat());
    let [connect, connack] = &document["messages"].as_array().unwrap()[..] else { panic!("{document}") };
    assert_eq!(
        (&connect["name"], &connack["name"], &connack["offset"]),
        (&json!("CONNECT"), &json!("CONNACK"), &json!(16))
    );
    assert_eq!(connect["tree"]["body"]["CONNECT"]["client_id"], "id");
    assert_eq!((&document["unparsed_bytes"], &document["roundtrip"]), (&json!(0), &json!(true)));
    assert_eq!(json("mqtt", b"")["messages"], json!([]));
}

#[test]
fn the_reading_that_fits_is_found_unless_a_flag_rules_it_out() {
    let framed = [&[0, QUERY.len() as u8], QUERY].concat();
    for (input, framing) in [(QUERY, "datagram"), (&framed, "stream")] {
        let document = json("dns", input);
        assert_eq!((&document["framing"], &document["unparsed_bytes"]), (&json!(framing), &json!(0)));
    }
    assert_ne!(json("dns --datagram", &framed)["unparsed_bytes"], 0);
}

#[test]
fn the_sender_that_fits_is_found_unless_a_flag_names_the_other() {
    let file = tempfile::Builder::new().suffix(".mfdl").tempfile().unwrap();
    let format = r#"<format name="sided"><struct name="word">
        <bytes name="ask" const="?" if="$sender == 'client'"/><bytes name="answer" const="!" if="$sender == 'server'"/>
    </struct></format>"#;
    std::fs::write(&file, format).unwrap();
    let unparsed = |flags, input| json(&format!("{}{flags}", file.path().display()), input)["unparsed_bytes"].clone();
    assert_eq!([unparsed("", b"!!"), unparsed("", b"?!?"), unparsed(" --from server", b"!!")], [0, 0, 0]);
    assert_eq!([unparsed(" --from client", b"!!"), unparsed(" --from server", b"!?")], [2, 1]);
}

#[test]
fn bytes_that_do_not_fit_are_named_by_field_and_by_offset_in_the_file() {
    let mut input = [CONNACK, CONNECT].concat();
    input[4 + 13] = 9;
    let document = json("mqtt", &input);
    assert_eq!((&document["unparsed_bytes"], &document["error"]["offset"]), (&json!(16), &json!(18)), "{document}");
    let complaint = shown("mqtt", &input, &mut io::sink()).unwrap();
    assert!(complaint.contains("at byte 18, in body.CONNECT.client_id"), "{complaint}");
    let cut = json("dns", &QUERY[..QUERY.len() - 1]);
    assert!(cut["error"]["path"].as_str().unwrap().ends_with("question.class"), "{cut}");
}

#[test]
fn a_closed_pipe_does_not_change_the_answer() {
    let (reader, mut writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(shown("mqtt", &CONNACK.repeat(3), &mut writer), None);
    assert!(shown("mqtt", &[CONNACK, CONNACK, b"\x20"].concat(), &mut writer).is_some());
}

/// A capture of raw IP, with a UDP datagram each millisecond from one port to another.
fn datagrams(all: &[(u16, u16, &[u8])]) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x2_0004, 0, 0, 9999, 101].map(u32::to_be_bytes).concat();
    for (nth, (from, to, payload)) in (0..).zip(all) {
        let size = 28 + payload.len() as u16;
        file.extend([0, 1000 * nth, size.into(), size.into()].map(u32::to_be_bytes).concat());
        file.extend([0x4500, size, 0, 0, 0x4011, 0, 0xc000, 0x201, 0xc000, 0x201].map(u16::to_be_bytes).concat());
        file.extend([*from, *to, size - 20, 0].map(u16::to_be_bytes).concat());
        file.extend(*payload);
    }
    file
}

/// How `parse --json` of a capture ended, its document, and its standard error.
fn of_capture(format: &str, file: &[u8]) -> (Result<ExitCode, Failure>, Value, String) {
    let Line { args } = Line::parse_from(["parse", "file", "--json", "--format", format]);
    let (format, mut out, mut notes) = (super::super::format::load(format).unwrap(), Vec::new(), Vec::new());
    let ended = capture::report(&format, &Capture::read(file).unwrap(), &args, &mut out, &mut notes);
    (ended, serde_json::from_slice(&out).unwrap(), String::from_utf8(notes).unwrap())
}

#[test]
fn the_flows_of_a_capture_are_shown_together_in_the_order_of_time() {
    let file = datagrams(&[(4000, 53, QUERY), (4001, 53, QUERY), (53, 4000, QUERY), (4002, 9, b"other")]);
    let (ended, document, notes) = of_capture("dns", &file);
    let placed =
        document["messages"].as_array().unwrap().iter().map(|it| json!([it["flow"], it["sender"], it["seconds"]]));
    assert_eq!(placed.collect::<Value>(), json!([[1, "client", 0.0], [2, "client", 0.001], [1, "server", 0.002]]));
    assert_eq!((ended, &*notes), (Ok(ExitCode::SUCCESS), "warning: file: left out 1 flow to UDP port 9\n"));
}

#[test]
fn a_capture_that_does_not_fit_exits_1_and_a_truncated_one_2_after_what_is_whole() {
    let file = datagrams(&[(4000, 53, QUERY), (53, 4000, &QUERY[..13])]);
    let (ended, document, notes) = of_capture("dns", &file);
    assert_eq!((ended, &document["unparsed_bytes"]), (Ok(ExitCode::FAILURE), &json!(13)));
    assert!(notes.contains("what the server sent in flow 1 at 0.001000 s does not fit `dns` at byte 12"), "{notes}");
    let (ended, document, notes) = of_capture("png", &file);
    assert_eq!((ended, &document["unparsed_bytes"]), (Ok(ExitCode::FAILURE), &json!(QUERY.len() + 13)), "{notes}");
    let (ended, document, _) = of_capture("dns", &file[..file.len() - 1]);
    assert!(matches!(ended, Err(Failure::Usage(why)) if why.contains("truncated")));
    assert_eq!(document["messages"][0]["name"], "query");
}

#[test]
fn the_recordings_of_a_capture_are_named_for_it_and_hold_no_address() {
    let (folder, dns) = (tempfile::tempdir().unwrap(), super::super::format::load("dns").unwrap());
    let path = folder.path().join("a.pcap");
    std::fs::write(&path, datagrams(&[(4000, 53, QUERY), (4001, 53, QUERY)])).unwrap();
    let (recordings, warnings) = crate::capture::recordings(&path, &dns, None, Side::Client).unwrap();
    let named: Vec<_> = recordings.iter().map(|it| (&*it.name, it.target)).collect();
    assert_eq!((named, warnings), (vec![("a.pcap, flow 1", Side::Client), ("a.pcap, flow 2", Side::Client)], vec![]));
    assert!(!format!("{recordings:?}").contains("192.0.2"));
    let refusal = crate::capture::recordings(&path, &dns, Some(54), Side::Server).unwrap_err().to_string();
    assert!(refusal.ends_with("a.pcap: no flow with data leads to port 54; the capture has 2 flows to UDP port 53"));
}
