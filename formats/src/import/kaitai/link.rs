//! Which types a message can hold: the type of each attribute, the uses of each type, and its name in MFDL.

use super::spec::{Attribute, Branch, Form, Read, Section, Spec, TypeId};
use super::syntax::Ast;
use super::yaml::Yaml;
use midfuzz_core::text::suggest;
use std::collections::{HashMap, HashSet};

/// The types of Kaitai's own library that are MFDL's varints. Their `value` can then be derived.
const VARINTS: [(&str, &str); 2] = [("vlq_base128_le", "leb128"), ("vlq_base128_be", "vlq")];

pub(super) struct Linked {
    pub(super) spec: Spec,
    pub(super) root: TypeId,
    /// The root first.
    pub(super) reached: Vec<TypeId>,
    /// The name in MFDL of each type that is reached.
    pub(super) names: HashMap<TypeId, String>,
    /// For each type, the attributes that have it, as their owner and position.
    uses: HashMap<TypeId, Vec<(TypeId, usize)>>,
}

impl Linked {
    pub(super) fn new(mut spec: Spec, root: TypeId) -> Read<Linked> {
        let (mut reached, mut uses, mut next) = (vec![root], HashMap::<_, Vec<_>>::new(), 0);
        while let Some(&id) = reached.get(next) {
            next += 1;
            if spec.make_varint(id) {
                continue;
            }
            for index in 0..spec.types[id].attributes.len() {
                spec.link(id, index)?;
                for (used, _) in spec.types[id].attributes[index].users() {
                    let known = uses.entry(used).or_default();
                    reached.extend((known.is_empty() && used != root).then_some(used));
                    known.extend((known.last() != Some(&(id, index))).then_some((id, index)));
                }
            }
        }
        let mut linked = Linked { spec, root, reached, names: HashMap::new(), uses };
        let mut taken: HashSet<String> =
            linked.root_is_wrapped().then(|| linked.spec.types[root].name.clone()).into_iter().collect();
        for &id in &linked.reached {
            let it = &linked.spec.types[id];
            let longer = it
                .outer
                .map_or(format!("{}_type", it.name), |outer| format!("{}_{}", linked.spec.types[outer].name, it.name));
            let numbered = format!("{longer}_{id}");
            linked.names.insert(id, unique(&mut taken, [it.name.clone(), longer], &numbered));
        }
        Ok(linked)
    }

    /// Whether a message is more than an instance of the root's type: it has arguments, or a rest that others lack.
    pub(super) fn root_is_wrapped(&self) -> bool {
        self.uses.contains_key(&self.root) || self.spec.types[self.root].section(Section::Params).next().is_some()
    }

    pub(super) fn uses(&self, id: TypeId) -> impl Iterator<Item = &Attribute> {
        self.uses.get(&id).into_iter().flatten().map(|&(owner, index)| &self.spec.types[owner].attributes[index])
    }

    /// The types that `_parent` can stand for.
    pub(super) fn parents(&self, id: TypeId) -> Vec<TypeId> {
        let mut parents = Vec::new();
        for attribute in self.uses(id) {
            match attribute.get("parent").map(Yaml::text) {
                Some("false") => {}
                Some("_root") => parents.push(self.spec.types[attribute.owner].top),
                Some("_parent") => parents.extend(self.uses(attribute.owner).map(|outer| outer.owner)),
                _ => parents.push(attribute.owner),
            }
        }
        // Types that are declared later tend to lie nearer.
        parents.sort_unstable_by_key(|&parent| (parent == id, std::cmp::Reverse(parent)));
        parents.dedup();
        parents
    }

    /// A type and all that can hold it.
    pub(super) fn holders(&self, id: TypeId) -> HashSet<TypeId> {
        let (mut found, mut next) = (HashSet::from([id]), vec![id]);
        while let Some(id) = next.pop() {
            next.extend(self.uses(id).map(|attribute| attribute.owner).filter(|&owner| found.insert(owner)));
        }
        found
    }
}

/// The first of `wished` that is free, or else `stem` with enough added.
pub(super) fn unique(taken: &mut HashSet<String>, wished: impl IntoIterator<Item = String>, stem: &str) -> String {
    let mut names =
        wished.into_iter().chain([stem.to_owned()]).chain((taken.len()..).map(|nth| format!("{stem}_{nth}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

impl Spec {
    fn make_varint(&mut self, id: TypeId) -> bool {
        let it = &mut self.types[id];
        let Some((_, scheme)) = VARINTS.iter().find(|(name, _)| *name == it.name && it.outer.is_none()) else {
            return false;
        };
        let place = it.place.clone();
        let branches =
            vec![Branch { name: "value".into(), form: Form::Varint(scheme), place: place.clone(), cases: Vec::new() }];
        let yaml = place.clone();
        it.attributes =
            vec![Attribute { id: "value".into(), owner: id, section: Section::Seq, place, yaml, on: None, branches }];
        true
    }

    fn link(&mut self, owner: TypeId, index: usize) -> Read<()> {
        let attribute = &self.types[owner].attributes[index];
        if attribute.section == Section::Params || attribute.get("value").is_some() {
            return Ok(());
        }
        let Some(given) = attribute.get("type").cloned() else {
            let raw =
                Branch { name: "raw".into(), form: Form::Bytes, place: attribute.place.clone(), cases: Vec::new() };
            self.types[owner].attributes[index].branches.push(raw);
            return Ok(());
        };
        let (on, mut branches, mut names) = (given.get("switch-on").cloned(), Vec::<Branch>::new(), HashSet::new());
        names.extend(["raw".to_owned(), "none".to_owned()]);
        let mut cases: Vec<(Option<&Yaml>, &Yaml)> = match on {
            None => vec![(None, &given)],
            Some(_) => {
                let cases = given.get("cases").map_or(Ok(&[][..]), Yaml::entries)?.iter();
                cases.map(|(case, type_name)| (Some(case).filter(|case| case.text() != "_"), type_name)).collect()
            }
        };
        cases.sort_by_key(|(case, _)| case.is_none());
        let mut known: HashMap<&str, usize> = HashMap::new();
        for (case, place) in cases {
            if let Some((case, &same)) = case.zip(known.get(place.text())) {
                branches[same].cases.push(case.clone());
                continue;
            }
            known.insert(place.text(), branches.len());
            let (form, short) = self.form(owner, place)?;
            let name = unique(&mut names, [], &short);
            branches.push(Branch { name, form, place: place.clone(), cases: case.into_iter().cloned().collect() });
        }
        let attribute = &mut self.types[owner].attributes[index];
        (attribute.on, attribute.branches) = (on, branches);
        Ok(())
    }

    /// What a `type` stands for, and a word for it.
    fn form(&mut self, owner: TypeId, place: &Yaml) -> Read<(Form, String)> {
        let text = place.text().trim();
        let (name, arguments) = text.split_at(text.find('(').unwrap_or(text.len()));
        let name = name.trim();
        if let Some(form) = Form::primitive(name).filter(|_| name.chars().all(char::is_alphanumeric)) {
            return Ok((form, name.into()));
        }
        let Some(id) = self.find_type(owner, name) else {
            if self.meta(owner, "ks-opaque-types").is_some_and(|(_, it)| it.text() == "true") {
                self.notes.push(place.note(format!("`{name}` is an opaque type, so its bytes are kept as they are")));
                return Ok((Form::Bytes, "opaque".into()));
            }
            let imports = self.meta(owner, "imports").map_or(&[][..], |(_, imports)| imports.items());
            let first = name.split("::").next();
            return Err(match imports.iter().find(|import| import.text().rsplit('/').next() == first) {
                Some(import) => import.error(
                    format!("cannot find {}.ksy, and the type `{name}` is needed", import.text()),
                    "put the file there, set KSPATH, or name it too: main.ksy,other.ksy",
                ),
                None => place
                    .error(format!("no type is named `{name}`"), suggest(name, self.types.iter().map(|it| &*it.name))),
            });
        };
        let (arguments, wanted) = (Ast::arguments(place, arguments)?, self.types[id].section(Section::Params).count());
        if arguments.len() != wanted {
            let message = format!("`{name}` has {wanted} parameters, and is given {}", arguments.len());
            return Err(place.error(message, "write the arguments in brackets: `entry(len_entry, true)`"));
        }
        Ok((Form::User(id, arguments), self.types[id].name.clone()))
    }
}
