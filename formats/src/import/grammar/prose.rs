//! What a prose value or a special sequence means, where it is one of the usual phrases about characters.

use super::set::{LAST_CHAR, Set};
use super::term::{Span, Term, run};

/// Longer prose is no phrase about characters.
const MAX_PHRASE: usize = 400;

type Ranges = &'static [(u32, u32)];

/// Words that a phrase may hold, and the characters that it then means. The first that it holds counts.
const PHRASES: [(&[&str], Ranges); 20] = [
    (&["carriage return"], &[(13, 13)]),
    (&["line feed", "linefeed", "newline", "new line", "end of line"], &[(10, 10)]),
    (&["vertical tab"], &[(11, 11)]),
    (&["form feed", "formfeed"], &[(12, 12)]),
    (&["backspace"], &[(8, 8)]),
    (&["backslash", "reverse solidus"], &[(92, 92)]),
    (&["single quot", "apostrophe"], &[(39, 39)]),
    (&["double quot", "quot"], &[(34, 34)]),
    (&["white space", "whitespace"], &[(9, 10), (13, 13), (32, 32)]),
    (&["tab"], &[(9, 9)]),
    (&["space", "blank"], &[(32, 32)]),
    (&["control"], &[(0, 31), (127, 127)]),
    (&["hex"], &[(48, 57), (65, 70), (97, 102)]),
    (&["alphanum"], &[(48, 57), (65, 90), (97, 122)]),
    (&["digit"], &[(48, 57)]),
    (&["upper", "capital"], &[(65, 90)]),
    (&["lower"], &[(97, 122)]),
    (&["letter", "alphabetic"], &[(65, 90), (97, 122)]),
    (&["visible", "printable", "printing", "graphic"], &[(32, 126)]),
    (&["ascii"], &[(0, 127)]),
];

/// The rule that prose such as `host, see [RFC3986]` refers to.
pub(super) fn cited(prose: &str) -> Option<&str> {
    let prose = prose.trim_start();
    let name = run(prose, |c| c.is_alphanumeric() || c == '-' || c == '_');
    let next = prose[name.len()..].split_whitespace().next().unwrap_or(",").to_lowercase();
    let cites =
        next.starts_with([',', '[', '(', ';']) || ["see", "as", "defined", "from", "in", "of"].contains(&&*next);
    (cites && !name.is_empty()).then_some(name)
}

/// `is_rule` says whether a word names one.
pub(super) fn meaning(prose: &str, span: &Span, is_rule: &dyn Fn(&str) -> bool) -> Option<Term> {
    let prose = Some(prose).filter(|it| it.len() <= MAX_PHRASE)?.split_whitespace().collect::<Vec<_>>().join(" ");
    let list = |text: &str| -> Option<Term> {
        let items = [", and ", ", or ", " and ", " or ", " nor ", ", "]
            .iter()
            .fold(vec![text], |items, joint| items.into_iter().flat_map(|item| item.split(joint)).collect());
        Some(Term::either(items.into_iter().map(|it| item(it, span, is_rule)).collect::<Option<Vec<_>>>()?))
    };
    let (rest, also) = split(&prose, &[" but including ", " including "]);
    let (base, exception) =
        split(rest, &[" except for ", " except ", " excluding ", " but not ", " other than ", " but "]);
    let mut term = numbered(base).or_else(|| list(base))?;
    if let Some(exception) = exception {
        term = Term::Except(Box::new([term, list(exception)?]));
    }
    match also {
        Some(also) => Some(Term::either([term, list(also)?])),
        None => Some(term),
    }
}

fn split<'a>(text: &'a str, joints: &[&str]) -> (&'a str, Option<&'a str>) {
    let found = joints.iter().find_map(|joint| text.split_once(joint));
    found.map_or((text, None), |(before, after)| (before.strip_suffix(',').unwrap_or(before), Some(after)))
}

/// A character that is given with its number: `US-ASCII CR, carriage return (13)`.
fn numbered(text: &str) -> Option<Term> {
    let (words, number) = text.strip_suffix(')')?.split_once('(')?;
    let number = number.parse::<u8>().ok().filter(|_| !words.contains(" and "))?;
    Some(Term::Set(Set::range(number.into(), number.into()).as_octets()))
}

fn item(text: &str, span: &Span, is_rule: &dyn Fn(&str) -> bool) -> Option<Term> {
    let mut text = text.trim();
    while let Some((_, rest)) =
        text.split_once(' ').filter(|it| ["any", "all", "a", "an", "the"].contains(&&*it.0.to_lowercase()))
    {
        text = rest;
    }
    let inside = |[open, close]: [char; 2]| text.strip_prefix(open)?.strip_suffix(close).filter(|it| !it.is_empty());
    let bare = inside(['<', '>']).unwrap_or(text);
    let point = |text: &str| {
        let digits = ["U+", "%x", "#x", "0x"].iter().find_map(|mark| text.trim().strip_prefix(mark))?;
        u32::from_str_radix(digits, 16).ok().filter(|&point| point <= LAST_CHAR)
    };
    let (low, high) = text.split_once("..").or(text.split_once('-')).unwrap_or((text, text));
    if let Some(name) = [Some(bare), bare.strip_suffix('s')].into_iter().flatten().find(|name| is_rule(name)) {
        return Some(Term::Name(name.into(), span.clone()));
    } else if let Some(quoted) = inside(['"', '"']).or(inside(['\'', '\''])) {
        return Some(Term::text(quoted));
    } else if bare.chars().count() == 1 {
        return Some(Term::text(bare));
    } else if let Some((low, high)) = point(low).zip(point(high)) {
        return Some(Term::Set(Set::range(low, high)));
    }
    let words = format!(" {}", text.to_lowercase().replace(['_', '-'], " "));
    let holds = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(&format!(" {phrase}")));
    if holds(&["not ", "non", "without", "except", "see ", "defined", "rfc"]) {
        return None;
    }
    let term = match PHRASES.iter().find(|(phrases, _)| holds(phrases)) {
        Some((_, ranges)) => Term::Set(Set::of(ranges.iter().copied())),
        None if holds(&["octet", "byte", "8 bit"]) => Term::Set(Set::range(0, 0xff).as_octets()),
        None if holds(&["char", "code point"]) => Term::Set(Set::range(0, LAST_CHAR)),
        None => return None,
    };
    Some(if holds(&["white space", "whitespace"]) && !words.ends_with("character") {
        term.repeated(1, None)
    } else {
        term
    })
}
