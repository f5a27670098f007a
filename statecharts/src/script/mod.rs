//! The language of guards and effects: a subset of ECMAScript, with the word operators of OCL and JEXL, and calls for
//! what SCXML's executable content does. What cannot be evaluated is *unknown*, and so is all that depends on it.

mod eval;
mod lex;
mod library;
mod parse;
mod value;

pub(crate) use eval::{Fault, Host, Interpreter};
pub(crate) use parse::{Parsed, Scope};
pub(crate) use value::Value;

use midfuzz_core::Name;

pub(crate) type FieldPath = Vec<(Name, Option<u32>)>;

/// Whose field a script names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    /// `message.a.b`: the step's message, even once it has raised an event.
    Message,
    /// `_event.data.a.b`: the last event, which may be that message.
    Event,
    /// A name that is no variable. It is a field only if the message has one of that name.
    Unsaid,
}

/// An expression or a statement.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Constant(Value),
    /// By its index in the scope.
    Variable(usize),
    Field {
        path: FieldPath,
        of: Owner,
    },
    EventName,
    /// Whether the state with this index is active.
    In(usize),
    Array(Vec<Expr>),
    Object(Vec<(Name, Expr)>),
    Member(Box<Expr>, Box<Expr>),
    /// `!`, `-`, `+`, `~` or `typeof`.
    Unary(&'static str, Box<Expr>),
    /// The operator as ECMAScript spells it.
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// Both `?:` and `if`.
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Assign(Box<Expr>, Box<Expr>),
    /// A function of the library, or one that acts on the machine.
    Call(&'static str, Vec<Expr>),
    Method(Box<Expr>, &'static str, Vec<Expr>),
    Block(Vec<Expr>),
    While(Box<Expr>, Box<Expr>),
    /// `for (item, index of array) body`.
    Each {
        item: usize,
        index: Option<usize>,
        array: Box<Expr>,
        body: Box<Expr>,
    },
    /// Text in another language. Its value is unknown, and after it so is each of these variables.
    Foreign(Vec<usize>),
}

/// `text` as a string in this language.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n").replace('\r', r"\r"))
}
