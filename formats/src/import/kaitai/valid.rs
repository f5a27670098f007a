//! What an attribute's value may be: `contents`, `enum` and `valid`.

use super::spec::{Attribute, Read};
use super::syntax::{Ast, integer};
use super::translate::{Code, Held, OWN, Object, Translator, Tried, fitting, foreign};
use super::yaml::{Content, Yaml};
use crate::draft::Draft;
use midfuzz_core::text::suggest;
use std::ops::RangeInclusive;

pub(super) fn contents(given: &Yaml) -> Read<Vec<u8>> {
    let (mut bytes, listed) = (Vec::new(), matches!(*given.content, Content::List(_)));
    for item in given.items() {
        match integer(item.text())
            .filter(|_| listed && item.text().starts_with(|c: char| c.is_ascii_digit() || c == '-'))
        {
            Some(byte @ -128..=255) => bytes.push(byte as u8),
            Some(_) => return Err(item.error("this is not a byte", "`contents` holds text, and numbers up to 255")),
            None => bytes.extend(item.text().bytes()),
        }
    }
    Ok(bytes)
}

/// Each rule under `valid`. A bare value is `eq`.
fn rules(attribute: &Attribute) -> Vec<(&str, &Yaml)> {
    match attribute.get("valid").map(|valid| (valid, &*valid.content)) {
        Some((_, Content::Map(rules))) => rules.iter().map(|(rule, value)| (rule.text(), value)).collect(),
        Some((valid, _)) => vec![("eq", valid)],
        None => Vec::new(),
    }
}

impl<'a> Translator<'a> {
    pub(super) fn enum_name(&self, id: usize) -> String {
        let enums = &self.linked.spec.enums;
        let name = &enums[id].name;
        if enums[..id].iter().any(|other| other.name == *name) { format!("{name}__{id}") } else { name.clone() }
    }

    /// An integer that holds `room`, with its enum and with as much of `valid` as attributes can say.
    pub(super) fn constrain(
        &mut self,
        mut int: Draft,
        attribute: &Attribute,
        room: RangeInclusive<i128>,
    ) -> Tried<Draft> {
        let spec = &self.linked.spec;
        if let Some(name) = attribute.get("enum") {
            let id = spec.find_enum(attribute.owner, name.text()).ok_or_else(|| {
                let help = suggest(name.text(), spec.enums.iter().map(|it| &*it.name));
                name.error(format!("no enum is named `{}`", name.text()), help)
            })?;
            let values = &spec.enums[id].values;
            if values.iter().all(|(_, value)| room.contains(value)) {
                self.enums.insert(id);
                int = int.with("enum", self.enum_name(id));
            } else {
                int = int.holding(values.iter().filter(|(_, it)| room.contains(it)).map(|(name, it)| value(name, *it)));
            }
        }
        let named = !int.children.is_empty() || int.attributes.iter().any(|(name, _)| *name == "enum");
        let (mut low, mut high, mut met) = (*room.start(), *room.end(), 0);
        for (rule, given) in rules(attribute) {
            let mut constant = |given| self.code(given).ok()?.number().filter(|value| room.contains(value));
            match rule {
                "eq" if let Some(value) = constant(given) => int = int.with("const", value),
                "min" if !named && let Some(value) = constant(given).filter(|&it| it <= high) => low = value,
                "max" if !named && let Some(value) = constant(given).filter(|&it| it >= low) => high = value,
                "in-enum" if named => int = int.with("strict", true),
                "any-of"
                    if !named
                        && let Some(all) = given.items().iter().map(constant).collect::<Option<Vec<_>>>()
                        && !all.is_empty() =>
                {
                    let name = |it: i128| format!("is_{it}").replace('-', "minus_");
                    int = int.with("strict", true).holding(all.into_iter().map(|it| value(&name(it), it)));
                }
                _ => continue,
            }
            met += 1;
        }
        self.unmet |= met < rules(attribute).len();
        Ok(if (low..=high) == room { int } else { int.with("range", format!("{low}..{high}")).with("strict", true) })
    }

    /// Bytes or a string of a fixed size, with the one value that `valid` allows as its constant.
    pub(super) fn constrain_bytes(&mut self, leaf: Draft, attribute: &Attribute) -> Draft {
        let plain = ["terminator", "pad-right", "process"].iter().all(|key| attribute.get(key).is_none());
        if let ([("eq", given)], Some(size)) = (&rules(attribute)[..], attribute.get("size").filter(|_| plain))
            && let Some(code) = self.code(given).ok().filter(|code| code.string && code.is_constant())
            && let Ok(bytes) = midfuzz_core::text::unescape(code.text.trim_matches('\''))
            && integer(size.text()).is_some_and(|size| size > 0 && size == bytes.len() as i128)
        {
            return leaf.with("const", midfuzz_core::text::escape(&bytes));
        }
        self.unmet = true;
        leaf
    }

    /// The `<check>` that follows a field, for a `valid` that its attributes could not say.
    pub(super) fn check(&mut self, attribute: &'a Attribute) -> Tried<Option<Draft>> {
        let (rules, path) = (rules(attribute), format!("{OWN}{}", attribute.id));
        if rules.is_empty() {
            return Ok(None);
        } else if attribute.get("repeat").is_some() {
            return foreign("it is a rule for each item of a repeat");
        } else if attribute.get("pos").is_some() {
            return foreign("the field lies at an offset");
        }
        self.subject = Some(self.item(Held { path: path.clone(), attribute, holder: Object::Own(self.here) })?);
        let mut tests = Vec::new();
        for (rule, given) in rules {
            let mut compare = |sign, given: &Yaml| {
                self.code_of(&Ast::Binary(sign, Box::new([Ast::Name("_".into()), Ast::parse(given)?])), given)
            };
            tests.extend(match rule {
                "eq" => Some(compare("==", given)?),
                "min" => Some(compare(">=", given)?),
                "max" => Some(compare("<=", given)?),
                "any-of" => joined("or", given.items().iter().map(|it| compare("==", it)).collect::<Tried<_>>()?)?,
                "expr" => Some(self.code(given)?),
                _ => return foreign(format!("`{rule}` is not a rule for it")),
            });
        }
        let check = joined("and", tests)?.map(|test| Draft::new("check").with("test", test.text));
        let certain = attribute.get("if").or(attribute.on.as_ref()).is_none();
        Ok(check.map(|check| if certain { check } else { check.with("if", format!("exists({path})")) }))
    }
}

pub(super) fn joined(sign: &str, codes: Vec<Code>) -> Tried<Option<Code>> {
    codes.into_iter().try_fold(None, |all: Option<Code>, next| {
        fitting(all.map_or(next.clone(), |all| all.with(sign, &next))).map(Some)
    })
}

pub(super) fn value(name: &str, number: i128) -> Draft {
    Draft::new("value").with("name", name).with("is", number)
}
