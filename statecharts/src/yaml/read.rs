//! The checked translation of a chart file into models.

use super::entries::{ChartEntry, Conditions, Entries, StateEntry, TransitionEntry, Word, Words};
use super::{KINDS, MARKS, MAX_DEPTH};
use crate::link::can_coexist;
use crate::source::Source;
use crate::{duration, fields};
use midfuzz_core::chart::{
    Acceptance, Alias, Guard, Model, Pattern, Property, State, StateKind, Transition, Trigger, Variable,
};
use midfuzz_core::text::{SourceError, suggest};
use midfuzz_core::{Name, Side};
use serde_saphyr::{Location, Spanned};
use std::collections::HashMap;
use std::ops::Range;

pub(crate) struct Read {
    pub(crate) machines: Vec<Model>,
    /// Each message that is named, with its place.
    pub(crate) mentions: Vec<(Name, Range<usize>)>,
}

struct Reader<'a> {
    source: &'a Source,
    /// The names of the file's machines.
    machines: &'a [&'a str],
    mentions: &'a mut Vec<(Name, Range<usize>)>,
    model: Model,
    /// By the name, in lower case unless the chart is case sensitive.
    indexes: HashMap<String, usize>,
}

type Placed = (String, Range<usize>);

pub(crate) fn read(source: &Source) -> Result<Read, SourceError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000 },
    };
    let chart: Option<ChartEntry> =
        serde_saphyr::from_str_with_options(&source.text, options).map_err(|error| yaml_error(source, &error))?;
    let chart = chart.unwrap_or_default();
    if chart.states.as_ref().is_none_or(|states| states.0.is_empty()) {
        return Err(source.error(0..0, "the chart has no states", "list them by name under `states:`"));
    }
    let others = chart.machines.iter().flatten();
    if let Some(nested) = others.clone().find_map(|other| other.value.machines.as_ref()?.first()) {
        return Err(source.error(span(&nested.defined), "a machine holds no machines", "list them all at the top"));
    }
    let entries: Vec<&ChartEntry> = [&chart].into_iter().chain(others.map(|other| &other.value)).collect();
    let names: Vec<&str> = entries.iter().filter_map(|entry| Some(&*entry.name.as_ref()?.value)).collect();
    let (mut machines, mut mentions) = (Vec::new(), Vec::new());
    for entry in entries {
        let (model, indexes) = Default::default();
        machines.push(Reader { source, machines: &names, mentions: &mut mentions, model, indexes }.machine(entry)?);
    }
    Ok(Read { machines, mentions })
}

impl Reader<'_> {
    fn machine(mut self, chart: &ChartEntry) -> Result<Model, SourceError> {
        self.model.name = chart.name.as_ref().map(|name| name.value.as_str().into());
        (self.model.loose, self.model.case_sensitive) = (chart.loose, chart.case_sensitive);
        let mut entries = Vec::new();
        self.states(chart.states.as_ref(), None, &mut entries)?;
        self.model.initial = self.initial(chart.initial.as_ref(), None)?;
        for (state, entry) in entries {
            self.model.states[state].initial = self.initial(entry.initial.as_ref(), Some(state))?;
            entry.transitions.iter().flatten().try_for_each(|transition| self.transition(Some(state), transition))?;
        }
        chart.transitions.iter().flatten().try_for_each(|transition| self.transition(None, transition))?;
        self.model.entry = self.texts(chart.entry.as_ref())?;
        for (name, value) in chart.variables.iter().flat_map(|variables| &variables.0) {
            let value = match value.as_ref().map(|value| &value.value) {
                None => "undefined".into(),
                Some(Words::One(text)) if text.is_empty() => "''".into(),
                Some(Words::List(items)) => {
                    format!("[{}]", items.iter().map(|item| &*item.value).collect::<Vec<_>>().join(", "))
                }
                Some(_) => self.texts(value.as_ref())?.concat(),
            };
            self.model.variables.push(Variable { name: name.value.as_str().into(), value });
        }
        for alias in chart.triggers.iter().flatten() {
            let pattern = self.pattern(&alias.message, alias.by.as_ref(), &alias.when, &alias.unless)?;
            self.model.aliases.push(Alias { event: alias.event.value.as_str().into(), pattern });
        }
        for entry in chart.accepted.iter().flatten() {
            let requests = entry.request.as_ref().map_or(Ok(Vec::new()), |requests| self.messages(requests))?;
            let reply = self.pattern(&entry.message, None, &entry.when, &entry.unless)?;
            self.model.accepted.push(Acceptance { requests, reply });
        }
        for (name, formula) in chart.properties.iter().flat_map(|properties| &properties.0) {
            let (name, span) = (name.value.as_str().into(), span(&formula.defined));
            self.model.properties.push(Property { name, formula: formula.value.clone(), span });
        }
        Ok(self.model)
    }

    fn states<'e>(
        &mut self,
        states: Option<&'e Entries<Option<StateEntry>>>,
        parent: Option<usize>,
        entries: &mut Vec<(usize, &'e StateEntry)>,
    ) -> Result<(), SourceError> {
        for (name, entry) in states.iter().flat_map(|states| &states.0) {
            let (at, source) = (self.model.states.len(), self.source);
            let refuse =
                |why: &str, help| Err(source.error(span(&name.defined), format!("`{}` {why}", name.value), help));
            if self.indexes.insert(self.key(&name.value), at).is_some() {
                return refuse("names a second state", "letter case is ignored; rename one of them");
            }
            if parent.is_some_and(|parent| self.model.lineage(parent).count() >= MAX_DEPTH) {
                return refuse(&format!("is more than {MAX_DEPTH} states deep"), "flatten the chart");
            }
            let mut state = State::new(name.value.as_str().into(), StateKind::Simple);
            state.parent = parent;
            let Some(entry) = entry else {
                self.model.states.push(state);
                continue;
            };
            self.describe(&mut state, entry)?;
            let holds_states = entry.machine.is_some() || entry.states.as_ref().is_some_and(|it| !it.0.is_empty());
            if state.kind == StateKind::Final && entry.transitions.as_ref().is_some_and(|it| !it.is_empty()) {
                return refuse("is final, but has transitions", "take out `final` or the transitions");
            }
            if holds_states && !matches!(state.kind, StateKind::Simple | StateKind::Parallel) {
                return refuse("is of a kind that holds no states", "take out the kind, or the states");
            }
            self.model.states.push(state);
            entries.push((at, entry));
            self.states(entry.states.as_ref(), Some(at), entries)?;
        }
        Ok(())
    }

    fn describe(&self, state: &mut State, entry: &StateEntry) -> Result<(), SourceError> {
        let plain = if entry.is_final { StateKind::Final } else { StateKind::Simple };
        state.kind = entry.kind.as_ref().map_or(Ok(plain), |kind| self.one_of(kind, "kind of state", &KINDS))?;
        state.mark = entry.mark.as_ref().map(|mark| self.one_of(mark, "mark", &MARKS)).transpose()?;
        let machines: Vec<(&str, &str)> =
            entry.machine.iter().flat_map(|_| self.machines).map(|it| (*it, *it)).collect();
        state.machine =
            entry.machine.as_ref().map(|it| self.one_of(it, "machine", &machines)).transpose()?.map(Name::from);
        state.point = entry.point.as_ref().map(|point| point.value.as_str().into());
        state.region = entry.region;
        (state.entry, state.exit) = (self.texts(entry.entry.as_ref())?, self.texts(entry.exit.as_ref())?);
        state.defer = self.texts(entry.defer.as_ref())?.into_iter().map(Name::from).collect();
        Ok(())
    }

    fn key(&self, name: &str) -> String {
        if self.model.case_sensitive { name.to_owned() } else { name.to_lowercase() }
    }

    fn one_of<T: Copy>(&self, word: &Word, what: &str, table: &[(&str, T)]) -> Result<T, SourceError> {
        let exact = table.iter().find(|(name, _)| *name == word.value);
        let found = exact.or_else(|| table.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.value)));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let help = suggest(&word.value, table.iter().map(|(name, _)| *name));
            self.source.error(span(&word.defined), format!("`{}` is not a {what}", word.value), help)
        })
    }

    fn side(&self, by: Option<&Word>) -> Result<Option<Side>, SourceError> {
        by.map(|by| self.one_of(by, "side", &[("client", Side::Client), ("server", Side::Server)])).transpose()
    }

    /// States that can be active together.
    fn targets(&self, names: Option<&Spanned<Words>>) -> Result<Vec<usize>, SourceError> {
        let (model, mut targets) = (&self.model, Vec::new());
        for (name, place) in self.words(names)? {
            let Some(&state) = self.indexes.get(&self.key(&name)) else {
                let help = suggest(&name, model.states.iter().map(|state| &*state.name));
                return Err(self.source.error(place, format!("there is no state `{name}`"), help));
            };
            if let Some(&other) = targets.iter().find(|&&other| !can_coexist(model, state, other)) {
                let message = format!("`{}` and `{name}` cannot be active together", model.states[other].name);
                return Err(self.source.error(place, message, "name states in different regions of a parallel state"));
            }
            targets.push(state);
        }
        Ok(targets)
    }

    fn initial(&self, names: Option<&Spanned<Words>>, of: Option<usize>) -> Result<Vec<usize>, SourceError> {
        let targets = self.targets(names)?;
        let is_inside = |outer| targets.iter().all(|&it| self.model.lineage(it).skip(1).any(|it| it == outer));
        match (names, of) {
            (Some(names), Some(outer)) if !is_inside(outer) => {
                let message = format!("this is not inside `{}`", self.model.states[outer].name);
                Err(self.source.error(span(&names.defined), message, "name one of its own states"))
            }
            _ => Ok(targets),
        }
    }

    fn transition(&mut self, from: Option<usize>, placed: &Spanned<TransitionEntry>) -> Result<(), SourceError> {
        let (entry, mut transition) = (&placed.value, Transition::default());
        let by = self.side(entry.by.as_ref())?;
        if let Some(messages) = &entry.message {
            let names = self.messages(messages)?;
            transition.triggers.extend(names.is_empty().then_some(Trigger::Message { name: None, by }));
            transition.triggers.extend(names.into_iter().map(|name| Trigger::Message { name: Some(name), by }));
        } else if let Some(by) = &entry.by {
            let help = "an `event` gets its side under `triggers`";
            return Err(self.source.error(span(&by.defined), "`by` needs a `message`", help));
        }
        transition.triggers.extend(self.texts(entry.event.as_ref())?.into_iter().map(|it| Trigger::Event(it.into())));
        for (time, place) in self.words(entry.after.as_ref())? {
            let refusal =
                || self.source.error(place, format!("`{time}` is not a time"), "write it as `30s` or `500ms`");
            transition.triggers.push(Trigger::After(duration::parse(&time).ok_or_else(refusal)?));
        }
        transition.triggers.extend(entry.done.then_some(Trigger::Done));
        let is_on_the_way = from.is_some_and(|from| self.model.states[from].kind.is_pseudo());
        if transition.triggers.is_empty() && !is_on_the_way && !entry.always && entry.condition.is_none() {
            let help = "give it `message`, `event`, `after`, `done: true`, `if` or `always: true`";
            return Err(self.source.error(span(&placed.defined), "nothing triggers this transition", help));
        }
        let mut guards = self.guards(&entry.when, &entry.unless)?;
        guards.extend(entry.condition.as_ref().map(|condition| match condition.value.trim() {
            "else" => Guard::Else,
            _ => Guard::Expression(condition.value.clone()),
        }));
        transition.guard = all(guards);
        (transition.source, transition.targets) = (from, self.targets(entry.to.as_ref())?);
        (transition.internal, transition.effects) = (entry.internal, self.texts(entry.effects.as_ref())?);
        self.model.transitions.push(transition);
        Ok(())
    }

    /// None for `*`.
    fn messages(&mut self, words: &Spanned<Words>) -> Result<Vec<Name>, SourceError> {
        let words = self.words(Some(words))?;
        let named =
            words.iter().filter(|(word, _)| word != "*").map(|(word, place)| (Name::from(&**word), place.clone()));
        self.mentions.extend(named.clone());
        Ok(if named.clone().count() < words.len() { Vec::new() } else { named.map(|(name, _)| name).collect() })
    }

    fn pattern(
        &mut self,
        messages: &Spanned<Words>,
        by: Option<&Word>,
        when: &Option<Conditions>,
        unless: &Option<Conditions>,
    ) -> Result<Pattern, SourceError> {
        Ok(Pattern { names: self.messages(messages)?, by: self.side(by)?, guard: all(self.guards(when, unless)?) })
    }

    fn guards(&self, when: &Option<Conditions>, unless: &Option<Conditions>) -> Result<Vec<Guard>, SourceError> {
        let guard = |(field, values): &(Word, Spanned<Words>)| {
            let path = field.value.split('.').map(segment).collect::<Option<_>>().ok_or_else(|| {
                let message = format!("`{}` is not a field", field.value);
                self.source.error(span(&field.defined), message, "write it as `code` or `items.item[1].code`")
            })?;
            let literal = |(word, place): Placed| {
                fields::literal(&word).map_err(|help| self.source.error(place, "this value has a bad escape", help))
            };
            Ok(Guard::Field {
                path,
                values: self.words(Some(values))?.into_iter().map(literal).collect::<Result<_, _>>()?,
            })
        };
        let each = |conditions: &Option<Conditions>| -> Result<Vec<Guard>, SourceError> {
            conditions.iter().flat_map(|conditions| &conditions.0).map(guard).collect()
        };
        let mut guards = each(when)?;
        guards.extend(all(each(unless)?).map(|guard| Guard::Not(guard.into())));
        Ok(guards)
    }

    fn texts(&self, words: Option<&Spanned<Words>>) -> Result<Vec<String>, SourceError> {
        Ok(self.words(words)?.into_iter().map(|(word, _)| word).collect())
    }

    fn words(&self, words: Option<&Spanned<Words>>) -> Result<Vec<Placed>, SourceError> {
        let Some(words) = words else { return Ok(Vec::new()) };
        let place = span(&words.defined);
        match &words.value {
            Words::One(word) => Ok(vec![(word.clone(), place)]),
            Words::AsWritten => Ok(vec![(self.source.text.get(place.clone()).unwrap_or_default().to_owned(), place)]),
            Words::List(list) if list.is_empty() => Err(self.source.error(place, "nothing is named here", "name one")),
            Words::List(list) => Ok(list.iter().map(|word| (word.value.clone(), span(&word.defined))).collect()),
        }
    }
}

fn all(mut guards: Vec<Guard>) -> Option<Guard> {
    if guards.len() > 1 { Some(Guard::All(guards)) } else { guards.pop() }
}

fn segment(word: &str) -> Option<(Name, Option<u32>)> {
    let (name, index) = match word.split_once('[') {
        Some((name, index)) => (name, Some(index.strip_suffix(']')?.parse().ok()?)),
        None => (word, None),
    };
    (!name.is_empty()).then(|| (name.into(), index))
}

fn span(location: &Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

fn yaml_error(source: &Source, error: &serde_saphyr::Error) -> SourceError {
    use serde_saphyr::MessageFormatter;
    let place = error.location().map_or(0..0, |location| span(&location));
    match error.without_snippet() {
        serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
            source.error(place, format!("unknown key `{field}`"), suggest(field, expected.iter().copied()))
        }
        error => source.error(
            place,
            serde_saphyr::UserMessageFormatter.format_message(error),
            "`states` maps names to states, and a transition reads `- {message: NAME, by: client, to: STATE}`",
        ),
    }
}
