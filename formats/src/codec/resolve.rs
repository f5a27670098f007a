//! Finding the elements that the names in a model's expressions stand for.

use super::Fault;
use super::term::Term;
use midfuzz_core::Name;
use midfuzz_core::format::{ElementId, Expr, FieldName, GroupId, Kind, Model, Operator, Stance};
use midfuzz_core::text::suggest;
use std::collections::{HashMap, HashSet};

/// One name in an expression. Inside a named type it may stand for another element at each use.
#[derive(Default)]
pub(crate) struct Reference {
    pub(crate) name: FieldName,
    /// What the first word may stand for.
    pub(crate) heads: Vec<ElementId>,
    /// What the whole name may stand for.
    pub(crate) targets: Vec<ElementId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sight {
    /// Earlier siblings of the element and of all that encloses it.
    Earlier,
    /// Those, and the item of this repeat.
    Item,
    /// Those, later ones, and the enclosing elements themselves.
    All,
}

pub(crate) struct Resolver<'m> {
    model: &'m Model,
    /// Each element's group, and its position there.
    places: Vec<Option<(GroupId, usize)>>,
    owners: Vec<Vec<ElementId>>,
    members: HashMap<(GroupId, &'m str), Vec<ElementId>>,
    homes: HashSet<&'m str>,
}

impl<'m> Resolver<'m> {
    pub(crate) fn new(model: &'m Model) -> Resolver<'m> {
        let mut places = vec![None; model.elements.len()];
        let mut owners = vec![Vec::new(); model.groups.len()];
        let mut members: HashMap<_, Vec<_>> = HashMap::new();
        for (group, ids) in model.groups.iter().enumerate() {
            for (rank, &id) in ids.iter().enumerate() {
                places[id] = Some((group, rank));
                let standing = match &model.elements[id].kind {
                    Kind::Choice { group, inline: true, .. } => &model.groups[*group][..],
                    Kind::Set { .. } | Kind::Check(_) => &[],
                    _ => &[id],
                };
                standing.iter().for_each(|&id| members.entry((group, &*model.elements[id].name)).or_default().push(id));
            }
        }
        for (id, element) in model.elements.iter().enumerate() {
            element.kind.group().into_iter().for_each(|group| owners[group].push(id));
        }
        let homes = model.elements.iter().filter_map(|element| element.home.as_deref()).collect();
        Resolver { model, places, owners, members, homes }
    }

    pub(crate) fn rank(&self, id: ElementId) -> usize {
        self.places[id].map_or(0, |(_, rank)| rank)
    }

    pub(crate) fn has_earlier_sibling(&self, id: ElementId) -> bool {
        self.siblings(id).is_some() && self.rank(id) > 0
    }

    fn named(&self, group: Option<GroupId>, name: &'m str) -> &[ElementId] {
        group.and_then(|group| self.members.get(&(group, name))).map_or(&[], Vec::as_slice)
    }

    /// The group of `id`, if its members stand side by side.
    fn siblings(&self, id: ElementId) -> Option<GroupId> {
        let (group, _) = self.places[id]?;
        let owner = &self.model.elements[*self.owners[group].first()?];
        (!matches!(owner.kind, Kind::Choice { .. } | Kind::Repeat(_))).then_some(group)
    }

    /// Goes outwards from `from` by every way, until `found`. False if some way reached the root without it.
    fn outwards(&self, from: ElementId, found: &mut dyn FnMut(ElementId) -> bool) -> bool {
        let (mut next, mut seen, mut always) = (vec![from], HashSet::new(), true);
        while let Some(id) = next.pop() {
            if !found(id) {
                always &= id != self.model.root;
                let owners = self.places[id].iter().flat_map(|(group, _)| &self.owners[*group]);
                next.extend(owners.filter(|&&owner| seen.insert(owner)));
            }
        }
        always
    }

    pub(crate) fn reference(&self, from: ElementId, name: &'m FieldName, sight: Sight) -> Result<Reference, Fault> {
        let elements = &self.model.elements;
        let (home, word) = name[0].split_once("::").map_or((None, &*name[0]), |(home, word)| (Some(home), word));
        if let Some(home) = home.filter(|home| !self.homes.contains(home)) {
            let mut known: Vec<&str> = self.homes.iter().copied().collect();
            known.sort_unstable();
            return Err(Fault::new(from, home, format!("no type with fields is named `{home}`"), suggest(home, known)));
        }
        let mut heads = Vec::new();
        if sight == Sight::Item {
            heads.extend(self.named(elements[from].kind.group(), &name[0]));
        }
        let found = !heads.is_empty()
            || self.outwards(from, &mut |id| {
                let (before, rank) = (heads.len(), self.rank(id));
                if id == from && elements[id].stance == (Stance::Value { argument: true }) {
                    return false;
                }
                let mut near = self.named(self.siblings(id), word).to_vec();
                near.retain(|&other| home.is_none() || elements[other].home.as_deref() == home);
                near.retain(|&other| sight == Sight::All || self.rank(other) < rank);
                near.sort_by_key(|&other| self.rank(other).abs_diff(rank));
                let certain = near.iter().position(|&other| elements[other].condition.is_none());
                heads.extend(&near[..certain.map_or(near.len(), |at| at + 1)]);
                if heads.len() == before && sight == Sight::All && elements[id].name == name[0] {
                    heads.push(id);
                }
                heads.len() > before
            });
        // A name with its type may be out of sight at some uses, and is then absent.
        if !found && home.is_none() {
            return Err(self.missing(from, name, sight));
        }
        let mut targets = heads.clone();
        for (above, word) in name.iter().zip(&name[1..]) {
            let groups: Vec<_> = targets.iter().filter_map(|&id| elements[id].kind.group()).collect();
            targets = groups.iter().flat_map(|&group| self.named(Some(group), word)).copied().collect();
            if targets.is_empty() && !heads.is_empty() && home.is_none() {
                let known = groups.iter().flat_map(|&group| &self.model.groups[group]).map(|&id| &*elements[id].name);
                return Err(Fault::new(from, word, format!("`{above}` has no field `{word}`"), suggest(word, known)));
            }
        }
        Ok(Reference { name: name.clone(), heads, targets })
    }

    fn missing(&self, from: ElementId, name: &[Name], sight: Sight) -> Fault {
        let (word, mut known, mut later) = (&name[0], Vec::new(), false);
        self.outwards(from, &mut |id| {
            for &other in self.siblings(id).iter().flat_map(|&group| &self.model.groups[group]) {
                let name = &self.model.elements[other].name;
                if sight == Sight::All || self.rank(other) < self.rank(id) {
                    known.extend((name != word && !name.is_empty()).then_some(&**name));
                } else {
                    later |= name == word;
                }
            }
            false
        });
        let help = if later {
            "it has not been parsed yet: only `value`, `covers` and `base` can name later fields".into()
        } else if self.model.variables.iter().any(|(variable, _)| variable == word) {
            format!("a variable is written `${word}`")
        } else {
            suggest(word, known)
        };
        Fault::new(from, word, format!("no field `{word}` is in sight here"), help)
    }

    /// The value that `word` names in the enum of a field, or the word itself if the field is not an integer.
    pub(crate) fn enum_value(&self, from: ElementId, field: &Reference, word: &[u8]) -> Result<Option<i128>, Fault> {
        let Some(Kind::Int { named, .. }) = field.targets.first().map(|&id| &self.model.elements[id].kind) else {
            return Ok(None);
        };
        let word = String::from_utf8_lossy(word);
        let value = named.iter().find(|(name, _)| **name == *word).ok_or_else(|| {
            let message = format!("`{}` is an integer with no value named `{word}`", field.name.join("."));
            Fault::new(from, &word, message, suggest(&word, named.iter().map(|(name, _)| &**name)))
        })?;
        Ok(Some(value.1))
    }

    /// Adds `name` to the references of an element, and gives its index.
    pub(crate) fn add(&self, to: &mut Names, name: &'m FieldName) -> Result<usize, Fault> {
        let reference = self.reference(to.from, name, to.sight)?;
        let known = to.references.iter().position(|known| known.name == *name && known.heads == reference.heads);
        Ok(known.unwrap_or_else(|| {
            to.references.push(reference);
            to.references.len() - 1
        }))
    }

    /// As `add`, for the two ends of a run of siblings.
    pub(crate) fn run(
        &self,
        to: &mut Names,
        first: &'m FieldName,
        last: &'m FieldName,
    ) -> Result<(usize, usize), Fault> {
        let ends = (self.add(to, first)?, self.add(to, last)?);
        let place = |end: usize| to.references[end].targets.first().and_then(|&id| self.places[id]);
        match (place(ends.0), place(ends.1)) {
            (Some(from), Some(until)) if from.0 != until.0 || from.1 > until.1 => {
                let message = format!("`{}` is not a later sibling of `{}`", last.join("."), first.join("."));
                Err(Fault::new(
                    to.from,
                    &last[0],
                    message,
                    "a run goes from one field to a later one in the same struct",
                ))
            }
            _ => Ok(ends),
        }
    }

    pub(crate) fn term(&self, to: &mut Names, expr: &'m Expr) -> Result<Term, Fault> {
        let mut field = |name: &'m FieldName, fits: fn(&Kind) -> bool, lack: &str, help: &str| {
            let index = self.add(to, name)?;
            if to.references[index].targets.iter().all(|&id| fits(&self.model.elements[id].kind)) {
                return Ok(index);
            }
            Err(Fault::new(to.from, &name[0], format!("`{}` {lack}", name.join(".")), help))
        };
        Ok(match expr {
            Expr::Int(value) => Expr::Int(*value),
            Expr::Bytes(bytes) => Expr::Bytes(bytes.clone()),
            Expr::Sender => Expr::Sender,
            Expr::Framing => Expr::Framing,
            Expr::Endpoint => Expr::Endpoint,
            Expr::Remaining => Expr::Remaining,
            Expr::Variable(name) => Expr::Variable(self.variable(to.from, name)?),
            Expr::Field(name) => Expr::Field(field(
                name,
                |kind| matches!(kind, Kind::Int { .. } | Kind::Bytes { .. }),
                "is neither an integer nor a string",
                "name a field inside it, or use size(), count() or exists()",
            )?),
            Expr::Count(name) => Expr::Count(field(
                name,
                |kind| matches!(kind, Kind::Repeat(_)),
                "is not a repeat",
                "size() gives bytes",
            )?),
            Expr::Offset(name) => Expr::Offset(self.add(to, name)?),
            Expr::Exists(name) => Expr::Exists(self.add(to, name)?),
            Expr::Size(first, last) => self.run(to, first, last).map(|(first, last)| Expr::Size(first, last))?,
            Expr::Peek(inner) => Expr::Peek(Box::new(self.term(to, inner)?)),
            Expr::Sees(pattern) => Expr::Sees(pattern.clone()),
            Expr::Find(inner) => Expr::Find(Box::new(self.term(to, inner)?)),
            Expr::Upper(inner) => Expr::Upper(Box::new(self.term(to, inner)?)),
            Expr::Lower(inner) => Expr::Lower(Box::new(self.term(to, inner)?)),
            Expr::Call(function, arguments) => {
                let argument = |argument: &'m Expr| match argument {
                    Expr::Field(name) => self.add(to, name).map(Expr::Field),
                    other => self.term(to, other),
                };
                Expr::Call(*function, arguments.iter().map(argument).collect::<Result<_, _>>()?)
            }
            Expr::If(parts) => {
                Expr::If(Box::new([self.term(to, &parts[0])?, self.term(to, &parts[1])?, self.term(to, &parts[2])?]))
            }
            Expr::Binary(operator, sides) => {
                let mut sides = [self.term(to, &sides[0])?, self.term(to, &sides[1])?];
                for (this, other) in [(0, 1), (1, 0)] {
                    let (Operator::Equal | Operator::NotEqual, Expr::Bytes(word)) = (operator, &sides[other]) else {
                        continue;
                    };
                    let value = match &sides[this] {
                        Expr::Field(field) => self.enum_value(to.from, &to.references[*field], word)?,
                        fact => check_word(to.from, fact, word).map(|()| None)?,
                    };
                    value.into_iter().for_each(|value| sides[other] = Expr::Int(value));
                }
                Expr::Binary(*operator, Box::new(sides))
            }
        })
    }

    pub(crate) fn variable(&self, from: ElementId, name: &Name) -> Result<Name, Fault> {
        let declared = self.model.variables.iter().map(|(known, _)| known);
        declared.clone().find(|&known| known == name).cloned().ok_or_else(|| {
            let known = declared.map(|known| &**known).chain(["sender", "framing", "endpoint", "remaining"]);
            Fault::new(from, name, format!("no <variable> is named `{name}`"), suggest(name, known))
        })
    }
}

/// Refuses a word that the sender or the framing can never equal.
pub(crate) fn check_word(from: ElementId, fact: &Term, word: &[u8]) -> Result<(), Fault> {
    let (name, words) = match fact {
        Expr::Sender => ("$sender", ["client", "server"]),
        Expr::Framing => ("$framing", ["stream", "datagram"]),
        _ => return Ok(()),
    };
    let word = String::from_utf8_lossy(word);
    if words.contains(&&*word) {
        return Ok(());
    }
    Err(Fault::new(from, &word, format!("{name} is never `{word}`"), suggest(&word, words)))
}

/// The references of one element, as they are gathered.
pub(crate) struct Names {
    pub(crate) from: ElementId,
    pub(crate) sight: Sight,
    pub(crate) references: Vec<Reference>,
}
