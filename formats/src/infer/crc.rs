//! The checksum algorithms that are tried, and working out the parameters of one that is in no catalogue.

use crate::codec::checksum::Summer;
use crate::mfdl::leaves::ALGORITHMS;
use midfuzz_core::codec::{Checksum, Mix};
use midfuzz_core::tree::Value;
use std::rc::Rc;

macro_rules! catalogue {
    ($($entry:ident)*) => {
        [$({
            let crc::Algorithm { width, poly, init, refin, refout, xorout, .. } = crc::$entry;
            let (poly, init, xor_out) = (poly as u64, init as u64, xorout as u64);
            Checksum::Crc { width, poly, init, reflect_in: refin, reflect_out: refout, xor_out }
        }),*]
    };
}

const CATALOGUE: &[Checksum] = &catalogue!(
    CRC_8_AUTOSAR CRC_8_BLUETOOTH CRC_8_CDMA2000 CRC_8_DARC CRC_8_DVB_S2 CRC_8_GSM_A CRC_8_GSM_B CRC_8_HITAG
    CRC_8_I_432_1 CRC_8_I_CODE CRC_8_LTE CRC_8_MIFARE_MAD CRC_8_NRSC_5 CRC_8_OPENSAFETY CRC_8_ROHC CRC_8_SAE_J1850
    CRC_8_TECH_3250 CRC_8_WCDMA CRC_16_CDMA2000 CRC_16_CMS CRC_16_DDS_110 CRC_16_DECT_R CRC_16_DECT_X CRC_16_EN_13757
    CRC_16_GENIBUS CRC_16_GSM CRC_16_ISO_IEC_14443_3_A CRC_16_LJ1200 CRC_16_M17 CRC_16_MAXIM_DOW CRC_16_MCRF4XX
    CRC_16_NRSC_5 CRC_16_OPENSAFETY_A CRC_16_OPENSAFETY_B CRC_16_PROFIBUS CRC_16_RIELLO CRC_16_SPI_FUJITSU
    CRC_16_T10_DIF CRC_16_TELEDISK CRC_16_TMS37157 CRC_16_UMTS CRC_16_USB CRC_24_BLE CRC_24_FLEXRAY_A CRC_24_FLEXRAY_B
    CRC_24_INTERLAKEN CRC_24_LTE_A CRC_24_LTE_B CRC_24_OPENPGP CRC_24_OS_9 CRC_32_AIXM CRC_32_AUTOSAR CRC_32_BASE91_D
    CRC_32_BZIP2 CRC_32_CD_ROM_EDC CRC_32_CKSUM CRC_32_JAMCRC CRC_32_MEF CRC_32_XFER CRC_64_ECMA_182 CRC_64_GO_ISO
    CRC_64_MS CRC_64_REDIS CRC_64_WE
);

/// An algorithm, and how much less likely it is than a usual one, in about bits.
pub(super) type Known = (Rc<Summer>, i32);

pub(super) fn known() -> Vec<Known> {
    let mut all = Vec::new();
    let mut add = |algorithm, bits, doubt| all.push((Rc::new(Summer::new(algorithm, bits)), doubt));
    for &(algorithm, usual) in ALGORITHMS.iter().filter_map(|(_, known)| known.as_ref()) {
        let other_widths: &[u32] = match algorithm {
            Checksum::Rolling { factor: 1, .. } => continue,
            Checksum::Sum { .. } => &[16, 32],
            Checksum::WordSum { .. } => &[32],
            Checksum::Rolling { .. } | Checksum::Crc { width: 32, reflect_in: true, .. } => &[16, 8],
            _ => &[],
        };
        let doubt = i32::from(matches!(algorithm, Checksum::Rolling { .. } | Checksum::WordSum { .. }));
        add(algorithm, usual, doubt);
        other_widths.iter().for_each(|&bits| add(algorithm, bits, if bits < usual { 3 } else { doubt }));
    }
    for &algorithm in CATALOGUE {
        if let Checksum::Crc { width, .. } = algorithm {
            add(algorithm, width.into(), 2);
        }
    }
    for bits in [8, 16, 32] {
        let rolling = |init, factor, mix, xor_out| Checksum::Rolling { init, factor, mix, xor_out };
        add(rolling(0, 1, Mix::Add, ones(bits)), bits, 1);
        add(rolling(0, 31, Mix::Add, 0), bits, 3);
        add(rolling(0, 65599, Mix::Add, 0), bits, 3);
        add(rolling(5381, 33, Mix::Xor, 0), bits, 3);
    }
    for width in [16, 32] {
        // The xor of words, which for a whole number of them is this CRC.
        add(crc(width, 1, false, 0, 0), width, 3);
    }
    let fnv =
        Checksum::Rolling { init: 0xcbf2_9ce4_8422_2325, factor: 0x100_0000_01b3, mix: Mix::XorFirst, xor_out: 0 };
    add(fnv, 64, 2);
    all
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

fn crc(width: u32, poly: u64, reflect: bool, init: u64, xor_out: u64) -> Checksum {
    Checksum::Crc { width: width as u8, poly, init, reflect_in: reflect, reflect_out: reflect, xor_out }
}

pub(super) fn value(summer: &Summer, bytes: &[u8]) -> Option<u64> {
    if let Value::Int(sum) = summer.sum(bytes)? { Some(sum as u64) } else { None }
}

/// Covered bytes, and their checksum.
pub(super) type Example = (Vec<u8>, u64);

/// Sums and an xor with the seeds that fit the first example, if they fit the second too. Each with its free bits.
pub(super) fn seeded(examples: &[Example], bits: u32) -> Vec<Known> {
    let [(bytes, first), (other, second), ..] = examples else { return Vec::new() };
    let sum: u64 = bytes.iter().copied().map(u64::from).sum();
    let xor = u64::from(bytes.iter().fold(0, |sum, byte| sum ^ byte));
    let rolling = |init: u64, mix, xor_out| Checksum::Rolling { init: init & ones(bits), factor: 1, mix, xor_out };
    let all = [
        rolling(first.wrapping_sub(sum), Mix::Add, 0),
        rolling((!first).wrapping_sub(sum), Mix::Add, ones(bits)),
        rolling(0, Mix::Add, (first ^ sum) & ones(bits)),
        rolling(first ^ xor, Mix::Xor, 0),
    ];
    let summers = all[..if bits == 8 { 4 } else { 3 }].iter().map(|algorithm| Summer::new(*algorithm, bits));
    summers.filter(|it| value(it, other) == Some(*second)).map(|it| (Rc::new(it), bits as i32 + 1)).collect()
}

/// A polynomial over GF(2), low word first, with no zero word at its top.
#[derive(Clone, Default, PartialEq)]
struct Polynomial(Vec<u64>);

impl Polynomial {
    /// The bytes and then their checksum, as a CRC's register sees them.
    fn of((bytes, sum): &Example, bits: u32, reflect: bool) -> Polynomial {
        let sum = if reflect { sum.reverse_bits() >> (64 - bits) } else { *sum };
        let mut polynomial = Polynomial::default();
        polynomial.add(&[sum], 0);
        for (at, &byte) in bytes.iter().rev().enumerate() {
            polynomial.add(&[if reflect { byte.reverse_bits() } else { byte }.into()], 8 * at + bits as usize);
        }
        polynomial
    }

    /// One more than its degree.
    fn size(&self) -> usize {
        self.0.last().map_or(0, |top| 64 * self.0.len() - top.leading_zeros() as usize)
    }

    fn add(&mut self, words: &[u64], shift: usize) {
        self.0.resize(self.0.len().max(words.len() + shift / 64 + 1), 0);
        for (at, &word) in (shift / 64..).zip(words) {
            let wide = u128::from(word) << (shift % 64);
            self.0[at] ^= wide as u64;
            self.0[at + 1] ^= (wide >> 64) as u64;
        }
        while self.0.pop_if(|top| *top == 0).is_some() {}
    }

    /// Leaves the remainder, and gives the low bits of the quotient.
    fn divide(&mut self, by: &Polynomial) -> u64 {
        let mut quotient = 0;
        while let Some(shift) = self.size().checked_sub(by.size()) {
            quotient |= 1u64.checked_shl(shift as u32).unwrap_or(0);
            self.add(&by.0, shift);
        }
        quotient
    }
}

/// The polynomials of `bits` bits that divide all these, if that leaves few to choose from.
fn divisors(multiples: impl Iterator<Item = Polynomial>, bits: u32) -> Vec<u64> {
    let mut common = Polynomial::default();
    for mut other in multiples {
        while other.size() > 0 {
            common.divide(&other);
            std::mem::swap(&mut common, &mut other);
        }
        if (1..=bits as usize).contains(&common.size()) {
            return Vec::new();
        }
    }
    let Some(spare @ 0..=7) = common.size().checked_sub(bits as usize + 1) else { return Vec::new() };
    let without = |factor: u64| {
        let mut rest = common.clone();
        let quotient = rest.divide(&Polynomial(vec![factor]));
        (rest.size() == 0 && quotient & 1 == 1).then_some(quotient & ones(bits))
    };
    (1 << spare..2 << spare).filter_map(without).collect()
}

/// Which of the columns add up to `wanted`.
fn solve(columns: impl Iterator<Item = u64>, wanted: u64) -> Option<u64> {
    let mut basis: Vec<(u64, u64)> = Vec::new();
    let reduce = |basis: &[(u64, u64)], start| {
        basis.iter().fold(
            start,
            |(rest, used): (u64, u64), (row, its)| {
                if rest ^ row < rest { (rest ^ row, used ^ its) } else { (rest, used) }
            },
        )
    };
    for (bit, column) in columns.enumerate() {
        basis.extend(Some(reduce(&basis, (column, 1 << bit))).filter(|(rest, _)| *rest != 0));
    }
    Some(reduce(&basis, (wanted, 0))).filter(|(rest, _)| *rest == 0).map(|(_, used)| used)
}

/// CRCs of any parameters that may have made the examples, each with its free bits. A CRC is linear, so its polynomial
/// divides the difference of two examples of one size, and each example once a usual start and end are taken out.
pub(super) fn fitted(examples: &[Example], bits: u32) -> Vec<Known> {
    let mut found = Vec::new();
    for reflect in [false, true] {
        let all: Vec<_> = examples.iter().map(|example| Polynomial::of(example, bits, reflect)).collect();
        let difference = |at: usize| {
            let earlier = examples[..at].iter().position(|(bytes, _)| bytes.len() == examples[at].0.len())?;
            let mut difference = all[at].clone();
            difference.add(&all[earlier].0, 0);
            Some(difference)
        };
        let differences: Vec<_> = (0..all.len()).filter_map(difference).collect();
        let mut polys = divisors(differences.iter().cloned(), bits);
        let usual = [(0, 0), (ones(bits), 0), (0, ones(bits)), (ones(bits), ones(bits))];
        for (init, xor_out) in usual.into_iter().filter(|_| differences.len() < 4) {
            let bare = all.iter().zip(examples).map(|(polynomial, (bytes, _))| {
                let mut bare = polynomial.clone();
                bare.add(&[init], 8 * bytes.len());
                bare.add(&[xor_out], 0);
                bare
            });
            polys.extend(divisors(bare, bits).into_iter().filter(|poly| !polys.contains(poly)).collect::<Vec<_>>());
        }
        found.extend(polys.into_iter().filter_map(|poly| complete(examples, bits, poly, reflect)));
    }
    found
}

/// The simplest start and end with which this polynomial gives every example.
fn complete(examples: &[Example], bits: u32, poly: u64, reflect: bool) -> Option<Known> {
    let summer = |init, xor_out| Summer::new(crc(bits, poly, reflect, init, xor_out), bits);
    let bare = summer(0, 0);
    // What the start and the end together add to an example.
    let rest = |(bytes, sum): &Example| value(&bare, bytes).unwrap_or(0) ^ sum;
    let of_init = |init: u64, size: usize| {
        let step = |register: u64, _| (register << 1 ^ ((register >> (bits - 1)) * poly)) & ones(bits);
        let register = (0..8 * size).fold(init, step);
        if reflect { register.reverse_bits() >> (64 - bits) } else { register }
    };
    let (first, size) = (rest(&examples[0]), examples[0].0.len());
    let init_for = |xor_out: u64| solve((0..bits).map(|bit| of_init(1 << bit, size)), first ^ xor_out);
    let from_two = examples.iter().find(|(bytes, _)| bytes.len() != size).and_then(|other| {
        solve((0..bits).map(|bit| of_init(1 << bit, size) ^ of_init(1 << bit, other.0.len())), first ^ rest(other))
    });
    let inits = [Some(0), Some(ones(bits)), init_for(0), init_for(ones(bits)), from_two].into_iter().flatten();
    let fits =
        |&(init, xor_out): &(u64, u64)| examples.iter().all(|it| rest(it) == of_init(init, it.0.len()) ^ xor_out);
    let free =
        |(init, xor_out): (u64, u64)| 1 + [init, xor_out].iter().filter(|it| ![0, ones(bits)].contains(it)).count();
    let best = inits.map(|init| (init, first ^ of_init(init, size))).filter(fits).min_by_key(|it| free(*it))?;
    Some((Rc::new(summer(best.0, best.1)), (free(best) as u32 * bits) as i32 + 2))
}
