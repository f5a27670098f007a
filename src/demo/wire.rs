//! Locker's frames: `LK`, a type, the body's length in two bytes, the body, and a CRC-32 of all that.

pub(super) const LOGIN: u8 = 0x01;
pub(super) const LIST: u8 = 0x02;
pub(super) const READ: u8 = 0x03;
pub(super) const SEARCH: u8 = 0x04;
pub(super) const SET: u8 = 0x05;
pub(super) const RESERVE: u8 = 0x06;
pub(super) const WELCOME: u8 = 0x81;
pub(super) const DATA: u8 = 0x82;
pub(super) const DONE: u8 = 0x83;
pub(super) const ERROR: u8 = 0x84;

/// The tags of the items in a SET.
pub(super) const LABEL: u8 = 1;
pub(super) const GROUP: u8 = 2;

const MAGIC: &[u8] = b"LK";
const CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) kind: u8,
    pub(super) body: Vec<u8>,
}

/// The body of an ERROR.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    BadFrame = 1,
    Malformed = 2,
    Denied = 3,
    NotFound = 4,
    TooLarge = 5,
}

impl Frame {
    pub(super) fn new(kind: u8, parts: &[&[u8]]) -> Frame {
        Frame { kind, body: parts.concat() }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &[self.kind], &counted(&self.body)].concat();
        bytes.extend(CRC.checksum(&bytes).to_be_bytes());
        bytes
    }

    /// Takes a frame from the front of `input`, if all of it has come.
    pub(super) fn take(input: &mut Vec<u8>) -> Result<Option<Frame>, Refusal> {
        if input.iter().zip(MAGIC).any(|(byte, magic)| byte != magic) {
            return Err(Refusal::BadFrame);
        }
        let Some(&[_, _, kind, high, low]) = input.first_chunk() else { return Ok(None) };
        let end = 5 + usize::from(u16::from_be_bytes([high, low]));
        let Some(crc) = input.get(end..end + 4) else { return Ok(None) };
        if crc != CRC.checksum(&input[..end]).to_be_bytes() {
            return Err(Refusal::BadFrame);
        }
        let body = input[5..end].to_vec();
        input.drain(..end + 4);
        Ok(Some(Frame { kind, body }))
    }
}

impl From<Refusal> for Frame {
    fn from(refusal: Refusal) -> Frame {
        Frame::new(ERROR, &[&[refusal as u8]])
    }
}

/// Bytes after their length, which takes two.
pub(super) fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// What is left to read of a body.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Refusal> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Refusal::Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(super) fn counted(&mut self) -> Result<&'a [u8], Refusal> {
        let length = u16::from_be_bytes(self.array()?);
        self.0.split_off(..usize::from(length)).ok_or(Refusal::Malformed)
    }
}
