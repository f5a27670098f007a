//! As much of a program's shape as brackets and keywords tell: blocks, statements and the heads of functions.

use super::lex::{Lexed, Span, Token, is_letter};
use std::ops::Range;

/// Their brackets are not a function's parameters.
#[rustfmt::skip]
pub(super) const ATTRIBUTES: [&str; 13] = [
    "__attribute__", "__attribute", "alignas", "_Alignas", "noexcept", "throw", "decltype", "typeof", "__typeof__",
    "__typeof", "_Atomic", "asm", "__asm__",
];
const RECORDS: [&str; 6] = ["struct", "union", "enum", "class", "namespace", "return"];

/// Tokens are named by their indexes.
pub(super) struct Outline<'a> {
    text: &'a [u8],
    tokens: &'a [Token],
    pub(super) cpp: bool,
    /// For an opening bracket, its closing one; for any other token, itself.
    ends: Vec<usize>,
    /// Whether a token is a `{` with statements in it.
    blocks: Vec<bool>,
}

impl<'a> Outline<'a> {
    pub(super) fn new(text: &'a [u8], lexed: &'a Lexed, cpp: bool) -> Outline<'a> {
        let (tokens, count) = (&lexed.tokens[..], lexed.tokens.len());
        let mut outline = Outline { text, tokens, cpp, ends: (0..count).collect(), blocks: Vec::new() };
        for (at, token) in tokens.iter().enumerate() {
            if let (")" | "]" | "}", Some(open)) = (outline.word(at), token.inside) {
                outline.ends[open] = at;
            }
            outline.blocks.push(outline.word(at) == "{" && outline.opens_block(at));
        }
        outline
    }

    /// Empty before the first token and after the last.
    pub(super) fn word(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| str::from_utf8(&self.text[token.span.clone()]).unwrap_or("?"))
    }

    pub(super) fn before(&self, at: usize) -> &'a str {
        self.word(at.wrapping_sub(1))
    }

    pub(super) fn is_name(&self, at: usize) -> bool {
        self.word(at).bytes().next().is_some_and(|first| is_letter(first) && !first.is_ascii_digit())
    }

    pub(super) fn span(&self, at: usize) -> Span {
        self.tokens.get(at).map_or(self.text.len()..self.text.len(), |token| token.span.clone())
    }

    pub(super) fn inside(&self, at: usize) -> Option<usize> {
        self.tokens.get(at)?.inside
    }

    pub(super) fn end(&self, at: usize) -> usize {
        self.ends.get(at).copied().unwrap_or(at)
    }

    pub(super) fn is_block(&self, at: Option<usize>) -> bool {
        at.is_some_and(|at| self.blocks[at])
    }

    pub(super) fn on_one_line(&self, bytes: Span) -> bool {
        !self.text[bytes].iter().any(|byte| b"\r\n".contains(byte))
    }

    /// The tokens in a range that no bracket of the range encloses. An opening bracket stands for its whole group.
    pub(super) fn level(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let end = range.end.min(self.tokens.len());
        std::iter::successors(Some(range.start), |at| Some(self.end(*at) + 1)).take_while(move |at| *at < end)
    }

    fn opens_block(&self, open: usize) -> bool {
        // Qualifiers, macros and a return type may stand between a function's parameters and its body.
        let is_trailing = |at: &usize| {
            (self.is_name(*at) && !RECORDS.contains(&self.word(*at)))
                || ["::", "*", "&", "<", ">", "->"].contains(&self.word(*at))
        };
        let first = (0..open).rev().take_while(is_trailing).last().unwrap_or(open);
        match (self.before(open), self.before(first)) {
            ("else" | "do" | "try", _) => true,
            (_, ")") => self.inside(first - 1).is_some_and(|paren| {
                let is_literal = ["=", ",", "(", "&", "{", "?", ":", "return"].contains(&self.before(paren));
                !is_literal && !RECORDS.contains(&self.word(paren.wrapping_sub(2))) || self.before(paren) == "if"
            }),
            ("}", _) => true,
            (";" | "{" | ":", _) => self.is_block(self.inside(open)),
            _ => false,
        }
    }

    /// Whether a statement, or a definition outside functions, can start at this token.
    pub(super) fn is_start(&self, at: usize) -> bool {
        let Some(last) = at.checked_sub(1) else { return true };
        match self.word(last) {
            ";" => self.inside(last).is_none_or(|open| self.word(open) == "{"),
            "{" => true,
            "}" => self.is_block(self.inside(last)),
            ":" => {
                let is_plain = |at: &usize| ![";", "{", "}", ":", "?"].contains(&self.word(*at));
                let first = (0..last).rev().take_while(is_plain).last().unwrap_or(last);
                self.word(first) == "case" || (first + 1 == last && self.is_name(first) && self.before(first) != "?")
            }
            _ => false,
        }
    }

    /// The first token of the statement in `block` that `at` belongs to.
    pub(super) fn start_of(&self, at: usize, block: Option<usize>) -> usize {
        (0..=at).rev().find(|at| self.inside(*at) == block && self.is_start(*at)).unwrap_or(0)
    }

    /// From `start`: the `;` that ends the statement, or the first block in it.
    pub(super) fn end_of(&self, start: usize) -> usize {
        let is_end = |at: &usize| [";", "}"].contains(&self.word(*at)) || self.blocks[*at];
        self.level(start..usize::MAX).find(is_end).unwrap_or(self.tokens.len())
    }

    /// The `(` of the parameters of the function whose body opens at `body`.
    pub(super) fn parameters(&self, body: usize) -> Option<usize> {
        let head = self.level(self.start_of(body.checked_sub(1)?, self.inside(body))..body);
        let groups = head.take_while(|at| ![":", "->"].contains(&self.word(*at))).filter(|at| self.word(*at) == "(");
        let mut last = groups.filter(|at| !ATTRIBUTES.contains(&self.before(*at))).last()?;
        // A function that returns a pointer to one: `void (*name(parameters))(int)`.
        while let Some(outer) =
            self.inside(last.wrapping_sub(1)).filter(|at| self.before(last) == ")" && self.word(at + 1) == "*")
        {
            last = self.level(outer + 1..last - 1).find(|at| self.word(*at) == "(")?;
        }
        Some(last)
    }

    /// The blocks around a place, from the innermost to the function's body.
    pub(super) fn blocks_around(&self, inside: Option<usize>) -> Vec<usize> {
        std::iter::successors(inside, |open| self.inside(*open)).filter(|open| self.blocks[*open]).collect()
    }
}
