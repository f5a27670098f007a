//! A grammar as its file has it, whatever the notation, and the reading of text that the notations share.

use super::set::Set;
use midfuzz_core::text::SourceError;
use std::ops::Range;
use std::sync::Arc;

/// Brackets and operators, one inside another.
const MAX_NESTING: usize = 32;
/// Words and signs in one file.
const MAX_TOKENS: usize = 200_000;
pub(super) const MAX_COUNT: u32 = 1_000_000;

pub(super) type Span = Range<usize>;
pub(super) type Read<T> = Result<T, SourceError>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    Set(Set),
    Text {
        text: String,
        any_case: bool,
    },
    /// A rule, until it has been looked up.
    Name(String, Span),
    /// ABNF's prose value or EBNF's special sequence, until it has been given a meaning.
    Prose(String, Span),
    /// An index into the rules that the root needs.
    Rule(usize),
    Sequence(Vec<Term>),
    Either(Vec<Term>),
    Repeat(Box<Term>, u32, Option<u32>),
    Except(Box<[Term; 2]>),
}

impl Term {
    pub(super) fn text(text: &str) -> Term {
        Term::Text { text: text.into(), any_case: false }
    }

    pub(super) fn sequence(parts: impl IntoIterator<Item = Term>) -> Term {
        let parts = parts.into_iter().flat_map(Term::into_parts).collect::<Vec<_>>();
        <[Term; 1]>::try_from(parts).map_or_else(Term::Sequence, |[only]| only)
    }

    pub(super) fn either(branches: impl IntoIterator<Item = Term>) -> Term {
        let branches = branches.into_iter().flat_map(Term::into_branches).collect::<Vec<_>>();
        <[Term; 1]>::try_from(branches).map_or_else(Term::Either, |[only]| only)
    }

    pub(super) fn repeated(self, least: u32, most: Option<u32>) -> Term {
        match (least, most) {
            (_, Some(0)) => Term::Sequence(Vec::new()),
            (1, Some(1)) => self,
            _ => Term::Repeat(Box::new(self), least, most),
        }
    }

    pub(super) fn into_parts(self) -> Vec<Term> {
        match self {
            Term::Sequence(parts) => parts,
            Term::Text { text, .. } if text.is_empty() => Vec::new(),
            other => vec![other],
        }
    }

    pub(super) fn into_branches(self) -> Vec<Term> {
        if let Term::Either(branches) = self { branches } else { vec![self] }
    }

    pub(super) fn children(&self) -> &[Term] {
        match self {
            Term::Sequence(terms) | Term::Either(terms) => terms,
            Term::Repeat(item, ..) => std::slice::from_ref(item),
            Term::Except(sides) => &sides[..],
            _ => &[],
        }
    }

    /// It and all in it, from left to right.
    pub(super) fn all(&self) -> impl Iterator<Item = &Term> {
        let mut ahead = vec![self];
        std::iter::from_fn(move || ahead.pop().inspect(|term| ahead.extend(term.children().iter().rev())))
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = usize> {
        self.all().filter_map(|term| if let Term::Rule(rule) = term { Some(*rule) } else { None })
    }

    /// The same, with what `change` makes of each term that holds no other.
    pub(super) fn map<E>(&self, change: &mut dyn FnMut(&Term) -> Result<Term, E>) -> Result<Term, E> {
        let mut all = |terms: &[Term]| terms.iter().map(|term| term.map(change)).collect::<Result<Vec<_>, E>>();
        Ok(match self {
            Term::Sequence(parts) => Term::sequence(all(parts)?),
            Term::Either(branches) => Term::either(all(branches)?),
            Term::Repeat(item, least, most) => item.map(change)?.repeated(*least, *most),
            Term::Except(sides) => Term::Except(Box::new([sides[0].map(change)?, sides[1].map(change)?])),
            leaf => change(leaf)?,
        })
    }
}

#[derive(Clone)]
pub(super) struct File {
    pub(super) name: String,
    pub(super) text: Arc<str>,
}

impl File {
    pub(super) fn error(&self, span: &Span, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end);
        let (message, help) = (message.into(), Some(help.into()));
        SourceError { file: self.name.clone(), text: self.text.clone(), span, message, help }
    }
}

pub(super) struct Definition {
    pub(super) name: String,
    /// Of the name.
    pub(super) span: Span,
    pub(super) body: Term,
    /// It adds branches to a rule that is defined elsewhere.
    pub(super) adds: bool,
    /// It stands after the line that announces the tokens.
    pub(super) is_token: bool,
}

/// What one file says.
#[derive(Default)]
pub(super) struct Grammar {
    pub(super) definitions: Vec<Definition>,
    /// What may stand between tokens, where the file says so.
    pub(super) pass: Option<(Term, Span)>,
    /// Its notation lets white space go without saying.
    pub(super) may_imply_space: bool,
    pub(super) notes: Vec<SourceError>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    Number(u32),
    Sign(&'static str),
    Term(Term),
}

pub(super) struct Placed {
    pub(super) token: Token,
    pub(super) span: Span,
    pub(super) starts_line: bool,
}

/// The tokens of a file, and how far they have been read.
pub(super) struct Tokens<'f> {
    pub(super) file: &'f File,
    pub(super) all: Vec<Placed>,
    pub(super) at: usize,
    depth: usize,
}

impl<'f> Tokens<'f> {
    pub(super) fn new(file: &'f File) -> Tokens<'f> {
        Tokens { file, all: Vec::new(), at: 0, depth: 0 }
    }

    pub(super) fn push(&mut self, token: Token, span: Span) -> Read<()> {
        if self.all.len() == MAX_TOKENS {
            let message = format!("the file has more than {MAX_TOKENS} words and signs");
            return Err(self.file.error(&span, message, "leave out the rules that are not needed"));
        }
        let starts_line =
            self.all.last().is_none_or(|last| self.file.text[last.span.end..span.start].contains(['\n', '\r']));
        self.all.push(Placed { token, span, starts_line });
        Ok(())
    }

    pub(super) fn peek(&self, ahead: usize) -> Option<&Token> {
        self.all.get(self.at + ahead).map(|placed| &placed.token)
    }

    pub(super) fn sees(&self, ahead: usize, signs: &[&str]) -> bool {
        matches!(self.peek(ahead), Some(Token::Sign(sign)) if signs.contains(sign))
    }

    pub(super) fn skip(&mut self, signs: &[&str]) -> bool {
        let seen = self.sees(0, signs);
        self.at += usize::from(seen);
        seen
    }

    pub(super) fn number(&mut self) -> Option<u32> {
        let Some(&Token::Number(number)) = self.peek(0) else { return None };
        self.at += 1;
        Some(number)
    }

    /// Of the next token, or else of the last.
    pub(super) fn span(&self) -> Span {
        self.all.get(self.at).or(self.all.last()).map_or(0..0, |placed| placed.span.clone())
    }

    pub(super) fn expected(&self, what: &str, help: &str) -> SourceError {
        let found = match self.all.get(self.at) {
            Some(placed) => format!("`{}`", brief(&self.file.text[placed.span.clone()])),
            None => "the end".into(),
        };
        self.file.error(&self.span(), format!("expected {what}, found {found}"), help)
    }

    /// Goes a level down, until `rise`.
    pub(super) fn descend(&mut self) -> Read<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            let message = format!("this nests more than {MAX_NESTING} deep");
            return Err(self.file.error(&self.span(), message, "make a part of it a rule of its own"));
        }
        Ok(())
    }

    pub(super) fn rise(&mut self, levels: usize) {
        self.depth -= levels;
    }

    /// What `inside` reads between the bracket that comes next and one of `ends`.
    pub(super) fn bracketed(&mut self, ends: &[&str], inside: impl FnOnce(&mut Self) -> Read<Term>) -> Read<Term> {
        let opening = self.span();
        self.descend()?;
        self.at += 1;
        let term = inside(self)?;
        self.rise(1);
        if self.skip(ends) {
            return Ok(term);
        }
        Err(self.file.error(&opening, "this bracket is never closed", format!("add `{}`", ends[0])))
    }
}

/// The start of a text, on one line.
pub(super) fn brief(text: &str) -> String {
    const SHOWN: usize = 60;
    let line = text.split_whitespace().take(SHOWN).collect::<Vec<_>>().join(" ");
    if line.len() > SHOWN { format!("{}...", &line[..line.floor_char_boundary(SHOWN)]) } else { line }
}

/// The front of `text` that is made of such characters.
pub(super) fn run(text: &str, such: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !such(c)).unwrap_or(text.len())]
}

/// The count that starts at `at`, and its size.
pub(super) fn count(file: &File, at: usize) -> Read<(Token, usize)> {
    let digits = run(&file.text[at..], |c| c.is_ascii_digit());
    match digits.parse() {
        Ok(count @ ..=MAX_COUNT) => Ok((Token::Number(count), digits.len())),
        _ => Err(file.error(&(at..at + digits.len()), format!("this count is above {MAX_COUNT}"), "leave it open")),
    }
}

/// What stands between the quote at `at` and the next one on its line.
pub(super) fn quoted(file: &File, at: usize) -> Read<&str> {
    let (quote, rest) = file.text[at..].split_at(1);
    let text = run(rest, |c| !quote.contains(c) && c != '\n' && c != '\r');
    if rest[text.len()..].starts_with(quote) {
        return Ok(text);
    }
    Err(file.error(&(at..at + 1), "this string is never closed", "a string ends on its line, and has no escapes"))
}
