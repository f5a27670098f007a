//! Reading EBNF: that of ISO 14977, that of the W3C, and the mixtures of them and of Wirth's that people write.

use super::set::{LAST_CHAR, Set};
use super::term::{Definition, File, Grammar, Read, Term, Token, Tokens, brief, count, quoted, run};
use midfuzz_core::text::{SourceError, unescape};
use std::collections::HashSet;

/// A longer sign stands before those that it starts with.
const SIGNS: [&str; 29] = [
    "::=",
    ":=",
    "=",
    "(/",
    "/)",
    "(:",
    ":)",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "|",
    "/",
    "!",
    ",",
    ";",
    "...",
    "..",
    "…",
    ".",
    "-",
    "*",
    "+",
    "?",
    "@terminals",
    "<?TOKENS?>",
    "@pass",
];
const DEFINES: [&str; 3] = ["=", "::=", ":="];
const TOKENS_FOLLOW: [&str; 2] = ["@terminals", "<?TOKENS?>"];
const BARS: [&str; 3] = ["|", "/", "!"];
/// The most words in the name of a rule.
const MAX_WORDS: usize = 16;
const RULE: &str = "a rule looks like `name = \"text\", {digit} | other;` or `name ::= 'text' [0-9]* | other`";

/// What square brackets hold, which is where the notations cannot be mixed.
#[derive(Clone, Copy, PartialEq)]
enum Square {
    Optional,
    Class,
}

pub(super) fn read(file: &File) -> Read<Grammar> {
    let as_w3c = tokens(file, Square::Class);
    let is_w3c = match &as_w3c {
        Ok((tokens, _)) => {
            let is_angled = tokens
                .all
                .iter()
                .any(|it| matches!(it.token, Token::Word(_)) && file.text[it.span.clone()].starts_with('<'));
            let has = |sign| tokens.all.iter().any(|it| it.token == Token::Sign(sign));
            !(has("=") || has("{") || has(",") || is_angled)
        }
        Err(_) => file
            .text
            .lines()
            .any(|line| line.split_once("::=").is_some_and(|(name, _)| !name.contains(['"', '\'', '<']))),
    };
    if is_w3c {
        return as_w3c.and_then(rules);
    }
    tokens(file, Square::Optional).and_then(rules).or_else(|error| as_w3c.and_then(rules).or(Err(error)))
}

/// The size of the comment that starts at `at`, if one does.
fn comment(file: &File, at: usize) -> Read<Option<usize>> {
    let rest = &file.text[at..];
    let open = |end| file.error(&(at..at + 2), "this comment is never closed", format!("add `{end}`"));
    Ok(Some(match rest.as_bytes() {
        [b'#', b'x', digit, ..] if digit.is_ascii_hexdigit() => return Ok(None),
        [b'#', ..] | [b'/', b'/', ..] => run(rest, |c| c != '\n' && c != '\r').len(),
        [b'/', b'*', ..] => rest[2..].find("*/").ok_or_else(|| open("*/"))? + 4,
        [b'(', b'*', ..] => {
            let (mut depth, mut size) = (1, 2);
            while depth > 0 {
                (depth, size) = match rest.as_bytes()[size..] {
                    [b'(', b'*', ..] => (depth + 1, size + 2),
                    [b'*', b')', ..] => (depth - 1, size + 2),
                    [] => return Err(open("*)")),
                    _ => (depth, size + 1),
                };
            }
            size
        }
        _ => return Ok(None),
    }))
}

fn tokens(file: &File, square: Square) -> Read<(Tokens<'_>, Vec<SourceError>)> {
    let (mut tokens, mut notes, mut at) = (Tokens::new(file), Vec::new(), 0);
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(next) = file.text[at..].chars().next() {
        let rest = &file.text[at..];
        if let Some(size) = if next.is_whitespace() { Some(next.len_utf8()) } else { comment(file, at)? } {
            at += size;
            continue;
        }
        let unclosed =
            |end: &str| file.error(&(at..at + 1), format!("this `{next}` is never closed"), format!("add `{end}`"));
        let inside = |end: char| rest[1..].split_once(end).map(|it| it.0).ok_or_else(|| unclosed(&end.to_string()));
        let is_postfix = || {
            let is_operand = |token: &Token| matches!(token, Token::Word(_) | Token::Term(_) | Token::Sign(")"));
            square == Square::Class
                || tokens.all.last().is_some_and(|last| last.span.end == at && is_operand(&last.token))
        };
        let (token, size) = match next {
            '"' | '\'' | '`' => quoted(file, at).map(|text| (Token::Term(Term::text(text)), text.len() + 2))?,
            '#' => {
                let (point, size) = code_point(rest).ok_or_else(|| too_high(file, at))?;
                (Token::Term(Term::Set(Set::range(point, point))), size)
            }
            '0'..='9' => count(file, at)?,
            '?' if !is_postfix() => {
                let text = inside('?')?;
                (Token::Term(Term::Prose(text.into(), at..at + text.len() + 2)), text.len() + 2)
            }
            '<' if !rest.starts_with("<?") => {
                let name = inside('>')?;
                (Token::Word(name.split_whitespace().collect::<Vec<_>>().join(" ")), name.len() + 2)
            }
            '[' if let Some(size) = rule_number(rest) => {
                at += size;
                continue;
            }
            '[' if square == Square::Class => {
                let text = inside(']')?;
                if ["wfc:", "vc:", "nsc:"].iter().any(|it| text.trim_start().to_lowercase().starts_with(it)) {
                    let message = format!("the constraint `{}` is not checked", brief(text));
                    notes.push(file.error(&(at..at + text.len() + 2), message, "a message that breaks it still fits"));
                    at += text.len() + 2;
                    continue;
                }
                (Token::Term(Term::Set(class(file, at, text)?)), text.len() + 2)
            }
            _ if is_letter(next) => {
                // A hyphen between letters is part of the word, until `name` finds that no rule is called so.
                let word = run(rest, |c| is_letter(c) || c == '-').trim_end_matches('-');
                (Token::Word(word.into()), word.len())
            }
            _ => match SIGNS.iter().find(|sign| rest.starts_with(**sign)) {
                Some(sign) => (Token::Sign(sign), sign.len()),
                None => {
                    let help = if "“”‘’".contains(next) { "use plain quotes" } else { RULE };
                    return Err(file.error(&(at..at + 1), format!("`{next}` means nothing in EBNF"), help));
                }
            },
        };
        tokens.push(token, at..at + size)?;
        at += size;
    }
    read_escapes(&mut tokens, &mut notes);
    Ok((tokens, notes))
}

/// Strings have no escapes. But where `\n`, `\r` and `\t` are all that backslashes are used for, they are meant so.
fn read_escapes(tokens: &mut Tokens, notes: &mut Vec<SourceError>) {
    let mut escaped = Vec::new();
    for placed in &mut tokens.all {
        match &mut placed.token {
            Token::Term(Term::Text { text, .. }) if text.contains('\\') => escaped.push((text, placed.span.clone())),
            _ => {}
        }
    }
    if escaped.iter().all(|(text, _)| text.split('\\').skip(1).all(|after| after.starts_with(['n', 'r', 't']))) {
        if let Some((_, span)) = escaped.first() {
            let help = "for a backslash and a letter, write two strings";
            notes.push(tokens.file.error(span, r"\n, \r and \t in strings are read as control characters", help));
        }
        escaped
            .into_iter()
            .for_each(|(text, _)| *text = String::from_utf8_lossy(&unescape(text).unwrap_or_default()).into());
    }
}

/// The size of `[12a]`, where the name of a rule and its `::=` follow on the same line.
fn rule_number(text: &str) -> Option<usize> {
    let number = run(&text[1..], |c| c.is_ascii_alphanumeric());
    let after = text[1 + number.len()..].strip_prefix(']').filter(|_| number.contains(|c: char| c.is_ascii_digit()))?;
    let name =
        run(after, |c| c != '\n' && c != '\r' && (c.is_alphanumeric() || c.is_whitespace() || "_-<>".contains(c)));
    (!name.trim().is_empty() && after[name.len()..].trim_start().starts_with("::=")).then_some(number.len() + 2)
}

/// The value of the `#x20` that starts `text`, and its size.
fn code_point(text: &str) -> Option<(u32, usize)> {
    let digits = run(text.strip_prefix("#x")?, |c| c.is_ascii_hexdigit());
    Some((u32::from_str_radix(digits, 16).ok().filter(|&point| point <= LAST_CHAR)?, digits.len() + 2))
}

fn too_high(file: &File, at: usize) -> SourceError {
    file.error(&(at..at + 2), "this value is above the last code point", "that is #x10FFFF")
}

/// What `text`, which stands between the square brackets at `at`, lets a character be.
fn class(file: &File, at: usize, text: &str) -> Read<Set> {
    let (negated, mut rest) = text.strip_prefix('^').map_or((false, text), |rest| (true, rest));
    let member = |rest: &mut &str| {
        let (point, size) = match (rest.as_bytes(), rest.chars().next().unwrap_or_default()) {
            ([b'#', b'x', digit, ..], _) if digit.is_ascii_hexdigit() => {
                code_point(rest).ok_or_else(|| too_high(file, at))?
            }
            (_, c) => (c.into(), c.len_utf8()),
        };
        *rest = &rest[size..];
        Read::Ok(point)
    };
    let mut ranges = Vec::new();
    while !rest.is_empty() {
        let low = member(&mut rest)?;
        let mut high = low;
        if let Some(after) = rest.strip_prefix('-').filter(|after| !after.is_empty()) {
            rest = after;
            high = member(&mut rest)?;
        }
        if high < low {
            return Err(file.error(
                &(at..at + text.len() + 2),
                "a range here ends before it starts",
                "put a plain `-` last",
            ));
        }
        ranges.push((low, high));
    }
    Ok(if negated { Set::range(0, LAST_CHAR).without(&Set::of(ranges)) } else { Set::of(ranges) })
}

/// The name that the next tokens define, and how many words it has. They stand on one line.
fn defined(tokens: &Tokens, at: usize) -> Option<(String, usize)> {
    let words = words(tokens, at);
    let on_one_line = tokens.all[at..].iter().take(words.len()).skip(1).all(|it| !it.starts_line);
    let defines = matches!(tokens.all.get(at + words.len())?.token, Token::Sign(sign) if DEFINES.contains(&sign));
    (defines && on_one_line && !words.is_empty()).then(|| (words.join(" "), words.len()))
}

/// The words from `at` on. After the first, numbers count too.
fn words<'f>(tokens: &'f Tokens, at: usize) -> Vec<&'f str> {
    let word = |nth: usize| match tokens.all.get(at + nth).map(|it| (&it.token, &it.span))? {
        (Token::Word(word), _) => Some(word.as_str()),
        (Token::Number(_), span) if nth > 0 => Some(&tokens.file.text[span.clone()]),
        _ => None,
    };
    (0..MAX_WORDS).map_while(word).collect()
}

struct Reader {
    names: HashSet<String>,
    /// The tokens at which rules start.
    starts: HashSet<usize>,
    /// Commas join parts, so words side by side are one name.
    has_commas: bool,
}

fn rules((mut tokens, notes): (Tokens, Vec<SourceError>)) -> Read<Grammar> {
    let has_commas = tokens.all.iter().any(|it| it.token == Token::Sign(","));
    let mut reader = Reader { names: HashSet::new(), starts: HashSet::new(), has_commas };
    for at in 0..tokens.all.len() {
        let follows_end = at > 0 && matches!(tokens.all[at - 1].token, Token::Sign(";" | "."));
        if let Some((name, _)) = defined(&tokens, at).filter(|_| follows_end || tokens.all[at].starts_line) {
            reader.names.insert(name);
            reader.starts.insert(at);
        }
    }
    let (mut grammar, mut is_token) = (Grammar { notes, may_imply_space: true, ..Grammar::default() }, false);
    while tokens.peek(0).is_some() {
        let mut span = tokens.span();
        if tokens.skip(&TOKENS_FOLLOW) {
            is_token = true;
        } else if tokens.skip(&["@pass"]) {
            grammar.pass = Some((reader.alternation(&mut tokens)?, span));
        } else if let Some((name, words)) = defined(&tokens, tokens.at) {
            span.end = tokens.all[tokens.at + words - 1].span.end;
            tokens.at += words + 1;
            let body = reader.alternation(&mut tokens)?;
            grammar.definitions.push(Definition { name, span, body, adds: false, is_token });
        } else {
            return Err(tokens.expected("a rule", RULE));
        }
        tokens.skip(&[";", "."]);
    }
    Ok(grammar)
}

impl Reader {
    fn alternation(&self, tokens: &mut Tokens) -> Read<Term> {
        let mut branches = Vec::new();
        loop {
            let mut parts = Vec::new();
            while let Some(part) = self.difference(tokens)? {
                parts.push(part);
                tokens.skip(&[","]);
            }
            branches.push(Term::sequence(parts));
            if !tokens.skip(&BARS) {
                return Ok(Term::either(branches));
            }
        }
    }

    fn difference(&self, tokens: &mut Tokens) -> Read<Option<Term>> {
        let Some(term) = self.factor(tokens)? else { return Ok(None) };
        let mut exceptions = Vec::new();
        while tokens.skip(&["-"]) {
            exceptions.push(self.factor(tokens)?.unwrap_or(Term::text("")));
        }
        Ok(Some(match (term, &exceptions[..]) {
            (term, []) => term,
            // This is how ISO 14977 says "one or more".
            (Term::Repeat(item, 0, None), [nothing]) if *nothing == Term::text("") => item.repeated(1, None),
            (term, _) => Term::Except(Box::new([term, Term::either(exceptions)])),
        }))
    }

    fn factor(&self, tokens: &mut Tokens) -> Read<Option<Term>> {
        let times = tokens.number();
        if times.is_some() && !tokens.skip(&["*"]) {
            return Err(tokens.expected("`*` after a count", "digits that stand for themselves go in quotes"));
        }
        let mut term = match self.primary(tokens)? {
            None if times.is_some() => return Err(tokens.expected("something to repeat", RULE)),
            None => return Ok(None),
            Some(term) => term,
        };
        let mut levels = 0;
        while let Some(&Token::Sign(sign @ ("?" | "*" | "+"))) = tokens.peek(0) {
            tokens.descend()?;
            (tokens.at, levels) = (tokens.at + 1, levels + 1);
            term = match term {
                // Several such signs in a row say no more than one.
                Term::Repeat(item, least @ (0 | 1), most @ (None | Some(1))) => {
                    item.repeated(least.min((sign == "+").into()), most.filter(|_| sign == "?"))
                }
                term => term.repeated((sign == "+").into(), (sign == "?").then_some(1)),
            };
        }
        tokens.rise(levels);
        Ok(Some(term.repeated(times.unwrap_or(1), times.or(Some(1)))))
    }

    fn primary(&self, tokens: &mut Tokens) -> Read<Option<Term>> {
        let inside = |tokens: &mut Tokens| self.alternation(tokens);
        Ok(Some(match tokens.peek(0).cloned() {
            Some(Token::Sign("(")) => tokens.bracketed(&[")"], inside)?,
            Some(Token::Sign("[" | "(/")) => tokens.bracketed(&["]", "/)"], inside)?.repeated(0, Some(1)),
            Some(Token::Sign("{" | "(:")) => tokens.bracketed(&["}", ":)"], inside)?.repeated(0, None),
            Some(Token::Word(_)) if !self.starts.contains(&tokens.at) => self.name(tokens),
            Some(Token::Term(first)) => {
                tokens.at += 1;
                let span = tokens.span();
                if !tokens.skip(&["..", "...", "…"]) {
                    return Ok(Some(first));
                }
                let last = if let Some(Token::Term(last)) = tokens.peek(0) { character(last) } else { None };
                let ends = character(&first).zip(last).filter(|(low, high)| low <= high);
                let (low, high) =
                    ends.ok_or_else(|| tokens.file.error(&span, "this is not a range", "write `\"a\"..\"z\"`"))?;
                tokens.at += 1;
                Term::Set(Set::range(low, high))
            }
            _ => return Ok(None),
        }))
    }

    /// Takes as many words as name a rule.
    fn name(&self, tokens: &mut Tokens) -> Term {
        let mut words = words(tokens, tokens.at);
        words.truncate((1..words.len()).find(|nth| self.starts.contains(&(tokens.at + nth))).unwrap_or(words.len()));
        let known = (1..=words.len()).rev().find(|&count| self.names.contains(&words[..count].join(" ")));
        let all_known = words.iter().all(|word| self.names.contains(*word));
        let count = if self.has_commas && !all_known { words.len() } else { known.unwrap_or(1) };
        let (name, span) = (words[..count].join(" "), tokens.span().start..tokens.all[tokens.at + count - 1].span.end);
        tokens.at += count;
        match name.split_once('-') {
            Some((left, right))
                if !self.names.contains(&name) && self.names.contains(left) && self.names.contains(right) =>
            {
                Term::Except(Box::new([left, right].map(|name| Term::Name(name.into(), span.clone()))))
            }
            _ => Term::Name(name, span),
        }
    }
}

fn character(term: &Term) -> Option<u32> {
    match term {
        Term::Text { text, .. } => text.parse::<char>().ok().map(u32::from),
        Term::Set(set) => set.only().map(|_| set.ranges()[0].0),
        _ => None,
    }
}
