//! Whether an EBNF grammar leaves white space unsaid, and which of its rules are then the tokens.

use super::Refusal;
use super::library::{Library, Rule};
use super::lower::WORD;
use super::part::{BLANKS, Form, Part};
use super::set::{Set, mask};
use super::term::Term;
use crate::draft::Draft;

pub(super) struct Spacing {
    /// For each rule, whether white space may stand between its parts.
    pub(super) spaced: Vec<bool>,
    pattern: String,
    /// A space is among what may stand there.
    has_space: bool,
    /// The grammar says which rules are tokens, so it is sure that white space is allowed between them.
    is_sure: bool,
}

impl Spacing {
    /// The types for white space that may be left out, and for that without which two tokens would be one.
    pub(super) fn types(&self, names: &[String; 2]) -> [Draft; 2] {
        [(&names[0], self.is_sure), (&names[1], true)].map(|(name, is_written)| {
            let space =
                Draft::new("string").with("name", name).with("pattern", &self.pattern).with("role", "punctuation");
            space.with("default", if is_written && self.has_space { "' '" } else { "''" })
        })
    }
}

/// Whether `test` holds for something that the part is directly made of.
fn holds(part: &Part, test: fn(&Part) -> bool) -> bool {
    test(part)
        || match &part.form {
            Form::Sequence(parts) | Form::Either(parts) => parts.iter().any(|part| holds(part, test)),
            Form::Repeat(item, ..) => holds(item, test),
            _ => false,
        }
}

/// A letter or digit out of several.
fn is_character(part: &Part) -> bool {
    part.facts.is_character && (part.facts.singles & WORD).count_ones() > 1
}

/// White space, or a string that has some.
fn is_space(Part { form, facts }: &Part) -> bool {
    let is_in_string = matches!(form, Form::Plain) && facts.only_words && facts.alphabet & BLANKS != 0;
    is_in_string || (facts.is_blank() && facts.longest > 0) || (facts.singles != 0 && facts.singles & !BLANKS == 0)
}

/// `pass` is the rule for what stands between tokens, where a file gives one. The first rule is a root.
pub(super) fn find(
    library: &mut Library,
    rules: &[(Rule, Term)],
    parts: &[Part],
    pass: Option<usize>,
) -> Result<Option<Spacing>, Refusal> {
    if pass.map_or(!library.may_imply_space, |pass| parts[pass].facts.longest == 0) {
        return Ok(None);
    }
    let are_marked = rules.iter().enumerate().any(|(id, (rule, _))| rule.is_token && Some(id) != pass);
    let is_upper = |id: usize| rules[id].0.name.len() > 1 && !rules[id].0.name.contains(char::is_lowercase);
    // A rule that leads back to itself can only be told by its name.
    let mut nests = vec![false; rules.len()];
    let mut done = vec![false; rules.len()];
    for rule in super::loops::order(rules) {
        nests[rule] = rules[rule].1.rules().any(|used| !done[used] || nests[used]);
        done[rule] = true;
    }
    let is_spelled = |id: usize| (is_upper(id) && !is_upper(0)) || (!nests[id] && holds(&parts[id], is_character));
    let mut tokens: Vec<usize> =
        (0..rules.len()).filter(|&id| rules[id].0.is_token || (!are_marked && is_spelled(id))).collect();
    let mut spaced = vec![true; rules.len()];
    while let Some(token) = tokens.pop() {
        if std::mem::take(&mut spaced[token]) {
            tokens.extend(rules[token].1.rules());
        }
    }
    let spells_space = parts.iter().zip(&spaced).any(|(part, spaced)| *spaced && holds(part, is_space));
    if !spaced[0] || (spells_space && pass.is_none()) {
        return Ok(None);
    }
    let Part { facts, .. } = pass.map_or_else(|| Part::of_set(Set::chars(" \t\r\n")), |pass| parts[pass].clone());
    let Some(regex) = facts.regex.and_then(|regex| regex.repeated(0, None)) else {
        let help = "leave out the rules that lead back to themselves, and exceptions but between characters";
        return Err((pass.unwrap_or(0), "what is passed over must be a pattern".into(), help));
    };
    if pass.is_none() {
        let help = "`@pass RULE` says what may stand there instead, and `@pass \"\"` that nothing may";
        let message = "the rules do not speak of white space, so any may stand between tokens".into();
        library.note(rules[0].0.file, &rules[0].0.span, message, help);
    }
    let (has_space, is_sure) = (facts.singles & mask(b" ") != 0, are_marked || pass.is_some());
    Ok(Some(Spacing { spaced, pattern: regex.text(), has_space, is_sure }))
}
