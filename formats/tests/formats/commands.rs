//! What `resp`, `ftp` and `smtp` promise about framing, names and repairs.

use crate::support::*;
use crate::talk::Talk;
use midfuzz_core::Side::{Client, Server};
use midfuzz_core::case::Change;
use midfuzz_core::codec::{ANNOUNCED, ENDPOINT};
use midfuzz_core::tree::Value;

#[test]
fn a_redis_command_is_named_in_upper_case_and_its_lengths_and_count_follow_edits() {
    let mut talk = Talk::new("resp");
    let set = talk.client("*3\r\n$3\r\nset\r\n$1\r\nk\r\n$4\r\n\r\n\0v\r\n");
    assert_eq!((&*set.name, set.destructive, value(&set, "argument[1].value")), ("SET", false, text("\r\n\0v")));
    assert_eq!(talk.grown(&set, "argument[1].value", 10), "*3\r\n$3\r\nset\r\n$1\r\nk\r\n$10\r\nAAAAAAAAAA\r\n");
    assert_eq!(change(&talk.format, &set, "argument[1]", Change::Remove).bytes, "*2\r\n$3\r\nset\r\n$1\r\nk\r\n");
    let inline = talk.client("set k \"a b\" \n");
    assert_eq!((&*inline.name, value(&inline, "argument[1].value")), ("SET", text("\"a b\"")));
    let harmful = talk.all(Client, "*1\r\n$8\r\nFlushAll\r\nshutdown\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n");
    assert_eq!(harmful.iter().map(|it| it.destructive).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn a_redis_reply_is_named_by_its_outermost_type() {
    let replies = [
        ("simple", "+OK"),
        ("error", "-ERR no"),
        ("integer", ":-5"),
        ("bulk", "$0\r\n"),
        ("null", "$-1"),
        ("null", "*-1"),
        ("null", "_"),
        ("array", "*2\r\n*0\r\n:1"),
        ("boolean", "#t"),
        ("double", ",-1.5e3"),
        ("big_number", "(3492890328409238509324850943850943825024385"),
        ("bulk_error", "!3\r\nERR"),
        ("verbatim", "=6\r\ntxt:hi"),
        ("map", "%1\r\n+a\r\n~1\r\n_"),
        ("push", ">1\r\n+a"),
        ("attribute", "|1\r\n+ttl\r\n:1\r\n+OK"),
        ("streamed_string", "$?\r\n;2\r\nhi\r\n;0"),
        ("streamed_aggregate", "*?\r\n:1\r\n."),
    ];
    let bytes = replies.map(|(_, reply)| format!("{reply}\r\n")).concat();
    assert_eq!(Talk::new("resp").kinds(Server, bytes), replies.map(|(name, _)| name));
}

#[test]
fn ftp_commands_are_named_in_any_letter_case_and_the_harmful_ones_are_marked() {
    let all = Talk::new("ftp")
        .all(Client, b"user a\nPWD\r\nRETR a b.txt\r\nDele a\r\nXYZ 1\r\nPORT x\r\n\xff\xf4\xff\xf2ABOR\r\n");
    let names: Vec<_> = all.iter().map(|it| &*it.name).collect();
    assert_eq!(names, ["USER", "PWD", "RETR", "DELE", "other", "other", "ABOR"]);
    assert_eq!(
        (all[2].destructive, all[3].destructive, value(&all[2], "RETR.argument")),
        (false, true, text("a b.txt"))
    );
}

#[test]
fn an_ftp_reply_of_many_lines_ends_at_its_own_code() {
    let mut talk = Talk::new("ftp");
    let long = "211-Features:\r\n MDTM\r\n\r\n211-more\r\n230 files\r\n211 End\r\n";
    assert_eq!(
        talk.kinds(Server, format!("{long}530 No\n299\r\n")),
        ["reply system_status", "reply not_logged_in", "reply 299"]
    );
    let reply = talk.server("220-a\r\n220 b\r\n");
    assert_eq!(change(&talk.format, &reply, "code", Change::Int(421)).bytes, "421-a\r\n421 b\r\n");
}

#[test]
fn ftp_announces_the_port_of_a_data_channel_which_is_then_one_message() {
    let mut talk = Talk::new("ftp");
    for (from, line, port) in [
        (Client, "PORT 10,0,0,2,148,147\r\n", Some(38035)),
        (Client, "eprt |2|::1|5282|\r\n", Some(5282)),
        (Server, "227 Entering Passive Mode (127,0,0,1,4,1).\r\n", Some(1025)),
        (Server, "227 =127,0,0,1,4,2\r\n", Some(1026)),
        (Server, "229 Entering Extended Passive Mode (|||6446|)\r\n", Some(6446)),
        (Server, "200 PORT 127,0,0,1,4,1 is fine\r\n", None),
    ] {
        assert_eq!(talk.all(from, line)[0].announced_port(), port, "{line}");
    }
    for endpoint in [1, ANNOUNCED] {
        talk.variables.set(&ENDPOINT.into(), Value::Int(endpoint as i128));
        assert_eq!(&*talk.until_silence(Server, b"220 a file\r\nof lines\r\n").name, "data");
    }
}

#[test]
fn a_format_says_its_port_its_messages_and_whether_it_announces_ports() {
    let facts = |spec| (load(spec).port(), load(spec).announces_ports());
    assert_eq!(["ftp", "mqtt", "json"].map(facts), [(Some(21), true), (Some(1883), false), (None, false)]);
    assert_eq!(load("dns").messages(), ["query".into(), "response".into()]);
    assert_eq!(load("raw").messages(), ["raw".into()]);
    assert!(["RETR", "reply", "data"].iter().all(|&name| load("ftp").messages().contains(&name.into())));
    assert!(load("http").messages().is_empty() && load("lines").messages().is_empty());
}

#[test]
fn a_faulty_use_of_what_text_formats_need_is_refused_with_its_cause() {
    for (fields, cause) in [
        ("<string name='a' role='port'/>", "`role` means nothing here"),
        ("<int name='a' bits='7' escape='126' wider='64, 16'/>", "`wider` cannot be"),
        ("<int name='a' bits='7' escape='127' wider='16, 64'/>", "`escape` cannot be"),
        ("<transform name='a' coding='xor'><bytes name='b'/></transform>", "key"),
        ("<transform name='a' coding='hex' key='1'><bytes name='b'/></transform>", "`key` means nothing here"),
        ("<bytes name='a' if='sees(\"[\")'/>", "the pattern cannot be used"),
        ("<bytes name='a' if='sees(1)'/>", "a regular expression in quotes"),
        ("<int name='a' bits='8' value='find(\"b\")'/>", "`value` cannot use"),
    ] {
        let error = from_text(&format!("<format><struct name='m'>{fields}</struct></format>")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let bare = from_text("<format><choice name='m' inline='true'><bytes name='a'/></choice></format>");
    assert!(bare.unwrap_err().to_string().contains("has no fields"));
}

#[test]
fn mail_is_one_message_from_the_go_ahead_to_the_lone_dot() {
    let mut talk = Talk::new("smtp");
    let envelope = talk.all(Client, "mail from: <> SIZE=9\r\nRCPT TO:<\"a b\"@c.test>\nDATA\r\n");
    assert_eq!((value(&envelope[0], "parameter.value"), value(&envelope[1], "user")), (text("9"), text("\"a b\"")));
    let kinds = talk.kinds(Server, "250-a\r\n250 b\r\n550 no\r\n354 go\r\n");
    assert_eq!(kinds, ["reply ok", "reply mailbox_unavailable", "reply start_mail"]);
    let mail = talk.client("Subject: a\r\n b\r\nX:\r\n\r\nQUIT\r\n..\r\n\r\n.\r\n");
    assert_eq!(["header.value", "body"].map(|it| value(&mail, it)), ["a\r\n b", "QUIT\r\n..\r\n\r\n"].map(text));
    assert_eq!(talk.kinds(Client, "DATA\nno header\n.\nDATA\r\n"), ["DATA", "mail_data", "DATA"]);
    talk.server("554 no recipients\r\n");
    assert_eq!(talk.kinds(Client, b"STARTTLS\r\n\x16\x03\x01\0\x01aQUIT\r\n"), ["STARTTLS", "tls", "QUIT"]);
}

#[test]
fn credentials_are_shown_decoded_and_a_chunk_has_its_size_repaired() {
    let mut talk = Talk::new("smtp");
    let plain = talk.client("AUTH PLAIN AHRpbQB0YW5zdGFhZg==\r\n");
    assert_eq!(["user", "password"].map(|it| value(&plain, it)), ["tim", "tanstaaf"].map(text));
    assert_eq!(talk.grown(&plain, "password", 1), "AUTH PLAIN AHRpbQBB\r\n");
    talk.client("AUTH LOGIN\r\n");
    talk.server("334 VXNlcm5hbWU6\r\n");
    assert_eq!(value(&talk.client("dGlt\r\n"), "base64.value"), text("tim"));
    let chunk = talk.client("BDAT 3 LAST\r\n.\r\n");
    assert_eq!(talk.grown(&chunk, "chunk", 10), "BDAT 10 LAST\r\nAAAAAAAAAA");
}
