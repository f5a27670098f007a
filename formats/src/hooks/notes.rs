//! What a type cannot say and the user does: `tag(body, kind)`, `follow(data, size)`, `keep(id)` and `bytes(code)`.
//! `MIDFUZZ_DESCRIBE` leaves them in the binary as a string.

use super::ctype::{Form, Member, Type};
use memchr::memmem;
use midfuzz_core::text::{inert, suggest};
use std::collections::{HashMap, HashSet};

const MARK: &[u8] = b"\x01midfuzz describes ";
const VERBS: [&str; 4] = ["tag", "follow", "keep", "bytes"];

/// Members from the hooked object down. It passes through arrays, and so stands for every item.
pub(super) type Route<'t> = Vec<&'t Member>;

pub(super) struct Tag<'t> {
    pub(super) field: Route<'t>,
    /// For each member of the union, the values that select it.
    pub(super) values: Vec<Vec<i128>>,
}

/// All by the dotted names of their routes.
#[derive(Default)]
pub(super) struct Notes<'t> {
    pub(super) tags: HashMap<String, Tag<'t>>,
    /// Pointers and flexible members, with their lengths.
    pub(super) follows: HashMap<String, Route<'t>>,
    pub(super) kept: HashSet<String>,
    /// Arrays of `char` that are not strings.
    pub(super) bytes: HashSet<String>,
}

/// Each hook's name, and what is said of it.
pub(super) fn find(binary: &[u8]) -> Vec<(String, String)> {
    let read = |at: usize| {
        let text = std::ffi::CStr::from_bytes_until_nul(&binary[at + MARK.len()..]).ok()?.to_str().ok()?;
        text.split_once(':').map(|(name, said)| (name.to_owned(), inert(said)))
    };
    memmem::find_iter(binary, MARK).filter_map(read).collect()
}

pub(super) fn dotted(route: &[&Member]) -> String {
    route.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(".")
}

/// How many members two routes start with alike.
pub(super) fn shared(one: &[&Member], other: &[&Member]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one.name == other.name).count()
}

fn last<'t>(route: &Route<'t>) -> &'t Member {
    route[route.len() - 1]
}

/// `path`, starting at the end of `from`.
fn walk<'t>(root: &'t Type, from: &[&'t Member], path: &str) -> Result<Route<'t>, String> {
    path.split('.').map(str::trim).try_fold(from.to_vec(), |route, name| {
        let within = route.last().map_or(root, |member| &member.of);
        let known = within.members().iter().map(|member| member.name.as_str());
        let found =
            within.find(name).ok_or_else(|| format!("there is no member `{name}`; {}", suggest(name, known)))?;
        Ok([route, found].concat())
    })
}

/// An integer that says something of `subject`: beside it, or else in the nearest struct around it.
fn companion<'t>(root: &'t Type, subject: &Route<'t>, path: &str) -> Result<Route<'t>, String> {
    let beside = walk(root, &subject[..subject.len() - 1], path);
    let around = || (0..subject.len() - 1).rev().find_map(|level| walk(root, &subject[..level], path).ok());
    let route = beside.or_else(|why| around().ok_or(why))?;
    let own = &route[shared(&route, subject).min(route.len() - 1)..route.len() - 1];
    if !last(&route).of.is_integer() {
        return Err(format!("`{path}` is not an integer or an enum"));
    } else if route.len() > subject.len() && shared(&route, subject) == subject.len()
        || own.iter().any(|member| !matches!(member.of.form, Form::Struct(_)))
    {
        return Err(format!("`{path}` lies in a union or an array; name a member of a struct around it"));
    }
    Ok(route)
}

fn literal(text: &str) -> Option<i128> {
    match text.as_bytes() {
        [b'\'', byte, b'\''] => Some((*byte).into()),
        [b'0', b'x' | b'X', ..] => i128::from_str_radix(&text[2..], 16).ok(),
        _ => text.parse().ok(),
    }
}

/// Which values of the tag select each member: as given; or else by the ends of the enum's names; or else in order.
fn tag_values(members: &[Member], tag: &Type, given: &[&str]) -> Result<Vec<Vec<i128>>, String> {
    let named = if let Form::Int { named, .. } = &tag.form { &named[..] } else { &[] };
    let mut values = vec![Vec::new(); members.len()];
    for pair in given {
        let (name, list) = pair.split_once('=').ok_or(format!("`{pair}` is not of the form MEMBER=VALUE"))?;
        let (name, known) = (name.trim(), members.iter().map(|member| member.name.as_str()));
        let at = members.iter().position(|it| it.name == name || (it.anonymous && it.of.find(name).is_some()));
        let at = at.ok_or_else(|| format!("the union has no member `{name}`; {}", suggest(name, known)))?;
        for value in list.split('|').map(str::trim) {
            let found = literal(value).or(named.iter().find(|(name, _)| name == value).map(|(_, value)| *value));
            values[at].push(found.ok_or(format!("`{value}` is neither a number nor a value of the tag's enum"))?);
        }
    }
    if !given.is_empty() {
        return Ok(values);
    }
    for (name, value) in named {
        let name = format!("_{}", name.to_lowercase());
        let fits = |at: &usize| name.ends_with(&format!("_{}", members[*at].name.to_lowercase()));
        if let Some(at) = (0..members.len()).filter(fits).max_by_key(|at| members[*at].name.len()) {
            values[at].push(*value);
        }
    }
    if values.iter().all(|values| !values.is_empty()) {
        Ok(values)
    } else if named.len() == members.len()
        && values.iter().zip(named).all(|(by, (_, nth))| by.iter().all(|it| it == nth))
    {
        Ok(named.iter().map(|(_, value)| vec![*value]).collect())
    } else {
        let example: Vec<_> = members.iter().zip(1..).map(|(member, nth)| format!("{}={nth}", member.name)).collect();
        Err(format!("which value selects which member is not plain; list them after the tag: {}", example.join(", ")))
    }
}

impl<'t> Notes<'t> {
    pub(super) fn read(&mut self, root: &'t Type, said: &str) -> Result<(), String> {
        for note in said.split_inclusive(')').map(|note| note.trim_matches([' ', ','])).filter(|it| !it.is_empty()) {
            let parts = note.strip_suffix(')').and_then(|note| note.split_once('('));
            let (verb, arguments) = parts.ok_or(format!("`{note}` is not of the form `keep(member)`"))?;
            let arguments: Vec<_> = arguments.split(',').map(str::trim).collect();
            self.add(root, &verb.trim().to_lowercase(), &arguments).map_err(|why| format!("{note}: {why}"))?;
        }
        Ok(())
    }

    fn add(&mut self, root: &'t Type, verb: &str, arguments: &[&str]) -> Result<(), String> {
        match (verb, arguments) {
            ("keep" | "bytes", paths) => {
                for path in paths {
                    let set = if verb == "keep" { &mut self.kept } else { &mut self.bytes };
                    set.insert(dotted(&walk(root, &[], path)?));
                }
            }
            ("tag", [union, tag, given @ ..]) => {
                let mut route = walk(root, &[], union)?;
                let is_union = |member: &Member| matches!(member.of.innermost().form, Form::Union(_));
                // An anonymous union goes by the name of any of its members.
                while !is_union(last(&route)) && route.len() > 1 && route[route.len() - 2].anonymous {
                    route.pop();
                }
                if !is_union(last(&route)) {
                    return Err(format!("`{union}` is not a union, nor a member of an anonymous one"));
                }
                let (field, of) = (companion(root, &route, tag)?, &last(&route).of);
                // Another tag would make a pointer of whatever lies there.
                self.kept.extend(of.holds_pointers().then(|| dotted(&field)));
                let values = tag_values(of.members(), &last(&field).of, given)?;
                self.tags.insert(dotted(&route), Tag { field, values });
            }
            ("follow", [pointer, length]) => {
                let route = walk(root, &[], pointer)?;
                let item = match &last(&route).of.form {
                    Form::Pointer(Some(item)) | Form::Array { item, count: 0 | 1 } => item,
                    _ => return Err(format!("`{pointer}` is neither a pointer to data nor a flexible member")),
                };
                let field = companion(root, &route, length)?;
                if item.size == 0 && matches!(item.form, Form::Struct(_)) {
                    return Err(format!("the size of what `{pointer}` points at is unknown; give it a buffer hook"));
                } else if item.holds_pointers() {
                    return Err(format!("what `{pointer}` points at holds pointers; give it a hook of its own"));
                } else if route.iter().any(|member| matches!(member.of.innermost().form, Form::Union(_))) {
                    return Err(format!(
                        "`{pointer}` lies in a union; give it a buffer hook where it is known to be valid"
                    ));
                } else if last(&field).bits.is_some() {
                    return Err(format!("`{length}` is a bit field; give `{pointer}` a buffer hook"));
                } else if self
                    .follows
                    .iter()
                    .any(|(other, its)| *other != dotted(&route) && dotted(its) == dotted(&field))
                {
                    return Err(format!("`{length}` counts another pointer too; follow only one of them"));
                }
                self.follows.insert(dotted(&route), field);
            }
            ("tag", _) => return Err("name the union and then its tag".into()),
            ("follow", _) => return Err("name the pointer and then its length".into()),
            _ => return Err(format!("`{verb}` means nothing here; {}", suggest(verb, VERBS))),
        }
        Ok(())
    }
}
