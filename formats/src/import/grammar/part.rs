//! The parts of rules, and what is known of each. That decides which are one field, and which hold others.

use super::regex::Regex;
use super::set::{Set, mask};
use std::rc::Rc;

pub(super) const BLANKS: u128 = mask(b" \t\r\n\x0b\x0c");
pub(super) const DIGITS: u128 = mask(b"0123456789");
pub(super) const LETTERS: u128 = mask(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
/// The most bytes in something that stands for one character, such as `%20` or `\U0001F600`.
const LONGEST_ESCAPE: u64 = 12;
const MAX_WORDS: usize = 256;
const MAX_DIGITS: u64 = 30;

#[derive(Clone)]
pub(super) struct Part {
    pub(super) form: Form,
    pub(super) facts: Facts,
}

#[derive(Clone)]
pub(super) enum Form {
    /// A string or a set.
    Plain,
    Rule(usize),
    Sequence(Vec<Part>),
    Either(Vec<Part>),
    Repeat(Box<Part>, u32, Option<u32>),
    /// What matches the first and not the second.
    Except([Rc<Regex>; 2]),
    /// The white space between two tokens, and whether they would run together without it.
    Space(bool),
}

/// Sets of characters are [masks](Set::mask).
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub(super) regex: Option<Rc<Regex>>,
    /// In characters. No limit is `u64::MAX`.
    pub(super) shortest: u64,
    pub(super) longest: u64,
    pub(super) alphabet: u128,
    pub(super) first: u128,
    pub(super) last: u128,
    /// The characters that it matches alone.
    pub(super) singles: u128,
    /// The fixed strings among its branches.
    pub(super) words: Rc<[Vec<u8>]>,
    /// It has no other branch.
    pub(super) only_words: bool,
    pub(super) any_case: bool,
    /// It stands for one character of several: a class, perhaps with escapes.
    pub(super) is_character: bool,
    /// It is made of characters, and has no fields that are worth telling apart.
    pub(super) is_text: bool,
    /// It is a sign with white space around it.
    pub(super) is_separator: bool,
    /// Somewhere in it, signs or keywords stand between parts of any length.
    pub(super) has_structure: bool,
    /// Where it is all digits: the least of its shortest matches, and the greatest of its longest.
    pub(super) digits: Option<(u128, u128)>,
}

impl Facts {
    /// Of a rule that leads back to the one that uses it.
    pub(super) fn unknown() -> Facts {
        Facts { shortest: 1, longest: u64::MAX, alphabet: !0, first: !0, last: !0, ..Facts::default() }
    }

    /// The one string that it matches, but for letter case.
    pub(super) fn word(&self) -> Option<&[u8]> {
        if let ([word], true) = (&self.words[..], self.only_words) { Some(word) } else { None }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.alphabet & !BLANKS == 0
    }

    pub(super) fn is_number(&self) -> bool {
        self.alphabet & !DIGITS == 0 && self.shortest > 0 && !self.only_words
    }

    /// Whether it is one field, if its pattern can be used.
    pub(super) fn is_leaf(&self) -> bool {
        let is_one = self.is_text || self.only_words || self.is_separator;
        self.regex.is_some() && (is_one || self.is_blank() || self.is_number())
    }
}

/// Whether a mask has more than one character, a letter's two cases counting as one.
fn is_wide(mask: u128) -> bool {
    let upper = mask & LETTERS & ((1 << 96) - 1);
    mask & 1 == 1 || (mask & !upper | upper << 32).count_ones() > 1
}

/// Digits side by side, each run with its length.
fn joined(runs: impl Iterator<Item = (u128, u64)>) -> u128 {
    runs.fold(0, |value, (next, size)| value * 10u128.pow(size as u32) + next)
}

impl Part {
    pub(super) fn of_set(set: Set) -> Part {
        let (mask, word) = (set.mask(), set.only());
        let digit = |bit: u32| u128::from(bit - u32::from(b'0'));
        let facts = Facts {
            shortest: 1,
            longest: 1,
            alphabet: mask,
            first: mask,
            last: mask,
            singles: mask,
            only_words: word.is_some(),
            is_character: word.is_none(),
            is_text: word.is_none(),
            words: word.into_iter().collect(),
            digits: (mask != 0 && mask & !DIGITS == 0).then(|| (digit(mask.trailing_zeros()), digit(mask.ilog2()))),
            regex: Some(Regex::of_set(set).into()),
            ..Facts::default()
        };
        Part { form: Form::Plain, facts }
    }

    pub(super) fn of_text(text: &str, any_case: bool) -> Part {
        let any_case = any_case && text.contains(|c: char| c.is_ascii_alphabetic());
        let mask = |c: char| {
            let cases = if any_case { [c.to_ascii_lowercase(), c.to_ascii_uppercase()] } else { [c, c] };
            cases.iter().fold(0, |mask, &c| mask | 1u128 << if c.is_ascii() { c as u32 } else { 0 })
        };
        let (size, first) = (text.chars().count() as u64, text.chars().next().map_or(0, mask));
        let is_number = size <= MAX_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
        let facts = Facts {
            regex: Some(Regex::of_text(text, any_case).into()),
            shortest: size,
            longest: size,
            alphabet: text.chars().fold(0, |all, c| all | mask(c)),
            first,
            last: text.chars().last().map_or(0, mask),
            singles: if size == 1 { first } else { 0 },
            words: [text.into()].into(),
            only_words: true,
            any_case,
            digits: is_number.then(|| text.parse().unwrap_or(0)).map(|value| (value, value)),
            ..Facts::default()
        };
        Part { form: Form::Plain, facts }
    }

    /// Whether a rule names it, and that name says more than which characters it has.
    pub(super) fn is_named(&self) -> bool {
        match &self.form {
            Form::Rule(_) => !self.facts.is_character && !self.facts.only_words,
            Form::Repeat(item, _, Some(1)) => item.is_named(),
            Form::Sequence(parts) | Form::Either(parts) => parts.iter().any(Part::is_named),
            _ => false,
        }
    }

    pub(super) fn sequence(parts: Vec<Part>) -> Part {
        let all = || parts.iter().map(|part| &part.facts);
        // A part that may be empty lets the next one stand at the edge too.
        let edge = |beyond: u128, part: &Facts, own: u128| own | if part.shortest == 0 { beyond } else { 0 };
        let shortest = all().fold(0, |sum: u64, it| sum.saturating_add(it.shortest));
        let longest = all().fold(0, |sum: u64, it| sum.saturating_add(it.longest));
        let regex = Regex::sequence(all().map(|it| it.regex.as_deref()));
        let word =
            regex.as_ref().and_then(|_| all().map(Facts::word).collect::<Option<Vec<_>>>()).map(|it| it.concat());
        let named = parts.iter().filter(|part| part.is_named()).count();
        let is_plain = |part: &Part| part.facts.is_text && !part.facts.is_blank();
        let digits = all().map(|it| it.digits).collect::<Option<Vec<_>>>().filter(|_| longest <= MAX_DIGITS);
        let facts = Facts {
            regex: regex.map(Rc::new),
            shortest,
            longest,
            alphabet: all().fold(0, |mask, it| mask | it.alphabet),
            first: all().rfold(0, |beyond, it| edge(beyond, it, it.first)),
            last: all().fold(0, |beyond, it| edge(beyond, it, it.last)),
            singles: all().filter(|it| it.shortest == shortest).fold(0, |mask, it| mask | it.singles),
            only_words: word.is_some(),
            words: word.into_iter().collect(),
            any_case: all().any(|it| it.any_case),
            is_character: false,
            is_separator: all()
                .all(|it| it.is_blank() || (it.word().is_some() && it.alphabet & (LETTERS | DIGITS) == 0)),
            is_text: parts.iter().all(is_plain) && (named == 0 || all().filter(|it| !it.is_character).count() == 1),
            has_structure: all().any(|it| it.has_structure || (longest == u64::MAX && it.only_words && !it.is_blank())),
            digits: digits.map(|digits| {
                let sized = || digits.iter().zip(all());
                (
                    joined(sized().map(|(it, of)| (it.0, of.shortest))),
                    joined(sized().map(|(it, of)| (it.1, of.longest))),
                )
            }),
        };
        Part { form: Form::Sequence(parts), facts }
    }

    pub(super) fn either(branches: Vec<Part>) -> Part {
        let all = || branches.iter().map(|branch| &branch.facts);
        let union = |of: fn(&Facts) -> u128| all().fold(0, |mask, it| mask | of(it));
        let (shortest, longest) =
            (all().map(|it| it.shortest).min().unwrap_or(0), all().map(|it| it.longest).max().unwrap_or(0));
        let regex = Regex::either(all().map(|it| it.regex.as_deref()));
        let words: Vec<_> = all()
            .flat_map(|it| it.words.iter().cloned())
            .take(if regex.is_some() { MAX_WORDS + 1 } else { 0 })
            .collect();
        // Ten digits or many letters, each in quotes, are a class and not a list of keywords.
        let is_class = longest == 1 && (words.len() > 8 || union(|it| it.alphabet) & !DIGITS == 0);
        let only_words = regex.is_some() && all().all(|it| it.only_words) && words.len() <= MAX_WORDS && !is_class;
        let has_class = all().any(|it| it.is_character) && longest <= LONGEST_ESCAPE;
        let is_character = shortest == 1 && (longest == 1 || has_class);
        let is_text =
            all().all(|it| it.is_text || it.only_words) && branches.iter().filter(|it| it.is_named()).count() <= 1;
        let digits = all().map(|it| it.digits).collect::<Option<Vec<_>>>();
        let facts = Facts {
            regex: regex.map(Rc::new),
            shortest,
            longest,
            alphabet: union(|it| it.alphabet),
            first: union(|it| it.first),
            last: union(|it| it.last),
            singles: union(|it| it.singles),
            words: if is_class || has_class { [].into() } else { words.into() },
            only_words,
            any_case: all().any(|it| it.any_case),
            is_character,
            is_separator: false,
            is_text: is_character || (is_text && !only_words),
            has_structure: all().any(|it| it.has_structure),
            digits: digits.and_then(|digits| {
                let sized = || digits.iter().zip(all());
                let least = sized().filter(|(_, of)| of.shortest == shortest).map(|(it, _)| it.0).min();
                least.zip(sized().filter(|(_, of)| of.longest == longest).map(|(it, _)| it.1).max())
            }),
        };
        Part { form: Form::Either(branches), facts }
    }

    pub(super) fn repeated(self, least: u32, most: Option<u32>) -> Part {
        let item = &self.facts;
        let is_run =
            item.longest == 1 || (is_wide(item.singles & !mask(b"\r\n")) && !item.has_structure) || item.is_character;
        let longest = item.longest.saturating_mul(most.map_or(u64::MAX, u64::from));
        let times =
            |value: u128, size: u64, count: u32| joined((0..count.min(MAX_DIGITS as u32)).map(|_| (value, size)));
        let facts = Facts {
            regex: item.regex.as_ref().and_then(|regex| regex.repeated(least, most)).map(Rc::new),
            shortest: item.shortest.saturating_mul(least.into()),
            longest,
            singles: if least <= 1 || item.shortest == 0 { item.singles } else { 0 },
            words: [].into(),
            only_words: false,
            is_character: false,
            is_separator: false,
            is_text: if most == Some(1) { item.is_text } else { is_run },
            digits: item
                .digits
                .zip(most)
                .filter(|_| longest <= MAX_DIGITS)
                .map(|((low, high), most)| (times(low, item.shortest, least), times(high, item.longest, most))),
            ..item.clone()
        };
        Part { form: Form::Repeat(Box::new(self), least, most), facts }
    }
}
