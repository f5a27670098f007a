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
