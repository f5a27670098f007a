//! An LTL formula with its atoms looked up in a chart, and whether every run of the chart meets it.

use super::Asked;
use super::automaton::Automaton;
use super::ltl::{self, AtomKind, Fault, Formula};
use super::space::Space;
use super::temporal::{self, Run, Search};
use crate::machine::{Configuration, Event, Machine};
use crate::script::{self, Expr, FieldPath, Host, Interpreter, Owner, Scope, Value};
use midfuzz_core::text::suggest;
use midfuzz_core::{Name, Side};

pub(super) struct Property {
    pub name: Name,
    pub text: String,
    pub formula: Formula,
    pub atoms: Vec<Fact>,
}

pub(super) enum Fact {
    /// The last step took this message.
    Message(Name, Option<Side>),
    /// On the active states and the variables.
    Condition(Expr),
}

impl Fact {
    pub(super) fn is_about(&self, event: &Event) -> bool {
        let (Fact::Message(wanted, side), Event::Message { name, by }) = (self, event) else { return false };
        wanted == name && side.is_none_or(|side| *by == Some(side))
    }
}

/// The machine's events, with a side for each message whose side a property asks for.
pub(super) fn events(machine: &Machine, asked: &[Asked]) -> Vec<Event> {
    let facts =
        || asked.iter().flat_map(|it| if let Asked::Property(property) = it { &property.atoms[..] } else { &[] });
    let sided = |event: Event| match event {
        Event::Message { name, by: None }
            if facts().any(|fact| matches!(fact, Fact::Message(it, Some(_)) if *it == name)) =>
        {
            [Side::Client, Side::Server].map(|side| Event::Message { name: name.clone(), by: Some(side) }).into()
        }
        event => vec![event],
    };
    machine.events().into_iter().flat_map(sided).collect()
}

impl Property {
    pub(super) fn new(machine: &Machine, name: Name, text: &str) -> Result<Property, Fault> {
        let (formula, atoms) = ltl::parse(text)?;
        let fact = |atom: ltl::Atom| {
            look_up(machine, atom.kind, &atom.text).map_err(|message| Fault { span: atom.span, message })
        };
        Ok(Property { name, text: text.into(), formula, atoms: atoms.into_iter().map(fact).collect::<Result<_, _>>()? })
    }

    /// A run on which it fails; or why that cannot be told.
    pub(super) fn refute(&self, space: &Space, limit: u32) -> Result<Search<Run>, String> {
        let automaton = Automaton::refuting(&self.formula).ok_or("the formula is too large")?;
        let mut at_node = vec![0u64; space.graph.len() as usize];
        for (bit, fact) in self.atoms.iter().enumerate() {
            let Fact::Condition(expr) = fact else { continue };
            for (node, letter) in (0..).zip(&mut at_node) {
                let Some(at) = space.configuration(node) else { continue };
                let holds = holds(expr, at).ok_or("it reads a variable whose value the chart alone does not tell")?;
                *letter |= u64::from(holds) << bit;
            }
        }
        let about = |event: usize| {
            (0..).zip(&self.atoms).map(|(bit, it)| u64::from(it.is_about(&space.events[event])) << bit).sum()
        };
        let on_label: Vec<u64> = space.labels().map(|label| label.event.map_or(0, about)).collect();
        let letter =
            |node: u32, label: Option<u32>| at_node[node as usize] | label.map_or(0, |it| on_label[it as usize]);
        Ok(temporal::accepted(&space.graph, &automaton, letter, limit.saturating_mul(4)))
    }
}

fn look_up(machine: &Machine, kind: AtomKind, text: &str) -> Result<Fact, String> {
    let states = machine.model.states.iter().enumerate().filter(|(_, state)| !state.kind.is_pseudo());
    let states = states.map(|(at, state)| (state.name.clone(), Fact::Condition(Expr::In(at))));
    let variables = (0..).zip(&machine.variables).map(|(at, name)| (name.clone(), Fact::Condition(Expr::Variable(at))));
    let mut messages: Vec<Name> = Vec::new();
    for event in machine.events() {
        if let Event::Message { name, .. } = event
            && !messages.contains(&name)
        {
            messages.push(name);
        }
    }
    let by = if let AtomKind::MessageBy(side) = kind { Some(side) } else { None };
    let messages = messages.into_iter().map(|name| (name.clone(), Fact::Message(name, by)));
    let (what, known): (_, Vec<(Name, Fact)>) = match kind {
        AtomKind::Condition => return condition(machine, text),
        AtomKind::Name => ("state, message or variable", states.chain(messages).chain(variables).collect()),
        AtomKind::State => ("state", states.collect()),
        AtomKind::Message | AtomKind::MessageBy(_) => ("message", messages.collect()),
    };
    let is_exact = known.iter().any(|(name, _)| **name == *text);
    let help = suggest(text, known.iter().map(|(name, _)| &**name));
    let fits = |name: &str| if is_exact { name == text } else { name.to_lowercase() == text.to_lowercase() };
    let mut found = known.into_iter().filter(|(name, _)| fits(name));
    match (found.next(), found.next()) {
        (Some((_, fact)), None) => Ok(fact),
        (None, _) => Err(format!("the chart has no {what} `{text}` ({help})")),
        _ => Err(format!(
            "`{text}` names more than one thing: write `in({text})` for a state, `on({text})` for a message, or \
             `{{{text}}}` for a variable"
        )),
    }
}

fn condition(machine: &Machine, text: &str) -> Result<Fact, String> {
    let mut scope = Scope::new(machine.model.states.iter().map(|state| &state.name));
    machine.variables.iter().for_each(|name| _ = scope.declare(name));
    let parsed = scope.expression(text);
    if let Some(name) = parsed.stranger.or_else(|| scope.variables.get(machine.variables.len()).cloned()) {
        let help = suggest(&name, machine.variables.iter().map(|name| &**name));
        return Err(format!("the chart has no variable `{name}` ({help})"));
    }
    parsed.foreign.map_or(Ok(Fact::Condition(parsed.expr)), |why| Err(format!("`{text}` cannot be evaluated: {why}")))
}

/// `None` if it is unknown.
fn holds(expr: &Expr, at: &Configuration) -> Option<bool> {
    if let Expr::In(state) = expr {
        return Some(at.is_active(*state));
    }
    let mut view = View { at, values: at.values.clone(), work: 0, guessed: false };
    let value = Interpreter(&mut view).eval(expr);
    value.map_or(Some(false), |value| value.truth()).filter(|_| !view.guessed)
}

/// A configuration as an expression sees it, with no message.
struct View<'a> {
    at: &'a Configuration,
    values: Box<[Value]>,
    work: usize,
    guessed: bool,
}

impl Host for View<'_> {
    fn variables(&mut self) -> &mut [Value] {
        &mut self.values
    }

    fn is_active(&self, state: usize) -> bool {
        self.at.is_active(state)
    }

    fn event_name(&self) -> Value {
        Value::Unknown
    }

    fn field(&self, _: &FieldPath, _: Owner) -> Result<Value, script::Fault> {
        Ok(Value::Unknown)
    }

    fn field_is(&self, _: &FieldPath, _: Owner, _: &Value) -> bool {
        false
    }

    fn guess(&mut self) -> bool {
        self.guessed = true;
        true
    }

    fn act(&mut self, _: &str, _: Vec<Value>) -> Result<(), script::Fault> {
        Err(script::Fault)
    }

    fn spend(&mut self, work: usize) -> Result<(), script::Fault> {
        self.work += work;
        if self.work < 100_000 { Ok(()) } else { Err(script::Fault) }
    }
}
