//! Computing checksums and digests.

use midfuzz_core::codec::{Checksum, Mix};
use midfuzz_core::tree::Value;
use sha2::Digest;

pub(crate) struct Summer {
    pub(crate) algorithm: Checksum,
    pub(crate) bits: u32,
    /// For a CRC. The `crc` crate takes only parameters that are known when it is compiled.
    table: Vec<u64>,
}

impl Summer {
    pub(crate) fn new(algorithm: Checksum, bits: u32) -> Summer {
        let mut table = Vec::new();
        if let Checksum::Crc { width, poly, .. } = algorithm {
            // The register is kept at the top of 64 bits, so that one table serves every width.
            let step = |register: u64, _| register << 1 ^ ((register >> 63) * (poly << (64 - width)));
            table.extend((0..256).map(|byte| (0..8).fold(byte << 56, step)));
        }
        Summer { algorithm, bits, table }
    }

    /// An integer, or the bytes of a digest. `None` for an algorithm that is not known here.
    pub(crate) fn sum(&self, bytes: &[u8]) -> Option<Value> {
        let digest = |digest: &[u8]| Some(Value::Bytes(digest.to_vec().into()));
        let sum = match self.algorithm {
            Checksum::Crc { width, init, reflect_in, reflect_out, xor_out, .. } => {
                let register = bytes.iter().fold(init << (64 - width), |register, &byte| {
                    let byte = if reflect_in { byte.reverse_bits() } else { byte };
                    register << 8 ^ self.table[usize::from((register >> 56) as u8 ^ byte)]
                });
                xor_out ^ if reflect_out { register.reverse_bits() } else { register >> (64 - width) }
            }
            Checksum::Internet => {
                let word = |pair: &[u8]| u64::from(u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]));
                !(0..4).fold(bytes.chunks(2).map(word).sum(), |sum: u64, _| (sum & 0xffff) + (sum >> 16))
            }
            Checksum::Sum { negate } => {
                let sum: u64 = bytes.iter().copied().map(u64::from).sum();
                if negate { sum.wrapping_neg() } else { sum }
            }
            Checksum::Xor => bytes.iter().fold(0, |sum, byte| sum ^ byte).into(),
            Checksum::Rolling { init, factor, mix, xor_out } => {
                let step = |sum: u64, byte: u64| match mix {
                    Mix::XorFirst => (sum ^ byte).wrapping_mul(factor),
                    Mix::Xor => sum.wrapping_mul(factor) ^ byte,
                    _ => sum.wrapping_mul(factor).wrapping_add(byte),
                };
                xor_out ^ bytes.iter().copied().map(u64::from).fold(init, step)
            }
            Checksum::WordSum { little, negate } => {
                let sum = words(bytes, self.bits.div_ceil(8), little).fold(0, u64::wrapping_add);
                if negate { sum.wrapping_neg() } else { sum }
            }
            Checksum::Fletcher { modulus } => {
                let modulus = u64::from(modulus);
                let step = |(low, high), word| ((low + word) % modulus, (high + low + word) % modulus);
                let (low, high) = words(bytes, self.bits / 16, true).fold((0, 0), step);
                high << (self.bits / 2) | low
            }
            Checksum::Adler32 => adler2::adler32_slice(bytes).into(),
            Checksum::Sha1 => return digest(&sha1::Sha1::digest(bytes)),
            Checksum::Sha256 => return digest(&sha2::Sha256::digest(bytes)),
            Checksum::Sha384 => return digest(&sha2::Sha384::digest(bytes)),
            Checksum::Sha512 => return digest(&sha2::Sha512::digest(bytes)),
            _ => return None,
        };
        Some(Value::Int(i128::from(sum) & ((1 << self.bits) - 1)))
    }
}

/// The last word is padded with zeros.
fn words(bytes: &[u8], size: u32, little: bool) -> impl Iterator<Item = u64> {
    let shift = move |at: u32| 8 * if little { at } else { size - 1 - at };
    bytes.chunks(size as usize).map(move |word| (0..).zip(word).map(|(at, &byte)| u64::from(byte) << shift(at)).sum())
}
