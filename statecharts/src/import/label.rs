//! The text that UML tools put on a transition: `event(arguments) [guard] / effect`.

use crate::duration;
use midfuzz_core::chart::{Guard, StateKind, Transition, Trigger};

/// On one line, with single spaces.
pub(super) fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A time after `after`, and otherwise the event of that name.
pub(super) fn trigger(text: &str) -> Option<Trigger> {
    let name = tidy(text.split('(').next().unwrap_or_default());
    let is_timed = ["after", "tm"].iter().any(|word| text.trim_start().to_lowercase().starts_with(word));
    match time(text).filter(|_| is_timed) {
        Some(micros) => Some(Trigger::After(micros)),
        None => (!name.is_empty()).then(|| Trigger::Event(name.into())),
    }
}

/// The microseconds in `after(5 s)` or `5 s`. A bare number is milliseconds.
pub(super) fn time(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let text =
        text.strip_prefix("after").or(text.strip_prefix("tm")).unwrap_or(&text).trim_matches(['(', ')', ':', ' ']);
    duration::parse(text).or_else(|| duration::parse(&format!("{text}ms")))
}

pub(super) fn guard(text: &str) -> Option<Guard> {
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text).trim();
    match text.to_lowercase().as_str() {
        "" => None,
        "else" | "otherwise" => Some(Guard::Else),
        _ => Some(Guard::Expression(text.to_owned())),
    }
}

/// Fills what `transition` lacks from its label. Out of a choice, a bare word is the guard; out of any other
/// pseudostate, it is only a name.
pub(super) fn apply(label: &str, source: StateKind, transition: &mut Transition) {
    let mut depth = 0;
    let slash = label.find(|c| {
        depth += i32::from(c == '[' || c == '(') - i32::from(c == ']' || c == ')');
        c == '/' && depth <= 0
    });
    let (head, effect) = slash.map_or((label, ""), |at| (&label[..at], label[at + 1..].trim()));
    let (events, condition) = head.split_at(head.find('[').unwrap_or(head.len()));
    let branches = matches!(source, StateKind::Choice | StateKind::Junction);
    if !source.is_pseudo() && transition.triggers.is_empty() {
        let events = if events.contains('(') { vec![events] } else { events.split(',').collect() };
        transition.triggers.extend(events.into_iter().filter_map(trigger));
    }
    transition.guard = transition.guard.take().or(guard(condition)).or_else(|| guard(events).filter(|_| branches));
    transition.effects.extend((transition.effects.is_empty() && !effect.is_empty()).then(|| effect.to_owned()));
}

/// In UML, a state's transition with no trigger is taken when the state is complete.
pub(super) fn complete(source: StateKind, transition: &mut Transition) {
    if transition.triggers.is_empty() && !source.is_pseudo() {
        transition.triggers.push(Trigger::Done);
    }
}
