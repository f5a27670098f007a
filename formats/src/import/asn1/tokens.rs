//! The words and signs of ASN.1 files (X.680, clause 12), and a cursor over a run of them.

use midfuzz_core::text::SourceError;
use std::ops::Range;
use std::sync::Arc;

/// A run of tokens, by their numbers.
pub(super) type Tokens = Range<usize>;
pub(super) type Read<T> = Result<T, SourceError>;

struct Token {
    file: usize,
    span: Range<usize>,
    starts_line: bool,
    /// For an opening bracket, the one that closes it.
    closer: Option<usize>,
}

/// The tokens of all files. Each file ends with an empty one.
#[derive(Default)]
pub(super) struct Source {
    files: Vec<(String, Arc<str>)>,
    tokens: Vec<Token>,
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\x0b' | '\x0c')
}

fn line(text: &str) -> &str {
    &text[..text.find(is_line_end).unwrap_or(text.len())]
}

/// The head or foot of a page of an RFC.
fn is_page_margin(line: &str) -> bool {
    let numbered = |rest: Option<&str>| rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_foot = line.trim_end().ends_with(']') && numbered(line.rsplit_once("[Page ").map(|(_, number)| number));
    is_foot || numbered(line.strip_prefix("RFC ")) || line.starts_with("Internet-Draft ")
}

/// A run of hyphens counts as one pair, since people draw lines with them.
fn line_comment(rest: &str) -> usize {
    let body = rest.trim_start_matches('-');
    let stop = body.char_indices().find(|&(at, c)| is_line_end(c) || body[at..].starts_with("--"));
    rest.len() - stop.map_or(0, |(at, _)| body[at..].trim_start_matches('-').len())
}

/// `None` if it is never closed.
fn block_comment(rest: &str) -> Option<usize> {
    let (mut at, mut open) = (2, 1);
    while open > 0 {
        (at, open) = match rest.as_bytes().get(at..at + 2)? {
            b"/*" => (at + 2, open + 1),
            b"*/" => (at + 2, open - 1),
            _ => (at + 1, open),
        };
    }
    Some(at)
}

/// Only within a module may a quotation span lines, so that the prose around one cannot swallow it.
fn quotation(rest: &str, in_module: bool) -> Option<usize> {
    let (quote, mut end) = (char::from(rest.as_bytes()[0]), 0);
    // A string writes its own quotation mark twice.
    while end == 0 || (quote == '"' && rest[end..].starts_with(quote)) {
        end += 1 + rest[end + 1..].find(|c| c == quote || (!in_module && is_line_end(c)))?;
        end += rest[end..].starts_with(quote).then_some(1)?;
    }
    match quote {
        '"' => Some(end),
        _ => rest[end..].starts_with(['B', 'H', 'b', 'h']).then_some(end + 1),
    }
}

fn token(rest: &str, in_module: bool) -> usize {
    let (bytes, is_letter) = (rest.as_bytes(), |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_');
    let in_word =
        |at: &usize| is_letter(&bytes[*at]) || (bytes[*at] == b'-' && bytes.get(at + 1).is_some_and(is_letter));
    match bytes[0] {
        b'"' | b'\'' => quotation(rest, in_module).unwrap_or(1),
        first if first == b'&' || is_letter(&first) => 1 + (1..bytes.len()).take_while(in_word).count(),
        _ => ["::=", "...", ".."]
            .iter()
            .find(|sign| rest.starts_with(**sign))
            .map_or(rest.ceil_char_boundary(1), |it| it.len()),
    }
}

impl Source {
    /// The answer is the file's tokens, without the empty one.
    pub(super) fn add(&mut self, name: &str, text: &str) -> Tokens {
        let (file, first, mut at) = (self.files.len(), self.tokens.len(), 0);
        self.files.push((name.into(), text.into()));
        let (mut starts_line, mut modules, mut comments_close, mut open) = (true, 0usize, true, Vec::new());
        while let Some(c) = text[at..].chars().next() {
            let rest = &text[at..];
            if (at == 0 || text[..at].ends_with(is_line_end)) && is_page_margin(line(rest)) {
                at += line(rest).len();
            } else if c.is_whitespace() || c == '\u{feff}' {
                starts_line |= is_line_end(c);
                at += c.len_utf8();
            } else if rest.starts_with("--") {
                at += line_comment(rest);
            } else if rest.starts_with("/*") && comments_close {
                let size = block_comment(rest);
                comments_close = size.is_some();
                at += size.unwrap_or(0);
            } else {
                let (size, number) = (token(rest, modules > 0), self.tokens.len());
                match &rest[..size] {
                    "BEGIN" => modules += 1,
                    "END" => modules = modules.saturating_sub(1),
                    // No bracket holds an assignment, so one that is left open spoils only its own.
                    "::=" => open.clear(),
                    "(" => open.push((number, ")")),
                    "[" => open.push((number, "]")),
                    "{" => open.push((number, "}")),
                    sign => {
                        if let Some((opener, _)) = open.pop_if(|(_, closer)| *closer == sign) {
                            self.tokens[opener].closer = Some(number);
                        }
                    }
                }
                self.tokens.push(Token { file, span: at..at + size, starts_line, closer: None });
                (at, starts_line) = (at + size, false);
            }
        }
        let end = text.trim_end().len();
        self.tokens.push(Token { file, span: end..end, starts_line: true, closer: None });
        first..self.tokens.len() - 1
    }

    pub(super) fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &self.files[token.file].1[token.span.clone()])
    }

    /// The first few tokens of a run, for a comment.
    pub(super) fn excerpt(&self, tokens: Tokens) -> String {
        tokens.take(40).map(|at| self.text(at)).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn starts_line(&self, at: usize) -> bool {
        self.tokens[at].starts_line
    }

    pub(super) fn error(&self, at: usize, message: impl Into<String>, help: &str) -> SourceError {
        let Token { file, span, .. } = &self.tokens[at];
        let (file, text) = self.files[*file].clone();
        let help = (!help.is_empty()).then(|| help.into());
        SourceError { file, text, span: span.clone(), message: message.into(), help }
    }

    pub(super) fn cursor(&self, tokens: Tokens) -> Cursor<'_> {
        Cursor { source: self, at: tokens.start, end: tokens.end }
    }
}

pub(super) fn is_upper(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
}

pub(super) fn is_lower(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
}

pub(super) fn is_name(word: &str) -> bool {
    is_upper(word) || is_lower(word)
}

#[derive(Clone)]
pub(super) struct Cursor<'s> {
    pub(super) source: &'s Source,
    pub(super) at: usize,
    pub(super) end: usize,
}

impl<'s> Cursor<'s> {
    /// Empty past the end.
    pub(super) fn ahead(&self, by: usize) -> &'s str {
        if self.at + by < self.end { self.source.text(self.at + by) } else { "" }
    }

    pub(super) fn peek(&self) -> &'s str {
        self.ahead(0)
    }

    pub(super) fn is_done(&self) -> bool {
        self.at >= self.end
    }

    /// Passes one token, and gives its number.
    pub(super) fn take(&mut self) -> usize {
        let at = self.at;
        self.at = self.end.min(at + 1);
        at
    }

    /// Passes `words`, which spaces divide, if they all come next.
    pub(super) fn eat(&mut self, words: &str) -> bool {
        let found = words.split(' ').enumerate().all(|(nth, word)| self.ahead(nth) == word);
        self.at += if found { words.split(' ').count() } else { 0 };
        found
    }

    pub(super) fn expected(&self, what: &str) -> SourceError {
        let found = match self.source.text(self.at) {
            "" => "the end of the file".into(),
            word => format!("`{}`", word.chars().take(40).collect::<String>()),
        };
        self.source.error(self.at, format!("expected {what}, found {found}"), "")
    }

    pub(super) fn expect(&mut self, words: &str) -> Read<()> {
        if self.eat(words) { Ok(()) } else { Err(self.expected(&format!("`{words}`"))) }
    }

    /// Passes a pair of brackets that starts with `opener`, and gives what they hold.
    pub(super) fn brackets(&mut self, opener: &str) -> Read<Option<Tokens>> {
        if self.peek() != opener {
            return Ok(None);
        }
        let unclosed = || self.source.error(self.at, format!("this `{opener}` is never closed"), "");
        let closer = self.source.tokens[self.at].closer.filter(|&closer| closer < self.end).ok_or_else(unclosed)?;
        Ok(Some(std::mem::replace(&mut self.at, closer + 1) + 1..closer))
    }

    /// Passes a token, or a pair of brackets with all in it.
    pub(super) fn skip(&mut self) {
        self.at = self.end.min(self.source.tokens[self.at].closer.unwrap_or(self.at) + 1);
    }

    /// The parts between the `separators` that are outside any brackets.
    pub(super) fn split(mut self, separators: &[&str]) -> Vec<Tokens> {
        let mut parts = Vec::new();
        while !self.is_done() {
            let start = self.at;
            while !self.is_done() && !separators.contains(&self.peek()) {
                self.skip();
            }
            parts.extend((self.at > start).then_some(start..self.at));
            self.take();
        }
        parts
    }

    /// Passes a value of any type.
    pub(super) fn value(&mut self) -> Tokens {
        let start = self.at;
        loop {
            _ = self.eat("-") || self.eat("CONTAINING");
            _ = self.eat("OCTET") || self.eat("BIT") || self.eat("OBJECT");
            let is_named = is_name(self.peek());
            self.skip();
            if is_named && self.peek() == "{" && !self.source.starts_line(self.at) {
                self.skip();
            }
            if !self.eat(".") && !self.eat(":") {
                return start..self.at;
            }
        }
    }
}
