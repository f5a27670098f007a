//! Transcripts as a capture on loopback. The payloads are exact; the packets around them are made up.

use etherparse::{PacketBuilder, PacketBuilderStep, TcpHeader, TcpOptionElement};
use midfuzz_core::Side;
use midfuzz_core::codec::Framing;
use midfuzz_core::outcome::{Entry, Happened, Transcript};
use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionBlock;
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

const SEGMENT: u16 = 16384;
/// The largest payloads of UDP. A socket refuses more, so such a message never was on the wire.
const MAX_DATAGRAM_V4: usize = 65507;
const MAX_DATAGRAM_V6: usize = 65527;
const FIRST_CLIENT_PORT: u16 = 49152;
/// For an address with no port. Wireshark ties no protocol to it, or to those just after it.
const FIRST_UNKNOWN_PORT: u16 = 41000;

struct Channel {
    framing: Framing,
    v6: bool,
    /// These three are indexed by side.
    ports: [u16; 2],
    sequence: [u32; 2],
    closed: [bool; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Syn,
    Ack,
    Push,
    Fin,
    Reset,
}

struct Capture {
    writer: PcapNgWriter<Vec<u8>>,
    micros: u64,
    /// For the next packet.
    comment: Option<&'static str>,
}

pub(super) fn write(transcripts: &[Transcript], addresses: &[String]) -> io::Result<Vec<u8>> {
    let mut writer = PcapNgWriter::new(Vec::new()).map_err(io::Error::other)?;
    writer.write_pcapng_block(InterfaceDescriptionBlock::new(DataLink::ETHERNET, 0)).map_err(io::Error::other)?;
    let (mut capture, mut opened) = (Capture { writer, micros: 0, comment: None }, 0);
    for transcript in transcripts {
        let (mut channels, start) = (HashMap::new(), capture.micros);
        for entry in &transcript.entries {
            capture.micros = capture.micros.max(start.saturating_add(entry.micros));
            if let Happened::Opened { endpoint, framing } = entry.what
                && endpoint != midfuzz_core::codec::HOOKS
            {
                channels.insert(entry.channel, Channel::new(framing, addresses, endpoint, opened));
                opened += 1;
            }
            if let Some(channel) = channels.get_mut(&entry.channel) {
                capture.entry(channel, entry)?;
            }
        }
    }
    Ok(capture.writer.into_inner())
}

/// The port in an address such as `tcp://127.0.0.1:1883`.
pub(super) fn port(address: &str) -> Option<u16> {
    address.trim_end_matches('/').rsplit_once(':')?.1.parse().ok()
}

impl Channel {
    fn new(framing: Framing, addresses: &[String], endpoint: usize, opened: u32) -> Channel {
        let address = addresses.get(endpoint).map_or("", String::as_str);
        let server = port(address).unwrap_or(FIRST_UNKNOWN_PORT + (endpoint % 100) as u16);
        let client = FIRST_CLIENT_PORT + (opened % 16384) as u16;
        let ports = [if client == server { FIRST_CLIENT_PORT - 1 } else { client }, server];
        let sequence = [1, 2].map(|side| (side << 28) + opened % (1 << 28));
        Channel { framing, v6: address.contains('['), ports, sequence, closed: [false; 2] }
    }

    fn ip(&self) -> PacketBuilderStep<etherparse::IpHeaders> {
        let (link, v4, v6) =
            (PacketBuilder::ethernet2([0; 6], [0; 6]), Ipv4Addr::LOCALHOST.octets(), Ipv6Addr::LOCALHOST.octets());
        if self.v6 { link.ipv6(v6, v6, 64) } else { link.ipv4(v4, v4, 64) }
    }
}

impl Capture {
    fn entry(&mut self, channel: &mut Channel, entry: &Entry) -> io::Result<()> {
        let by = entry.by;
        self.comment = matches!(entry.what, Happened::Said { edited: true, .. }).then_some("changed by midfuzz");
        match (channel.framing, &entry.what) {
            (Framing::Datagram, Happened::Said { bytes, .. }) => self.datagram(channel, by, bytes),
            (Framing::Datagram, _) | (_, Happened::Upgraded(_)) => Ok(()),
            (Framing::Stream, Happened::Opened { .. }) => {
                self.segment(channel, Side::Client, Flag::Syn, &[])?;
                self.segment(channel, Side::Server, Flag::Syn, &[])?;
                self.segment(channel, Side::Client, Flag::Ack, &[])
            }
            (Framing::Stream, Happened::Said { bytes, .. }) => bytes.chunks(SEGMENT.into()).try_for_each(|part| {
                self.segment(channel, by, Flag::Push, part)?;
                self.segment(channel, by.other(), Flag::Ack, &[])
            }),
            (Framing::Stream, Happened::Closed) if channel.closed[by as usize] => Ok(()),
            (Framing::Stream, Happened::Closed) => {
                channel.closed[by as usize] = true;
                self.segment(channel, by, Flag::Fin, &[])?;
                self.segment(channel, by.other(), Flag::Ack, &[])
            }
            (Framing::Stream, Happened::Reset) => self.segment(channel, by, Flag::Reset, &[]),
        }
    }

    fn datagram(&mut self, channel: &Channel, by: Side, payload: &[u8]) -> io::Result<()> {
        if payload.len() > if channel.v6 { MAX_DATAGRAM_V6 } else { MAX_DATAGRAM_V4 } {
            return Ok(());
        }
        let mut packet = Vec::new();
        let udp = channel.ip().udp(channel.ports[by as usize], channel.ports[by.other() as usize]);
        udp.write(&mut packet, payload).map_err(io::Error::other)?;
        self.packet(&packet)
    }

    fn segment(&mut self, channel: &mut Channel, by: Side, flag: Flag, payload: &[u8]) -> io::Result<()> {
        let (from, to) = (by as usize, by.other() as usize);
        let mut tcp = TcpHeader::new(channel.ports[from], channel.ports[to], channel.sequence[from], u16::MAX);
        (tcp.syn, tcp.psh, tcp.fin, tcp.rst) =
            (flag == Flag::Syn, flag == Flag::Push, flag == Flag::Fin, flag == Flag::Reset);
        if !(tcp.syn && by == Side::Client) {
            (tcp.ack, tcp.acknowledgment_number) = (true, channel.sequence[to]);
        }
        if tcp.syn {
            tcp.set_options(&[TcpOptionElement::MaximumSegmentSize(SEGMENT)]).map_err(io::Error::other)?;
        }
        let used = payload.len() as u32 + u32::from(tcp.syn || tcp.fin);
        channel.sequence[from] = channel.sequence[from].wrapping_add(used);
        let mut packet = Vec::new();
        channel.ip().tcp_header(tcp).write(&mut packet, payload).map_err(io::Error::other)?;
        self.packet(&packet)
    }

    fn packet(&mut self, packet: &[u8]) -> io::Result<()> {
        let comment = self.comment.take().map(|text| EnhancedPacketOption::Common(CommonOption::Comment(text.into())));
        let block = EnhancedPacketBlock {
            interface_id: 0,
            timestamp: Duration::from_micros(self.micros),
            original_len: packet.len() as u32,
            data: packet.into(),
            options: comment.into_iter().collect(),
        };
        self.micros = self.micros.saturating_add(1);
        self.writer.write_pcapng_block(block).map(drop).map_err(io::Error::other)
    }
}
