//! The packets of a pcap or pcapng file, and what is wrong with a file that is neither.

use super::{CaptureError, MAX_CAPTURE, counted};
use midfuzz_core::Bytes;
use midfuzz_core::text::quote;
use pcap_file::pcap::{PcapParser, PcapTsResolution};
use pcap_file::pcapng::PcapNgParseError;
use pcap_file::pcapng::PcapNgParser;
use pcap_file::pcapng::blocks::{Block, ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK};
use std::error::Error;
use std::io::{ErrorKind, Read};

const PCAPNG: &[u8] = b"\x0a\x0d\x0d\x0a";
/// With times in microseconds, and in nanoseconds.
const PCAP: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];
/// No capturing program keeps more of one packet.
const MAX_PACKET: usize = 128 << 20;

const CONVERT: &str = "convert it with `editcap -F pcapng`";
const UNPACK: &str = "unpack it first";
const FOREIGN: [(&[u8], &str, &str); 10] = [
    (b"snoop\0", "a snoop capture", CONVERT),
    (b"btsnoop\0", "a Bluetooth log", "midfuzz reads TCP and UDP"),
    (b"GMBU", "a Network Monitor capture", CONVERT),
    (b"XCP\0", "a NetXRay capture", CONVERT),
    (b"\x34\xcd\xb2\xa1", "a modified pcap", CONVERT),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with lz4", UNPACK),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"BZh", "compressed with bzip2", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
];

/// One packet, as its link carried it.
pub(super) struct Frame {
    /// From 1, as Wireshark counts.
    pub(super) number: usize,
    pub(super) micros: u64,
    pub(super) link: u32,
    pub(super) bytes: Bytes,
    /// How many more bytes it had on the wire.
    pub(super) snapped: usize,
}

pub(super) fn is_known(head: &[u8]) -> bool {
    head.starts_with(PCAPNG)
        || PCAP.iter().any(|magic| head.starts_with(&magic.to_be_bytes()) || head.starts_with(&magic.to_le_bytes()))
}

/// All of a capture that can be read, and why the rest cannot. Another kind of file is refused at its first bytes.
pub(super) fn fill(source: impl Read) -> Result<(Bytes, Option<CaptureError>), CaptureError> {
    let (mut source, mut bytes) = (source.take(MAX_CAPTURE as u64 + 1), Vec::new());
    let mut read = source.by_ref().take(16).read_to_end(&mut bytes);
    if read.is_ok() {
        if !is_known(&bytes) {
            return Err(foreign(&bytes));
        }
        read = source.read_to_end(&mut bytes);
    }
    if bytes.len() > MAX_CAPTURE {
        let help = "keep the flows that matter, with `tcpdump -r FILE -w SMALLER port N`";
        return Err(CaptureError(format!("the capture is over the limit of {} GiB; {help}", MAX_CAPTURE >> 30)));
    }
    let unread = read.err().map(|error| match error.kind() {
        ErrorKind::UnexpectedEof => format!("the capture is truncated: its gzip ends after {} bytes", bytes.len()),
        _ => format!("the capture cannot be read past byte {}: {error}", bytes.len()),
    });
    Ok((bytes.into(), unread.map(CaptureError)))
}

fn foreign(head: &[u8]) -> CaptureError {
    CaptureError(match FOREIGN.iter().find(|(magic, ..)| head.starts_with(magic)) {
        _ if head.is_empty() => "the file is empty, so it is not a pcap or pcapng capture".into(),
        Some((_, what, help)) => format!("this is not a pcap or pcapng capture: it is {what}; {help}"),
        None => format!(
            "this is not a pcap or pcapng capture: it starts with {}; save one with `tcpdump -w` or Wireshark",
            quote(head, 16)
        ),
    })
}

/// Gives each whole packet to `take`, up to any damage.
pub(super) fn frames(file: &Bytes, take: &mut dyn FnMut(Frame)) -> Result<(), CaptureError> {
    let mut reader = Reader { file, rest: file, packets: 0, take };
    if file.starts_with(PCAPNG) { reader.pcapng() } else { reader.pcap() }
}

struct Reader<'a> {
    file: &'a Bytes,
    /// From the record that is being read.
    rest: &'a [u8],
    packets: usize,
    take: &'a mut dyn FnMut(Frame),
}

impl Reader<'_> {
    fn place(&self) -> String {
        match self.file.len() - self.rest.len() {
            0 => "its header".into(),
            offset => format!("the record at byte {offset}, after {}", counted(self.packets, "whole packet")),
        }
    }

    fn truncated(&self) -> CaptureError {
        CaptureError(format!("the capture is truncated: it ends at byte {}, in {}", self.file.len(), self.place()))
    }

    fn damaged(&self, error: &dyn Error) -> CaptureError {
        let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
        CaptureError(format!("the capture is damaged in {}: {cause}", self.place()))
    }

    fn packet(&mut self, micros: u64, link: u32, bytes: &[u8], on_wire: u32) {
        self.packets += 1;
        let snapped = (on_wire as usize).saturating_sub(bytes.len());
        (self.take)(Frame { number: self.packets, micros, link, bytes: self.file.slice_ref(bytes), snapped });
    }

    /// Records are read raw, because real files break the rules on the snap length and on fractions of a second.
    fn pcap(&mut self) -> Result<(), CaptureError> {
        let parser;
        (self.rest, parser) = PcapParser::new(self.rest).map_err(|_| self.truncated())?;
        let header = parser.header();
        let per_micro = if header.ts_resolution == PcapTsResolution::NanoSecond { 1000 } else { 1 };
        // The upper bits say whether a frame check sequence follows each packet.
        let link = u32::from(header.datalink) & 0xffff;
        while !self.rest.is_empty() {
            let (rest, packet) = parser.next_raw_packet(self.rest).map_err(|error| match error {
                pcap_file::pcap::PcapParseError::IncompleteBuffer(size, _) if size > MAX_PACKET => {
                    self.damaged(&CaptureError(format!("it claims a packet of {size} bytes")))
                }
                _ => self.truncated(),
            })?;
            let micros = u64::from(packet.ts_sec) * 1_000_000 + u64::from(packet.ts_frac / per_micro);
            self.packet(micros, link, &packet.data, packet.orig_len);
            self.rest = rest;
        }
        Ok(())
    }

    fn pcapng(&mut self) -> Result<(), CaptureError> {
        let refuse = |reader: &Self, error| match error {
            PcapNgParseError::IncompleteBuffer(..) => reader.truncated(),
            error => reader.damaged(&error),
        };
        let (mut parser, mut micros);
        (self.rest, parser) = PcapNgParser::new(self.rest).map_err(|error| refuse(self, error))?;
        micros = 0;
        while !self.rest.is_empty() {
            let (rest, raw) = parser.next_raw_block(self.rest).map_err(|error| refuse(self, error))?;
            if [ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK].contains(&raw.type_) {
                let block = raw.try_into_block(parser.state()).map_err(|error| self.damaged(&error))?;
                let (interface, time, data, on_wire) = match &block {
                    Block::EnhancedPacket(it) => (it.interface_id, Some(it.timestamp), &it.data, it.original_len),
                    Block::Packet(it) => (it.interface_id.into(), Some(it.timestamp), &it.data, it.original_len),
                    Block::SimplePacket(it) => (0, None, &it.data, it.original_len),
                    _ => unreachable!("only packet blocks are decoded"),
                };
                let Some(interface) = parser.interfaces().get(interface as usize) else {
                    return Err(self.damaged(&CaptureError("no block describes the packet's interface".into())));
                };
                micros = time.map_or(micros, |time| time.as_micros().try_into().unwrap_or(u64::MAX));
                // A simple packet block does not say where its padding starts.
                let data = if time.is_none() { &data[..data.len().min(on_wire as usize)] } else { &data[..] };
                self.packet(micros, interface.linktype.into(), data, on_wire);
            }
            self.rest = rest;
        }
        Ok(())
    }
}
