//! Turning the campaign's bindings, which are names, into the steps and fields of each conversation.

use crate::campaign::{self, Campaign};
use crate::failure::Failure;
use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::path::Path;
use midfuzz_core::script::{Binding, rebind, spell};
use midfuzz_core::text::{quote, suggest};
use midfuzz_core::tree::Value;

/// With no `to`, a value shorter than this binds only fields that it fills: inside another it may be chance.
const SHORTEST_PART: usize = 4;

/// For each conversation, its bindings. Each declared one must bind something in at least one conversation.
pub(crate) fn resolve(campaign: &Campaign, conversations: &[&Conversation]) -> Result<Vec<Vec<Binding>>, Failure> {
    let mut all = vec![Vec::new(); conversations.len()];
    for (index, declared) in campaign.bindings.iter().enumerate() {
        let fault = |(message, help): (String, String)| campaign.fault("bindings", index, message, help);
        check_name(&declared.from, conversations.iter().flat_map(|each| each.replies()), "the target")
            .map_err(fault)?;
        for to in &declared.to {
            check_name(to, conversations.iter().flat_map(|each| each.sent()), "the client").map_err(fault)?;
        }
        let (mut seen, mut bound) = (None, false);
        for (conversation, bindings) in conversations.iter().zip(&mut all) {
            let mut sources = sources(declared, conversation);
            seen = seen.or(sources.first().and_then(|(_, value)| spell(value)));
            carry(declared, conversation, &mut sources);
            let before = bindings.len();
            bindings.extend(sources.into_iter().map(|(binding, _)| binding).filter(|binding| !binding.to.is_empty()));
            bound |= bindings.len() > before;
        }
        match seen {
            _ if bound => {}
            Some(value) => {
                let message =
                    format!("no later message carries {}, the value of `{}`", quote(&value, 40), declared.from);
                return Err(fault((
                    message,
                    "narrow it with `pattern`; a value that the client computes needs the live drive".into(),
                )));
            }
            None => {
                let help = "`midfuzz check` shows the replies".to_owned();
                return Err(fault((format!("the pattern matches nothing in `{}`", declared.from), help)));
            }
        }
    }
    Ok(all)
}

/// Adds those that were found, but for the fields that are bound already.
pub(crate) fn add(bindings: &mut Vec<Binding>, mut found: Vec<Binding>) {
    for binding in &mut found {
        binding.to.retain(|field| !bindings.iter().any(|known| known.to.contains(field)));
    }
    bindings.extend(found.into_iter().filter(|binding| !binding.to.is_empty()));
}

/// `MESSAGE.field` as its two parts. The message may be `*`.
fn split(name: &str) -> (&str, Option<&str>) {
    name.split_once('.').map_or((name, None), |(message, field)| (message, Some(field)))
}

fn is_message(name: &str, said: &Said) -> bool {
    name == "*" || said.message.name.eq_ignore_ascii_case(name)
}

/// The nodes of the message that `name` names, in wire order. With no field, that is the root.
fn named(name: &str, said: &Said) -> Vec<Path> {
    let (message, field) = split(name);
    let mut paths = Vec::new();
    if is_message(message, said) {
        said.message.tree.walk(&mut |path, _| {
            if field.map_or(path.0.is_empty(), |field| path.ends_like(field)) {
                paths.push(path.clone());
            }
        });
    }
    paths
}

fn check_name<'a>(name: &str, all: impl Iterator<Item = (usize, &'a Said)>, who: &str) -> Result<(), (String, String)> {
    let all: Vec<&Said> = all.map(|(_, said)| said).collect();
    if all.iter().any(|said| !named(name, said).is_empty()) {
        return Ok(());
    }
    let (message, field) = split(name);
    let mut choices = std::collections::BTreeSet::new();
    for said in all.iter().filter(|said| is_message(message, said)) {
        said.message.tree.walk(&mut |path, _| choices.extend(path.0.last().map(|last| &*last.name).map(str::to_owned)));
    }
    match field.filter(|_| !choices.is_empty()) {
        Some(field) => {
            Err((format!("`{message}` has no field `{field}`"), suggest(field, choices.iter().map(|name| &**name))))
        }
        None => {
            choices.extend(all.iter().map(|said| said.message.name.to_string()));
            Err((format!("{who} sends no message `{message}`"), suggest(message, choices.iter().map(|name| &**name))))
        }
    }
}

/// Each place where the target gives the value, with the recorded value there.
fn sources(declared: &campaign::Binding, conversation: &Conversation) -> Vec<(Binding, Value)> {
    let mut sources = Vec::new();
    for (from_step, said) in conversation.replies() {
        for from in named(&declared.from, said) {
            let (pattern, recode) = (declared.pattern.clone(), declared.recode.clone());
            let binding = Binding { from_step, from, pattern, recode, to: Vec::new() };
            sources.extend(binding.read(&said.message, &said.bytes).map(|value| (binding, value)));
        }
    }
    sources
}

/// Gives each field that carries a recorded value to the last source of that value before it.
fn carry(declared: &campaign::Binding, conversation: &Conversation, sources: &mut [(Binding, Value)]) {
    for (step, said) in conversation.sent() {
        let allowed: Vec<Path> = declared.to.iter().flat_map(|to| named(to, said)).collect();
        said.message.tree.walk(&mut |path, node| {
            let asked = allowed.iter().any(|allowed| path.starts_with(allowed));
            if node.field.role.is_derived() || !(asked || declared.to.is_empty()) {
                return;
            }
            let carries = |(binding, value): &&mut (Binding, Value)| {
                let text = spell(value).unwrap_or_default();
                let telling = asked || text.len() >= SHORTEST_PART || spell(&node.value) == Some(text);
                binding.from_step < step && telling && rebind(&node.value, value, value).is_some()
            };
            if let Some((binding, _)) = sources.iter_mut().rev().find(carries) {
                binding.to.push((step, path.clone()));
            }
        });
    }
}
