//! Modules and their assignments. One that cannot be read is kept with its error, and reading goes on at the next.

use super::tokens::{Cursor, Read, Source, Tokens, is_lower, is_name, is_upper};
use super::types::Type;
use midfuzz_core::text::SourceError;
use std::collections::HashMap;
use std::rc::Rc;

/// The most tokens between `DEFINITIONS` and `::= BEGIN`.
const LONGEST_HEAD: usize = 10;

#[derive(Default)]
pub(super) struct Module {
    pub(super) name: String,
    pub(super) implicit: bool,
    pub(super) automatic: bool,
    pub(super) extensible: bool,
    /// Each name, with the token that names the module which it comes from.
    pub(super) imports: HashMap<String, usize>,
    pub(super) definitions: Vec<Definition>,
    pub(super) by_name: HashMap<String, usize>,
}

pub(super) struct Definition {
    pub(super) name: usize,
    pub(super) parameters: Vec<usize>,
    pub(super) body: Body,
}

pub(super) enum Body {
    Type(Rc<Type>),
    /// A value or object or, under a name in upper case, a set of them. One that a macro makes has no type.
    Value {
        of: Option<Rc<Type>>,
        value: Tokens,
    },
    /// Each field starts with its name.
    Class {
        fields: Vec<Tokens>,
        syntax: Option<Tokens>,
    },
    Broken(SourceError),
}

struct Reader<'s, 'n> {
    cursor: Cursor<'s>,
    module: Module,
    notes: &'n mut Vec<SourceError>,
    /// Each macro's first use, and how many it has.
    macros: HashMap<&'s str, (usize, usize)>,
}

/// A file with no module in it is taken for the body of one.
pub(super) fn read(source: &Source, file: Tokens, notes: &mut Vec<SourceError>) -> Vec<Module> {
    let (mut modules, mut cursor) = (Vec::new(), source.cursor(file.clone()));
    let (mut name, mut outside) = (file.start, None);
    while !cursor.is_done() {
        if let Some(head) = head(&cursor) {
            let has = |word| head.clone().any(|at| source.text(at) == word);
            let (implicit, automatic, extensible) =
                (has("IMPLICIT") || has("AUTOMATIC"), has("AUTOMATIC"), has("IMPLIED"));
            let module =
                Module { name: source.text(name).into(), implicit, automatic, extensible, ..Module::default() };
            cursor.at = head.end;
            modules.push(body(&mut cursor, module, notes));
            continue;
        }
        outside = outside.or((cursor.peek() == "::=").then_some(cursor.at));
        name = if is_name(cursor.peek()) { cursor.at } else { name };
        // The module's identifier stands between its name and its head.
        let mut after = cursor.clone();
        after.skip();
        cursor.at = if after.peek() == "DEFINITIONS" { after.at } else { cursor.at + 1 };
    }
    if modules.is_empty() {
        return vec![body(&mut source.cursor(file), Module::default(), notes)];
    }
    notes.extend(outside.map(|at| source.error(at, "assignments outside a module, such as this, are left out", "")));
    modules
}

/// From `DEFINITIONS` to `BEGIN`, if that comes next.
fn head(cursor: &Cursor) -> Option<Tokens> {
    let mut ahead = (1..=LONGEST_HEAD).take_while(|_| cursor.peek() == "DEFINITIONS");
    ahead
        .find(|&by| cursor.ahead(by) == "::=" && cursor.ahead(by + 1) == "BEGIN")
        .map(|by| cursor.at..cursor.at + by + 2)
}

fn body(cursor: &mut Cursor, module: Module, notes: &mut Vec<SourceError>) -> Module {
    let mut reader = Reader { cursor: cursor.clone(), module, notes, macros: HashMap::new() };
    reader.assignments();
    cursor.at = reader.cursor.at;
    for (name, (first, uses)) in reader.macros {
        let message = format!("of this module's uses of the macro `{name}` ({uses}), only the values are read");
        reader.notes.push(cursor.source.error(first, message, ""));
    }
    reader.module
}

fn is_macro_name(word: &str) -> bool {
    is_upper(word) && !word.contains(|c: char| c.is_ascii_lowercase())
}

impl Reader<'_, '_> {
    fn assignments(&mut self) {
        while !self.cursor.is_done() && !self.cursor.eat("END") {
            let start = self.cursor.at;
            if self.cursor.eat(";") {
            } else if self.cursor.eat("EXPORTS") {
                self.pass_to(&[";", "IMPORTS", "::="]);
            } else if self.cursor.eat("IMPORTS") {
                self.imports();
            } else if self.cursor.eat("ENCODING-CONTROL") {
                self.note(start, "encoding instructions are left out");
                self.pass_to(&["END"]);
            } else if let Err(error) = self.assignment() {
                self.notes.push(SourceError { message: format!("this is left out: {}", error.message), ..error });
                self.recover(start + 1);
            }
        }
    }

    fn note(&mut self, at: usize, message: impl Into<String>) {
        self.notes.push(self.cursor.source.error(at, message, ""));
    }

    fn pass_to(&mut self, words: &[&str]) {
        while !self.cursor.is_done() && !words.contains(&self.cursor.peek()) {
            self.cursor.take();
        }
    }

    /// Moves to the first line after `from` that starts an assignment or ends the module.
    fn recover(&mut self, from: usize) {
        self.cursor.at = from.min(self.cursor.end);
        while !self.cursor.is_done() && self.cursor.peek() != "END" && !self.starts_assignment() {
            self.cursor.take();
        }
    }

    fn starts_assignment(&self) -> bool {
        let mut cursor = self.cursor.clone();
        if !cursor.source.starts_line(cursor.at) || !is_name(cursor.peek()) {
            return false;
        }
        let is_value = is_lower(cursor.source.text(cursor.take()));
        let on_line = !cursor.source.starts_line(cursor.at);
        _ = cursor.brackets("{");
        let ends_line = cursor.is_done() || cursor.source.starts_line(cursor.at + 1);
        let uses_macro =
            is_value && on_line && ends_line && is_macro_name(cursor.peek()) && cursor.peek().contains('-');
        (cursor.peek() == "::=" && !is_value)
            || cursor.peek() == "MACRO"
            || uses_macro
            || (on_line && cursor.ty(0).is_ok() && cursor.peek() == "::=")
    }

    fn imports(&mut self) {
        let mut names = Vec::new();
        while !self.cursor.is_done() && !self.cursor.eat(";") && self.cursor.ahead(1) != "::=" {
            if self.cursor.eat("FROM") {
                let from = self.cursor.take();
                self.module.imports.extend(names.drain(..).map(|name: &str| (name.to_owned(), from)));
                // A value may identify the module, unless it is the first of the next names.
                let is_identifier = is_lower(self.cursor.peek()) && ![",", "FROM", "{"].contains(&self.cursor.ahead(1));
                if is_identifier || self.cursor.peek() == "{" {
                    self.cursor.skip();
                }
                _ = self.cursor.eat("WITH SUCCESSORS") || self.cursor.eat("WITH DESCENDANTS");
            } else {
                names.extend(Some(self.cursor.peek()).filter(|name| is_name(name)));
                self.cursor.skip();
            }
        }
    }

    fn assignment(&mut self) -> Read<()> {
        let (source, word) = (self.cursor.source, self.cursor.peek());
        if !is_name(word) {
            return Err(self.cursor.expected("an assignment"));
        }
        let name = self.cursor.take();
        if self.cursor.eat("MACRO") {
            self.note(name, format!("the macro `{word}` is left out"));
            self.pass_to(&["END"]);
            self.cursor.take();
            return Ok(());
        }
        let parameters = self.cursor.brackets("{")?.map(|list| source.cursor(list).split(&[","])).unwrap_or_default();
        let parameters = parameters.into_iter().map(|parameter| parameter.end - 1).collect();
        let body = if self.cursor.eat("::=") {
            self.type_or_class().unwrap_or_else(|error| {
                self.recover(name + 2);
                Body::Broken(error)
            })
        } else {
            self.value(is_lower(word))?
        };
        if self.module.by_name.contains_key(word) {
            self.note(name, format!("`{word}` is defined again, and this definition is left out"));
        } else {
            self.module.by_name.insert(word.into(), self.module.definitions.len());
            self.module.definitions.push(Definition { name, parameters, body });
        }
        Ok(())
    }

    fn type_or_class(&mut self) -> Read<Body> {
        if self.cursor.eat("CLASS") {
            let fields = self.cursor.brackets("{")?.ok_or_else(|| self.cursor.expected("`{`"))?;
            let syntax = if self.cursor.eat("WITH SYNTAX") { self.cursor.brackets("{")? } else { None };
            return Ok(Body::Class { fields: self.cursor.source.cursor(fields).split(&[","]), syntax });
        } else if self.cursor.eat("TEXTUAL-CONVENTION") {
            self.pass_to(&["SYNTAX", "::="]);
            self.cursor.expect("SYNTAX")?;
        }
        self.cursor.ty(0).map(Body::Type)
    }

    fn value(&mut self, is_value: bool) -> Read<Body> {
        let (start, word) = (self.cursor.at, self.cursor.peek());
        let mut of = Some(self.cursor.ty(0)?);
        if self.cursor.peek() != "::=" && is_value && is_macro_name(word) {
            self.pass_to(&["::=", "END"]);
            self.macros.entry(word).or_insert((start, 0)).1 += 1;
            of = None;
            if self.cursor.peek() != "::=" {
                return Ok(Body::Broken(self.cursor.expected("`::=`")));
            }
        }
        self.cursor.expect("::=")?;
        let mut value = self.cursor.value();
        // The notation of 1988 puts no colon between an alternative and its value.
        if self.cursor.peek().starts_with(|c: char| c.is_ascii_digit()) {
            value = self.cursor.value();
        }
        Ok(Body::Value { of, value })
    }
}
