//! A chart in Promela. The export holds the chart's hierarchy, guards and scripts, and the rules of a step written anew
//! in Promela. It runs no step here, so spin's answer is a second opinion on both the machine and the checker.

mod claims;
mod rules;
mod script;
mod tables;

use super::unknown::{self, Test};
use super::{Asked, progress, property};
use crate::machine::{Event, MAX_WAYS, Machine};
use claims::Claims;
use midfuzz_core::chart::StateKind;
use rules::Rules;
use script::Scripts;
use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

/// States and transitions together. Their numbers must fit Promela's `short`.
const MAX_PARTS: usize = 5000;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Export {
    pub text: String,
    /// What it leaves out.
    pub notes: Vec<String>,
}

/// Identifiers, all different.
struct Names {
    states: Vec<String>,
    variables: Vec<String>,
    events: Vec<String>,
}

fn identifier(name: &str) -> String {
    name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// Spin passes the file through the C preprocessor, where a backslash could join the next line to a comment.
fn comment(text: &str) -> String {
    text.chars().take(100).map(|c| if c.is_ascii_graphic() && !"\\?".contains(c) { c } else { ' ' }).collect()
}

/// Joins expressions, leaving out those that change nothing.
fn joined(parts: impl IntoIterator<Item = String>, sign: &str, neutral: &str, decisive: &str) -> String {
    let parts: Vec<String> = parts.into_iter().filter(|part| part != neutral).collect();
    match &parts[..] {
        _ if parts.iter().any(|part| part == decisive) => decisive.into(),
        [] => neutral.into(),
        [only] => only.clone(),
        _ => format!("({})", parts.join(sign)),
    }
}

fn all(parts: impl IntoIterator<Item = String>) -> String {
    joined(parts, " && ", "1", "0")
}

fn any(parts: impl IntoIterator<Item = String>) -> String {
    joined(parts, " || ", "0", "1")
}

impl Names {
    fn new(machine: &Machine, events: &[Event]) -> Names {
        let mut taken = HashSet::new();
        let mut name = |prefix: &str, name: &str| {
            let mut name = format!("{prefix}_{}", identifier(name));
            while !taken.insert(name.clone()) {
                name = format!("{name}_{}", taken.len());
            }
            name
        };
        let states = machine.model.states.iter().map(|state| name("st", &state.name)).collect();
        let variables = machine.variables.iter().map(|variable| name("var", variable)).collect();
        let event = |event: &Event| match event {
            Event::Message { name: own, by } => {
                name(&by.map_or("either".into(), |by| by.to_string()), if &**own == "*" { "other" } else { own })
            }
            Event::Timeout(transition) => format!("TIMEOUT + {transition}"),
            Event::Delayed => "NONE".into(),
        };
        Names { states, variables, events: events.iter().map(event).collect() }
    }
}

pub(super) fn export(machine: &Machine, asked: &[Asked]) -> Result<Export, String> {
    let events = property::events(machine, asked);
    if machine.top() + machine.edges.len() + events.len() > MAX_PARTS {
        return Err(format!("it has over {MAX_PARTS} states, transitions and messages"));
    }
    let names = Names::new(machine, &events);
    let (scripts, (raised, open_atoms, ways)) = (Scripts::new(machine, &names), Default::default());
    let mut rules = Rules { machine, names: &names, scripts, events: &events, raised, open_atoms, ways };
    // The scripts come first, since they tell which events are raised.
    let (actions, claims) = (actions(&mut rules)?, Claims::new(&rules, asked)?);
    let parts = [
        "// A statechart, written by midfuzz. To check one of the claims at the end:\n\
         //   spin -a FILE && cc -O2 -o pan pan.c && ./pan -a -m1000000 -N CLAIM\n"
            .into(),
        declarations(&rules, &claims),
        include_str!("prelude.pml").into(),
        tables::write(machine),
        actions,
        readiness(&rules),
        include_str!("runtime.pml").into(),
        process(&rules, &claims)?,
        claims.text,
    ];
    if rules.is_too_branched() {
        return Err("there are too many ways through its junctions".into());
    }
    let lost = machine.variables.iter().zip(&rules.scripts.is_kept).filter(|(_, is_kept)| !**is_kept);
    let note = |(name, _)| {
        format!("`{name}` may hold more than whole numbers and truth values, so guards on it go either way")
    };
    Ok(Export { text: parts.join("\n"), notes: lost.map(note).collect() })
}

fn declarations(rules: &Rules, claims: &Claims) -> String {
    let (machine, names, mut text) = (rules.machine, rules.names, String::new());
    for (at, name) in names.states.iter().enumerate() {
        _ = writeln!(text, "#define {name} {at}");
    }
    for (at, name) in
        names.events.iter().enumerate().filter(|(at, _)| matches!(rules.events[*at], Event::Message { .. }))
    {
        _ = writeln!(text, "#define {name} {}", at + 1);
    }
    for (at, name) in rules.raised.iter().enumerate() {
        _ = writeln!(text, "// RAISED + {at} is {}", comment(name));
    }
    let deferred = if machine.model.states.iter().any(|state| !state.defer.is_empty()) { 64 } else { 0 };
    _ = writeln!(text, "#define TOP {}\n#define TRANSITIONS {}", machine.top(), machine.edges.len().max(1));
    _ = writeln!(text, "#define MESSAGES {}\n#define DEFERRED {deferred}\n", rules.events.len());
    for (name, _) in names.variables.iter().zip(&rules.scripts.is_kept).filter(|(_, is_kept)| **is_kept) {
        _ = writeln!(text, "int {name};");
    }
    _ = writeln!(text, "bit answer[{}];  // to the conditions that may go either way", machine.atoms.len().max(1));
    _ = writeln!(text, "bit fact[{}];  // what the claims read", claims.facts.len().max(1));
    text
}

fn actions(rules: &mut Rules) -> Result<String, String> {
    let (machine, mut tasks) = (rules.machine, vec![("ENTER + TOP".to_owned(), rules.entering(rules.machine.top())?)]);
    for (state, name) in rules.names.states.iter().enumerate() {
        tasks.extend([
            (format!("ENTER + {name}"), rules.entering(state)?),
            (format!("LEAVE + {name}"), rules.leaving(state)?),
        ]);
    }
    for (at, edge) in machine.edges.iter().enumerate() {
        tasks.push((format!("EFFECT + {at}"), rules.statements(&edge.effects)?));
    }
    let busy = tasks.iter().filter(|(_, statements)| !statements.is_empty());
    let branches: String =
        busy.map(|(task, statements)| format!("  :: what == {task} -> {}\n", statements.join("; "))).collect();
    Ok(format!("inline act(what) {{\n  if\n{branches}  :: else\n  fi\n}}\n"))
}

fn defers(rules: &Rules) -> String {
    any(rules.machine.model.states.iter().enumerate().map(|(at, state)| {
        let causes = state.defer.iter().flat_map(|event| {
            let is_deferred =
                |it: &Event| matches!(it, Event::Message { name, .. } if rules.is_deferred_as(event, name));
            let messages = rules.events.iter().zip(&rules.names.events).filter(move |(it, _)| is_deferred(it));
            messages.map(|(_, name)| name.clone()).chain(rules.raised_as(event))
        });
        all([rules.on(at), any(causes.map(|cause| format!("c == {cause}")))])
    }))
}

fn readiness(rules: &Rules) -> String {
    let (machine, answer) = (rules.machine, &|atom: usize| format!("answer[{atom}]"));
    let mut text =
        format!("#define ENDED {}\n#define DEFERS(c) {}\n\ninline weigh() {{\n", rules.has_ended(), defers(rules));
    for (at, transition) in machine.model.transitions.iter().enumerate() {
        let outer = rules.events.iter().zip(&rules.names.events).map(|(event, name)| match event {
            Event::Timeout(own) if *own == at => format!("cause == {name}"),
            _ => all([format!("cause == {name}"), rules.is_triggered_by(at, event, answer)]),
        });
        let causes = any(outer.chain(rules.inner_causes(at).iter().map(|cause| format!("cause == {cause}"))));
        let name = |state: &usize| &*rules.names.states[*state];
        let targets: Vec<&str> = transition.targets.iter().map(name).collect();
        let ends = format!("{} to [{}]", transition.source.as_ref().map_or("any state", name), targets.join(", "));
        _ = writeln!(text, "  ready[{at}] = {};  // {ends}", all([causes, rules.is_open(at, &[], answer)]));
        if !machine.edges[at].along.is_empty() {
            _ = writeln!(text, "  allowed[{at}] = {};", rules.allows(at, answer));
        }
    }
    for junction in (0..machine.top()).filter(|&state| machine.kind(state) == StateKind::Junction) {
        _ = writeln!(text, "  way[{}] = {};", rules.names.states[junction], rules.way(junction, answer));
    }
    text + "  skip\n}\n"
}

/// When the chart can take an event; with none, when it starts.
fn can_take(rules: &Rules, event: Option<usize>, answer: rules::Answer) -> String {
    let (machine, Some(event)) = (rules.machine, event) else { return "age == 0".into() };
    let source = |transition: usize| machine.model.transitions[transition].source.unwrap_or(machine.top());
    let can = match &rules.events[event] {
        Event::Timeout(own) => {
            // Its guard is read within the step, so its conditions need answers too.
            rules.is_open(*own, &[], answer);
            let rank = |transition: usize| rules.delay(transition).map(|delay| (delay, transition));
            let sooner =
                machine.vertices[source(*own)].exits.iter().filter(|&&it| rank(it).is_some() && rank(it) < rank(*own));
            all([format!("armed[{own}]")].into_iter().chain(sooner.map(|sooner| format!("!armed[{sooner}]"))))
        }
        message => {
            let ready = (0..machine.edges.len()).map(|at| match rules.is_triggered_by(at, message, answer) {
                never if never == "0" => never,
                triggered => all([rules.on(source(at)), triggered, rules.is_open(at, &[], answer)]),
            });
            let has_defers = machine.model.states.iter().any(|state| !state.defer.is_empty());
            any(ready.chain(has_defers.then(|| format!("DEFERS({})", rules.names.events[event]))))
        }
    };
    all(["RUNNING".into(), can])
}

/// The conditions that may go either way and that a step may meet after its first transitions.
fn inner_atoms(rules: &Rules) -> BTreeSet<usize> {
    let machine = rules.machine;
    let has_defers = machine.model.states.iter().any(|state| !state.defer.is_empty());
    // The readiness of all transitions has been written by now, so every open atom is noted.
    let every = rules.open_atoms.take();
    let is_inner = |&at: &usize| !rules.inner_causes(at).is_empty() || !machine.edges[at].along.is_empty();
    (0..machine.edges.len()).filter(is_inner).for_each(|at| _ = rules.is_open(at, &[], &|_| "1".into()));
    let inner = rules.open_atoms.take();
    if has_defers { every } else { inner }
}

/// The one process: it picks something that the chart can take, with answers for its conditions, and makes the step.
fn process(rules: &Rules, claims: &Claims) -> Result<String, String> {
    let (machine, inner) = (rules.machine, inner_atoms(rules));
    let tests: Vec<Test> = machine.atoms.iter().map(Test::of).collect();
    let mut text = String::from(
        "#define RUNNING (age > 0 && !runaway && !ENDED)\n\nactive proctype chart() {\n  do\n  :: atomic {\n    if\n",
    );
    for event in [None].into_iter().chain((0..rules.events.len()).map(Some)) {
        can_take(rules, event, &|_| "1".into());
        let atoms: Vec<usize> = rules.open_atoms.take().union(&inner).copied().collect();
        let ways = unknown::ways(&[], &atoms.iter().map(|&atom| &tests[atom]).collect::<Vec<_>>(), MAX_WAYS);
        for way in ways.ok_or(format!("one step can go more than {MAX_WAYS} ways"))? {
            let holding: Vec<usize> =
                atoms.iter().zip(way).filter(|(_, holds)| *holds).map(|(atom, _)| *atom).collect();
            let can = can_take(rules, event, &|atom| u8::from(holding.contains(&atom)).to_string());
            let mut statements =
                vec![format!("event = {}", event.map_or("NOTHING", |event| &rules.names.events[event]))];
            statements.extend(holding.iter().map(|atom| format!("answer[{atom}] = 1")));
            if let Some(Event::Timeout(transition)) = event.map(|event| &rules.events[event]) {
                statements.push(format!("armed[{transition}] = 0"));
            }
            if can != "0" {
                _ = writeln!(text, "    :: {can} -> {}", statements.join("; "));
            }
        }
        rules.open_atoms.take();
    }
    let is_state = |state: usize| !machine.model.states[state].region;
    let is_atomic =
        |state: usize| !machine.vertices[state].inside.clone().any(|it| is_state(it) && !machine.kind(it).is_pseudo());
    let waiting = (0..machine.top()).filter(|&it| is_state(it) && is_atomic(it) && !progress::is_last(machine, it));
    _ = writeln!(
        text,
        "    :: else -> event = NOTHING; stuck = RUNNING && {}",
        any(waiting.map(|state| rules.on(state)))
    );
    text += "    fi;\n    cause = event;\n    d_step {\n      run_to_completion();\n";
    for (at, fact) in claims.facts.iter().enumerate() {
        _ = writeln!(text, "      fact[{at}] = ({fact});");
    }
    _ = writeln!(text, "      EACH(nth, 0, {}) answer[nth] = 0 NEXT(nth);", machine.atoms.len());
    _ = writeln!(
        text,
        "      event = NOTHING; cause = NOTHING;\n      age = (age > {} -> age : age + 1)",
        claims.lag + 1
    );
    Ok(text + "    }\n  }\n  od\n}\n")
}
