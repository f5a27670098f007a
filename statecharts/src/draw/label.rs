//! The words in a figure: transitions as UML writes them, `side: triggers [guard] / effects`, in short safe lines.

use super::Decoration;
use crate::duration;
use midfuzz_core::Side;
use midfuzz_core::chart::{Guard, Transition, Trigger};
use midfuzz_core::text::{escape, inert};
use std::collections::HashMap;

/// Characters in a line, and in a name, guard or script.
const LINE: usize = 38;
const LONGEST: usize = 96;

/// It has no control character.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Line {
    pub text: String,
    pub class: String,
}

/// A text of the user's on one line, cut short if it is long.
pub(super) fn plain(text: &str) -> String {
    let text =
        inert(&text.split_whitespace().collect::<Vec<_>>().join(" ")).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

/// `text` is plain. Lines after the first are indented.
pub(super) fn wrapped(text: &str, class: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut() {
            Some(line) if line.text.chars().count() + word.chars().count() < LINE => line.text += &format!(" {word}"),
            last => {
                let indent = if last.is_some() { "  " } else { "" };
                lines.push(Line { text: format!("{indent}{word}"), class: class.into() });
            }
        }
    }
    lines
}

/// Transitions that differ only in their triggers share a label.
pub(super) fn transitions(all: &[(&Transition, Decoration)]) -> Vec<Line> {
    let (mut labels, mut index) = (Vec::new(), HashMap::new());
    for (transition, Decoration { class, caption }) in all {
        let guard = transition.guard.as_ref().map(|guard| format!(" [{}]", plain(&condition(guard))));
        let effects = (!transition.effects.is_empty()).then(|| format!(" / {}", plain(&transition.effects.join("; "))));
        let rest = format!("{}{} {}", guard.unwrap_or_default(), effects.unwrap_or_default(), plain(caption));
        let triggers = transition.triggers.iter().map(trigger);
        for (side, name) in triggers.chain(transition.triggers.is_empty().then(Default::default)) {
            let at = *index.entry((side, rest.clone(), class, name.is_empty())).or_insert_with(|| {
                labels.push((side, Vec::new(), rest.clone(), class));
                labels.len() - 1
            });
            labels[at].1.extend(Some(name).filter(|name| !name.is_empty()));
        }
    }
    let lines = |(side, names, rest, class): (Option<Side>, Vec<String>, String, &String)| {
        let side = side.map(|side| format!("{side}: ")).unwrap_or_default();
        wrapped(&format!("{side}{}{rest}", names.join(", ")), &plain(class))
    };
    labels.into_iter().flat_map(lines).collect()
}

fn trigger(trigger: &Trigger) -> (Option<Side>, String) {
    match trigger {
        Trigger::Message { name, by } => (*by, plain(name.as_deref().unwrap_or("*"))),
        Trigger::Event(name) => (None, plain(name)),
        Trigger::After(delay) => (None, format!("after {}", duration::write(*delay))),
        _ => (None, String::new()),
    }
}

fn condition(guard: &Guard) -> String {
    let field = |guard: &Guard, sign: &str| {
        let Guard::Field { path, values } = guard else { return None };
        let values: Vec<String> = values.iter().map(|value| escape(&value.bytes)).collect();
        Some(format!("{} {sign} {}", crate::yaml::field(path), values.join(" | ")))
    };
    match guard {
        Guard::Not(inner) => match &**inner {
            Guard::All(only) if only.len() == 1 => condition(&Guard::Not(only[0].clone().into())),
            inner => field(inner, "≠").unwrap_or_else(|| format!("not ({})", condition(inner))),
        },
        Guard::All(guards) => guards.iter().map(condition).collect::<Vec<_>>().join(" and "),
        Guard::Expression(text) => text.clone(),
        _ => field(guard, "=").unwrap_or("else".into()),
    }
}
