//! The pattern of a part of a grammar that does not lead back to itself.

use super::set::{Set, spell};
use crate::codec::Pattern;

/// The most bytes and ranges in a pattern. A larger part is written as several fields.
const MAX_SIZE: usize = 4096;
/// The most characters in a pattern, once its counts are written out.
const MAX_WEIGHT: u64 = 4096;
/// A lighter pattern is taken to compile without being tried.
const LIGHT: u64 = 40;

/// Alternatives. Those that are one character are kept together, so that they make one class.
#[derive(Clone, Default)]
pub(super) struct Regex {
    set: Set,
    /// Each with whether a count can follow it with no brackets.
    others: Vec<(String, bool)>,
    weight: u64,
}

impl Regex {
    pub(super) fn of_set(set: Set) -> Regex {
        Regex { set, others: Vec::new(), weight: 1 }
    }

    pub(super) fn of_text(text: &str, any_case: bool) -> Regex {
        match text.parse::<char>() {
            Ok(c) if any_case => {
                Regex::of_set(Set::chars(&format!("{}{}", c.to_ascii_lowercase(), c.to_ascii_uppercase())))
            }
            Ok(_) => Regex::of_set(Set::chars(text)),
            Err(_) if any_case => Regex {
                others: vec![(format!("(?i:{})", spell(text.as_bytes())), true)],
                weight: 1,
                ..Regex::default()
            },
            Err(_) => Regex { others: vec![(spell(text.as_bytes()), false)], weight: 1, ..Regex::default() },
        }
    }

    fn checked(self) -> Option<Regex> {
        (self.size() <= MAX_SIZE && self.weight <= MAX_WEIGHT).then_some(self)
    }

    pub(super) fn size(&self) -> usize {
        self.set.ranges().len() + self.others.iter().map(|(text, _)| text.len() + 1).sum::<usize>()
    }

    /// Its characters, if it matches nothing but one of them.
    pub(super) fn set(&self) -> Option<&Set> {
        self.others.is_empty().then_some(&self.set)
    }

    pub(super) fn either<'a>(branches: impl Iterator<Item = Option<&'a Regex>>) -> Option<Regex> {
        let mut all = Regex::of_set(Set::default());
        for branch in branches {
            let branch = branch?;
            all.set = Set::of([all.set.ranges(), branch.set.ranges()].concat());
            all.weight += if branch.set().is_some() { 0 } else { branch.weight };
            for other in &branch.others {
                all.others.extend((!all.others.contains(other)).then(|| other.clone()));
            }
            all = all.checked()?;
        }
        Some(all)
    }

    pub(super) fn sequence<'a>(parts: impl Iterator<Item = Option<&'a Regex>>) -> Option<Regex> {
        let (mut text, mut weight) = (String::new(), 0);
        for part in parts {
            let part = part.filter(|_| text.len() <= MAX_SIZE)?;
            text += &part.bracketed(false);
            weight += part.weight;
        }
        Regex { set: Set::default(), others: vec![(text, false)], weight }.checked()
    }

    pub(super) fn repeated(&self, least: u32, most: Option<u32>) -> Option<Regex> {
        let count = match (least, most) {
            (0, None) => "*".into(),
            (1, None) => "+".into(),
            (0, Some(1)) => "?".into(),
            (_, None) => format!("{{{least},}}"),
            (_, Some(most)) if most == least => format!("{{{least}}}"),
            (_, Some(most)) => format!("{{{least},{most}}}"),
        };
        let weight = self.weight.max(1) * u64::from(most.unwrap_or(least).max(1)) + 1;
        Regex { set: Set::default(), others: vec![(self.bracketed(true) + &count, false)], weight }.checked()
    }

    fn alternatives(&self) -> Vec<(String, bool)> {
        self.set.patterns().into_iter().map(|class| (class, true)).chain(self.others.iter().cloned()).collect()
    }

    fn bracketed(&self, for_count: bool) -> String {
        match &self.alternatives()[..] {
            [(only, is_atom)] if *is_atom || !for_count => only.clone(),
            _ => format!("({})", self.text()),
        }
    }

    pub(super) fn text(&self) -> String {
        match &self.alternatives()[..] {
            [] => r"[^\x00-\xff]".into(),
            all => all.iter().map(|(text, _)| &**text).collect::<Vec<_>>().join("|"),
        }
    }

    /// The size of its automaton, where that is worth finding out. `None` if it passes the limit.
    pub(super) fn cost(&self) -> Option<usize> {
        if self.weight <= LIGHT { Some(0) } else { Pattern::new(&self.text()).ok().map(|pattern| pattern.size()) }
    }
}
