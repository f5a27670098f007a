//! Kaitai's expressions as MFDL's. A value instance is spelled out where it is used, so that it is worked out as late
//! as in Kaitai, and so that the fields in it can be derived or set. `member` handles all that follows a dot.

use super::link::Linked;
use super::measure::Stride;
use super::spec::{Attribute, TypeId};
use super::syntax::{Ast, LEVELS};
use super::yaml::Yaml;
use midfuzz_core::text::{SourceError, escape};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

/// Stands before the name of a field of the type in hand, until it is known whether that field comes earlier.
pub(super) const OWN: char = '\u{1}';
/// What the item of a repeat is called.
pub(super) const ITEM: &str = "item";

const MAX_DEPTH: usize = 160;
/// For one expression, and for all.
const MAX_STEPS: [usize; 2] = [20_000, 2_000_000];
/// What MFDL's expressions can hold, with room for what is joined to them.
const MAX_TOKENS: usize = 900;
const MAX_BRACKETS: usize = 28;
const MAX_TEXT: usize = 1 << 16;

pub(super) enum Miss {
    /// The description is faulty.
    Wrong(SourceError),
    /// Why MFDL cannot say it.
    Foreign(String),
}

impl From<SourceError> for Miss {
    fn from(error: SourceError) -> Miss {
        Miss::Wrong(error)
    }
}

pub(super) type Tried<T> = Result<T, Miss>;

pub(super) fn foreign<T>(why: impl Into<String>) -> Tried<T> {
    Err(Miss::Foreign(why.into()))
}

/// An expression of MFDL.
#[derive(Clone, PartialEq)]
pub(super) struct Code {
    pub(super) text: String,
    /// How tightly it binds: 0 for `? :` and `??`, then by [`LEVELS`].
    level: usize,
    pub(super) string: bool,
}

impl Code {
    pub(super) fn int(text: impl ToString) -> Code {
        Code { text: text.to_string(), level: usize::MAX, string: false }
    }

    pub(super) fn string(text: impl ToString) -> Code {
        Code { string: true, ..Code::int(text) }
    }

    pub(super) fn literal(bytes: &[u8]) -> Code {
        Code::string(format!("'{}'", escape(bytes).replace('\'', "\\x27")))
    }

    pub(super) fn number(&self) -> Option<i128> {
        self.text.parse().ok()
    }

    pub(super) fn is_constant(&self) -> bool {
        self.number().is_some()
            || (self.text.starts_with('\'') && self.level == usize::MAX && self.text.ends_with('\''))
    }

    fn within(&self, level: usize) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    pub(super) fn tight(&self) -> String {
        self.within(usize::MAX)
    }

    pub(super) fn with(&self, sign: &str, right: &Code) -> Code {
        let folded = self.number().zip(right.number()).and_then(|(left, right)| match sign {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            _ => None,
        });
        if let Some(value) = folded.filter(|value| value.unsigned_abs() >> 100 == 0) {
            return Code::int(value);
        }
        let level = LEVELS.iter().position(|signs| signs.contains(&sign)).map_or(0, |level| level + 1);
        let text = format!("{} {sign} {}", self.within(level.max(1)), right.within(level + 1));
        Code { text, level, string: self.string && matches!(sign, "+" | "??") }
    }

    pub(super) fn not(&self) -> Code {
        Code { level: LEVELS.len() + 1, ..Code::int(format!("!{}", self.tight())) }
    }

    pub(super) fn choose(&self, then: &Code, otherwise: &Code) -> Code {
        Code {
            text: format!("{} ? {} : {}", self.within(1), then.within(1), otherwise.text),
            level: 0,
            string: then.string,
        }
    }
}

/// An instance of a type, as an expression gets to it.
#[derive(Clone)]
pub(super) enum Object<'a> {
    /// The one that is being read.
    Own(TypeId),
    /// The nearest of its type around that.
    Outer(TypeId),
    Inner(TypeId, Rc<Held<'a>>),
}

impl Object<'_> {
    pub(super) fn id(&self) -> TypeId {
        let (Object::Own(id) | Object::Outer(id) | Object::Inner(id, _)) = self;
        *id
    }
}

/// An attribute of an object, and the path to its node.
#[derive(Clone)]
pub(super) struct Held<'a> {
    pub(super) path: String,
    pub(super) attribute: &'a Attribute,
    pub(super) holder: Object<'a>,
}

#[derive(Clone)]
pub(super) enum Thing<'a> {
    Code(Code),
    Object(Object<'a>),
    Repeat(Held<'a>),
    /// The items so far of the repeat that is being read.
    Earlier(Held<'a>),
    Switch(Held<'a>),
    /// Its start and end. With none, the nearest.
    Stream(Option<[Code; 2]>),
    List(Vec<Thing<'a>>),
    If(Code, Box<[Thing<'a>; 2]>),
    /// The first that is in the message.
    First(Vec<Thing<'a>>),
}

pub(super) struct Translator<'a> {
    pub(super) linked: &'a Linked,
    /// The type that is being translated, and all that can hold it.
    pub(super) here: TypeId,
    pub(super) holders: HashSet<TypeId>,
    pub(super) attribute: Option<&'a Attribute>,
    /// What `_` stands for.
    pub(super) subject: Option<Thing<'a>>,
    /// The attributes that have been named: their type, id, and whether from inside another type.
    pub(super) needs: BTreeSet<(TypeId, &'a str, bool)>,
    /// The value instances that something uses.
    pub(super) used: HashSet<(TypeId, &'a str)>,
    /// The types whose stream is named from elsewhere.
    pub(super) streams: HashSet<TypeId>,
    pub(super) enums: BTreeSet<usize>,
    pub(super) notes: Vec<SourceError>,
    /// Some attribute that expressions may look into has been left as bytes.
    pub(super) lossy: bool,
    /// The attribute in hand has a `valid` that needs a check.
    pub(super) unmet: bool,
    pub(super) strides: RefCell<HashMap<TypeId, Stride>>,
    depth: usize,
    steps: [usize; 2],
}

impl<'a> Translator<'a> {
    pub(super) fn new(linked: &'a Linked) -> Translator<'a> {
        let (holders, needs, used, streams, enums, strides) = Default::default();
        let (here, notes, attribute, subject) = (linked.root, linked.spec.notes.clone(), None, None);
        Translator {
            linked,
            here,
            holders,
            attribute,
            subject,
            needs,
            used,
            streams,
            enums,
            notes,
            lossy: false,
            unmet: false,
            strides,
            depth: 0,
            steps: [0; 2],
        }
    }

    /// An integer or a string, in the type in hand.
    pub(super) fn code(&mut self, source: &Yaml) -> Tried<Code> {
        self.code_of(&Ast::parse(source)?, source)
    }

    pub(super) fn code_of(&mut self, ast: &Ast, source: &Yaml) -> Tried<Code> {
        let thing = self.start(ast, source)?;
        self.scalar(thing).and_then(fitting)
    }

    pub(super) fn start(&mut self, ast: &Ast, source: &Yaml) -> Tried<Thing<'a>> {
        self.steps[0] = 0;
        self.thing(ast, &Object::Own(self.here), source)
    }

    /// Runs one step, within the limits.
    pub(super) fn step<T>(&mut self, step: impl FnOnce(&mut Self) -> Tried<T>) -> Tried<T> {
        self.steps = self.steps.map(|steps| steps + 1);
        if self.depth > MAX_DEPTH || self.steps.iter().zip(MAX_STEPS).any(|(steps, most)| *steps > most) {
            return foreign("its instances lead on too far, or back to themselves");
        }
        self.depth += 1;
        let outcome = step(self);
        self.depth -= 1;
        outcome
    }

    pub(super) fn thing(&mut self, ast: &Ast, this: &Object<'a>, source: &Yaml) -> Tried<Thing<'a>> {
        let thing = self.step(|it| match ast {
            Ast::Name(name) => it.name(name, this, source),
            Ast::List(items) => it.list(items, this, source),
            Ast::If(parts) => {
                let test = it.value(&parts[0], this, source)?;
                Ok(Thing::If(test, Box::new([it.thing(&parts[1], this, source)?, it.thing(&parts[2], this, source)?])))
            }
            Ast::Member(..) | Ast::Index(_) | Ast::Cast(..) => it.suffixed(ast, this, source),
            _ => it.operation(ast, this, source).map(Thing::Code),
        })?;
        match thing {
            Thing::Code(code) if code.text.len() > MAX_TEXT => foreign("it is too long"),
            thing => Ok(thing),
        }
    }

    pub(super) fn value(&mut self, ast: &Ast, this: &Object<'a>, source: &Yaml) -> Tried<Code> {
        let thing = self.thing(ast, this, source)?;
        self.scalar(thing)
    }

    fn list(&mut self, items: &[Ast], this: &Object<'a>, source: &Yaml) -> Tried<Thing<'a>> {
        let byte = |item: &Ast| if let Ast::Int(value) = item { u8::try_from(*value).ok() } else { None };
        match items.iter().map(byte).collect::<Option<Vec<u8>>>() {
            Some(bytes) => Ok(Thing::Code(Code::literal(&bytes))),
            None => items.iter().map(|item| self.thing(item, this, source)).collect::<Tried<_>>().map(Thing::List),
        }
    }

    fn operation(&mut self, ast: &Ast, this: &Object<'a>, source: &Yaml) -> Tried<Code> {
        Ok(match ast {
            Ast::Int(value) => Code::int(value),
            Ast::Text(text) => Code::literal(text.as_bytes()),
            Ast::Unary("!", inner) => self.value(inner, this, source)?.not(),
            Ast::Unary("-", inner) => Code::int(0).with("-", &self.value(inner, this, source)?),
            Ast::Unary(_, inner) => Code::int(-1).with("-", &self.value(inner, this, source)?),
            Ast::Binary("-", sides) if sides[0].asks_stream("size") && sides[1].asks_stream("pos") => {
                Code::int("$remaining")
            }
            Ast::Binary(sign, sides) => {
                let (left, right) = (self.value(&sides[0], this, source)?, self.value(&sides[1], this, source)?);
                if left.string && !matches!(*sign, "==" | "!=" | "+") {
                    return foreign("it puts strings in order");
                }
                left.with(sign, &right)
            }
            Ast::SizeOf(name, unit) => Code::int((self.named_bits(this.id(), name)? + unit - 1) / unit),
            Ast::Foreign(what) => return foreign(format!("it needs {what}")),
            _ => return foreign("it is not a value"),
        })
    }

    pub(super) fn scalar(&mut self, thing: Thing<'a>) -> Tried<Code> {
        let code = self.step(|it| match thing {
            Thing::Code(code) => Ok(code),
            Thing::If(test, branches) => {
                let [then, otherwise] = *branches;
                Ok(test.choose(&it.scalar(then)?, &it.scalar(otherwise)?))
            }
            Thing::First(things) => {
                let mut codes: Vec<Code> = things.into_iter().filter_map(|thing| it.scalar(thing).ok()).collect();
                codes.dedup();
                let first = codes.into_iter().reduce(|first, next| first.with("??", &next));
                first.map_or_else(|| foreign("it needs a value where there is a structure"), Ok)
            }
            Thing::Switch(held) => {
                let branches = it.branches(&held, None)?;
                it.scalar(branches)
            }
            Thing::List(items) => {
                let bytes = items.into_iter().map(|item| Ok(it.scalar(item)?.text)).collect::<Tried<Vec<_>>>()?;
                Ok(Code::string(format!("bytes({})", bytes.join(", "))))
            }
            _ => foreign("it needs a value where there is a structure"),
        })?;
        if code.text.len() > MAX_TEXT { foreign("it is too long") } else { Ok(code) }
    }
}

/// Refuses what MFDL would.
pub(super) fn fitting(code: Code) -> Tried<Code> {
    let (mut tokens, mut open, mut deepest) = (0, 0usize, 0);
    for between_strings in code.text.split('\'').step_by(2) {
        let brackets = between_strings.chars().filter(|c| "()[]!,".contains(*c));
        tokens += 1 + between_strings.split_whitespace().count() + 2 * between_strings.matches(['[', ']']).count();
        for sign in brackets {
            open = if "([".contains(sign) { open + 1 } else { open.saturating_sub(")]".contains(sign).into()) };
            (tokens, deepest) = (tokens + 1, deepest.max(open));
        }
    }
    if tokens > MAX_TOKENS || deepest > MAX_BRACKETS { foreign("it is too long") } else { Ok(code) }
}
