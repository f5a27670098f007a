//! What a name stands for in an expression, and what follows a dot or stands in square brackets.

use super::spec::{Attribute, Form, Section, TypeId};
use super::syntax::Ast;
use super::translate::{Code, Held, Miss, OWN, Object, Thing, Translator, Tried, foreign};
use super::yaml::Yaml;
use encoding_rs::{Encoding, UTF_8};
use midfuzz_core::text::suggest;

/// The node inside a transform.
pub(super) const CONTENT: &str = "content";
/// The values in which a type keeps the ends of its stream.
pub(super) const STREAM: [&str; 2] = ["_io_start", "_io_end"];

/// A value instance that asks about its stream has to be worked out at one point, and is a `<let>`.
pub(super) fn is_kept(attribute: &Attribute) -> bool {
    let asks = |part: &Ast| ["pos", "eof", "size"].iter().any(|what| part.asks_stream(what));
    attribute.get("value").and_then(|value| Ast::parse(value).ok()).is_some_and(|value| value.any(&asks))
}

/// Whether a parameter is a string, if it is a string or an integer.
pub(super) fn scalar_parameter(parameter: &Attribute) -> Option<bool> {
    match parameter.get("type").map_or("bytes", Yaml::text) {
        "bytes" | "str" => Some(true),
        "bool" => Some(false),
        other => matches!(Form::primitive(other)?, Form::Int { .. } | Form::Bits { .. }).then_some(false),
    }
}

impl<'a> Translator<'a> {
    pub(super) fn name(&mut self, name: &str, this: &Object<'a>, source: &Yaml) -> Tried<Thing<'a>> {
        let spec = &self.linked.spec;
        if let Some((path, word)) = name.rsplit_once("::") {
            let values = spec.find_enum(this.id(), path).map_or(&[][..], |id| &spec.enums[id].values);
            let (_, value) = values.iter().find(|(known, _)| known == word).ok_or_else(|| {
                source.error(format!("no enum has a value `{name}`"), suggest(word, values.iter().map(|(it, _)| &**it)))
            })?;
            return Ok(Thing::Code(Code::int(value)));
        }
        let attributes = &spec.types[this.id()].attributes;
        match name {
            "_" => self.subject.clone().map_or_else(|| foreign("`_` stands for nothing there"), Ok),
            "_index" => Ok(Thing::Code(Code::int("$index"))),
            _ if name.starts_with('_') || attributes.iter().any(|it| it.id == name) => self.field(this, name),
            _ => {
                let message = format!("`{}` has no attribute `{name}`", spec.types[this.id()].name);
                Err(source.error(message, suggest(name, attributes.iter().map(|it| &*it.id))).into())
            }
        }
    }

    pub(super) fn suffixed(&mut self, ast: &Ast, this: &Object<'a>, source: &Yaml) -> Tried<Thing<'a>> {
        match ast {
            Ast::Member(of, name, _) if name == "_sizeof" => self.size_of(of, this, source),
            Ast::Member(of, name, arguments) => {
                let arguments = arguments.iter().map(|it| self.value(it, this, source)).collect::<Tried<Vec<_>>>()?;
                let of = self.thing(of, this, source)?;
                self.each(of, &|it, of| it.member(of, name, &arguments))
            }
            Ast::Index(parts) => {
                let (of, index) = (self.thing(&parts[0], this, source)?, self.value(&parts[1], this, source)?);
                self.each(of, &|it, of| it.index(of, &index))
            }
            Ast::Cast(of, name) => match (self.thing(of, this, source)?, self.linked.spec.find_type(this.id(), name)) {
                (of, None) => Ok(of),
                (of, Some(wanted)) => self.each(of, &|it, of| match of {
                    Thing::Switch(held) => it.branches(&held, Some(wanted)),
                    Thing::Object(object) if object.id() == wanted => Ok(Thing::Object(object)),
                    _ => foreign(format!("what it takes for `{name}` is never that")),
                }),
            },
            _ => foreign("it is not a value"),
        }
    }

    /// Applies a step to all that `thing` may be.
    fn each(&mut self, thing: Thing<'a>, apply: &dyn Fn(&mut Self, Thing<'a>) -> Tried<Thing<'a>>) -> Tried<Thing<'a>> {
        self.step(|it| match thing {
            Thing::If(test, branches) => {
                let [then, otherwise] = *branches;
                match (it.each(then, apply), it.each(otherwise, apply)) {
                    (Ok(then), Ok(otherwise)) => Ok(Thing::If(test, Box::new([then, otherwise]))),
                    (Err(Miss::Wrong(error)), _) | (_, Err(Miss::Wrong(error))) => Err(error.into()),
                    (Err(miss), _) | (_, Err(miss)) => Err(miss),
                }
            }
            Thing::First(things) => first(things.into_iter().map(|thing| it.each(thing, apply)).collect()),
            thing => apply(it, thing),
        })
    }

    fn outer(&self, id: TypeId) -> Tried<Thing<'a>> {
        if !self.linked.names.contains_key(&id) {
            return foreign(format!("it needs `{}`, which is not part of a message", self.linked.spec.types[id].name));
        }
        Ok(Thing::Object(Object::Outer(id)))
    }

    fn path(&self, object: &Object, name: &str) -> String {
        match object {
            Object::Own(_) => format!("{OWN}{name}"),
            Object::Outer(id) => format!("{}::{name}", self.linked.names.get(id).map_or("", |it| it)),
            Object::Inner(_, held) => format!("{}.{name}", held.path),
        }
    }

    pub(super) fn field(&mut self, object: &Object<'a>, name: &str) -> Tried<Thing<'a>> {
        let of = &self.linked.spec.types[object.id()];
        let attribute = match (name, object) {
            ("_parent", Object::Inner(_, held)) if held.attribute.get("parent").is_none() => {
                return Ok(Thing::Object(held.holder.clone()));
            }
            ("_parent", _) => {
                return first(self.linked.parents(object.id()).into_iter().map(|id| self.outer(id)).collect());
            }
            ("_root", Object::Inner(_, held)) if self.linked.spec.types[held.holder.id()].top == of.top => {
                return self.field(&held.holder, name);
            }
            ("_root", _) if of.top == object.id() => return Ok(Thing::Object(object.clone())),
            ("_root", _) => return self.outer(of.top),
            ("_io", _) => return self.stream(object),
            ("_sizeof", _) => return Ok(Thing::Code(Code::int((self.type_bits(object.id())? + 7) / 8))),
            _ if let Some(attribute) = of.attribute(name) => attribute,
            ("len", Object::Inner(_, held)) if of.name.starts_with("vlq_base128_") && !held.path.contains('[') => {
                return Ok(Thing::Code(Code::int(format!("size({})", held.path))));
            }
            _ => return foreign(format!("`{}` has no attribute `{name}`", of.name)),
        };
        let held = Held { path: self.path(object, name), attribute, holder: object.clone() };
        let named = |string| Thing::Code(if string { Code::string(&held.path) } else { Code::int(&held.path) });
        if attribute.section == Section::Params {
            return scalar_parameter(attribute).map_or_else(|| self.argument(object, attribute), |it| Ok(named(it)));
        }
        let value = attribute.get("value");
        if !matches!(object, Object::Inner(..)) && (value.is_none() || is_kept(attribute)) {
            self.needs.insert((object.id(), &attribute.id, matches!(object, Object::Outer(_))));
        }
        let Some(value) = value else {
            let in_hand =
                matches!(object, Object::Own(_)) && self.attribute.is_some_and(|it| std::ptr::eq(it, attribute));
            return match attribute.get("repeat") {
                Some(_) if in_hand => Ok(Thing::Earlier(held)),
                Some(_) => Ok(Thing::Repeat(held)),
                None => self.item(held),
            };
        };
        self.used.insert((object.id(), &attribute.id));
        let thing = self.thing(&Ast::parse(value)?, object, value)?;
        if is_kept(attribute) { self.scalar(thing).map(|code| named(code.string)) } else { Ok(thing) }
    }

    /// A parameter that is a structure is what its argument is, wherever the type is used.
    fn argument(&mut self, object: &Object<'a>, parameter: &Attribute) -> Tried<Thing<'a>> {
        let (linked, id) = (self.linked, object.id());
        let nth = linked.spec.types[id].attributes.iter().position(|it| it.id == parameter.id).unwrap_or(0);
        let uses: Vec<(&Attribute, Object)> = match object {
            Object::Inner(_, held) => vec![(held.attribute, held.holder.clone())],
            _ => linked.uses(id).filter(|it| it.owner != id).map(|it| (it, Object::Outer(it.owner))).collect(),
        };
        let mut found = Vec::new();
        for (attribute, holder) in uses {
            let arguments = attribute.users().filter(|(used, _)| *used == id);
            found.extend(arguments.map(|(_, arguments)| self.thing(&arguments[nth], &holder, &attribute.place)));
        }
        first(found)
    }

    fn stream(&mut self, object: &Object<'a>) -> Tried<Thing<'a>> {
        Ok(Thing::Stream(match object {
            Object::Own(_) => None,
            Object::Inner(_, held) if held.attribute.get("process").is_some() => {
                return foreign("it reads the stream of a processed field from outside it");
            }
            Object::Inner(_, held) if held.attribute.has_size() && !held.path.contains(['[', '(']) => {
                let start = Code::int(format!("offset({})", held.path));
                Some([start.clone(), start.with("+", &Code::int(format!("size({})", held.path)))])
            }
            _ => {
                self.streams.insert(object.id());
                Some(STREAM.map(|end| Code::int(self.path(object, end))))
            }
        }))
    }

    /// One value of an attribute: itself, or an item if it repeats.
    pub(super) fn item(&mut self, mut held: Held<'a>) -> Tried<Thing<'a>> {
        let attribute = held.attribute;
        if attribute.get("process").is_some() && !attribute.is_number() {
            held.path = format!("{}.{CONTENT}", held.path);
        }
        match &attribute.branches[..] {
            [branch, ..] if attribute.on.is_none() || attribute.is_number() => self.of_form(held, &branch.form),
            _ => Ok(Thing::Switch(held)),
        }
    }

    /// The branches of a switch, or those of one type.
    pub(super) fn branches(&mut self, held: &Held<'a>, wanted: Option<TypeId>) -> Tried<Thing<'a>> {
        let mut found = Vec::new();
        for branch in &held.attribute.branches {
            if wanted.is_none_or(|wanted| matches!(branch.form, Form::User(id, _) if id == wanted)) {
                let both = self.switched_order(held.attribute.owner, &branch.form).is_some();
                for suffix in if both { &["_le", "_be"][..] } else { &[""] } {
                    let path = format!("{}.{}{suffix}", held.path, branch.name);
                    found.push(self.of_form(Held { path, ..held.clone() }, &branch.form));
                }
            }
        }
        if wanted.is_none()
            && held.attribute.is_sized()
            && held.attribute.branches.iter().all(|it| !it.cases.is_empty())
        {
            found.push(Ok(Thing::Code(Code::string(format!("{}.raw", held.path)))));
        }
        first(found)
    }

    fn of_form(&mut self, held: Held<'a>, form: &Form) -> Tried<Thing<'a>> {
        let (attribute, mut text) = (held.attribute, held.path.clone());
        match form {
            // From inside, a field that is still being read has no node yet.
            Form::User(id, _) if text.contains("::") && self.holders.contains(id) => {
                Ok(Thing::First([Object::Inner(*id, held.into()), Object::Outer(*id)].map(Thing::Object).into()))
            }
            Form::User(id, _) => Ok(Thing::Object(Object::Inner(*id, held.into()))),
            Form::Float { .. } => foreign("it needs a floating-point number"),
            Form::Bytes | Form::Str { .. } => {
                if let Some(pad) = attribute.get("pad-right") {
                    text = format!("trim({text}, {})", Code::literal(&[self.byte(pad)?]).text);
                }
                if let Some(end) =
                    self.terminator(attribute, form)?.filter(|_| attribute.yaml.flag("include") != Some(true))
                    && (attribute.has_size() || end.len() > 1 || attribute.yaml.flag("eos-error") == Some(false))
                {
                    text = format!("before({text}, {})", Code::literal(&end).text);
                }
                let label = self.encoding(attribute).filter(|_| *form != Form::Bytes);
                Ok(Thing::Code(decoded(Code::string(text), label.unwrap_or("ASCII"))))
            }
            _ => Ok(Thing::Code(Code::int(text))),
        }
    }

    fn index(&mut self, of: Thing<'a>, index: &Code) -> Tried<Thing<'a>> {
        match of {
            Thing::Repeat(held) => self.item(Held { path: format!("{}[{}]", held.path, index.text), ..held }),
            Thing::Earlier(held) => self.item(Held { path: format!("earlier({})", index.text), ..held }),
            Thing::List(items) if items.len() <= 100 => {
                let items = items.into_iter().enumerate().rev();
                let pick = |(_, later), (nth, item)| {
                    (nth, Thing::If(index.with("==", &Code::int(nth)), Box::new([item, later])))
                };
                items.reduce(pick).map_or_else(|| foreign("the list is empty"), |(_, picked)| Ok(picked))
            }
            Thing::Code(code) if code.string => Ok(Thing::Code(Code::int(format!("{}[{}]", code.tight(), index.text)))),
            _ => foreign("it takes an item of what is no repeat"),
        }
    }

    fn member(&mut self, of: Thing<'a>, name: &str, arguments: &[Code]) -> Tried<Thing<'a>> {
        let call = |function: &str, of: &str| format!("{function}({of})");
        Ok(Thing::Code(match (of, name, arguments) {
            (Thing::Object(object), ..) => return self.field(&object, name),
            (Thing::Switch(held), ..) => {
                let branches = self.branches(&held, None)?;
                return self.each(branches, &|it, of| it.member(of, name, arguments));
            }
            (Thing::Stream(None), "eof", _) => Code::int("peek(0)").with("<", &Code::int(0)),
            (Thing::Stream(ends), "eof" | "pos" | "size", _) => {
                let ([start, end], offset) = (ends.unwrap_or(["$start", "$end"].map(Code::int)), Code::int("$offset"));
                match name {
                    "eof" => offset.with(">=", &end),
                    "pos" => offset.with("-", &start),
                    _ => end.with("-", &start),
                }
            }
            (Thing::List(items), "size" | "length", _) => Code::int(items.len()),
            (Thing::List(items), "first" | "last", _) => {
                let index = Code::int(if name == "first" { 0 } else { items.len() });
                return self.index(Thing::List(items), &index);
            }
            (of, "first" | "last", _) => return self.index(of, &Code::int(-i32::from(name == "last"))),
            (Thing::Earlier(_), "size", _) => {
                Code::int("$index").with("+", &Code::int(u8::from(self.subject.is_some())))
            }
            (
                Thing::Repeat(Held { path: text, .. }) | Thing::Code(Code { text, string: true, .. }),
                "size" | "length" | "min" | "max",
                _,
            ) => {
                let function = if name == "min" {
                    "least"
                } else if name == "max" {
                    "greatest"
                } else {
                    "length"
                };
                Code::int(call(function, &text))
            }
            (Thing::Code(code), "to_i", _) if !code.string => code,
            (Thing::Code(code), "to_i", radix) => {
                Code::int(format!("number({}, {})", code.text, radix.first().map_or("10", |it| &it.text)))
            }
            (Thing::Code(code), "to_s", _) if !code.string => Code::string(call("digits", &code.text)),
            (Thing::Code(code), "to_s", [label]) => decoded(code, label.text.trim_matches('\'')),
            (Thing::Code(code), "reverse", _) => Code::string(call("reverse", &code.text)),
            (Thing::Code(code), "substring", [from, to]) => {
                Code::string(format!("slice({}, {}, {})", code.text, from.text, to.text))
            }
            _ => return foreign(format!("it uses `.{name}` on what has no such method")),
        }))
    }
}

/// All that could be found, or why the first could not.
fn first(mut tries: Vec<Tried<Thing>>) -> Tried<Thing> {
    if tries.iter().any(Result::is_ok) {
        tries.retain(Result::is_ok);
    }
    match tries.len() {
        0 => foreign("it names something that no message has"),
        1 => tries.remove(0),
        _ => tries.into_iter().collect::<Tried<_>>().map(Thing::First),
    }
}

/// Strings in expressions are UTF-8. Text with one byte to a character is left as it is: it is compared with ASCII,
/// and counted, far more often than with anything else.
fn decoded(code: Code, label: &str) -> Code {
    match Encoding::for_label(label.as_bytes()).filter(|encoding| *encoding != UTF_8 && !encoding.is_single_byte()) {
        Some(encoding) => Code::string(format!("decode({}, '{}')", code.text, encoding.name())),
        None => code,
    }
}
