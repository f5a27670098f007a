//! The syntax of expressions, and of the lists in `when` and `covers`.

use super::xml::Attribute;
use crate::codec::function::CALLS;
use midfuzz_core::format::{Expr, FieldName, Function, Operator, When};
use midfuzz_core::text::{SourceError, suggest, unescape};
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_while, take_while1};
use nom::character::complete::{anychar, char, satisfy};
use nom::combinator::recognize;
use nom::multi::separated_list1;
use nom::{IResult, Parser as _};

const MAX_TOKENS: usize = 1024;
const MAX_NESTING: usize = 64;
const FUNCTIONS: [&str; 12] =
    ["size", "count", "offset", "exists", "peek", "sees", "find", "lower", "upper", "contains", "min", "max"];

/// From the loosest binding to the tightest. Unlike in C, `flags & 1 == 1` tests the bit.
const LEVELS: [&[(&str, Operator)]; 10] = {
    use Operator::*;
    [
        &[("??", Otherwise)],
        &[("or", Or), ("||", Or)],
        &[("and", And), ("&&", And)],
        &[("==", Equal), ("!=", NotEqual), ("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual)],
        &[("|", BitOr)],
        &[("^", BitXor)],
        &[("&", BitAnd)],
        &[("<<", ShiftLeft), (">>", ShiftRight)],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("/", Divide), ("%", Remainder)],
    ]
};
const COMPARISONS: usize = 3;

pub(super) fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn token(text: &str) -> IResult<&str, &str> {
    let quoted = |quote| recognize((char(quote), take_till(move |c| c == quote), char(quote)));
    let word = recognize(separated_list1(alt((tag("."), tag("::"))), take_while1(is_letter)));
    let pair = alt((
        tag("??"),
        tag("||"),
        tag("&&"),
        tag("=="),
        tag("!="),
        tag("<="),
        tag(">="),
        tag("<<"),
        tag(">>"),
        tag(".."),
    ));
    let variable = recognize((satisfy(|c| c == '$'), take_while(is_letter)));
    alt((quoted('\''), quoted('"'), word, variable, pair, recognize(anychar))).parse(text)
}

/// Decimal, or with `0x`, `0o` or `0b` in front. `_` may group digits.
pub(super) fn integer(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, text) = text.strip_prefix('-').map_or((1, &*text), |rest| (-1, rest));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(mark, radix)| Some((text.strip_prefix(mark)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((text, 10));
    i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+'])).map(|value| sign * value)
}

struct Tokens<'a> {
    attribute: &'a Attribute,
    /// The next is last.
    rest: Vec<&'a str>,
    depth: usize,
}

type Read<T> = Result<T, SourceError>;

fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
    Expr::Binary(operator, Box::new([left, right]))
}

impl<'a> Tokens<'a> {
    fn read<T>(attribute: &'a Attribute, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let (mut text, mut rest) = (attribute.value.trim_start(), Vec::new());
        while let Ok((after, token)) = token(text) {
            if rest.len() == MAX_TOKENS {
                return Err(attribute
                    .place
                    .error(format!("this has more than {MAX_TOKENS} words and signs"), "split it up"));
            }
            rest.push(token);
            text = after.trim_start();
        }
        rest.reverse();
        let mut tokens = Tokens { attribute, rest, depth: 0 };
        let found = read(&mut tokens)?;
        match tokens.rest.pop() {
            None => Ok(found),
            Some("=") => Err(tokens.error("=", "`=` is not an operator".into(), "did you mean `==`?")),
            other => Err(tokens.expected("an operator or the end", other)),
        }
    }

    fn error(&self, token: &str, message: String, help: &str) -> SourceError {
        let Attribute { place, value, .. } = self.attribute;
        let mut exact = place.clone();
        // An entity makes the file's text longer than the value.
        match token.as_ptr().addr().checked_sub(value.as_ptr().addr()).filter(|at| at + token.len() <= value.len()) {
            Some(at) if place.span.len() == value.len() => {
                exact.span = place.span.start + at..place.span.start + at + token.len()
            }
            _ => exact = place.find(token).unwrap_or(exact),
        }
        exact.error(message, help)
    }

    fn expected(&self, what: &str, found: Option<&str>) -> SourceError {
        let help = "expressions look like `length - 4`, `kind == 'GET' and flags > 0` or `size(body)`";
        match found {
            Some(found) => self.error(found, format!("expected {what}, found `{found}`"), help),
            None => self.attribute.place.error(format!("expected {what}, found the end"), help),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Read<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"), self.rest.last().copied())) }
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn expr(&mut self) -> Read<Expr> {
        let test = self.operation(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let then = self.expr()?;
        self.expect(":")?;
        Ok(Expr::If(Box::new([test, then, self.expr()?])))
    }

    fn operation(&mut self, loosest: usize) -> Read<Expr> {
        let mut left = self.operand()?;
        while let Some((level, operator)) = (loosest..LEVELS.len()).find_map(|level| {
            LEVELS[level]
                .iter()
                .find(|(sign, _)| Some(sign) == self.rest.last())
                .map(|(_, operator)| (level, *operator))
        }) {
            self.rest.pop();
            left = binary(operator, left, self.operation(level + 1)?);
        }
        Ok(left)
    }

    /// A value, with any `[index]` and `.name` after it.
    fn operand(&mut self) -> Read<Expr> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.attribute.place.error(format!("this nests more than {MAX_NESTING} deep"), "split it up"));
        }
        let mut value = self.atom()?;
        loop {
            if self.eat("[") {
                value = Expr::Call(Function::Item, vec![value, self.expr()?]);
                self.expect("]")?;
            } else if self.eat(".") {
                for word in self.field()? {
                    value = Expr::Call(Function::Member, vec![value, Expr::Bytes(word.to_string().into())]);
                }
            } else {
                self.depth -= 1;
                return Ok(value);
            }
        }
    }

    fn atom(&mut self) -> Read<Expr> {
        let Some(token) = self.rest.pop() else { return Err(self.expected("a value", None)) };
        Ok(match token {
            "not" => binary(Operator::Equal, self.operation(COMPARISONS)?, Expr::Int(0)),
            "!" => binary(Operator::Equal, self.operand()?, Expr::Int(0)),
            "~" => binary(Operator::BitXor, self.operand()?, Expr::Int(-1)),
            "-" => match self.operand()? {
                Expr::Int(value) => Expr::Int(-value),
                other => binary(Operator::Subtract, Expr::Int(0), other),
            },
            "(" => self.expr().and_then(|inner| self.expect(")").map(|()| inner))?,
            "true" | "false" => Expr::Int((token == "true").into()),
            "$sender" => Expr::Sender,
            "$framing" => Expr::Framing,
            "$endpoint" => Expr::Endpoint,
            "$remaining" => Expr::Remaining,
            _ if let Some((_, fact, _)) = CALLS.iter().find(|(name, ..)| *name == token && token.starts_with('$')) => {
                Expr::Call(*fact, Vec::new())
            }
            _ if token.starts_with('$') => Expr::Variable(token[1..].into()),
            _ if token.starts_with(['\'', '"']) && token.len() > 1 => {
                let bytes = unescape(&token[1..token.len() - 1]);
                Expr::Bytes(
                    bytes.map_err(|help| self.error(token, "the string has a bad escape".into(), &help))?.into(),
                )
            }
            _ if token.starts_with(|c: char| c.is_ascii_digit()) => {
                Expr::Int(integer(token).ok_or_else(|| self.expected("an integer", Some(token)))?)
            }
            _ if !token.starts_with(is_letter) => return Err(self.expected("a value", Some(token))),
            _ if self.eat("(") => self.call(token)?,
            _ => Expr::Field(token.split('.').map(Into::into).collect()),
        })
    }

    fn call(&mut self, function: &str) -> Read<Expr> {
        if let Some((_, called, counts)) = CALLS.iter().find(|(name, ..)| *name == function) {
            let arguments = self.list(Self::expr)?;
            if !counts.contains(&arguments.len()) {
                let message = format!("`{function}` cannot take {} arguments", arguments.len());
                return Err(self.error(function, message, &format!("it takes {}", counts.start())));
            }
            return self.expect(")").map(|()| Expr::Call(*called, arguments));
        }
        let known = FUNCTIONS.into_iter().chain(CALLS.iter().map(|(name, ..)| *name));
        if !FUNCTIONS.contains(&function) {
            return Err(self.error(
                function,
                format!("there is no function `{function}`"),
                &suggest(function, known.filter(|name| !name.starts_with('$'))),
            ));
        }
        let call = match function {
            "size" => self.run().map(|(first, last)| Expr::Size(first, last))?,
            "count" => Expr::Count(self.field()?),
            "offset" => Expr::Offset(self.field()?),
            "exists" => Expr::Exists(self.field()?),
            "peek" => Expr::Peek(Box::new(self.expr()?)),
            "sees" => match self.rest.pop() {
                Some(token) if token.starts_with(['\'', '"']) && token.len() > 1 => {
                    Expr::Sees(token[1..token.len() - 1].into())
                }
                other => return Err(self.expected("a regular expression in quotes", other)),
            },
            "find" => Expr::Find(Box::new(self.expr()?)),
            "upper" => Expr::Upper(Box::new(self.expr()?)),
            "lower" => Expr::Lower(Box::new(self.expr()?)),
            _ => {
                let operator = match function {
                    "min" => Operator::Min,
                    "max" => Operator::Max,
                    _ => Operator::Contains,
                };
                let left = self.expr()?;
                self.expect(",")?;
                binary(operator, left, self.expr()?)
            }
        };
        self.expect(")").map(|()| call)
    }

    fn field(&mut self) -> Read<FieldName> {
        match self.rest.pop() {
            Some(name) if name.starts_with(is_letter) => Ok(name.split('.').map(Into::into).collect()),
            other => Err(self.expected("the name of a field", other)),
        }
    }

    fn run(&mut self) -> Read<(FieldName, FieldName)> {
        let first = self.field()?;
        Ok((first.clone(), if self.eat("..") { self.field()? } else { first }))
    }

    fn when(&mut self) -> Read<When> {
        let next = self.rest.last().copied();
        match self.operand()? {
            Expr::Int(low) if self.eat("..") => match self.operand()? {
                Expr::Int(high) if low <= high => Ok(When::Range(low, high)),
                _ => Err(self
                    .attribute
                    .place
                    .error("a range ends with an integer that is not below its start", "write `1..5`")),
            },
            Expr::Int(value) => Ok(When::Range(value, value)),
            Expr::Bytes(bytes) => Ok(When::Bytes(bytes)),
            Expr::Field(word) => Ok(When::Bytes(word.join(".").into())),
            _ => Err(self.expected("an integer, a range or a string", next)),
        }
    }
}

impl Attribute {
    pub(super) fn expr(&self) -> Read<Expr> {
        Tokens::read(self, Tokens::expr)
    }

    pub(super) fn exprs(&self) -> Read<Vec<Expr>> {
        Tokens::read(self, |tokens| tokens.list(Tokens::expr))
    }

    pub(super) fn field(&self) -> Read<FieldName> {
        Tokens::read(self, Tokens::field)
    }

    pub(super) fn runs(&self) -> Read<Vec<(FieldName, FieldName)>> {
        Tokens::read(self, |tokens| tokens.list(Tokens::run))
    }

    pub(super) fn cases(&self) -> Read<Vec<When>> {
        Tokens::read(self, |tokens| tokens.list(Tokens::when))
    }

    pub(super) fn range(&self) -> Read<(i128, i128)> {
        match Tokens::read(self, Tokens::when)? {
            When::Range(low, high) => Ok((low, high)),
            When::Bytes(_) => Err(self.place.error("this is not a range", "write `1..5`")),
        }
    }
}
