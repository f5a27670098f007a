//! From the text of a guard or a script to its tree, with names resolved.

use super::lex::{self, Token};
use super::library::{FUNCTIONS, METHODS};
use super::{Expr, Owner, Value};
use midfuzz_core::Name;
use std::collections::HashMap;

const MAX_DEPTH: usize = 100;

/// Each spelling of a binary operator, what it means, and how tightly it binds.
#[rustfmt::skip]
const OPERATORS: [(&str, &str, u8); 35] = [
    ("??", "??", 1), ("||", "||", 1), ("or", "||", 1), ("OR", "||", 1), ("&&", "&&", 2), ("and", "&&", 2), ("AND", "&&", 2),
    ("|", "|", 3), ("^", "^", 4), ("&", "&", 5),
    ("==", "==", 6), ("eq", "==", 6), ("!=", "!=", 6), ("<>", "!=", 6), ("ne", "!=", 6), ("===", "===", 6), ("!==", "!==", 6),
    ("<", "<", 7), ("lt", "<", 7), ("<=", "<=", 7), ("le", "<=", 7), (">", ">", 7), ("gt", ">", 7), (">=", ">=", 7),
    ("ge", ">=", 7), ("in", "in", 7), ("<<", "<<", 8), (">>", ">>", 8), (">>>", ">>>", 8),
    ("+", "+", 9), ("-", "-", 9), ("*", "*", 10), ("/", "/", 10), ("%", "%", 10), ("**", "**", 11),
];
const EQUALITY: u8 = 6;

/// The names that a chart's scripts share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// A script adds each name that it assigns to. So read all scripts once, and then again for their trees.
    pub(crate) variables: Vec<Name>,
    indexes: HashMap<Name, usize>,
    states: HashMap<String, usize>,
}

/// A text's tree, and what in it cannot be evaluated from the chart alone.
pub(crate) struct Parsed {
    pub(crate) expr: Expr,
    /// Why it, or a part of it, is in another language.
    pub(crate) foreign: Option<String>,
    /// The first name that is no variable, and so is looked for among a message's fields.
    pub(crate) stranger: Option<Name>,
}

struct Parser<'a> {
    scope: &'a mut Scope,
    tokens: Vec<(Token<'a>, bool)>,
    at: usize,
    depth: usize,
    /// `=` compares, as in OCL.
    is_condition: bool,
    foreign: Option<String>,
    stranger: Option<Name>,
}

type Parse<T = Expr> = Result<T, String>;

impl Scope {
    pub(crate) fn new<'a>(states: impl Iterator<Item = &'a Name> + Clone) -> Scope {
        let lower = states.clone().map(|name| name.to_lowercase()).zip(0..);
        Scope { states: lower.chain(states.map(|name| name.to_string()).zip(0..)).collect(), ..Scope::default() }
    }

    pub(crate) fn declare(&mut self, name: &str) -> usize {
        *self.indexes.entry(name.into()).or_insert_with(|| {
            self.variables.push(name.into());
            self.variables.len() - 1
        })
    }

    pub(crate) fn state(&self, name: &str) -> Option<usize> {
        self.states.get(name).or_else(|| self.states.get(&name.to_lowercase())).copied()
    }

    pub(crate) fn expression(&mut self, text: &str) -> Parsed {
        self.parse(text, true)
    }

    pub(crate) fn script(&mut self, text: &str) -> Parsed {
        self.parse(text, false)
    }

    fn parse(&mut self, text: &str, is_condition: bool) -> Parsed {
        let parsed = lex::tokens(text).and_then(|tokens| {
            let (foreign, stranger) = (None, None);
            let mut parser = Parser { scope: self, tokens, at: 0, depth: 0, is_condition, foreign, stranger };
            let expr = if is_condition { parser.expression()? } else { parser.statements()? };
            parser.eat(";");
            match parser.peek() {
                None => Ok(Parsed { expr, foreign: parser.foreign, stranger: parser.stranger }),
                Some(_) => Err(parser.unexpected()),
            }
        });
        parsed.unwrap_or_else(|why| {
            let expr = self.foreign(if is_condition { "" } else { text });
            Parsed { expr, foreign: Some(why), stranger: None }
        })
    }

    fn foreign(&self, text: &str) -> Expr {
        Expr::Foreign(text.split(|c| !lex::is_word(c)).filter_map(|word| self.indexes.get(word).copied()).collect())
    }
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.at).map(|(token, _)| token)
    }

    fn sees(&self, spelling: &str) -> bool {
        matches!(self.peek(), Some(Token::Word(seen) | Token::Sign(seen)) if *seen == spelling)
    }

    fn starts_line(&self) -> bool {
        self.tokens.get(self.at).is_none_or(|(_, new_line)| *new_line)
    }

    fn eat(&mut self, spelling: &str) -> bool {
        let seen = self.sees(spelling);
        self.at += usize::from(seen);
        seen
    }

    fn expect(&mut self, spelling: &str) -> Parse<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> String {
        match self.peek() {
            Some(Token::Word(seen) | Token::Sign(seen)) => format!("`{seen}` is not expected"),
            Some(_) => "a value is not expected".into(),
            None => "it ends too soon".into(),
        }
    }

    fn word(&mut self) -> Parse<&'a str> {
        let Some(&Token::Word(word)) = self.peek() else { return Err(self.unexpected()) };
        self.at += 1;
        Ok(word)
    }

    fn deepen(&mut self) -> Parse<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(format!("it nests more than {MAX_DEPTH} deep")) } else { Ok(()) }
    }

    /// Reads one level further in. Chains of operators deepen the tree too, until their level ends.
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Parse) -> Parse {
        let depth = self.depth;
        self.deepen()?;
        let expr = read(self)?;
        self.depth = depth;
        Ok(expr)
    }

    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Parse<T>) -> Parse<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.sees(end) {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    fn statements(&mut self) -> Parse {
        let mut block = Vec::new();
        while self.peek().is_some() && !self.sees("}") {
            block.push(self.nested(Self::statement)?);
        }
        Ok(Expr::Block(block))
    }

    fn statement(&mut self) -> Parse {
        let body = |parser: &mut Self| parser.nested(Self::statement).map(Box::new);
        if self.eat(";") {
            Ok(Expr::Block(Vec::new()))
        } else if self.eat("{") {
            let block = self.statements()?;
            self.expect("}").map(|()| block)
        } else if self.eat("if") {
            let (condition, then) = (self.bracketed()?, body(self)?);
            let otherwise = if self.eat("else") { body(self)? } else { Box::new(Expr::Block(Vec::new())) };
            Ok(Expr::If(condition.into(), then, otherwise))
        } else if self.eat("while") {
            Ok(Expr::While(self.bracketed()?.into(), body(self)?))
        } else if self.eat("for") {
            self.expect("(")?;
            self.for_loop()
        } else {
            let simple = self.simple()?;
            if self.eat(";") || self.sees("}") || self.starts_line() { Ok(simple) } else { Err(self.unexpected()) }
        }
    }

    fn declares(&mut self) -> bool {
        ["var", "let", "const"].iter().any(|word| self.eat(word))
    }

    /// Declarations or expressions, with commas between them.
    fn simple(&mut self) -> Parse {
        let (declares, mut block) = (self.declares(), Vec::new());
        loop {
            if let (true, Some(&Token::Word(name))) = (declares, self.peek()) {
                self.scope.declare(name);
            }
            block.push(self.expression()?);
            if !self.eat(",") {
                return Ok(Expr::Block(block));
            }
        }
    }

    fn for_loop(&mut self) -> Parse {
        let mut head = self.tokens[self.at..].iter().take(5).take_while(|(token, _)| *token != Token::Sign(";"));
        if head.any(|(token, _)| *token == Token::Word("of")) {
            self.declares();
            let variable = |parser: &mut Self| parser.word().map(|name| parser.scope.declare(name));
            let item = variable(self)?;
            let index = self.eat(",").then(|| variable(self)).transpose()?;
            self.expect("of")?;
            let array = self.expression()?.into();
            self.expect(")")?;
            return Ok(Expr::Each { item, index, array, body: self.nested(Self::statement)?.into() });
        }
        let (start, condition) = (self.nested(Self::statement)?, self.expression()?);
        self.expect(";")?;
        let next = self.simple()?;
        self.expect(")")?;
        let body = Expr::Block(vec![self.nested(Self::statement)?, next]);
        Ok(Expr::Block(vec![start, Expr::While(condition.into(), body.into())]))
    }

    fn bracketed(&mut self) -> Parse {
        self.expect("(")?;
        let expr = self.expression()?;
        self.expect(")").map(|()| expr)
    }

    fn expression(&mut self) -> Parse {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            if parser.eat("?") {
                let then = parser.expression()?;
                parser.expect(":")?;
                return Ok(Expr::If(left.into(), then.into(), parser.expression()?.into()));
            }
            let signs = ["=", ":=", "+=", "-=", "*=", "/=", "%=", "|=", "&="];
            let Some(sign) = signs.into_iter().find(|sign| parser.eat(sign)) else { return Ok(left) };
            let value = parser.expression()?;
            parser.assign(left, Some(&sign[..1]).filter(|operator| !"=:".contains(operator)), value)
        })
    }

    fn assign(&mut self, place: Expr, operator: Option<&'static str>, value: Expr) -> Parse {
        let place = self.place(place)?;
        let value = match operator {
            Some(operator) => Expr::Binary(operator, place.clone().into(), value.into()),
            None => value,
        };
        Ok(Expr::Assign(place.into(), value.into()))
    }

    /// An index that itself assigns is refused, since `+=` reads the place twice.
    fn place(&mut self, expr: Expr) -> Parse {
        fn is_plain(key: &Expr) -> bool {
            match key {
                Expr::Binary(_, left, right) | Expr::Member(left, right) => is_plain(left) && is_plain(right),
                key => matches!(key, Expr::Constant(_) | Expr::Variable(_) | Expr::Field { .. } | Expr::EventName),
            }
        }
        match expr {
            Expr::Variable(_) => Ok(expr),
            Expr::Field { path, of: Owner::Unsaid } => Ok(Expr::Variable(self.scope.declare(&path[0].0))),
            Expr::Member(whole, key) if is_plain(&key) => Ok(Expr::Member(self.place(*whole)?.into(), key)),
            _ => Err("it assigns to what is no variable".into()),
        }
    }

    fn binary(&mut self, above: u8) -> Parse {
        let mut left = self.nested(Self::unary)?;
        loop {
            let spelled = OPERATORS.into_iter().find(|(spelling, ..)| self.sees(spelling));
            let operator = spelled.or((self.is_condition && self.sees("=")).then_some(("=", "==", EQUALITY)));
            let Some((_, operator, binds)) = operator.filter(|(.., binds)| *binds > above) else { return Ok(left) };
            self.at += 1;
            self.deepen()?;
            left = Expr::Binary(operator, left.into(), self.nested(|parser| parser.binary(binds))?.into());
        }
    }

    fn unary(&mut self) -> Parse {
        if self.eat("not") || self.eat("NOT") {
            return Ok(Expr::Unary("!", self.binary(EQUALITY - 1)?.into()));
        }
        if let Some(sign) = ["!", "-", "+", "~", "typeof"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(Expr::Unary(sign, self.nested(Self::unary)?.into()));
        }
        let one = || Expr::Constant(1.0.into());
        if let Some(sign) = ["++", "--"].into_iter().find(|sign| self.eat(sign)) {
            let place = self.nested(Self::unary)?;
            return self.assign(place, Some(&sign[..1]), one());
        }
        let mut expr = self.primary()?;
        loop {
            expr = if self.eat(".") {
                let name = self.word()?;
                if self.eat("(") { self.method(expr, name)? } else { member(expr, name) }
            } else if self.eat("[") {
                let key = self.expression()?;
                self.expect("]")?;
                index(expr, key)
            } else if let Some(sign) = ["++", "--"].into_iter().find(|sign| !self.starts_line() && self.eat(sign)) {
                let after = self.assign(expr, Some(&sign[..1]), one())?;
                return Ok(Expr::Binary(if sign == "++" { "-" } else { "+" }, after.into(), one().into()));
            } else {
                return Ok(expr);
            };
            self.deepen()?;
        }
    }

    fn method(&mut self, whole: Expr, name: &str) -> Parse {
        let arguments = self.list(")", Self::expression)?;
        Ok(match METHODS.into_iter().find(|known| *known == name) {
            Some(name) => Expr::Method(whole.into(), name, arguments),
            None => self.unknown_call(name, if let Expr::Variable(at) = whole { vec![at] } else { vec![] }),
        })
    }

    fn unknown_call(&mut self, name: &str, changed: Vec<usize>) -> Expr {
        self.foreign.get_or_insert_with(|| format!("`{name}` is not a known function"));
        Expr::Foreign(changed)
    }

    fn primary(&mut self) -> Parse {
        let (token, refusal) = (self.peek().cloned(), self.unexpected());
        self.at += 1;
        Ok(match token {
            Some(Token::Number(number)) => Expr::Constant(number.into()),
            Some(Token::Text(text)) => Expr::Constant(Value::Text(text.into())),
            Some(Token::Word(word)) => self.named(word)?,
            Some(Token::Sign("(")) => {
                self.at -= 1;
                self.bracketed()?
            }
            Some(Token::Sign("[")) => Expr::Array(self.list("]", Self::expression)?),
            Some(Token::Sign("{")) => Expr::Object(self.list("}", |parser| {
                let key = match parser.peek() {
                    Some(Token::Word(word)) => Name::from(*word),
                    Some(Token::Text(text)) => text.as_str().into(),
                    Some(Token::Number(number)) => number.to_string().into(),
                    _ => return Err(parser.unexpected()),
                };
                parser.at += 1;
                parser.expect(":")?;
                Ok((key, parser.expression()?))
            })?),
            _ => return Err(refusal),
        })
    }

    fn named(&mut self, word: &str) -> Parse {
        if !self.starts_line() && self.eat("(") {
            return self.call(word);
        }
        if let Some(&at) = self.scope.indexes.get(word) {
            return Ok(Expr::Variable(at));
        }
        Ok(match word {
            "true" | "True" | "TRUE" => Expr::Constant(Value::Bool(true)),
            "false" | "False" | "FALSE" => Expr::Constant(Value::Bool(false)),
            "null" => Expr::Constant(Value::Null),
            "undefined" => Expr::Constant(Value::Undefined),
            "NaN" => Expr::Constant(f64::NAN.into()),
            "Infinity" => Expr::Constant(f64::INFINITY.into()),
            "_sessionid" | "_name" => Expr::Constant(Value::Text(word[1..].into())),
            "message" => Expr::Field { path: Vec::new(), of: Owner::Message },
            "Math" | "console" | "Array" | "Object" if self.eat(".") => {
                let name = self.word()?;
                self.expect("(")?;
                self.call(&format!("{word}.{name}"))?
            }
            "_event" if self.eat(".") => match self.word()? {
                "name" => Expr::EventName,
                "data" => Expr::Field { path: Vec::new(), of: Owner::Event },
                _ => Expr::Constant(Value::Unknown),
            },
            "function" | "return" | "new" | "break" | "continue" | "else" => return Err(format!("it uses `{word}`")),
            _ => {
                self.stranger.get_or_insert_with(|| word.into());
                Expr::Field { path: vec![(word.into(), None)], of: Owner::Unsaid }
            }
        })
    }

    fn call(&mut self, name: &str) -> Parse {
        let stranger = self.stranger.clone();
        let arguments = self.list(")", Self::expression)?;
        let only = match &arguments[..] {
            [Expr::Constant(Value::Text(text))] => Some(text),
            [Expr::Field { path, of: Owner::Unsaid }] if path.len() == 1 => Some(&path[0].0),
            _ => None,
        };
        match (name, only, FUNCTIONS.into_iter().find(|known| *known == name)) {
            ("In" | "oclInState", Some(state), _) => {
                self.stranger = stranger;
                self.scope.state(state).map(Expr::In).ok_or_else(|| format!("there is no state `{state}`"))
            }
            ("foreign", Some(text), _) => {
                self.foreign.get_or_insert_with(|| "it is in another language".into());
                Ok(self.scope.foreign(text))
            }
            (.., Some(name)) => Ok(Expr::Call(name, arguments)),
            _ => Ok(self.unknown_call(name, Vec::new())),
        }
    }
}

fn member(whole: Expr, name: &str) -> Expr {
    match whole {
        Expr::Field { mut path, of } => {
            path.push((name.into(), None));
            Expr::Field { path, of }
        }
        whole => Expr::Member(whole.into(), Expr::Constant(Value::Text(name.into())).into()),
    }
}

fn index(whole: Expr, key: Expr) -> Expr {
    match (whole, key) {
        (whole, Expr::Constant(Value::Text(name))) => member(whole, &name),
        (Expr::Field { mut path, of }, Expr::Constant(at)) if matches!(path.last(), Some((_, None))) => {
            path.iter_mut().rev().take(1).for_each(|last| last.1 = Some(at.number() as u32));
            Expr::Field { path, of }
        }
        (whole, key) => Expr::Member(whole.into(), key.into()),
    }
}
