//! The other spellings in which a bound value may come back.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

/// One step from the value as the target gave it to the value as it is sent back. Numbers are big-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Recode {
    FromHex,
    /// Either alphabet, padded or not.
    FromBase64,
    /// Decimal digits, or an integer field, to so many bytes.
    U16,
    U32,
    U64,
    Reverse,
    Hex,
    UpperHex,
    Base64,
    Base64url,
    Decimal,
    /// With zeros in front, to as many digits as the greatest value has.
    PaddedDecimal,
    /// Takes the zeros from the front of digits.
    Trim,
}

impl Recode {
    /// Each with its name in a campaign.
    pub const NAMED: [(&str, Recode); 13] = [
        ("from-hex", Recode::FromHex),
        ("from-base64", Recode::FromBase64),
        ("u16", Recode::U16),
        ("u32", Recode::U32),
        ("u64", Recode::U64),
        ("reverse", Recode::Reverse),
        ("hex", Recode::Hex),
        ("upper-hex", Recode::UpperHex),
        ("base64", Recode::Base64),
        ("base64url", Recode::Base64url),
        ("decimal", Recode::Decimal),
        ("padded-decimal", Recode::PaddedDecimal),
        ("trim", Recode::Trim),
    ];

    pub fn name(self) -> &'static str {
        Recode::NAMED.iter().find(|(_, step)| *step == self).map_or("", |(name, _)| name)
    }

    /// `None` if the value is not of the spelling that a step reads.
    pub fn all(steps: &[Recode], value: &[u8]) -> Option<Vec<u8>> {
        steps.iter().try_fold(value.to_vec(), |value, step| step.apply(&value))
    }

    pub fn apply(self, value: &[u8]) -> Option<Vec<u8>> {
        let hex = |digits: &[u8; 16]| {
            value.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|digit| digits[usize::from(digit)]).collect()
        };
        let bytes = |size: usize| {
            let number: i128 = str::from_utf8(value).ok()?.parse().ok()?;
            let holds = (-(1 << (8 * size - 1))..1 << (8 * size)).contains(&number);
            holds.then(|| number.to_be_bytes()[16 - size..].to_vec())
        };
        let number = || (1..=16).contains(&value.len()).then(|| value.iter().fold(0, |n, &b| n << 8 | u128::from(b)));
        Some(match self {
            Recode::FromHex => {
                let digit = |sum: u8, byte: &u8| Some(sum << 4 | char::from(*byte).to_digit(16)? as u8);
                value.rchunks(2).rev().map(|pair| pair.iter().try_fold(0, digit)).collect::<Option<_>>()?
            }
            Recode::FromBase64 => {
                let bare = &value[..value.iter().position(|&byte| byte == b'=').unwrap_or(value.len())];
                STANDARD_NO_PAD.decode(bare).or_else(|_| URL_SAFE_NO_PAD.decode(bare)).ok()?
            }
            Recode::U16 => bytes(2)?,
            Recode::U32 => bytes(4)?,
            Recode::U64 => bytes(8)?,
            Recode::Reverse => value.iter().rev().copied().collect(),
            Recode::Hex => hex(b"0123456789abcdef"),
            Recode::UpperHex => hex(b"0123456789ABCDEF"),
            Recode::Base64 => STANDARD.encode(value).into(),
            Recode::Base64url => URL_SAFE_NO_PAD.encode(value).into(),
            Recode::Decimal => number()?.to_string().into(),
            Recode::PaddedDecimal => {
                let (number, greatest) = (number()?, u128::MAX >> (128 - 8 * value.len()));
                format!("{number:00$}", greatest.ilog10() as usize + 1).into()
            }
            Recode::Trim => {
                let zeros = value.iter().take(value.len().saturating_sub(1)).take_while(|&&byte| byte == b'0');
                value[zeros.count()..].to_vec()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Recode::{self, *};

    #[test]
    fn steps_turn_one_spelling_into_another() {
        let recode = |steps: &[Recode], value: &[u8]| String::from_utf8(Recode::all(steps, value)?).ok();
        assert_eq!(recode(&[FromHex, Reverse, Decimal], b"102").as_deref(), Some("513"));
        assert_eq!(recode(&[U32, UpperHex, Trim], b"43981").as_deref(), Some("ABCD"));
        assert_eq!(recode(&[FromBase64, Base64url], b"+/8=").as_deref(), Some("-_8"));
        assert_eq!(recode(&[PaddedDecimal], b"\0\x07").as_deref(), Some("00007"));
        assert_eq!((recode(&[U16], b"65536"), recode(&[FromHex], b"xy"), recode(&[Decimal], b"")), (None, None, None));
    }
}
