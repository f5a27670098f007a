//! What a cell means. Where it could mean two things, it is refused.

use regex::Regex;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;
use unicode_normalization::UnicodeNormalization;

const GAPS: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
/// Squares of greater numbers would overflow.
const GREATEST: f64 = 1e100;

/// Text that compares equal however its accents were stored.
pub(crate) fn label(text: &str) -> String {
    if text.is_ascii() { text.trim().to_owned() } else { text.trim().nfc().collect() }
}

pub(crate) fn column_name(text: &str) -> String {
    label(text).to_lowercase()
}

pub(crate) fn is_gap(text: &str) -> bool {
    GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(text))
}

/// Whether a person would take it for a number: `1,234`, `12 %`, `$5`, `3 ms`.
pub(crate) fn looks_numeric(text: &str) -> bool {
    static NUMERIC: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^[-+−(<>~\p{Sc}\s]*[.,]?\d[\d.,．'’\s]*([eE][-+]?\d+)?[%)\p{Sc}\s]*([nuµm]?s|[kKMGT]i?B?)?$";
        Regex::new(pattern).expect("the pattern is fixed")
    });
    NUMERIC.is_match(text)
}

/// `true` and `false` are 1 and 0.
pub(crate) fn number(text: &str, decimal_comma: bool) -> Result<f64, String> {
    if let Some(truth) = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)) {
        return Ok(truth as f64);
    }
    let parsed = match decimal_comma {
        true if text.contains('.') => {
            return Err(format!("`{text}` has a point; write numbers with no thousands separator"));
        }
        true => text.replace(',', ".").parse::<f64>(),
        false => text.parse(),
    };
    match parsed {
        Ok(number) if number.abs() <= GREATEST => Ok(number),
        Ok(_) => Err(format!("`{text}` is beyond the limit of {GREATEST:e}; leave the cell empty for a gap")),
        Err(_) if text.contains(',') && !decimal_comma && looks_numeric(text) => {
            Err(format!("`{text}` has a comma; take out thousands separators, or give --decimal-comma"))
        }
        Err(_) => Err(format!("`{text}` is not a number; write digits alone, or leave the cell empty for a gap")),
    }
}

/// A number that puts rows in order. A time with no zone is taken as UTC.
pub(crate) fn time(text: &str) -> Result<i128, String> {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(\d{4})[-/](\d\d)[-/](\d\d)(?:[Tt ](\d\d:\d\d)(:\d\d)?(?:[.,](\d+))? ?(?:[Zz]|UTC|([-+])(\d\d):?(\d\d)?)?)?$";
        Regex::new(pattern).expect("the pattern is fixed")
    });
    const NANOS: i128 = 1_000_000_000;
    let stamp = || {
        let parts = STAMP.captures(text)?;
        let part = |at, absent| parts.get(at).map_or(absent, |part| part.as_str());
        let plain = format!(
            "{}-{}-{}T{}{}.{}Z",
            &parts[1],
            &parts[2],
            &parts[3],
            part(4, "00:00"),
            part(5, ":00"),
            part(6, "0")
        );
        let since = humantime::parse_rfc3339(&plain).ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as i128;
        let minutes = part(8, "0").parse::<i128>().ok()? * 60 + part(9, "0").parse::<i128>().ok()?;
        Some(since - if part(7, "+") == "+" { minutes } else { -minutes } * 60 * NANOS)
    };
    let whole = text.parse::<i64>().ok().map(|whole| i128::from(whole) * NANOS);
    let fraction = || text.parse::<f64>().ok().filter(|it| it.abs() < 1e20).map(|it| (it * NANOS as f64) as i128);
    let unread = || format!("`{text}` is not a time that can be put in order; write 2024-01-31T09:30:00, or a number");
    whole.or_else(fraction).or_else(stamp).ok_or_else(unread)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_ordered_across_zones_and_an_ambiguous_date_is_refused() {
        let same = ["2024-01-31T09:30:00Z", "2024-01-31 10:30+01:00", "2024/01/31 04:00:00,000 -0530", "1706693400"];
        assert!(same.iter().all(|text| time(text) == time(same[0]) && time(text).is_ok()));
        assert!(time("1706693400000000001").unwrap() > time("1706693400000000000").unwrap());
        assert!(["01/02/2024", "2024-13-01", "", "nan"].iter().all(|text| time(text).is_err()));
    }

    #[test]
    fn a_number_with_a_separator_is_never_guessed() {
        assert_eq!((number("1.5e3", false), number("12,5", true)), (Ok(1500.0), Ok(12.5)));
        assert!(number("1,234", false).unwrap_err().contains("--decimal-comma"));
        assert!(number("1.234", true).is_err() && number("inf", false).is_err());
        assert!(["1 234,5", "12%", "１２", "3 ms"].iter().all(|text| looks_numeric(text)) && !looks_numeric("web-01"));
    }
}
