//! Packet captures as recordings. `file` gives the packets of a pcap or pcapng file, `packet` takes off their headers,
//! `tcp` puts streams in order, and `select` picks the flows of one protocol. Nothing here opens a socket, and no
//! address leaves this module.

mod file;
mod flows;
mod packet;
mod pieces;
mod select;
mod tcp;

pub use select::{Found, Ports, Selection};

use flate2::read::MultiGzDecoder;
use flows::{Flow, Flows};
use std::io::Read;

/// The most bytes of a capture, after any gzip is undone.
const MAX_CAPTURE: usize = 1 << 30;
const GZIP: &[u8] = b"\x1f\x8b";

/// The TCP and UDP flows of one capture file.
pub struct Capture {
    flows: Vec<Flow>,
    warnings: Vec<String>,
    damage: Option<CaptureError>,
}

/// Why a capture cannot be used. It reads well after the file's name and a colon.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct CaptureError(String);

impl Capture {
    /// Whether a file that starts with these bytes is a capture, gzipped or not.
    pub fn starts(head: &[u8]) -> bool {
        let mut magic = [0; 4];
        file::is_known(head) || (MultiGzDecoder::new(head).read_exact(&mut magic).is_ok() && file::is_known(&magic))
    }

    /// A file that is damaged after some whole packets gives those, and its [`damage`](Capture::damage).
    pub fn read(mut source: impl Read) -> Result<Capture, CaptureError> {
        let mut head = Vec::new();
        source.by_ref().take(2).read_to_end(&mut head).map_err(|error| CaptureError(error.to_string()))?;
        let source = head.chain(source);
        let (bytes, unread) = if head == GZIP { file::fill(MultiGzDecoder::new(source))? } else { file::fill(source)? };
        let mut flows = Flows::default();
        let read = file::frames(&bytes, &mut |frame| flows.add(&frame));
        let damage = unread.or(read.err());
        let (flows, warnings) = flows.finish()?;
        if flows.iter().all(|flow| flow.size() == 0 && flow.loss.is_none()) {
            let why: String = warnings.iter().map(|warning| format!("; {warning}")).collect();
            return Err(damage.unwrap_or(CaptureError(format!("the capture holds no TCP or UDP data{why}"))));
        }
        Ok(Capture { flows, warnings, damage })
    }

    /// Why the file could not be read to its end.
    pub fn damage(&self) -> Option<&CaptureError> {
        self.damage.as_ref()
    }
}

fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
