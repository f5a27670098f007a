//! Elements, wildcards and the groups of them. A substitution group, the types that `xsi:type` may name, and the
//! elements that a wildcard allows each become a choice.

use super::content::{derivation, is_any_type, local_name};
use super::library::{ENVELOPES, Space};
use super::simple::{built_in, count, counts, draft, plain};
use super::source::{Node, Qualified};
use super::{Key, MAX_DERIVATIONS, Writer, Written, get, named, unique, word};
use crate::draft::Draft;
use midfuzz_core::markup::TextType;
use std::collections::{HashMap, HashSet};

/// It is read, but nothing valid can be built for it.
fn is_unbuildable(draft: &Draft) -> bool {
    get(draft, "if").is_some()
}

fn name_of(draft: &Draft) -> String {
    get(draft, "name").unwrap_or_default().into()
}

pub(super) fn choice(name: &str, branches: Vec<Draft>) -> Draft {
    let (mut taken, mut choice) = (HashMap::new(), Draft::new("choice").with("name", name));
    if branches.iter().all(is_unbuildable) {
        choice = choice.with("if", false);
    }
    choice.holding(branches.into_iter().map(|branch| {
        let name = unique(&mut taken, &name_of(&branch));
        named(branch, &name)
    }))
}

/// Several fields where only one may stand.
fn single(mut fields: Vec<Draft>) -> Draft {
    match &fields[..] {
        [_] => fields.remove(0),
        [] => Draft::new("struct").with("name", "nothing"),
        [first, ..] => Draft::new("struct").with("name", format!("{}_group", name_of(first))).holding(fields),
    }
}

/// Whether `node` forbids something in its place: `extension`, `restriction` or `substitution`.
fn blocks(node: &Node, what: &str) -> bool {
    node.get("block").unwrap_or(&node.schema.block).split_whitespace().any(|it| it == what || it == "#all")
}

impl<'l> Writer<'l> {
    /// The fields that stand for a particle in a sequence.
    pub(super) fn particle(&mut self, node: &'l Node, depth: usize) -> Written<Vec<Draft>> {
        self.step(node, depth)?;
        let (least, most) = (count(node, "minOccurs")?.unwrap_or(1), count(node, "maxOccurs")?.unwrap_or(1));
        if most == 0 {
            return Ok(Vec::new());
        } else if least > most {
            return Err(node.error("`minOccurs` is more than `maxOccurs`", "`maxOccurs` is 1 unless it is given"));
        }
        let fields = self.term(node, depth)?;
        if (least, most) == (1, 1) || fields.is_empty() {
            return Ok(fields);
        }
        let mut item = single(fields);
        if most == 1 && item.tag == "element" {
            return Ok(vec![item.with("optional", true)]);
        }
        let mut outer = match most {
            1 => Draft::new("optional").with("name", name_of(&item)),
            _ => Draft::new("repeat").with("name", format!("{}_list", name_of(&item))),
        };
        if most > 1 && (least, most) != (0, usize::MAX) {
            outer = outer.with("occurs", counts((least, most)));
        }
        outer.attributes.extend(item.attributes.extract_if(.., |(name, _)| *name == "if"));
        Ok(vec![if most == 1 && item.tag == "struct" { outer.holding(item.children) } else { outer.holding([item]) }])
    }

    fn term(&mut self, node: &'l Node, depth: usize) -> Written<Vec<Draft>> {
        let field = match &*node.kind {
            "element" => self.element(node)?,
            "any" => self.wildcard(node)?,
            "group" => {
                let name =
                    node.name_in("ref")?.ok_or_else(|| node.error("this <group> has no `ref`", "name a group"))?;
                match self.find(Space::Group, name, node)? {
                    Some(group) => {
                        Draft::new("use").with("name", word(&name.1)).with("type", self.later(group, &name.1))
                    }
                    None => {
                        let any =
                            Draft::new("element").with("name", "any").with("tag", "*").with("type", self.any_type());
                        Draft::new("repeat").with("name", word(&name.1)).with("if", false).holding([any])
                    }
                }
            }
            "sequence" | "choice" | "all" => {
                let parts = node.children.iter().map(|child| self.particle(child, depth + 1));
                let parts = parts.collect::<Written<Vec<_>>>()?;
                if node.kind == "sequence" || parts.len() < 2 {
                    return Ok(parts.concat());
                } else if node.kind == "all" {
                    Draft::new("all").with("name", "all").holding(parts.concat())
                } else {
                    let kept = node.children.iter().zip(parts).filter(|(child, _)| child.get("maxOccurs") != Some("0"));
                    let branches: Vec<Draft> = kept.map(|(_, fields)| single(fields)).collect();
                    if branches.is_empty() { single(branches) } else { choice("choice", branches) }
                }
            }
            _ => {
                self.leave_out(node);
                return Ok(Vec::new());
            }
        };
        Ok(vec![field])
    }

    pub(super) fn group(&mut self, node: &'l Node) -> Written<Draft> {
        let parts = node.children.iter().map(|child| self.particle(child, 0));
        Ok(match parts.collect::<Written<Vec<_>>>()?.concat() {
            fields if fields.len() == 1 && ["choice", "all"].contains(&fields[0].tag) => single(fields),
            fields => Draft::new("struct").holding(fields),
        })
    }

    fn element(&mut self, node: &'l Node) -> Written<Draft> {
        let Some(name) = node.name_in("ref")? else {
            return self.typed_element(node, local_name(node, node.schema.qualifies_elements)?);
        };
        let Some(head) = self.find(Space::Element, name, node)? else {
            return Ok(self.tagged("element", name).with("type", self.any_type()));
        };
        let (mut members, mut seen, mut next) = (vec![head], HashSet::from([head as *const Node]), 0);
        while let Some(member) = members.get(next).filter(|_| !blocks(head, "substitution")) {
            next += 1;
            self.step(node, 0)?;
            let more = self.substitutes.get(&member.global_name()).into_iter().flatten().copied();
            members.extend(more.filter(|it| seen.insert(*it)));
        }
        members.retain(|it| !it.flag("abstract"));
        if members.is_empty() {
            self.note(head, "no element stands for this abstract one, so none is generated");
            return Ok(self.typed_element(head, name.clone())?.with("if", false));
        }
        let branches = members.into_iter().map(|it| self.typed_element(it, it.global_name()));
        let branches = branches.collect::<Written<Vec<_>>>()?;
        Ok(if branches.len() == 1 { single(branches) } else { choice(&word(&name.1), branches) })
    }

    /// An element as it is declared, or a choice of it with each type that it may have.
    pub(super) fn typed_element(&mut self, node: &'l Node, name: Qualified) -> Written<Draft> {
        self.step(node, 0)?;
        let (mut field, fixed) = (self.tagged("element", &name), node.raw("fixed"));
        if node.flag("nillable") && fixed.is_none() {
            field = field.with("nillable", true);
        }
        node.children.iter().filter(|it| !it.kind.ends_with("Type")).for_each(|it| self.leave_out(it));
        // With no type of its own, it has that of the element that it stands for.
        let head = |it: &&'l Node| self.library.find(Space::Element, it.name_in("substitutionGroup").ok()??);
        let is_typed = |it: &&Node| it.get("type").is_some() || it.child(&["simpleType", "complexType"]).is_some();
        let holder = std::iter::successors(Some(node), head).take(MAX_DERIVATIONS).find(is_typed).unwrap_or(node);
        let definition = match holder.name_in("type")? {
            Some(name) if built_in(name).is_some() => return self.with_text(field, holder, fixed),
            Some(name) if is_any_type(name) => None,
            Some(name) => self.find(Space::Type, name, holder)?,
            None => holder.child(&["simpleType", "complexType"]),
        };
        let definition = match definition {
            None if let Some(fixed) = fixed => {
                let text = TextType { values: vec![fixed.into()], ..plain("string") };
                return Ok(field.holding([named(draft(&text), "value")]));
            }
            None => return Ok(field.with("type", self.any_type())),
            Some(it) if it.kind == "simpleType" => return self.with_text(field, holder, fixed),
            Some(it) => it,
        };
        if fixed.is_some() && definition.child(&["simpleContent"]).is_some() {
            return Ok(field.holding(self.content_fixed(definition, fixed)?.children));
        }
        let own_name = definition.get("name").map_or_else(|| format!("{}_type", name.1), str::to_owned);
        let own = field.clone().with("type", self.later(definition, &own_name));
        let mut branches = Vec::new();
        for derived in self.instances(node, definition)? {
            let type_name = derived.global_name();
            let branch = field.clone().with("type", self.later(derived, &type_name.1));
            branches.push(named(branch.with("xsi-type", self.spelled(&type_name)), &word(&type_name.1)));
        }
        match (branches.is_empty(), definition.flag("abstract")) {
            (true, false) => return Ok(own),
            (true, true) => {
                self.note(definition, "no type derives from this abstract one, so no element of it is generated");
                return Ok(own.with("if", false));
            }
            (false, false) => branches.push(named(own, &word(&own_name))),
            (false, true) => {}
        }
        Ok(choice(&word(&name.1), branches))
    }

    /// The types that `xsi:type` may give an element in place of its own.
    fn instances(&mut self, element: &Node, own: &'l Node) -> Written<Vec<&'l Node>> {
        let (mut all, mut seen, mut next) = (vec![own], HashSet::from([own as *const Node]), 0);
        while let Some(base) = all.get(next) {
            next += 1;
            self.step(element, 0)?;
            let allowed =
                |it: &&Node| derivation(it).is_some_and(|how| !blocks(element, &how.kind) && !blocks(own, &how.kind));
            let more = self.derived.get(&base.global_name()).into_iter().flatten().copied();
            all.extend(more.filter(|it| allowed(it) && seen.insert(*it)));
        }
        Ok(all.into_iter().skip(1).filter(|it| !it.flag("abstract")).collect())
    }

    /// The wildcard with the namespaces that `node` allows; those namespaces; and whether it is all others instead.
    pub(super) fn with_namespaces(&mut self, mut wildcard: Draft, node: &Node) -> (Draft, Vec<String>, bool) {
        let (words, except) = match (node.get("namespace").unwrap_or("##any"), node.get("notNamespace")) {
            (_, Some(words)) => (words, true),
            ("##any", _) => ("", true),
            ("##other", _) => ("##targetNamespace ##local", true),
            (words, _) => (words, false),
        };
        let namespace = |word| match word {
            "##targetNamespace" => node.schema.target.clone(),
            "##local" => String::new(),
            word => word.to_owned(),
        };
        let mut namespaces: Vec<String> = words.split_whitespace().take(100).map(namespace).collect();
        namespaces.dedup();
        if !(except && namespaces.is_empty()) {
            let prefixes: Vec<String> = namespaces.iter().map(|it| self.prefix(it)).collect();
            wildcard = wildcard.with(if except { "except" } else { "in" }, prefixes.join(" "));
        }
        (wildcard, namespaces, except)
    }

    /// The top-level elements that it allows, and then any other.
    fn wildcard(&mut self, node: &'l Node) -> Written<Draft> {
        let other = Draft::new("element").with("name", "any").with("tag", "*");
        let (other, namespaces, except) = self.with_namespaces(other, node);
        let (mut other, contents) =
            (other.with("type", self.any_type()), node.get("processContents").unwrap_or("strict"));
        let allowed = |it: &&Node| {
            let is_envelope = ENVELOPES.contains(&&*it.schema.target) && it.get("name") != Some("Fault");
            contents != "skip"
                && namespaces.contains(&it.schema.target) != except
                && !it.flag("abstract")
                && !is_envelope
        };
        let key = Key::Wildcard(format!("{other}{contents}"));
        if let Some(name) = self.names.get(&key) {
            return Ok(Draft::new("use").with("name", "any").with("type", name));
        }
        self.work += self.library.definitions.len() / 16;
        let known: Vec<&Node> = self.library.all(Space::Element).filter(allowed).collect();
        if contents == "strict" {
            other = other.with("if", false);
        }
        if known.is_empty() {
            if contents == "strict" {
                self.note(node, "no schema here has an element for this wildcard, so none is generated");
            }
            return Ok(other);
        }
        let (name, _) = self.type_name(key, "any");
        let needing = std::mem::replace(&mut self.needing, false);
        let branches = known.into_iter().map(|it| self.typed_element(it, it.global_name()));
        let mut branches = branches.collect::<Written<Vec<_>>>()?;
        self.needing = needing;
        branches.push(named(other, "other"));
        self.types.push(choice(&name, branches));
        Ok(Draft::new("use").with("name", "any").with("type", name))
    }
}
