//! Types as structs. Kaitai works out an instance when something asks for it; here it stands before the first field
//! that needs it, however deep in other types that is, or else at the end.

use super::field::{LITTLE, UNREACHED, binding, named};
use super::link::Linked;
use super::measure::Stride;
use super::member::{STREAM, is_kept, scalar_parameter};
use super::spec::{Attribute, Form, Read, Section, TypeId};
use super::syntax::is_letter;
use super::translate::{Code, ITEM, OWN, Translator, Tried};
use super::valid::{joined, value};
use super::yaml::Yaml;
use crate::draft::Draft;
use crate::import::Imported;
use std::collections::{BTreeSet, HashMap, HashSet};

/// How far instances that need each other are followed.
const MAX_CHAIN: usize = 64;

/// The fields for one attribute, or for something that has to stand between attributes.
struct Part<'a> {
    attribute: Option<&'a Attribute>,
    fields: Vec<Draft>,
    needs: BTreeSet<(TypeId, &'a str, bool)>,
}

impl Linked {
    pub(super) fn is_little(&self) -> bool {
        self.spec.meta(self.root, "endian").is_some_and(|(_, endian)| endian.text() == "le")
    }

    /// Whether the last field of a type always takes what is left.
    pub(super) fn fills_its_stream(&self, id: TypeId) -> bool {
        self.spec.types[id].section(Section::Seq).last().is_some_and(|last| {
            let to_the_end =
                last.get("repeat").map_or(last.yaml.flag("size-eos") == Some(true), |it| it.text() == "eos");
            to_the_end && last.get("if").is_none()
        })
    }

    fn has_offsets(&self) -> bool {
        self.reached.iter().flat_map(|&id| &self.spec.types[id].attributes).any(|it| it.get("pos").is_some())
    }
}

pub(super) fn format(linked: &Linked) -> Read<Imported> {
    let mut translator = Translator::new(linked);
    let parts: HashMap<TypeId, Vec<Part>> =
        linked.reached.iter().map(|&id| Ok((id, translator.parts(id)?))).collect::<Read<_>>()?;
    // For each type, the attributes of enclosing types that it or anything in it names.
    let mut wishes: HashMap<TypeId, BTreeSet<(TypeId, &str)>> = HashMap::new();
    for (&id, parts) in &parts {
        let outer = parts.iter().flat_map(|part| &part.needs).filter(|(.., outer)| *outer);
        let lazy = |(of, name): &(TypeId, &str)| {
            linked.spec.types[*of].attribute(name).is_some_and(|it| it.section == Section::Instances)
        };
        let wished: Vec<_> = outer.map(|&(of, name, _)| (of, name)).filter(lazy).collect();
        if !wished.is_empty() {
            linked.holders(id).into_iter().for_each(|holder| wishes.entry(holder).or_default().extend(&wished));
        }
    }
    let (offsets, mut types) = (linked.has_offsets(), Vec::new());
    for &id in &linked.reached {
        let mut order = Order {
            translator: &translator,
            id,
            parts: &parts[&id],
            wishes: &wishes,
            entered: HashSet::new(),
            known: HashSet::new(),
            fields: Vec::new(),
        };
        order.all();
        let mut fields = order.fields;
        // A type that is nothing but its bytes is there to be read through `io`.
        if let [only] = &mut fields[..]
            && offsets
            && only.tag == "bytes"
            && only.attributes.len() == 1
            && !translator.is_named(&parts, only)
        {
            only.tag = "rest";
        }
        let draft = Draft::new("struct").with("name", &linked.names[&id]).holding(fields);
        let title = linked.spec.types[id].yaml.get("meta").and_then(|meta| meta.get("title"));
        types.push(title.into_iter().fold(draft, |draft, title| draft.noting(title.text())));
    }
    translator.finish_root(&mut types, offsets);
    translator.note_unused();
    let enums = translator.enums.iter().map(|&id| {
        let values = linked.spec.enums[id].values.iter().map(|(name, number)| value(name, *number));
        Draft::new("enum").with("name", translator.enum_name(id)).holding(values)
    });
    let name = &linked.spec.types[linked.root].name;
    let format =
        Draft::new("format").with("name", name).with("endian", if linked.is_little() { "little" } else { "big" });
    Ok(Imported { format: format.holding(types).holding(enums), notes: translator.notes })
}

impl<'a> Translator<'a> {
    fn part(&mut self, attribute: Option<&'a Attribute>, fields: Vec<Draft>) -> Part<'a> {
        Part { attribute, fields, needs: std::mem::take(&mut self.needs) }
    }

    fn parts(&mut self, id: TypeId) -> Read<Vec<Part<'a>>> {
        let (of, mut parts) = (&self.linked.spec.types[id], Vec::new());
        (self.here, self.holders, self.attribute, self.subject) = (id, self.linked.holders(id), None, None);
        if let Some(endian) = of.yaml.get("meta").and_then(|meta| meta.get("endian")) {
            let order = self.byte_order(endian);
            let order = self.unless_foreign(order, endian, "the byte order is taken to be big")?;
            parts.push(self.part(None, order.unwrap_or_else(|| vec![named(binding(&Code::int(0)), LITTLE, None)])));
        }
        let mut bit = Some(0);
        for attribute in of.section(Section::Seq) {
            match self.stride(attribute, 0) {
                Stride::Bits(bits) => bit = bit.zip(bits).map(|(bit, bits)| (bit + bits) % 8),
                Stride::Bytes => parts.extend(self.spare_bits(bit.replace(0))),
            }
            let fields = self.fields(attribute);
            let outcome = format!("from `{}` on, the bytes of `{}` are kept as they are", attribute.id, of.name);
            let Some(fields) = self.unless_foreign(fields, &attribute.place, &outcome)? else {
                (self.lossy, bit) = (true, None);
                parts.extend(self.spare_bits(bit.replace(0)));
                parts.push(self.part(None, vec![Draft::new("rest").with("name", UNREACHED)]));
                break;
            };
            parts.push(self.part(Some(attribute), fields));
        }
        if self.type_stride(id, 0) == Stride::Bytes {
            parts.extend(self.spare_bits(bit));
        }
        for attribute in of.section(Section::Instances).filter(|it| it.get("value").is_none() || is_kept(it)) {
            let fields = self.fields(attribute);
            let fields = self.unless_foreign(fields, &attribute.place, &format!("`{}` is left out", attribute.id))?;
            self.lossy |= fields.is_none();
            parts.push(self.part(Some(attribute), fields.unwrap_or_default()));
        }
        Ok(parts)
    }

    fn byte_order(&mut self, endian: &Yaml) -> Tried<Vec<Draft>> {
        let Some(on) = endian.get("switch-on") else {
            let help = "expected `le`, `be`, or `switch-on` with `cases`";
            let known = matches!(endian.text(), "le" | "be");
            return if known { Ok(Vec::new()) } else { Err(endian.error("this is not a byte order", help).into()) };
        };
        let (on, mut tests, mut otherwise) = (self.code(on)?, [Vec::new(), Vec::new()], None);
        for (case, order) in endian.get("cases").map_or(Ok(&[][..]), Yaml::entries)? {
            match case.text() {
                "_" => otherwise = Some(order.text() == "le"),
                _ => tests[usize::from(order.text() == "le")].push(on.with("==", &self.code(case)?)),
            }
        }
        let any =
            |tests: &[Code]| Ok::<_, super::translate::Miss>(joined("or", tests.to_vec())?.unwrap_or(Code::int(0)));
        let little = if otherwise == Some(true) { any(&tests[0])?.not() } else { any(&tests[1])? };
        let check = Draft::new("check").with("test", any(&tests.concat())?.text);
        Ok(otherwise.is_none().then_some(check).into_iter().chain([named(binding(&little), LITTLE, None)]).collect())
    }

    /// What fills up a byte of which `bit` bits have been read, if that is known.
    fn spare_bits(&mut self, bit: Option<u32>) -> Option<Part<'a>> {
        let spec = &self.linked.spec;
        let own = spec.types[self.here].section(Section::Seq).flat_map(|it| &it.branches);
        let own = own.filter_map(|it| if let Form::Bits { little, .. } = it.form { little } else { None }).last();
        let little = own.unwrap_or(spec.meta(self.here, "bit-endian").is_some_and(|(_, order)| order.text() == "le"));
        let int = |name, bits| {
            let int = Draft::new("int").with("name", name).with("bits", bits);
            if little { int.with("bit-order", "lsb") } else { int }
        };
        let field = match bit {
            Some(0) => return None,
            Some(bit) => int("spare_bits", 8 - bit),
            None => Draft::new("repeat")
                .with("name", "spare_bits")
                .with("if", "$bit")
                .with("count", "8 - $bit")
                .holding([int(ITEM, 1)]),
        };
        Some(Part { attribute: None, fields: vec![field], needs: BTreeSet::new() })
    }

    /// Whether some expression may read a field of this name.
    fn is_named(&self, parts: &HashMap<TypeId, Vec<Part>>, field: &Draft) -> bool {
        fn names(draft: &Draft, word: &str) -> bool {
            let has = |text: &str| text.split('.').skip(1).any(|it| it.split(|c| !is_letter(c)).next() == Some(word));
            draft.attributes.iter().any(|(_, text)| has(text)) || draft.children.iter().any(|child| names(child, word))
        }
        parts.values().flatten().flat_map(|part| &part.fields).any(|other| names(other, &field.attributes[0].1))
    }

    /// Gives the root its arguments, and a field for the bytes after it. On a stream those are the next message,
    /// unless offsets lead into them.
    fn finish_root(&mut self, types: &mut Vec<Draft>, offsets: bool) {
        let (linked, rest) = (self.linked, Draft::new("rest").with("name", UNREACHED));
        let root = &linked.spec.types[linked.root];
        let rest = (!linked.fills_its_stream(linked.root))
            .then(|| if offsets { rest } else { rest.with("if", "$framing == 'datagram'") });
        if !linked.root_is_wrapped() {
            return types[0].children.extend(rest);
        }
        let mut message = Draft::new("use").with("name", &root.name).with("type", &linked.names[&linked.root]);
        for (parameter, string) in root.section(Section::Params).filter_map(|it| Some((it, scalar_parameter(it)?))) {
            let value = if string { Code::literal(b"") } else { Code::int(0) };
            let note = format!("a whole message has no arguments, so `{}` is {}", parameter.id, value.text);
            self.notes.push(parameter.place.error(note, "import the description, and change the first <let>"));
            message.children.push(named(binding(&value), &parameter.id, None));
        }
        types.insert(0, message.holding(rest));
    }

    /// One note for each file.
    fn note_unused(&mut self) {
        let spec = &self.linked.spec;
        for &top in spec.tops.values() {
            let types = self.linked.reached.iter().map(|&id| &spec.types[id]).filter(|it| it.top == top);
            let unused = |it: &&Attribute| {
                it.get("value").is_some() && !is_kept(it) && !self.used.contains(&(it.owner, &*it.id))
            };
            let unused: Vec<&Attribute> = types.flat_map(|it| &it.attributes).filter(unused).collect();
            let listed: Vec<String> =
                unused.iter().take(1000).map(|it| format!("{} (line {})", it.id, it.place.note("").line())).collect();
            let message =
                format!("value instances that decide nothing on the wire are left out: {}", listed.join(", "));
            self.notes.extend(unused.first().map(|first| first.place.note(message)));
        }
    }
}

/// The fields of one type, as they are put in order.
struct Order<'o, 'a> {
    translator: &'o Translator<'a>,
    id: TypeId,
    parts: &'o [Part<'a>],
    wishes: &'o HashMap<TypeId, BTreeSet<(TypeId, &'a str)>>,
    entered: HashSet<usize>,
    /// The names of the fields so far.
    known: HashSet<&'a str>,
    fields: Vec<Draft>,
}

impl<'a> Order<'_, 'a> {
    fn all(&mut self) {
        let parameters = self.translator.linked.spec.types[self.id].section(Section::Params);
        self.known.extend(parameters.filter(|it| scalar_parameter(it).is_some()).map(|it| &*it.id));
        if self.translator.streams.contains(&self.id) {
            let ends = STREAM.into_iter().zip(["$start", "$end"]);
            self.fields.extend(ends.map(|(name, end)| named(binding(&Code::int(end)), name, None)));
        }
        (0..self.parts.len()).for_each(|nth| self.add(nth, 0));
        // `TYPE::NAME` needs a type with fields.
        if self.fields.is_empty() && self.translator.lossy {
            self.fields.push(named(binding(&Code::int(0)), "_empty", Some(&Code::int("false"))));
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.parts.iter().position(|part| part.attribute.is_some_and(|it| it.id == name))
    }

    fn is_instance(&self, nth: usize) -> bool {
        self.parts[nth].attribute.is_some_and(|it| it.section == Section::Instances)
    }

    /// The parts of this type that one needs.
    fn needs(&self, nth: usize) -> Vec<usize> {
        let part = &self.parts[nth];
        let inside =
            part.attribute.into_iter().flat_map(Attribute::users).filter_map(|(id, _)| self.wishes.get(&id)).flatten();
        let all = part.needs.iter().map(|&(of, name, _)| (of, name)).chain(inside.copied());
        all.filter(|(of, _)| *of == self.id).filter_map(|(_, name)| self.position(name)).collect()
    }

    /// Whether an instance needs no field that is still to come.
    fn is_ready(&self, nth: usize) -> bool {
        let (mut next, mut seen) = (vec![nth], HashSet::new());
        while let Some(nth) = next.pop() {
            match self.parts[nth].attribute {
                Some(attribute) if self.known.contains(&*attribute.id) => {}
                _ if !self.is_instance(nth) || self.entered.contains(&nth) || seen.len() > MAX_CHAIN => return false,
                _ => next.extend(self.needs(nth).into_iter().filter(|&needed| seen.insert(needed))),
            }
        }
        true
    }

    fn add(&mut self, nth: usize, depth: usize) {
        if depth > MAX_CHAIN || !self.entered.insert(nth) {
            return;
        }
        for needed in self.needs(nth) {
            if self.is_instance(needed) && !self.entered.contains(&needed) && self.is_ready(needed) {
                self.add(needed, depth + 1);
            }
        }
        let part = &self.parts[nth];
        let (checks, fields): (Vec<_>, Vec<_>) =
            part.fields.iter().cloned().partition(|it| it.tag == "check" && part.attribute.is_some());
        let named = part.attribute.filter(|_| !fields.is_empty());
        self.append(fields);
        self.known.extend(named.map(|attribute| &*attribute.id));
        self.append(checks);
    }

    fn append(&mut self, mut fields: Vec<Draft>) {
        fields.iter_mut().for_each(|field| self.settle_names(field));
        self.fields.extend(fields);
    }

    /// A field that may not be there to name is named with its type, and is then merely absent.
    fn settle_names(&self, draft: &mut Draft) {
        for (_, text) in draft.attributes.iter_mut().filter(|(_, text)| text.contains(OWN)) {
            let mut pieces = text.split(OWN);
            let start = pieces.next().unwrap_or_default().to_owned();
            *text = pieces.fold(start, |text, piece| {
                let (name, after) = piece.split_at(piece.find(|c| !is_letter(c)).unwrap_or(piece.len()));
                let sure =
                    self.known.contains(name) && name != ITEM && !(self.translator.lossy && after.starts_with('.'));
                if sure { text + piece } else { format!("{text}{}::{piece}", self.translator.linked.names[&self.id]) }
            });
        }
        draft.children.iter_mut().for_each(|child| self.settle_names(child));
    }
}
