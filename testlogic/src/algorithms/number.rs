//! Numbers written as text: too large for any integer type, or spelled as a parser does not expect.

use super::ints::Int;
use super::offer::{Builtin, Offer};
use super::strings::Text;
use midfuzz_core::algorithm::Site;
use midfuzz_core::case::Blob;

pub(crate) const ALGORITHM: Builtin = Builtin {
    name: "number",
    version: 1,
    summary: "Text numbers beyond 64 bits, signed, padded, in other notations, and not numbers at all",
    cwes: &[190, 681, 1284],
    offer,
};

#[rustfmt::skip]
const SPELLINGS: [&str; 56] = [
    "-1", "4294967296", "18446744073709551616", "2147483648", "0", "9223372036854775808", "-2147483648",
    "-9223372036854775808", "4294967295", "2147483647", "18446744073709551615", "9223372036854775807", "65536", "256",
    "-2147483649", "-9223372036854775809", "18446744073709551617", "4294967297", "65535", "32768", "255", "128",
    "340282366920938463463374607431768211455", "340282366920938463463374607431768211456",
    "170141183460469231731687303715884105728", "-170141183460469231731687303715884105729", "1073741824", "1",
    "", "-", "+", "-0", "+1", "--1", " 1", "1 ", "1x", "x", "0x", "0x7fffffff", "0xffffffffffffffff", "08", "1.5", ".",
    "1,000", "1e9", "1e309", "1e-400", "1e2147483648", "2.2250738585072011e-308", "NaN", "inf", "-inf", "1\0",
    "\u{661}\u{662}", "\u{ff11}",
];
const DIGITS: [usize; 10] = [40, 300, 20, 11, 1100, 5000, 33, 65, 129, 20_000];
const LONG: usize = 4;

fn spelling(index: usize) -> Blob {
    let Some(long) = index.checked_sub(SPELLINGS.len()) else { return Blob::of(SPELLINGS[index]) };
    let digits = DIGITS[long / LONG];
    match long % LONG {
        0 => Blob::repeated("9", digits),
        1 => Blob::repeated("0", digits - 1).then("1", 1),
        2 => Blob::of("-").then("9", digits),
        _ => Blob::of("0.").then("1", digits),
    }
}

fn offer(site: &Site, offer: &mut Offer) -> Option<()> {
    let count = SPELLINGS.len() + DIGITS.len() * LONG;
    if let Some(int) = Int::of(site.node) {
        let radix = int.radix()?;
        return offer.each(count, |index| {
            let plain =
                |text: &&str| text.parse().ok().filter(|value: &i128| radix == 10 && value.to_string() == **text);
            SPELLINGS
                .get(index)
                .and_then(plain)
                .map_or_else(|| Some(int.spelled(spelling(index))), |value| int.exactly(value))
        });
    }
    let text = Text::string(site.node)?;
    let is_number = |bytes: &[u8]| !bytes.is_empty() && bytes.iter().take(40).all(u8::is_ascii_digit);
    // A word that was no number this time may still be read as one.
    offer.each(if is_number(text.value) { count } else { 8 }, |index| text.set(spelling(index)))?;
    let mut numbers = text.parts();
    numbers.retain(|part| is_number(&text.value[part.clone()]));
    offer.each(count * numbers.len(), |at| text.put(numbers[at % numbers.len()].clone(), spelling(at / numbers.len())))
}
