//! Data as Python source. Every string and byte leaves here as an escaped literal, so none can become code.

use midfuzz_core::text::escape;
use std::fmt::Write;

const TEMPLATE: &str = include_str!("reproduce.py");
/// The line of the template that the plan replaces.
const PLACEHOLDER: &str = "PLAN = Plan()";
const WIDTH: usize = 110;
/// The bytes in one literal, so that a line is short even if each needs an escape.
const LITERAL: usize = 20;
const LONGEST_PERIOD: usize = 32;
const SHORTEST_RUN: usize = 64;

#[derive(Clone, Debug)]
pub(super) enum Python {
    Literal(String),
    List(Vec<Python>),
    /// An empty name passes the argument by position.
    Call(&'static str, Vec<(&'static str, Python)>),
}

pub(super) fn program(plan: &Python) -> String {
    let mut source = "PLAN = ".to_owned();
    plan.write(&mut source, 0);
    TEMPLATE.replacen(PLACEHOLDER, &source, 1)
}

impl Python {
    pub(super) fn call<const N: usize>(name: &'static str, arguments: [(&'static str, Python); N]) -> Python {
        let given = |(_, value): &(_, Python)| !matches!(value, Python::List(items) if items.is_empty());
        Python::Call(name, arguments.into_iter().filter(given).collect())
    }

    pub(super) fn span(span: &std::ops::Range<usize>) -> Python {
        Python::Literal(format!("({}, {})", span.start, span.end))
    }

    /// Long runs are written as products, so that a megabyte of "A" takes one line.
    pub(super) fn bytes(bytes: &[u8]) -> Python {
        let literal = |bytes: &[u8]| format!("b\"{}\"", escape(bytes).replace('"', "\\x22"));
        let plain = |bytes: &[u8]| {
            let size = if escape(bytes).len() < bytes.len() + LITERAL { 3 * LITERAL } else { LITERAL };
            bytes.chunks(size).map(literal).collect::<Vec<_>>()
        };
        let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
        while at < bytes.len() {
            let Some((period, times)) = run(&bytes[at..]) else {
                at += 1;
                continue;
            };
            parts.extend(plain(&bytes[start..at]));
            parts.push(format!("{} * {times}", literal(&bytes[at..at + period])));
            at += period * times;
            start = at;
        }
        parts.extend(plain(&bytes[start..]));
        match parts.len() {
            0 | 1 => Python::Literal(parts.pop().unwrap_or_else(|| literal(b""))),
            _ => Python::Call("join", parts.into_iter().map(|part| ("", Python::Literal(part))).collect()),
        }
    }

    fn parts(&self) -> (String, Vec<(&'static str, &Python)>, &'static str) {
        match self {
            Python::Literal(text) => (text.clone(), Vec::new(), ""),
            Python::List(items) => ("[".into(), items.iter().map(|item| ("", item)).collect(), "]"),
            Python::Call(name, arguments) => {
                (format!("{name}("), arguments.iter().map(|(name, value)| (*name, value)).collect(), ")")
            }
        }
    }

    fn flat(&self) -> String {
        let (open, items, close) = self.parts();
        let items: Vec<String> = items.iter().map(|(name, value)| keyword(name) + &value.flat()).collect();
        format!("{open}{}{close}", items.join(", "))
    }

    fn write(&self, source: &mut String, indent: usize) {
        let (flat, column) = (self.flat(), source.len() - source.rfind('\n').map_or(0, |at| at + 1));
        let (open, items, close) = self.parts();
        if column + flat.len() <= WIDTH || items.is_empty() {
            return source.push_str(&flat);
        }
        source.push_str(&open);
        for (name, value) in items {
            _ = write!(source, "\n{:1$}{2}", "", indent + 4, keyword(name));
            value.write(source, indent + 4);
            source.push(',');
        }
        _ = write!(source, "\n{:indent$}{close}", "");
    }
}

fn keyword(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!("{name}=") }
}

/// The size of a piece that repeats at the front of `bytes`, and how often it stands.
fn run(bytes: &[u8]) -> Option<(usize, usize)> {
    (1..=LONGEST_PERIOD.min(bytes.len())).find_map(|period| {
        let same = bytes.iter().zip(&bytes[period..]).take_while(|(a, b)| a == b).count();
        (same >= SHORTEST_RUN).then_some((period, same / period + 1))
    })
}

impl From<&str> for Python {
    fn from(text: &str) -> Python {
        let mut literal = String::from('"');
        for c in midfuzz_core::text::inert(text).chars() {
            match c {
                ' '..='~' if c != '"' && c != '\\' => literal.push(c),
                '\0'..='\u{ff}' => _ = write!(literal, "\\x{:02x}", u32::from(c)),
                _ => _ = write!(literal, "\\U{:08x}", u32::from(c)),
            }
        }
        Python::Literal(literal + "\"")
    }
}

impl From<String> for Python {
    fn from(text: String) -> Python {
        text.as_str().into()
    }
}

impl From<bool> for Python {
    fn from(value: bool) -> Python {
        Python::Literal(if value { "True" } else { "False" }.into())
    }
}

impl From<usize> for Python {
    fn from(value: usize) -> Python {
        Python::Literal(value.to_string())
    }
}

impl From<Vec<Python>> for Python {
    fn from(items: Vec<Python>) -> Python {
        Python::List(items)
    }
}
