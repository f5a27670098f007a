//! Compressing and spelling out the content of a transform, and undoing that.

use super::stuffing;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use flate2::{Compression, bufread};
use midfuzz_core::format::Coding;
use std::io::Read;

pub(crate) const CODINGS: &[(&str, Coding)] = &[
    ("zlib", Coding::Zlib),
    ("deflate", Coding::Deflate),
    ("gzip", Coding::Gzip),
    ("base64", Coding::Base64),
    ("base64url", Coding::Base64Url),
    ("hex", Coding::Hex),
    ("upper-hex", Coding::UpperHex),
    ("xor", Coding::Xor),
    ("rotate", Coding::Rotate),
    ("escape", Coding::Escape),
    ("cobs", Coding::Cobs),
];

pub(crate) fn name(coding: Coding) -> &'static str {
    CODINGS.iter().find(|(_, known)| *known == coding).map_or("", |(name, _)| name)
}

/// The content of `coded`. Inflating stops once it has passed `limit`.
pub(crate) fn decode(coding: Coding, key: &[u8], mut coded: &[u8], limit: usize) -> Result<Vec<u8>, String> {
    let unpadded = &coded[..coded.len() - coded.iter().rev().take_while(|&&byte| byte == b'=').count()];
    let reader: Box<dyn Read> = match coding {
        Coding::Zlib => Box::new(bufread::ZlibDecoder::new(&mut coded)),
        Coding::Deflate => Box::new(bufread::DeflateDecoder::new(&mut coded)),
        Coding::Gzip => Box::new(bufread::GzDecoder::new(&mut coded)),
        Coding::Base64 => return STANDARD.decode(coded).map_err(|error| error.to_string()),
        Coding::Base64Url => return URL_SAFE_NO_PAD.decode(unpadded).map_err(|error| error.to_string()),
        Coding::Xor => return Ok(xor(key, coded)),
        Coding::Rotate => return Ok(rotate(key, coded, u8::rotate_left)),
        Coding::Escape => return stuffing::unescape(key, coded).ok_or_else(|| "an escape stands for no byte".into()),
        Coding::Cobs => return stuffing::uncobs(coded).ok_or_else(|| "a block does not fit".into()),
        Coding::Hex | Coding::UpperHex => return unhex(coded).ok_or_else(|| "expected pairs of hex digits".into()),
    };
    let mut content = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut content).map_err(|error| error.to_string())?;
    if coded.is_empty() || content.len() > limit { Ok(content) } else { Err("bytes follow the compressed data".into()) }
}

pub(crate) fn encode(coding: Coding, key: &[u8], content: &[u8]) -> Vec<u8> {
    let level = Compression::fast();
    let mut reader: Box<dyn Read> = match coding {
        Coding::Zlib => Box::new(bufread::ZlibEncoder::new(content, level)),
        Coding::Deflate => Box::new(bufread::DeflateEncoder::new(content, level)),
        Coding::Gzip => Box::new(bufread::GzEncoder::new(content, level)),
        Coding::Base64 => return STANDARD.encode(content).into(),
        Coding::Base64Url => return URL_SAFE_NO_PAD.encode(content).into(),
        Coding::Xor => return xor(key, content),
        Coding::Rotate => return rotate(key, content, u8::rotate_right),
        Coding::Escape => return stuffing::escape(key, content),
        Coding::Cobs => return stuffing::cobs(content),
        Coding::Hex | Coding::UpperHex => return hex(content, coding == Coding::UpperHex),
    };
    let mut coded = Vec::new();
    reader.read_to_end(&mut coded).expect("compressing from memory to memory cannot fail");
    coded
}

/// An empty key changes nothing.
fn xor(key: &[u8], bytes: &[u8]) -> Vec<u8> {
    bytes.iter().zip(key.iter().cycle().chain(std::iter::repeat(&0))).map(|(byte, key)| byte ^ key).collect()
}

fn rotate(key: &[u8], bytes: &[u8], turn: fn(u8, u32) -> u8) -> Vec<u8> {
    bytes.iter().map(|&byte| turn(byte, key.first().map_or(0, |&bits| bits.into()))).collect()
}

pub(crate) fn hex(bytes: &[u8], upper: bool) -> Vec<u8> {
    let digits = if upper { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|digit| digits[usize::from(digit)]).collect()
}

fn unhex(text: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    text.chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8)).collect()
}
