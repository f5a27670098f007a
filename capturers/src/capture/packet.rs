//! From a frame to the TCP segment or UDP datagram in it: link headers, IP and its fragments. Checksums are not
//! checked, since a capture on the sending host is taken before the network card fills them in.

use super::file::Frame;
use super::pieces::Pieces;
use etherparse::{IpNumber, Ipv6ExtensionSlice, LaxIpSlice, TcpSlice, UdpHeaderSlice};
use midfuzz_core::Bytes;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

/// Fragments further apart than this belong to different packets, though they have the same id.
const FRAGMENT_MICROS: u64 = 60_000_000;

pub(super) struct Packet {
    pub(super) from: SocketAddr,
    pub(super) to: SocketAddr,
    /// `None` for UDP.
    pub(super) tcp: Option<Tcp>,
    pub(super) payload: Bytes,
    /// How much of the payload the capture lacks.
    pub(super) snapped: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Tcp {
    pub(super) sequence: u32,
    pub(super) acknowledged: Option<u32>,
    pub(super) syn: bool,
    pub(super) fin: bool,
    pub(super) rst: bool,
    pub(super) push: bool,
}

/// Why a frame gives no packet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Skip {
    Link(u32),
    /// The snap length ends within the headers, or within a fragment.
    Snapped,
    Malformed,
    /// It is of another protocol, or a fragment that waits for the others.
    Other,
}

#[derive(Default)]
pub(super) struct Decoder {
    fragments: HashMap<(IpAddr, IpAddr, u32, IpNumber), Fragments>,
    abandoned: usize,
}

#[derive(Default)]
struct Fragments {
    micros: u64,
    pieces: Pieces<()>,
    held: usize,
    size: Option<usize>,
}

impl Decoder {
    /// How many packets lack some of their fragments.
    pub(super) fn incomplete(&self) -> usize {
        self.abandoned + self.fragments.len()
    }

    pub(super) fn decode(&mut self, frame: &Frame) -> Result<Packet, Skip> {
        let unreadable = if frame.snapped > 0 { Skip::Snapped } else { Skip::Malformed };
        let network = network(frame.link, &frame.bytes)?.ok_or(unreadable)?;
        let (ip, _) = LaxIpSlice::from_slice(network).map_err(|_| unreadable)?;
        let (from, to, protocol) = (ip.source_addr(), ip.destination_addr(), ip.payload_ip_number());
        if protocol != IpNumber::TCP && protocol != IpNumber::UDP {
            return Err(Skip::Other);
        }
        let (stated, header, fragment) = match &ip {
            LaxIpSlice::Ipv4(ip) => {
                let it = ip.header();
                (it.total_len(), 0, Some((it.identification().into(), it.fragments_offset(), it.more_fragments())))
            }
            LaxIpSlice::Ipv6(ip) => {
                let fragment = ip.extensions().clone().into_iter().find_map(|extension| match extension {
                    Ipv6ExtensionSlice::Fragment(it) => {
                        Some((it.identification(), it.fragment_offset(), it.more_fragments()))
                    }
                    _ => None,
                });
                (ip.header().payload_length(), 40, fragment)
            }
        };
        // Segmentation offload leaves the length at zero.
        let snapped =
            if stated == 0 { frame.snapped } else { (usize::from(stated) + header).saturating_sub(network.len()) };
        let mut body = frame.bytes.slice_ref(ip.payload().payload);
        if let Some((id, offset, more)) = fragment.filter(|_| ip.is_fragmenting_payload()) {
            if snapped > 0 {
                return Err(unreadable);
            }
            let start = 8 * usize::from(offset.value());
            body = self.join((from, to, id, protocol), frame.micros, start, &body, more).ok_or(Skip::Other)?;
        }
        let (ports, tcp, payload) = if protocol == IpNumber::TCP {
            let it = TcpSlice::from_slice(&body).map_err(|_| unreadable)?;
            let (sequence, acknowledged) = (it.sequence_number(), it.ack().then(|| it.acknowledgment_number()));
            let tcp = Tcp { sequence, acknowledged, syn: it.syn(), fin: it.fin(), rst: it.rst(), push: it.psh() };
            ((it.source_port(), it.destination_port()), Some(tcp), body.slice_ref(it.payload()))
        } else {
            let it = UdpHeaderSlice::from_slice(&body).map_err(|_| unreadable)?;
            let end = Some(usize::from(it.length())).filter(|end| (8..body.len()).contains(end));
            ((it.source_port(), it.destination_port()), None, body.slice(8..end.unwrap_or(body.len())))
        };
        Ok(Packet { from: (from, ports.0).into(), to: (to, ports.1).into(), tcp, payload, snapped })
    }

    /// The whole payload, once this fragment completes it.
    fn join(
        &mut self,
        key: (IpAddr, IpAddr, u32, IpNumber),
        micros: u64,
        start: usize,
        bytes: &Bytes,
        more: bool,
    ) -> Option<Bytes> {
        let all = self.fragments.entry(key).or_insert_with(|| Fragments { micros, ..Fragments::default() });
        if micros.abs_diff(all.micros) > FRAGMENT_MICROS {
            *all = Fragments { micros, ..Fragments::default() };
            self.abandoned += 1;
        }
        all.held += all.pieces.insert(start as i64, bytes, ());
        all.size = all.size.or((!more).then_some(start + bytes.len()));
        let size = all.size.filter(|size| all.held >= *size)?;
        let mut whole = Vec::with_capacity(size);
        for (at, piece, ()) in self.fragments.remove(&key)?.pieces.iter() {
            if at as usize == whole.len() {
                whole.extend_from_slice(piece);
            }
        }
        self.abandoned += usize::from(whole.len() < size);
        (whole.len() >= size).then(|| Bytes::from(whole).slice(..size))
    }
}

/// The IP packet in a frame. `None` if the frame ends before it.
fn network(link: u32, frame: &[u8]) -> Result<Option<&[u8]>, Skip> {
    // Where the EtherType is, and where the header ends.
    let (at, end) = match link {
        1 => (12, 14),
        // Linux's "any" device, versions 1 and 2.
        113 => (14, 16),
        276 => (0, 20),
        // BSD loopback. Its address family differs by system and byte order, so IP's own version decides.
        0 | 108 => return Ok(frame.get(4..)),
        // Raw IP: either version, its numbers on some BSDs, and one version.
        101 | 12 | 14 | 228 | 229 => return Ok(Some(frame)),
        9 | 50 => return ppp(frame.strip_prefix(b"\xff\x03").unwrap_or(frame)),
        _ => return Err(Skip::Link(link)),
    };
    let (mut kind, mut rest) = (frame.get(at..at + 2), frame.get(end..));
    while let (Some(&[high, low]), Some(inner)) = (kind, rest) {
        match u16::from_be_bytes([high, low]) {
            0x0800 | 0x86dd => return Ok(rest),
            // VLAN tags.
            0x8100 | 0x88a8 | 0x9100 => (kind, rest) = (inner.get(2..4), inner.get(4..)),
            // A PPPoE session.
            0x8864 => return ppp(inner.get(6..).unwrap_or_default()),
            // MPLS labels, the last of which is marked.
            0x8847 => {
                let last = inner.chunks_exact(4).position(|label| label[2] & 1 == 1);
                return Ok(last.map(|last| &inner[4 * last + 4..]));
            }
            _ => return Err(Skip::Other),
        }
    }
    Ok(None)
}

fn ppp(frame: &[u8]) -> Result<Option<&[u8]>, Skip> {
    match frame {
        [0, 0x21 | 0x57, ip @ ..] | [0x21 | 0x57, ip @ ..] => Ok(Some(ip)),
        _ => Err(Skip::Other),
    }
}
