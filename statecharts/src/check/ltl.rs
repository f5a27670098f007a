//! Reads formulas of linear temporal logic. It knows nothing of charts: an atom is a piece of the text.

use std::ops::Range;

const MAX_ATOMS: usize = 64;
/// Operators and brackets. It also bounds the depth of a formula.
const MAX_OPERATORS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Formula {
    Constant(bool),
    /// An index into the formula's atoms.
    Atom(usize),
    Unary(Unary, Box<Formula>),
    Binary(Binary, Box<Formula>, Box<Formula>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unary {
    Not,
    Next,
    Always,
    Eventually,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Binary {
    Equals,
    Implies,
    Or,
    And,
    Until,
    WeakUntil,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Atom {
    pub kind: AtomKind,
    pub text: String,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AtomKind {
    /// A state, a message or a variable: whichever has the name.
    Name,
    /// `in(NAME)`
    State,
    /// `on(NAME)`
    Message,
    /// `client(NAME)` or `server(NAME)`
    MessageBy(midfuzz_core::Side),
    /// A comparison, or anything in braces.
    Condition,
}

#[derive(Debug, PartialEq)]
pub(super) struct Fault {
    pub span: Range<usize>,
    pub message: String,
}

/// Spellings. One of a single letter is a capital, and a word may be in any case.
const UNARY: [(Unary, &[&str]); 4] = [
    (Unary::Not, &["!", "~", "¬", "not"]),
    (Unary::Next, &["X", "○", "next"]),
    (Unary::Always, &["G", "[]", "□", "always"]),
    (Unary::Eventually, &["F", "<>", "◇", "◊", "eventually"]),
];

/// With how tightly each binds.
const BINARY: [(Binary, u8, &[&str]); 7] = [
    (Binary::Equals, 0, &["<->", "<=>", "↔", "iff", "equivalent"]),
    (Binary::Implies, 1, &["->", "=>", "→", "implies"]),
    (Binary::Or, 2, &["||", "|", "\\/", "∨", "or"]),
    (Binary::And, 3, &["&&", "&", "/\\", "∧", "and"]),
    (Binary::Until, 4, &["U", "until"]),
    (Binary::WeakUntil, 4, &["W", "unless", "weakuntil"]),
    (Binary::Release, 4, &["R", "V", "release"]),
];

pub(super) fn parse(text: &str) -> Result<(Formula, Vec<Atom>), Fault> {
    let mut parser = Parser { text, at: 0, atoms: Vec::new(), operators: 0 };
    let formula = parser.formula(0)?;
    if parser.rest().is_empty() { Ok((formula, parser.atoms)) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    atoms: Vec<Atom>,
    operators: usize,
}

/// The name that `text` starts with. A hyphen or dot between two other characters of a name belongs to it.
fn word(text: &str) -> &str {
    let plain = |c: char| c.is_alphanumeric() || c == '_';
    let joins = |at: usize, c: char| at > 0 && "-.".contains(c) && text[at + 1..].starts_with(plain);
    &text[..text.char_indices().find(|&(at, c)| !plain(c) && !joins(at, c)).map_or(text.len(), |(at, _)| at)]
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn expected(&mut self, what: &str) -> Fault {
        let rest = self.rest();
        let found = &rest[..word(rest).len().max(rest.chars().next().map_or(0, char::len_utf8))];
        let shown = if found.is_empty() { "the end".into() } else { format!("`{found}`") };
        Fault { span: self.at..self.at + found.len(), message: format!("expected {what}, found {shown}") }
    }

    fn take(&mut self, spellings: &[&str]) -> bool {
        let rest = self.rest();
        let fits = |spelling: &str| match word(spelling).len() {
            0 => rest.starts_with(spelling),
            1 => word(rest) == spelling,
            _ => word(rest).eq_ignore_ascii_case(spelling),
        };
        let found = spellings.iter().find(|spelling| fits(spelling));
        self.at += found.map_or(0, |spelling| spelling.len());
        found.is_some()
    }

    fn count(&mut self) -> Result<(), Fault> {
        self.operators += 1;
        if self.operators <= MAX_OPERATORS {
            return Ok(());
        }
        Err(Fault { span: 0..self.text.len(), message: format!("a formula has at most {MAX_OPERATORS} operators") })
    }

    /// Operators of one strength group to the right.
    fn formula(&mut self, weakest: u8) -> Result<Formula, Fault> {
        let mut left = self.operand()?;
        while let Some(&(operator, strength, _)) = BINARY.iter().find(|entry| entry.1 >= weakest && self.take(entry.2))
        {
            self.count()?;
            left = Formula::Binary(operator, left.into(), self.formula(strength)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Formula, Fault> {
        let first = word(self.rest());
        // `GF a` is `G F a`.
        let run = first.len() > 1 && first.bytes().all(|letter| b"GFX".contains(&letter));
        let letter = UNARY.iter().find(|(_, spellings)| run && spellings[0] == &first[..1]);
        self.at += usize::from(letter.is_some());
        if let Some(&(operator, _)) = letter.or_else(|| UNARY.iter().find(|(_, spellings)| self.take(spellings))) {
            self.count()?;
            return Ok(Formula::Unary(operator, self.operand()?.into()));
        }
        if self.take(&["("]) {
            self.count()?;
            let inner = self.formula(0)?;
            return if self.take(&[")"]) { Ok(inner) } else { Err(self.expected("an operator or `)`")) };
        }
        match [("true", true), ("false", false)].into_iter().find(|(name, _)| self.take(&[name])) {
            Some((_, value)) => Ok(Formula::Constant(value)),
            None => self.atom(),
        }
    }

    fn atom(&mut self) -> Result<Formula, Fault> {
        use midfuzz_core::Side::{Client, Server};
        let (rest, start) = (self.rest(), self.at);
        let functions = [
            ("in", AtomKind::State),
            ("on", AtomKind::Message),
            ("client", AtomKind::MessageBy(Client)),
            ("server", AtomKind::MessageBy(Server)),
        ];
        let first = word(rest);
        let called = rest[first.len()..].trim_start().starts_with('(');
        let (kind, text) = if let Some((_, kind)) = functions.iter().find(|(name, _)| called && self.take(&[name])) {
            self.rest();
            (*kind, self.enclosed(')')?.trim().trim_matches(['"', '\'']))
        } else if rest.starts_with('{') {
            (AtomKind::Condition, self.enclosed('}')?)
        } else if let Some(quote) = rest.chars().next().filter(|&c| c == '"' || c == '\'') {
            (AtomKind::Name, self.enclosed(quote)?)
        } else if first.is_empty() || BINARY.iter().any(|entry| entry.2.contains(&first)) {
            return Err(self.expected("a state, a message or a comparison"));
        } else {
            self.at += first.len();
            let mut end = self.at;
            while self.arithmetic()? {
                end = self.at;
            }
            (if end == start + first.len() { AtomKind::Name } else { AtomKind::Condition }, &self.text[start..end])
        };
        let span = start..self.text[..self.at].trim_end().len();
        let known = self.atoms.iter().position(|atom| atom.kind == kind && atom.text == text);
        if known.is_none() && self.atoms.len() == MAX_ATOMS {
            return Err(Fault { span, message: format!("a formula has at most {MAX_ATOMS} different atoms") });
        }
        Ok(Formula::Atom(known.unwrap_or_else(|| {
            self.atoms.push(Atom { kind, text: text.into(), span });
            self.atoms.len() - 1
        })))
    }

    /// Passes a sign of comparison or arithmetic and the operand after it, if they come next.
    fn arithmetic(&mut self) -> Result<bool, Fault> {
        let rest = self.rest();
        let is_logic = ["->", "=>", "<->", "<=>", "<>", "/\\"].iter().any(|sign| rest.starts_with(sign));
        if is_logic || !self.take(&["==", "!=", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%"]) {
            return Ok(false);
        }
        self.take(&["-"]);
        let rest = self.rest();
        if let Some(quote) = rest.chars().next().filter(|&c| c == '"' || c == '\'') {
            self.enclosed(quote)?;
        } else if word(rest).is_empty() {
            return Err(self.expected("a number or a variable"));
        }
        self.at += word(rest).len();
        Ok(true)
    }

    /// What lies between the next character and `close`.
    fn enclosed(&mut self, close: char) -> Result<&'a str, Fault> {
        let inside = &self.text[self.at + 1..];
        let unclosed = || Fault { span: self.at..self.at + 1, message: format!("this has no closing `{close}`") };
        let length = inside.find(close).ok_or_else(unclosed)?;
        self.at += length + 2;
        Ok(&inside[..length])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formula(text: &str) -> Formula {
        parse(text).unwrap().0
    }

    #[test]
    fn each_notation_gives_the_same_formula() {
        let plain = formula("G (a -> F (b && !c))");
        for text in ["[](a-><>(b&&!c))", "Always (a implies eventually (b AND not c))", "□(a → ◇(b ∧ ¬c))"] {
            assert_eq!(formula(text), plain, "{text}");
        }
        assert_eq!(formula("GF a"), formula("G (F a)"));
    }

    #[test]
    fn operators_bind_as_is_usual() {
        assert_eq!(
            formula("!a U b && c || d -> e -> f <-> g"),
            formula("(((((!a) U b) && c) || d) -> (e -> f)) <-> g")
        );
    }

    #[test]
    fn names_and_comparisons_are_atoms() {
        let (_, atoms) = parse("Go U n + 1 <= -2 && in(a b) || 'U' -> log-in.ok -> {(n) > 1}").unwrap();
        let texts: Vec<&str> = atoms.iter().map(|atom| &*atom.text).collect();
        assert_eq!(texts, ["Go", "n + 1 <= -2", "a b", "U", "log-in.ok", "(n) > 1"]);
    }

    #[test]
    fn a_fault_has_its_place() {
        for (text, span) in [("a b", 2..3), ("G (a", 4..4), ("a U U", 4..5), ("in(a", 2..3), ("n <", 3..3), ("", 0..0)]
        {
            assert_eq!(parse(text).unwrap_err().span, span, "{text}");
        }
        assert!(parse(&"(".repeat(100_000)).unwrap_err().message.contains("at most"));
    }
}
