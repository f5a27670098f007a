//! Generating messages. A tree is drawn and encoded, and counts only once the parser has taken its bytes whole.

use super::build::{Builder, Built};
use super::draw::{Draw, Goal};
use super::program::{Op, Program};
use super::scope::Scope;
use super::{derive, parse};
use midfuzz_core::codec::{EditError, Parsed, Variables, Wish};
use midfuzz_core::dice::mix;
use midfuzz_core::format::{ElementId, Kind, When};
use midfuzz_core::path::Path;
use midfuzz_core::text::{escape, suggest, unescape};
use midfuzz_core::tree::{Hold, Message, Node, Value};
use midfuzz_core::{Bytes, Name, Side};
use std::collections::HashSet;

/// Each has room for a tenth fewer fields than the one before.
const TRIES: u64 = 48;
/// For one node of a message.
const BRIEF_TRIES: u64 = 6;
/// So many of the first tries count only if the parser finds the very tree that was drawn.
const STRICT_TRIES: u64 = 24;
const NO_BYTES: &str = "what was made has no bytes";

/// The names that an element gives a message, each with the element that must be made for it.
fn offered<'p>(program: &'p Program, op: &'p Op) -> Vec<(Name, &'p Op)> {
    let spelled = |bytes: &Bytes| {
        let name = escape(bytes);
        (if op.element.name_upper { name.to_uppercase() } else { name }.into(), op)
    };
    match &op.element.kind {
        Kind::Choice { .. } => {
            let known = program.children(op).filter(|branch| !program.is_unknown(branch));
            known.map(|branch| (branch.field.name.clone(), branch)).collect()
        }
        Kind::Int { named, .. } => named.iter().map(|(name, _)| (name.clone(), op)).collect(),
        Kind::Bytes { named, .. } => {
            let cases =
                program.hint(op).cases.iter().filter_map(|it| if let When::Bytes(it) = it { Some(it) } else { None });
            named.iter().chain(cases).map(spelled).collect()
        }
        _ => vec![(op.field.name.clone(), op)],
    }
}

/// Those that name a message, and then the roots, whose own names stand in where none does.
fn namers(program: &Program) -> &[(Name, ElementId)] {
    let find = || find_namers(program).into_iter().map(|(name, op)| (name, op.field.element as ElementId)).collect();
    program.namers.get_or_init(find)
}

fn find_namers(program: &Program) -> Vec<(Name, &Op)> {
    let (root, naming) =
        (&program.ops[program.root], program.reachable().into_iter().filter(|op| op.element.names_message));
    let is_inline = matches!(root.element.kind, Kind::Choice { inline: true, .. });
    let roots = if is_inline { program.children(root).collect() } else { vec![root] };
    let unnamed = roots.into_iter().filter(|root| !program.is_always_named(root));
    naming.flat_map(|op| offered(program, op)).chain(unnamed.map(|root| (root.field.name.clone(), root))).collect()
}

pub(super) fn names(program: &Program) -> Vec<Name> {
    let mut seen = HashSet::new();
    namers(program).iter().map(|(name, _)| name.clone()).filter(|name| seen.insert(name.clone())).collect()
}

/// The value with which a leaf names its message so, if it is one that names any.
pub(super) fn naming_value(op: &Op, name: &str) -> Option<Value> {
    match &op.element.kind {
        _ if !op.element.names_message => None,
        Kind::Int { named, .. } => {
            let found = named.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            found.map(|(_, value)| *value).or_else(|| name.parse().ok()).map(Value::Int)
        }
        Kind::Bytes { named, .. } => {
            let found = named.iter().find(|known| known.eq_ignore_ascii_case(name.as_bytes()));
            found.cloned().or_else(|| unescape(name).ok().map(Bytes::from)).map(Value::Bytes)
        }
        _ => None,
    }
}

/// One for each element that can give the name: a request and its reply often share one.
fn goals(program: &Program, name: &str) -> Result<Vec<Goal>, EditError> {
    let (known, reachable) = (namers(program).iter(), program.reachable());
    let known = known.filter(|(known, _)| known.eq_ignore_ascii_case(name));
    let mut ends: Vec<(&str, &Op)> = known.map(|(name, id)| (&**name, &program.ops[*id])).collect();
    if ends.is_empty() {
        ends.extend(reachable.iter().filter(|op| naming_value(op, name).is_some()).map(|op| (name, *op)));
    }
    ends.dedup_by_key(|(_, op)| op.field.element);
    if ends.is_empty() {
        let help = suggest(name, names(program).iter().map(|name| &**name));
        return Err(EditError(format!("the format has no message `{name}`; {help}")));
    }
    let goal = |(name, end): (&str, &Op)| {
        let mut distances = vec![None; program.ops.len()];
        distances[end.field.element as usize] = Some(0);
        for distance in 1.. {
            let is_next = |op: &&&Op| {
                distances[op.field.element as usize].is_none()
                    && program.children(op).any(|child| distances[child.field.element as usize] == Some(distance - 1))
            };
            let next: Vec<&&Op> = reachable.iter().filter(is_next).collect();
            if next.is_empty() {
                break;
            }
            next.iter().for_each(|op| distances[op.field.element as usize] = Some(distance));
        }
        Goal { distances, name: name.to_owned() }
    };
    Ok(ends.into_iter().map(goal).collect())
}

/// `was_empty` says that the last try came to no bytes, so that this one needs more room and not less.
fn draw<'p>(wish: &Wish, attempt: u64, was_empty: bool, goal: Option<&'p Goal>) -> Draw<'p> {
    let fields = match (wish.fields, attempt) {
        (fields @ 1.., _) if was_empty => fields + attempt as usize,
        // The least content may not fit, or may need a branch that is not the shallowest.
        (0, 4..) => attempt as usize,
        (fields, _) => (fields as f64 * 0.9f64.powi(attempt as i32)) as usize,
    };
    let mut draw =
        Draw::new(mix(wish.seed, attempt), if attempt + 1 == TRIES { 0 } else { fields }, wish.destructive, goal);
    draw.is_bold = attempt % 8 >= 4;
    draw
}

/// The message as the parser reads its bytes.
fn reread(program: &Program, message: &Message, wish: &Wish) -> Built<Message> {
    let encoded = derive::encode(program, message, false).map_err(|error| error.0)?.encoded;
    if encoded.wrapped {
        return Err("a derived field cannot hold its value".into());
    }
    match parse::parse(program, None, &mut message.variables.clone(), message.from, &encoded.bytes, true) {
        Parsed::Message { message: read, .. } if read.destructive && !(wish.destructive || message.destructive) => {
            Err("the format marks it destructive".into())
        }
        Parsed::Message { message, used } if used == encoded.bytes.len() => Ok(message),
        Parsed::Unfit(_) if encoded.bytes.is_empty() => Err(NO_BYTES.into()),
        Parsed::Unfit(error) => Err(format!("what was made does not fit, {error}")),
        _ => Err("what was made is read as more than one message".into()),
    }
}

/// A grammar may read the same bytes in several ways, all of them right, and the parser of XML puts attributes in
/// another order.
fn is_alike(program: &Program, drawn: &Node, read: &Node) -> bool {
    if program.of(drawn).is_some_and(|op| op.element.grammar || op.element.markup.is_some()) {
        return drawn.name() == read.name();
    }
    let has_bytes = |node: &&Node| program.of(node).is_none_or(|op| !op.element.stance.is_virtual());
    let [ours, theirs] = [drawn, read].map(|node| node.children().iter().filter(has_bytes).collect::<Vec<_>>());
    drawn.name() == read.name()
        && ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| is_alike(program, a, b))
}

pub(super) fn generate(
    program: &Program,
    variables: &Variables,
    from: Side,
    wish: &Wish,
) -> Result<Message, EditError> {
    let goals = wish.name.map(|name| goals(program, name)).transpose()?.unwrap_or_default();
    let attempt = |attempt: u64, was_empty: bool| -> Built<(bool, Message)> {
        let goal = goals.get(attempt as usize % goals.len().max(1));
        let mut builder =
            Builder::new(Scope::new(program, variables.clone(), from), Some(draw(wish, attempt, was_empty, goal)));
        let tree = builder.fresh(&program.ops[program.root])?;
        let tree = builder.settle(tree, variables)?;
        let drawn = Message { name: tree.name().clone(), from, tree, variables: variables.clone(), destructive: false };
        match reread(program, &drawn, wish)? {
            read if wish.name.is_some_and(|name| !name.eq_ignore_ascii_case(&read.name)) => {
                Err(format!("what was made is read as `{}`", read.name))
            }
            read => Ok((is_alike(program, &drawn.tree, &read.tree), read)),
        }
    };
    let (mut second_best, mut why) = (None, String::new());
    for nth in 0..TRIES {
        match attempt(nth, why == NO_BYTES) {
            Ok((true, message)) => return Ok(message),
            Ok((false, message)) => second_best = second_best.or(Some(message)),
            Err(reason) => why = reason,
        }
        if let Some(message) = second_best.take_if(|_| nth >= STRICT_TRIES) {
            return Ok(message);
        }
    }
    Err(EditError(format!("no {} from the {from} can be generated: {why}", wish.name.unwrap_or("message"))))
}

pub(super) fn vary(program: &Program, message: &Message, path: &Path, wish: &Wish) -> Option<Bytes> {
    (0..BRIEF_TRIES).find_map(|attempt| {
        let scope = Scope::new(program, message.variables.clone(), message.from);
        let tree =
            Builder::new(scope, Some(draw(wish, 4 * attempt, false, None))).descend(&message.tree, &path.0).ok()?;
        // Only the node is taken from what was drawn, so that the rest of the message stays as it is.
        let mut varied = message.clone();
        *varied.tree.get_mut(path)? = tree.get(path)?.clone();
        super::xml::finish(program, &mut varied.tree);
        let bytes = reread(program, &varied, wish).ok()?.tree.get(path)?.source.as_ref()?.bytes.clone();
        varied.tree.get_mut(path)?.hold = Hold::Raw(bytes.clone());
        reread(program, &varied, wish).ok().map(|_| bytes)
    })
}
