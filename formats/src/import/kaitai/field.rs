//! One attribute as fields of MFDL, from the inside out: its type, switch, processing, extent, repetition and place.

use super::member::{CONTENT, scalar_parameter};
use super::spec::{Attribute, Branch, Form, Section, TypeId};
use super::syntax::{Ast, integer};
use super::translate::{Code, Held, ITEM, Miss, Object, Thing, Translator, Tried, fitting, foreign};
use super::valid::{contents, joined};
use super::yaml::Yaml;
use crate::draft::Draft;
use midfuzz_core::text::escape;

/// What bytes that no field reaches are called.
pub(super) const UNREACHED: &str = "unreached";
/// The value in which a type that switches its byte order keeps it.
pub(super) const LITTLE: &str = "_is_le";

/// Fields of which one at most is there, each with its condition.
type Variants = Vec<(Option<Code>, Draft)>;

fn both(one: Option<&Code>, other: Option<&Code>) -> Tried<Option<Code>> {
    joined("and", one.into_iter().chain(other).cloned().collect())
}

/// Puts the name first, where a reader looks for it.
pub(super) fn named(mut draft: Draft, name: &str, condition: Option<&Code>) -> Draft {
    draft.attributes.insert(0, ("name", name.into()));
    condition.into_iter().fold(draft, |draft, condition| draft.with("if", &condition.text))
}

impl<'a> Translator<'a> {
    pub(super) fn fields(&mut self, attribute: &'a Attribute) -> Tried<Vec<Draft>> {
        (self.attribute, self.subject, self.unmet) = (Some(attribute), None, false);
        let condition = attribute.get("if").map(|it| self.code(it)).transpose()?;
        if let Some(value) = attribute.get("value") {
            return Ok(vec![named(binding(&self.code(value)?), &attribute.id, condition.as_ref())]);
        }
        let mut variants =
            if attribute.is_number() { self.numbers(attribute)? } else { vec![(None, self.bounded(attribute)?)] };
        if let Some(kind) = attribute.get("repeat") {
            variants = vec![(None, self.repeat(attribute, kind, variants)?)];
        }
        let place = self.place(attribute)?;
        let mut fields = Vec::new();
        for (own, mut field) in variants {
            field.attributes.extend(place.clone());
            fields.push(named(field, &attribute.id, both(condition.as_ref(), own.as_ref())?.as_ref()));
        }
        if self.unmet || !(attribute.is_number() || attribute.get("type").is_none_or(|it| it.text() == "str")) {
            let check = self.check(attribute);
            fields.extend(self.unless_foreign(check, &attribute.place, "this `valid` is not checked")?.flatten());
        }
        Ok(fields)
    }

    /// Turns what MFDL cannot say into a note.
    pub(super) fn unless_foreign<T>(
        &mut self,
        tried: Tried<T>,
        place: &Yaml,
        outcome: &str,
    ) -> Result<Option<T>, midfuzz_core::text::SourceError> {
        match tried {
            Ok(found) => Ok(Some(found)),
            Err(Miss::Wrong(error)) => Err(error),
            Err(Miss::Foreign(why)) => {
                self.notes.push(place.note(format!("{outcome}: {why}")));
                Ok(None)
            }
        }
    }

    fn place(&mut self, attribute: &Attribute) -> Tried<Vec<(&'static str, String)>> {
        if attribute.section != Section::Instances {
            return Ok(Vec::new());
        }
        let mut window = None;
        if let Some(io) = attribute.get("io") {
            let stream = self.start(&Ast::parse(io)?, io)?;
            window = Some([self.stream_end(stream.clone(), 0)?, self.stream_end(stream, 1)?]);
        }
        let at = match (attribute.get("pos"), &window) {
            (Some(pos), _) => self.code(pos)?,
            (None, None) => Code::int("$offset").with("-", &Code::int("$start")),
            (None, Some(_)) => Code::int(0),
        };
        let window =
            window.map(|[start, end]| fitting(Code::int(format!("{}, {}", start.text, end.text)))).transpose()?;
        Ok([("at", at.text)].into_iter().chain(window.map(|window| ("window", window.text))).collect())
    }

    fn stream_end(&mut self, stream: Thing<'a>, which: usize) -> Tried<Code> {
        fn pick(thing: Thing, which: usize) -> Thing {
            match thing {
                Thing::Stream(ends) => Thing::Code(ends.unwrap_or(["$start", "$end"].map(Code::int))[which].clone()),
                Thing::If(test, branches) => Thing::If(test, Box::new(branches.map(|it| pick(it, which)))),
                Thing::First(all) => Thing::First(all.into_iter().map(|it| pick(it, which)).collect()),
                _ => Thing::Stream(None),
            }
        }
        self.scalar(pick(stream, which))
    }

    fn repeat(&mut self, attribute: &'a Attribute, kind: &Yaml, mut variants: Variants) -> Tried<Draft> {
        let item = if let [(None, _)] = variants[..] {
            variants.remove(0).1
        } else {
            let branches = variants.into_iter().map(|(condition, branch)| named(branch, ITEM, condition.as_ref()));
            Draft::new("choice").with("inline", true).with("on", 0).holding(branches)
        };
        let repeat = Draft::new("repeat").holding([named(item, ITEM, None)]);
        let need = |key: &str| {
            attribute.get(key).ok_or_else(|| kind.error(format!("this needs `{key}`"), "add it on the next line"))
        };
        Ok(match kind.text() {
            "eos" => repeat,
            "expr" => repeat.with("count", self.code(need("repeat-expr")?)?.text),
            "until" => {
                self.subject =
                    Some(self.item(Held { path: ITEM.into(), attribute, holder: Object::Own(self.here) })?);
                repeat.with("last", self.code(need("repeat-until")?)?.text)
            }
            other => {
                return Err(kind
                    .error(format!("`repeat` cannot be `{other}`"), "expected `eos`, `expr` or `until`")
                    .into());
            }
        })
    }

    /// The test that the selector has one of the values of a branch.
    fn matches(&mut self, on: &Code, branch: &Branch) -> Tried<Option<Code>> {
        joined("or", branch.cases.iter().map(|case| Ok(on.with("==", &self.code(case)?))).collect::<Tried<_>>()?)
    }

    fn numbers(&mut self, attribute: &Attribute) -> Tried<Variants> {
        let on = attribute.on.as_ref().map(|on| self.code(on)).transpose()?;
        let (mut variants, mut earlier) = (Vec::new(), Vec::new());
        for branch in &attribute.branches {
            let test = match &on {
                Some(on) if !branch.cases.is_empty() => self.matches(on, branch)?,
                _ => joined("or", std::mem::take(&mut earlier))?.map(|taken| taken.not()),
            };
            earlier.extend(test.clone());
            for (order, number) in self.number(attribute, branch)? {
                variants.push((both(test.as_ref(), order.as_ref())?, number));
            }
        }
        Ok(variants)
    }

    /// The type whose `meta` says at run time which byte order a form has.
    pub(super) fn switched_order(&self, owner: TypeId, form: &Form) -> Option<TypeId> {
        let (Form::Int { bits: 9.., little: None, .. } | Form::Float { little: None, .. }) = form else { return None };
        self.linked.spec.meta(owner, "endian").filter(|(_, endian)| endian.get("switch-on").is_some()).map(|(id, _)| id)
    }

    fn number(&mut self, attribute: &Attribute, branch: &Branch) -> Tried<Variants> {
        let setting = |key| self.linked.spec.meta(attribute.owner, key).map(|(_, order)| order.text() == "le");
        let (usual, usual_bits) = (setting("endian"), setting("bit-endian"));
        let int = |bits| Draft::new("int").with("bits", bits);
        let (number, bits, little) = match branch.form {
            Form::Int { bits, signed: true, little } => {
                let most = (1 << (bits - 1)) - 1;
                (self.constrain(int(bits).with("signed", true), attribute, !most..=most)?, bits, little.or(usual))
            }
            Form::Int { bits, little, .. } => {
                (self.constrain(int(bits), attribute, 0..=(1 << bits) - 1)?, bits, little.or(usual))
            }
            Form::Bits { bits, little, .. } => {
                let little = little.or(usual_bits) == Some(true);
                let field = if little { int(bits).with("bit-order", "lsb") } else { int(bits) };
                (self.constrain(field, attribute, 0..=(1 << bits) - 1)?, bits, Some(little))
            }
            Form::Float { bits, little } => {
                self.unmet = true;
                (Draft::new("float").with("bits", bits), bits, little.or(usual))
            }
            Form::Varint(scheme) => (Draft::new("varint").with("scheme", scheme), 8, None),
            _ => return foreign("it is not a number"),
        };
        let ordered = |little: bool| match little {
            _ if little == self.linked.is_little() => number.clone(),
            _ => number.clone().with("endian", if little { "little" } else { "big" }),
        };
        if let Some(id) = self.switched_order(attribute.owner, &branch.form) {
            let Some(name) = self.linked.names.get(&id) else {
                return foreign("its byte order is chosen outside the message");
            };
            let is_little = Code::int(format!("{name}::{LITTLE}"));
            return Ok(vec![(Some(is_little.clone()), ordered(true)), (Some(is_little.not()), ordered(false))]);
        }
        match little {
            _ if bits <= 8 => Ok(vec![(None, number)]),
            Some(little) => Ok(vec![(None, ordered(little))]),
            None => Err(branch
                .place
                .error("this has no byte order", "set `endian` under `meta`, or write `u2le` or `u2be`")
                .into()),
        }
    }

    pub(super) fn byte(&self, given: &Yaml) -> Tried<u8> {
        let byte = integer(given.text()).and_then(|byte| u8::try_from(byte).ok());
        Ok(byte.ok_or_else(|| given.error("this is not a byte", "write a number from 0 to 255"))?)
    }

    pub(super) fn encoding(&self, attribute: &'a Attribute) -> Option<&'a str> {
        attribute
            .get("encoding")
            .or_else(|| Some(self.linked.spec.meta(attribute.owner, "encoding")?.1))
            .map(Yaml::text)
    }

    /// The bytes of each unit of a string's encoding.
    fn unit(&self, attribute: &'a Attribute) -> usize {
        let label = self.encoding(attribute).unwrap_or_default().to_uppercase().replace(['-', '_'], "");
        [("UTF16", 2), ("UTF32", 4)].into_iter().find(|(name, _)| label.starts_with(name)).map_or(1, |(_, size)| size)
    }

    pub(super) fn terminator(&self, attribute: &'a Attribute, form: &Form) -> Tried<Option<Vec<u8>>> {
        Ok(match attribute.get("terminator") {
            Some(given) => Some(given.items().iter().map(|byte| self.byte(byte)).collect::<Tried<Vec<_>>>()?)
                .filter(|it| !it.is_empty()),
            None => (*form == Form::Str { zero: true }).then(|| vec![0; self.unit(attribute)]),
        })
    }

    /// Anything but a number, with its extent.
    fn bounded(&mut self, attribute: &'a Attribute) -> Tried<Draft> {
        if let Some(given) = attribute.get("contents") {
            let bytes = contents(given)?;
            return Ok(if bytes.is_empty() {
                Draft::new("bytes").with("size", 0)
            } else {
                Draft::new("bytes").with("const", escape(&bytes))
            });
        }
        let size = attribute.get("size").map(|size| self.code(size)).transpose()?;
        let inner = self.content(attribute).and_then(|content| self.processed(attribute, content));
        let outcome = format!("`{}` is kept as bytes", attribute.id);
        let field = match inner {
            inner if !attribute.is_sized() => inner?,
            Ok(field) => field,
            inner => {
                self.lossy = true;
                self.unless_foreign(inner, &attribute.place, &outcome)?.unwrap_or(Draft::new("bytes"))
            }
        };
        let leaf = matches!(field.tag, "bytes" | "string");
        if !leaf && attribute.has_size() && attribute.get("terminator").or(attribute.get("pad-right")).is_some() {
            let message =
                format!("the type of `{}` sees all of its size, with its terminator and padding", attribute.id);
            self.notes.push(attribute.place.note(message));
        }
        match size {
            Some(size) if field == Draft::new("bytes") && is_padding(attribute)? => {
                Ok(Draft::new("padding").with("size", size.text))
            }
            Some(size) => Ok(field.with("size", size.text)),
            None if attribute.has_size() && !leaf => Ok(field.with("size", "$remaining")),
            None if attribute.has_size() => Ok(field),
            None if attribute.is_sized() => self.terminated(field, attribute, &Form::Bytes),
            None => Ok(field),
        }
    }

    fn terminated(&self, field: Draft, attribute: &'a Attribute, form: &Form) -> Tried<Draft> {
        let Some(end) = self.terminator(attribute, form)? else {
            if attribute.get("type").is_some() && *form == Form::Bytes {
                return foreign("the size of an opaque type is unknown");
            }
            let help = "give it a `type`, `size`, `size-eos`, `terminator` or `contents`";
            return Err(attribute.place.error(format!("nothing says where `{}` ends", attribute.id), help).into());
        };
        let flag = |key| attribute.yaml.flag(key);
        let (consumed, certain) = (flag("consume") != Some(false), flag("eos-error") != Some(false));
        if consumed && certain && end.len() == 1 && flag("include") != Some(true) {
            return Ok(field.with("until", escape(&end)));
        }
        let hex: Vec<String> = end.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        let differs = |nth: usize| format!("{}[^{}]{}", hex[..nth].concat(), hex[nth], ".".repeat(hex.len() - nth - 1));
        if hex.len() > 8 {
            return foreign("its terminator has more than 8 bytes");
        }
        let others = (0..hex.len()).map(differs).collect::<Vec<_>>().join("|");
        let tail =
            if consumed { format!("({}){}", hex.concat(), if certain { "" } else { "?" }) } else { String::new() };
        Ok(field.with("pattern", format!("({others})*{tail}")))
    }

    fn processed(&mut self, attribute: &Attribute, content: Draft) -> Tried<Draft> {
        let Some(given) = attribute.get("process") else { return Ok(content) };
        let (name, arguments) = given.text().split_at(given.text().find('(').unwrap_or(given.text().len()));
        let byte = |code: Code| if code.string { code.text } else { format!("bytes({})", code.text) };
        let (coding, key) = match (name.trim(), &Ast::arguments(given, arguments)?[..]) {
            ("zlib", []) => ("zlib", None),
            ("xor", [key]) => ("xor", Some(byte(self.code_of(key, given)?))),
            ("rol", [bits]) => ("rotate", Some(byte(self.code_of(bits, given)?))),
            ("ror", [bits]) => ("rotate", Some(byte(Code::int(8).with("-", &self.code_of(bits, given)?)))),
            (other, _) => return foreign(format!("`{other}` is a routine outside the description")),
        };
        let transform = Draft::new("transform").with("coding", coding).holding([named(content, CONTENT, None)]);
        Ok(key.into_iter().fold(transform, |transform, key| transform.with("key", key)))
    }

    fn content(&mut self, attribute: &'a Attribute) -> Tried<Draft> {
        let Some(on) = &attribute.on else { return self.of_branch(attribute, &attribute.branches[0]) };
        let (on, mut choice) = (self.code(on)?, Draft::new("choice"));
        for branch in &attribute.branches {
            let cases = branch.cases.iter().map(|case| self.code(case)).collect::<Tried<Vec<_>>>()?;
            let constant = cases.iter().all(|case| case.is_constant() && case.string == on.string);
            let test = if constant { None } else { self.matches(&on, branch)? };
            let when = fitting(Code::int(cases.iter().map(|case| &*case.text).collect::<Vec<_>>().join(", ")))?.text;
            let variants = if branch.form.is_number() {
                self.number(attribute, branch)?
            } else {
                vec![(None, self.of_branch(attribute, branch)?)]
            };
            let suffixes = if variants.len() > 1 { ["_le", "_be"] } else { [""; 2] };
            for ((order, field), suffix) in variants.into_iter().zip(suffixes) {
                let field =
                    named(field, &format!("{}{suffix}", branch.name), both(test.as_ref(), order.as_ref())?.as_ref());
                choice.children.push(if constant && !cases.is_empty() { field.with("when", &when) } else { field });
            }
        }
        if attribute.branches.iter().all(|branch| !branch.cases.is_empty()) {
            let (tag, name) = if attribute.is_sized() { ("bytes", "raw") } else { ("struct", "none") };
            choice.children.push(Draft::new(tag).with("name", name));
        }
        Ok(choice.with("on", on.text))
    }

    fn of_branch(&mut self, attribute: &'a Attribute, branch: &Branch) -> Tried<Draft> {
        let Form::User(id, arguments) = &branch.form else {
            let text = branch.form != Form::Bytes && self.unit(attribute) == 1;
            let leaf = self.constrain_bytes(Draft::new(if text { "string" } else { "bytes" }), attribute);
            return if attribute.is_sized() { Ok(leaf) } else { self.terminated(leaf, attribute, &branch.form) };
        };
        let mut field = Draft::new("use").with("type", &self.linked.names[id]);
        for (parameter, argument) in self.linked.spec.types[*id].section(Section::Params).zip(arguments) {
            let Some(string) = scalar_parameter(parameter) else { continue };
            let (value, outcome) =
                (self.code_of(argument, &branch.place), format!("`{}` is given no value", parameter.id));
            field.children.push(match self.unless_foreign(value, &branch.place, &outcome)? {
                Some(mut value) => {
                    value.string = string;
                    named(binding(&value), &parameter.id, None)
                }
                None => named(binding(&Code::int(0)), &parameter.id, Some(&Code::int("false"))),
            });
        }
        if attribute.is_sized() && !self.linked.fills_its_stream(*id) {
            field.children.push(Draft::new("rest").with("name", UNREACHED));
        }
        Ok(field)
    }
}

pub(super) fn binding(value: &Code) -> Draft {
    let binding = Draft::new("let").with("value", &value.text);
    if value.string { binding.with("string", true) } else { binding }
}

/// Whether bytes are there to round up a position, so that their size follows the other fields and not the reverse.
fn is_padding(attribute: &Attribute) -> Tried<bool> {
    let Some(size) = attribute.get("size").filter(|_| attribute.get("valid").is_none()) else { return Ok(false) };
    let (size, called) = (Ast::parse(size)?, ["pad", "align"].iter().any(|word| attribute.id.contains(word)));
    let rounds = |part: &Ast| matches!(part, Ast::Binary("%" | "&", _));
    Ok(matches!(size, Ast::Binary("%", _)) || (called && size.any(&rounds)))
}
