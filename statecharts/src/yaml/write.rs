//! Models as YAML that a person can edit: a block for each state, and a line for each transition.

use super::{KINDS, MARKS, spelling};
use crate::duration;
use crate::script::quoted;
use midfuzz_core::chart::{Guard, Literal, Model, Pattern, StateKind, Transition, Trigger};
use midfuzz_core::text::{escape, inert};
use midfuzz_core::{Name, Side};

/// Keys with their values, as YAML.
#[derive(Default)]
struct Keys(Vec<(&'static str, String)>);

struct Writer<'a> {
    model: &'a Model,
    /// For each state, and last for the top.
    children: Vec<Vec<usize>>,
    exits: Vec<Vec<&'a Transition>>,
    lines: Vec<String>,
}

pub(crate) fn write(machines: &[Model]) -> String {
    let mut text = String::new();
    for (model, nth) in machines.iter().zip(0..) {
        text += if nth == 1 { "machines:\n" } else { "" };
        for (line, at) in Writer::new(model).machine().iter().zip(0..) {
            let margin = if nth == 0 { "" } else { ["  - ", "    "][at.min(1)] };
            text += &format!("{margin}{line}\n");
        }
    }
    text
}

impl<'a> Writer<'a> {
    fn new(model: &'a Model) -> Writer<'a> {
        let top = model.states.len();
        let (mut children, mut exits) = (vec![Vec::new(); top + 1], vec![Vec::new(); top + 1]);
        model.states.iter().zip(0..).for_each(|(state, at)| children[state.parent.unwrap_or(top)].push(at));
        model.transitions.iter().for_each(|transition| exits[transition.source.unwrap_or(top)].push(transition));
        Writer { model, children, exits, lines: Vec::new() }
    }

    fn machine(mut self) -> Vec<String> {
        let (model, mut keys) = (self.model, Keys::default());
        keys.words("name", &model.name);
        keys.flag("loose", model.loose);
        keys.flag("case_sensitive", model.case_sensitive);
        keys.words("initial", self.names(&model.initial));
        self.block("", keys);
        self.section(
            "",
            "variables",
            model.variables.iter().map(|it| format!("{}: {}", word(&it.name), word(&it.value))),
        );
        let mut keys = Keys::default();
        keys.words("entry", &model.entry);
        self.block("", keys);
        self.lines.extend(model.states.is_empty().then(|| "states: {}".into()));
        self.states("", model.states.len());
        self.transitions("", model.states.len());
        let aliases =
            model.aliases.iter().map(|alias| item("event", std::slice::from_ref(&alias.event), &alias.pattern));
        self.section("", "triggers", aliases);
        let accepted =
            model.accepted.iter().map(|it| item("request", &it.requests, &Pattern { by: None, ..it.reply.clone() }));
        self.section("", "accepted", accepted);
        let properties = model.properties.iter().map(|it| format!("{}: {}", word(&it.name), word(&it.formula)));
        self.section("", "properties", properties);
        self.lines
    }

    fn states(&mut self, margin: &str, of: usize) {
        let (children, inner) = (std::mem::take(&mut self.children[of]), format!("{margin}    "));
        self.lines.extend((!children.is_empty()).then(|| format!("{margin}states:")));
        for at in children {
            let (state, mut keys) = (&self.model.states[at], Keys::default());
            keys.flag("final", state.kind == StateKind::Final);
            let has_kind = !matches!(state.kind, StateKind::Simple | StateKind::Final);
            keys.words("kind", has_kind.then(|| spelling(&KINDS, state.kind)));
            keys.flag("region", state.region);
            keys.words("machine", &state.machine);
            keys.words("point", &state.point);
            keys.words("mark", state.mark.map(|mark| spelling(&MARKS, mark)));
            keys.words("initial", self.names(&state.initial));
            keys.words("entry", &state.entry);
            keys.words("exit", &state.exit);
            keys.words("defer", &state.defer);
            if self.children[at].is_empty() && self.exits[at].is_empty() {
                self.lines.push(format!("{margin}  {}: {}", word(&state.name), keys.flow()));
                continue;
            }
            self.lines.push(format!("{margin}  {}:", word(&state.name)));
            self.block(&inner, keys);
            self.transitions(&inner, at);
            self.states(&inner, at);
        }
    }

    fn transitions(&mut self, margin: &str, of: usize) {
        let lines: Vec<String> = self.exits[of].iter().flat_map(|transition| self.transition(transition)).collect();
        self.section(margin, "transitions", lines.into_iter());
    }

    /// One line, unless its messages come from different sides.
    fn transition(&self, transition: &Transition) -> Vec<String> {
        let (mut sides, mut events, mut times) = (Vec::<(Option<Side>, Vec<&str>)>::new(), Vec::new(), Vec::new());
        for trigger in &transition.triggers {
            match trigger {
                Trigger::Message { name, by } => match sides.iter_mut().find(|(side, _)| side == by) {
                    Some((_, names)) => names.push(name.as_deref().unwrap_or("*")),
                    None => sides.push((*by, vec![name.as_deref().unwrap_or("*")])),
                },
                Trigger::Event(event) => events.push(event),
                Trigger::After(micros) => times.push(duration::write(*micros)),
                _ => {}
            }
        }
        sides.extend(sides.is_empty().then_some((None, Vec::new())));
        let is_on_the_way = transition.source.is_some_and(|source| self.model.states[source].kind.is_pseudo());
        let line = |((by, names), nth): ((Option<Side>, Vec<&str>), usize)| {
            let (mut keys, mut guard) = (Keys::default(), Keys::default());
            guard.guard(transition.guard.as_ref());
            keys.words("message", names);
            keys.words("by", by.map(|by| by.to_string()));
            if nth == 0 {
                keys.words("event", &events);
                keys.words("after", &times);
                keys.flag("done", transition.triggers.contains(&Trigger::Done));
            }
            keys.flag("always", keys.0.is_empty() && !is_on_the_way && guard.0.iter().all(|(key, _)| *key != "if"));
            keys.0.extend(guard.0);
            keys.words("to", self.names(&transition.targets));
            keys.flag("internal", transition.internal);
            keys.words("do", &transition.effects);
            format!("- {}", keys.flow())
        };
        sides.into_iter().zip(0..).map(line).collect()
    }

    fn names(&self, states: &[usize]) -> Vec<&'a str> {
        states.iter().map(|&state| &*self.model.states[state].name).collect()
    }

    fn block(&mut self, margin: &str, keys: Keys) {
        self.lines.extend(keys.0.iter().map(|(key, value)| format!("{margin}{key}: {value}")));
    }

    fn section(&mut self, margin: &str, key: &str, lines: impl ExactSizeIterator<Item = String>) {
        self.lines.extend((lines.len() > 0).then(|| format!("{margin}{key}:")));
        self.lines.extend(lines.map(|line| format!("{margin}  {line}")));
    }
}

/// An item of `triggers` or `accepted`.
fn item(key: &'static str, names: &[Name], pattern: &Pattern) -> String {
    let mut keys = Keys::default();
    keys.words(key, names);
    keys.words("message", pattern.names.iter().map(|name| &**name).chain(pattern.names.is_empty().then_some("*")));
    keys.words("by", pattern.by.map(|by| by.to_string()));
    keys.guard(pattern.guard.as_ref());
    format!("- {}", keys.flow())
}

impl Keys {
    fn flag(&mut self, key: &'static str, on: bool) {
        self.0.extend(on.then(|| (key, "true".into())));
    }

    fn words(&mut self, key: &'static str, items: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.extend(words(items).map(|value| (key, value)));
    }

    /// What `when` and one `unless` cannot say goes into `if`.
    fn guard(&mut self, guard: Option<&Guard>) {
        let (mut when, mut unless, mut rest) = (Vec::new(), None, Vec::new());
        for part in guard.map(parts).unwrap_or_default() {
            match part {
                Guard::Field { .. } if conditions(&[&when[..], &[part]].concat()).is_some() => when.push(part),
                Guard::Not(inner) if unless.is_none() && conditions(&parts(inner)).is_some() => {
                    unless = conditions(&parts(inner));
                }
                _ => rest.push(part.clone()),
            }
        }
        self.0.extend(conditions(&when).map(|when| ("when", when)));
        self.0.extend(unless.map(|unless| ("unless", unless)));
        match &rest[..] {
            [] => {}
            [Guard::Else] => self.words("if", ["else"]),
            [only] => self.words("if", [expression(only)]),
            _ => self.words("if", [expression(&Guard::All(rest))]),
        }
    }

    fn flow(&self) -> String {
        format!("{{{}}}", self.0.iter().map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>().join(", "))
    }
}

fn parts(guard: &Guard) -> Vec<&Guard> {
    if let Guard::All(guards) = guard { guards.iter().flat_map(parts).collect() } else { vec![guard] }
}

/// `None` unless they are conditions on different fields.
fn conditions(guards: &[&Guard]) -> Option<String> {
    let (mut paths, mut pairs) = (Vec::new(), Vec::new());
    for guard in guards {
        let Guard::Field { path, values } = guard else { return None };
        paths.push(Some(path).filter(|path| !paths.contains(path))?);
        pairs.push(format!("{}: {}", word(&field(path)), words(values.iter().map(spelled))?));
    }
    (!pairs.is_empty()).then(|| format!("{{{}}}", pairs.join(", ")))
}

pub(crate) fn field(path: &[(Name, Option<u32>)]) -> String {
    let segment = |(name, index): &(Name, Option<u32>)| index.map_or(name.to_string(), |at| format!("{name}[{at}]"));
    path.iter().map(segment).collect::<Vec<_>>().join(".")
}

fn spelled(literal: &Literal) -> String {
    literal.number.filter(|_| literal.bytes.is_empty()).map_or_else(|| escape(&literal.bytes), |it| it.to_string())
}

/// Any guard, in the language of `if`.
fn expression(guard: &Guard) -> String {
    match guard {
        Guard::Expression(text) => text.clone(),
        Guard::Field { path, values } => {
            let value = |it: &Literal| {
                it.number.map_or_else(|| quoted(&String::from_utf8_lossy(&it.bytes)), |it| it.to_string())
            };
            values.iter().map(|it| format!("message.{} == {}", field(path), value(it))).collect::<Vec<_>>().join(" || ")
        }
        Guard::Not(guard) => format!("!({})", expression(guard)),
        Guard::All(guards) if !guards.is_empty() => {
            guards.iter().map(|guard| format!("({})", expression(guard))).collect::<Vec<_>>().join(" && ")
        }
        _ => "true".into(),
    }
}

fn words(items: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut items: Vec<String> = items.into_iter().map(|item| word(item.as_ref())).collect();
    if items.len() > 1 { Some(format!("[{}]", items.join(", "))) } else { items.pop() }
}

/// `text` as a scalar, with quotes unless it is plainly a word or a number.
fn word(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c))
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null");
    let is_odd = |c: char| c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
    if is_plain {
        text.to_owned()
    } else if !text.contains(is_odd) && !text.contains('\'') && inert(text) == text {
        format!("'{text}'")
    } else {
        let letter = |c: char| match c {
            '"' | '\\' | '\n' | '\t' => c.escape_default().to_string(),
            c if is_odd(c) || inert(&c.to_string()).len() > c.len_utf8() => format!("\\u{:04x}", u32::from(c)),
            c => c.to_string(),
        };
        format!("\"{}\"", text.chars().map(letter).collect::<String>())
    }
}
