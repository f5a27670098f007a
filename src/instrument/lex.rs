//! C and C++ text as tokens, with the marks, includes and conditionals that stand between them.

use super::mark;

pub(super) type Span = std::ops::Range<usize>;

pub(super) struct Token {
    pub(super) span: Span,
    /// The `(`, `[` or `{` around it. For a closing bracket, that is its own opening one.
    pub(super) inside: Option<usize>,
}

/// A comment or pragma that is meant for midfuzz.
pub(super) struct Found {
    pub(super) span: Span,
    /// What follows `midfuzz`.
    pub(super) text: String,
    pub(super) is_pragma: bool,
    /// It is within another directive, such as `#define`.
    pub(super) in_directive: bool,
    /// How many tokens come before it.
    pub(super) next: usize,
    pub(super) inside: Option<usize>,
}

#[derive(Default)]
pub(super) struct Lexed {
    /// None is from a directive, or from `#if 0`.
    pub(super) tokens: Vec<Token>,
    pub(super) marks: Vec<Found>,
    /// The names in `#include "..."`.
    pub(super) includes: Vec<Span>,
}

struct Conditional {
    /// The open bracket at its `#if`. Each branch starts from there, since each may open the same block.
    inside: Option<usize>,
    is_dead: bool,
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    lexed: Lexed,
    inside: Option<usize>,
    conditionals: Vec<Conditional>,
}

pub(super) fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

pub(super) fn lex(text: &[u8]) -> Lexed {
    let mut lexer = Lexer { text, at: 0, lexed: Lexed::default(), inside: None, conditionals: Vec::new() };
    while let Some(span) = lexer.next(false) {
        match text[span.start] {
            b'#' => lexer.directive(span.start),
            _ if lexer.is_dead() => {}
            first => {
                let tokens = &mut lexer.lexed.tokens;
                tokens.push(Token { span, inside: lexer.inside });
                match first {
                    b'(' | b'[' | b'{' => lexer.inside = Some(tokens.len() - 1),
                    b')' | b']' | b'}' => lexer.inside = lexer.inside.and_then(|open| tokens[open].inside),
                    _ => {}
                }
            }
        }
    }
    lexer.lexed
}

impl Lexer<'_> {
    fn rest(&self) -> &[u8] {
        &self.text[self.at..]
    }

    fn is_dead(&self) -> bool {
        self.conditionals.last().is_some_and(|conditional| conditional.is_dead)
    }

    /// Moves past `end`, or to the end of the text.
    fn pass(&mut self, end: &[u8]) {
        let found = self.rest().windows(end.len()).position(|window| window == end);
        self.at = found.map_or(self.text.len(), |found| self.at + found + end.len());
    }

    /// Moves to the end of the line, or past an earlier `quote`.
    fn pass_line(&mut self, quote: Option<u8>) {
        loop {
            self.at += match self.rest() {
                [] | [b'\n' | b'\r', ..] => return,
                [b'\\', b'\r', b'\n', ..] => 3,
                [b'\\', b'\n', ..] => 2,
                [b'\\', _, ..] if quote.is_some() => 2,
                [byte, ..] if Some(*byte) == quote => return self.at += 1,
                _ => 1,
            };
        }
    }

    fn comment(&mut self, in_directive: bool) {
        let (start, is_block) = (self.at, self.rest()[1] == b'*');
        self.at += 2;
        if is_block {
            self.pass(b"*/")
        } else {
            self.pass_line(None)
        }
        let content = &self.text[start + 2..self.at];
        if let Some(text) = mark::in_comment(content.strip_suffix(b"*/").filter(|_| is_block).unwrap_or(content)) {
            self.found(start..self.at, text, false, in_directive);
        }
    }

    fn found(&mut self, span: Span, text: String, is_pragma: bool, in_directive: bool) {
        if !self.is_dead() {
            let (next, inside) = (self.lexed.tokens.len(), self.inside);
            self.lexed.marks.push(Found { span, text, is_pragma, in_directive, next, inside });
        }
    }

    /// In a directive, `None` at the end of its line.
    fn next(&mut self, in_directive: bool) -> Option<Span> {
        loop {
            match self.rest() {
                [] => return None,
                [b'\n' | b'\r', ..] if in_directive => return None,
                [b'\\', b'\r', b'\n', ..] => self.at += 3,
                [b'\\', b'\n', ..] | [0xc2, 0xa0, ..] => self.at += 2,
                [b'/', b'*' | b'/', ..] => self.comment(in_directive),
                [byte, ..] if *byte <= b' ' => self.at += 1,
                _ => break,
            }
        }
        let (start, first) = (self.at, self.text[self.at]);
        self.at += if matches!(self.rest(), [b':', b':', ..] | [b'-', b'>', ..]) { 2 } else { 1 };
        if first == b'"' || first == b'\'' {
            self.pass_line(Some(first));
        } else if is_letter(first) {
            // `1'000` is one number.
            let goes_on = |byte: &&u8| is_letter(**byte) || (first.is_ascii_digit() && **byte == b'\'');
            let word = &self.rest()[..self.rest().iter().take_while(goes_on).count()];
            // A no-break space, as pasted from a web page, ends it.
            self.at += word.windows(2).position(|pair| pair == b"\xc2\xa0").unwrap_or(word.len());
            let is_raw = [&b"R"[..], b"u8R", b"uR", b"UR", b"LR"].contains(&&self.text[start..self.at]);
            if let (true, [b'"', rest @ ..]) = (is_raw, self.rest())
                && let Some(length) = rest.iter().take(17).position(|byte| *byte == b'(')
            {
                let end = [b")", &rest[..length], b"\""].concat();
                self.pass(&end);
            }
        }
        Some(start..self.at)
    }

    fn directive(&mut self, start: usize) {
        let (text, spans) = (self.text, std::iter::from_fn(|| self.next(true)).collect::<Vec<_>>());
        let words: Vec<_> = spans.iter().map(|span| &text[span.clone()]).collect();
        match words[..] {
            [b"if" | b"ifdef" | b"ifndef", ..] => {
                let is_dead = self.is_dead() || matches!(words[..], [b"if", b"0"]);
                self.conditionals.push(Conditional { inside: self.inside, is_dead });
            }
            [b"else" | b"elif" | b"elifdef" | b"elifndef", ..] => {
                if let Some(Conditional { inside, .. }) = self.conditionals.pop() {
                    self.inside = inside;
                    self.conditionals.push(Conditional { inside, is_dead: self.is_dead() });
                }
            }
            [b"endif", ..] => _ = self.conditionals.pop(),
            [b"include", [b'"', _, .., b'"']] if !self.is_dead() => {
                self.lexed.includes.push(spans[1].start + 1..spans[1].end - 1);
            }
            [b"pragma", name, ..] if name.eq_ignore_ascii_case(b"midfuzz") => {
                // Token by token, which leaves out comments and the backslashes that join lines.
                let spaced = spans[1..].windows(2).map(|pair| {
                    let space = if pair[0].end == pair[1].start { "" } else { " " };
                    format!("{space}{}", String::from_utf8_lossy(&text[pair[1].clone()]))
                });
                let said = spaced.collect::<String>();
                self.found(start..self.at, said.trim_start_matches([':', ' ']).to_owned(), true, false);
            }
            _ => {}
        }
    }
}
