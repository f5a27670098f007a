//! What constraints allow (X.680, clauses 49 to 51). It guides test logic and generation, and refuses no message.

use super::scope::{Bound, Scope, Text};
use super::tokens::{Read, Tokens};

/// Runs of integers, in order and apart, with both ends included.
pub(super) type Spans = Vec<(i128, i128)>;

/// `None` allows anything.
#[derive(Default)]
pub(super) struct Allowed {
    /// Integers, or the code points of characters.
    pub(super) numbers: Option<Spans>,
    pub(super) sizes: Option<Spans>,
    pub(super) letters: Option<Spans>,
    /// Whole strings, or object identifiers.
    pub(super) texts: Option<Vec<String>>,
    pub(super) containing: Option<Bound>,
}

fn tidy(mut spans: Spans) -> Spans {
    spans.retain(|(low, high)| low <= high);
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let touch = next.0 <= kept.1.saturating_add(1);
        kept.1 = if touch { kept.1.max(next.1) } else { kept.1 };
        touch
    });
    spans
}

fn complement(spans: &Spans) -> Spans {
    let starts = [Some(i128::MIN)].into_iter().chain(spans.iter().map(|(_, high)| high.checked_add(1)));
    let ends = spans.iter().map(|(low, _)| low.checked_sub(1)).chain([Some(i128::MAX)]);
    starts.zip(ends).filter_map(|(start, end)| start.zip(end)).collect()
}

pub(super) fn both(one: Option<Spans>, other: Option<Spans>) -> Option<Spans> {
    match (one, other) {
        (Some(one), Some(other)) => Some(complement(&tidy([complement(&one), complement(&other)].concat()))),
        (one, other) => one.or(other),
    }
}

impl Allowed {
    fn and(self, other: Allowed) -> Allowed {
        Allowed {
            numbers: both(self.numbers, other.numbers),
            sizes: both(self.sizes, other.sizes),
            letters: both(self.letters, other.letters),
            texts: self.texts.or(other.texts),
            containing: self.containing.or(other.containing),
        }
    }

    fn any_of(all: Vec<Allowed>) -> Allowed {
        fn joined<T: Clone>(all: &[Allowed], of: fn(&Allowed) -> &Option<Vec<T>>) -> Option<Vec<T>> {
            let parts: Option<Vec<Vec<T>>> = all.iter().map(|it| of(it).clone()).collect();
            parts.filter(|parts| !parts.is_empty()).map(|parts| parts.concat())
        }
        Allowed {
            numbers: joined(&all, |it| &it.numbers).map(tidy),
            sizes: joined(&all, |it| &it.sizes).map(tidy),
            letters: joined(&all, |it| &it.letters).map(tidy),
            texts: joined(&all, |it| &it.texts),
            containing: all.into_iter().find_map(|it| it.containing),
        }
    }
}

fn unquote(word: &str) -> Option<String> {
    Some(word.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""))
}

impl Scope<'_> {
    /// What all of `constraints` allow, the outermost first. `named` holds the numbers that the type has names for.
    pub(super) fn allowed(&self, constraints: &[Text], named: &[(&str, i128)]) -> Allowed {
        constraints.iter().fold(Allowed::default(), |all, text| all.and(self.union(text.clone(), named, 0)))
    }

    /// What follows an extension marker or an exception lies outside the limits, where test logic goes anyway.
    fn union(&self, (tokens, context): Text, named: &[(&str, i128)], depth: usize) -> Allowed {
        let split = |tokens: Tokens, separators: &[&str]| self.source.cursor(tokens).split(separators).into_iter();
        let element = |tokens: Tokens| {
            self.element((tokens.clone(), context), named, depth + 1).unwrap_or_else(|error| {
                self.note(tokens.start, format!("this constraint is left out: {}", error.message));
                Allowed::default()
            })
        };
        let except = |tokens: Tokens| {
            let mut parts = split(tokens, &["EXCEPT"]).map(|part| (part.start, element(part)));
            let kept = parts.next().map(|(_, kept)| kept).unwrap_or_default();
            parts.fold(kept, |kept, (at, barred)| {
                if barred.numbers.is_none() || barred.texts.is_some() {
                    self.note(at, "this exception to a constraint is left out");
                }
                kept.and(Allowed { numbers: barred.numbers.as_ref().map(complement), ..Allowed::default() })
            })
        };
        let intersection =
            |tokens| split(tokens, &["^", "INTERSECTION"]).map(except).fold(Allowed::default(), Allowed::and);
        let root = split(tokens, &[",", "!"]).take(1).filter(|root| self.source.text(root.start) != "...");
        Allowed::any_of(root.flat_map(|root| split(root, &["|", "UNION"])).map(intersection).collect())
    }

    fn element(&self, (tokens, context): Text, named: &[(&str, i128)], depth: usize) -> Read<Allowed> {
        self.enter(&(tokens.start..tokens.end + named.len()), depth)?;
        let (mut cursor, none) = (self.source.cursor(tokens.clone()), Allowed::default());
        let inner = |named| self.union((tokens.start + 1..tokens.end, context), named, depth).numbers;
        match cursor.peek() {
            "(" => return Ok(self.union((cursor.brackets("(")?.unwrap_or_default(), context), named, depth)),
            "ALL" => return Ok(none),
            "SIZE" => return Ok(Allowed { sizes: inner(&[]), ..none }),
            "FROM" => return Ok(Allowed { letters: inner(&[]), ..none }),
            "CONTAINING" => {
                cursor.take();
                let containing = Some((cursor.ty(0)?, context));
                return if cursor.is_done() { Ok(Allowed { containing, ..none }) } else { Err(cursor.expected("BER")) };
            }
            "WITH" | "PATTERN" | "CONSTRAINED" | "ENCODED" | "INCLUDES" | "SETTINGS" => {
                return Err(self.source.error(cursor.at, "only ranges, sizes, alphabets and values are read", ""));
            }
            _ => {}
        }
        let bound = |tokens: Tokens| -> Read<i128> {
            let word = self.source.text(tokens.start);
            let letter = unquote(word).and_then(|text| text.chars().next()).map(|letter| u32::from(letter).into());
            let known =
                [("MIN", i128::MIN), ("MAX", i128::MAX)].iter().chain(named).find(|(name, _)| *name == word).copied();
            letter.or(known.map(|(_, value)| value)).map_or_else(|| self.integer((tokens, context)), Ok)
        };
        let first = cursor.value();
        let above = cursor.eat("<");
        if cursor.eat("..") {
            let below = cursor.eat("<");
            let span =
                (bound(first)?.saturating_add(above.into()), bound(cursor.value())?.saturating_sub(below.into()));
            return Ok(Allowed { numbers: Some(tidy(vec![span])), ..none });
        }
        let literal = self.literal((first.clone(), context), 0).map(|(tokens, _)| self.source.text(tokens.start));
        Ok(match literal {
            Ok("{") => Allowed { texts: Some(vec![self.identifier((first, context), 0)?]), ..none },
            Ok(word) if let Some(text) = unquote(word) => {
                let letters =
                    text.chars().map(|letter| i128::from(u32::from(letter))).map(|code| (code, code)).collect();
                Allowed { numbers: Some(tidy(letters)), texts: Some(vec![text]), ..none }
            }
            _ => Allowed { numbers: Some(bound(first).map(|value| vec![(value, value)])?), ..none },
        })
    }
}
