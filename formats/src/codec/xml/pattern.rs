//! The regular expressions of XML Schema: whether a text matches one, and texts that do. Both walk the parsed
//! expression, since an automaton for a counted Unicode class takes longer to make than a whole schema does to load.

use regex_syntax::hir::{Class, Hir, HirKind};
use std::collections::BTreeSet;

/// The most steps for one match, or one text.
const MAX_STEPS: usize = 50_000;
const MAX_SOURCE: usize = 16 << 10;
const NAME_START: &str =
    r"A-Za-z_:\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{2FF}\x{370}-\x{37D}\x{37F}-\x{1FFF}\x{3001}-\x{D7FF}";
const NAME_REST: &str = r"0-9.\-\x{B7}\x{300}-\x{36F}";
#[rustfmt::skip]
const BLOCKS: [(&str, u32, u32); 16] = [
    ("BasicLatin", 0, 0x7f), ("Latin-1Supplement", 0x80, 0xff), ("LatinExtended-A", 0x100, 0x17f),
    ("LatinExtended-B", 0x180, 0x24f), ("Greek", 0x370, 0x3ff), ("Cyrillic", 0x400, 0x4ff), ("Hebrew", 0x590, 0x5ff),
    ("Arabic", 0x600, 0x6ff), ("Thai", 0xe00, 0xe7f), ("LatinExtendedAdditional", 0x1e00, 0x1eff),
    ("GeneralPunctuation", 0x2000, 0x206f), ("CurrencySymbols", 0x20a0, 0x20cf), ("Hiragana", 0x3040, 0x309f),
    ("Katakana", 0x30a0, 0x30ff), ("CJKUnifiedIdeographs", 0x4e00, 0x9fff), ("HangulSyllables", 0xac00, 0xd7a3),
];

/// Gives a number below its argument, which is never 0.
pub(crate) type Dice<'a> = &'a mut dyn FnMut(usize) -> usize;

pub(crate) struct Pattern(Hir);

/// The same expression in the notation of `regex_syntax`.
fn translate(source: &str) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), source);
    // For each class that is open, whether something has been subtracted from it.
    let mut classes: Vec<bool> = Vec::new();
    let take = |rest: &mut &str| rest.chars().next().inspect(|c| *rest = &rest[c.len_utf8()..]);
    while let Some(c) = take(&mut rest) {
        match (c, classes.last_mut()) {
            ('\\', _) => match take(&mut rest).ok_or("it ends in a backslash")? {
                kind @ ('p' | 'P') => {
                    let name;
                    (name, rest) =
                        rest.strip_prefix('{').and_then(|it| it.split_once('}')).ok_or("\\p needs a name")?;
                    let not = if kind == 'P' { "^" } else { "" };
                    out += &match name.strip_prefix("Is").map(|name| BLOCKS.iter().find(|it| it.0 == name)) {
                        Some(Some((_, low, high))) => format!("[{not}\\x{{{low:x}}}-\\x{{{high:x}}}]"),
                        Some(None) => return Err(format!("the block {name} is not known")),
                        None => format!("\\{kind}{{{name}}}"),
                    };
                }
                kind @ ('i' | 'I' | 'c' | 'C' | 's' | 'S' | 'w' | 'W') => {
                    let (members, negated) = match kind.to_ascii_lowercase() {
                        'i' => (NAME_START.to_owned(), false),
                        'c' => (format!("{NAME_START}{NAME_REST}"), false),
                        's' => (r" \t\r\n".to_owned(), false),
                        _ => (r"\p{P}\p{Z}\p{C}".to_owned(), true),
                    };
                    out += &format!("[{}{members}]", if negated != kind.is_uppercase() { "^" } else { "" });
                }
                other if "dDnrt".contains(other) || !other.is_alphanumeric() && !"<>".contains(other) => {
                    out.extend(['\\', other]);
                }
                other => return Err(format!("\\{other} means nothing")),
            },
            ('-', Some(subtracts)) if rest.starts_with('[') => {
                *subtracts = true;
                out += "]--";
            }
            ('[', None | Some(true)) => {
                classes.push(false);
                out += "[[";
            }
            (']', Some(_)) => out += if classes.pop() == Some(true) { "]" } else { "]]" },
            ('-', Some(_)) if out.ends_with(['[', ']', '-']) || rest.starts_with(']') => out += r"\-",
            ('[' | '&' | '~' | ':', Some(_)) | ('^' | '$', None) => out += &format!("\\x{:02x}", c as u32),
            ('.', None) => out += r"[^\r\n]",
            ('(', None) => out += "(?:",
            _ => out.push(c),
        }
    }
    Ok(out)
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Pattern, String> {
        if source.len() > MAX_SOURCE {
            return Err(format!("it is longer than {MAX_SOURCE} bytes"));
        }
        let parsed = regex_syntax::ParserBuilder::new().nest_limit(100).build().parse(&translate(source)?);
        let last_line = |error: regex_syntax::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
        parsed.map(Pattern).map_err(|error| last_line(error).trim_start_matches("error: ").into())
    }

    /// False, too, if it takes too long to say.
    pub(crate) fn matches(&self, text: &str) -> bool {
        ends(&self.0, text, BTreeSet::from([0]), &mut { MAX_STEPS }).contains(&text.len())
    }

    /// A text that matches, as a rule. Each repetition goes up to `stretch` beyond its least.
    pub(crate) fn sample(&self, stretch: usize, dice: Dice) -> String {
        let mut text = String::new();
        sample(&self.0, stretch, dice, &mut { MAX_STEPS }, &mut text);
        text
    }
}

fn holds(class: &Class, c: char) -> bool {
    match class {
        Class::Unicode(class) => {
            let ranges = class.ranges();
            ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
        }
        Class::Bytes(class) => class.iter().any(|range| (range.start().into()..=range.end().into()).contains(&c)),
    }
}

/// Where matches end that start at any of `from`.
fn ends(hir: &Hir, text: &str, from: BTreeSet<usize>, steps: &mut usize) -> BTreeSet<usize> {
    *steps = steps.saturating_sub(1 + from.len());
    if *steps == 0 || from.is_empty() {
        return BTreeSet::new();
    }
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => from,
        HirKind::Literal(it) => {
            from.into_iter().filter(|&at| text.as_bytes()[at..].starts_with(&it.0)).map(|at| at + it.0.len()).collect()
        }
        HirKind::Class(class) => {
            let step = |at: usize| text[at..].chars().next().filter(|&c| holds(class, c)).map(|c| at + c.len_utf8());
            from.into_iter().filter_map(step).collect()
        }
        HirKind::Capture(inner) => ends(&inner.sub, text, from, steps),
        HirKind::Concat(parts) => parts.iter().fold(from, |from, part| ends(part, text, from, steps)),
        HirKind::Alternation(parts) => parts.iter().flat_map(|part| ends(part, text, from.clone(), steps)).collect(),
        HirKind::Repetition(repeat) => {
            let (mut found, mut next) = (BTreeSet::new(), from);
            for count in 0..=repeat.max.unwrap_or(u32::MAX) {
                if count >= repeat.min {
                    next.retain(|&at| found.insert(at));
                }
                if next.is_empty() {
                    break;
                }
                next = ends(&repeat.sub, text, next, steps);
            }
            found
        }
    }
}

fn sample(hir: &Hir, stretch: usize, dice: Dice, steps: &mut usize, out: &mut String) {
    *steps = steps.saturating_sub(1);
    match hir.kind() {
        _ if *steps == 0 => {}
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(it) => {
            *steps = steps.saturating_sub(it.0.len());
            *out += &String::from_utf8_lossy(&it.0);
        }
        HirKind::Class(class) => out.extend(member(class, dice)),
        HirKind::Capture(inner) => sample(&inner.sub, stretch, dice, steps, out),
        HirKind::Concat(parts) => parts.iter().for_each(|part| sample(part, stretch, dice, steps, out)),
        HirKind::Alternation(parts) => sample(&parts[dice(parts.len())], stretch, dice, steps, out),
        HirKind::Repetition(repeat) => {
            let room = repeat.max.map_or(stretch, |most| stretch.min((most - repeat.min) as usize));
            for _ in 0..repeat.min as usize + dice(room + 1) {
                if *steps == 0 {
                    break;
                }
                sample(&repeat.sub, stretch, dice, steps, out);
            }
        }
    }
}

/// Mostly a letter or digit, else other ASCII, and else whatever XML can carry.
fn member(class: &Class, dice: Dice) -> Option<char> {
    let (first, plain) = (dice(95), dice(8) > 0);
    let mut ascii = (0..95).map(|at| char::from(b' ' + ((first + 37 * at) % 95) as u8)).filter(|&c| holds(class, c));
    ascii.clone().find(|c| plain && c.is_ascii_alphanumeric()).or_else(|| ascii.next()).or_else(|| {
        let Class::Unicode(class) = class else { return None };
        let members = class.iter().flat_map(|range| range.start()..=range.end());
        members.take(200).find(|c| !c.is_control() || "\t\n".contains(*c))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notation_is_that_of_xml_schema() {
        for (source, yes, no) in [
            (r"[a-z-[aeiou]]+", "xyz", "xaz"),
            (r"[^a-z-[0-9]]", "A", "1"),
            (r"^a$", "^a$", "a"),
            (r"\i\c*", "a-1", "1a"),
            (r"[\w-]+\s\W", "a-é .", "a_ ."),
            (r"[+\-]?\d{2,3}|x", "-123", "1234"),
            (r"[a&&b~~:]", "&", "c"),
            (r"\p{IsGreek}\P{Lu}", "αa", "αA"),
            (r"(a*)*b", "aaab", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"),
        ] {
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.matches(yes) && !pattern.matches(no), "{source}");
            assert!(pattern.matches(&pattern.sample(3, &mut |below| below - 1)), "{source}");
        }
    }
}
