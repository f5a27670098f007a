//! What `http` and `websocket` promise about framing, fields and repairs.

use crate::support::*;
use crate::talk::Talk;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::case::{Blob, Change};
use midfuzz_core::tree::Value;
use std::io::{Read, Write};

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

fn post(headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("POST / HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    zip.write_all(content).unwrap();
    zip.finish().unwrap()
}

#[test]
fn a_request_is_named_by_its_method_and_its_target_is_split() {
    let mut talk = Talk::new("http");
    let get = talk.client("GET /a//b.txt?x=1&flag&y=%20?/ HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eq!((&*get.name, get.destructive), ("GET", false));
    let fields = ["segment[2]", "parameter[1].name", "parameter[2].value", "header.value"];
    assert_eq!(fields.map(|it| value(&get, it)), ["b.txt", "flag", "%20?/", "a"].map(text));
    assert_eq!(path(&get, "segment").label(&get.name), "GET.target.path.segment");
    assert_eq!(value(&talk.client("GET http://h:1/p HTTP/1.0\r\n\r\n"), "origin"), text("http://h:1"));
    assert_eq!(value(&talk.client("OPTIONS * HTTP/1.1\r\n\r\n"), "origin"), text("*"));
    assert_eq!(&*talk.client("M-SEARCH * HTTP/1.1\r\n\r\n").name, "M-SEARCH");
    assert!(talk.client("DELETE /a HTTP/1.1\r\n\r\n").destructive);
    assert!(try_parse(&talk.format, b"\x16\x03\x01 hello\r\n\r\n").is_err());
}

#[test]
fn headers_may_be_folded_empty_oddly_cased_or_ended_by_a_bare_line_feed() {
    let mut talk = Talk::new("http");
    let put = talk.client("PUT / HTTP/1.1\nEmpty:\nFolded: a\r\n\tb\ncontent-LENGTH:02 \nContent-Lengthy: 9\n\nhi");
    let fields = ["header.value", "header[1].value", "header[2].name", "body.text"];
    assert_eq!(fields.map(|it| value(&put, it)), ["", "a\r\n\tb", "Content-Lengthy", "hi"].map(text));
    assert!(talk.grown(&put, "body.text", 3).ends_with(b"content-LENGTH:3 \nContent-Lengthy: 9\n\nAAA"));
    assert_eq!(talk.kinds(Client, format!("\r\n{GET}")), ["blank", "GET"]);
}

#[test]
fn pipelined_responses_have_a_body_only_where_request_and_status_allow() {
    let mut talk = Talk::new("http");
    talk.all(Client, format!("{GET}HEAD / HTTP/1.1\r\n\r\n{GET}{GET}{GET}"));
    let head = |status| format!("HTTP/1.1 {status}\r\nContent-Length: 2\r\n\r\n");
    let replies =
        [head("200 OK") + "hi", head("103 Hints"), head("200 OK"), head("304 "), head("204"), head("599 x") + "hi"];
    let kinds = ["OK", "EARLY_HINTS", "OK", "NOT_MODIFIED", "NO_CONTENT", "599"].map(|it| format!("response {it}"));
    assert_eq!(talk.kinds(Server, replies.concat()), kinds);
}

#[test]
fn a_response_with_no_length_ends_when_the_server_closes() {
    let response = Talk::new("http").until_silence(Server, b"HTTP/1.0 200 OK\r\n\r\n\x89PNG\r\n\r\n\0");
    assert_eq!(value(&response, "body.bytes"), Value::Bytes(b"\x89PNG\r\n\r\n\0"[..].into()));
}

#[test]
fn chunk_sizes_follow_their_data_and_extensions_and_trailers_are_fields() {
    let mut talk = Talk::new("http");
    let head = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n";
    let response = talk.server(format!("{head}00A;a=\"x;y\"\r\n0123456789\r\n2 \r\nhi\r\n0;b\r\nSum: 1\r\n\r\n"));
    assert_eq!(
        ["extension.value", "trailers.header.name"].map(|it| value(&response, it)),
        ["\"x;y\"", "Sum"].map(text)
    );
    let grown = format!("{head}00A;a=\"x;y\"\r\n0123456789\r\n1a \r\n{}\r\n0;b\r\nSum: 1\r\n\r\n", "A".repeat(26));
    assert_eq!(talk.grown(&response, "chunk[1].data.text", 26), grown);
}

#[test]
fn a_body_that_waits_for_100_continue_is_a_message_of_its_own() {
    let mut talk = Talk::new("http");
    for (framing, body) in [("Content-Length: 2", "hi"), ("Transfer-Encoding: chunked", "2\r\nhi\r\n0\r\n\r\n")] {
        let head = format!("PUT / HTTP/1.1\r\nExpect: 100-continue\r\n{framing}\r\n\r\n");
        assert_eq!(talk.kinds(Client, format!("{head}{body}")), ["PUT"]);
        talk.server("HTTP/1.1 204 No Content\r\n\r\n");
        talk.until_silence(Client, head.as_bytes());
        talk.server("HTTP/1.1 100 Continue\r\n\r\n");
        assert_eq!(&*talk.client(body).name, "body");
        talk.server("HTTP/1.1 204 No Content\r\n\r\n");
        talk.until_silence(Client, head.as_bytes());
        talk.all(Server, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Early\r\n\r\n");
        assert_eq!(&*talk.client(body).name, "body");
        talk.until_silence(Client, head.as_bytes());
        talk.server("HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n");
    }
    assert_eq!(&*talk.client(GET).name, "GET");
}

#[test]
fn a_body_is_parsed_by_its_content_type_and_stays_whole_where_it_does_not_fit() {
    let mut talk = Talk::new("http");
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    for (kind, body, field, wanted) in [
        ("Application/JSON; charset=utf-8", "{\"a\": [7]}\n", "item.value.integer", Value::Int(7)),
        ("application/soap+xml", "<a>b</a>", "children.text", text("b")),
        ("application/x-www-form-urlencoded", "a=1&b=c+d", "parameter[1].value", text("c+d")),
        ("application/json", "{\"a\": 1} x", "body.text", text("{\"a\": 1} x")),
        ("text/xml", "<a></b>", "body.text", text("<a></b>")),
        ("multipart/mixed; boundary=b", "--c--", "body.text", text("--c--")),
        ("application/json", &deep, "body.text", Value::Bytes(deep.clone().into())),
    ] {
        assert_eq!(value(&talk.client(post(&format!("Content-Type: {kind}"), body)), field), wanted, "{kind}");
    }
}

#[test]
fn an_edit_inside_a_compressed_body_is_compressed_again() {
    let (mut talk, headers) = (Talk::new("http"), "Content-Encoding: gzip\r\nContent-Type: application/json");
    let request = talk.client(post(headers, gzip(b"[\"a\"]")));
    let edited = talk.grown(&request, "string.text", 3);
    let (body, mut content) =
        (&edited[edited.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4..], String::new());
    flate2::read::GzDecoder::new(body).read_to_string(&mut content).unwrap();
    assert_eq!((&*content, &edited[..]), ("[\"AAA\"]", &post(headers, body)[..]));
    let cut = &gzip(b"[]")[..12];
    assert_eq!(value(&talk.client(post(headers, cut)), "body.bytes"), Value::Bytes(cut.to_vec().into()));
}

#[test]
fn every_boundary_of_a_multipart_body_follows_the_header() {
    let form = |boundary: &str, parts: &[&str]| {
        let parts: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
        post(
            &format!("Content-Type: multipart/form-data; boundary=\"{boundary}\""),
            format!("{parts}--{boundary}--\r\n"),
        )
    };
    let inner = "Content-Type: multipart/mixed;boundary=in\r\n\r\n--in\r\n\r\ndeep\r\n--in--";
    let parts = ["Content-Type: application/json\r\n\r\n[5]", "Content-Disposition: form-data\r\n\r\n", inner];
    let mut talk = Talk::new("http");
    let request = talk.client(form("x y", &parts));
    assert_eq!(value(&request, "part.body.json.value.array.items.item.value.integer"), Value::Int(5));
    assert_eq!(value(&request, "part[2].body.multipart.parts.part.body.text"), text("deep"));
    assert_eq!(talk.grown(&request, "boundary.value", 12), form("AAAAAAAAAAAA", &parts));
    assert_eq!(change(&talk.format, &request, "part[2]", Change::Remove).bytes, form("x y", &parts[..2]));
}

#[test]
fn after_connect_or_another_upgrade_bytes_pass_as_they_come() {
    for (request, response) in [("CONNECT a:1", "200 OK"), ("GET /", "101 Switching\r\nUpgrade: h2c")] {
        let mut talk = Talk::new("http");
        talk.client(format!("{request} HTTP/1.1\r\n\r\n"));
        assert_eq!(talk.kinds(Server, format!("HTTP/1.1 {response}\r\n\r\n\0\0"))[1], "tunnel");
        assert_eq!(&*talk.client("\x16\x03").name, "tunnel");
    }
}

/// The frames are those of RFC 6455, section 5.7.
#[test]
fn after_the_handshake_come_frames_with_their_payload_unmasked() {
    for spec in ["http", "websocket"] {
        let mut talk = Talk::new(spec);
        talk.client("GET /chat HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
        let opening =
            b"HTTP/1.1 101 Switching Protocols\r\nupgrade: WebSocket\r\n\r\n\x01\x03Hel\x80\x02lo\x88\x02\x03\xe8";
        assert_eq!(
            talk.kinds(Server, opening),
            ["response SWITCHING_PROTOCOLS", "text", "continuation", "close normal"]
        );
        let hello = talk.client(b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
        assert_eq!(value(&hello, "text.plain"), text("Hello"));
        assert_eq!(talk.grown(&hello, "plain", 2), &b"\x81\x82\x37\xfa\x21\x3d\x76\xbb"[..]);
        let unmasked = change(&talk.format, &hello, "mask", Change::Bytes(Blob::repeated("\0", 4)));
        assert_eq!(unmasked.bytes, &b"\x81\x85\0\0\0\0Hello"[..]);
    }
}

#[test]
fn a_frame_takes_the_shortest_length_that_fits_unless_it_came_with_a_longer_one() {
    let mut talk = Talk::new("websocket");
    let frame = talk.server(b"\x82\x7e\0\x01a");
    let heads: [(usize, &[u8]); 5] = [
        (1, b"\x82\x7e\0\x01"),
        (125, b"\x82\x7d"),
        (126, b"\x82\x7e\0\x7e"),
        (65535, b"\x82\x7e\xff\xff"),
        (65536, b"\x82\x7f\0\0\0\0\0\x01\0\0"),
    ];
    for (size, head) in heads {
        let bytes = talk.grown(&frame, "binary", size);
        assert_eq!((&bytes[..head.len()], bytes.len()), (head, head.len() + size));
        assert_eq!(value(&talk.server(bytes), "length"), Value::Int(size as i128));
    }
    let lie = change(&talk.format, &frame, "length", Change::Int(1 << 63));
    assert_eq!(lie.bytes, &b"\x82\x7f\x80\0\0\0\0\0\0\0a"[..]);
}
