//! The tokens of a script.

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Number(f64),
    Text(String),
    Sign(&'static str),
}

/// The longer before the shorter.
const SIGNS: [&str; 48] = [
    "===", "!==", ">>>", "==", "!=", "<>", "<=", ">=", "&&", "||", "??", "<<", ">>", "++", "--", "+=", "-=", "*=",
    "/=", "%=", "|=", "&=", ":=", "**", "+", "-", "*", "/", "%", "<", ">", "=", "!", "~", "&", "|", "^", "?", ":", ";",
    ",", ".", "(", ")", "[", "]", "{", "}",
];

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Each token, and whether a line ends before it.
pub(super) fn tokens(mut rest: &str) -> Result<Vec<(Token<'_>, bool)>, String> {
    let (mut tokens, mut new_line) = (Vec::new(), false);
    while let Some(first) = rest.chars().next() {
        let (token, length) = if first.is_whitespace() {
            new_line |= first == '\n';
            (None, first.len_utf8())
        } else if rest.starts_with("//") {
            (None, rest.find('\n').unwrap_or(rest.len()))
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (None, comment.find("*/").ok_or("a comment has no end")? + 4)
        } else if first.is_ascii_digit() {
            let word = &rest[..rest.find(|c| !is_word(c) && c != '.').unwrap_or(rest.len())];
            let number = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
                Some(hex) => u64::from_str_radix(hex, 16).ok().map(|number| number as f64),
                None => word.parse().ok(),
            };
            (Some(Token::Number(number.ok_or_else(|| format!("`{word}` is not a number"))?)), word.len())
        } else if is_word(first) {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            (Some(Token::Word(&rest[..length])), length)
        } else if first == '\'' || first == '"' {
            let (text, length) = text(rest, first).ok_or("a string has no end, or a bad escape")?;
            (Some(Token::Text(text)), length)
        } else {
            let sign = SIGNS.iter().find(|sign| rest.starts_with(**sign));
            let sign = sign.ok_or_else(|| format!("`{first}` is not expected"))?;
            (Some(Token::Sign(sign)), sign.len())
        };
        tokens.extend(token.map(|token| (token, std::mem::take(&mut new_line))));
        rest = &rest[length..];
    }
    Ok(tokens)
}

/// The string that opens `source`, and its length there.
fn text(source: &str, quote: char) -> Option<(String, usize)> {
    let (mut text, mut rest) = (String::new(), source[1..].chars());
    loop {
        text.push(match rest.next()? {
            c if c == quote => return Some((text, source.len() - rest.as_str().len())),
            '\\' => match rest.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                kind @ ('x' | 'u') => {
                    let digits: String = rest.by_ref().take(if kind == 'x' { 2 } else { 4 }).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                c => c,
            },
            c => c,
        });
    }
}
