//! Sorting packets into flows: TCP connections, and the datagrams between two UDP ports.

use super::file::Frame;
use super::packet::{Decoder, Skip};
use super::tcp::Connection;
use super::{CaptureError, counted};
use midfuzz_core::codec::Framing;
use midfuzz_core::recording::Traffic;
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

const MAX_FLOWS: usize = 1_000_000;

pub(super) struct Flow {
    pub(super) framing: Framing,
    /// The sender of the first packet, and its receiver. Events name them as 0 and 1.
    pub(super) ends: [SocketAddr; 2],
    /// The end that opened it, where a handshake says so.
    pub(super) opener: Option<usize>,
    pub(super) began: Moment,
    /// Their times never go back.
    pub(super) events: Vec<Event>,
    pub(super) loss: Option<Loss>,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) packet: usize,
    pub(super) micros: u64,
}

pub(super) struct Event {
    pub(super) moment: Moment,
    pub(super) by: usize,
    pub(super) what: Traffic,
}

/// The first bytes of a flow that the capture lacks.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub(super) by: usize,
    pub(super) missing: usize,
    /// The packet that was snapped, or else the one that shows the gap.
    pub(super) packet: usize,
    pub(super) snapped: bool,
    /// How many captured bytes cannot be used because of it.
    pub(super) left_out: usize,
}

impl Flow {
    /// The bytes in its events.
    pub(super) fn size(&self) -> usize {
        self.events.iter().map(|event| if let Traffic::Data(bytes) = &event.what { bytes.len() } else { 0 }).sum()
    }
}

#[derive(Default)]
pub(super) struct Flows {
    decoder: Decoder,
    all: Vec<(Flow, Option<Box<Connection>>)>,
    /// The latest flow between two addresses, by whether it is TCP.
    latest: HashMap<(bool, SocketAddr, SocketAddr), usize>,
    /// How many frames gave no packet, and the first of them.
    skipped: BTreeMap<Skip, (usize, usize)>,
    overflow: Option<usize>,
}

impl Flows {
    pub(super) fn add(&mut self, frame: &Frame) {
        let packet = match self.decoder.decode(frame) {
            Ok(packet) => packet,
            Err(skip) => return self.skipped.entry(skip).or_insert((0, frame.number)).0 += 1,
        };
        let moment = Moment { packet: frame.number, micros: frame.micros };
        let key = (packet.tcp.is_some(), packet.from.min(packet.to), packet.from.max(packet.to));
        let sender = |flow: &Flow| usize::from(flow.ends[0] != packet.from);
        let known = self.latest.get(&key).copied().filter(|&at| match (&self.all[at], packet.tcp) {
            ((flow, Some(connection)), Some(tcp)) => !connection.is_replaced(sender(flow), tcp),
            _ => true,
        });
        if known.is_none() {
            if self.all.len() == MAX_FLOWS {
                return self.overflow = self.overflow.or(Some(frame.number));
            }
            let framing = if packet.tcp.is_some() { Framing::Stream } else { Framing::Datagram };
            let ends = [packet.from, packet.to];
            let flow = Flow { framing, ends, opener: None, began: moment, events: Vec::new(), loss: None };
            self.latest.insert(key, self.all.len());
            self.all.push((flow, packet.tcp.map(|_| Box::default())));
        }
        let at = known.unwrap_or(self.all.len() - 1);
        let (flow, connection) = &mut self.all[at];
        let by = sender(flow);
        if let (Some(connection), Some(tcp)) = (connection, packet.tcp) {
            connection.add(by, moment, tcp, &packet.payload, packet.snapped);
        } else if packet.snapped > 0 {
            let first = Loss { by, missing: packet.snapped, packet: frame.number, snapped: true, left_out: 0 };
            flow.loss.get_or_insert(first).left_out += packet.payload.len();
        } else {
            flow.events.push(Event { moment, by, what: Traffic::Data(packet.payload) });
        }
    }

    /// The flows in the order of their first packets, and a warning for each kind of packet that could not be read.
    pub(super) fn finish(self) -> Result<(Vec<Flow>, Vec<String>), CaptureError> {
        if let Some(packet) = self.overflow {
            let help = "keep those that matter, with `tcpdump -r FILE -w SMALLER port N`";
            return Err(CaptureError(format!("packet {packet} passes the limit of {MAX_FLOWS} flows; {help}")));
        }
        let mut warnings = Vec::new();
        for (skip, (count, first)) in self.skipped {
            let why = match skip {
                Skip::Link(link) => format!(
                    "of link type {link} ({:?}), which midfuzz does not read; capture on Ethernet, loopback or `any`",
                    pcap_file::DataLink::from(link)
                ),
                Skip::Snapped => "snapped too short to read; capture with `tcpdump -s 0`".into(),
                Skip::Malformed => "with a malformed IP, TCP or UDP header".into(),
                Skip::Other => continue,
            };
            warnings.push(format!("left out {}, from packet {first}, {why}", counted(count, "packet")));
        }
        if let count @ 1.. = self.decoder.incomplete() {
            warnings.push(format!("left out {} with fragments missing", counted(count, "IP packet")));
        }
        let finish = |(mut flow, connection): (Flow, Option<Box<Connection>>)| {
            if let Some(connection) = connection {
                flow.opener = connection.opener;
                (flow.events, flow.loss) = connection.finish();
            }
            let mut micros = flow.began.micros;
            for event in &mut flow.events {
                micros = micros.max(event.moment.micros);
                event.moment.micros = micros;
            }
            flow
        };
        Ok((self.all.into_iter().map(finish).collect(), warnings))
    }
}
