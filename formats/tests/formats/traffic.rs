//! Bytes that real programs sent: each message parses, and is written back the same.

use crate::support::*;
use midfuzz_core::codec::{Codec, Framing};
use midfuzz_core::{Side, text};

#[test]
fn what_mosquitto_dig_and_dnsmasq_said_parses_and_encodes_back() {
    let mut channel = None;
    let lines = include_str!("traffic.txt").lines().filter(|line| !line.starts_with('#'));
    for line in lines {
        match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            [name, transport] => {
                let format = load(name);
                channel =
                    Some((format.start(if transport == "tcp" { Framing::Stream } else { Framing::Datagram }), format));
            }
            [from, name, bytes] => {
                let ((variables, format), bytes) = (channel.as_mut().unwrap(), text::unescape(bytes).unwrap());
                let from = if from == "client" { Side::Client } else { Side::Server };
                let message = whole(format, variables, from, &bytes).unwrap_or_else(|error| panic!("{line}: {error}"));
                assert_eq!((&*message.name, &format.lay_out(&message).unwrap().encoded.bytes[..]), (name, &bytes[..]));
                message
                    .tree
                    .walk(&mut |path, _| assert!(!path.ends_like("unknown") && !path.ends_like("trailing"), "{line}"));
            }
            _ => panic!("{line}"),
        }
    }
}
