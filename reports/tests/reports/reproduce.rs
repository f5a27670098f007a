//! `reproduce.py`, run by Python against a server that hands out tokens and checks every length and CRC.

use crate::data::*;
use crate::protocol::{PUT_STEP, frame, script, unframe};
use midfuzz_core::case::{Blob, Change, Edit, Series};
use midfuzz_core::codec::Framing;
use midfuzz_core::finding::Finding;
use midfuzz_core::script::Script;
use midfuzz_reports::export;
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use tempfile::tempdir;

/// It stops answering once it has accepted a value of 256 bytes or more.
#[derive(Default)]
struct Server {
    sessions: u32,
    accepted: Vec<usize>,
    refused: Vec<Vec<u8>>,
}

impl Server {
    /// No two have one size, and none has the size of the recorded one.
    fn token(session: u32) -> String {
        format!("k{session}-{}", "z".repeat(session as usize * 130))
    }

    fn answer(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (session, token) = (self.sessions.to_le_bytes(), format!("Bearer {};", Server::token(self.sessions)));
        let dead = |accepted: &[usize]| accepted.iter().any(|size| *size >= 256);
        match unframe(bytes) {
            _ if dead(&self.accepted) => None,
            Some((b'H', _)) => {
                self.sessions += 1;
                let greeting = format!("good day, id={}00;", self.sessions);
                Some(frame(
                    b'T',
                    &[greeting.as_bytes(), Server::token(self.sessions).as_bytes(), &self.sessions.to_le_bytes()],
                ))
            }
            Some((b'P', values)) if values[0] == session && values[1] == token.as_bytes() => {
                self.accepted.push(values[2].len());
                (!dead(&self.accepted)).then(|| frame(b'K', &[]))
            }
            _ => {
                self.refused.push(bytes.to_vec());
                Some(b"\x1b[2Jno".to_vec())
            }
        }
    }

    fn start(framing: Framing) -> (u16, Arc<Mutex<Server>>) {
        let state = Arc::new(Mutex::new(Server::default()));
        let server = state.clone();
        if framing == Framing::Datagram {
            let (socket, mut buffer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 65536]);
            let port = socket.local_addr().unwrap().port();
            std::thread::spawn(move || {
                while let Ok((size, from)) = socket.recv_from(&mut buffer) {
                    server.lock().unwrap().answer(&buffer[..size]).map(|reply| socket.send_to(&reply, from));
                }
            });
            return (port, state);
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut bytes = vec![0; 3];
                _ = stream.read_exact(&mut bytes);
                _ = (&stream).take(u16::from_be_bytes([bytes[1], bytes[2]]).into()).read_to_end(&mut bytes);
                let reply = server.lock().unwrap().answer(&bytes).unwrap_or_default();
                // A read is not a message.
                _ = stream.set_nodelay(true).and_then(|()| reply.chunks(3).try_for_each(|part| stream.write_all(part)));
            }
        });
        (port, state)
    }
}

fn python(file: &Path, words: &[&str]) -> (i32, String) {
    let output = Command::new("python3").arg("-IB").arg(file).args(words).output().expect("these tests need python3");
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn value_of(size: usize) -> Vec<Edit> {
    vec![edit(PUT_STEP, "value", Change::Bytes(Blob::repeated("A", size)))]
}

fn finding_of(cases: Vec<Vec<Edit>>) -> Finding {
    finding(1, (1..).zip(cases).map(|(number, edits)| case(Series::Shrunk.id(number), edits)).collect(), Vec::new())
}

fn play(script: Script, framing: Framing, finding: &Finding) -> (i32, String, Server) {
    let (dir, (port, server)) = (tempdir().unwrap(), Server::start(framing));
    let folder = export(dir.path(), finding, &[script], &[], false).unwrap();
    let (status, output) = python(&folder.join("reproduce.py"), &["localhost", &port.to_string(), "--timeout", "3"]);
    (status, output, std::mem::take(&mut server.lock().unwrap()))
}

/// Runs Python code with the names of an exported script, and gives what it prints.
pub(crate) fn within(script: Script, edits: Vec<Edit>, code: &str) -> String {
    let dir = tempdir().unwrap();
    let folder = export(dir.path(), &finding_of(vec![edits]), &[script], &[], false).unwrap();
    let source = format!("import sys\nsys.path.insert(0, sys.argv[1])\nfrom reproduce import *\n{code}");
    std::fs::write(folder.join("check.py"), source).unwrap();
    python(&folder.join("check.py"), &[folder.to_str().unwrap()]).1
}

fn with_script(code: &str) -> String {
    within(script(Framing::Stream), value_of(1), code)
}

#[test]
fn cases_are_played_in_order_with_new_tokens_and_repaired_lengths_and_crcs() {
    for framing in [Framing::Stream, Framing::Datagram] {
        let (status, output, server) = play(script(framing), framing, &finding_of(vec![value_of(255), value_of(9000)]));
        assert_eq!((status, server.accepted, server.refused.len()), (1, vec![255, 9000], 0), "{output}");
        assert!(output.ends_with("The target no longer answers.\n") && !output.contains("warning"), "{output}");
    }
}

#[test]
fn a_checksum_under_test_and_a_change_on_the_wire_are_not_repaired() {
    let wire = Change::Wire { at: 0, remove: 1, insert: Blob::of("X") };
    let finding =
        finding_of(vec![vec![edit(PUT_STEP, "crc", Change::Int(0x01020304))], vec![edit(PUT_STEP, "", wire)]]);
    let (status, output, server) = play(script(Framing::Stream), Framing::Stream, &finding);
    let valid = |n: u32| frame(b'P', &[&n.to_le_bytes(), format!("Bearer {};", Server::token(n)).as_bytes(), b"hello"]);
    let expected = [[&valid(1)[..valid(1).len() - 4], &[1, 2, 3, 4]].concat(), [b"X", &valid(2)[1..]].concat()];
    assert_eq!((status, server.refused), (0, expected.to_vec()), "{output}");
    assert!(output.contains("The target still answers") && !output.contains('\x1b'), "{output}");
}

#[test]
fn a_pattern_narrows_a_binding_and_one_that_finds_nothing_is_reported() {
    let with = |from: &str, pattern: &str| {
        let mut script = script(Framing::Stream);
        script.bindings[0].from = from.parse().unwrap();
        script.bindings[0].pattern = Some(pattern.to_owned().try_into().unwrap());
        play(script, Framing::Stream, &finding_of(vec![value_of(5)]))
    };
    for from in ["", "token"] {
        let (_, output, server) = with(from, "(?<token>t0k3n|k[[:digit:]]-z+)");
        assert_eq!(server.accepted, [5], "{output}");
    }
    let (_, output, server) = with("token", "t0k3n");
    assert!(server.accepted.is_empty() && output.contains("cannot find TOKEN.token in the reply"), "{output}");
}

#[test]
fn an_edit_inside_the_bound_value_is_named_as_a_limit() {
    let splice = Change::Splice { at: 9, remove: 1, insert: Blob::of("%n") };
    let finding = finding_of(vec![vec![edit(PUT_STEP, "auth", splice)]]);
    let (_, output, _) = play(script(Framing::Stream), Framing::Stream, &finding);
    assert!(output.contains("the case changes PUT.auth") && output.contains("midfuzz replay"), "{output}");
}

#[test]
fn what_the_script_cannot_play_it_hands_to_midfuzz_replay() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("my run");
    for (address, live, words) in
        [("tcp://127.0.0.1:1", true, "needs the live client"), ("tls://[::1]:1", false, "only TCP and UDP")]
    {
        let folder = export(&dir, &finding_of(vec![value_of(1)]), &[script(Framing::Stream)], &[address.into()], live);
        let (status, output) = python(&folder.unwrap().join("reproduce.py"), &[]);
        let command = format!("midfuzz replay '{}' F1", dir.display());
        assert!(status == 2 && output.contains(words) && output.contains(&command), "{output}");
    }
}

#[test]
fn a_target_that_does_not_listen_is_not_taken_for_one_that_died() {
    let code = "held = socket.socket()\nheld.bind(('127.0.0.1', 0))\nprint(main(PLAN, ['127.0.0.1', str(held.getsockname()[1])]))";
    assert!(with_script(code).ends_with("could not be reached. Start it, and check the host and port.\n3\n"));
}

#[test]
fn a_host_outside_loopback_needs_leave() {
    let output = with_script(
        "hosts = ['127.9.0.1', '::1', '::ffff:127.0.0.1', '192.0.2.1', '0.0.0.0', '127.0.0.1.example', '']
print([is_loopback(host) for host in hosts])
print(parse_arguments(PLAN, ['192.0.2.1', '1', '--allow-remote']).host)
parse_arguments(PLAN, ['192.0.2.1', '1'])",
    );
    assert!(output.starts_with("[True, True, True, False, False, False, False]\n192.0.2.1\n"), "{output}");
    assert!(output.contains("192.0.2.1 is outside loopback"), "{output}");
}

#[test]
fn checksums_and_numbers_have_their_published_values() {
    let output = with_script(
        "sums = [Crc(5, 5, 31, True, True, 31), Crc(16, 0x1021, 0xffff, False, False, 0), Crc(12, 0x80f, 0, False, True, 0)]
sums += [Crc(64, 0x42f0e1eba9ea3693, 2**64 - 1, True, True, 2**64 - 1), Sum(256, True), Digest('xor'), Digest('adler32')]
print(*(f'{it.of(b\"123456789\"):x}' for it in sums), f'{Digest(\"internet\").of(bytes.fromhex(\"0001f203f4f5f6f7\")):x}')
print(Varint(True).write(300).hex(), Varint(False).write(300).hex(), Varint(True).read(b'\\xac\\x02'), Digits(16, 4, True).write(171))",
    );
    assert_eq!(output, "19 29b1 daf 995dc9bbdf1939fa 23 31 91e01de 220d\nac02 822c 300 b'00AB'\n");
}

#[test]
fn hostile_text_and_every_byte_stay_data_in_a_small_script() {
    let hostile = "\"\"\"'''\\\"); raise SystemExit(77) #\n\r\x1b[2J\u{202e}😀 PLAN = Plan()";
    let value = Blob::of((0..=255).collect::<Vec<u8>>()).then(hostile, 1).then("%s", 20_000).then("\\", 99);
    let mut finding = finding_of(vec![vec![edit(PUT_STEP, "value", Change::Bytes(value.clone()))]]);
    finding.title = hostile.into();
    let mut unbound = script(Framing::Stream);
    unbound.bindings.clear();
    let dir = tempdir().unwrap();
    let source =
        std::fs::read(export(dir.path(), &finding, &[unbound.clone()], &[], false).unwrap().join("reproduce.py"));
    assert!(source.is_ok_and(|source| source.is_ascii() && source.len() < 30_000));
    let (status, output, server) = play(unbound, Framing::Stream, &finding);
    assert!(status == 0 && output.contains("raise SystemExit(77)") && !output.contains(['\x1b', '\r']), "{output}");
    assert!(server.refused == [frame(b'P', &[&7u32.to_le_bytes(), b"Bearer t0k3n;", &value.to_bytes()])]);
}
