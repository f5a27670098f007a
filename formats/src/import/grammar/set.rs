//! Sets of characters, and how a pattern spells them.

use std::fmt::Write;

pub(super) const LAST_CHAR: u32 = 0x10ffff;
/// A byte above 0x7F that stands for itself, and not for the UTF-8 of a code point, is this much plus its value.
const OCTETS: u32 = LAST_CHAR + 1;

/// Ranges with both ends included: sorted, and apart from one another.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Set(Vec<(u32, u32)>);

impl Set {
    /// Surrogates are left out, since UTF-8 has none.
    pub(super) fn of(ranges: impl IntoIterator<Item = (u32, u32)>) -> Set {
        let halves = |(low, high): (u32, u32)| [(low, high.min(0xd7ff)), (low.max(0xe000), high)];
        let mut ranges: Vec<_> = ranges.into_iter().flat_map(halves).filter(|(low, high)| low <= high).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Set(ranges)
    }

    pub(super) fn range(low: u32, high: u32) -> Set {
        Set::of([(low, high)])
    }

    pub(super) fn chars(chars: &str) -> Set {
        Set::of(chars.chars().map(|c| (c.into(), c.into())))
    }

    pub(super) fn ranges(&self) -> &[(u32, u32)] {
        &self.0
    }

    /// The same numbers, none of which is above 0xFF, as bytes.
    pub(super) fn as_octets(&self) -> Set {
        Set::of(self.0.iter().flat_map(|&(low, high)| [(low, high.min(0x7f)), (OCTETS + low.max(0x80), OCTETS + high)]))
    }

    pub(super) fn without(&self, other: &Set) -> Set {
        let mut left = Vec::new();
        for &(mut low, high) in &self.0 {
            let first = other.0.partition_point(|cut| cut.1 < low);
            for &(from, to) in other.0[first..].iter().take_while(|cut| cut.0 <= high) {
                left.extend((from > low).then(|| (low, from - 1)));
                low = to + 1;
            }
            left.push((low, high));
        }
        Set::of(left)
    }

    /// The bytes of its member, if it has just one.
    pub(super) fn only(&self) -> Option<Vec<u8>> {
        match self.0[..] {
            [(low, high)] if low == high && low >= OCTETS => Some(vec![(low - OCTETS) as u8]),
            [(low, high)] if low == high => Some(char::from_u32(low)?.to_string().into_bytes()),
            _ => None,
        }
    }

    /// A bit for each ASCII character. That of NUL also stands for all that lies beyond ASCII.
    pub(super) fn mask(&self) -> u128 {
        let ascii = self.0.iter().flat_map(|&(low, high)| low..=high.min(0x7f));
        ascii.fold(self.0.last().is_some_and(|last| last.1 > 0x7f).into(), |mask: u128, c| mask | 1 << c)
    }

    /// Patterns that between them match any one member: a class of bytes, and one of code points.
    pub(super) fn patterns(&self) -> Vec<String> {
        let within = |from: u32, to: u32| {
            self.0.iter().map(move |&(low, high)| (low.max(from), high.min(to))).filter(|(low, high)| low <= high)
        };
        let octets = within(OCTETS, u32::MAX).map(|(low, high)| (low - OCTETS, high - OCTETS));
        let bytes = Set::of(within(0, 0x7f).chain(octets));
        let class = |ranges: &mut dyn Iterator<Item = (u32, u32)>, spell: &dyn Fn(u32) -> String| {
            ranges.fold(String::new(), |mut class, (low, high)| {
                _ = match high - low {
                    0 => write!(class, "{}", spell(low)),
                    1 => write!(class, "{}{}", spell(low), spell(high)),
                    _ => write!(class, "{}-{}", spell(low), spell(high)),
                };
                class
            })
        };
        let narrow = match bytes.0[..] {
            [] => None,
            [(0, 0xff)] => Some(".".to_owned()),
            [(low, high)] if low == high => Some(spell(&[low as u8])),
            _ => Some(format!("[{}]", class(&mut bytes.0.iter().copied(), &|byte| escaped(byte as u8, r"\[]^-&~")))),
        };
        let wide = class(&mut within(0x80, LAST_CHAR), &|c| format!("\\x{{{c:x}}}"));
        narrow.into_iter().chain((!wide.is_empty()).then(|| format!("(?u:[{wide}])"))).collect()
    }
}

/// The [mask](Set::mask) of some ASCII characters.
pub(super) const fn mask(chars: &[u8]) -> u128 {
    match chars {
        [] => 0,
        [first, rest @ ..] => 1 << *first | mask(rest),
    }
}

/// The pattern that matches just these bytes.
pub(super) fn spell(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| escaped(byte, r"\.+*?()|[]{}^$")).collect()
}

fn escaped(byte: u8, signs: &str) -> String {
    match byte {
        _ if signs.as_bytes().contains(&byte) => format!("\\{}", char::from(byte)),
        _ => midfuzz_core::text::escape(&[byte]),
    }
}
