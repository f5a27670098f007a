//! The values of a simple type. Candidates are drawn from its built-in type and from its patterns in turn, until one
//! meets every facet. The checks lean to refusing, so they serve to make values and not to judge them.

use super::pattern::{Dice, Pattern};
use base64::Engine;
use midfuzz_core::markup::{Limit, TextType};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::OnceLock;

const TRIES: usize = 60;
/// The most characters or items in a value that is made.
const MAX_LENGTH: usize = 1 << 16;
/// The digits after the point to which numbers are compared.
const COMPARED: u32 = 17;

#[rustfmt::skip]
const INTEGERS: [(&str, i128, i128); 13] = [
    ("integer", i128::MIN, i128::MAX), ("long", i64::MIN as i128, i64::MAX as i128), ("byte", -128, 127),
    ("int", i32::MIN as i128, i32::MAX as i128), ("short", -32_768, 32_767), ("unsignedByte", 0, 255),
    ("unsignedLong", 0, u64::MAX as i128), ("unsignedInt", 0, u32::MAX as i128), ("unsignedShort", 0, 65_535),
    ("nonNegativeInteger", 0, i128::MAX), ("positiveInteger", 1, i128::MAX),
    ("nonPositiveInteger", i128::MIN, 0), ("negativeInteger", i128::MIN, -1),
];

const WORD: &str = "[a-z]{6,9}";
const DECIMAL: &str = r"[+\-]?[0-9]{1,18}(\.[0-9]{1,17})?";
const NAME: &str = r"[A-Za-z_][A-Za-z0-9_.\-]*";
/// Each other built-in type, texts that it is sure to allow, and the usual ones if those are not.
/// `%Y`, `%D`, `%T` and `%Z` are a year, a month and day, a time and a zone.
#[rustfmt::skip]
const FORMS: [(&str, &str, &str); 31] = [
    ("string", r"[\s\S]*", WORD), ("normalizedString", r"[^\t\r\n]*", WORD), ("token", r"(\S+( \S+)*)?", WORD),
    ("language", r"[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,8})*", "(en|de|fr)(-US)?"), ("NMTOKEN", r"[A-Za-z0-9_.:\-]+", WORD),
    ("Name", NAME, WORD), ("NCName", NAME, WORD), ("ID", NAME, WORD), ("IDREF", NAME, WORD), ("ENTITY", NAME, WORD),
    ("QName", NAME, WORD), ("NOTATION", NAME, WORD), ("boolean", "true|false|1|0", ""),
    ("anyURI", r"([a-z]+:)?[A-Za-z0-9_.~/\-]*|urn(:[A-Za-z0-9.\-]+)+", "urn:example:[a-z]{6,9}"),
    ("decimal", DECIMAL, ""), ("float", DECIMAL, ""), ("double", DECIMAL, ""),
    ("hexBinary", "([0-9a-fA-F]{2})*", ""),
    ("base64Binary", "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?", ""),
    ("dateTime", "%Y-%DT%T%Z?", ""), ("dateTimeStamp", "%Y-%DT%T%Z", ""), ("date", "%Y-%D%Z?", ""), ("time", "%T%Z?", ""),
    ("gYear", "%Y%Z?", ""), ("gYearMonth", "%Y-(0[1-9]|1[0-2])%Z?", ""), ("gMonthDay", "--%D%Z?", ""),
    ("gMonth", "--(0[1-9]|1[0-2])%Z?", ""), ("gDay", "---(0[1-9]|[12][0-9]|3[01])%Z?", ""),
    ("duration", "P([0-9]{1,4}Y)?([0-9]{1,4}M)?[0-9]{1,4}D|P[0-9]{1,4}[YM]|P([0-9]{1,4}D)?T([0-9]{1,4}[HM]|([0-9]{1,4}H)?([0-9]{1,4}M)?[0-9]{1,4}S)", ""),
    ("yearMonthDuration", "P[0-9]{1,4}[YM]", ""), ("dayTimeDuration", "P[0-9]{1,4}D|PT[0-9]{1,4}[HMS]", ""),
];

/// The names of the built-in types whose values are not lists.
pub(crate) fn bases() -> impl Iterator<Item = &'static str> + Clone {
    FORMS.iter().map(|it| it.0).chain(INTEGERS.iter().map(|it| it.0))
}

/// What `base` is sure to allow, and its usual values.
fn form(base: &str) -> Option<&'static [Pattern; 2]> {
    static MADE: [OnceLock<[Pattern; 2]>; FORMS.len()] = [const { OnceLock::new() }; FORMS.len()];
    let at = FORMS.iter().position(|it| it.0 == base)?;
    let make = |source: &str, year| {
        let day = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
        let source = source.replace("%Y", year).replace("%D", day).replace("%Z", r"(Z|[+\-](0[0-9]|1[0-2]):00)");
        let source = source.replace("%T", r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?");
        Pattern::new(&source).expect("the forms are valid patterns")
    };
    let (_, allowed, usual) = FORMS[at];
    let usual = if usual.is_empty() { allowed } else { usual };
    Some(MADE[at].get_or_init(|| [make(allowed, "[1-9][0-9]{3}"), make(usual, "(19[7-9]|20[0-3])[0-9]")]))
}

fn without_exponent(text: &str) -> Cow<'_, str> {
    let number = text.contains(['e', 'E']).then(|| text.parse::<f64>().ok()).flatten();
    number.map_or(text.into(), |it| it.to_string().into())
}

/// A number in units of 10^-`scale`, rounded down, and whether that lost nothing.
pub(super) fn scaled(text: &str, scale: u32) -> Option<(i128, bool)> {
    let text = &*without_exponent(text);
    let size = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    if size.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit()) {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(scale as usize));
    let units = digits.fold(0, |sum: i128, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    let exact = fraction.bytes().skip(scale as usize).all(|it| it == b'0');
    Some((if text.starts_with('-') { -units - i128::from(!exact) } else { units }, exact))
}

pub(super) fn unscaled(units: i128, scale: u32) -> String {
    let (digits, scale) = (format!("{:01$}", units.unsigned_abs(), scale as usize + 1), scale as usize);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{}{whole}{}{fraction}", if units < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}

/// The numbers in a date or time, or the seconds in a duration: something to order them by.
fn moment(text: &str) -> Vec<i128> {
    let Some((sign, parts)) = text.split_once('P') else {
        let clock = text.rfind(['+', '-']).filter(|&at| text[at..].contains(':') && text.len() - at == 6);
        let numbers = text[..clock.unwrap_or(text.len())].split(|c: char| !c.is_ascii_digit());
        return numbers.filter_map(|it| it.parse().ok()).collect();
    };
    let (days, time) = parts.split_once('T').unwrap_or((parts, ""));
    let sum = |text: &str, units: [(char, i128); 3]| {
        let seconds = |part: &str| {
            let (unit, seconds) = units.into_iter().find(|(unit, _)| part.ends_with(*unit))?;
            Some(scaled(part.trim_end_matches(unit), 0)?.0.saturating_mul(seconds))
        };
        text.split_inclusive(char::is_alphabetic).filter_map(seconds).fold(0, i128::saturating_add)
    };
    let days = sum(days, [('Y', 31_556_952), ('M', 2_629_746), ('D', 86_400)]);
    let seconds = days.saturating_add(sum(time, [('H', 3600), ('M', 60), ('S', 1)]));
    vec![if sign == "-" { seconds.saturating_neg() } else { seconds }]
}

pub(crate) struct Values {
    pub(super) text: TextType,
    pub(super) patterns: Vec<Pattern>,
    pub(super) members: Vec<Values>,
}

impl Values {
    pub(crate) fn new(text: &TextType) -> Result<Values, String> {
        let patterns = text.patterns.iter().map(|it| Pattern::new(it)).collect::<Result<_, _>>()?;
        let members = text.members.iter().map(Values::new).collect::<Result<_, _>>()?;
        Ok(Values { text: TextType { members: Vec::new(), ..text.clone() }, patterns, members })
    }

    fn integers(&self) -> Option<(i128, i128)> {
        INTEGERS.iter().find(|it| *it.0 == *self.text.base).map(|it| (it.1, it.2))
    }

    pub(super) fn is_number(&self) -> bool {
        self.integers().is_some() || ["decimal", "float", "double"].contains(&&*self.text.base)
    }

    /// The range of a type whose values are integers however they are written. A pattern may ask for zeros in front.
    pub(crate) fn integer_range(&self) -> Option<(i128, i128)> {
        self.integers().filter(|_| self.patterns.is_empty()).map(|_| self.range(0))
    }

    /// The digits after the point that a number needs to come close to its limits.
    pub(super) fn scale(&self) -> u32 {
        let limits = [&self.text.least, &self.text.most].into_iter().flatten();
        let needed = limits
            .filter_map(|it| Some(without_exponent(&it.value).split_once('.')?.1.len() + 1))
            .max()
            .unwrap_or(0)
            .max(2);
        if self.integers().is_some() { 0 } else { self.text.fraction_digits.unwrap_or(needed).min(12) as u32 }
    }

    /// The least and greatest number in units of 10^-`scale`.
    pub(super) fn range(&self, scale: u32) -> (i128, i128) {
        let (mut low, mut high) = self.integers().unwrap_or((i128::MIN, i128::MAX));
        let read = |limit: &Option<Limit>| limit.as_ref().and_then(|it| Some((scaled(&it.value, scale)?, it.included)));
        if let Some(((units, exact), included)) = read(&self.text.least) {
            low = low.max(units.saturating_add((!exact || !included).into()));
        }
        if let Some(((units, exact), included)) = read(&self.text.most) {
            high = high.min(units.saturating_sub((exact && !included).into()));
        }
        match self.text.digits.and_then(|digits| 10_i128.checked_pow(digits.try_into().ok()?)) {
            Some(past) => (low.max(1 - past), high.min(past - 1)),
            None => (low, high),
        }
    }

    fn length(&self, value: &str) -> usize {
        match &*self.text.base {
            "list" => value.split_ascii_whitespace().count(),
            "hexBinary" => value.len() / 2,
            "base64Binary" => value.trim_end_matches('=').len() * 3 / 4,
            _ => value.chars().count(),
        }
    }

    /// Whether the built-in type, or the members, allow the value.
    pub(super) fn is_well_formed(&self, value: &str) -> bool {
        match (&*self.text.base, self.integers()) {
            ("list", _) => value.split_ascii_whitespace().all(|item| self.members.iter().all(|it| it.allows(item))),
            ("union", _) => self.members.iter().any(|it| it.allows(value)),
            ("string", _) => true,
            (_, Some((low, high))) => value.parse().is_ok_and(|it: i128| (low..=high).contains(&it)),
            (base, _) => form(base).is_some_and(|[allowed, _]| allowed.matches(value)),
        }
    }

    fn allows(&self, value: &str) -> bool {
        let text = &self.text;
        let within = |limit: &Option<Limit>, side: Ordering| {
            limit.as_ref().is_none_or(|limit| {
                let order = match (self.is_number(), scaled(&limit.value, COMPARED)) {
                    (true, Some(limit)) => scaled(value, COMPARED).cmp(&Some(limit)),
                    (true, None) => side,
                    _ => moment(value).cmp(&moment(&limit.value)),
                };
                order == side || (order.is_eq() && limit.included && (self.is_number() || value == limit.value))
            })
        };
        let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
        let (whole, fraction) = (whole.trim_start_matches(['+', '-', '0']).len(), fraction.trim_end_matches('0').len());
        let named = text.values.iter().any(|it| it == value);
        let on_limit = [&text.least, &text.most].into_iter().flatten().any(|it| it.value == value);
        (named || (text.values.is_empty() && (on_limit || self.is_well_formed(value))))
            && text.length.is_none_or(|(least, most)| (least..=most).contains(&self.length(value)))
            && within(&text.least, Ordering::Greater)
            && within(&text.most, Ordering::Less)
            && text.digits.is_none_or(|most| whole + fraction <= most)
            && text.fraction_digits.is_none_or(|most| fraction <= most)
            && self.patterns.iter().all(|pattern| pattern.matches(value))
    }

    /// A valid value or, as the error, the last that was tried.
    pub(crate) fn sample(&self, dice: Dice) -> Result<String, String> {
        self.search(dice, &mut { 20 * TRIES })
    }

    /// As `sample`, and the same each time.
    pub(crate) fn usual(&self) -> Result<String, String> {
        let mut dice = midfuzz_core::dice::Dice(0);
        self.sample(&mut |end| dice.below(end))
    }

    /// `tries` is shared with the members, so that nested types do not multiply it.
    fn search(&self, dice: Dice, tries: &mut usize) -> Result<String, String> {
        let (mut value, least) = (String::new(), self.text.length.map_or(0, |(least, _)| least.min(MAX_LENGTH)));
        for attempt in 0..TRIES.min(*tries) {
            *tries = tries.saturating_sub(1);
            value = match &self.patterns[..] {
                _ if !self.text.values.is_empty() => self.text.values[dice(self.text.values.len())].clone(),
                patterns if !patterns.is_empty() && attempt % 3 != 2 => {
                    let stretch = [8, 2, least + 1, 2 * least + 1, 1, 0][dice(6)];
                    patterns[dice(patterns.len())].sample(if attempt == 0 { 8 } else { stretch }, dice)
                }
                _ => self.candidate(dice, tries),
            };
            if self.allows(&value) {
                return Ok(value);
            }
            // Long values cost more.
            *tries = tries.saturating_sub(value.len() / 64);
            if *tries == 0 {
                break;
            }
        }
        Err(value)
    }

    fn candidate(&self, dice: Dice, tries: &mut usize) -> String {
        let (least, most) = self.text.length.unwrap_or((0, usize::MAX));
        let size = |usual: usize| usual.min(most).max(least).min(MAX_LENGTH);
        let mut member =
            |dice: Dice| self.members[dice(self.members.len())].search(dice, tries).unwrap_or_else(|it| it);
        let limits: Vec<&Limit> = [&self.text.least, &self.text.most].into_iter().flatten().collect();
        match &*self.text.base {
            "union" => member(dice),
            "list" => {
                let (mut items, count) = (String::new(), size(1 + dice(3)));
                let few: Vec<String> = (0..count.min(4)).map(|_| member(dice)).collect();
                for item in few.iter().cycle().take(count) {
                    if items.len() < MAX_LENGTH {
                        items += if items.is_empty() { "" } else { " " };
                        items += item;
                    }
                }
                items
            }
            "hexBinary" => (0..size(1 + dice(8))).map(|_| format!("{:02X}", dice(256))).collect(),
            "base64Binary" => {
                let bytes: Vec<u8> = (0..size(1 + dice(8))).map(|_| dice(256) as u8).collect();
                base64::engine::general_purpose::STANDARD.encode(bytes)
            }
            _ if self.is_number() => {
                let scale = dice(self.scale() as usize + 1) as u32;
                let (low, high) = self.range(scale);
                let small = dice(100 * 10_usize.pow(scale.min(6))) as i128;
                let units = match dice(8) {
                    0 if low > -(1 << 64) => low,
                    1 if high < 1 << 64 => high,
                    _ if low > 0 => low.saturating_add(small),
                    _ if high <= 0 => high.saturating_sub(small),
                    _ => small,
                };
                let span = high.saturating_sub(low).saturating_add(1).max(1);
                unscaled(if (low..=high).contains(&units) { units } else { low.saturating_add(small % span) }, scale)
            }
            _ if !limits.is_empty() && dice(2) == 0 => {
                let mut near = neighbours(&limits[dice(limits.len())].value);
                near.swap_remove(dice(near.len()))
            }
            base => {
                let usual = form(base).map(|[_, usual]| usual.sample(3, dice)).unwrap_or_default();
                let size = size(usual.len());
                if size == usual.len() { usual } else { (0..size).map(|_| char::from(b'a' + dice(26) as u8)).collect() }
            }
        }
    }
}

/// A date, time or duration, and it with each of its numbers one more and one less. The nearest come first.
pub(super) fn neighbours(text: &str) -> Vec<String> {
    let (mut all, mut end) = (vec![text.to_owned()], text.len());
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).rev().take(32) {
        let start = end - run.len();
        if let Some(number) = text.get(start..end).and_then(|it| it.parse::<u32>().ok()) {
            let near = [number.checked_add(1), number.checked_sub(1)].into_iter().flatten();
            all.extend(
                near.map(|it| format!("{}{it:0size$}{}", &text[..start], &text[end..], size = run.len().min(32))),
            );
        }
        end = start;
    }
    all
}
