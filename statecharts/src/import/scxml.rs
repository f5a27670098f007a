//! The states and transitions of an SCXML document.

use super::Import;
use super::content::Content;
use super::xml::Tag;
use crate::link::can_coexist;
use crate::script::Scope;
use midfuzz_core::Name;
use midfuzz_core::chart::{Guard, Model, StateKind, Transition, Trigger, Variable};
use midfuzz_core::text::{SourceError, suggest};
use std::collections::{HashMap, HashSet};
use std::path::Path;

struct Reader<'a, 'b> {
    content: Content<'a, 'b>,
    ids: HashMap<&'a str, usize>,
    is_late: bool,
}

pub(super) fn read(import: &mut Import, root: Tag, folder: &Path) -> Result<(), SourceError> {
    import.machines.push(Model::default());
    import.machines[0].name = root.attribute("name").map(Name::from);
    let (mut tags, mut ids) = (Vec::new(), HashMap::new());
    gather(import, root, None, &mut tags)?;
    for (at, tag) in tags.iter().enumerate() {
        let Some(id) = tag.attribute("id") else { continue };
        if ids.insert(id, at).is_some() {
            return Err(import.error(*tag, format!("`{id}` names a second state"), "rename one of them"));
        }
        import.machines[0].states[at].name = id.into();
    }
    import.name_states(0);
    // Unlike UML's names, ids that differ only in letter case stay as they are.
    ids.iter().for_each(|(id, at)| import.machines[0].states[*at].name = (*id).into());

    let scope = Scope::new(import.machines[0].states.iter().map(|state| &state.name));
    let is_ecmascript = root.attribute("datamodel").is_none_or(|language| language == "ecmascript");
    let content = Content { import, scope, folder, is_ecmascript };
    let mut reader = Reader { content, ids, is_late: root.attribute("binding") == Some("late") };
    reader.fill(root, None)?;
    tags.iter().zip(0..).try_for_each(|(tag, at)| reader.fill(*tag, Some(at)))?;

    let model = reader.model();
    let events = model.transitions.iter().flat_map(|transition| &transition.triggers);
    let events = events.filter_map(|trigger| if let Trigger::Event(name) = trigger { Some(name) } else { None });
    model.case_sensitive = differ_in_case(model.states.iter().map(|state| &state.name)) || differ_in_case(events);
    Ok(())
}

fn differ_in_case<'a>(names: impl Iterator<Item = &'a Name>) -> bool {
    let names: HashSet<&Name> = names.collect();
    names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>().len() < names.len()
}

/// Adds the states inside `outer`, and lists their elements.
fn gather<'a>(
    import: &mut Import,
    outer: Tag<'a>,
    parent: Option<usize>,
    tags: &mut Vec<Tag<'a>>,
) -> Result<(), SourceError> {
    for tag in outer.children() {
        let kind = match tag.name() {
            "state" => StateKind::Simple,
            "parallel" => StateKind::Parallel,
            "final" => StateKind::Final,
            "initial" => StateKind::Initial,
            "history" if tag.attribute("type") == Some("deep") => StateKind::DeepHistory,
            "history" => StateKind::History,
            "transition" if outer.name() != "final" => continue,
            "transition" => return Err(import.error(tag, "nothing leaves a <final>", "make it a <state>")),
            _ => continue,
        };
        if ["final", "initial", "history"].contains(&outer.name()) {
            return Err(import.error(tag, format!("a <{}> holds no states", outer.name()), "make it a <state>"));
        }
        let at = import.add_state(tag, 0, parent, kind)?;
        tags.push(tag);
        gather(import, tag, Some(at), tags)?;
    }
    Ok(())
}

impl Reader<'_, '_> {
    fn model(&mut self) -> &mut Model {
        &mut self.content.import.machines[0]
    }

    /// Reads all of a state, or of the root, but the states inside.
    fn fill(&mut self, tag: Tag, state: Option<usize>) -> Result<(), SourceError> {
        // Drafts of the standard, and the tools of their time, wrote `initialstate`.
        let initial = self.targets(tag, tag.attribute("initial").or(tag.attribute("initialstate")))?;
        let model = &self.content.import.machines[0];
        if state.is_some_and(|outer| initial.iter().any(|&at| model.lineage(at).skip(1).all(|it| it != outer))) {
            return Err(self.content.import.error(tag, "its initial state is not inside it", "name one of its own"));
        }
        let (mut entry, mut exit) = (Vec::new(), Vec::new());
        for data in tag.named("datamodel").flat_map(|model| model.named("data")) {
            let Some(name) = data.attribute("id").or(data.attribute("name")) else {
                return Err(self.content.import.error(data, "this <data> has no id", "give it one"));
            };
            let mut value = self.content.value(data);
            if self.is_late && state.is_some() {
                let first = std::mem::replace(&mut value, "undefined".into());
                entry.push(format!("if ({name} === undefined) {name} = {first}"));
            }
            self.model().variables.retain(|variable| *variable.name != *name);
            self.model().variables.push(Variable { name: name.into(), value });
        }
        for child in tag.children() {
            match child.name() {
                "transition" => self.transition(child, state)?,
                "onentry" => entry.extend(self.content.script(child, child.children())),
                "onexit" => exit.extend(self.content.script(child, child.children())),
                "script" => entry.extend(self.content.script(child, std::iter::once(child))),
                "invoke" => self.content.import.note(child, "<invoke> is left out", "its events can come as messages"),
                _ => {}
            }
        }
        entry.extend(
            tag.named("donedata").filter_map(|data| self.content.data(data)).map(|data| format!("done({data})")),
        );
        let model = self.model();
        match state.map(|state| &mut model.states[state]) {
            Some(state) => (state.initial, state.entry, state.exit) = (initial, entry, exit),
            None => (model.initial, model.entry) = (initial, entry),
        }
        Ok(())
    }

    fn transition(&mut self, tag: Tag, source: Option<usize>) -> Result<(), SourceError> {
        let mut transition = Transition::default();
        for descriptor in tag.attribute("event").unwrap_or_default().split_whitespace() {
            let name = descriptor.trim_end_matches(".*").trim_end_matches('.');
            transition.triggers.push(Trigger::Event(if name.is_empty() { "*" } else { name }.into()));
        }
        transition.guard = tag.attribute("cond").map(|text| Guard::Expression(self.content.condition(tag, text)));
        (transition.source, transition.targets) = (source, self.targets(tag, tag.attribute("target"))?);
        transition.internal = tag.attribute("type") == Some("internal") && !transition.targets.is_empty();
        transition.effects.extend(self.content.script(tag, tag.children()));
        self.model().transitions.push(transition);
        Ok(())
    }

    fn targets(&self, tag: Tag, ids: Option<&str>) -> Result<Vec<usize>, SourceError> {
        let (import, ids, mut targets) = (&*self.content.import, ids.unwrap_or_default(), Vec::new());
        let model = &import.machines[0];
        // Some editors let an id hold spaces.
        for id in if self.ids.contains_key(ids) { vec![ids] } else { ids.split_whitespace().collect() } {
            let Some(&state) = self.ids.get(id) else {
                let help = suggest(id, model.states.iter().map(|state| &*state.name));
                return Err(import.error(tag, format!("there is no state `{id}`"), help));
            };
            if let Some(&other) = targets.iter().find(|&&other| !can_coexist(model, state, other)) {
                let message = format!("`{}` and `{id}` cannot be active together", model.states[other].name);
                return Err(import.error(tag, message, "name states in different regions of a <parallel>"));
            }
            targets.push(state);
        }
        Ok(targets)
    }
}
