//! Reading ABNF (RFC 5234 and 7405) as it is cut from documents, with the `#` and `|` of HTTP's older notation.

use super::set::{LAST_CHAR, Set};
use super::term::{Definition, File, Grammar, Read, Term, Token, Tokens, count, quoted, run};

/// The rules that every grammar may use.
pub(super) const CORE: &str = r#"
ALPHA = %x41-5A / %x61-7A
BIT = %x30-31
CHAR = %x01-7F
CR = %x0D
CRLF = %x0D.0A
CTL = %x00-1F / %x7F
DIGIT = %x30-39
DQUOTE = %x22
HEXDIG = %x30-39 / %x41-46 / %x61-66
HTAB = %x09
LF = %x0A
LWSP = *( [ CRLF ] WSP )
OCTET = %x00-FF
SP = %x20
VCHAR = %x21-7E
WSP = %x20 / %x09
"#;

/// A longer sign stands before those that it starts with.
const SIGNS: [&str; 12] = ["=/", "::=", ":=", "=", "/", "|", "(", ")", "[", "]", "*", "#"];
const DEFINES: [&str; 4] = ["=", "=/", "::=", ":="];
const RULE: &str = "a rule looks like `name = \"text\" 1*DIGIT / other`, and a comment starts with `;`";

pub(super) fn read(file: &File) -> Read<Grammar> {
    let mut tokens = tokens(file)?;
    // With no value above 0xFF, values are bytes. With one, they are code points.
    let is_wide = |token: &Token| match token {
        Token::Term(term) => {
            term.all().any(|it| matches!(it, Term::Set(set) if set.ranges().iter().any(|it| it.1 > 0xff)))
        }
        _ => false,
    };
    if !tokens.all.iter().any(|placed| is_wide(&placed.token)) {
        for placed in &mut tokens.all {
            if let Token::Term(term) = &mut placed.token {
                *term = term.map(&mut |it| {
                    Read::Ok(if let Term::Set(set) = it { Term::Set(set.as_octets()) } else { it.clone() })
                })?;
            }
        }
    }
    let mut definitions = Vec::new();
    while let Some(token) = tokens.peek(0) {
        let (Token::Word(name), true) = (token.clone(), tokens.sees(1, &DEFINES)) else {
            return Err(tokens.expected("a rule", RULE));
        };
        let (span, adds) = (tokens.span(), tokens.sees(1, &["=/"]));
        tokens.at += 2;
        definitions.push(Definition { name, span, body: alternation(&mut tokens)?, adds, is_token: false });
    }
    Ok(Grammar { definitions, ..Grammar::default() })
}

/// The header or footer of a page, or a mark around code.
fn is_furniture(line: &str) -> bool {
    let line = line.trim();
    let is_footer =
        line.strip_suffix(']').and_then(|it| it.rsplit_once("[Page ")).is_some_and(|it| it.1.parse::<u32>().is_ok());
    let is_dated = line.rsplit_once(' ').is_some_and(|(_, year)| year.len() == 4 && year.parse::<u32>().is_ok());
    let is_header = is_dated
        && !line.contains('=')
        && ["RFC ", "Internet-Draft ", "INTERNET-DRAFT "].iter().any(|it| line.starts_with(it));
    is_footer || is_header || ["<CODE BEGINS>", "<CODE ENDS>", "```", "~~~"].iter().any(|it| line.starts_with(it))
}

fn tokens(file: &File) -> Read<Tokens<'_>> {
    let (mut tokens, mut at, mut starts_line) = (Tokens::new(file), 0, true);
    while let Some(next) = file.text[at..].chars().next() {
        let rest = &file.text[at..];
        let line = || run(rest, |c| c != '\n' && c != '\r');
        if next.is_whitespace() {
            starts_line |= next == '\n' || next == '\r';
            at += next.len_utf8();
            continue;
        } else if next == ';' || (std::mem::take(&mut starts_line) && is_furniture(line())) {
            at += line().len();
            continue;
        }
        let string = |skip: usize, any_case| {
            quoted(file, at + skip)
                .map(|text| (Token::Term(Term::Text { text: text.into(), any_case }), skip + text.len() + 2))
        };
        let (token, size) = match rest.as_bytes() {
            [b'"', ..] => string(0, true)?,
            [b'\'', ..] => string(0, false)?,
            [b'%', case @ (b's' | b'S' | b'i' | b'I'), b'"', ..] => string(2, case.eq_ignore_ascii_case(&b'i'))?,
            [b'%', ..] => value(file, at)?,
            [b'0'..=b'9', ..] => count(file, at)?,
            [b'<', ..] => {
                let size =
                    prose(rest).ok_or_else(|| file.error(&(at..at + 1), "this prose is never closed", "add `>`"))?;
                (Token::Term(Term::Prose(rest[1..size - 1].into(), at..at + size)), size)
            }
            _ if next.is_ascii_alphabetic() => {
                let name = run(rest, |c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
                (Token::Word(name.into()), name.len())
            }
            _ => match SIGNS.iter().find(|sign| rest.starts_with(**sign)) {
                Some(sign) => (Token::Sign(sign), sign.len()),
                None => {
                    let help = if "“”‘’".contains(next) { "use plain quotes" } else { RULE };
                    return Err(file.error(&(at..at + 1), format!("`{next}` means nothing in ABNF"), help));
                }
            },
        };
        tokens.push(token, at..at + size)?;
        at += size;
    }
    Ok(tokens)
}

/// The size of the prose value that starts `text`. It may hold others, and quoted signs: `<any TEXT except <">>`.
fn prose(text: &str) -> Option<usize> {
    let (bytes, mut depth, mut at) = (text.as_bytes(), 0, 0);
    loop {
        match bytes[at..] {
            [b'<', b'"', b'>', ..] if at == 0 => return Some(3),
            [b'<', b'"', b'>', ..] | [b'"', b'<' | b'>', b'"', ..] => at += 2,
            [b'<', ..] => depth += 1,
            [b'>', ..] if depth == 1 => return Some(at + 1),
            [b'>', ..] => depth -= 1,
            [] => return None,
            _ => {}
        }
        at += 1;
    }
}

/// `%x41`, `%d13.10` or `%x30-39`, and its size.
fn value(file: &File, at: usize) -> Read<(Token, usize)> {
    let text = run(&file.text[at + 1..], |c| c.is_ascii_alphanumeric() || ".-%".contains(c)).to_ascii_lowercase();
    let span = at..at + 1 + text.len();
    let bad = |why: &str| file.error(&span, why, "values look like `%x0D`, `%d13.10` or `%x30-39`");
    let bases = [("x", 16), ("d", 10), ("b", 2)];
    let (base, radix) =
        bases.into_iter().find(|(base, _)| text.starts_with(base)).ok_or_else(|| bad("this value has no base"))?;
    let number = |digits: &str| match u32::from_str_radix(digits, radix) {
        Ok(number @ ..=LAST_CHAR) => Ok(number),
        Ok(_) => Err(bad("this value is above the last code point, %x10FFFF")),
        Err(_) => Err(bad("this is not a value")),
    };
    // Some documents give the base again at the end of a range.
    let digits = text[1..].replace(&format!("-%{base}"), "-");
    let term = match digits.split_once('-') {
        Some((low, high)) if number(low)? > number(high)? => return Err(bad("this range ends before it starts")),
        Some((low, high)) => Term::Set(Set::range(number(low)?, number(high)?)),
        None => {
            let sets = digits.split('.').map(|digits| number(digits).map(|it| Term::Set(Set::range(it, it))));
            Term::sequence(sets.collect::<Read<Vec<_>>>()?)
        }
    };
    Ok((Token::Term(term), span.len()))
}

fn alternation(tokens: &mut Tokens) -> Read<Term> {
    let mut branches = Vec::new();
    loop {
        let mut parts = vec![repetition(tokens)?];
        while tokens.peek(0).is_some() && !tokens.sees(0, &["/", "|", ")", "]"]) && !tokens.sees(1, &DEFINES) {
            parts.push(repetition(tokens)?);
        }
        branches.push(Term::sequence(parts));
        if !tokens.skip(&["/", "|"]) {
            return Ok(Term::either(branches));
        }
    }
}

fn repetition(tokens: &mut Tokens) -> Read<Term> {
    let (span, first, is_list) = (tokens.span(), tokens.number(), tokens.sees(0, &["#"]));
    let (least, most) = match tokens.skip(&["*", "#"]) {
        true => (first.unwrap_or(0), tokens.number()),
        false => (first.unwrap_or(1), first.or(Some(1))),
    };
    if most.is_some_and(|most| most < least) {
        return Err(tokens.file.error(&span, "the least count is above the greatest", "write `2*5`"));
    }
    let is_next_rule = tokens.sees(1, &DEFINES);
    let item = match tokens.peek(0).cloned() {
        Some(Token::Sign("(")) => tokens.bracketed(&[")"], alternation)?,
        Some(Token::Sign("[")) => tokens.bracketed(&["]"], alternation)?.repeated(0, Some(1)),
        Some(Token::Word(name)) if !is_next_rule => {
            let span = tokens.span();
            tokens.at += 1;
            Term::Name(name, span)
        }
        Some(Token::Term(term)) => {
            tokens.at += 1;
            term
        }
        _ => return Err(tokens.expected("a name, a string, a value or a bracket", RULE)),
    };
    if !is_list || most == Some(0) {
        return Ok(item.repeated(least, most));
    }
    // The item is written twice, so lists in lists would double at each level.
    if item.all().nth(1 << 8).is_some() {
        return Err(tokens.file.error(&span, "the item of this list is too large", "make it a rule of its own"));
    }
    let space = || Term::Set(Set::chars(" \t")).repeated(0, None);
    let more = Term::sequence([space(), Term::text(","), space(), item.clone()]);
    let list = Term::sequence([item, more.repeated(least.saturating_sub(1), most.map(|most| most - 1))]);
    Ok(list.repeated(least.min(1), Some(1)))
}
