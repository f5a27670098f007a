//! Building packets and capture files, and reading what comes of them as short lines.

use etherparse::PacketBuilder;
use midfuzz_capturers::capture::{Capture, Ports, Selection};
use midfuzz_core::recording::Traffic;
use midfuzz_formats::Format;

pub(crate) const RAW_IP: u32 = 101;

/// A TCP connection over IPv4, between two hosts.
#[derive(Clone, Copy)]
pub(crate) struct Wire {
    pub(crate) ports: [u16; 2],
    /// The sequence number of each end's SYN.
    pub(crate) initial: [u32; 2],
}

pub(crate) const WIRE: Wire = Wire { ports: [40000, 7], initial: [1000, 5000] };

impl Wire {
    /// A segment from end 0 or 1. `at` and `received` count from the first byte after the SYN. Flags are letters.
    pub(crate) fn send(&self, by: usize, flags: &str, at: i32, received: i32, payload: &str) -> Vec<u8> {
        let hosts = [[192, 0, 2, 1], [192, 0, 2, 2]];
        let sequence = self.initial[by].wrapping_add_signed(at + i32::from(!flags.contains('S')));
        let mut tcp =
            PacketBuilder::ipv4(hosts[by], hosts[1 - by], 64).tcp(self.ports[by], self.ports[1 - by], sequence, 999);
        for flag in flags.chars() {
            tcp = match flag {
                'S' => tcp.syn(),
                'F' => tcp.fin(),
                'R' => tcp.rst(),
                'P' => tcp.psh(),
                _ => tcp.ack(self.initial[1 - by].wrapping_add_signed(received + 1)),
            };
        }
        let mut packet = Vec::new();
        tcp.write(&mut packet, payload.as_bytes()).unwrap();
        packet
    }

    pub(crate) fn handshake(&self) -> Vec<Vec<u8>> {
        vec![self.send(0, "S", 0, 0, ""), self.send(1, "SA", 0, 0, "")]
    }

    /// A whole connection in which the two ends take turns, the opener first.
    pub(crate) fn turns(&self, turns: &[&str]) -> Vec<Vec<u8>> {
        let (mut packets, mut sent) = (self.handshake(), [0, 0]);
        for (turn, text) in turns.iter().enumerate() {
            packets.push(self.send(turn % 2, "PA", sent[turn % 2], sent[1 - turn % 2], text));
            sent[turn % 2] += text.len() as i32;
        }
        packets.extend([self.send(0, "FA", sent[0], sent[1], ""), self.send(1, "FA", sent[1], sent[0] + 1, "")]);
        packets
    }
}

pub(crate) fn udp(v6: bool, from: u16, to: u16, payload: &str) -> Vec<u8> {
    let ip = if v6 { PacketBuilder::ipv6([1; 16], [1; 16], 64) } else { PacketBuilder::ipv4([1; 4], [1; 4], 64) };
    let mut packet = Vec::new();
    ip.udp(from, to).write(&mut packet, payload.as_bytes()).unwrap();
    packet
}

pub(crate) fn words(big: bool, words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| if big { word.to_be_bytes() } else { word.to_le_bytes() }).collect()
}

/// The packets are a millisecond apart, and no more than `snap` bytes of each are kept.
pub(crate) fn pcap_with(big: bool, nano: bool, link: u32, snap: usize, packets: &[Vec<u8>]) -> Vec<u8> {
    let (magic, tick) = if nano { (0xa1b2_3c4d, 1_000_000) } else { (0xa1b2_c3d4, 1000) };
    let mut file = words(big, &[magic, if big { 0x2_0004 } else { 0x4_0002 }, 0, 0, snap as u32, link]);
    for (nth, packet) in packets.iter().enumerate() {
        let kept = &packet[..packet.len().min(snap)];
        file.extend(words(big, &[9, nth as u32 * tick, kept.len() as u32, packet.len() as u32]));
        file.extend(kept);
    }
    file
}

pub(crate) fn pcap(packets: &[Vec<u8>]) -> Vec<u8> {
    pcap_with(false, false, RAW_IP, 1 << 18, packets)
}

pub(crate) fn select(file: &[u8], format: &str, ports: Ports) -> Selection {
    let capture = Capture::read(file).unwrap();
    assert_eq!(capture.damage(), None);
    capture.select(&Format::load(format, ".".as_ref()).unwrap(), ports).unwrap()
}

/// Each conversation as `c:hello s:hi c. s!`: what a side sent, its close, or its reset. Further channels are numbered.
pub(crate) fn lines(selection: &Selection) -> Vec<String> {
    let line = |found: &midfuzz_capturers::capture::Found| {
        let words = found.recording.events.iter().filter_map(|event| {
            let channel = if event.channel == 0 { String::new() } else { event.channel.to_string() };
            let side = format!("{}{channel}", &event.by.to_string()[..1]);
            Some(match &event.what {
                Traffic::Open { endpoint: 0, .. } => return None,
                Traffic::Open { endpoint, .. } => format!("{side}>{endpoint}"),
                Traffic::Data(bytes) => format!("{side}:{}", String::from_utf8_lossy(bytes).trim_end()),
                Traffic::Close => format!("{side}."),
                Traffic::Reset => format!("{side}!"),
                other => panic!("no capture holds {other:?}"),
            })
        });
        words.collect::<Vec<_>>().join(" ")
    };
    selection.conversations.iter().map(line).collect()
}

/// The conversations of a file that must give no warning.
pub(crate) fn said(file: &[u8]) -> Vec<String> {
    let selection = select(file, "raw", Ports::default());
    assert_eq!(selection.warnings, [""; 0]);
    lines(&selection)
}
