//! Umbrello's state diagrams. Its XMI has no state machines: they exist only as the widgets of a diagram.

use super::xml::{Document, Tag};
use super::{Import, label};
use midfuzz_core::chart::{Guard, StateKind, Transition};
use midfuzz_core::text::SourceError;
use std::collections::HashMap;

/// By `statetype`.
const KINDS: [StateKind; 9] = [
    StateKind::Initial,
    StateKind::Simple,
    StateKind::Final,
    StateKind::Fork,
    StateKind::Join,
    StateKind::Junction,
    StateKind::DeepHistory,
    StateKind::History,
    StateKind::Choice,
];

pub(super) fn read(import: &mut Import, document: &Document) -> Result<(), SourceError> {
    let has_states = |tag: &Tag| tag.name() == "diagram" && widgets(*tag, "statewidget").next().is_some();
    let diagrams: Vec<(Tag, usize)> =
        document.all().filter(has_states).map(|tag| (tag, import.add_machine(tag.attribute("name")))).collect();
    let names: HashMap<_, _> = diagrams.iter().map(|(tag, at)| (id(*tag), import.machines[*at].name.clone())).collect();
    for (diagram, machine) in diagrams {
        let mut states = HashMap::new();
        for widget in widgets(diagram, "statewidget") {
            let kind = widget.attribute("statetype").and_then(|kind| KINDS.get(kind.parse::<usize>().ok()?));
            let kind = kind.copied().unwrap_or_default();
            let at = import.add_state(widget, machine, None, kind)?;
            states.extend([id(widget), widget.attribute("localid")].into_iter().flatten().map(|id| (id, at)));
            if kind == StateKind::Simple {
                let state = &mut import.machines[machine].states[at];
                state.name = widget.attribute("statename").unwrap_or_default().into();
                // A combined state is another diagram, drawn as a state.
                state.machine = widget.attribute("diagramlinkid").and_then(|link| names.get(&Some(link))?.clone());
                state.region = state.machine.is_some();
                for (when, what) in widgets(widget, "Activity").filter_map(|it| it.attribute("name")?.split_once('/')) {
                    match when.trim() {
                        "entry" | "do" => state.entry.push(what.trim().into()),
                        "exit" => state.exit.push(what.trim().into()),
                        _ => {}
                    }
                }
            }
        }
        import.name_states(machine);
        for arrow in widgets(diagram, "assocwidget") {
            let end = |key| states.get(arrow.attribute(key)?).copied();
            let (Some(source), Some(target)) = (end("widgetaid"), end("widgetbid")) else { continue };
            let (mut transition, kind) = (Transition::default(), import.machines[machine].states[source].kind);
            (transition.source, transition.targets) = (Some(source), vec![target]);
            for text in widgets(arrow, "floatingtext").filter_map(|it| it.attribute("text")) {
                label::apply(text, kind, &mut transition);
            }
            label::complete(kind, &mut transition);
            if let Some(Guard::Expression(text)) = &transition.guard {
                import.placed(arrow, text.clone());
            }
            if kind == StateKind::Final {
                import.note(arrow, "this transition leaves a final state", "that is read as an ordinary state");
                import.machines[machine].states[source].kind = StateKind::Simple;
            }
            import.machines[machine].transitions.push(transition);
        }
    }
    Ok(())
}

fn widgets<'a>(within: Tag<'a>, name: &str) -> impl Iterator<Item = Tag<'a>> {
    within.descendants().filter(move |tag| tag.name() == name)
}

fn id(tag: Tag<'_>) -> Option<&str> {
    tag.attribute("xmi.id").or(tag.attribute("xmi:id"))
}
