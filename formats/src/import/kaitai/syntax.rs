//! The syntax of Kaitai Struct's expressions.

use super::yaml::{Content, Yaml};
use midfuzz_core::text::SourceError;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_while1};
use nom::character::complete::{anychar, char, digit1, none_of, one_of};
use nom::combinator::{opt, recognize};
use nom::multi::{many0_count, separated_list1};
use nom::{IResult, Parser as _};

const MAX_TOKENS: usize = 1 << 16;
/// Each operator in a row counts as a level.
const MAX_DEPTH: usize = 128;

/// From the loosest binding to the tightest. MFDL has the same operators in the same order.
pub(super) const LEVELS: [&[&str]; 9] = [
    &["or"],
    &["and"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const COMPARISONS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ast {
    Int(i128),
    Text(String),
    /// What MFDL has no value for, by the name of its kind.
    Foreign(&'static str),
    /// With `::` in it, the value of an enum.
    Name(String),
    List(Vec<Ast>),
    Unary(&'static str, Box<Ast>),
    Binary(&'static str, Box<[Ast; 2]>),
    If(Box<[Ast; 3]>),
    /// A field, or a method and its arguments.
    Member(Box<Ast>, String, Vec<Ast>),
    Index(Box<[Ast; 2]>),
    Cast(Box<Ast>, String),
    /// The bits of a type, divided by this.
    SizeOf(String, i128),
}

impl Ast {
    pub(super) fn parse(source: &Yaml) -> Result<Ast, SourceError> {
        if let Content::List(items) = &*source.content {
            return items.iter().map(Ast::parse).collect::<Result<_, _>>().map(Ast::List);
        }
        read(source, source.text(), Tokens::expr)
    }

    /// `text` is what follows the name of a type: nothing, or arguments in brackets.
    pub(super) fn arguments(source: &Yaml, text: &str) -> Result<Vec<Ast>, SourceError> {
        read(source, text, |tokens| if tokens.eat("(") { tokens.list(")") } else { Ok(Vec::new()) })
    }

    /// Whether it is `_io.WHAT`.
    pub(super) fn asks_stream(&self, what: &str) -> bool {
        matches!(self, Ast::Member(of, name, _) if name == what && matches!(&**of, Ast::Name(io) if io == "_io"))
    }

    pub(super) fn any(&self, test: &impl Fn(&Ast) -> bool) -> bool {
        let any = |parts: &[Ast]| parts.iter().any(|part| part.any(test));
        test(self)
            || match self {
                Ast::List(parts) => any(parts),
                Ast::Unary(_, inner) | Ast::Cast(inner, _) => inner.any(test),
                Ast::Binary(_, parts) | Ast::Index(parts) => any(&parts[..]),
                Ast::If(parts) => any(&parts[..]),
                Ast::Member(of, _, arguments) => of.any(test) || any(arguments),
                _ => false,
            }
    }
}

/// Decimal, or with `0x`, `0o` or `0b` in front, of at most 64 bits.
pub(super) fn integer(text: &str) -> Option<i128> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, text) = text.strip_prefix('-').map_or((1, &*text), |digits| (-1, digits));
    let radix = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(mark, _)| text.starts_with(mark));
    let value = radix.map_or_else(|| text.parse(), |(_, radix)| u64::from_str_radix(&text[2..], radix));
    value.ok().map(|value| sign * i128::from(value))
}

pub(super) fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn token(text: &str) -> IResult<&str, &str> {
    let exponent = || recognize((one_of("eE"), opt(one_of("+-")), digit1));
    let float = recognize((digit1, alt((recognize((char('.'), digit1, opt(exponent()))), exponent()))));
    let inside = alt((recognize((char('\\'), anychar)), recognize(none_of("\""))));
    let string = recognize((opt(char('f')), char('"'), many0_count(inside), char('"')));
    let plain = recognize((char('\''), take_till(|c| c == '\''), char('\'')));
    let word = recognize(separated_list1(tag("::"), take_while1(is_letter)));
    let pair = alt((tag("=="), tag("!="), tag("<="), tag(">="), tag("<<"), tag(">>")));
    alt((float, string, plain, word, pair, recognize(anychar))).parse(text)
}

/// The content of a string in double quotes.
fn unescape(text: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((plain, after)) = rest.split_once('\\') {
        out.push_str(plain);
        let octal = after.bytes().take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        let (code, size) = match after.chars().next()? {
            'u' => (u32::from_str_radix(after.get(1..5)?, 16).ok()?, 5),
            _ if octal > 0 => (u32::from_str_radix(&after[..octal], 8).ok()?, octal),
            other => (b"\x07\x08\t\n\x0b\x0c\r\x1b\"'\\"["abtnvfre\"'\\".find(other)?].into(), 1),
        };
        out.push(char::from_u32(code)?);
        rest = &after[size..];
    }
    Some(out + rest)
}

struct Tokens<'a> {
    /// The next is last.
    rest: Vec<&'a str>,
    depth: usize,
}

type Read<T> = Result<T, String>;

fn read<'a, T>(
    source: &Yaml,
    mut text: &'a str,
    all: impl FnOnce(&mut Tokens<'a>) -> Read<T>,
) -> Result<T, SourceError> {
    let mut rest = Vec::new();
    while let Ok((after, token)) = token(text.trim_start()) {
        if rest.len() == MAX_TOKENS {
            return Err(source.error(format!("this has more than {MAX_TOKENS} words and signs"), "split it up"));
        }
        rest.push(token);
        text = after;
    }
    rest.reverse();
    let mut tokens = Tokens { rest, depth: 0 };
    let found =
        all(&mut tokens).and_then(|it| if tokens.rest.is_empty() { Ok(it) } else { tokens.expected("an operator") });
    found.map_err(|why| source.error(why, "expressions look like `len_body - 4` or `kind == kinds::text`"))
}

impl Tokens<'_> {
    fn expected<T>(&self, what: &str) -> Read<T> {
        Err(format!("expected {what}, found {}", self.rest.last().map_or("the end".into(), |it| format!("`{it}`"))))
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Read<()> {
        if self.eat(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    fn deepen(&mut self) -> Read<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(format!("this expression is more than {MAX_DEPTH} deep")) } else { Ok(()) }
    }

    fn list(&mut self, close: &str) -> Read<Vec<Ast>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.expr()?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
        Ok(items)
    }

    fn expr(&mut self) -> Read<Ast> {
        let (depth, mut value) = (self.depth, self.operation(0)?);
        if self.eat("?") {
            self.deepen()?;
            let then = self.expr()?;
            self.expect(":")?;
            value = Ast::If(Box::new([value, then, self.expr()?]));
        }
        self.depth = depth;
        Ok(value)
    }

    fn operation(&mut self, loosest: usize) -> Read<Ast> {
        let (depth, mut left) = (self.depth, self.operand()?);
        let signs = || (loosest..LEVELS.len()).flat_map(|level| LEVELS[level].iter().map(move |sign| (level, *sign)));
        while let Some((level, sign)) = signs().find(|(_, sign)| self.eat(sign)) {
            self.deepen()?;
            left = Ast::Binary(sign, Box::new([left, self.operation(level + 1)?]));
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Read<Ast> {
        self.deepen()?;
        if self.eat("not") {
            return Ok(Ast::Unary("!", Box::new(self.operation(COMPARISONS)?)));
        } else if let Some(sign) = ["-", "~", "+"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(match (sign, self.operand()?) {
                ("+", same) => same,
                ("-", Ast::Int(value)) => Ast::Int(-value),
                (_, inner) => Ast::Unary(sign, Box::new(inner)),
            });
        }
        let mut value = self.atom()?;
        loop {
            value = if self.eat("[") {
                let index = self.expr()?;
                self.expect("]").map(|()| Ast::Index(Box::new([value, index])))?
            } else if !self.eat(".") {
                return Ok(value);
            } else if self.eat("as") {
                Ast::Cast(Box::new(value), self.type_name()?)
            } else {
                let name = self.word()?;
                Ast::Member(Box::new(value), name, if self.eat("(") { self.list(")")? } else { Vec::new() })
            };
            self.deepen()?;
        }
    }

    fn word(&mut self) -> Read<String> {
        self.rest.pop_if(|next| next.starts_with(is_letter)).map_or_else(|| self.expected("a name"), |it| Ok(it.into()))
    }

    fn type_name(&mut self) -> Read<String> {
        self.expect("<")?;
        let mut name = self.word()?;
        if self.eat("[") {
            self.expect("]")?;
            name += "[]";
        }
        self.expect(">").map(|()| name)
    }

    fn atom(&mut self) -> Read<Ast> {
        let starts = |c: char| is_letter(c) || "([\"'".contains(c);
        let Some(token) = self.rest.pop_if(|next| next.starts_with(starts)) else { return self.expected("a value") };
        Ok(match token {
            "(" => self.expr().and_then(|inner| self.expect(")").map(|()| inner))?,
            "[" => Ast::List(self.list("]")?),
            "true" | "false" => Ast::Int((token == "true").into()),
            "sizeof" | "bitsizeof" => Ast::SizeOf(self.type_name()?, if token == "sizeof" { 8 } else { 1 }),
            "\"" | "'" => return Err("a string has no closing quote".into()),
            _ if token.starts_with("f\"") => Ast::Foreign("an interpolated string"),
            _ if token.starts_with('\'') => Ast::Text(token[1..token.len() - 1].into()),
            _ if token.starts_with('"') => {
                Ast::Text(unescape(&token[1..token.len() - 1]).ok_or("a string has a bad escape")?)
            }
            _ if !token.starts_with(|c: char| c.is_ascii_digit()) => Ast::Name(token.into()),
            _ if let Some(value) = integer(token) => Ast::Int(value),
            _ if token.parse::<f64>().is_ok() => Ast::Foreign("a floating-point number"),
            _ => return Err(format!("`{token}` is not a number")),
        })
    }
}
