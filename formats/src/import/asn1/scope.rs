//! What names stand for: definitions across modules, the arguments of parameterised ones, and values.

use super::modules::{Body, Definition, Module};
use super::tokens::{Read, Source, Tokens, is_name};
use super::types::{Form, MAX_DEPTH, Type};
use midfuzz_core::text::{SourceError, closest};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

/// For all the names and types that are looked at. Parameters and inlining can multiply them without end.
const MAX_STEPS: usize = 2_000_000;
/// The arcs that X.660 lets stand with no number.
#[rustfmt::skip]
const ARCS: [(&str, i128); 13] = [
    ("itu-t", 0), ("ccitt", 0), ("iso", 1), ("joint-iso-itu-t", 2), ("joint-iso-ccitt", 2), ("recommendation", 0),
    ("question", 1), ("administration", 2), ("network-operator", 3), ("standard", 0), ("registration-authority", 1),
    ("member-body", 2), ("identified-organization", 3),
];

/// Where something is written: its module, and the arguments of the definition that it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Context {
    pub(super) module: usize,
    frame: Option<usize>,
}

impl Context {
    pub(super) fn of(module: usize) -> Context {
        Context { module, frame: None }
    }
}

/// Tokens that have not been read yet.
pub(super) type Text = (Tokens, Context);
pub(super) type Bound = (Rc<Type>, Context);

struct Frame {
    arguments: Vec<(usize, Text)>,
    depth: usize,
}

pub(super) enum Meaning<'m> {
    /// With the context of its body.
    Defined(&'m Definition, Context),
    Argument(Text),
}

pub(super) struct Scope<'m> {
    pub(super) source: &'m Source,
    pub(super) modules: &'m [Module],
    by_name: HashMap<&'m str, usize>,
    /// The first module that defines each name.
    homes: HashMap<&'m str, usize>,
    frames: RefCell<Vec<Frame>>,
    instances: RefCell<HashMap<(usize, Vec<Text>), usize>>,
    steps: Cell<usize>,
    notes: RefCell<HashMap<usize, SourceError>>,
}

impl<'m> Scope<'m> {
    pub(super) fn new(source: &'m Source, modules: &'m [Module]) -> Scope<'m> {
        let numbered = || modules.iter().enumerate().rev();
        Scope {
            source,
            modules,
            by_name: numbered().map(|(nth, module)| (&*module.name, nth)).collect(),
            homes: numbered().flat_map(|(nth, it)| it.by_name.keys().map(move |name| (&**name, nth))).collect(),
            frames: RefCell::default(),
            instances: RefCell::default(),
            steps: Cell::new(0),
            notes: RefCell::default(),
        }
    }

    /// A place has one note at most.
    pub(super) fn note(&self, at: usize, message: impl Into<String>) {
        self.notes.borrow_mut().entry(at).or_insert_with(|| self.source.error(at, message, ""));
    }

    pub(super) fn notes(&self) -> Vec<SourceError> {
        self.notes.take().into_values().collect()
    }

    /// Every function that can be called without end passes here, with the tokens that it is about to read.
    pub(super) fn enter(&self, tokens: &Tokens, depth: usize) -> Read<()> {
        self.steps.set(self.steps.get() + 1 + tokens.len() / 8);
        if self.steps.get() > MAX_STEPS {
            Err(self.source.error(tokens.start, format!("the modules take more than {MAX_STEPS} steps to expand"), ""))
        } else if depth > MAX_DEPTH {
            Err(self.source.cursor(tokens.clone()).too_deep())
        } else {
            Ok(())
        }
    }

    pub(super) fn argument(&self, name: usize, context: Context) -> Option<Text> {
        let (frames, word) = (self.frames.borrow(), self.source.text(name));
        let found = frames[context.frame?].arguments.iter().find(|(known, _)| self.source.text(*known) == word);
        found.map(|(_, text)| text.clone())
    }

    /// The name in the first argument, which tells instances of a type apart.
    pub(super) fn first_argument(&self, context: Context) -> Option<&'m str> {
        let (_, (tokens, _)) = self.frames.borrow()[context.frame?].arguments.first()?.clone();
        tokens.take(2).map(|at| self.source.text(at)).find(|word| is_name(word))
    }

    /// A name that is neither defined nor imported where it is used may be supplied by any module.
    fn definition(&self, qualifier: Option<usize>, name: usize, from: usize) -> Read<(&'m Definition, usize)> {
        let (word, named) = (self.source.text(name), |at: usize| self.by_name.get(self.source.text(at)).copied());
        let import = |module: &usize| named(*self.modules[*module].imports.get(word)?);
        let chain = std::iter::successors(qualifier.map_or(Some(from), named), import).take(MAX_DEPTH);
        for module in chain.chain(self.homes.get(word).copied()) {
            if let Some(&nth) = self.modules[module].by_name.get(word) {
                return Ok((&self.modules[module].definitions[nth], module));
            }
        }
        let near = || {
            self.enter(&(name..name + 8 * self.modules[from].definitions.len()), 0).ok()?;
            closest(word, self.modules[from].definitions.iter().map(|known| self.source.text(known.name)))
        };
        let help = match qualifier.or(self.modules[from].imports.get(word).copied()) {
            Some(module) if named(module).is_some() => format!("`{}` does not have it", self.source.text(module)),
            Some(module) => {
                let module = self.source.text(module);
                format!("put the module `{module}` in a file beside this one, or name both files, as in a.asn,b.asn")
            }
            None if let Some(near) = near() => format!("did you mean `{near}`?"),
            None => "define it, or name a second file that does, as in a.asn,b.asn".into(),
        };
        Err(self.source.error(name, format!("`{word}` is not defined"), &help))
    }

    /// `reference` is a [`Form::Reference`]. Its fields are not looked at.
    pub(super) fn meaning(&self, reference: &Form, at: usize, context: Context) -> Read<Meaning<'m>> {
        let Form::Reference { module, name, arguments, .. } = reference else {
            return Err(self.source.error(at, "expected a name", ""));
        };
        self.enter(&(at..at + arguments.len()), 0)?;
        if let Some(text) = self.argument(*name, context).filter(|_| module.is_none()) {
            return Ok(Meaning::Argument(text));
        }
        let (definition, home) = self.definition(*module, *name, context.module)?;
        if let Body::Broken(error) = &definition.body {
            return Err(error.clone());
        } else if definition.parameters.len() != arguments.len() {
            let (word, wanted) = (self.source.text(*name), definition.parameters.len());
            return Err(self.source.error(*name, format!("`{word}` takes {wanted} arguments"), ""));
        } else if arguments.is_empty() {
            return Ok(Meaning::Defined(definition, Context::of(home)));
        }
        // An argument that only passes another on is that one, so that a type which holds itself has one instance.
        let passed = |tokens: &Tokens| match tokens.len() {
            1 => self.argument(tokens.start, context),
            3 if self.source.text(tokens.start) == "{" => self.argument(tokens.start + 1, context),
            _ => None,
        };
        let texts: Vec<Text> = arguments.iter().map(|it| passed(it).unwrap_or((it.clone(), context))).collect();
        let mut frames = self.frames.borrow_mut();
        let depth = texts.iter().filter_map(|(_, it)| Some(frames[it.frame?].depth + 1)).max().unwrap_or(0);
        self.enter(&(at..at), depth)?;
        let frame = *self.instances.borrow_mut().entry((definition.name, texts.clone())).or_insert_with(|| {
            frames.push(Frame { arguments: definition.parameters.iter().copied().zip(texts).collect(), depth });
            frames.len() - 1
        });
        Ok(Meaning::Defined(definition, Context { module: home, frame: Some(frame) }))
    }

    /// The value, object or set that a text is, once names have been followed.
    pub(super) fn literal(&self, (tokens, context): Text, depth: usize) -> Read<Text> {
        self.enter(&tokens, depth)?;
        let (at, mut cursor) = (tokens.start, self.source.cursor(tokens.clone()));
        if !is_name(cursor.peek()) {
            return Ok((tokens, context));
        }
        let reference = cursor.any_reference()?;
        let mut text = match self.meaning(&reference, at, context)? {
            Meaning::Argument(text) => text,
            Meaning::Defined(Definition { body: Body::Value { value, .. }, .. }, context) => (value.clone(), context),
            Meaning::Defined(..) => return Err(self.source.cursor(tokens).expected("a value")),
        };
        if let Form::Reference { fields, .. } = &reference
            && !fields.is_empty()
        {
            text = self.field_of_object(&reference, at, context, depth + 1)?;
        }
        self.literal(text, depth + 1)
    }

    pub(super) fn integer(&self, text: Text) -> Read<i128> {
        let (tokens, _) = self.literal(text, 0)?;
        let mut cursor = self.source.cursor(tokens);
        let sign = if cursor.eat("-") { -1 } else { 1 };
        let word = cursor.peek().to_ascii_uppercase();
        let quoted = |suffix, radix| Some((word.strip_prefix('\'')?.strip_suffix(suffix)?, radix));
        let (digits, radix) = quoted("'H", 16).or(quoted("'B", 2)).unwrap_or((&word, 10));
        let value = i128::from_str_radix(digits, radix).ok().filter(|value| *value >= 0 && cursor.ahead(1).is_empty());
        value.map(|value| sign * value).ok_or_else(|| cursor.expected("an integer of at most 127 bits"))
    }

    /// An object identifier, as dotted numbers.
    pub(super) fn identifier(&self, text: Text, depth: usize) -> Read<String> {
        let (tokens, context) = self.literal(text, depth)?;
        let mut outer = self.source.cursor(tokens);
        let inside = outer.brackets("{")?.ok_or_else(|| outer.expected("an object identifier"))?;
        let (mut cursor, mut arcs) = (self.source.cursor(inside), Vec::new());
        while !cursor.is_done() {
            let (word, arc) = (cursor.peek(), (cursor.value(), context));
            let known = ARCS.iter().find(|(name, _)| *name == word).map(|(_, number)| *number);
            let number = match cursor.brackets("(")? {
                Some(number) => self.integer((number, context)),
                None => self.integer(arc.clone()).or_else(|error| known.ok_or(error)),
            };
            arcs.push(match number {
                Ok(number) => number.unsigned_abs().to_string(),
                Err(_) if arcs.is_empty() => self.identifier(arc, depth + 1)?,
                Err(error) => return Err(error),
            });
        }
        Ok(arcs.join("."))
    }
}
